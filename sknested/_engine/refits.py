"""Fitting winners on the outer training sets, or restoring finished outer folds."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from sklearn.base import BaseEstimator

from .._checkpoint.store import is_plain
from .._composites.inputs import is_pairwise
from .._model_selection.indices import Split
from .._results.result import OuterFoldResult
from .._utils.estimators import listed_values, parameter_spaces
from .._utils.typing import Params
from .candidates import params_key
from .context import FitContext
from .outer_fold import Attempt, FoldOutcome, OuterFoldTask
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


class StoredFolds:
    """The checkpoint's entries for some tasks. It is empty unless they are opaque."""

    def __init__(self, tasks: Sequence[OuterFoldTask], context: FitContext) -> None:
        self.context, self.keys = context, []
        if context.checkpoint is None or not any(task.is_opaque for task in tasks):
            return
        scoring = context.outer_scorers.checkpoint_identity
        self.keys = [
            context.checkpoint.fold_key(
                scoring,
                task.split,
                *_identity(task, context),
            )
            for task in tasks
            if task.split is not None
        ]

    def load(self) -> dict[int, FoldOutcome]:
        """Return the stored outcomes by task index, and repeat their leak warnings."""
        checkpoint = self.context.checkpoint
        stored = checkpoint.load(self.keys) if checkpoint else {}
        outcomes = {}
        for task_idx, key in enumerate(self.keys):
            if key in stored and self._is_sound(
                outcome := FoldOutcome.from_stored(stored[key])
            ):
                leaks = stored[key].get("leaks", ())
                self.context.log.add_leaks(
                    leaks, stored[key].get("invalidating", leaks)
                )
                outcomes[task_idx] = outcome
        return outcomes

    def save(self, task_idx: int, outcome: FoldOutcome) -> None:
        """Store a task's outcome, unless a failure that may pass has shaped it."""
        if self.context.checkpoint and self.keys and self._is_sound(outcome):
            entry = outcome.to_stored() | {
                "leaks": self.context.workers.leaks,
                "invalidating": self.context.log.leaks,
            }
            self.context.checkpoint.save({self.keys[task_idx]: entry})

    def _is_sound(self, outcome: FoldOutcome) -> bool:
        """Tell whether no outer score failed, and no inner score is the error score."""
        error_score = getattr(self.context.search, "error_score", np.nan)
        for name, column in outcome.fold.tried.items():
            if str(name).startswith(("split", "mean_test_")) and "_test_" in name:
                scores = np.asarray(column, dtype=float)
                if np.isnan(scores).any() or error_score in scores.tolist():
                    return False
        return not outcome.failures


def _identity(task: OuterFoldTask, context: FitContext) -> tuple[BaseEstimator, Params]:
    """Return what a task fits, and its metadata, as the checkpoint keys them."""
    route = context.route_identity(task.fit_route)
    if task.earlier is None:
        return task.estimator, route
    own = {"earlier steps": [step.params for step in task.earlier.steps]}
    return task.earlier.around(task.estimator), route | own


def check_can_store(context: FitContext) -> None:
    """Raise if the folds of a search that runs its own ``fit`` are no plain data."""
    axes = [
        axis for space in parameter_spaces(context.search) for axis in space.values()
    ]
    listed = [listed_values(getattr(axis, "choices", axis)) for axis in axes]
    if context.options.return_estimator:
        cause = "return_estimator=True asks for its fitted objects"
    elif not all(isinstance(v, range) or is_plain(list(v)) for v in listed):
        cause = "its parameter values include objects"
    else:
        return
    raise ValueError(
        f"This search could not resume from the checkpoint: "
        f"{type(context.search).__name__} runs through its own fit, and {cause}, while "
        "a checkpoint holds plain data only. Pass checkpoint=None, or use a grid, "
        "randomized or halving search, which can always resume."
    )
