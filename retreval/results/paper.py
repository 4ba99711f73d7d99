"""`table`: the results of several systems, data sets and seeds, as a paper shows them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..choices import SIDES, Accept, Side
from ..errors import InputError, accepted_checks, argument, check_count, refusal, some
from ..metrics import Metric, parse_metrics
from ..metrics.pairs import PairMetric, find_pair_metric
from . import significance
from .pairing import Named, check_definitions, pair_queries, shared_queries
from .pairs import PairResult
from .render import Cell, Number, Printable, Style, Table, direction_names, plain, signature_notes
from .result import Result, Values

Seeds: TypeAlias = Result | PairResult | Sequence[Result | PairResult]
# Numbers from another paper, by metric: one number, or one for each direction.
Copied: TypeAlias = Mapping[str, float | Mapping[str, float]]

_FORMAT = 1
_MOST_DIGITS = 17
_COPIED_MARK, _GAIN_MARK = "†", "‡"
_METHOD = significance.Method()
_EXAMPLE = (
    'such as {"ours": {"MSR-VTT": [seed_1, seed_2], "EPIC": result}, '
    '"prior work": {"EPIC": {"mAP": 0.412}}}'
)


class CopiedValue(NamedTuple):
    """One number from another paper."""

    system: str
    name: str  # of the metric, as it was spelt
    metric: Metric | PairMetric
    side: str | None  # "rows", "columns" or "mean"; None if it was not said
    value: float


class DataSet(NamedTuple):
    """All that the table was given for one data set."""

    name: str  # "" where none is named
    seeds: dict[str, list[Result]]  # by system
    copied: list[CopiedValue]
    pair_seeds: dict[str, list[PairResult]]  # by system

    def results(self, side: Side | None = None) -> list[Named]:
        """Return the results that have this direction, or all, under their names for messages."""
        place = f" on {self.name}" if self.name else ""
        return [
            (f"{system}{place}" + (f", seed {at}" if len(seeds) > 1 else ""), result)
            for system, seeds in self.seeds.items()
            for at, result in enumerate(seeds, 1)
            if side is None or side in result.directions
        ]


class Column(NamedTuple):
    """One metric, in one direction, on one data set."""

    dataset: str
    name: str
    metric: Metric | PairMetric
    direction: str  # under the caller's name for it, or "" if that goes without saying
    values: dict[str, list[float]]  # by system, one for each seed
    copied: tuple[str, ...] = ()  # the systems whose value is from another paper
    gains: tuple[str, ...] = ()  # those that are significantly better than the baseline

    def best(self, style: Style) -> list[str]:
        """Return the systems whose mean is the best, as far as its digits show."""
        means = {system: _mean(seeds) for system, seeds in self.values.items()}
        definition = self.metric.definition
        choose = min if definition.is_rank or getattr(definition, "is_error", False) else max
        known = [mean for mean in means.values() if not math.isnan(mean)]
        if not known:
            return []
        best = style.number(choose(known), self.metric)
        return [system for system, mean in means.items() if style.number(mean, self.metric) == best]


def table(
    results: Mapping[str, Seeds | Copied | Mapping[str, Seeds | Copied]],
    names: Sequence[str] | None = None,
    digits: int | None = None,
    *,
    baseline: str | None = None,
    accept: Accept = None,
) -> PaperTable:
    """Make a table with a row for each system, and a column for each metric and direction.

    Args:
        results: For each system a result, a list of them for its seeds, or numbers copied from a
            paper, such as `{"mAP": 0.412}` or `{"mAP": {"rows": 0.43, "columns": 0.39}}`. A dict of
            any of these by data set gives each data set its own columns.
        names: What the two directions are called, such as ("V→T", "T→V").
        digits: After the point. None gives 4, or 2 for percentages and ranks.
        baseline: A system's name. Values that are significantly better than its own are marked.
        accept: "different-queries" lets a column hold results of different queries or relevance.

    Returns:
        A table that prints, and has `render` and `to_dict` as a `Result` does. The best value of
        each column is marked, and so are copied numbers.

    >>> import retreval
    >>> ours = retreval.evaluate([[3, 2, 1]], [[0, 1, 0]], "MRR")
    >>> print(retreval.table({"Prior work": {"MRR": 0.41}, "Ours": ours}).render("csv"))
    system,MRR,copied
    Prior work,0.41,True
    Ours,0.5,False
    """
    if not _is_dict(results) or not results:
        raise InputError(f"results must be a dict with an entry for each system, {_EXAMPLE}.")
    labels = direction_names(names)
    if digits is not None:
        digits = min(check_count("digits", digits, 0), _MOST_DIGITS)
    may_differ = "different-queries" in accepted_checks(accept)
    datasets = _read_entries(results, labels)
    tested = list(dict.fromkeys(system for dataset in datasets for system in dataset.seeds))
    if baseline is not None and baseline not in tested:
        raise InputError(
            argument("baseline"),
            f" is {repr(baseline)[:80]}, but must be a system with results: {some(tested, 20)}. "
            "Copied numbers cannot be tested.",
        )

    columns, notes = [], []
    for dataset in datasets:
        _check_alike(dataset, may_differ)
        columns += _columns(dataset, labels, names is not None, baseline)
        columns += _pair_columns(dataset, may_differ)
        title = f"signature of {dataset.name}" if dataset.name else "signature"
        for by_system in (dataset.seeds, dataset.pair_seeds):
            signatures = {
                system: [result.signature for result in seeds]
                for system, seeds in by_system.items()
            }
            notes += signature_notes(signatures, title)
    if not columns:
        raise InputError(f"results holds no result. It must be a dict {_EXAMPLE}.")
    return PaperTable(list(map(str, results)), columns, digits, notes, baseline)


class PaperTable(Printable):
    """What `table` returns. It prints, and renders in any output format."""

    def __init__(
        self,
        systems: list[str],
        columns: list[Column],
        digits: int | None,
        notes: list[str],
        baseline: str | None = None,
    ) -> None:
        self._systems = systems
        self._columns = columns
        self._digits = digits
        self._notes = notes
        self._baseline = baseline

    def to_dict(self) -> dict[str, Any]:
        """Return plain data for JSON."""
        columns = [
            {
                "dataset": column.dataset or None,
                "metric": column.name,
                "direction": column.direction or None,
                "figures": {
                    system: {
                        "mean": plain(_mean(seeds)),
                        "std": plain(_deviation(seeds)),
                        "seeds": list(map(plain, seeds)),
                    }
                    for system, seeds in column.values.items()
                },
                "best": column.best(Style(exact=True)),
                "copied": list(column.copied),
                "significant_gains": list(column.gains),
            }
            for column in self._columns
        ]
        return {
            "format": _FORMAT,
            "systems": list(self._systems),
            "baseline": self._baseline,
            "columns": columns,
        }

    def tables(self, style: Style, format: str) -> list[Table]:
        if format == "csv":
            return [self._sheet(style)]
        style = style._replace(digits=self._digits)
        has_bold = format != "table"
        headings = [
            (column.dataset, style.label(column.name, column.metric), column.direction)
            for column in self._columns
        ]
        *upper, header = (["", *row] for row in zip(*headings, strict=True) if any(row))
        rows = [
            [system, *(_cell(column, system, style, has_bold) for column in self._columns)]
            for system in self._systems
        ]
        caption = self._caption(has_bold)
        return [Table(["system", *header[1:]], rows, self._notes, caption, upper=upper)]

    def _caption(self, has_bold: bool) -> str:
        sentences = []
        counts = {len(seeds) for column in self._columns for seeds in column.values.values()} - {1}
        if counts:
            seeds = " or ".join(map(str, sorted(counts)))
            sentences.append(f"Mean ± standard deviation over {seeds} seeds.")
        if len(self._systems) > 1:
            sentences.append("The best is in bold." if has_bold else "A star marks the best.")
        if any(column.copied for column in self._columns):
            sentences.append(f"{_COPIED_MARK} Copied from another source, and not computed here.")
        if self._baseline is not None:
            test = "paired test over the queries"
            if counts:
                test += ", each averaged over the seeds"
            sentences.append(
                f"{_GAIN_MARK} Significantly better than {self._baseline} ({test}; Holm-adjusted "
                f"p < {_METHOD.alpha:g})."
            )
        return " ".join(sentences)

    def _sheet(self, style: Style) -> Table:
        """Return one number in each cell, for a program to read."""
        sheet: list[tuple[str, Sequence[Cell]]] = [("system", self._systems)]
        for column in self._columns:
            name = " ".join(filter(None, (column.dataset, column.name, column.direction)))
            listed = [column.values.get(system, [math.nan]) for system in self._systems]
            sheet.append((name, [style.number(_mean(seeds), column.metric) for seeds in listed]))
            if any(len(seeds) > 1 for seeds in listed):
                deviations = [style.number(_deviation(seeds), column.metric) for seeds in listed]
                sheet.append((f"{name} std", deviations))
            if self._baseline is not None:
                gains = [str(system in column.gains) for system in self._systems]
                sheet.append((f"{name} significant", gains))
        if copied := {system for column in self._columns for system in column.copied}:
            sheet.append(("copied", [str(system in copied) for system in self._systems]))
        header, cells = zip(*sheet, strict=True)
        return Table(header, list(zip(*cells, strict=True)))


def _cell(column: Column, system: str, style: Style, has_bold: bool) -> Cell:
    seeds = column.values.get(system)
    if seeds is None:
        return "–"
    text = style.number(_mean(seeds), column.metric).text
    if len(seeds) > 1:
        text += " ± " + style.number(_deviation(seeds), column.metric).text
    is_best = len(column.values) > 1 and system in column.best(style)
    marks = {
        "*": is_best and not has_bold,
        _COPIED_MARK: system in column.copied,
        _GAIN_MARK: system in column.gains,
    }
    return Number(text, "".join(mark for mark, applies in marks.items() if applies), is_best)


def _mean(seeds: list[float]) -> float:
    return float(np.mean(seeds))


def _deviation(seeds: list[float]) -> float:
    return float(np.std(seeds, ddof=1)) if len(seeds) > 1 else math.nan


def _read_entries(results: Mapping[str, object], labels: dict[str, str]) -> list[DataSet]:
    """Sort the argument `results` by data set."""
    sides = {side: side for side in labels} | {label: side for side, label in labels.items()}
    datasets: dict[str, DataSet] = {}
    for system, entry in results.items():
        by_dataset: Mapping[str, object] = {"": entry}
        if _is_dict(entry) and not _is_copied(entry, sides):
            by_dataset = entry  # type: ignore[assignment]
        for name, held in by_dataset.items():
            dataset = datasets.setdefault(str(name), DataSet(str(name), {}, [], {}))
            if _is_copied(held, sides):
                dataset.copied.extend(_read_copied(str(system), held, sides))  # type: ignore[arg-type]
            else:
                seeds = _read_seeds(system, held)
                if rankings := [seed for seed in seeds if isinstance(seed, Result)]:
                    dataset.seeds[str(system)] = rankings
                if of_pairs := [seed for seed in seeds if isinstance(seed, PairResult)]:
                    dataset.pair_seeds[str(system)] = of_pairs
    if len(datasets) > 1 and "" in datasets and not (datasets[""].seeds or datasets[""].pair_seeds):
        unplaced = datasets.pop("").copied
        if len(datasets) > 1:
            raise InputError(
                f"The numbers of {unplaced[0].system!r} do not say which data set they are of. Put "
                f"them under one of {some(datasets)}."
            )
        next(iter(datasets.values())).copied.extend(unplaced)
    return list(datasets.values())


def _is_dict(value: object) -> bool:
    # `result.rows` is a mapping of numbers too, but they were not copied from a paper.
    return isinstance(value, Mapping) and not isinstance(value, Values | PairResult)


def _is_copied(entry: Any, sides: Mapping[str, str]) -> bool:
    """Whether an entry gives numbers by metric, and not something by data set."""
    return _is_dict(entry) and any(
        isinstance(value, Real) or (_is_dict(value) and value and set(value) <= set(sides))
        for value in entry.values()
    )


def _read_seeds(system: object, held: object) -> list[Result | PairResult]:
    seeds: list[Any] = list(held) if isinstance(held, list | tuple) else [held]
    if not seeds or not all(isinstance(seed, Result | PairResult) for seed in seeds):
        raise InputError(
            f"The entry for {system!r} must hold what retreval.evaluate returns, or numbers by "
            f"metric, {_EXAMPLE}."
        )
    return seeds


def _read_copied(system: str, numbers: Copied, sides: Mapping[str, str]) -> list[CopiedValue]:
    copied = []
    for name, given in numbers.items():
        of_pairs = find_pair_metric(name)
        if of_pairs is not None:
            value = _check_copied(system, of_pairs, given)
            copied.append(CopiedValue(system, name, of_pairs, None, value))
            continue
        metric, *others = parse_metrics([name]).values()
        if others:
            raise InputError(f"{name!r} of {system!r} is several metrics. Give each its number.")
        values: dict[str | None, float] = {}
        if isinstance(given, Mapping) and set(given) <= set(sides):
            for side, value in given.items():
                values[sides[side]] = _check_copied(system, metric, value)
        else:
            values[None] = _check_copied(system, metric, given)
        if set(values) == set(SIDES):
            values["mean"] = (values["rows"] + values["columns"]) / 2
        copied += [CopiedValue(system, name, metric, side, value) for side, value in values.items()]
    return copied


def _check_copied(system: str, metric: Metric | PairMetric, value: object) -> float:
    subject = f"The {metric} of {system!r} is {repr(value)[:40]}"
    least = 1 if metric.definition.is_rank else 0
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not least <= float(value) < math.inf
    ):
        raise InputError(f"{subject}, but must be a number from {least} up.")
    if metric.definition.is_fraction and float(value) > 1:
        raise InputError(
            f"{subject}, but must be a fraction. Divide a percentage by 100: the table can still "
            "be printed in percent."
        )
    return float(value)


def _check_alike(dataset: DataSet, may_have_other_queries: bool) -> None:
    """Refuse results that cannot share a column."""
    results = dataset.results()
    if not results:
        return
    # Where there are checksums, they show whether there was any junk to leave out.
    are_whole = all(result.is_whole for _, result in results)
    check_definitions(results, ("direction", "junk") if are_whole else ("direction",))
    if may_have_other_queries:
        return
    for side in SIDES:
        if whole := [(name, result) for name, result in dataset.results(side) if result.is_whole]:
            try:
                pair_queries(whole, side)
            except InputError as error:
                raise refusal("different-queries", *error.parts) from None


def _columns(
    dataset: DataSet, labels: dict[str, str], has_names: bool, baseline: str | None
) -> list[Column]:
    metrics: dict[Metric, str] = {}
    present: set[str | None] = {value.side for value in dataset.copied}
    for _, result in dataset.results():
        present.update(result.directions)
        for name, metric in result.settings.metrics.items():
            metrics.setdefault(metric, name)
    for value in dataset.copied:
        if isinstance(value.metric, Metric):
            metrics.setdefault(value.metric, value.name)
    if present.issuperset(SIDES):
        present.add("mean")
    sides = [side for side in labels if side in present] or ["rows"]

    columns = []
    for metric, name in metrics.items():
        for side in sides:
            values = {
                system: listed
                for system, seeds in dataset.seeds.items()
                if (listed := _values_of_seeds(system, seeds, metric, side))
            }
            gains: tuple[str, ...] = ()
            if baseline is not None and baseline in values and side in SIDES:
                seeds = {system: dataset.seeds[system] for system in values}
                gains = _significant_gains(seeds, baseline, metric, side)  # type: ignore[arg-type]
            # A bare number is what `result[name]` is: with two directions, their mean.
            copied = {
                value.system: [value.value]
                for value in dataset.copied
                if value.metric == metric and (value.side or sides[-1]) == side
            }
            if values or copied:
                label = labels[side] if has_names or sides != ["rows"] else ""
                columns.append(
                    Column(dataset.name, name, metric, label, values | copied, tuple(copied), gains)
                )
    return columns


def _pair_columns(dataset: DataSet, may_have_other_pairs: bool) -> list[Column]:
    """Return the columns of the metrics of all pairs, which have no direction and no test."""
    results = [(system, seed) for system, seeds in dataset.pair_seeds.items() for seed in seeds]
    _check_pairs_alike(results, may_have_other_pairs)
    metrics: dict[PairMetric, str] = {}
    for _, result in results:
        for name, metric in result.metrics.items():
            metrics.setdefault(metric, name)
    for value in dataset.copied:
        if isinstance(value.metric, PairMetric):
            metrics.setdefault(value.metric, value.name)

    columns = []
    for metric, name in metrics.items():
        values = {}
        for system, seeds in dataset.pair_seeds.items():
            listed = [seed[name] for seed in seeds if name in seed]
            if 0 < len(listed) < len(seeds):
                raise InputError(f"Only some seeds of {system!r} have {name}. Evaluate them alike.")
            if listed:
                values[system] = listed
        copied = {value.system: [value.value] for value in dataset.copied if value.metric == metric}
        columns.append(Column(dataset.name, name, metric, "", values | copied, tuple(copied)))
    return columns


def _check_pairs_alike(results: list[tuple[str, PairResult]], may_have_other_pairs: bool) -> None:
    """Refuse results that count different pairs. A run does not know how many others there are."""
    if may_have_other_pairs:
        return
    for what, field in (("relevant", "relevant_pairs"), ("other", "other_pairs")):
        systems = {getattr(result, field): system for system, result in results}
        systems.pop(None, None)
        if len(systems) > 1:
            (count, system), (other_count, other) = list(systems.items())[:2]
            raise refusal(
                "different-queries",
                f"{system!r} has {count:,} {what} pairs and {other!r} has {other_count:,}, so "
                "their values do not compare. Evaluate every system on the same pairs.",
            )


def _values_of_seeds(system: str, seeds: list[Result], metric: Metric, side: str) -> list[float]:
    """Return each seed's value, or none if the system lacks that metric or direction."""
    sides = [one for one in SIDES if side in (one, "mean")]
    values = [
        sum(result.directions[one].values[metric] for one in sides) / len(sides)
        for result in seeds
        if set(sides) <= set(result.directions) and metric in result.settings.distinct_metrics
    ]
    if 0 < len(values) < len(seeds):
        raise InputError(
            f"Only {len(values)} of the {len(seeds)} seeds of {system!r} have {metric} for the "
            f"{side}. Evaluate them all alike."
        )
    return values


def _significant_gains(
    seeds: dict[str, list[Result]], baseline: str, metric: Metric, side: Side
) -> tuple[str, ...]:
    """Return the systems that beat the baseline, with each query averaged over the seeds."""
    results = [(system, result) for system, listed in seeds.items() for result in listed]
    for system, result in results:
        result.require_per_query(f"No gain can be tested, since {system!r}")
    every = pair_queries(results, side).values(metric)
    every = every[:, shared_queries(every, metric)]
    owners = np.array([system for system, _ in results], dtype=object)
    values = {system: every[owners == system].mean(axis=0) for system in seeds}
    old = values.pop(baseline)
    p_values = significance.holm([_METHOD.p_value(metric, new, old) for new in values.values()])
    sign = -1 if metric.definition.is_rank else 1
    return tuple(
        system
        for (system, new), p in zip(values.items(), p_values, strict=True)
        if p < _METHOD.alpha
        and sign * significance.average_difference(new, old, metric.definition.median) > 0
    )
