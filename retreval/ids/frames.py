"""The values and ids of whatever carries any: a loaded file, or a pandas or polars object."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .loaded import Loaded
from .matching import NO_IDS, Ids
from .spelling import as_ids


def is_frame(values: object) -> bool:
    return _is(values, "pandas", "DataFrame") or _is(values, "polars", "DataFrame")


def split_ids(argument: str, given: Any) -> tuple[Any, tuple[Ids, Ids]]:
    """The bare values, and the ids of their rows and columns."""
    if type(given) is np.ndarray:
        return given, NO_IDS
    if isinstance(given, Loaded):
        rows, columns = (
            Ids(None if ids is None else as_ids(argument, ids))
            for ids in (given.row_ids, given.column_ids)
        )
        return given.values, (rows, columns)
    if _is(given, "pandas", "Series"):
        return _plain(given), (_labels(given.index), Ids())
    if _is(given, "pandas", "DataFrame"):
        return _plain(given), (_labels(given.index), _labels(given.columns))
    if _is(given, "polars", "DataFrame"):
        is_default = given.columns == [f"column_{at}" for at in range(given.width)]
        return given.to_numpy(), (
            Ids(),
            Ids() if is_default else Ids(as_ids(argument, given.columns), "frame"),
        )
    return given, NO_IDS


def _is(values: object, library: str, name: str) -> bool:
    return isinstance(values, getattr(sys.modules.get(library), name, ()))


def _plain(table: Any) -> np.ndarray:
    """pandas gives objects for its nullable numbers, and for booleans beside numbers."""
    values = table.to_numpy()
    types = table.dtypes if table.ndim == 2 else [table.dtype]
    if values.dtype == object and all(getattr(own, "kind", "O") in "biuf" for own in types):
        return table.to_numpy(float, na_value=np.nan)
    return values


def _labels(index: Any) -> Ids:
    is_unnamed_integers = index.name is None and getattr(index.dtype, "kind", "O") in "iu"
    if is_unnamed_integers and np.array_equal(index, np.arange(len(index))):
        return Ids(None, "numbering")
    if index.nlevels == 1 and index.hasnans:  # which no other label equals
        index = index.astype(object).fillna("nan")
    return Ids(as_ids("an index", index), "frame")
