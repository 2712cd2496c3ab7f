"""The report of the final model on new rows."""

import pickle
from functools import cache

import numpy as np
import pytest
from helpers import classification, counting, regression
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sknested import (
    FoldSafePipeline,
    LeakageError,
    LeakageWarning,
    NestedReport,
    NestedScoreDisplay,
    NestedSearchCV,
    compare,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
LABELS = (RNG.random(600) < 0.3).astype(int)
ROWS = 5 + 3 * (RNG.normal(size=(600, 3)) + 0.7 * LABELS[:, None])
X, y, X_NEW, Y_NEW = ROWS[:100], LABELS[:100], ROWS[100:], LABELS[100:]


def unfitted(**options):
    options = {"scoring": "roc_auc", "cv": 2} | options
    return NestedSearchCV(LogisticRegression(), {"C": [0.01, 1]}, **options)


@cache
def fitted(**options):
    return unfitted(**options).fit(X, y)


def delong_error(*scores):
    """Return DeLong's standard error of one AUC, or of the difference of two."""
    credit = sum(
        sign * np.sign(own[Y_NEW == 1][:, None] - own[Y_NEW == 0]) / 2
        for sign, own in zip((1, -1), scores)
    )
    placements = credit.mean(axis=1), credit.mean(axis=0)
    return np.sqrt(sum(values.var(ddof=1) / len(values) for values in placements))


def test_it_scores_the_final_model_and_fits_nothing():
    search, weights = fitted(), 1.0 + np.arange(500) % 3
    with counting(LogisticRegression) as counts:
        report = search.report(X_NEW, Y_NEW, sample_weight=weights)
    stored = pickle.dumps(report)
    assert not counts and X_NEW[0].tobytes() not in stored and b"coef_" not in stored
    report, p = pickle.loads(stored), search.predict_proba(X_NEW)[:, 1]
    expected = [
        metrics.roc_auc_score(Y_NEW, p, sample_weight=weights),
        metrics.recall_score(Y_NEW, p >= 0.2, sample_weight=weights),
        metrics.brier_score_loss(Y_NEW, p, sample_weight=weights),
    ]
    found = report.evaluate(["roc_auc", "sensitivity", "brier_score"], threshold=0.2)
    assert_allclose(found["estimate"], expected)
    assert_allclose(report.interval(), [expected[0], found["low"][0], found["high"][0]])
    assert_allclose(report.calibration(1).prob_pred, np.average(p, weights=weights))
    assert_allclose(report.predictions("predict_proba").y_pred[:, 1], p)
    assert f"{expected[0]:.3f}" in str(report) and "500" in report.methods()


def test_limits_of_the_auc_agree_with_delong():
    estimate, low, high = fitted().report(X_NEW, Y_NEW).interval()
    margin = stats.norm.ppf(0.975) * delong_error(fitted().decision_function(X_NEW))
    assert high - low == pytest.approx(2 * margin, rel=0.01)
    assert_allclose([low, high], [estimate - margin, estimate + margin], atol=0.005)


def test_compare_agrees_with_delongs_paired_test():
    other = NestedSearchCV(GaussianNB(), scoring="roc_auc").fit(X[:, :2], y)
    reports = {
        "all": fitted().report(X_NEW, Y_NEW),
        "two": other.report(X_NEW[:, :2], Y_NEW),
    }
    found = compare(reports)
    error = delong_error(
        fitted().decision_function(X_NEW), other.predict_proba(X_NEW[:, :2])[:, 1]
    )
    gap = fitted().score(X_NEW, Y_NEW) - other.score(X_NEW[:, :2], Y_NEW)
    assert_allclose(found["difference"], gap)
    assert_allclose(found["high"] - gap, 1.96 * error, rtol=0.03)
    for second in (other, other.report(X_NEW[1:, :2], Y_NEW[1:])):
        with pytest.raises(ValueError, match="do not score the same rows"):
            compare(reports | {"two": second})


def test_copies_within_groups_narrow_nothing():
    rows = np.repeat(np.arange(200), 3)
    once = fitted().report(X_NEW[:200], Y_NEW[:200])
    thrice = fitted().report(X_NEW[rows], Y_NEW[rows], groups=rows)
    assert_allclose(thrice.interval(), once.interval())
    assert thrice.evaluate(unit="group")["n"] == [200]


def test_names_of_groups_need_no_order():
    codes = np.arange(500) // 2
    mixed = np.array([f"p{c}" if c % 2 else c for c in codes], dtype=object)
    found, expected = (fitted().report(X_NEW, Y_NEW, g) for g in (mixed, codes))
    assert found.interval() == expected.interval()


def test_a_cohort_may_lack_a_class():
    rows, labels = classification(150, classes=3)
    search = NestedSearchCV(GaussianNB()).fit(rows[:90], labels[:90])
    kept = 90 + np.flatnonzero(labels[90:] > 0)
    report = search.report(rows[kept], labels[kept], pos_label=2)
    p = search.predict_proba(rows[kept])
    assert report.interval().estimate == search.score(rows[kept], labels[kept])
    assert_allclose(
        report.evaluate("roc_auc")["estimate"],
        metrics.roc_auc_score(labels[kept] == 2, p[:, 2]),
    )


def test_a_scorer_that_needs_the_model_gives_its_score_without_limits():
    rows, targets = regression(80)
    search = NestedSearchCV(
        Ridge(), {"alpha": [1]}, scoring=lambda m, X, y: m.score(X, y)
    )
    report = search.fit(rows[:40], targets[:40]).report(rows[40:], targets[40:])
    with pytest.warns(UserWarning, match="name a metric"):
        assert report.interval().estimate == pytest.approx(
            report.interval("r2").estimate
        )


@pytest.mark.parametrize("kind", [Pipeline, FoldSafePipeline])
def test_a_search_that_ends_a_pipeline_is_asked_through_the_pipeline(kind):
    pipeline = kind([("scale", StandardScaler()), ("search", unfitted())]).fit(X, y)
    report = NestedReport.from_estimator(pipeline, X_NEW, Y_NEW)
    assert_allclose(
        report.predictions("predict_proba").y_pred, pipeline.predict_proba(X_NEW)
    )
    with pytest.raises(ValueError, match=r"from_estimator\(pipeline"):
        pipeline[-1].report(X_NEW, Y_NEW)
    with pytest.raises(LeakageError):
        NestedReport.from_estimator(pipeline, X, y)


def test_a_precomputed_kernel():
    search = NestedSearchCV(SVC(kernel="precomputed"), cv=2).fit(X @ X.T, y)
    expected = search.score(X_NEW @ X.T, Y_NEW)
    assert search.report(X_NEW @ X.T, Y_NEW).interval().estimate == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match="between the new rows and those of fit"):
        search.report(X_NEW @ X_NEW.T, Y_NEW)


