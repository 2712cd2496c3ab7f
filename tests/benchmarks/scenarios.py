"""Populations and models for the simulation of intervals and tests."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)
from sklearn.tree import DecisionTreeClassifier

ALPHAS = {"alpha": [0.1, 10, 300]}
BINARY = ("accuracy", "roc_auc", "f1")
REGRESSION = ("neg_mean_squared_error", "r2", "neg_mean_absolute_error")


class Population(NamedTuple):
    """Gaussian features, five of which carry a signal of the given strength."""

    strength: float = 1.5
    n_features: int = 10
    n_classes: int = 2
    positives: float = 0.5
    group_size: int = 1
    heavy_tails: bool = False
    has_fixed_class_sizes: bool = True

    def draw(self, n_rows, rng):
        n_groups = n_rows // self.group_size
        X = rng.normal(size=(n_groups, self.n_features))
        if self.n_classes == 0:
            noise = (
                rng.standard_t(3, n_groups)
                if self.heavy_tails
                else rng.normal(size=n_groups)
            )
            y = self.strength * X[:, :5].sum(axis=1) / np.sqrt(5) + noise
        elif self.n_classes == 2:
            y = rng.permutation(np.arange(n_groups) < self.positives * n_groups).astype(
                int
            )
            if not self.has_fixed_class_sizes:
                y = rng.choice(y, n_groups)
            X[:, :5] += self.strength * y[:, None] / np.sqrt(5)
        else:
            y = rng.permutation(n_groups) % self.n_classes
            X[np.arange(n_groups), y] += self.strength
        if self.group_size == 1:
            return X, y, None
        groups = np.repeat(np.arange(n_groups), self.group_size)
        return X[groups] + 0.5 * rng.normal(size=X[groups].shape), y[groups], groups


class Scenario(NamedTuple):
    population: Population
    metrics: tuple = BINARY
    n_rows: int = 100
    outer: Any = 5
    model: Any = RidgeClassifier()
    grid: dict = ALPHAS

    def outer_cv(self, seed):
        if self.outer == "repeated":
            return RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=seed)
        if not isinstance(self.outer, int) or self.population.group_size > 1:
            return self.outer
        kind = StratifiedKFold if self.population.n_classes else KFold
        return kind(self.outer, shuffle=True, random_state=seed)


_LINEAR = Population(n_classes=0)
SCENARIOS = {
    "plain": Scenario(Population()),
    "accuracy near 0.97": Scenario(Population(4.2)),
    "10% positives": Scenario(
        Population(2, positives=0.1), (*BINARY, "balanced_accuracy")
    ),
    "no signal": Scenario(Population(0)),
    "p > n": Scenario(Population(3, n_features=200), n_rows=60),
    "groups": Scenario(Population(2, group_size=4), n_rows=120),
    "trees": Scenario(
        Population(2.5),
        (*BINARY, "neg_brier_score"),
        model=DecisionTreeClassifier(random_state=0),
        grid={"max_depth": [2, 5]},
    ),
    "probabilities of a rare class": Scenario(
        Population(0.3, positives=0.12, has_fixed_class_sizes=False),
        ("neg_brier_score", "neg_log_loss"),
        n_rows=500,
        model=LogisticRegression(),
        grid={"C": [0.001, 0.1]},
    ),
    "multiclass": Scenario(Population(2, n_classes=4), ("accuracy", "f1_macro"), 120),
    "K = 3": Scenario(Population(), outer=3),
    "K = 10": Scenario(Population(), outer=10),
    "leave-one-out": Scenario(Population(2), ("accuracy",), 30, LeaveOneOut()),
    "n = 1000": Scenario(Population(), n_rows=1000),
    "3 repeats": Scenario(Population(), outer="repeated"),
    "regression": Scenario(_LINEAR, REGRESSION, model=Ridge()),
    "heavy tails": Scenario(
        _LINEAR._replace(heavy_tails=True), REGRESSION, model=Ridge()
    ),
    "regression, p > n": Scenario(
        _LINEAR._replace(n_features=200, strength=3), REGRESSION, 60, model=Ridge()
    ),
    "shuffle splits": Scenario(
        _LINEAR,
        REGRESSION,
        outer=ShuffleSplit(10, test_size=0.2, random_state=0),
        model=Ridge(),
    ),
    "time-ordered splits": Scenario(
        _LINEAR, REGRESSION, 200, TimeSeriesSplit(5), Ridge()
    ),
}
