"""Running the searches that the engine knows, all folds in one list of tasks."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._model_selection.indices import Split
from .._utils.fixes import HALVING_SEARCHES, result_attributes
from .._utils.indexing import take_rows
from .._utils.parallel import Workers
from .._utils.progress import Progress
from .book import CandidateBook
from .candidates import Candidate, Link
from .design import Design
from .failures import (
    check_finite,
    check_round,
    refuse_undefined_metric,
    warn_of_inner_failures,
)
from .folds import FoldResult, FoldTask
from .plan import Need, PlannedTask, count_model_fits, plan
from .run import ScoreResult
from .sheet import Sheet
from .tuning import Round, Tuning

# Enough tasks to even out the workers' loads.
_TASKS_PER_WORKER = 12
# Enough tasks for a steady count, and for a crash to cost little.
_TASKS_WHEN_WATCHED = 200


class _Gap(NamedTuple):
    """Cells of one sheet's column that are still to be filled."""

    sheet: Sheet
    column: int
    split: Split
    rows: Sequence[int]
    candidates: Sequence[Candidate]


class DrivenSearches:
    """One search per outer fold and one on all rows, advanced round by round."""

    def __init__(self, design: Design, workers: Workers, progress: Progress) -> None:
        assert design.study.inner is not None
        self.design, self.workers, self.progress = design, workers, progress
        self.judge, self.checkpoint = design.study.inner, design.checkpoint
        self.fit_route = design.fit_route
        defaults = [
            metric.route
            for judge in (design.study.inner, design.study.outer)
            for metric in (judge.scoring.metrics if judge else ())
            if metric.is_default
        ]
        self.book = CandidateBook(
            design.search.estimator,
            self.fit_route,
            defaults[0] if defaults else {},
            design.settings.share_work,
        )
        self.probed: set[Link] = set()
        self.declined: Counter[str] = Counter()
        self.seeds = [self._seed(split) for split in design.searched_rows]
        self.tunings = self._new_tunings()

    def run(self) -> tuple[Any, list[FoldResult]]:
        """Return the fitted search on all rows, and the outer folds."""
        refuse_undefined_metric(self.design)
        rounds = self._next_rounds(dict(enumerate(self.tunings)))
        self._check_rule(rounds[0].params)
        if self.progress.is_watched:
            self.progress.start(self._count_plain_fits())
        while rounds:
            self._score(rounds)
            for place in rounds:
                check_round(self.tunings[place], self._describe(place))
                self.tunings[place].close_round()
            rounds = self._next_rounds({place: self.tunings[place] for place in rounds})
        for place, tuning in enumerate(self.tunings):
            check_finite(tuning, self._describe(place))
        winners = [tuning.pick_winner() for tuning in self.tunings]
        warn_of_inner_failures(self.tunings, winners, self.design.notes)
        for reason, count in self.declined.items():
            self.progress.say(f"Not shared on {count} training set(s). {reason}.")
        return self._refit(winners)

    def _check_rule(self, candidates: list[dict[str, Any]]) -> None:
        rule = self.design.search.refit
        if callable(rule) and self.tunings[0].is_halving:
            self.design.notes.warn(
                "A halving search ignores a callable refit, and picks the best "
                "candidate of its last round. Use a grid or randomized search to "
                "apply the rule."
            )
        elif hasattr(rule, "check_candidates"):
            rule.check_candidates(candidates)

    def _seed(self, split: Split | None) -> int | None:
        """Fix the draws of an unseeded search that is replayed or resumed."""
        search = self.design.search
        is_repeated = self.checkpoint is not None or type(search) in HALVING_SEARCHES
        if getattr(search, "random_state", 0) is not None or not is_repeated:
            return None
        seed = int(np.random.randint(2**31 - 1))
        return self.checkpoint.same_seed(seed, split) if self.checkpoint else seed

    def _new_tunings(self) -> list[Tuning]:
        design, tunings = self.design, []
        needs_y = type(design.search) in HALVING_SEARCHES
        for split, splits, seed in zip(
            design.searched_rows, design.inner_splits, self.seeds
        ):
            n_rows, y = design.data.n_rows, design.data.y if needs_y else None
            if split is not None:
                n_rows = split.train.size
                y = take_rows(y, split.train.positions())
            tunings.append(Tuning(design.search, self.judge, splits, n_rows, y, seed))
        return tunings

    def _next_rounds(self, tunings: dict[int, Tuning]) -> dict[int, Round]:
        with self.design.notes.collecting_warnings():
            rounds = {place: tuning.next_round() for place, tuning in tunings.items()}
        return {place: round_ for place, round_ in rounds.items() if round_ is not None}

    def _count_plain_fits(self) -> int:
        tunings = self.tunings
        if tunings[0].is_halving:
            # The sizes of the rounds do not depend on the scores, so blanks will do.
            tunings = self._new_tunings()
            with self.design.notes.collecting_warnings():
                for tuning in tunings:
                    while tuning.next_round():
                        tuning.close_round()
        n_inner = sum(
            r.sheet.fit_time.size for tuning in tunings for r in tuning.rounds
        )
        return n_inner + len(self.design.outer_splits) + self._keeps_final_model

    @property
    def _keeps_final_model(self) -> bool:
        return bool(self.design.settings.refit and self.design.search.refit)

    def _describe(self, place: int) -> str:
        if place < len(self.design.outer_splits):
            return f"the inner search of outer fold {place}"
        return "the search on all rows"

    def _score(self, rounds: dict[int, Round]) -> None:
        with self.design.notes.collecting_leaks():
            candidates = {
                p: [self.book[c] for c in r.params] for p, r in rounds.items()
            }

        def gaps_in(place: int, rows: Sequence[int]) -> list[_Gap]:
            round_, wanted = rounds[place], [candidates[place][row] for row in rows]
            return [
                _Gap(round_.sheet, column, split, rows, wanted)
                for column, split in enumerate(round_.splits)
            ]

        everything = [g for p in rounds for g in gaps_in(p, range(len(candidates[p])))]
        self._fill(everything, use_paths=self.design.settings.share_work)
        doubts = [g for p, r in rounds.items() for g in gaps_in(p, r.sheet.in_doubt())]
        if n_doubts := sum(len(gap.rows) for gap in doubts):
            self.progress.say(f"Settling near ties by {n_doubts} plain fits.")
            self.progress.extend(n_doubts)
            self._fill(doubts, use_paths=False)

    def _fill(self, gaps: list[_Gap], *, use_paths: bool) -> None:
        n_plain = sum(len(gap.rows) for gap in gaps)
        if self.checkpoint is not None:
            gaps = [self._restore(gap, use_paths) for gap in gaps]
            if n_stored := n_plain - sum(len(gap.rows) for gap in gaps):
                self.progress.say(
                    f"Resuming: {n_stored} of {n_plain} scores are stored."
                )
                self.progress.skip(n_stored)
        n_workers = self.workers.count
        n_tasks = _TASKS_PER_WORKER * n_workers if n_workers > 1 else 1
        if self.checkpoint is not None or self.progress.is_watched:
            n_tasks = max(n_tasks, _TASKS_WHEN_WATCHED)
        planned = plan(
            [Need(gap.split, gap.candidates) for gap in gaps],
            share_work=self.design.settings.share_work,
            use_paths=use_paths,
            n_workers=n_workers,
            n_tasks=n_tasks,
            probed=self.probed,
        )
        if use_paths and planned and self.progress.verbose:
            n_fits = sum(count_model_fits(entry.task) for entry in planned)
            self.progress.say(f"Planned {n_fits} model fits in place of {n_plain}.")
        for position, result in self.workers.run([entry.task for entry in planned]):
            self._deliver(planned[position], result, gaps)

    def _key(self, split: Split, candidate: Candidate, use_paths: bool) -> bytes:
        assert self.checkpoint is not None
        return self.checkpoint.cell_key(
            self.judge.identity, split, candidate.model, self.fit_route, use_paths
        )

    def _restore(self, gap: _Gap, use_paths: bool) -> _Gap:
        assert self.checkpoint is not None
        keys = [self._key(gap.split, c, use_paths) for c in gap.candidates]
        stored, missing = self.checkpoint.load(keys), []
        for place, (row, key) in enumerate(zip(gap.rows, keys)):
            if key in stored:
                gap.sheet.restore(row, gap.column, stored[key])
            else:
                missing.append(place)
        if not stored:
            return gap
        return gap._replace(
            rows=[gap.rows[place] for place in missing],
            candidates=[gap.candidates[place] for place in missing],
        )

    def _deliver(
        self, planned: PlannedTask, result: ScoreResult, gaps: list[_Gap]
    ) -> None:
        task, sheet = planned.task, result.sheet
        if self.checkpoint is not None:
            records = {
                self._key(Split(task.train, test), candidate, task.use_paths): record
                for row, candidate in enumerate(task.candidates)
                for column, test in enumerate(task.tests)
                if (record := sheet.record(row, column)) is not None
            }
            self.checkpoint.save(records)
        origin = {candidate: row for row, candidate in enumerate(task.candidates)}
        for gap in (gaps[position] for position in planned.needs):
            met = [
                (r, origin[c]) for r, c in zip(gap.rows, gap.candidates) if c in origin
            ]
            if met:
                rows, origins = zip(*met)
                column = task.tests.index(gap.split.test)
                gap.sheet.copy_column(rows, gap.column, sheet, origins, column)
                self.progress.advance(len(met))
        self.declined.update(result.declined)

    def _refit(self, winners: list[int]) -> tuple[Any, list[FoldResult]]:
        design, n_folds = self.design, len(self.design.outer_splits)
        tasks = []
        for split, tuning, winner in zip(design.searched_rows, self.tunings, winners):
            best = self.book[tuning.results["params"][winner]]
            keep = split is None or design.settings.return_estimator
            tasks.append(
                FoldTask(
                    best.model, split, self.fit_route, best.is_pairwise, keep, best
                )
            )
        results = [FoldResult() for _ in tasks]
        places = list(range(n_folds + self._keeps_final_model))
        if self.workers.count > 1:
            places.reverse()  # the longest fit, on all rows, starts first
        for position, result in self.workers.run([tasks[place] for place in places]):
            place = places[position]
            tuning, winner = self.tunings[place], winners[place]
            result.params = tuning.results["params"][winner]
            shown = result_attributes(tuning.search, tuning.results, winner)
            result.inner_results = shown["cv_results_"]
            result.all_rounds = shown.get("all_cv_results_")
            result.inner_key = f"mean_test_{tuning.deciding_metric}"
            result.inner_score = tuning.results[result.inner_key][winner]
            results[place] = result
            self.progress.finish_fold(place if place < n_folds else None, result)
        for split, tuning, winner, result in zip(
            design.searched_rows, self.tunings, winners, results
        ):
            if split is None or design.settings.return_estimator:
                cv = design.inner_cv_for(split)
                result.fitted = tuning.fitted_search(
                    winner, result.fitted, result.fit_time, cv
                )
            result.fit_time += sum(
                r.sheet.fit_time.sum() + r.sheet.score_time.sum() for r in tuning.rounds
            )
        return results[-1].fitted, results[:-1]
