"""Plots of results, comparisons and rankings, as matplotlib figures.

Each function makes a figure of its own, or draws into your `figure`, or into `ax`: one axes for
each panel.
"""

from __future__ import annotations

import io
import math
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .backends.arrays import to_numpy
from .choices import SIDES, Side
from .errors import InputError, require
from .metrics import Metric, parse_metrics
from .metrics.ranks import Curves
from .results.pairs import PairResult
from .results.render import direction_names, for_plot
from .results.report import Report
from .results.result import Result

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure
    from pandas import DataFrame

    AxesLike: TypeAlias = Axes | Sequence[Axes] | np.ndarray | None
    FigureLike: TypeAlias = Figure | SubFigure | None

__all__ = ["curves", "differences", "groups", "ranking", "roc", "summary"]

# From the Okabe-Ito palette, which colour-blind readers can tell apart.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_COLOURS = dict(zip(SIDES, _PALETTE, strict=False))
_DASHES = ("-", "--", "-.", ":")  # for print, and for curves that coincide
_MOST_GROUPS = 40
_BINS = 40
_STEPS_A_PANEL = 2000
_LONGEST_NAME = 40
_RELEVANT, _NOT_RELEVANT = _PALETTE[2], _PALETTE[1]
_MOST_PICTURES = 400
_PICTURE_PIXELS = 256
_DIFFERENCE_COLUMNS = {"group", "metric", "system", "baseline", "difference", "low", "high"}


def summary(
    result: Result,
    names: Sequence[str] | None = None,
    *,
    ax: AxesLike = None,
    figure: FigureLike = None,
) -> Figure:
    """Draw precision against recall, hit and recall against k, and the spread over the queries.

    Args:
        result: What `evaluate` returns. The first two panels need `curves=True`.
        names: What the two directions are called, such as ("V→T", "T→V").
        ax, figure: Your axes, one for each panel, or your figure. None makes a new figure.

    >>> import retreval
    >>> result = retreval.evaluate([[3, 2, 1]], [[0, 1, 1]], "mAP", curves=True)
    >>> [axes.get_title() for axes in retreval.plots.summary(result).axes]
    ['Precision against recall', 'Hit and recall in the top k', 'Spread over queries']
    """
    _check("summary", result, Result, "evaluate")
    result.require_per_query()
    labels = _direction_labels(names)
    panels: list[Callable[[Axes], None]] = []
    if lines := _curves_by_side(result):
        panels += [partial(_precision_recall, lines), partial(_against_cutoff, lines)]
    # Fractions, ranks and DCG each need an axis of their own.
    scales: dict[tuple[bool, bool], dict[str, Metric]] = {}
    for name, metric in result.settings.metrics.items():
        scale = metric.definition.is_fraction, metric.definition.is_rank
        scales.setdefault(scale, {})[name] = metric
    panels += [partial(_spread, result, metrics) for metrics in scales.values()]

    height = max(3.6, 1.2 + 0.6 * max(map(len, scales.values())))
    canvas = _Canvas(len(panels), ax, figure, width=4.2, height=height)
    for draw, axes in zip(panels, canvas.panels, strict=True):
        draw(axes)
    canvas.colour_key({labels[side]: _COLOURS[side] for side in result.directions})
    if not lines:
        canvas.footnote("For precision, hit and recall curves, evaluate with curves=True.")
    return canvas.figure


