"""Building a result from the output of ``cross_validate``."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer_names, make_scorer

from .._composites.inputs import is_pairwise
from .._engine.model_scores import score_model
from .._exceptions import warn
from .._model_selection.indices import PackedIndices, Split
from .._results.data import describe_data, time_order_of
from .._results.description import describe_cv, describe_search
from .._results.fold import (
    RESPONSE_METHODS,
    describe_winner,
    predictor_for,
    with_search_results,
)
from .._results.result import NestedCVResult, with_final_scores, with_tried_metrics
from .._scoring.metric_info import (
    MetricInfo,
    built_in_name,
    metric_info_of,
    named_class,
)
from .._scoring.predictions import EvaluationSet, Predictions
from .._scoring.scorers import NamedScorer, Scorers, built_in_scorer, picking_scoring
from .._utils.data import Dataset
from .._utils.estimators import SearchInfo, is_search, last_step, tags_of
from .._utils.typing import CVResults, MatrixLike, Params, ScoringLike, VectorLike

_UNVERIFIED = (
    "None of the scores in cv_results could be reproduced from X and y, so these may "
    "not be the rows that cross_validate got. Pass those, in the same order, and the "
    "same scoring=. For weighted scores, use NestedSearchCV."
)


class _TestedModel(NamedTuple):
    """A fold's fitted estimator, its test rows, and its cached predictions for them."""

    model: BaseEstimator
    X: MatrixLike
    targets: EvaluationSet
    predict: Callable[[str], Predictions]

    def score(self, scorer: NamedScorer, key: str) -> float:
        """Return the score on the test rows; `key` chooses among several."""
        alone = Scorers((scorer,), error_score="raise")
        scores, _ = score_model(alone, self.model, self.X, self.predict, self.targets)
        return scores[scorer.name if scorer.name in scores else key]


def result_from_cv_results(
    results: CVResults, X: MatrixLike, y: VectorLike | None, scoring: ScoringLike
) -> NestedCVResult:
    """Query each fold's fitted search for what a report needs."""
    if not {"estimator", "indices"} <= results.keys():
        raise ValueError(
            "cv_results lacks the fitted searches or their rows. Call cross_validate "
            "with return_estimator=True and return_indices=True."
        )
    data = Dataset.checked(X, y, {})
    splits = _read_splits(results["indices"], data.n_rows)
    tested, folds = [], []
    for fitted, (train, test) in zip(results["estimator"], splits):
        rows = data.subset(
            test.positions(), train.positions() if is_pairwise(fitted) else None
        )
        predict = predictor_for(fitted, rows.X)
        tested.append(_TestedModel(fitted, rows.X, EvaluationSet(rows.y, {}), predict))
        folds.append(
            with_search_results(describe_winner(fitted, predict), last_step(fitted))
        )
    scores = {
        key.removeprefix("test_"): np.array(values, dtype=float)
        for key, values in results.items()
        if key.startswith("test_")
    }
    search = last_step(tested[0].model)
    model = getattr(search, "best_estimator_", search)
    picker = _picking_scorer(search, model)
    scorers, is_reproduced = _identify_scorers(scores, scoring, picker, model, tested)
    if not is_reproduced:
        warn(f"The report holds scores, but no predictions. {_UNVERIFIED}")
        reasons = dict.fromkeys(RESPONSE_METHODS, f"ValueError: {_UNVERIFIED}")
        folds = [
            replace(fold, responses={}, unavailable=fold.unavailable | reasons)
            for fold in folds
        ]
    picking = next((key for key, scorer in scorers.items() if scorer is picker), None)
    parts = {
        key: s.as_explicit_scorer(last_step(model), {}).parts
        for key, s in scorers.items()
    }
    result = NestedCVResult(
        splits=splits,
        folds=folds,
        scores=scores,
        metrics={
            key: metric_info_of(scorers[key], model)
            if key in scorers
            else MetricInfo(key)
            for key in scores
        },
        metric=picking or next(iter(scores)),
        picks_winners=picking is not None,
        best_score=np.nan,
        estimator_type=tags_of(model).estimator_type,
        notes=[],
        time_order=time_order_of(splits, data.n_rows),
        description=_describe(tested[0].model),
        scorers={k: tuple(p) for k, p in parts.items() if p and not built_in_name(p)},
        routes={key: {} for key in parts if parts[key] and is_reproduced},
        named_class=named_class([scoring, getattr(search, "scoring", None)], [model]),
        **describe_data(data.X, data.y, None, None),
    )
    return with_final_scores(with_tried_metrics(result), warn)


def _read_splits(indices: Params, n_rows: int) -> list[Split]:
    """Return the splits of ``return_indices``, which are positions or masks."""
    splits = []
    for pair in zip(indices["train"], indices["test"]):
        sides = [
            np.flatnonzero(s) if s.dtype == bool else s for s in map(np.asarray, pair)
        ]
        if max(side.max() for side in sides) >= n_rows:
            raise ValueError(
                f"cv_results names rows beyond the {n_rows} of X. Pass the same X and "
                "y as to cross_validate."
            )
        splits.append(Split(*(PackedIndices.of(side % n_rows) for side in sides)))
    return splits


