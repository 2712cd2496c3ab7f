"""The adapters for wrappers that pass `X` to their children unchanged."""

from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier, VotingRegressor

from .._utils.estimators import is_estimator
from .base import Child, CompositeAdapter, FittedChild


class WrapperAdapter(CompositeAdapter):
    """A wrapper with one estimator as a parameter.

    Parameters
    ----------
    parameter : str
        The name of that parameter.

    attribute : str
        The attribute that holds the fitted estimator, or a list of them.

    passes_keywords : bool, default=False
        Whether ``fit`` passes any keyword on while metadata routing is off.
    """

    def __init__(
        self, parameter: str, attribute: str, *, passes_keywords: bool = False
    ) -> None:
        self.parameter = parameter
        self.attribute = attribute
        self.passes_keywords = passes_keywords

    def children(self, estimator: BaseEstimator) -> list[Child]:
        child = getattr(estimator, self.parameter, None)
        return [Child(self.parameter, child)] if is_estimator(child) else []

    def fitted_children(self, model: BaseEstimator) -> list[FittedChild]:
        fitted = getattr(model, self.attribute, [])
        models = fitted if isinstance(fitted, list | tuple) else [fitted]
        return [FittedChild(self.parameter, child) for child in models]

    def keyword_for_child(
        self, estimator: BaseEstimator, child_name: str, keyword: str
    ) -> str | None:
        return keyword if self.passes_keywords else None


class FrozenAdapter(WrapperAdapter):
    """Its child was fitted beforehand, and is never fitted again."""

    keeps_fitted_children = True

    def __init__(self) -> None:
        super().__init__("estimator", "estimator")


class CalibrationAdapter(WrapperAdapter):
    """Each fitted child is kept in an object that also holds its calibrators."""

    def __init__(self) -> None:
        super().__init__("estimator", "calibrated_classifiers_", passes_keywords=True)

    def fitted_children(self, model: CalibratedClassifierCV) -> list[FittedChild]:
        holders = super().fitted_children(model)
        return [FittedChild(name, holder.estimator) for name, holder, *_ in holders]


class VotingAdapter(WrapperAdapter):
    """Its parameter is a list of named estimators."""

    def __init__(self) -> None:
        super().__init__("estimators", "estimators_")

    def children(self, estimator: VotingClassifier | VotingRegressor) -> list[Child]:
        return [Child(n, part) for n, part in estimator.estimators if part != "drop"]