def differences(
    report: Report,
    names: Sequence[str] | None = None,
    *,
    ax: AxesLike = None,
    figure: FigureLike = None,
) -> Figure:
    """Draw each pair's difference with its 95% interval, in a panel for each metric.

    Args:
        report: What `compare` returns.
        names: What the two directions are called. None takes the report's.
        ax, figure: Your axes, one for each panel, or your figure. None makes a new figure.

    >>> import retreval
    >>> old = retreval.evaluate([[1, 2], [2, 1]], [[1, 0], [1, 0]], "MRR")
    >>> new = retreval.evaluate([[2, 1], [2, 1]], [[1, 0], [1, 0]], "MRR")
    >>> figure = retreval.plots.differences(retreval.compare({"old": old, "new": new}))
    >>> figure.axes[0].get_title()
    'MRR'
    """
    _check("differences", report, Report, "compare")
    labels = _direction_labels(report.names if names is None else names)
    metrics, sides = report.metrics, report.sides
    pairs = [_pair_label(report.systems[new], report.systems[old]) for new, old in report.pairs]
    height = 1.3 + 0.25 * (len(sides) + 1) * len(pairs)
    canvas = _Canvas(len(metrics), ax, figure, width=3.6, height=height, row_labels=pairs)
    for (name, metric), axes in zip(metrics.items(), canvas.panels, strict=True):
        for place, side in enumerate(sides):
            shift = 0.25 * (place - (len(sides) - 1) / 2)
            colour = _COLOURS[side]
            for row, difference in enumerate(report.comparisons[metric, side].differences.values()):
                axes.plot(difference.interval, [row + shift] * 2, color=colour, linewidth=2)
                fill = colour if difference.significant else "white"
                axes.plot(difference.mean, row + shift, "o", color=colour, markerfacecolor=fill)
        _difference_axis(axes, name, metric)
    canvas.colour_key({labels[side]: _COLOURS[side] for side in sides})
    test = for_plot(report.describe_test())
    canvas.footnote(f"Lines: 95% bootstrap intervals.\nFilled: significant ({test}).")
    return canvas.figure


def curves(
    results: Mapping[str, Result],
    names: Sequence[str] | None = None,
    *,
    ax: AxesLike = None,
    figure: FigureLike = None,
) -> Figure:
    """Draw several systems' precision against recall, and hit against k, for each direction.

    Args:
        results: Each system's name, and what `evaluate(..., curves=True)` returned for it.
        names: What the two directions are called, such as ("V→T", "T→V").
        ax, figure: Your axes, two for each direction, or your figure. None makes a new figure.

    >>> import retreval
    >>> result = retreval.evaluate([[3, 2, 1]], [[0, 1, 1]], "mAP", curves=True)
    >>> [axes.get_title() for axes in retreval.plots.curves({"ours": result}).axes]
    ['Precision against recall', 'Hit in the top k']
    """
    if not isinstance(results, Mapping) or isinstance(results, Result) or not results:
        raise InputError('plots.curves takes a dict, such as {"ours": result, "baseline": old}.')
    labels = _direction_labels(names)
    systems: dict[str, dict[Side, Curves]] = {}
    for name, result in results.items():
        _check("curves", result, Result, "evaluate")
        systems[name] = _curves_by_side(result)
        if not systems[name]:
            raise InputError(
                f"{name!r} has no curves. Evaluate it with curves=True, and keep it whole."
            )
    sides = [side for side in SIDES if any(side in held for held in systems.values())]

    canvas = _Canvas(2 * len(sides), ax, figure, width=4.2, height=3.4)
    lines = {}
    for side, left, right in zip(sides, canvas.panels[::2], canvas.panels[1::2], strict=True):
        for at, (name, held) in enumerate(systems.items()):
            if side in held:
                style: dict[str, Any] = {
                    "color": _PALETTE[at % len(_PALETTE)],
                    "linestyle": _DASHES[at % len(_DASHES)],
                }
                (lines[name],) = left.plot(held[side].recall_levels, held[side].precision, **style)
                right.plot(held[side].cutoffs, held[side].hit, **style)
        which = "" if sides == ["rows"] and names is None else for_plot(f", {labels[side]}")
        left.set(title=f"Precision against recall{which}", xlabel="recall", ylabel="precision")
        left.set(xlim=(0, 1), ylim=(0, 1.02))
        right.set(title=f"Hit in the top k{which}", xlabel="k", ylabel="hit@k", ylim=(0, 1.02))
        _count_axis(right)
    canvas.legend(list(lines.values()), [_shortened(name) for name in lines])
    return canvas.figure


