"""Calibration, net benefit, plots and frames, against a plain loop's predictions."""

import sys
from functools import cache

import numpy as np
import pytest
from helpers import classification, plain_loop, quiet, regression, shuffled
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import logit
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.calibration import CalibrationDisplay
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from sknested import DecisionCurveDisplay, NestedReport, NestedSearchCV
from sknested._statistics.calibration import net_benefit

X, CODES = classification(90)
# The positive class sorts first, and its name is not valid mathtext.
SICK = "ill $\\bad{$"
LABELS = np.array(["well", SICK])[CODES]
GRID = {"var_smoothing": [1e-9, 1]}
DESIGNS = {
    "plain": (shuffled(3), 1, {}),
    "weighted repeats": (
        ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        2,
        {"sample_weight": 1.0 + np.arange(90) % 4},
    ),
    "untested rows": (ms.TimeSeriesSplit(2), 1, {}),
}
designs = pytest.mark.parametrize("design", DESIGNS)


@cache
def study(design):
    """Return a report, and by a loop each repeat's y, probabilities and weights."""
    outer_cv, n_repeats, params = DESIGNS[design]
    settings = {"cv": ms.TimeSeriesSplit(2) if design == "untested rows" else 2}
    nested = NestedSearchCV(GaussianNB(), GRID, outer_cv=outer_cv, **settings)
    search = ms.GridSearchCV(GaussianNB(), GRID, **settings)
    weights = params.get("sample_weight", np.ones(90))
    loop = zip(plain_loop(search, X, LABELS, outer_cv, **params), outer_cv.split(X))
    folds = [
        np.c_[CODES[test], fitted.predict_proba(X[test])[:, 0], weights[test]]
        for (fitted, _), (_, test) in loop
    ]
    repeats = [part.T for part in np.split(np.concatenate(folds), n_repeats)]
    return nested.fit(X, LABELS, **params).report(pos_label=SICK), repeats


@pytest.fixture
def pyplot():
    module = pytest.importorskip("matplotlib.pyplot")
    yield module
    module.close("all")


@designs
def test_calibration(design):
    report, repeats = study(design)
    slopes, intercepts = [], []
    for y, p, w in repeats:
        z = logit(p.clip(1e-12, 1 - 1e-12))
        model = LogisticRegression(C=1e12, tol=1e-10).fit(z[:, None], y, w)
        slopes.append(model.coef_.item())
        loss = lambda a: w @ np.logaddexp(0, (1 - 2 * y) * (z + a))  # noqa: B023, E731
        intercepts.append(minimize_scalar(loss).x)
    found = report.calibration(n_bins=3)
    assert found.slope == pytest.approx(np.mean(slopes), abs=1e-5)
    assert found.intercept == pytest.approx(np.mean(intercepts), abs=1e-5)
    y, p, w = np.hstack(repeats)
    bins = np.split(np.argsort(p), 3)
    assert_allclose(found.prob_pred, [np.average(p[b], weights=w[b]) for b in bins])
    assert_allclose(found.prob_true, [np.average(y[b], weights=w[b]) for b in bins])
    assert_array_equal(found.count, [len(repeats[0][0]) / 3] * 3)


def test_calibration_says_why_there_is_no_slope():
    y = np.arange(90) % 2
    constant = NestedSearchCV(DummyClassifier(), cv=3).fit(X, y).report()
    with pytest.warns(UserWarning, match="all probabilities are equal"):
        found = constant.calibration()
    assert np.isnan(found.slope) and found.count.tolist() == [90]
    assert found.intercept == pytest.approx(0, abs=1e-9)
    perfect = NestedSearchCV(GaussianNB(), cv=3).fit(X + 50 * y[:, None], y).report()
    with pytest.warns(UserWarning, match="separate the classes"):
        assert np.isnan(perfect.calibration().slope)


def benefit(y, p, w, t):
    return (w @ (y * (p >= t)) - w @ ((1 - y) * (p >= t)) * t / (1 - t)) / w.sum()


