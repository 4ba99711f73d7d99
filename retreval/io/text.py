"""From a text file to rows of cells: its separator, its decimal mark and the splitting.

Libraries do the splitting. pyarrow's CSV reader takes the pieces whose lines are all alike, its
string functions the ragged ones, and Python's `csv` the ragged ones with quotation marks.
"""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..backends.csr import bounds_of
from ..errors import InputError, argument
from ..inputs.long_tables import arrow_texts, from_arrow, to_arrow
from .decoding import MAX_LINE_LENGTH, read_pieces
from .files import Reading

MAX_LINES = 100_000_000
MAX_COLUMNS = 1_000_000
SAMPLE_ROWS = 50
WHITESPACE = " "
# With either decimal mark.
NUMBER = r"(?i)[-+−]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf|infinity|nan)"

_MAX_SAMPLED_COMMENTS = 100_000
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": WHITESPACE}
_DOUBLE_COLON = "::"  # as MovieLens has it; it is read as a tab
_NUMBER = re.compile(NUMBER, re.ASCII)
_QUOTED = re.compile(r'"[^"]*"')
_FILLED_LINE = re.compile(r"[^\s,;|\"].*")
_TREC_LINE = re.compile(r"\S+\s+((Q0|0)\s+\S+\s+[-+.\d]+|Q0(\s+\S+){4,})", re.IGNORECASE)
_COMMA_NUMBER = r"[-+−]?\d*,\d+(?:[eE][-+]?\d+)?"
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_NEWLINE, _SPACE = b"\n "


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


class Rows(NamedTuple):
    """Rows of any lengths."""

    cells: pa.Array  # stripped text, row after row; the last is empty, and pads the short rows
    starts: np.ndarray  # (rows,): where each row's cells start
    counts: np.ndarray  # (rows,): how many it has
    widths: np.ndarray  # (rows,): how many, up to the last that is not empty
    lines: np.ndarray  # (rows,): the line of the file on which it starts, from 1

    def only(self, rows: np.ndarray | slice) -> Rows:
        return Rows(self.cells, *(per_row[rows] for per_row in self[1:]))

    def row(self, row: int) -> list[str]:
        return self.cells.slice(self.starts[row], self.widths[row]).to_pylist()

    def take(self, columns: int | np.ndarray) -> pa.Array:
        """Return the cells of one column, or of several, row after row."""
        columns = np.atleast_1d(columns)
        is_filled = columns < self.widths[:, None]
        positions = np.where(is_filled, self.starts[:, None] + columns, len(self.cells) - 1)
        return self.cells.take(to_arrow(positions.ravel()))


class Piece(NamedTuple):
    """Whole lines of a file."""

    data: bytes  # in UTF-8
    first_line: int
    line_count: int


