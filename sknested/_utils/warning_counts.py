"""Counting the warnings of many fits, so that each distinct one is shown once."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TextIO, cast


class _Occurrences(NamedTuple):
    """Where a warning was first given, and how often in all."""

    filename: str
    lineno: int
    total: int


class WarningCounts:
    """Warnings that have passed the user's filters, by their text and category."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, type[Warning]], _Occurrences] = {}

    def add(self, text: str, category: type[Warning], new: _Occurrences) -> None:
        """Count more occurrences of one warning."""
        if (known := self._found.get((text, category))) is not None:
            new = known._replace(total=known.total + new.total)
        self._found[text, category] = new

    def update(self, other: "WarningCounts") -> None:
        """Add the counts of `other` to these."""
        for (text, category), occurrences in other._found.items():
            self.add(text, category, occurrences)

    def show(self) -> None:
        """Show each warning with its count, or add it to an enclosing count."""
        redirect = warnings.showwarning
        if isinstance(redirect, _Redirect) and (enclosing := redirect.target()):
            enclosing.update(self)
            return
        for (text, category), (filename, lineno, total) in self._found.items():
            shown = text if total == 1 else f"{text.rstrip()} [given {total} times]"
            # Not filtered again, since a filter on the module would no longer match.
            warnings.showwarning(_instance(shown, category), category, filename, lineno)


def _instance(text: str, category: type[Warning]) -> Warning:
    """Return a warning with this text, of the category if that takes a text."""
    try:
        warning = category(text)
    except Exception:
        return Warning(text)
    return warning if str(warning) == text else Warning(text)


_thread_counts: ContextVar[WarningCounts | None] = ContextVar("counts", default=None)


class _Redirect:
    """A ``warnings.showwarning`` that adds to the counts of the calling thread.

    Threads without counts, such as those that an estimator starts, use `default`. If
    that is None, their warnings are shown as usual.
    """

    def __init__(self, default: WarningCounts | None) -> None:
        self.default, self.previous = default, warnings.showwarning

    def target(self) -> WarningCounts | None:
        return _thread_counts.get() or self.default

    def __call__(
        self,
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        if counts := self.target():
            counts.add(str(message), category, _Occurrences(filename, lineno, 1))
        else:
            self.previous(message, category, filename, lineno, file, line)


@contextmanager
def redirect_warnings(default: WarningCounts | None = None) -> Iterator[None]:
    """Let `count_warnings` work in a block, and restore the filters afterwards.

    Python keeps one ``showwarning`` for all threads. Enter this before starting
    threads that count, or the first to finish would end the count of the others.
    """
    redirect = _Redirect(default)
    with warnings.catch_warnings():
        if not isinstance(warnings.showwarning, _Redirect):
            warnings.showwarning = redirect
        try:
            yield
        finally:
            # Another thread's catch_warnings may put this redirect back later.
            redirect.default = None


@contextmanager
def count_warnings(counts: WarningCounts) -> Iterator[None]:
    """Add a block's warnings to `counts`. "error" and "ignore" filters still act."""
    with redirect_warnings(counts):
        # From Python 3.14 on, the filters may belong to the context.
        get_filters = getattr(warnings, "_get_filters", lambda: warnings.filters)
        filters = cast(list, get_filters())
        filters[:] = [
            entry if entry[0] in ("error", "ignore") else ("always", *entry[1:])
            for entry in filters
        ]
        warnings.simplefilter("always", append=True)
        token = _thread_counts.set(counts)
        try:
            yield
        finally:
            _thread_counts.reset(token)
