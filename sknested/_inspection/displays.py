"""scikit-learn's Displays, filled with the held-out predictions.

With repeats, a curve is that of all repeats' predictions together. The figures in a
legend come from ``evaluate``, so that a plot matches its table.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from sklearn import metrics
from sklearn.calibration import CalibrationDisplay

from .._plot.axes import (
    LITERAL,
    REFERENCE,
    label_axes,
    label_columns,
    label_rows,
    legend,
    reference_line,
)
from .._plot.decision_curve import DecisionCurveDisplay
from .._results.result import NestedCVResult
from .._scoring.scorers import built_in_scorer
from .._utils.formatting import shorten
from .evaluation import evaluate
from .labels import class_labels, positive_class, with_positive_class
from .metrics import find_measure
from .predictions import check_threshold, responses_for, weights_of
from .probabilities import binary_responses, calibration_bins, net_benefit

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
Draw: TypeAlias = Callable[["Axes"], Display | list[Display]]

_SIZE = 4.6, 4.2
_MOST_CLASSES_WITH_COUNTS = 20
# The share of a calibration plot's height that its histogram takes.
_HISTOGRAM_HEIGHT = 0.08


class _Options(NamedTuple):
    """The arguments of `NestedReport.plot`, and whether each class gets a curve."""

    name: str | None
    unit: str
    threshold: float | None
    by_class: bool


def prepare_plot(
    result: NestedCVResult,
    kind: str,
    name: str | None = None,
    unit: str = "row",
    threshold: float | None = None,
) -> Draw:
    """Compute a plot, or raise a ValueError if this kind does not suit the result."""
    if not isinstance(kind, str) or kind not in _PLOTS:
        raise ValueError(f"kind must be one of {list(_PLOTS)}, but is {kind!r}.")
    if threshold is not None and kind not in ("roc", "precision_recall", "confusion"):
        raise ValueError(
            f"threshold has no effect on the plot {kind!r}. It applies to 'roc', "
            "'precision_recall' and 'confusion'."
        )
    prepare, options = _PLOTS[kind], _Options(name, unit, threshold, by_class=False)
    is_curve = kind in ("roc", "precision_recall", "calibration")
    if not (is_curve and count_shown_classes(result)):
        return prepare(result, options)
    draws = [
        prepare(with_positive_class(result, label), options._replace(by_class=True))
        for label in class_labels(result, kind)
    ]
    return lambda ax: [draw(ax) for draw in draws]


def count_shown_classes(result: NestedCVResult) -> int:
    """Return the number of classes, or 0 if only the positive one gets a curve."""
    is_single = result.classes is None or positive_class(result) is not None
    return 0 if is_single else len(np.asarray(result.classes))


def figure_size(result: NestedCVResult) -> tuple[float, float]:
    """Return the size in inches, which grows with the classes that a plot shows."""
    extra = np.clip(0.3 * (count_shown_classes(result) - 4), 0, 5)
    return _SIZE[0] + extra, _SIZE[1] + extra


def _draw_curve(
    display: Curve,
    ax: Axes,
    result: NestedCVResult,
    options: _Options,
    axis_labels: tuple[str, str],
    score: str = "",
) -> None:
    """Draw a curve, and name its class in the legend or on the axis.

    `axis_labels` are those of x and y, and `score` follows the name in the legend.
    """
    label = f"class {shorten(positive_class(result), 30)}"
    name = options.name or ("External" if result.is_external else "Held out")
    x_label, y_label = axis_labels
    # Curves of several classes can share the axes, which then cannot name one.
    if options.by_class or len(np.asarray(result.classes)) > 2:
        name = f"{options.name}, {label}" if options.name else f"C{label[1:]}"
    elif ax.lines and label not in " ".join(ax.get_ylabel().split()):
        name += f", {label}"
    else:
        y_label += f" ({label})"
    # The name is replaced, since scikit-learn would add a score without its interval.
    if isinstance(display, CalibrationDisplay):
        display.plot(ax=ax, name="curve", ref_line=False)
        display.line_.set(marker="o", markersize=4)
    else:
        display.plot(ax=ax, name="curve")
    display.line_.set_label(name + score)
    label_axes(ax, x_label, y_label)


def _score(
    result: NestedCVResult, name: str, metric: str, unit: str
) -> tuple[float, str]:
    """Return a metric's estimate, and its text for a legend with the 95% interval."""
    found = evaluate(result, metric, unit=unit)
    score, low, high = (float(found[key][0]) for key in ("estimate", "low", "high"))
    limits = "" if np.isnan(low) else f" ({low:.3f} to {high:.3f})"
    return score, f": {name} {score:.3f}{limits}"


