"""Fitting one step of a pipeline."""

from collections.abc import Mapping
from typing import Any

from .estimators import is_sampler
from .metadata_routing import ParamMapping, select_params


def fit_inner_step(
    step: Any,
    X: Any,
    y: Any,
    routes: Mapping[str, ParamMapping],
    params: Mapping[str, Any],
) -> tuple[Any, Any, Any]:
    """Fit a step that is not the last; return it and what the next one trains on."""

    def keywords(method: str) -> dict[str, Any]:
        return select_params(routes.get(method, {}), params)

    if is_sampler(step):
        X, y = step.fit_resample(X, y, **keywords("fit"))
    elif hasattr(step, "fit_transform"):
        # Not fit, then transform: TargetEncoder cross-fits only here.
        X = step.fit_transform(X, y, **keywords("fit_transform"))
    else:
        X = step.fit(X, y, **keywords("fit")).transform(X, **keywords("transform"))
    return step, X, y
