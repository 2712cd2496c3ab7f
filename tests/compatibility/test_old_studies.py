"""Whole studies that an earlier release pickled give the answers that they gave then.

Run this file with a release's name to store its studies for the installed scikit-learn.
"""

import gzip
import pickle
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sklearn
from helpers import classification, quiet, regression, shuffled
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    LeaveOneGroupOut,
    LeaveOneOut,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.preprocessing import StandardScaler

import sknested
from sknested import (
    FoldSafePipeline,
    NestedReport,
    NestedSearchCV,
    WalkForwardSplit,
    held_out_importance,
    make_fold_safe_pipeline,
    one_standard_error,
)

DATA = Path(__file__).parents[1] / "data"
ENDING = f"_sklearn_{sklearn.__version__}.pickle.gz"
RELEASES = ["layout2"]
ROWS = np.arange(60)
PATIENTS = np.array([f"patient {row // 3}" for row in ROWS])
SITES = np.array(list("abcde"), dtype=object)[ROWS % 5]
DAYS = (19_723 + np.random.RandomState(0).permutation(ROWS) // 2).astype("M8[D]")


def studies():
    """Return, by name, an unfitted model, `X`, `y` and the metadata."""
    X, y = classification()
    numbers = regression()
    logistic = LogisticRegression(), {"C": [0.01, 1]}
    ridge = Ridge(), {"alpha": [0.1, 30]}
    scaled = make_fold_safe_pipeline(StandardScaler(), Lasso(max_iter=2000))
    either = FoldSafePipeline([("select", SelectKBest(k=3)), ("model", BernoulliNB())])
    boosting = HistGradientBoostingClassifier(
        max_iter=8, early_stopping=True, min_samples_leaf=3, random_state=0
    )
    own = {"f2": make_scorer(fbeta_score, beta=2), "auc": "roc_auc"}
    repeated = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    rule = one_standard_error({"lasso__alpha": "high"})
    halving = HalvingGridSearchCV(*ridge, cv=2, random_state=0)
    return {
        "patients": (
            NestedSearchCV(*logistic, cv=3, scoring="roc_auc"),
            X,
            np.where(y, "case", "control"),
            {"groups": PATIENTS, "sample_weight": 1.0 + ROWS % 3},
        ),
        "sites": (
            NestedSearchCV(*ridge, cv=LeaveOneGroupOut(), share_folds=True),
            *numbers,
            {"groups": SITES},
        ),
        "dates": (
            NestedSearchCV(*ridge, cv=WalkForwardSplit(3)),
            *numbers,
            {"groups": DAYS},
        ),
        "row order": (NestedSearchCV(*ridge, cv=TimeSeriesSplit(3)), *numbers, {}),
        "pooled": (NestedSearchCV(*logistic, cv=3, scoring=own, pool=True), X, y, {}),
        "one row out": (
            NestedSearchCV(*ridge, cv=2, outer_cv=LeaveOneOut()),
            *(part[:20] for part in numbers),
            {},
        ),
        "families": (
            NestedSearchCV(
                either, {"model": [BernoulliNB(), GaussianNB()]}, families="model", cv=3
            ),
            *classification(classes=3),
            {},
        ),
        "repeats": (
            NestedSearchCV(
                scaled,
                {"lasso__alpha": [0.1, 5]},
                cv=2,
                outer_cv=repeated,
                scoring=["neg_root_mean_squared_error", "r2"],
                refit=rule,
                return_estimator=True,
            ),
            *numbers,
            {},
        ),
        "early stopping": (
            NestedSearchCV(
                FoldSafePipeline([("model", boosting)], validation=0.25),
                {"model__max_depth": [1, 2]},
                cv=2,
            ),
            X,
            y,
            {},
        ),
        "halving": (NestedSearchCV(halving), *numbers, {}),
        "untuned": (NestedSearchCV(GaussianNB(), cv=shuffled()), X, y, {}),
        "last step": (
            make_fold_safe_pipeline(SelectKBest(k=3), NestedSearchCV(*logistic, cv=3)),
            X,
            y,
            {},
        ),
    }


def report_answers(report):
    found = report.predictions()
    return [found.row, found.y_pred, report.param_stability()["wins"]]


def answers(model, X, y, params):
    search = model[-1] if isinstance(model, FoldSafePipeline) else model
    found = [model.predict(X), search.nested_score_, *report_answers(search.report())]
    found.append(search.report().interval(method="corrected_t"))
    if search.families:
        for report in search.family_reports().values():
            found += report_answers(report)
    if search.outer_results_["n_test"].min() > 1:
        # This recognises the data and the steps by what the search recorded of them.
        importance = held_out_importance(model, X, y, n_repeats=1, **params)
        found.append(importance.importances.shape)
    return [np.asarray(value) for value in found]


def assert_same(found, expected):
    for ours, stored in zip(found, expected, strict=True):
        if np.asarray(stored).dtype.kind == "f":
            assert_allclose(ours, stored, atol=1e-6)
        else:
            assert_array_equal(ours, stored)


@pytest.fixture(params=RELEASES)
def stored(request):
    path = DATA / f"studies_{request.param}{ENDING}"
    if not path.exists():
        pytest.skip("stored for another scikit-learn")
    return pickle.loads(gzip.decompress(path.read_bytes()))


@pytest.mark.parametrize("name", studies())
def test_study_answers_and_fits_again(stored, name):
    model, X, y, params, expected = stored["studies"][name]
    with quiet():
        assert_same(answers(model, X, y, params), expected)
        assert_same(answers(clone(model).fit(X, y, **params), X, y, params), expected)


@pytest.mark.parametrize("name", [*studies(), "cross_validate"])
def test_report_opens_whole(stored, name):
    report, expected, estimates = stored["reports"][name]
    with quiet():
        assert_same(report_answers(report), expected)
        for metric, estimate in estimates.items():
            assert_allclose(report.pooled_score(metric), estimate)
        estimate, low, high = report.interval()
        assert low < estimate < high
        assert "95% interval" in str(report)
        assert "cross-validation" in report.methods()
        assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_names_of_groups_are_kept(stored):
    search, report = stored["studies"]["sites"][0], stored["reports"]["sites"][0]
    for opened in (search.report(), report):
        assert_array_equal(opened.predictions().group, SITES[opened.predictions().row])
        assert list(opened.evaluate(by="groups")["subgroup"]) == list("abcde")


def test_time_order_is_kept(stored):
    for name, times in (("dates", DAYS), ("row order", ROWS)):
        ranks = np.unique(times, return_inverse=True)[1]
        search, report = stored["studies"][name][0], stored["reports"][name][0]
        for opened in (search.report(), report):
            assert_array_equal(opened._record.time_order, ranks)


def test_old_metrics_equal_new_ones(stored):
    for name in ("pooled", "patients"):
        search, X, y, params, _ = stored["studies"][name]
        again = clone(search).fit(X, y, **params)
        assert search._record.metrics == again._record.metrics


def test_a_family_has_no_final_model(stored):
    families = stored["studies"]["families"][0]._record.families.values()
    assert [family.description["is_refitted"] for family in families] == [False, False]


def test_a_later_layout_is_refused(stored):
    result = replace(stored["reports"]["untuned"][0]._record, format_version=99)
    with pytest.raises(ValueError, match="Upgrade sknested"):
        pickle.loads(pickle.dumps(result))


def make_studies():
    fitted, reports = {}, {}
    for name, (model, X, y, params) in studies().items():
        model.fit(X, y, **params)
        fitted[name] = model, X, y, params, answers(model, X, y, params)
        search = model[-1] if isinstance(model, FoldSafePipeline) else model
        reports[name] = search.report()
    X, y = classification()
    search = GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, cv=2)
    results = cross_validate(search, X, y, return_estimator=True, return_indices=True)
    reports["cross_validate"] = NestedReport.from_cv_results(results, X, y)
    for name, report in reports.items():
        is_regression = report.predictions().y_true.dtype.kind == "f"
        metric = "neg_mean_absolute_error" if is_regression else "balanced_accuracy"
        estimates = {metric: report.pooled_score(metric)}
        reports[name] = report, report_answers(report), estimates
    return {"studies": fitted, "reports": reports}


if __name__ == "__main__":
    release = sys.argv[1] if sys.argv[1:] else sknested.__version__
    with quiet():
        content = pickle.dumps(make_studies(), protocol=4)
    with (DATA / f"studies_{release}{ENDING}").open("xb") as file:
        file.write(gzip.compress(content))
