"""Estimators that hold other estimators, and one adapter for each kind."""
