"""Training, predicting and evaluating from files, for the command line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError, some
from ...ordinal import _inputs
from ...ordinal._estimator import OrdinalRegressor, fitted_of
from ...ordinal._splits import stratified_holdout
from ...rendering import table as output
from ...support.atomic_write import replacing
from ...text.named_columns import Table, read_table
from ..output import check_outputs
from . import columns
from .confusion import Confusion, count_confusion
from .confusion_plot import save_plot


def train(
    data: str,
    dialect: Mapping[str, Any],
    *,
    target: str,
    out: str,
    ignore: Sequence[str],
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
    table = read_table(data, required=others, **dialect)
    names = columns.feature_names(table, others)
    x = pd.DataFrame(
        columns.features(table, names, "To leave a column out, name it in --ignore."),
        columns=names,
    )
    order = None if levels is None else columns.parse_levels(levels)
    labels = columns.labels(table, target, order)
    weights = np.ones(len(table)) if weight is None else columns.weights(table, weight)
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

    notes = [f"trained on {len(y):,} rows of {len(names):,} features: {some(names, 20)}"]
    if not holdout:
        notes.append("Nothing was held out, so new rows will score worse than these.")
    scored = held if holdout else ~held
    confusion = count_confusion(labels[scored], model.predict(x[scored]), model.classes_)
    report = Confusion(found.tolist(), confusion, "hold-out" if holdout else "training", notes)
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
    truth = columns.labels(table, target, levels)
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
    table, x = _read_features(model, data, dialect, keep)
    kept = [table.position(name) for name in keep]
    added = ["prediction", "expected_level", *(f"p_{level}" for level in model.classes_)]
    if clashes := [table.names[at] for at in kept if table.names[at] in added]:
        raise InputError(f"--keep names {some(clashes)}, as the output does. Rename that column.")
    numbers = np.column_stack([model.expected_level(x), model.predict_proba(x)]).tolist()
    rows = [
        [*cells, str(label), *(output.Number(repr(value)) for value in values)]
        for cells, label, values in zip(
            table.cells[:, kept], model.predict(x), numbers, strict=True
        )
    ]
    text = output.Table([*(table.names[at] for at in kept), *added], rows).csv()
    if out is not None:
        with replacing(out) as draft:
            draft.write_text(text + "\n", encoding="utf-8")
    return text


def _read_features(
    model: OrdinalRegressor, data: str, dialect: Mapping[str, Any], others: Sequence[str]
) -> tuple[Table, np.ndarray]:
    names, target = fitted_of(model).columns, fitted_of(model).target
    table = read_table(data, required=[*(names or ()), *others], **dialect)
    if names is None:
        others = [*others, *([] if target is None else [target])]
        names = columns.unnamed_features(table, model.n_features_in_, others)
    return table, columns.features(table, names)


def _check_outputs(inputs: Sequence[str], out: str | None, plot: str | None) -> None:
    check_outputs(inputs, {"out": out, "plot": plot})
