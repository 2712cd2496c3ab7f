"""Keeping outer folds in a checkpoint, for searches that run their own ``fit``."""

from collections.abc import Sequence

import numpy as np

from .._checkpoint.codec import is_plain
from .._utils.estimators import listed_values, parameter_spaces
from .context import FitContext
from .outer_fold import FoldOutcome, OuterFoldTask


class StoredFolds:
    """The checkpoint's entries for some tasks. It is empty if they cannot be stored."""

    def __init__(self, tasks: Sequence[OuterFoldTask], context: FitContext) -> None:
        self.context, self.keys = context, []
        if context.checkpoint is None or not any(task.is_opaque for task in tasks):
            return
        if obstacle := _obstacle(context):
            context.log.warn(
                "This search cannot resume from the checkpoint: "
                f"{type(context.search).__name__} runs through its own fit, and "
                f"{obstacle}, while a checkpoint holds plain data only. A grid, "
                "randomized or halving search can always resume."
            )
            return
        scoring = context.outer_scorers.checkpoint_identity
        self.keys = [
            context.checkpoint.fold_key(
                scoring,
                task.split,
                task.estimator,
                context.route_identity(task.fit_route),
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
                self.context.log.add_leaks(stored[key].get("leaks", ()))
                outcomes[task_idx] = outcome
        return outcomes

    def save(self, task_idx: int, outcome: FoldOutcome) -> None:
        """Store a task's outcome, unless a failure that may pass has shaped it."""
        if self.context.checkpoint and self.keys and self._is_sound(outcome):
            entry = outcome.to_stored() | {"leaks": self.context.workers.leaks}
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


def _obstacle(context: FitContext) -> str | None:
    if context.options.return_estimator:
        return "return_estimator=True asks for its fitted objects"
    axes = [
        axis for space in parameter_spaces(context.search) for axis in space.values()
    ]
    listed = [listed_values(getattr(axis, "choices", axis)) for axis in axes]
    if all(isinstance(values, range) or is_plain(list(values)) for values in listed):
        return None
    return "its parameter values include objects"
