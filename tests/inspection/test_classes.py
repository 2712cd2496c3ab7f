"""The positive class: when it is known or asked for, and one against the rest."""

import pickle
from functools import cache

import numpy as np
import pytest
from helpers import classification, regression, shuffled
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from sknested import NestedReport, NestedSearchCV, compare

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, y = classification(90)
CASES = np.array(["control", "case"])[y]
X3, Y3 = classification(90, classes=3)
NAMES = ["sensitivity", "npv", "f1", "average_precision", "positive_likelihood_ratio"]


def fitted(labels, model=None, rows=X, **options):
    model = model or LogisticRegression(C=0.05, tol=1e-10)
    return NestedSearchCV(model, outer_cv=shuffled(), **options).fit(rows, labels)


def figures(report):
    tables = [
        report.evaluate(NAMES[:-1]),
        report.evaluate(["accuracy", "ppv"], threshold=0.4),
    ]
    calibration = report.calibration(3)
    return np.r_[
        np.concatenate([t[k] for t in tables for k in ("estimate", "low", "high")]),
        report.interval("recall"),
        report.pooled_score(NAMES[-1]),
        report.net_benefit([0.3])["model"],
        np.r_[calibration.intercept, calibration.prob_true, calibration.low],
    ]


@cache
def figures_of_zeros_and_ones():
    return figures(fitted(y).report())


@pytest.mark.parametrize(
    "negative, positive, pos_label",
    [
        (False, True, None),
        (-1.0, 1.0, None),
        ("no", "YES", None),
        ("false", "True", None),
        ("negative", "Positive", None),
        ("control", "case", "case"),
        (2, 1, 1),
        (1, 0, 0),
    ],
)
def test_any_labels_give_the_figures_of_zeros_and_ones(negative, positive, pos_label):
    report = fitted(np.array([negative, positive])[y]).report(pos_label=pos_label)
    report = pickle.loads(pickle.dumps(report))
    assert_allclose(figures(report), figures_of_zeros_and_ones(), atol=1e-5)
    tables = report.evaluate("f1"), report.net_benefit([0.1])
    assert [t["pos_label"][0] for t in tables] == [positive, positive]
    assert report.calibration().pos_label == positive


@pytest.mark.parametrize("labels", [CASES, y + 1])
def test_an_ambiguous_class_is_asked_for_only_where_it_matters(labels):
    report = fitted(labels).report()
    for name in NAMES:
        for call in (report.evaluate, report.interval, report.pooled_score):
            with pytest.raises(ValueError, match="pos_label="):
                call(name)
    for call in (report.calibration, report.net_benefit):
        with pytest.raises(ValueError, match="pos_label="):
            call()
    with pytest.raises(ValueError, match="pos_label="):
        report.evaluate(threshold=0.3)
    names = ["accuracy", "roc_auc", "brier_score", "log_loss", "f1_macro"]
    found, expected = report.evaluate(names), fitted(y).report().evaluate(names)
    assert "pos_label" not in found
    assert_allclose(found["low"], expected["low"], atol=1e-5)


def test_a_scorer_or_a_threshold_classifier_names_the_class():
    recall = metrics.make_scorer(metrics.recall_score, pos_label="case")
    cut = ms.FixedThresholdClassifier(GaussianNB(), threshold=0.3, pos_label="case")
    for search in (fitted(CASES, scoring=recall), fitted(CASES, cut)):
        found = search.report().evaluate({"ours": "sensitivity", "theirs": recall})
        assert list(found["pos_label"]) == ["case", "case"]
        assert found["estimate"][0] == found["estimate"][1]


def test_a_scorer_of_specificity_does_not_make_zero_the_positive_class():
    scorer = metrics.make_scorer(metrics.recall_score, pos_label=0)
    found = fitted(y, scoring=scorer).report().evaluate([scorer, "specificity"])
    assert list(found["pos_label"]) == [0, 1]
    assert found["estimate"][0] == found["estimate"][1]


def test_the_nested_score_keeps_its_class_and_named_metrics_follow_the_report():
    search = fitted(y + 1, scoring="recall", pool=True)
    assert search.report().evaluate()["pos_label"] == [1]
    report = search.report(pos_label=2)
    assert report.interval().estimate == search.nested_score_
    found = report.evaluate(["recall", "sensitivity", "specificity"])["estimate"]
    assert found[0] == found[1] != found[2] == pytest.approx(search.nested_score_)


def test_a_users_function_gets_the_labels_and_the_class():
    def share(y_true, y_pred, pos_label=None):
        return np.mean(y_pred[y_true == "case"] == pos_label)

    report = fitted(CASES).report(pos_label="case")
    found = report.evaluate([metrics.make_scorer(share), "sensitivity"])["estimate"]
    assert found[0] == pytest.approx(found[1])


@pytest.mark.parametrize("model", [LogisticRegression(), RidgeClassifier()])
def test_one_class_against_the_rest(model):
    labels = np.array(["a", "b", "c"])[Y3]
    search = fitted(labels, model, X3, pool=True)
    has_proba = hasattr(model, "predict_proba")
    method = "predict_proba" if has_proba else "decision_function"
    scores = ms.cross_val_predict(model, X3, labels, cv=shuffled(), method=method)
    names = ["accuracy", "specificity", "f1", "roc_auc"]
    by_class = search.report().evaluate(names, by="class")
    assert list(by_class["subgroup"]) == list(by_class["pos_label"]) == [*"abc"] * 4
    for idx, label in enumerate("abc"):
        truth, called = labels == label, scores.argmax(axis=1) == idx
        report = search.report(pos_label=label)
        found = report.evaluate(names)
        expected = [
            np.mean(truth == called),
            np.mean(~called[~truth]),
            metrics.f1_score(truth, called),
            metrics.roc_auc_score(truth, scores[:, idx]),
        ]
        assert_allclose(found["estimate"], expected)
        assert_allclose([report.interval(name).estimate for name in names], expected)
        assert_allclose(found["low"], by_class["low"][idx::3])
        assert report.interval().estimate == search.nested_score_
        cut = 0.2 if has_proba else -0.2
        found = report.evaluate("sensitivity", threshold=cut)["estimate"]
        assert_allclose(found, np.mean(scores[truth, idx] >= cut))
        if has_proba:
            assert_allclose(report.calibration(1).prob_pred, scores[:, idx].mean())


