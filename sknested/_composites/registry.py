"""Which adapter serves which composite estimator."""

from sklearn.base import BaseEstimator

from .._utils.introspection import qualified_name
from .base import CompositeAdapter
from .pipeline import PipelineAdapter

# Keyed by package and class name, so that no library has to be imported.
ADAPTERS: dict[str, CompositeAdapter] = {
    "sklearn.Pipeline": PipelineAdapter(),
}


def register_adapter(kind: type, adapter: CompositeAdapter) -> None:
    """Add the adapter for a class that is defined above this package."""
    ADAPTERS[qualified_name(kind)] = adapter


def adapter_for(estimator: BaseEstimator) -> CompositeAdapter | None:
    """Return the adapter for an estimator's exact type, if there is one."""
    return ADAPTERS.get(qualified_name(type(estimator)))
