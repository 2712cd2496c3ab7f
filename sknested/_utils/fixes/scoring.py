"""Private names of scorers and metrics."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy
from sklearn import metrics

from ..typing import Params, Scorer
from .models import SKLEARN_RELEASE

# Whether regression metrics compute in the precision of the predictions alone.
ERRORS_HAVE_TYPE_OF_PREDICTIONS = SKLEARN_RELEASE >= (1, 10)


def is_default_scorer(scorer: Scorer) -> bool:
    """Tell whether a scorer merely calls the estimator's ``score``."""
    from sklearn.metrics._scorer import _PassthroughScorer

    return type(scorer) is _PassthroughScorer


class ScorerParts(NamedTuple):
    """The arguments that ``make_scorer`` was called with."""

    function: Callable[..., float]
    sign: int
    keywords: Params
    methods: tuple[str, ...]


def scorer_parts(scorer: object) -> ScorerParts | None:
    """Return the function, sign, keywords and methods given to ``make_scorer``."""
    from sklearn.metrics._scorer import _Scorer

    if type(scorer) is not _Scorer:
        return None
    settings = vars(scorer)
    methods = settings["_response_method"]
    methods = (methods,) if isinstance(methods, str) else tuple(methods)
    return ScorerParts(
        settings["_score_func"], settings["_sign"], settings["_kwargs"], methods
    )


def accepts_sample_weight(scorer: Scorer) -> bool:
    """Tell whether a search would weight this scorer when routing is off."""
    if hasattr(scorer, "_accept_sample_weight"):
        return scorer._accept_sample_weight()
    return "sample_weight" in inspect.signature(scorer).parameters


def predicts_risk(model: object) -> bool:
    """Tell whether a model of scikit-survival predicts risks, and not times."""
    # Boosting has this property only once it is fitted.
    is_cox = getattr(model, "loss", "coxph") == "coxph"
    return getattr(model, "_predict_risk_score", is_cox)


def logarithm(values: np.ndarray) -> np.ndarray:
    """Return the logarithm that ``log_loss`` uses; the two differ in the last bit."""
    from sklearn.metrics import _classification

    return np.log(values) if hasattr(_classification, "_xlogy") else xlogy(1.0, values)


def descending_order(scores: np.ndarray) -> np.ndarray:
    """Sort as ``roc_curve`` does; the order of ties decides how weights are added."""
    if hasattr(metrics, "confusion_matrix_at_thresholds"):
        return np.argsort(-scores, kind="stable")
    return np.argsort(scores, kind="stable")[::-1]
