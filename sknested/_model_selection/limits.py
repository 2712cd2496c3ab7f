"""Counting what a search would need, and refusing what could never finish."""

import inspect
import math
from collections.abc import Callable, Iterable, Sized
from contextlib import suppress
from decimal import Decimal
from functools import cache
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator, GridSearchCV, RandomizedSearchCV

from .._utils.estimators import parameter_spaces
from .._utils.fixes.search import HALVING_SEARCHES
from .._utils.introspection import is_from_sklearn
from .indices import Split

MAX_SPLITS = 10**7
MAX_SCORES = 10**8
# An iterator that tests no new rows may never end, so it is given up on sooner: after
# this many such splits, or after the smaller number if they hold that many positions.
MAX_UNCOUNTED_SPLITS = 20_000
MAX_UNCOUNTED_LARGE_SPLITS = 1_000
MAX_UNCOUNTED_POSITIONS = 4 * 10**7


class TooManyError(ValueError):
    """Raised for a request that is over a limit."""


def check_size(n_outer: int, n_inner: int, n_candidates: int) -> None:
    """Raise if the splits, or the scores of the candidates on them, are too many.

    `n_inner` counts the splits of all searches together.
    """
    if n_outer + n_inner > MAX_SPLITS:
        why = ""
        if n_outer and n_inner:
            why = (
                " Every outer split has inner splits of its own, and cv serves both "
                "levels unless outer_cv is given."
            )
        raise TooManyError(
            f"This needs {_format(n_outer + n_inner)} splits ({_format(n_outer)} outer "
            f"and {_format(n_inner)} inner), and the limit is {MAX_SPLITS:,}. Use a "
            f"splitter that makes fewer.{why}"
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
    splits: Iterable[Split],
    count: Callable[[], int],
    argument: str,
    n_rows: int,
    serves_both_levels: bool = False,
) -> list[Split]:
    """List the splits, or raise if they are many and `count` announces fewer."""
    collected: list[Split] = []
    is_untested, count = np.ones(n_rows, dtype=bool), cache(count)
    n_untested, n_repeated, n_positions = n_rows, 0, 0
    for split in splits:
        collected.append(split)
        if serves_both_levels and len(collected) * (len(collected) + 2) > MAX_SPLITS:
            raise TooManyError(
                f"{argument} has given {len(collected):,} splits so far. They serve "
                "both levels unless outer_cv is given, which is over the limit of "
                f"{MAX_SPLITS:,} splits in all. Pass fewer."
            )
        if n_untested:
            is_untested[split.test.positions()] = False
            n_before, n_untested = n_untested, int(np.count_nonzero(is_untested))
            if n_untested < n_before:
                continue
        n_repeated += 1
        n_positions += split.train.size + split.test.size
        is_large = n_positions > MAX_UNCOUNTED_POSITIONS
        limit = MAX_UNCOUNTED_LARGE_SPLITS if is_large else MAX_UNCOUNTED_SPLITS
        if n_repeated > limit and len(collected) > count():
            raise TooManyError(
                f"{argument} has given {len(collected):,} splits and may never end. "
                "That is over the limit for splits that cannot be counted beforehand. "
                "If they do end, pass a list, or a splitter whose get_n_splits counts "
                "them."
            )
    return collected


def count_pairs(pairs: Iterable) -> int:
    """Return at most how many index pairs there are, or 0 if that is not known."""
    if isinstance(pairs, Sized):
        return len(pairs)
    # The generator that a splitter's ``split`` returns still holds its arguments.
    held = inspect.getgeneratorlocals(pairs) if inspect.isgenerator(pairs) else {}
    splitter: BaseCrossValidator = held.get("self")
    if hasattr(splitter, "get_n_splits") and is_from_sklearn(type(splitter)):
        # If the arguments are at fault, the generator says so.
        with suppress(TypeError, ValueError):
            arguments = map(held.get, ("X", "y", "groups"))
            return int(splitter.get_n_splits(*arguments))
    return 0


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
