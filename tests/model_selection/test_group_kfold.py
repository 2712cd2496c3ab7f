"""RepeatedStratifiedGroupKFold."""

import numpy as np
import pytest
from helpers import classification
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from sknested import RepeatedStratifiedGroupKFold

X, y = classification()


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
    for groups, match in (
        (None, "groups"),
        (y, "5 folds of 2 groups"),
        (y * np.nan, "missing"),
    ):
        with pytest.raises(ValueError, match=match):
            next(RepeatedStratifiedGroupKFold().split(X, y, groups))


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


def test_repeats_that_cannot_differ_are_copies():
    cv = RepeatedStratifiedGroupKFold(3, 4)
    tests = [tuple(test) for _, test in cv.split(X, y, np.arange(60) % 3)]
    assert (len(tests), len(set(tests))) == (12, 3)
    with pytest.raises(ValueError, match="class labels"):
        next(cv.split(X, X[:, 0], np.arange(60)))
