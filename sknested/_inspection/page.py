"""What a report's page holds beyond its summary: figures, methods and features."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from .._plot.axes import Report
from .._plot.nested_score import NestedScoreDisplay
from .._plot.selection import SelectionDisplay
from .._results.result import NestedCVResult
from .._statistics.intervals import UndefinedError
from .._utils.formatting import format_number
from .displays import PLOTS, figure_size
from .html import PageFigure, as_page
from .methods import methods_paragraph
from .probabilities import calibration
from .stability import selection_matrix
from .summary import summarise

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FEATURES = 20
# Images have twice the pixels of their size on the page, so that they print sharply.
_PIXELS_PER_INCH = 90


def build_page(report: Report, result: NestedCVResult) -> str:
    """Return the HTML page of a report, with figures if matplotlib is installed."""
    figures = {}
    with suppress(ImportError), warnings.catch_warnings():
        # The page says what is not defined.
        warnings.simplefilter("ignore", UserWarning)
        figures["Held-out predictions"] = list(_prediction_figures(result))
        figures["Folds and tuning"] = list(_tuning_figures(report))
    return as_page(
        summarise(result), methods_paragraph(result), figures, _feature_columns(result)
    )


def _render(
    title: str, caption: str, size: tuple[float, float], draw: Callable[[Axes], object]
) -> PageFigure:
    # Not pyplot, which would open windows and keep the figures alive.
    from matplotlib.figure import Figure

    figure, image = Figure(size, layout="constrained"), io.BytesIO()
    draw(figure.add_subplot())
    figure.savefig(
        image, format="png", dpi=2 * _PIXELS_PER_INCH, metadata={"Software": None}
    )
    return PageFigure(
        title, caption, image.getvalue(), round(size[0] * _PIXELS_PER_INCH)
    )


def _prediction_figures(result: NestedCVResult) -> Iterator[PageFigure]:
    n_repeats = len(result.layout.repeats)
    for kind, (prepare, title, caption) in PLOTS.items():
        try:
            draw = prepare(result)
        except ValueError:  # this kind does not suit the task
            continue
        if kind == "calibration":
            found = calibration(result, 10)
            caption += (
                f" The slope is {format_number(found.slope)} (ideally 1), and the "
                f"intercept {found.intercept:.3f} (ideally 0)."
            )
        if kind == "confusion" and n_repeats > 1:
            caption += f" Counts are means over {n_repeats} repeats."
        if kind != "prediction_error" and result.sample_weight is not None:
            caption += " Rows are weighted."
        yield _render(title, caption, figure_size(result, kind), draw)


def _tuning_figures(report: Report) -> Iterator[PageFigure]:
    scores = NestedScoreDisplay._of(report)
    caption = "The interval is for the nested score, not for single folds."
    yield _render("Scores by fold", caption, scores._figure_size(), scores.plot)
    if report._plot_data().profiles:
        selection = SelectionDisplay._of(report)
        yield _render(
            "Inner score along each parameter",
            "A flat line means that the parameter hardly matters.",
            selection._figure_size(),
            selection.plot,
        )


def _feature_columns(result: NestedCVResult) -> dict[str, list[str]]:
    """Return a table of the most often used features, unless all were always used."""
    try:
        names, selected = selection_matrix(result)
    except UndefinedError:
        return {}
    if selected.all():
        return {}
    counts = selected.sum(axis=0)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    shown = order[:_MOST_FEATURES]
    features = [str(name) for name in names[shown]]
    folds = [f"{count} of {len(selected)}" for count in counts[shown]]
    if len(order) > len(shown):
        features.append(f"... and {len(order) - len(shown)} more")
        folds.append(f"{counts[order[len(shown)]]} or fewer")
    return {"feature": features, "folds that used it": folds}
