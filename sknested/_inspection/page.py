"""A report as HTML: the summary for a notebook, and the whole page.

Every text is escaped here, and nowhere else.
"""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from .._plot.nested_score import NestedScoreDisplay
from .._plot.selection import SelectionDisplay
from .._results.result import NestedCVResult
from .._statistics.intervals import UndefinedError
from .._utils.formatting import format_number, metric_words
from .displays import count_shown_classes, figure_size, prepare_plot
from .evaluation import evaluate
from .labels import positive_class
from .methods import methods_paragraph
from .probabilities import calibration
from .stability import selection_matrix
from .summary import LEAK_HEADING, Summary, fold_scores, inner_scores, summarise

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLE = """<style>
.sknested {font-family: system-ui, sans-serif; line-height: 1.45; max-width: 60em;
  overflow-wrap: anywhere}
.sknested .lead {font-size: 1.25em; margin: .3em 0 .5em}
.sknested .leak {border: 2px solid #c00; padding: .4em .8em; margin-bottom: 1em}
.sknested p {margin: .15em 0}
.sknested h2 {font-size: 1.05em; margin: 1.5em 0 .4em}
.sknested ul {margin: .3em 0 .6em}
.sknested li {margin: .25em 0; white-space: pre-line}
.sknested .table {overflow-x: auto}
.sknested table {border-collapse: collapse; font-variant-numeric: tabular-nums}
.sknested th, .sknested td {padding: .15em .7em; text-align: right; vertical-align: top;
  border-bottom: 1px solid #8884; white-space: nowrap}
.sknested th {white-space: normal; overflow-wrap: normal}
.sknested .text {text-align: left; white-space: normal; overflow-wrap: break-word}
.sknested .figures {display: flex; flex-wrap: wrap; gap: 1.5em 2em}
.sknested figure {margin: 0; max-width: 100%; break-inside: avoid}
.sknested figcaption {font-size: .9em; width: 0; min-width: 100%}
.sknested img {max-width: 100%; height: auto}
</style>"""
_MOST_ROWS_UNFOLDED = 12
_TEXT_COLUMNS = ("group", "winner", "features", "class")
_MOST_FEATURES = 20
_MOST_CLASSES = 10
# Images have twice the pixels of their size on the page, so that they print sharply.
_PIXELS_PER_INCH = 90
_CAPTIONS = {
    "roc": ("ROC curve", "The AUC is given with its 95% interval."),
    "precision_recall": (
        "Precision and recall",
        "AP is the average precision, with its 95% interval.",
    ),
    "calibration": (
        "Calibration",
        "Points are up to ten bins of equal size, with 95% intervals. The histogram "
        "shows the predicted probabilities.",
    ),
    "confusion": ("Confusion matrix", "Rows by true and predicted class."),
    "decision_curve": (
        "Decision curve",
        "The model is of use where its curve is above both others.",
    ),
    "prediction_error": (
        "Prediction error",
        "Exact predictions lie on the dashed line.",
    ),
}


def as_fragment(summary: Summary, sections: Sequence[str] = ()) -> str:
    """Return a ``div`` with the summary, followed by further sections in HTML."""
    label, text = map(escape, summary.headline)
    leaks = _list(summary.leaks)
    parts = [
        leaks and f'<div class="leak"><strong>{LEAK_HEADING}</strong>{leaks}</div>',
        f'<p class="lead">{label}: <strong>{text}</strong></p>',
        _list([f"{label}: {text}" for label, text in summary.families]),
        *(f"<p>{escape(f'{label}: {text}')}</p>" for label, text in summary.facts),
        _section("Notes", _list(summary.notes)),
    ]
    table, n_folds = _table(summary.columns), len(summary.columns.get("fold", ()))
    if n_folds > _MOST_ROWS_UNFOLDED:
        table = f"<details><summary>Show all {n_folds} folds</summary>{table}</details>"
    parts += [_section("Outer folds", table), *sections]
    return _STYLE + '<div class="sknested">' + "\n".join(filter(None, parts)) + "</div>"


def build_page(result: NestedCVResult) -> str:
    """Return a page that loads nothing, with figures if matplotlib is installed."""
    sections = [_section("Methods", f"<p>{escape(methods_paragraph(result))}</p>")]
    with suppress(ImportError), warnings.catch_warnings():
        # The page says what is not defined.
        warnings.simplefilter("ignore", UserWarning)
        sections.append(_section("Sensitivity and specificity", _rates(result)))
        sections.append(_section("Predictions", _row(_prediction_figures(result))))
        if not result.is_external:
            sections.append(_section("Folds and tuning", _row(_tuning_figures(result))))
    if not result.is_external:
        sections.append(_section("Selected features", _table(_feature_columns(result))))
    title = "External validation" if result.is_external else "Nested cross-validation"
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<title>{title} report</title></head>\n<body style="margin: 2em">'
        f"{as_fragment(summarise(result, in_words=True), sections)}</body></html>\n"
    )


