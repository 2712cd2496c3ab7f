"""What the summary and the plots of the folds show, and the summary as plain text."""

import textwrap
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._results.result import NestedCVResult
from .._statistics.intervals import Interval, UndefinedError, shape_of
from .._utils.estimators import is_estimator
from .._utils.formatting import (
    count_of,
    format_difference,
    format_number,
    format_value,
    join_words,
    metric_words,
    short_labels,
    shorten,
)
from .._utils.typing import Params
from .metrics import stored_measure
from .predictions import row_groups
from .stability import (
    edge_notes,
    instability_notes,
    nogueira_index,
    parameter_profiles,
    selection_matrix,
)
from .uncertainty import Score, doubt_notes, nested_score, optimism_of

LEAK_HEADING = "LEAK: these scores are not valid."


class Summary(NamedTuple):
    """The texts of a summary, none of them escaped.

    Attributes
    ----------
    leaks : list of str
        The leaks that the fit was allowed to go on with.

    headline : tuple of str
        The label and the text of the nested score.

    families, facts : list of tuple of str
        A label and a text for each model family, and for each further line.

    columns : dict of list of str
        The table of outer folds by heading. It is empty for the report on new rows.

    notes : list of str
        Doubts about the score, the warnings of the fit, and remarks on the grid.
    """

    leaks: list[str]
    headline: tuple[str, str]
    families: list[tuple[str, str]]
    facts: list[tuple[str, str]]
    columns: dict[str, list[str]]
    notes: list[str]


def summarise(result: NestedCVResult, in_words: bool = False) -> Summary:
    """Put a result into texts and a table. `in_words` is as for `name_and_sign`."""
    scores = shown_scores(result, in_words)
    (headline, *facts), columns = _facts(result, scores), {}
    families = [
        (label, ShownScore.of(family, family.metric, in_words).text(with_reason=True))
        for label, family in result.families.items()
    ]
    notes = [*doubt_notes(result), *(n for n in result.notes if n not in result.leaks)]
    if not result.is_external:
        facts += _fold_facts(result, scores[0].sign)
        columns = _fold_columns(result, scores[0].sign)
        notes += [*edge_notes(result), *instability_notes(result)]
    return Summary(result.leaks, headline, families, facts, columns, notes)


def name_and_sign(
    result: NestedCVResult, key: str, in_words: bool = True
) -> tuple[str, int]:
    """Return the name to show for an outer metric, and the factor for its scores.

    `in_words` asks for those of a paper, in which a loss is positive. Otherwise they
    are those of ``outer_results_``.
    """
    if not in_words:
        return result.label(key), 1
    info = result.metrics[key]
    # Only a metric of known range has a known name. The user's key names any other.
    name = info.label if np.isfinite([info.low, info.high]).any() else result.label(key)
    return metric_words(name.removeprefix("neg_") if info.sign < 0 else name), info.sign


def inner_name_and_sign(result: NestedCVResult) -> tuple[str, int]:
    """Return the words and the factor for the metric that picked the winners."""
    if result.picks_winners:
        return name_and_sign(result, result.metric)
    label = result.description.get("inner_metric") or "score"
    return metric_words(label.removeprefix("neg_")), -1 if label[:4] == "neg_" else 1


class ShownScore(NamedTuple):
    """An outer metric's score as it is shown, with `name_and_sign` applied.

    `name` includes the class that the score is for.
    """

    key: str
    name: str
    sign: int
    score: Score

    @classmethod
    def of(
        cls, result: NestedCVResult, key: str, in_words: bool = True
    ) -> "ShownScore":
        """Compute the score and the 95% interval of one outer metric."""
        name, sign = name_and_sign(result, key, in_words)
        measure = stored_measure(result, key)
        if measure.positive is not None:
            name += f" of class {measure.positive!r}"
        score = nested_score(measure, 0.95)
        if sign < 0:
            score = Score(-score.estimate, -score.high, -score.low, *score[3:])
        return cls(key, name, sign, score)

    def text(self, with_reason: bool = False) -> str:
        """Return the score with its interval."""
        estimate, low, high, _, reason = self.score
        if reason:
            is_finite = np.isfinite(estimate)
            text = format_number(estimate) if is_finite else "undefined"
            why = f"{', no interval' if is_finite else ''}: {reason}"
            return text + why if with_reason else text
        # Enough digits to tell the limits apart.
        apart = (
            d for d in range(3, 15) if format_number(low, d) != format_number(high, d)
        )
        digits = next(apart, 3)
        texts = (format_number(value, digits) for value in (estimate, low, high))
        return "{} (95% interval {} to {})".format(*texts)


