"""Predictions, and the scorers that turn them into scores."""
