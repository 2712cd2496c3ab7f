"""The methods paragraph. It states only what a result has recorded."""

import re

import numpy as np

from .._results.result import NestedCVResult
from .._utils.formatting import format_code, join_words
from .._utils.typing import Params
from .small_folds import small_folds_caveat
from .summary import describe_estimate, interval_methods, metric_keys

_MOST_CLASSES_LISTED = 10


def methods_paragraph(result: NestedCVResult) -> str:
    """Describe the data, the model, the search, the splits and the score."""
    parts = [_data, _model, _candidates, _splits, _selection, _score, _software]
    return " ".join(sentence for part in parts for sentence in part(result))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _data(result: NestedCVResult) -> list[str]:
    text = "The data had "
    if result.n_features is not None and not result.description.get("is_pairwise"):
        text += f"{_count(result.n_features, 'feature')} and "
    text += _count(result.n_rows, "row")
    if result.group_codes is not None:
        are_times = "WalkForwardSplit" in str(result.description.get("outer_cv"))
        n_groups = len(np.unique(np.asarray(result.group_codes)))
        text += (
            f" at {_count(n_groups, 'time')}"
            if are_times
            else f" in {_count(n_groups, 'group')}"
        )
    elif result.has_groups:
        text += " in groups"
    if not result.has_labels:
        return [f"{text}."]
    classes, counts = np.unique(np.asarray(result.y), return_counts=True)
    names = [repr(label) for label in classes.tolist()]
    if len(classes) == 2 and not _keys_of_first_class(result):
        events = f"{_count(counts[1], 'event')} ({counts[1] / result.n_rows:.1%})"
        return [f"{text}, with {events}, which are the rows of class {names[1]}."]
    sizes = f"{counts.min():,} to {counts.max():,} rows each"
    if len(classes) <= _MOST_CLASSES_LISTED:
        sizes = join_words([f"{n:,} rows of {name}" for name, n in zip(names, counts)])
    return [f"{text}, with {len(classes)} classes ({sizes})."]


def _keys_of_first_class(result: NestedCVResult) -> list[str]:
    """Return the outer metrics whose positive class is the first of two."""
    if result.classes is None or len(result.classes) != 2:
        return []
    return [
        key
        for key, info in result.metrics.items()
        if info.evidence == "positives" and info.positive == result.classes.tolist()[0]
    ]


def _model(result: NestedCVResult) -> list[str]:
    steps, sentences = result.description.get("steps"), []
    if steps:
        steps = [re.sub(r"^<(.+)>$", r"the searched step '\1'", step) for step in steps]
        kind = "a pipeline of " if len(steps) > 1 else ""
        sentences.append(f"The model was {kind}{join_words(steps)}.")
    return sentences + _early_stopping(result)


def _early_stopping(result: NestedCVResult) -> list[str]:
    """Say which fits held out validation rows, since candidates may set their own."""
    if (default := result.description.get("validation")) is None:
        return []
    values = dict.fromkeys(
        format_code(params["validation"]) if "validation" in params else default
        for params in _tried(result)
    )
    if not (used := [value for value in values if value != "None"]):
        return []
    fits = "The fits of some candidates" if "None" in values else "Each fit"
    return [
        f"{fits} held out rows for early stopping (validation={' or '.join(used)})."
    ]


def _tried(result: NestedCVResult) -> list[Params]:
    """Return the candidates of all folds, or a fold's winner if it has no list."""
    tried = [fold.tried.get("params") or [fold.params] for fold in result.folds]
    return [params for candidates in tried for params in candidates]


def _candidates(result: NestedCVResult) -> list[str]:
    if not result.is_tuned:
        return []
    description = result.description
    spaces = [
        join_words([f"{name} in {values}" for name, values in space.items()])
        for space in description.get("space", ())
        if space
    ]
    names = sorted({name for params in _tried(result) for name in params})
    over = "; or ".join(spaces) or join_words(names)
    text = "Hyperparameters were tuned"
    text += f" by {description['search']}" if "search" in description else ""
    text += f" over {over}" if over else ""
    if "family" in description:
        text += f", with only the candidates of the family {description['family']}"
    # A halving search lists a candidate once for each round.
    sizes = {len(fold.tried.get("params", ())) for fold in result.folds}
    if len(sizes) == 1 and 0 not in sizes and "iter" not in result.folds[0].tried:
        text += f", {_count(sizes.pop(), 'candidate')} in all"
    return [f"{text}."]


