"""How keys follow the releases of sknested.

Keys leave out our version and source, so that an upgrade keeps stored work. A release
that adds an argument or corrects a stored value adds a line to a table here.
"""

from collections.abc import Callable
from numbers import Integral
from typing import NamedTuple

from sklearn.base import BaseEstimator

from .._model_selection.indices import Split
from .._utils.estimators import last_step, listed_values, parameter_spaces
from .._utils.introspection import qualified_name
from .._utils.typing import Params

# Arguments that came after 0.1.0. They are left out of a key while at these values.
_ADDED_ARGUMENTS: dict[str, Params] = {
    "sknested.FoldSafePipeline": {"validation": None},
    "sknested.PreprocessedModel": {"validation": None},
    "sknested.NestedSearchCV": {"share_folds": False, "pool": "auto", "families": None},
}


def without_added_defaults(kind: type, state: Params) -> Params:
    """Return an object's attributes as a release without the later arguments had."""
    for base in kind.__mro__:
        if added := _ADDED_ARGUMENTS.get(qualified_name(base)):
            return {
                name: value
                for name, value in state.items()
                if not (name in added and _is_same(value, added[name]))
            }
    return state


def _is_same(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


class Entry(NamedTuple):
    """A stored result: scores from shared or independent fits, or an outer fold."""

    kind: bytes  # b"shared", b"plain" or b"fold"
    estimator: BaseEstimator
    split: Split


def _is_boosting_on_one_row(entry: Entry) -> bool:
    """``staged_predict`` returned a scalar for one row of two classes."""
    return (
        entry.kind == b"shared"
        and entry.split.test.size == 1
        and qualified_name(type(last_step(entry.estimator)))
        == "sklearn.GradientBoostingClassifier"
    )


def _ranks_fractions_with_counts(entry: Entry) -> bool:
    """``one_standard_error`` took a fraction, such as 1.0, for a count."""
    rule = getattr(entry.estimator, "refit", None)
    is_our_rule = qualified_name(type(rule)) == "sknested.OneStandardError"
    if not (entry.kind == b"fold" and is_our_rule):
        return False
    for name, _ in vars(rule)["simpler"]:
        axes = [space.get(name) for space in parameter_spaces(entry.estimator)]
        values = [value for axis in axes for value in listed_values(axis)]
        has_fraction = any(isinstance(v, float) and 0 < v <= 1 for v in values)
        if has_fraction and any(isinstance(v, Integral) for v in values):
            return True
    return False


# Results that an earlier release may have stored wrongly. The name joins their keys,
# so that only they are computed again.
_CORRECTIONS: dict[bytes, Callable[[Entry], bool]] = {
    b"boosting on one row": _is_boosting_on_one_row,
    b"fractions and counts": _ranks_fractions_with_counts,
}


def corrections_of(entry: Entry) -> list[bytes]:
    """Return the names of the corrections that concern a stored result."""
    return [name for name, applies in _CORRECTIONS.items() if applies(entry)]
