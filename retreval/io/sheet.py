"""The one reader of delimited text: cells with their line numbers, and strict numbers."""

from __future__ import annotations

import copy
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..errors import InputError, Part, argument, first_true, option, options
from .pieces import read_pieces

MAX_CELLS = 500_000_000
MAX_COLUMNS = 1_000_000
MAX_ROWS = 20_000_000
SAMPLE_ROWS = 50
WHITESPACE = " "

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": WHITESPACE}
_BLOCK_CELLS = 2_000_000
_QUOTED = re.compile(r'"[^"]*"')
_COMMA_NUMBER = r"[-+−]?\d*,\d+(?:[eE][-+]?\d+)?"
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_NUMBER = re.compile(r"[-+−]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_strip = np.frompyfunc(str.strip, 1, 1)


def is_number(cell: str) -> bool:
    """Whether `cell` is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def filled_width(row: np.ndarray) -> int:
    """The number of cells up to the last that is not empty."""
    return int(np.flatnonzero(row != "").max(initial=-1)) + 1


def usual_width(widths: Sequence[int]) -> int:
    """The most common width; the last of equals, as titles come first."""
    return Counter(reversed(widths)).most_common(1)[0][0]


@dataclass(frozen=True)
class Dialect:
    """How text is to be read. None infers."""

    header: bool | None = None  # whether the first row holds ids
    index: bool | None = None  # and the first column
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"


def named_separator(name: str) -> str:
    separator = _SEPARATORS.get(name.lower(), name)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(
            argument("separator"), f" is {name!r}, but must be one character, 'tab' or 'space'."
        )
    return separator


class Rows(NamedTuple):
    cells: np.ndarray  # (rows, columns) of stripped `str`; short rows are padded with ""
    lines: np.ndarray  # the line of the file, from 1, on which each row starts


class Sheet:
    """A delimited text file, before anything is known of its header."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8-sig",
    ) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(argument("decimal"), f" is {decimal!r}, but must be '.' or ','.")
        self.path = os.fspath(path)
        self._decimal = decimal
        self._lines = _read_lines(self.path, encoding)
        sample = list(islice(filter(str.strip, self._lines), SAMPLE_ROWS))
        if separator is None:
            self.separator = _likely_separator(sample, decimal)
        else:
            self.separator = named_separator(separator)

    def split_at(self, separator: str) -> Sheet:
        """The same text, with another separator."""
        sheet = copy.copy(self)
        sheet.separator = separator
        return sheet

    def blocks(self) -> Iterator[Rows]:
        """The rows that are not empty, in blocks: a cell as text is ten times its number's size."""
        import pandas as pd

        width = self._width()
        options = {
            "sep": r"\s+" if self.separator == WHITESPACE else self.separator,
            "skipinitialspace": self.separator != WHITESPACE,
            "names": range(width),
            "chunksize": max(_BLOCK_CELLS // width, 256),
        }
        # pandas takes the width from the first row, which may be a short title: add a full one.
        ruler = self.separator.join(["_"] * width) + "\n"
        source = io.BytesIO("".join([ruler, *self._lines]).encode(errors="replace"))
        quoted = any(line.count('"') % 2 for line in self._lines)
        line, found = 0, False
        try:
            for frame in pd.read_csv(
                source,
                header=None,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                low_memory=False,
                **options,
            ):
                cells = frame.to_numpy()
                heights = np.ones(len(cells), np.int64)
                if quoted:
                    heights += ["".join(row).count("\n") for row in cells]
                lines = line + np.cumsum(heights) - heights
                line += int(heights.sum())
                cells = _strip(cells)
                keep = (cells != "").any(axis=1) & (lines > 0)
                if keep.any():
                    found = True
                    yield Rows(cells[keep], lines[keep])
        except pd.errors.ParserError as error:
            raise InputError(
                f"{self.path} is not a well-formed table ({str(error).strip()}). "
                "Check that it is complete and that every quotation mark is closed."
            ) from error
        if not found:
            raise InputError(f"{self.path} is empty. Save it again.")

    def rows(self) -> Rows:
        """Every row that is not empty."""
        return Rows(*map(np.concatenate, zip(*self.blocks(), strict=True)))

    def numbers(
        self, rows: Rows, column_name: Callable[[int], str], *, integers: bool = False
    ) -> np.ndarray:
        """The cells as float64, exactly; with `integers`, as int64 if all are written as such."""
        text = "\0".join(rows.cells.ravel().tolist())
        plain = self._with_decimal_points(text)
        cells = rows.cells if plain == text else np.array(plain.split("\0"), dtype=object)
        for dtype in (np.int64, np.float64) if integers else (np.float64,):
            try:
                values = cells.astype(dtype).reshape(rows.cells.shape)
            except (ValueError, OverflowError):
                continue
            if not np.isnan(values).any():
                return values
        first = next(at for at, cell in enumerate(cells.flat) if not _converts(cell))
        row, column = divmod(first, rows.cells.shape[1])
        place = self.place(rows.lines[row], column_name(column))
        raise InputError(f"{place} ", *self._fault(rows.cells[row, column]))

    def lines_equal_to(self, text: str) -> list[int]:
        return [at for at, line in enumerate(self._lines, 1) if line.rstrip("\r\n") == text]

    def place(self, line: int, column: str) -> str:
        return f"{self.path}, row {line}, column {column}"

    def check_width(self, rows: Rows, width: int, margin: int = 0) -> None:
        """Refuse the first row that has a cell beyond the table, or in the margin before it."""
        outside = np.hstack([rows.cells[:, :margin], rows.cells[:, width:]])
        if (row := first_true((outside != "").any(axis=1))) is not None:
            raise InputError(
                f"{self.path}, row {rows.lines[row]} has {filled_width(rows.cells[row])} cells, "
                f"but the table has {width - margin}. Correct that row, or state ",
                options("separator", "decimal", last="and"),
                ".",
            )

    def _width(self) -> int:
        if self.separator == WHITESPACE:
            width = max(len(line.split()) for line in self._lines) or 1
        else:
            width = max(line.count(self.separator) for line in self._lines) + 1
        height = len(self._lines)
        if width > MAX_COLUMNS or width * height > MAX_CELLS:
            raise InputError(
                f"{self.path} has {height:,} rows of up to {width:,} cells; the limit for text is "
                f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Save it as .npy."
            )
        if width * height > 16 * sum(map(len, self._lines)) + _BLOCK_CELLS:
            raise InputError(
                f"{self.path} has a row of {width:,} cells among far shorter ones, so it is not a "
                "table. Correct that row, or state ",
                option("separator"),
                ".",
            )
        return width

    @cached_property
    def _decimal_mark(self) -> str | None:
        """One mark for the whole file; None where every comma could also group thousands."""
        if self._decimal is not None:
            return self._decimal
        if self.separator == ",":
            needle, pattern = '"', f'(?:^|,) *"({_COMMA_NUMBER})"'
        else:
            inner = f'[^\\s"{re.escape(self.separator)}]'
            needle, pattern = ",", f"(?<!{inner})({_COMMA_NUMBER})(?!{inner})"
        mark: str | None = "."
        for line in self._lines:
            for match in re.finditer(pattern, line) if needle in line else ():
                if not _THOUSANDS.fullmatch(match[1]):
                    return ","
                mark = None
        return mark

    def _with_decimal_points(self, text: str) -> str:
        # "?" spoils what Python would take for a number but a table does not mean as one.
        text = text.replace("−", "-").replace("_", "?")
        return text.replace(".", "?").replace(",", ".") if self._decimal_mark == "," else text

    def _fault(self, cell: str) -> tuple[Part, ...]:
        if not cell:
            return ("is empty. Give it a number.",)
        if self._decimal_mark is None and is_number(cell) and "," in cell:
            return (
                f"holds {cell!r}, whose comma may be a decimal mark or group thousands. Pass ",
                option("decimal", ","),
                " or save the numbers without grouping.",
            )
        if is_number(cell) and "nan" not in cell.lower():
            return (
                f"holds {cell!r}, but the file's decimal mark is {self._decimal_mark!r}. "
                "Use one mark throughout, without grouping thousands, or state ",
                option("decimal"),
                ".",
            )
        return (
            f"holds {cell[:60]!r}, which is not a number. "
            "Write a plain one, without units or grouping; if the table was split wrongly, state ",
            options("separator", "decimal", "header", "index"),
            ".",
        )


def _converts(cell: str) -> bool:
    try:
        return not np.isnan(float(cell))
    except ValueError:
        return False


def _read_lines(path: str, encoding: str) -> list[str]:
    lines: list[str] = []
    for piece in read_pieces(path, encoding):
        lines += io.StringIO(piece)
        if len(lines) > MAX_ROWS:
            raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows. Save it as .npy.")
    return lines or ["\n"]


def _likely_separator(sample: list[str], decimal: str | None) -> str:
    """The separator that splits most lines alike; failing all, whitespace."""
    bare = [_QUOTED.sub("_", line).strip(" \n") for line in sample] or [""]
    # Decimal commas split lines alike too, so a row of numbers decides first.
    for separator in "\t;|":
        after_id = [cell.strip() for cell in bare[-1].split(separator)[1:] if cell.strip()]
        if after_id and all(map(is_number, after_id)):
            return separator
    agreement = {}
    for separator in "\t;|" if decimal == "," and '"' not in "".join(sample) else "\t;,|":
        counts = Counter(line.count(separator) for line in bare if separator in line)
        if 2 * counts.total() >= len(bare):
            agreement[separator] = counts.most_common(1)[0][1]
    return max(agreement, key=agreement.__getitem__, default=WHITESPACE)