def roc(
    results: PairResult | Mapping[str, PairResult],
    *,
    ax: AxesLike = None,
    figure: FigureLike = None,
) -> Figure:
    """Draw TAR against FAR, with FAR on a log axis, and precision against recall.

    Args:
        results: What `evaluate_pairs` returned, or a dict of such results by name. A run has no
            FAR, so with only runs there is only the second panel.
        ax, figure: Your axes, one for each panel, or your figure. None makes a new figure.

    >>> import retreval
    >>> result = retreval.evaluate_pairs([0.9, 0.7, 0.6, 0.2], [1, 0, 1, 0])
    >>> [axes.get_title() for axes in retreval.plots.roc({"ours": result}).axes]
    ['TAR against FAR', 'Precision against recall']
    """
    named = {"": results} if isinstance(results, PairResult) else results
    if not isinstance(named, Mapping) or isinstance(named, Result) or not named:
        raise InputError(
            "plots.roc takes what retreval.evaluate_pairs returns, or a dict of those."
        )
    for result in named.values():
        _check("roc", result, PairResult, "evaluate_pairs")
    systems = {name: result.whole_counts() for name, result in named.items()}
    most_others = max(counts.others or 0 for counts in systems.values())

    canvas = _Canvas(2 if most_others else 1, ax, figure, width=4.2, height=3.4)
    lines = {}
    for at, (name, counts) in enumerate(systems.items()):
        style: dict[str, Any] = {
            "color": _PALETTE[at % len(_PALETTE)],
            "linestyle": _DASHES[at % len(_DASHES)],
        }
        if counts.others:
            far, tar = counts.corners()
            far = np.maximum(far, 0.1 / most_others)  # a log axis has no place for 0
            kept = _visible_points(np.log10(far) / math.log10(10 * most_others) + tar)
            canvas.panels[0].plot(far[kept], tar[kept], **style)
        recall = np.append(0, counts.tar)
        precision = np.append(counts.precision[:1] if recall.size > 1 else 0, counts.precision)
        kept = _visible_points(recall + np.abs(np.diff(precision, prepend=0)).cumsum())
        (lines[name],) = canvas.panels[-1].plot(
            recall[kept], precision[kept], drawstyle="steps-pre", **style
        )
    if most_others:
        canvas.panels[0].set(title="TAR against FAR", xscale="log", ylim=(0, 1.02))
        canvas.panels[0].set(xlabel="false accept rate", ylabel="true accept rate")
        canvas.panels[0].set_xlim(min(1 / most_others, 0.1), 1)
    canvas.panels[-1].set(title="Precision against recall", xlabel="recall", ylabel="precision")
    canvas.panels[-1].set(xlim=(0, 1), ylim=(0, 1.02))
    if not isinstance(results, PairResult):
        canvas.legend(list(lines.values()), [_shortened(name) for name in lines])
    return canvas.figure


def _visible_points(distance: np.ndarray) -> np.ndarray:
    """Return a mask of the points that a picture can tell apart, given their way along a curve."""
    moves = np.diff(np.floor(distance * _STEPS_A_PANEL)) != 0
    return np.append(True, moves) | np.append(moves, True)


def groups(table: DataFrame, *, ax: AxesLike = None, figure: FigureLike = None) -> Figure:
    """Draw each group's value, or its paired difference, with its 95% interval.

    There is a panel for each metric. Of more than 40 groups, the 40 largest are drawn.

    Args:
        table: What `result.by` or `report.by` returns, or some of its rows.
        ax, figure: Your axes, one for each panel, or your figure. None makes a new figure.

    >>> import retreval
    >>> result = retreval.evaluate([[2, 1]] * 3, [[1, 0], [1, 0], [0, 1]], "MRR")
    >>> figure = retreval.plots.groups(result.by(["cut", "cut", "wash"]))
    >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
    ['cut (2)', 'wash (1)']
    """
    columns = list(getattr(table, "columns", ()))
    if "queries" in columns and len(table):
        if _DIFFERENCE_COLUMNS.issubset(columns):
            return _group_differences(table, ax, figure)
        if names := [name for name in columns if {f"{name} low", f"{name} high"} <= {*columns}]:
            return _group_values(table, names, ax, figure)
    raise InputError(
        f"plots.groups got a {type(table).__name__}, but takes what result.by or report.by returns."
    )


def _group_values(table: DataFrame, names: list[str], ax: AxesLike, figure: FigureLike) -> Figure:
    shown = table[table["queries"].rank(method="first", ascending=False) <= _MOST_GROUPS]
    labels = [f"{_shortened(label)} ({count:,})" for label, count in shown["queries"].items()]
    height = 1.2 + 0.22 * len(shown)
    canvas = _Canvas(len(names), ax, figure, width=3.6, height=height, row_labels=labels)
    rows, colour = np.arange(len(shown)), _PALETTE[0]
    for name, axes in zip(names, canvas.panels, strict=True):
        axes.hlines(rows, shown[f"{name} low"], shown[f"{name} high"], color=colour, linewidth=2)
        axes.plot(shown[name], rows, "o", color=colour)
        axes.axvline(table[name].mean(), color="0.3", linewidth=1, linestyle="--", zorder=1)
        axes.set(title=for_plot(name))
    canvas.footnote(f"{_describe_groups(len(shown), len(table))} Dashed: the mean over all groups.")
    return canvas.figure


