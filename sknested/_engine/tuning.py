"""One inner search: asking it for candidates, and making it a fitted search."""

import copy
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from .._model_selection.indices import PackedIndices, Split
from .._utils.fixes import (
    HALVING_SEARCHES,
    drive_search,
    format_results,
    result_attributes,
    select_best_index,
)
from .sheet import TEST, TRAIN, Sheet
from .study import Judge


@dataclass
class Round:
    """Candidates that a search wants scored before it proposes any others."""

    params: list[dict[str, Any]]
    splits: list[Split]
    more_results: dict[str, list]
    sheet: Sheet
    results: dict[str, Any] | None = None


class _DrawnSplits:
    """A splitter that replays splits, as positions in the full data."""

    def __init__(self, splits: list[Split]) -> None:
        self.splits = splits

    def split(self, X: Any = None, y: Any = None) -> Iterator[tuple[np.ndarray, ...]]:
        for split in self.splits:
            yield split.train.positions(), split.test.positions()

    def get_n_splits(self, X: Any = None, y: Any = None) -> int:
        return len(self.splits)


class _ScoresNeeded(Exception):
    """Leaves a search's loop at the first round that has no scores yet."""


class Tuning:
    """Drives one search on one set of rows.

    A halving search proposes each round from the scores of the last, inside one
    call. To let all folds advance together, that call is replayed from the
    start for each round, with the same random state and the known scores.
    """

    def __init__(
        self,
        search: Any,
        judge: Judge,
        splits: list[Split],
        n_rows: int,
        y: Any,
        seed: int | None,
    ) -> None:
        self.template, self.judge, self.seed = search, judge, seed
        self.cv, self.n_rows, self.y = _DrawnSplits(splits), n_rows, y
        self.rounds: list[Round] = []
        self.search: Any = None

    @property
    def is_halving(self) -> bool:
        """Whether there can be more than one round."""
        return type(self.template) in HALVING_SEARCHES

    def next_round(self) -> Round | None:
        """Return the next round to score, or None if the search is over."""
        if self.rounds and not self.is_halving:
            return None
        known = iter(list(self.rounds))

        def evaluate(
            params: Any, cv: Any = None, more_results: Any = None, **_: Any
        ) -> dict:
            params = list(params)
            splits = self.cv.splits
            if cv is not None and cv is not self.cv:
                # Drawn on every replay, since the draws advance the random state.
                splits = [
                    Split(*map(PackedIndices.of, pair)) for pair in cv.split(None, None)
                ]
            round_ = next(known, None)
            if round_ is not None:
                assert round_.results is not None
                return round_.results
            if not params:
                raise ValueError(
                    "No fits were performed, because the grid is empty. Give at "
                    "least one candidate, or leave out param_grid to cross-validate "
                    "the estimator as it is."
                )
            sheet = Sheet(len(params), len(splits), self.judge.error_score)
            self.rounds.append(Round(params, splits, more_results or {}, sheet))
            raise _ScoresNeeded

        self.search = copy.copy(self.template)
        if self.is_halving:
            self.search.verbose = 0
        if self.seed is not None:
            self.search.random_state = np.random.RandomState(self.seed)
        elif hasattr(self.search, "random_state"):
            self.search.random_state = copy.deepcopy(self.search.random_state)
        try:
            drive_search(self.search, evaluate, self.cv, self.n_rows, self.y)
        except _ScoresNeeded:
            return self.rounds[-1]
        return None

    @property
    def metric_names(self) -> list[str | None]:
        """The inner metrics; a callable's are known only once it has answered."""
        declared = [metric.name for metric in self.judge.scoring.metrics]
        found = [name for round_ in self.rounds for name in round_.sheet.scores]
        return list(dict.fromkeys(found)) if declared == [None] and found else declared

    def close_round(self) -> None:
        """Compute ``cv_results_`` for all rounds so far."""
        names, cells = self.metric_names, []
        more_results = defaultdict(list)
        for round_ in self.rounds:
            sheet = round_.sheet
            columns: dict[str, list] = {
                "fit_time": sheet.fit_time.ravel().tolist(),
                "score_time": sheet.score_time.ravel().tolist(),
            }
            for key, side in (("test_scores", TEST), ("train_scores", TRAIN)):
                scores = [sheet.metric(n)[..., side].ravel().tolist() for n in names]
                by_name = (
                    [dict(zip(names, cell)) for cell in zip(*scores)]
                    if names != [None]
                    else None
                )
                columns[key] = by_name or scores[0]
            cells += [dict(zip(columns, cell)) for cell in zip(*columns.values())]
            for key, values in round_.more_results.items():
                more_results[key].extend(values)
        params = [candidate for round_ in self.rounds for candidate in round_.params]
        with warnings.catch_warnings(), np.errstate(invalid="ignore"):
            # Told once for all folds, not once for each.
            warnings.filterwarnings("ignore", "One or more of the")
            self.rounds[-1].results = format_results(
                self.search, params, len(self.cv.splits), cells, more_results
            )

    @property
    def results(self) -> dict[str, Any]:
        """The table of all rounds so far."""
        assert self.rounds[-1].results is not None
        return self.rounds[-1].results

    @property
    def deciding_metric(self) -> str:
        """The suffix, in `results`, of the metric that picks the winner."""
        return deciding_metric(self.template.refit, self.metric_names)

    def pick_winner(self) -> int:
        """Apply the search's rule, and return the winner's row in `results`."""
        refit = self.template.refit
        rule = refit if callable(refit) else True
        return select_best_index(self.search, rule, self.deciding_metric, self.results)

    def fitted_search(self, winner: int, model: Any, refit_time: float, cv: Any) -> Any:
        """Return the search as its own ``fit`` would have left it.

        `model` is the refitted winner, or None for a search that keeps none.
        """
        search, template = self.search, self.template
        own_parameters = {
            "estimator": clone(template.estimator),
            "cv": copy.deepcopy(cv),
        }
        for name in ("verbose", "random_state"):
            if hasattr(template, name):
                own_parameters[name] = copy.deepcopy(getattr(template, name))
        vars(search).update(own_parameters)
        vars(search).update(result_attributes(search, self.results, winner))
        search.scorer_ = self.judge.scoring.scorers
        search.multimetric_ = self.metric_names != [None]
        if template.refit or model is not None or not search.multimetric_:
            search.best_params_ = self.results["params"][winner]
            if self.is_halving or not callable(template.refit):
                means = self.results[f"mean_test_{self.deciding_metric}"]
                search.best_score_ = means[winner]
        else:
            del search.best_index_
        if model is None:
            search.refit = False
            return search
        if not callable(template.refit):
            search.refit = (
                self.deciding_metric if search.multimetric_ else template.refit or True
            )
        search.best_estimator_, search.refit_time_ = model, refit_time
        if hasattr(model, "feature_names_in_"):
            search.feature_names_in_ = model.feature_names_in_
        return search


def deciding_metric(refit: Any, names: list[str | None]) -> str:
    """Return the metric that a ``refit`` argument selects, by default the first."""
    if names == [None]:
        return "score"
    chosen = getattr(refit, "metric", None) if callable(refit) else refit
    if not isinstance(chosen, str):
        return str(names[0])
    if chosen not in names:
        raise ValueError(
            f"With several metrics, refit must name one of {names}, or be a "
            f"callable, True (the first metric) or False, but it names {chosen!r}."
        )
    return chosen
