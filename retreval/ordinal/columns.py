"""Reading a table's columns as numbers, booleans or categories.

Data frames, arrays and files follow the same rules, so a model from one predicts on the others.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from ..backends.arrays import as_matrix, is_scipy_sparse, library_of, to_numpy
from ..errors import Hint, InputError, Part, first_true, some
from ..io.text import is_number

Kind: TypeAlias = Literal["number", "boolean", "category", "empty"]
Place: TypeAlias = Callable[[int], str]  # says where a row's cell is, for a message
T = TypeVar("T")

# How spreadsheets, R, pandas and databases write a missing value. "None" is often a real level.
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
MAX_CATEGORIES = 1000
DECLARE = Hint('convert it with .astype("category")', "name it in --categorical")
LEAVE_OUT = Hint("Drop that column", "Leave that column out with --ignore")

_BOOLEANS = {"true": 1.0, "false": 0.0}
_CELL_TYPES = (str, Real, Decimal, np.bool_)
_GROUPED_THOUSANDS = re.compile(r"[-+−]?\d{1,3}([,.' \u00a0\u202f]\d{3})+([.,]\d*)?")
_FEW_CATEGORIES = 10
_MOST_FAULTS = 20


class Texts(NamedTuple):
    """A column of text, with each distinct text stored once."""

    codes: np.ndarray  # each row's position in `distinct`; shape (rows,)
    distinct: list[str]  # stripped; "" is a missing value
    are_categories: bool = False  # whether the user declared them so

    @classmethod
    def from_cells(cls, cells: np.ndarray, are_categories: bool = False) -> Texts:
        codes, distinct = pd.factorize(cells)
        return cls(codes, list(distinct), are_categories)

    def mask(self, condition: Callable[[str], object]) -> np.ndarray:
        """Return whether each row's text meets the condition; shape (rows,)."""
        return np.array([bool(condition(text)) for text in self.distinct], bool)[self.codes]


class Column(NamedTuple):
    """One column of a table, after it was read."""

    name: str | int
    kind: Kind
    values: np.ndarray | Texts  # `Texts` for categories; else float64 (rows,), NaN where missing

    @property
    def n_rows(self) -> int:
        return len(self.values.codes if isinstance(self.values, Texts) else self.values)

    def take(self, rows: np.ndarray) -> Column:
        """Return the column with those rows alone."""
        if isinstance(self.values, Texts):
            return self._replace(values=self.values._replace(codes=self.values.codes[rows]))
        return self._replace(values=self.values[rows])


def is_missing(text: str) -> bool:
    """Return whether the text stands for a missing value."""
    return text.casefold() in MISSING_WORDS


def as_number(text: str) -> float:
    """Return the value of a text for which `is_number` holds."""
    return float(text.replace("−", "-").replace(",", "."))


def folded(text: str) -> str | float:
    """Return what two spellings of one category share: "Red" and "red", or "2" and "2.0"."""
    if is_number(text) and not is_missing(text):
        return as_number(text)
    return unicodedata.normalize("NFC", text).casefold()


def read_all(readers: Iterable[Callable[[], T]]) -> list[T]:
    """Return what each reader returns. If several refuse their column, one error names them all."""
    results = []
    faults: dict[str, InputError] = {}
    for read in readers:
        try:
            results.append(read())
        except InputError as fault:
            faults[str(fault)] = fault
    if not faults:
        return results
    if len(faults) == 1:
        raise faults.popitem()[1]
    parts: list[Part] = [f"{len(faults):,} columns cannot be read:"]
    for listed in list(faults.values())[:_MOST_FAULTS]:
        parts += ["\n- ", *listed.parts]
    if len(faults) > _MOST_FAULTS:
        parts.append(f"\n- and {len(faults) - _MOST_FAULTS:,} more.")
    raise InputError(*parts)


def read_texts(
    name: str | int,
    texts: Texts,
    kind: Kind | None,
    place: Place,
    parse: Callable[[np.ndarray], np.ndarray],
) -> Column:
    """Read text as a column of that kind, or without one, of the kind that its cells show.

    `parse` returns the numbers in some rows, or refuses them.
    """
    kind = kind or _kind_of(texts, place)
    if kind == "category":
        return Column(name, kind, texts)
    values = np.array([_BOOLEANS.get(text.casefold(), np.nan) for text in texts.distinct])
    values = values[texts.codes]
    rows = np.flatnonzero(np.isnan(values) & ~texts.mask(is_missing))
    if rows.size:
        values[rows] = parse(rows)
    return Column(name, kind, _finite(values, place))


