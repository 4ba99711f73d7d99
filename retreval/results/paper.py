"""`table`: the results of several systems, data sets and seeds, as a paper shows them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..choices import FORMATS, SIDES, OutputFormat
from ..errors import InputError, check_choice, check_count
from ..metrics import Metric
from .compare import check_definitions
from .render import Cell, Number, Style, Table, write_json, write_tables
from .result import Result

Seeds: TypeAlias = Result | Sequence[Result]

_FORMAT = 1
_MOST_DIGITS = 17
_EXAMPLE = 'such as {"ours": {"MSR-VTT": [seed_1, seed_2], "EPIC": result}, "baseline": …}'


class _Column(NamedTuple):
    dataset: str
    name: str
    metric: Metric
    direction: str  # under the caller's name for it, or "" if that goes without saying
    figures: dict[str, list[float]]  # by system, one a seed

    def best(self, style: Style) -> list[str]:
        """The systems whose mean is the best, as far as its digits show."""
        means = {system: float(np.mean(seeds)) for system, seeds in self.figures.items()}
        shown = style.number(
            (min if self.metric.definition.is_rank else max)(means.values()), self.metric
        )
        return [
            system for system, mean in means.items() if style.number(mean, self.metric) == shown
        ]


def table(
    results: Mapping[str, Seeds | Mapping[str, Seeds]],
    names: Sequence[str] | None = None,
    digits: int | None = None,
) -> PaperTable:
    """A row a system, and a column for each data set, metric and direction. The best is bold.

    A system has a `Result`, a list of them for its seeds, or a dict of either by data set. `names`
    are those of the two directions, such as ("V→T", "T→V").
    """
    if not isinstance(results, Mapping) or isinstance(results, Result) or not results:
        raise InputError(f"results must be a dict with an entry for each system, {_EXAMPLE}.")
    if names is not None and (
        isinstance(names, str) or len(names) != 2 or len({*names, "mean"}) != 3
    ):
        raise InputError(f'names is {names!r}, but must be two names, such as ("V→T", "T→V").')
    digits = None if digits is None else min(check_count("digits", digits, 0), _MOST_DIGITS)
    by_dataset: dict[str, dict[str, list[Result]]] = {}
    for system, entry in results.items():
        is_nested = isinstance(entry, Mapping) and not isinstance(entry, Result)
        datasets: Any = entry if is_nested else {"": entry}
        for dataset, seeds in datasets.items():
            by_dataset.setdefault(str(dataset), {})[str(system)] = _outcomes(system, seeds)
    columns = [
        column
        for dataset, systems in by_dataset.items()
        for column in _columns(dataset, systems, names)
    ]
    if not columns:
        raise InputError(f"results holds no result. It must be a dict {_EXAMPLE}.")
    signatures = (
        f"signature{f' of {dataset}' if dataset else ''}: {outcome.signature}"
        for dataset, systems in by_dataset.items()
        for seeds in systems.values()
        for outcome in seeds
    )
    return PaperTable(list(map(str, results)), columns, digits, list(dict.fromkeys(signatures)))


class PaperTable:
    """What `table` returns. It prints, and renders in any output format."""

    def __init__(
        self, systems: list[str], columns: list[_Column], digits: int | None, notes: list[str]
    ) -> None:
        self._systems, self._columns, self._digits, self._notes = systems, columns, digits, notes

    def render(self, format: OutputFormat = "table", *, percent: bool = False) -> str:
        """As `Result.render`. CSV and JSON hold every digit."""
        format = check_choice("format", format, FORMATS)
        if format == "json":
            return write_json(self.to_dict())
        if format == "csv":
            return self._sheet(Style(percent, exact=True)).csv()
        return write_tables(
            [self._table(Style(percent, digits=self._digits), stars=format == "table")], format
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON."""
        columns = [
            {
                "dataset": column.dataset or None,
                "metric": column.name,
                "direction": column.direction or None,
                "figures": {
                    system: {"mean": float(np.mean(seeds)), "std": _spread(seeds), "seeds": seeds}
                    for system, seeds in column.figures.items()
                },
                "best": column.best(Style(exact=True)),
            }
            for column in self._columns
        ]
        return {"format": _FORMAT, "systems": list(self._systems), "columns": columns}

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return self._table(Style(digits=self._digits), stars=False).html()

    def _table(self, style: Style, stars: bool) -> Table:
        def cell(column: _Column, system: str) -> Cell:
            if (seeds := column.figures.get(system)) is None:
                return "–"
            numbers = [float(np.mean(seeds)), *([] if (std := _spread(seeds)) is None else [std])]
            is_best = len(column.figures) > 1 and system in column.best(style)
            text = " ± ".join(style.number(number, column.metric).text for number in numbers)
            return Number(text, "*" * (stars and is_best), is_best)

        headings = [
            (of.dataset, style.label(of.name, of.metric), of.direction) for of in self._columns
        ]
        *upper, header = (["", *row] for row in zip(*headings, strict=True) if any(row))
        rows = [
            [system, *(cell(column, system) for column in self._columns)]
            for system in self._systems
        ]
        counts = sorted({len(seeds) for of in self._columns for seeds in of.figures.values()} - {1})
        caption = f"Mean ± standard deviation over {' or '.join(map(str, counts))} seeds. " * bool(
            counts
        )
        caption += ("A star marks the best." if stars else "The best is in bold.") * (
            len(self._systems) > 1
        )
        return Table(["system", *header[1:]], rows, self._notes, caption.strip(), upper=upper)

    def _sheet(self, style: Style) -> Table:
        header = ["system"]
        rows: list[list[Cell]] = [[system] for system in self._systems]
        for column in self._columns:
            name = " ".join(filter(None, (column.dataset, column.name, column.direction)))
            has_seeds = any(len(seeds) > 1 for seeds in column.figures.values())
            header += [name, f"{name} std"][: 1 + has_seeds]
            for system, row in zip(self._systems, rows, strict=True):
                seeds = column.figures.get(system, [np.nan])
                numbers = (
                    float(np.mean(seeds)),
                    np.nan if (spread := _spread(seeds)) is None else spread,
                )
                row += [style.number(number, column.metric) for number in numbers[: 1 + has_seeds]]
        return Table(header, rows)


