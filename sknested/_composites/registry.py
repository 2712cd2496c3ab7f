"""Which adapter serves which composite estimator."""

from sklearn.base import BaseEstimator

from .._utils.introspection import qualified_name
from .base import CompositeAdapter
from .branches import ColumnTransformerAdapter, FeatureUnionAdapter
from .pipeline import ImbalancedPipelineAdapter, PipelineAdapter
from .wrappers import (
    CalibrationAdapter,
    FrozenAdapter,
    MultiOutputAdapter,
    OneVsRestAdapter,
    TransformedTargetAdapter,
    VotingAdapter,
    WrapperAdapter,
)

_SEARCH_ADAPTER = WrapperAdapter("estimator", "best_estimator_")

# Keyed by package and class name, so that no library has to be imported.
ADAPTERS: dict[str, CompositeAdapter] = {
    "imblearn.Pipeline": ImbalancedPipelineAdapter(),
    "sklearn.BaseSearchCV": _SEARCH_ADAPTER,
    "sklearn.CalibratedClassifierCV": CalibrationAdapter(),
    "sklearn.ColumnTransformer": ColumnTransformerAdapter(),
    "sklearn.FeatureUnion": FeatureUnionAdapter(),
    "sklearn.FixedThresholdClassifier": WrapperAdapter("estimator", "estimator_"),
    "sklearn.FrozenEstimator": FrozenAdapter(),
    "sklearn.MultiOutputClassifier": MultiOutputAdapter(),
    "sklearn.MultiOutputRegressor": MultiOutputAdapter(),
    "sklearn.OneVsOneClassifier": WrapperAdapter("estimator", "estimators_"),
    "sklearn.OneVsRestClassifier": OneVsRestAdapter(),
    "sklearn.Pipeline": PipelineAdapter(),
    "sklearn.TransformedTargetRegressor": TransformedTargetAdapter(),
    "sklearn.TunedThresholdClassifierCV": WrapperAdapter("estimator", "estimator_"),
    "sklearn.VotingClassifier": VotingAdapter(),
    "sklearn.VotingRegressor": VotingAdapter(),
}


def register_adapter(kind: type, adapter: CompositeAdapter) -> None:
    """Add the adapter for a class that is defined above this package."""
    ADAPTERS[qualified_name(kind)] = adapter


def adapter_for(estimator: BaseEstimator) -> CompositeAdapter | None:
    """Return the adapter for an estimator's exact type, if there is one.

    Use this to do anything in the estimator's stead, as a subclass may do otherwise.
    """
    return ADAPTERS.get(qualified_name(type(estimator)))


def inherited_adapter(estimator: BaseEstimator) -> CompositeAdapter | None:
    """Return the adapter for an estimator's type or its nearest base class, if any.

    Use this to look inside an estimator. Every fitted search has an adapter.
    """
    for kind in type(estimator).__mro__:
        if adapter := ADAPTERS.get(qualified_name(kind)):
            return adapter
    return _SEARCH_ADAPTER if hasattr(estimator, "best_estimator_") else None


def is_sequence(estimator: BaseEstimator) -> bool:
    """Tell whether an estimator is a pipeline of any kind."""
    adapter = inherited_adapter(estimator)
    return adapter is not None and adapter.layout == "sequence"
