"""Counting what a search would need, and refusing what could never finish."""

import math
from collections.abc import Sized
from decimal import Decimal
from numbers import Integral

from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from .._utils.estimators import parameter_spaces
from .._utils.fixes.search import HALVING_SEARCHES

MAX_SPLITS = 10**7
MAX_SCORES = 10**8


def check_size(search: BaseEstimator, n_outer: int, n_inner: int) -> None:
    """Raise if the splits, or the scores of the candidates on them, are too many.

    `n_inner` counts the inner splits of all outer folds and of all rows together.
    """
    n_candidates = _count_candidates(search)
    n_splits, n_scores = n_outer + n_inner, n_inner * n_candidates
    if n_splits > MAX_SPLITS or n_scores > MAX_SCORES:
        raise ValueError(
            f"This needs {_format(n_splits)} splits ({_format(n_outer)} outer) and "
            f"{_format(n_scores)} inner scores of {_format(n_candidates)} candidates. "
            f"The limits are {MAX_SPLITS:,} splits and {MAX_SCORES:,} scores. Use "
            "fewer candidates, or a splitter that makes fewer splits. cv serves both "
            "levels unless outer_cv is given."
        )


def _count_candidates(search: BaseEstimator) -> int:
    """Count the candidates of a scikit-learn search's first round; 1 for any other."""
    if not isinstance(search, (GridSearchCV, RandomizedSearchCV, *HALVING_SEARCHES)):
        return 1
    n_sampled = getattr(search, "n_iter", getattr(search, "n_candidates", None))
    if n_sampled == "exhaust" and isinstance(search.max_resources, Integral):
        least = search.min_resources
        n_sampled = search.max_resources // (
            least if isinstance(least, Integral) else 1
        )
    axes = [list(space.values()) for space in parameter_spaces(search)]
    counts = [int(n_sampled)] if isinstance(n_sampled, Integral) else []
    if n_sampled != "exhaust" and all(isinstance(v, Sized) for a in axes for v in a):
        counts.append(sum(math.prod(map(_length, values)) for values in axes))
    return min(counts, default=1)


def _length(values: Sized) -> int:
    if isinstance(values, range):  # len fails beyond 2**63
        return max(-((values.start - values.stop) // values.step), 0)
    # An array without dimensions has no length. The search itself refuses it.
    return len(values) if getattr(values, "ndim", 1) else 1


def _format(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"{Decimal(count):.1e}"
