"""Plots of results and comparisons, as matplotlib figures."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .choices import SIDES, Side
from .errors import InputError, require
from .metrics import Metric
from .metrics.curves import Curves
from .results.render import for_plot
from .results.report import Report, describe_test, findings_of
from .results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

__all__ = ["curves", "differences", "groups", "summary"]

# From the Okabe-Ito palette, which colour-blind readers can tell apart.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_COLOURS = dict(zip(SIDES, _PALETTE, strict=False))
_DASHES = ("-", "--", "-.", ":")  # for print, and for curves that coincide
_MOST_GROUPS = 40
_BINS = 40
_LONGEST_NAME = 40


def summary(result: Result) -> Figure:
    """Precision against recall, hit and recall against k, and the spread of per-query values.

    The first two need `evaluate(..., curves=True)`.
    """
    _check("summary", result, Result, "evaluate")
    outcome = result
    outcome.require_per_query()
    curves = {name: found.curves for name, found in outcome.directions.items() if found.curves}
    panels: list[Callable[[Axes], None]] = []
    if curves:
        panels += [partial(_precision_recall, curves), partial(_against_cutoff, curves)]
    # Fractions, ranks and DCG each need an axis of their own.
    scales: dict[tuple[bool, bool], dict[str, Metric]] = {}
    for name, metric in outcome.settings.metrics.items():
        scales.setdefault((metric.definition.is_fraction, metric.definition.is_rank), {})[name] = (
            metric
        )
    panels += [partial(_spread, outcome, metrics) for metrics in scales.values()]
    height = max(3.6, 1.2 + 0.6 * max(map(len, scales.values())))
    figure, grid = _grid(len(panels), width=4.2, height=height)
    for draw, axes in zip(panels, grid, strict=True):
        draw(axes)
    _name_directions(figure, outcome)
    if not curves:
        _footnote(figure, "For precision, hit and recall curves, evaluate with curves=True.")
    return figure


def differences(report: Report) -> Figure:
    """Each pair's difference with its 95% interval, one panel a metric."""
    _check("differences", report, Report, "compare")
    findings = findings_of(report)
    metrics, directions = findings.metrics, findings.sides
    pairs = next(iter(findings.contests.values())).differences
    systems = [_shortened(name) for name in findings.systems]
    labels = [f"{systems[new]} − {systems[old]}" for new, old in pairs]
    height = 1.3 + 0.25 * (len(directions) + 1) * len(pairs)
    margin = 0.08 * max(map(len, labels))
    figure, grid = _grid(len(metrics), width=3.6, height=height, margin=margin, sharey=True)
    for (name, metric), axes in zip(metrics.items(), grid, strict=True):
        for place, direction in enumerate(directions):
            shift, colour = 0.25 * (place - (len(directions) - 1) / 2), _COLOURS[direction]
            for row, found in enumerate(findings.contests[metric, direction].differences.values()):
                axes.plot(found.interval, [row + shift] * 2, color=colour, linewidth=2)
                fill = colour if found.significant else "white"
                axes.plot(found.mean, row + shift, "o", color=colour, markerfacecolor=fill)
        axes.axvline(0, color="0.3", linewidth=1, zorder=1)
        axes.locator_params(axis="x", nbins=4)
        axes.grid(False, axis="y")
        better = "lower" if metric.definition.is_rank else "higher"
        axes.set(title=for_plot(name), xlabel=f"difference ({better} is better)")
    grid[0].set_yticks(range(len(labels)), list(map(for_plot, labels)))
    grid[0].set_ylim(len(labels) - 0.5, -0.5)
    _name_directions(figure, findings.first)
    test = for_plot(describe_test(findings))
    _footnote(figure, f"Lines: 95% bootstrap intervals.\nFilled: significant ({test}).")
    return figure


