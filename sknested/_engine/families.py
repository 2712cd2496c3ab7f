"""Refitting and scoring the best candidate of each model family."""

import numpy as np

from .context import FitContext
from .failures import NoWinnerError
from .family_labels import candidates_by_family
from .outer_fold import FoldOutcome, SearchOutcome
from .sklearn_strategy import SklearnSearchStrategy
from .strategies import SearchStrategy


def fit_family_winners(
    searches: list[SearchStrategy],
    folds: list[FoldOutcome],
    context: FitContext,
) -> dict[str, SearchOutcome]:
    """Return each family's outcome by label, given the finished searches."""
    if context.options.families is None:
        return {}
    # Other searches have refused `families` before the first fit.
    strategies = [s for s in searches if isinstance(s, SklearnSearchStrategy)]
    members = [candidates_by_family(context, s.requests[0].params) for s in strategies]
    families = {}
    for label in members[0]:
        parts = [s.restricted_to(own[label]) for s, own in zip(strategies, members)]
        try:
            winners = [own[label][part.best_index] for part, own in zip(parts, members)]
        except NoWinnerError as error:
            context.log.warn(f"The family {label!r} has no report. {error}")
            continue
        # Where the family won the fold, its winner has been fitted already.
        outcomes = dict(enumerate(folds))
        lost = [idx for idx in outcomes if winners[idx] != strategies[idx].best_index]
        tasks = [task for idx in lost if (task := parts[idx].refit_task([]))]
        context.progress.extend(len(tasks))
        for task_idx, outcome in context.workers.run(tasks):
            outcomes[lost[task_idx]] = outcome
            context.progress.advance()
        families[label] = SearchOutcome(
            [
                part.finish(outcome, [])
                for part, outcome in zip(parts, outcomes.values())
            ],
            np.nan if callable(context.search.refit) else parts[-1].best_score,
            None,
            None,
        )
    return families
