"""A summary as plain text that fits one screen."""

import textwrap
from string import ascii_letters

from .._utils.formatting import shorten
from .summary import Summary

_WIDTH = 88
_MOST_ROWS = 10
_MOST_NOTES = 4
_MOST_LINES_PER_NOTE = 4


def _table(summary: Summary) -> list[str]:
    n_folds = len(summary.rows)
    n_shown = n_folds if n_folds <= _MOST_ROWS else _MOST_ROWS - 2
    table = [summary.header, *summary.rows[:n_shown]]
    has_winners = summary.header[-1] == "winner"
    widths = [max(map(len, column)) for column in zip(*table)]
    n_numbers = len(widths) - has_winners
    lines = ["  ".join(map(str.rjust, row[:n_numbers], widths)) for row in table]
    if has_winners:
        room, winners = _WIDTH - len(lines[0]) - 2, [row[-1] for row in table]
        key: list[str] = []
        if widths[-1] > room:
            winners, key = _by_letter(summary.winners[:n_shown])
        lines = [f"{a}  {shorten(b, room)}".rstrip() for a, b in zip(lines, winners)]
        lines += key
    if n_shown < n_folds:
        lines.append(f"... and {n_folds - n_shown} more folds; see to_html()")
    return lines


def _by_letter(winners: list[dict[str, str]]) -> tuple[list[str], list[str]]:
    """Return the winners' column with letters for long names, and their key."""
    letters = dict(zip(dict.fromkeys(n for w in winners for n in w), ascii_letters))
    column = [
        ", ".join(f"{letters.get(n, n)}={shorten(v, 24)}" for n, v in winner.items())
        for winner in winners
    ]
    key = ", ".join(f"{letter}={name}" for name, letter in letters.items())
    return ["winner", *column], textwrap.wrap(f"where {key}", _WIDTH, max_lines=3)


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
