"""Everything that is decided, and checked, before the first fit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from .._checkpoint.checkpoint import Checkpoint
from .._leakage.validation_sets import warn_if_validating_on_training_rows
from .._model_selection.indices import Split
from .._model_selection.split import CVLevel, has_class_labels
from .._model_selection.split_checks import (
    check_groups,
    check_rows,
    check_time_order,
    describe_missing_classes,
)
from .._scoring.scorers import Scorers
from .._utils.data import Dataset
from .._utils.estimators import (
    is_pairwise,
    is_search,
    kinds_of_candidate,
    last_step,
    representative,
    searched_estimator,
    tags_of,
)
from .._utils.fixes import can_drive, validate_parameters
from .._utils.metadata_routing import ParamMapping, requested_by, routing_is_on
from .._utils.warning_log import WarningLog
from .study import Judge, Study


@dataclass(frozen=True)
class Settings:
    """The arguments of a nested search that its inner search does not hold.

    Without `is_nested` there are no outer folds, only the search on all rows.
    """

    is_nested: bool = False
    outer_cv: Any = None
    scoring: Any = None
    error_score: Any = np.nan
    return_train_score: bool = False
    return_estimator: bool = False
    refit: Any = True
    share_work: bool = True
    n_jobs: int | None = None
    pre_dispatch: int | str = "2*n_jobs"
    verbose: int = 0
    on_progress: Callable[[float], None] | None = None


class Design:
    """The splits, scorers and routes for fitting `search` on some data.

    `inner_splits` has one entry per outer fold, and a last one for all rows. It
    is empty if the search has no ``cv`` that can be read.
    """

    def __init__(
        self,
        search: Any,
        data: Dataset,
        settings: Settings,
        checkpoint: Checkpoint | None,
        notes: WarningLog,
    ) -> None:
        self.data, self.settings = data, settings
        self.checkpoint, self.notes = checkpoint, notes
        self.is_driven = can_drive(search)
        if self.is_driven:
            validate_parameters(search)
        self.search = search
        self.estimator = representative(search)
        kinds = kinds_of_candidate(search)
        self.is_pairwise = any(map(is_pairwise, kinds))
        is_classifier = all(tags_of(k).estimator_type == "classifier" for k in kinds)
        self.is_stratified = (
            is_classifier or tags_of(self.estimator).estimator_type == "classifier"
        ) and has_class_labels(data.y)
        if data.y is None and all(
            tags_of(last_step(k)).target_tags.required for k in kinds
        ):
            raise ValueError(
                f"{type(last_step(kinds[0])).__name__} requires y to be passed, but "
                "the target y is None."
            )
        with notes.collecting_leaks():
            self._draw_splits()
            self._check_splits()
            warn_if_validating_on_training_rows(data.X, data.params)
        self.study = self._resolve_scoring()

    def _draw_splits(self) -> None:
        search, data, outer_cv = self.search, self.data, self.settings.outer_cv
        cv = getattr(search, "cv", "absent") if is_search(search) else "absent"
        is_readable = not isinstance(cv, str) and (
            cv is None or isinstance(cv, Integral | Iterable) or hasattr(cv, "split")
        )
        resolve = partial(CVLevel.resolve, data=data, stratify=self.is_stratified)
        self.inner = resolve("inner", "cv", cv) if is_readable else None
        self.outer_splits: list[Split] = []
        if self.settings.is_nested:
            if outer_cv is None and self.inner is None:
                outer_cv = _cv_of_final_search(search)
            if outer_cv is None and self.inner is not None:
                self.outer = CVLevel("outer", "cv (or in an outer_cv)", self.inner.cv)
            else:
                self.outer = resolve("outer", "outer_cv", outer_cv)
            self.outer_splits = self._draw(self.outer, None)
            check_rows(self.outer_splits, [], data.n_rows)
        self.inner_splits: list[list[Split]] = []
        if self.inner is not None:
            self.inner_splits = [self._draw(self.inner, s) for s in self.searched_rows]

    @property
    def searched_rows(self) -> list[Split | None]:
        """The split that each search runs within; None for the one on all rows."""
        return [*self.outer_splits, None]

    def _draw(self, level: CVLevel, within: Split | None) -> list[Split]:
        rows = None if within is None else within.train.positions()
        draw = partial(level.draw, self.data, rows, self.is_pairwise)
        if self.checkpoint is None or level.is_fixed:
            return draw()
        return self.checkpoint.same_splits(draw, (level.name, level.cv), within)

    def _check_splits(self) -> None:
        inner = list(dict.fromkeys(s for splits in self.inner_splits for s in splits))
        levels = {"outer": self.outer_splits, "inner": inner}
        check_rows([], inner, self.data.n_rows)
        groups = self.data.params.get("groups")
        if groups is not None and np.size(groups) == self.data.n_rows:
            check_groups(levels, groups)
        settings = self.search.get_params().values()
        check_time_order(self.outer_splits, [self.inner and self.inner.cv, *settings])
        if self.is_stratified and (
            text := describe_missing_classes(levels, self.data.y)
        ):
            self.notes.warn(text)

    def _resolve_scoring(self) -> Study:
        search, settings, params = self.search, self.settings, self.data.params
        own_scoring = getattr(search, "scoring", None) if is_search(search) else None
        inner = outer = None
        if self.is_driven:
            scoring = Scorers.resolve(own_scoring, self.estimator)
            scoring.route(params)
            inner = Judge(scoring, search.error_score, search.return_train_score)
        if settings.is_nested:
            if inner is None or settings.scoring is not None:
                chosen = own_scoring if settings.scoring is None else settings.scoring
                scoring = Scorers.resolve(chosen, self.estimator)
                scoring.route(params)
            outer = Judge(scoring, settings.error_score, settings.return_train_score)
        by_step = [name for name in params if name.endswith("__sample_weight")]
        if by_step and "sample_weight" not in params and not routing_is_on():
            self.notes.warn(
                f"{by_step[0]} weights the fits, but the scores are unweighted. To "
                "weight both, call sklearn.set_config(enable_metadata_routing=True), "
                "request sample_weight with set_fit_request and set_score_request, "
                "and pass sample_weight= to fit."
            )
        return Study(self.data, inner, outer, settings.share_work)

    @property
    def fit_route(self) -> ParamMapping:
        """The metadata for the ``fit`` of the estimator that is searched."""
        params = self.data.params
        if routing_is_on():
            estimator = searched_estimator(self.search)
            route = requested_by(self.estimator, "fit", params)
            return route | requested_by(estimator, "fit", params)
        return {name: name for name in params if name != "groups"}

    def inner_cv_for(self, split: Split | None) -> Any:
        """Return the ``cv`` that makes the search split these rows as we did."""
        assert self.inner is not None
        if self.inner.is_fixed:
            if split is None:
                return self.inner.cv
            return self.inner.restricted_to(split.train.positions(), self.data.n_rows)
        given = self.search.cv
        would_differ = self.data.params.get("groups") is not None or (
            self.is_stratified
            and tags_of(searched_estimator(self.search)).estimator_type != "classifier"
        )
        return clone(self.inner.cv if would_differ else given, safe=False)


def _cv_of_final_search(model: Any) -> Any:
    """Return the ``cv`` of a search that ends a pipeline, if it can split anew."""
    final = last_step(model)
    cv = getattr(final, "cv", None) if final is not model and is_search(final) else None
    return cv if isinstance(cv, Integral) or hasattr(cv, "get_n_splits") else None
