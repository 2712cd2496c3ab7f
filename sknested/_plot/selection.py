"""Inner scores along each parameter."""

from math import ceil
from numbers import Real
from typing import Any

import numpy as np

from .._utils.formatting import format_value, shorten
from .axes import LITERAL, new_figure

_MOST_COLUMNS = 3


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

    def __init__(self, *, profiles: dict[str, list], winners: list[dict]) -> None:
        self.profiles = profiles
        self.winners = winners

    @classmethod
    def from_report(
        cls, report: Any, *, parameters: list[str] | None = None, ax: Any = None
    ) -> "SelectionDisplay":
        """Plot the inner scores of a report.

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
        return cls._of(report, parameters).plot(ax)

    @classmethod
    def _of(
        cls, report: Any, parameters: list[str] | None = None
    ) -> "SelectionDisplay":
        data = report._plot_data()
        if not data.profiles:
            raise ValueError(
                "There is nothing to plot: no parameter has inner scores for several "
                "values."
            )
        names = (
            [parameters] if isinstance(parameters, str) else parameters or data.profiles
        )
        if unknown := [name for name in names if name not in data.profiles]:
            raise ValueError(
                f"Cannot plot {unknown}; the tuned parameters are "
                f"{list(data.profiles)}."
            )
        return cls(profiles={n: data.profiles[n] for n in names}, winners=data.winners)

    def _grid(self) -> tuple[int, int]:
        n_rows = ceil(len(self.profiles) / _MOST_COLUMNS)
        return n_rows, ceil(len(self.profiles) / n_rows)

    def _figure_size(self) -> tuple[float, float]:
        n_rows, n_columns = self._grid()
        return max(3.4 * n_columns, 6), 0.5 + 3.2 * n_rows

    def _panels(self, ax: Any) -> list[Any]:
        if ax is None:
            ax = new_figure(self, self._figure_size()).subplots()
        panels = list(np.ravel(ax))
        if len(panels) == 1 < len(self.profiles):
            figure, cells = (
                panels[0].figure,
                panels[0].get_subplotspec().subgridspec(*self._grid()),
            )
            panels[0].remove()
            panels = [figure.add_subplot(cells[0])]
            panels += [
                figure.add_subplot(cells[i], sharey=panels[0])
                for i in range(1, len(self.profiles))
            ]
        if len(panels) != len(self.profiles):
            raise ValueError(
                f"Pass one Axes, or one for each of the {len(self.profiles)} "
                "parameters."
            )
        return panels

    def plot(self, ax: Any = None) -> "SelectionDisplay":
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
        for panel, name in zip(panels, self.profiles):
            self._draw(panel, name)
        for panel in panels[:: self._grid()[1]]:
            panel.set_ylabel("best inner score")
        panels[0].legend(loc="best", fontsize="small")
        self.ax_ = panels[0] if len(panels) == 1 else np.array(panels)
        self.figure_ = panels[0].figure
        return self

    def _draw(self, ax: Any, name: str) -> None:
        values = [value for profile in self.profiles[name] for value, _ in profile]
        is_numeric = all(
            isinstance(v, Real) and not isinstance(v, bool) and np.isfinite(float(v))
            for v in values
        )
        labels = list(dict.fromkeys(map(format_value, values)))

        def position(value: Any) -> float:
            return value if is_numeric else labels.index(format_value(value))

        alpha = min(0.7, max(0.15, 4 / len(self.winners)))
        marks = []
        for fold, (profile, winner) in enumerate(
            zip(self.profiles[name], self.winners)
        ):
            points = {position(value): score for value, score in profile}
            xs = sorted(points)
            label = None if fold else "one outer fold"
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
            label="winner",
        )
        if not is_numeric:
            shown = [shorten(label, 22) for label in labels]
            slant = {"rotation": 30, "ha": "right"} if sum(map(len, shown)) > 24 else {}
            ax.set_xticks(range(len(labels)), shown, **slant, **LITERAL)
            ax.set_xlim(-0.3, len(labels) - 0.7)
        elif min(values) > 0 and max(values) >= 50 * min(values):
            ax.set_xscale("log")
        elif all(float(value).is_integer() for value in values):
            ax.locator_params(axis="x", integer=True)
        ax.set_xlabel(shorten(name, 36), **LITERAL)
