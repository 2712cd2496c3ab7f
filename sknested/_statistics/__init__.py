"""Intervals and tests, as functions of arrays."""
