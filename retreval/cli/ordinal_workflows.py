"""Training, predicting and evaluating from files, for the command line."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, some, warn
from ..io.named_columns import Table, read_table
from ..io.writing import replacing
from ..ordinal import _inputs
from ..ordinal._estimator import OrdinalRegressor, fitted_of, predictions
from ..ordinal._features import Feature
from ..ordinal._splits import stratified_holdout
from ..ordinal._tables import read_each
from ..results import render as output
from . import ordinal_columns
from .ordinal_confusion import Confusion, count_confusion
from .ordinal_confusion_plot import save_plot
from .output import check_outputs


def train(
    data: str,
    dialect: Mapping[str, Any],
    *,
    target: str,
    out: str,
    ignore: Sequence[str],
    categorical: Sequence[str],
    weight: str | None,
    levels: str | None,
    holdout: float,
    seed: int,
    plot: str | None,
    **settings: Any,
) -> Confusion:
    """Fit on all but the hold-out, save that model, and score it on the hold-out."""
    if not 0 <= holdout < 1:
        raise InputError(f"--holdout is {holdout}, but must be a share from 0 to below 1: 0.2.")
    _check_outputs([data], out, plot)
    others = [target, *ignore, *([] if weight is None else [weight])]
    table = read_table(data, required=[*others, *categorical], **dialect)
    names = ordinal_columns.feature_names(table, others)
    declared = {table.names[table.position(name)] for name in categorical}
    order = None if levels is None else ordinal_columns.parse_levels(levels)
    readers: list[Callable[[], Any]] = [
        *(partial(ordinal_columns.feature, table, name, None, name in declared) for name in names),
        lambda: ordinal_columns.labels(table, target, order),
        lambda: np.ones(len(table)) if weight is None else ordinal_columns.weights(table, weight),
    ]
    *features, labels, weights = read_each(lambda read: read(), readers)
    x = pd.DataFrame(dict(zip(names, features, strict=True)))
    found = _inputs.find_levels(labels, order)

    numbers = _inputs.level_numbers(labels, found)
    held = stratified_holdout(numbers, holdout, np.random.default_rng(seed))
    if holdout and not held.any() and len(set(numbers)) > 1:
        raise InputError(
            f"--holdout {holdout:g} holds out none of the {len(table):,} rows, since every level "
            "keeps a row to train on. Raise it, or pass --holdout 0 to train on them all."
        )
    y = pd.Series(labels[~held], name=table.names[table.position(target)])
    model = OrdinalRegressor(random_state=seed, levels=found.tolist(), **settings)
    model.fit(x[~held], y, weights[~held]).save(out)

    notes = [f"trained on {len(y):,} rows of {len(names):,} features"]
    if not holdout:
        notes.append("Nothing was held out, so new rows will score worse than these.")
    scored = held if holdout else ~held
    confusion = count_confusion(labels[scored], model.predict(x[scored]), model.classes_)
    report = Confusion(
        found.tolist(),
        confusion,
        "hold-out" if holdout else "training",
        notes,
        dict(zip(names, fitted_of(model).readings, strict=True)),
    )
    if plot is not None:
        save_plot(report, plot)
    return report


def evaluate(
    model_path: str,
    data: str,
    dialect: Mapping[str, Any],
    *,
    target: str | None,
    device: str | None,
    plot: str | None,
) -> Confusion:
    _check_outputs([model_path, data], None, plot)
    model = OrdinalRegressor.load(model_path, device)
    target = fitted_of(model).target if target is None else target
    if target is None:
        raise InputError("The model does not know its label column's name. Pass --target.")
    table, x = _read_features(model, data, dialect, [target])
    levels = model.classes_.tolist()
    truth = ordinal_columns.labels(table, target, levels)
    report = Confusion(levels, count_confusion(truth, model.predict(x), model.classes_), "file")
    if plot is not None:
        save_plot(report, plot)
    return report


def predict(
    model_path: str,
    data: str,
    dialect: Mapping[str, Any],
    *,
    keep: Sequence[str],
    device: str | None,
    out: str | None,
) -> str:
    """The predictions as CSV, which is also written to `out` if that is given."""
    _check_outputs([model_path, data], out, None)
    model = OrdinalRegressor.load(model_path, device)
    table, x = _read_features(model, data, dialect, keep, may_lack_all=True)
    kept = [table.position(name) for name in keep]
    added = ["prediction", "expected_level", *(f"p_{level}" for level in model.classes_)]
    if clashes := [table.names[at] for at in kept if table.names[at] in added]:
        raise InputError(f"--keep names {some(clashes)}, as the output does. Rename that column.")
    labels, expected, probabilities = predictions(model, x)
    numbers = np.column_stack([expected, probabilities]).tolist()
    rows = [
        [*cells, str(label), *(output.Number(repr(value)) for value in values)]
        for cells, label, values in zip(table.cells[:, kept], labels, numbers, strict=True)
    ]
    text = output.Table([*(table.names[at] for at in kept), *added], rows).csv()
    if out is not None:
        with replacing(out) as draft:
            draft.write_text(text + "\n", encoding="utf-8")
    return text


def _read_features(
    model: OrdinalRegressor,
    data: str,
    dialect: Mapping[str, Any],
    others: Sequence[str],
    may_lack_all: bool = False,
) -> tuple[Table, pd.DataFrame]:
    fitted = fitted_of(model)
    names, target = fitted.columns, fitted.target
    table = read_table(data, required=[*(names or ()), *others], **dialect)
    if names is None:
        others = [*others, *([] if target is None else [target])]
        names = ordinal_columns.unnamed_features(table, model.n_features_in_, others)
    if may_lack_all:
        table = _with_rows_that_lack_all(table, fitted.readings)
    readings = zip(names, fitted.readings, strict=True)
    features = read_each(
        lambda pair: ordinal_columns.feature(table, pair[0], pair[1].kind), readings
    )
    return table, pd.DataFrame(dict(zip(names, features, strict=True)))


def _with_rows_that_lack_all(table: Table, features: Sequence[Feature]) -> Table:
    """A row of empty cells is a spreadsheet's blank line, or one whose values are all missing."""
    if not (lines := table.lines_of_empty_cells()):
        return table
    seen = f"{table.sheet.path} has only empty cells in row{'s' * (len(lines) > 1)} {some(lines)}"
    if all(feature.has_missing or feature.kind == "empty" for feature in features):
        warn(f"{seen}. Since any feature can be missing, each such row gets a prediction.")
        return table.with_empty_rows(lines)
    if (table.cells == "").any():
        warn(f"{seen}. Such a row is taken for a blank line, and gets no prediction.")
    return table


def _check_outputs(inputs: Sequence[str], out: str | None, plot: str | None) -> None:
    check_outputs(inputs, {"out": out, "plot": plot})
