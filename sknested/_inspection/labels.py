"""The positive class, and a result's predictions as that class against the rest."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from .._results.result import NestedCVResult, OuterFoldResult
from .._scoring.predictions import align_classes

# Pairs of a negative and a positive label. The first also matches booleans and floats.
_CONVENTIONS = (
    (0, 1),
    (-1, 1),
    ("0", "1"),
    ("no", "yes"),
    ("false", "true"),
    ("negative", "positive"),
)


def with_positive_class(
    result: NestedCVResult, pos_label: Hashable | None
) -> NestedCVResult:
    """Return a result whose positive class is `pos_label`, unless that is None."""
    if pos_label is None:
        return result
    labels = class_labels(result, "pos_label")
    if np.ndim(pos_label) or pos_label not in labels:  # type: ignore[arg-type]
        raise ValueError(
            f"pos_label must be one of the classes {labels}, but is {pos_label!r}."
        )
    return replace(
        result,
        pos_label=labels[labels.index(pos_label)],
        families={
            name: with_positive_class(family, pos_label)
            for name, family in result.families.items()
        },
    )


def positive_class(result: NestedCVResult) -> Hashable | None:
    """Return the positive class, or None if nothing tells which it is.

    The labels' own meaning comes before the class that a scorer names, since the usual
    scorer for specificity names the negative class.
    """
    if result.pos_label is not None or result.classes is None:
        return result.pos_label
    labels = result.classes.tolist()
    if len(labels) != 2:
        return None
    words = [label.lower() if isinstance(label, str) else label for label in labels]
    for negative, positive in _CONVENTIONS:
        if set(words) == {negative, positive}:
            return labels[words.index(positive)]
    return result.named_class if result.named_class in labels else None


def require_positive_class(result: NestedCVResult, subject: str) -> Hashable:
    """Return the positive class, or ask for it on behalf of `subject`."""
    labels, label = class_labels(result, subject), positive_class(result)
    if label is None:
        rest = " against the rest" if len(labels) > 2 else ""
        raise ValueError(
            f"{subject} needs to know which of the classes {labels} is the positive "
            f"one{rest}. Name it, as in search.report(pos_label={labels[0]!r})."
        )
    return label


def class_labels(result: NestedCVResult, subject: str) -> list[Hashable]:
    """Return the classes, or say why `subject` does not apply."""
    if result.classes is None:
        raise ValueError(
            f"{subject} applies to a classifier with one column of classes, which "
            "this search does not have."
        )
    return result.classes.tolist()


def against_rest(result: NestedCVResult, label: Hashable) -> NestedCVResult:
    """Return a result with the classes False and True, where True stands for `label`.

    Its targets and its winners' responses are recoded; its stored scores are not.
    """
    classes, by_class = (
        np.asarray(result.classes),
        _has_decisions_by_class(result.folds),
    )
    folds = [_recode_fold(fold, classes, label, by_class) for fold in result.folds]
    # The classes of an external result are those of the search.
    search = result.development
    search = search and replace(search, y=np.asarray(search.y) == label)
    y = np.asarray(result.y) == label
    return replace(result, y=y, folds=folds, development=search)


def _has_decisions_by_class(folds: list[OuterFoldResult]) -> bool:
    """Tell a decision for each class from one for each pair, by the predictions."""
    agrees = [
        np.asarray(fold.classes).take(decisions.argmax(axis=1), mode="clip")
        == fold.responses["predict"].ravel()
        for fold in folds
        if np.ndim(decisions := fold.responses.get("decision_function", ())) == 2
        and decisions.shape[1] > 1
    ]
    # Not always, since a tied vote of the pairs is broken in another way.
    return not agrees or bool(np.concatenate(agrees).mean() > 0.9)


def _recode_fold(
    fold: OuterFoldResult, classes: np.ndarray, label: Hashable, by_class: bool
) -> OuterFoldResult:
    """Return a fold's responses for the class `label`, as a binary model gives them.

    Decisions for several classes are dropped unless they have a column `by_class`.
    """
    column, responses = classes.tolist().index(label), {}
    known = classes if fold.classes is None else np.asarray(fold.classes)
    for method, response in fold.responses.items():
        if method == "predict":
            responses[method] = response.ravel() == label
            continue
        is_proba = method == "predict_proba"
        if len(known) == 2 and response.size == len(response):
            response = np.column_stack([is_proba - response, response])
        if response.shape[1:] != known.shape:
            continue
        own = align_classes(response, known, classes, method)[:, column]
        if is_proba:
            responses[method] = np.column_stack([1 - own, own])
        # Among several classes, only a probability weighs one against the others.
        elif len(classes) == 2 or (by_class and "predict_proba" not in fold.responses):
            responses[method] = own
    return replace(fold, classes=np.array([False, True]), responses=responses)
