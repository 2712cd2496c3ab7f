"""Measuring what it costs to fit preprocessing on training and test rows."""

import copy
from dataclasses import dataclass
from math import ceil
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.validation import check_scalar

from ._containers import duplicate, take
from ._dataset import Dataset
from ._engine import Notes, Progress, Workers, fit_search
from ._estimators import is_passthrough, is_sampler, is_search
from ._exceptions import warn
from ._split_checks import encode
from ._steps import fit_inner_step

_MODES = ("train_only", "fit_on_all")
_N_BOOTSTRAPS = 2000


def leakage_curve(
    pipeline: Pipeline,
    X: Any,
    y: Any,
    *,
    sizes: Any,
    n_repeats: int = 200,
    test_size: float = 0.25,
    new_size: float = 0.5,
    groups: Any = None,
    scoring: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Bunch:
    """Measure how far a test score is off when preprocessing sees the test rows.

    Each repeat draws some rows, sets a part aside as new data, and splits the
    rest into training and test rows. All steps but the last are fitted once on
    the training rows and once on training and test rows together; the last step,
    and any sampler, sees training rows only. A test score is off by its
    difference to the same model's score on the new data.

    Parameters
    ----------
    pipeline : Pipeline
        The preprocessing, and a last step that may be a search. It is not changed.

    X : array-like of shape (n_samples, n_features)
        The data.

    y : array-like of shape (n_samples,)
        The targets.

    sizes : sequence of int or float
        How many rows to draw: numbers of rows, or shares of `X` up to 1.0.

    n_repeats : int, default=200
        Number of draws per size.

    test_size : float, default=0.25
        The test rows' share of the rows that are not new data.

    new_size : float, default=0.5
        The new data's share of the drawn rows.

    groups : array-like of shape (n_samples,), default=None
        If given, each group goes whole to one of the three parts, whose sizes are
        then approximate.

    scoring : str or callable, default=None
        One metric; by default the last step's ``score``.

    random_state : int, RandomState instance or None, default=None
        Controls the draws, and seeds all steps whose ``random_state`` is None.

    n_jobs : int, default=None
        Number of repeats to run at once.

    verbose : int, default=0
        Whether to show progress.

    Returns
    -------
    curve : Bunch
        ``sizes``, in rows, and the Bunches ``train_only`` and ``fit_on_all``,
        which come from the same draws. Each holds arrays over sizes: ``error``
        (the mean absolute difference), ``bias`` (the mean of test score minus
        new-data score), their 95% bootstrap limits ``error_low``, ``error_high``,
        ``bias_low`` and ``bias_high``, and ``test_scores`` and ``new_scores`` of
        shape (n_sizes, n_repeats).

    Examples
    --------
    Selecting among noise columns on all rows makes noise look like signal:

    >>> import numpy as np
    >>> from sklearn.feature_selection import SelectKBest
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sknested import leakage_curve
    >>> X, y = np.random.default_rng(0).normal(size=(200, 1000)), np.arange(200) % 2
    >>> pipe = make_pipeline(SelectKBest(k=20), LogisticRegression())
    >>> curve = leakage_curve(pipe, X, y, sizes=[120], n_repeats=10, random_state=0)
    >>> bool(curve.fit_on_all.bias[0] > 0.2 > abs(curve.train_only.bias[0]))
    True
    """
    if not isinstance(pipeline, Pipeline) or len(pipeline.steps) < 2:
        raise ValueError(
            "leakage_curve needs a Pipeline with at least one preprocessing step "
            "before its last."
        )
    check_scalar(n_repeats, "n_repeats", Integral, min_val=2)
    for name, share in (("test_size", test_size), ("new_size", new_size)):
        check_scalar(
            share, name, Real, min_val=0, max_val=1, include_boundaries="neither"
        )
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError("leakage_curve takes one metric as scoring, not several.")
    data = Dataset.checked(X, y, {} if groups is None else {"groups": groups})
    parts = [
        _Parts.of(size, data.n_rows, test_size, new_size)
        for size in np.ravel(np.array(sizes, dtype=object))
    ]
    if not parts:
        raise ValueError("sizes is empty. Give at least one number of rows.")
    steps = clone(
        [step for _, step in pipeline.steps if not is_passthrough(step)], safe=False
    )
    shared = steps, check_scoring(steps[-1], scoring), data
    rng = check_random_state(random_state)
    # Sizes take turns, so that one that cannot work shows early.
    tasks = [
        _Repeat(p, seed)
        for seed in rng.randint(2**31 - 1, size=n_repeats)
        for p in parts
    ]
    scores = _run(tasks, shared, len(parts), n_jobs, verbose)
    curve = Bunch(sizes=np.array([sum(p) for p in parts]))
    resampler = np.random.default_rng(rng.randint(2**31 - 1))
    for place, mode in enumerate(_MODES):
        curve[mode] = _summarise(
            scores[:, :, place, 0], scores[:, :, place, 1], resampler
        )
    return curve


class _Parts(NamedTuple):
    """Numbers of rows."""

    new: int
    test: int
    train: int

    @classmethod
    def of(cls, size: Any, n_rows: int, test_size: float, new_size: float) -> "_Parts":
        is_share = isinstance(size, float | np.floating) and 0 < size <= 1
        if not (is_share or (isinstance(size, Real) and float(size).is_integer())):
            raise ValueError(
                "sizes must be numbers of rows or shares up to 1.0, but one is "
                f"{size!r}."
            )
        total = round(size * n_rows) if is_share else int(size)
        if total > n_rows:
            raise ValueError(
                f"The size {size} is too large: X has {n_rows} rows. Use at most that."
            )
        new = ceil(new_size * total)
        test = ceil(test_size * (total - new))
        parts = cls(new, test, total - new - test)
        if min(parts) < 2:
            raise ValueError(
                f"The size {size} is too small: it leaves {parts.train} training, "
                f"{test} test and {new} new rows, and each part needs at least 2. Use "
                "larger sizes."
            )
        return parts

    def draw(self, data: Dataset, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the new, the test and the training rows."""
        rows, ends = rng.permutation(data.n_rows), np.cumsum(self)
        if "groups" in data.params:
            names, codes = encode(data.params["groups"])
            rank = rng.permutation(len(names))[codes]
            rows = rows[np.argsort(rank[rows], kind="stable")]
            borders = np.cumsum(np.bincount(rank))
            ends = borders[np.abs(borders[:, None] - ends).argmin(axis=0)]
            if len(set(ends)) < 3:
                raise ValueError(
                    "it does not hold a whole group for each of the three parts"
                )
        return np.split(rows, ends)[:3]


@dataclass(frozen=True)
class _Repeat:
    parts: _Parts
    seed: int

    def run(self, shared: tuple) -> tuple[np.ndarray, str]:
        steps, scorer, data = shared
        try:
            rng = np.random.default_rng([self.seed, sum(self.parts)])
            rows = self.parts.draw(data, rng)
            scores = [
                _score(
                    _seeded(steps, self.seed),
                    scorer,
                    data,
                    *rows,
                    leak=mode == "fit_on_all",
                )
                for mode in _MODES
            ]
        except ValueError as error:
            return np.full((2, 2), np.nan), str(error).strip()
        return np.array(scores), "the metric is not defined on so few rows"


def _seeded(steps: list[Any], seed: int) -> list[Any]:
    # Deep copies, since clone hands back the caller's own frozen steps.
    steps = copy.deepcopy(steps)
    for step in steps:
        settings = step.get_params() if hasattr(step, "get_params") else {}
        for holder in (step, *settings.values()):
            if getattr(holder, "__dict__", {}).get("random_state", 0) is None:
                holder.random_state = int(seed)
    return steps


def _score(
    steps: list[Any],
    scorer: Any,
    data: Dataset,
    new: Any,
    test: Any,
    train: Any,
    *,
    leak: bool,
) -> list[float]:
    """Return the test score and the new-data score of one fit."""
    X, y, params = data.batch(train)
    pool, pool_y, _ = data.batch(np.concatenate([train, test]))
    X_test, X_new, is_resampled = take(data.X, test), take(data.X, new), False
    for step in steps[:-1]:
        if is_sampler(step):
            _, X, y = fit_inner_step(step, X, y, {}, {})
            is_resampled = True
            continue
        if leak:
            _, pool, _ = fit_inner_step(step, pool, pool_y, {}, {})
            X = step.transform(X) if is_resampled else take(pool, np.arange(len(train)))
            X_test = take(pool, len(train) + np.arange(len(test)))
        else:
            _, X, _ = fit_inner_step(step, X, y, {}, {})
            X_test = step.transform(X_test)
        X_new = step.transform(X_new)
    model = steps[-1]
    groups = {} if is_resampled else params
    if is_search(model):
        model = fit_search(model, X, y, groups)
    else:
        model.fit(X, y)
    return [
        scorer(model, duplicate(Xt), take(data.y, r))
        for Xt, r in ((X_test, test), (X_new, new))
    ]


def _run(
    tasks: list[_Repeat], shared: tuple, n_sizes: int, n_jobs: int | None, verbose: int
) -> np.ndarray:
    """Return scores of shape (sizes, repeats, modes, 2), with NaN for failures."""
    n_repeats = len(tasks) // n_sizes
    scores = np.empty((n_sizes, n_repeats, 2, 2))
    n_done, causes = [0] * n_sizes, [[] for _ in range(n_sizes)]  # type: ignore[var-annotated]
    with (
        Workers(shared, Notes(), n_jobs) as workers,
        Progress("leakage_curve", "repeats", verbose) as progress,
    ):
        progress.start(len(tasks))
        for position, (result, cause) in workers.run(tasks):
            repeat, size = divmod(position, n_sizes)
            n_done[size] += 1
            if not np.isfinite(result).all():
                result = np.full((2, 2), np.nan)
                causes[size].append(cause)
                if len(causes[size]) == n_done[size] == min(n_repeats, 10):
                    raise ValueError(
                        f"The first {n_done[size]} repeats at size "
                        f"{sum(tasks[size].parts)} all failed, so it may be too small. "
                        f"Use larger sizes. Cause: {cause}"
                    )
            scores[size, repeat] = result
            progress.advance()
    for task, failed in zip(tasks, causes):
        if failed:
            warn(
                f"{len(failed)} of {n_repeats} repeats at size {sum(task.parts)} "
                "failed and are left out of both curves. Use larger sizes. Cause: "
                f"{failed[0]}"
            )
    return scores


def _summarise(
    test_scores: np.ndarray, new_scores: np.ndarray, rng: np.random.Generator
) -> Bunch:
    summary = Bunch(test_scores=test_scores, new_scores=new_scores)
    gaps = test_scores - new_scores
    for name, table in (("error", np.abs(gaps)), ("bias", gaps)):
        rows = [row[np.isfinite(row)] for row in table]
        means = [
            [rng.choice(row, len(row)).mean() for _ in range(_N_BOOTSTRAPS)]
            for row in rows
        ]
        summary[name] = np.array([row.mean() for row in rows])
        summary[f"{name}_low"], summary[f"{name}_high"] = np.percentile(
            means, [2.5, 97.5], axis=1
        )
    return summary
