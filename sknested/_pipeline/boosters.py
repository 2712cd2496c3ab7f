"""What boosting libraries need as a last step: above all, their validation rows."""

import inspect
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import compute_sample_weight

from .._exceptions import warn
from .._utils.data import is_validation_data
from .._utils.estimators import is_instance_of, is_passthrough
from .._utils.indexing import count_rows
from .._utils.typing import MatrixLike, Params, VectorLike

# How libraries name the validation rows' counterpart of a per-row keyword.
_COUNTERPARTS = ("{}_val", "val_{}", "eval_{}", "{}_eval_set")
_POOL_COLUMNS = ("cat_features", "text_features", "embedding_features")
_POOL_ROWS = {"sample_weight": "weight", "baseline": "baseline", "group_id": "group_id"}
# The settings on which a validation set depends, each followed by its aliases.
_SETTINGS = {
    "catboost.CatBoost": _POOL_COLUMNS,
    "sklearn.HistGradientBoostingClassifier": ("class_weight",),
    "xgboost.XGBModel": ("objective", "scale_pos_weight"),
    "lightgbm.LGBMModel": (
        "class_weight",
        "scale_pos_weight",
        "objective objective_type application app loss",
        "is_unbalance unbalance unbalanced_sets",
        "bagging_freq subsample_freq",
        "pos_bagging_fraction pos_sub_row pos_subsample pos_bagging",
        "neg_bagging_fraction neg_sub_row neg_subsample neg_bagging",
    ),
}
# The objectives of LightGBM and XGBoost that weight the positive class.
_BINARY = ("binary", "binary:logistic", "binary:logitraw", "reg:logistic")
_ONE_VS_REST = ("multiclassova", "multiclass_ova", "ova", "ovr")


def _fit_keywords(step: BaseEstimator) -> set[str]:
    """Return the keywords of ``fit``, and of each base class that ``**`` reaches."""
    keywords: set[str] = set()
    for kind in type(step).__mro__:
        if "fit" in vars(kind):
            parameters = inspect.signature(kind.fit).parameters  # type: ignore[attr-defined]
            keywords.update(parameters)
            if all(p.kind is not p.VAR_KEYWORD for p in parameters.values()):
                break
    return keywords


def check_can_stop_early(name: str, step: BaseEstimator) -> None:
    """Raise if the last step of a pipeline cannot use validation rows."""
    what = "passthrough" if is_passthrough(step) else type(step).__name__
    if _fit_keywords(step).isdisjoint(("eval_set", "eval_X", "X_val")):
        raise ValueError(
            f"validation holds rows out for the last step to stop on, but the fit of "
            f"step {name!r} ({what}) takes neither eval_set nor X_val. End the "
            "pipeline in a model that does, or set validation=None. In a search over "
            'several models, add "validation": [None] to the grid of each model that '
            "cannot stop early."
        )
    if (
        is_instance_of(step, "sklearn.BaseHistGradientBoosting")
        and not step.early_stopping
    ):
        raise ValueError(
            f"validation holds rows out for the last step to stop on, but step "
            f"{name!r} ({what}) has early_stopping=False. Set it to True, or set "
            "validation=None."
        )


def _check_no_other_validation_set(keywords: Params) -> None:
    """Raise if the keywords for the last step's ``fit`` hold a validation set."""
    for keyword, value in keywords.items():
        is_setting = keyword in ("eval_metric", "eval_names", "eval_name", "eval_at")
        if value is not None and is_validation_data(keyword) and not is_setting:
            raise ValueError(
                f"validation makes the last step's validation set, so fit cannot take "
                f"{keyword} too. Pass only one of the two."
            )


def with_early_stopping(step: BaseEstimator) -> BaseEstimator:
    """Return the step, or a clone that is set to use the validation rows."""
    is_hist = is_instance_of(step, "sklearn.BaseHistGradientBoosting")
    if is_hist and step.early_stopping == "auto":
        # "auto" ignores X_val unless there are more than 10,000 training rows.
        return clone(step).set_params(early_stopping=True)
    return step


def metric_of_catboost(step: BaseEstimator) -> Callable[..., float] | None:
    """Return the metric of a CatBoost model's ``score``, which takes no weights."""
    if is_instance_of(step, "catboost.CatBoostRegressor"):
        return partial(r2_score, multioutput="variance_weighted")
    return (
        accuracy_score if is_instance_of(step, "catboost.CatBoostClassifier") else None
    )


