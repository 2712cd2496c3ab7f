"""How much the winners, and their features, differ between outer folds."""

from collections import Counter
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from .._results.result import NestedCVResult
from .._results.used_features import Selection
from .._statistics.intervals import UndefinedError
from .._utils.formatting import format_value

# Each value that a parameter took in one search, with its best inner score.
Profile: TypeAlias = list[tuple[Any, float]]


def _identity(value: object) -> tuple:
    """Return a key that is equal for equal values, and for copies of an estimator."""
    if isinstance(value, Real) and not isinstance(value, bool) and value == value:
        # To max_features, 1 is one feature and 1.0 is all of them.
        return float(value), isinstance(value, Integral)
    return type(value), repr(value)


def count_wins(result: NestedCVResult) -> dict[str, np.ndarray]:
    """Return how often each value of each parameter won, most often first."""
    rows = []
    for name in sorted({name for fold in result.folds for name in fold.params}):
        values = [fold.params[name] for fold in result.folds if name in fold.params]
        examples = {_identity(value): value for value in reversed(values)}
        wins = Counter(map(_identity, values)).most_common()
        rows += [(name, examples[key], count) for key, count in wins]
    wins_column = np.array([row[2] for row in rows], dtype=int)
    return {
        "parameter": np.array([row[0] for row in rows], dtype=object),
        "value": np.fromiter((row[1] for row in rows), object, len(rows)),
        "wins": wins_column,
        "share": wins_column / len(result.folds),
    }


def selection_matrix(result: NestedCVResult) -> tuple[np.ndarray, np.ndarray]:
    """Return the feature names, and the folds x features mask of their use."""
    if not all("used_features" in fold.diagnostics for fold in result.folds):
        reasons = (fold.unavailable.get("used_features") for fold in result.folds)
        reason = next(filter(None, reasons), None)
        raise UndefinedError(
            "the features could not be traced through every winner"
            + (f" ({reason.rstrip('.')})" if reason else "")
            + ". They can be traced only through steps that name their outputs, by "
            "get_feature_names_out, or for a FunctionTransformer by feature_names_out"
        )
    folds = [Selection(*fold.diagnostics["used_features"]) for fold in result.folds]
    if any(fold.terms is not None for fold in folds):
        if any(fold.terms is None for fold in folds):
            raise UndefinedError("only some winners select among the terms of the text")
        names = np.unique(np.concatenate([fold.terms for fold in folds]))  # type: ignore[misc]
        used = [np.isin(names, np.array(fold.terms)[fold.used]) for fold in folds]
        return names.astype(object), np.array(used)
    width = result.n_features
    if width is None:
        raise UndefinedError("X has no columns, and the model selects none of its own")
    if any(fold.used is not None and len(fold.used) != width for fold in folds):
        raise UndefinedError("the model's features are not the columns of X")
    used = [np.ones(width, bool) if fold.used is None else fold.used for fold in folds]
    return feature_labels(result), np.array(used)


def nogueira_index(selected: np.ndarray) -> float:
    """Return the index of Nogueira et al. (2018) for a folds x features mask.

    It is 1 for identical sets and 0 on average for random ones. Overlapping
    training sets inflate it, so it comes without an interval.
    """
    n_folds, overall = len(selected), selected.mean()
    if n_folds < 2:
        raise UndefinedError("there is only one outer fold")
    if overall in (0, 1):
        raise UndefinedError(f"every fold uses {'all' if overall else 'no'} features")
    frequency = selected.mean(axis=0)
    variance = n_folds / (n_folds - 1) * (frequency * (1 - frequency)).mean()
    return float(1 - variance / (overall * (1 - overall)))


def feature_labels(result: NestedCVResult) -> np.ndarray:
    """Return the names of the input columns; without any, "x0", "x1" and so on."""
    numbered = (f"x{column}" for column in range(result.n_features or 0))
    return np.fromiter(result.feature_names or numbered, object)


def parameter_profiles(
    result: NestedCVResult,
) -> dict[str, list[Profile]]:
    """Return, by parameter and fold, each value tried and its best inner score."""
    profiles: dict[str, list[Profile]] = {}
    for fold_idx, fold in enumerate(result.folds):
        results = fold.tried
        columns = [key for key in results if key.startswith("mean_test_")]
        if "params" not in results or not columns:
            continue
        key = fold.inner_key if fold.inner_key in columns else columns[0]
        # Later rounds of a halving search have more resources, so score higher.
        rounds = results.get("iter", np.zeros(len(results["params"])))
        best: dict[str, dict[tuple, tuple[object, float]]] = {}
        for params, score, round_ in zip(results["params"], results[key], rounds):
            if round_ != 0 or not np.isfinite(score):
                continue
            for name, value in params.items():
                seen, identity = best.setdefault(name, {}), _identity(value)
                if score > seen.get(identity, (None, -np.inf))[1]:
                    seen[identity] = value, float(score)
        for name, seen in best.items():
            profiles.setdefault(name, [[] for _ in result.folds])[fold_idx] = list(
                seen.values()
            )
    return {name: folds for name, folds in profiles.items() if max(map(len, folds)) > 1}


def edge_notes(result: NestedCVResult) -> list[str]:
    """Return a note for each parameter whose lowest or highest value won most folds."""
    notes = []
    for name, profiles in parameter_profiles(result).items():
        for side, choose in (("lowest", min), ("highest", max)):
            edges = [
                edge
                for fold, profile in zip(result.folds, profiles)
                if (edge := _strict_edge(profile, choose)) is not None
                and fold.params.get(name) == edge
            ]
            # A penalty of 0, or a count of 1, cannot be lowered.
            is_floor = side == "lowest" and all(
                edge == 0 or (edge == 1 and _is_count(name)) for edge in edges
            )
            if 2 * len(edges) > len(result.folds) and not is_floor:
                notes.append(
                    f"{name} won at the edge of its grid, with its {side} value "
                    f"({format_value(choose(edges))}), in {len(edges)} of "
                    f"{len(result.folds)} folds. Extend the grid that way if you can."
                )
    return notes


def _is_count(name: str) -> bool:
    short = name.rpartition("__")[2]
    return short == "k" or short.startswith(("n_", "max_", "min_")) or short == "degree"


def _strict_edge(profile: Profile, choose: Callable) -> float | None:
    """Return the outermost of three or more numbers, if it beats all the others."""
    if len(profile) < 3 or not all(isinstance(value, Real) for value, _ in profile):
        return None
    edge, score = choose(profile)
    return (
        edge
        if all(score > other for value, other in profile if value != edge)
        else None
    )


def instability_notes(result: NestedCVResult) -> list[str]:
    """Return a note on the parameters of which no value won most folds."""
    wins = count_wins(result)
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
