"""NestedReport and compare."""

import pickle

import numpy as np
import pytest
from helpers import classification, counting, quiet, regression, shuffled
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import RFE, SelectKBest, chi2, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC

from sknested import NestedReport, NestedSearchCV, compare

pd = pytest.importorskip("pandas")

X, y = classification(100)
XR, YR = regression(100)
MODEL, GRID = LogisticRegression(), {"C": [0.01, 1]}


def test_report_fits_nothing_and_keeps_no_rows_or_models():
    search = NestedSearchCV(MODEL, GRID, return_estimator=True).fit(X, y)
    with counting(LogisticRegression) as counts:
        report = search.report()
        text = str(report)
    stored = pickle.dumps(report)
    assert (
        not counts
        and X[0].tobytes() not in stored
        and b"LogisticRegression" not in stored
    )
    assert str(pickle.loads(stored)) == text
    assert (
        report.optimism
        == search.outer_results_["inner_score"].mean() - search.nested_score_
    )


@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions_are_those_of_cross_val_predict(method, n_classes):
    rows, labels = classification(90, classes=n_classes)
    labels = np.array(["a", "b", "c"])[labels]
    found = (
        NestedSearchCV(MODEL, GRID, cv=3).fit(rows, labels).report().predictions(method)
    )
    theirs = ms.cross_val_predict(
        ms.GridSearchCV(MODEL, GRID, cv=3), rows, labels, cv=3, method=method
    )
    assert_array_equal(found.y_pred, theirs[found.row])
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
        NestedSearchCV(MODEL, GRID, outer_cv=cv)
        .fit(X, y, sample_weight=weights)
        .report()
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
        NestedSearchCV(
            MODEL, GRID, scoring={"auc": "roc_auc", "brier": "neg_brier_score"}
        )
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
    assert_allclose(report.interval("accuracy"), (1, 0.9284, 1), atol=1e-4)
    assert report.interval("roc_auc").low == pytest.approx(36 / (36 + 2.776445**2))


@pytest.mark.parametrize(
    "call, match",
    [
        (lambda r: r.interval("f1"), "not among the outer metrics"),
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
    inner = ms.GridSearchCV(MODEL, GRID, scoring="roc_auc")
    report = (
        NestedSearchCV(inner, scoring="f1", outer_cv=ms.ShuffleSplit(1, random_state=0))
        .fit(X, y)
        .report()
    )
    assert "no interval: one outer split" in str(report) and "another metric" in str(
        report
    )
    assert "nan" not in str(report)
    with pytest.warns(UserWarning, match="one outer split"):
        assert np.isnan(report.interval().low)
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
        ms.RepeatedKFold(n_splits=5, n_repeats=4, random_state=0),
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
    report = search.fit(XR[:30], YR[:30]).report()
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
            SVC(), {"C": [-1, *np.geomspace(0.5, 50, 12)]}, outer_cv=shuffled(8)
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

    report = NestedSearchCV(Brittle(), GRID).fit(X, y).report()
    assert len(report.predictions().y_pred) == 100
    with pytest.raises(ValueError, match="not available"):
        report.predictions("predict_proba")


# Features

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(120, 4)), columns=["a", "a_b", "c", "d"]).assign(
    kind=list("uvw") * 40
)
TARGET = 9 * TABLE["a_b"] + 20 * (TABLE["kind"] == "u") + RNG.normal(size=120)
NUMBERS = TABLE.iloc[:, :4]
BEST = SelectKBest(f_regression, k=1)


@pytest.mark.parametrize(
    "steps, data, expected",
    [
        ([StandardScaler(), BEST, Ridge()], NUMBERS, {"a_b"}),
        ([BEST, PCA(), Ridge()], NUMBERS.to_numpy(), {"x1"}),
        ([SimpleImputer(), FunctionTransformer(np.cbrt), Lasso(3)], NUMBERS, {"a_b"}),
        ([TransformedTargetRegressor(Lasso(3))], NUMBERS, {"a_b"}),
        ([PolynomialFeatures(include_bias=False), BEST, Ridge()], NUMBERS, {"a_b"}),
        ([make_union(BEST, StandardScaler()), Lasso(3)], NUMBERS, {"a_b"}),
        ([RFE(Ridge(), n_features_to_select=1)], NUMBERS, {"a_b"}),
        (
            [
                make_column_transformer(
                    (OneHotEncoder(), ["kind"]), remainder="passthrough"
                ),
                Lasso(1),
            ],
            TABLE,
            {"a_b", "kind"},
        ),
        (
            [
                make_column_transformer((BEST, slice("a", "c")), ("passthrough", [3])),
                Ridge(),
            ],
            TABLE,
            {"a_b", "d"},
        ),
        (
            [
                make_column_transformer(
                    (PCA(1), ["a", "c"]), (StandardScaler(), ["a_b"])
                ),
                BEST,
                Ridge(),
            ],
            TABLE,
            {"a_b"},
        ),
    ],
    ids=range(10),
)
def test_features_are_named_as_in_the_input(steps, data, expected):
    found = (
        NestedSearchCV(make_pipeline(*steps), cv=3)
        .fit(data, TARGET)
        .report()
        .feature_stability()
    )
    assert list(found.feature) == list(
        getattr(data, "columns", ["x0", "x1", "x2", "x3"])
    )
    assert set(found.feature[found.frequency > 0]) == expected and found.stability == 1


