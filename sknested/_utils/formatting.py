"""Numbers, parameter values and estimators as text, for tables, plots and prose."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from numbers import Integral, Real

import numpy as np
from sklearn.base import BaseEstimator

from .estimators import SCALARS, is_estimator
from .introspection import is_from_sklearn

_MOST_ITEMS = 12
_MOST_UNEVEN_ITEMS = 50
_LONGEST_REPR = 200


def format_number(value: float, digits: int = 3) -> str:
    """Format a score with `digits` decimals, or with as many significant digits."""
    if not np.isfinite(value):
        return "n/a"
    if value == 0 or 0.01 <= abs(value) < 100:
        return f"{value:.{digits}f}"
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
    if is_estimator(value):
        return format_code(value)
    return " ".join(str(getattr(value, "__name__", value)).split())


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


def format_code(value: object, tuned: Collection[str] = (), path: str = "") -> str:
    """Format a value much as it would be typed, at a fraction of the cost of ``repr``.

    An estimator shows the arguments that are not defaults. `path` is the value's
    parameter name, and `tuned` holds the names that a search sets, which are left out.
    Long collections are abridged, and a table is given by its shape.
    """
    if path in tuned:
        return f"<{path}>"
    if isinstance(value, float | np.floating):
        return repr(float(f"{value:.6g}"))
    if isinstance(value, SCALARS):
        plain = value.item() if isinstance(value, np.generic) else value
        return shorten(repr(plain), _LONGEST_REPR)
    if is_estimator(value):
        return _format_estimator(value, tuned, f"{path}__" if path else "")
    if isinstance(value, Mapping):
        if len(value) > _MOST_ITEMS:
            return f"<{len(value)} entries>"
        pairs = (f"{format_code(k)}: {format_code(v)}" for k, v in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, set | frozenset):
        # Sorted, since a set's order differs between processes.
        return _format_sequence(sorted(value, key=repr), tuned, path)
    if isinstance(value, list | tuple) or (
        isinstance(value, np.ndarray) and value.ndim == 1
    ):
        return _format_sequence(value, tuned, path)
    return _format_object(value)


def _format_sequence(
    items: Sequence[object] | np.ndarray, tuned: Collection[str], path: str
) -> str:
    if len(items) > _MOST_ITEMS and isinstance(items[0], SCALARS):
        spacing = _spacing(items)
        if spacing or len(items) > _MOST_UNEVEN_ITEMS:
            first, last = format_code(items[0]), format_code(items[-1])
            return f"[{len(items)} {spacing}values from {first} to {last}]"
    texts = []
    for item in items[:_MOST_UNEVEN_ITEMS]:
        if isinstance(item, tuple) and len(item) > 1 and is_estimator(item[1]):
            # A named step, whose parameters go by its name in place of the list's.
            name = "__".join(filter(None, [path.rpartition("__")[0], str(item[0])]))
            columns = "".join(f" on {format_code(rest)}" for rest in item[2:])
            texts.append(format_code(item[1], tuned, name) + columns)
        else:
            texts.append(format_code(item))
    texts += ["..."] if len(items) > len(texts) else []
    return ("({})" if isinstance(items, tuple) else "[{}]").format(", ".join(texts))


def _spacing(items: Sequence[object] | np.ndarray) -> str:
    """Return the words for numbers with equal steps or equal factors, if they have."""
    if len(items) > 10_000 or not all(
        issubclass(t, Real) for t in set(map(type, items))
    ):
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


def _format_object(value: object) -> str:
    """Format a function, a SciPy distribution, some data or anything else."""
    kind = type(value).__name__
    if hasattr(value, "shape") and not callable(value.shape):
        return f"<{kind} of shape {tuple(value.shape)}>"
    if hasattr(value, "dist") and hasattr(value, "args") and hasattr(value, "kwds"):
        arguments = [format_code(argument) for argument in value.args]
        arguments += [f"{name}={format_code(v)}" for name, v in value.kwds.items()]
        return f"{value.dist.name}({', '.join(arguments)})"
    if isinstance(name := getattr(value, "__name__", None), str):
        return name
    text = repr(value)
    return f"<{kind}>" if " at 0x" in text else shorten(text, _LONGEST_REPR)


def _format_estimator(
    estimator: BaseEstimator, tuned: Collection[str], prefix: str
) -> str:
    kind: type = type(estimator)
    defaults = _defaults(kind)
    if is_from_sklearn(kind) or not hasattr(estimator, "get_params"):
        # get_params reads the signature on every call, which is slow.
        own = getattr(estimator, "__dict__", {})
        settings = {name: own[name] for name in defaults if name in own}
    else:
        settings = estimator.get_params(deep=False)
    arguments = []
    for name, value in settings.items():
        default = defaults.get(name)
        if value is default or prefix + name in tuned:
            continue
        text = format_code(value, tuned, prefix + name)
        if default is inspect.Parameter.empty:
            arguments.append(text)
        elif text != format_code(default):
            arguments.append(f"{name}={text}")
    return f"{kind.__name__}({', '.join(arguments)})"


@lru_cache(maxsize=256)
def _defaults(kind: type) -> dict[str, object]:
    """Return a constructor's defaults, with those of the parents that it calls."""
    defaults: dict[str, object] = {}
    for parent in kind.__mro__[:-1]:
        if "__init__" not in vars(parent):
            continue
        _, *parameters = inspect.signature(vars(parent)["__init__"]).parameters.values()
        named = [
            p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        ]
        defaults |= {p.name: p.default for p in named if p.name not in defaults}
        if len(named) == len(parameters):
            break
    return defaults
