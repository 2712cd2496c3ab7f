"""The held-out predictions of all outer folds, aligned with their rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import Bunch

from .._results.result import NestedCVResult
from .._scoring.predictions import concatenate_responses

if TYPE_CHECKING:
    import pandas


def first_available(result: NestedCVResult, methods: Sequence[str]) -> str:
    """Return the first of some methods whose responses every fold has kept."""
    folds = result.folds
    kept = [m for m in folds[0].responses if all(m in f.responses for f in folds)]
    for method in methods:
        if method in kept:
            return method
    reasons = (
        f" In fold {fold_idx}, {method} raised {fold.unavailable[method].rstrip('.')}."
        for method in methods
        for fold_idx, fold in enumerate(folds)
        if method in fold.unavailable
    )
    raise ValueError(
        f"{' or '.join(map(repr, methods))} is not available from the winner of every "
        f"outer fold.{next(reasons, '')} The available methods are {kept}."
    )


def held_out_predictions(result: NestedCVResult, method: str) -> Bunch:
    """Return each fold's responses on its test rows, one fold after another."""
    if method == "predict_log_proba":
        found = held_out_predictions(result, "predict_proba")
        with np.errstate(divide="ignore"):
            is_list = isinstance(found.y_pred, list)
            found.y_pred = (
                [*map(np.log, found.y_pred)] if is_list else np.log(found.y_pred)
            )
        return found
    first_available(result, [method])
    _check_pairing(result, method)
    sizes = [split.test.size for split in result.splits]
    found = Bunch(
        row=np.concatenate([split.test.positions() for split in result.splits]),
        fold=np.repeat(np.arange(len(sizes)), sizes),
    )
    if (groups := row_groups(result)) is not None:
        found.group = groups[found.row]
    found.y_true = None if result.y is None else result.y[found.row]
    responses = [fold.responses[method] for fold in result.folds]
    known = [fold.classes for fold in result.folds]
    classes: np.ndarray | list[np.ndarray] | None = None
    if isinstance(responses[0], list):  # one table of probabilities per output
        classes = _classes_by_output(result)
    elif (
        method != "predict" and result.has_labels and all(k is not None for k in known)
    ):
        classes = found.classes = result.classes
    found.y_pred = concatenate_responses(responses, known, classes, method)
    return found


def row_groups(result: NestedCVResult) -> np.ndarray | None:
    """Return each row's group as one column, or None if no such groups were kept."""
    groups = result.groups
    return None if groups is None or groups.size != result.n_rows else groups.ravel()


def _classes_by_output(result: NestedCVResult) -> list[np.ndarray]:
    return [np.unique(column) for column in np.asarray(result.y).T]


def _check_pairing(result: NestedCVResult, method: str) -> None:
    """Raise unless each fold has one response for each of its test rows."""
    for fold_idx, (fold, split) in enumerate(zip(result.folds, result.splits)):
        response = fold.responses[method]
        table = np.atleast_1d(response[0] if isinstance(response, list) else response)
        if len(table) != split.test.size:
            raise ValueError(
                f"In outer fold {fold_idx}, {method} returned {len(table)} values for "
                f"{split.test.size} test rows, so the predictions cannot be paired "
                "with them. If a step drops rows, drop them from X and y before fit."
            )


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
        for idx, classes in enumerate(_classes_by_output(result)):
            columns |= _flat_columns(f"y_pred_{idx}", found.y_pred[idx], classes)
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
