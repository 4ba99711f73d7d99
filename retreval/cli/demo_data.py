"""The demo's data, which lives in `demo`."""

from .demo import EPIC_SHAPE, generate

__all__ = ["EPIC_SHAPE", "generate"]
