"""Running one task: all its candidates on one training set, depth first."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config

from .._model_selection.indices import PackedIndices
from .._scoring.evaluation_set import EvaluationSet
from .._shared_fits.base import (
    CandidateGroup,
    CannotShare,
    FittedCandidate,
    Predictions,
)
from .._shared_fits.registry import PATHS
from .._utils.data import DataSubset
from .._utils.indexing import copy_data
from .._utils.metadata_routing import select_params
from .._utils.steps import fit_inner_step
from .candidates import Candidate, Link, group_by, unit_of
from .cell import NEVER_A_SCORE, Cell, Failure, Part, transformed
from .lean import is_stock_scaler, scaled
from .responses import TOLERANCE, Reading, readings_of, score_responses
from .sheet import SLACK, TEST, TRAIN, Sheet
from .study import Study


class ScoreResult(NamedTuple):
    """The scores of a task, and how often paths declined, by reason."""

    sheet: Sheet
    declined: Counter[str]


@dataclass(frozen=True)
class ScoreTask:
    """Fit candidates on `train` and score them on each of `tests`.

    `probed` are the links whose guard is to look at them once they are fitted.
    """

    train: PackedIndices
    tests: tuple[PackedIndices, ...]
    candidates: tuple[Candidate, ...]
    use_paths: bool
    probed: frozenset[Link] = frozenset()

    def run(self, study: Study) -> ScoreResult:
        """Return the scores. Failures are values, unless ``error_score`` raises."""
        walk = _Walk(study, self)
        rows = range(len(self.candidates))
        for members in group_by(rows, lambda row: self.candidates[row].is_pairwise):
            walk.start(members)
        return ScoreResult(walk.sheet, walk.declined)


class _Node(NamedTuple):
    """The data after some fitted steps. The train part, if scored, comes last."""

    train: DataSubset
    parts: list[Part]
    fitted: list[Any]


class _Walk:
    """Descends the tree of candidates, keeping one branch's data at a time."""

    def __init__(self, study: Study, task: ScoreTask) -> None:
        assert study.inner is not None
        self.study, self.task, self.judge = study, task, study.inner
        self.sheet = Sheet(
            len(task.candidates), len(task.tests), self.judge.error_score
        )
        self.declined: Counter[str] = Counter()
        self.use_paths = task.use_paths and not get_config()["array_api_dispatch"]
        self.transforms_parts = any(
            metric.is_default or metric.methods for metric in self.judge.scoring.metrics
        )

    def start(self, members: list[int]) -> None:
        rows = self.task.train.positions()
        columns = rows if self.task.candidates[members[0]].is_pairwise else None
        # Whatever may write into these rows gets a deep copy of its own.
        batch = partial(self.study.data.batch, columns=columns, deep=False)
        train = batch(rows)
        batches = [batch(test.positions()) for test in self.task.tests]
        batches += [train] * self.judge.train_scores
        parts = [Part(b.X, b.X, EvaluationSet(b.y, b.params)) for b in batches]
        self._descend(members, _Node(train, parts, []))

    def _link(self, row: int, node: _Node) -> Link:
        return self.task.candidates[row].links[len(node.fitted)]

    def _descend(self, members: list[int], node: _Node) -> None:
        for unit in group_by(members, lambda row: unit_of(self._link(row, node))):
            branches = group_by(unit, lambda row: self._link(row, node))
            if len(branches) > 1 and self.use_paths:
                branches = self._follow_path(branches, node)
            for branch in branches:
                self._fit(branch, node)

    # Plain fits

    def _fit(self, branch: list[int], node: _Node) -> None:
        link, train = self._link(branch[0], node), node.train
        # Some estimators sort a sparse matrix's indices, which changes rounding.
        if link.overwrites or sparse.issparse(train.X):
            train = self.study.data.protected(train)
        start = perf_counter()
        try:
            step = link.fresh()
            with config_context(skip_parameter_validation=link.is_lean or None):
                if link.is_final:
                    has_y = train.y is not None or bool(link.name)
                    keywords = select_params(link.routes.get("fit", {}), train.params)
                    step.fit(*train[: 1 + has_y], **keywords)
                else:
                    train = _fit_transformed(step, link, train)
        except Exception as error:
            self._fail(branch, error)
            return
        finally:
            self.sheet.fit_time[branch] += (perf_counter() - start) / len(branch)
        if link.guard is not None and link in self.task.probed:
            output = None if link.is_final else train.X
            link.guard.check_fitted(link.name, step, node.train.X, output)
        self._continue(branch, node, step, train)

    def _fail(self, branch: list[int], error: Exception) -> None:
        failure = Failure.of(error, self.judge)
        for row in branch:
            for column in range(len(self.task.tests)):
                self.sheet.fit_failures[row, column] = failure

    def _continue(
        self, branch: list[int], node: _Node, step: Any, train: DataSubset
    ) -> None:
        link, fitted = self._link(branch[0], node), [*node.fitted, step]
        if link.is_final:
            for row in branch:
                self._score(row, link, fitted, node.parts)
            return
        parts = list(node.parts)
        for column, part in enumerate(parts if self.transforms_parts else ()):
            start = perf_counter()
            parts[column] = transformed(part, step, link)
            self._charge_scoring(branch, column, start)
        self._descend(branch, _Node(train, parts, fitted))

    def _score(
        self, row: int, link: Link, fitted: list[Any], parts: list[Part]
    ) -> None:
        candidate = self.task.candidates[row]
        for column, part in enumerate(parts):
            start = perf_counter()
            cell = Cell(
                fitted[-1],
                partial(candidate.assemble, fitted),
                part,
                candidate.default_route,
                overwrites=link.overwrites,
                shortcuts=self.study.share_work,
                in_pipeline=candidate.is_unpacked,
            )
            scores, failures = cell.scores(self.judge)
            for name, score in scores.items():
                self._write([row], column, name, score)
            if failures:
                is_test = column < len(self.task.tests)
                self.sheet.score_failures[row, column if is_test else 0] = failures[0]
            self._charge_scoring([row], column, start)

    def _write(
        self, rows: Any, column: int, name: str | None, scores: Any, slack: Any = 0.0
    ) -> None:
        values = self.sheet.metric(name)
        if column < len(self.task.tests):
            values[rows, column, TEST], values[rows, column, SLACK] = scores, slack
        else:
            values[rows, :, TRAIN] = np.reshape(scores, (-1, 1))

    def _charge_scoring(self, rows: list[int], column: int, start: float) -> None:
        if column < len(self.task.tests):
            self.sheet.score_time[rows, column] += (perf_counter() - start) / len(rows)

    # Paths

    def _follow_path(self, branches: list[list[int]], node: _Node) -> list[list[int]]:
        """Serve a family by its path, and return the branches that it declined."""
        links = [self._link(branch[0], node) for branch in branches]
        first, readings = links[0], None
        if first.is_final and not any(isinstance(p.X, Exception) for p in node.parts):
            route = self.task.candidates[branches[0][0]].default_route
            readings = readings_of(self.judge.scoring, first.step, route)
        job = _job_for(links, node, readings)
        outcomes = _outcomes(job, first.is_final)
        served: set[int] = set()
        spent = 0.0
        while True:
            start = perf_counter()
            outcome = next(outcomes, None)
            spent += perf_counter() - start
            if outcome is None:
                break
            if isinstance(outcome, FittedCandidate):
                train = node.train._replace(X=outcome.output)
                self._continue(branches[outcome.member], node, outcome.model, train)
                served.add(outcome.member)
            elif outcome.members and readings is not None:
                served.update(self._score_all(outcome, job, branches, node, readings))
        rows = [row for m in served or range(len(branches)) for row in branches[m]]
        self.sheet.fit_time[rows] += spent / len(rows)
        self.declined.update({f"{type(first.step).__name__}: {r}" for r in job.reasons})
        return [branch for m, branch in enumerate(branches) if m not in served]

    def _score_all(
        self,
        responses: Predictions,
        job: CandidateGroup,
        branches: list[list[int]],
        node: _Node,
        readings: list[Reading],
    ) -> list[int]:
        """Score a path's responses, and return the members whose scores are sure."""
        members = np.array(responses.members)
        charged = [row for member in responses.members for row in branches[member]]
        is_sure, found = np.ones(len(members), dtype=bool), []
        for column, part in enumerate(node.parts):
            start = perf_counter()
            for reading in readings:
                try:
                    scores, slack = score_responses(
                        responses, column, reading, job.models[0], part.truth
                    )
                except NEVER_A_SCORE:
                    raise
                except Exception:
                    job.reasons.append("scoring failed")
                    return []
                is_sure &= slack <= TOLERANCE * np.fmax(np.abs(scores), 1)
                found.append((column, reading[0].name, scores, slack))
            self._charge_scoring(charged, column, start)
        if not is_sure.all():
            job.reasons.append("rounding could move a score by more than 1e-9")
        sure = members[is_sure].tolist()
        if not sure:
            return []
        rows = [row for member in sure for row in branches[member]]
        places = np.repeat(np.flatnonzero(is_sure), [len(branches[m]) for m in sure])
        for column, name, scores, slack in found:
            self._write(rows, column, name, scores[places], slack[places])
        return sure


