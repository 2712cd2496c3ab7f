"""What a summary says, whether it is then set as text or as HTML."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._results.result import NestedCVResult
from .._statistics.intervals import UndefinedError
from .._statistics.stability import nogueira_index
from .._utils.formatting import format_difference, format_number, format_value
from .stability import count_wins, parameter_profiles, selection_matrix
from .uncertainty import interval_of, optimism_of


class Summary(NamedTuple):
    """`headline` and `facts` pair a label with a text. Nothing is escaped yet."""

    headline: tuple[str, str]
    facts: list[tuple[str, str]]
    header: list[str]
    rows: list[list[str]]
    winners: list[dict[str, str]]
    notes: list[str]


def _estimate(record: NestedCVResult, key: str) -> str:
    mean = record.scores[key].mean()
    try:
        _, low, high = interval_of(record, key, 0.95, "auto")
    except UndefinedError as reason:
        lead = (
            f"{format_number(mean)}, no interval" if np.isfinite(mean) else "undefined"
        )
        return f"{lead}: {reason}"
    # Enough digits to tell the limits apart.
    digits = next(
        (d for d in range(3, 15) if format_number(low, d) != format_number(high, d)), 15
    )
    low_text, high_text = format_number(low, digits), format_number(high, digits)
    return f"{format_number(mean, digits)} (95% interval {low_text} to {high_text})"


def _facts(record: NestedCVResult) -> list[tuple[str, str]]:
    others = [key for key in record.scores if key != record.metric]
    facts = [(f"Nested {record.label(key)}", _estimate(record, key)) for key in others]
    if record.is_tuned:
        if np.isfinite(record.best_score):
            source = "" if record.picks_winners else ", in the inner metric"
            score = format_number(record.best_score)
            text = f"{score} (best_score_{source}; do not report it)"
            facts.append(("Optimistic score", text))
        try:
            nested = record.scores[record.metric].mean()
            gap = format_difference(optimism_of(record), nested)
            text = f"{gap} (mean inner score minus nested score)"
        except UndefinedError as reason:
            text = f"undefined: {reason}"
        facts.append(("Optimism", text))
    try:
        selected = selection_matrix(record)[1]
        facts.append(
            (
                "Feature stability",
                f"{nogueira_index(selected):.2f}; {selected.all(axis=0).sum()} of "
                f"{selected.shape[1]} features chosen in every fold",
            )
        )
    except UndefinedError:
        pass
    return facts


def _edge_notes(record: NestedCVResult) -> list[str]:
    notes = []
    for name, profiles in parameter_profiles(record).items():
        for side, choose in (("lowest", min), ("highest", max)):
            edges = [
                edge
                for fold, profile in zip(record.folds, profiles)
                if (edge := _strict_edge(profile, choose)) is not None
                and fold.params.get(name) == edge
            ]
            # Nothing lies below no penalty, one neighbour or one feature.
            is_floor = side == "lowest" and all(
                edge == 0 or (edge == 1 and _is_count(name)) for edge in edges
            )
            if 2 * len(edges) > len(record.folds) and not is_floor:
                notes.append(
                    f"{name} won at the edge of its grid, with its {side} value "
                    f"({format_value(choose(edges))}), in {len(edges)} of "
                    f"{len(record.folds)} folds. Extend the grid that way if you can."
                )
    return notes


def _is_count(name: str) -> bool:
    short = name.rpartition("__")[2]
    return short == "k" or short.startswith(("n_", "max_", "min_")) or short == "degree"


def _strict_edge(profile: list[tuple[Any, float]], choose: Any) -> Any:
    """Return the outermost of three or more numbers, if it beats all the others."""
    if len(profile) < 3 or not all(isinstance(value, Real) for value, _ in profile):
        return None
    edge, score = choose(profile)
    return (
        edge
        if all(score > other for value, other in profile if value != edge)
        else None
    )


def _instability_notes(record: NestedCVResult) -> list[str]:
    wins = count_wins(record)
    unstable = [
        name
        for name in dict.fromkeys(wins["parameter"])
        if len(counts := wins["wins"][wins["parameter"] == name]) > 1
        and 2 * counts.max() <= counts.sum()
    ]
    if not unstable:
        return []
    return [
        f"Winners are unstable: no value of {', '.join(unstable)} won most folds. The "
        "nested score still holds, but draw no conclusion from the winning values."
    ]


def summarise(record: NestedCVResult) -> Summary:
    """Put a record into words and table cells."""
    winners = [
        {name: format_value(value) for name, value in fold.params.items()}
        for fold in record.folds
    ]
    header = ["fold", "train", "test", "inner", "outer", "winner"]
    rows = [
        [
            str(place),
            str(split.train.size),
            str(split.test.size),
            format_number(fold.inner_score),
            format_number(score),
            ", ".join(f"{name}={value}" for name, value in winners[place].items()),
        ]
        for place, (split, fold, score) in enumerate(
            zip(record.splits, record.folds, record.scores[record.metric])
        )
    ]
    if not record.is_tuned:
        header, *rows = ([*row[:3], row[4]] for row in (header, *rows))
    return Summary(
        (f"Nested {record.label(record.metric)}", _estimate(record, record.metric)),
        _facts(record),
        header,
        rows,
        winners,
        [*record.notes, *_edge_notes(record), *_instability_notes(record)],
    )