def validation_settings(step: BaseEstimator) -> Params:
    """Return the settings of a model on which its validation set depends.

    CatBoost's validation set repeats the kinds of column, and gets the class weights
    from CatBoost itself. The other libraries leave that to the caller.
    """
    wanted = next((v for k, v in _SETTINGS.items() if is_instance_of(step, k)), ())
    given = step.get_params() if wanted else {}
    return {
        names[0]: given[name]
        for names in map(str.split, wanted)
        for name in reversed(names)
        if given.get(name) is not None
    }


def _class_weights(
    step: BaseEstimator, y_train: VectorLike | None, y: VectorLike | None
) -> np.ndarray | None:
    """Return the weight that a model's training gives to the class of each row of `y`.

    Return None if all are 1. A model that is trained with class weights and stops
    without them sees its loss rise from the first round on.
    """
    settings = validation_settings(step)
    if not settings or (target := np.asarray(y)).size != len(target):
        return None
    classes, codes, counts = np.unique(
        np.asarray(y_train).ravel(), return_inverse=True, return_counts=True
    )
    weights, objective = np.ones(len(classes)), settings.get("objective")
    is_lightgbm = is_instance_of(step, "lightgbm.LGBMModel")
    if "class_weight" in settings:
        # scikit-learn's boosting looks up its codes of the classes, not their labels.
        labels = classes[codes] if is_lightgbm else codes
        weights[codes] = compute_sample_weight(settings["class_weight"], labels)
    is_default = objective is None and is_classifier(step)
    is_binary = len(classes) == 2 and (is_default or objective in _BINARY)
    if is_binary:
        weights[1] *= float(settings.get("scale_pos_weight", 1))
    if is_binary and settings.get("bagging_freq"):
        weights *= [settings.get(f"{s}_bagging_fraction", 1) for s in ("neg", "pos")]
    is_unbalanced = str(settings.get("is_unbalance")).lower() == "true"
    if is_unbalanced and (is_binary or objective in _ONE_VS_REST):
        weights *= np.maximum((len(codes) - counts) / counts, 1)
    if (weights == 1).all():
        return None
    weight_of = dict(zip(classes.tolist(), weights))
    return np.array([weight_of.get(label, 1) for label in target.ravel().tolist()])


def validation_keywords(
    step: BaseEstimator,
    X: MatrixLike,
    y: VectorLike | None,
    params: Params,
    y_train: VectorLike | None,
) -> Params:
    """Return the keywords of ``step.fit`` that hand it the validation rows.

    `X` is transformed. `params` are the step's other keywords, as they apply to the
    validation rows. `y_train` is what the step is trained on.
    """
    _check_no_other_validation_set(params)
    per_row = {
        keyword: value
        for keyword, value in params.items()
        if count_rows(value) == count_rows(X)
    }
    if is_instance_of(step, "catboost.CatBoost"):
        from catboost import Pool

        columns = {n: params[n] for n in _POOL_COLUMNS if params.get(n) is not None}
        rows = {new: per_row[old] for old, new in _POOL_ROWS.items() if old in per_row}
        return {"eval_set": Pool(X, y, **validation_settings(step) | columns, **rows)}

    if (weights := _class_weights(step, y_train, y)) is not None:
        per_row["sample_weight"] = weights * np.ravel(per_row.get("sample_weight", 1))
    if isinstance(X, list) and is_instance_of(step, "lightgbm.LGBMModel"):
        X = np.asarray(X)  # It converts the training rows only.
    accepted = _fit_keywords(step)
    takes_lists = "X_val" not in accepted
    keywords: Params
    if not takes_lists:
        keywords = {"X_val": X, "Y_val" if "Y_val" in accepted else "y_val": y}
        if accepted.isdisjoint(("y_val", "Y_val")):
            del keywords["y_val"]
    elif "eval_X" in accepted:
        if is_instance_of(step, "lightgbm.LGBMClassifier"):
            # It encodes the labels in y and in the deprecated eval_set, but not eval_y.
            y = np.unique(np.asarray(y_train)).searchsorted(np.asarray(y).ravel())
        keywords = {"eval_X": X, "eval_y": y}
    else:
        keywords = {"eval_set": [(X, y)]}
    for keyword, value in per_row.items():
        names = [n for form in _COUNTERPARTS if (n := form.format(keyword)) in accepted]
        if names:
            keywords[names[0]] = [value] if takes_lists else value
        elif keyword == "sample_weight":
            warn(
                f"The fit of {type(step).__name__} takes no weights for its validation "
                "rows, such as sample_weight_val, so it stops on an unweighted score."
            )
    if is_instance_of(step, "xgboost.XGBModel") and "verbose" not in params:
        # Given an eval_set, XGBoost prints every round of every fit.
        keywords["verbose"] = False
    return keywords
