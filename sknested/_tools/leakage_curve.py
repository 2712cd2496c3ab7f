"""Measuring what it costs to fit preprocessing on training and test rows."""

import copy
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from math import ceil
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.validation import check_scalar

from .._composites.inputs import is_pairwise
from .._engine.nested_cv import fit_search
from .._exceptions import warn
from .._model_selection.labels import encode
from .._scoring.scorers import is_multimetric
from .._utils.data import Dataset
from .._utils.estimators import fit_inner_step, is_passthrough, is_sampler, is_search
from .._utils.indexing import copy_data, take_rows
from .._utils.metadata_routing import requested_by
from .._utils.parallel import Workers
from .._utils.progress import Progress
from .._utils.typing import MatrixLike, RandomStateLike, Scorer, VectorLike
from .._utils.warning_log import WarningLog

_MODES = ("train_only", "fit_on_all")
_MAX_REPEATS = 10**6
_N_BOOTSTRAPS = 2000
# A size is given up on if this many of its repeats fail before one succeeds.
_MAX_FIRST_FAILURES = 10


def leakage_curve(
    pipeline: Pipeline,
    X: MatrixLike,
    y: VectorLike,
    *,
    sizes: Sequence[float] | np.ndarray,
    n_repeats: int = 200,
    test_size: float = 0.25,
    new_size: float = 0.5,
    groups: VectorLike | None = None,
    scoring: str | Scorer | None = None,
    random_state: RandomStateLike = None,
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
        How many rows to draw: numbers of rows, or fractions of `X` up to 1.0.

    n_repeats : int, default=200
        Number of draws per size. All sizes together may have at most 1,000,000.

    test_size : float, default=0.25
        The fraction of test rows among the drawn rows that are not new data.

    new_size : float, default=0.5
        The fraction of new data among the drawn rows.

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
    check_scalar(n_repeats, "n_repeats", Integral, min_val=2)
    total = int(n_repeats) * (len(sizes) if isinstance(sizes, Sized) else 1)
    check_scalar(total, "n_repeats * len(sizes)", Integral, max_val=_MAX_REPEATS)
    for name, fraction in (("test_size", test_size), ("new_size", new_size)):
        check_scalar(
            fraction, name, Real, min_val=0, max_val=1, include_boundaries="neither"
        )
    if is_multimetric(scoring):
        raise ValueError("leakage_curve takes one metric as scoring, not several.")
    data = Dataset.checked(X, y, {} if groups is None else {"groups": groups})
    steps = _checked_steps(pipeline, data)
    part_sizes = [
        _PartSizes.of(size, data.n_rows, test_size, new_size)
        for size in np.ravel(np.array(sizes, dtype=object))
    ]
    if not part_sizes:
        raise ValueError("sizes is empty. Give at least one number of rows.")
    scorer, rng = check_scoring(steps[-1], scoring), check_random_state(random_state)
    # The sizes alternate, so that one that cannot work fails early.
    tasks = [
        _Repeat(steps, scorer, parts, seed)
        for seed in rng.randint(2**31 - 1, size=n_repeats)
        for parts in part_sizes
    ]
    scores = _run(tasks, data, len(part_sizes), n_jobs, verbose)
    curve = Bunch(sizes=np.array([sum(parts) for parts in part_sizes]))
    resampler = np.random.default_rng(rng.randint(2**31 - 1))
    for mode_idx, mode in enumerate(_MODES):
        curve[mode] = _summarise(
            scores[:, :, mode_idx, 0], scores[:, :, mode_idx, 1], resampler
        )
    return curve


def _checked_steps(pipeline: Pipeline, data: Dataset) -> list[BaseEstimator]:
    """Return clones of a pipeline's steps, or raise if the curve cannot fit them."""
    if not isinstance(pipeline, Pipeline) or len(pipeline.steps) < 2:
        raise ValueError(
            "leakage_curve needs a Pipeline with at least one preprocessing step "
            "before its last."
        )
    if getattr(pipeline, "validation", None) is not None:
        raise ValueError(
            "leakage_curve fits the steps one by one, so it cannot split off the "
            "pipeline's validation rows. Pass a pipeline with validation=None, whose "
            "last step needs no validation set."
        )
    steps = clone(
        [step for _, step in pipeline.steps if not is_passthrough(step)], safe=False
    )
    if is_pairwise(steps[0]):
        raise ValueError(
            "leakage_curve cannot draw rows from a precomputed kernel. Pass features, "
            "and a pipeline that takes them."
        )
    cv = getattr(steps[-1], "cv", None) if is_search(steps[-1]) else None
    if any(map(is_sampler, steps)) and requested_by(cv, "split", data.params):
        raise ValueError(
            "Resampled rows have no groups, so the final search cannot use "
            f"{type(cv).__name__}. Give it a number of folds; the three parts of the "
            "curve still keep groups whole."
        )
    return steps


class _PartSizes(NamedTuple):
    """The number of rows in each part."""

    new: int
    test: int
    train: int

    @classmethod
    def of(
        cls, size: float, n_rows: int, test_size: float, new_size: float
    ) -> "_PartSizes":
        """Divide a number of rows, or a fraction of `n_rows`, into the three parts."""
        is_fraction = isinstance(size, float | np.floating) and 0 < size <= 1
        if not (is_fraction or (isinstance(size, Real) and float(size).is_integer())):
            raise ValueError(
                "sizes must be numbers of rows or fractions up to 1.0, but one is "
                f"{size!r}."
            )
        total = round(size * n_rows) if is_fraction else int(size)
        if total > n_rows:
            raise ValueError(f"The size {size} is too large: X has {n_rows} rows.")
        new = ceil(new_size * total)
        test = ceil(test_size * (total - new))
        sizes = cls(new, test, total - new - test)
        if min(sizes) < 2:
            raise ValueError(
                f"The size {size} is too small for this test_size and new_size: it "
                f"leaves {sizes.train} training, {test} test and {new} new rows, and "
                "each part needs at least 2."
            )
        return sizes

    def draw(self, data: Dataset, rng: np.random.Generator) -> list[np.ndarray]:
        """Draw the rows of each part, as near to its size as whole groups allow."""
        rows, ends = rng.permutation(data.n_rows), np.cumsum(self)
        if "groups" in data.params:
            names, codes = encode(data.params["groups"])
            rank = rng.permutation(len(names))[codes]
            rows = rows[np.argsort(rank[rows], kind="stable")]
            group_ends = np.cumsum(np.bincount(rank))
            ends = group_ends[np.abs(group_ends[:, None] - ends).argmin(axis=0)]
            if len(set(ends)) < 3:
                raise ValueError(
                    "the groups are too large or too few to give each of the three "
                    "parts a whole group."
                )
        return np.split(rows, ends)[:3]


@dataclass(frozen=True)
class _Repeat:
    """A task that draws rows once, and fits the steps in each mode."""

    steps: list[BaseEstimator]
    scorer: Scorer
    sizes: _PartSizes
    seed: int

    def run(self, data: Dataset) -> np.ndarray | str:
        """Return each mode's test and new-data score, or why there are none."""
        try:
            rng = np.random.default_rng([self.seed, sum(self.sizes)])
            parts = self.sizes.draw(data, rng)
            scores = np.array([self._scores(data, parts, mode) for mode in _MODES])
        except ValueError as error:
            return str(error).strip()
        return scores if np.isfinite(scores).all() else "a score is NaN or infinite."

    def _own_steps(self) -> list[BaseEstimator]:
        """Return copies of the steps that are all seeded, and that refuse no leak."""
        # Deep copies, since clone hands back the caller's own frozen steps.
        steps = copy.deepcopy(self.steps)
        for step in steps:
            params = step.get_params() if hasattr(step, "get_params") else {}
            for estimator in (step, *params.values()):
                settings = getattr(estimator, "__dict__", {})
                if settings.get("random_state", 0) is None:
                    estimator.random_state = int(self.seed)
                if "on_leak" in settings:
                    estimator.on_leak = "ignore"
        return steps

    def _scores(self, data: Dataset, parts: list[np.ndarray], mode: str) -> list:
        """Fit the steps in one mode. Return the test score and the new-data score."""
        (new, test, train), (*earlier, model) = parts, self._own_steps()
        X, y, params = data.subset(train)
        X_both, y_both, _ = data.subset(np.concatenate([train, test]))
        X_test, X_new, is_resampled = data.subset(test).X, data.subset(new).X, False
        for step in earlier:
            if is_sampler(step):
                _, X, y = fit_inner_step(step, X, y, {})
                is_resampled = True
                continue
            if mode == "fit_on_all":
                _, X_both, _ = fit_inner_step(step, X_both, y_both, {})
                X = (
                    step.transform(X)
                    if is_resampled
                    else take_rows(X_both, np.arange(len(train)))
                )
                X_test = take_rows(X_both, len(train) + np.arange(len(test)))
            else:
                _, X, _ = fit_inner_step(step, X, y, {})
                X_test = step.transform(X_test)
            X_new = step.transform(X_new)
        if is_search(model):
            model = fit_search(model, X, y, {} if is_resampled else params)
        else:
            model.fit(X, y)
        return [
            self.scorer(model, copy_data(Xt), take_rows(data.y, rows))
            for Xt, rows in ((X_test, test), (X_new, new))
        ]


def _run(
    tasks: list[_Repeat],
    data: Dataset,
    n_sizes: int,
    n_jobs: int | None,
    verbose: int,
) -> np.ndarray:
    """Return scores of shape (n_sizes, n_repeats, n_modes, 2), NaN for failures."""
    n_repeats = len(tasks) // n_sizes
    scores = np.full((n_sizes, n_repeats, len(_MODES), 2), np.nan)
    n_done = [0] * n_sizes
    causes: list[list[str]] = [[] for _ in range(n_sizes)]
    progress = Progress("leakage_curve", "repeats", verbose)
    with Workers(data, WarningLog(), n_jobs) as workers:
        progress.start(len(tasks))
        for task_idx, result in workers.run(tasks):
            repeat_idx, size_idx = divmod(task_idx, n_sizes)
            n_done[size_idx] += 1
            if isinstance(result, str):
                causes[size_idx].append(result)
            else:
                scores[size_idx, repeat_idx] = result
            n_failed = len(causes[size_idx])
            if n_failed == n_done[size_idx] == min(n_repeats, _MAX_FIRST_FAILURES):
                raise ValueError(
                    f"The first {n_failed} repeats at size "
                    f"{sum(tasks[size_idx].sizes)} all failed. Cause: {result}"
                )
            progress.advance()
    for task, failed in zip(tasks, causes):
        if failed:
            warn(
                f"{len(failed)} of {n_repeats} repeats at size {sum(task.sizes)} "
                f"failed and are left out of both curves. Cause: {failed[0]}"
            )
    return scores


def _summarise(
    test_scores: np.ndarray, new_scores: np.ndarray, rng: np.random.Generator
) -> Bunch:
    """Return the error and bias at each size, with their bootstrap limits."""
    summary = Bunch(test_scores=test_scores, new_scores=new_scores)
    differences = test_scores - new_scores
    for name, table in (("error", np.abs(differences)), ("bias", differences)):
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
