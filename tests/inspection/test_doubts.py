"""When the default interval is widened for groups, and when it gets a note."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, StratifiedShuffleSplit

from sknested import NestedSearchCV
from sknested._inspection.doubts import doubt_notes

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(400, 2)), RNG.normal(size=400)
PATIENTS, Q2 = np.arange(400) // 20, stats.t.ppf(0.975, 4) ** 2


def interval(X, y, groups, **options):
    search = NestedSearchCV(RidgeClassifier(), **options)
    return search.fit(X, y, groups=groups).report().interval()


def test_patients_with_one_label_count_once():
    y = PATIENTS % 2
    found = interval(X + 50 * y[:, None], y, PATIENTS)
    assert found == pytest.approx((1, 20 / (20 + Q2), 1))


def test_patients_with_mixed_labels_count_by_how_alike_their_rows_are():
    y = np.arange(400) % 2
    alike, unlike = (
        interval(rows + 50 * y[:, None], y, PATIENTS)
        for rows in (X[PATIENTS] + X / 10, X)
    )
    assert alike.estimate == unlike.estimate == 1
    assert alike.low < 25 / (25 + Q2) and unlike.low > 380 / (380 + Q2)


@pytest.mark.parametrize(
    "outer_cv", [5, StratifiedShuffleSplit(8, test_size=0.3, random_state=0)]
)
def test_loss_allows_for_the_class_shares_that_stratified_folds_hide(outer_cv):
    y = np.arange(200) % 10 == 0
    model = LogisticRegression(C=1e-3)
    search = NestedSearchCV(model, scoring="neg_brier_score", outer_cv=outer_cv)
    report = search.fit(X[:200], y).report()
    # Each prediction is about 0.1, so a row's loss is 0.01 or 0.81.
    n_tested = len(set(report.predictions().row))
    error = np.std((y - 0.1) ** 2) / np.sqrt(n_tested)
    quantile = stats.t.ppf(
        0.975, round(n_tested / search.outer_results_["n_test"][0]) - 1
    )
    expected = -0.09 * np.exp(np.array([0, 1, -1]) * quantile * error / 0.09)
    assert report.interval() == pytest.approx(expected, rel=0.02)
    assert np.ptp(report.interval(method="corrected_t")) < 0.001


def test_a_few_large_sites_keep_a_useful_interval():
    sites = np.arange(400) // 80
    y = (X[:, 0] + 0.3 * NOISE > 0.2 * sites - 0.4).astype(int)
    folds = list(LeaveOneGroupOut().split(X, y, sites))
    as_sites, as_rows = (interval(X, y, g, outer_cv=folds) for g in (sites, None))
    assert as_sites.high - as_sites.low < 1.1 * (as_rows.high - as_rows.low)


def notes(model, y, n_rows=400, **options):
    search = NestedSearchCV(model, {"alpha": [1, 10]}, cv=2, **options)
    return doubt_notes(search.fit(X[:n_rows], y[:n_rows]).report()._record)


def test_note_on_outliers():
    y = X[:, 0] + NOISE
    assert notes(Ridge(), y) == []
    y[:3] += 30
    (note,) = notes(Ridge(), y, scoring=["neg_mean_squared_error", "r2"], pool=True)
    assert "of the squared error comes from 20 of 400 rows" in note
    assert notes(Ridge(), y, scoring="neg_mean_absolute_error") == []


def test_note_on_few_predicted_positives():
    rare, common = X[:, 0] + NOISE > 1.7, X[:, 0] + NOISE > 0
    both = {"scoring": ["roc_auc", "f1"], "refit": "roc_auc"}
    (note,) = notes(RidgeClassifier(), rare, **both)
    assert f"where {rare.mean():.1%} are" in note and "interval of f1" in note
    assert notes(RidgeClassifier(), common, **both) == []
    assert notes(RidgeClassifier(), rare, **both | {"refit": "f1"}) == []


def test_note_on_r2_of_small_folds():
    y = X[:, 0] + NOISE
    (note,) = notes(Ridge(), y, 36, outer_cv=12)
    assert "mean over small folds runs low" in note
    assert notes(Ridge(), y, 36, outer_cv=12, pool=True) == []
