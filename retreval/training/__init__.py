"""Validation batch by batch, as `torchmetrics.Metric` classes. It needs the `training` extra."""

from ..errors import require

require("torchmetrics", "training", "retreval.training")

from ._embedding_metrics import EmbeddingMetrics  # noqa: E402
from ._score_metrics import ScoreMetrics  # noqa: E402

__all__ = ["EmbeddingMetrics", "ScoreMetrics"]
