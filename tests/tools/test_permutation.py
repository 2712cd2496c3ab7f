"""permutation_test."""

from functools import partial

import numpy as np
import pytest
from helpers import classification, counting
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sknested import (
    LeakageError,
    LeakageWarning,
    NestedSearchCV,
    WalkForwardSplit,
    make_fold_safe_pipeline,
    permutation_test,
)
from sknested._tools.permutation import source_rows

X, y = classification()
X[:, 0] += 3 * y
SEARCH = NestedSearchCV(RidgeClassifier(), {"alpha": [1, 10]}, cv=2)


def test_permutation_test(capsys):
    pd = pytest.importorskip("pandas")
    options = {"n_permutations": 4, "random_state": 0}
    found = permutation_test(
        SEARCH, pd.DataFrame(X), pd.Series(y), verbose=1, **options
    )
    assert "5/5 searches" in capsys.readouterr().out
    assert not hasattr(SEARCH, "search_")
    assert found.score == clone(SEARCH).fit(X, y).nested_score_
    assert (found.permutation_scores < found.score).all() and found.pvalue == 0.2
    inner = GridSearchCV(RidgeClassifier(), {"alpha": [1, 10]}, cv=2)
    wrapped = permutation_test(inner, X, y, **options)
    assert_array_equal(wrapped.permutation_scores, found.permutation_scores)


@pytest.mark.slow
def test_workers_give_the_same_scores():
    options = {"n_permutations": 3, "random_state": 0}
    one, two = (permutation_test(SEARCH, X, y, n_jobs=n, **options) for n in (1, 2))
    assert_array_equal(one.permutation_scores, two.permutation_scores)


def test_labels_per_group_are_shuffled_among_groups():
    groups = np.arange(60) // 3
    rows = X + 4 * (groups % 2)[:, None]
    pipe = make_fold_safe_pipeline(StandardScaler(), SEARCH)
    options = {"groups": groups, "n_permutations": 4, "random_state": 0}
    assert permutation_test(pipe, rows, groups % 2, **options).pvalue == 0.2


@given(st.integers(0, 1000))
def test_shuffles_respect_groups(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(50) % 12)
    rows = source_rows(groups % 3, groups, None, rng)
    assert len(set(zip(groups, groups[rows]))) == len(set(groups[rows])) == 12
    rows = source_rows(np.arange(50), groups, None, rng)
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


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_permutation_test_errors():
    with pytest.raises(ValueError, match="y cannot be None"):
        permutation_test(SEARCH, X, None)
    with pytest.raises(ValueError, match="nothing to test"):
        permutation_test(
            NestedSearchCV(
                SVC(), scoring="roc_auc", outer_cv=LeaveOneOut(), pool=False
            ),
            X[:12],
            y[:12],
        )


def test_permutation_test_warns_if_few_targets_can_move():
    groups = np.arange(len(y)) // 3
    labels = groups % 2
    labels[0] = 1
    with pytest.warns(UserWarning, match="only 5% of the rows"):
        permutation_test(SEARCH, X, labels, groups=groups, n_permutations=1)


