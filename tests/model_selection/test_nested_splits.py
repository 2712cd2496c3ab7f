"""Groups and fixed splits at both levels, and splits that cannot be made."""

import numpy as np
import pytest
from helpers import (
    assert_same_search,
    check_grid,
    classification,
    regression,
    shuffled,
)
from sklearn import config_context
from sklearn import model_selection as ms
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from split_helpers import draw, fails_before_any_fit, one_warning, ridge_search

from sknested import (
    LeakageError,
    LeakageWarning,
    NestedSearchCV,
)

pd = pytest.importorskip("pandas")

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


def test_groups_with_plain_folds_warn_once(routing):
    search = NestedSearchCV(SVC(), C, cv=shuffled())
    one_warning(
        LeakageWarning,
        "outer and the inner splits put rows of one group",
        search,
        X,
        y,
        groups=GROUPS,
    )
    assert_same_search(search, NestedSearchCV(SVC(), C, cv=shuffled()).fit(X, y))


@pytest.mark.parametrize("kind", [ms.GridSearchCV, OwnSearch])
@pytest.mark.parametrize(
    "make_cv",
    [
        lambda folds: ms.PredefinedSplit(folds),
        lambda folds: ms.PredefinedSplit(folds).split(),
        lambda folds: list(ms.PredefinedSplit(folds).split()),
        lambda folds: [(folds != k, folds == k) for k in range(4)],
        lambda folds: [
            (list(np.flatnonzero(folds != k) - 60), np.flatnonzero(folds == k))
            for k in range(4)
        ],
    ],
)
def test_indices_mean_rows_of_the_full_data(make_cv, kind):
    folds = np.random.default_rng(0).permutation(60) % 4
    ours = NestedSearchCV(kind(SVC(), C, cv=make_cv(folds))).fit(X, y)
    assert_same_search(
        ours, NestedSearchCV(SVC(), C, cv=ms.LeaveOneGroupOut()).fit(X, y, groups=folds)
    )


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
    one_warning(
        LeakageWarning,
        "An inner split has rows in both",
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
            "outer splits.*n_samples=4.*fewer folds",
        ),
        (
            NestedSearchCV(Ridge(), ALPHA),
            (XR[:5], YR[:5]),
            {},
            "inner splits.*n_samples=4.*outer_cv",
        ),
        (
            NestedSearchCV(Ridge(), ALPHA),
            (XR, YR),
            {"groups": GROUPS % 5},
            "inner splits.*4 groups",
        ),
        (
            NestedSearchCV(SVC(), C),
            (X[:10], np.arange(10) % 2),
            {},
            "inner splits.*4 to 4 rows per class",
        ),
        (NestedSearchCV(SVC(), C, cv=ms.GroupKFold()), (X, y), {}, "Pass groups="),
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
        (ms.StratifiedKFold(3), YR, {}, "use KFold"),
        (ms.StratifiedKFold(3), np.arange(60), {}, "binned target"),
        (ms.StratifiedGroupKFold(3), YR, {"groups": GROUPS}, "use GroupKFold"),
        (ms.ShuffleSplit(test_size=70), YR, {}, "test_size=70"),
        (ms.TimeSeriesSplit(3, gap=60), YR, {}, "gap=60"),
        (3, YR, {"groups": np.zeros(60)}, "1 groups"),
        (3, YR, {"groups": np.where(GROUPS, GROUPS, np.nan)}, "missing in 5 row"),
        (3, YR, {"groups": pd.Series(GROUPS, dtype="Int64").shift()}, "missing in 1"),
        (3, YR, {"groups": [None, *"abc" * 19, "a", "b"]}, "missing in 1"),
        (3, YR, {"groups": pd.Series([1, "a", 2] * 20)}, "one type"),
    ],
)
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_fewer_folds_are_advised_only_where_they_help(cv, target, params, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        draw(ridge_search(cv), XR, target, **params)
    assert "fewer folds" not in str(raised.value)


def test_missing_groups_only_warn_if_no_splitter_needs_them():
    groups = np.where(GROUPS, GROUPS, np.nan)
    with pytest.warns(UserWarning, match="groups is missing in 5 row"):
        draw(Ridge(), XR, YR, ms.KFold(3), groups=groups)


@pytest.mark.parametrize(
    "cv, n_rare, ending",
    [
        (ms.KFold(3), 10, "Use stratified folds."),
        (ms.KFold(3), 1, "so rare."),
        (ms.TimeSeriesSplit(3), 10, "misaligned."),
    ],
)
def test_advice_on_a_missing_class_fits_the_splits(cv, n_rare, ending):
    labels = np.where(np.arange(60) < 60 - n_rare, y, 2)
    with pytest.warns(UserWarning, match="Class 2") as raised:
        draw(SVC(), X, labels, cv)
    assert str(raised[0].message).endswith(ending)
