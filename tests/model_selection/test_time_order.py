"""Time order is read from the splits, and kept at both levels."""

import numpy as np
import pytest
from helpers import (
    Recorder,
    assert_same_results,
    assert_same_search,
    numbered,
    regression,
    shuffled,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import model_selection as ms
from sklearn.linear_model import LassoCV, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from split_helpers import draw, ridge_search

from sknested import (
    LeakageWarning,
    NestedSearchCV,
    WalkForwardSplit,
    make_fold_safe_pipeline,
)

X, y = regression()
ROWS, ALPHA = np.arange(60), {"alpha": [1, 9]}
YEAR = ROWS // 10
MIXED = np.random.default_rng(0).permutation(YEAR)
HOLD_OUT = [(ROWS[:45], ROWS[45:])]


class OwnSearch(ms.GridSearchCV):
    pass


class LastYears:
    """Tests on each of the last years, which it reads from column 0."""

    def split(self, X, y=None, groups=None):
        return by_year(X[:, 0], np.unique(X[:, 0])[-3:])

    def get_n_splits(self, X=None, y=None, groups=None):
        return 3


def by_year(year, tested=range(1, 6)):
    return [(np.flatnonzero(year < t), np.flatnonzero(year == t)) for t in tested]


def dated(year):
    return np.column_stack([year, X])


def only_warning(*args, **params):
    with pytest.warns(LeakageWarning) as raised:
        draw(*args, **params)
    (message,) = [str(warning.message) for warning in raised]
    assert "KFold" not in message and "shuffle" not in message
    return message


@pytest.mark.parametrize(
    "outer_cv", [3, shuffled(), ms.ShuffleSplit(1, random_state=0)]
)
@pytest.mark.parametrize("year", [YEAR, YEAR[::-1], MIXED])
@pytest.mark.parametrize(
    "make_search",
    [
        lambda year: ridge_search(by_year(year)),
        lambda year: ridge_search(by_year(year)[::-1]),
        lambda year: ridge_search(LastYears()),
        lambda year: ridge_search(ms.TimeSeriesSplit(3)),
        lambda year: make_pipeline(LassoCV(cv=LastYears())),
        lambda year: ms.GridSearchCV(LassoCV(), {"cv": [ms.TimeSeriesSplit(2)]}),
    ],
)
def test_unordered_outer_splits_warn(make_search, year, outer_cv):
    message = only_warning(make_search(year), dated(year), y, outer_cv)
    assert "trains on the future" in message


@pytest.mark.parametrize(
    "cv, outer_cv",
    [
        (HOLD_OUT, shuffled()),
        (ms.PredefinedSplit(np.where(ROWS < 45, -1, 0)), shuffled()),
        (ms.PredefinedSplit(YEAR - 1), shuffled()),
        (list(ms.KFold(2).split(X)), shuffled()),
        (ms.KFold(3), None),
        (3, HOLD_OUT),
        # Two external test sets, and a learning curve.
        (3, [(ROWS[:40], ROWS[40:50]), (ROWS[:40], ROWS[50:])]),
        (3, [(ROWS[:20], ROWS[50:]), (ROWS[:40], ROWS[50:])]),
    ],
)
def test_designs_that_only_look_ordered(cv, outer_cv):
    assert draw(ridge_search(cv), X, y, outer_cv).time_order is None


def test_random_subsamples_are_not_ordered():
    for seed in range(40):
        cv = ms.ShuffleSplit(2, train_size=12, test_size=5, random_state=seed)
        assert draw(ridge_search(2), X, y, list(cv.split(X))).time_order is None


@pytest.mark.parametrize(
    "cv, outer_cv, params, expected",
    [
        (ms.TimeSeriesSplit(3), None, {}, ROWS),
        (ms.TimeSeriesSplit(3), HOLD_OUT, {}, ROWS),
        (3, ms.TimeSeriesSplit(3), {}, ROWS),
        (ms.TimeSeriesSplit(2, test_size=3, gap=9), None, {}, ROWS),
        (by_year(YEAR), None, {"groups": np.array(list("JFMABC"))[YEAR]}, YEAR),
        (by_year(MIXED), None, {"groups": 2000 + MIXED}, MIXED),
        (by_year(MIXED), None, {}, MIXED),
        (LastYears(), None, {}, MIXED),
        (WalkForwardSplit(2), None, {"groups": MIXED / 7}, MIXED),
    ],
)
def test_sound_designs_are_silent_and_rank_the_rows(cv, outer_cv, params, expected):
    splits = draw(ridge_search(cv), dated(MIXED), y, outer_cv, **params)
    assert_array_equal(splits.time_order, expected)


@settings(max_examples=40)
@given(
    st.integers(0, 99),
    st.integers(2, 5),
    st.integers(0, 10),
    st.none() | st.integers(40, 150),
)
def test_ranks_of_unsorted_rows_agree_with_every_split(seed, n_splits, gap, most):
    cv = ms.TimeSeriesSplit(n_splits, max_train_size=most, gap=gap)
    rows = np.random.default_rng(seed).permutation(240)
    pairs = [(rows[train], rows[test]) for train, test in cv.split(rows)]
    ranks = draw(Ridge(), *regression(240), pairs).time_order
    assert all(ranks[train].max() < ranks[test].min() for train, test in pairs)


def test_finer_outer_periods_in_rows_that_are_sorted_only_by_year():
    half = 2 * YEAR + ROWS % 2
    draw(ridge_search(by_year(YEAR)), X, y, by_year(half, range(8, 12)))


@pytest.mark.parametrize(
    "search", [ridge_search(ms.TimeSeriesSplit(3)), LassoCV(cv=ms.TimeSeriesSplit(3))]
)
def test_reordered_training_rows_warn(search):
    assert "reorders" in only_warning(search, X, y, [(ROWS[:40][::-1], ROWS[40:])])


@pytest.mark.parametrize(
    "cv, groups, remedy",
    [
        (ms.TimeSeriesSplit(3), ROWS // 7, "use WalkForwardSplit"),
        (ms.TimeSeriesSplit(3), ROWS % 7, "leave out groups="),
        (ms.TimeSeriesSplit(3), ROWS[::-1].astype("M8[D]"), "Use WalkForwardSplit"),
        (shuffled(), YEAR.astype("M8[D]"), "use WalkForwardSplit"),
    ],
)
def test_advice_on_groups_keeps_time_order(cv, groups, remedy):
    assert remedy in only_warning(ridge_search(cv), X, y, groups=groups)


@pytest.mark.parametrize("make", [make_pipeline, make_fold_safe_pipeline])
def test_time_order_of_a_search_that_ends_a_pipeline(make):
    model = make(StandardScaler(), ridge_search(ms.TimeSeriesSplit(3)))
    search = NestedSearchCV(model).fit(X, y)
    assert_array_equal(search.outer_results_["n_train"], [15, 30, 45])
    assert "trains on the future" in only_warning(model, X, y, 3)


def test_no_fit_sees_its_future():
    model = make_pipeline(Recorder(), Ridge())
    search = NestedSearchCV(model, {}, cv=ms.TimeSeriesSplit(3), return_indices=True)
    indices = search.fit(numbered(X), y).outer_results_["indices"]
    assert all(train.max() < test.min() for train, test in zip(*indices.values()))
    assert all(rows == tuple(range(len(rows))) for _, rows in Recorder.fits)


# Too little history


def notes(search):
    return " ".join(str(search.report()).split())


@pytest.mark.parametrize("kind", [ms.GridSearchCV, OwnSearch])
@pytest.mark.parametrize(
    "make_cv, params",
    [
        (lambda: ms.TimeSeriesSplit(5, test_size=10), {}),
        (lambda: ms.TimeSeriesSplit(5).split(X), {}),
        (lambda: WalkForwardSplit(5, test_size=1), {"groups": YEAR}),
    ],
)
def test_early_folds_get_as_many_inner_splits_as_fit(kind, make_cv, params):
    search = NestedSearchCV(kind(Ridge(), ALPHA, cv=make_cv())).fit(X, y, **params)
    assert_array_equal(search.outer_results_["n_train"], [20, 30, 40, 50])
    for n_years, results in enumerate(search.inner_results_, start=2):
        plain = ridge_search(by_year(YEAR, range(1, n_years))).fit(X, y)
        assert_same_results(results, plain.cv_results_)
    assert search.n_splits_ == 5
    assert "1 of 5 outer folds was left out" in notes(search)
    assert "1 to 4 instead of 5" in notes(search)


def test_a_splitter_that_gives_empty_sides_on_short_history():
    search = NestedSearchCV(Ridge(), ALPHA, cv=LastYears()).fit(dated(MIXED), y)
    assert ["split2_test_score" in r for r in search.inner_results_] == [0, 1, 1]


def test_shortened_folds_resume_from_a_checkpoint(tmp_path):
    cv = ms.TimeSeriesSplit(4, test_size=12)
    first, second = (
        NestedSearchCV(OwnSearch(Ridge(), ALPHA, cv=cv), checkpoint=tmp_path).fit(X, y)
        for _ in range(2)
    )
    assert_same_search(first, second)
    assert_array_equal(*(s.outer_results_["fit_time"] for s in (first, second)))


def test_no_fold_with_enough_history():
    with pytest.raises(ValueError, match="Too little history.*largest has 10 rows"):
        draw(ridge_search(ms.TimeSeriesSplit(2, test_size=20, max_train_size=10)), X, y)


@pytest.mark.parametrize("most", [None, 100, 25])
def test_a_limited_window_gets_a_note(most):
    cv = ms.TimeSeriesSplit(2, max_train_size=most)
    text = notes(NestedSearchCV(Ridge(), ALPHA, cv=cv).fit(X, y))
    assert ("final model uses all rows" in text) == (most == 25)
    assert "history" not in text


def test_splitter_inside_the_model_must_follow_the_times():
    model = LassoCV(cv=ms.TimeSeriesSplit(2))
    draw(model, X, y, WalkForwardSplit(2), groups=YEAR)
    with pytest.warns(LeakageWarning) as raised:
        draw(model, X, y, WalkForwardSplit(2), groups=MIXED)
    assert ["Sort the rows by time" in str(w.message) for w in raised] == [True]


DAYS = np.datetime64("2024-01-01") + YEAR


@pytest.mark.parametrize("days", [DAYS, DAYS.tolist()])
def test_dates_with_a_number_of_folds_warn(days):
    with pytest.warns(LeakageWarning, match="ordinary groups.*WalkForwardSplit"):
        NestedSearchCV(Ridge(), ALPHA, cv=3).fit(X, y, groups=days)


@pytest.mark.parametrize("outer_cv", [None, 3])
def test_dates_with_a_group_splitter_are_silent(outer_cv):
    search = NestedSearchCV(Ridge(), ALPHA, cv=ms.GroupKFold(3), outer_cv=outer_cv)
    by_date, by_number = (
        search.fit(X, y, groups=g).nested_score_ for g in (DAYS, YEAR)
    )
    assert by_date == by_number
