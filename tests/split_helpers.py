"""Helpers for what a search checks before its first fit."""

import pytest
from helpers import counting
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from sknested._model_selection.nested_splits import draw_nested_splits
from sknested._utils.data import Dataset
from sknested._utils.estimators import SearchInfo
from sknested._utils.warning_log import WarningLog


def ridge_search(cv):
    return GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=cv)


def draw(search, X, y, outer_cv=None, share_folds=None, on_leak="raise", **params):
    """Return the NestedSplits of a search. Its warnings are issued."""
    return draw_nested_splits(
        SearchInfo.of(search),
        Dataset.checked(X, y, params),
        WarningLog(on_leak),
        is_nested=True,
        outer_cv=outer_cv,
        share_folds=share_folds,
        remember=None,
    )


def one_warning(category, match, search, *args, **params):
    with pytest.warns(category, match=match) as raised:
        search.fit(*args, **params)
    assert len(raised) == 1, [str(w.message) for w in raised]
    return search


def fails_before_any_fit(error, match, search, *args, **params):
    with counting(SVC, Ridge) as counts, pytest.raises(error, match=match) as raised:
        search.fit(*args, **params)
    assert not counts and len(str(raised.value)) < 700
