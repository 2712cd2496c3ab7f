"""Reports, results and rarely pickled classes of an earlier release open whole.

Run this file to store pickles for the installed sknested and scikit-learn.
"""

import gzip
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
import sklearn
from helpers import classification, own_score, quiet, regression, shuffled
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_validate
from sklearn.naive_bayes import BernoulliNB
from sklearn.preprocessing import StandardScaler

import sknested
from sknested import (
    LeakageError,
    LeakageWarning,
    NestedReport,
    NestedScoreDisplay,
    NestedSearchCV,
    RepeatedStratifiedGroupKFold,
    compare,
    make_fold_safe_pipeline,
)

DATA = Path(__file__).parents[1] / "data"
# These hold no estimator, so they open under any scikit-learn.
REPORTS = DATA / "reports_0.1.0.pickle.gz"
PIPELINES = DATA / f"pipelines_0.1.0_sklearn_{sklearn.__version__}.pickle.gz"
TIMED_REPORTS = DATA / "timed_reports_0.1.0.pickle.gz"
GROUPS = np.arange(60) // 3
TIMES = {"sorted": np.arange(60), "unsorted": np.arange(60) * 7 % 60}


def load(path):
    return pickle.loads(gzip.decompress(path.read_bytes()))


def long_data():
    X = np.random.RandomState(0).normal(size=(20_000, 2))
    return X, X[:, 0] > 0


def figures_of(report):
    return [
        report.interval(method="corrected_t"),
        report.optimism,
        report.predictions().row,
        report.predictions().y_pred,
        report.param_stability()["wins"],
        report.feature_stability().frequency,
    ]


def test_reports_give_the_stored_figures():
    stored = load(REPORTS)
    for report, expected in zip(stored["reports"], stored["figures"], strict=True):
        with quiet():
            figures = figures_of(report)
        for found, value in zip(figures, expected, strict=True):
            assert_allclose(found, value, atol=1e-12)
        assert "95% interval" in str(report)
        assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_results_keep_their_fields():
    stored = load(REPORTS)
    first, second = stored["reports"][:2]
    assert stored["interval"].estimate == pytest.approx(first.interval().estimate)
    assert (
        stored["interval"].low < stored["interval"].estimate < stored["interval"].high
    )
    again = compare({"a": first, "b": second}, rope=0.02)
    assert (stored["comparison"].rope, stored["comparison"].metric) == (
        0.02,
        "accuracy",
    )
    assert_allclose(stored["comparison"]["pvalue"], again["pvalue"])
    assert stored["display"].plot().interval == stored["interval"]
    assert [type(e) for e in stored["exceptions"]] == [LeakageError, LeakageWarning]
    splits = stored["splitter"].split(*classification(), GROUPS)
    for (_, test), expected in zip(splits, stored["test_sets"], strict=True):
        assert_array_equal(test, expected)


@pytest.mark.skipif(not PIPELINES.exists(), reason="stored for another scikit-learn")
def test_pipelines_predict_and_know_their_training_rows():
    stored, (X, y) = load(PIPELINES), long_data()
    with pytest.warns(LeakageWarning, match="About 100% of the rows"):
        stored["long"].score(X[:5000], y[:5000])
    assert stored["long"].score(X[:5000] + 1e-3, y[:5000]) > 0.9
    X, y = classification()
    fold = stored["late search"][-1].outer_results_["estimator"][0]
    assert_allclose(fold.predict_proba(X), stored["probabilities"])
    assert fold.score(X, y) == pytest.approx(stored["score"])


@pytest.mark.parametrize("rows", TIMES)
def test_reports_keep_their_time_order(rows):
    result = load(TIMED_REPORTS)[rows]._record
    ranks = result.time_order[np.argsort(TIMES[rows])]
    assert (np.diff(ranks) >= 0).all()
    for train, test in result.splits:
        earlier, later = (result.time_order[side.positions()] for side in (train, test))
        assert earlier.max() < later.min()


