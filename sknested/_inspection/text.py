"""A summary as plain text that fits one screen."""

import textwrap

from .._utils.formatting import shorten
from .summary import LEAK_HEADING, Summary, winner_text

_WIDTH = 88
_MOST_ROWS = 10
_MOST_NOTES = 4
_MOST_LINES_PER_NOTE = 5
_LONGEST_ENTRY = 20


def as_text(summary: Summary) -> str:
    """Set a summary in lines of at most 88 characters."""
    pairs = [
        (shorten(summary.headline[0], 50), summary.headline[1]),
        *(("  " + shorten(label, 48), text) for label, text in summary.families),
        *((shorten(label, 50), text) for label, text in summary.facts),
    ]
    indent = max(len(label) for label, _ in pairs) + 2
    lines = [line for leak in summary.leaks for line in _wrap("- ", leak)]
    lines = [LEAK_HEADING, *lines, ""] if lines else []
    for label, text in pairs:
        lines += _wrap(f"{label}:".ljust(indent), text)
    if summary.columns:
        lines += ["", *_table(summary)]
    if summary.notes:
        lines += ["", "Notes"]
    for note in summary.notes[:_MOST_NOTES]:
        lines += _wrap("- ", note, max_lines=_MOST_LINES_PER_NOTE)
    if (n_more := len(summary.notes) - _MOST_NOTES) > 0:
        lines.append(f"- ... and {n_more} more; see to_html()")
    return "\n".join(lines)


def _wrap(start: str, text: str, max_lines: int | None = None) -> list[str]:
    """Return the lines of `start` followed by `text`, which stays in its column."""
    return textwrap.wrap(
        " ".join(text.split()),
        _WIDTH,
        initial_indent=start,
        subsequent_indent=" " * len(start),
        max_lines=max_lines,
        break_on_hyphens=False,
    ) or [start.rstrip()]


def _table(summary: Summary) -> list[str]:
    n_folds = len(summary.columns["fold"])
    n_shown = n_folds if n_folds <= _MOST_ROWS else _MOST_ROWS - 2
    columns = [
        [heading, *(shorten(entry, _LONGEST_ENTRY) for entry in entries[:n_shown])]
        for heading, entries in summary.columns.items()
    ]
    widths = [max(map(len, column)) for column in columns]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in zip(*columns)]
    if summary.winners:
        lines = _with_winners(lines, summary.winners[:n_shown])
    if n_shown < n_folds:
        lines.append(f"... and {n_folds - n_shown} more folds; see to_html()")
    return lines


def _with_winners(lines: list[str], winners: list[dict[str, str]]) -> list[str]:
    """Add the column of winners to the lines of a table."""
    texts = ["winner", *map(winner_text, winners)]
    room = _WIDTH - len(lines[0]) - 2
    if max(len(word) for text in texts for word in text.split()) > room:
        # A name would be broken, so each winner gets lines of its own.
        rows = ([line, *_wrap(" " * 6, text)] for line, text in zip(lines, texts))
    else:
        rows = (_wrap(f"{line}  ", text) for line, text in zip(lines, texts))
    return [line for row in rows for line in row]
