"""A table as columns, and their numbers: from the rows of a sheet, by way of pyarrow."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import InputError, Part, first_true, some
from ..inputs.long_tables import arrow_texts, as_objects, from_arrow, to_arrow
from .files import option_for
from .text import NUMBER, WHITESPACE, CountKnown, Piece, Row, Sheet, is_number, is_value

_TRUTH_WORDS = {"(?i)^(true|yes)$": "1", "(?i)^(false|no)$": "0"}
_GROUPED = re.compile(r"[-+−]?\d{1,3}([,.' \u00a0\u202f]\d{3})+([.,]\d*)?")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of text, of equal length. Names match in any letter case, and with spaces for _."""

    path: str
    names: tuple[str, ...]  # as written; "" for a column without one, such as pandas' index
    columns: Mapping[int, pa.Array]  # by position: the stripped cells of those that were read
    lines: np.ndarray  # (rows,): each row's number in the file, from 1
    decimal: str | None = "."  # None where a comma may be the mark or group thousands
    row_word: str = "row"  # what messages call one

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return _folded(name) in map(_folded, self.names)

    def position(self, name: str | int) -> int:
        """Return where a column stands, from 0. An integer is that position already."""
        return name if isinstance(name, int) else position_among(self.names, name, self.path)

    def of_rows(self, rows: np.ndarray | slice) -> Table:
        """Return the rows that a mask or positions choose."""
        positions = np.arange(len(self))[rows]
        columns = {at: column.take(to_arrow(positions)) for at, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[positions])

    def place(self, row: int, name: str | int) -> str:
        """Return where a cell is, for a message."""
        position = self.position(name)
        column = repr(self.names[position][:60]) if self.names[position] else position + 1
        return f"{self.path}, {self.row_word} {self.lines[row]}, column {column}"

    def is_numeric(self, name: str | int) -> bool:
        """Return whether the format itself says that a column holds numbers."""
        kind = self.columns[self.position(name)].type
        return pa.types.is_integer(kind) or pa.types.is_floating(kind)

    def strings(self, name: str | int) -> pa.Array:
        """Return a column as pyarrow text, which is empty where a cell is."""
        return self.columns[self.position(name)]

    def distinct(self, name: str | int) -> np.ndarray:
        """Return a column's first distinct cells."""
        return as_objects(self.strings(name).unique()[:100])

    def cells(self, name: str | int) -> np.ndarray:
        """Return a column as `str` objects, which are empty where a cell is."""
        return as_objects(self.strings(name))

    def is_empty(self, name: str | int) -> np.ndarray:
        """Return a mask of a column's empty cells."""
        return from_arrow(pc.binary_length(self.strings(name)), np.int64) == 0

    def check_filled(self, name: str | int) -> None:
        """Refuse an empty cell in a column."""
        if (row := first_true(self.is_empty(name))) is not None:
            raise InputError(f"{self.place(row, name)} is empty. Fill it in, or remove the row.")

    def text(self, name: str | int) -> np.ndarray:
        """Return a column as `str` objects, none of them empty."""
        self.check_filled(name)
        return self.cells(name)

    def numbers(
        self, name: str | int, may_be_infinite: bool = False, *, truth: bool = False
    ) -> np.ndarray:
        """Return a column as float64. With `truth`, True and yes are 1, and False and no are 0."""
        values = self._floats(self.position(name), truth)
        if not may_be_infinite and (row := first_true(np.isinf(values))) is not None:
            raise InputError(f"{self.place(row, name)} is infinite. Give it a finite number.")
        return values.copy()

    def _floats(self, at: int, truth: bool) -> np.ndarray:
        return parse_numbers(self.strings(at), self, lambda row: self.place(row, at), truth=truth)


def position_among(names: Sequence[str], name: str, path: str) -> int:
    """Return where a column stands, from 0, by its name or else by its number from 1."""
    matches = [at for at, held in enumerate(names) if _folded(held) == _folded(name)]
    matches = [at for at in matches if names[at] == name] or matches
    if len(matches) > 1:
        raise InputError(f"{path} has two columns named {name!r}. Rename one.")
    if matches:
        return matches[0]
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    raise InputError(
        f"{path} has no column {name!r}; its header holds {some_cells(names)}. Check the name, "
        "the file and ",
        option_for(path, "separator"),
        ".",
    )


