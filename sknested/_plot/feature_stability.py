from .selection import FeatureStabilityDisplay  # noqa: F401
