"""Checks that find leaks from test rows into a model."""
