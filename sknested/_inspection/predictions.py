"""Held-out predictions, aligned across folds, and scores of their pool."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch, ClassifierTags, Tags, TargetTags

from .._results.result import NestedCVResult
from .._scoring.evaluation_set import EvaluationSet
from .._scoring.predictions import align_classes
from .._scoring.score import StoredResponse, call_scorer
from .._scoring.scorers import Scorers


def _all_classes(record: NestedCVResult) -> np.ndarray | None:
    if record.has_labels and all(fold.classes is not None for fold in record.folds):
        return np.unique(np.asarray(record.y))
    return None


def held_out_predictions(record: NestedCVResult, method: str) -> Bunch:
    """Return each fold's responses on its test rows, one after another."""
    if method == "predict_log_proba":
        found = held_out_predictions(record, "predict_proba")
        with np.errstate(divide="ignore"):
            found.y_pred = np.log(found.y_pred)
        return found
    kept = [
        m
        for m in record.folds[0].responses
        if all(m in f.responses for f in record.folds)
    ]
    if method not in kept:
        raise ValueError(
            f"{method!r} is not available from the winner of every outer fold. The "
            f"available methods are {kept}."
        )
    responses = [fold.responses[method] for fold in record.folds]
    found = Bunch(
        row=np.concatenate([split.test.positions() for split in record.splits]),
        fold=np.repeat(np.arange(len(responses)), [s.test.size for s in record.splits]),
    )
    found.y_true = None if record.y is None else record.y[found.row]
    if method != "predict" and (classes := _all_classes(record)) is not None:
        found.classes = classes
        responses = [
            align_classes(response, np.asarray(fold.classes), classes, method)
            for response, fold in zip(responses, record.folds)
        ]
    if isinstance(responses[0], list):  # one table of probabilities per output
        assert record.y is not None
        found.y_pred = [
            np.concatenate(
                [
                    align_classes(
                        response[output],
                        fold.classes[output],
                        np.unique(column),
                        method,
                    )
                    for response, fold in zip(responses, record.folds)
                ]
            )
            for output, column in enumerate(record.y.T)
        ]
    else:
        found.y_pred = np.concatenate(responses)
    return found


def pooled_score(record: NestedCVResult, scoring: Any) -> float:
    """Score each repeat's pooled predictions, and average over repeats."""
    metric = None if scoring is None else Scorers.resolve(scoring, None, {}).scorers[0]
    if metric is None or metric.name != "score" or not metric.methods:
        raise ValueError(
            "pooled_score takes one metric, by name or from make_scorer. Other "
            "scorers need the fold models, which are not kept."
        )
    usable = [m for m in metric.methods if all(m in f.responses for f in record.folds)]
    method = (usable or metric.methods)[0]
    found = held_out_predictions(record, method)
    tags = Tags(
        record.estimator_type,
        TargetTags(required=True),
        classifier_tags=ClassifierTags(),
    )
    classes = _all_classes(record)
    classes = record.folds[0].classes if classes is None else classes
    params = (
        {} if record.sample_weight is None else {"sample_weight": record.sample_weight}
    )
    metric = metric.weighted(params)
    scores = []
    for repeat in record.layout.repeats:
        chosen = np.isin(found.fold, repeat)
        is_list = isinstance(found.y_pred, list)
        response = (
            [part[chosen] for part in found.y_pred] if is_list else found.y_pred[chosen]
        )
        stored = StoredResponse(tags, classes, method, response)
        weights = {name: values[found.row[chosen]] for name, values in params.items()}
        targets = EvaluationSet(found.y_true[chosen], weights)
        scores.append(call_scorer(metric, stored, None, targets)["score"])
    return float(np.mean(scores))
