"""Storing finished work, so that an interrupted search can resume."""

from .checkpoint import Checkpoint
from .codec import is_plain

__all__ = ["Checkpoint", "is_plain"]
