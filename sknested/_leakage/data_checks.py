"""The names under which the pipeline still imports the check of validation sets."""

from typing import Any

from .checker import LeakChecker
from .validation_sets import map_tables as map_tables


def warn_if_not_transformed(pipeline: Any, *arguments: Any) -> None:
    """Check a pipeline's validation sets under its own policy."""
    names = pipeline.trusted
    trusted = frozenset([names] if isinstance(names, str) else names)
    LeakChecker(pipeline.on_leak, trusted).check_validation_sets(pipeline, *arguments)