def test_frequencies_are_those_of_the_fold_models():
    model = make_pipeline(SelectKBest(k=5), LinearSVC(penalty="l1", C=0.05))
    search = NestedSearchCV(model, {}, return_estimator=True).fit(
        *classification(100, 30)
    )
    pipes = [fitted.best_estimator_ for fitted in search.outer_results_["estimator"]]
    used = [pipe[0].inverse_transform(pipe[1].coef_)[0] != 0 for pipe in pipes]
    assert_array_equal(
        search.report().feature_stability().frequency, np.mean(used, axis=0)
    )
    assert "Feature stability" in str(search.report())


def test_terms_of_raw_text():
    texts = [
        f"{'good' if label else 'bad'} filler{row % 3} rare{row}"
        for row, label in enumerate(y)
    ]
    model = make_pipeline(CountVectorizer(), SelectKBest(chi2, k=2), MODEL)
    found = NestedSearchCV(model).fit(texts, y).report().feature_stability()
    assert set(found.feature[found.frequency == 1]) == {"good", "bad"}
    with pytest.raises(ValueError, match="X has no columns"):
        NestedSearchCV(make_pipeline(CountVectorizer(), MODEL)).fit(
            texts, y
        ).report().feature_stability()


def test_selection_after_mixing_selects_no_input():
    report = (
        NestedSearchCV(make_pipeline(PCA(), BEST, Ridge()))
        .fit(NUMBERS, TARGET)
        .report()
    )
    with pytest.warns(UserWarning, match="every fold uses all features"):
        assert (report.feature_stability().frequency == 1).all()


# From cross_validate


@pytest.mark.parametrize("scoring", [None, "f1", ["accuracy", "roc_auc"]])
def test_from_cv_results(scoring):
    search = ms.GridSearchCV(
        make_pipeline(SelectKBest(k=3), MODEL),
        {"selectkbest__k": [2, 3]},
        scoring="roc_auc",
    )
    results = ms.cross_validate(
        search, X, y, scoring=scoring, return_estimator=True, return_indices=True
    )
    ours, theirs = (
        NestedReport.from_cv_results(results, X, y),
        NestedSearchCV(search, scoring=scoring).fit(X, y).report(),
    )
    assert ours.interval() == theirs.interval()
    assert_array_equal(
        ours.predictions("predict_proba").y_pred,
        theirs.predictions("predict_proba").y_pred,
    )
    assert str(ours).splitlines() == [
        line for line in str(theirs).splitlines() if "best_score_" not in line
    ]


def test_from_cv_results_errors():
    with pytest.raises(ValueError, match="return_estimator=True"):
        NestedReport.from_cv_results(ms.cross_validate(MODEL, X, y), X, y)
    results = ms.cross_validate(MODEL, X, y, return_estimator=True, return_indices=True)
    with pytest.raises(ValueError, match="same X and y"):
        NestedReport.from_cv_results(results, X[:50], y[:50])


# compare


def fitted(model=MODEL, target=y, sample_weight=None, **options):
    params = {} if sample_weight is None else {"sample_weight": sample_weight}
    return NestedSearchCV(model, **options).fit(X, target, **params)


def test_compare():
    searches = {
        "logistic": fitted(),
        "svm": fitted(SVC(), scoring="accuracy"),
        "knn": fitted(KNeighborsClassifier()),
    }
    table = pd.DataFrame(
        compare(searches | {"knn": searches["knn"].report()}, rope=0.01)
    )
    assert (
        " ".join(table)
        == "first second difference low high pvalue pvalue_holm prob_first prob_rope prob_second"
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
        result = compare({"a": fitted(), "b": fitted(target=np.array(["n", "p"])[y])})
    assert result["pvalue"] == [1] and np.isnan(result["low"]).all()


@pytest.mark.parametrize(
    "other, options, match",
    [
        (lambda: fitted(outer_cv=shuffled(5)), {}, "different outer splits"),
        (lambda: fitted(target=1 - y), {}, "different targets"),
        (lambda: fitted(sample_weight=y + 1.0), {}, "weighted differently"),
        (lambda: fitted(scoring="f1"), {}, "reports accuracy, but 'b' reports f1"),
        (lambda: ms.GridSearchCV(MODEL, GRID), {}, "no outer scores"),
        (fitted, {"rope": -1}, "rope must be"),
        (fitted, {"searches": {"a": None}}, "two or more"),
    ],
)
def test_compare_refuses(other, options, match):
    with pytest.raises((ValueError, TypeError), match=match):
        compare(**{"searches": {"a": fitted(), "b": other()}} | options)
