"""Notes on winners that lie at the edge of their grid, or differ between folds."""

from collections.abc import Callable
from numbers import Real

from .._results.result import NestedCVResult
from .._utils.formatting import format_value
from .stability import Profile, count_wins, parameter_profiles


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