def _group_differences(table: DataFrame, ax: AxesLike, figure: FigureLike) -> Figure:
    """Draw the groups in the order of the first pair's loss on the first metric."""
    sizes = table.groupby("group", sort=False)["queries"].max()
    names = list(table["metric"].unique())
    metrics = [next(iter(parse_metrics([name]).values())) for name in names]
    pairs = list(dict.fromkeys(zip(table["system"], table["baseline"], strict=True)))

    def rows_of(name: str, pair: tuple[str, str]) -> DataFrame:
        is_pair = (table["system"] == pair[0]) & (table["baseline"] == pair[1])
        return table[is_pair & (table["metric"] == name)].set_index("group")

    first = rows_of(names[0], pairs[0])["difference"].reindex(sizes.nlargest(_MOST_GROUPS).index)
    order = first.sort_values(ascending=not metrics[0].definition.is_rank, kind="stable").index
    labels = [f"{_shortened(label)} ({sizes[label]:,})" for label in order]
    height = 1.5 + (0.1 + 0.12 * len(pairs)) * len(order)
    canvas = _Canvas(len(names), ax, figure, width=3.6, height=height, row_labels=labels)
    colours = [_PALETTE[at % len(_PALETTE)] for at in range(len(pairs))]
    for name, metric, axes in zip(names, metrics, canvas.panels, strict=True):
        for place, (pair, colour) in enumerate(zip(pairs, colours, strict=True)):
            shown = rows_of(name, pair).reindex(order)
            rows = np.arange(len(order)) + 0.6 * (place - (len(pairs) - 1) / 2) / len(pairs)
            axes.hlines(rows, shown["low"], shown["high"], color=colour, linewidth=2)
            axes.plot(shown["difference"], rows, "o", color=colour, markersize=5)
        _difference_axis(axes, name, metric)
    canvas.colour_key({_pair_label(*pair): c for pair, c in zip(pairs, colours, strict=True)})
    canvas.footnote(_describe_groups(len(order), len(sizes)))
    return canvas.figure


def _describe_groups(shown: int, total: int) -> str:
    which = f"The {shown} largest of {total:,} groups" if shown < total else "Groups"
    return f"{which}, with their queries in brackets.\nLines: 95% bootstrap intervals."


def ranking(
    explained: DataFrame, images: object, *, ax: AxesLike = None, figure: FigureLike = None
) -> Figure:
    """Draw a query and its items as pictures, framed by relevance, in a row for each system.

    Args:
        explained: What `explain` returns, for one system or side by side.
        images: The items' pictures: a dict or Series by id, a list or array by position, or a
            function of the id or position. A tuple `(query_images, item_images)` gives the query's
            too, and either may be None. A picture is a path, a PIL image, or an array or tensor.
        ax, figure: Your figure, or your axes: one for the query and one for each row of
            `explained`, for each system. None makes a new figure.

    >>> import numpy as np, retreval
    >>> explained = retreval.explain([[0.2, 0.9, 0.5]], [[0, 1, 0]], 0, k=2)
    >>> figure = retreval.plots.ranking(explained, np.zeros((3, 8, 8)))
    >>> [axes.get_title() for axes in figure.axes]
    ['query', 'rank 1', 'rank 2']
    """
    systems = _explained_systems(explained)
    if isinstance(images, tuple) and len(images) == 2:
        query_images, item_images = images
    else:
        query_images, item_images = images if explained.attrs.get("one_set") else None, images
    query = explained.attrs.get("query")
    query_picture = None if query is None else _picture(query_images, query)
    columns = 1 + len(explained)
    if (count := columns * len(systems)) > _MOST_PICTURES:
        raise InputError(
            f"That is {count:,} pictures, but at most {_MOST_PICTURES} are drawn. Explain with a "
            "smaller k."
        )

    canvas = _Canvas(count, ax, figure, width=1.25, height=1.9, columns=columns)
    for axes in canvas.panels:
        axes.set(xticks=[], yticks=[], box_aspect=1)
        axes.spines[:].set_visible(False)
    for row, (system, table) in enumerate(systems.items()):
        first, *others = canvas.panels[row * columns : (row + 1) * columns]
        _tile(first, query_picture, "query", query, explained.attrs.get("query_text"))
        first.spines[:].set(visible=True, color="0.3", linewidth=1)
        first.set_ylabel(for_plot(_shortened(system, 20)), fontweight="bold")
        for axes, listed in zip(others, table.to_dict("records"), strict=False):
            title = (
                "not retrieved" if math.isnan(listed["rank"]) else f"rank {listed['rank']:,.10g}"
            )
            grade = listed["grade"]
            if grade > 0 and grade != 1:
                title += f"\ngrade {grade:.2g}"
            picture = _picture(item_images, listed["item"])
            _tile(axes, picture, title, listed["item"], listed.get("text"))
            # The width tells them apart in grey too.
            colour, width = (_RELEVANT, 5) if grade > 0 else (_NOT_RELEVANT, 1.5)
            axes.spines[:].set(visible=True, color=colour, linewidth=width)
    if ax is None and figure is None:
        canvas.figure.set_layout_engine("constrained", w_pad=0.08)  # room for the thick frames
        canvas.colour_key({"relevant": _RELEVANT, "not relevant": _NOT_RELEVANT})
    return canvas.figure


