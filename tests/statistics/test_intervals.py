"""The statistics against worked values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import model_selection as ms
from sklearn.metrics import get_scorer

from sknested._model_selection.indices import FoldLayout
from sknested._scoring.metric_info import metric_info_of
from sknested._scoring.scorers import NamedScorer
from sknested._statistics.intervals import (
    UndefinedError,
    corrected_error,
    effective_size,
    error_of_difference,
    holm,
    intraclass_correlation,
    jackknife_error,
    paired_comparison,
    shaped_interval,
    t_interval,
)

ACCURACIES = [0.8, 0.85, 0.9, 0.75, 0.95]


def auto(scores, name="accuracy", rivals=()):
    info = metric_info_of(NamedScorer("score", get_scorer(name)), None)
    error = corrected_error(np.array(scores, float), 0.25)._replace(freedom=4)
    return shaped_interval(np.mean(scores), error, 0.95, info, 100, rivals)


@pytest.mark.parametrize(
    "scores, name, expected",
    [
        (ACCURACIES, "accuracy", (0.6538, 0.9445)),
        (ACCURACIES * 2, "accuracy", (0.6917, 0.9347)),
        ([1] * 5, "accuracy", (0.9284, 1)),
        ([-1, -2, -3, -4, -5], "neg_mean_squared_error", (-8.0063, -1.1241)),
        ([0.99, 0.9, 0.99, 0.8, 0.99], "r2", (0.2848, 0.9939)),
    ],
)
def test_auto_interval(scores, name, expected):
    assert_allclose(auto(scores, name)[1:], expected, atol=1e-4)


@pytest.mark.parametrize(
    "repeats, expected", [(1, (0.7028, 0.9972)), (2, (0.7502, 0.9498))]
)
def test_corrected_t_interval(repeats, expected):
    error = corrected_error(np.array(ACCURACIES * repeats), 0.25)
    found = t_interval(0.85, error, 0.95)
    assert_allclose(found, (0.85, *expected), atol=1e-4)


@pytest.mark.parametrize("name, sign", [("accuracy", 1), ("neg_log_loss", -1)])
def test_rivals_move_only_the_limit_on_their_side(name, sign):
    scores, mean = sign * np.array(ACCURACIES), sign * 0.85
    plain = np.array(auto(scores, name))
    assert_allclose(auto(scores, name, [mean - 0.1, mean - 0.2]) - plain, [0, -0.2, 0])
    assert_allclose(auto(scores, name, [mean + 0.01]) - plain, [0, 0, 0.01])
    assert auto(scores, name, [9]).high == max(sign, 0)


@given(st.lists(st.integers(0, 20), min_size=5, max_size=5))
def test_share_has_width_and_stays_in_range(counts):
    estimate, low, high = auto(np.array(counts) / 20)
    assert 0 <= low <= estimate <= high <= 1 and high - low > 0.05


@pytest.mark.parametrize("scores", [[0.5], [0.5, 0.5 + 1e-16], [0.5, np.nan]])
def test_undefined_interval(scores):
    with pytest.raises(UndefinedError):
        auto(scores, "r2")


def test_paired_comparison():
    error = corrected_error(np.array([0.02, 0.05, -0.01, 0.03, 0.01]), 0.25)
    found = paired_comparison(0.02, error, 0.01, 0.95)
    keys = ["pvalue", "prob_first", "prob_rope", "prob_second", "high"]
    assert_allclose(
        [found[key] for key in keys],
        [0.2533, 0.7293, 0.2127, 0.0581, 0.02 + 2.7764 * 0.015],
        atol=1e-4,
    )


def test_holm_does_not_count_nan_as_a_test():
    assert_allclose(
        holm(np.array([0.04, 0.01, np.nan, 0.03])), [0.06, 0.03, np.nan, 0.06]
    )


def test_jackknife_of_a_mean_is_its_variance():
    values = np.random.default_rng(0).normal(size=30)
    left_out = (values.sum() - values) / 29
    error = jackknife_error([left_out], 2)
    assert error == pytest.approx((np.sqrt(2 * values.var(ddof=1) / 30), 29))
    assert jackknife_error([left_out] * 3, 2) == pytest.approx(error)
    assert error_of_difference([np.append(left_out, 50)], 2).freedom < 3
    for undefined in ([1.0], [1.0, np.nan]):
        with pytest.raises(UndefinedError):
            jackknife_error([np.array(undefined)], 2)


def test_correlation_and_effective_size():
    rows, groups = np.arange(6), np.repeat(np.arange(3), 2)
    # The mean squares are 32 between and 2 within.
    assert intraclass_correlation(2 * rows, groups) == pytest.approx(30 / 34)
    assert intraclass_correlation(groups, groups) == pytest.approx(1)
    assert intraclass_correlation(rows % 2, groups) == 0
    for n_repeats in (1, 3):
        entries = np.ones(6 * n_repeats), *np.tile([rows, groups], n_repeats)
        sizes = [effective_size(*entries, rho) for rho in (0, 0.5, 1)]
        assert sizes == pytest.approx([6, 4, 3])


@pytest.mark.parametrize(
    "cv, n_repeats, n_folds, ratio, n_tested",
    [
        (ms.KFold(7), 1, 7, 1 / 6, 100),
        (ms.RepeatedKFold(n_splits=5, n_repeats=3, random_state=0), 3, 5, 1 / 4, 100),
        (ms.LeaveOneOut(), 1, 100, 1 / 99, 100),
        (ms.TimeSeriesSplit(4), 1, 4, 20 / 50, 80),
        (ms.ShuffleSplit(30, test_size=0.25, random_state=0), 30, 4, 1 / 3, 100),
    ],
)
def test_fold_layout(cv, n_repeats, n_folds, ratio, n_tested):
    trains, tests = zip(*cv.split(np.zeros(100)))
    layout = FoldLayout.of(tests, list(map(len, trains)), 100)
    assert (len(layout.repeats), layout.n_folds) == (n_repeats, n_folds)
    assert layout.ratio == pytest.approx(ratio) and len(layout.tested) == n_tested
