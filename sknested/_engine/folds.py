"""Fitting one outer fold's model, or the final one, and scoring it."""

import warnings
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone

from .._diagnostics.used_features import selected_features
from .._model_selection.indices import Split
from .._scoring.evaluation_set import EvaluationSet
from .._utils.data import DataSubset
from .._utils.estimators import clone_with_params, is_search, may_overwrite_input
from .._utils.indexing import copy_data
from .._utils.metadata_routing import ParamMapping, select_params
from .candidates import Candidate
from .cell import Cell, Part, transformed
from .study import Study

RESPONSE_METHODS = ("predict", "predict_proba", "decision_function")


@dataclass
class FoldResult:
    """What is kept of an outer fold. All but `fitted` is plain data.

    `used` and `terms` are the fields of the model's `Selection`; `is_traced` is
    False if it could not be told. `all_rounds` is set if `inner_results` holds
    only a search's last round.
    """

    fit_time: float = 0.0
    score_time: float = 0.0
    test_scores: dict[str | None, float] = field(default_factory=dict)
    train_scores: dict[str | None, float] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    classes: Any = None
    responses: dict[str, Any] = field(default_factory=dict)
    used: np.ndarray | None = None
    terms: list[str] | None = None
    is_traced: bool = False
    params: dict[str, Any] = field(default_factory=dict)
    inner_score: float = np.nan
    inner_key: str | None = None
    inner_results: dict[str, Any] = field(default_factory=dict)
    all_rounds: dict[str, Any] | None = None
    fitted: Any = None

    @property
    def tried(self) -> dict[str, Any]:
        """The results of every candidate, in the layout of ``cv_results_``."""
        return self.all_rounds or self.inner_results

    def describe_search(self, search: Any) -> None:
        """Read the winner and its inner score off a search that fitted itself."""
        if not hasattr(search, "best_params_"):
            return
        self.params = search.best_params_
        self.inner_results = results = dict(getattr(search, "cv_results_", {}))
        self.all_rounds = getattr(search, "all_cv_results_", None)
        refit = getattr(search, "refit", None)
        chosen = f"mean_test_{getattr(refit, 'metric', refit)}"
        columns = [key for key in results if str(key).startswith("mean_test_")]
        self.inner_key = chosen if chosen in columns else next(iter(columns), None)
        if hasattr(search, "best_score_"):
            self.inner_score = float(search.best_score_)
        elif self.inner_key and hasattr(search, "best_index_"):
            self.inner_score = float(results[self.inner_key][search.best_index_])

    def keep_for_report(self, model: Any, cell: Cell) -> None:
        """Keep held-out responses and used features; this never fails a fit."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for method in RESPONSE_METHODS:
                try:
                    response = cell.respond(method)
                    self.classes = getattr(cell.final, "classes_", None)
                    is_list = isinstance(response, list) and method == "predict_proba"
                    self.responses[method] = response if is_list else _dense(response)
                except Exception:
                    continue
            try:
                self.used, self.terms = selected_features(model)
            except Exception:
                return
            self.is_traced = True


def _dense(response: Any) -> np.ndarray:
    # A copy, since a view could keep the rows of X alive.
    return np.array(response.toarray() if hasattr(response, "toarray") else response)


@dataclass(frozen=True)
class FoldTask:
    """Fit `estimator` in the plain way on a split, or on all rows if it is None.

    `candidate` is set if the estimator is a winner that the engine picked.
    """

    estimator: Any
    split: Split | None
    fit_route: ParamMapping
    is_pairwise: bool
    keep_fitted: bool
    candidate: Candidate | None = None

    def run(self, study: Study) -> FoldResult:
        """Fit and score. A failed fit raises, whatever ``error_score`` is."""
        rows = None if self.split is None else self.split.train.positions()
        columns = rows if self.is_pairwise else None
        start = perf_counter()
        fitted = self._fit(clone(self.estimator), study, rows, columns)
        result = FoldResult(fitted=fitted if self.keep_fitted else None)
        model = fitted
        if self.candidate is None and not hasattr(fitted, "best_params_"):
            if is_search(fitted) and self.split is not None:
                raise ValueError(
                    f"{type(fitted).__name__} has no best_params_ once fitted, so it "
                    "has no winner to score. Give it a refit rule."
                )
        elif self.candidate is None:
            result.describe_search(fitted)
            if not np.isfinite(getattr(fitted, "best_score_", 0)):
                raise ValueError(
                    f"No candidate of {type(fitted).__name__} has a finite inner "
                    "score, so its winner is arbitrary. Use larger inner folds, or a "
                    "metric that is defined on each of them."
                )
            if self.split is not None:
                model = self._winner_of(fitted, study, rows, columns)
        result.fit_time = perf_counter() - start
        if self.split is not None and rows is not None:
            assert study.outer is not None
            start = perf_counter()
            cell = self._cell(
                model, study, study.data.batch(self.split.test.positions(), columns)
            )
            result.test_scores, failures = cell.scores(study.outer)
            result.score_time = perf_counter() - start
            if study.outer.train_scores:
                on_train = self._cell(model, study, study.data.batch(rows, columns))
                result.train_scores, train_failures = on_train.scores(study.outer)
                failures += train_failures
            result.failures = [failure.text for failure in failures]
            result.keep_for_report(model, cell)
        return result

    def _fit(self, estimator: Any, study: Study, rows: Any, columns: Any) -> Any:
        if rows is not None:
            train = study.data.batch(rows, columns, deep=self._overwrites())
        elif self._overwrites():
            train = study.data.protected(study.data.whole())
        else:
            train = study.data.whole()
        data = (train.X,) if train.y is None else (train.X, train.y)
        estimator.fit(*data, **select_params(self.fit_route, train.params))
        return estimator

    def _overwrites(self) -> bool:
        if self.candidate is None:
            return may_overwrite_input(self.estimator)
        return any(link.overwrites for link in self.candidate.links)

    def _winner_of(self, search: Any, study: Study, rows: Any, columns: Any) -> Any:
        """Return the fitted winner of a search that ran through its own ``fit``."""
        if hasattr(search, "best_estimator_"):
            return search.best_estimator_
        if getattr(search, "refit", True) or not hasattr(search, "estimator"):
            return search
        route = {k: name for k, name in self.fit_route.items() if k != "groups"}
        winner = clone_with_params(search.estimator, search.best_params_)
        return FoldTask(winner, None, route, False, True)._fit(
            winner, study, rows, columns
        )

    def _cell(self, model: Any, study: Study, batch: DataSubset) -> Cell:
        part = Part(batch.X, copy_data(batch.X), EvaluationSet(batch.y, batch.params))
        if self.candidate is None:
            return Cell(model, lambda: model, part, None, True, study.share_work, False)
        *steps, final = self.candidate.disassemble(model)
        for step, link in zip(steps, self.candidate.links):
            part = transformed(part, step, link)
        return Cell(
            final,
            lambda: model,
            part,
            self.candidate.default_route,
            overwrites=self.candidate.links[-1].overwrites,
            shortcuts=study.share_work,
            in_pipeline=self.candidate.is_unpacked,
        )
