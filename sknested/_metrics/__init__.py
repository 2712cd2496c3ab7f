"""Scorers, and lean versions of the common metrics."""

from .scales import Scale, scale_of
from .scorers import Metric, Scoring, StoredResponse
from .truth import Truth

__all__ = ["Metric", "Scale", "Scoring", "StoredResponse", "Truth", "scale_of"]
