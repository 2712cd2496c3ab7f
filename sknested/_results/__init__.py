"""The result of a nested search, and how it is built."""
