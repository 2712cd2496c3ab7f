"""Groups and fixed splits at both levels, and splits that cannot be made."""

from contextlib import nullcontext

import numpy as np
import pytest
from helpers import (
    assert_same_results,
    assert_same_search,
    check_grid,
    classification,
    regression,
    shuffled,
)
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn import model_selection as ms
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC
from split_helpers import draw, fails_before_any_fit, one_warning, ridge_search

from sknested import (
    LeakageError,
    LeakageWarning,
    NestedSearchCV,
    RepeatedStratifiedGroupKFold,
    WalkForwardSplit,
)

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

X, y = classification()
XR, YR = regression()
GROUPS = np.arange(60) // 5
C, ALPHA = {"C": [0.1, 1]}, {"alpha": [0.1, 10]}


class OwnSearch(ms.GridSearchCV):
    pass


@pytest.mark.parametrize("kind", [ms.GridSearchCV, OwnSearch])
def test_groups_reach_both_levels(kind, routing):
    ours = NestedSearchCV(
        kind(SVC(), C, cv=ms.GroupKFold(2)), outer_cv=ms.GroupKFold(3)
    )
    ours.fit(X, y, groups=GROUPS)
    with config_context(enable_metadata_routing=False):
        theirs = check_grid(
            SVC(),
            C,
            X,
            y,
            cv=ms.GroupKFold(2),
            outer_cv=ms.GroupKFold(3),
            params={"groups": GROUPS},
        )
    assert_same_search(ours, theirs)


@pytest.mark.parametrize("kind", [ms.GridSearchCV, OwnSearch])
def test_groups_make_integer_folds_grouped(kind, routing):
    rng, groups = np.random.default_rng(0), np.arange(240) % 40
    rows = rng.normal(size=(40, 5))[groups] + rng.normal(0, 0.01, (240, 5))
    inner = kind(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=3)
    assert inner.fit(rows, groups % 2).best_score_ == 1
    search = NestedSearchCV(inner).fit(rows, groups % 2, groups=groups)
    assert (
        max(
            search.nested_score_,
            search.best_score_,
            *search.outer_results_["inner_score"],
        )
        < 0.75
    )
    assert type(search.search_.cv) is ms.StratifiedGroupKFold


def test_grouped_regression_uses_group_k_fold():
    ours = NestedSearchCV(Ridge(), ALPHA, cv=3).fit(XR, YR, groups=GROUPS.astype(str))
    assert type(ours.search_.cv) is ms.GroupKFold


def test_groups_on_both_sides_of_an_outer_split_are_a_leak(routing):
    search, names = NestedSearchCV(SVC(), C, cv=shuffled()), [f"id{g}" for g in GROUPS]
    match = "outer splits put rows of one group.*StratifiedGroupKFold"
    fails_before_any_fit(LeakageError, match, search, X, y, groups=names)
    one_warning(
        LeakageWarning, match, search.set_params(on_leak="warn"), X, y, groups=names
    )
    assert_same_search(search, NestedSearchCV(SVC(), C, cv=shuffled()).fit(X, y))
    (kept,) = search._record.leaks
    assert not any(name in kept for name in names)


@given(st.lists(st.integers(0, 2), min_size=12, max_size=12), st.integers(0, 2))
def test_outer_splits_are_refused_exactly_if_they_divide_a_group(
    fold_of_group, n_moved
):
    folds = np.array([0, 1, 2, *fold_of_group[3:]])[GROUPS]
    folds[:n_moved] = 1
    outcome = pytest.raises(LeakageError) if n_moved else nullcontext()
    with outcome:
        splits = draw(Ridge(), XR, YR, ms.PredefinedSplit(folds), groups=GROUPS)
        assert [s.test.size for s in splits.outer] == np.bincount(folds).tolist()


def test_groups_on_both_sides_of_inner_splits_only_warn():
    search = NestedSearchCV(SVC(), C, cv=shuffled(), outer_cv=3)
    one_warning(LeakageWarning, "The inner splits put", search, X, y, groups=GROUPS)
    assert not search._record.leaks


@pytest.mark.parametrize(
    "cv", [3, WalkForwardSplit(2), RepeatedStratifiedGroupKFold(2, 2, 0)]
)
@pytest.mark.parametrize(
    "container", [np.asarray, pd.DataFrame, pl.DataFrame, np.ndarray.tolist]
)
def test_groups_are_one_column(container, cv):
    column = container(GROUPS[:, None])
    ours, flat = (
        draw(ms.GridSearchCV(SVC(), C, cv=cv), X, y, groups=g) for g in (column, GROUPS)
    )
    assert (ours.outer, ours.inner) == (flat.outer, flat.inner)
    search, table = NestedSearchCV(SVC(), C, cv=cv), container(np.c_[GROUPS, y])
    fails_before_any_fit(ValueError, "one column.*ngroup", search, X, y, groups=table)


SORTED = np.sort(YR)


