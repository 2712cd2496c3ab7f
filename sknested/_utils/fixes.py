"""Every private scikit-learn name, and every branch on its version."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import sklearn
from scipy.special import xlogy
from sklearn.base import BaseEstimator
from sklearn.base import _fit_context as fit_context
from sklearn.linear_model._base import LinearClassifierMixin, LinearModel
from sklearn.metrics import _classification
from sklearn.metrics._scorer import _PassthroughScorer, _Scorer
from sklearn.model_selection import (
    GridSearchCV,
    RandomizedSearchCV,
    _search_successive_halving,
)
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._search_successive_halving import (
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
)
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import StrOptions
from sklearn.utils._repr_html.estimator import _VisualBlock
from sklearn.utils._set_output import _safe_set_output as safe_set_output
from sklearn.utils.validation import _num_samples as num_samples

from .introspection import is_from_sklearn

__all__ = [
    "BaseSearchCV",
    "StrOptions",
    "fit_context",
    "num_samples",
    "safe_indexing",
    "safe_set_output",
]

_RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

# Parameters and steps

SEARCH_CONSTRAINTS: dict[str, Any] = GridSearchCV._parameter_constraints
PIPELINE_CONSTRAINTS: dict[str, Any] = Pipeline._parameter_constraints
# None before 1.10, and ("X_val",) since, which needs no metadata routing.
DEFAULT_TRANSFORM_INPUT = Pipeline([]).transform_input
# Attributes that differ between processes and decide no result.
BOOKKEEPING = frozenset({"_parent_callback_ctx", "_skl_callbacks", "_stop_words_id"})


def validate_parameters(estimator: Any) -> None:
    """Raise what ``fit`` would raise for invalid parameter values."""
    estimator._validate_params()


def validate_steps(pipeline: Pipeline) -> None:
    """Raise what ``fit`` would raise for invalid names or steps."""
    pipeline._validate_steps()


def output_setting(estimator: Any) -> str | None:
    """Return what was passed to ``set_output(transform=...)``."""
    return getattr(estimator, "_sklearn_output_config", {}).get("transform")


def store_output_setting(estimator: Any, transform: str) -> None:
    """Keep an output setting where ``clone`` will carry it over."""
    estimator._sklearn_output_config = {"transform": transform}


def pca_solver(pca: Any) -> str:
    """Return the solver that a fitted ``PCA`` chose."""
    return pca._fit_svd_solver


def is_linear_response(model: Any, method: str) -> bool:
    """Tell whether a method is the stock one of a linear model."""
    kind = type(model)
    if not is_from_sklearn(kind):
        return False
    base, core = LinearModel, "_decision_function"
    if isinstance(model, LinearClassifierMixin):
        base, core = LinearClassifierMixin, "decision_function"
    return method in ("predict", core) and all(
        getattr(kind, name, None) is getattr(base, name) for name in (method, core)
    )


def smooth_counts(naive_bayes: Any) -> None:
    """Recompute a fitted naive Bayes model's probabilities for its ``alpha``."""
    naive_bayes._update_feature_log_prob(naive_bayes._check_alpha())


