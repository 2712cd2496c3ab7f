"""The public pipeline."""

import copy
from typing import Any

from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._composites.registry import register_adapter
from .._leakage.checker import LeakChecker
from .._utils.estimators import is_passthrough, is_search
from .._utils.fixes.callbacks import callback_task
from .._utils.fixes.estimators import fit_context
from .._utils.metadata_routing import accept_groups, requested_by, routing_is_on
from .adapter import FoldSafePipelineAdapter
from .final_search import fit_around_search
from .fitted import Steps, steps_offer
from .guarded import GuardedSteps, as_stock, result_after_fit


class FoldSafePipeline(GuardedSteps):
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
        need metadata routing.

    memory : str or joblib.Memory, default=None
        Where to cache fitted transformers, as in ``Pipeline``.

    verbose : bool, default=False
        Whether to print the time that each step takes.

    on_leak : {"raise", "warn", "ignore"}, default="raise"
        What to do about a leaking step: raise `LeakageError`, issue a
        `LeakageWarning`, or run no checks at all.

    trusted : sequence of str, default=()
        Names of steps that are not checked, such as a model pretrained on other
        data or a window over earlier rows. ``"outer__inner"`` names a part of a
        composite step.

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
    """

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None, **params: Any) -> "FoldSafePipeline":
        """Fit clones of the steps, and check them for leaks.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows, in any container that the first step takes.

        y : array-like of shape (n_samples,), default=None
            Training targets.

        **params : dict
            Metadata for the steps, as for ``Pipeline``, and ``groups`` for a
            final search.

        Returns
        -------
        self : FoldSafePipeline
            The fitted pipeline.
        """
        self._fit_clones("fit", X, y, params)
        return self

    @available_if(steps_offer("fit_transform"))
    @fit_context(prefer_skip_nested_validation=False)
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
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

    @available_if(steps_offer("fit_predict"))
    @fit_context(prefer_skip_nested_validation=False)
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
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

    def to_pipeline(self) -> Pipeline:
        """Return the fitted model as a stock ``Pipeline``, for export tools.

        Returns
        -------
        pipeline : Pipeline
            A copy that predicts alike. Samplers are left out, and a search is
            replaced by its final model.
        """
        check_is_fitted(self)
        return copy.deepcopy(as_stock(self))

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata to the steps.

        Returns
        -------
        routing : MetadataRouter
            As for ``Pipeline``; a final search also takes ``groups``.
        """
        router = super().get_metadata_routing()
        return accept_groups(router) if self._ends_in_search else router

    @property
    def _ends_in_search(self) -> bool:
        return is_search(self.steps[-1][1])

    def _fit_steps(
        self,
        steps: Steps,
        guard: LeakChecker,
        method: str,
        X: Any,
        y: Any,
        params: dict,
    ) -> tuple[Steps, Any]:
        *earlier, (name, search) = steps
        if not self._ends_in_search:
            return super()._fit_steps(steps, guard, method, X, y, params)
        if not hasattr(search, "estimator"):
            if not all(is_passthrough(step) for _, step in earlier):
                guard.report_closed_search(name)
            return super()._fit_steps(steps, guard, method, X, y, params)
        with callback_task(self, 1, X, y) as subtask, subtask(name):
            fitted, search = fit_around_search(self, steps, X, y, params)
        if fitted is None:
            # With refit=False there is no final model to take these from.
            head = self._with_steps([*earlier, (name, "passthrough")])
            wanted = [n for n in params if n.split("__")[0] in dict(earlier)]
            if routing_is_on():
                wanted = list(requested_by(head, "fit", params))
            fitted = head.fit(X, y, **{n: params[n] for n in wanted}).steps_[:-1]
        fitted = [*fitted, (name, search)]
        return fitted, result_after_fit(fitted, method, X)


register_adapter(FoldSafePipeline, FoldSafePipelineAdapter())


def make_fold_safe_pipeline(*steps: Any, **kwargs: Any) -> FoldSafePipeline:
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