class Sheet:
    """Delimited text, before anything is known of its titles and header."""

    def __init__(
        self, path: str, reading: Reading, texts: Callable[[], Iterable[str]] | None = None
    ) -> None:
        """`texts` gives the pieces, where they are not the file's own text."""
        if reading.decimal not in (None, ".", ","):
            raise InputError(
                argument("decimal"), f" is {reading.decimal!r}, but must be '.' or ','."
            )
        self.path, self.reading = path, reading
        self._texts = texts or (lambda: read_pieces(path, reading))
        lines = self._first_lines()
        if reading.separator is None:
            self.separator = _likely_separator(lines, reading.decimal)
        else:
            self.separator = _named_separator(reading.separator)
        if self.separator == _DOUBLE_COLON:
            plain_texts, self.separator = self._texts, "\t"
            self._texts = lambda: (text.replace(_DOUBLE_COLON, "\t") for text in plain_texts())
        # One mark for the whole file; None where every comma could also group thousands.
        self.decimal = reading.decimal or _decimal_mark(next(iter(self._texts())), self.separator)

    def split_at(self, separator: str) -> Sheet:
        """Return the same text, with another separator."""
        return Sheet(self.path, replace(self.reading, separator=separator), self._texts)

    def pieces(self, first_line: int = 1) -> Generator[Piece, None, None]:
        """Yield the text from that line on."""
        line = 1
        for text in self._texts():
            data = text.encode(errors="replace")
            is_newline = np.frombuffer(data, np.uint8) == _NEWLINE
            count = int(np.count_nonzero(is_newline))
            if line + count > MAX_LINES + 1:
                raise InputError(f"{self.path} is over the limit of {MAX_LINES:,} lines. Split it.")
            skipped = min(max(first_line - line, 0), count)
            if skipped:
                data = data[np.flatnonzero(is_newline)[skipped - 1] + 1 :]
            if data:
                yield Piece(data, line + skipped, count - skipped)
            line += count

    def head(self) -> list[tuple[int, list[str]]]:
        """Return the first rows that are not empty, with their lines. Comments come on top."""
        head, uncommented = [], 0
        with closing(self.pieces()) as pieces:
            for rows in map(self.split, pieces):
                for row in np.flatnonzero(rows.widths).tolist():
                    cells = rows.row(row)
                    head.append((int(rows.lines[row]), cells))
                    uncommented += not cells[0].startswith("#")
                    if uncommented == SAMPLE_ROWS or len(head) == _MAX_SAMPLED_COMMENTS:
                        return head
        return head

    def split(self, piece: Piece) -> Rows:
        """Return the rows of a piece, the blank ones too."""
        if b'"' in piece.data:
            cells, bounds, lines = self._split_quoted(piece)
        else:
            whole = pa.LargeStringArray.from_buffers(
                1, pa.py_buffer(np.array([0, len(piece.data)], np.int64)), pa.py_buffer(piece.data)
            )
            texts = pc.split_pattern(whole, "\n").values
            if self.separator == WHITESPACE:
                lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(texts))
            else:
                lists = pc.split_pattern(texts, self.separator)
            cells, bounds = lists.values, from_arrow(lists.offsets, np.int32)[:-1]
            lines = piece.first_line + np.arange(len(bounds) - 1)
        if self.separator != WHITESPACE:
            cells = pc.utf8_trim_whitespace(cells)
        starts, counts = bounds[:-1], np.diff(bounds)
        is_filled = from_arrow(pc.binary_length(cells), np.int64) > 0
        widths = counts
        if not is_filled[bounds[1:] - 1].all():
            filled = np.append(-1, np.flatnonzero(is_filled))
            widths = np.maximum(filled[filled.searchsorted(bounds[1:]) - 1] + 1 - starts, 0)
        if widths.max(initial=0) > MAX_COLUMNS:
            raise InputError(
                f"{self.path} has a row of {widths.max():,} cells, over the limit for text of "
                f"{MAX_COLUMNS:,}. Save it as .npy."
            )
        return Rows(cells, starts, counts, widths, lines)

    def split_regular(self, piece: Piece, width: int, columns: Sequence[int]) -> list[pa.Array]:
        """Return those columns if every line has `width` cells, and no row is empty.

        Otherwise return nothing. This is four times as fast as `split`.
        """
        data, separator = piece.data, self.separator
        if b"#" in data and re.search(rb'\n[ \t"]*#', b"\n" + data):
            return []
        if b'"' in data and (separator == WHITESPACE or b' "' in data or data.count(b'"') % 2):
            return []
        if separator == WHITESPACE:
            separator = "\t" if b"\t" in data else " "
            is_gap = np.frombuffer(data, np.uint8) <= _SPACE
            # One gap after each cell, and no two in a row.
            if np.count_nonzero(is_gap) != width * piece.line_count:
                return []
            if is_gap[0] or (is_gap[1:] & is_gap[:-1]).any():
                return []
        names = list(map(str, range(width)))
        chosen = [names[column] for column in columns]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(delimiter=separator),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(chosen, pa.large_string()),
                    include_columns=chosen,
                ),
            )
        except pa.ArrowInvalid:
            return []
        if len(table) != piece.line_count:
            return []
        arrays = [column.chunk(0) for column in table.combine_chunks().columns]
        if self.separator == WHITESPACE:
            return arrays
        arrays = list(map(pc.utf8_trim_whitespace, arrays))
        are_filled = (from_arrow(pc.binary_length(cells), np.int64).all() for cells in arrays)
        return arrays if any(are_filled) else []

    def _split_quoted(self, piece: Piece) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        texts = piece.data.decode().split("\n")  # the last is empty, and so is the last row
        rows: list[list[str]] = []
        lines = [piece.first_line]
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
        if self.separator == WHITESPACE:
            for text in texts:
                # A mark without its partner is part of an id.
                if text.count('"') % 2:
                    rows.append(text.split())
                else:
                    spaced = text.replace("\t", " ").strip(" ")
                    rows += csv.reader([spaced], delimiter=" ", skipinitialspace=True)
                lines.append(lines[-1] + 1)
        else:
            ended = (text + "\n" for text in texts)
            reader = csv.reader(ended, delimiter=self.separator, skipinitialspace=True)
            for row in reader:
                rows.append(row)
                lines.append(piece.first_line + reader.line_num)
        if rows.pop():
            raise InputError(
                f"{self.path}, row {lines[-2]} opens a quotation mark that is never closed. "
                "Check that the file is complete."
            )
        bounds = bounds_of(np.array([len(row) for row in rows], np.int64))
        return arrow_texts([*chain.from_iterable(rows), ""]), bounds, np.array(lines[:-2])

    def _first_lines(self) -> list[str]:
        """Return the first lines that are neither empty nor, if there are others, comments."""
        filled = (
            text[text.rfind("\n", 0, match.start()) + 1 : match.end()]
            for text in self._texts()
            for match in _FILLED_LINE.finditer(text)
        )
        lines = list(islice(filled, SAMPLE_ROWS))
        if not lines:
            raise InputError(f"{self.path} is empty. Save it again.")
        later = islice(filled, _MAX_SAMPLED_COMMENTS)
        uncommented: Iterator[str] = (
            line for line in chain(lines, later) if not line.lstrip().startswith("#")
        )
        return list(islice(uncommented, SAMPLE_ROWS)) or lines


