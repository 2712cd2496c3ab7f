"""Counting what a search would need, and refusing what could never finish."""

import math
from collections.abc import Iterable, Sized
from decimal import Decimal
from numbers import Integral

from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from .._utils.estimators import parameter_spaces
from .._utils.fixes.search import HALVING_SEARCHES
from .indices import Split

MAX_SPLITS = 10**7
MAX_SCORES = 10**8
# An iterator can only be counted by reading it, so it is given up on sooner.
MAX_UNCOUNTED_SPLITS = 50_000
MAX_UNCOUNTED_BYTES = 2**28


class TooManyError(ValueError):
    """Raised for a request that is over a limit."""


def check_size(n_outer: int, n_inner: int, n_candidates: int) -> None:
    """Raise if the splits, or the scores of the candidates on them, are too many.

    `n_inner` counts the splits of all searches together.
    """
    if n_outer + n_inner > MAX_SPLITS:
        raise TooManyError(
            f"This needs {_format(n_outer + n_inner)} splits ({_format(n_outer)} outer "
            f"and {_format(n_inner)} inner), and the limit is {MAX_SPLITS:,}. Use a "
            "splitter that makes fewer. Every outer split has inner splits of its "
            "own, and cv serves both levels unless outer_cv is given."
        )
    if n_inner * n_candidates > MAX_SCORES:
        remedy = "Use a cv or an outer_cv that makes fewer splits."
        if n_candidates > n_inner:
            remedy = (
                "Try fewer candidates: a smaller grid, or a RandomizedSearchCV with a "
                "small n_iter."
            )
        raise TooManyError(
            f"This needs {_format(n_inner * n_candidates)} scores "
            f"({_format(n_candidates)} candidates on {_format(n_inner)} inner splits), "
            f"and the limit is {MAX_SCORES:,}. {remedy}"
        )


def collect_splits(
    splits: Iterable[Split], expected: int, argument: str
) -> list[Split]:
    """Return a list of the splits, or raise if they go on far beyond `expected`."""
    collected: list[Split] = []
    n_bytes = 0
    for split in splits:
        collected.append(split)
        n_bytes += len(split.train.packed) + len(split.test.packed)
        if len(collected) > expected and (
            len(collected) > MAX_UNCOUNTED_SPLITS or n_bytes > MAX_UNCOUNTED_BYTES
        ):
            raise TooManyError(
                f"{argument} has given {len(collected):,} splits and may never end. "
                "Splits that cannot be counted beforehand are read up to a limit of "
                f"{MAX_UNCOUNTED_SPLITS:,}, or {MAX_UNCOUNTED_BYTES // 2**20} MB. If "
                "they do end, pass a list, or a splitter whose get_n_splits counts "
                "them."
            )
    return collected


def count_candidates(search: BaseEstimator) -> int:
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
