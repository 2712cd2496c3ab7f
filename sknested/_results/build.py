"""Turning the engine's outcome into ``outer_results_`` and a report's record."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._engine.nested import Outcome
from .._engine.tuning import deciding_metric
from .._scoring.metric_info import MetricInfo, metric_info_of
from .._scoring.scorers import NamedScorer, Scorers
from .._utils.estimators import is_search, kinds_of_candidate, tags_of
from .result import NestedCVResult, describe_data


def _column(scores: list[dict], name: str | None, error_score: Any) -> np.ndarray:
    return np.array([fold.get(name, error_score) for fold in scores], dtype=float)


def _metric_names(outcome: Outcome) -> list[str | None]:
    """Name the outer metrics; a callable may return several of its own."""
    assert outcome.design.study.outer is not None
    declared = [metric.name for metric in outcome.design.study.outer.scoring.metrics]
    found = [name for fold in outcome.folds for name in fold.test_scores]
    return list(dict.fromkeys(found)) if declared == [None] and found else declared


def _scale(metric: NamedScorer, kinds: list[Any]) -> MetricInfo:
    scales = {metric_info_of(metric, kind) for kind in kinds}
    return scales.pop() if len(scales) == 1 else MetricInfo("score")


def _is_picking(outer: NamedScorer, inner: NamedScorer, kinds: list[Any]) -> bool:
    if outer.scorer is inner.scorer or (outer.is_default and inner.is_default):
        return True
    ours, theirs = _scale(outer, kinds), _scale(inner, kinds)
    return ours == theirs and ours.label not in ("score", "<lambda>", "neg_<lambda>")


def _picking_metric(
    outcome: Outcome, names: list[str | None], kinds: list
) -> str | None:
    """Return the outer metric that also picks the winners, if there is one."""
    design = outcome.design
    assert design.study.outer is not None
    if not is_search(design.search):
        return deciding_metric(design.settings.refit, names)
    refit = getattr(design.search, "refit", True)
    if design.settings.scoring is None:
        return deciding_metric(refit, names)
    inner = Scorers.resolve(getattr(design.search, "scoring", None), design.estimator)
    chosen = deciding_metric(refit, [metric.name for metric in inner.metrics])
    picker = next(metric for metric in inner.metrics if metric.name in (None, chosen))
    for metric in design.study.outer.scoring.metrics:
        if _is_picking(metric, picker, kinds):
            is_dict = metric.name is None and names != [None]
            return deciding_metric(refit, names) if is_dict else metric.name or "score"
    return None


def record_of(outcome: Outcome, notes: list[str]) -> NestedCVResult:
    """Collect what a report needs, and no model and no row of `X`."""
    design, folds = outcome.design, outcome.folds
    assert design.study.outer is not None
    names, kinds = _metric_names(outcome), kinds_of_candidate(design.search)
    metrics = {metric.name: metric for metric in design.study.outer.scoring.metrics}
    tests = [fold.test_scores for fold in folds]
    picking = _picking_metric(outcome, names, kinds)
    is_weighted = any("sample_weight" in metric.route for metric in metrics.values())
    weights = design.data.params.get("sample_weight") if is_weighted else None
    return NestedCVResult(
        splits=design.outer_splits,
        folds=[replace(fold, fitted=None) for fold in folds],
        scores={
            n or "score": _column(tests, n, design.settings.error_score) for n in names
        },
        scales={
            name or "score": _scale(metrics[name], kinds)
            if name in metrics
            else MetricInfo(str(name))
            for name in names
        },
        metric=picking or names[0] or "score",
        picks_winners=picking is not None,
        best_score=getattr(outcome.search, "best_score_", np.nan),
        estimator_type=tags_of(kinds[0]).estimator_type,
        notes=list(notes),
        has_groups=design.data.params.get("groups") is not None,
        **describe_data(design.data.X, design.data.y, weights),
    )


def outer_results(
    outcome: Outcome, record: NestedCVResult, return_indices: bool
) -> dict[str, Any]:
    """Return the results by outer fold, as ``cross_validate`` names them."""
    folds, splits, settings = outcome.folds, record.splits, outcome.design.settings
    results: dict[str, Any] = {
        "fit_time": np.array([fold.fit_time for fold in folds]),
        "score_time": np.array([fold.score_time for fold in folds]),
    }
    if settings.return_estimator:
        results["estimator"] = [fold.fitted for fold in folds]
    if return_indices:
        results["indices"] = {
            "train": tuple(split.train.positions() for split in splits),
            "test": tuple(split.test.positions() for split in splits),
        }
    for name in _metric_names(outcome):
        results[f"test_{name or 'score'}"] = record.scores[name or "score"].copy()
        if settings.return_train_score:
            trains = [fold.train_scores for fold in folds]
            results[f"train_{name or 'score'}"] = _column(
                trains, name, settings.error_score
            )
    winners = results["params"] = [fold.params for fold in folds]
    tried = [params for fold in folds for params in fold.tried.get("params", ())]
    for name in dict.fromkeys(name for params in [*tried, *winners] for name in params):
        results[f"param_{name}"] = _parameter_column(winners, name)
    results["inner_score"] = np.array([fold.inner_score for fold in folds], dtype=float)
    results["n_train"] = np.array([split.train.size for split in splits])
    results["n_test"] = np.array([split.test.size for split in splits])
    return results


def _parameter_column(winners: list[dict[str, Any]], name: str) -> np.ma.MaskedArray:
    values = [winner[name] for winner in winners if name in winner]
    is_numeric = values and all(
        isinstance(v, int | float | np.number | np.bool_) for v in values
    )
    dtype = np.array(values).dtype if is_numeric else object
    column = np.ma.MaskedArray(np.zeros(len(winners), dtype), mask=True)
    for fold, winner in enumerate(winners):
        if name in winner:
            column[fold] = winner[name]
    return column
