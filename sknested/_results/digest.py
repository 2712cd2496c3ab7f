"""The former home of `digest_of`."""

from .data import digest_of

__all__ = ["digest_of"]