def _splitter(result: NestedCVResult, key: str) -> str:
    """Return the end of a clause about the splits of one level."""
    if key not in result.description:
        return ""
    splitter = result.description[key]
    return ", given as row indices" if splitter is None else f" by {splitter}"


def _splits(result: NestedCVResult) -> list[str]:
    description, n_tested = result.description, len(result.layout.tested)
    kind, noun = ("nested ", "outer split") if result.is_tuned else ("", "split")
    sentences = [
        f"Performance was estimated by {kind}cross-validation, with "
        f"{_count(len(result.splits), noun)}{_splitter(result, 'outer_cv')}."
    ]
    if n_left_out := description.get("n_left_out"):
        sentences.append(
            f"The splitter gave {n_left_out} more, with too little history for tuning."
        )
    if n_tested < result.n_rows:
        sentences.append(f"The test sets covered {n_tested:,} of the rows.")
    if description.get("share_folds") and result.is_tuned:
        folds = "other folds of the same splitter"
        if result.time_order is not None:
            folds = "earlier folds of the same splitter"
        elif len(result.layout.repeats) > 1:
            folds = "other folds of the same repeat"
        sentences.append(f"Each outer training set was tuned on the {folds}.")
    elif "inner_cv" in description:
        splitter = _splitter(result, "inner_cv")
        if fewest := description.get("fewest_inner_splits"):
            splitter += f", or on as many as its history allowed (at least {fewest})"
        sentences.append(
            f"Each outer training set was tuned on inner splits{splitter}."
        )
    return sentences


def _selection(result: NestedCVResult) -> list[str]:
    if not result.is_tuned:
        return []
    description = result.description
    metric = description.get("inner_metric")
    if result.picks_winners:
        metric = result.label(result.metric)
    score = f"{'pooled ' if result.pool is True else ''}inner {metric or 'score'}"
    # Without a description, a rule may have preferred another than the best candidate.
    winner = f"The candidate chosen on the {score}"
    if description.get("rule"):
        winner += f" by the rule {description['rule']}"
    elif "rule" in description:
        winner = f"The candidate with the best {score}"
    return [
        f"{winner} was refitted on the outer training set and scored on its test rows."
    ]


def _score(result: NestedCVResult) -> list[str]:
    sentences = []
    weights = [
        n for n in result.description.get("metadata", ()) if "sample_weight" in n
    ]
    if result.sample_weight is not None:
        routes = result.routes.items()
        others = [
            result.label(k) for k, route in routes if "sample_weight" not in route
        ]
        exception = f", except for {join_words(others)}" if others else ""
        sentences.append(f"The scores were weighted by sample weights{exception}.")
    elif weights:
        sentences.append(
            f"The fits got {join_words(weights)}, but the scores were unweighted."
        )
    for key in metric_keys(result):
        how = f"the mean over the {'outer ' if result.is_tuned else ''}test sets"
        if key in result.pooled:
            how = "computed on the pooled held-out predictions"
            how += _pooled_parts(result)
        if key in _keys_of_first_class(result):
            how += f", with {result.metrics[key].positive!r} as the positive class"
        sentences.append(
            f"The {result.label(key)}, {how}, was {describe_estimate(result, key)}."
        )
        if caveat := small_folds_caveat(result, key):
            sentences.append(f"However, {caveat}")
    for method, scope in interval_methods(result):
        sentences.append(f"The interval{scope} is a {method}.")
    return sentences


def _pooled_parts(result: NestedCVResult) -> str:
    """Return the end of a clause about the sets of predictions that were pooled."""
    repeats, n_tested = result.layout.repeats, len(result.layout.tested)
    if len(repeats) == 1:
        return ""
    if sum(split.test.size for split in result.splits) == len(repeats) * n_tested:
        return " of each repeat and averaged"
    if len(repeats) == len(result.splits):
        return " of each split and averaged"
    return f" of each of {len(repeats)} runs of disjoint test sets and averaged"


def _software(result: NestedCVResult) -> list[str]:
    versions = result.description.get("versions", {})
    names = [f"{name} {version}" for name, version in versions.items()]
    return [f"The analysis used {join_words(names)}."] if names else []
