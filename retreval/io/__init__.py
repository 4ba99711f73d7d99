"""Files, one format a module."""

from .loading import load, load_labels
from .saving import save

__all__ = ["load", "load_labels", "save"]
