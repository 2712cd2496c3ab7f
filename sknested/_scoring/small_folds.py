"""Finding out how a metric combines rows, and so which test sets can define it.

A user's metric is a black box, so it is tried on made-up responses. The real ones would
not do: without a true positive, recall passes for a mean over rows.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from .pooling import Metric, Targets, call_metric, pool
from .predictions import FoldResponses

# Gives the score, or several, of some rows of `X` and of responses for these rows.
RowScorer: TypeAlias = Callable[[np.ndarray, FoldResponses], float | list[float]]

_N_TRIAL_ROWS = 23
# These divide by the spread of the targets, so equal targets do not define them.
_RELATIVE_TO_SPREAD = ("r2_", "d2_", "explained_variance")


class Trial(NamedTuple):
    """A metric, to be tried on some of the rows.

    `name` is that of its function, and `score` computes it.
    """

    name: str
    score: RowScorer
    targets: Targets

    @classmethod
    def of(cls, metric: Metric, targets: Targets) -> "Trial":
        """Prepare the trial of a metric that reads only predictions."""

        def score(rows: np.ndarray, fold: FoldResponses) -> float:
            held = pool(metric, [fold], [rows], [[0]], targets)
            if "sample_weight" in held.per_row:
                weights = {"sample_weight": np.ones(len(rows))}
                held = replace(held, metadata=held.metadata | weights)
            # Like a scorer on one fold, the metric is not told the other classes.
            return call_metric(metric, held, None)

        name = getattr(metric.parts.function, "__name__", metric.name)
        return cls(name, score, targets)

    def works(self) -> bool:
        """Tell whether the metric gives a number for rows of all classes."""
        return self._scores(lambda everything: [everything]) is not None

    def is_sum(self) -> bool:
        """Tell whether the metric is a total, which doubles if every row is doubled."""
        scores = self._scores(lambda rows: [rows, np.tile(rows, 2)])
        if scores is None or not scores.any():
            return False
        return bool(_agree(2 * scores[0], scores[1]).all())

    def is_additive(self) -> bool:
        """Tell whether the metric is the mean or the total of the rows' own values."""
        scores = self._scores(lambda rows: [rows, *rows[:, None]])
        if scores is None:
            return self.is_sum()
        together, alone = scores[0], scores[1:]
        is_mean = _agree(together, alone.mean(axis=0))
        return bool((is_mean | _agree(together, alone.sum(axis=0))).all())

    def small_folds(self, tests: Iterable[np.ndarray]) -> np.ndarray:
        """Mark the test sets, given as positions, that cannot define the metric."""
        is_small = lack_variety(tests, self.targets, self.name)
        return is_small & (is_small.any() and not self.is_additive())

    def needs_pooling(self, tests: Iterable[np.ndarray]) -> bool:
        """Tell whether ``pool="auto"`` pools the outer folds with these test sets.

        The AUC is NaN on a small fold, and stays so if other folds define it. Pooling
        would compare rows of different sites, which answers another question.
        """
        is_small = self.small_folds(tests)
        return bool(is_small.all() if self.name == "roc_auc_score" else is_small.any())

    def _scores(
        self, parts_of: Callable[[np.ndarray], list[np.ndarray]]
    ) -> np.ndarray | None:
        """Score parts of the trial's rows, or return None if the metric raises.

        `parts_of` gets the positions of all those rows, and returns those of each part.
        """
        y, classes, _ = self.targets
        if y is None:
            return None
        rows, responses = _made_up_responses(y, classes)
        scores = []
        for part in parts_of(np.arange(len(rows))):
            fold = FoldResponses(classes, {m: r[part] for m, r in responses.items()})
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    scores.append(self.score(rows[part], fold))
                except Exception:  # a user's metric can fail on few rows in any way
                    return None
        return np.array(scores)


def lack_variety(
    tests: Iterable[np.ndarray], targets: Targets, function_name: str
) -> np.ndarray:
    """Mark the test sets of one row or one class, which define only additive metrics.

    One value of a numeric target is too few for the metrics that are relative to its
    spread, as R² is. If all of `y` is one value, no choice of folds is to blame.
    """
    y, classes, _ = targets
    if y is None:
        return np.array([False for _ in tests])
    needs_spread = classes is not None or function_name.startswith(_RELATIVE_TO_SPREAD)
    needs_spread = needs_spread and (y != y[0]).any()
    return np.array(
        [len(t) == 1 or (needs_spread and (y[t] == y[t[0]]).all()) for t in tests]
    )


def _made_up_responses(
    y: np.ndarray, classes: np.ndarray | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the positions of some rows, and made-up responses for them by method."""
    rng = np.random.default_rng(0)
    if classes is None:
        # Two of the rows differ, even if nearly all targets are equal.
        other = (y != y[0]).reshape(len(y), -1).any(axis=1).argmax()
        rows = np.array([0, other, *rng.integers(len(y), size=_N_TRIAL_ROWS)])
        # Survival models, whose targets have fields, predict one risk for each row.
        predicted = rng.random(len(rows)) if y.dtype.names else y[np.roll(rows, 1)]
        methods = ("predict", "predict_proba", "decision_function")
        return rows, dict.fromkeys(methods, predicted)
    # The classes have 1 of 4 and 2 of 7 rows wrong in turn, so that no precision or
    # recall, nor an average of them, equals the accuracy by chance.
    counts = 4 + 3 * (np.arange(len(classes)) % 2)
    codes = np.repeat(np.arange(len(classes)), counts)
    is_wrong = np.concatenate([np.arange(n) < n // 3 for n in counts])
    of_class = [np.flatnonzero(y.ravel() == label) for label in classes]
    rows = np.concatenate([rng.choice(own, n) for own, n in zip(of_class, counts)])
    proba = rng.dirichlet(np.ones(len(classes)), len(rows))
    return rows, {
        "predict": classes[(codes + is_wrong) % len(classes)],
        "predict_proba": proba,
        "predict_log_proba": np.log(proba),
        "decision_function": proba[:, 1] - 0.5 if len(classes) == 2 else proba,
    }


def _agree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # Loose enough for a metric that computes in single precision.
    return np.isclose(first, second, rtol=1e-6, atol=0)