def _describe(fitted: BaseEstimator) -> Params:
    """Return what a fitted estimator tells of the run. The outer splitter is lost."""
    search = last_step(fitted)
    description = describe_search(SearchInfo.of(fitted))
    if is_search(search):
        earlier = [] if search is fitted else description["steps"][:-1]
        description = describe_search(SearchInfo.of(search))
        description["steps"] = earlier + description["steps"]
        if splitter := describe_cv(getattr(search, "cv", None)):
            description["inner_cv"] = splitter
    return description


def _picking_scorer(search: BaseEstimator, model: BaseEstimator) -> NamedScorer | None:
    """Return the scorer that picked a fitted search's winner, or the model's own."""
    scorer = picking_scoring(search, "scorer_")
    if scorer is None and not hasattr(model, "score"):
        return None
    return Scorers.resolve(scorer, model, {}).scorers[0]


def _identify_scorers(
    scores: dict[str, np.ndarray],
    scoring: ScoringLike,
    picker: NamedScorer | None,
    model: BaseEstimator,
    tested: list[_TestedModel],
) -> tuple[dict[str, NamedScorer], bool]:
    """Return the columns' scorers, where known, and whether any gave its scores.

    `picker` is the scorer that picked the winners. It is returned itself for a column
    that it gives.
    """
    declared = _declared_scorers(scores, scoring, model)
    found, is_reproduced = dict(declared), False
    for key, values in scores.items():
        own, guesses = declared.get(key), [picker] if picker else []
        if own is None:
            guesses += _built_in_scorers(model)
        else:
            info = metric_info_of(own, model)
            guesses = [g for g in guesses if metric_info_of(g, model) == info] + [own]
            if scoring is None and own.parts:
                # The key "roc_auc" often stands for make_scorer(roc_auc_score).
                guesses.append(NamedScorer(key, make_scorer(own.parts.function)))
        matches = (g for g in guesses if _reproduces(g, key, values, tested))
        if (match := next(matches, None)) is None:
            continue
        is_reproduced = True
        is_guess = own is None and match is not picker
        if is_guess and not _tell_metrics_apart(values, tested) and any(matches):
            warn(
                f"Several metrics would give the scores in test_{key}, so the report "
                "does not name theirs. Pass the same scoring= as to cross_validate."
            )
        else:
            found[key] = match
    return found, is_reproduced


def _tell_metrics_apart(scores: np.ndarray, tested: list[_TestedModel]) -> bool:
    """Tell whether only a metric's own aliases, as a rule, give these scores too.

    Many metrics agree on a single row or class, and at the ends of their range.
    """
    targets = (np.asarray(fold.targets.y) for fold in tested)
    return any(
        np.isfinite(score) and score not in (0, 1) and y.ndim and (y != y[0]).any()
        for score, y in zip(scores, targets)
    )


def _declared_scorers(
    scores: dict[str, np.ndarray], scoring: ScoringLike, model: BaseEstimator
) -> dict[str, NamedScorer]:
    """Return the scorers that `scoring`, or else the names of the columns, declare."""
    if scoring is None:
        names = set(get_scorer_names())
        return {k: NamedScorer(k, built_in_scorer(k)) for k in scores if k in names}
    resolved = Scorers.resolve(scoring, model, {})
    if callable(scoring) and list(scores) != ["score"]:  # it returns several scores
        return dict.fromkeys(scores, resolved.scorers[0])
    if set(resolved.names) != set(scores):
        raise ValueError(
            f"scoring names the metrics {resolved.names}, but cv_results has "
            f"{list(scores)}. Pass the same scoring as to cross_validate."
        )
    return dict(zip(resolved.names, resolved.scorers))


def _built_in_scorers(model: BaseEstimator) -> Iterator[NamedScorer]:
    """Yield those of scikit-learn's scorers that suit a model's task."""
    task = tags_of(model).estimator_type
    for name in get_scorer_names():
        scorer = NamedScorer(name, built_in_scorer(name))
        is_for_numbers = (
            scorer.parts and "regression" in scorer.parts.function.__module__
        )
        if task is None or is_for_numbers == (task == "regressor"):
            yield scorer


def _reproduces(
    scorer: NamedScorer, key: str, scores: np.ndarray, tested: list[_TestedModel]
) -> bool:
    """Tell whether a scorer gives each fold's score again."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return all(
                np.isclose(
                    fold.score(scorer, key), score, rtol=1e-9, atol=0, equal_nan=True
                )
                for fold, score in zip(tested, scores)
            )
        except Exception:  # a guess may not apply to the model, or may need metadata
            return False
