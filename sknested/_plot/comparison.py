"""Paired differences between models."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._utils.formatting import shorten
from .axes import LITERAL, attach_axes, label_rows, legend_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    def _figure_size(self) -> tuple[float, float]:
        return 7.5, 1.5 + 0.55 * len(self.comparison["first"])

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
        ax, result = attach_axes(self, ax), self.comparison
        rows = np.arange(len(result["first"]))
        confidence = getattr(result, "confidence", None)
        level = "" if confidence is None else f"{100 * confidence:g}% "
        ax.axvline(0, color="0.4", lw=1)
        if self.rope:
            ax.axvspan(
                -self.rope, self.rope, color="0.88", lw=0, label="practically equal"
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
        label_rows(
            ax, [f"{shorten(a, 30)}\nminus {shorten(b, 30)}" for a, b in pairs], 36
        )
        ax.use_sticky_edges = False
        metric = shorten(getattr(result, "metric", "score"), 30)
        ax.set_xlabel(f"difference in {metric} (right: the first is better)", **LITERAL)
        legend_above(ax, 2)
        return self
