"""Which adapter serves which composite estimator, and what it says of the steps."""

from collections.abc import Iterator

from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import get_routing_for_object

from .._utils.estimators import is_passthrough, is_sampler
from .._utils.introspection import qualified_name
from .._utils.metadata_routing import ParamMapping, routing_is_on
from .._utils.typing import MatrixLike
from .base import CompositeAdapter
from .branches import ColumnTransformerAdapter, FeatureUnionAdapter
from .pipeline import ImbalancedPipelineAdapter, PipelineAdapter
from .wrappers import (
    CalibrationAdapter,
    FrozenAdapter,
    OneVsRestAdapter,
    TargetsAdapter,
    TransformedTargetAdapter,
    VotingAdapter,
    WrapperAdapter,
)

_SEARCH_ADAPTER = WrapperAdapter("estimator", "best_estimator_")
_MULTI_OUTPUT_ADAPTER = TargetsAdapter("estimator", "estimators_", passes_keywords=True)

# Keyed by package and class name, so that no library has to be imported.
ADAPTERS: dict[str, CompositeAdapter] = {
    "imblearn.Pipeline": ImbalancedPipelineAdapter(),
    "sklearn.BaseSearchCV": _SEARCH_ADAPTER,
    "sklearn.CalibratedClassifierCV": CalibrationAdapter(),
    "sklearn.ColumnTransformer": ColumnTransformerAdapter(),
    "sklearn.FeatureUnion": FeatureUnionAdapter(),
    "sklearn.FixedThresholdClassifier": WrapperAdapter("estimator", "estimator_"),
    "sklearn.FrozenEstimator": FrozenAdapter(),
    "sklearn.MultiOutputClassifier": _MULTI_OUTPUT_ADAPTER,
    "sklearn.MultiOutputRegressor": _MULTI_OUTPUT_ADAPTER,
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


def scored_step(
    estimator: BaseEstimator, route: ParamMapping
) -> tuple[BaseEstimator, ParamMapping]:
    """Return the innermost step that scores for an estimator, and its metadata."""
    adapter = adapter_for(estimator)
    if not isinstance(adapter, PipelineAdapter):
        return estimator, route
    name, last = estimator.steps[-1]
    if not (route and routing_is_on()):
        return scored_step(last, route)
    try:
        by_step = adapter.route_to_steps(estimator, "score", route)
    except (ValueError, TypeError):
        return estimator, route
    if any(methods.get("transform") for methods in by_step.values()):
        return estimator, route
    return scored_step(last, by_step[name].get("score", {}))


def predicting_step(
    model: BaseEstimator, X: MatrixLike
) -> tuple[BaseEstimator, MatrixLike]:
    """Return the innermost step whose responses are the model's, and its input for `X`.

    The steps before it may write into `X`.
    """
    if not isinstance(adapter_for(model), PipelineAdapter):
        return model, X
    *earlier, last = model.named_steps.values()
    for step in earlier:
        if not (is_passthrough(step) or is_sampler(step)):
            X = step.transform(X)
    return predicting_step(last, X)


def split_metadata(estimator: BaseEstimator) -> ParamMapping:
    """Return the keywords under which ``fit`` takes groups and the time order."""
    return {keyword: wanted for _, keyword, wanted in split_routes(estimator)}


def split_routes(estimator: BaseEstimator) -> Iterator[tuple[BaseEstimator, str, str]]:
    """Yield each item of `split_metadata`, after the part that it is meant for."""
    adapter = inherited_adapter(estimator)
    if adapter is None:
        return
    for name, child in adapter.children(estimator):
        if is_sampler(child):
            # The steps after it get other rows.
            break
        for part, keyword, wanted in split_routes(child):
            if routing_is_on():
                own = keyword if _is_requested(estimator, keyword) else None
            else:
                own = adapter.keyword_for_child(estimator, name, keyword)
            if own is not None:
                yield part, own, wanted
    for keyword, wanted in adapter.split_metadata(estimator).items():
        yield estimator, keyword, wanted


def _is_requested(estimator: BaseEstimator, keyword: str) -> bool:
    return bool(get_routing_for_object(estimator).consumes("fit", [keyword]))