@designs
def test_net_benefit(design):
    report, repeats = study(design)
    thresholds = [0.7, 0, 0.2]
    found = report.net_benefit(thresholds)
    model = [np.mean([benefit(*r, t) for r in repeats]) for t in thresholds]
    y, _, w = np.hstack(repeats)
    assert list(found) == ["threshold", "model", "treat_all", "pos_label"]
    assert_allclose(found["model"], model)
    assert_allclose(found["treat_all"], [benefit(y, 1, w, t) for t in thresholds])


@given(st.integers(0, 10**6))
def test_net_benefit_treats_rows_at_the_threshold(seed):
    y, p, w = np.random.default_rng(seed).integers(0, [[2], [5], [3]], (3, 12))
    thresholds, p, w = np.arange(4) / 4, p / 4, w + 0.5
    expected = [benefit(y, p, w, t) for t in thresholds]
    assert_allclose(net_benefit(y == 1, p, w, thresholds), expected, atol=1e-12)


@pytest.mark.parametrize("design", ["plain", "weighted repeats"])
def test_plots_of_two_classes(design, pyplot):
    report, repeats = study(design)
    y, p, w = np.hstack(repeats)
    figure, axes = pyplot.subplots(1, 5)
    kinds = ["roc", "precision_recall", "calibration", "confusion", "decision_curve"]
    roc, pr, curve, matrix, decision = (
        report.plot(kind, ax=ax) for kind, ax in zip(kinds, axes)
    )

    assert type(roc) is metrics.RocCurveDisplay and roc.ax_ is axes[0]
    table = report.evaluate(["roc_auc", "average_precision"])
    scores = np.c_[table["estimate"], table["low"], table["high"]]
    assert [roc.roc_auc, pr.average_precision] == list(table["estimate"])
    for ax, name, values in zip(axes, ["AUC", "AP"], scores):
        text = "Held out: {} {:.3f} ({:.3f} to {:.3f})".format(name, *values)
        assert legend_of(ax) == [text, "Chance"]
    # With repeats, the curve of all of them has only about their mean area.
    tolerance = 1e-9 if len(repeats) == 1 else 0.01
    areas = metrics.auc(roc.fpr, roc.tpr), -np.diff(pr.recall) @ pr.precision[:-1]
    assert_allclose(areas, table["estimate"], atol=tolerance)
    assert type(curve) is CalibrationDisplay
    bins = report.calibration()
    assert_allclose(curve.line_.get_ydata(), bins.prob_true)
    bars = np.array(axes[2].collections[0].get_segments())
    assert_allclose(bars[:, :, 1], np.c_[bins.low, bins.high])
    counts = metrics.confusion_matrix(y, p > 0.5, sample_weight=w) / len(repeats)
    assert_allclose(matrix.confusion_matrix, counts[::-1, ::-1])
    assert decision.line_.get_ydata()[19] == pytest.approx(benefit(y, p, w, 0.2))
    for ax in axes[[0, 1, 2, 4]]:
        assert SICK in " ".join(f"{ax.get_xlabel()} {ax.get_ylabel()}".split())
    assert axes[3].get_xticklabels()[0].get_text() == SICK
    figure.draw_without_rendering()


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_curves_share_one_chance_line(pyplot):
    for kind in ("roc", "precision_recall", "calibration"):
        ax = study("plain")[0].plot(kind, name="_first").ax_
        study("plain")[0].plot(kind, name="$\\bad{$", ax=ax)
        ax.figure.draw_without_rendering()
        names = [text.partition(":")[0] for text in legend_of(ax)]
        assert names[:2] == ["_first", "$\\bad{$"] and len(names) == len(ax.lines) == 3


