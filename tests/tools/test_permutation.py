"""permutation_test, one_standard_error and RepeatedStratifiedGroupKFold."""

import pickle

import numpy as np
import pytest
from helpers import classification, counting
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sknested import (
    NestedSearchCV,
    RepeatedStratifiedGroupKFold,
    make_fold_safe_pipeline,
    one_standard_error,
    permutation_test,
)
from sknested._tools.permutation import shuffled_rows

X, y = classification()
X[:, 0] += 3 * y
SEARCH = NestedSearchCV(RidgeClassifier(), {"alpha": [1, 10]}, cv=2)


def test_permutation_test(capsys):
    pd = pytest.importorskip("pandas")
    options = {"n_permutations": 9, "random_state": 0}
    result = permutation_test(
        SEARCH, pd.DataFrame(X), pd.Series(y), verbose=1, **options
    )
    assert "10/10 searches" in capsys.readouterr().out and not hasattr(
        SEARCH, "search_"
    )
    assert (
        result.score
        == NestedSearchCV(**SEARCH.get_params(deep=False)).fit(X, y).nested_score_
    )
    assert (
        result.pvalue
        == (1 + (result.permutation_scores >= result.score).sum()) / 10
        == 0.1
    )
    inner = GridSearchCV(RidgeClassifier(), {"alpha": [1, 10]}, cv=2)
    assert_array_equal(
        permutation_test(inner, X, y, n_jobs=2, **options).permutation_scores,
        result.permutation_scores,
    )


def test_labels_per_group_are_shuffled_among_groups():
    groups = np.arange(60) // 3
    rows = X + 4 * (groups % 2)[:, None]
    pipe = make_fold_safe_pipeline(StandardScaler(), SEARCH)
    assert (
        permutation_test(
            pipe, rows, groups % 2, groups=groups, n_permutations=19, random_state=0
        ).pvalue
        == 0.05
    )


@given(st.integers(0, 1000))
def test_shuffles_respect_groups(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(50) % 12)
    rows = shuffled_rows(groups % 3, groups, rng)
    assert len(set(zip(groups, groups[rows]))) == len(set(groups[rows])) == 12
    rows = shuffled_rows(np.arange(50), groups, rng)
    assert (groups[rows] == groups).all() and sorted(rows) == list(range(50)) != list(
        rows
    )


def test_shuffle_without_a_score_counts_against():
    def only_real(model, rows, labels):
        return (
            1.0 if np.array_equal(labels, y[np.isin(X[:, 0], rows[:, 0])]) else np.nan
        )

    with pytest.warns(UserWarning, match="3 of 3 shuffles have no score"):
        search = NestedSearchCV(SVC(), {}, cv=2, scoring=only_real)
        assert permutation_test(search, X, y, n_permutations=3).pvalue == 1


@pytest.mark.filterwarnings("ignore:The outer score is NaN")
def test_permutation_test_errors():
    with pytest.raises(ValueError, match="y cannot be None"):
        permutation_test(SEARCH, X, None)
    with pytest.raises(ValueError, match="nothing to test"):
        permutation_test(
            NestedSearchCV(SVC(), scoring="roc_auc", outer_cv=LeaveOneOut()),
            X[:12],
            y[:12],
        )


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


def test_repeated_stratified_group_folds(routing):
    groups = np.arange(60) // 3
    labels = groups < 4
    cv = RepeatedStratifiedGroupKFold(4, 3, random_state=0)
    splits = list(cv.split(X, labels, groups))
    assert len(splits) == cv.get_n_splits() == 12
    assert len({tuple(test) for _, test in splits}) > 8
    for train, test in splits:
        assert not set(groups[train]) & set(groups[test]) and labels[test].mean() == 0.2
    assert sorted(np.concatenate([test for _, test in splits[4:8]])) == list(range(60))
    assert_array_equal(splits[-1][1], list(cv.split(X, labels, groups))[-1][1])
    passed = {"params": {"groups": groups}} if routing else {"groups": groups}
    assert len(cross_val_score(SVC(), X, labels, cv=cv, **passed)) == 12


def test_repeated_folds_errors():
    with pytest.raises(ValueError, match="n_repeats"):
        RepeatedStratifiedGroupKFold(n_repeats=0)
    for groups, match in ((None, "groups"), (y, "5 folds of 2 groups")):
        with pytest.raises(ValueError, match=match):
            next(RepeatedStratifiedGroupKFold().split(X, y, groups))


def test_permutation_test_warns_if_few_targets_can_move():
    groups = np.arange(len(y)) // 3
    labels = groups % 2
    labels[0] = 1
    with pytest.warns(UserWarning, match="only 5% of the rows"):
        permutation_test(SEARCH, X, labels, groups=groups, n_permutations=1)


@given(st.lists(st.integers(1, 40), min_size=12, max_size=25, unique=True))
def test_repeats_differ_for_groups_of_unequal_size(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = groups % 2
    cv = RepeatedStratifiedGroupKFold(4, 3, random_state=0)
    tests = [frozenset(test) for _, test in cv.split(groups, labels, groups)]
    assert len({frozenset(tests[i : i + 4]) for i in (0, 4, 8)}) == 3
    for label in (0, 1):
        rows = [np.sum(labels[list(test)] == label) for test in tests]
        assert min(rows) > 0 and np.ptp(np.reshape(rows, (3, 4)), 1).max() <= max(sizes)


def test_repeats_that_cannot_differ_warn():
    cv = RepeatedStratifiedGroupKFold(3, 4)
    with pytest.warns(UserWarning, match="only 1 different.*n_repeats=1"):
        list(cv.split(X, y, np.arange(60) % 3))
    with pytest.raises(ValueError, match="class labels"):
        next(cv.split(X, X[:, 0], np.arange(60)))


@pytest.mark.parametrize(
    "params, match",
    [
        ({"groups": np.arange(60) // 3}, "fitted with groups"),
        ({"sample_weight": np.arange(1, 61)}, "fitted with sample_weight"),
    ],
)
def test_permutation_test_warns_if_it_tests_another_procedure(params, match):
    with pytest.warns(UserWarning, match=match):
        permutation_test(clone(SEARCH).fit(X, y, **params), X, y, n_permutations=1)


@pytest.mark.parametrize("unlimited", [None, -1, 0])
def test_a_lifted_limit_is_not_simple(unlimited):
    results = {
        "params": [{"tree__max_depth": depth} for depth in (unlimited, 2, 4)],
        "mean_test_score": np.ones(3),
    }
    assert one_standard_error({"tree__max_depth": "low"})(results) == 1
