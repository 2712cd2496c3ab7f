"""Shared fits: one computation that serves several candidates of one estimator."""