def shown_scores(result: NestedCVResult, in_words: bool = True) -> list[ShownScore]:
    """Return the scores of the outer metrics, that of ``nested_score_`` first."""
    keys = sorted(result.scores, key=lambda key: key != result.metric)
    return [ShownScore.of(result, key, in_words) for key in keys]


def interval_methods(
    result: NestedCVResult, scores: list[ShownScore], article: str = ""
) -> list[str]:
    """Return a noun phrase for each standard error that some intervals rest on.

    If the methods differ, the metrics are named. `article` precedes each noun.
    """
    names: dict[str, dict[str, list[str]]] = {}
    for shown in scores:
        if error := shown.score.basis:
            limits = f"{article}{shape_of(result.metrics[shown.key])} interval"
            names.setdefault(error, {}).setdefault(limits, []).append(shown.name)
    if sum(map(len, names.values())) == 1:
        return [f"{next(iter(found))} on {error}" for error, found in names.items()]
    return [
        join_words([f"{k} for {article}{join_words(v)}" for k, v in by_limits.items()])
        + f", on {error}"
        for error, by_limits in names.items()
    ]


def _facts(result: NestedCVResult, scores: list[ShownScore]) -> list[tuple[str, str]]:
    """Return the lines on the scores, their intervals and the final model."""
    facts = []
    for score in scores:
        label = f"Nested {score.name}{' (pooled)' * (score.key in result.pooled)}"
        label = f"External {score.name}" if result.is_external else label
        facts.append((label, score.text(with_reason=True)))
    if methods := interval_methods(result, scores):
        facts.append(("Interval method", "; ".join(methods)))
    if result.is_external:
        facts.append(("External data", count_of(result.n_rows, "row")))
    if settings := final_settings(result):
        is_fitted = result.description.get("is_refitted", True)
        label = "Final model" if is_fitted else "Final parameters"
        facts.append((label, _as_texts(result, [settings])[0]))
    return facts


def final_settings(result: NestedCVResult) -> Params:
    """Return the winner on all rows, with any threshold that its fit tuned."""
    settings = dict(result.final_params or {})
    if (threshold := result.description.get("final_threshold")) is not None:
        settings["threshold"] = float(f"{threshold:.4g}")
    return settings


def _fold_facts(result: NestedCVResult, sign: int) -> list[tuple[str, str]]:
    """Return the lines on optimism and stability. Scores are multiplied by `sign`."""
    facts = []
    # A total over rows differs between the levels by the size of their folds.
    if result.is_tuned and not result.metrics[result.metric].sums:
        if np.isfinite(result.best_score):
            source = "" if result.picks_winners else ", in the inner metric"
            score = result.best_score * (sign if result.picks_winners else 1)
            text = f"{format_number(score)} (best_score_{source}; do not report it)"
            facts.append(("Optimistic score", text))
        try:
            text = format_difference(optimism_of(result), result.nested_score())
            terms = ["mean inner score", "nested score"][::sign]
            text += f" ({' minus '.join(terms)})"
        except UndefinedError as reason:
            text = f"undefined: {reason}"
        facts.append(("Optimism", text))
    with suppress(UndefinedError):
        selected = selection_matrix(result)[1]
        text = (
            f"{nogueira_index(selected):.2f}; {selected.all(axis=0).sum()} of "
            f"{selected.shape[1]} features chosen in every fold"
        )
        facts.append(("Feature stability", text))
    return facts


