"""A permutation test that reruns the tuning too."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.validation import check_scalar

from .._exceptions import Caught, LeakageError, catching, warn
from .._model_selection.labels import encode
from .._model_selection.split_checks import are_times
from .._search import NestedSearchCV
from .._utils.data import Dataset
from .._utils.estimators import last_step
from .._utils.fixes.estimators import num_samples
from .._utils.indexing import as_matrix, is_labelled, take_rows
from .._utils.parallel import Workers
from .._utils.progress import Progress
from .._utils.typing import MatrixLike, Params, RandomStateLike, VectorLike
from .._utils.warning_log import WarningLog

_FEW_TIMES = 20


def permutation_test(
    search: BaseEstimator,
    X: MatrixLike,
    y: VectorLike,
    *,
    groups: VectorLike | None = None,
    n_permutations: int = 100,
    random_state: RandomStateLike = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    **params: Any,
) -> Bunch:
    """Test whether a nested score is better than shuffled targets would give.

    The whole nested search is rerun on every shuffle (Ojala and Garriga, 2010).

    Parameters
    ----------
    search : estimator
        A `NestedSearchCV`, or a pipeline that ends in one. Anything else is wrapped
        in a `NestedSearchCV`. It is not changed. If it was fitted with groups or
        weights, they must be passed here too.

    X : array-like of shape (n_samples, n_features)
        The data.

    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The targets.

    groups : array-like of shape (n_samples,), default=None
        Groups for the splits. If each group has one target value, the values are
        shuffled among whole groups, and otherwise within groups. If the groups are
        the times of time-ordered splits, the targets are shifted to other times, in
        a circle, and shuffled within each time.

    n_permutations : int, default=100
        Number of shuffles, at most 1,000,000. No p-value can be below
        ``1 / (n_permutations + 1)``.

    random_state : int, RandomState instance or None, default=None
        Controls the shuffles.

    n_jobs : int, default=None
        Number of shuffles to run at once.

    verbose : int, default=0
        Whether to show progress.

    **params : dict
        Other metadata for ``fit``, such as ``sample_weight``. Weights move with
        their targets. Where whole groups or times trade targets, they do so only if
        each target value has one weight. Other metadata stays with the rows of `X`.

    Returns
    -------
    result : Bunch
        ``score`` (the ``nested_score_`` on the real targets), ``permutation_scores``
        and ``pvalue``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from sknested import NestedSearchCV, permutation_test
    >>> X, y = load_iris(return_X_y=True)
    >>> search = NestedSearchCV(SVC(), {"C": [1, 10]}, cv=3)
    >>> permutation_test(search, X, y, n_permutations=9, random_state=0).pvalue
    0.1
    """
    check_scalar(n_permutations, "n_permutations", Integral, min_val=1, max_val=10**6)
    if y is None:
        raise ValueError("permutation_test shuffles y, so y cannot be None.")
    params |= {"groups": groups}
    data = Dataset.checked(X, y, {k: v for k, v in params.items() if v is not None})
    _check_fitted_alike(search, data.params)
    search = _only_scoring(search)
    rng = check_random_state(random_state)
    seeds = rng.randint(2**31 - 1, size=n_permutations)
    scores, failures = np.empty(n_permutations), []
    progress = Progress("permutation_test", "searches", verbose)
    with Workers(data, WarningLog(), n_jobs) as workers:
        progress.start(n_permutations + 1)
        # First and alone, so that a fault in the setup shows at once.
        real = last_step(clone(search).fit(data.X, data.y, **data.params))
        score, times = real.nested_score_, real._record.time_order
        if not np.isfinite(score):
            raise ValueError(
                f"The nested score is {score}, so there is nothing to test. Use outer "
                "folds on which the metric is defined."
            )
        progress.advance()
        # What the checks for leaks find is known by now, and no shuffle adds a leak.
        checks = [name for name in search.get_params() if name.endswith("on_leak")]
        search.set_params(**dict.fromkeys(checks, "ignore"))
        if groups is None or times is None or not are_times(groups, times):
            codes = None if groups is None else encode(groups)[1]
            times, shifts = None, [None] * n_permutations
            _warn_if_few_targets_can_move(y, codes)
        else:
            # Every shift comes up once before any comes up again, and 0 comes last.
            cycle = np.append(rng.permutation(times.max()) + 1, 0)
            codes, shifts = times, np.resize(cycle, n_permutations).tolist()
        tasks = [_Shuffle(search, s, codes, shift) for s, shift in zip(seeds, shifts)]
        for position, (value, failure) in workers.run(tasks):
            scores[position] = value
            failures += [failure] if not np.isfinite(value) else []
            progress.advance()
    if failures:
        warn(
            f"{len(failures)} of {n_permutations} shuffles have no score. They count "
            "as at least as good as the real one, which raises the p-value. "
            f"{failures[0]}"
        )
    # Equal scores can differ by the order in which folds were summed.
    n_as_good = int(np.sum(~(scores < score - 1e-12 * abs(score))))
    pvalue = (1 + n_as_good) / (n_permutations + 1)
    if times is not None and times.max() + 1 < _FEW_TIMES and pvalue > 0.05:
        warn(
            f"There are only {times.max() + 1} times. The test can find what tells the "
            "rows of one time apart, but has too little power for what varies only "
            "from time to time."
        )
    return Bunch(score=score, permutation_scores=scores, pvalue=pvalue)


def _check_fitted_alike(search: BaseEstimator, params: Params) -> None:
    """Raise if the test would lack the steps, groups or weights of a fitted search."""
    result = getattr(last_step(search), "_record", None)
    if result is None:
        return
    if "n_earlier_steps" in result.description and not isinstance(search, Pipeline):
        raise LeakageError(
            "This search was fitted after other steps of a Pipeline, which each "
            "shuffle has to fit again. Pass that pipeline, with the raw X."
        )
    keywords = {name.rpartition("__")[2] for name in params}
    if result.has_groups and "groups" not in keywords:
        raise LeakageError(
            "This search was fitted with groups, but permutation_test got none, so "
            "its p-value would be far too small if rows of a group are alike. Pass the "
            "same groups=, or clone(search) if these rows have no groups."
        )
    if result.sample_weight is not None and not any(map(_is_weight, params)):
        raise ValueError(
            "This search was fitted with sample_weight, but permutation_test got "
            "none, so it would test another score. Pass the same sample_weight=, or "
            "clone(search) to test it without weights."
        )


def _only_scoring(search: BaseEstimator) -> BaseEstimator:
    """Return a nested search, or a pipeline, that does only what its score needs."""
    search = clone(search)
    if not isinstance(last_step(search), NestedSearchCV):
        search = NestedSearchCV(search)
    nested = last_step(search).set_params(
        verbose=0,
        checkpoint=None,
        return_estimator=False,
        return_train_score=False,
        families=None,
    )
    if isinstance(nested.refit, bool):
        nested.set_params(refit=False)
    return search


def _is_weight(name: str) -> bool:
    return name.endswith("weight")


def _as_table(y: Any) -> np.ndarray:
    return as_matrix(y.toarray() if sparse.issparse(y) else y)


def _in_mixed_groups(y: VectorLike, codes: np.ndarray) -> np.ndarray:
    """Mark the rows whose group holds more than one target value."""
    targets, first_rows = _as_table(y), np.unique(codes, return_index=True)[1]
    differs = targets != targets[first_rows[codes]]
    return np.isin(codes, codes[differs.any(axis=1)])


def _warn_if_few_targets_can_move(y: VectorLike, codes: np.ndarray | None) -> None:
    share = 0 if codes is None else _in_mixed_groups(y, codes).mean()
    if 0 < share < 0.5:
        warn(
            f"Targets are shuffled within groups, but only {share:.0%} of the rows "
            "are in groups with more than one target value, so the test has little "
            "power. If you expected one value per group, check y for stray ones."
        )


def source_rows(
    y: VectorLike, codes: np.ndarray | None, shift: int | None, rng: np.random.Generator
) -> np.ndarray:
    """Return, for each row, the row whose target it takes.

    `codes` number the groups from 0, if there are any. With a `shift`, they are ranks
    in time, and the targets come from that many times later. That keeps the likeness of
    targets at nearby times, without which the p-value would be too small.
    """
    if codes is None:
        return rng.permutation(num_samples(y))
    if not _in_mixed_groups(y, codes).any():
        firsts = np.unique(codes, return_index=True)[1]
        moved = rng.permutation(firsts) if shift is None else np.roll(firsts, -shift)
        return moved[codes]
    shifted = (codes - (shift or 0)) % (codes.max() + 1)
    rows = np.empty(len(codes), dtype=int)
    rows[np.argsort(codes, kind="stable")] = np.lexsort(
        (rng.random(len(codes)), shifted)
    )
    return rows


def _moved_weights(data: Dataset, rows: np.ndarray) -> Params:
    """Return the weights that go with the targets of `rows`.

    Weights often depend on the targets, as those that balance classes do. Left behind,
    they would change the score that chance gives.
    """
    names = [name for name in data.per_row if _is_weight(name)]
    if names and len(np.unique(rows)) < len(rows):
        # One row stands for its group, so its weight must hold for its target at large.
        targets = np.column_stack([encode(c)[1] for c in _as_table(data.y).T])
        codes = np.unique(targets, axis=0, return_inverse=True)[1].ravel()
        names = [n for n in names if not _in_mixed_groups(data.params[n], codes).any()]
    return {name: _moved(data.params[name], rows) for name in names}


def _moved(column: Any, rows: np.ndarray) -> VectorLike:
    """Return the values of other rows, under the column's own index if it has one."""
    moved = take_rows(column, rows)
    return moved.set_axis(column.index) if is_labelled(column) else moved


@dataclass(frozen=True)
class _Shuffle:
    """One nested search on the targets that `source_rows` chooses."""

    search: BaseEstimator
    seed: int
    codes: np.ndarray | None
    shift: int | None

    def run(self, data: Dataset) -> tuple[float, str]:
        """Return the nested score, or NaN and the reason."""
        assert data.y is not None
        rng = np.random.default_rng(self.seed)
        rows = source_rows(data.y, self.codes, self.shift, rng)
        y, params = _moved(data.y, rows), data.params | _moved_weights(data, rows)
        # The run on the real targets has given all the warnings that matter.
        with catching(Caught()):
            warnings.simplefilter("ignore")
            try:
                fitted = clone(self.search).fit(data.X, y, **params)
            except ValueError as error:
                return np.nan, str(error)
        return last_step(fitted).nested_score_, ""
