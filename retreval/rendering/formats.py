"""The output formats, and how a metric's values are written in them."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..metrics import Metric
from .table import Number, Table

_WRITERS = {"table": Table.text, "csv": Table.csv, "markdown": Table.markdown, "latex": Table.latex}


def write_tables(tables: Iterable[Table], format: str) -> str:
    return "\n\n".join(_WRITERS[format](table) for table in tables)


def write_json(data: dict[str, Any]) -> str:
    return json.dumps(data, indent=2, allow_nan=False)


def plain(value: float) -> float | None:
    """JSON has neither NaN nor infinity."""
    return float(value) if math.isfinite(value) else None


def fixed(value: float, decimals: int, sign: str = "") -> str:
    """Never "-0.00": adding 0.0 to a rounded value clears its sign."""
    return f"{round(float(value), decimals) + 0.0:{sign}.{decimals}f}"


class Style(NamedTuple):
    percent: bool = False
    exact: bool = False  # every digit and bare names, for a program to read
    digits: int | None = None  # after the point

    def factor(self, metric: Metric) -> int:
        return 100 if self.percent and metric.definition.is_fraction else 1

    def label(self, name: str, metric: Metric) -> str:
        return f"{name} (%)" if self.factor(metric) > 1 and not self.exact else name

    def number(self, value: float, metric: Metric, sign: str = "") -> Number:
        factor = self.factor(metric)
        if math.isnan(value):
            return Number("" if self.exact else "n/a")
        if self.exact:
            return Number(repr(float(value) * factor))
        decimals = 2 if factor > 1 or metric.definition.is_rank else 4
        return Number(fixed(value * factor, decimals if self.digits is None else self.digits, sign))
