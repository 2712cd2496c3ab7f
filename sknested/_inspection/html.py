"""A summary as HTML. Every text is escaped here, and nowhere else."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from .summary import Summary, winner_text

_STYLE = """<style>
.sknested {font-family: system-ui, sans-serif; line-height: 1.45; max-width: 60em;
  overflow-wrap: anywhere}
.sknested .lead {font-size: 1.25em; margin: .3em 0 .5em}
.sknested p {margin: .15em 0}
.sknested h2 {font-size: 1.05em; margin: 1.5em 0 .4em}
.sknested ul {margin: .3em 0 .6em}
.sknested li {margin: .25em 0; white-space: pre-line}
.sknested .table {overflow-x: auto}
.sknested table {border-collapse: collapse; font-variant-numeric: tabular-nums}
.sknested th, .sknested td {padding: .15em .7em; text-align: right; vertical-align: top;
  border-bottom: 1px solid #8884; white-space: nowrap}
.sknested .text {text-align: left; white-space: normal; overflow-wrap: break-word}
.sknested .figures {display: flex; flex-wrap: wrap; gap: 1.5em 2em}
.sknested figure {margin: 0; max-width: 100%; break-inside: avoid}
.sknested figcaption {font-size: .9em; width: 0; min-width: 100%}
.sknested img {max-width: 100%; height: auto}
</style>"""
_MOST_ROWS_UNFOLDED = 12
_TEXT_COLUMNS = ("group", "winner", "feature")


class PageFigure(NamedTuple):
    """An image with its title and caption. `width` is in the page's pixels."""

    title: str
    caption: str
    png: bytes
    width: int


def as_fragment(summary: Summary, sections: Sequence[str] = ()) -> str:
    """Return a ``div`` with the summary, followed by further sections in HTML."""
    label, text = map(escape, summary.headline)
    parts = [f'<p class="lead">{label}: <strong>{text}</strong></p>']
    parts.append(_list([f"{label}: {text}" for label, text in summary.families]))
    parts += [f"<p>{escape(f'{label}: {text}')}</p>" for label, text in summary.facts]
    parts.append(_section("Notes", _list(summary.notes)))
    columns = summary.columns
    if summary.winners:
        columns = columns | {"winner": [winner_text(w) for w in summary.winners]}
    table, n_folds = _table(columns), len(columns["fold"])
    if n_folds > _MOST_ROWS_UNFOLDED:
        table = f"<details><summary>Show all {n_folds} folds</summary>{table}</details>"
    parts += [_section("Outer folds", table), *sections]
    return _STYLE + '<div class="sknested">' + "\n".join(filter(None, parts)) + "</div>"


def as_page(
    summary: Summary,
    methods: str,
    figures: Mapping[str, Sequence[PageFigure]],
    features: Mapping[str, Sequence[str]],
) -> str:
    """Return a whole page that loads nothing from elsewhere.

    `figures` are listed by heading, and `features` holds the columns of a table.
    """
    sections = [
        _section("Methods", f"<p>{escape(methods)}</p>"),
        *(_section(heading, _figures(found)) for heading, found in figures.items()),
        _section("Most often selected features", _table(features)),
    ]
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<title>Nested cross-validation report</title></head>\n"
        f'<body style="margin: 2em">{as_fragment(summary, sections)}</body></html>\n'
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


def _figures(figures: Sequence[PageFigure]) -> str:
    body = "".join(
        f'<figure><img alt="{escape(figure.title)}" width="{figure.width}" '
        f'src="data:image/png;base64,{base64.b64encode(figure.png).decode()}">'
        f"<figcaption><strong>{escape(figure.title)}.</strong> "
        f"{escape(figure.caption)}</figcaption></figure>"
        for figure in figures
    )
    return body and f'<div class="figures">{body}</div>'