def _finite(values: np.ndarray, place: Place) -> np.ndarray:
    if (row := first_true(np.isinf(values))) is not None:
        raise InputError(f"{place(row)} holds an infinite value. Correct it, or leave it empty.")
    return values


def _kind_of(texts: Texts, place: Place) -> Kind:
    """Return what a column of text holds. Refuse free text, and numbers with a stray word."""
    filled = [text for text in texts.distinct if not is_missing(text)]
    if texts.are_categories:
        if len(filled) > MAX_CATEGORIES:
            raise InputError(
                f"{place(0)} is in a column of {len(filled):,} categories, but the limit is "
                f"{MAX_CATEGORIES:,}. ",
                LEAVE_OUT,
                ", or merge the rare categories.",
            )
        return "category"
    numbers = set(filter(_is_meant_as_number, filled))
    words = set(filled) - numbers
    if not words:
        are_booleans = all(text.casefold() in _BOOLEANS for text in filled)
        return "boolean" if filled and are_booleans else "number"

    is_word = texts.mask(words.__contains__)
    word_rows = int(is_word.sum())
    number_rows = int(texts.mask(numbers.__contains__).sum())
    row = int(is_word.argmax())
    seen = f"{place(row)} holds {texts.distinct[texts.codes[row]][:60]!r}"
    if number_rows > word_rows or len(numbers) > max(len(words), _FEW_CATEGORIES):
        raise InputError(
            f"{seen}, in a column of numbers. Correct it, or leave it empty if it is missing. "
            "If the column holds categories, ",
            DECLARE,
            ".",
        )
    _refuse_free_text(seen, filled, word_rows + number_rows)
    return "category"


def _is_meant_as_number(text: str) -> bool:
    # "2,374.6" counts, so that it is refused for its grouping and never becomes a category.
    is_grouped = _GROUPED_THOUSANDS.fullmatch(text) is not None
    return is_number(text) or is_grouped or text.casefold() in _BOOLEANS


def _refuse_free_text(seen: str, filled: list[str], n_rows: int) -> None:
    is_wordy = sum(text.count(" ") for text in filled) >= 3 * len(filled)
    is_unrepeated = 2 * len(filled) > n_rows and (is_wordy or len(filled) > _FEW_CATEGORIES)
    fix: list[Part]
    if len(filled) > MAX_CATEGORIES:
        fix = [f": the limit is {MAX_CATEGORIES:,} categories."]
    elif is_unrepeated:
        fix = [", or if it does hold categories, ", DECLARE, "."]
    else:
        return
    raise InputError(
        f"{seen}, and its column has {len(filled):,} different texts in {n_rows:,} rows: free "
        "text, dates or ids, not categories. ",
        LEAVE_OUT,
        *fix,
    )


def column_names(x: Any) -> list[str] | None:
    """Return a data frame's column names, as text. pandas' default 0, 1, 2… are no names."""
    if not _is_frame(x):
        return None
    names = list(x.columns)
    return None if names == list(range(len(names))) else list(map(str, names))


def read_columns(
    x: Any, names: Sequence[str] | None, kinds: Sequence[Kind] | None = None
) -> list[Column]:
    """Read a data frame's columns of those `names`, or else all the columns of `x`.

    `kinds` are a trained model's. Without them, each column's cells show its kind.
    """
    raw = _raw_columns(x, names)
    if kinds is not None and len(raw) != len(kinds):
        raise InputError(
            f"x has {len(raw)} features, but the model was trained on {len(kinds)}. "
            "Pass the same columns, in the same order."
        )
    return read_all(
        partial(_read_values, *column, kind=kinds[at] if kinds else None)
        for at, column in enumerate(raw)
    )


def _read_values(
    name: str | int, values: np.ndarray, are_categories: bool, kind: Kind | None
) -> Column:
    def place(row: int) -> str:
        return f"x, row {row}, column {name!r}"

    if kind == "empty":
        return Column(name, kind, np.full(len(values), np.nan))
    if kind is None and values.dtype.kind == "b":
        kind = "boolean"
    if kind is None and values.dtype.kind in "iuf" and not are_categories:
        kind = "number"
    if values.dtype.kind in "biuf" and kind in ("number", "boolean"):
        return Column(name, kind, _finite(values.astype(np.float64), place))
    texts = _as_texts(values, are_categories, place)

    def parse(rows: np.ndarray) -> np.ndarray:
        return np.array([_parse(texts.distinct[texts.codes[row]], row, place) for row in rows])

    return read_texts(name, texts, kind, place, parse)


