"""The cost of a leak against the size of the data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import Bunch

from .axes import attach_axes, legend_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MODES = {
    "train_only": ("preprocessing fitted on training rows", "C0", "o-"),
    "fit_on_all": ("on training and test rows", "C1", "s--"),
}
_QUANTITIES = {
    "error": "mean |test score - new-data score|",
    "bias": "mean (test score - new-data score)",
}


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
    'rows drawn'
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

    def _figure_size(self) -> tuple[float, float]:
        return 7, 4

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
        ax, order = attach_axes(self, ax), np.argsort(self.curve["sizes"])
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
        ax.set_xticks(sizes, [str(size) for size in sizes])
        ax.set_xlabel("rows drawn")
        ax.set_ylabel(_QUANTITIES[self.quantity])
        legend_above(ax, 2)
        return self
