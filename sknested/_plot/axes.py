"""What the displays share: getting axes, and writing the user's text on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from .._statistics.intervals import Interval
from .._utils.formatting import shorten
from .._utils.typing import Params

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Names from the user are shown as they are, never parsed as mathematics.
LITERAL: Params = {"parse_math": False, "usetex": False}


class Report(Protocol):
    """What the displays read of a `NestedReport`, which is built on top of them."""

    def interval(self) -> Interval: ...

    def feature_stability(self) -> Bunch: ...

    def net_benefit(self, thresholds: ArrayLike | None) -> dict[str, np.ndarray]: ...

    def _plot_data(self) -> Bunch: ...


def new_figure(owner: str, size: tuple[float, float]) -> Figure:
    """Open a pyplot figure, or say that `owner` needs matplotlib."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            f"{owner} needs matplotlib. Install it with 'pip install matplotlib', or "
            "install sknested with its extra 'plot'."
        ) from error
    return pyplot.figure(figsize=size, layout="constrained")


def attach_axes(display: Any, ax: Axes | None) -> Axes:
    """Set a display's ``ax_`` and ``figure_``, with new axes if `ax` is None."""
    if ax is None:
        ax = new_figure(type(display).__name__, display._figure_size()).add_subplot()
    display.ax_, display.figure_ = ax, ax.figure
    return ax


def label_rows(ax: Axes, names: Sequence[object] | np.ndarray, width: int) -> None:
    """Name the rows of a chart, the first one on top."""
    labels = [
        "\n".join(shorten(line, width) for line in str(n).split("\n")) for n in names
    ]
    ax.set_yticks(range(len(names)), labels, **LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)


def label_columns(ax: Axes, names: Sequence[object] | np.ndarray, width: int) -> None:
    """Name the positions 0, 1, ... of the x axis, slanted if the names are long."""
    labels = [shorten(name, width) for name in names]
    slant: Params = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    room = 10 * ax.bbox.width / ax.figure.dpi  # about ten characters to the inch
    fits = (max(map(len, labels)) + 1) * len(labels) <= room
    ax.set_xticks(range(len(labels)), labels, **LITERAL | ({} if fits else slant))


def legend_above(ax: Axes, n_columns: int) -> None:
    """Put the legend where it can cover no data."""
    ax.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=n_columns, frameon=False
    )
