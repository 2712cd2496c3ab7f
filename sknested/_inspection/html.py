"""A summary as HTML. Every text is escaped here, and nowhere else."""

import base64
from html import escape

from .summary import Summary

_STYLE = """<style>
.sknested {font-family: system-ui, sans-serif; line-height: 1.45; max-width: 60em;
  overflow-wrap: anywhere}
.sknested .lead {font-size: 1.25em; margin: .3em 0 .5em}
.sknested p {margin: .15em 0}
.sknested h2 {font-size: 1.05em; margin: 1.3em 0 .4em}
.sknested li {margin: .25em 0; white-space: pre-line}
.sknested table {border-collapse: collapse; font-variant-numeric: tabular-nums}
.sknested th, .sknested td {padding: .15em .7em; text-align: right; vertical-align: top;
  border-bottom: 1px solid #8884; white-space: nowrap}
.sknested th:nth-child(6), .sknested td:nth-child(6) {text-align: left;
  white-space: normal}
.sknested img {max-width: 100%; height: auto}
</style>"""
_MOST_ROWS_UNFOLDED = 12


def as_fragment(summary: Summary, figures: list[tuple[str, bytes]]) -> str:
    """Return a ``div`` with the summary and some titled PNG images."""
    label, text = map(escape, summary.headline)
    parts = [f'<p class="lead">{label}: <strong>{text}</strong></p>']
    parts += [
        f"<p>{escape(label)}: {escape(text)}</p>" for label, text in summary.facts
    ]
    rows = [
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for tag, row in [("th", summary.header), *(("td", row) for row in summary.rows)]
    ]
    table = f"<table>{''.join(rows)}</table>"
    if len(summary.rows) > _MOST_ROWS_UNFOLDED:
        title = f"Show all {len(summary.rows)} folds"
        table = f"<details><summary>{title}</summary>{table}</details>"
    parts += ["<h2>Outer folds</h2>", table]
    if summary.notes:
        items = "".join(f"<li>{escape(note)}</li>" for note in summary.notes)
        parts += ["<h2>Notes</h2>", f"<ul>{items}</ul>"]
    for title, image in figures:
        source = f"data:image/png;base64,{base64.b64encode(image).decode()}"
        parts += [
            f"<h2>{escape(title)}</h2>",
            f'<img alt="{escape(title)}" src="{source}">',
        ]
    return _STYLE + '<div class="sknested">' + "\n".join(parts) + "</div>"


def as_page(summary: Summary, figures: list[tuple[str, bytes]]) -> str:
    """Return a whole page that loads nothing from elsewhere."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<title>Nested cross-validation report</title></head>\n"
        f'<body style="margin: 2em">{as_fragment(summary, figures)}</body></html>\n'
    )
