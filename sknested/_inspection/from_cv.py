"""Building a record from the output of ``cross_validate``."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from .._composites.inputs import is_pairwise
from .._engine.candidates import explicit_scorers
from .._engine.model_scores import score_model
from .._exceptions import warn
from .._model_selection.indices import PackedIndices, Split
from .._results.data import describe_data
from .._results.fold import describe_winner, predictor_for, with_search_results
from .._results.result import NestedCVResult
from .._scoring.evaluation_set import EvaluationSet
from .._scoring.metric_info import MetricInfo, metric_info_of
from .._scoring.scorers import NamedScorer, Scorers
from .._utils.data import Dataset
from .._utils.estimators import last_step, tags_of


def record_from_cv_results(results: dict[str, Any], X: Any, y: Any) -> NestedCVResult:
    """Query each fold's fitted search for what a report needs."""
    if not {"estimator", "indices"} <= results.keys():
        raise ValueError(
            "cv_results lacks the fitted searches or their rows. Call cross_validate "
            "with return_estimator=True and return_indices=True."
        )
    data = Dataset.checked(X, y, {})
    pairs = [
        tuple(
            np.arange(len(side))[side] if side.dtype == bool else side
            for side in map(np.asarray, pair)
        )
        for pair in zip(results["indices"]["train"], results["indices"]["test"])
    ]
    if max(side.max() for pair in pairs for side in pair) >= data.n_rows:
        raise ValueError(
            f"cv_results names rows beyond the {data.n_rows} of X. Pass the same X and "
            "y as to cross_validate."
        )
    folds, cells = [], []
    for fitted, (train, test) in zip(results["estimator"], pairs):
        batch = data.subset(test, train if is_pairwise(fitted) else None)
        predict = predictor_for(fitted, batch.X)
        cells.append((fitted, batch.X, predict, EvaluationSet(batch.y, {})))
        fold = describe_winner(fitted, predict)
        folds.append(with_search_results(fold, last_step(fitted)))
    scores = {
        key.removeprefix("test_"): np.array(values, dtype=float)
        for key, values in results.items()
        if key.startswith("test_")
    }
    search = last_step(results["estimator"][0])
    model = getattr(search, "best_estimator_", search)
    picker = _picking_scorer(search, model)
    scales, picking, is_reproduced = {}, None, False
    for key, values in scores.items():
        metric = next(
            (m for m in _guesses(key, picker) if _reproduces(m, cells, values)), None
        )
        is_reproduced = is_reproduced or metric is not None
        if metric is None and key in get_scorer_names():
            metric = Scorers.resolve(key, model, {}).scorers[0]
            is_reproduced = is_reproduced or _reproduces(metric, cells, values)
        scales[key] = (
            MetricInfo(key) if metric is None else metric_info_of(metric, model)
        )
        if picking is None and metric is not None and metric is picker:
            picking = key
    if not is_reproduced:
        warn(
            "None of the scores in cv_results could be reproduced from X and y. That "
            "is expected of weighted or custom scores. Otherwise these are not the "
            "rows that cross_validate got, and the report's predictions are wrong."
        )
    return NestedCVResult(
        splits=[Split(*map(PackedIndices.of, pair)) for pair in pairs],
        folds=folds,
        scores=scores,
        metrics=scales,
        metric=picking or next(iter(scores)),
        picks_winners=picking is not None,
        best_score=np.nan,
        estimator_type=tags_of(model).estimator_type,
        notes=[],
        **describe_data(data.X, data.y, None, None),
    )


def _picking_scorer(search: Any, model: Any) -> NamedScorer | None:
    scorer = getattr(search, "scorer_", None)
    if isinstance(scorer, dict):
        scorer = scorer.get(search.refit, next(iter(scorer.values())))
    if scorer is None and not hasattr(model, "score"):
        return None
    return Scorers.resolve(scorer, model, {}).scorers[0]


def _guesses(key: str, picker: NamedScorer | None) -> Iterator[NamedScorer]:
    """Yield metrics that a column of scores may hold; its key need not say."""
    if picker is not None:
        yield picker
    if key not in get_scorer_names():
        for name in get_scorer_names():
            yield Scorers.resolve(name, None, {}).scorers[0]


def _reproduces(metric: NamedScorer, cells: list[tuple], scores: np.ndarray) -> bool:
    scorers = explicit_scorers(Scorers((metric,)), cells[0][0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return all(
            np.isclose(
                score_model(scorers, *cell)[0].get("score", np.inf),
                score,
                rtol=1e-9,
                atol=0,
                equal_nan=True,
            )
            for cell, score in zip(cells, scores)
        )
