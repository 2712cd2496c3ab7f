"""Printing the progress of a run, in plain lines."""

from collections.abc import Callable
from datetime import timedelta
from time import monotonic

from .typing import Params

# A line is printed for each tenth of the work, and in between after so many seconds.
_INTERVAL = 60.0


class Progress:
    """Counts finished work. Prints if `verbose`; `on_progress` gets the share done."""

    def __init__(
        self,
        title: str,
        unit: str,
        verbose: int,
        on_progress: Callable[[float], None] | None = None,
    ) -> None:
        self.title, self.unit = title, unit
        self.verbose, self.on_progress = verbose, on_progress
        self.is_watched = bool(verbose) or on_progress is not None
        self.total = self.done = self.skipped = 0
        self._started = self._shown_at = monotonic()
        self._shown_tenth = -1

    def start(self, total: int) -> None:
        """Set the amount of work, and start the clock."""
        self.total, self._started = total, monotonic()
        self.advance(0)

    def extend(self, amount: int) -> None:
        """Add work that could not be foreseen."""
        self.total += amount

    def skip(self, amount: int) -> None:
        """Leave stored work, before it is counted, out of the estimate of the time."""
        self.skipped += amount

    def advance(self, amount: int = 1) -> None:
        """Count finished work."""
        self.done += amount
        if not (self.is_watched and self.total):
            return
        if self.on_progress is not None:
            self.on_progress(self.done / self.total)
        if self.verbose:
            self._show()

    def finish_fold(
        self, fold_idx: int, scores: dict[str, float], winner: Params
    ) -> None:
        """Count an outer fold, and at the second level of `verbose` describe it."""
        if self.verbose > 1:
            listed = ", ".join(f"{name} {score:.4g}" for name, score in scores.items())
            self.say(f"Outer fold {fold_idx}: {listed}; winner {winner}")
        self.advance()

    def say(self, message: str) -> None:
        """Print a line of its own, if verbose."""
        if self.verbose:
            print(f"[{self.title}] {message}", flush=True)

    def _show(self) -> None:
        """Print the count, if another tenth is done or the last one is old."""
        now, tenth = monotonic(), 10 * self.done // self.total
        if tenth == self._shown_tenth and now - self._shown_at < _INTERVAL:
            return
        self._shown_at, self._shown_tenth = now, tenth
        elapsed, worked = now - self._started, self.done - self.skipped
        left: timedelta | str = "?"
        if worked:
            left = timedelta(seconds=round(elapsed * (self.total - self.done) / worked))
        self.say(
            f"{self.done}/{self.total} {self.unit} ({100 * self.done // self.total}%), "
            f"{timedelta(seconds=round(elapsed))} elapsed, {left} remaining"
        )