def test_decisions_for_pairs_of_classes_are_not_taken_for_those_of_classes():
    by_class, by_pair = (
        fitted(Y3, SVC(decision_function_shape=shape), X3).report(pos_label=2)
        for shape in ("ovr", "ovo")
    )
    assert by_class.evaluate("roc_auc")["estimate"] > 0.6
    assert by_pair.interval("f1") == by_class.interval("f1")
    with pytest.raises(ValueError, match="not available"):
        by_pair.evaluate("roc_auc")


def test_compare_follows_the_class():
    searches = {"a": fitted(CASES), "b": fitted(CASES, GaussianNB())}
    reports = {name: s.report(pos_label="case") for name, s in searches.items()}
    found = compare(reports, metric="recall")
    expected = compare({"a": fitted(y), "b": fitted(y, GaussianNB())}, metric="recall")
    assert_allclose(found["high"], expected["high"])
    assert found["pos_label"] == ["case"]
    reports["b"] = searches["b"].report(pos_label="control")
    with pytest.raises(ValueError, match="different classes as the positive"):
        compare(reports, metric="recall")


def test_from_cv_results_takes_the_class():
    results = ms.cross_validate(
        GaussianNB(), X, CASES, return_estimator=True, return_indices=True
    )
    report = NestedReport.from_cv_results(results, X, CASES, pos_label="case")
    expected = ms.cross_val_score(GaussianNB(), X, y, scoring="recall").mean()
    assert report.interval("sensitivity").estimate == pytest.approx(expected)


def test_a_class_that_does_not_exist_is_refused():
    with pytest.raises(ValueError, match=r"one of the classes \['case', 'control'\]"):
        fitted(CASES).report(pos_label="Case")
    with pytest.raises(ValueError, match="applies to a classifier"):
        NestedSearchCV(Ridge()).fit(*regression(30)).report(pos_label=1)


def test_calibration_bins_have_wilsons_limits_which_copies_do_not_narrow():
    found = fitted(y).report().calibration(3)
    for idx, (share, count) in enumerate(zip(found.prob_true, found.count)):
        test = stats.binomtest(round(share * count), count)
        assert_allclose(
            [found.low[idx], found.high[idx]], test.proportion_ci(method="wilson")
        )
    model, folds = LogisticRegression(C=0.05, tol=1e-10), list(shuffled().split(X))
    repeated = NestedSearchCV(model, outer_cv=folds * 3).fit(X, y).report()
    assert_allclose(repeated.calibration(3).low, found.low)
    rows = np.repeat(np.arange(90), 4)
    patients = NestedSearchCV(model).fit(X[rows], y[rows], groups=rows).report()
    bins = patients.calibration(1)
    expected = stats.binomtest(y.sum(), 90).proportion_ci(method="wilson")
    assert_allclose([*bins.low, *bins.high], expected)


@pytest.mark.parametrize("model", [LogisticRegression(), RidgeClassifier(), SVC()])
def test_a_groups_class_is_chosen_among_all_classes(model):
    rng, groups = np.random.default_rng(0), np.arange(96) // 4
    labels = groups % 3
    rows = rng.normal(size=(96, 3)) + 0.4 * np.eye(3)[labels]
    report = NestedSearchCV(model, cv=3).fit(rows, labels, groups=groups).report()
    found = report.evaluate("sensitivity", by="class", unit="group")["estimate"]
    scorers = {
        str(label): metrics.make_scorer(
            metrics.recall_score, labels=[label], average="macro"
        )
        for label in range(3)
    }
    assert_allclose(found, report.evaluate(scorers, unit="group")["estimate"])


def missed(y_true, y_pred):
    return np.mean((y_true == 0) & (y_pred != 0))


def test_a_users_function_never_gets_recoded_labels_unawares():
    scorer = metrics.make_scorer(missed)
    search = fitted(Y3, rows=X3, scoring={"missed": scorer})
    report, held = search.report(pos_label=0), search.report().predictions()
    assert_allclose(report.pooled_score("missed"), missed(held.y_true, held.y_pred))
    with pytest.raises(ValueError, match="no parameter pos_label"):
        report.evaluate(scorer)


@pytest.mark.parametrize("label", range(3))
def test_threshold_of_a_scorer_that_names_its_class(label):
    report = fitted(Y3[:30], rows=X3[:30]).report(pos_label=label)
    held = report.predictions("predict_proba")
    expected = (held.y_pred[held.y_true == label, label] >= 0.3).mean()
    own, other = (
        metrics.make_scorer(metrics.recall_score, labels=[c], average="macro")
        for c in (label, (label + 1) % 3)
    )
    assert_allclose(report.evaluate(own, threshold=0.3)["estimate"], expected)
    with pytest.raises(ValueError, match="reads other classes too"):
        report.evaluate(other, threshold=0.3)


@pytest.mark.parametrize(
    "scorer",
    [metrics.make_scorer(metrics.f1_score, pos_label=1), metrics.make_scorer(missed)],
)
def test_by_class_refuses_a_scorer_that_fixes_its_class(scorer):
    with pytest.raises(ValueError, match="would repeat one score"):
        fitted(y, scoring=scorer).report().evaluate(by="class")
