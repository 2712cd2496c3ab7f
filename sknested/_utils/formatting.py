"""Numbers and names, shortened for tables and plots."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def format_number(value: float, digits: int = 3) -> str:
    """Format a score with `digits` decimals, or as many that matter."""
    if not np.isfinite(value):
        return "n/a"
    if value == 0 or 0.01 <= abs(value) < 100:
        return f"{value:.{digits}f}"
    return (
        f"{value:.{digits - 3}f}" if 100 <= abs(value) < 1e7 else f"{value:.{digits}g}"
    )


def format_difference(difference: float, score: float) -> str:
    """Format a difference of scores, as exact as `format_number` shows the score."""
    return f"{difference:+.3f}" if 0.01 <= abs(score) < 100 else f"{difference:+.3g}"


def format_value(value: Any) -> str:
    """Format a parameter value on one line."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:.4g}"
    return " ".join(str(getattr(value, "__name__", value)).split())


def shorten(text: Any, width: int) -> str:
    """Cut the middle out of a long name, whose two ends say most."""
    text = " ".join(str(text).split())
    if len(text) <= width:
        return text
    head = (width - 3) // 2
    return f"{text[:head]}...{text[len(text) - (width - 3 - head) :]}"