def _named_separator(name: str) -> str:
    separator = _SEPARATOR_NAMES.get(name.lower(), name)
    is_character = len(separator) == 1 and separator.isascii() and separator not in '"\r\n'
    if not is_character and separator != _DOUBLE_COLON:
        raise InputError(
            argument("separator"), f" is {name!r}, but must be one character, 'tab' or 'space'."
        )
    return separator


def _likely_separator(lines: list[str], decimal: str | None) -> str:
    """Return the separator that splits most lines alike; failing all, white space."""
    bare = [_QUOTED.sub("_", line).strip(" ") for line in lines]
    # TREC files mix tabs and spaces, and their ids may hold any other separator.
    trec_lines = [line for line in bare if _TREC_LINE.fullmatch(line.strip())]
    is_spaced = any(" " in line for line in trec_lines) and not re.search(r"[,;|]\s", bare[-1])
    if is_spaced and 2 * len(trec_lines) > len(bare):
        return WHITESPACE
    if re.fullmatch(r"[^\s,;:]+(::[^\s,;:]+){2,}", bare[-1]):
        return _DOUBLE_COLON
    # Decimal commas split lines alike too, so a row of numbers decides first.
    for separator in "\t;|":
        after_id = [cell.strip() for cell in bare[-1].split(separator)[1:] if cell.strip()]
        if after_id and all(map(is_number, after_id)):
            return separator
    agreement = {}
    for separator in "\t;|" if decimal == "," and '"' not in "".join(lines) else "\t;,|":
        counts = Counter(line.count(separator) for line in bare if separator in line)
        if 2 * counts.total() >= len(bare):
            agreement[separator] = counts.most_common(1)[0][1]
    return max(agreement, key=agreement.__getitem__, default=WHITESPACE)


def _decimal_mark(text: str, separator: str) -> str | None:
    if separator == ",":
        needle, pattern = '"', f'(?m)(?:^|,) *"({_COMMA_NUMBER})"'
    else:
        inner = f'[^\\s"{re.escape(separator)}]'
        needle, pattern = ",", f"(?<!{inner})({_COMMA_NUMBER})(?!{inner})"
    mark: str | None = "."
    for match in re.finditer(pattern, text) if needle in text else ():
        if not _THOUSANDS.fullmatch(match[1]):
            return ","
        mark = None
    return mark
