"""Levels that are intervals, as `pandas.cut` makes them, or their text: "(5, 25]"."""

from __future__ import annotations

import math
import re
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

_EDGE = r"\s*([-+]?(?:inf|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))\s*"
INTERVAL = re.compile(rf"([(\[]){_EDGE},{_EDGE}([)\]])", re.IGNORECASE)


def edges_of(level: Any) -> tuple[float, float, str] | None:
    """Equal for the same interval however it is spelt, and in the order of the intervals."""
    match = INTERVAL.fullmatch(str(level))
    return match and (float(match[2]), float(match[3]), match[1] + match[4])


def stored(level: Any) -> Any:
    """As JSON holds it, where an infinite edge is null. Any other level stays as it is."""
    if isinstance(level, pd.Interval) and isinstance(level.left, Real):
        left, right = (
            np.asarray(edge).item() if math.isfinite(edge) else None
            for edge in (level.left, level.right)
        )
        return {"left": left, "right": right, "closed": level.closed}
    return level.item() if isinstance(level, np.generic) else level


def restored(level: Any) -> Any:
    if not isinstance(level, dict):
        return level
    left, right = level["left"], level["right"]
    return pd.Interval(
        -math.inf if left is None else left, math.inf if right is None else right, level["closed"]
    )
