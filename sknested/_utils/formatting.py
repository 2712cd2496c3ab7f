"""Numbers, metrics, parameter values and estimators as text."""

import re
from collections.abc import Collection, Sequence
from numbers import Integral, Real

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, clone

from .._exceptions import warn
from .estimators import is_estimator
from .fixes.estimators import full_repr

_MOST_EVEN_ITEMS = 12
_MOST_ITEMS = 50
# Patterns in a ``repr`` and their replacements, in the order in which they apply.
_CLEANING = {
    r"\s+": " ",
    r"<function (?:\S+\.)?(\S+) at 0x\w+>": r"\1",
    r"<(?:[\w<>]+\.)*(\w+) object at 0x\w+>": r"<\1>",
    r" at 0x\w+": "",
    r"\bnp\.(?:float|u?int|str_)\d*\(([^()]*)\)": r"\1",
    r"\bnp\.(True|False)_": r"\1",
    r"(?<![\w.])\d+\.\d{7,}(?:e[-+]\d+)?": lambda m: repr(float(f"{float(m[0]):.6g}")),
    # The order of a set differs between processes.
    r"(?<=\{)[^{}:]+(?=\})": lambda m: ", ".join(sorted(m[0].split(", "))),
    # XGBoost lists every argument that was not given.
    r"\bXGB\w+\((?:[^()]|\([^()]*\))*": lambda m: re.sub(
        r"(\w+=None|enable_categorical=False|missing=nan)(, |$)", "", m[0]
    ).removesuffix(", "),
}
# The words for a metric whose name, or a part of it, does not serve in prose.
_METRIC_WORDS = {
    "r2": "R²",
    "d2": "D²",
    "roc_auc": "AUC",
    "auc": "AUC",
    "f1": "F1 score",
    "fbeta": "F-beta score",
    "brier": "Brier",
    "jaccard": "Jaccard index",
    "matthews_corrcoef": "Matthews correlation coefficient",
    "cohen_kappa": "Cohen's kappa",
    "rand": "Rand index",
    "mutual_info": "mutual information",
    "max_error": "maximum error",
    "poisson": "Poisson",
    "tweedie": "Tweedie",
    "ndcg": "NDCG",
    "concordance_index_of_times": "concordance index",
    "concordance_index_ipcw": "censoring-weighted concordance index",
    "cumulative_dynamic_auc": "mean time-dependent AUC",
    "exact_match": "share of exact matches",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
}
_AVERAGE_WORDS = {
    "macro": "macro-averaged",
    "micro": "micro-averaged",
    "weighted": "class-weighted",
    "samples": "row-averaged",
    "ovr": "one-vs-rest",
    "ovo": "one-vs-one",
}


def format_number(value: float, digits: int = 3) -> str:
    """Format a score with `digits` decimals, or with as many significant digits."""
    if not np.isfinite(value):
        return "n/a"
    if value == 0 or 0.01 <= abs(value) < 100:
        return f"{value + 0.0:.{digits}f}"  # the sum is never -0.0
    return (
        f"{value:.{digits - 3}f}" if 100 <= abs(value) < 1e7 else f"{value:.{digits}g}"
    )


def format_difference(difference: float, score: float) -> str:
    """Format a difference of scores, as exact as `format_number` shows the score."""
    text = f"{difference:+.3f}" if 0.01 <= abs(score) < 100 else f"{difference:+.3g}"
    return text.replace("-0.000", "+0.000") if float(text) == 0 else text


def format_value(value: object) -> str:
    """Format a parameter value briefly, for a table or an axis."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:.4g}"
    return " ".join(value.split()) if isinstance(value, str) else format_code(value)


def short_labels(values: Sequence[object]) -> dict[str, str]:
    """Map the `format_value` of each value to a label.

    An estimator is named by its class alone, unless another value has that class too.
    """
    distinct = {format_value(v): v for v in {id(v): v for v in values}.values()}
    classes = [type(value).__name__ for value in distinct.values()]
    return {
        text: name if is_estimator(value) and classes.count(name) == 1 else text
        for (text, value), name in zip(distinct.items(), classes)
    }


def shorten(text: object, width: int) -> str:
    """Return text on one line of at most `width` characters, cut in the middle."""
    line = " ".join(str(text).split())
    if len(line) <= width:
        return line
    head = (width - 3) // 2
    return f"{line[:head]}...{line[len(line) - (width - 3 - head) :]}"


def join_words(words: Sequence[str]) -> str:
    """Return "a", "a and b", or "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def count_of(number: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def capitalise(text: str) -> str:
    """Return text with a capital first letter, and the other letters as they are."""
    return text[:1].upper() + text[1:]