def some_cells(cells: Sequence[str]) -> str:
    """Return the start of a row, quoted, for a message."""
    return some((cell[:40] for cell in cells), limit=20)


def _folded(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def either_way(path: str, fault: str, flag: str, if_set: str, if_not: str) -> InputError:
    """Return the error for a first row or column that `flag`, "header" or "index", must settle."""
    is_set, is_not = option_for(path, flag, True), option_for(path, flag, False)
    return InputError(f"{fault}. Pass ", is_set, f" if {if_set}, or ", is_not, f" if {if_not}.")


def parse_numbers(
    cells: pa.Array,
    source: Table | Sheet,
    place: Callable[[int], str],
    *,
    truth: bool = False,
    integers: bool = False,
) -> np.ndarray:
    """Return text as float64, exactly; with `integers`, as int64 if all are written as such."""
    plain = cells
    if source.decimal == ",":
        # Beside decimal commas, a point groups thousands.
        plain = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    if (values := _cast(plain, np.float64)) is None:
        plain = pc.replace_substring_regex(pc.replace_substring(plain, "−", "-"), r"^\+", "")
        for words, digit in _TRUTH_WORDS.items() if truth else ():
            plain = pc.replace_substring_regex(plain, words, digit)
        values = _cast(plain, np.float64)
    if values is None or np.isnan(values).any():
        is_valid = pc.and_not(
            pc.match_substring_regex(plain, f"^(?:{NUMBER})$"),
            pc.match_substring_regex(plain, "(?i),|nan"),
        )
        at = int(is_valid.to_numpy(zero_copy_only=False).argmin())
        raise InputError(f"{place(at)} ", *_fault_of_number(cells[at].as_py(), source))
    whole = _cast(plain, np.int64) if integers and (np.floor(values) == values).all() else None
    return values if whole is None else whole


def _cast(cells: pa.Array, dtype: type) -> np.ndarray | None:
    try:
        return from_arrow(cells.cast(pa.from_numpy_dtype(dtype)), dtype)
    except pa.ArrowInvalid:
        return None


def _fault_of_number(cell: str, source: Table | Sheet) -> tuple[Part, ...]:
    """Return why a cell is not read as a number, and the fix."""
    path, seen = source.path, f"holds {cell[:60]!r}"
    if not cell:
        return ("is empty. Give it a number.",)
    if source.decimal is None and is_number(cell) and "," in cell:
        fault = f"{seen}, whose comma may be a decimal mark or group thousands. Pass "
        return fault, option_for(path, "decimal", ","), " or save the numbers without grouping."
    if is_value(cell) and not re.search(r"(?i)\d$|\d[.,]$|true|false", cell):
        return (f"{seen}, which stands for a missing value. Give it a number.",)
    if is_number(cell):
        fix = "Use one mark throughout, without grouping thousands, or state "
        fault = f"{seen}, but the file's decimal mark is {source.decimal!r}. "
        return fault, fix, option_for(path, "decimal"), "."
    if cell.isalpha():
        return (f"{seen}, which is not a number. Write the number that each word stands for.",)
    if _GROUPED.fullmatch(cell):
        return (f"{seen}. Save the numbers without grouping thousands.",)
    fix = "Write a plain one, without units; if the table was split wrongly, state "
    return f"{seen}, which is not a number. ", fix, option_for(path, "separator"), "."


def count_among(required: Sequence[str]) -> CountKnown:
    """Return a function that counts the `required` names in a row."""
    wanted = {_folded(name) for name in required if not name.isdecimal()}
    return lambda row: len(wanted.intersection(map(_folded, row)))


def table_under_header(sheet: Sheet, required: Sequence[str], keep_empty_rows: bool) -> Table:
    """Return a sheet's columns under their names, or under "1", "2" and so on if it has none."""
    names, header = sheet.sample[0].tolist(), sheet.reading.header
    if header is False:
        names = [str(number) for number in range(1, len(names) + 1)]
    elif header is None and not sheet.has_known_header and all(map(is_value, filter(None, names))):
        fault = f"{sheet.path} starts with a row of numbers ({some_cells(names)}), not of names"
        raise either_way(sheet.path, fault, "header", "they are names", "the columns are 1, 2, …")
    for name in required:  # a wrong separator is then told as such, not as a faulty row
        position_among(names, name, sheet.path)
    return table_of_sheet(sheet, tuple(names), header is not False, keep_empty_rows)


def table_of_sheet(
    sheet: Sheet, names: tuple[str, ...], has_header: bool, keep_empty_rows: bool = False
) -> Table:
    """Return all of a sheet's rows, with its columns under `names`."""
    positions, parts = range(len(names)), []
    for piece in sheet.pieces(has_header, len(names)):
        if (part := split_regular(sheet, piece, positions)) is None:
            rows = sheet.rows(piece, keep_empty_rows)
            part = columns_of_rows(rows, list(map(sheet.fitted, rows)), positions)
        parts.append(part)
    columns = {at: pa.concat_arrays([columns[at] for columns, _ in parts]) for at in positions}
    lines = np.concatenate([lines for _, lines in parts])
    return Table(sheet.path, names, columns, lines, sheet.decimal)


def columns_of_rows(
    rows: list[Row], cells: list[list[str]], positions: Sequence[int]
) -> tuple[dict[int, pa.Array], np.ndarray]:
    """Return those columns of the rows' `cells`, and the rows' lines."""
    columns = {at: arrow_texts([row[at] for row in cells]) for at in positions}
    return columns, np.array([row.line for row in rows], np.int32)


def split_regular(
    sheet: Sheet, piece: Piece, positions: Sequence[int]
) -> tuple[dict[int, pa.Array], np.ndarray] | None:
    """Return those columns and the rows' lines, if each line is blank or fills the table exactly.

    pyarrow reads such a piece, the usual one, twenty times as fast as `Sheet.rows`.
    """
    data, by_spaces = piece.data, sheet.separator == WHITESPACE
    if sheet.left or (b"#" in data and re.search(rb'\n[ \t"]*#', b"\n" + data)):
        return None
    if b'"' in data and (by_spaces or b' "' in data or data.count(b'"') % 2):
        return None
    codes = _with_single_spaces(data) if by_spaces else np.frombuffer(data, np.uint8)
    names = list(map(str, range(sheet.right)))
    types = {names[at]: pa.large_string() for at in positions}
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(codes),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=sheet.separator),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=types, include_columns=types),
        ).combine_chunks()
    except pa.ArrowInvalid:
        return None
    lines = np.arange(piece.lines.start, piece.lines.stop, dtype=np.int32)
    if len(table) < len(lines):
        lines = lines[np.diff(np.flatnonzero(codes == ord("\n")), prepend=-1) > 1]
    if not 0 < len(table) == len(lines):  # a quoted cell spans lines
        return None
    columns = {at: table[names[at]].chunk(0) for at in positions}
    if by_spaces:
        return columns, lines
    columns = {at: pc.utf8_trim_whitespace(cells) for at, cells in columns.items()}
    are_filled = (from_arrow(pc.binary_length(cells), np.int64).all() for cells in columns.values())
    return (columns, lines) if any(are_filled) else None  # else a row may be empty


def _with_single_spaces(data: bytes) -> np.ndarray:
    """Return the bytes of whole lines, with one space between cells and none at a line's ends."""
    codes = np.frombuffer(data.replace(b"\t", b" "), np.uint8)
    is_gap = codes <= ord(" ")
    if not data.startswith((b" ", b"\t")) and not (is_gap[1:] & is_gap[:-1]).any():
        return codes
    for shift in (-1, 1):  # spaces before another gap, and then those that start a line
        is_extra = (codes == ord(" ")) & np.roll(codes <= ord(" "), shift)
        codes = codes[~is_extra] if is_extra.any() else codes
    return codes
