"""The features, labels and weights in a delimited table."""

from __future__ import annotations

import csv
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, first_true, some
from ..io.named_columns import Table
from ..io.sheet import is_number
from ..ordinal._cells import Kind, Texts, is_missing, kind_of, numbers_in
from ..ordinal._intervals import INTERVAL, edges_of

_INDEX_NAME = re.compile(r"(Unnamed: 0)?")


def feature_names(table: Table, others: Sequence[str]) -> list[str]:
    """Every column but `others` and the row index that pandas and R write."""
    left_out = {table.position(name) for name in others}
    names = []
    for at, name in enumerate(table.names):
        if at in left_out or (at == 0 and _INDEX_NAME.fullmatch(name)):
            continue
        if name:
            names.append(name)
        elif (table.cells[:, at] != "").any():
            raise InputError(
                f"{table.sheet.path}: column {at + 1} has values but no name. Give it one."
            )
    if not names:
        raise InputError(
            f"{table.sheet.path} has no feature column: its header holds {some(table.names)}. "
            "Check the file, --ignore and --separator."
        )
    return names


def unnamed_features(table: Table, count: int, others: Sequence[str]) -> list[str]:
    """The columns for a model that was trained on an array, and so knows no names."""
    names = feature_names(table, [name for name in others if name in table])
    if len(names) != count or all(map(is_number, names)):
        raise InputError(
            f"The model has no column names, so {table.sheet.path} needs a header of {count} "
            f"feature names, in the order of training, but it has {some(names, 20)}. "
            "Correct the file, or train on a data frame, whose names are kept."
        )
    warnings.warn(
        f"The model has no column names, so it takes {some(names, 20)} in this order.", stacklevel=2
    )
    return names


def feature(table: Table, name: str, kind: Kind | None = None, are_categories: bool = False) -> Any:
    """A column for a data frame, as a model reads it, or else as its cells suggest."""
    if kind == "empty":
        return np.full(len(table), np.nan)
    if kind != "category" and not are_categories:
        with suppress(InputError):
            return table.numbers(name)
    texts, place = (
        Texts.of(table.cells[:, table.position(name)], are_categories),
        partial(table.place, name=name),
    )
    is_guessed, kind = kind is None, kind or kind_of(texts, place)
    if kind == "category":
        return pd.Categorical.from_codes(texts.codes, pd.Index(texts.distinct, dtype=object))
    numbers = numbers_in(
        texts, place, lambda rows: table.of_rows(rows).numbers(name, may_be_infinite=True)
    )
    return pd.array(numbers, "boolean") if kind == "boolean" and is_guessed else numbers


def weights(table: Table, name: str) -> np.ndarray:
    values = table.numbers(name)
    if (row := first_true(values < 0)) is not None:
        raise InputError(f"{table.place(row, name)} is negative, but a weight must be 0 or more.")
    return values


def parse_levels(text: str) -> list[Any]:
    """The levels in "low,medium,high", "3,2,1" or "(0, 5],(5, 25]". Quotes hold other commas."""
    quoted = text if '"' in text else INTERVAL.sub(r'"\g<0>"', text)
    levels = [
        level.strip()
        for level in next(csv.reader([" ".join(quoted.splitlines())], skipinitialspace=True))
    ]
    if len(levels) < 2 or "" in levels:
        raise InputError(
            f"--levels is {text!r}, but must list two or more, lowest first: low,medium,high."
        )
    if all(map(is_number, levels)):
        numbers = np.array([float(level.replace("−", "-")) for level in levels])
        if np.isfinite(numbers).all():
            return _whole_if_possible(numbers).tolist()
    return levels


def labels(table: Table, name: str, levels: Sequence[Any] | None) -> np.ndarray:
    """A column of labels, each as `levels` spells it. Without levels, numbers or else text."""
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
    found = [level_of.get(cell) for cell in cells.tolist()]
    if None in found:
        row = found.index(None)
        raise InputError(
            f"{table.place(row, name)} holds {table.text(name)[row][:60]!r}, which is not among "
            f"the levels {some(levels, 20)}. Correct it, or train with it in --levels."
        )
    return np.array(found, dtype=object)


def _folded(label: str) -> object:
    return edges_of(label) or label.casefold()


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
