"""A permutation test that reruns the tuning too."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.validation import check_scalar

from .._exceptions import collect_leaks, warn, warn_of_leak
from .._model_selection.split_checks import encode
from .._pipeline.fold_safe import FoldSafePipeline
from .._search import NestedSearchCV
from .._utils.data import Dataset
from .._utils.estimators import last_step
from .._utils.fixes.estimators import num_samples
from .._utils.indexing import take_rows
from .._utils.parallel import Workers
from .._utils.progress import Progress
from .._utils.warning_log import WarningLog


def permutation_test(
    search: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    n_permutations: int = 100,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Bunch:
    """Test whether a nested score is better than shuffled targets would give.

    The whole nested search is rerun on every shuffle (Ojala and Garriga, 2010).

    Parameters
    ----------
    search : estimator
        A `NestedSearchCV`, or a `FoldSafePipeline` that ends in one. Anything
        else is wrapped in a `NestedSearchCV`. It is not changed, and is fitted
        without weights.

    X : array-like of shape (n_samples, n_features)
        The data.

    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The targets.

    groups : array-like of shape (n_samples,), default=None
        Groups for the splits. If each group has one target value, the values are
        shuffled among whole groups, and otherwise within groups.

    n_permutations : int, default=100
        Number of shuffles. No p-value can be below ``1 / (n_permutations + 1)``.

    random_state : int, RandomState instance or None, default=None
        Controls the shuffles.

    n_jobs : int, default=None
        Number of shuffles to run at once.

    verbose : int, default=0
        Whether to show progress.

    Returns
    -------
    result : Bunch
        ``score`` (on the real targets), ``permutation_scores`` and ``pvalue``.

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
    check_scalar(n_permutations, "n_permutations", Integral, min_val=1)
    if y is None:
        raise ValueError("permutation_test shuffles y, so y cannot be None.")
    data = Dataset.checked(X, y, {} if groups is None else {"groups": groups})
    if groups is not None:
        _warn_if_few_targets_can_move(y, groups)
    _warn_if_fitted_otherwise(search, groups)
    search = clone(search)
    nested = search[-1] if isinstance(search, FoldSafePipeline) else search
    if not isinstance(nested, NestedSearchCV):
        search = nested = NestedSearchCV(search)
    nested.set_params(verbose=0, checkpoint=None, return_estimator=False)
    if isinstance(nested.refit, bool):
        nested.set_params(refit=False)
    seeds = check_random_state(random_state).randint(2**31 - 1, size=n_permutations)
    scores, failures = np.empty(n_permutations), []
    with (
        Workers((search, data), WarningLog(), n_jobs) as workers,
        Progress("permutation_test", "searches", verbose) as progress,
    ):
        progress.start(n_permutations + 1)
        # First and alone, so that a fault in the setup shows at once.
        score = _nested_score(search, data, data.y)
        if not np.isfinite(score):
            raise ValueError(
                f"The nested score is {score}, so there is nothing to test. Use outer "
                "folds on which the metric is defined."
            )
        progress.advance()
        for position, (value, failure) in workers.run([_Shuffle(s) for s in seeds]):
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
    return Bunch(score=score, permutation_scores=scores, pvalue=pvalue)


def _warn_if_fitted_otherwise(search: Any, groups: Any) -> None:
    record = getattr(last_step(search), "_record", None)
    if record is not None and record.has_groups and groups is None:
        warn_of_leak(
            "This search was fitted with groups, but permutation_test got none, so "
            "its p-value will be far too small if rows of a group are alike. Pass the "
            "same groups=."
        )
    if record is not None and record.sample_weight is not None:
        warn(
            "This search was fitted with sample_weight, but permutation_test fits and "
            "scores without weights. Report its p-value with its own score."
        )


def _nested_score(search: Any, data: Dataset, y: Any) -> float:
    return last_step(clone(search).fit(data.X, y, **data.params)).nested_score_


def _in_mixed_groups(y: Any, codes: np.ndarray) -> np.ndarray:
    """Mark the rows whose group holds more than one target value."""
    targets = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    first_rows = np.unique(codes, return_index=True)[1]
    differs = (targets != targets[first_rows[codes]]).reshape(len(codes), -1)
    return np.isin(codes, codes[differs.any(axis=1)])


def _warn_if_few_targets_can_move(y: Any, groups: Any) -> None:
    share = _in_mixed_groups(y, encode(groups)[1]).mean()
    if 0 < share < 0.5:
        warn(
            f"Targets are shuffled within groups, but only {share:.0%} of the rows "
            "are in groups with more than one target value, so the test has little "
            "power. If you expected one value per group, check y for stray ones."
        )


def shuffled_rows(y: Any, groups: Any, rng: np.random.Generator) -> np.ndarray:
    """Return, for each row, the row whose target it takes."""
    if groups is None:
        return rng.permutation(num_samples(y))
    codes = encode(groups)[1]
    if not _in_mixed_groups(y, codes).any():
        return rng.permutation(np.unique(codes, return_index=True)[1])[codes]
    rows = np.empty(len(codes), dtype=int)
    rows[np.argsort(codes, kind="stable")] = np.lexsort((rng.random(len(codes)), codes))
    return rows


@dataclass(frozen=True)
class _Shuffle:
    seed: int

    def run(self, shared: tuple[Any, Dataset]) -> tuple[float, str]:
        search, data = shared
        rng = np.random.default_rng(self.seed)
        y = take_rows(data.y, shuffled_rows(data.y, data.params.get("groups"), rng))
        if hasattr(y, "iloc"):
            y.index = data.y.index
        # The run on the real targets has given all the warnings that matter.
        with warnings.catch_warnings(), collect_leaks():
            warnings.simplefilter("ignore")
            try:
                return _nested_score(search, data, y), ""
            except ValueError as error:
                return np.nan, str(error)
