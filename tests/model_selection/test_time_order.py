"""Time order is that of the groups or the rows, and is kept at both levels."""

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
from split_helpers import draw, fails_before_any_fit, ridge_search

from sknested import (
    LeakageError,
    LeakageWarning,
    NestedSearchCV,
    WalkForwardSplit,
    make_fold_safe_pipeline,
)
from sknested._model_selection.time_order import order_of_test_sets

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
    return message


def refusal(*args, **params):
    """Return the error, which is a warning or nothing if `on_leak` says so."""
    with pytest.raises(LeakageError) as raised:
        draw(*args, **params)
    with pytest.warns(LeakageWarning) as warned:
        draw(*args, on_leak="warn", **params)
    assert str(warned[0].message) == str(raised.value)
    assert draw(*args, on_leak="ignore", **params).outer
    return str(raised.value)


@pytest.mark.parametrize(
    "outer_cv", [3, shuffled(), ms.ShuffleSplit(1, random_state=0)]
)
@pytest.mark.parametrize("year", [YEAR, YEAR[::-1]])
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
def test_unordered_outer_splits_are_refused(make_search, year, outer_cv):
    message = refusal(make_search(year), dated(year), y, outer_cv)
    assert "trains on the future" in message and "KFold" not in message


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
        (by_year(YEAR), None, {}, ROWS),
        (LastYears(), None, {"groups": MIXED}, MIXED),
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
def test_splits_of_unsorted_rows_need_the_times(seed, n_splits, gap, most):
    cv = ms.TimeSeriesSplit(n_splits, max_train_size=most, gap=gap)
    rows = np.random.default_rng(seed).permutation(240)
    pairs = [(rows[train], rows[test]) for train, test in cv.split(rows)]
    data, times = regression(240), np.argsort(rows)
    for listed in (pairs, pairs[::-1]):
        with pytest.raises(ValueError, match="Pass each row's time as groups"):
            draw(Ridge(), *data, listed)
        assert_array_equal(draw(Ridge(), *data, listed, groups=times).time_order, times)
        ranks = order_of_test_sets(
            draw(Ridge(), *data, listed, groups=times).outer, 240
        )
        assert [set(ranks[test]) for _, test in pairs] == [
            {k + 1} for k in range(n_splits)
        ]


def test_splitter_inside_the_model_needs_the_times_of_unsorted_rows():
    with pytest.raises(ValueError, match="lassocv__cv move forward.*sort the rows"):
        draw(make_pipeline(LassoCV(cv=LastYears())), dated(MIXED), y)


def test_finer_outer_periods_in_rows_that_are_sorted_only_by_year():
    half = 2 * YEAR + ROWS % 2
    outer_cv = by_year(half, range(8, 12))
    splits = draw(ridge_search(by_year(YEAR)), X, y, outer_cv, groups=half)
    assert_array_equal(splits.time_order, half)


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
        (ms.TimeSeriesSplit(3), ROWS[::-1].astype("M8[D]"), "use WalkForwardSplit"),
        (shuffled(), YEAR.astype("M8[D]"), "pass a WalkForwardSplit"),
        (shuffled(), ROWS.astype("M8[D]"), "pass a WalkForwardSplit"),
    ],
)
def test_advice_on_groups_keeps_time_order(cv, groups, remedy):
    assert remedy in refusal(ridge_search(cv), X, y, groups=groups)


@pytest.mark.parametrize("make", [make_pipeline, make_fold_safe_pipeline])
def test_time_order_of_a_search_that_ends_a_pipeline(make):
    model = make(StandardScaler(), ridge_search(ms.TimeSeriesSplit(3)))
    search = NestedSearchCV(model).fit(X, y)
    assert_array_equal(search.outer_results_["n_train"], [15, 30, 45])
    assert "trains on the future" in refusal(model, X, y, 3)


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
    search = NestedSearchCV(Ridge(), ALPHA, cv=LastYears()).fit(dated(YEAR), y)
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


@pytest.mark.parametrize(
    "model", [LassoCV(cv=ms.TimeSeriesSplit(2)), ridge_search(ms.TimeSeriesSplit(2))]
)
def test_tuning_that_alone_goes_against_the_times_warns(model):
    assert draw(model, X, y, WalkForwardSplit(2), groups=ROWS).outer
    with pytest.warns(LeakageWarning) as raised:
        draw(model, X, y, WalkForwardSplit(2), groups=np.argsort(MIXED))
    assert ["Sort the rows by time" in str(w.message) for w in raised] == [True]


DAYS = np.datetime64("2024-01-01") + (ROWS // 5).astype("timedelta64[D]")


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("days", [DAYS, DAYS.tolist(), DAYS.astype(str), DAYS[:, None]])
def test_dates_with_a_number_of_folds_are_refused(days, cv):
    search, match = (
        NestedSearchCV(Ridge(), ALPHA, cv=cv),
        "WalkForwardSplit.*GroupKFold",
    )
    fails_before_any_fit(LeakageError, match, search, X, y, groups=days)
    assert "ordinary groups" in refusal(Ridge(), X, y, cv, groups=days)


@pytest.mark.parametrize("name", ["100{}-01", "2024-{}7", "20{}"])
def test_identifiers_are_no_dates(name):
    groups = [name.format(year + 1) for year in YEAR]
    assert len(draw(ridge_search(3), X, y, groups=groups).outer) == 3


def test_dates_with_a_number_of_inner_folds_warn():
    message = only_warning(ridge_search(2), X, y, WalkForwardSplit(2), groups=DAYS)
    assert "inner folds" in message
    with pytest.warns(LeakageWarning, match="inner folds"):
        make_fold_safe_pipeline(ridge_search(2)).fit(X, y, groups=DAYS)


@pytest.mark.parametrize("outer_cv", [None, 3])
def test_dates_with_a_group_splitter_are_silent(outer_cv):
    search = NestedSearchCV(Ridge(), ALPHA, cv=ms.GroupKFold(3), outer_cv=outer_cv)
    by_date, by_number = (
        search.fit(X, y, groups=g).nested_score_ for g in (DAYS, ROWS // 5)
    )
    assert by_date == by_number