def test_shuffled_folds_get_no_time_order_and_folds_stand_in_for_groups():
    results = [report._record for report in load(REPORTS)["reports"]]
    assert all(result.time_order is None for result in results)
    grouped = results[2]
    assert grouped.groups_are == "folds"
    assert (grouped.group_codes.reshape(-1, 3) == grouped.group_codes[::3, None]).all()
    weighted = results[3].stored_metric("r2")
    assert_array_equal(weighted.metadata["sample_weight"], 1 + GROUPS % 3)


def test_every_released_private_class_is_in_a_stored_pickle():
    texts = {
        argument
        for path in DATA.glob("*.pickle.gz")
        for _, argument, _ in pickletools.genops(gzip.decompress(path.read_bytes()))
        if isinstance(argument, str)
    }
    assert texts >= {
        *("Comparison", "FoldLayout", "FoldResult", "Interval", "OneStandardError"),
        *("PreprocessedModel", "Record", "Rows", "Scale", "ScoresLastStep"),
        *("SeenRows", "Sieve", "Split"),
    }


def make_reports():
    X, y = classification()
    splitter = RepeatedStratifiedGroupKFold(3, 2, random_state=0)
    selecting = make_fold_safe_pipeline(SelectKBest(k=3), BernoulliNB())
    grid = {"bernoullinb__alpha": [0.1, 30]}
    bayes = NestedSearchCV(BernoulliNB(), {"alpha": [0.1, 30]}, cv=shuffled())
    lasso = NestedSearchCV(
        Lasso(), {"alpha": [1, 20]}, scoring=["r2", "neg_mean_squared_error"], cv=3
    )
    searches = [
        NestedSearchCV(selecting, grid, cv=shuffled()).fit(X, y),
        bayes.fit(X, y),
        NestedSearchCV(selecting, grid, cv=2, outer_cv=splitter).fit(
            X, y, groups=GROUPS
        ),
        lasso.fit(*regression(), sample_weight=1 + GROUPS % 3),
    ]
    reports = [search.report() for search in searches]
    results = cross_validate(
        GridSearchCV(selecting, grid, cv=2),
        X,
        y,
        return_estimator=True,
        return_indices=True,
    )
    reports.append(NestedReport.from_cv_results(results, X, y))
    interval = reports[0].interval()
    return {
        "reports": reports,
        "figures": [[np.array(f) for f in figures_of(report)] for report in reports],
        "interval": interval,
        "comparison": compare({"a": reports[0], "b": reports[1]}, rope=0.02),
        "display": NestedScoreDisplay(
            outer_scores=np.ones(3), inner_scores=None, interval=interval
        ),
        "exceptions": [LeakageError("leak"), LeakageWarning("leak")],
        "splitter": splitter,
        "test_sets": [test for _, test in splitter.split(X, y, GROUPS)],
    }


def make_timed_reports():
    reports = {}
    for rows, times in TIMES.items():
        order = np.argsort(times)
        pairs = [(order[a], order[b]) for a, b in TimeSeriesSplit(3).split(order)]
        search = NestedSearchCV(Lasso(), {"alpha": [1, 20]}, cv=2, outer_cv=pairs)
        reports[rows] = search.fit(*regression()).report()
    return reports


def make_pipelines():
    X, y = classification()
    search = NestedSearchCV(
        BernoulliNB(), {"alpha": [1, 9]}, scoring=own_score, cv=2, return_estimator=True
    )
    late = make_fold_safe_pipeline(SelectKBest(k=3), search).fit(X, y)
    fold = late[-1].outer_results_["estimator"][0]
    long = make_fold_safe_pipeline(StandardScaler(), BernoulliNB())
    return {
        "long": long.fit(*long_data()),
        "late search": late,
        "probabilities": fold.predict_proba(X),
        "score": fold.score(X, y),
    }


if __name__ == "__main__":
    for path, make in (
        (REPORTS, make_reports),
        (TIMED_REPORTS, make_timed_reports),
        (PIPELINES, make_pipelines),
    ):
        path = path.with_name(path.name.replace("0.1.0", sknested.__version__))
        if not path.exists():
            with quiet():
                path.write_bytes(gzip.compress(pickle.dumps(make(), protocol=4)))
