"""The formulas for leaving out blocks, against scikit-learn on the remaining rows."""

import numpy as np
import pytest
from helpers import quiet
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

from sknested._statistics import leave_out
from sknested._statistics.leave_out import BlockedRows, assign_blocks, scores_by_formula

RATES = (metrics.precision_score, metrics.recall_score, metrics.f1_score)
CASES = [
    *(
        (function, {}, 0, "predict")
        for function, (reads, _) in leave_out._FORMULAS.items()
        if reads == "numbers"
    ),
    (metrics.accuracy_score, {}, 3, "predict"),
    (metrics.balanced_accuracy_score, {}, 3, "predict"),
    (metrics.matthews_corrcoef, {}, 3, "predict"),
    *((rate, {"pos_label": "a"}, 2, "predict") for rate in RATES),
    *(
        (rate, {"average": average}, 4, "predict")
        for rate, average in zip(RATES, ("macro", "weighted", "micro"))
    ),
    (metrics.f1_score, {"average": "macro", "pos_label": None}, 4, "predict"),
    *((metrics.log_loss, {}, n, "predict_proba") for n in (2, 3)),
    (metrics.brier_score_loss, {"pos_label": "b"}, 2, "predict_proba"),
    (metrics.brier_score_loss, {}, 3, "predict_proba"),
    (metrics.roc_auc_score, {}, 2, "predict_proba"),
    *(
        (metrics.roc_auc_score, {"multi_class": m, "average": a}, 3, "predict_proba")
        for m in ("ovr", "ovo")
        for a in ("macro", "weighted")
    ),
    (metrics.average_precision_score, {"pos_label": "b"}, 2, "predict_proba"),
]


@pytest.mark.parametrize("function, keywords, n_classes, method", CASES)
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6))
def test_formula_equals_the_metric(function, keywords, n_classes, method, seed):
    rng, n_rows, classes = np.random.default_rng(seed), 48, None
    y, response = 1e6 + rng.normal(size=(2, n_rows))
    if n_classes:
        classes = np.array(list("abcd"))[:n_classes]
        y, response = (
            classes[np.arange(n_rows) % n_classes],
            rng.choice(classes, n_rows),
        )
    if method == "predict_proba":  # with many ties, and with zeros
        response = rng.multinomial(4, np.ones(n_classes) / n_classes, n_rows) / 4
        response = response[:, 1] if n_classes == 2 else response
    weights, blocks = rng.integers(4, size=n_rows) / 3, rng.permutation(n_rows) % 3
    is_weighted = keywords.get("multi_class") != "ovo"  # scikit-learn refuses them
    weights = weights if is_weighted else np.ones(n_rows)
    rows = BlockedRows(y, response, weights, blocks, classes)
    with quiet():
        expected = [
            function(
                y[kept],
                response[kept],
                sample_weight=weights[kept] if is_weighted else None,
                **keywords,
            )
            for kept in (blocks != block for block in range(4))
        ]
    assert_allclose(
        scores_by_formula(function, keywords, method, rows), expected, 1e-8, 1e-12
    )


def test_an_outlier_does_not_swallow_the_other_errors():
    rows = BlockedRows(
        np.zeros(3), np.array([1e12, 1, 2]), np.ones(3), np.arange(3), None
    )
    assert scores_by_formula(metrics.mean_squared_error, {}, "predict", rows)[0] == 2.5


def test_blocks_keep_units_whole_and_follow_time():
    units = np.arange(3000) // 3 * 7
    blocks = assign_blocks(units, 200, is_ordered=False)
    assert set(np.bincount(blocks)) == {15} and (blocks[::3] == blocks[2::3]).all()
    assert (np.diff(blocks) < 0).any()
    assert (assign_blocks(units, 10, is_ordered=True) == np.arange(3000) // 300).all()
