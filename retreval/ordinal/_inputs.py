"""Checking and converting the labels, weights and settings that `fit` is given."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..backends.arrays import to_numpy
from ..errors import InputError, first_true, option, some, warn
from ._intervals import edges_of

MAX_LEVELS = 500
_FEW_LEVELS = 20


def label_vector(y: Any, n_rows: int) -> np.ndarray:
    """`y` with one label a row, none missing."""
    import pandas as pd

    labels = _labels_as_given("y", y)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"y has shape {labels.shape}, but must be ({n_rows},): one label a row.")
    labels = labels.reshape(-1)
    if (row := first_true(pd.isna(labels))) is not None:
        raise InputError(f"y has a missing value in row {row}. Fill it in, or remove the row.")
    return labels


def _labels_as_given(argument: str, values: Any) -> np.ndarray:
    try:
        labels = to_numpy(values)
    except ValueError as error:
        raise InputError(f"{argument} must be a flat list of labels ({error}).") from error
    # numpy would turn the 1 and the NaN of ["a", 1, nan] into text.
    return np.asarray(values, dtype=object) if labels.dtype.kind == "U" else labels


def declared_order(y: Any) -> Any:
    """The categories of an ordered pandas Categorical; otherwise None."""
    dtype: Any = getattr(y, "dtype", None)
    return dtype.categories if getattr(dtype, "ordered", False) else None


def find_levels(labels: np.ndarray, order: Any) -> np.ndarray:
    """The levels, lowest first: `order`, or else the sorted labels."""
    if order is None:
        try:
            levels = np.unique(labels)
        except TypeError as error:
            raise InputError(
                f"The labels cannot be sorted ({error}). Give the levels, lowest first."
            ) from error
    else:
        levels = _labels_as_given("levels", order)
        if levels.ndim != 1 or len(set(levels.tolist())) != len(levels):
            raise InputError(f"levels is {order!r}, but must list each level once, lowest first.")
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"There are {len(levels):,} levels, but the limit is {MAX_LEVELS}. "
            "If the label is a continuous measure, group it into levels first."
        )
    if order is not None:
        return levels
    if len(levels) > _FEW_LEVELS and _looks_continuous(levels, len(labels)):
        warn(
            f"The labels have {len(levels)} levels in {len(labels):,} rows, like a continuous "
            "measure. Group them into a few levels, or if they are meant so, list them in ",
            option("levels"),
            ".",
        )
    elif len(levels) > 1 and isinstance(levels[0], str):
        if all(map(edges_of, levels)):
            return np.array(sorted(levels, key=lambda level: edges_of(level) or ()), object)
        warn(
            f"The levels are text, so they are taken in alphabetical order: {some(levels, 10)}. "
            "If that is not their order, list them, lowest first, in ",
            option("levels"),
            ".",
        )
    return levels


def _looks_continuous(levels: np.ndarray, rows: int) -> bool:
    fractions = sum(isinstance(level, float) and level % 1 != 0 for level in levels.tolist())
    return rows < 5 * len(levels) or fractions > 2 * _FEW_LEVELS


def level_numbers(labels: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each label's position among the levels."""
    number_of = {level: number for number, level in enumerate(levels)}
    try:
        return np.array([number_of[label] for label in labels], dtype=np.int64)
    except KeyError as error:
        raise InputError(
            f"The label {str(error.args[0])!r} is not among the levels {some(levels, 20)}. "
            "Correct it, or list it among the levels for training."
        ) from None


def row_weights(
    numbers: np.ndarray, levels: np.ndarray, sample_weight: Any, class_weight: Any
) -> np.ndarray:
    """Each row's sample weight times its level's weight."""
    weights = sample_weights(sample_weight, len(numbers))
    if isinstance(class_weight, Mapping):
        if unknown := [label for label in class_weight if label not in set(levels)]:
            raise InputError(
                f"class_weight names {some(unknown)}, but the levels are {some(levels, 20)}."
            )
        by_level = [class_weight.get(level, 1) for level in levels]
        return weights * _weights("class_weight", by_level, len(levels))[numbers]
    if class_weight is None:
        return weights
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise InputError(
            f'class_weight is {class_weight!r}, but must be "balanced" or {{label: weight}}.'
        )
    totals = np.bincount(numbers, weights)
    return weights / np.where(totals > 0, totals, 1)[numbers]


def sample_weights(values: Any, n_rows: int) -> np.ndarray:
    return np.ones(n_rows) if values is None else _weights("sample_weight", values, n_rows)


def _weights(argument: str, values: Any, count: int) -> np.ndarray:
    try:
        weights = to_numpy(values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument} must hold numbers ({error}).") from error
    if weights.shape != (count,):
        raise InputError(f"{argument} has shape {weights.shape}, but must be ({count},).")
    if (at := first_true(~np.isfinite(weights) | (weights < 0))) is not None:
        raise InputError(
            f"{argument} holds {weights[at]:g}, but weights must be finite and 0 or more."
        )
    if not weights.any():
        raise InputError(f"{argument} is zero throughout. Give some rows a positive weight.")
    return weights / weights.max()


def check_schedule(epochs: Any, batch_size: Any, learning_rate: Any) -> None:
    for argument, value, least in (("epochs", epochs, 1), ("batch_size", batch_size, 2)):
        if value is not None and not (isinstance(value, Integral) and int(value) >= least):
            raise InputError(f"{argument} is {value!r}, but must be an integer from {least} up.")
    rate = learning_rate
    if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) < np.inf):
        raise InputError(f"learning_rate is {rate!r}, but must be a positive number, such as 0.01.")


def random_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state is {random_state!r}, but must be None, an integer from 0 up, "
            "or a numpy generator."
        ) from error
