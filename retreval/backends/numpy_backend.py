"""Moved to `base`."""

from .base import NumpyBackend as NumpyBackend
