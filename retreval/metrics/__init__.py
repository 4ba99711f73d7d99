"""The metrics: pure functions of a `Ranking`, one family a file."""

from .registry import Metric, parse_metrics

__all__ = ["Metric", "parse_metrics"]
