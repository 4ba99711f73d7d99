"""These flags are in `output`."""

from .output import OUTPUT, QUERIES

__all__ = ["OUTPUT", "QUERIES"]