def test_unit_and_threshold_match_the_table(pyplot):
    groups = np.argsort(np.argsort(CODES, kind="stable")) // 3
    search = NestedSearchCV(GaussianNB(), cv=3).fit(X, CODES, groups=groups)
    report, options = search.report(), {"unit": "group", "threshold": 0.3}
    names = ["roc_auc", "sensitivity", "specificity"]
    auc, sensitivity, specificity = report.evaluate(names, **options)["estimate"]
    roc = report.plot("roc", **options)
    assert metrics.auc(roc.fpr, roc.tpr) == pytest.approx(auc)
    assert_allclose(roc.ax_.lines[1].get_xydata(), [[1 - specificity, sensitivity]])
    counts = report.plot("confusion", **options).confusion_matrix
    assert counts.sum() == 30
    assert_allclose(counts.diagonal() / counts.sum(axis=1), [specificity, sensitivity])
    with pytest.raises(ValueError, match="threshold has no effect"):
        report.plot("calibration", threshold=0.3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_class_gets_a_curve_without_pos_label(
    n_classes, pyplot, tmp_path, monkeypatch
):
    # Drawing is tested here, and rendering a page's images elsewhere.
    monkeypatch.setattr(pyplot.Figure, "savefig", lambda *args, **kwargs: None)
    rows, y = classification(classes=n_classes)
    y = np.array(["c", "a", "b"])[y]
    search = NestedSearchCV(GaussianNB(), cv=2).fit(rows, y)
    report = search.report()
    displays = report.plot("roc")
    assert [display.pos_label for display in displays] == sorted(set(y))
    table = report.evaluate("roc_auc", by="class")
    assert_allclose([metrics.auc(d.fpr, d.tpr) for d in displays], table["estimate"])
    assert legend_of(displays[0].ax_)[0].startswith("Class a: AUC")
    assert len(report.plot("calibration")) == n_classes
    counts = search.report(pos_label="a").plot("confusion").confusion_matrix
    assert counts.shape == (2, 2) and (y == "a").sum() in counts.sum(axis=1)
    report.to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    said = ms.cross_val_predict(GaussianNB(), rows, y, cv=2)
    for label in set(y):
        recall = np.mean(said[y == label] == label)
        assert f">{label}</td><td>{recall:.3f} (" in page


def test_page_of_predictions_that_no_plot_suits(pyplot, tmp_path):
    class TwoQuantiles(Ridge):
        def predict(self, X):
            return super().predict(X)[:, None] + [-1, 1]

    scoring = metrics.make_scorer(lambda y, bounds: np.mean(y > bounds[:, 0]))
    search = NestedSearchCV(TwoQuantiles(), cv=2, scoring=scoring).fit(*regression())
    search.report().to_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8").count("<img") == 1


def test_decision_curves_share_axes(pyplot):
    report = study("plain")[0]
    first = DecisionCurveDisplay.from_report(report, thresholds=[0.5, 0.1], name="_a")
    DecisionCurveDisplay.from_report(report, name="$\\bad{$", ax=first.ax_)
    first.figure_.draw_without_rendering()
    assert legend_of(first.ax_) == ["_a", "$\\bad{$", "Treat all", "Treat none"]
    assert_array_equal(first.line_.get_xdata(), [0.1, 0.5])


def test_plots_of_other_tasks(pyplot):
    rows, y = regression()
    display = (
        NestedSearchCV(Ridge(), cv=2).fit(rows, y).report().plot("prediction_error")
    )
    expected = ms.cross_val_predict(Ridge(), rows, y, cv=2)
    assert_allclose(display.scatter_.get_offsets(), np.c_[expected, y])
    rows, y = classification(classes=3)
    display = NestedSearchCV(GaussianNB(), cv=2).fit(rows, y).report().plot("confusion")
    expected = ms.cross_val_predict(GaussianNB(), rows, y, cv=2)
    assert_array_equal(display.confusion_matrix, metrics.confusion_matrix(y, expected))


@pytest.mark.parametrize(
    "model, y, call, match",
    [
        (GaussianNB(), np.arange(90) % 3, lambda r: r.calibration(), "pos_label"),
        (Ridge(), X[:, 0], lambda r: r.net_benefit([0.1]), "to a classifier"),
        (Ridge(), X[:, 0], lambda r: r.plot("confusion"), "applies to a classifier"),
        (Ridge(), X[:, :2], lambda r: r.plot("prediction_error"), "one column"),
        (RidgeClassifier(), CODES, lambda r: r.plot("calibration"), "not available"),
        (GaussianNB(), CODES, lambda r: r.plot("prediction_error"), "to a regressor"),
        (GaussianNB(), CODES, lambda r: r.plot("lift"), "kind must be one of"),
        (GaussianNB(), CODES, lambda r: r.calibration(0), "n_bins"),
        (GaussianNB(), CODES, lambda r: r.net_benefit([1]), "below 1"),
        (GaussianNB(), CODES, lambda r: r.net_benefit([np.nan]), "below 1"),
    ],
)
def test_what_does_not_apply_says_why(model, y, call, match, pyplot):
    with pytest.raises(ValueError, match=match):
        call(NestedSearchCV(model, cv=2).fit(X, y).report())
    assert not pyplot.get_fignums()


def test_report_from_cross_validate_has_the_same_figures():
    search = ms.GridSearchCV(GaussianNB(), GRID, cv=2)
    results = ms.cross_validate(
        search, X, LABELS, cv=shuffled(3), return_estimator=True, return_indices=True
    )
    report = NestedReport.from_cv_results(results, X, LABELS, pos_label=SICK)
    assert report.calibration().slope == study("plain")[0].calibration().slope


# Predictions


def test_frame_has_groups_and_a_column_per_class(monkeypatch):
    pytest.importorskip("pandas")
    groups = np.array(list("abcdef"))[np.arange(90) % 6]
    search = NestedSearchCV(GaussianNB(), cv=ms.GroupKFold(2))
    report = search.fit(X, LABELS, groups=groups).report()
    frame = report.predictions("predict_proba", as_frame=True).sort_values("row")
    assert list(frame)[:5] == ["row", "fold", "group", "y_true", f"y_pred_{SICK}"]
    expected = ms.cross_val_predict(
        GaussianNB(), X, LABELS, groups=groups, cv=search.cv, method="predict_proba"
    )
    assert_array_equal(frame.iloc[:, 4:], expected)
    assert_array_equal(frame["group"], groups)
    assert list(report.predictions(as_frame=True))[-1] == "y_pred"
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="needs pandas"):
        report.predictions(as_frame=True)


