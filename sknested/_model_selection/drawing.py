"""Drawing the outer splits, and the inner splits within each."""

from collections.abc import Callable
from functools import partial

from .._utils.typing import CVLike
from .indices import Split
from .limits import TooManyError, check_size
from .shared_folds import group_into_repeats
from .short_history import describe_short_history, draw_as_many_as_fit
from .split import CVLevel, restrict_splits
from .split_checks import check_outer_overlap
from .time_checks import TimeOrder

# Below this many inner splits, each fold is assumed to have as many as all rows.
_WORTH_COUNTING_EXACTLY = 10_000

# Gets a function that draws splits, what identifies the splitter, and the outer split
# that it draws within. Returns the splits that an earlier run drew, or else new ones.
RememberSplits = Callable[
    [Callable[[], list[Split]], tuple[str, CVLike], Split | None], list[Split]
]


class SplitDrawer:
    """Draws the splits of a nested design, of which either level may be absent.

    Attributes
    ----------
    outer : list of Split
        The outer splits.

    inner : list of list of Split
        The inner splits of each outer split, and then those of all rows.

    outer_order, inner_order : TimeOrder or None
        Set for a level whose splits are time-ordered.
    """

    def __init__(
        self,
        outer_level: CVLevel | None,
        inner_level: CVLevel | None,
        n_candidates: int,
        remember: RememberSplits | None,
    ) -> None:
        self._outer_level, self._inner_level = outer_level, inner_level
        self._n_candidates, self._remember = n_candidates, remember
        self.outer: list[Split] = []
        self.inner: list[list[Split]] = []
        self.outer_order: TimeOrder | None = None
        self.inner_order: TimeOrder | None = None
        # The outer splits, or None for all rows, whose inner splits are not those
        # that the search's splitter would draw.
        self._custom: set[Split | None] = set()

    def draw_separately(self) -> None:
        """Draw the outer splits, and run the inner splitter on each training set."""
        self._check_size_beforehand()
        self._draw_outer()
        if (level := self._inner_level) is None:
            return
        # All rows come last, so that a seeded global generator gives the same splits
        # as in a loop over the outer folds.
        failures: dict[int, ValueError] = {}
        for fold_idx, fold in enumerate(self.outer):
            try:
                splits = level.checked(self._draw(level, fold), fold)
            except TooManyError:
                raise
            except ValueError as error:
                splits, failures[fold_idx] = [], error
            self.inner.append(splits)
            n_inner = len(splits) * (len(self.outer) - fold_idx)
            check_size(len(self.outer), n_inner, self._n_candidates)
        self.inner.append(level.checked(self._draw(level, None), None))
        self.inner_order = order = TimeOrder.of(level, self.inner[-1])
        if failures and (not order or order.first_violation(self.outer) is not None):
            raise next(iter(failures.values()))
        for fold_idx in failures:
            fold = self.outer[fold_idx]
            self.inner[fold_idx] = draw_as_many_as_fit(level, fold, self._draw)
            self._custom.add(fold)
        if level.fixed is not None:
            self._custom.update([*self.outer, None])
        check_size(len(self.outer), sum(map(len, self.inner)), self._n_candidates)

    def draw_shared(self) -> None:
        """Draw the outer splits, and tune each on the others of its repeat."""
        level = self._outer_level
        assert level is not None
        n_outer, n_rows = level.count(), level.data.n_rows
        n_folds = (
            3 if level.fixed else n_outer // getattr(level.splitter, "n_repeats", 1)
        )
        check_size(n_outer, n_outer * n_folds, self._n_candidates)
        self._draw_outer()
        self.inner_order = self.outer_order
        repeats = group_into_repeats(self.outer, n_rows, self.outer_order is not None)
        n_inner = sum(len(repeat) ** 2 for repeat in repeats)
        check_size(len(self.outer), n_inner, self._n_candidates)
        for repeat in repeats:
            self.inner += [restrict_splits(repeat, fold, n_rows) for fold in repeat]
        if self.outer_order is None and not all(self.inner):
            raise ValueError(
                "share_folds=True tunes each fold of cv on the other folds, but outer "
                f"split {self.inner.index([])} does not train on them. Use a K-fold "
                "splitter, or share_folds=False."
            )
        self.inner.append(self.outer)
        self._custom.update(self.outer)
        is_unseeded = getattr(level.splitter, "random_state", 0) is None and getattr(
            level.splitter, "shuffle", True
        )
        if level.fixed is not None or is_unseeded:
            self._custom.add(None)

    def leave_out_untuned_folds(self) -> str | None:
        """Drop time-ordered folds that have no inner split, and return a note."""
        if self.inner_order is None or not self.outer:
            return None
        *by_fold, of_all_rows = self.inner
        if not any(by_fold):
            raise ValueError(
                "Too little history: no outer training set has room for an inner split "
                f"of cv. The largest has {max(s.train.size for s in self.outer)} rows. "
                "Pass these splits as outer_cv, and a time-ordered splitter with "
                "shorter test sets or a shorter gap as cv."
            )
        note = describe_short_history(self.outer, by_fold, len(of_all_rows))
        self.outer = [fold for fold, own in zip(self.outer, by_fold) if own]
        self.inner = [own for own in self.inner if own]
        return note

    def not_redrawable(self) -> frozenset[int]:
        """Return the indices of the inner splits that a search must get as pairs."""
        searched = enumerate([*self.outer, None])
        return frozenset(idx for idx, fold in searched if fold in self._custom)

    def _draw(self, level: CVLevel, within: Split | None) -> list[Split]:
        anew = partial(level.draw, within)
        if self._remember is None or level.fixed is not None:
            return anew()
        return self._remember(anew, (level.name, level.splitter), within)

    def _draw_outer(self) -> None:
        if (level := self._outer_level) is not None:
            self.outer = level.checked(self._draw(level, None), None)
            check_outer_overlap(self.outer, level.data.n_rows)
            self.outer_order = TimeOrder.of(level, self.outer)

    def _check_size_beforehand(self) -> None:
        outer, inner = self._outer_level, self._inner_level
        n_outer, n_inner = (level.count() if level else 0 for level in (outer, inner))
        n_per_fold = n_inner
        if outer and inner and (n_outer + 1) * n_inner > _WORTH_COUNTING_EXACTLY:
            # A training set may have far fewer splits than all rows have.
            n_per_fold = sum(map(inner.count, outer.draw_first(1)))
        check_size(n_outer, n_inner + n_outer * n_per_fold, self._n_candidates)