def _spread(seeds: list[float]) -> float | None:
    return float(np.std(seeds, ddof=1)) if len(seeds) > 1 else None


def _outcomes(system: object, seeds: Any) -> list[Result]:
    seeds = list(seeds) if isinstance(seeds, list | tuple) else [seeds]
    if not seeds or not all(isinstance(seed, Result) for seed in seeds):
        raise InputError(
            f"The entry for {system!r} must hold what retreval.evaluate returns, {_EXAMPLE}."
        )
    return list(seeds)


def _columns(
    dataset: str, systems: dict[str, list[Result]], names: Sequence[str] | None
) -> list[_Column]:
    every = [(system, outcome) for system, seeds in systems.items() for outcome in seeds]
    metrics: dict[Metric, str] = {}
    for system, outcome in every:
        owners = [f"{name} on {dataset}" if dataset else name for name in (every[0][0], system)]
        check_definitions((owners[0], owners[1]), every[0][1], outcome, also=("ignore",))
        for name, metric in outcome.settings.metrics.items():
            metrics.setdefault(metric, name)
    sides = [side for side in SIDES if any(side in outcome.directions for _, outcome in every)]
    labels = dict(zip(SIDES, names or SIDES, strict=True), mean="mean")
    columns = []
    for metric, name in metrics.items():
        for side in [*sides, *["mean"] * (len(sides) > 1)]:
            figures = {
                system: _figures(system, seeds, metric, side) for system, seeds in systems.items()
            }
            label = labels[side] if names or sides != ["rows"] else ""
            if any(figures.values()):
                columns.append(
                    _Column(
                        dataset,
                        name,
                        metric,
                        label,
                        {system: own for system, own in figures.items() if own},
                    )
                )
    return columns


def _figures(system: str, seeds: list[Result], metric: Metric, side: Any) -> list[float]:
    sides = SIDES if side == "mean" else (side,)
    having = [
        of
        for of in seeds
        if all(one in of.directions and metric in of.directions[one].figures for one in sides)
    ]
    if 0 < len(having) < len(seeds):
        raise InputError(
            f"Only {len(having)} of the {len(seeds)} seeds of {system!r} have {metric} for the "
            f"{side}. Evaluate them all alike."
        )
    return [sum(of.directions[one].figures[metric] for one in sides) / len(sides) for of in having]
