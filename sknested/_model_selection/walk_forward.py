"""Splits that train on earlier times and test on later ones."""

from sklearn.model_selection import BaseCrossValidator


class WalkForwardSplit(BaseCrossValidator):
    """Time-ordered splits of rows whose times are given as ``groups``."""
