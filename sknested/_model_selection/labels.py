"""Columns that label rows: classes, groups and times."""

import re
import warnings
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache
from numbers import Number
from typing import TypeGuard

import numpy as np
from sklearn.utils.multiclass import type_of_target

from .._utils.data import flat_groups
from .._utils.indexing import take_rows
from .._utils.typing import VectorLike


def encode(values: VectorLike) -> tuple[list, np.ndarray]:
    """Return a column's distinct values as they first occur, and each row's index."""
    index: dict[object, int] = {}
    column = np.asarray(values).ravel().tolist()
    codes = [index.setdefault(value, len(index)) for value in column]
    return list(index), np.array(codes, dtype=np.intp)


def has_class_labels(y: VectorLike | None) -> TypeGuard[VectorLike]:
    """Tell whether `y` is one column of class labels."""
    if y is None:
        return False
    with warnings.catch_warnings():
        # Whether `y` suits the estimator is for the estimator to say.
        warnings.simplefilter("ignore")
        try:
            return type_of_target(y, input_name="y") in ("binary", "multiclass")
        except (ValueError, TypeError):
            return False


def is_missing(values: np.ndarray) -> np.ndarray:
    """Return a mask of the None, NaN, NaT and ``pandas.NA`` in a 1-D array."""
    if values.dtype != object:
        return values != values
    # pandas.NA == pandas.NA is neither True nor False.
    return np.array(
        [
            v is None or not ((same := v == v) is True or same is np.True_)
            for v in values
        ],
        dtype=bool,
    )


def check_group_labels(groups: VectorLike) -> None:
    """Raise if a row has no group."""
    _refuse_missing_groups(is_missing(np.asarray(groups)))


def _refuse_missing_groups(missing: np.ndarray) -> None:
    if missing.any():
        raise ValueError(
            f"groups is missing in {missing.sum()} row(s), first at position "
            f"{missing.argmax()}, so it is not known in which fold they belong. Fill "
            "in those values, or drop the rows."
        )


def holds_dates(groups: VectorLike) -> bool:
    """Tell whether a column holds dates, periods or ISO text, and not mere labels."""
    first = np.ravel(take_rows(groups, np.arange(1)))[0]
    if isinstance(first, str):
        # Identifiers such as "1001-01" would parse too.
        return first.startswith(("19", "20")) and ranks_in_time(groups) is not None
    return isinstance(first, date | np.datetime64) or hasattr(first, "start_time")


def ranks_in_time(groups: VectorLike | None) -> np.ndarray | None:
    """Return each row's position among the distinct times, or None if not times."""
    try:
        return None if groups is None else _ranks(as_times(groups))
    except ValueError:
        return None


def as_times(groups: VectorLike) -> np.ndarray:
    """Return each row's time as a number, a ``datetime64`` or a ``timedelta64``.

    Raises a ValueError if a value is missing or is not a time.
    """
    values, codes = _values_and_codes(flat_groups(groups))
    # pandas codes a missing value as -1, which selects the appended True.
    _refuse_missing_groups(np.append(is_missing(values), True)[codes])
    if values.dtype.kind not in "iufmM":
        values = _convert_objects([_as_time(value) for value in values.tolist()])
    return values[codes]


def _ranks(times: np.ndarray) -> np.ndarray:
    return np.unique(times, return_inverse=True)[1]


def _values_and_codes(groups: VectorLike) -> tuple[np.ndarray, np.ndarray]:
    """Return an array of values, and each row's index into it."""
    if hasattr(groups, "factorize"):  # pandas
        codes, distinct = groups.factorize()
        if getattr(distinct, "tz", None) is None:
            return np.asarray(distinct), codes
        local, utc = distinct.tz_localize(None), distinct.tz_convert(None)
        return _dates_or_utc(np.asarray(local), np.asarray(utc)), codes
    arrow_type = getattr(groups, "type", None)
    if getattr(arrow_type, "tz", None) and hasattr(groups, "to_pylist"):
        groups = groups.to_pylist()
    values = np.atleast_1d(np.asarray(groups))
    # polars gives NumPy the times in UTC.
    dtype = getattr(groups, "dtype", None)
    if getattr(dtype, "time_zone", None) and hasattr(groups, "dt"):
        values = _dates_or_utc(np.asarray(groups.dt.replace_time_zone(None)), values)
    return values, np.arange(len(values))


def _as_time(value: object) -> Number | datetime | np.datetime64 | np.timedelta64:
    """Return a number, a datetime with a time zone, or a NumPy time."""
    value = _parse(value) if isinstance(value, str) else value
    value = getattr(value, "start_time", value)  # a pandas period
    if isinstance(value, datetime) and value.tzinfo is not None:
        return value
    if isinstance(value, date | timedelta):
        return _to_numpy(value)
    if isinstance(value, Number | np.datetime64) and not isinstance(value, bool):
        return value
    raise ValueError(
        f"groups must give every row's time, but {value!r} is not a date, a timestamp "
        "or a number. Text must be in ISO format, such as '2024-01-31'. If it stands "
        "for a time, convert the column to dates first."
    )


def _to_numpy(value: date | timedelta) -> np.datetime64 | np.timedelta64:
    if hasattr(value, "to_numpy"):
        return value.to_numpy()  # keeps the nanoseconds of pandas
    return np.datetime64(value) if isinstance(value, date) else np.timedelta64(value)


@lru_cache(maxsize=4096)
def _parse(text: str) -> datetime | str:
    """Return a date in ISO format as a datetime, and other text as it is."""
    # Digits alone are more likely to be an identifier than a date.
    if re.match(r"\d{4}-\d\d", text):
        full = f"{text}-01" if len(text) == len("2024-01") else text
        with suppress(ValueError):
            return datetime.fromisoformat(full.replace("Z", "+00:00"))
    return text


def _convert_objects(times: list) -> np.ndarray:
    """Return one array of the results of `_as_time`, which must be of one kind."""
    names = {
        datetime: "times with a time zone",
        np.datetime64: "times without a time zone",
        np.timedelta64: "durations",
        Number: "numbers",
    }
    kinds = {
        next(name for kind, name in names.items() if issubclass(found, kind))
        for found in set(map(type, times))
    }
    if len(kinds) > 1:
        raise ValueError(
            f"groups mixes {' and '.join(sorted(kinds))}, which cannot be put in "
            "order. Convert them to one kind."
        )
    if kinds != {names[datetime]}:
        return np.array(times)
    local = np.array([_to_numpy(value.replace(tzinfo=None)) for value in times])
    utc = local - np.array([value.utcoffset() for value in times], "timedelta64[s]")
    # Text gives one zone two offsets, so only their order shows that clocks disagree.
    has_one_order = (_ranks(local) == _ranks(utc)).all()
    return _dates_or_utc(local, utc) if has_one_order else utc


def _dates_or_utc(local: np.ndarray, utc: np.ndarray) -> np.ndarray:
    """Return the local times if all are midnights, and otherwise the times in UTC.

    Midnights stand for dates, and a day on which the clocks change is still one day.
    """
    return local if (local == local.astype("datetime64[D]")).all() else utc
