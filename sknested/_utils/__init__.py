"""Helpers that know nothing of nested cross-validation."""
