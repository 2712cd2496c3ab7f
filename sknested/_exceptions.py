"""The error and the warning for leaks, and the functions that issue warnings."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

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
_collector: ContextVar[list[str] | None] = ContextVar("leaks", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARY_PATHS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of_leak(message: str) -> None:
    """Issue a `LeakageWarning`, or hand it to the enclosing `collect_leaks`."""
    collected = _collector.get()
    if collected is None:
        warn(message, LeakageWarning)
    elif message not in collected:
        collected.append(message)


@contextlib.contextmanager
def collect_leaks() -> Iterator[list[str]]:
    """Collect a block's distinct leak warnings in a list, in place of issuing them."""
    collected: list[str] = []
    token = _collector.set(collected)
    try:
        yield collected
    finally:
        _collector.reset(token)
