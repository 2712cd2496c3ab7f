"""What the displays share: axes, labels, reference lines and legends."""

from __future__ import annotations

import re
from collections.abc import Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from .._utils.formatting import shorten
from .._utils.typing import Params

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# Names from the user are shown as they are, never parsed as mathematics.
LITERAL: Params = {"parse_math": False, "usetex": False}
# Starts the ``gid`` of the artists that a legend lists last.
REFERENCE = "reference"
_Corner = Literal["best", "lower right", "upper left", "upper center"]


class Report(Protocol):
    """What the displays read of a `NestedReport`, which is built on top of them."""

    def feature_stability(self) -> Bunch: ...

    def net_benefit(self, thresholds: ArrayLike | None) -> dict[str, np.ndarray]: ...

    def _fold_scores(self) -> Params: ...

    def _inner_scores(self) -> Params: ...


def new_axes(size: tuple[float, float]) -> Axes:
    """Return the axes of a new pyplot figure of `size` inches."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it with 'pip install matplotlib', or "
            "install sknested with its extra 'plot'."
        ) from error
    return pyplot.figure(figsize=size, layout="constrained").add_subplot()


def attach_axes(display: Any, ax: Axes | None, size: tuple[float, float]) -> Axes:
    """Set a display's ``ax_`` and ``figure_``, in a new figure of `size` by default."""
    ax = ax or new_axes(size)
    display.ax_, display.figure_ = ax, ax.figure
    return ax


def label_rows(ax: Axes, names: Sequence[object] | np.ndarray, width: int) -> None:
    """Name the rows of a chart, the first one on top."""
    labels = [
        "\n".join(shorten(line, width) for line in str(n).split("\n")) for n in names
    ]
    ax.set_yticks(range(len(names)), labels, **LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)


def _room(ax: Axes) -> tuple[int, int]:
    """Return about how many characters fit along the width and the height of axes."""
    per_pixel = 11 / ax.figure.dpi
    return int(per_pixel * ax.bbox.width), int(per_pixel * ax.bbox.height)


def label_columns(ax: Axes, names: Sequence[object] | np.ndarray, width: int) -> None:
    """Name the positions 0, 1, ... of the x axis."""
    label_ticks(ax, range(len(names)), [shorten(name, width) for name in names])


def label_ticks(ax: Axes, ticks: ArrayLike, labels: list[str]) -> None:
    """Label some positions of the x axis, slanted if the labels need the room."""
    slant: Params = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    fits = (max(map(len, labels)) + 2) * len(labels) <= _room(ax)[0]
    ax.set_xticks(ticks, labels, **LITERAL | ({} if fits else slant))


def label_axes(ax: Axes, x: str, y: str = "") -> None:
    """Label the axes, on as many lines as their size needs."""
    for axis, text, room in zip((ax.xaxis, ax.yaxis), (x, y), _room(ax)):
        parts = re.split(r" (?=\()", shorten(text, 90)) if len(text) > room else [text]
        lines = [fill(p, max(room, 26), break_long_words=False) for p in parts]
        axis.set_label_text("\n".join(lines), **LITERAL)


def reference_line(
    ax: Axes, label: str, level: float, x: ArrayLike, y: ArrayLike, **style: Any
) -> Line2D:
    """Draw a line to compare curves with, unless the axes already have it.

    `level` tells apart the lines of one `label`, such as the chance levels of classes
    of different size.
    """
    name = f"{REFERENCE} {label} {level:.4f}"
    if drawn := [line for line in ax.lines if line.get_gid() == name]:
        return drawn[0]
    defaults: Params = {"color": "0.4", "ls": "--", "lw": 1, "zorder": 1}
    return ax.plot(x, y, label=label, gid=name, **defaults | style)[0]


def legend(ax: Axes, loc: _Corner = "best", n_columns: int = 1) -> None:
    """Put a legend inside the axes, with each label once and reference lines last."""
    artists = [*ax.lines, *ax.collections, *ax.patches]
    artists.sort(key=lambda artist: str(artist.get_gid()).startswith(REFERENCE))
    handles = {str(artist.get_label()): artist for artist in artists}
    labels = [text for text in handles if not re.match("$|_child|_nolegend", text)]
    # Small axes get small letters, with a margin for a layout that shrinks them later.
    needed = max(n_columns * (max(map(len, labels), default=0) + 5), 36)
    size = np.clip(9.5 * _room(ax)[0] / needed, 5, 9)
    # The texts are set afterwards, since legends skip names that start with "_".
    box = ax.legend(
        [handles[label] for label in labels],
        [""] * len(labels),
        loc=loc,
        ncols=n_columns,
        fontsize=size,
        handlelength=1.5,
        columnspacing=1,
    )
    for text, label in zip(box.get_texts(), labels):
        text.set(text=label, **LITERAL)


def legend_on_top(ax: Axes, n_columns: int) -> None:
    """Extend the y axis, and put the legend into the new room, above all data."""
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + (top - bottom) * 9 / max(_room(ax)[1], 18))
    legend(ax, "upper center", n_columns)
