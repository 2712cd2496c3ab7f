"""The public pipeline."""

from collections.abc import Callable, Collection, Sequence
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from joblib import Memory
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import Bunch, Tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._exceptions import warn_of_leak
from .._leakage.parts import as_names
from .._leakage.training_rows import TrainingFingerprints
from .._utils.data import DataSubset
from .._utils.estimators import is_passthrough, is_search
from .._utils.fixes.estimators import (
    DEFAULT_TRANSFORM_INPUT,
    Constraints,
    HasMethods,
    Interval,
    StrOptions,
    VisualBlock,
    fit_context,
    safe_set_output,
    visual_block,
)
from .._utils.metadata_routing import (
    accept_groups,
    accept_keywords,
    requested_by,
    routes_to_steps,
    routing_is_on,
)
from .._utils.typing import MatrixLike, Params, VectorLike
from .export import export_model
from .steps import (
    ByStep,
    Steps,
    add_tags_of_steps,
    can_hold_steps,
    check_steps,
    clone_steps,
    fit_steps,
    input_of_last_step,
    weighted_score,
    weights_of_last_step,
    without_samplers,
)
from .validation_split import SPLIT_KEYWORDS

T = TypeVar("T")


def _steps_offer(method: str) -> Callable[["FoldSafePipeline"], bool]:
    """Return a check for `available_if`: would a ``Pipeline`` have this method?"""
    return lambda pipeline: getattr(pipeline._view(), method) is not None


def _delegated(method: str) -> Callable[..., MatrixLike]:
    """Return a method that calls that of a ``Pipeline`` of the fitted steps."""

    def call(self: "FoldSafePipeline", X: MatrixLike, **params: Any) -> MatrixLike:
        check_is_fitted(self)
        return getattr(self._view(), method)(X, **params)

    call.__name__ = call.__qualname__ = method
    call.__doc__ = f"""Apply the fitted steps, as ``Pipeline.{method}`` does.

        Samplers are skipped.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to process.

        **params : dict
            Metadata for the steps, as for ``Pipeline``.

        Returns
        -------
        result : array-like
            One entry per row.
        """
    return available_if(_steps_offer(method))(call)


