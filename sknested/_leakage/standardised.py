"""Kept until `_search.py` imports from `data_checks`."""

from .data_checks import warn_if_standardised

__all__ = ["warn_if_standardised"]
