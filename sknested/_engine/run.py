"""Running one task: all its candidates on one training set, depth first."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config

from .._containers import duplicate
from .._dataset import Batch
from .._estimators import is_sampler
from .._metrics import Metric, Truth
from .._paths import PATHS, Declined, Fitted, Job, Responses
from .._routing import follow
from .._rows import Rows
from .._steps import fit_inner_step
from .candidates import Candidate, Link
from .cell import NEVER_A_SCORE, Cell, Failure, Part, slack_of
from .sheet import SLACK, TEST, TRAIN, Sheet
from .study import Study

# A path's score is used only if it is this close, relative to max(1, |score|).
TOLERANCE = 1e-9

T = TypeVar("T")


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Group items, in the order of their first appearance."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def unit_of(link: Link) -> Hashable:
    """Return what is fitted in one go: a family, or else the link alone."""
    return link if link.family is None else link.family


class ScoreResult(NamedTuple):
    """The scores of a task, and how often paths declined, by reason."""

    sheet: Sheet
    declined: Counter[str]


@dataclass(frozen=True)
class ScoreTask:
    """Fit candidates on `train` and score them on each of `tests`.

    `probed` are the links whose guard is to look at them once they are fitted.
    """

    train: Rows
    tests: tuple[Rows, ...]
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

    train: Batch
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
        train = self.study.data.batch(rows, columns)
        batches = [
            self.study.data.batch(t.positions(), columns) for t in self.task.tests
        ]
        batches += [train] * self.judge.train_scores
        parts = [Part(b.X, b.X, Truth(b.y, b.params)) for b in batches]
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
                    keywords = follow(link.routes.get("fit", {}), train.params)
                    step.fit(*train[: 1 + has_y], **keywords)
                else:
                    _, X, y = fit_inner_step(
                        step, train.X, train.y, link.routes, train.params
                    )
                    train = node.train._replace(
                        X=X, y=y if is_sampler(step) else node.train.y
                    )
        except Exception as error:
            self._fail(branch, error)
            return
        finally:
            self.sheet.fit_time[branch] += (perf_counter() - start) / len(branch)
        if link.guard is not None and link in self.task.probed:
            link.guard.check_fitted(link.name, step, node.train.X)
        self._continue(branch, node, step, train)

    def _fail(self, branch: list[int], error: Exception) -> None:
        failure = Failure.of(error, self.judge)
        for row in branch:
            for column in range(len(self.task.tests)):
                self.sheet.fit_failures[row, column] = failure

    def _continue(
        self, branch: list[int], node: _Node, step: Any, train: Batch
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
        metrics = self._response_metrics(branches[0][0], links[0], node)
        routed = follow(links[0].routes.get("fit", {}), node.train.params)
        job = Job(
            [link.step for link in links],
            node.train.X,
            node.train.y,
            routed.get("sample_weight"),
            [part.X for part in node.parts],
            None if metrics is None else tuple({method for _, method in metrics}),
        )
        if links[0].overwrites or sparse.issparse(job.X):
            job = replace(job, X=duplicate(job.X), y=duplicate(job.y))
        served: set[int] = set()
        outcomes, spent = None, 0.0
        while True:
            start = perf_counter()
            try:
                outcomes = outcomes or PATHS[type(links[0].step)].share(job)
                outcome = next(outcomes, None)
                train = node.train
                if isinstance(outcome, Fitted) and not links[0].is_final:
                    X = outcome.output
                    train = train._replace(
                        X=outcome.model.transform(job.X) if X is None else X
                    )
            except Exception as error:
                # Plain fits then fail, or not, exactly as scikit-learn's would.
                is_expected = isinstance(error, Declined)
                job.reasons.append(
                    str(error) if is_expected else "the shared fit failed"
                )
                break
            finally:
                spent += perf_counter() - start
            if outcome is None:
                break
            if isinstance(outcome, Fitted):
                self._continue(branches[outcome.member], node, outcome.model, train)
                served.add(outcome.member)
            elif outcome.members and metrics is not None:
                served.update(
                    self._score_responses(outcome, job, branches, node, metrics)
                )
        rows = [
            row for member in served or range(len(branches)) for row in branches[member]
        ]
        self.sheet.fit_time[rows] += spent / len(rows)
        self.declined.update(
            {f"{type(links[0].step).__name__}: {r}" for r in job.reasons}
        )
        return [
            branch for member, branch in enumerate(branches) if member not in served
        ]

    def _response_metrics(
        self, row: int, link: Link, node: _Node
    ) -> list[tuple[Metric, str]] | None:
        """Pair each metric with the response it reads, if none needs a model."""
        route, paired = self.task.candidates[row].default_route, []
        if not link.is_final or any(isinstance(p.X, Exception) for p in node.parts):
            return None
        for metric in self.judge.scoring.metrics:
            if metric.is_default and route is not None:
                metric = metric.spelled_out(link.step, route) or metric
            method = metric.method_of(link.step)
            if method is None:
                return None
            paired.append((metric, method))
        return paired

    def _score_responses(
        self,
        responses: Responses,
        job: Job,
        branches: list[list[int]],
        node: _Node,
        metrics: list[tuple[Metric, str]],
    ) -> list[int]:
        """Score a path's responses, and return the members whose scores are sure."""
        members, classes = np.array(responses.members), responses.classes
        is_sure, found = np.ones(len(members), dtype=bool), []
        for column, part in enumerate(node.parts):
            start = perf_counter()
            errors = responses.errors[column] if responses.errors else {}
            for metric, method in metrics:
                score = partial(
                    metric.score_stack, job.models[0], classes, method, truth=part.truth
                )
                try:
                    stack = responses.values[column][method]
                    scores, slack = score(stack), np.zeros(len(members))
                    if method in errors:
                        slack = slack_of(
                            score, scores, stack, errors[method], classes, part.truth
                        )
                        is_sure &= slack <= TOLERANCE * np.maximum(np.abs(scores), 1)
                except NEVER_A_SCORE:
                    raise
                except Exception:
                    job.reasons.append("scoring failed")
                    return []
                found.append((column, metric.name, scores, slack))
            self._charge_scoring(
                [r for m in responses.members for r in branches[m]], column, start
            )
        if not is_sure.all():
            job.reasons.append("rounding could move a score by more than 1e-9")
        places = [
            p for p in np.flatnonzero(is_sure).tolist() for _ in branches[members[p]]
        ]
        rows = [row for member in members[is_sure].tolist() for row in branches[member]]
        for column, name, scores, slack in found if rows else ():
            self._write(rows, column, name, scores[places], slack[places])
        return members[is_sure].tolist()


def transformed(part: Part, step: Any, link: Link) -> Part:
    """Pass a part through a fitted step; a failure is kept for the scorer to meet."""
    if is_sampler(step) or isinstance(part.X, Exception):
        return part
    try:
        X = step.transform(duplicate(part.X) if link.overwrites else part.X)
    except Exception as error:
        X = error
    return part._replace(X=X)
