"""Ordinal regression: predict an ordered label from a table of features."""

from ..errors import require as _require

_require("torch", "torch", "Ordinal regression")

from .estimator import OrdinalRegressor  # noqa: E402
from .network import CoralHead, CornHead, NiuHead  # noqa: E402

__all__ = ["CoralHead", "CornHead", "NiuHead", "OrdinalRegressor"]
