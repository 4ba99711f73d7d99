"""What the `retreval ordinal` commands do: read a table, train or predict, and report."""

from __future__ import annotations

import csv
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..backends import choose_backend
from ..errors import InputError, accepted_checks, first_true, refusal, some, warn
from ..io.files import replacing
from ..io.formats import read_table
from ..io.tables import Table
from ..io.text import is_number
from ..ordinal.columns import Column, Kind, Texts, as_number, is_missing, read_all, read_texts
from ..ordinal.estimator import OrdinalRegressor, fit_columns, load_fitted
from ..ordinal.features import Feature, copy_groups, counted, describe_unseen, missing_cells
from ..ordinal.labels import INTERVAL, find_levels, interval_edges, level_numbers, sample_weights
from ..ordinal.model_file import Fitted, is_model_file, write_model
from ..ordinal.train import stratified_holdout
from ..results import render
from ..results.render import for_plot
from .flags import Readings
from .output import check_outputs, write_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INDEX_NAME = re.compile(r"(Unnamed: 0)?")
_MODEL_FLAGS = "method recipe class_weight epochs batch_size learning_rate progress accept"
_MOST_LABELS = 12
_LONGEST_LABEL = 20


def train(options: Mapping[str, Any]) -> Report:
    """Fit on all but the hold-out, save that model, and score it on the hold-out."""
    holdout = options["holdout"]
    if not 0 <= holdout < 1:
        raise InputError(f"--holdout is {holdout}, but must be a share from 0 to below 1: 0.2.")
    check_outputs([options["data"]], options, is_out=is_model_file)
    order = None if options["levels"] is None else _parse_levels(options["levels"])
    target, columns, labels, weights = _read_training_table(options, order)
    levels = find_levels(labels, order)
    numbers = level_numbers(labels, levels)

    random = np.random.default_rng(options["seed"])
    is_held = stratified_holdout(numbers, copy_groups(columns), holdout, random)
    if holdout and not is_held.any() and np.ptp(numbers):
        raise InputError(
            f"--holdout {holdout:g} holds out none of the {len(labels):,} rows, since every level "
            "keeps a row to train on. Raise it, or pass --holdout 0 to train on them all."
        )
    settings = {name: options[name] for name in _MODEL_FLAGS.split()}
    names = [str(column.name) for column in columns]
    fitted = fit_columns(
        OrdinalRegressor(random_state=options["seed"], **settings),
        columns,
        numbers=numbers,
        # A row without weight is left out of everything that is learned.
        weights=sample_weights(np.where(is_held, 0, weights), len(labels)),
        levels=levels,
        names=names,
        target=target,
        device=choose_backend(None, "torch", options["device"]).device,
    )
    write_model(options["out"], fitted)

    is_scored = is_held if holdout else ~is_held
    scored = [column.take(is_scored) for column in columns]
    notes = [f"trained on {np.count_nonzero(~is_held):,} rows of {len(names):,} features"]
    if not holdout:
        notes.append("Nothing was held out, so new rows will score worse than these.")
    if unseen := describe_unseen(scored, fitted.features):
        notes.append(unseen)
    report = Report(
        levels=levels.tolist(),
        confusion=_count_confusion(fitted, scored, numbers[is_scored]),
        scored_on="hold-out" if holdout else "training",
        notes=notes,
        features=dict(zip(names, fitted.features, strict=True)),
    )
    if options["plot"] is not None:
        _save_plot(report, options["plot"])
    return report


def evaluate(options: Mapping[str, Any]) -> Report:
    """Score a saved model on a table's labelled rows."""
    check_outputs([options["model"], options["data"]], options)
    fitted = load_fitted(options["model"], options["device"])
    target = fitted.target if options["target"] is None else options["target"]
    if target is None:
        raise InputError("The model does not know its label column's name. Pass --target.")
    table, columns = _read_features(fitted, options, others=[target])
    levels = fitted.levels.tolist()
    numbers = level_numbers(_read_labels(table, target, levels), fitted.levels)
    if unseen := describe_unseen(columns, fitted.features):
        warn(unseen)
    report = Report(levels, _count_confusion(fitted, columns, numbers), scored_on="file")
    if options["plot"] is not None:
        _save_plot(report, options["plot"])
    return report


