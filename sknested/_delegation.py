"""The part of `NestedSearchCV` that answers from the search on all rows."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.decomposition import PCA
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._composites.inputs import is_pairwise
from ._engine.sklearn_strategy import deciding_metric
from ._utils.estimators import (
    is_search,
    kinds_of_candidate,
    last_step,
    representative,
    tags_of,
)
from ._utils.fixes.estimators import (
    ShowsWrappedEstimator,
    safe_set_output,
    store_output_setting,
)
from ._utils.typing import MatrixLike, VectorLike


class FromSearch:
    """An attribute that exists exactly when the fitted search has it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(
        self, instance: "DelegatesToSearch | None", owner: type | None = None
    ) -> Any:
        if instance is None:
            return self
        search = instance.search_
        if self.name in ("classes_", "feature_names_in_", "n_features_in_"):
            # Not every search passes these on from its model.
            search = getattr(search, "best_estimator_", search)
        return getattr(search, self.name)


def model_offers(method: str) -> Callable[[BaseEstimator], bool]:
    """Return a check for `available_if` that the final model has a method."""

    def check(nested: BaseEstimator) -> bool:
        inner = nested.estimator
        if not nested.refit or (is_search(inner) and not getattr(inner, "refit", True)):
            raise AttributeError(
                f"This {type(nested).__name__} keeps no final model, as refit=False, "
                f"so {method} is not available. Set refit=True, or fit the "
                "estimator with best_params_ yourself."
            )
        return getattr(nested._model(), method) is not None

    return check


def _delegated(method: str) -> Callable[..., MatrixLike]:
    def call(self: "DelegatesToSearch", X: MatrixLike) -> MatrixLike:
        check_is_fitted(self)
        owner = self.search_ if hasattr(self.search_, method) else self._model()
        return getattr(owner, method)(X)

    call.__name__ = call.__qualname__ = method
    call.__doc__ = f"""Call ``{method}`` on the final model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to process.

        Returns
        -------
        result : array-like
            What the final model returns.
        """
    return available_if(model_offers(method))(call)


class DelegatesToSearch(MetaEstimatorMixin, ShowsWrappedEstimator):
    """Offers the attributes and methods of ``search_``."""

    search_: BaseEstimator

    best_estimator_ = FromSearch()
    best_index_ = FromSearch()
    best_params_ = FromSearch()
    best_score_ = FromSearch()
    classes_ = FromSearch()
    cv_results_ = FromSearch()
    feature_names_in_ = FromSearch()
    multimetric_ = FromSearch()
    n_features_in_ = FromSearch()
    n_splits_ = FromSearch()
    refit_time_ = FromSearch()
    scorer_ = FromSearch()

    decision_function = _delegated("decision_function")
    inverse_transform = _delegated("inverse_transform")
    predict = _delegated("predict")
    predict_log_proba = _delegated("predict_log_proba")
    predict_proba = _delegated("predict_proba")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")

    def _inner_search(self) -> BaseEstimator:
        """Return the unfitted search, or the estimator if there is nothing to tune."""
        raise NotImplementedError

    def _model(self) -> BaseEstimator:
        if hasattr(self, "search_"):
            return getattr(self.search_, "best_estimator_", self.search_)
        return representative(self._inner_search())

    def score(self, X: MatrixLike, y: VectorLike | None = None, **params: Any) -> float:
        """Score the final model with the metric that picked it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows. For the rows given to ``fit``, use ``nested_score_``.

        y : array-like of shape (n_samples,), default=None
            Their targets.

        **params : dict
            Metadata for the scorer. Needs metadata routing.

        Returns
        -------
        score : float
            The score.
        """
        model_offers("fit")(self)
        check_is_fitted(self)
        search = self.search_
        if getattr(search, "multimetric_", False) and callable(search.refit):
            # scikit-learn would look the rule up as the name of a metric.
            search = copy.copy(search)
            names = [
                k.removeprefix("mean_test_")
                for k in search.cv_results_
                if k.startswith("mean_test_")
            ]
            search.refit = deciding_metric(search.refit, names)
        owner = search if hasattr(search, "score") else self._model()
        return owner.score(X, y, **params)

    @available_if(model_offers("get_feature_names_out"))
    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> np.ndarray:
        """Return the names of the features that ``transform`` gives.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names of the input features.

        Returns
        -------
        names : ndarray of str
            The final model's output names.
        """
        check_is_fitted(self)
        return self._model().get_feature_names_out(input_features)

    @available_if(model_offers("transform"))
    def set_output(self, *, transform: str | None = None) -> "DelegatesToSearch":
        """Choose the container that ``transform`` and ``fit_transform`` return.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            The container; None changes nothing.

        Returns
        -------
        self : object
            This search.
        """
        if transform is not None:
            store_output_setting(self, transform)
            if hasattr(self, "search_"):
                safe_set_output(last_step(self._model()), transform=transform)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "search_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        search = self._inner_search()
        model = representative(search)
        inner = copy.deepcopy(tags_of(model))
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags = inner.classifier_tags
        tags.regressor_tags = inner.regressor_tags
        tags.transformer_tags = inner.transformer_tags
        tags.input_tags = inner.input_tags
        tags.input_tags.pairwise = any(map(is_pairwise, kinds_of_candidate(search)))
        if isinstance(model, PCA) and getattr(search, "scoring", None) is None:
            # PCA fits sparse input but cannot score it, and a search must do both.
            tags.input_tags.sparse = False
        tags.target_tags = copy.deepcopy(tags_of(last_step(model)).target_tags)
        tags.non_deterministic = inner.non_deterministic
        return tags
