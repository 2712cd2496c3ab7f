"""Net benefit against the threshold probability."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .axes import LITERAL, Report, attach_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TREAT_ALL, _TREAT_NONE = "Treat all", "Treat none"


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
    ) -> None:
        self.threshold = threshold
        self.model = model
        self.treat_all = treat_all
        self.name = name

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
            The report of a classifier with two classes.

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

    def _figure_size(self) -> tuple[float, float]:
        return 5.5, 4.2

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
        ax, order = attach_axes(self, ax), np.argsort(self.threshold)
        threshold, model, treat_all = (
            np.asarray(values)[order]
            for values in (self.threshold, self.model, self.treat_all)
        )
        is_first = _TREAT_ALL not in [line.get_label() for line in ax.lines]
        marker = "o" if len(threshold) < 10 else None
        (self.line_,) = ax.plot(
            threshold, model, marker=marker, label=str(self.name), zorder=3
        )
        # Net benefit falls without bound, and is of interest only above 0.
        top = 1.08 * max(model.max(), treat_all.max(), 0.01)
        if is_first:
            ax.plot(
                threshold,
                treat_all,
                color="0.45",
                ls="--",
                marker=marker,
                label=_TREAT_ALL,
            )
            ax.axhline(0, color="k", lw=1, ls=":", label=_TREAT_NONE)
        else:
            top = max(top, ax.get_ylim()[1])
        ax.set_ylim(-0.15 * top, top)
        ax.set(xlabel="Threshold probability", ylabel="Net benefit")
        named = [a for a in ax.lines if not str(a.get_label()).startswith("_child")]
        lines = sorted(named, key=lambda a: a.get_label() in (_TREAT_ALL, _TREAT_NONE))
        # The texts are set afterwards, since legends skip names that start with "_".
        legend = ax.legend(lines, [""] * len(lines), loc="best")
        for text, line in zip(legend.get_texts(), lines):
            text.set(text=line.get_label(), **LITERAL)
        return self
