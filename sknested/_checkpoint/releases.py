"""Keeping an estimator's key when a release gives it a new argument.

Keys leave out our version and source, so that an upgrade keeps stored work.
"""

from .._utils.introspection import qualified_name
from .._utils.typing import Params

# Arguments that came after 0.1.0. They are left out of a key while at these values.
_ADDED_ARGUMENTS: dict[str, Params] = {
    "sknested.FoldSafePipeline": {"validation": None},
    "sknested.PreprocessedModel": {"validation": None},
    "sknested.NestedSearchCV": {
        "share_folds": False,
        "pool": "auto",
        "families": None,
        "on_leak": "raise",
        "screen": False,
    },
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
