"""Comparing some scores of shared fits with those of plain fits, in every search.

Shared fits copy parts of other libraries, which a release can change. This check is a
net under code that should be exact, and excuses no known mismatch.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import joblib
import numpy as np
from sklearn.base import BaseEstimator

from .._composites.base import StepNode
from .._model_selection.indices import Split
from .._scoring.rounding import is_within_tolerance
from .._shared_fits.registry import shared_fits_for
from .._utils.fixes.estimators import clone_configured
from .._utils.grouping import group_by
from .candidates import Candidate, lacks_seed, params_key
from .context import FitContext
from .fit_and_predict import SharedFitError
from .outer_fold import Attempt, FoldOutcome, OuterFoldTask
from .strategies import EvaluationRequest, Winner


def check_shared_fits(
    winner: Winner,
    context: FitContext,
    refits: Mapping[tuple[Split, Hashable], FoldOutcome],
) -> None:
    """Raise `SharedFitError` if plain fits on one split give other scores.

    `winner` is that of the search on all rows, whose first round is checked. `refits`
    are the fits of the outer folds, which serve where they have the same split.
    """
    if not (winner.requests and winner.requests[0].shared):
        return
    request = winner.requests[0]
    # The first splits of a time-ordered search have the fewest rows to fit.
    split_idx, split = 0, request.splits[0]
    outcomes: dict[int, FoldOutcome | None] = {}
    tasks = {}
    for idx in _candidates_to_check(winner, request, split_idx):
        candidate = request.shared[idx]
        tasks[idx] = _plain_fit(candidate, split, context, seed_all=False)
        key = split, params_key(request.params[idx])
        if key in refits and not candidate.lacks_seed:
            outcomes[idx] = refits[key]
    missing = [idx for idx in tasks if idx not in outcomes]
    for position, outcome in context.workers.run([tasks[idx] for idx in missing]):
        outcomes[missing[position]] = outcome
    for idx, outcome in outcomes.items():
        difference = _difference(request, idx, split_idx, outcome)
        if difference and not _is_random(request.shared[idx], split, context, outcome):
            raise SharedFitError(f"{request.params[idx]} {difference}")


def _candidates_to_check(
    winner: Winner, request: EvaluationRequest, split_idx: int
) -> list[int]:
    """Return the winner, and for each kind of model the candidate least like it."""
    table = request.table
    failed = {idx for idx, _ in (*table.fit_failures, *table.score_failures)}
    usable = [idx for idx in request.shared if idx not in failed]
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
        return tuple(type(node.estimator) for node in request.shared[idx].shared_nodes)

    others = group_by((idx for idx in usable if idx != best), kind)
    return [best, *(max(group, key=distance) for group in others)]


def _plain_fit(
    candidate: Candidate, split: Split, context: FitContext, *, seed_all: bool
) -> Attempt:
    """Return the task that fits a candidate whole, with the seed of its shared fits.

    With `seed_all`, the steps whose shared fits need no seed get one too.
    """

    def set_seeds(model: BaseEstimator, node: StepNode) -> None:
        if node.adapter is not None:
            for child, inner in zip(node.adapter.children(model), node.children):
                set_seeds(child.estimator, inner)
        elif lacks_seed(node) or (seed_all and shared_fits_for(model)):
            model.random_state = context.seeds.get(split.train, 0)

    model = clone_configured(candidate.model)
    set_seeds(model, candidate.node)
    assert context.inner_scorers is not None
    scorers = replace(
        context.inner_scorers, error_score=np.nan, return_train_score=False
    )
    route = candidate.fit_route
    return Attempt(
        OuterFoldTask(model, split, route, candidate.is_pairwise, scorers, False)
    )


def _difference(
    request: EvaluationRequest, idx: int, split_idx: int, plain: FoldOutcome | None
) -> str | None:
    """Say how a candidate's results in the table differ from a plain fit's, if so."""
    if plain is None:
        return "has a score from a shared fit, but fails in a plain one"
    for name, scores in request.table.scores.items():
        ours = scores.test[idx, split_idx]
        theirs = np.asarray(plain.test_scores.get(name, np.nan))
        is_same = np.array_equal(ours, theirs, equal_nan=True)
        if not (is_same or is_within_tolerance(theirs, abs(ours - theirs))):
            return f"scores {ours} by a shared fit, but {theirs} by a plain one"
    # A pooled metric may have no score on one split.
    kept = request.table.predictions.get((idx, split_idx))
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


def _is_random(
    candidate: Candidate, split: Split, context: FitContext, first: FoldOutcome | None
) -> bool:
    """Tell whether plain fits differ among themselves, as after an unseeded sampler.

    `first` is the outcome of one of them.
    """
    run, before = context.workers.run_here, joblib.hash(np.random.get_state())
    run(_plain_fit(candidate, split, context, seed_all=True))
    if joblib.hash(np.random.get_state()) != before:
        return True
    # A step or a scorer may have a generator of its own.
    second = run(_plain_fit(candidate, split, context, seed_all=False))
    hashes = {
        outcome and joblib.hash((outcome.test_scores, outcome.fold.responses))
        for outcome in (first, second)
    }
    return len(hashes) > 1
