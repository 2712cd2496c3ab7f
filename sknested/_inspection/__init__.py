"""The report: figures computed from a stored result."""
