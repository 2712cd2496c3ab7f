"""The side of a pipeline that answers from ``steps_``."""

import copy
from collections.abc import Callable
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._utils.estimators import first_active_step, is_passthrough, is_sampler, tags_of
from .._utils.fixes.estimators import ShowsFittedSteps, safe_set_output

Steps = list[tuple[str, Any]]


def without_samplers(steps: Steps) -> Pipeline:
    """Return a stock pipeline of the same step objects, as used after ``fit``."""
    return Pipeline([(n, "passthrough" if is_sampler(s) else s) for n, s in steps])


def steps_offer(method: str) -> Callable[[Any], bool]:
    """Return a check for `available_if`: would a stock pipeline have this method?"""
    return lambda pipeline: getattr(pipeline._view(), method) is not None


def _delegated(method: str) -> Any:
    def call(self: "FittedSteps", X: Any, **params: Any) -> Any:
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
    return available_if(steps_offer(method))(call)


class FittedSteps(ShowsFittedSteps):
    """A pipeline that keeps fitted steps in ``steps_`` and leaves ``steps`` alone."""

    steps: Steps
    steps_: Steps

    @property
    def _current_steps(self) -> Steps:
        return getattr(self, "steps_", self.steps)

    def _view(self) -> Pipeline:
        try:
            return without_samplers(self._current_steps)
        except (TypeError, ValueError) as error:
            raise AttributeError(
                "steps must be a list of (name, step) pairs"
            ) from error

    decision_function = _delegated("decision_function")
    inverse_transform = _delegated("inverse_transform")
    predict = _delegated("predict")
    predict_log_proba = _delegated("predict_log_proba")
    predict_proba = _delegated("predict_proba")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")

    @property
    def named_steps(self) -> Bunch:
        """The steps by name; after ``fit``, the fitted clones."""
        return Bunch(**dict(self._current_steps))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return self.named_steps[index]
        if not isinstance(index, slice):
            return self._current_steps[index][1]
        if index.step not in (1, None):
            raise ValueError("Pipeline slicing only supports a step of 1.")
        part = self._with_steps(self.steps[index])
        if hasattr(self, "steps_"):
            part.steps_ = self.steps_[index]
        return part

    def _with_steps(self, steps: Steps) -> Any:
        return type(self)(**self.get_params(deep=False) | {"steps": steps})

    def get_feature_names_out(self, input_features: Any = None) -> Any:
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

    def set_output(self, *, transform: str | None = None) -> Any:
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

    def _of_first_step(self, attribute: str) -> Any:
        active = [s for _, s in self.steps_ if not is_passthrough(s)]
        return getattr(active[0] if active else None, attribute)

    @property
    def n_features_in_(self) -> int:
        """Number of features seen by the first step."""
        return self._of_first_step("n_features_in_")

    @property
    def feature_names_in_(self) -> Any:
        """Names of the features seen by the first step."""
        return self._of_first_step("feature_names_in_")

    @property
    def classes_(self) -> Any:
        """The class labels, if the last step is a classifier."""
        return self.steps_[-1][1].classes_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "steps_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        try:
            active = [step for _, step in self.steps if not is_passthrough(step)]
        except (TypeError, ValueError):
            return tags
        if not active:
            return tags
        each = [tags_of(step) for step in active]
        tags.input_tags = copy.deepcopy(each[0].input_tags)
        tags.input_tags.pairwise = tags_of(first_active_step(self)).input_tags.pairwise
        tags.input_tags.sparse = all(t.input_tags.sparse for t in each)
        # Gaps have to get past every step up to the first one that fills them.
        fills = ["Imputer" in type(step).__name__ for step in active[:-1]] + [True]
        reached = each[: fills.index(True) + 1]
        tags.input_tags.allow_nan = all(t.input_tags.allow_nan for t in reached)
        tags.target_tags = copy.deepcopy(each[-1].target_tags)
        tags.target_tags.required = any(t.target_tags.required for t in each)
        tags.non_deterministic = any(t.non_deterministic for t in each)
        if tags.transformer_tags is not None:
            kept = [
                t.transformer_tags.preserves_dtype for t in each if t.transformer_tags
            ]
            tags.transformer_tags.preserves_dtype = [
                dtype for dtype in kept[0] if all(dtype in other for other in kept)
            ]
        return tags
