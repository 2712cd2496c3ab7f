"""Inner against outer scores."""

import warnings
from typing import Any

import numpy as np

from .._utils.formatting import shorten
from .axes import LITERAL, attach_axes, legend_above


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
    'accuracy'
    """

    def __init__(
        self,
        *,
        outer_scores: Any,
        inner_scores: Any,
        interval: Any,
        score_name: str = "score",
    ) -> None:
        self.outer_scores = outer_scores
        self.inner_scores = inner_scores
        self.interval = interval
        self.score_name = score_name

    @classmethod
    def from_report(cls, report: Any, *, ax: Any = None) -> "NestedScoreDisplay":
        """Plot the scores of a report.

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
        return cls._of(report).plot(ax)

    @classmethod
    def _of(cls, report: Any) -> "NestedScoreDisplay":
        data = report._plot_data()
        with warnings.catch_warnings():
            # The legend says so if there is no interval.
            warnings.simplefilter("ignore", UserWarning)
            interval = report.interval()
        return cls(
            outer_scores=data.outer_scores,
            inner_scores=data.inner_scores,
            interval=interval,
            score_name=data.label,
        )

    def _figure_size(self) -> tuple[float, float]:
        return (7 if len(self.outer_scores) <= 20 else 9), 4

    def plot(self, ax: Any = None) -> "NestedScoreDisplay":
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
        ax = attach_axes(self, ax)
        folds = np.arange(len(self.outer_scores))
        size = 7 if len(folds) <= 20 else 4
        if self.inner_scores is not None and np.isfinite(self.inner_scores).any():
            ax.vlines(folds, self.inner_scores, self.outer_scores, color="0.75", lw=1)
            ax.plot(
                folds,
                self.inner_scores,
                "s",
                ms=size,
                color="C1",
                mfc="w",
                label="inner (picked the winner)",
            )
        ax.plot(
            folds, self.outer_scores, "o", ms=size, color="C0", label="outer (held out)"
        )
        estimate, low, high = self.interval
        if np.isfinite(estimate):
            label = "nested score" + ("" if np.isfinite(low) else " (no interval)")
            ax.axhline(estimate, color="C0", lw=1.5, label=label)
        if np.isfinite(low):
            ax.axhspan(low, high, color="C0", alpha=0.12, lw=0, label="95% interval")
        ax.use_sticky_edges = False
        ax.set_xlim(-0.7, len(folds) - 0.3)
        ax.locator_params(axis="x", integer=True)
        ax.set_xlabel("outer fold")
        ax.set_ylabel(shorten(self.score_name, 40), **LITERAL)
        legend_above(ax, 2)
        return self
