"""Comparing some scores of shared fits with those of plain fits, in every search.

Shared fits copy parts of other libraries, which a release can change. This check is a
net under code that should be exact, and excuses no known mismatch.
"""

from collections.abc import Hashable, Mapping

import joblib
import numpy as np

from .._model_selection.indices import Split
from .._scoring.score import is_within_tolerance
from .._utils.fixes.estimators import clone_configured
from .._utils.indexing import group_by
from .candidates import Candidate, params_key, set_seeds
from .context import FitContext
from .fit_and_predict import SharedFitError
from .outer_fold import Attempt, FoldOutcome, OuterFoldTask
from .strategies import EvaluationRequest, Winner

# So many more plain fits must agree before a mismatch is not put down to chance.
_N_REPEATS = 8


def check_shared_fits(
    winner: Winner,
    context: FitContext,
    refits: Mapping[tuple[Split, Hashable], FoldOutcome],
) -> None:
    """Raise `SharedFitError` if plain fits on the first split give other scores.

    `winner` is that of the search on all rows, whose first round is checked. `refits`
    are the fits of the outer folds, which serve where they have the same split.
    """
    if not (winner.requests and winner.requests[0].shared):
        return
    request = winner.requests[0]
    split, outcomes, tasks = request.splits[0], {}, {}
    for idx in _candidates_to_check(winner, request):
        candidate = request.candidates[idx]
        tasks[idx] = _plain_fit(candidate, split, context)
        key = split, params_key(request.params[idx])
        outcomes[idx] = None if candidate.lacks_seed else refits.get(key)
    missing = [idx for idx, outcome in outcomes.items() if outcome is None]
    for position, outcome in context.workers.run([tasks[idx] for idx in missing]):
        outcomes[missing[position]] = outcome
    for idx, outcome in outcomes.items():
        difference = _difference(request, idx, outcome)
        if difference and not _is_random(tasks[idx], outcome, context):
            raise SharedFitError(f"{request.params[idx]} {difference}")


def _candidates_to_check(winner: Winner, request: EvaluationRequest) -> list[int]:
    """Return the winner, and for each kind of model the candidate least like it."""
    usable = [idx for idx in request.shared if not any(request.table.failures[idx])]
    if not usable:
        return []
    best = winner.index_in(request)
    if best not in usable:
        # Its scores are those of plain fits, or it is not in this round.
        means = np.nan_to_num(request.mean_scores(winner.metric)[0], nan=-np.inf)
        best = max(usable, key=lambda idx: means[idx])
    settings = set(params_key(request.params[best]))

    def distance(idx: int) -> int:
        return len(settings.symmetric_difference(params_key(request.params[idx])))

    def kind(idx: int) -> tuple[type, ...]:
        nodes = request.candidates[idx].shared_nodes
        return tuple(type(node.estimator) for node in nodes)

    others = group_by((idx for idx in usable if idx != best), kind)
    return [best, *(max(group, key=distance) for group in others)]


def _plain_fit(candidate: Candidate, split: Split, context: FitContext) -> Attempt:
    """Return the task that fits a candidate whole, with the seed of its shared fits."""
    model = clone_configured(candidate.model)
    set_seeds(model, candidate.node, context.seeds.get(split.train))
    scorers, route = context.inner_scorers, candidate.fit_route
    assert scorers is not None
    return Attempt(
        OuterFoldTask(model, split, route, candidate.is_pairwise, scorers, False)
    )


def _difference(
    request: EvaluationRequest, idx: int, plain: FoldOutcome | None
) -> str | None:
    """Say how a candidate's results on the first split differ from a plain fit's."""
    if plain is None:
        return "has a score from a shared fit, but fails in a plain one"
    for name, scores in request.table.scores.items():
        ours = scores.test[idx, 0]
        theirs = np.asarray(plain.test_scores.get(name, np.nan))
        is_same = np.array_equal(ours, theirs, equal_nan=True)
        if not (is_same or is_within_tolerance(theirs, abs(ours - theirs))):
            return f"scores {ours} by a shared fit, but {theirs} by a plain one"
    # A pooled metric may have no score on one split.
    kept = request.table.predictions[idx, 0]
    for method, (response,) in kept.values[0].items() if kept else ():
        expected = plain.fold.responses.get(method)
        if isinstance(response, np.ndarray) and not _are_close(response, expected):
            return f"gives another {method} by a shared fit than by a plain one"
    return None


def _are_close(response: np.ndarray, expected: np.ndarray | None) -> bool:
    if expected is None or response.dtype.kind != "f":
        return expected is None or np.array_equal(response, expected)
    scale = np.abs(np.nan_to_num(expected)).max(initial=1)
    return np.allclose(response, expected, rtol=0, atol=1e-6 * scale, equal_nan=True)


def _is_random(task: Attempt, first: FoldOutcome | None, context: FitContext) -> bool:
    """Tell whether a plain fit can differ from `first`, as after a random sampler."""

    def digest(outcome: FoldOutcome | None) -> str | None:
        return joblib.hash(outcome and (outcome.test_scores, outcome.fold.responses))

    repeats = (context.workers.run_here(task) for _ in range(_N_REPEATS))
    return any(digest(outcome) != digest(first) for outcome in repeats)
