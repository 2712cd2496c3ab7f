"""Inner against outer scores."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._utils.formatting import capitalise
from .axes import Report, attach_axes, label_axes, label_columns, legend_on_top

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class NestedScoreDisplay:
    """Each fold's inner and outer score, with the nested score and its interval.

    Parameters
    ----------
    outer_scores : ndarray of shape (n_folds,)
        Each winner's score on its held-out rows.

    inner_scores : ndarray of shape (n_folds,) or None
        Each winner's mean inner score, if it is in the same metric.

    interval : tuple (estimate, low, high)
        The nested score and its 95% limits.

    score_name : str, default="score"
        The metric.

    pooled : bool, default=False
        Whether the nested score is that of the pooled predictions, and so need not be
        the mean of `outer_scores`.

    fold_names : list of str, default=None
        The group that each fold left out. By default folds are numbered.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.

    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from sknested import NestedScoreDisplay, NestedSearchCV
    >>> search = NestedSearchCV(SVC(), {"C": [0.1, 1]}).fit(*load_iris(return_X_y=True))
    >>> NestedScoreDisplay.from_report(search.report()).ax_.get_ylabel()
    'Accuracy'
    """

    def __init__(
        self,
        *,
        outer_scores: np.ndarray,
        inner_scores: np.ndarray | None,
        interval: tuple[float, float, float],
        score_name: str = "score",
        pooled: bool = False,
        fold_names: list[str] | None = None,
    ) -> None:
        self.outer_scores = outer_scores
        self.inner_scores = inner_scores
        self.interval = interval
        self.score_name = score_name
        self.pooled = pooled
        self.fold_names = fold_names

    @classmethod
    def from_report(
        cls, report: Report, *, ax: Axes | None = None
    ) -> NestedScoreDisplay:
        """Plot the scores of a report. A loss is shown as a positive number.

        Parameters
        ----------
        report : NestedReport
            The report.

        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : NestedScoreDisplay
            The drawn display.
        """
        return cls(**report._fold_scores()).plot(ax)

    def _figure_size(self) -> tuple[float, float]:
        return (7 if len(self.outer_scores) <= 20 else 9), 4

    def plot(self, ax: Axes | None = None) -> NestedScoreDisplay:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : NestedScoreDisplay
            This display.
        """
        ax = attach_axes(self, ax, self._figure_size())
        folds = np.arange(len(self.outer_scores))
        size = 7 if len(folds) <= 20 else 4
        if self.inner_scores is not None and np.isfinite(self.inner_scores).any():
            ax.vlines(folds, self.inner_scores, self.outer_scores, color="0.75", lw=1)
            ax.plot(
                folds,
                self.inner_scores,
                "s",
                ms=size + 2,  # still visible behind an equal outer score
                color="C1",
                mfc="w",
                label="Inner score",
            )
        label = "Outer score" if np.isfinite(self.outer_scores).any() else None
        ax.plot(folds, self.outer_scores, "o", ms=size, color="C0", label=label)
        estimate, low, high = self.interval
        if np.isfinite(estimate):
            label = "Nested score, pooled" if self.pooled else "Nested score"
            label += "" if np.isfinite(low) else " (no interval)"
            ax.axhline(estimate, color="C0", lw=1.5, label=label)
        if np.isfinite(low):
            ax.axhspan(low, high, color="C0", alpha=0.12, lw=0, label="95% interval")
        ax.use_sticky_edges = False
        ax.set_xlim(-0.7, len(folds) - 0.3)
        x_label = "Outer fold"
        if self.fold_names is not None and len(folds) <= 20:
            label_columns(ax, self.fold_names, 20)
            x_label = "Group left out"
        else:
            ax.locator_params(axis="x", integer=True)
        label_axes(ax, x_label, capitalise(self.score_name))
        legend_on_top(ax, 2)
        return self
