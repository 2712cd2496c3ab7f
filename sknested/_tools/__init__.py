"""Public functions that fit an estimator again on changed data."""
