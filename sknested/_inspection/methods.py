"""The methods paragraph. It states what a result has recorded, and gives no advice."""

import re

import numpy as np

from .._results.result import NestedCVResult
from .._utils.formatting import capitalise, count_of, format_code, join_words
from .._utils.typing import Params
from .labels import positive_class, with_positive_class
from .summary import (
    ShownScore,
    final_settings,
    inner_name_and_sign,
    interval_methods,
    name_and_sign,
    shown_scores,
)

_MOST_CLASSES_LISTED = 10
_FOLDS = "{n_splits}-fold cross-validation"
_WALK = "walk-forward validation with {n_splits} splits"
# The words for a splitter or a search, by its class. Braces take its arguments.
_PROCEDURES = {
    "KFold": _FOLDS,
    "StratifiedKFold": f"stratified {_FOLDS}",
    "GroupKFold": f"grouped {_FOLDS}",
    "StratifiedGroupKFold": f"stratified, grouped {_FOLDS}",
    "RepeatedKFold": f"{{n_repeats}} repeats of {_FOLDS}",
    "RepeatedStratifiedKFold": f"{{n_repeats}} repeats of stratified {_FOLDS}",
    "RepeatedStratifiedGroupKFold": (
        f"{{n_repeats}} repeats of stratified, grouped {_FOLDS}"
    ),
    "ShuffleSplit": "{n_splits} random splits",
    "StratifiedShuffleSplit": "{n_splits} stratified random splits",
    "GroupShuffleSplit": "{n_splits} random splits of the groups",
    "LeaveOneOut": "leave-one-out cross-validation",
    "LeavePOut": "leave-{p}-out cross-validation",
    "LeaveOneGroupOut": "leave-one-group-out cross-validation",
    "LeavePGroupsOut": "leave-{n_groups}-groups-out cross-validation",
    "TimeSeriesSplit": f"{_WALK} in the order of the rows",
    "WalkForwardSplit": f"{_WALK} in the order of time",
    "PredefinedSplit": "predefined splits",
    "GridSearchCV": "grid search",
    "RandomizedSearchCV": "random search with {n_iter} draws",
    "HalvingGridSearchCV": "grid search with successive halving",
    "HalvingRandomSearchCV": "random search with successive halving",
}
_SHUFFLING = {"True": " with shuffling", "False": " without shuffling"}
_PACKAGES = {"sksurv": "scikit-survival", "imblearn": "imbalanced-learn"}


def methods_paragraph(result: NestedCVResult) -> str:
    """Describe the data, the model, the search, the splits and the scores."""
    study = with_positive_class(result.development or result, result.pos_label)
    sentences = [*_leaks(study), *_data(study)]
    for part in (_model, _search, _outer_splits, _tuning, _scores, _final_model):
        sentences += part(study)
    if result.is_external:
        sentences.append("The final model was validated externally, without refitting.")
        sentences += [*_leaks(result), *_data(result), *_scores(result)]
    versions = study.description.get("versions", {})
    if names := [f"{_PACKAGES.get(name, name)} {v}" for name, v in versions.items()]:
        sentences.append(f"The analysis used {join_words(names)}.")
    return " ".join(sentences)


def _leaks(result: NestedCVResult) -> list[str]:
    # A message gives the fact in its first sentence, and then the remedy.
    facts = [re.split(r"(?<=[^.]\.)\s", leak)[0] for leak in result.leaks]
    scores = "external" if result.is_external else "cross-validated"
    return facts and [f"The {scores} scores are not valid, because of a leak.", *facts]


def _data(result: NestedCVResult) -> list[str]:
    """Return the sentences on the size of the data and on its outcomes."""
    subject = "The external data" if result.is_external else "The data"
    text = f"{subject} had {count_of(result.n_rows, 'row')}"
    groups = None if result.groups_are == "folds" else result.group_codes
    if groups is None:
        text += " in groups" if result.has_groups else ""
    elif "WalkForwardSplit" in str(result.description.get("outer_cv")):
        text += f" at {count_of(len(np.unique(groups)), 'point')} in time"
        groups = None
    else:
        text += f" in {count_of(len(np.unique(groups)), 'group')}"
    if result.n_features is not None and not result.description.get("is_pairwise"):
        text += f", with {count_of(result.n_features, 'feature')}"
    sentences = [f"{text}."]
    if result.n_unlabelled:
        sentences.append(
            f"Of the rows, {result.n_unlabelled:,} had no label, and were not scored."
        )
    return sentences + _outcomes(result, groups)


