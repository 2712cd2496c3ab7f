"""WalkForwardSplit against TimeSeriesSplit and a plain reference."""

import pickle
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from helpers import check_grid, regression
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

from sknested import NestedSearchCV, WalkForwardSplit

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

# Berlin changes its clocks on day 30, and New York on day 9.
DAY = np.random.default_rng(0).permutation(np.arange(80) // 2)
DATES = np.datetime64("2024-03-01") + DAY.astype("timedelta64[D]")
STAMPS = pd.Series(DATES.astype("M8[ns]"))


def splits(cv, groups):
    pairs = cv.split(np.zeros(len(groups)), groups=groups)
    return [(train.tolist(), test.tolist()) for train, test in pairs]


def reference(days, n_splits, test_size, gap, max_train_size):
    """Return the splits for sizes that span days, or None if a side is empty."""
    pairs = []
    for idx in range(n_splits):
        start = max(days) - (n_splits - idx) * test_size
        end = start - gap
        train = [i for i, d in enumerate(days) if end - max_train_size < d <= end]
        test = [i for i, d in enumerate(days) if start < d <= start + test_size]
        if not (train and test):
            return None
        pairs.append((train, test))
    return pairs


@settings(max_examples=100)
@given(
    st.lists(st.integers(-30, 30), min_size=10, max_size=60),
    st.integers(2, 4),
    st.none() | st.integers(1, 6),
    st.integers(0, 4),
    st.none() | st.integers(1, 9),
)
def test_integers_count_distinct_times(times, n_splits, test_size, gap, most):
    sizes = {"test_size": test_size, "gap": gap, "max_train_size": most}
    cv, distinct = WalkForwardSplit(n_splits, **sizes), np.unique(times)
    try:
        expected = list(TimeSeriesSplit(n_splits, **sizes).split(distinct))
    except ValueError:
        with pytest.raises(ValueError, match="Too little history"):
            splits(cv, times)
        return
    assert splits(cv, times) == [
        tuple(np.flatnonzero(np.isin(times, distinct[side])).tolist() for side in pair)
        for pair in expected
    ]


@settings(max_examples=100)
@given(
    st.lists(st.integers(0, 50), min_size=10, max_size=60),
    st.integers(1, 4),
    st.integers(1, 12),
    st.integers(0, 5),
    st.integers(1, 60),
)
def test_timedeltas_span_time(days, n_splits, test_size, gap, most):
    cv = WalkForwardSplit(
        n_splits,
        test_size=timedelta(test_size),
        gap=np.timedelta64(24 * gap, "h") if gap else 0,
        max_train_size=pd.Timedelta(days=most),
    )
    dates = np.datetime64("1500-01-01") + np.array(days, "timedelta64[D]")
    expected = reference(days, n_splits, test_size, gap, most)
    if expected is None:
        with pytest.raises(ValueError, match="Too little history|holds no rows"):
            splits(cv, dates)
    else:
        assert splits(cv, dates) == expected


@pytest.mark.parametrize("test_size", [4, timedelta(4)])
@pytest.mark.parametrize("gap", [2, timedelta(2)])
@pytest.mark.parametrize("most", [9, timedelta(9)])
def test_counts_and_days_agree_on_daily_rows(test_size, gap, most):
    cv = WalkForwardSplit(3, test_size=test_size, gap=gap, max_train_size=most)
    assert splits(cv, DATES) == reference(DAY, 3, 4, 2, 9)


@pytest.mark.parametrize(
    "groups",
    [
        DATES.tolist(),
        DATES.astype("M8[s]").tolist(),
        DATES.astype(str),
        DATES[:, None],
        DATES - DATES.min(),
        (DATES - DATES.min()).tolist(),
        STAMPS.set_axis(DAY / 2),
        STAMPS.to_frame(),
        list(STAMPS),
        pd.DatetimeIndex(STAMPS),
        STAMPS.astype("category"),
        STAMPS.dt.date,
        STAMPS.dt.to_period("D"),
        STAMPS.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        STAMPS.dt.tz_localize("Europe/Berlin"),
        list(STAMPS.dt.tz_localize("Europe/Berlin")),
        STAMPS.dt.tz_localize("Europe/Berlin").astype(str),
        pl.DataFrame({"day": list(STAMPS.dt.tz_localize("Europe/Berlin"))}),
        STAMPS.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"),
        pl.Series(DATES),
        pl.Series(DATES).cast(pl.Datetime).dt.replace_time_zone("Europe/Berlin"),
        pl.Series(DATES).cast(pl.String),
    ],
)
def test_every_kind_of_date_gives_the_same_splits(groups):
    cv = WalkForwardSplit(3, test_size=timedelta(6), gap=timedelta(1))
    assert splits(cv, groups) == reference(DAY, 3, 6, 1, 99)


def test_arrow_keeps_its_time_zone():
    groups = pytest.importorskip("pyarrow").array(
        STAMPS.dt.tz_localize("Europe/Berlin")
    )
    test_every_kind_of_date_gives_the_same_splits(groups)


def test_midnights_of_two_zones_are_two_times():
    groups = ["2024-01-01T00:00-05:00", "2024-01-01T00:00+09:00"]
    assert splits(WalkForwardSplit(1), groups) == [([1], [0])]


def test_timestamps_are_ordered_across_zones_and_a_repeated_hour():
    start = datetime(2024, 10, 26, 22, tzinfo=timezone.utc)
    moments = [start + timedelta(hours=hour) for hour in range(6)]
    berlin = [moment.astimezone(ZoneInfo("Europe/Berlin")) for moment in moments]
    mixed = [moment.astimezone(ZoneInfo("Asia/Tokyo")) for moment in moments[:3]]
    cv = WalkForwardSplit(5, test_size=timedelta(hours=1))
    for groups in (berlin, pd.Series(berlin), pl.Series(berlin), mixed + berlin[3:]):
        assert splits(cv, groups) == reference(range(6), 5, 1, 0, 99)


@pytest.mark.parametrize(
    "groups, match",
    [
        ([1, 2, np.nan, 4], "missing in 1 row.*position 2"),
        ([date(2024, 1, 1), None, None, date(2024, 1, 2)], "missing in 2"),
        (STAMPS.mask(DAY == 3), "missing in 2"),
        (pd.Series([1, 2, None, 4], dtype="Int64"), "missing in 1"),
        (pl.Series([date(2024, 1, 1), None, date(2024, 1, 2)]), "missing in 1"),
        (["Jan", "Feb", "Mar"], "'Jan' is not a date"),
        (["01/02/2024", "01/03/2024", "01/04/2024"], "ISO format"),
        ([date(2024, 1, 1), 5, 6], "mixes numbers and times"),
        ([STAMPS[0], STAMPS[1].tz_localize("UTC")], "with a time zone and"),
        (np.ones((4, 2)), "one column"),
        ([1, 1, 2, 2], "Too little history: 2 distinct"),
        ([1, 2, 3, 4], "timedelta size needs dates"),
    ],
)
def test_bad_times(groups, match):
    with pytest.raises(ValueError, match=match):
        splits(WalkForwardSplit(2, test_size=timedelta(1)), groups)


@pytest.mark.parametrize(
    "name, value",
    [
        ("n_splits", 0),
        ("test_size", 0.2),
        ("test_size", timedelta(0)),
        ("test_size", np.timedelta64(1, "M")),
        ("gap", timedelta(-1)),
        ("gap", np.timedelta64("NaT", "D")),
        ("max_train_size", "30D"),
    ],
)
def test_bad_arguments(name, value):
    with pytest.raises(ValueError, match=f"^{name} must"):
        WalkForwardSplit(**{name: value})


def test_works_in_scikit_learn(routing):
    X, y = regression(80)
    cv = pickle.loads(pickle.dumps(WalkForwardSplit(3, test_size=timedelta(6))))
    assert "n_splits=3" in repr(cv) and "days=6" in repr(cv)
    passed = {"params": {"groups": STAMPS}} if routing else {"groups": STAMPS}
    expected = cross_val_score(Ridge(), X, y, cv=reference(DAY, 3, 6, 0, 99))
    assert (cross_val_score(Ridge(), X, y, cv=cv, **passed) == expected).all()
    with pytest.raises(ValueError, match="'groups'.*each row's time"):
        NestedSearchCV(Ridge(), cv=cv).fit(X, y)


def test_nested_search_equals_the_loop():
    cv, groups = WalkForwardSplit(2, gap=1), STAMPS.dt.tz_localize("Asia/Tokyo")
    params = {"groups": groups}
    check_grid(
        Ridge(), {"alpha": [1, 9]}, *regression(80), cv=cv, outer_cv=cv, params=params
    )


@pytest.mark.slow
def test_fitted_search_loads_with_skops():
    io = pytest.importorskip("skops.io")
    cv = WalkForwardSplit(2, test_size=timedelta(6))
    search = NestedSearchCV(Ridge(), {"alpha": [1, 9]}, cv=cv)
    dump = io.dumps(search.fit(*regression(80), groups=DATES))
    loaded = io.loads(dump, trusted=io.get_untrusted_types(data=dump))
    assert splits(loaded.cv, DATES) == splits(cv, DATES)
