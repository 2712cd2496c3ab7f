"""Fitting winners on the outer training sets, or restoring finished outer folds."""

from collections.abc import Hashable, Iterator, Sequence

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
        context.progress.extend(len(splits) if is_family else 0)
        if not context.info.is_driven:
            outcomes = _run_or_restore(tasks, context)
        else:
            outcomes = self._run_once(tasks, winners)
        folds = {}
        for idx, outcome in outcomes:
            folds[idx] = done = winners[idx].outer_fold(outcome)
            if is_family:
                context.progress.advance()
            else:
                context.progress.finish_fold(idx, done.test_scores, done.fold.params)
        return [folds[idx] for idx in range(len(splits))]

    def final_folds(self, final: Winner) -> list[OuterFoldResult] | None:
        """Return the final winner's responses on each outer test set.

        The result is None if it cannot be fitted on every outer training set.
        """
        splits = self.context.splits.outer
        tasks = [Attempt(self._task(final, split, False)) for split in splits]
        outcomes = dict(self._run_once(tasks, [final] * len(splits)))
        if len(outcomes) < len(splits):
            return None
        folds = (outcomes[idx].fold for idx in range(len(splits)))
        return [
            OuterFoldResult(classes=f.classes, responses=f.responses) for f in folds
        ]

    def _run_once(
        self, tasks: Sequence[OuterFoldTask | Attempt], winners: Sequence[Winner]
    ) -> Iterator[tuple[int, FoldOutcome]]:
        """Yield each outer fold's index and outcome, unless its `Attempt` fails."""
        params = (params_key(winner.inner.params) for winner in winners)
        keys = list(zip(self.context.splits.outer, params))
        missing = [idx for idx, key in enumerate(keys) if key not in self.outcomes]
        for idx, key in enumerate(keys):
            if key in self.outcomes:
                yield idx, self.outcomes[key]
        for position, new in self.context.workers.run([tasks[i] for i in missing]):
            if new is not None:
                self.outcomes[keys[missing[position]]] = new
                yield missing[position], new

    def _task(self, winner: Winner, split: Split, keep_fitted: bool) -> OuterFoldTask:
        context = self.context
        # An opaque search can pick any of its kinds, and earlier steps get X first.
        is_known = not (winner.is_opaque or context.earlier)
        kinds = [winner.model] if is_known else context.whole_info.kinds
        return OuterFoldTask(
            winner.model,
            split,
            winner.route,
            any(map(is_pairwise, kinds)),
            context.outer_scorers,
            keep_fitted,
            winner.is_opaque,
            context.earlier,
        )


def _run_or_restore(
    tasks: Sequence[OuterFoldTask], context: FitContext
) -> Iterator[tuple[int, FoldOutcome]]:
    """Yield each opaque task's index and outcome, which a checkpoint keeps whole."""
    if (checkpoint := context.checkpoint) is None:
        yield from context.workers.run(tasks)
        return
    scoring = context.outer_scorers.checkpoint_identity
    keys = [
        checkpoint.fold_key(scoring, split, *_identity(task, context))
        for task, split in zip(tasks, context.splits.outer)
    ]
    stored, missing = checkpoint.load(keys), []
    for idx, entry in enumerate(map(stored.get, keys)):
        if entry and _is_sound(outcome := FoldOutcome.from_stored(entry), context):
            leaks = entry.get("leaks", ())
            context.log.add_leaks(leaks, entry.get("invalidating", leaks))
            context.progress.skip(1)
            yield idx, outcome
        else:
            missing.append(idx)
    for position, outcome in context.workers.run([tasks[idx] for idx in missing]):
        if _is_sound(outcome, context):
            leaks = {"leaks": context.workers.leaks, "invalidating": context.log.leaks}
            checkpoint.save({keys[missing[position]]: outcome.to_stored() | leaks})
        yield missing[position], outcome


def _is_sound(outcome: FoldOutcome, context: FitContext) -> bool:
    """Tell whether no failure, which may pass, has shaped an outer or inner score."""
    error_score = getattr(context.search, "error_score", np.nan)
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
