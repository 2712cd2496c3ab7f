"""NestedReport and compare."""

import pickle
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers import classification, counting, plain_loop, quiet, regression, shuffled
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.dummy import DummyClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import (
    GammaRegressor,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from sknested import NestedReport, NestedSearchCV, compare
from sknested._inspection.stability import parameter_profiles

pd = pytest.importorskip("pandas")

X, y = classification(100)
XR, YR = regression(100)
Q = stats.t.ppf(0.975, 99)
MODEL, GRID = LogisticRegression(), {"C": [0.01, 1]}


def test_report_fits_nothing_and_keeps_no_rows_or_models():
    search = NestedSearchCV(MODEL, GRID, cv=2, return_estimator=True).fit(X, y)
    with counting(LogisticRegression) as counts:
        report = search.report()
        text = str(report)
    stored = pickle.dumps(report)
    assert not counts and X[0].tobytes() not in stored and b"coef_" not in stored
    assert str(pickle.loads(stored)) == text
    assert (
        report.optimism
        == search.outer_results_["inner_score"].mean() - search.nested_score_
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions_are_those_of_a_plain_loop(n_classes):
    rows, labels = classification(90, classes=n_classes)
    labels, cv = np.array(["a", "b", "c"])[labels], ms.StratifiedKFold(3)
    search = ms.GridSearchCV(MODEL, GRID, cv=2)
    report = NestedSearchCV(search, outer_cv=cv).fit(rows, labels).report()
    tests = [test for _, test in cv.split(rows, labels)]
    models = [model for model, _ in plain_loop(search, rows, labels, cv)]
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        found = report.predictions(name)
        theirs = [getattr(m, name)(rows[test]) for m, test in zip(models, tests)]
        assert_array_equal(found.y_pred, np.concatenate(theirs))
    assert_array_equal(found.row, np.concatenate(tests))
    assert_array_equal(found.y_true, labels[found.row])
    assert_array_equal(found.fold, np.repeat([0, 1, 2], 30))


def test_multi_output_predictions():
    labels, search = (
        np.column_stack([y, y[::-1]]),
        NestedSearchCV(KNeighborsClassifier(), cv=2),
    )
    report = search.fit(X, labels).report()
    theirs = ms.cross_val_predict(
        search.estimator, X, labels, cv=2, method="predict_proba"
    )
    assert_array_equal(report.predictions("predict_proba").y_pred, theirs)
    assert 0.5 < report.pooled_score("roc_auc") <= 1


def test_pooled_score_is_per_repeat_and_weighted():
    cv, weights = (
        ms.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        1.0 + np.arange(100) % 4,
    )
    report = (
        NestedSearchCV(MODEL, outer_cv=cv).fit(X, y, sample_weight=weights).report()
    )
    found = report.predictions("decision_function")
    repeats = [slice(0, 100), slice(100, 200)]
    aucs = [
        metrics.roc_auc_score(
            found.y_true[r], found.y_pred[r], sample_weight=weights[found.row[r]]
        )
        for r in repeats
    ]
    assert report.pooled_score("roc_auc") == pytest.approx(np.mean(aucs))


def test_interval_of_each_metric():
    report = (
        NestedSearchCV(MODEL, scoring={"auc": "roc_auc", "brier": "neg_brier_score"})
        .fit(X, y)
        .report()
    )
    assert report.interval() == report.interval("auc") == report.interval("roc_auc")
    estimate, low, high = report.interval("brier")
    assert -1 <= low < estimate < high < 0
    assert report.interval(confidence=0.5).low > report.interval().low
    scores = report._record.scores["auc"]
    margin = 2.776445 * np.sqrt(0.45) * scores.std(ddof=1)
    assert report.interval(method="corrected_t").high == pytest.approx(
        scores.mean() + margin
    )


def test_perfect_scores_still_have_width():
    labels = np.arange(100) % 10 == 0
    rows = X + 50 * labels[:, None]
    report = (
        NestedSearchCV(MODEL, scoring=["accuracy", "roc_auc"])
        .fit(rows, labels)
        .report()
    )
    assert_allclose(report.interval("accuracy"), (1, 100 / (100 + Q**2), 1))
    assert report.interval("roc_auc").low == pytest.approx(36 / (36 + Q**2))


@pytest.mark.parametrize(
    "call, match",
    [
        (lambda r: r.interval("f2"), "not among the outer metrics"),
        (lambda r: r.interval(confidence=95), "between 0 and 1"),
        (lambda r: r.interval(method="t"), "method must be"),
        (lambda r: r.predictions("predict_proba"), "available methods are"),
        (lambda r: r.pooled_score("neg_log_loss"), "available methods are"),
        (lambda r: r.pooled_score(lambda *_: 0), "by name or from make_scorer"),
    ],
)
def test_clear_errors(call, match):
    with pytest.raises(ValueError, match=match):
        call(NestedSearchCV(SVC(), cv=2).fit(X, y).report())


def test_undefined_figures_say_why():
    inner = ms.GridSearchCV(MODEL, GRID, scoring="roc_auc", cv=2)
    report = (
        NestedSearchCV(inner, scoring="f1", outer_cv=ms.ShuffleSplit(1, random_state=0))
        .fit(X, y)
        .report()
    )
    assert "another metric" in str(report) and "nan" not in str(report)
    with pytest.warns(UserWarning, match="one outer split"):
        assert np.isnan(report.interval(method="corrected_t").low)
    with pytest.warns(UserWarning, match="another metric"):
        assert np.isnan(report.optimism)
    with pytest.warns(UserWarning, match="only one outer fold"):
        assert np.isnan(report.feature_stability().stability)


@pytest.mark.parametrize(
    "outer_cv",
    [
        ms.LeaveOneOut(),
        ms.TimeSeriesSplit(3),
        ms.ShuffleSplit(4, random_state=0),
        ms.RepeatedKFold(n_splits=3, n_repeats=4, random_state=0),
    ],
)
def test_summary_fits_one_screen(outer_cv):
    search = NestedSearchCV(
        Ridge(),
        {"alpha": [1e2, 1e3, 1e4]},
        scoring="neg_mean_absolute_error",
        cv=2,
        outer_cv=outer_cv,
    )
    report = search.fit(XR[:20], YR[:20]).report()
    lines = str(report).splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 88
    assert (
        lines[0].startswith("Nested neg_mean_absolute_error")
        and "95% interval" in lines[0]
    )
    assert "alpha won at the edge of its grid, with its lowest value (100)" in str(
        report
    )
    assert report.interval().low < search.nested_score_ < report.interval().high < 0


def test_notes_on_failures_and_unstable_winners():
    with quiet():
        search = NestedSearchCV(
            SVC(), {"C": [-1, *np.geomspace(0.5, 50, 12)]}, cv=2, outer_cv=shuffled(8)
        ).fit(X, y)
    assert "inner fits failed" in str(
        search.report()
    ) and "Winners are unstable" in str(search.report())
    table = pd.DataFrame(search.report().param_stability())
    assert list(table) == ["parameter", "value", "wins", "share"]
    expected = pd.Series([p["C"] for p in search.best_params_per_fold_]).value_counts()
    assert (
        dict(zip(table.value, table.wins)) == expected.to_dict()
        and table.share.sum() == 1
    )


def test_collecting_never_fails_a_fit():
    class Brittle(LogisticRegression):
        def predict_proba(self, X):
            raise RuntimeError

    report = NestedSearchCV(Brittle(), GRID, cv=2).fit(X, y).report()
    assert len(report.predictions().y_pred) == 100
    with pytest.raises(ValueError, match="not available"):
        report.predictions("predict_proba")


# From cross_validate


@pytest.mark.parametrize("scoring", [None, "f1", ["accuracy", "roc_auc"]])
def test_from_cv_results(scoring):
    search = ms.GridSearchCV(
        make_pipeline(SelectKBest(k=3), GaussianNB()),
        {"selectkbest__k": [2, 3]},
        scoring="roc_auc",
        cv=2,
    )
    results = ms.cross_validate(
        search, X, y, scoring=scoring, cv=2, return_estimator=True, return_indices=True
    )
    ours, theirs = (
        NestedReport.from_cv_results(results, X, y),
        NestedSearchCV(search, scoring=scoring).fit(X, y).report(),
    )
    without_final = NestedReport(replace(theirs._record, final_folds=None))
    assert ours.interval() == without_final.interval()
    assert_array_equal(
        ours.predictions("predict_proba").y_pred,
        theirs.predictions("predict_proba").y_pred,
    )
    assert set(str(ours).splitlines()) < set(str(without_final).splitlines())


def test_from_cv_results_errors():
    with pytest.raises(ValueError, match="return_estimator=True"):
        NestedReport.from_cv_results(ms.cross_validate(MODEL, X, y), X, y)
    results = ms.cross_validate(MODEL, X, y, return_estimator=True, return_indices=True)
    with pytest.raises(ValueError, match="same X and y"):
        NestedReport.from_cv_results(results, X[:50], y[:50])


# compare


@cache
def plain():
    return fitted()


def fitted(model=MODEL, target=y, sample_weight=None, **options):
    params = {} if sample_weight is None else {"sample_weight": sample_weight}
    return NestedSearchCV(model, **options).fit(X, target, **params)


def test_compare():
    searches = {
        "logistic": plain(),
        "svm": fitted(SVC(), scoring="accuracy"),
        "knn": fitted(KNeighborsClassifier()),
    }
    table = pd.DataFrame(
        compare(searches | {"knn": searches["knn"].report()}, rope=0.01)
    )
    assert (
        " ".join(table)
        == "first second difference low high pvalue pvalue_holm prob_first prob_rope "
        "prob_second"
    )
    assert list(zip(table["first"], table["second"])) == [
        ("logistic", "svm"),
        ("logistic", "knn"),
        ("svm", "knn"),
    ]
    gaps = (
        searches["svm"].outer_results_["test_score"]
        - searches["knn"].outer_results_["test_score"]
    )
    assert table.high[2] == pytest.approx(
        gaps.mean() + 2.776445 * np.sqrt(0.45) * gaps.std(ddof=1)
    )
    assert_allclose(table.filter(like="prob_").sum(axis=1), 1)
    assert (table.pvalue_holm >= table.pvalue).all()


def test_compare_identical_models():
    with pytest.warns(UserWarning, match="no spread"):
        result = compare({"a": plain(), "b": fitted(target=np.array(["n", "p"])[y])})
    assert result["pvalue"] == [1] and np.isnan(result["low"]).all()


@pytest.mark.parametrize(
    "other, options, match",
    [
        (lambda: fitted(outer_cv=shuffled(5)), {}, "different outer splits"),
        (lambda: fitted(sample_weight=y + 1.0), {}, "weighted differently"),
        (lambda: fitted(scoring="f1"), {}, "different metrics, accuracy and f1"),
        (lambda: ms.GridSearchCV(MODEL, GRID), {}, "no outer scores"),
        (plain, {"rope": -1}, "rope must be"),
        (plain, {"searches": {"a": None}}, "two or more"),
    ],
)
def test_compare_refuses(other, options, match):
    with pytest.raises((ValueError, TypeError), match=match):
        compare(**{"searches": {"a": plain(), "b": other()}} | options)


@pytest.mark.parametrize("positive", ["cancer", "sick"])
def test_interval_rests_on_the_positive_class_whatever_its_name(positive):
    is_sick = np.arange(100) < 10
    scoring = metrics.make_scorer(metrics.recall_score, pos_label=positive)
    search = NestedSearchCV(MODEL, scoring=scoring)
    search.fit(X + 10 * is_sick[:, None], np.where(is_sick, positive, "healthy"))
    assert search.report().interval() == pytest.approx((1, 10 / (10 + Q**2), 1))


def test_compare_tells_metrics_apart():
    def hits(model, X, y):
        return model.score(X, y)

    def misses(model, X, y):
        return -1 + model.score(X, y)

    searches = {
        f: NestedSearchCV(MODEL, scoring=f, cv=2).fit(X, y) for f in (hits, misses)
    }
    with pytest.raises(ValueError, match="different metrics, hits and misses"):
        compare(searches)
    searches = {m: NestedSearchCV(m).fit(X, y) for m in (MODEL, DummyClassifier())}
    assert compare(searches).metric == "accuracy"


def test_whole_numbers_and_shares_are_different_values():
    tree, grid = DecisionTreeClassifier(random_state=0), {"max_features": [1, 1.0]}
    search = NestedSearchCV(tree, grid, cv=2, outer_cv=12).fit(X, y)
    won = Counter(type(p["max_features"]) for p in search.best_params_per_fold_)
    table = search.report().param_stability()
    assert len(won) == 2 and dict(zip(map(type, table["value"]), table["wins"])) == won


def test_winners_stay_readable_under_long_names():
    name = "a_very_long_name_for_a_step" * 2
    search = NestedSearchCV(Pipeline([(name, MODEL)]), {f"{name}__C": [0.125]}, cv=2)
    text = str(search.fit(X, y).report())
    assert text.count(f"{name}__C=0.125") == 3  # two folds and the final model


def test_from_cv_results_notices_other_rows():
    results = ms.cross_validate(
        Ridge(), XR, YR, return_estimator=True, return_indices=True
    )
    with pytest.warns(UserWarning, match="could be reproduced"):
        NestedReport.from_cv_results(results, XR[::-1], YR)


def test_halving_search_is_profiled_on_its_first_round():
    X, y = regression(120)
    search = ms.HalvingGridSearchCV(Ridge(), {"alpha": [1, 10, 100, 1000]}, cv=2)
    report = NestedSearchCV(search.set_params(random_state=0)).fit(X, y).report()
    profiles = parameter_profiles(report._record)["alpha"]
    assert [len(profile) for profile in profiles] == [4, 4]


def test_compare_refuses_different_unnamed_metrics():
    counts = np.abs(YR) + 1
    searches = {
        kind: NestedSearchCV(kind(alpha=10), cv=2).fit(XR, counts)
        for kind in (PoissonRegressor, GammaRegressor)
    }
    with pytest.raises(ValueError, match="different unnamed"):
        compare(searches)
    absolute = metrics.make_scorer(lambda a, b: np.abs(a - b).mean())
    squared = metrics.make_scorer(lambda a, b: np.square(a - b).mean())
    first, second, third = (
        NestedSearchCV(Ridge(alpha), scoring=scoring, cv=2).fit(XR, YR)
        for alpha, scoring in ((1, absolute), (9, absolute), (9, squared))
    )
    assert np.isfinite(compare({"a": first, "b": second})["pvalue"]).all()
    with pytest.raises(ValueError, match="different unnamed"):
        compare({"a": first, "b": third})


def test_compare_takes_recoded_labels_unless_the_metric_has_a_positive_class():
    scoring = ["accuracy", "f1"]
    searches = {
        "a": NestedSearchCV(MODEL, scoring=scoring, cv=3).fit(X, y),
        "b": NestedSearchCV(SVC(), scoring=scoring, cv=3).fit(X, 1 - y),
    }
    gap = searches["a"].nested_score_ - searches["b"].nested_score_
    assert compare(searches)["difference"] == pytest.approx(gap)
    with pytest.raises(ValueError, match="different targets"):
        compare(searches, metric="f1")


def test_compare_refuses_other_labels():
    targets = {"a": y, "b": np.roll(y, 1)}
    with pytest.raises(ValueError, match="different targets"):
        compare({n: fitted(target=t, outer_cv=shuffled(5)) for n, t in targets.items()})


def test_predictions_make_a_table():
    table = pd.DataFrame(plain().report().predictions())
    assert_array_equal(table.sort_values("row")["y_true"], y)
