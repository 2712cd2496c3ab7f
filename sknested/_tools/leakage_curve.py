"""Measuring what it costs to fit preprocessing on training and test rows."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.validation import check_scalar

from .._composites.inputs import is_pairwise
from .._exceptions import warn
from .._utils.data import Dataset
from .._utils.estimators import is_passthrough, is_sampler, is_search
from .._utils.metadata_routing import requested_by
from .._utils.parallel import Workers
from .._utils.progress import Progress
from .._utils.warning_log import WarningLog
from .leakage_repeat import MODES, Parts, Repeat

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
        Parts.of(size, data.n_rows, test_size, new_size)
        for size in np.ravel(np.array(sizes, dtype=object))
    ]
    if not parts:
        raise ValueError("sizes is empty. Give at least one number of rows.")
    steps = clone(
        [step for _, step in pipeline.steps if not is_passthrough(step)], safe=False
    )
    _refuse_unsupported(steps, data)
    shared = steps, check_scoring(steps[-1], scoring), data
    rng = check_random_state(random_state)
    # Sizes take turns, so that one that cannot work shows early.
    tasks = [
        Repeat(p, seed)
        for seed in rng.randint(2**31 - 1, size=n_repeats)
        for p in parts
    ]
    scores = _run(tasks, shared, len(parts), n_jobs, verbose)
    curve = Bunch(sizes=np.array([sum(p) for p in parts]))
    resampler = np.random.default_rng(rng.randint(2**31 - 1))
    for place, mode in enumerate(MODES):
        curve[mode] = _summarise(
            scores[:, :, place, 0], scores[:, :, place, 1], resampler
        )
    return curve


def _refuse_unsupported(steps: list[Any], data: Dataset) -> None:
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


def _run(
    tasks: list[Repeat], shared: tuple, n_sizes: int, n_jobs: int | None, verbose: int
) -> np.ndarray:
    """Return scores of shape (sizes, repeats, modes, 2), with NaN for failures."""
    n_repeats = len(tasks) // n_sizes
    scores = np.empty((n_sizes, n_repeats, 2, 2))
    n_done = [0] * n_sizes
    causes: list[list[str]] = [[] for _ in range(n_sizes)]
    with (
        Workers(shared, WarningLog(), n_jobs) as workers,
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
