"""Leak detectors, one per file."""

from .caller import warn_if_late_pipeline_step
from .guard import Guard
from .seen_rows import SeenRows
from .standardised import warn_if_standardised
from .validation_sets import warn_if_validating_on_training_rows

__all__ = [
    "Guard",
    "SeenRows",
    "warn_if_late_pipeline_step",
    "warn_if_standardised",
    "warn_if_validating_on_training_rows",
]