def _as_texts(values: np.ndarray, are_categories: bool, place: Place) -> Texts:
    """Return each cell as a CSV file would have it."""
    cells = np.where(pd.isna(values), "", values.astype(object))
    odd_types = {held for held in set(map(type, cells)) if not issubclass(held, _CELL_TYPES)}
    if odd_types and not are_categories:
        row = next(row for row, cell in enumerate(cells) if type(cell) in odd_types)
        raise InputError(
            f"{place(row)} holds {str(cells[row])[:60]!r}, of type {type(cells[row]).__name__}, "
            "but a feature must be a number, a boolean or text. Convert that column, or drop it."
        )
    return Texts.from_cells(np.array([str(cell).strip() for cell in cells], object), are_categories)


def _parse(text: str, row: int, place: Place) -> float:
    try:
        # float() would take "1_000" for a number.
        return float(text.replace("−", "-").replace("_", "?"))
    except ValueError:
        if _GROUPED_THOUSANDS.fullmatch(text):
            raise InputError(
                f"{place(row)} holds {text[:60]!r}. Give the numbers without grouping thousands."
            ) from None
        raise InputError(
            f"{place(row)} holds {text[:60]!r}, but the column must hold numbers. Correct it, or "
            "leave it empty if it is missing."
        ) from None


def _is_frame(x: Any) -> bool:
    """Return whether `x` is a data frame of pandas or polars."""
    return hasattr(x, "columns") and (hasattr(x, "iloc") or hasattr(x, "get_columns"))


def _raw_columns(x: Any, names: Sequence[str] | None) -> list[tuple[str | int, np.ndarray, bool]]:
    """Return each column's name, its values, and whether they are declared to be categories."""
    if not _is_frame(x) or 0 in x.shape:
        cells = _cells(x)
        if names is not None and len(names) == cells.shape[1]:
            return [(name, values, False) for name, values in zip(names, cells.T, strict=True)]
        return [(at, values, False) for at, values in enumerate(cells.T)]
    columns: list[tuple[str | int, np.ndarray, bool]] = []
    header = list(x.columns)
    for at in _positions(header, names):
        series = x.iloc[:, at] if hasattr(x, "iloc") else x[:, at]
        values = np.asarray(series)
        is_categorical = str(series.dtype).lower().startswith(("categor", "enum"))
        # Ordered numbers say more as numbers.
        is_scale = getattr(series.dtype, "ordered", False) and values.dtype.kind in "iuf"
        if values.dtype.kind in "mM":
            values = np.array(series.to_list(), object)
        columns.append((str(header[at]), values, is_categorical and not is_scale))
    return columns


def _positions(header: list[Any], names: Sequence[str] | None) -> Sequence[int]:
    """Return where the columns of those names stand in a data frame's header."""
    positions = range(len(header))
    if names is None:
        # A model that was trained on pandas' default 0, 1, 2… finds them in any order.
        is_numbered = set(header) == set(positions)
        return [header.index(at) for at in positions] if is_numbered else positions
    counts = Counter(map(str, header))
    if missing := [name for name in names if name not in counts]:
        has_names = len(missing) < len(names) or any(isinstance(name, str) for name in header)
        if not has_names or header == list(positions):
            return positions
        raise InputError(
            f"x lacks the columns {some(missing)}, which the model was trained on. "
            f"It has {some(header, limit=20)}."
        )
    if repeated := [name for name in names if counts[name] > 1]:
        raise InputError(f"x has two columns named {repeated[0]!r}. Rename one.")
    position_of = {str(name): at for at, name in enumerate(header)}
    return [position_of[name] for name in names]


def _cells(x: Any) -> np.ndarray:
    """Return an array, a tensor or nested lists as a numpy array; shape (rows, features)."""
    if isinstance(x, np.ma.MaskedArray):
        x = np.where(np.ma.getmaskarray(x), np.nan, x.data.astype(object))
    if library_of(x) == "numpy" and not is_scipy_sparse(x):
        with suppress(ValueError):  # ragged, which as_matrix explains
            cells = np.asarray(x)
            if cells.ndim == 2 and cells.size and cells.dtype.kind in "OUT":
                return np.asarray(x, dtype=object)
    return to_numpy(as_matrix("x", x, "(rows, features)"))
