"""A summary as plain text that fits one screen."""

import textwrap

from .._labels import shorten
from .summary import Summary

_WIDTH = 88
_MOST_ROWS = 10
_MOST_NOTES = 4
_MOST_LINES_PER_NOTE = 4


def _table(summary: Summary) -> list[str]:
    rows = summary.rows
    shown = rows if len(rows) <= _MOST_ROWS else rows[: _MOST_ROWS - 2]
    table = [summary.header, *shown]
    widths = [max(map(len, column)) for column in zip(*table)]
    n_numbers = len(widths) - (summary.header[-1] == "winner")
    lines = []
    for row in table:
        numbers = "  ".join(
            cell.rjust(width) for cell, width in zip(row[:n_numbers], widths)
        )
        winner = [shorten(cell, _WIDTH - len(numbers) - 2) for cell in row[n_numbers:]]
        lines.append("  ".join([numbers, *winner]).rstrip())
    if len(shown) < len(rows):
        lines.append(f"... and {len(rows) - len(shown)} more folds; see to_html()")
    return lines


def as_text(summary: Summary) -> str:
    """Set a summary in lines of at most 88 characters."""
    pairs = [
        (shorten(label, 40) + ":", text)
        for label, text in (summary.headline, *summary.facts)
    ]
    indent = max(len(label) for label, _ in pairs) + 1
    lines = [
        textwrap.fill(
            text,
            _WIDTH,
            initial_indent=label.ljust(indent),
            subsequent_indent=" " * indent,
        )
        for label, text in pairs
    ]
    lines += ["", *_table(summary)]
    if summary.notes:
        lines += ["", "Notes"]
    for note in summary.notes[:_MOST_NOTES]:
        lines += textwrap.wrap(
            " ".join(note.split()),
            _WIDTH,
            initial_indent="- ",
            subsequent_indent="  ",
            max_lines=_MOST_LINES_PER_NOTE,
        )
    if len(summary.notes) > _MOST_NOTES:
        lines.append(
            f"- ... and {len(summary.notes) - _MOST_NOTES} more; see to_html()"
        )
    return "\n".join(lines)
