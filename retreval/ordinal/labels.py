"""The labels that a model learns from: their levels, the order of those, and the rows' weights."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..backends.arrays import to_numpy
from ..errors import Hint, InputError, first_true, option, some
from ..io.text import is_number
from .columns import as_number, is_missing

MAX_LEVELS = 500

_EDGE = r"\s*([-+]?(?:inf|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))\s*"
INTERVAL = re.compile(rf"([(\[]){_EDGE},{_EDGE}([)\]])", re.IGNORECASE)

_FEW_LEVELS = 20
_ANSWERS = (["false", "true"], ["no", "yes"])
_LIST_LEVELS = Hint('levels=["low", "medium", "high"]', "--levels low,medium,high")


def align_rows(argument: str, values: Any, x: Any) -> Any:
    """Return a pandas Series in the order of the data frame `x`, and anything else as it is."""
    if not isinstance(x, pd.DataFrame) or not isinstance(values, pd.Series | pd.DataFrame):
        return values
    if len(values) != len(x) or values.index.equals(x.index):
        return values
    if values.index.is_unique and x.index.is_unique:
        positions = values.index.get_indexer(x.index)
        if (positions >= 0).all():
            return values.iloc[positions]
    # pandas' default index, beside other labels, names no row.
    default = pd.RangeIndex(len(x))
    if values.index.equals(default) or x.index.equals(default):
        return values
    raise InputError(
        f"{argument} has the index {some(values.index, 3)} and x has {some(x.index, 3)}, so their "
        f"rows cannot be matched. Give them the same index, or pass {argument}.to_numpy() to "
        "match them by position."
    )


def label_vector(y: Any, n_rows: int) -> np.ndarray:
    """Return `y` with one label a row, none of them missing; shape (rows,)."""
    labels = _as_array("y", y)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"y has shape {labels.shape}, but must be ({n_rows},): one label a row.")
    labels = labels.reshape(-1)
    if (row := first_true(pd.isna(labels))) is not None:
        raise InputError(f"y has a missing value in row {row}. Fill it in, or remove the row.")
    return labels


def _as_array(argument: str, values: Any) -> np.ndarray:
    try:
        labels = to_numpy(values)
    except ValueError as error:
        raise InputError(f"{argument} must be a flat list of labels ({error}).") from error
    # numpy would turn the 1 and the NaN of ["a", 1, nan] into text.
    return np.asarray(values, dtype=object) if labels.dtype.kind == "U" else labels


def declared_order(y: Any) -> Any:
    """Return the categories of an ordered pandas Categorical or a polars Enum; otherwise None."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    dtype: Any = getattr(y, "dtype", None)
    if type(dtype).__name__ == "Enum":
        return dtype.categories.to_list()
    return dtype.categories if getattr(dtype, "ordered", False) else None


def find_levels(labels: np.ndarray, order: Any) -> np.ndarray:
    """Return the levels, lowest first: `order`, or else the order that the labels show."""
    if order is None:
        try:
            levels = np.unique(labels)
        except TypeError as error:
            raise InputError(
                f"The labels cannot be sorted ({error}). Give the levels, lowest first."
            ) from error
    else:
        levels = _as_array("levels", order)
        if levels.ndim != 1 or len(set(levels.tolist())) != len(levels):
            raise InputError(
                f"levels is {repr(order)[:80]}, but must list each level once, lowest first."
            )
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"There are {len(levels):,} levels, but the limit is {MAX_LEVELS}. "
            "If the label is a continuous measure, group it into levels first."
        )
    if order is not None:
        return levels
    if len(levels) > _FEW_LEVELS and _looks_continuous(levels, len(labels)):
        raise InputError(
            f"The labels have {len(levels)} levels in {len(labels):,} rows, like a continuous "
            "measure. Group them into a few levels, or if they are meant so, list them in ",
            option("levels"),
            ".",
        )
    if len(levels) > 1 and isinstance(levels[0], str | bytes):
        return np.array(_order_of_texts(levels.tolist()), object)
    return levels


def _looks_continuous(levels: np.ndarray, n_rows: int) -> bool:
    fractions = sum(isinstance(level, float) and level % 1 != 0 for level in levels.tolist())
    return n_rows < 5 * len(levels) or fractions > 2 * _FEW_LEVELS


def _order_of_texts(levels: list[Any]) -> list[Any]:
    """Sort texts that spell numbers, intervals, or no and yes. Refuse any others."""
    texts = [str(level).strip().casefold() for level in levels]
    keys: list[Any]
    if all(is_number(text) and not is_missing(text) and "," not in text for text in texts):
        keys = list(map(as_number, texts))
    elif sorted(texts) in _ANSWERS:
        keys = texts
    else:
        keys = list(map(interval_edges, texts))
    if None in keys or len(set(keys)) < len(keys):
        raise InputError(
            f"The labels are text ({some((str(level)[:20] for level in levels), 10)}), which does "
            "not show their order. List them, lowest first, as in ",
            _LIST_LEVELS,
            ".",
        )
    return [level for _, level in sorted(zip(keys, levels, strict=True))]


def interval_edges(level: object) -> tuple[float, float, str] | None:
    """Return the ends and brackets of an interval such as "(5, 25]", or None if it is none."""
    match = INTERVAL.fullmatch(str(level))
    if match is None:
        return None
    return float(match[2]), float(match[3]), match[1] + match[4]


def sorting_order(levels: np.ndarray) -> np.ndarray:
    """Return the positions that sort the levels as scikit-learn would, if they can be sorted."""
    try:
        return np.argsort(levels)
    except TypeError:
        return np.arange(len(levels))


def level_numbers(labels: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return each label's position among the levels; shape (rows,)."""
    number_of = {level: number for number, level in enumerate(levels)}
    try:
        return np.array([number_of[label] for label in labels], dtype=np.int64)
    except KeyError as error:
        raise InputError(
            f"The label {str(error.args[0])[:60]!r} is not among the levels {some(levels, 20)}. "
            "Correct it, or list it among the levels for training."
        ) from None


def sample_weights(values: Any, n_rows: int) -> np.ndarray:
    """Return each row's weight, scaled to at most 1; shape (rows,)."""
    return np.ones(n_rows) if values is None else _checked_weights("sample_weight", values, n_rows)


def with_class_weight(
    weights: np.ndarray, class_weight: object, numbers: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Return each row's weight times that of its level, whose position `numbers` gives."""
    if class_weight is None:
        return weights
    if isinstance(class_weight, Mapping):
        if unknown := [label for label in class_weight if label not in set(levels)]:
            raise InputError(
                f"class_weight names {some(unknown)}, but the levels are {some(levels, 20)}."
            )
        by_level = [class_weight.get(level, 1) for level in levels]
        return weights * _checked_weights("class_weight", by_level, len(levels))[numbers]
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise InputError(
            f'class_weight is {class_weight!r}, but must be "balanced" or {{label: weight}}.'
        )
    totals = np.bincount(numbers, weights)
    return weights / np.where(totals > 0, totals, 1)[numbers]


def _checked_weights(argument: str, values: Any, count: int) -> np.ndarray:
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
