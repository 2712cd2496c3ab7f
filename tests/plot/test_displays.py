"""The Displays and the HTML page."""

import re
import sys
from html import escape

import numpy as np
import pytest
from helpers import classification, regression
from numpy.testing import assert_array_equal
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.utils import Bunch

import sknested
from sknested import NestedSearchCV, compare, leakage_curve

pd = pytest.importorskip("pandas")
pyplot = pytest.importorskip("matplotlib.pyplot")

HOSTILE = "<script>$\\bad{$ & _x"
X, y = classification()
FRAME = pd.DataFrame(X).add_prefix(HOSTILE)
PIPE = Pipeline([("select", SelectKBest(k=2)), (HOSTILE, SVC())])
GRID = {
    "select__k": [2, 3],
    f"{HOSTILE}__C": [0.01, 1, 100],
    f"{HOSTILE}__kernel": ["rbf", "sigmoid"],
}


@pytest.fixture(scope="module")
def search():
    return NestedSearchCV(PIPE, GRID, cv=3, scoring={HOSTILE: "accuracy"}).fit(FRAME, y)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def drawn(display):
    display.figure_.canvas.draw()
    return display


def test_nested_score(search):
    ax = pyplot.subplots()[1]
    display = drawn(sknested.NestedScoreDisplay.from_report(search.report(), ax=ax))
    inner, outer, mean = (line.get_ydata() for line in ax.lines)
    assert display.ax_ is ax and ax.get_ylabel() == "Accuracy"
    assert_array_equal(inner, search.outer_results_["inner_score"])
    assert_array_equal(outer, search.outer_results_[f"test_{HOSTILE}"])
    assert mean[0] == search.nested_score_


def test_selection(search):
    display = drawn(sknested.SelectionDisplay.from_report(search.report()))
    assert [ax.get_xscale() for ax in display.ax_] == ["log", "linear", "linear"]
    *folds, winners = display.ax_[2].lines
    best = (
        pd.DataFrame(search.inner_results_[1])
        .groupby("param_select__k")[f"mean_test_{HOSTILE}"]
        .max()
    )
    assert len(folds) == 3
    assert_array_equal(folds[1].get_ydata(), best)
    assert_array_equal(
        winners.get_xydata(),
        np.c_[
            search.outer_results_["param_select__k"],
            search.outer_results_["inner_score"],
        ],
    )
    with pytest.raises(ValueError, match="one for each of the 3"):
        display.plot(pyplot.subplots(2)[1])
    with pytest.raises(ValueError, match="tuned parameters are"):
        sknested.SelectionDisplay.from_report(search.report(), parameters=["k"])


@pytest.mark.parametrize(
    "values, scale",
    [
        ([1, 2, 4], "linear"),
        ([1, 3, 10, 30], "log"),
        ([0, 0.01, 0.1, 1], "symlog"),
        ([1, 2, 3, 4, 5], "linear"),
        ([1, 50, 100], "linear"),
    ],
)
def test_a_grid_spaced_by_factors_gets_a_log_axis(values, scale):
    profiles = {"C": [[(value, 0.5) for value in values]]}
    display = sknested.SelectionDisplay(profiles=profiles, winners=[{"C": 1}]).plot()
    assert display.ax_.get_xscale() == scale


def test_pooled_score_of_a_family_with_named_folds():
    sites = np.array([HOSTILE, "b", "c"])[np.arange(60) % 3]
    search = NestedSearchCV(
        SVC(),
        {"kernel": ["rbf", "linear"], "C": [0.1, 1]},
        cv=LeaveOneGroupOut(),
        scoring="roc_auc",
        pool=True,
        families="kernel",
    )
    report = search.fit(X, y, groups=sites).family_reports()["linear"]
    ax = drawn(sknested.NestedScoreDisplay.from_report(report)).ax_
    assert ax.lines[-1].get_ydata()[0] == report.pooled_score("roc_auc")
    assert ax.lines[-1].get_label() == "Nested score, pooled"
    assert [text.get_text() for text in ax.get_xticklabels()] == [HOSTILE, "b", "c"]
    assert list(sknested.SelectionDisplay.from_report(report).profiles) == ["C"]


def test_feature_stability(search):
    display = drawn(sknested.FeatureStabilityDisplay.from_report(search.report()))
    found = search.report().feature_stability().frequency
    bars = [bar.get_width() for bar in display.ax_.patches]
    assert bars == sorted(found[found > 0], reverse=True)
    assert display.ax_.get_yticklabels()[0].get_text().startswith(HOSTILE)
    with pytest.raises(ValueError, match="top must be"):
        sknested.FeatureStabilityDisplay.from_report(search.report(), top=0)


