"""Outer folds of one row or one value of y, which do not define most metrics."""

import numpy as np
import pytest
from helpers import classification, quiet, regression
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

from sknested import NestedReport, NestedSearchCV, compare, held_out_importance

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, y = classification(20)
XR, YR = regression(20)
GROUPS, LOO = np.arange(20) // 4, ms.LeaveOneOut()


def cross_validated(model, X, y, scoring):
    with quiet():
        return ms.cross_validate(
            model,
            X,
            y,
            cv=LOO,
            scoring=scoring,
            return_estimator=True,
            return_indices=True,
        )


def test_a_model_without_true_positives_is_pooled_like_any_other():
    models = {
        "bayes": GaussianNB(),
        "none": DummyClassifier(strategy="constant", constant=0),
    }
    searches = {k: NestedSearchCV(m, cv=LOO).fit(X, y) for k, m in models.items()}
    expected = metrics.recall_score(y, ms.cross_val_predict(GaussianNB(), X, y, cv=LOO))
    assert_allclose(compare(searches, metric="sensitivity")["difference"], expected)


def test_r2_is_pooled_if_each_group_has_one_target():
    targets, cv = YR[GROUPS], ms.LeaveOneGroupOut()
    search = NestedSearchCV(Ridge(), cv=cv, scoring="neg_mean_absolute_error")
    search.fit(XR, targets, groups=GROUPS)
    predicted = ms.cross_val_predict(Ridge(), XR, targets, cv=cv, groups=GROUPS)
    found = search.report().interval("r2")
    assert_allclose(found.estimate, metrics.r2_score(targets, predicted))
    with pytest.raises(ValueError, match="r2 is not defined on any outer test set"):
        held_out_importance(search, XR, targets, scoring="r2")


def test_importance_leaves_out_a_fold_without_positives():
    labels = np.where(GROUPS == 0, 0, np.arange(20) % 2)
    search = NestedSearchCV(GaussianNB(), cv=ms.KFold(5)).fit(X[:, :2], labels)
    with pytest.warns(UserWarning) as caught:
        found = held_out_importance(
            search, X[:, :2], labels, scoring="recall", n_repeats=1
        )
    assert any("not defined in 1 of 5" in str(w.message) for w in caught)
    assert_allclose(found.importances_mean, found.importances[:, 1:].mean(axis=1))
    assert np.isnan(found.importances[:, 0]).all()


def test_a_report_from_cross_validate_pools_what_its_folds_cannot_define():
    results = cross_validated(GaussianNB(), X, y, ["recall", "accuracy"])
    report = NestedReport.from_cv_results(results, X, y)
    expected = metrics.recall_score(y, ms.cross_val_predict(GaussianNB(), X, y, cv=LOO))
    assert report.interval("recall").estimate == pytest.approx(expected)
    assert_allclose(
        report.interval("accuracy").estimate, results["test_accuracy"].mean()
    )


@pytest.mark.parametrize(
    "model, data, scoring",
    [
        (GaussianNB(), (X, y), "recall"),
        (GaussianNB(), (X, y), "roc_auc"),
        (Ridge(), (XR, YR), "neg_root_mean_squared_error"),
    ],
)
def test_a_metric_is_not_guessed_from_scores_that_several_give(model, data, scoring):
    data = [values[:10] for values in data]
    results = cross_validated(model, *data, scoring)
    with pytest.warns(UserWarning, match="Several metrics would give the scores"):
        report = NestedReport.from_cv_results(results, *data)
    assert str(report).startswith("Nested score:")


def test_the_only_metric_that_gives_the_scores_is_named():
    results = cross_validated(Ridge(), XR, YR, "neg_mean_squared_error")
    report = NestedReport.from_cv_results(results, XR, YR)
    assert str(report).startswith("Nested neg_mean_squared_error:")
