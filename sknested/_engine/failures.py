"""Telling the user, once and briefly, about fits and scores that failed."""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
from sklearn.exceptions import FitFailedWarning, UndefinedMetricWarning
from sklearn.metrics import r2_score, roc_auc_score

from .._scoring.scorers import NamedScorer
from .._utils.estimators import last_step
from .._utils.warning_log import WarningLog
from .cell import Failure
from .design import Design
from .folds import FoldResult
from .sheet import TEST, TRAIN
from .tuning import Tuning, deciding_metric

_MOST_CAUSES = 3
_LONGEST_CAUSE = 700
_REMEDY = (
    "Use fewer, larger inner folds in cv, or a metric that is defined on each of "
    "them, such as neg_mean_squared_error or accuracy."
)


class _FailedOnType(ValueError, TypeError):
    """Every failure was a ``TypeError``; a handler for either kind should catch it."""


def _error_for(failures: Collection[Failure]) -> type[ValueError]:
    on_type = failures and all(failure.is_type_error for failure in failures)
    return _FailedOnType if on_type else ValueError


def _causes(texts: Iterable[str]) -> str:
    counted = Counter(texts).most_common()
    lines = [f"\n  {n} x {text[:_LONGEST_CAUSE]}" for text, n in counted[:_MOST_CAUSES]]
    if len(counted) > _MOST_CAUSES:
        lines.append(f"\n  and {len(counted) - _MOST_CAUSES} other error(s)")
    return "".join(lines)


def refuse_undefined_metric(design: Design) -> None:
    """Raise if the metric that picks winners cannot be computed on a test set."""
    judge, refit = design.study.inner, design.search.refit
    assert judge is not None
    names = [metric.name for metric in judge.scoring.metrics]
    deciding = deciding_metric(refit, names)
    metric: NamedScorer | None = next(
        m for m in judge.scoring.metrics if m.name in (None, deciding)
    )
    if metric is not None and metric.is_default:
        metric = metric.spelled_out(last_step(design.estimator), {})
    function = metric.parts[0] if metric is not None and metric.parts else None
    has_single_rows = any(
        s.test.size == 1 for splits in design.inner_splits for s in splits
    )
    if (
        function in (r2_score, roc_auc_score)
        and has_single_rows
        and not callable(refit)
    ):
        raise ValueError(
            f"No candidate can have a finite inner score: {function.__name__} is not "
            f"defined on an inner test fold of 1 sample. {_REMEDY}"
        )


def check_round(tuning: Tuning, where: str) -> None:
    """Raise if every fit of a search's last round failed."""
    sheet = tuning.rounds[-1].sheet
    failures = sheet.fit_failures.values()
    if len(failures) == sheet.fit_time.size:
        sizes = [split.train.size for split in tuning.rounds[-1].splits]
        raise _error_for(failures)(
            f"All the {len(failures)} fits failed in {where} (training sets of "
            f"{min(sizes)} to {max(sizes)} rows):{_causes(f.text for f in failures)}\n"
            "Correct the estimator, the grid or the data; error_score='raise' shows "
            "the traceback."
        )


def check_finite(tuning: Tuning, where: str) -> None:
    """Raise if a finished search has no score to choose a winner by."""
    sheet = tuning.rounds[-1].sheet
    names = tuning.metric_names
    if not callable(tuning.template.refit):
        names = [n for n in names if n in (None, tuning.deciding_metric)]
    if any(np.isfinite(sheet.metric(n)[..., TEST]).all(axis=1).any() for n in names):
        return
    failures = [*sheet.fit_failures.values(), *sheet.score_failures.values()]
    sizes = [split.test.size for split in tuning.rounds[-1].splits]
    cause = (
        f"each failed on at least one split:{_causes(f.text for f in failures)}\n"
        if failures
        else "the metric is undefined on at least one split, as when a test fold "
        "holds one row or one class. "
    )
    raise _error_for(failures)(
        f"No candidate has a finite inner score in {where} (test folds of "
        f"{min(sizes)} to {max(sizes)} rows), so none can win: {cause}{_REMEDY}"
    )


def warn_of_inner_failures(
    tunings: list[Tuning], winners: list[int], notes: WarningLog
) -> None:
    """Issue one warning for all failed fits, and one for all failed scores."""
    sheets = [round_.sheet for tuning in tunings for round_ in tuning.rounds]
    n_cells, error_score = sum(s.fit_time.size for s in sheets), sheets[0].blank
    for kind, category, lead in (
        ("fit_failures", FitFailedWarning, "{} of {} inner fits failed"),
        ("score_failures", UserWarning, "Scoring failed for {} of {} inner fits"),
    ):
        texts = [f.text for sheet in sheets for f in getattr(sheet, kind).values()]
        if not texts:
            continue
        n_won = 0
        for tuning, winner in zip(tunings, winners):
            last = tuning.rounds[-1].sheet
            row = winner - (len(tuning.results["params"]) - last.shape[0])
            n_won += any(failed == row for failed, _ in getattr(last, kind))
        won = (
            f" A failed candidate won in {n_won} of {len(tunings)} searches, because "
            "that is better than the real scores: use error_score=np.nan."
        )
        notes.warn(
            f"{lead.format(len(texts), n_cells)} and got the score {error_score}."
            f"{won if n_won else ''} error_score='raise' shows the traceback."
            f"{_causes(texts)}",
            category,
        )
    if any(sheet.fit_failures or sheet.score_failures for sheet in sheets):
        return
    tables = [values for sheet in sheets for values in sheet.scores.values()]
    if not all(np.isfinite(values[..., TEST]).all() for values in tables):
        notes.warn(
            "One or more of the test scores are non-finite in the inner search, so "
            "those candidates rank last by that metric. See inner_results_."
        )
    if tunings[0].judge.train_scores and not all(
        np.isfinite(values[..., TRAIN]).all() for values in tables
    ):
        notes.warn(
            "One or more of the train scores are non-finite in the inner search. See "
            "inner_results_."
        )


def warn_of_outer_failures(folds: list[FoldResult], design: Design) -> None:
    """Issue one warning if some outer scores are not real scores."""
    failures = [text for fold in folds for text in fold.failures]
    undefined = [
        [name for name, score in fold.test_scores.items() if np.isnan(score)]
        for fold in folds
    ]
    remedy = (
        "Use larger outer folds, or score the pooled predictions with "
        "search.report().pooled_score(scoring)."
    )
    if failures:
        design.notes.warn(
            f"Scoring failed in {sum(bool(fold.failures) for fold in folds)} of "
            f"{len(folds)} outer folds, which got the score "
            f"{design.settings.error_score}. {remedy}{_causes(failures)}"
        )
    elif any(undefined):
        names = sorted({name or "score" for names in undefined for name in names})
        design.notes.warn(
            f"The outer {' and '.join(names)} is NaN in {sum(map(bool, undefined))} of "
            f"{len(folds)} folds: metrics such as AUC and R^2 are undefined on one "
            f"row or one class. {remedy}",
            UndefinedMetricWarning,
        )
