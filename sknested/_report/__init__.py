"""What can be said of a finished nested search."""

from .compare import compare
from .record import Record, describe_data
from .report import NestedReport

__all__ = ["NestedReport", "Record", "compare", "describe_data"]