def _explained_systems(explained: DataFrame) -> dict[str, DataFrame]:
    """Return each system's own table, without the rows that only another system fills."""
    columns = getattr(explained, "columns", None)
    if not hasattr(columns, "nlevels") or not {"rank", "item", "grade"}.issubset(
        explained.columns.get_level_values(-1)
    ):
        raise InputError(
            f"plots.ranking got a {type(explained).__name__}, but takes what retreval.explain "
            "returns."
        )
    tables = {"": explained}
    if explained.columns.nlevels > 1:
        tables = {system: explained[system] for system in explained.columns.unique(0)}
    return {
        system: table.dropna(subset="item").astype({"rank": float})
        for system, table in tables.items()
    }


def _tile(axes: Axes, picture: np.ndarray | None, title: str, name: object, text: object) -> None:
    """Show a picture above its text or name. Without one, the words take its place."""
    axes.set_title(title, fontsize="small")
    words = text if isinstance(text, str) else "" if name is None else str(name)
    lines = textwrap.wrap(words, 14, max_lines=5 if picture is None else 2, placeholder="…")
    label = "\n".join(map(for_plot, lines))
    if picture is None:
        axes.text(0.5, 0.5, label, ha="center", va="center", size="small", transform=axes.transAxes)
        return
    axes.imshow(picture, cmap="gray")
    # Square limits around the picture, so that every frame has one size.
    height, width = picture.shape[:2]
    side = max(height, width)
    axes.set_xlim((width - side - 1) / 2, (width + side - 1) / 2)
    axes.set_ylim((height + side - 1) / 2, (height - side - 1) / 2)
    axes.set_xlabel(label, fontsize="small")


def _picture(images: Any, name: object) -> np.ndarray | None:
    """Return the picture of the query or item with that id or position, as matplotlib takes it."""
    if images is None:
        return None
    image = _look_up(images, name)
    pillow = require("PIL.Image", "plot", "A plot")
    if isinstance(image, str | os.PathLike):
        try:
            with pillow.open(image) as opened:
                opened.thumbnail((_PICTURE_PIXELS, _PICTURE_PIXELS))
                return np.asarray(opened.convert("RGBA"))
        except (OSError, ValueError, pillow.DecompressionBombError) as error:
            cause = getattr(error, "strerror", None) or "it is not a picture, or is too large"
            raise InputError(f"Cannot show {_shortened(image, 120)}: {cause}.") from error
    if isinstance(image, pillow.Image):
        return np.asarray(image.convert("RGBA"))

    pixels = to_numpy(image) if hasattr(image, "shape") else np.empty(0)
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)  # torch has the channels first
    has_channels = pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4)
    if not (pixels.ndim == 2 or has_channels) or pixels.dtype.kind not in "biuf" or not pixels.size:
        raise InputError(
            f"The picture of {name!r} is a {type(image).__name__}, but must be a path, a PIL "
            "image, or an array of (height, width) with 1, 3 or 4 channels."
        )
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels.astype(float))
    if pixels.min() < 0 or pixels.max() > 1:  # such as a model's normalised input
        pixels = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    return pixels


