"""What kind of search a fit holds, decided once."""

from dataclasses import dataclass

from sklearn.base import BaseEstimator

from .estimators import (
    is_nested_search,
    is_search,
    kinds_of_candidate,
    representative,
    searched_estimator,
)
from .fixes.search import can_drive


@dataclass(frozen=True)
class SearchInfo:
    """An unfitted search, or an estimator that is not tuned, and its kind.

    Attributes
    ----------
    search : estimator
        The object itself.
    is_search : bool
        Whether it declares that it is a hyperparameter search.
    is_driven : bool
        Whether the engine fits and scores its candidates. If not, it runs its own
        ``fit``.
    is_nested : bool
        Whether it is a search with an outer level of its own.
    estimator : estimator
        What it tunes; `search` itself if that is no search.
    model : estimator
        The candidate whose methods and tags stand for all.
    kinds : list of estimator
        One candidate for each structure that it may try.
    """

    search: BaseEstimator
    is_search: bool
    is_driven: bool
    is_nested: bool
    estimator: BaseEstimator
    model: BaseEstimator
    kinds: list[BaseEstimator]

    @classmethod
    def of(cls, search: BaseEstimator) -> "SearchInfo":
        """Classify a search."""
        return cls(
            search,
            is_search(search),
            can_drive(search),
            is_nested_search(search),
            searched_estimator(search),
            representative(search),
            kinds_of_candidate(search),
        )
