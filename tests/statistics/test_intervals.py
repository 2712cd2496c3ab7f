"""The statistics against worked values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import model_selection as ms
from sklearn.metrics import get_scorer

from sknested._model_selection.layout import FoldLayout, effective_rows
from sknested._scoring.metric_info import MetricInfo, metric_info_of
from sknested._scoring.scorers import NamedScorer
from sknested._statistics.comparison import holm, paired_comparison
from sknested._statistics.intervals import (
    UndefinedError,
    auto_interval,
    corrected_t_interval,
)
from sknested._statistics.stability import nogueira_index

ACCURACIES = [0.8, 0.85, 0.9, 0.75, 0.95]


def auto(scores, name="accuracy"):
    scale = metric_info_of(NamedScorer("score", get_scorer(name)), None)
    return auto_interval(np.array(scores, float), 0.25, 0.95, scale, n_folds=5, cap=100)


@pytest.mark.parametrize(
    "scores, name, expected",
    [
        (ACCURACIES, "accuracy", (0.6538, 0.9445)),
        (ACCURACIES * 2, "accuracy", (0.6917, 0.9347)),
        ([1] * 5, "accuracy", (0.9284, 1)),
        ([-1, -2, -3, -4, -5], "neg_mean_squared_error", (-8.0063, -1.1241)),
        ([0.99, 0.9, 0.99, 0.8, 0.99], "r2", (0.7767, 1)),
    ],
)
def test_auto_interval(scores, name, expected):
    assert_allclose(auto(scores, name)[1:], expected, atol=1e-4)


@pytest.mark.parametrize(
    "repeats, expected", [(1, (0.7028, 0.9972)), (2, (0.7502, 0.9498))]
)
def test_corrected_t_interval(repeats, expected):
    found = corrected_t_interval(np.array(ACCURACIES * repeats), 0.25, 0.95)
    assert_allclose(found, (0.85, *expected), atol=1e-4)


@given(st.lists(st.integers(0, 20), min_size=5, max_size=5))
def test_share_has_width_and_stays_in_range(counts):
    estimate, low, high = auto(np.array(counts) / 20)
    assert 0 <= low <= estimate <= high <= 1 and high - low > 0.05


@pytest.mark.parametrize("scores", [[0.5], [0.5, 0.5 + 1e-16], [0.5, np.nan]])
def test_undefined_interval(scores):
    with pytest.raises(UndefinedError):
        auto(scores, "r2")


def test_paired_comparison():
    found = paired_comparison(
        np.array([0.02, 0.05, -0.01, 0.03, 0.01]), 0.25, 0.01, 0.95
    )
    keys = ["pvalue", "prob_first", "prob_rope", "prob_second", "high"]
    assert_allclose(
        [found[key] for key in keys],
        [0.2533, 0.7293, 0.2127, 0.0581, 0.02 + 2.7764 * 0.015],
        atol=1e-4,
    )


def test_holm():
    assert_allclose(
        holm(np.array([0.04, 0.01, np.nan, 0.03])), [0.09, 0.04, np.nan, 0.09]
    )


def test_nogueira_index():
    assert nogueira_index(
        np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 0, 0]])
    ) == pytest.approx(1 / 3)
    for undefined in (np.ones((3, 2)), np.zeros((3, 2)), np.array([[0, 1]])):
        with pytest.raises(UndefinedError):
            nogueira_index(undefined)


def test_effective_rows():
    assert [
        effective_rows(MetricInfo("score", evidence=kind), 100, {0: 90, 1: 10})
        for kind in ("rows", "classes", "positives")
    ] == pytest.approx([100, 36, 10])


@pytest.mark.parametrize(
    "cv, n_repeats, n_folds",
    [
        (ms.KFold(7), 1, 7),
        (ms.RepeatedKFold(n_splits=5, n_repeats=3, random_state=0), 3, 5),
        (ms.LeaveOneOut(), 1, 100),
        (ms.TimeSeriesSplit(4), 1, 4),
        (ms.ShuffleSplit(30, test_size=0.25, random_state=0), 30, 4),
    ],
)
def test_fold_layout(cv, n_repeats, n_folds):
    trains, tests = zip(*cv.split(np.zeros(100)))
    layout = FoldLayout.of(tests, list(map(len, trains)), 100)
    assert (len(layout.repeats), layout.n_folds) == (n_repeats, n_folds)