def _look_up(images: Any, name: object) -> object:
    if callable(images):
        return images(name)
    if isinstance(images, str | os.PathLike):
        images = {}  # one path is no collection of pictures
    if hasattr(images, "keys"):
        # Ids are text, whatever the user's keys are.
        spellings = [name, str(name), *([int(str(name))] if str(name).isdecimal() else [])]
        for key in spellings:
            if key in images:
                return images[key]
    elif isinstance(name, int) and hasattr(images, "__len__") and name < len(images):
        return images[name]
    raise InputError(
        f"images has no picture of {name!r}. Pass a dict by id, a function of the id or, where "
        "there are no ids, a list with one picture for each position."
    )


class _Canvas:
    """The panels that a plot draws into: the user's axes, or new ones on any figure.

    `width` and `height` are a panel's, in inches. `row_labels` name the rows of every panel.
    """

    def __init__(
        self,
        count: int,
        ax: AxesLike,
        figure: FigureLike,
        *,
        width: float,
        height: float,
        row_labels: Sequence[str] = (),
        columns: int | None = None,
    ) -> None:
        library = require("matplotlib.figure", "plot", "A plot")
        self._is_ours = ax is None and figure is None
        columns = columns or (2 if count == 4 else min(count, 3))
        rows = math.ceil(count / columns)
        if self._is_ours:
            margin = 0.08 * max(map(len, row_labels), default=0)
            size = (margin + max(width * columns, 5), height * rows + 0.5)
            # pyplot does not hold this figure, so it needs no display and is freed like any object.
            figure = library.Figure(size, layout="constrained")
            figure._repr_png_ = partial(_png, figure)  # type: ignore[union-attr]  # for a notebook
        if ax is not None:
            self.panels = _given_axes(ax, figure, count)
        elif isinstance(figure, library.FigureBase):
            grid = list(figure.subplots(rows, columns, squeeze=False, sharey=bool(row_labels)).flat)
            self.panels = grid[:count]
            for axes in grid[count:]:
                axes.remove()
        else:
            raise InputError(f"figure is a {type(figure).__name__}, but must be matplotlib's.")
        self.figure: Figure = self.panels[0].figure.figure  # the whole, around any SubFigure
        for axes in self.panels:
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(color="0.9", axis="x" if row_labels else "both")
            axes.set_axisbelow(True)
            if row_labels:
                axes.set_yticks(range(len(row_labels)), list(map(for_plot, row_labels)))
                axes.set_ylim(len(row_labels) - 0.5, -0.5)

    def legend(self, handles: Sequence[Artist], labels: Sequence[str]) -> None:
        """Put a legend above our figure, or inside the first panel of the user's."""
        # A leading space, since a legend drops a label that starts with "_".
        labels = [" " + for_plot(label) for label in labels]
        if self._is_ours:
            columns = min(len(labels), 3)
            self.figure.legend(
                handles, labels, loc="outside upper center", ncols=columns, frameon=False
            )
        else:
            self.panels[0].legend(handles, labels, frameon=False)

    def colour_key(self, colours: Mapping[str, str]) -> None:
        """Put a legend of colours, by their labels."""
        from matplotlib.patches import Patch

        self.legend([Patch(color=colour) for colour in colours.values()], list(colours))

    def footnote(self, text: str) -> None:
        """Write below our figure. The user's has a caption of its own."""
        if self._is_ours:
            self.figure.supxlabel(text, fontsize="small", color="0.3", wrap=True)


def _given_axes(ax: AxesLike, figure: FigureLike, count: int) -> list[Axes]:
    from matplotlib.axes import Axes

    if figure is not None:
        raise InputError("Pass ax or figure, and not both.")
    panels = list(np.ravel(np.array(ax, dtype=object)))
    if not all(isinstance(axes, Axes) for axes in panels):
        raise InputError(
            f"ax is a {type(ax).__name__}, but must be matplotlib's Axes, or several. Pass a "
            "figure as figure=."
        )
    if len(panels) != count:
        raise InputError(
            f"This plot has {count} panel{'s' if count > 1 else ''}, but ax holds {len(panels)}. "
            "Pass one axes for each, or a figure or subfigure as figure=."
        )
    return panels


def _png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _curves_by_side(result: Result) -> dict[Side, Curves]:
    return {side: held.curves for side, held in result.directions.items() if held.curves}


