"""The metrics: pure functions of a `Ranking`, one family a file."""

from .names import parse_metrics
from .registry import Metric

__all__ = ["Metric", "parse_metrics"]