def _rates(result: NestedCVResult, names: list[str], options: _Options) -> np.ndarray:
    """Return some metrics at the threshold, or NaN if there is none to mark."""
    if options.threshold is None:
        return np.full(len(names), np.nan)
    found = evaluate(result, names, unit=options.unit, threshold=options.threshold)
    return found["estimate"]


def _mark_threshold(display: Curve, x: float, y: float, options: _Options) -> None:
    if options.threshold is not None:
        label = f"Threshold {options.threshold:g}"
        display.ax_.plot(x, y, "ko", mfc="w", zorder=3, label=label, gid=REFERENCE)


def _roc(result: NestedCVResult, options: _Options) -> Draw:
    held = binary_responses(result, "A ROC curve", options.unit, ranked=True)
    weight = weights_of(held)
    fpr, tpr, _ = metrics.roc_curve(held.y, held.response, sample_weight=weight)
    auc, text = _score(result, "AUC", "roc_auc", options.unit)
    display = metrics.RocCurveDisplay(
        fpr=fpr, tpr=tpr, roc_auc=auc, pos_label=positive_class(result)
    )
    specificity, sensitivity = _rates(result, ["specificity", "sensitivity"], options)

    def draw(ax: Axes) -> Display:
        labels = "1 - specificity", "Sensitivity"
        _draw_curve(display, ax, result, options, labels, text)
        _mark_threshold(display, 1 - specificity, sensitivity, options)
        display.chance_level_ = reference_line(ax, "Chance", 0.5, (0, 1), (0, 1))
        legend(ax, "lower right")
        return display

    return draw


def _precision_recall(result: NestedCVResult, options: _Options) -> Draw:
    purpose = "A precision-recall curve"
    held = binary_responses(result, purpose, options.unit, ranked=True)
    precision, recall, _ = metrics.precision_recall_curve(
        held.y, held.response, sample_weight=weights_of(held)
    )
    average, text = _score(result, "AP", "average_precision", options.unit)
    share = np.average(held.y, weights=weights_of(held))
    display = metrics.PrecisionRecallDisplay(
        precision,
        recall,
        average_precision=average,
        pos_label=positive_class(result),
        prevalence_pos_label=share,
    )
    sensitivity, ppv = _rates(result, ["sensitivity", "ppv"], options)

    def draw(ax: Axes) -> Display:
        _draw_curve(display, ax, result, options, ("Recall", "Precision"), text)
        _mark_threshold(display, sensitivity, ppv, options)
        display.chance_level_ = reference_line(
            ax, "Chance", share, (0, 1), (share, share), color=display.line_.get_color()
        )
        legend(ax)
        return display

    return draw