def _section(heading: str, body: str) -> str:
    return body and f"<h2>{escape(heading)}</h2>\n{body}"


def _list(items: Sequence[str]) -> str:
    body = "".join(f"<li>{escape(item)}</li>" for item in items)
    return body and f"<ul>{body}</ul>"


def _table(columns: Mapping[str, Sequence[str]]) -> str:
    styles = [' class="text"' if name in _TEXT_COLUMNS else "" for name in columns]

    def row(tag: str, entries: Sequence[str]) -> str:
        pairs = zip(styles, map(escape, entries))
        return (
            "<tr>" + "".join(f"<{tag}{s}>{text}</{tag}>" for s, text in pairs) + "</tr>"
        )

    body = "".join(row("td", entries) for entries in zip(*columns.values()))
    return (
        body
        and f'<div class="table"><table>{row("th", [*columns])}{body}</table></div>'
    )


def _rates(result: NestedCVResult) -> str:
    """Return a table of the rates of the positive class, or else of each class."""
    positive = positive_class(result)
    if result.classes is None or count_shown_classes(result) > _MOST_CLASSES:
        return ""
    labels = result.classes.tolist() if positive is None else [positive]
    columns = {"class": [str(label) for label in labels]}
    for metric in ("sensitivity", "specificity", "ppv", "npv"):
        try:
            found = evaluate(result, metric, by="class" if positive is None else None)
        except ValueError:  # the model gave no labels for these rows
            return ""
        columns[metric_words(metric)] = [
            "{} ({} to {})".format(*map(format_number, values))
            for values in zip(found["estimate"], found["low"], found["high"])
        ]
    note = "The model's own predicted labels, with 95% intervals."
    note += " Each class is taken against the rest." * (len(result.classes) > 2)
    return f"<p>{escape(note)}</p>{_table(columns)}"


def _row(figures: Iterator[str]) -> str:
    body = "".join(figures)
    return body and f'<div class="figures">{body}</div>'


def _figure(
    title: str, caption: str, size: tuple[float, float], draw: Callable[[Axes], object]
) -> str:
    """Return a figure of `size` inches as HTML, with its image inside."""
    # Not pyplot, which would open windows and keep the figures alive.
    from matplotlib.figure import Figure

    figure, image = Figure(size, layout="constrained"), io.BytesIO()
    draw(figure.add_subplot())
    figure.savefig(
        image, format="png", dpi=2 * _PIXELS_PER_INCH, metadata={"Software": None}
    )
    return (
        f'<figure><img alt="{escape(title)}" width="{size[0] * _PIXELS_PER_INCH:.0f}" '
        f'src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">'
        f"<figcaption><strong>{escape(title)}.</strong> "
        f"{escape(caption)}</figcaption></figure>"
    )


def _prediction_figures(result: NestedCVResult) -> Iterator[str]:
    n_repeats = len(result.layout.repeats)
    has_curves = count_shown_classes(result) <= _MOST_CLASSES
    for kind in _CAPTIONS if has_curves else ["confusion"]:
        try:
            draw = prepare_plot(result, kind)
        except ValueError:  # this kind does not suit the task
            continue
        title, caption = _CAPTIONS[kind]
        if kind == "calibration" and positive_class(result) is not None:
            found = calibration(result, 10)
            caption += (
                f" The slope is {format_number(found.slope)} (ideally 1), and the "
                f"intercept {found.intercept:.3f} (ideally 0)."
            )
        if kind == "confusion" and n_repeats > 1:
            caption += f" Counts are means over {n_repeats} repeats."
        if kind != "prediction_error" and result.sample_weight is not None:
            caption += " Rows are weighted."
        yield _figure(title, caption, figure_size(result), draw)


def _tuning_figures(result: NestedCVResult) -> Iterator[str]:
    scores = NestedScoreDisplay(**fold_scores(result))
    caption = "The interval is for the nested score, not for single folds."
    yield _figure("Scores by fold", caption, scores._figure_size(), scores.plot)
    selection = SelectionDisplay(**inner_scores(result))
    if selection.profiles:
        yield _figure(
            "Inner score along each parameter",
            "A flat line means that the parameter hardly matters.",
            selection._figure_size(),
            selection.plot,
        )


def _feature_columns(result: NestedCVResult) -> dict[str, list[str]]:
    """Return the features by how many folds used them, unless all always were."""
    try:
        names, selected = selection_matrix(result)
    except UndefinedError:
        return {}
    if selected.all():
        return {}
    counts = selected.sum(axis=0)
    levels = np.unique(counts[counts > 0])[::-1]
    # Features that tie share a row, since they have no order.
    rows = [list(map(str, names[counts == level])) for level in levels]
    return {
        "folds": [f"{level} of {len(selected)}" for level in levels],
        "features": [
            ", ".join(row) if len(row) <= _MOST_FEATURES else f"{len(row):,} features"
            for row in rows
        ],
    }
