"""Private names that concern any estimator."""

from sklearn.base import BaseEstimator
from sklearn.base import _fit_context as fit_context
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils._repr_html.estimator import _VisualBlock as VisualBlock
from sklearn.utils._set_output import _safe_set_output as safe_set_output
from sklearn.utils.validation import _num_samples as num_samples

__all__ = [
    "HasMethods",
    "Interval",
    "StrOptions",
    "VisualBlock",
    "fit_context",
    "num_samples",
    "safe_indexing",
    "safe_set_output",
]

PIPELINE_CONSTRAINTS: dict[str, list] = Pipeline._parameter_constraints
# None before 1.10, and ("X_val",) since, which needs no metadata routing.
DEFAULT_TRANSFORM_INPUT = Pipeline([]).transform_input
# Attributes that differ between processes and decide no result.
BOOKKEEPING = frozenset({"_parent_callback_ctx", "_skl_callbacks", "_stop_words_id"})


def validate_parameters(estimator: BaseEstimator) -> None:
    """Raise what ``fit`` would raise for invalid parameter values."""
    estimator._validate_params()


def has_valid_parameters(estimator: BaseEstimator) -> bool:
    """Tell whether the parameters meet the constraints, if any are declared."""
    try:
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except (ValueError, TypeError):
        return False
    return True


def validate_steps(pipeline: Pipeline) -> None:
    """Raise what ``fit`` would raise for invalid names or steps."""
    pipeline._validate_steps()


def output_setting(estimator: BaseEstimator) -> str | None:
    """Return what was passed to ``set_output(transform=...)``."""
    return getattr(estimator, "_sklearn_output_config", {}).get("transform")


def store_output_setting(estimator: BaseEstimator, transform: str) -> None:
    """Keep an output setting where ``clone`` will carry it over."""
    estimator._sklearn_output_config = {"transform": transform}


class ShowsWrappedEstimator(BaseEstimator):
    """Draws the final model, or before ``fit`` the estimator, as a search does."""

    def _sk_visual_block_(self) -> VisualBlock:
        name = "best_estimator_" if hasattr(self, "best_estimator_") else "estimator"
        shown = getattr(self, name)
        return VisualBlock(
            "parallel",
            [shown],
            names=[f"{name}: {type(shown).__name__}"],
            name_details=[str(shown)],
        )


def visual_block(pipeline: Pipeline) -> VisualBlock:
    """Return what a pipeline's HTML diagram is drawn from."""
    return pipeline._sk_visual_block_()
