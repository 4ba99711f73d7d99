"""A report as a picture: the confusion, and how far off the predictions are."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..results.render import for_plot
from .ordinal_confusion import Confusion
from .output import write_plot

_MOST_LABELS = 12
_LONGEST_LABEL = 20


def save_plot(report: Confusion, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(5, 4))
    _draw_confusion(left, report)
    _draw_errors(right, report.confusion)
    figures = (f"{name} {value}" for name, value in report.printed_figures().items())
    figure.suptitle(f"{report.subject()}:  {',  '.join(figures)}".replace("_", " "))
    write_plot(figure, path)


def _draw_confusion(axes: Any, report: Confusion) -> None:
    counts = report.confusion
    # Shading by row keeps the rare levels visible.
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.figure.colorbar(image, ax=axes, label="share of the true level's rows")
    ticks = range(0, len(counts), math.ceil(len(counts) / _MOST_LABELS))
    names = [_shortened(str(report.levels[tick])) for tick in ticks]
    slant = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 30 else {}
    axes.set_xticks(ticks, names, **slant)
    axes.set_yticks(ticks, names)
    axes.set(xlabel="predicted level", ylabel="true level")
    if len(counts) <= _MOST_LABELS:
        for (true, predicted), count in np.ndenumerate(counts):
            colour = "white" if shares[true, predicted] > 0.6 else "black"
            axes.text(predicted, true, count or "", ha="center", va="center", color=colour, size=9)


def _draw_errors(axes: Any, counts: np.ndarray) -> None:
    true, predicted = np.nonzero(counts)
    widest = max(np.abs(predicted - true).max(), 1)
    errors = range(-widest, widest + 1)
    axes.bar(errors, [counts.trace(error) for error in errors])
    axes.locator_params(integer=True)
    axes.set(xlabel="predicted − true, in levels", ylabel="rows")
    axes.spines[["top", "right"]].set_visible(False)


def _shortened(name: str) -> str:
    return for_plot(name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…")
