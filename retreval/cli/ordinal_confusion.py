"""How well predicted levels agree with the true ones. Every figure comes from the confusion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..errors import some
from ..ordinal._features import Feature
from ..ordinal._inputs import level_numbers
from ..results.render import Table, fixed


@dataclass(frozen=True)
class Confusion:
    levels: list[Any]
    confusion: np.ndarray  # rows counted by (true level, predicted level)
    scored_on: str  # "hold-out", "training" or "file"
    notes: Sequence[str] = ()
    features: Mapping[str, Feature] | None = None  # after training, how each column was read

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
        report = {
            "format": 1,
            "scored_on": self.scored_on,
            "rows": int(self.confusion.sum()),
            "metrics": self.figures(),
            "levels": [
                level if isinstance(level, int | float) else str(level) for level in self.levels
            ],
            "confusion": self.confusion.tolist(),
        }
        if self.features is not None:
            report["features"] = {name: asdict(own) for name, own in self.features.items()}
        return report

    def text(self) -> str:
        names = list(map(str, self.levels))
        counts = [[name, *map(str, row)] for name, row in zip(names, self.confusion, strict=True)]
        figures = Table(["metric", self.subject()], list(self.printed_figures().items()))
        confusion = Table(["true \\ predicted", *names], counts, self.notes)
        tables = [figures, confusion]
        if self.features is not None:
            readings = [[name, _reading(own)] for name, own in self.features.items()]
            tables.insert(0, Table(["column", "read as"], readings, labels=2))
        return "\n\n".join(table.text() for table in tables)


def _reading(feature: Feature) -> str:
    names, count = some((name[:20] for name in feature.categories), 4), len(feature.categories)
    kind = {
        "number": "numbers",
        "boolean": "booleans",
        "category": f"{count:,} categor{'ies' if count > 1 else 'y'} ({names})",
        "empty": "empty, and not used",
    }[feature.kind]
    return kind + ", some missing" * feature.has_missing


def count_confusion(truth: np.ndarray, predicted: np.ndarray, levels: np.ndarray) -> np.ndarray:
    counts = np.zeros((len(levels), len(levels)), np.int64)
    np.add.at(counts, (level_numbers(truth, levels), level_numbers(predicted, levels)), 1)
    return counts