def curves(results: Mapping[str, Result]) -> Figure:
    """The systems' precision against recall, and hit against k. They need `curves=True`."""
    if not isinstance(results, Mapping) or isinstance(results, Result) or not results:
        raise InputError('plots.curves takes a dict, such as {"ours": result, "baseline": old}.')
    systems: dict[str, dict[Side, Curves]] = {}
    for name, result in results.items():
        _check("curves", result, Result, "evaluate")
        systems[name] = {side: of.curves for side, of in result.directions.items() if of.curves}
        if not systems[name]:
            raise InputError(
                f"{name!r} has no curves. Evaluate it with curves=True, and keep it whole."
            )
    sides = [side for side in SIDES if any(side in own for own in systems.values())]
    figure, grid = _grid(2 * len(sides), width=4.2, height=3.4)
    lines = {}
    for side, left, right in zip(sides, grid[::2], grid[1::2], strict=True):
        for at, (name, own) in enumerate(systems.items()):
            if side in own:
                style: dict[str, Any] = {
                    "color": _PALETTE[at % len(_PALETTE)],
                    "linestyle": _DASHES[at % len(_DASHES)],
                }
                (lines[name],) = left.plot(own[side].recall_levels, own[side].precision, **style)
                right.plot(own[side].cutoffs, own[side].hit, **style)
        which = f", {side} as queries" * (sides != ["rows"])
        left.set(
            title=f"Precision against recall{which}",
            xlabel="recall",
            ylabel="precision",
            xlim=(0, 1),
            ylim=(0, 1.02),
        )
        right.set(title=f"Hit in the top k{which}", xlabel="k", ylabel="hit@k", ylim=(0, 1.02))
        _count_axis(right)
    # A leading space, since a legend drops a label that starts with "_".
    labels = [" " + for_plot(_shortened(str(name))) for name in lines]
    figure.legend(
        list(lines.values()),
        labels,
        loc="outside upper center",
        ncols=min(len(lines), 3),
        frameon=False,
    )
    return figure


def groups(table: DataFrame) -> Figure:
    """What `result.by` returns: each group's figure and 95% interval, one panel a metric."""
    columns = list(getattr(table, "columns", ()))
    names = [name for name in columns if f"{name} low" in columns and f"{name} high" in columns]
    if "queries" not in columns or not names or not len(table):
        raise InputError(
            f"plots.groups got a {type(table).__name__}, but takes what result.by returns."
        )
    shown = table[table["queries"].rank(method="first", ascending=False) <= _MOST_GROUPS]
    labels = [f"{_shortened(str(label))} ({count:,})" for label, count in shown["queries"].items()]
    height, margin, rows = (
        1.2 + 0.22 * len(shown),
        0.08 * max(map(len, labels)),
        np.arange(len(shown)),
    )
    figure, grid = _grid(len(names), width=3.6, height=height, margin=margin, sharey=True)
    for name, axes in zip(names, grid, strict=True):
        axes.hlines(
            rows, shown[f"{name} low"], shown[f"{name} high"], color=_PALETTE[0], linewidth=2
        )
        axes.plot(shown[name], rows, "o", color=_PALETTE[0])
        axes.axvline(table[name].mean(), color="0.3", linewidth=1, linestyle="--", zorder=1)
        axes.grid(False, axis="y")
        axes.set(title=for_plot(name))
    grid[0].set_yticks(rows, list(map(for_plot, labels)))
    grid[0].set_ylim(len(labels) - 0.5, -0.5)
    which = (
        f"The {len(shown)} largest of {len(table):,} groups"
        if len(shown) < len(table)
        else "Groups"
    )
    _footnote(
        figure,
        f"{which}, with their queries in brackets.\nLines: 95% bootstrap intervals. Dashed: the "
        "mean over all groups.",
    )
    return figure


def _precision_recall(curves: dict[Side, Curves], axes: Axes) -> None:
    for direction, found in curves.items():
        # The two often coincide, so the one underneath is wider.
        width = 3 if direction == "rows" and len(curves) > 1 else 1.5
        axes.plot(found.recall_levels, found.precision, color=_COLOURS[direction], linewidth=width)
    axes.set(title="Precision against recall", xlabel="recall", ylabel="precision")
    axes.set(xlim=(0, 1), ylim=(0, 1.02))


