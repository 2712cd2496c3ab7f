"""Fitting winners on the outer training sets, each candidate on each set only once."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from .._composites.inputs import is_pairwise
from .._model_selection.indices import Split
from .._results.result import OuterFoldResult
from .candidates import params_key
from .context import FitContext
from .outer_fold import Attempt, FoldOutcome, OuterFoldTask
from .stored_folds import StoredFolds
from .strategies import Winner


class Refits:
    """The outer folds of the whole search, of its families and of its final winner.

    `outcomes` holds the fits so far, by split and `params_key`. It starts with those
    that the search on all rows, which ended in `final`, has made.
    """

    def __init__(self, context: FitContext, final: Winner) -> None:
        self.context = context
        self.outcomes: dict[tuple[Split, Hashable], FoldOutcome] = dict(final.refitted)

    def outer_folds(
        self, winners: Sequence[Winner], *, is_family: bool = False
    ) -> list[FoldOutcome]:
        """Return each fold's outcome, given the winner of its search."""
        context, splits = self.context, self.context.splits.outer
        keeps = context.options.return_estimator and not is_family
        tasks = [self._task(*pair, keeps) for pair in zip(winners, splits)]
        keys = [
            (split, idx if winner.params is None else params_key(winner.params))
            for idx, (winner, split) in enumerate(zip(winners, splits))
        ]
        stored = StoredFolds(tasks, context)
        folds = stored.load()
        context.progress.skip(len(folds))
        context.progress.extend(len(splits) if is_family else 0)
        pending = [idx for idx in range(len(splits)) if idx not in folds]
        known = [
            (i, self.outcomes[keys[i]]) for i in pending if keys[i] in self.outcomes
        ]
        missing = [idx for idx in pending if keys[idx] not in self.outcomes]
        fitted = context.workers.run([tasks[idx] for idx in missing])
        for idx, outcome in chain(known, ((missing[i], new) for i, new in fitted)):
            self.outcomes[keys[idx]] = outcome
            stored.save(idx, outcome)
            folds[idx] = done = winners[idx].finish(outcome, None)
            if is_family:
                context.progress.advance()
            else:
                context.progress.finish_fold(idx, done.test_scores, done.fold.params)
        return [folds[idx] for idx in range(len(splits))]

    def final_folds(self, final: Winner) -> list[OuterFoldResult] | None:
        """Return the final winner's responses on each outer test set.

        The result is None if it cannot be fitted on every outer training set.
        """
        assert final.params is not None
        keys = [
            (split, params_key(final.params)) for split in self.context.splits.outer
        ]
        missing = [key for key in dict.fromkeys(keys) if key not in self.outcomes]
        scorers = replace(
            self.context.outer_scorers, error_score=np.nan, return_train_score=False
        )
        tasks = [
            Attempt(replace(self._task(final, split, False), scorers=scorers))
            for split, _ in missing
        ]
        for position, outcome in self.context.workers.run(tasks):
            if outcome is not None:
                self.outcomes[missing[position]] = outcome
        if not all(key in self.outcomes for key in keys):
            return None
        folds = (self.outcomes[key].fold for key in keys)
        return [
            OuterFoldResult(classes=f.classes, responses=f.responses) for f in folds
        ]

    def _task(self, winner: Winner, split: Split, keep_fitted: bool) -> OuterFoldTask:
        context, is_opaque = self.context, winner.params is None
        # An opaque search can pick any of its kinds, and earlier steps get X first.
        is_known = not (is_opaque or context.earlier)
        kinds = [winner.model] if is_known else context.whole_info.kinds
        return OuterFoldTask(
            winner.model,
            split,
            winner.route,
            any(map(is_pairwise, kinds)),
            context.outer_scorers,
            keep_fitted,
            is_opaque,
            context.earlier,
        )