def _outcomes(result: NestedCVResult, groups: np.ndarray | None) -> list[str]:
    """Count the events or classes, by group if all rows of each have one outcome."""
    y, classes, positive = result.y, result.classes, positive_class(result)
    if classes is not None:
        labelled = np.isin(np.ravel(y), classes)  # type: ignore[arg-type]
        outcomes = np.searchsorted(classes, np.ravel(y)[labelled])  # type: ignore[arg-type]
        groups = None if groups is None else groups[labelled]
    elif y is not None and y.dtype.names and y.dtype[0].kind == "b":
        # The target of scikit-survival: whether the event was seen, and the time.
        outcomes = y[y.dtype.names[0]].astype(int)
    else:
        return []
    n_groups = 0 if groups is None else len(np.unique(groups))
    by_group = groups is not None and len({*zip(groups, outcomes)}) == n_groups

    def tally(outcome: int) -> str:
        chosen = outcomes == outcome
        rows = count_of(chosen.sum(), "row")
        if groups is None:
            return f"{rows} ({chosen.mean():.1%})"
        n = len(np.unique(groups[chosen]))
        if by_group:
            return f"{count_of(n, 'group')} ({n / n_groups:.1%}; {rows})"
        return f"{rows} ({chosen.mean():.1%}) from {count_of(n, 'group')}"

    if classes is None:
        return [f"The event occurred in {tally(1)}, and the others were censored."]
    labels, sentences = classes.tolist(), []
    if positive is None or len(labels) > 2:
        sizes = np.bincount(outcomes, minlength=len(labels))
        listed = (
            f"the smallest had {sizes.min():,} rows and the largest {sizes.max():,}"
        )
        if len(labels) <= _MOST_CLASSES_LISTED:
            listed = join_words(
                [f"class {label!r} in {tally(i)}" for i, label in enumerate(labels)]
            )
        sentences.append(f"There were {len(labels)} classes: {listed}.")
    if positive is not None:
        events = tally(labels.index(positive))
        sentences.append(f"The event, class {positive!r}, occurred in {events}.")
    return sentences


def _model(result: NestedCVResult) -> list[str]:
    steps, sentences = result.description.get("steps"), []
    if steps:
        steps = [re.sub(r"^<(.+)>$", r"a tuned choice of '\1'", step) for step in steps]
        kind = "a pipeline of " if len(steps) > 1 else ""
        sentences.append(f"The model was {kind}{join_words(steps)}.")
    if n_earlier := result.description.get("n_earlier_steps"):
        first = "step was" if n_earlier == 1 else f"{n_earlier} steps were"
        sentences.append(
            f"Its first {first} fitted once on each outer training set, before tuning."
        )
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


def _in_words(code: str | None) -> str:
    """Return the words for a splitter or a search, given its ``repr``.

    None stands for splits that were given as indices, and "cv=5" for a number of folds.
    """
    code = "PredefinedSplit" if code is None else code
    code = re.sub(r"^cv=(\d+)$", r"KFold(n_splits=\1)", code)
    name, _, rest = code.partition("(")
    arguments = dict(re.findall(r"(\w+)=((?:[^,()]|\([^()]*\))+)", rest))
    words = _PROCEDURES.get(name, "{unknown}")
    if not arguments.keys() >= set(used := re.findall(r"\{(\w+)", words)):
        return code
    words = words.format(**{key: arguments.pop(key) for key in used})
    shuffle, seed = arguments.pop("shuffle", ""), arguments.pop("random_state", "")
    details = [
        f"{key.replace('_', ' ')} {_size_in_words(value)}"
        for key, value in arguments.items()
        if value not in ("None", "False", "0")
    ]
    if seed and shuffle != "False":
        details.append(f"seed {seed}" if seed.isdigit() else "no recorded seed")
    words += _SHUFFLING.get(shuffle, "")
    words += f" ({', '.join(details)})" if details else ""
    return re.sub(r"\b(1 [a-z ]*?(split|repeat|draw|day))s", r"\1", words)


