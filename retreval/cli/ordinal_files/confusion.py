"""How well predicted levels agree with the true ones. Every figure comes from the confusion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ordinal._inputs import level_numbers
from ...rendering.formats import fixed
from ...rendering.table import Table


@dataclass(frozen=True)
class Confusion:
    levels: list[Any]
    confusion: np.ndarray  # rows counted by (true level, predicted level)
    scored_on: str  # "hold-out", "training" or "file"
    notes: Sequence[str] = ()

    def figures(self) -> dict[str, float | None]:
        """Errors are counted in steps from level to level, whatever the labels are."""
        shares = self.confusion / self.confusion.sum()
        steps = np.abs(np.subtract.outer(*[np.arange(len(shares))] * 2))
        squared = float((shares * steps**2).sum())
        by_chance = float(shares.sum(axis=1) @ steps**2 @ shares.sum(axis=0))
        return {
            "MAE": float((shares * steps).sum()),
            "MSE": squared,
            "accuracy": float(shares.trace()),
            # Undefined where truth and prediction are one and the same level throughout.
            "quadratic_kappa": 1 - squared / by_chance if by_chance else None,
        }

    def printed_figures(self) -> dict[str, str]:
        return {
            name: "n/a" if value is None else fixed(value, 4)
            for name, value in self.figures().items()
        }

    def subject(self) -> str:
        kind = "" if self.scored_on == "file" else f" {self.scored_on}"
        count = self.confusion.sum()
        return f"{count:,}{kind} row{'' if count == 1 else 's'}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": 1,
            "scored_on": self.scored_on,
            "rows": int(self.confusion.sum()),
            "metrics": self.figures(),
            "levels": self.levels,
            "confusion": self.confusion.tolist(),
        }

    def text(self) -> str:
        names = list(map(str, self.levels))
        counts = [[name, *map(str, row)] for name, row in zip(names, self.confusion, strict=True)]
        figures = Table(["metric", self.subject()], list(self.printed_figures().items()))
        confusion = Table(["true \\ predicted", *names], counts, self.notes)
        return f"{figures.text()}\n\n{confusion.text()}"


def count_confusion(truth: np.ndarray, predicted: np.ndarray, levels: np.ndarray) -> np.ndarray:
    counts = np.zeros((len(levels), len(levels)), np.int64)
    np.add.at(counts, (level_numbers(truth, levels), level_numbers(predicted, levels)), 1)
    return counts
