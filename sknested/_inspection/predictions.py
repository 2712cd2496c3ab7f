"""The held-out predictions: as stored, by group, and as labels at a threshold."""

from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import Bunch

from .._exceptions import warn
from .._model_selection.labels import encode
from .._results.result import NestedCVResult
from .._scoring.pooling import HeldOut, Metric
from .._scoring.predictions import first_available, join_responses
from .._scoring.small_folds import Trial
from .._utils.typing import VectorLike
from .labels import against_rest, positive_class, require_positive_class
from .metrics import Measure

if TYPE_CHECKING:
    import pandas

_SCORE_METHODS = ("predict_proba", "decision_function")


def held_out_predictions(result: NestedCVResult, method: str) -> Bunch:
    """Return each fold's responses on its test rows, one fold after another."""
    sizes = list(map(len, result.tests))
    y_pred = join_responses(result.folds, sizes, method, result.y, result.classes)
    found = Bunch(
        row=np.concatenate(result.tests), fold=np.repeat(np.arange(len(sizes)), sizes)
    )
    if (groups := row_groups(result)) is not None:
        found.group = groups[found.row]
    found.y_true = None if result.y is None else result.y[found.row]
    is_aligned = result.has_labels and all(f.classes is not None for f in result.folds)
    if method != "predict" and is_aligned:
        found.classes = result.classes
    found.y_pred = y_pred
    return found


def row_groups(result: NestedCVResult) -> np.ndarray | None:
    """Return each row's group as one column, or None if no such groups were kept."""
    groups = None if result.groups_are == "folds" else result.groups
    return None if groups is None or groups.size != result.n_rows else groups.ravel()


def predictions_frame(result: NestedCVResult, method: str) -> "pandas.DataFrame":
    """Return the held-out predictions with one column for each class and output."""
    try:
        import pandas
    except ImportError as error:
        raise ImportError(
            "as_frame=True needs pandas, which is not installed."
        ) from error
    found = held_out_predictions(result, method)
    columns = {name: found[name] for name in ("row", "fold", "group") if name in found}
    if found.y_true is not None:
        columns |= _flat_columns("y_true", found.y_true)
    if isinstance(found.y_pred, list):
        for idx, targets in enumerate(np.asarray(result.y).T):
            table = found.y_pred[idx]
            columns |= _flat_columns(f"y_pred_{idx}", table, np.unique(targets))
    else:
        columns |= _flat_columns("y_pred", found.y_pred, found.get("classes"))
    return pandas.DataFrame(columns)


