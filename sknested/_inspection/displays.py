"""scikit-learn's Displays, filled with the held-out predictions.

With repeats, a curve is that of all repeats' predictions together, and the figure in
its legend is the mean over repeats, as in ``evaluate``.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from sklearn import metrics
from sklearn.calibration import CalibrationDisplay

from .._plot.axes import LITERAL, label_columns, label_rows, new_figure
from .._plot.decision_curve import DecisionCurveDisplay
from .._results.result import NestedCVResult
from .._statistics.calibration import quantile_bins
from .._utils.formatting import shorten
from .predictions import held_out_predictions
from .probabilities import (
    BinaryPredictions,
    binary_predictions,
    net_benefit,
    row_weights,
    stacked,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curve: TypeAlias = (
    metrics.RocCurveDisplay | metrics.PrecisionRecallDisplay | CalibrationDisplay
)
Display: TypeAlias = (
    Curve
    | metrics.ConfusionMatrixDisplay
    | metrics.PredictionErrorDisplay
    | DecisionCurveDisplay
)
# Draws on the axes that it gets. Errors are raised before, so no empty figure is left.
Draw: TypeAlias = Callable[["Axes"], Display]

# The order in which the scorers of ranking metrics look for a response.
_RANKING_METHODS = ("decision_function", "predict_proba")
_NAME = "Held out"
_SIZE = 4.6, 4.2
_MOST_CLASSES_WITH_COUNTS = 20


def plot_predictions(result: NestedCVResult, kind: str, ax: Axes | None) -> Display:
    """Draw one kind of plot, in a new figure if `ax` is None."""
    if not isinstance(kind, str) or kind not in PLOTS:
        raise ValueError(f"kind must be one of {list(PLOTS)}, but is {kind!r}.")
    draw = PLOTS[kind].prepare(result)
    if ax is None:
        ax = new_figure("NestedReport.plot", figure_size(result, kind)).add_subplot()
    return draw(ax)


def figure_size(result: NestedCVResult, kind: str) -> tuple[float, float]:
    """Return the size in inches, which grows with the classes of a confusion matrix."""
    classes = result.classes if kind == "confusion" else None
    extra = 0 if classes is None else min(0.3 * max(len(classes) - 4, 0), 5)
    return _SIZE[0] + extra, _SIZE[1] + extra


def _mean_score(
    metric: Callable[..., float], repeats: list[BinaryPredictions]
) -> float:
    scores = [
        metric(is_positive, response, sample_weight=weight)
        if 0 < is_positive.sum() < len(is_positive)
        else np.nan
        for is_positive, response, weight in repeats
    ]
    return float(np.mean(scores))


def _positive_class(result: NestedCVResult) -> object:
    return np.asarray(result.classes).tolist()[-1]


def _draw_curve(display: Curve, ax: Axes, **options: bool) -> Display:
    """Draw a display whose axis labels name the positive class."""
    display.plot(ax=ax, name=_NAME, **options)
    for label in (ax.xaxis.label, ax.yaxis.label):
        quantity, bracket, positive = label.get_text().partition(" (")
        label.set(
            text=quantity + (bracket and f"\n({shorten(positive, 48)}"), **LITERAL
        )
    return display


def _roc(result: NestedCVResult) -> Draw:
    repeats = binary_predictions(result, "A ROC curve", _RANKING_METHODS)
    is_positive, response, weight = stacked(repeats)
    fpr, tpr, _ = metrics.roc_curve(is_positive, response, sample_weight=weight)
    display = metrics.RocCurveDisplay(
        fpr=fpr,
        tpr=tpr,
        roc_auc=_mean_score(metrics.roc_auc_score, repeats),
        pos_label=_positive_class(result),
    )
    return partial(_draw_curve, display, plot_chance_level=True)


def _precision_recall(result: NestedCVResult) -> Draw:
    repeats = binary_predictions(result, "A precision-recall curve", _RANKING_METHODS)
    is_positive, response, weight = stacked(repeats)
    precision, recall, _ = metrics.precision_recall_curve(
        is_positive, response, sample_weight=weight
    )
    display = metrics.PrecisionRecallDisplay(
        precision,
        recall,
        average_precision=_mean_score(metrics.average_precision_score, repeats),
        pos_label=_positive_class(result),
        prevalence_pos_label=np.average(is_positive, weights=weight),
    )

    def draw(ax: Axes) -> Display:
        _draw_curve(display, ax, plot_chance_level=True)
        # The default corner covers the chance level of a rare class.
        ax.legend(loc="best")
        return display

    return draw


def _calibration(result: NestedCVResult) -> Draw:
    rows = stacked(binary_predictions(result, "Calibration"))
    prob_pred, prob_true, _ = quantile_bins(*rows, n_bins=10)
    display = CalibrationDisplay(
        prob_true, prob_pred, rows.response, pos_label=_positive_class(result)
    )

    def draw(ax: Axes) -> Display:
        # Equal ranges, so that perfect calibration is the diagonal.
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
        return _draw_curve(display, ax)

    return draw


def _decision_curve(result: NestedCVResult) -> Draw:
    return DecisionCurveDisplay(**net_benefit(result, None), name="Model").plot


def _confusion(result: NestedCVResult) -> Draw:
    if result.classes is None:
        raise ValueError(
            "A confusion matrix applies to a classifier with one column of labels, "
            "which this search does not have."
        )
    found = held_out_predictions(result, "predict")
    y_true, y_pred = found.y_true.ravel(), found.y_pred.ravel()
    classes = np.union1d(np.asarray(result.classes), y_pred)
    counts = metrics.confusion_matrix(
        *(np.searchsorted(classes, labels) for labels in (y_true, y_pred)),
        labels=np.arange(len(classes)),
        sample_weight=row_weights(result, found.row),
    ) / len(result.layout.repeats)
    is_whole = (counts == counts.round()).all()
    display = metrics.ConfusionMatrixDisplay(
        counts.astype(int) if is_whole else counts, display_labels=classes
    )

    def draw(ax: Axes) -> Display:
        has_counts = len(classes) <= _MOST_CLASSES_WITH_COUNTS
        display.plot(
            ax=ax,
            cmap="Blues",
            include_values=has_counts,
            colorbar=not has_counts,
            values_format="d" if is_whole else ".0f" if counts.max() >= 1000 else ".3g",
            text_kw={"fontsize": "medium" if len(classes) <= 5 else "x-small"},
            im_kw={"vmin": 0},
        )
        label_columns(ax, classes, 20)
        label_rows(ax, classes, 20)
        ax.set_ylim(len(classes) - 0.5, -0.5)
        return display

    return draw


def _prediction_error(result: NestedCVResult) -> Draw:
    y = result.y
    is_numeric = y is not None and y.size == result.n_rows and y.dtype.kind in "biufO"
    if result.estimator_type != "regressor" or not is_numeric:
        raise ValueError(
            "A plot of prediction errors applies to a regressor with one column of "
            "numbers as its target, which this search does not have."
        )
    found = held_out_predictions(result, "predict")
    display = metrics.PredictionErrorDisplay(
        y_true=found.y_true.ravel().astype(float), y_pred=found.y_pred.ravel()
    )
    alpha = float(np.clip(15 / np.sqrt(len(found.row)), 0.05, 0.8))
    points = {
        "s": 14,
        "alpha": alpha,
        "linewidths": 0,
        "rasterized": len(found.row) > 5000,
    }

    def draw(ax: Axes) -> Display:
        from matplotlib.ticker import AutoLocator

        display.plot(ax=ax, kind="actual_vs_predicted", scatter_kwargs=points)
        # Round numbers, in place of ticks that divide the range of the data.
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(AutoLocator())
        return display

    return draw


class PredictionPlot(NamedTuple):
    """A kind of plot, with its title and its caption on the page."""

    prepare: Callable[[NestedCVResult], Draw]
    title: str
    caption: str


PLOTS = {
    "roc": PredictionPlot(
        _roc,
        "ROC curve",
        "The AUC of pooled predictions can differ from the mean over folds.",
    ),
    "precision_recall": PredictionPlot(
        _precision_recall,
        "Precision and recall",
        "AP is the average precision of the pooled predictions.",
    ),
    "calibration": PredictionPlot(
        _calibration,
        "Calibration",
        "The points are up to ten bins with equal numbers of rows.",
    ),
    "confusion": PredictionPlot(
        _confusion, "Confusion matrix", "Held-out rows by true and predicted class."
    ),
    "decision_curve": PredictionPlot(
        _decision_curve,
        "Decision curve",
        "The model is of use where its curve is above both others.",
    ),
    "prediction_error": PredictionPlot(
        _prediction_error,
        "Prediction error",
        "Exact predictions lie on the dashed line.",
    ),
}