def test_frame_of_several_outputs():
    pytest.importorskip("pandas")
    y = np.c_[CODES, np.arange(90) % 3]
    report = (
        NestedSearchCV(KNeighborsClassifier(), cv=2, scoring=lambda *_: 0)
        .fit(X, y)
        .report()
    )
    frame = report.predictions("predict_log_proba", as_frame=True)
    assert list(frame)[2:6] == ["y_true_0", "y_true_1", "y_pred_0_0", "y_pred_0_1"]
    assert_allclose(np.exp(frame.filter(like="y_pred_1_")).sum(axis=1), 1)


def test_decisions_of_a_fold_that_lacks_a_class():
    y = np.r_[np.ones(5, int), 2 * CODES[5:]]
    with quiet():
        search = NestedSearchCV(
            RidgeClassifier(), cv=[(np.arange(30, 90), np.arange(30))]
        )
        found = search.fit(X, y).report().predictions("decision_function")
    decisions = RidgeClassifier().fit(X[30:], y[30:]).decision_function(X[:30])
    assert_allclose(found.y_pred, np.c_[-decisions, np.full(30, np.nan), decisions])


def test_predictions_that_do_not_pair_with_rows_are_refused():
    class DropsRows(Ridge):
        def predict(self, X):
            return super().predict(X[1:])

        def score(self, X, y):
            return metrics.r2_score(y[1:], self.predict(X))

    report = NestedSearchCV(DropsRows(), cv=2).fit(*regression()).report()
    with pytest.raises(ValueError, match="29 values for 30 test rows"):
        report.predictions()
    assert "95% interval" in str(report)
