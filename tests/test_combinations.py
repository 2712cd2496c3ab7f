"""Random combinations of arguments agree with a hand-written loop, or are refused."""

import tempfile

import numpy as np
import pytest
from helpers import quiet, regression, shuffled
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, ParameterGrid
from sklearn.preprocessing import StandardScaler

from sknested import FoldSafePipeline, NestedSearchCV, WalkForwardSplit

N_ROWS = 72


class StopsEarly(RegressorMixin, BaseEstimator):
    """Ridge regression, shifted to fit the validation rows if it gets any."""

    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def fit(
        self, X, y, sample_weight=None, X_val=None, y_val=None, sample_weight_val=None
    ):
        self.ridge_, self.shift_ = Ridge(self.alpha).fit(X, y, sample_weight), 0
        if X_val is not None:
            errors = y_val - self.ridge_.predict(X_val)
            self.shift_ = np.average(errors, weights=sample_weight_val)
        return self

    def predict(self, X):
        return self.ridge_.predict(X) + self.shift_


class Loop:
    """Nested cross-validation, written out with one fit at a time."""

    def __init__(self, model, X, y, weights, groups, gap, pool):
        self.__dict__.update(locals())

    def predict(self, params, train, test):
        metadata = {}
        if self.weights is not None:
            metadata["sample_weight"] = self.weights[train]
        if self.model.validation and self.gap is not None:
            days = self.groups[train].astype(int)
            metadata["validation_times"] = np.column_stack([days, days - self.gap])
        elif self.model.validation and self.groups is not None:
            metadata["groups"] = self.groups[train]
        model = clone(self.model).set_params(**params)
        return model.fit(self.X[train], self.y[train], **metadata).predict(self.X[test])

    def score(self, settings, splits):
        """Return the score of one setting per split."""
        parts = [
            (test, self.predict(p, train, test))
            for p, (train, test) in zip(settings, splits)
        ]
        if self.pool:
            parts = [tuple(map(np.concatenate, zip(*parts)))]
        weights = np.ones(N_ROWS) if self.weights is None else self.weights
        return np.mean(
            [r2_score(self.y[r], p, sample_weight=weights[r]) for r, p in parts]
        )

    def split(self, cv, rows):
        groups = None if self.groups is None else self.groups[rows]
        return [(rows[a], rows[b]) for a, b in cv.split(rows, None, groups)]

    def inner_splits(self, cv, outer, train, share_folds):
        if not share_folds:
            return self.split(cv, train)
        pairs = [[side[np.isin(side, train)] for side in pair] for pair in outer]
        return [pair for pair in pairs if all(map(len, pair))]

    def run(self, grid, cv, share_folds):
        """Return each outer fold's winner, and the nested score."""
        outer, winners, kept = self.split(cv, np.arange(N_ROWS)), [], []
        for train, test in outer:
            if inner := self.inner_splits(cv, outer, train, share_folds):
                candidates = list(ParameterGrid(grid))
                means = [self.score([p] * len(inner), inner) for p in candidates]
                winners.append(candidates[np.argmax(means)])
                kept.append((train, test))
        return winners, self.score(winners, kept)


@settings(max_examples=2 * settings().max_examples)
@given(data=st.data())
def test_agrees_with_a_hand_written_loop(data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    X, y = regression(N_ROWS, 3, seed=int(rng.integers(1000)))
    design = pick("rows", "groups", "dates")
    cv, groups = shuffled(3), None
    if design == "groups":
        cv, groups = GroupKFold(3), rng.permutation(N_ROWS) // 4
    elif design == "dates":
        cv = WalkForwardSplit(3, test_size=4, gap=pick(0, 1))
        groups = (rng.permutation(N_ROWS) // 2).astype("datetime64[D]")
    validation, weights = pick(None, 0.25), pick(None, rng.uniform(1, 3, N_ROWS))
    last = StopsEarly() if validation else pick(StopsEarly(), Ridge())
    model = FoldSafePipeline(
        [("scale", StandardScaler()), ("last", last)], validation=validation
    )
    strong = {"scale__with_std": [True, False], "last__alpha": [8]}
    grid = [{"scale__with_std": [False], "last__alpha": [0.1]}, strong]
    pool, share_folds = pick(False, True), pick(False, True)
    families = pick(None, "last__alpha")
    with tempfile.TemporaryDirectory() as folder, parallel_config("threading"), quiet():
        search = NestedSearchCV(
            model,
            grid,
            cv=cv,
            pool=pool,
            share_folds=share_folds,
            families=families,
            share_work=pick(True, False),
            n_jobs=pick(None, 2),
            checkpoint=pick(None, folder),
        )
        metadata = {"groups": groups} | (
            {} if weights is None else {"sample_weight": weights}
        )
        for _ in range(1 + bool(search.checkpoint)):
            search.fit(X, y, **metadata)
        loop = Loop(model, X, y, weights, groups, getattr(cv, "gap", None), pool)
        winners, score = loop.run(grid, cv, share_folds)
        assert search.best_params_per_fold_ == winners
        assert_allclose(search.nested_score_, score, rtol=1e-9)
        if families:
            expected = loop.run(strong, cv, share_folds)[1]
            assert_allclose(search.family_reports()["8"].interval().estimate, expected)


@pytest.mark.parametrize(
    "options, match",
    [
        ({"share_folds": True, "outer_cv": 3}, "outer_cv cannot be set too"),
        ({"share_folds": True, "cv": 2}, "three"),
        ({"pool": True, "scoring": lambda *_: 0.0}, "needs one fitted model"),
        ({"families": "last"}, "must name a searched parameter"),
        ({"estimator__last": Ridge()}, "eval_set"),
        ({"cv": WalkForwardSplit(3)}, "groups"),
    ],
)
def test_a_combination_that_cannot_work_is_refused(options, match):
    model = FoldSafePipeline([("last", StopsEarly())], validation=0.25)
    search = NestedSearchCV(model, {"last__alpha": [1, 2]}).set_params(**options)
    with pytest.raises(ValueError, match=match):
        search.fit(*regression())
