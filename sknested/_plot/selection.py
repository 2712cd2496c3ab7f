"""What the outer folds selected: the values of parameters, and features."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from numbers import Integral, Real
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .._utils.formatting import format_value, short_labels
from .axes import (
    Report,
    attach_axes,
    label_axes,
    label_columns,
    label_rows,
    label_ticks,
    legend,
    new_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Panels: TypeAlias = "Axes | Sequence[Axes] | np.ndarray | None"

_MOST_COLUMNS = 3
_MOST_TICKS = 7
_LONGEST_NAME = 64


class SelectionDisplay:
    """The best inner score at each value of each parameter, per outer fold.

    A flat line means that the parameter hardly matters. For a halving search the
    first round is shown, in which all candidates took part.

    Parameters
    ----------
    profiles : dict
        For each parameter, one list of (value, score) pairs per outer fold.

    winners : list of dict
        Each outer fold's winning parameters.

    score_name : str, default="score"
        The metric of the inner scores.

    Attributes
    ----------
    ax_ : matplotlib Axes or ndarray of them
        The axes drawn on; an array if there are several parameters.

    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from sknested import NestedSearchCV, SelectionDisplay
    >>> search = NestedSearchCV(SVC(), {"C": [0.1, 1]}).fit(*load_iris(return_X_y=True))
    >>> SelectionDisplay.from_report(search.report()).ax_.get_xlabel()
    'C'
    """

    def __init__(
        self,
        *,
        profiles: dict[str, list],
        winners: list[dict],
        score_name: str = "score",
    ) -> None:
        self.profiles = profiles
        self.winners = winners
        self.score_name = score_name

    @classmethod
    def from_report(
        cls, report: Report, *, parameters: list[str] | None = None, ax: Panels = None
    ) -> SelectionDisplay:
        """Plot the inner scores of a report. A loss is shown as a positive number.

        Parameters
        ----------
        report : NestedReport
            The report.

        parameters : list of str, default=None
            The parameters to show; by default all that took several values.

        ax : matplotlib Axes or sequence of them, default=None
            One per parameter, or one to divide among them; by default new ones.

        Returns
        -------
        display : SelectionDisplay
            The drawn display.
        """
        data = report._inner_scores()
        tuned = data.pop("profiles")
        names = [parameters] if isinstance(parameters, str) else parameters or [*tuned]
        if not names or set(names) - set(tuned):
            raise ValueError(
                f"Cannot plot {names or 'anything'}, since only a parameter with inner "
                "scores for several values has a curve; the tuned parameters are "
                f"{list(tuned)}."
            )
        return cls(profiles={name: tuned[name] for name in names}, **data).plot(ax)

    def _grid(self) -> tuple[int, int]:
        n_rows = ceil(len(self.profiles) / _MOST_COLUMNS)
        return n_rows, ceil(len(self.profiles) / n_rows)

    def _figure_size(self) -> tuple[float, float]:
        n_rows, n_columns = self._grid()
        return max(3.4 * n_columns, 6), 0.5 + 3.2 * n_rows

    def _panels(self, ax: Panels) -> list[Axes]:
        if ax is None:
            ax = new_axes(self._figure_size())
        panels = list(np.ravel(np.array(ax, dtype=object)))
        if len(panels) == 1 < len(self.profiles):
            figure = panels[0].figure
            grid = panels[0].get_subplotspec().subgridspec(*self._grid())
            panels[0].remove()
            panels = [figure.add_subplot(grid[0])]
            panels += [
                figure.add_subplot(grid[i], sharey=panels[0])
                for i in range(1, len(self.profiles))
            ]
        if len(panels) != len(self.profiles):
            raise ValueError(
                f"Pass one Axes, or one for each of the {len(self.profiles)} "
                "parameters."
            )
        return panels

    def plot(self, ax: Panels = None) -> SelectionDisplay:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes or sequence of them, default=None
            One per parameter, or one to divide among them; by default new ones.

        Returns
        -------
        display : SelectionDisplay
            This display.
        """
        panels = self._panels(ax)
        for idx, (panel, name) in enumerate(zip(panels, self.profiles)):
            self._draw(panel, name)
            is_first = idx % self._grid()[1] == 0
            label_axes(panel, name, f"Best inner {self.score_name}" if is_first else "")
            if not is_first and panel.get_shared_y_axes().joined(panel, panels[0]):
                panel.tick_params(labelleft=False)
        legend(panels[0])
        self.ax_ = panels[0] if len(panels) == 1 else np.array(panels)
        self.figure_ = panels[0].figure
        return self

    def _draw(self, ax: Axes, name: str) -> None:
        values = [value for profile in self.profiles[name] for value, _ in profile]
        is_numeric = all(
            isinstance(v, Real) and not isinstance(v, bool) and np.isfinite(float(v))
            for v in values
        )
        names = short_labels(values)
        labels = list(names)

        def position(value: float) -> float:
            return value if is_numeric else labels.index(format_value(value))

        alpha = min(0.7, max(0.15, 4 / len(self.winners)))
        marks = []
        for fold, (profile, winner) in enumerate(
            zip(self.profiles[name], self.winners)
        ):
            points = {position(value): score for value, score in profile}
            xs = sorted(points)
            label = None if fold else "One outer fold"
            ax.plot(
                xs,
                [points[x] for x in xs],
                color="C0",
                alpha=alpha,
                lw=1.2,
                label=label,
            )
            if name in winner and format_value(winner[name]) in labels:
                x = position(winner[name])
                marks.append((x, points.get(x, np.nan)))
        ax.plot(
            *np.reshape(marks, (-1, 2)).T,
            "o",
            color="C1",
            mec="w",
            ms=7,
            label="Winner",
        )
        if is_numeric:
            _scale_axis(ax, np.unique(np.array(values, dtype=float)))
        else:
            label_columns(ax, list(names.values()), 32)
            ax.set_xlim(-0.3, len(labels) - 0.7)


