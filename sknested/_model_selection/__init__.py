"""Splitters, the splits of both levels, and the rule that picks a winner."""
