"""What built-in metrics read: predictions, and the rows that they are for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._utils.indexing import copy_data, count_rows
from .._utils.typing import MatrixLike, Params, VectorLike

# One response per candidate: an array whose first axis is the candidate, or a list
# where a response is no array, such as a sparse matrix or one table per output.
Responses: TypeAlias = np.ndarray | list[Any]
# For each metric, the methods that it can read, in the order of its preference.
MethodChoices: TypeAlias = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Predictions:
    """The responses of some candidates on each evaluation set.

    Attributes
    ----------
    candidates : sequence of int
        The candidates' indices, in the order of the responses.

    classes : ndarray or None
        ``classes_`` of the fitted models.

    values : sequence of dict
        For each evaluation set, the responses by method name.

    error_bounds : sequence of dict, or None
        In the layout of `values`, how far each response may be from that of an
        independent fit. Bounds broadcast against the responses. A method without a
        bound is right to the last bit.
    """

    candidates: Sequence[int]
    classes: np.ndarray | None
    values: Sequence[Mapping[str, Responses]]
    error_bounds: Sequence[Mapping[str, np.ndarray]] | None = None

    def take(self, positions: Sequence[int]) -> "Predictions":
        """Return the predictions of the candidates at some positions."""
        chosen = list(positions)

        def select(tables: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
            return [
                {
                    method: stack[chosen]
                    if isinstance(stack, np.ndarray)
                    else [stack[position] for position in chosen]
                    for method, stack in table.items()
                }
                for table in tables
            ]

        return Predictions(
            [self.candidates[position] for position in chosen],
            self.classes,
            select(self.values),
            self.error_bounds and select(self.error_bounds),
        )

    def renumbered(self, indices: Sequence[Sequence[int]]) -> "Predictions":
        """Return the same responses with candidate `i` replaced by `indices[i]`."""
        new = [indices[idx] for idx in self.candidates]
        candidates = [idx for group in new for idx in group]
        if len(candidates) == len(new):
            return replace(self, candidates=candidates)
        positions = [position for position, group in enumerate(new) for _ in group]
        return replace(self.take(positions), candidates=candidates)


@dataclass(frozen=True)
class FoldResponses:
    """What one fold's model gave on its test rows.

    Attributes
    ----------
    classes : ndarray or None
        ``classes_`` of the model.

    responses : dict
        Its responses, by method name.

    unavailable : dict of str
        Why a response, or anything else, could not be computed, by its name.
    """

    classes: Any = None
    responses: dict[str, Any] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)


def response_methods_for(
    estimator: BaseEstimator, choices: MethodChoices
) -> tuple[str, ...]:
    """Return the methods through which some metrics would query an estimator.

    Raises ``AttributeError`` if the estimator has none of a metric's methods.
    """
    methods = []
    for options in choices:
        method = next((name for name in options if hasattr(estimator, name)), None)
        if method is None:
            raise AttributeError(
                f"{type(estimator).__name__} has none of the following attributes: "
                f"{', '.join(options)}."
            )
        methods.append(method)
    return tuple(dict.fromkeys(methods))


def predict_once(
    model: BaseEstimator,
    methods: Iterable[str],
    inputs: Sequence[MatrixLike],
    *,
    copy: bool,
) -> Predictions:
    """Call each method of a fitted model once on each input, as candidate 0.

    With `copy`, each call gets a copy of the input, which it may overwrite.
    """
    values: list[dict[str, Responses]] = [{} for _ in inputs]
    for method in methods:
        for table, X in zip(values, inputs):
            response = getattr(model, method)(copy_data(X) if copy else X)
            is_array = type(response) is np.ndarray
            table[method] = response[None] if is_array else [response]
    return Predictions([0], getattr(model, "classes_", None), values)


def first_available(folds: Sequence[FoldResponses], methods: Sequence[str]) -> str:
    """Return the first of some methods whose responses every fold can give."""
    kept = [m for m in folds[0].responses if all(m in f.responses for f in folds)]
    for method in methods:
        if method in kept or method.replace("_log", "") in kept:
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


def join_responses(
    folds: Sequence[FoldResponses],
    sizes: Sequence[int],
    method: str,
    y: np.ndarray | None,
    classes: np.ndarray | None,
) -> np.ndarray | list[np.ndarray]:
    """Return the responses of one method, one fold after another.

    `sizes` counts each fold's test rows, and `y` holds the targets of all rows.
    Probabilities and decisions get a column for each of `classes`. A model with several
    outputs has a list of such tables, with a column for each value in `y`.
    """
    first_available(folds, [method])
    if not all(method in fold.responses for fold in folds):  # predict_log_proba
        proba = join_responses(folds, sizes, "predict_proba", y, classes)
        with np.errstate(divide="ignore"):
            return [*map(np.log, proba)] if isinstance(proba, list) else np.log(proba)
    responses = [fold.responses[method] for fold in folds]
    known = [fold.classes for fold in folds]
    has_tables = isinstance(responses[0], list) and method != "predict"
    for fold_idx, (response, size) in enumerate(zip(responses, sizes)):
        n_values = count_rows(response[0] if has_tables else response) or 1
        if n_values != size:
            raise ValueError(
                f"In outer fold {fold_idx}, {method} returned {n_values} values for "
                f"{size} test rows, so the predictions cannot be paired with them. If "
                "a step drops rows, drop them from X and y before fit."
            )
    if has_tables:
        by_output = zip(zip(*responses), zip(*known), np.asarray(y).T)
        return [
            _join(tables, own, np.unique(column), method)
            for tables, own, column in by_output
        ]
    has_columns = method != "predict" and all(own is not None for own in known)
    return _join(responses, known, classes if has_columns else None, method)


def _join(
    responses: Sequence[Any],
    known: Sequence[Any],
    classes: np.ndarray | None,
    method: str,
) -> np.ndarray:
    """Concatenate responses, with a column for each of `classes` if those are given.

    `known` holds the classes that each model was fitted on.
    """
    arrays = [r.toarray() if sparse.issparse(r) else np.asarray(r) for r in responses]
    if classes is not None:
        arrays = [
            align_classes(array, np.asarray(own), classes, method)
            for array, own in zip(arrays, known)
        ]
    return np.concatenate(arrays)


def align_classes(
    response: np.ndarray, known: np.ndarray, classes: np.ndarray, method: str
) -> np.ndarray:
    """Return one model's response with a column for each of `classes`.

    The model was fitted on the classes `known`. The others get the probability 0,
    or the decision NaN.
    """
    if len(known) == len(classes) and (known == classes).all():
        return response
    if response.ndim == 1:
        response = np.column_stack([-response, response])
    if response.shape[1] != len(known):
        raise ValueError(
            f"A training set lacked a class, and its {method} has no column per "
            "class, so the folds cannot be aligned. Use another method."
        )
    missing = {"predict_proba": 0.0, "predict_log_proba": -np.inf}.get(method, np.nan)
    aligned = np.full((len(response), len(classes)), missing)
    aligned[:, np.searchsorted(classes, known)] = response
    return aligned


def label_kind(labels: np.ndarray) -> str | None:
    """Return "number" or "text" for valid class labels, else None."""
    kind = labels.dtype.kind
    if kind in "biu":
        return "number"
    if kind == "f":
        is_whole = np.isfinite(labels).all() and (labels == np.round(labels)).all()
        return "number" if is_whole else None
    if kind == "U" or (kind == "O" and all(type(v) is str for v in labels.flat)):
        return "text"
    return None


class EvaluationSet:
    """Targets and metadata. Properties are None where `y` is not of that kind."""

    def __init__(self, y: VectorLike | None, params: Params) -> None:
        self.y = y
        self.params = params

    @cached_property
    def array(self) -> np.ndarray | None:
        """The targets as a dense array."""
        if self.y is None or sparse.issparse(self.y):
            return None
        try:
            return np.asarray(self.y)
        except (ValueError, TypeError):
            return None

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The targets as finite floats."""
        if self.array is None or self.array.dtype.kind not in "biuf":
            return None
        numbers = self.array.astype(np.float64)
        return numbers if np.isfinite(numbers).all() else None

    @cached_property
    def kind(self) -> str | None:
        """The kind of class label, for one column of labels."""
        if self.array is None or self.array.ndim != 1:
            return None
        return label_kind(self.array)

    @cached_property
    def encoded(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted classes and each row's index among them. Needs a `kind`."""
        return np.unique(np.asarray(self.y), return_inverse=True)

    def codes_among(self, classes: list) -> np.ndarray | None:
        """Return each row's index in `classes`, if exactly those classes occur."""
        if self.kind is None:
            return None
        present, codes = self.encoded
        return codes if present.tolist() == classes else None
