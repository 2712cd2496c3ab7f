"""Net benefit against the threshold probability."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .axes import Report, attach_axes, label_axes, legend, reference_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class DecisionCurveDisplay:
    """The net benefit of acting on a model, of treating all, and of treating none.

    A model is of use at the thresholds where its curve is above both others. Several
    displays can be drawn on the same axes.

    Parameters
    ----------
    threshold : array-like of shape (n_thresholds,)
        The probabilities at or above which a row is treated.

    model : array-like of shape (n_thresholds,)
        The model's net benefit.

    treat_all : array-like of shape (n_thresholds,)
        The net benefit of treating every row.

    name : str, default="Model"
        The model's name in the legend.

    pos_label : int, float, bool or str, default=None
        The class that is treated, to name on the axis. It may be repeated for each
        threshold, as in the result of `NestedReport.net_benefit`.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The model's curve.

    ax_ : matplotlib Axes
        The axes drawn on.

    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sknested import DecisionCurveDisplay, NestedSearchCV
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> report = NestedSearchCV(GaussianNB()).fit(X, y).report()
    >>> display = DecisionCurveDisplay.from_report(report, thresholds=[0.2, 0.5])
    >>> display.treat_all.round(2)
    array([0.53, 0.25])
    """

    def __init__(
        self,
        *,
        threshold: ArrayLike,
        model: ArrayLike,
        treat_all: ArrayLike,
        name: str = "Model",
        pos_label: object = None,
    ) -> None:
        self.threshold = threshold
        self.model = model
        self.treat_all = treat_all
        self.name = name
        self.pos_label = pos_label

    @classmethod
    def from_report(
        cls,
        report: Report,
        *,
        thresholds: ArrayLike | None = None,
        name: str = "Model",
        ax: Axes | None = None,
    ) -> DecisionCurveDisplay:
        """Plot the net benefit of a report's held-out probabilities.

        Parameters
        ----------
        report : NestedReport
            The report of a classifier whose positive class is known.

        thresholds : array-like of shape (n_thresholds,), default=None
            The probabilities to show; by default 0.01 to 0.99.

        name : str, default="Model"
            The model's name in the legend.

        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : DecisionCurveDisplay
            The drawn display.
        """
        return cls(**report.net_benefit(thresholds), name=name).plot(ax)

    def plot(self, ax: Axes | None = None) -> DecisionCurveDisplay:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : DecisionCurveDisplay
            This display.
        """
        ax, order = attach_axes(self, ax, (5.5, 4.2)), np.argsort(self.threshold)
        threshold, model, treat_all = (
            np.asarray(values)[order]
            for values in (self.threshold, self.model, self.treat_all)
        )
        # Net benefit falls without bound, and is of interest only above 0.
        top = 1.08 * max(model.max(), treat_all.max(), 0.01)
        top = max(top, ax.get_ylim()[1]) if ax.lines else top
        marker = "o" if len(threshold) < 10 else None
        (self.line_,) = ax.plot(threshold, model, marker=marker, label=str(self.name))
        prevalence = treat_all[0] * (1 - threshold[0]) + threshold[0]
        reference_line(ax, "Treat all", prevalence, threshold, treat_all, marker=marker)
        reference_line(ax, "Treat none", 0, threshold, 0 * threshold, color="k", ls=":")
        ax.set_ylim(-0.15 * top, top)
        label = np.ravel(np.array(self.pos_label, dtype=object))[0]
        of_class = "" if label is None else f" (class {label})"
        label_axes(ax, f"Threshold probability{of_class}", "Net benefit")
        legend(ax)
        return self