@pytest.mark.parametrize(
    "target",
    [
        SORTED,
        pd.Series(SORTED[::-1]),
        list(np.arange(60) // 6),
        np.c_[YR, SORTED],
        np.rec.fromarrays([y == 1, SORTED], names="event,time"),
    ],
)
@pytest.mark.parametrize(
    "cv, outer_cv", [(None, None), (3, shuffled()), (shuffled(), 3)]
)
def test_sorted_target_with_a_number_of_folds_is_refused(target, cv, outer_cv):
    search = NestedSearchCV(Ridge(), ALPHA, cv=cv, outer_cv=outer_cv)
    name = "outer_cv" if outer_cv == 3 else "cv"
    match = rf"sorted.*KFold\(shuffle=True\) as {name}, or a WalkForwardSplit"
    fails_before_any_fit(ValueError, match, search, XR, target)


@pytest.mark.parametrize(
    "search, target, params",
    [
        (ridge_search(ms.KFold(3)), SORTED, {}),
        (ridge_search(3), SORTED, {"groups": GROUPS}),
        (ridge_search(3), SORTED[:29], {}),
        (ridge_search(3), np.arange(60) // 7, {}),
        (ridge_search(3), SORTED[[1, 0, *range(2, 60)]], {}),
        (ms.GridSearchCV(SVC(), C, cv=3), np.arange(60) // 6, {}),
        (ms.GridSearchCV(PCA(), {}, cv=3), SORTED, {}),
    ],
)
def test_other_targets_and_splitters_are_taken(search, target, params):
    assert len(draw(search, XR[: len(target)], target, **params).outer) == 3


UNLABELLED = np.random.default_rng(0).random(60) < 0.5
PARTIAL = np.where(UNLABELLED, -1, y)


def labelled_tests(cv, rows):
    pairs = [(a, b[~UNLABELLED[rows[b]]]) for a, b in cv.split(rows)]
    return [(train, test) for train, test in pairs if len(test)]


@pytest.mark.parametrize("kind", [ms.GridSearchCV, OwnSearch])
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_unlabelled_rows_are_trained_on_but_never_tested(kind, scoring):
    model, grid, cv = LabelSpreading(), {"gamma": [0.05, 0.5]}, shuffled()
    ours = NestedSearchCV(kind(model, grid, cv=cv, scoring=scoring)).fit(X, PARTIAL)
    outer = labelled_tests(cv, np.arange(60))
    for fold, (train, test) in enumerate(outer):
        plain = ms.GridSearchCV(model, grid, cv=labelled_tests(cv, train))
        plain.fit(X[train], PARTIAL[train])
        assert_same_results(ours.inner_results_[fold], plain.cv_results_)
        assert ours.outer_results_["test_score"][fold] == plain.score(X[test], y[test])
    plain = ms.GridSearchCV(model, grid, cv=outer).fit(X, PARTIAL)
    assert_same_results(ours.cv_results_, plain.cv_results_)
    assert ours._record.n_unlabelled == UNLABELLED.sum()


@pytest.mark.parametrize("share_folds", [None, "share_folds"])
def test_splits_that_test_only_unlabelled_rows_are_dropped(share_folds):
    labels = np.array(["a", "b", -1], dtype=object)[PARTIAL]
    model = make_pipeline(SelfTrainingClassifier(KNeighborsClassifier()))
    search = ms.GridSearchCV(model, {}, cv=ms.LeaveOneOut())
    splits = draw(search, X, labels, share_folds=share_folds)
    tested = [split.test.positions()[0] for split in splits.outer]
    assert tested == list(np.flatnonzero(~UNLABELLED))
    assert {len(own) for own in splits.inner[:-1]} == {len(tested) - 1}
    with pytest.raises(ValueError, match="only unlabelled rows"):
        draw(model, X, labels, [(~UNLABELLED, UNLABELLED)])


def test_minus_one_is_a_class_for_other_models():
    splits = draw(SVC(), X, PARTIAL, 3)
    assert sum(split.test.size for split in splits.outer) == 60


FOLDS = np.random.default_rng(0).permutation(60) % 4


@pytest.mark.parametrize("kind", [ms.GridSearchCV, OwnSearch])
def test_indices_mean_rows_of_the_full_data(kind):
    ours = NestedSearchCV(kind(SVC(), C, cv=ms.PredefinedSplit(FOLDS).split()))
    theirs = NestedSearchCV(SVC(), C, cv=ms.LeaveOneGroupOut())
    assert_same_search(ours.fit(X, y), theirs.fit(X, y, groups=FOLDS))


@pytest.mark.parametrize(
    "cv",
    [
        ms.PredefinedSplit(FOLDS),
        list(ms.PredefinedSplit(FOLDS).split()),
        [(k != FOLDS, k == FOLDS) for k in range(4)],
        [(list(a - 60), b) for a, b in ms.PredefinedSplit(FOLDS).split()],
    ],
)
def test_every_form_of_indices_gives_the_same_splits(cv):
    ours = draw(ridge_search(cv), XR, YR)
    theirs = draw(ridge_search(ms.LeaveOneGroupOut()), XR, YR, groups=FOLDS)
    assert (ours.outer, ours.inner) == (theirs.outer, theirs.inner)
    assert all(isinstance(ours.inner_cv(idx), list) for idx in range(5))


def test_single_fixed_split_asks_for_outer_cv():
    cv = [(np.arange(40), np.arange(40, 60))]
    fails_before_any_fit(
        ValueError, "Pass an outer_cv", NestedSearchCV(SVC(), C, cv=cv), X, y
    )
    assert NestedSearchCV(SVC(), C, cv=cv, outer_cv=shuffled()).fit(X, y).n_splits_ == 1


def test_overlapping_splits():
    overlapping = [(np.arange(40), np.arange(30, 60))]
    fails_before_any_fit(
        LeakageError, "10 row", NestedSearchCV(SVC(), C, outer_cv=overlapping), X, y
    )
    allowed = NestedSearchCV(SVC(), C, outer_cv=overlapping, on_leak="warn")
    one_warning(LeakageWarning, "10 row", allowed, X, y)
    one_warning(
        LeakageWarning,
        "An inner split has 5 row.* in both",
        NestedSearchCV(SVC(), C, cv=overlapping, outer_cv=shuffled()),
        X,
        y,
    )


@pytest.mark.parametrize(
    "search, data, params, match",
    [
        (
            NestedSearchCV(Ridge(), ALPHA),
            (XR[:4], YR[:4]),
            {},
            "outer splits.*n_samples=4.*n_splits=5",
        ),
        (
            NestedSearchCV(Ridge(), ALPHA),
            (XR[:5], YR[:5]),
            {},
            "inner splits of an outer training set.*n_samples=4",
        ),
        (
            NestedSearchCV(Ridge(), ALPHA),
            (XR, YR),
            {"groups": GROUPS % 5},
            "inner splits.*number of groups: 4",
        ),
        (
            NestedSearchCV(SVC(), C),
            (X[:10], np.arange(10) % 2),
            {},
            "inner splits.*members in each class",
        ),
        (
            NestedSearchCV(SVC(), C, cv=ms.GroupKFold()),
            (X, y),
            {},
            "'groups' parameter",
        ),
        (
            NestedSearchCV(SVC(), C, cv=iter([])),
            (X, y),
            {},
            "generator can be read only once",
        ),
        (
            NestedSearchCV(SVC(), C, cv=[([0, 1], [60])]),
            (X, y),
            {},
            "there are 60 rows",
        ),
        (
            NestedSearchCV(SVC(), C, cv=[([0.5], [1])]),
            (X, y),
            {},
            "integer row positions",
        ),
        (NestedSearchCV(SVC(), C, cv=[([[0, 1]], [2])]), (X, y), {}, "the shape"),
        (NestedSearchCV(SVC(), C, cv=[([0, 1], [])]), (X, y), {}, "0 test rows"),
        (
            NestedSearchCV(SVC(), C, cv=ms.PredefinedSplit([0, 1])),
            (X, y),
            {},
            "one fold number per row",
        ),
    ],
)
def test_splits_that_cannot_be_made(search, data, params, match):
    fails_before_any_fit(ValueError, match, search, *data, **params)


@pytest.mark.parametrize(
    "cv, target, params, cause",
    [
        (ms.StratifiedKFold(3), YR, {}, "outer splits.*continuous"),
        (ms.ShuffleSplit(test_size=70), YR, {}, "test_size=70"),
        (ms.TimeSeriesSplit(3, gap=60), YR, {}, "gap=60"),
        (3, YR, {"groups": np.zeros(60)}, "number of groups: 1"),
        (3, YR, {"groups": np.where(GROUPS, GROUPS, np.nan)}, "missing in 5 row"),
        (3, YR, {"groups": pd.Series(GROUPS, dtype="Int64").shift()}, "missing in 1"),
        (3, YR, {"groups": [None, *"abc" * 19, "a", "b"]}, "missing in 1"),
        (ms.KFold(3), YR, {"groups": np.where(GROUPS, GROUPS, np.nan)}, "missing in 5"),
        (
            3,
            YR,
            {"groups": pd.Series([1, "a", 2] * 20)},
            "outer splits.*not supported between",
        ),
    ],
)
def test_errors_name_the_cause(cv, target, params, cause):
    with pytest.raises(ValueError, match=cause):
        draw(ridge_search(cv), XR, target, **params)


def test_a_class_that_a_training_set_lacks_is_named():
    labels = np.where(np.arange(60) < 50, y, 2)
    with pytest.warns(UserWarning, match=r"Class 2 \(10 rows\).* 1 of 3 training sets"):
        draw(SVC(), X, labels, ms.KFold(3))
