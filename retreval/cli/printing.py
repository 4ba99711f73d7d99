"""`tell` is in `output`."""

from .output import tell

__all__ = ["tell"]
