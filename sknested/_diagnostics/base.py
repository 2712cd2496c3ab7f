"""Reading facts off a fitted winner, which the result keeps in place of the model."""

import warnings
from collections.abc import Callable

from sklearn.base import BaseEstimator

from .._utils.typing import Params
from .tuned_in_fit import early_stopping_rounds, tuned_threshold
from .used_features import selected_features

# Each function returns plain data, which a checkpoint can store, or None if it does
# not apply to the model. It raises if it applies but cannot tell.
DIAGNOSTICS: dict[str, Callable[[BaseEstimator], object]] = {
    "used_features": lambda model: tuple(selected_features(model)),
    "threshold": tuned_threshold,
    "rounds": early_stopping_rounds,
}


def diagnose(model: BaseEstimator) -> tuple[Params, dict[str, str]]:
    """Return each diagnostic's value by name, and the reasons of those that failed."""
    values: Params = {}
    failures = {}
    for name, diagnostic in DIAGNOSTICS.items():
        try:
            with warnings.catch_warnings():
                # The user did not ask for these calls, so cannot act on their warnings.
                warnings.simplefilter("ignore")
                value = diagnostic(model)
        except Exception as error:
            # Diagnostics call the user's code, and must not cost a finished search.
            failures[name] = f"{type(error).__name__}: {error}"
        else:
            values |= {} if value is None else {name: value}
    return values, failures
