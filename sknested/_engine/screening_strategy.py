"""The strategy of ``screen=True``, in which only finalists get the ordinary folds.

The folds of each repeat stand in a ring. All candidates are fitted once without each
pair of neighbours, and scored on both. An outer fold's winner is the best candidate on
its two neighbours, by the two fits that never saw that fold.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._model_selection.indices import Split, find_repeats
from .candidates import candidates_by_family, params_key
from .context import FitContext
from .failures import NoWinnerError, check_some_fit_worked
from .outer_fold import FoldOutcome
from .score_table import ScoreTable
from .sklearn_strategy import SklearnSearchStrategy
from .strategies import EvaluationRequest, SearchStrategy, Winner

# So many candidates become finalists by their ring scores, besides the outer winners.
N_BEST = 3


class ScreeningStrategy(SklearnSearchStrategy):
    """The search on all rows. Its rounds are the ring, and then the finalists.

    The outer folds run ordinary searches, on their two splits of the ring.

    Attributes
    ----------
    outer_searches : list of SklearnSearchStrategy
        Those searches.

    finalists : list of int
        The candidates of the second round.

    rounds : list of EvaluationRequest
        The two rounds, once both are done. `requests` then joins them into one.
    """

    repeats_draws = True
    outer_searches: list[SklearnSearchStrategy]
    finalists: list[int]
    rounds: list[EvaluationRequest]

    @classmethod
    def for_all_searches(cls, context: FitContext) -> Sequence[SearchStrategy]:
        _check_can_screen(context)
        splits = context.splits
        ring = replace(splits, inner=[*_neighbours(context), splits.outer])
        screened = replace(context, splits=ring)
        final = cls(screened, len(splits.outer))
        if len(final.ask().params) <= N_BEST:  # type: ignore[union-attr]
            # All would be finalists.
            return SklearnSearchStrategy.for_all_searches(context)
        final.outer_searches = [
            SklearnSearchStrategy(screened, idx) for idx in range(len(splits.outer))
        ]
        for search in final.outer_searches:
            # A randomized search has to draw the same candidates everywhere.
            search.seed = final.seed
        return [*final.outer_searches, final]

    def ask(self) -> EvaluationRequest | None:
        if not self.requests:
            self._run_until_scores_are_needed()
            # Each side alone tests every row once, so the sides pool as repeats do.
            by_fold = self.context.splits.inner[:-1]
            splits = [own[side] for side in (0, 1) for own in by_fold]
            params = self.requests[0].params
            self.requests = [self._request(params, splits, n_ranked=N_BEST)]
        return None if self.results else self.requests[-1]

    def tell(self, request: EvaluationRequest) -> None:
        check_some_fit_worked(request, self._description)
        if len(self.requests) > 1:
            self._add_all_results()
            return
        self.finalists = self._pick_finalists()
        params = [request.params[idx] for idx in self.finalists]
        finals = self._request(params, self.cv.splits, n_ranked=1)
        options = self.context.options
        finals.describes = options.scoring is None and not (
            options.return_estimator or options.return_train_score
        )
        self.requests.append(finals)
        self.context.progress.extend(finals.table.fit_time.size)

    def pick_winner(self) -> Winner:
        return replace(
            super().pick_winner(),
            requests=self.rounds,
            refitted=_as_outer_folds(self.rounds[-1]),
            description={"n_finalists": len(self.finalists)},
        )

    def _pick_finalists(self) -> list[int]:
        """Return the outer winners and the best in the ring, also of each family."""
        (ring,) = self.requests
        scores = ring.mean_scores(self.metric)[0]
        finalists = {search.best_index for search in self.outer_searches}
        families = list(candidates_by_family(self.context, ring.params).values())
        for members in (range(len(scores)), *families):
            scored = [idx for idx in members if not np.isnan(scores[idx])]
            finalists.update(sorted(scored, key=lambda idx: -scores[idx])[:N_BEST])
        for members in families:
            for search in self.outer_searches:
                # Such a family is reported when the winners are picked.
                with suppress(NoWinnerError):
                    finalists.add(members[search.restricted_to(members).best_index])
        return sorted(finalists)

    def _add_all_results(self) -> None:
        """Compute ``cv_results_`` for all candidates, with NaN for the screened out."""
        ring, finals = self.rounds = self.requests
        table = ScoreTable(len(ring.params), len(finals.splits), np.nan)
        table.fit_time[:] = table.score_time[:] = np.nan
        table.assign(self.finalists, finals.table, slice(None))
        columns = {
            "ring_score": ring.mean_scores(self.metric)[0].tolist(),
            "finalist": [idx in self.finalists for idx in range(len(ring.params))],
        }
        self.requests = [
            replace(ring, splits=finals.splits, table=table, more_results=columns)
        ]
        self.add_results()


def _neighbours(context: FitContext) -> list[list[Split]]:
    """Return, for each outer fold, its shared folds before and after it in the ring."""
    splits, n_rows = context.splits, context.data.n_rows
    tests = [split.test.positions() for split in splits.outer]
    found = []
    for repeat in find_repeats(tests, n_rows):
        for position, fold_idx in enumerate(repeat):
            # This list lacks the fold itself, so the next fold has taken its position.
            others = splits.inner[fold_idx]
            found.append([others[position - 1], others[position % len(others)]])
    return found


def _as_outer_folds(
    finals: EvaluationRequest,
) -> dict[tuple[Split, Hashable], FoldOutcome]:
    """Return the finalists' fits on the ordinary folds, which are the outer folds."""
    table = finals.table
    outcomes: dict[tuple[Split, Hashable], FoldOutcome] = {}
    for idx, split_idx in zip(*table.descriptions.nonzero()):
        key = finals.splits[split_idx], params_key(finals.params[idx])
        outcomes[key] = FoldOutcome(
            table.descriptions[idx, split_idx],
            fit_time=table.fit_time[idx, split_idx],
            score_time=table.score_time[idx, split_idx],
            test_scores={n: s.test[idx, split_idx] for n, s in table.scores.items()},
        )
    return outcomes


def _check_can_screen(context: FitContext) -> None:
    """Raise for a design that the ring cannot serve."""
    assert context.inner_scorers is not None
    splits, cause = context.splits, None
    is_undefined = context.inner_scorers.pooled and context.options.pool is not True
    if splits.time_order is not None:
        cause = "the splits are time-ordered, so a fold's later neighbour is its future"
    elif callable(context.search.refit):
        cause = "a callable refit reads the scores of all candidates on all folds"
    elif is_undefined or any(split.test.size == 1 for split in splits.outer):
        cause = "these folds are too small to choose a winner on two of them"
    if cause:
        raise ValueError(
            "screen=True picks each fold's winner on its two neighbours, and gives "
            f"only finalists the ordinary folds, but {cause}. Use share_folds=True."
        )
