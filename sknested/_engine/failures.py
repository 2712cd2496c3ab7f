"""Telling the user, once and briefly, about fits and scores that failed."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from sklearn.exceptions import FitFailedWarning, UndefinedMetricWarning

from .context import FitContext
from .model_scores import Failure
from .outer_fold import FoldOutcome
from .strategies import EvaluationRequest, Winner

_MOST_CAUSES = 3
_LONGEST_CAUSE = 700
_TRACEBACK = "error_score='raise' shows the traceback."


class NoWinnerError(ValueError):
    """No candidate of a search has a score."""


class _NoWinnerTypeError(NoWinnerError, TypeError):
    """Every failure was a ``TypeError``, so a handler for that catches this too."""


def _error_for(failures: Collection[Failure]) -> type[NoWinnerError]:
    on_type = failures and all(failure.is_type_error for failure in failures)
    return _NoWinnerTypeError if on_type else NoWinnerError


def _causes(texts: Iterable[str]) -> str:
    counted = Counter(texts).most_common()
    lines = [f"\n  {n} x {text[:_LONGEST_CAUSE]}" for text, n in counted[:_MOST_CAUSES]]
    if len(counted) > _MOST_CAUSES:
        lines.append(f"\n  and {len(counted) - _MOST_CAUSES} other error(s)")
    return "".join(lines)


def check_some_fit_worked(request: EvaluationRequest, where: str) -> None:
    """Raise if every fit of a request failed."""
    failures = [failure for failure in request.table.failed() if failure.in_fit]
    if len(failures) == request.table.fit_time.size:
        sizes = [split.train.size for split in request.splits]
        raise _error_for(failures)(
            f"All the {len(failures)} fits failed in {where} (training sets of "
            f"{min(sizes)} to {max(sizes)} rows):{_causes(f.text for f in failures)}\n"
            f"{_TRACEBACK}"
        )


def check_finite_scores(
    means: Sequence[np.ndarray], request: EvaluationRequest, where: str
) -> None:
    """Raise unless some of the mean scores that can pick a winner are finite."""
    if any(np.isfinite(scores).any() for scores in means):
        return
    failures = request.table.failed()
    sizes = [split.test.size for split in request.splits]
    if failures:
        causes = _causes(failure.text for failure in failures)
        cause = f"each failed on at least one split:{causes}\n{_TRACEBACK}"
    elif request.pooled:
        cause = "the metric is NaN on the pooled predictions."
    else:
        cause = (
            "the metric is NaN on at least one split. If that is because a test fold "
            "holds one row or one class, pass pool=True."
        )
    raise _error_for(failures)(
        f"No candidate has a finite inner score in {where} (test folds of "
        f"{min(sizes)} to {max(sizes)} rows), so none can win: {cause}"
    )


def warn_of_inner_failures(winners: Sequence[Winner], context: FitContext) -> None:
    """Issue one warning for all failed fits, and one for all failed scores."""
    tables = [request.table for winner in winners for request in winner.requests]
    n_fits = sum(table.fit_time.size for table in tables)
    failures = [failure for table in tables for failure in table.failed()]
    for in_fit, category, lead in (
        (True, FitFailedWarning, "{} of {} inner fits failed"),
        (False, UserWarning, "Scoring failed for {} of {} inner fits"),
    ):
        texts = [failure.text for failure in failures if failure.in_fit == in_fit]
        if not texts:
            continue
        won = ""
        if n_won := sum(map(_won_by_error_score, winners)):
            won = (
                f" A failed candidate won in {n_won} of {len(winners)} searches, "
                "because that is better than the real scores: use error_score=np.nan."
            )
        context.log.warn(
            f"{lead.format(len(texts), n_fits)} and got the score "
            f"{tables[0].error_score}.{won} {_TRACEBACK}{_causes(texts)}",
            category,
        )
    scorers = context.inner_scorers
    if failures or scorers is None or scorers.pooled:
        return
    scores = [arrays for table in tables for arrays in table.scores.values()]
    for side in ("test", "train") if scorers.return_train_score else ("test",):
        if not all(np.isfinite(getattr(arrays, side)).all() for arrays in scores):
            context.log.warn(
                f"One or more of the {side} scores are non-finite in the inner search. "
                "See inner_results_, where a candidate without a test score ranks last."
            )


def _won_by_error_score(winner: Winner) -> bool:
    """Tell whether a failure gave a winner a part of the score that it won by."""
    request = winner.requests[-1]
    table, idx = request.table, winner.index_in(request)
    failed = table.metric(winner.metric).test[idx][table.failures[idx].nonzero()]
    if not failed.size:
        return False
    # A pooled metric that fails gives the error score to the mean alone.
    return table.error_score in (*failed, request.mean_scores(winner.metric)[0][idx])


def warn_of_outer_failures(folds: list[FoldOutcome], context: FitContext) -> None:
    """Issue one warning if outer scores are missing for a metric that is not pooled."""
    pooled = set(context.outer_scorers.pooled)
    failures = [[failure.text for failure in fold.failures] for fold in folds]
    undefined = [
        {name for name, score in fold.test_scores.items() if np.isnan(score)} - pooled
        for fold in folds
    ]
    if any(failures):
        context.log.warn(
            f"Scoring failed in {sum(map(bool, failures))} of {len(folds)} outer "
            f"folds, which got the score {context.options.error_score}. {_TRACEBACK}"
            f"{_causes(text for texts in failures for text in texts)}"
        )
    elif any(undefined):
        names = sorted(set().union(*undefined))
        context.log.warn(
            f"The outer {' and '.join(names)} is NaN in {sum(map(bool, undefined))} of "
            f"{len(folds)} folds. Metrics such as AUC and R^2 are undefined on one row "
            "or one class. report().evaluate(by='groups') scores each group that "
            "has a score, and report().pooled_score(scoring) all rows together.",
            UndefinedMetricWarning,
        )
