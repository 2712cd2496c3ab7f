"""Statistics on arrays of fold scores."""

from .comparison import holm, paired_comparison
from .design import FoldLayout, effective_rows
from .intervals import Interval, UndefinedError, auto_interval, corrected_t_interval
from .stability import nogueira_index

__all__ = [
    "FoldLayout",
    "Interval",
    "UndefinedError",
    "auto_interval",
    "corrected_t_interval",
    "effective_rows",
    "holm",
    "nogueira_index",
    "paired_comparison",
]
