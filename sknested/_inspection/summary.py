"""What the summary of a result says, whether it is then set as text or as HTML."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._results.result import NestedCVResult
from .._statistics.intervals import UndefinedError
from .._statistics.stability import nogueira_index
from .._utils.estimators import is_estimator
from .._utils.formatting import (
    format_difference,
    format_number,
    format_value,
    join_words,
    short_labels,
)
from .doubts import doubt_notes
from .grid_notes import edge_notes, instability_notes
from .predictions import row_groups
from .stability import selection_matrix
from .uncertainty import describe_interval, interval_of, nested_score, optimism_of


class Summary(NamedTuple):
    """The texts of a summary, none of them escaped.

    Attributes
    ----------
    headline : tuple of str
        The label and the text of the nested score.

    families, facts : list of tuple of str
        A label and a text for each model family, and for each further line.

    columns : dict of list of str
        The table of outer folds by heading, without the winners.

    winners : list of dict
        Each fold's winning values by parameter. It is empty if nothing was tuned.

    compares_models : bool
        Whether the winners are of several model families.

    notes : list of str
        Doubts about the score, the warnings of the fit, and remarks on the grid.
    """

    headline: tuple[str, str]
    families: list[tuple[str, str]]
    facts: list[tuple[str, str]]
    columns: dict[str, list[str]]
    winners: list[dict[str, str]]
    compares_models: bool
    notes: list[str]


def summarise(result: NestedCVResult) -> Summary:
    """Put a result into words and a table."""
    values = [value for fold in result.folds for value in fold.params.values()]
    return Summary(
        _score_line(result, result.metric),
        [
            (label, describe_estimate(family, family.metric))
            for label, family in result.families.items()
        ],
        _facts(result),
        _fold_columns(result),
        _winners(result) if result.is_tuned else [],
        bool(result.families) or any(map(is_estimator, values)),
        [
            *doubt_notes(result),
            *result.notes,
            *edge_notes(result),
            *instability_notes(result),
        ],
    )


def describe_estimate(result: NestedCVResult, key: str) -> str:
    """Return one metric's nested score with its interval, or why it has none."""
    try:
        score, low, high = interval_of(result, key, 0.95, "auto")
    except UndefinedError as reason:
        score = nested_score(result, key)
        lead = (
            f"{format_number(score)}, no interval"
            if np.isfinite(score)
            else "undefined"
        )
        return f"{lead}: {reason}"
    # Enough digits to tell the limits apart.
    digits = next(
        (d for d in range(3, 15) if format_number(low, d) != format_number(high, d)), 15
    )
    low_text, high_text = format_number(low, digits), format_number(high, digits)
    return f"{format_number(score, digits)} (95% interval {low_text} to {high_text})"


def metric_keys(result: NestedCVResult) -> list[str]:
    """Return the keys of the outer metrics, that of ``nested_score_`` first."""
    return sorted(result.scores, key=lambda key: key != result.metric)


def interval_methods(result: NestedCVResult) -> list[tuple[str, str]]:
    """Return each method of an interval, and " for <metrics>" if there are several."""
    labels: dict[str, list[str]] = {}
    for key in metric_keys(result):
        with suppress(UndefinedError):
            interval_of(result, key, 0.95, "auto")
            labels.setdefault(describe_interval(result, key), []).append(
                result.label(key)
            )
    return [
        (method, f" for {join_words(names)}" if len(labels) > 1 else "")
        for method, names in labels.items()
    ]


def _score_line(result: NestedCVResult, key: str) -> tuple[str, str]:
    pooled = " (pooled)" if key in result.pooled else ""
    return f"Nested {result.label(key)}{pooled}", describe_estimate(result, key)


def _facts(result: NestedCVResult) -> list[tuple[str, str]]:
    facts = [_score_line(result, key) for key in metric_keys(result)[1:]]
    if methods := interval_methods(result):
        facts.append(("Interval method", "; ".join(map("".join, methods))))
    if result.is_tuned:
        if np.isfinite(result.best_score):
            source = "" if result.picks_winners else ", in the inner metric"
            score = format_number(result.best_score)
            text = f"{score} (best_score_{source}; do not report it)"
            facts.append(("Optimistic score", text))
        try:
            gap = format_difference(
                optimism_of(result), nested_score(result, result.metric)
            )
            text = f"{gap} (mean inner score minus nested score)"
        except UndefinedError as reason:
            text = f"undefined: {reason}"
        facts.append(("Optimism", text))
    try:
        selected = selection_matrix(result)[1]
        stability = nogueira_index(selected)
    except UndefinedError:
        return facts
    text = (
        f"{stability:.2f}; {selected.all(axis=0).sum()} of {selected.shape[1]} "
        "features chosen in every fold"
    )
    return [*facts, ("Feature stability", text)]


def _fold_columns(result: NestedCVResult) -> dict[str, list[str]]:
    columns = {"fold": [str(fold_idx) for fold_idx in range(len(result.folds))]}
    if names := left_out_groups(result):
        columns["group"] = names
    columns["train"] = [str(split.train.size) for split in result.splits]
    columns["test"] = [str(split.test.size) for split in result.splits]
    if result.is_tuned:
        columns["inner"] = [format_number(score) for score in result.inner_scores]
    columns["outer"] = [format_number(score) for score in result.scores[result.metric]]
    for name, to_text in (("threshold", format_number), ("rounds", str)):
        values = [fold.diagnostics.get(name) for fold in result.folds]
        if any(value is not None for value in values):
            columns[name] = [
                "-" if value is None else to_text(value) for value in values
            ]
    return columns


def left_out_groups(result: NestedCVResult) -> list[str] | None:
    """Return the name of each fold's group, if every fold tests one whole group."""
    if (groups := row_groups(result)) is None:
        return None
    codes = np.asarray(result.group_codes)
    sizes, names = np.bincount(codes), []
    for split in result.splits:
        rows = split.test.positions()
        if sizes[codes[rows[0]]] != len(rows) or np.ptp(codes[rows]):
            return None
        group = groups[rows[0]]
        is_date = isinstance(group, np.datetime64)
        names.append(np.datetime_as_string(group, "auto") if is_date else str(group))
    return names


def _winners(result: NestedCVResult) -> list[dict[str, str]]:
    tried = [
        *result.folds[0].tried.get("params", ()),
        *(f.params for f in result.folds),
    ]
    labels = short_labels(
        [v for params in tried for v in params.values() if is_estimator(v)]
    )
    winners = []
    for fold in result.folds:
        # With a single searched estimator, its own parameters need no prefix.
        models = [name for name, value in fold.params.items() if is_estimator(value)]
        prefix = f"{models[0]}__" if len(models) == 1 else ""
        texts = {name: format_value(value) for name, value in fold.params.items()}
        short = {name.removeprefix(prefix): text for name, text in texts.items()}
        texts = short if len(short) == len(texts) else texts
        winners.append({name: labels.get(text, text) for name, text in texts.items()})
    return winners


def winner_text(winner: dict[str, str]) -> str:
    """Return a fold's winner on one line."""
    return ", ".join(f"{name}={value}" for name, value in winner.items())