def _fold_columns(result: NestedCVResult, sign: int) -> dict[str, list[str]]:
    columns = {"fold": [str(fold_idx) for fold_idx in range(len(result.folds))]}
    if names := _left_out_groups(result):
        columns["group"] = names
    columns["train"] = [str(split.train.size) for split in result.splits]
    columns["test"] = [str(split.test.size) for split in result.splits]
    if result.is_tuned:
        inner = result.inner_scores * (sign if result.picks_winners else 1)
        columns["inner"] = [format_number(score) for score in inner]
    columns["outer"] = [format_number(sign * s) for s in result.scores[result.metric]]
    for name, to_text in (("threshold", format_number), ("rounds", str)):
        values = [fold.diagnostics.get(name) for fold in result.folds]
        if any(value is not None for value in values):
            columns[name] = ["-" if v is None else to_text(v) for v in values]
    if result.is_tuned:
        columns["winner"] = _as_texts(result, [fold.params for fold in result.folds])
    return columns


def _left_out_groups(result: NestedCVResult) -> list[str] | None:
    """Return the name of each fold's group, if every fold tests one whole group."""
    if (groups := row_groups(result)) is None or result.groups_are != "names":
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


def _as_texts(result: NestedCVResult, candidates: list[Params]) -> list[str]:
    """Return a brief line for each of some of a search's candidates."""
    tried = [*result.folds[0].tried.get("params", ()), *candidates]
    labels = short_labels(
        [v for params in tried for v in params.values() if is_estimator(v)]
    )
    lines = []
    for params in candidates:
        # With a single searched estimator, its own parameters need no prefix.
        models = [name for name, value in params.items() if is_estimator(value)]
        prefix = f"{models[0]}__" if len(models) == 1 else ""
        texts = {name: format_value(value) for name, value in params.items()}
        short = {name.removeprefix(prefix): text for name, text in texts.items()}
        texts = short if len(short) == len(texts) else texts
        lines.append(", ".join(f"{k}={labels.get(v, v)}" for k, v in texts.items()))
    return lines


def fold_scores(result: NestedCVResult) -> Params:
    """Return the arguments of `NestedScoreDisplay`, with losses as positive numbers."""
    _, name, sign, score = ShownScore.of(result, result.metric)
    return {
        "outer_scores": sign * result.scores[result.metric],
        "inner_scores": sign * result.inner_scores if result.picks_winners else None,
        "interval": Interval(*score[:3]),
        "score_name": name,
        "pooled": result.metric in result.pooled,
        "fold_names": _left_out_groups(result),
    }


def inner_scores(result: NestedCVResult) -> Params:
    """Return the arguments of `SelectionDisplay`, with losses as positive numbers."""
    score_name, sign = inner_name_and_sign(result)
    profiles = {
        name: [[(value, sign * score) for value, score in fold] for fold in folds]
        for name, folds in parameter_profiles(result).items()
    }
    winners = [fold.params for fold in result.folds]
    return {"profiles": profiles, "winners": winners, "score_name": score_name}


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
        lines += ["", *_table(summary.columns)]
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


def _table(table: dict[str, list[str]]) -> list[str]:
    n_folds = len(table["fold"])
    n_shown = n_folds if n_folds <= _MOST_ROWS else _MOST_ROWS - 2
    columns = [
        [heading, *(shorten(entry, _LONGEST_ENTRY) for entry in entries[:n_shown])]
        for heading, entries in table.items()
        if heading != "winner"
    ]
    widths = [max(map(len, column)) for column in columns]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in zip(*columns)]
    if "winner" in table:
        lines = _with_winners(lines, ["winner", *table["winner"][:n_shown]])
    if n_shown < n_folds:
        lines.append(f"... and {n_folds - n_shown} more folds; see to_html()")
    return lines


def _with_winners(lines: list[str], texts: list[str]) -> list[str]:
    """Add the column of winners to the lines of a table."""
    room = _WIDTH - len(lines[0]) - 2
    if max(len(word) for text in texts for word in text.split()) > room:
        # A name would be broken, so each winner gets lines of its own.
        rows = ([line, *_wrap(" " * 6, text)] for line, text in zip(lines, texts))
    else:
        rows = (_wrap(f"{line}  ", text) for line, text in zip(lines, texts))
    return [line for row in rows for line in row]
