"""The one-standard-error rule."""

import pickle

import numpy as np
import pytest
from helpers import classification, counting, regression
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import LeaveOneOut
from sklearn.svm import SVC

from sknested import NestedSearchCV, one_standard_error

X, y = classification()


def results_for(params, means, name="score"):
    # Two splits 0.04 apart have a standard error of 0.02.
    means = np.array(means)
    return {
        "params": params,
        f"mean_test_{name}": means,
        f"split0_test_{name}": means - 0.02,
        f"split1_test_{name}": means + 0.02,
    }


@pytest.mark.parametrize(
    "simpler, values, expected",
    [
        ({"p": "low"}, [1, 2, 3, 4, 0], 1),
        ({"p": "high"}, [4, 3, 2, 1, 5], 1),
        ({"p": "low"}, [1, None, 9, 5, 0], 3),
    ],
)
def test_one_standard_error(simpler, values, expected):
    rule = pickle.loads(pickle.dumps(one_standard_error(simpler)))
    assert (
        rule(results_for([{"p": v} for v in values], [0.87, 0.885, 0.9, 0.89, np.nan]))
        == expected
    )


def test_one_standard_error_order_ties_and_metric():
    params = [{"a": 1, "b": 2}, {"a": 2, "b": 1}, {"a": 1, "b": 2, "c": 0}, {"b": 0}]
    results = results_for(params, [0, 0, 0, 1], "other") | results_for(
        params, [0.89, 0.9, 0.895, 0.9], "f1"
    )
    assert one_standard_error({"a": "low", "b": "low"}, metric="f1")(results) == 2
    assert one_standard_error({"a": "low"})(results) == 3
    with pytest.raises(ValueError, match="one of the metrics"):
        one_standard_error({"a": "low"}, metric="auc")(results)


def test_rule_names_the_metric_to_report():
    rule = one_standard_error({"C": "low"}, metric="f1")
    search = NestedSearchCV(
        SVC(), {"C": [1, 9]}, scoring=["accuracy", "f1"], refit=rule
    ).fit(X, y)
    assert search.nested_score_ == search.outer_results_["test_f1"].mean()


@pytest.mark.parametrize(
    "simpler, match",
    [
        ({"c": "low"}, "searched parameters are"),
        ({"kernel": "low"}, "cannot tell"),
        ({"C": "small"}, "'low' or 'high'"),
    ],
)
def test_bad_rule_fails_before_any_fit(simpler, match):
    with counting(SVC) as counts, pytest.raises(ValueError, match=match):
        NestedSearchCV(
            SVC(), {"C": [1], "kernel": ["rbf"]}, refit=one_standard_error(simpler)
        ).fit(X, y)
    assert not counts


@pytest.mark.parametrize("unlimited", [None, -1, 0])
def test_a_lifted_limit_is_not_simple(unlimited):
    results = {
        "params": [{"tree__max_depth": depth} for depth in (unlimited, 2, 4)],
        "mean_test_score": np.ones(3),
    }
    assert one_standard_error({"tree__max_depth": "low"})(results) == 1


def test_fractions_are_not_compared_with_counts():
    def pick(*values):
        params = [{"tree__max_features": value} for value in values]
        rule = one_standard_error({"tree__max_features": "low"})
        return values[rule(results_for(params, [0.9] * len(values)))]

    assert pick(1.0, 3, None) == 3 and pick(1.0, 0.5) == 0.5 and pick(2, 1) == 1
    with pytest.raises(ValueError, match="3, a count, with 0.5, a fraction"):
        pick(3, 0.5)


def test_pooled_scores_have_no_standard_error():
    rule = one_standard_error({"alpha": "high"})
    options = {"cv": LeaveOneOut(), "outer_cv": 2, "pool": True}
    search = NestedSearchCV(Ridge(), {"alpha": [1, 9]}, refit=rule, **options)
    with pytest.raises(ValueError, match="undefined on 6 of 6.*refit=True"):
        search.fit(*regression(12))


@pytest.mark.parametrize("metric", [None, "neg_mean_absolute_error"])
def test_score_uses_the_metric_of_the_rule(metric):
    rows, target = regression()
    rule = one_standard_error({"alpha": "high"}, metric=metric)
    scoring = ["r2", "neg_mean_absolute_error"]
    search = NestedSearchCV(
        Ridge(), {"alpha": [1, 9]}, scoring=scoring, refit=rule, cv=2
    )
    model = search.fit(rows, target).best_estimator_
    assert search.score(rows, target) == get_scorer(metric or "r2")(model, rows, target)
