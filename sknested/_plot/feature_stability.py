"""How often features were selected."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from .axes import Report, attach_axes, label_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_NAME = 64


class FeatureStabilityDisplay:
    """The share of outer folds that used each of the top features.

    Parameters
    ----------
    feature : ndarray of shape (n_shown,)
        The features' names, from the top down.

    frequency : ndarray of shape (n_shown,)
        The share of folds that used each.

    stability : float
        Nogueira's index over all features.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.

    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Lasso
    >>> from sknested import FeatureStabilityDisplay, NestedSearchCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> search = NestedSearchCV(Lasso(), {"alpha": [0.3, 1]}).fit(X, y)
    >>> len(FeatureStabilityDisplay.from_report(search.report(), top=3).feature)
    3
    """

    def __init__(
        self, *, feature: np.ndarray, frequency: np.ndarray, stability: float
    ) -> None:
        self.feature = feature
        self.frequency = frequency
        self.stability = stability

    @classmethod
    def from_report(
        cls, report: Report, *, top: int = 20, ax: Axes | None = None
    ) -> FeatureStabilityDisplay:
        """Plot the most often selected features of a report.

        Parameters
        ----------
        report : NestedReport
            The report.

        top : int, default=20
            How many features to show at most.

        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : FeatureStabilityDisplay
            The drawn display.
        """
        if not isinstance(top, Integral) or top < 1:
            raise ValueError(f"top must be a positive integer, but is {top!r}.")
        found = report.feature_stability()
        order = np.argsort(-found.frequency, kind="stable")
        shown = order[: min(top, max(np.count_nonzero(found.frequency), 1))]
        return cls(
            feature=found.feature[shown],
            frequency=found.frequency[shown],
            stability=found.stability,
        ).plot(ax)

    def _figure_size(self) -> tuple[float, float]:
        longest = max(len(str(name)) for name in self.feature)
        return 5 + 0.075 * min(longest, _LONGEST_NAME), 1.3 + 0.25 * len(self.feature)

    def plot(self, ax: Axes | None = None) -> FeatureStabilityDisplay:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : FeatureStabilityDisplay
            This display.
        """
        ax = attach_axes(self, ax)
        ax.barh(range(len(self.feature)), self.frequency, color="C0", height=0.7)
        label_rows(ax, self.feature, _LONGEST_NAME)
        ax.set_xlim(0, 1)
        ax.set_xlabel("share of outer folds that selected the feature")
        if np.isfinite(self.stability):
            ax.set_title(f"stability index {self.stability:.2f}", fontsize="medium")
        return self
