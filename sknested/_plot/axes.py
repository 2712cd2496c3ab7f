"""What the displays share: getting axes, and writing the user's text on them."""

from collections.abc import Sequence
from typing import Any

from .._utils.formatting import shorten

# Names from the user are shown as they are, never parsed as mathematics.
LITERAL = {"parse_math": False, "usetex": False}


def new_figure(display: Any, size: tuple[float, float]) -> Any:
    """Open a pyplot figure, or say how to get matplotlib."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            f"{type(display).__name__} needs matplotlib. Install it with "
            "'pip install matplotlib', or install sknested with its extra 'plot'."
        ) from error
    return pyplot.figure(figsize=size, layout="constrained")


def attach_axes(display: Any, ax: Any) -> Any:
    """Set a display's ``ax_`` and ``figure_``, with new axes if `ax` is None."""
    if ax is None:
        ax = new_figure(display, display._figure_size()).subplots()
    display.ax_, display.figure_ = ax, ax.figure
    return ax


def label_rows(ax: Any, names: Sequence[Any], width: int) -> None:
    """Name the rows of a chart, the first one on top."""
    labels = [
        "\n".join(shorten(line, width) for line in str(n).split("\n")) for n in names
    ]
    ax.set_yticks(range(len(names)), labels, **LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)


def legend_above(ax: Any, n_columns: int) -> None:
    """Put the legend where it can cover no data."""
    ax.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=n_columns, frameon=False
    )
