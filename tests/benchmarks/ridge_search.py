"""A nested search over ridge or naive Bayes in NumPy, fast enough for simulations.

It gives the report that `NestedSearchCV` gives, as tests/statistics checks.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn import model_selection as ms
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sknested import NestedReport, NestedSearchCV
from sknested._model_selection.indices import PackedIndices, Split
from sknested._results.data import describe_data
from sknested._results.result import NestedCVResult, OuterFoldResult
from sknested._scoring.metric_info import metric_info_of
from sknested._scoring.scorers import NamedScorer

MSE, MAE = "neg_mean_squared_error", "neg_mean_absolute_error"
CLASSIFICATION = ("accuracy", "balanced_accuracy", "roc_auc", "f1")
REGRESSION = (MSE, MAE, "r2")
ALPHAS = np.array([0.1, 1, 10, 100, 1000])
SMOOTHINGS = np.array([1e-3, 0.1, 1])


def score(metric, y, output, weights):
    """Return a metric for each column of `output`: predictions, or decisions."""
    if metric in REGRESSION:
        errors = np.abs(output - y[:, None]) ** (1 if metric == MAE else 2)
        if metric != "r2":
            return -(weights @ errors) / weights.sum()
        total = weights @ (y - np.average(y, weights=weights)) ** 2
        return 1 - weights @ errors / (total or np.nan)
    positive, negative = weights * y, weights * (1 - y)
    n_positive, n_negative = positive.sum() or np.nan, negative.sum() or np.nan
    if metric == "roc_auc":
        areas = []
        for column in output.T:
            order = np.argsort(column)
            ranked, below = column[order], np.append(0, np.cumsum(negative[order]))
            credit = sum(
                below[ranked.searchsorted(ranked, s)] for s in ("left", "right")
            )
            areas.append(positive[order] @ credit / 2)
        return np.array(areas) / (n_positive * n_negative)
    true_positive, true_negative = positive @ (output > 0), negative @ (output <= 0)
    if metric == "accuracy":
        return (true_positive + true_negative) / weights.sum()
    if metric == "sensitivity":
        return true_positive / n_positive
    if metric == "f1":
        total = positive.sum() + weights @ (output > 0)
        return 2 * true_positive / np.maximum(total, 1e-300)
    return (true_positive / n_positive + true_negative / n_negative) / 2


@cache
def info_of(metric):
    return metric_info_of(NamedScorer("score", get_scorer(metric)), None)


class Search(NamedTuple):
    """`model` is "ridge", "balanced ridge" or "bayes", and `tune` picks the winners."""

    model: str
    tune: str

    @property
    def metrics(self):
        return REGRESSION if self.tune in REGRESSION else CLASSIFICATION

    def inner_cv(self, groups, is_ordered):
        if is_ordered:
            return ms.TimeSeriesSplit(3)
        if groups is not None:
            return ms.GroupKFold(3)
        return ms.KFold(3) if self.tune in REGRESSION else ms.StratifiedKFold(3)

    def real(self, outer, groups=None):
        """Return the `NestedSearchCV` that `run` stands for."""
        class_weight = "balanced" if self.model == "balanced ridge" else None
        model, grid = RidgeClassifier(class_weight=class_weight), {"m__alpha": ALPHAS}
        if self.model == "bayes":
            model, grid = GaussianNB(), {"m__var_smoothing": SMOOTHINGS}
        elif self.tune in REGRESSION:
            model = Ridge()
        return NestedSearchCV(
            Pipeline([("scale", StandardScaler()), ("m", model)]),
            grid,
            scoring=self.metrics,
            refit=self.tune,
            cv=self.inner_cv(groups, False),
            outer_cv=outer,
        )

    def fit_candidates(self, X, y):
        """Return a function from rows to the output of each candidate."""
        centre, scale = X.mean(axis=0), X.std(axis=0)
        scale[scale < 1e-12] = 1
        Z = (X - centre) / scale
        fit = _fit_bayes if self.model == "bayes" else self._fit_ridge
        predict = fit(Z, y)
        return lambda rows, chosen=slice(None): predict((rows - centre) / scale, chosen)

    def _fit_ridge(self, Z, y):
        weights = np.ones(len(y))
        if self.model == "balanced ridge":
            weights = (len(y) / (2 * np.bincount(y)))[y]
        target = y if self.tune in REGRESSION else 2.0 * y - 1
        centre, mean = weights @ Z / weights.sum(), weights @ target / weights.sum()
        weighted = (Z - centre).T * weights
        values, vectors = np.linalg.eigh(weighted @ (Z - centre))
        rotated = vectors.T @ (weighted @ (target - mean))
        coef = vectors @ (rotated[:, None] / (values[:, None] + ALPHAS))
        return lambda rows, chosen: (rows - centre) @ coef[:, chosen] + mean

    def fit_winner(self, X, y, groups, is_ordered):
        """Tune on some rows, and return a function from rows to the winner's output."""
        scores = [
            score(
                self.tune,
                y[test],
                self.fit_candidates(X[train], y[train])(X[test]),
                np.ones(len(test)),
            )
            for train, test in self.inner_cv(groups, is_ordered).split(X, y, groups)
        ]
        best = int(np.nan_to_num(np.nanmean(scores, axis=0)).argmax())
        predict = self.fit_candidates(X, y)
        return lambda rows: predict(rows, [best])

    def run(self, X, y, outer, groups=None, weights=None, times=None):
        """Return the report and the final model. Only outer scores are weighted."""
        is_ordered, is_regression = times is not None, self.tune in REGRESSION
        inner_groups = None if is_ordered else groups
        row_weights = np.ones(len(y)) if weights is None else weights
        folds, scores = [], {metric: [] for metric in self.metrics}
        for train, test in outer:
            own = None if inner_groups is None else inner_groups[train]
            output = self.fit_winner(X[train], y[train], own, is_ordered)(X[test])
            for metric, values in scores.items():
                values.extend(score(metric, y[test], output, row_weights[test]))
            responses = {"predict": output[:, 0]}
            if not is_regression:
                labels = (output[:, 0] > 0).astype(int)
                responses = {"predict": labels, "decision_function": output[:, 0]}
            classes = None if is_regression else np.arange(2)
            folds.append(
                OuterFoldResult({"m": 0}, classes=classes, responses=responses)
            )
        result = NestedCVResult(
            splits=[Split(*map(PackedIndices.of, pair)) for pair in outer],
            folds=folds,
            scores={metric: np.array(values) for metric, values in scores.items()},
            metrics={metric: info_of(metric) for metric in self.metrics},
            metric=self.tune,
            picks_winners=True,
            best_score=np.nan,
            estimator_type="regressor" if is_regression else "classifier",
            notes=[],
            time_order=times,
            **describe_data(X, y, weights, groups),
        )
        return NestedReport(result), self.fit_winner(X, y, inner_groups, is_ordered)


def _fit_bayes(Z, y):
    """Return a function from rows to the log odds of the positive class."""
    floors = SMOOTHINGS * Z.var(axis=0).max()
    moments = [
        (len(own), own.mean(axis=0), own.var(axis=0)[:, None] + floors)
        for own in (Z[y == 0], Z[y == 1])
    ]

    def predict(rows, chosen):
        negative, positive = (
            np.log(size)
            - np.log(variance[:, chosen]).sum(axis=0) / 2
            - (rows - mean) ** 2 @ (0.5 / variance[:, chosen])
            for size, mean, variance in moments
        )
        return positive - negative

    return predict