def _against_cutoff(curves: dict[Side, Curves], axes: Axes) -> None:
    for label, style, field in (("hit@k", "-", "hit"), ("recall@k", "--", "recall")):
        for direction, found in curves.items():
            axes.plot(found.cutoffs, getattr(found, field), style, color=_COLOURS[direction])
        axes.plot([], [], style, color="0.3", label=label)
    axes.legend(frameon=False)
    axes.set(title="Hit and recall in the top k", xlabel="k", ylim=(0, 1.02))
    _count_axis(axes)


def _spread(outcome: Result, metrics: dict[str, Metric], axes: Axes) -> None:
    """A histogram a metric: the first direction above its line, and the second below."""
    values = {
        (name, direction): found.per_query[metric][~np.isnan(found.per_query[metric])]
        for name, metric in metrics.items()
        for direction, found in outcome.directions.items()
    }
    kind = next(iter(metrics.values()))
    edges = _bin_edges(kind, max(found.max() for found in values.values()))
    for row, name in enumerate(metrics):
        shares = {
            direction: np.histogram(values[name, direction], edges)[0]
            / len(values[name, direction])
            for direction in outcome.directions
        }
        tallest = max(share.max() for share in shares.values())
        reaches = (-0.45, 0.45) if len(shares) > 1 else (-0.8,)
        base = row if len(shares) > 1 else row + 0.4
        for (direction, share), reach in zip(shares.items(), reaches, strict=True):
            outline, colour = base + reach * share / tallest, _COLOURS[direction]
            axes.stairs(outline, edges, baseline=base, fill=True, color=colour, alpha=0.7)
            figure = outcome.directions[direction].figures[metrics[name]]
            axes.plot([figure, figure], [base, base + reach], color="black", linewidth=1.2)
    axes.set_yticks(range(len(metrics)), list(map(for_plot, metrics)))
    axes.grid(False, axis="y")
    quantity = "rank" if kind.definition.is_rank else "value"
    axes.set(title="Spread over queries", xlabel=f"{quantity} (line: the reported figure)")
    axes.set_ylim(len(metrics) - 0.5, -0.5)
    if kind.definition.is_rank:
        _count_axis(axes)


def _bin_edges(metric: Metric, largest: float) -> np.ndarray:
    if metric.definition.is_rank:
        # Between whole numbers, or the low bins would be empty by turns.
        return np.unique(np.geomspace(1, math.ceil(largest) + 1, _BINS).round()) - 0.5
    return np.linspace(0, max(1, largest), _BINS + 1)


def _count_axis(axes: Axes) -> None:
    from matplotlib.ticker import EngFormatter

    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    few = axes.get_xlim()[1] < 10
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if few and x > 1 else "")


def _check(function: str, value: object, kind: type, source: str) -> None:
    if not isinstance(value, kind):
        raise InputError(
            f"plots.{function} got a {type(value).__name__}, but takes what retreval.{source} "
            "returns."
        )


def _grid(
    count: int, width: float, height: float, margin: float = 0, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure that pyplot does not hold, so it needs no display and is freed like any object."""
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    size = (margin + max(width * columns, 5), height * rows + 0.5)
    figure = require("matplotlib.figure", "plot", "A plot").Figure(size, layout="constrained")
    # Without pyplot, a notebook would not know how to show it.
    figure._repr_png_ = partial(_png, figure)
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axes in grid[count:]:
        axes.remove()
    for axes in grid[:count]:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.9")
        axes.set_axisbelow(True)
    return figure, grid[:count]


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _name_directions(figure: Figure, outcome: Result) -> None:
    from matplotlib.patches import Patch

    keys = [Patch(color=_COLOURS[name], label=f"{name} as queries") for name in outcome.directions]
    figure.legend(handles=keys, loc="outside upper center", ncols=2, frameon=False)


def _footnote(figure: Figure, text: str) -> None:
    figure.supxlabel(text, fontsize="small", color="0.3", wrap=True)


def _shortened(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"
