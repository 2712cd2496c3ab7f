"""leakage_curve."""

from .curve import leakage_curve

__all__ = ["leakage_curve"]