@pytest.mark.parametrize(
    "params, match",
    [
        ({"groups": np.arange(60) // 3}, "fitted with groups"),
        ({"sample_weight": np.arange(1, 61)}, "fitted with sample_weight"),
    ],
)
def test_a_fitted_search_is_tested_with_its_metadata_or_not_at_all(params, match):
    search = clone(SEARCH).fit(X, y, **params)
    with pytest.raises(ValueError, match=match):
        permutation_test(search, X, y, n_permutations=1)
    found = permutation_test(search, X, y, n_permutations=1, **params)
    assert found.score == search.nested_score_


@pytest.mark.parametrize("groups", [None, np.arange(60) // 3])
def test_weights_that_balance_the_classes_do_so_in_every_shuffle(groups):
    labels = np.arange(60) // 3 % 5 == 0
    search = NestedSearchCV(DummyClassifier(strategy="constant", constant=0), cv=2)
    found = permutation_test(
        search,
        X,
        labels.astype(int),
        groups=groups,
        sample_weight=np.where(labels, 4.0, 1.0),
        n_permutations=4,
        random_state=0,
    )
    assert_allclose(found.permutation_scores, 0.5)


def test_weights_of_groups_stay_when_whole_groups_trade_targets():
    groups = np.repeat(np.arange(8), np.arange(4, 12))
    seen = []

    class Records(RidgeClassifier):
        def fit(self, X, y, sample_weight):
            seen.append(np.array_equal(X[:, 0], sample_weight))
            return super().fit(X, y)

    weights = 1 / np.bincount(groups)[groups]
    permutation_test(
        NestedSearchCV(Records(), cv=2),
        weights[:, None],
        groups % 2,
        groups=groups,
        sample_weight=weights,
        n_permutations=2,
        random_state=0,
    )
    assert len(seen) >= 6 and all(seen)


def test_leaks_are_looked_for_once_on_the_real_targets():
    scaler = FrozenEstimator(StandardScaler().fit(X))
    pipe = make_fold_safe_pipeline(scaler, RidgeClassifier())
    with pytest.raises(LeakageError, match="fitted state"):
        permutation_test(NestedSearchCV(pipe, cv=2), X, y, n_permutations=2)
    search = NestedSearchCV(pipe.set_params(on_leak="warn"), cv=2)
    with pytest.warns(LeakageWarning, match="fitted state") as raised:
        found = permutation_test(search, X, y, n_permutations=2)
    assert len(raised) == 1 and np.isfinite(found.permutation_scores).all()
    assert pipe.on_leak == "warn" and search.on_leak == "raise"


def test_too_many_permutations_are_refused_before_any_fit():
    with (
        counting(RidgeClassifier) as counts,
        pytest.raises(ValueError, match="1000001, must be <= 1000000"),
    ):
        permutation_test(SEARCH, X, y, n_permutations=10**6 + 1)
    assert not counts


def test_a_pooled_score_is_tested():
    search = NestedSearchCV(
        RidgeClassifier(), scoring="roc_auc", outer_cv=LeaveOneOut()
    )
    result = permutation_test(search, X[:10], y[:10], n_permutations=1, random_state=0)
    decisions = cross_val_predict(
        RidgeClassifier(), X[:10], y[:10], cv=LeaveOneOut(), method="decision_function"
    )
    assert result.score == pytest.approx(roc_auc_score(y[:10], decisions))


@given(st.integers(0, 11))
def test_shifts_move_whole_times(shift):
    rng = np.random.default_rng(shift)
    times = rng.permutation(np.arange(48) % 12)
    rows = source_rows(np.arange(48), times, shift, rng)
    assert sorted(rows) == list(range(48))
    assert_array_equal(times[rows], (times + shift) % 12)
    unequal = np.append(times, [0, 0, 5])
    rows = source_rows(unequal % 2, unequal, shift, rng)
    assert_array_equal(unequal[rows], (unequal + shift) % 12)


def test_a_signal_that_varies_only_between_times_is_found():
    rng = np.random.default_rng(0)
    days = rng.permutation(np.arange(120) // 4)
    weather = rng.normal(size=(30, 1))[days]
    sales = weather[:, 0] + 0.3 * rng.normal(size=120)
    search = NestedSearchCV(Ridge(), outer_cv=WalkForwardSplit(2))
    test = partial(permutation_test, search, n_permutations=19, random_state=0)
    assert test(weather, sales, groups=days).pvalue == 0.05
    with pytest.warns(UserWarning, match="only 6 times"):
        few = days < 6
        found = test(weather[few], rng.normal(size=24), groups=days[few])
    assert found.pvalue > 0.05


def test_a_stock_pipeline_is_tested_with_its_own_nested_score():
    pipe = make_pipeline(SelectKBest(k=1), SEARCH)
    found = permutation_test(pipe, X, y, n_permutations=1)
    assert found.score == clone(pipe).fit(X, y)[-1].nested_score_
    assert np.isfinite(found.permutation_scores).all()