@pytest.mark.parametrize("rows", [slice(100), slice(None), slice(95, 300)])
def test_rows_of_fit_are_a_leak(rows):
    with pytest.raises(LeakageError, match="final model was fitted on"):
        fitted().report(ROWS[rows], LABELS[rows])
    with pytest.warns(LeakageWarning):
        report = fitted(on_leak="warn").report(ROWS[rows], LABELS[rows])
    assert "final model was fitted on" in report.methods()


def test_other_columns_are_refused():
    frame = pytest.importorskip("pandas").DataFrame(ROWS, columns=["a", "b", "c"])
    search = unfitted().fit(frame[:100], y)
    for new, match in (
        (frame[["b", "a", "c"]], "another order"),
        (frame[["a", "c"]], r"only one has \['b'\]"),
        (frame.assign(d=1), r"only one has \['d'\]"),
        (ROWS[:, :2], "2 columns, but fit got 3"),
    ):
        with pytest.raises(ValueError, match=match):
            search.report(new[100:], Y_NEW)


@pytest.mark.parametrize(
    "call, match",
    [
        (lambda: fitted().report(X_NEW, Y_NEW + 1), r"labels \[2\]"),
        (lambda: fitted().report(X_NEW, Y_NEW.astype(str)), r"labels \['0', '1'\]"),
        (lambda: fitted().report(X_NEW), "needs their targets"),
        (lambda: fitted().report(X_NEW[:0], Y_NEW[:0]), "needs targets"),
        (lambda: fitted().report(X_NEW, np.c_[Y_NEW, Y_NEW]), "y has the shape"),
        (lambda: fitted().report(X_NEW, Y_NEW[1:]), "inconsistent numbers"),
        (lambda: fitted().report(X_NEW * np.nan, Y_NEW), "NaN"),
        (lambda: fitted().report(X_NEW, Y_NEW, sample_weight=-Y_NEW), "at least 0"),
        (lambda: unfitted().report(X_NEW, Y_NEW), "not fitted"),
        (lambda: unfitted(refit=False).fit(X, y).report(X_NEW, Y_NEW), "refit"),
        (lambda: NestedReport.from_estimator(SVC(), X, y), "NestedSearchCV"),
    ],
)
def test_refusals(call, match):
    with pytest.raises((ValueError, TypeError), match=match):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda report: report.optimism,
        lambda report: report.interval(method="corrected_t"),
        NestedReport.param_stability,
        NestedReport.feature_stability,
        NestedScoreDisplay.from_report,
    ],
)
def test_what_needs_folds_says_so(call):
    with pytest.raises(ValueError, match="needs outer folds"):
        call(fitted().report(X_NEW, Y_NEW))


def test_groups_that_fit_got_are_noted():
    search = unfitted().fit(X, y, groups=np.arange(100) // 2)
    with pytest.warns(LeakageWarning, match="10 of these groups"):
        report = search.report(X_NEW, Y_NEW, 40 + np.arange(500) // 2)
    assert "10 of these groups" in str(report)


def test_missing_groups_are_refused():
    groups = np.where(np.arange(500) < 80, np.nan, np.arange(500) // 4)
    with pytest.raises(ValueError, match="groups is missing in 80"):
        fitted().report(X_NEW, Y_NEW, groups)


def test_compare_by_group_needs_the_same_groups():
    groupings = {"rows": np.arange(500), "pairs": np.arange(500) // 2 * 2 + Y_NEW}
    reports = {k: fitted().report(X_NEW, Y_NEW, v) for k, v in groupings.items()}
    with pytest.raises(ValueError, match="group the rows differently"):
        compare(reports, unit="group")