def predict(options: Mapping[str, Any]) -> str:
    """Return a row of CSV for each row of the table, and write them to --out if that is given."""
    check_outputs([options["model"], options["data"]], options, is_out=_is_predictions)
    fitted = load_fitted(options["model"], options["device"])
    table, columns = _read_features(fitted, options, others=options["keep"], keep_empty_rows=True)
    kept = [table.names[table.position(name)] for name in options["keep"]]
    added = ["prediction", "expected_level", *(f"p_{level}" for level in fitted.levels)]
    if clashes := [name for name in kept if name in added]:
        raise InputError(f"--keep names {some(clashes)}, as the output does. Rename that column.")

    is_scored = _can_be_scored(columns, fitted.features)
    if not is_scored.all():
        warn(
            f"{table.path} has {counted((~is_scored).sum(), 'row')} with no feature "
            f"filled in, from row {table.lines[is_scored.argmin()]}. The model was not trained on "
            "such rows, so their predictions are left empty."
        )
    columns = [column.take(is_scored) for column in columns]
    if unseen := describe_unseen(columns, fitted.features):
        warn(unseen)
    predictions = fitted.predict(columns)
    values = np.column_stack([predictions.expected_levels, predictions.probabilities]).tolist()

    cells: list[list[render.Cell]] = [[""] * len(added)] * len(table)
    for at, row in enumerate(np.flatnonzero(is_scored)):
        label = str(fitted.levels[predictions.numbers[at]])
        cells[row] = [label, *(render.Number(repr(value)) for value in values[at])]
    copied = [table.cells(name) for name in options["keep"]]
    rows = [[*(column[row] for column in copied), *cells[row]] for row in range(len(table))]
    text = render.Table([*kept, *added], rows).csv()
    if options["out"] is not None:
        with replacing(options["out"]) as draft:
            draft.write_text(text + "\n", encoding="utf-8")
    return text


def _is_predictions(path: Path) -> bool:
    """Return whether a file has the header that `predict` writes."""
    with suppress(OSError), path.open("rb") as file:
        return b"prediction,expected_level," in file.readline(2**16)
    return False


def _can_be_scored(columns: Sequence[Column], features: Sequence[Feature]) -> np.ndarray:
    """Return whether each row has a value, or needs none since training lacked each somewhere."""
    used = [pair for pair in zip(columns, features, strict=True) if pair[1].kind != "empty"]
    if all(feature.has_missing for _, feature in used):
        return np.ones(columns[0].n_rows, bool)
    return ~np.all([missing_cells(column, feature) for column, feature in used], axis=0)


def _open_table(
    options: Mapping[str, Any], required: Sequence[str], keep_empty_rows: bool = False
) -> Table:
    path = options["data"]
    reading = Readings(options, [path]).of(path)
    return read_table(path, reading, required=required, keep_empty_rows=keep_empty_rows)


def _read_training_table(
    options: Mapping[str, Any], order: Sequence[Any] | None
) -> tuple[str, list[Column], np.ndarray, np.ndarray]:
    """Return the target's name as the file spells it, the features, the labels and the weights."""
    others = [options["target"], *options["ignore"]]
    if options["weight"] is not None:
        others.append(options["weight"])
    table = _open_table(options, required=[*others, *options["categorical"]])
    declared = {table.names[table.position(name)] for name in options["categorical"]}
    readers: list[Callable[[], Any]] = [
        partial(_read_column, table, name, kind=None, are_categories=name in declared)
        for name in _feature_names(table, others)
    ]
    readers.append(partial(_read_labels, table, options["target"], order))
    readers.append(partial(_read_weights, table, options["weight"]))
    *columns, labels, weights = read_all(readers)
    return table.names[table.position(options["target"])], columns, labels, weights


