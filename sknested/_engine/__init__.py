"""The engine: splits and candidates in, fitted searches and outer scores out."""

from .design import Design, Settings
from .folds import FoldResult
from .nested import Outcome, fit_search, run_searches
from .notes import Notes
from .progress import Progress
from .workers import Workers

__all__ = [
    "Design",
    "FoldResult",
    "Notes",
    "Outcome",
    "Progress",
    "Settings",
    "Workers",
    "fit_search",
    "run_searches",
]
