"""Running any other search, or a plain estimator, through its own ``fit``."""

import copy
import inspect
from dataclasses import asdict
from functools import partial
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from .._checkpoint.codec import is_plain
from .._model_selection.indices import Split
from .._model_selection.split import takes_keyword
from .._utils.estimators import is_search, listed_values, parameter_spaces
from .._utils.metadata_routing import ParamMapping, requested_by, routing_is_on
from .._utils.parallel import Workers
from .._utils.progress import Progress
from .design import Design
from .folds import FoldResult, FoldTask
from .sheet import TEST, TRAIN
from .tuning import Tuning


def run_own_fits(
    design: Design, workers: Workers, progress: Progress
) -> tuple[Any, list[FoldResult]]:
    """Return the fitted search on all rows, and the outer folds."""
    n_folds, is_tuned = len(design.outer_splits), is_search(design.search)
    splits = design.searched_rows[: n_folds + bool(is_tuned or design.settings.refit)]
    tasks = [_task(design, split) for split in splits]
    keys = _checkpoint_keys(design, tasks[:n_folds])
    stored = design.checkpoint.load(keys) if design.checkpoint else {}
    results = {}
    for place, key in enumerate(keys):
        if key in stored:
            design.notes.add_leaks(stored[key].pop("leaks", ()))
            results[place] = FoldResult(**stored[key])
    progress.start(len(tasks))
    progress.skip(len(results))
    places = [place for place in range(len(tasks)) if place not in results]
    for position, result in workers.run([tasks[place] for place in places]):
        place = places[position]
        results[place] = result
        if design.checkpoint and place < len(keys) and not result.failures:
            # A resumed run that fits nothing must still warn of its leaks.
            entry = asdict(result) | {"leaks": workers.leaks}
            design.checkpoint.save({keys[place]: entry})
        progress.finish_fold(place if place < n_folds else None, result)
    folds = [results[place] for place in range(n_folds)]
    final = results.get(n_folds, FoldResult())
    if is_tuned or hasattr(final.fitted, "best_params_"):
        if not design.settings.refit and getattr(final.fitted, "refit", None):
            vars(final.fitted).pop("best_estimator_", None)
            final.fitted.refit = False
        return final.fitted, folds
    return _as_search(design, folds, final), folds


def _task(design: Design, split: Split | None) -> FoldTask:
    search, settings = copy.copy(design.search), design.settings
    if design.inner is not None:
        search.cv = design.inner_cv_for(split)
    if is_search(search):
        if settings.n_jobs is not None and hasattr(search, "n_jobs"):
            search.n_jobs = 1
        rule = getattr(search, "refit", None)
        if split is None and not settings.refit and rule is True:
            search.refit = False
        has_several = isinstance(getattr(search, "scoring", None), list | tuple | dict)
        if split is not None and has_several and rule is False:
            search.refit = next(iter(search.scoring))
    keep = split is None or settings.return_estimator
    return FoldTask(
        clone(search), split, _fit_route(search, design), design.is_pairwise, keep
    )


def _fit_route(search: Any, design: Design) -> ParamMapping:
    params = design.data.params
    names_groups = "groups" in inspect.signature(search.fit).parameters
    if routing_is_on():
        route = requested_by(search, "fit", params)
        wants_groups = names_groups
    else:
        route = {name: name for name in params if name != "groups"}
        splits_rows = is_search(search) or getattr(search, "_ends_in_search", False)
        wants_groups = names_groups or (
            splits_rows and takes_keyword(search.fit, "groups")
        )
    if wants_groups and params.get("groups") is not None:
        route["groups"] = "groups"
    return route


def _checkpoint_keys(design: Design, tasks: list[FoldTask]) -> list[bytes]:
    """Return one key per outer fold, or none if folds cannot be stored."""
    if design.checkpoint is None:
        return []
    values = [
        value
        for space in parameter_spaces(design.search)
        for axis in space.values()
        for value in listed_values(getattr(axis, "choices", axis))
    ]
    if design.settings.return_estimator:
        obstacle = "return_estimator=True asks for its fitted objects"
    elif not is_plain(values):
        obstacle = "its parameter values include objects"
    else:
        assert design.study.outer is not None
        key = partial(design.checkpoint.fold_key, design.study.outer.identity)
        return [key(task.split, task.estimator, task.fit_route) for task in tasks]
    design.notes.warn(
        "This search cannot resume from the checkpoint: "
        f"{type(design.search).__name__} runs through its own fit, and {obstacle}, "
        "while a checkpoint holds plain data only. A grid, randomized or halving "
        "search can always resume."
    )
    return []


def _as_search(design: Design, folds: list[FoldResult], final: FoldResult) -> Any:
    """Present a plain estimator as a grid search over its one candidate."""
    judge, settings = design.study.outer, design.settings
    assert judge is not None
    search = GridSearchCV(
        design.search,
        {},
        scoring=settings.scoring,
        refit=settings.refit,
        error_score=settings.error_score,
        return_train_score=settings.return_train_score,
    )
    tuning = Tuning(search, judge, design.outer_splits, design.data.n_rows, None, None)
    round_ = tuning.next_round()
    assert round_ is not None
    for column, fold in enumerate(folds):
        round_.sheet.fit_time[0, column] = fold.fit_time
        round_.sheet.score_time[0, column] = fold.score_time
        for side, scores in ((TEST, fold.test_scores), (TRAIN, fold.train_scores)):
            for name, score in scores.items():
                round_.sheet.metric(name)[0, column, side] = score
    tuning.close_round()
    return tuning.fitted_search(0, final.fitted, final.fit_time, design.outer.cv)