def _flat_columns(
    name: str, values: np.ndarray, classes: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Split an array into named columns: by class, by field, or else by position."""
    if values.dtype.names:
        return {f"{name}_{field}": values[field] for field in values.dtype.names}
    table = values.reshape(len(values), -1)
    if table.shape[1] == 1:
        return {name: table[:, 0]}
    is_by_class = classes is not None and len(classes) == table.shape[1]
    suffixes = np.asarray(classes if is_by_class else range(table.shape[1]))
    return {f"{name}_{suffix}": column for suffix, column in zip(suffixes, table.T)}


# The responses that a metric reads


def stored_methods(result: NestedCVResult) -> set[str]:
    """Return the response methods that the winner of every outer fold had."""
    return set.intersection(*(set(fold.responses) for fold in result.folds))


def weights_of(held: HeldOut) -> np.ndarray:
    """Return the weight of each entry, which is 1 if the metric gets no weights."""
    if "sample_weight" not in held.per_row:
        return np.ones(len(held.row))
    return np.asarray(held.metadata["sample_weight"], dtype=float).ravel()


def reads_labels(metric: Metric) -> bool:
    """Tell whether a metric reads ``predict``, and so whether a threshold moves it."""
    return metric.parts.methods[0] == "predict"


def require_groups(result: NestedCVResult, subject: str) -> np.ndarray:
    """Return the groups, or say why `subject` cannot have them."""
    if (groups := row_groups(result)) is None:
        raise ValueError(
            f"{subject} needs the groups= of NestedSearchCV.fit, but this report has "
            "none."
        )
    return groups


def check_weights(weights: VectorLike | None) -> None:
    """Raise unless these can weight the rows of a score."""
    values = np.asarray([] if weights is None else weights, dtype=float)
    if values.ndim != 1 or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            "sample_weight must hold one finite number of at least 0 for each row."
        )


def check_threshold(result: NestedCVResult, threshold: float) -> None:
    """Raise unless the positive class has scores that can be cut at a threshold."""
    if not isinstance(threshold, Real) or np.isnan(threshold):
        raise ValueError(f"threshold must be one number, but is {threshold!r}.")
    binary = against_rest(result, require_positive_class(result, "threshold"))
    method = first_available(binary.folds, _SCORE_METHODS)
    if method == "predict_proba" and not 0 <= threshold <= 1:
        raise ValueError(
            f"threshold is a probability, from 0 to 1, but is {threshold!r}."
        )
    if method == "decision_function" and 0 < threshold < 1:
        warn(
            f"The model gives no probabilities, so threshold={threshold} is applied to "
            "its decision_function, whose default threshold is 0."
        )


def responses_for(
    measure: Measure,
    unit: str = "row",
    threshold: float | None = None,
    subgroups: np.ndarray | None = None,
) -> HeldOut:
    """Return the responses that a metric reads, with the options of ``evaluate``.

    `subgroups` has a code for each row of `X`. A group is averaged within each.
    """
    source, metric = measure.source, measure.served()
    if unit not in ("row", "group"):
        raise ValueError(f"unit must be 'row' or 'group', but is {unit!r}.")
    is_clustering = source.estimator_type in ("clusterer", "density_estimator")
    if is_clustering and len(source.folds) > len(source.layout.repeats):
        raise ValueError(
            "Each fold's model numbers its clusters in its own way, so their labels "
            "cannot be pooled. report.interval gives the mean over the folds."
        )

    def pooled(result: NestedCVResult, method: str | None = None) -> HeldOut:
        held = result.held_out(metric, method)
        return _average_groups(result, held, subgroups) if unit == "group" else held

    if not reads_labels(metric):
        result = on_one_scale(measure.result, metric)
        # AUC prefers decision values, whose means rank the groups differently from the
        # mean probabilities that the other metrics read.
        usable = stored_methods(result).intersection(metric.parts.methods)
        prefers_proba = unit == "group" and "predict_proba" in usable
        return pooled(result, "predict_proba" if prefers_proba else None)
    # A label is chosen among all classes, and only then recoded.
    if threshold is not None:
        binary = against_rest(source, positive_class(source))
        scores = pooled(binary, first_available(binary.folds, _SCORE_METHODS))
        held = _labels_at(threshold, measure, scores)
    elif unit == "group" and (method := _method_behind_labels(source, metric)):
        held = _likeliest(source, pooled(source, method))
    else:
        held = pooled(source)
    if not measure.is_recoded:
        return held
    label = measure.positive
    return replace(held, y=held.y == label, response=held.response.ravel() == label)


def on_one_scale(result: NestedCVResult, metric: Metric) -> NestedCVResult:
    """Let a metric rank winners with probabilities beside winners with decisions.

    The probabilities pass for decisions, which `ranked_responses` then makes right.
    """
    methods = metric.parts.methods
    if stored_methods(result).intersection(methods) or result.pool is True:
        return result
    is_binary = result.classes is not None and len(result.classes) == 2
    if not (is_binary and metric.info.ranks and len(methods) == 2):
        return result
    if Trial.of(metric, result.targets).small_folds(result.tests).any():
        return result
    folds = [
        replace(fold, responses={"decision_function": proba[:, -1]})
        if (proba := fold.responses.get("predict_proba")) is not None
        else fold
        for fold in result.folds
    ]
    return replace(result, folds=folds)


def _labels_at(threshold: float, measure: Measure, scores: HeldOut) -> HeldOut:
    """Replace the `scores` of the positive class by that class, or by another."""
    source = measure.source
    classes, label = np.asarray(source.classes), positive_class(source)
    if len(classes) > 2 and measure.positive != label:
        raise ValueError(
            f"threshold tells only {label!r} from the rest, but {measure.name} "
            "reads other classes too. Name a metric such as sensitivity or f1."
        )
    negative_and_positive = classes[np.argsort(classes == label)[[0, -1]]]
    labels = negative_and_positive[(scores.response >= threshold).astype(int)]
    y = np.asarray(source.y).ravel()[scores.row]
    return replace(scores, y=y, response=labels, method="predict")


def _method_behind_labels(result: NestedCVResult, metric: Metric) -> str | None:
    """Return the method whose likeliest class is always the predicted one, if any.

    A model with its own threshold has none.
    """
    for method in _SCORE_METHODS:
        if result.has_labels and method in stored_methods(result):
            implied = _likeliest(result, result.held_out(metric, method)).response
            if np.array_equal(implied, result.held_out(metric).response):
                return method
    return None


def _likeliest(result: NestedCVResult, held: HeldOut) -> HeldOut:
    """Replace probabilities or decisions by the class that they favour."""
    if held.response.ndim == 1:
        codes = held.response > (0.5 if held.method == "predict_proba" else 0)
    else:
        codes = held.response.argmax(axis=1)
    # Decisions for each pair of classes have more columns than there are classes.
    labels = np.asarray(result.classes).take(codes.astype(int), mode="clip")
    return replace(held, response=labels, method="predict")


def _average_groups(
    result: NestedCVResult, held: HeldOut, subgroups: np.ndarray | None
) -> HeldOut:
    """Return one entry for each group, within each subgroup and repeat.

    Responses, weights and numeric targets are averaged. Predicted labels are put to a
    vote. Class labels and other metadata must not vary within a group.
    """
    require_groups(result, "unit='group'")
    groups = np.asarray(result.group_codes)[held.row]
    keys = np.array([held.repeat, groups])
    if subgroups is not None:
        keys = np.vstack([keys, subgroups[held.row]])
    flat = np.ravel_multi_index(tuple(keys), keys.max(axis=1) + 1)
    _, first, codes = np.unique(flat, return_index=True, return_inverse=True)

    def mean(values: np.ndarray) -> np.ndarray:
        columns = values.reshape(len(codes), -1).astype(float).T
        means = [np.bincount(codes, column) / np.bincount(codes) for column in columns]
        return np.transpose(means).reshape(len(first), *values.shape[1:])

    def require_constant(name: str, values: VectorLike) -> None:
        value_codes = encode(np.asarray(values))[1].reshape(len(codes), -1)
        differs = (value_codes != value_codes[first][codes]).any(axis=1)
        if differs.any():
            raise ValueError(
                f"unit='group' needs one value of {name} per group, but "
                f"{len(np.unique(groups[differs]))} group(s) have several. With "
                "unit='row', the interval still allows for the groups."
            )

    averaged = held.take(first)
    is_regression = result.estimator_type == "regressor" and not held.y.dtype.names
    if not is_regression:
        require_constant("y", held.y)
    metadata = dict(averaged.metadata)
    for name in held.per_row:
        if name == "sample_weight":
            metadata[name] = mean(weights_of(held))
        else:
            require_constant(name, held.metadata[name])
    # A survival model predicts risks.
    if is_regression or held.y.dtype.names or held.method != "predict":
        response = mean(held.response)
    else:
        labels = np.unique(held.response)
        response = labels[mean(held.response[..., None] == labels).argmax(axis=-1)]
    y = mean(held.y) if is_regression else averaged.y
    return replace(averaged, y=y, response=response, metadata=metadata)
