"""Running a composite's own code around stand-ins for its children.

It is first fitted around recorders, which shows the data that each child would get.
Once the real children are fitted, it is run around their stored results.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from joblib import parallel_backend
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._shared_fits.base import estimator_errors
from .._utils.estimators import shallow_copy_with, tags_of
from .._utils.fixes.callbacks import has_callbacks
from .._utils.fixes.estimators import has_valid_parameters
from .._utils.typing import MatrixLike, VectorLike


class StandIn:
    """Takes the place of `estimator`, and has its tags."""

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def __sklearn_clone__(self) -> "StandIn":
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return tags_of(self.estimator)

    def fit(self, X: MatrixLike, y: VectorLike | None = None) -> "StandIn":
        """Keep `y`."""
        self.y = y
        return self


def runs_silently(composite: BaseEstimator) -> bool:
    """Tell whether a composite has valid parameters, and reports no progress."""
    is_watched = getattr(composite, "verbose", False) or has_callbacks(composite)
    return not is_watched and has_valid_parameters(composite)


@contextmanager
def running_around_stand_ins() -> Iterator[None]:
    """Keep a composite in this thread, and turn its errors into `CannotShare`."""
    with parallel_backend("sequential"), estimator_errors():
        yield


def replace_stand_ins(
    composite: BaseEstimator, replacement: Callable[[StandIn], BaseEstimator]
) -> BaseEstimator:
    """Return a shallow copy of a composite with something else for each stand-in."""

    def replaced(value: object) -> object:
        if type(value) is list or type(value) is tuple:
            return type(value)(map(replaced, value))
        return replacement(value) if isinstance(value, StandIn) else value

    copied = shallow_copy_with(composite)
    vars(copied).update({name: replaced(v) for name, v in vars(composite).items()})
    return copied
