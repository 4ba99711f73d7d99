"""Validation batch by batch, as `torchmetrics.Metric` classes. It needs the `training` extra."""

from ..errors import require

require("torchmetrics", "training", "retreval.training")

from .metrics import EmbeddingMetrics, ScoreMetrics  # noqa: E402

__all__ = ["EmbeddingMetrics", "ScoreMetrics"]