def _precision_recall(lines: dict[Side, Curves], axes: Axes) -> None:
    for side, curve in lines.items():
        # The two often coincide, so the one underneath is wider.
        width = 3 if side == "rows" and len(lines) > 1 else 1.5
        axes.plot(curve.recall_levels, curve.precision, color=_COLOURS[side], linewidth=width)
    axes.set(title="Precision against recall", xlabel="recall", ylabel="precision")
    axes.set(xlim=(0, 1), ylim=(0, 1.02))


def _against_cutoff(lines: dict[Side, Curves], axes: Axes) -> None:
    for field, style in (("hit", "-"), ("recall", "--")):
        for side, curve in lines.items():
            axes.plot(curve.cutoffs, getattr(curve, field), style, color=_COLOURS[side])
        axes.plot([], [], style, color="0.3", label=f"{field}@k")
    axes.legend(frameon=False)
    axes.set(title="Hit and recall in the top k", xlabel="k", ylim=(0, 1.02))
    _count_axis(axes)


def _spread(result: Result, metrics: dict[str, Metric], axes: Axes) -> None:
    """Draw a histogram for each metric: the first direction above its line, the second below."""
    values = {
        (metric, side): direction.per_query[metric][~np.isnan(direction.per_query[metric])]
        for metric in metrics.values()
        for side, direction in result.directions.items()
    }
    is_rank = next(iter(metrics.values())).definition.is_rank
    edges = _bin_edges(is_rank, max(counted.max() for counted in values.values()))
    for row, metric in enumerate(metrics.values()):
        shares = {
            side: np.histogram(values[metric, side], edges)[0] / len(values[metric, side])
            for side in result.directions
        }
        tallest = max(share.max() for share in shares.values())
        reaches = (-0.45, 0.45) if len(shares) > 1 else (-0.8,)
        base = row if len(shares) > 1 else row + 0.4
        for (side, share), reach in zip(shares.items(), reaches, strict=True):
            outline = base + reach * share / tallest
            axes.stairs(outline, edges, baseline=base, fill=True, color=_COLOURS[side], alpha=0.7)
            value = result.directions[side].values[metric]
            axes.plot([value, value], [base, base + reach], color="black", linewidth=1.2)
    axes.set_yticks(range(len(metrics)), list(map(for_plot, metrics)))
    axes.set_ylim(len(metrics) - 0.5, -0.5)
    axes.grid(False, axis="y")
    quantity = "rank" if is_rank else "value"
    axes.set(title="Spread over queries", xlabel=f"{quantity} (line: the reported value)")
    if is_rank:
        _count_axis(axes)


def _bin_edges(is_rank: bool, largest: float) -> np.ndarray:
    if is_rank:
        # Between whole numbers, or the low bins would be empty by turns.
        return np.unique(np.geomspace(1, math.ceil(largest) + 1, _BINS).round()) - 0.5
    return np.linspace(0, max(1, largest), _BINS + 1)


def _count_axis(axes: Axes) -> None:
    """Make the x axis logarithmic, and label it 1, 10, 100, 1k."""
    from matplotlib.ticker import EngFormatter

    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    is_short = axes.get_xlim()[1] < 10
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if is_short and x > 1 else "")


def _difference_axis(axes: Axes, name: str, metric: Metric) -> None:
    axes.axvline(0, color="0.3", linewidth=1, zorder=1)
    axes.locator_params(axis="x", nbins=4)
    better = "lower" if metric.definition.is_rank else "higher"
    axes.set(title=for_plot(name), xlabel=f"difference ({better} is better)")


def _check(function: str, value: object, kind: type, source: str) -> None:
    if not isinstance(value, kind):
        raise InputError(
            f"plots.{function} got a {type(value).__name__}, but takes what retreval.{source} "
            "returns."
        )


def _direction_labels(names: Sequence[str] | None) -> Mapping[str, str]:
    if names is None:
        return {side: f"{side} as queries" for side in SIDES}
    return direction_names(names)


def _pair_label(system: str, baseline: str) -> str:
    return f"{_shortened(system)} − {_shortened(baseline)}"


def _shortened(name: object, most: int = _LONGEST_NAME) -> str:
    text, half = str(name), most // 2
    return text if len(text) <= most else f"{text[: half - 1]}…{text[-half:]}"