def _read_features(
    fitted: Fitted, options: Mapping[str, Any], others: Sequence[str], keep_empty_rows: bool = False
) -> tuple[Table, list[Column]]:
    """Return the table, which must also have the columns `others`, and the model's features."""
    names = fitted.columns
    table = _open_table(options, [*(names or ()), *others], keep_empty_rows)
    if names is None:
        names = _unnamed_features(table, fitted, others)
        is_accepted = "column-order" in accepted_checks(options["accept"])
        if not is_accepted and not all(map(str.isdecimal, names)):
            raise refusal(
                "column-order",
                f"The model has no column names, so it cannot tell whether {some(names, 20)} "
                "stand in the order of training. Train on a data frame, whose names are kept.",
            )
    columns = read_all(
        partial(_read_column, table, name, feature.kind)
        for name, feature in zip(names, fitted.features, strict=True)
    )
    return table, columns


def _feature_names(table: Table, others: Sequence[str]) -> list[str]:
    """Return every column's name but `others` and the row index that pandas and R write."""
    left_out = {table.position(name) for name in others}
    names = []
    for at, name in enumerate(table.names):
        if at in left_out or (at == 0 and _INDEX_NAME.fullmatch(name)):
            continue
        if name:
            names.append(name)
        # Parquet stores pandas' index last, also without a name.
        elif not table.is_numeric(at) and not table.is_empty(at).all():
            raise InputError(f"{table.path}: column {at + 1} has values but no name. Give it one.")
    if not names:
        raise InputError(
            f"{table.path} has no feature column: its header holds {some(table.names)}. "
            "Check the file, --ignore and --separator."
        )
    return names


def _unnamed_features(table: Table, fitted: Fitted, others: Sequence[str]) -> list[str]:
    """Return the columns for a model that was trained on an array, and so goes by position."""
    if fitted.target is not None and fitted.target in table:
        others = [*others, fitted.target]
    names = _feature_names(table, others)
    if len(names) != len(fitted.features):
        raise InputError(
            f"The model has no column names, so {table.path} needs a header of "
            f"{len(fitted.features)} feature names, in the order of training, but it has "
            f"{some(names, 20)}. Correct the file, or train on a data frame, whose names are kept."
        )
    return names


def _read_column(
    table: Table, name: str, kind: Kind | None, are_categories: bool = False
) -> Column:
    """Read a column as that kind, or without one, as the kind that its cells show."""
    if kind == "empty":
        return Column(name, kind, np.full(len(table), np.nan))
    if kind != "category" and not are_categories:
        # Most columns hold nothing but numbers, and need never become Python strings.
        with suppress(InputError):
            return Column(name, kind or "number", table.numbers(name))
    return read_texts(
        name,
        Texts.from_cells(table.cells(name), are_categories),
        kind,
        place=lambda row: table.place(row, name),
        parse=lambda rows: table.of_rows(rows).numbers(name, may_be_infinite=True),
    )


def _read_weights(table: Table, name: str | None) -> np.ndarray:
    if name is None:
        return np.ones(len(table))
    weights = table.numbers(name)
    if (row := first_true(weights < 0)) is not None:
        raise InputError(f"{table.place(row, name)} is negative, but a weight must be 0 or more.")
    return weights


def _parse_levels(text: str) -> list[Any]:
    """Return the levels in "low,high", "3,2,1" or "(0, 5],(5, 25]". Quotes hold other commas."""
    quoted = text if '"' in text else INTERVAL.sub(r'"\g<0>"', text)
    cells = next(csv.reader([" ".join(quoted.splitlines())], skipinitialspace=True))
    levels = [cell.strip() for cell in cells]
    if len(levels) < 2 or "" in levels:
        raise InputError(
            f"--levels is {text!r}, but must list two or more, lowest first: low,medium,high."
        )
    if all(map(is_number, levels)):
        numbers = np.array(list(map(as_number, levels)))
        if np.isfinite(numbers).all():
            return _whole_if_possible(numbers).tolist()
    return levels


