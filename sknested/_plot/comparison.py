"""Differences in score: between models, and between fits with and without a leak."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import Bunch

from .._utils.formatting import metric_words, shorten
from .axes import attach_axes, label_axes, label_rows, label_ticks, legend_on_top

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MODES = {
    "train_only": ("Preprocessing fitted on training rows", "C0", "o-"),
    "fit_on_all": ("Fitted on training and test rows", "C1", "s--"),
}
_QUANTITIES = {
    "error": "Mean absolute error of the test score",
    "bias": "Mean optimism of the test score",
}


class ComparisonDisplay:
    """Each pair's difference in score, with its interval and the ROPE.

    Parameters
    ----------
    comparison : dict of ndarray
        The result of `compare`.

    rope : float, default=0.0
        Half the width of the region of practical equivalence.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.

    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.svm import SVC
    >>> from sknested import ComparisonDisplay, NestedSearchCV, compare
    >>> X, y = load_wine(return_X_y=True)
    >>> svm = NestedSearchCV(SVC(), {"C": [1, 10]}).fit(X, y)
    >>> bayes = NestedSearchCV(GaussianNB()).fit(X, y)
    >>> result = compare({"svm": svm, "bayes": bayes}, rope=0.01)
    >>> ComparisonDisplay.from_comparison(result).rope
    0.01
    """

    def __init__(self, *, comparison: dict[str, np.ndarray], rope: float = 0.0) -> None:
        self.comparison = comparison
        self.rope = rope

    @classmethod
    def from_comparison(
        cls,
        comparison: dict[str, np.ndarray],
        *,
        rope: float | None = None,
        ax: Axes | None = None,
    ) -> ComparisonDisplay:
        """Plot the result of `compare`.

        Parameters
        ----------
        comparison : dict of ndarray
            The result of `compare`.

        rope : float, default=None
            The region to shade; by default the one given to `compare`.

        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : ComparisonDisplay
            The drawn display.
        """
        rope = getattr(comparison, "rope", 0.0) if rope is None else rope
        return cls(comparison=comparison, rope=rope).plot(ax)

    def plot(self, ax: Axes | None = None) -> ComparisonDisplay:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : ComparisonDisplay
            This display.
        """
        result, rows = self.comparison, np.arange(len(self.comparison["first"]))
        ax = attach_axes(self, ax, (7.5, 1.8 + 0.55 * len(rows)))
        confidence = getattr(result, "confidence", None)
        level = "" if confidence is None else f"{100 * confidence:g}% "
        ax.axvline(0, color="0.4", lw=1)
        if self.rope:
            ax.axvspan(
                -self.rope, self.rope, color="0.88", lw=0, label="Practically equal"
            )
        ax.hlines(
            rows,
            result["low"],
            result["high"],
            color="C0",
            lw=2,
            label=f"{level}interval",
        )
        ax.plot(result["difference"], rows, "o", color="C0", ms=7)
        pairs = zip(result["first"], result["second"])
        label_rows(ax, [f"{shorten(a, 30)}\nvs {shorten(b, 30)}" for a, b in pairs], 36)
        ax.use_sticky_edges = False
        ax.locator_params(axis="x", nbins=4)
        metric = getattr(result, "metric", "score")
        # A difference of negated losses is how much lower the first one's loss is.
        change = "Reduction" if metric.startswith("neg_") else "Difference"
        name = shorten(metric_words(metric.removeprefix("neg_")), 36)
        side = "right" if getattr(result, "greater_is_better", True) else "left"
        label_axes(ax, f"{change} in {name} ({side}: the first is better)")
        legend_on_top(ax, 2)
        return self


class LeakageCurveDisplay:
    """The error of a score against the data size, with and without the leak.

    Parameters
    ----------
    curve : Bunch
        The result of `leakage_curve`.

    quantity : {"error", "bias"}, default="error"
        Whether to show the absolute or the signed difference.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.

    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sknested import LeakageCurveDisplay, leakage_curve
    >>> X, y = load_diabetes(return_X_y=True)
    >>> pipe = make_pipeline(StandardScaler(), Ridge())
    >>> curve = leakage_curve(pipe, X, y, sizes=[50, 200], n_repeats=5, random_state=0)
    >>> LeakageCurveDisplay.from_curve(curve).ax_.get_xlabel()
    'Rows drawn'
    """

    def __init__(self, *, curve: Bunch, quantity: str = "error") -> None:
        self.curve = curve
        self.quantity = quantity

    @classmethod
    def from_curve(
        cls, curve: Bunch, *, quantity: str = "error", ax: Axes | None = None
    ) -> LeakageCurveDisplay:
        """Plot the result of `leakage_curve`.

        Parameters
        ----------
        curve : Bunch
            The result of `leakage_curve`.

        quantity : {"error", "bias"}, default="error"
            Whether to show the absolute or the signed difference.

        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : LeakageCurveDisplay
            The drawn display.
        """
        return cls(curve=curve, quantity=quantity).plot(ax)

    def plot(self, ax: Axes | None = None) -> LeakageCurveDisplay:
        """Draw the display, with 95% bootstrap bands.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : LeakageCurveDisplay
            This display.
        """
        if self.quantity not in _QUANTITIES:
            raise ValueError(
                f"quantity must be 'error' or 'bias', but is {self.quantity!r}."
            )
        ax, order = attach_axes(self, ax, (7, 4)), np.argsort(self.curve["sizes"])
        sizes = self.curve["sizes"][order]
        for mode, (label, colour, style) in _MODES.items():
            mean, low, high = (
                self.curve[mode][self.quantity + end][order]
                for end in ("", "_low", "_high")
            )
            ax.plot(sizes, mean, style, color=colour, label=label)
            ax.fill_between(sizes, low, high, color=colour, alpha=0.2, lw=0)
        if self.quantity == "bias":
            ax.axhline(0, color="0.4", lw=1)
        else:
            ax.set_ylim(bottom=0)
        ax.set_xscale("log")
        ax.minorticks_off()
        label_ticks(ax, sizes, [str(size) for size in sizes])
        label_axes(ax, "Rows drawn", _QUANTITIES[self.quantity])
        legend_on_top(ax, 1)
        return self