@pytest.mark.parametrize(
    "top, shown",
    [
        (1, ["b"]),
        (3, ["b", "each of 3 tied features"]),
        (4, ["b", "a", "c", "d"]),
    ],
)
def test_tied_features_are_shown_all_or_not_at_all(top, shown):
    found = Bunch(
        feature=np.array(list("abcde"), dtype=object),
        frequency=np.array([0.5, 1, 0.5, 0.5, 0.25]),
        stability=0.1,
    )
    report = Bunch(feature_stability=lambda: found)
    display = sknested.FeatureStabilityDisplay.from_report(report, top=top)
    assert list(display.feature) == shown


def test_losses_are_drawn_as_positive_numbers():
    settings = {"scoring": "neg_mean_absolute_error", "cv": 2}
    search = NestedSearchCV(Ridge(), {"alpha": [1, 99]}, **settings).fit(*regression())
    scores = sknested.NestedScoreDisplay.from_report(search.report())
    estimate, low, high = search.report().interval()
    assert scores.interval == (-estimate, -high, -low)
    assert_array_equal(scores.outer_scores, -search.outer_results_["test_score"])
    assert scores.ax_.get_ylabel() == "Mean absolute error"
    ax = sknested.SelectionDisplay.from_report(search.report()).ax_
    inner = search.inner_results_[0]["mean_test_score"]
    assert_array_equal(ax.lines[0].get_ydata(), -inner)
    assert ax.get_ylabel() == "Best inner mean absolute error"


def test_legends_and_labels_stay_in_their_subplot(search):
    figure, axes = pyplot.subplots(2, 2, figsize=(7, 6), layout="constrained")
    report, other = search.report(), NestedSearchCV(SVC(C=0.01), cv=3).fit(X, y)
    pairs = compare({"tuned": search, "plain": other}, rope=0.02)
    sknested.NestedScoreDisplay.from_report(report, ax=axes[0, 0])
    sknested.ComparisonDisplay.from_comparison(pairs, ax=axes[0, 1])
    report.plot("roc", ax=axes[1, 0], name="A model with a long name")
    report.plot("precision_recall", ax=axes[1, 1])
    figure.draw_without_rendering()
    for ax in axes.flat:
        corners = ax.get_legend().get_window_extent().corners()
        assert all(ax.bbox.contains(*corner) for corner in corners)
        assert ax.xaxis.label.get_window_extent().width < figure.bbox.width / 2


def test_comparison(search):
    result = compare(
        {HOSTILE: search, "plain": NestedSearchCV(SVC(C=0.01), cv=3).fit(X, y)},
        rope=0.02,
    )
    display = drawn(sknested.ComparisonDisplay.from_comparison(result))
    assert display.rope == 0.02
    assert_array_equal(
        display.ax_.collections[0].get_segments()[0][:, 0],
        [result["low"][0], result["high"][0]],
    )


def test_leakage_curve():
    curve = leakage_curve(PIPE, X, y, sizes=[60, 40], n_repeats=2, random_state=0)
    for quantity in ("error", "bias"):
        display = drawn(
            sknested.LeakageCurveDisplay.from_curve(curve, quantity=quantity)
        )
        assert_array_equal(
            display.ax_.lines[1].get_ydata(), curve.fit_on_all[quantity][::-1]
        )
    with pytest.raises(ValueError, match="quantity must be"):
        sknested.LeakageCurveDisplay.from_curve(curve, quantity="size")


def test_page_is_escaped_and_self_contained(search, tmp_path):
    search.report().to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    for html in (page, search.report()._repr_html_()):
        assert "<script" not in html and "&lt;script&gt;" in html
    assert page.count("src=") == page.count('src="data:image/png') == 5
    assert "<h2>Methods" in page and "Calibration" not in page
    found = search.report().feature_stability()
    name, count = escape(found.feature[found.frequency.argmax()]), found.frequency.max()
    assert re.search(f"{3 * count:.0f} of 3</td><td[^>]*>[^<]*{re.escape(name)}", page)
    assert not pyplot.get_fignums()


def test_page_leaves_out_figures_without_content(tmp_path):
    NestedSearchCV(Ridge(), cv=15).fit(X, X[:, 0]).report().to_html(
        tmp_path / "page.html"
    )
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("<img") == 2 and "Selected features" not in page
    assert "Show all 15 folds" in page


def test_without_matplotlib(search, tmp_path, monkeypatch):
    for name in ("matplotlib", "matplotlib.figure"):
        monkeypatch.setitem(sys.modules, name, None)
    search.report().to_html(tmp_path / "page.html")
    assert (
        "<table" in (page := (tmp_path / "page.html").read_text("utf-8"))
        and "<img" not in page
    )
    with pytest.raises(ImportError, match="pip install matplotlib"):
        sknested.NestedScoreDisplay.from_report(search.report())
