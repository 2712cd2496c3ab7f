"""The engine's entry point."""

from contextlib import ExitStack
from typing import Any, NamedTuple

from .._checkpoint.checkpoint import Checkpoint
from .._utils.data import Dataset
from .._utils.estimators import is_nested_search
from .._utils.fixes import can_drive
from .._utils.parallel import Workers
from .._utils.progress import Progress
from .._utils.warning_log import WarningLog
from .design import Design, Settings
from .driven import DrivenSearches
from .failures import warn_of_outer_failures
from .folds import FoldResult
from .own_fit import run_own_fits


class Outcome(NamedTuple):
    """The fitted search on all rows, one result per outer fold, and their design."""

    search: Any
    folds: list[FoldResult]
    design: Design


def run_searches(
    search: Any,
    data: Dataset,
    settings: Settings,
    notes: WarningLog,
    folder: Any = None,
) -> Outcome:
    """Fit an unfitted search in every outer fold and on all rows.

    `search` is left as it is. `folder` is where to keep a checkpoint.
    """
    with ExitStack() as stack:
        checkpoint = None
        if folder is not None:
            checkpoint = stack.enter_context(Checkpoint(folder, data, notes.warn))
        design = Design(search, data, settings, checkpoint, notes)
        n_jobs = settings.n_jobs
        if n_jobs is None and design.is_driven:
            n_jobs = search.n_jobs
        workers = stack.enter_context(
            Workers(design.study, notes, n_jobs, settings.pre_dispatch)
        )
        title = "NestedSearchCV" if settings.is_nested else type(search).__name__
        progress = stack.enter_context(
            Progress(title, "fits", settings.verbose, settings.on_progress)
        )
        if design.is_driven:
            fitted, folds = DrivenSearches(design, workers, progress).run()
        else:
            fitted, folds = run_own_fits(design, workers, progress)
    warn_of_outer_failures(folds, design)
    return Outcome(fitted, folds, design)


def fit_search(search: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
    """Return a search fitted on all rows, with shared work if the engine knows it.

    A nested search, which runs the engine itself, is fitted in place.
    """
    if is_nested_search(search):
        search.fit(X, y, **params)
        return search
    settings = Settings()
    if can_drive(search):
        settings = Settings(verbose=search.verbose, pre_dispatch=search.pre_dispatch)
    return run_searches(
        search, Dataset.checked(X, y, params), settings, WarningLog()
    ).search
