"""Which metadata goes where, worked out once and by name.

A route maps a consumer's keyword to the name under which the user passed the
value. Routes hold no data, so one route serves every fold.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator, GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from .typing import Scorer

T = TypeVar("T")
ParamMapping = dict[str, str]
_FIT_METHODS = ("fit", "fit_transform", "fit_predict")


def routing_is_on() -> bool:
    """Tell whether scikit-learn's metadata routing is enabled."""
    return get_config()["enable_metadata_routing"]


def takes_keyword(function: Callable, keyword: str) -> bool:
    """Tell whether a function can be called with a keyword."""
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )


def select_params(route: ParamMapping, params: Mapping[str, T]) -> dict[str, T]:
    """Return the keyword arguments that a route selects."""
    return {keyword: params[name] for keyword, name in route.items()}


def requested_by(
    consumer: BaseEstimator | BaseCrossValidator | Scorer,
    method: str,
    names: Iterable[str],
) -> ParamMapping:
    """Return the route to the metadata that a consumer's method asks for."""
    router = MetadataRouter(owner="NestedSearchCV").add(
        consumer=consumer, method_mapping=mapping(fit=method)
    )
    routed = router.route_params(caller="fit", params={name: name for name in names})
    return dict(routed["consumer"][method])


def mapping(**callees: str) -> MethodMapping:
    """Build a mapping in which ``fit_transform`` routes as ``fit`` does."""
    built = MethodMapping()
    for caller, callee in callees.items():
        built.add(caller=caller, callee=callee)
        if caller == "fit":
            built.add(caller="fit_transform", callee=callee)
    return built


def accept_groups(router: MetadataRouter) -> MetadataRouter:
    """Declare ``groups`` as wanted, since they turn plain folds into grouped ones."""
    return router.add(grouped__folds=GroupKFold(), method_mapping=mapping(fit="split"))


def accept_keywords(router: MetadataRouter, keywords: Iterable[str]) -> MetadataRouter:
    """Declare keywords of ``fit`` that the router's owner consumes itself."""
    request = MetadataRequest(owner="FoldSafePipeline")
    for keyword in keywords:
        request.fit.add_request(param=keyword, alias=True)
    return router.add(own__keywords=request, method_mapping=mapping(fit="fit"))


def routes_to_steps(
    pipeline: Pipeline, method: str, route: dict[str, T]
) -> dict[str, dict[str, dict[str, T]]]:
    """Divide the route into a pipeline's `method` among its steps' methods."""
    if not route:
        return {}
    if routing_is_on():
        routed = process_routing(pipeline, method, **route)
        return {
            step: {name: dict(keywords) for name, keywords in methods.items()}
            for step, methods in routed.items()
        }
    step_names = [name for name, _ in pipeline.steps]
    divided: dict[str, dict[str, T]] = {name: {} for name in step_names}
    for keyword, name in route.items():
        step, separator, rest = keyword.partition("__")
        if not separator or step not in divided:
            raise ValueError(
                f"Pipeline.fit does not accept the {keyword} parameter. Address it "
                f"to one of the steps {step_names}, as in "
                f"{step_names[-1]}__{rest or keyword}=..., or enable metadata "
                "routing."
            )
        divided[step][rest] = name
    return {step: dict.fromkeys(_FIT_METHODS, part) for step, part in divided.items()}