def _calibration(result: NestedCVResult, options: _Options) -> Draw:
    held = binary_responses(result, "Calibration", options.unit)
    bins, weight = calibration_bins(result, held, 10), weights_of(held)
    display = CalibrationDisplay(
        bins.prob_true, bins.prob_pred, held.response, pos_label=positive_class(result)
    )
    highest = np.nanmax([*bins.high, *bins.prob_true, np.quantile(held.response, 0.99)])

    def draw(ax: Axes) -> Display:
        top = max(1.03 * highest, ax.get_ylim()[1] if ax.lines else 0.01)
        labels = "Predicted probability", "Observed proportion"
        _draw_curve(display, ax, result, options, labels)
        colour = display.line_.get_color()
        ax.vlines(bins.prob_pred, bins.low, bins.high, color=colour, lw=1, alpha=0.7)
        counts, edges = np.histogram(held.response, 50, (0, top), weights=weight)
        ax.stairs(
            _HISTOGRAM_HEIGHT * counts / counts.max(),
            edges,
            fill=True,
            color=colour,
            alpha=0.4,
            transform=ax.get_xaxis_transform(),
        )
        reference_line(ax, "Perfect calibration", 1, (0, 1), (0, 1))
        # The histogram lies below 0, where it covers no point.
        ax.set(xlim=(-0.02 * top, top), ylim=(-0.11 * top, top), aspect="equal")
        legend(ax, "upper left")
        return display

    return draw


def _decision_curve(result: NestedCVResult, options: _Options) -> Draw:
    columns = net_benefit(result, None, unit=options.unit)
    return DecisionCurveDisplay(**columns, name=options.name or "Model").plot


def _confusion(result: NestedCVResult, options: _Options) -> Draw:
    class_labels(result, "A confusion matrix")  # raises if there are none
    if options.threshold is not None:
        check_threshold(result, options.threshold)
    measure = find_measure(result, built_in_scorer("accuracy"))
    held = responses_for(measure, options.unit, options.threshold)
    classes = names = np.union1d(np.asarray(measure.result.classes), held.response)
    if measure.is_recoded:
        names = np.array([f"not {measure.positive}", str(measure.positive)])
    counts = metrics.confusion_matrix(
        *(np.searchsorted(classes, labels) for labels in (held.y, held.response)),
        labels=np.arange(len(classes)),
        sample_weight=weights_of(held),
    ) / len(result.layout.repeats)
    is_whole = (counts == counts.round()).all()
    display = metrics.ConfusionMatrixDisplay(
        counts.astype(int) if is_whole else counts, display_labels=names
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
        label_columns(ax, names, 20)
        label_rows(ax, names, 20)
        ax.set_ylim(len(classes) - 0.5, -0.5)
        at = "" if options.threshold is None else f" (threshold {options.threshold:g})"
        label_axes(ax, f"Predicted class{at}", "True class")
        _set_title(ax, options.name)
        return display

    return draw


def _prediction_error(result: NestedCVResult, options: _Options) -> Draw:
    y = result.y
    is_numeric = y is not None and y.size == result.n_rows and y.dtype.kind in "biufO"
    is_regression = result.estimator_type == "regressor" and is_numeric
    measure = find_measure(result, built_in_scorer("r2"))
    held = responses_for(measure, options.unit) if is_regression else None
    if held is None or held.response.size != held.y.size:
        raise ValueError(
            "A plot of prediction errors applies to a regressor with one column of "
            "targets and one of predictions, which this search does not have."
        )
    display = metrics.PredictionErrorDisplay(
        y_true=held.y.ravel().astype(float), y_pred=held.response.ravel()
    )
    points = {
        "s": 14,
        "alpha": float(np.clip(15 / np.sqrt(held.y.size), 0.05, 0.8)),
        "linewidths": 0,
        "rasterized": held.y.size > 5000,
    }

    def draw(ax: Axes) -> Display:
        from matplotlib.ticker import MaxNLocator

        display.plot(ax=ax, kind="actual_vs_predicted", scatter_kwargs=points)
        # Round numbers, in place of ticks that divide the range of the data.
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        label_axes(ax, "Predicted value", "Observed value")
        _set_title(ax, options.name)
        return display

    return draw


def _set_title(ax: Axes, name: str | None) -> None:
    if name is not None:
        ax.set_title(name, **LITERAL)


_PLOTS = {
    "roc": _roc,
    "precision_recall": _precision_recall,
    "calibration": _calibration,
    "confusion": _confusion,
    "decision_curve": _decision_curve,
    "prediction_error": _prediction_error,
}
