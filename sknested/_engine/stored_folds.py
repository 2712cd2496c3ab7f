"""Keeping outer folds in a checkpoint, for searches that run their own ``fit``."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator

from .._checkpoint.codec import is_plain
from .._utils.estimators import listed_values, parameter_spaces
from .._utils.typing import Params
from .context import FitContext
from .outer_fold import FoldOutcome, OuterFoldTask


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