def _read_labels(table: Table, name: str, levels: Sequence[Any] | None) -> np.ndarray:
    """Return a column of labels, each as `levels` spells it; without those, numbers or text."""
    cells = table.text(name)
    if levels is None:
        return _labels_without_levels(table, name, cells)
    if all(isinstance(level, int | float) and not isinstance(level, bool) for level in levels):
        cells = table.numbers(name)
        level_of = {level: level for level in levels}
    else:
        exact = {str(level): level for level in levels}
        folded = {_folded(text): level for text, level in exact.items()}
        if len(folded) < len(exact):  # the levels themselves differ only in case
            folded = {}
        level_of = {cell: exact.get(cell, folded.get(_folded(cell))) for cell in set(cells)}
    labels = [level_of.get(cell) for cell in cells.tolist()]
    if None in labels:
        row = labels.index(None)
        raise InputError(
            f"{table.place(row, name)} holds {table.text(name)[row][:60]!r}, which is not among "
            f"the levels {some(levels, 20)}. Correct it, or train with it in --levels."
        )
    return np.array(labels, dtype=object)


def _folded(label: str) -> object:
    return interval_edges(label) or label.casefold()


def _labels_without_levels(table: Table, name: str, cells: np.ndarray) -> np.ndarray:
    spelling: dict[str, str] = {}
    for row, cell in enumerate(cells):
        if is_missing(cell):
            raise InputError(
                f"{table.place(row, name)} holds {cell!r}, a missing value. Fill it in or remove "
                "the row; if it is a level, list it in --levels."
            )
        if (first := spelling.setdefault(cell.casefold(), cell)) != cell and not is_number(cell):
            raise InputError(
                f"{table.place(row, name)} holds {cell!r}, and an earlier row {first!r}. "
                "List the levels in --levels, which matches them in any letter case."
            )
    if not any(map(is_number, spelling)):
        return cells
    try:
        return _whole_if_possible(table.numbers(name))
    except InputError as error:
        raise InputError(*error.parts, " If it is a level, list the levels in --levels.") from error


def _whole_if_possible(numbers: np.ndarray) -> np.ndarray:
    whole = (numbers == numbers.round()).all() and np.abs(numbers).max() <= 2**53
    return numbers.astype(np.int64) if whole else numbers


def _count_confusion(fitted: Fitted, columns: Sequence[Column], truth: np.ndarray) -> np.ndarray:
    """Count the rows by their true and their predicted level number; shape (levels, levels)."""
    counts = np.zeros((len(fitted.levels), len(fitted.levels)), np.int64)
    np.add.at(counts, (truth, fitted.predict(columns).numbers), 1)
    return counts