def _size_in_words(value: str) -> str:
    """Return a duration's ``repr`` as in "30 days", and any other value as it is."""
    if "timedelta(" not in value.lower():
        return value.strip("'")
    inner = value.partition("(")[2].strip("')").removesuffix(" 00:00:00")
    return re.sub(r"(\w+)=(\d+),?", r"\2 \1", inner)


def _search(result: NestedCVResult) -> list[str]:
    if not result.is_tuned:
        return []
    description = result.description
    spaces = [
        join_words([f"{name} in {values}" for name, values in space.items()])
        for space in description.get("space", ())
        if space
    ]
    names = sorted({name for params in _tried(result) for name in params})
    if len(spaces) > 1:
        spaces = [f"({number}) {space}" for number, space in enumerate(spaces, 1)]
    over = "; ".join(spaces) or join_words(names)
    text = "Hyperparameters were tuned"
    text += f" by {_in_words(description['search'])}" if "search" in description else ""
    text += f" over {over}" if over else ""
    if "family" in description:
        text += f", with only the candidates of the family {description['family']}"
    # A halving search lists a candidate once for each round.
    sizes = {len(fold.tried.get("params", ())) for fold in result.folds}
    if len(sizes) == 1 and 0 not in sizes and "iter" not in result.folds[0].tried:
        text += f", {count_of(sizes.pop(), 'candidate')} in all"
    return [f"{text}."]


def _outer_splits(result: NestedCVResult) -> list[str]:
    description, n_tested = result.description, len(result.layout.tested)
    splits = count_of(len(result.splits), "split")
    if "outer_cv" in description:
        words = _in_words(description["outer_cv"])
        splits = words if re.search(r"\d", words) else f"{words} ({splits})"
    nested = "nested cross-validation, whose outer loop was " if result.is_tuned else ""
    if not result.is_tuned and "validation" not in splits:
        nested = "cross-validation with "
    sentences = [f"Performance was estimated by {nested}{splits}."]
    if n_left_out := description.get("n_left_out"):
        first = "split" if n_left_out == 1 else f"{n_left_out} splits"
        sentences.append(
            f"The first {first} had too little history for tuning, which left "
            f"{len(result.splits)}."
        )
    if n_tested < result.n_rows - result.n_unlabelled:
        sentences.append(f"The test sets covered {n_tested:,} of the rows.")
    return sentences


def _tuning(result: NestedCVResult) -> list[str]:
    """Return the sentences on how each outer fold's winner was chosen."""
    if not result.is_tuned:
        return []
    description = result.description
    refitted = "was refitted on the outer training set and scored on the outer test set"
    if "n_finalists" in description:
        return [
            "The candidates were screened: the outer folds were arranged in a ring, "
            "and each candidate was fitted once without each pair of neighbouring "
            "folds and scored on both.",
            "For each outer fold, candidates were compared on its two neighbours, by "
            "the two fits that had left out that fold, so that no fold took part in "
            "choosing its own model.",
            f"{capitalise(_winner(result))} {refitted}.",
        ]
    splits = "inner splits"
    if description.get("share_folds"):
        splits = "cross-validation on the other outer folds"
        if result.time_order is not None:
            splits = "their scores on the earlier folds"
        elif len(result.layout.repeats) > 1:
            splits += " of the same repeat"
    elif "inner_cv" in description:
        splits = _in_words(description["inner_cv"])
        if fewest := description.get("fewest_inner_splits"):
            splits += (
                f", or by as many splits as its history allowed (at least {fewest})"
            )
    return [
        f"Within each outer training set, the candidates were compared by {splits}.",
        f"{capitalise(_winner(result))} {refitted}.",
    ]