def weighted_sums(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum each row's weighted targets, rounding as ``KNeighborsRegressor`` does."""
    if _RELEASE < (1, 10):
        return np.sum(targets * weights, axis=1)
    targets, weights = np.ascontiguousarray(targets), np.ascontiguousarray(weights)
    return np.einsum("rko,rk->ro", targets[:, :, None], weights)[:, 0]


def solve_libsvm(
    kernel: np.ndarray, y: np.ndarray, *, is_classifier: bool, **settings: Any
) -> tuple[np.ndarray, ...]:
    """Train on a valid kernel matrix, without the cost of validating it again.

    Return the support rows, their number by class, the dual coefficients and the
    intercepts, all with libsvm's own signs.
    """
    from sklearn.svm import _libsvm

    _libsvm.set_verbosity_wrap(0)
    svm_type = 0 if is_classifier else 3
    solution = _libsvm.fit(kernel, y, svm_type, "precomputed", **settings)
    return solution[0], *solution[2:5]


# Scorers


def is_default_scorer(scorer: Any) -> bool:
    """Tell whether a scorer merely calls the estimator's ``score``."""
    return type(scorer) is _PassthroughScorer


def scorer_parts(scorer: Any) -> tuple[Any, int, dict, tuple[str, ...]] | None:
    """Return the function, sign, keywords and methods given to ``make_scorer``."""
    if type(scorer) is not _Scorer:
        return None
    methods = scorer._response_method
    methods = (methods,) if isinstance(methods, str) else tuple(methods)
    return scorer._score_func, scorer._sign, scorer._kwargs, methods


def accepts_sample_weight(scorer: Any) -> bool:
    """Tell whether a search would weight this scorer when routing is off."""
    if hasattr(scorer, "_accept_sample_weight"):
        return scorer._accept_sample_weight()
    return "sample_weight" in inspect.signature(scorer).parameters


def logarithm(values: np.ndarray) -> np.ndarray:
    """Return the logarithm that ``log_loss`` uses; the two differ in the last bit."""
    return np.log(values) if hasattr(_classification, "_xlogy") else xlogy(1.0, values)


# Searches

HALVING_SEARCHES = (HalvingGridSearchCV, HalvingRandomSearchCV)
_SEARCH_HOOKS = {
    "_run_search": ["evaluate_candidates"],
    "_format_results": ["candidate_params", "n_splits", "out", "more_results"],
    "_select_best_index": ["refit", "refit_metric", "results"],
}


def can_drive(search: Any) -> bool:
    """Tell whether our scores can be fed through this search's private hooks."""
    if type(search) not in (GridSearchCV, RandomizedSearchCV, *HALVING_SEARCHES):
        return False
    hooks = dict(_SEARCH_HOOKS)
    if type(search) in HALVING_SEARCHES:
        hooks["_check_input_parameters"] = ["X", "y", "split_params"]
    for name, expected in hooks.items():
        if not hasattr(search, name):
            return False
        found = inspect.signature(getattr(search, name)).parameters
        if [p for p in found if p != "callback_ctx"] != expected:
            return False
    return not has_callbacks(search)


class _SilentContext:
    """Stands for the callback context that ``_run_search`` needs from 1.9 on."""

    def __getattr__(self, name: str) -> Callable[..., "_SilentContext"]:
        return lambda *args, **kwargs: self


def drive_search(
    search: Any, evaluate: Callable[..., dict], cv: Any, n_rows: int, y: Any
) -> None:
    """Let a search propose its candidates, round by round, to ``evaluate``."""
    search.n_splits_ = cv.get_n_splits()
    search._checked_cv_orig = cv
    if type(search) in HALVING_SEARCHES:
        search._n_samples_orig = n_rows
        search._check_input_parameters(X=np.empty((n_rows, 0)), y=y, split_params={})
    try:
        if "callback_ctx" in inspect.signature(search._run_search).parameters:
            search._run_search(evaluate, callback_ctx=_SilentContext())
        else:
            search._run_search(evaluate)
    finally:
        del search._checked_cv_orig


def format_results(
    search: Any, params: list[dict], n_splits: int, cells: list[dict], more: dict
) -> dict[str, Any]:
    """Build ``cv_results_`` from one record per candidate and split."""
    return search._format_results(params, n_splits, cells, more)


def select_best_index(search: Any, rule: Any, metric: str, results: dict) -> int:
    """Pick the winner as the search itself would."""
    return search._select_best_index(rule, metric, results)


def result_attributes(search: Any, results: dict, winner: int) -> dict[str, Any]:
    """Return the attributes under which a search shows its table and winning row.

    From 1.10 on, ``cv_results_`` of a halving search holds the last round alone.
    """
    trim = getattr(_search_successive_halving, "_trim_cv_results_to_last_iter", None)
    if trim is None or type(search) not in HALVING_SEARCHES:
        return {"cv_results_": results, "best_index_": winner}
    every_round = {k: v for k, v in results.items() if k != "rank_test_score"}
    last_round, row = trim(every_round, winner)
    return {
        "all_cv_results_": every_round,
        "cv_results_": last_round,
        "best_index_": row,
    }


# Callbacks, from 1.9 on

try:
    from sklearn.callback import CallbackSupportMixin as CallbackSupport
except ImportError:  # pragma: no cover

    class CallbackSupport:  # type: ignore[no-redef]
        """Adds nothing where scikit-learn has no callbacks."""


def has_callbacks(estimator: Any) -> bool:
    """Tell whether callbacks are registered on an estimator."""
    return bool(getattr(estimator, "_skl_callbacks", None))


@contextmanager
def callback_task(
    estimator: Any, n_subtasks: int, X: Any, y: Any
) -> Iterator[Callable[..., Any]]:
    """Report a fit to the estimator's callbacks.

    Yields ``subtask(name, child=None)``, a context manager to enter once per
    subtask. Callbacks that propagate are handed on to ``child``.
    """
    is_watched = has_callbacks(estimator) or hasattr(estimator, "_parent_callback_ctx")
    if not (is_watched and hasattr(estimator, "_init_callback_context")):
        yield lambda name, child=None: nullcontext()
        return
    root = estimator._init_callback_context(max_subtasks=n_subtasks)

    @contextmanager
    def subtask(name: str, child: Any = None) -> Iterator[None]:
        context = root.subcontext(task_name=name)
        listens = hasattr(child, "set_callbacks")
        with context.propagate_callback_context(child) if listens else nullcontext():
            context.call_on_fit_task_begin(estimator=estimator)
            yield
            context.call_on_fit_task_end(estimator=estimator)

    root.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
    yield subtask
    root.call_on_fit_task_end(estimator=estimator, X=X, y=y)


@contextmanager
def callback_progress(
    estimator: Any, X: Any, y: Any
) -> Iterator[Callable[[float], None] | None]:
    """Yield a function that reports the share of a fit that is done, or None.

    The number of fits is not known when a task has to be announced, so each
    subtask stands for one percent.
    """
    n_reported = 0
    with callback_task(estimator, 100, X, y) as subtask:

        def report(share: float) -> None:
            nonlocal n_reported
            while n_reported < int(100 * share):
                n_reported += 1
                with subtask("percent"):
                    pass

        yield (
            (lambda share: report(min(share, 0.99)))
            if has_callbacks(estimator)
            else None
        )
        report(1.0)


# The notebook diagram


class ShowsWrappedEstimator(BaseEstimator):
    """Draws the final model, or before ``fit`` the estimator, as a search does."""

    def _sk_visual_block_(self) -> _VisualBlock:
        name = "best_estimator_" if hasattr(self, "best_estimator_") else "estimator"
        shown = getattr(self, name)
        return _VisualBlock(
            "parallel",
            [shown],
            names=[f"{name}: {type(shown).__name__}"],
            name_details=[str(shown)],
        )


class ShowsFittedSteps(Pipeline):
    """Draws the steps that ``named_steps`` gives, which may be fitted clones."""

    def _sk_visual_block_(self) -> _VisualBlock:
        return Pipeline(list(self.named_steps.items()))._sk_visual_block_()
