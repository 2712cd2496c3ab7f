"""The error and the warning for leaks, and how warnings are issued and caught."""

import contextlib
import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FunctionType
from typing import TextIO, cast

import joblib
import sklearn


class LeakageError(ValueError):
    """Raised when test rows would shape the model that is scored on them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.frozen import FrozenEstimator
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn.svm import SVC
    >>> from sknested import LeakageError, make_fold_safe_pipeline
    >>> X, y = load_iris(return_X_y=True)
    >>> scaler = FrozenEstimator(StandardScaler().fit(X))
    >>> try:
    ...     make_fold_safe_pipeline(scaler, SVC()).fit(X, y)
    ... except LeakageError as error:
    ...     print(error)
    Step 'frozenestimator' carries fitted state...
    """


class LeakageWarning(UserWarning):
    """Warns that a score may be too good, because test rows were seen.

    Examples
    --------
    Turn every such warning into an error:

    >>> import warnings
    >>> from sknested import LeakageWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", LeakageWarning)
    """


_LIBRARY_PATHS = (
    *(
        os.path.dirname(p) + os.sep
        for p in (__file__, sklearn.__file__, joblib.__file__)
    ),
    contextlib.__file__,
)
_caught: ContextVar["Caught | None"] = ContextVar("caught", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARY_PATHS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of_leak(message: str, *, invalidates: bool = False) -> None:
    """Issue a `LeakageWarning`, or hand it to the enclosing `catching`.

    A leak `invalidates` if it makes the score of any search around it too good. Other
    leaks only blunt such a search's tuning.
    """
    caught = _caught.get()
    if caught is None:
        warn(message, LeakageWarning)
    else:
        caught.leaks[message] = invalidates or caught.leaks.get(message, False)


@dataclass
class Caught:
    """The warnings of a block, as plain data.

    Attributes
    ----------
    counts : Counter
        Those that passed the user's filters, by text, category, file and line.

    leaks : dict
        The arguments of `warn_of_leak`. They pass no filter, since a report must state
        them even if the user silences warnings.
    """

    counts: Counter[tuple[str, type[Warning], str, int]] = field(
        default_factory=Counter
    )
    leaks: dict[str, bool] = field(default_factory=dict)

    def show_counts(self) -> None:
        """Show each warning once with its count, or add it to an enclosing count."""
        if enclosing := _caught.get():
            enclosing.counts.update(self.counts)
            return
        totals: Counter[tuple[str, type[Warning]]] = Counter()
        places: dict[tuple[str, type[Warning]], tuple[str, int]] = {}
        for (text, category, filename, lineno), count in self.counts.items():
            totals[text, category] += count
            places.setdefault((text, category), (filename, lineno))
        for (text, category), total in totals.items():
            shown = text if total == 1 else f"{text.rstrip()} [given {total} times]"
            # A category with methods of its own may not take a text.
            methods = category.__init__, category.__str__
            is_custom = any(isinstance(method, FunctionType) for method in methods)
            warning = Warning(shown) if is_custom else category(shown)
            # Not filtered again, since a filter on the module would no longer match.
            warnings.showwarning(warning, category, *places[text, category])


class _CountOrShow:
    """A ``warnings.showwarning`` that counts in threads that are `catching`.

    All threads share this hook, and one may put it back after its block has ended. A
    hook of ``catch_warnings(record=True)`` would then swallow every later warning.
    """

    def __init__(self) -> None:
        self.show = warnings.showwarning

    def __call__(
        self,
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        if caught := _caught.get():
            caught.counts[str(message), category, filename, lineno] += 1
        else:
            self.show(message, category, filename, lineno, file, line)


@contextlib.contextmanager
def counting_hook() -> Iterator[None]:
    """Install the hook that `catching` needs, and restore the filters afterwards.

    Enter this before starting threads, or the first to finish removes the others' hook.
    """
    with warnings.catch_warnings():
        if not isinstance(warnings.showwarning, _CountOrShow):
            warnings.showwarning = _CountOrShow()
        yield


@contextlib.contextmanager
def catching(caught: Caught) -> Iterator[None]:
    """Add a block's warnings to `caught`. "error" and "ignore" filters still act."""
    with counting_hook():
        # From Python 3.14 on, the filters may belong to the context.
        get_filters = getattr(warnings, "_get_filters", lambda: warnings.filters)
        filters = cast(list, get_filters())
        filters[:] = [
            entry if entry[0] in ("error", "ignore") else ("always", *entry[1:])
            for entry in filters
        ]
        warnings.simplefilter("always", append=True)
        token = _caught.set(caught)
        try:
            yield
        finally:
            _caught.reset(token)