def _winner(result: NestedCVResult) -> str:
    """Return the words for the candidate that a search chooses."""
    name, sign = inner_name_and_sign(result)
    score = f"pooled {name}" if result.description.get("pooled_inner") else name
    best = f"the {'lowest' if sign < 0 else 'highest'} {score}"
    # Without a description, a rule may have preferred another than the best candidate.
    rule = result.description.get("rule", "")
    if rule is None:
        return f"the candidate with {best}"
    if not rule.startswith("one_standard_error("):
        return f"the candidate chosen on its {score}{rule and f' by the rule {rule}'}"
    simpler = [f"{side} {p}" for p, side in re.findall(r"'([^']+)': '(\w+)'", rule)]
    return (
        f"the simplest candidate ({', then '.join(simpler)}) within one standard error "
        f"of {best}"
    )


def _scores(result: NestedCVResult) -> list[str]:
    """Return the sentences on the weights, the scores and their intervals."""
    scores, sentences = shown_scores(result), _weights(result)
    clauses: dict[str, list[str]] = {}
    for score in scores:
        clause = f"the {score.name} was {score.text()}"
        clauses.setdefault(_scope(result, score.key), []).append(clause)
    sentences += [f"{scope}, {join_words(found)}." for scope, found in clauses.items()]
    if families := [
        f"{ShownScore.of(family, family.metric).text()} for {label}"
        for label, family in result.families.items()
    ]:
        sentences.append(
            f"With the search confined to one family of models, the {scores[0].name} "
            f"was {join_words(families)}."
        )
    methods = interval_methods(result, scores, "the ")
    if methods:
        sentences.append(f"Uncertainty is given by {'; and by '.join(methods)}.")
    if any("widened" in method for method in methods):
        rivals = "the mean over the test sets"
        if result.is_tuned and result.final_folds:
            rivals += " and from the score of the final parameters on the same splits"
        sentences.append(
            "For the widening, limits were set around the score of the pooled "
            f"predictions, and then moved outwards by its distance from {rivals}."
        )
    return sentences


def _weights(result: NestedCVResult) -> list[str]:
    has_fits = result.description.get("weighted_fits") and not result.is_external
    if result.sample_weight is None:
        sentence = "The fits were weighted by sample weights, but the scores were not."
        return [sentence] if has_fits else []
    others = [
        f"the {name_and_sign(result, key)[0]}"
        for key, route in result.routes.items()
        if "sample_weight" not in route
    ]
    exception = f", except for {join_words(others)}" if others else ""
    subject = "The fits and the scores" if has_fits else "The scores"
    return [f"{subject} were weighted by sample weights{exception}."]


def _scope(result: NestedCVResult, key: str) -> str:
    """Return the start of a sentence that says which rows a score is of."""
    if result.is_external:
        return "On these data"
    if key not in result.pooled:
        tests = f"the {'outer ' if result.is_tuned else ''}test set"
        return f"Averaged over {tests}s" if len(result.splits) > 1 else f"On {tests}"
    if (n_runs := len(result.layout.repeats)) == 1:
        return "On the pooled held-out predictions"
    return f"Pooled within each of {n_runs} passes over the data and then averaged"


def _final_model(result: NestedCVResult) -> list[str]:
    description = result.description
    values = join_words(
        [f"{k}={format_code(v)}" for k, v in final_settings(result).items()]
    )
    if not values:
        return []
    if not result.final_params:
        return [f"The final model was fitted on all rows, with {values}."]
    is_shared = description.get("share_folds")
    how = "tuned on the outer splits" if is_shared else "tuned in the same way"
    if n_finalists := description.get("n_finalists"):
        also = ", overall and in each family" if result.families else ""
        count = count_of(n_finalists, "finalist")
        count = "the family's finalists" if "family" in description else count
        how = (
            f"chosen among {count} (the winners of the outer folds and the best three "
            f"over the whole ring{also}) by cross-validation on the outer folds"
        )
    if not description.get("is_refitted", True):
        return [f"The final parameters, {values}, were {how}."]
    return [f"The final model was {how} and fitted on all rows, with {values}."]