def _fit_transformed(step: Any, link: Link, train: DataSubset) -> DataSubset:
    X, y, params = train
    if link.is_lean and is_stock_scaler(step) and not any(link.routes.values()):
        lean = scaled(step.fit(X, y), X)
        return train._replace(X=step.transform(X) if lean is None else lean)
    _, X, y = fit_inner_step(step, X, y, link.routes, params)
    return train._replace(X=X, y=y)


def _job_for(
    links: list[Link], node: _Node, readings: list[Reading] | None
) -> CandidateGroup:
    X, y, params = node.train
    if links[0].overwrites or sparse.issparse(X):
        X, y = copy_data(X), copy_data(y)
    return CandidateGroup(
        [link.step for link in links],
        X,
        y,
        select_params(links[0].routes.get("fit", {}), params).get("sample_weight"),
        [part.X for part in node.parts],
        None if readings is None else tuple({method for _, method in readings}),
    )


def _outcomes(
    job: CandidateGroup, is_final: bool
) -> Iterator[FittedCandidate | Predictions]:
    """Yield what a path serves. After an error, plain fits fail, or not, as usual."""
    try:
        for outcome in PATHS[type(job.models[0])].share(job):
            if (
                isinstance(outcome, FittedCandidate)
                and not is_final
                and outcome.output is None
            ):
                outcome = outcome._replace(output=outcome.model.transform(job.X))
            yield outcome
    except CannotShare as declined:
        job.reasons.append(str(declined))
    except Exception:
        job.reasons.append("the shared fit failed")