class FoldSafePipeline(Pipeline):
    """A ``Pipeline`` whose steps learn from training rows only.

    It fits clones of its steps, refuses steps that carry fitted state or learn
    from the rows they transform, and applies samplers only in ``fit``. If the
    last step is a search, the others are refitted inside each of its folds. On
    steps without a leak it gives the same numbers as ``Pipeline``.

    Parameters
    ----------
    steps : list of (str, estimator)
        The named steps, which are never changed by ``fit``. All but the last are
        transformers, samplers (with ``fit_resample``) or ``"passthrough"``.

    transform_input : list of str, default as in Pipeline
        Metadata to pass through the earlier steps before a step receives it. The
        default is None, and ``("X_val",)`` from scikit-learn 1.10 on. Other values
        need metadata routing. In a list of ``(X, y)`` pairs, such as an ``eval_set``,
        each ``X`` is transformed.

    memory : str or joblib.Memory, default=None
        Where to cache fitted transformers, as in ``Pipeline``.

    verbose : bool, default=False
        Whether to print the time that each step takes.

    on_leak : {"raise", "warn", "ignore"}, default="raise"
        What to do about a leaking step: raise `LeakageError`, issue a
        `LeakageWarning`, or run no checks at all.

    trusted : sequence of str, default=()
        Names of steps that are not checked, such as a model pretrained on other
        data, a window over earlier rows, or a model whose validation set is
        transformed already. ``"outer__inner"`` names a part of a composite step.

    validation : float or splitter, default=None
        Rows that every ``fit`` holds out for the last step to stop early on: a
        fraction, or the test rows of a splitter's last split. No step learns from
        them. The last step gets them transformed, with their weights and its class
        weights, and its ``fit`` must take ``eval_set`` or ``X_val``. A fraction is
        drawn reproducibly, and is stratified for a classifier. It takes whole groups
        if ``fit`` or the search got ``groups``. If the search's splits are
        time-ordered, it takes the latest rows and keeps their ``gap``.

    Attributes
    ----------
    steps_ : list of (str, estimator)
        The fitted clones. ``named_steps`` and indexing give these after ``fit``.

    classes_ : ndarray of shape (n_classes,)
        The class labels, if the last step is a classifier.

    n_features_in_ : int
        Number of features seen by the first step.

    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if the first step records them.

    See Also
    --------
    make_fold_safe_pipeline : Builds one, naming the steps for you.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn.svm import SVC
    >>> from sknested import FoldSafePipeline
    >>> X, y = load_iris(return_X_y=True)
    >>> search = GridSearchCV(SVC(), {"C": [0.1, 10]})
    >>> pipe = FoldSafePipeline([("scale", StandardScaler()), ("search", search)])
    >>> pipe.fit(X, y)["search"].best_params_
    {'C': 10}

    Boosting that stops on a fifth of the rows:

    >>> from sklearn.ensemble import HistGradientBoostingClassifier
    >>> boosting = HistGradientBoostingClassifier(max_iter=1000)
    >>> pipe = FoldSafePipeline([("model", boosting)], validation=0.2)
    >>> pipe.fit(X, y)["model"].n_iter_ < 1000
    True
    """

    _parameter_constraints = Constraints(
        Pipeline,
        lambda: {
            "on_leak": [StrOptions({"raise", "warn", "ignore"})],
            "trusted": [list, tuple, set, frozenset, str],
            "validation": [
                None,
                Interval(Real, 0, 1, closed="neither"),
                HasMethods(["split", "get_n_splits"]),
            ],
        },
    )
    steps_: Steps
    _seen_rows: TrainingFingerprints | None = None

    def __init__(
        self,
        steps: Steps,
        *,
        transform_input: Sequence[str] | None = DEFAULT_TRANSFORM_INPUT,
        memory: str | Memory | None = None,
        verbose: bool = False,
        on_leak: str = "raise",
        trusted: Collection[str] | str = (),
        validation: float | BaseCrossValidator | None = None,
    ) -> None:
        super().__init__(
            steps, transform_input=transform_input, memory=memory, verbose=verbose
        )
        self.on_leak = on_leak
        self.trusted = trusted
        self.validation = validation

    @fit_context(prefer_skip_nested_validation=False)
    def fit(
        self, X: MatrixLike, y: VectorLike | None = None, **params: Any
    ) -> "FoldSafePipeline":
        """Fit clones of the steps, and check them for leaks.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows, in any container that the first step takes.

        y : array-like of shape (n_samples,), default=None
            Training targets.

        **params : dict
            Metadata for the steps, as for ``Pipeline``, and ``groups`` for
            `validation` and for a final search. With metadata routing off,
            ``sample_weight`` weights the last step, and the scores of a final search.

        Returns
        -------
        self : FoldSafePipeline
            The fitted pipeline.
        """
        self._fit_clones("fit", X, y, params)
        return self

    @available_if(_steps_offer("fit_transform"))
    @fit_context(prefer_skip_nested_validation=False)
    def fit_transform(
        self, X: MatrixLike, y: VectorLike | None = None, **params: Any
    ) -> MatrixLike:
        """Fit clones of the steps, and return the transformed rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.

        y : array-like of shape (n_samples,), default=None
            Training targets.

        **params : dict
            Metadata, as for `fit`.

        Returns
        -------
        Xt : array-like of shape (n_samples, n_features_out)
            One row for each row of `X`, even if there is a sampler.
        """
        return self._fit_clones("fit_transform", X, y, params)

    @available_if(_steps_offer("fit_predict"))
    @fit_context(prefer_skip_nested_validation=False)
    def fit_predict(
        self, X: MatrixLike, y: VectorLike | None = None, **params: Any
    ) -> MatrixLike:
        """Fit clones of the steps, ending with the last one's ``fit_predict``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.

        y : array-like of shape (n_samples,), default=None
            Training targets.

        **params : dict
            Metadata, as for `fit`.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            One prediction for each row of `X`.
        """
        return self._fit_clones("fit_predict", X, y, params)

    decision_function = _delegated("decision_function")
    inverse_transform = _delegated("inverse_transform")
    predict = _delegated("predict")
    predict_log_proba = _delegated("predict_log_proba")
    predict_proba = _delegated("predict_proba")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")

    @available_if(_steps_offer("score"))
    def score(
        self,
        X: MatrixLike,
        y: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
        **params: Any,
    ) -> float:
        """Score the fitted pipeline, and warn if ``fit`` saw some of these rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        y : array-like of shape (n_samples,), default=None
            Their targets.

        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the last step's ``score``.

        **params : dict
            Metadata for the steps, as for ``Pipeline``.

        Returns
        -------
        score : float
            The last step's score.
        """
        check_is_fitted(self)
        seen = self._seen_rows and self._seen_rows.fraction_in(X, allow_all=True)
        if sample_weight is None or routing_is_on():
            score = self._view().score(X, y, sample_weight, **params)
        else:
            X = input_of_last_step(self.steps_, X, {})
            score = weighted_score(self[-1], X, y, sample_weight)
        if seen:
            warn_of_leak(
                f"About {seen:.0%} of the rows passed to score were seen by fit, more "
                "than duplicates in the data explain, so the score of step "
                f"{self.steps[-1][0]!r} is too good. Score on held-out rows only, and "
                "split before any resampling or augmenting."
            )
        return score

    def to_pipeline(self) -> Pipeline:
        """Return the fitted model as scikit-learn's ``Pipeline``, for export tools.

        Returns
        -------
        pipeline : Pipeline
            A copy that predicts alike. Samplers are left out, and a search is
            replaced by its final model.
        """
        check_is_fitted(self)
        return export_model(self)

    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> np.ndarray:
        """Return the names of the output features.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names of the input features.

        Returns
        -------
        names : ndarray of str
            The names after all steps.
        """
        check_is_fitted(self)
        return self._view().get_feature_names_out(input_features)

    def set_output(self, *, transform: str | None = None) -> "FoldSafePipeline":
        """Choose the container that ``transform`` returns, in all steps.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            The container; None changes nothing.

        Returns
        -------
        self : object
            This pipeline.
        """
        for _, step in (*self.steps, *getattr(self, "steps_", ())):
            safe_set_output(step, transform=transform)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata to the steps.

        Returns
        -------
        routing : MetadataRouter
            As for ``Pipeline``; `validation` and a final search also take ``groups``.
        """
        router = without_samplers(self.steps).get_metadata_routing()
        if self.validation is not None:
            router = accept_keywords(router, SPLIT_KEYWORDS)
        return accept_groups(router) if self._splits_rows else router

    @property
    def named_steps(self) -> Bunch:
        """The steps by name; after ``fit``, the fitted clones."""
        return Bunch(**dict(self._current_steps))

    @property
    def n_features_in_(self) -> int:
        """Number of features seen by the first step."""
        return self._first_fitted_step.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Names of the features seen by the first step."""
        return self._first_fitted_step.feature_names_in_

    @property
    def classes_(self) -> np.ndarray:
        """The class labels, if the last step is a classifier."""
        return self.steps_[-1][1].classes_

    def __getitem__(self, index: int | str | slice) -> BaseEstimator:
        if isinstance(index, str):
            return self.named_steps[index]
        if not isinstance(index, slice):
            return self._current_steps[index][1]
        if index.step not in (1, None):
            raise ValueError("Pipeline slicing only supports a step of 1.")
        part = self._with_steps(self.steps[index])
        if self.trusted:
            names, kept = as_names(self.trusted), part.named_steps
            part.trusted = [name for name in names if name.split("__")[0] in kept]
        if index.indices(len(self))[1] < len(self):
            part.validation = None
        if hasattr(self, "steps_"):
            part.steps_ = self.steps_[index]
        return part

    def __getattribute__(self, name: str) -> Any:
        # What is inherited from Pipeline reads `steps`, which are not the fitted ones.
        # That includes methods that libraries such as scikit-survival add at any time.
        if name in vars(Pipeline) and not hasattr(BaseEstimator, name):
            owner = next(kind for kind in type(self).__mro__ if name in vars(kind))
            own = super().__getattribute__("__dict__")
            if owner is Pipeline and "steps_" in own and name not in own:
                return getattr(self._view(), name)
        return super().__getattribute__(name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "steps_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        add_tags_of_steps(tags, self)
        return tags

    def _sk_visual_block_(self) -> VisualBlock:
        return visual_block(Pipeline(self._current_steps))

    @property
    def _current_steps(self) -> Steps:
        return getattr(self, "steps_", self.steps)

    @property
    def _first_fitted_step(self) -> BaseEstimator:
        return next((s for _, s in self.steps_ if not is_passthrough(s)), None)

    @property
    def _splits_rows(self) -> bool:
        return self.validation is not None or is_search(self.steps[-1][1])

    def _view(self) -> Pipeline:
        """Return a ``Pipeline`` of the fitted steps, or before ``fit`` of `steps`."""
        try:
            return without_samplers(self._current_steps)
        except (TypeError, ValueError) as error:
            raise AttributeError(
                "steps must be a list of (name, step) pairs"
            ) from error

    def _with_steps(self, steps: Steps) -> "FoldSafePipeline":
        """Return an unfitted pipeline with these settings, and other steps."""
        return type(self)(**self.get_params(deep=False) | {"steps": steps})

    def _full_name(self, parameter: str) -> str:
        """Return a parameter's name, starting with that of the step it belongs to."""
        return parameter

    def _divide_metadata(self, method: str, params: dict[str, T]) -> ByStep[T]:
        """Divide the keyword arguments of a fitting method among the steps.

        A step gets the pipeline's own keywords only if it requests them. With routing
        off, ``sample_weight`` goes to the last step.
        """
        view, own = without_samplers(self.steps), {*SPLIT_KEYWORDS, "groups"}
        if routing_is_on() and not own.isdisjoint(params):
            # A routing search sends groups to all candidates if one splits rows.
            own -= set(requested_by(view, method, own & params.keys()))
        elif not self._splits_rows:
            own.remove("groups")
        params = {name: value for name, value in params.items() if name not in own}
        weights = None if routing_is_on() else params.pop("sample_weight", None)
        if weights is not None:
            keyword = weights_of_last_step(self.steps)
            if keyword in params:
                raise ValueError(
                    f"sample_weight and {keyword} both weight the last step. Pass only "
                    "sample_weight, with which a search weights its scores too."
                )
            params[keyword] = weights
        return routes_to_steps(view, method, params)

    def _fit_clones(
        self, method: str, X: MatrixLike, y: VectorLike | None, params: Params
    ) -> MatrixLike:
        """Fit clones of the steps into ``steps_``, and return what `method` gives."""
        # Imported here, since that module holds a subclass of this class.
        from .final_search import fit_around_search

        names = self.transform_input
        if names and names != DEFAULT_TRANSFORM_INPUT and not routing_is_on():
            raise ValueError(
                "transform_input needs metadata routing. Call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        # As in scikit-learn, None means that the metadata was not passed.
        optional = params if routing_is_on() else ["sample_weight"]
        params = {k: v for k, v in params.items() if v is not None or k not in optional}
        steps, data = clone_steps(self.steps), DataSubset(X, y, params)
        checker = check_steps(self, steps)
        seen = None if self.on_leak == "ignore" else TrainingFingerprints.of(X)
        *earlier, (name, last) = steps
        is_moved = can_hold_steps(last)
        if not is_moved:
            fitted, result = fit_steps(self, steps, method, data)
            # A search that declares nothing is recognised only once it is fitted.
            has_tuned = getattr(last, "__dict__", {}).get("best_params_") is not None
            is_late = not all(is_passthrough(step) for _, step in earlier)
            if is_late and has_tuned and not is_search(self.steps[-1][1]):
                is_moved = hasattr(last, "estimator") and self.validation is None
                if not is_moved:
                    checker.report_late_search(name)
        if is_moved:
            fitted, result = fit_around_search(self, method, data)
        self.steps_, self._seen_rows = fitted, seen
        return result  # type: ignore[return-value]


def make_fold_safe_pipeline(*steps: BaseEstimator, **kwargs: Any) -> FoldSafePipeline:
    """Build a `FoldSafePipeline`, naming the steps as ``make_pipeline`` does.

    Parameters
    ----------
    *steps : estimators
        The steps, in order.

    **kwargs : dict
        The other arguments of `FoldSafePipeline`.

    Returns
    -------
    pipeline : FoldSafePipeline
        The unfitted pipeline.

    Examples
    --------
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn.svm import SVC
    >>> from sknested import make_fold_safe_pipeline
    >>> list(make_fold_safe_pipeline(StandardScaler(), SVC()).named_steps)
    ['standardscaler', 'svc']
    """
    return FoldSafePipeline(make_pipeline(*steps).steps, **kwargs)