def _scale_axis(ax: Axes, values: np.ndarray) -> None:
    """Choose the scale and the ticks of the x axis for some sorted, distinct values."""
    positive = values[values > 0]
    # On a linear axis, half the values would lie in the first quarter.
    if values[0] < 0 or not len(positive) or np.median(positive) > positive[-1] / 4:
        ax.locator_params(axis="x", integer=bool((values % 1 == 0).all()))
        return
    if values[0] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=positive[0], linscale=0.7)
    if len(values) <= _MOST_TICKS or positive[-1] < 100 * positive[0]:
        ticks = values[:: ceil(len(values) / _MOST_TICKS)]
        label_ticks(ax, ticks, [f"{tick:.4g}" for tick in ticks])
        ax.minorticks_off()


class FeatureStabilityDisplay:
    """The share of outer folds that used each of the top features.

    Features that were used equally often have no order among them.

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
    >>> FeatureStabilityDisplay.from_report(search.report()).feature[:3].tolist()
    ['x2', 'x3', 'x6']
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
            How many bars to show at most. Features that tie are shown all or not at
            all: if they do not fit, they share the last bar.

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
        order = order[: max(np.count_nonzero(found.frequency), 1)]
        feature, frequency = found.feature[order], found.frequency[order]
        if len(order) > top and frequency[top] == frequency[top - 1]:
            tied = np.flatnonzero(frequency == frequency[top])
            feature[tied[0]], top = f"each of {len(tied)} tied features", tied[0] + 1
        return cls(
            feature=feature[:top], frequency=frequency[:top], stability=found.stability
        ).plot(ax)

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
        longest = min(max(len(str(name)) for name in self.feature), _LONGEST_NAME)
        size = 5 + 0.075 * longest, 1.3 + 0.25 * len(self.feature)
        ax = attach_axes(self, ax, size)
        ax.barh(range(len(self.feature)), self.frequency, color="C0", height=0.7)
        label_rows(ax, self.feature, _LONGEST_NAME)
        ax.set_xlim(0, 1)
        index = f" (stability index {self.stability:.2f})"
        index = index if np.isfinite(self.stability) else ""
        label_axes(ax, f"Share of outer folds that used the feature{index}")
        return self