@dataclass(frozen=True)
class Report:
    """How well the predicted levels agree with the true ones."""

    levels: list[Any]  # lowest first
    confusion: np.ndarray  # the number of rows; shape (true levels, predicted levels)
    scored_on: Literal["hold-out", "training", "file"]
    notes: Sequence[str] = ()
    features: Mapping[str, Feature] | None = None  # after training, how each column was read

    def metrics(self) -> dict[str, float | None]:
        """Return each metric's value. Errors are counted in steps from level to level."""
        shares = self.confusion / self.confusion.sum()
        positions = np.arange(len(shares))
        steps = np.abs(positions[:, None] - positions)
        squared = float((shares * steps**2).sum())
        by_chance = float(shares.sum(axis=1) @ steps**2 @ shares.sum(axis=0))
        return {
            "MAE": float((shares * steps).sum()),
            "MSE": squared,
            "accuracy": float(shares.trace()),
            # Undefined where truth and prediction are one and the same level throughout.
            "quadratic_kappa": 1 - squared / by_chance if by_chance else None,
        }

    def printed_metrics(self) -> dict[str, str]:
        return {
            name: "n/a" if value is None else render.fixed(value, 4)
            for name, value in self.metrics().items()
        }

    def subject(self) -> str:
        """Return what was scored, such as "30 hold-out rows"."""
        noun = "row" if self.scored_on == "file" else f"{self.scored_on} row"
        return counted(self.confusion.sum(), noun)

    def to_dict(self) -> dict[str, Any]:
        report = {
            "format": 1,
            "scored_on": self.scored_on,
            "rows": int(self.confusion.sum()),
            "metrics": self.metrics(),
            "levels": [
                level if isinstance(level, int | float) else str(level) for level in self.levels
            ],
            "confusion": self.confusion.tolist(),
        }
        if self.features is not None:
            report["features"] = {name: asdict(feature) for name, feature in self.features.items()}
        return report

    def render(self, format: Literal["table", "json"]) -> str:
        """Return the report as the commands print it."""
        if format == "json":
            return json.dumps(self.to_dict(), indent=2)
        tables = []
        if self.features is not None:
            readings = [[name, _describe(feature)] for name, feature in self.features.items()]
            tables.append(render.Table(["column", "read as"], readings, labels=2))
        names = list(map(str, self.levels))
        counts = [[name, *map(str, row)] for name, row in zip(names, self.confusion, strict=True)]
        values = list(self.printed_metrics().items())
        tables.append(render.Table(["metric", self.subject()], values))
        tables.append(render.Table(["true \\ predicted", *names], counts, self.notes))
        return "\n\n".join(table.text() for table in tables)


def _describe(feature: Feature) -> str:
    """Return how a column was read, such as "numbers, some missing"."""
    if feature.kind == "empty":
        return "empty, and not used"
    if feature.kind == "category":
        count = len(feature.categories)
        names = some((name[:20] for name in feature.categories), limit=4)
        text = f"{count:,} {'category' if count == 1 else 'categories'} ({names})"
    else:
        text = f"{feature.kind}s"
    return f"{text}, some missing" if feature.has_missing else text


def _save_plot(report: Report, path: str) -> None:
    """Draw the confusion table beside the errors' distribution."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(5, 4))
    _draw_confusion(left, report)
    _draw_errors(right, report.confusion)
    values = (f"{name} {value}" for name, value in report.printed_metrics().items())
    figure.suptitle(f"{report.subject()}:  {',  '.join(values)}".replace("_", " "))
    write_plot(figure, path)


def _draw_confusion(axes: Axes, report: Report) -> None:
    counts = report.confusion
    # Shading by row keeps the rare levels visible.
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.figure.colorbar(image, ax=axes, label="share of the true level's rows")
    ticks = range(0, len(counts), math.ceil(len(counts) / _MOST_LABELS))
    names = [_shortened(str(report.levels[tick])) for tick in ticks]
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 30 else {}
    axes.set_xticks(ticks, names, **slant)
    axes.set_yticks(ticks, names)
    axes.set(xlabel="predicted level", ylabel="true level")
    if len(counts) <= _MOST_LABELS:
        for (true, predicted), count in np.ndenumerate(counts):
            colour = "white" if shares[true, predicted] > 0.6 else "black"
            axes.text(
                predicted, true, str(count or ""), ha="center", va="center", color=colour, size=9
            )


def _draw_errors(axes: Axes, counts: np.ndarray) -> None:
    true, predicted = np.nonzero(counts)
    widest = max(np.abs(predicted - true).max(), 1)
    errors = range(-widest, widest + 1)
    axes.bar(errors, [counts.trace(error) for error in errors])
    axes.locator_params(integer=True)
    axes.set(xlabel="predicted − true, in levels", ylabel="rows")
    axes.spines[["top", "right"]].set_visible(False)


def _shortened(name: str) -> str:
    return for_plot(name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…")
