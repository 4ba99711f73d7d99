"""The columns of whatever `fit` and `predict` are given as `x`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from ..backends.arrays import as_matrix, is_scipy_sparse, library_of, to_numpy
from ..errors import InputError, Part, some
from ._cells import Kind, Texts, finite, kind_of, numbers_in

Given = TypeVar("Given")
Read = TypeVar("Read")

_NUMBERS = (Real, Decimal, np.bool_)
_MOST_FAULTS = 20


@dataclass(frozen=True, eq=False)
class Column:
    name: str | int
    values: np.ndarray  # of any type
    are_categories: bool

    def place(self, row: int) -> str:
        return f"x, row {row}, column {self.name!r}"

    def kind(self) -> Kind:
        if self.values.dtype.kind == "b":
            return "boolean"
        if self.values.dtype.kind in "iuf" and not self.are_categories:
            return "number"
        return kind_of(self.texts(), self.place)

    def numbers(self) -> np.ndarray:
        if self.values.dtype.kind in "biuf":
            return finite(self.values.astype(np.float64), self.place)
        texts = self.texts()

        def parse(rows: np.ndarray) -> np.ndarray:
            return np.array([self._number(texts.distinct[texts.codes[row]], row) for row in rows])

        return numbers_in(texts, self.place, parse)

    def texts(self) -> Texts:
        """Each cell as a CSV file would have it."""
        import pandas as pd

        cells = np.where(pd.isna(self.values), "", self.values.astype(object))
        odd = {kind for kind in set(map(type, cells)) if not issubclass(kind, (str, *_NUMBERS))}
        if odd and not self.are_categories:
            row = next(row for row, cell in enumerate(cells) if type(cell) in odd)
            raise InputError(
                f"{self.place(row)} holds {str(cells[row])[:60]!r}, of type "
                f"{type(cells[row]).__name__}, but a feature must be a number, a boolean or text. "
                "Convert that column, or drop it."
            )
        return Texts.of(
            np.array([str(cell).strip() for cell in cells], object), self.are_categories
        )

    def _number(self, text: str, row: int) -> float:
        try:
            return float(text.replace("−", "-").replace("_", "?"))
        except ValueError:
            raise InputError(
                f"{self.place(row)} holds {text[:60]!r}, but the column must hold numbers. Correct "
                "it, or leave it empty if it is missing."
            ) from None


def column_names(x: Any) -> list[str] | None:
    """A data frame's, as text. pandas' default 0, 1, 2… are positions."""
    if not hasattr(x, "iloc") and not hasattr(x, "get_columns"):
        return None
    names = list(getattr(x, "columns", ()))
    return None if names == list(range(len(names))) else list(map(str, names))


def columns_of(x: Any, names: Sequence[str] | None) -> list[Column]:
    """Of a table with named columns, those in `names`, in that order. Otherwise all."""
    is_frame = hasattr(x, "columns") and (hasattr(x, "iloc") or hasattr(x, "get_columns"))
    if not is_frame or 0 in x.shape:
        cells = _cells(x)
        labels: Sequence[str | int] = (
            names if names is not None and len(names) == cells.shape[1] else range(cells.shape[1])
        )
        return [Column(label, values, False) for label, values in zip(labels, cells.T, strict=True)]
    held = list(x.columns)
    chosen = _chosen(held, names)
    series = [x.iloc[:, at] if hasattr(x, "iloc") else x[:, at] for at in chosen]
    return [_of_series(str(held[at]), own) for at, own in zip(chosen, series, strict=True)]


def read_each(read: Callable[[Given], Read], columns: Iterable[Given]) -> list[Read]:
    """If several are bad, one error names them all."""
    found, by_message = [], {}
    for column in columns:
        try:
            found.append(read(column))
        except InputError as fault:
            by_message[str(fault)] = fault
    faults = list(by_message.values())
    if len(faults) == 1:
        raise faults[0]
    if faults:
        listed: list[Part] = [part for of in faults[:_MOST_FAULTS] for part in ("\n- ", *of.parts)]
        more = f"\n- and {len(faults) - _MOST_FAULTS:,} more." * (len(faults) > _MOST_FAULTS)
        raise InputError(f"{len(faults):,} columns cannot be read:", *listed, more)
    return found


def _chosen(held: list[Any], names: Sequence[str] | None) -> Sequence[int]:
    texts, positions = list(map(str, held)), range(len(held))
    if names is None:  # as trained on a frame with the default 0, 1, 2…
        return [held.index(at) for at in positions] if set(held) == set(positions) else positions
    counts = Counter(texts)
    if missing := [name for name in names if name not in counts]:
        is_unnamed = len(missing) == len(names) and not any(isinstance(name, str) for name in held)
        if is_unnamed or held == list(positions):
            return positions
        raise InputError(
            f"x lacks the columns {some(missing)}, which the model was trained on. "
            f"It has {some(held, limit=20)}."
        )
    if repeated := [name for name in names if counts[name] > 1]:
        raise InputError(f"x has two columns named {repeated[0]!r}. Rename one.")
    place_of = dict(zip(texts, positions, strict=True))
    return [place_of[name] for name in names]


def _of_series(name: str, series: Any) -> Column:
    dtype, values = series.dtype, np.asarray(series)
    are_categories = str(dtype).lower().startswith(("categor", "enum"))
    # Ordered numbers say more as numbers.
    is_scale = getattr(dtype, "ordered", False) and values.dtype.kind in "iuf"
    if values.dtype.kind in "mM":
        values = np.array(series.to_list(), object)
    return Column(name, values, are_categories and not is_scale)


def _cells(x: Any) -> np.ndarray:
    if isinstance(x, np.ma.MaskedArray):
        x = np.where(np.ma.getmaskarray(x), np.nan, x.data.astype(object))
    if library_of(x) == "numpy" and not is_scipy_sparse(x):
        with suppress(ValueError):  # ragged, which as_matrix explains
            cells = np.asarray(x)
            if cells.ndim == 2 and cells.size and cells.dtype.kind in "OUT":
                return np.asarray(x, dtype=object)
    return to_numpy(as_matrix("x", x, "(rows, features)"))