def metric_words(label: str) -> str:
    """Return a metric's name in prose, such as "log loss" for "log_loss"."""
    name, bracket, settings = label.partition("(")
    if hasattr(metrics, name) and not name.startswith("d2_"):
        name = name.removesuffix("_score").replace("_score_loss", "_score")
    averages: list[str] = []
    while (parts := name.rpartition("_"))[0] and parts[2] in _AVERAGE_WORDS:
        name, averages = parts[0], [*averages, _AVERAGE_WORDS[parts[2]]]
    known = rf"(?<![^_])({'|'.join(_METRIC_WORDS)})(?![^_])"
    name = re.sub(known, lambda m: _METRIC_WORDS[m[0]], name).replace("_", " ")
    return " ".join([*averages, name]) + (bracket and f" ({settings}")


def format_code(value: object, tuned: Collection[str] = ()) -> str:
    """Return scikit-learn's ``repr`` of a value, on one line and alike in every run.

    A long list of plain values is given by its length and its ends. The parameters of
    an estimator that are named in `tuned` are shown as ``<tuned>``.
    """
    if isinstance(value, np.ndarray) and value.ndim == 1:
        value = value.tolist()
    if isinstance(value, list | tuple) and (spacing := _spacing(value)):
        first, last = format_code(value[0]), format_code(value[-1])
        return f"[{len(value)} {spacing}values from {first} to {last}]"
    if hasattr(value, "dist") and hasattr(value, "args") and hasattr(value, "kwds"):
        # A distribution of SciPy, whose repr is only an address.
        arguments = [format_code(argument) for argument in value.args]
        arguments += [f"{name}={format_code(v)}" for name, v in value.kwds.items()]
        return f"{value.dist.name}({', '.join(arguments)})"
    try:
        with np.printoptions(8, threshold=_MOST_ITEMS, edgeitems=1, formatter={}):
            text = full_repr(_marked(value, tuned))
    except Exception as error:  # a user's repr or set_params must not cost the fit
        text = f"<{type(value).__name__}>"
        warn(f"The report shows only {text}, since describing it raised {error!r}.")
    for pattern, replacement in _CLEANING.items():
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    return re.sub(r"(?<=[\[{])[^][(){}]+(?=[\]}])", _abridge, text)


class _Tuned:
    """Stands for a value that a search sets."""

    def __repr__(self) -> str:
        return "<tuned>"


def _marked(value: object, tuned: Collection[str]) -> object:
    """Return a copy of an estimator in which the parameters `tuned` are `_Tuned`."""
    if not tuned or not isinstance(value, BaseEstimator):
        return value
    names = value.get_params().keys() & tuned
    parents = tuple(f"{name}__" for name in names)
    marks = {name: _Tuned() for name in names if not name.startswith(parents)}
    return clone(value).set_params(**marks)


def _abridge(match: re.Match) -> str:
    """Return the items between two brackets, or if they are many, a count of them."""
    items = match[0].split(", ")
    if len(items) <= _MOST_ITEMS:
        return match[0]
    return f"{len(items)} values from {items[0]} to {items[-1]}"


def _spacing(items: Sequence[object]) -> str:
    """Return the words for many numbers with equal steps or factors, or else ""."""
    are_numbers = all(issubclass(kind, Real) for kind in set(map(type, items)))
    if len(items) <= _MOST_EVEN_ITEMS or not are_numbers:
        return ""
    values = np.asarray(items, dtype=float)
    with np.errstate(all="ignore"):
        for words, scaled in (
            ("evenly spaced ", values),
            ("log-spaced ", np.log(values)),
        ):
            steps = np.diff(scaled)
            if np.ptp(steps) < 1e-6 * abs(steps[0]):
                return words
    return ""
