"""From a text file to rows of cells: its separator, decimal mark, comments, titles and header.

Each of those is decided once, from the file's first rows, for every kind of table alike.
"""

from __future__ import annotations

import csv
import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..errors import InputError, argument
from .files import GZIP_SIGNATURE, Reading, check_compression, option_for

MAX_TEXT_BYTES = 4 * 2**30
MAX_LINE_LENGTH = 32 * 2**20
MAX_LINES = 100_000_000
MAX_COLUMNS = 1_000_000
MAX_CELLS = 500_000_000
WHITESPACE = " "
# With either decimal mark.
NUMBER = r"(?i)[-+−]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf|infinity|nan)"
COMMENT = re.compile(r"#+(\s|$)")  # not "#1" or "#N/A", which are an id and a cell

_PIECE_LENGTH = 2**20
_SAMPLE_ROWS = 50
_MAX_SAMPLED_COMMENTS = 100_000
_MAX_TITLE_ROWS = 20
_LONG_COUNT = 10  # so many values in a row hardly count 0, 1, 2, … by chance
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": WHITESPACE}
_DOUBLE_COLON = "::"  # as MovieLens has it; it is read as a tab
_NUMBER = re.compile(NUMBER, re.ASCII)
_NOT_A_NUMBER = re.compile(r"true|false|n/?a|#n/a|<na>|null|none|[-?]|#[a-z/0]+[!?]", re.IGNORECASE)
_GRADE = re.compile(r"-1|[0-4]([.,]\d*)?|true|false", re.IGNORECASE)
_ID_NAME = re.compile(r"(?i)(.*[ _-])?(ids?|index|idx|name)|q?id|query|row|file(name)?|path|image")
_FILLED_LINE = re.compile(r"[^\s,;|\"].*")
_TREC_LINE = re.compile(r"\S+\s+((Q0|0)\s+\S+\s+[-+.\d]+|Q0(\s+\S+){4,})", re.IGNORECASE)
_COMMA_NUMBER = r"[-+−]?\d*,\d+(?:[eE][-+]?\d+)?"

# How many of the column names that the caller expects a row holds.
CountKnown: TypeAlias = Callable[[list[str]], int]
_Sampled = TypeVar("_Sampled")


class Piece(NamedTuple):
    """Whole lines of a file."""

    data: bytes  # in UTF-8
    lines: range  # their numbers, from 1


class Row(NamedTuple):
    """One row of a file, which is several lines if a quoted cell is."""

    line: int  # on which it starts
    next_line: int
    cells: list[str]  # stripped, up to the last that is not empty
    length: int  # how many cells were written, the empty ones too


def read_text(path: str, reading: Reading, longest_line: int = 0) -> Iterator[str]:
    """Yield a file's text, gzipped or not, in runs of whole lines that end in a newline."""
    try:
        with open(path, "rb") as file:
            _check_length(path, os.fstat(file.fileno()).st_size)
            is_gzipped = file.peek(2).startswith(GZIP_SIGNATURE)
            if is_gzipped:
                _check_gzip(path, file, reading)
            source = gzip.GzipFile(fileobj=file) if is_gzipped else file
            with io.TextIOWrapper(source, reading.encoding) as text:
                length = 0
                while piece := _next_piece(path, text, longest_line or MAX_LINE_LENGTH):
                    length += len(piece)
                    _check_length(path, length)
                    check_compression(path, length, file.tell(), reading)
                    if reading.encoding_is_shared and not piece.isascii():
                        _refuse_utf8(path, piece, reading.encoding)
                    yield piece
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except LookupError as error:
        raise InputError(
            argument("encoding"), f" is {reading.encoding!r}, which is not a known encoding."
        ) from error
    except UnicodeError as error:
        name = reading.encoding.replace("utf-8-sig", "UTF-8")
        raise InputError(
            f"{path} is not {name} text. Save it as UTF-8, or state its encoding, as in ",
            option_for(path, "encoding", "cp1252"),
            " or utf-16.",
        ) from error


def _refuse_utf8(path: str, piece: str, encoding: str) -> None:
    """Refuse UTF-8 that was garbled by an encoding meant for another file."""
    try:
        as_utf8 = piece.encode(encoding).decode("utf-8-sig")
    except UnicodeError:
        return
    if as_utf8 != piece and "\0" not in as_utf8:
        raise InputError(
            f"{path} is valid UTF-8, which {encoding} would garble. Name each file that is in "
            f"{encoding}, as in --encoding FILE={encoding}."
        )


def _check_gzip(path: str, file: io.BufferedReader, reading: Reading) -> None:
    """Unpack for as long as the compression is extreme, which is far faster than splitting."""
    unpacked = gzip.GzipFile(fileobj=file)
    while "compressed" not in reading.accept and unpacked.read(32 * _PIECE_LENGTH):
        check_compression(path, unpacked.tell(), file.tell(), reading)
        if unpacked.tell() < 100 * file.tell():
            break
    file.seek(0)


def _next_piece(path: str, text: io.TextIOBase, longest_line: int) -> str:
    piece = text.read(_PIECE_LENGTH)
    rest = text.readline(longest_line)
    if "\0" in piece or "\0" in rest:
        raise InputError(
            f"{path} holds NUL bytes, so it is binary or UTF-16. Save it as UTF-8 text, or pass ",
            option_for(path, "encoding", "utf-16"),
            ".",
        )
    if len(rest) == longest_line:
        raise InputError(
            f"{path} has a line over the limit of {longest_line:,} characters. "
            "Check that it is the right file."
        )
    parts = [piece, rest]
    if '"' in piece and (piece.count('"') + rest.count('"')) % 2:
        # A quoted cell goes on in the next line. A stray mark never closes, hence the bound.
        for _ in range(1000):
            parts.append(text.readline(longest_line))
            if parts[-1].count('"') % 2 or len(parts[-1]) > _PIECE_LENGTH:
                break
    # Files that were joined end to end may each have begun with a byte-order mark.
    piece = "".join(parts).removeprefix("\ufeff").replace("\n\ufeff", "\n")
    return piece if not piece or piece.endswith("\n") else piece + "\n"


def _check_length(path: str, length: int) -> None:
    if length > MAX_TEXT_BYTES:
        raise InputError(
            f"{path} is over the limit for text, {MAX_TEXT_BYTES >> 30} GiB. "
            "Split it, or save a matrix as .npy."
        )


class Sheet:
    """The table in delimited text: under its comments and titles, and beside its empty columns."""

    separator: str
    decimal: str | None  # None where every comma could also group thousands
    head: list[Row]  # the table's first rows, from any header on
    sample: np.ndarray  # (rows, columns) of `str`: the cells of those
    left: int  # the table has the file's columns from `left` up to `right`
    right: int
    has_known_header: bool  # its first row has names that the caller expects

    def __init__(
        self, path: str, reading: Reading, count_known: CountKnown, texts: list[str] | None = None
    ) -> None:
        """`texts` are runs of whole lines, to be read in place of the file's own."""
        if reading.decimal not in (None, ".", ","):
            raise InputError(
                argument("decimal"), f" is {reading.decimal!r}, but must be '.' or ','."
            )
        self.path, self.reading, self._texts = path, reading, texts
        separator = _separator(self._first_lines(), reading)
        self._has_double_colons = separator == _DOUBLE_COLON
        self.separator = "\t" if self._has_double_colons else separator
        self.decimal = reading.decimal or _decimal_mark(next(self._pieces(1)), self.separator)
        rows = (row for piece in self._pieces(1) for row in self._split(piece) if row.cells)
        head = _sample(rows, lambda row: row.cells[0])
        self._find_table(_without_comments(head, self.separator, count_known), count_known)

    def _find_table(self, rows: list[Row], count_known: CountKnown) -> None:
        """Find the table's first row and its columns."""
        if not rows:
            raise InputError(f"{self.path} is empty, but for comments. Save it again.")
        widths = [len(row.cells) for row in rows]
        cells = np.array(
            [row.cells + [""] * (max(widths) - len(row.cells)) for row in rows], object
        )
        known = [count_known(row.cells) for row in rows[:_MAX_TITLE_ROWS]]
        self.has_known_header = max(known) > 0 and self.reading.header is not False
        if self.has_known_header:
            # A title can repeat a column's name, but is narrower than the header.
            top = max(range(len(known)), key=lambda row: (known[row], widths[row]))
            self.right = widths[top]
            row_ids = cells[top + 1 :, 0].tolist()
            if set(widths[top + 1 :]) == {self.right + 1} and _number_rows(row_ids):
                self.right += _lacks_corner(cells[top:], self.right + 1)
        else:
            top, self.right = _top_and_width(cells, widths, self.separator == WHITESPACE)
        cells, self.head = cells[top:], rows[top:]
        self.left = int((cells != "").any(axis=0).argmax())
        if _lacks_corner(cells, self.right):
            cells[0] = np.roll(cells[0], 1)
        self.sample = cells[:, self.left : self.right]

    def pieces(self, has_header: bool, columns: int) -> Iterator[Piece]:
        """Yield the table's text in one piece or more, of which so many `columns` will be kept."""
        for piece in self._pieces(self.head[0].next_line if has_header else self.head[0].line):
            if (lines := piece.lines.stop - 1) * columns > MAX_CELLS:
                raise InputError(
                    f"{self.path} has {lines:,} rows or more of {columns:,} cells, over the limit "
                    f"for text of {MAX_CELLS:,} cells. Save it as .npy."
                )
            yield piece

    def rows(self, piece: Piece, keep_empty_rows: bool = False) -> list[Row]:
        """Return a piece's rows without the comments. An empty row is one of separators alone."""
        # Alone in a line, an empty cell must be quoted to be a row.
        least_length = 1 if self.right == 1 and b'"' in piece.data else 2
        rows = [
            row
            for row in self._split(piece)
            if (self._is_data(row) if row.cells else keep_empty_rows and row.length >= least_length)
        ]
        # Short rows are padded, which must not make much of little.
        if len(rows) * self.right > 16 * len(piece.data) + 2**21:
            raise InputError(
                f"{self.path} starts with {self.right:,} cells a row, and goes on with far "
                "shorter rows, so it is not a table. Check the file."
            )
        return rows

    def fitted(self, row: Row) -> list[str]:
        """Return a row's cell in each of the table's columns. Refuse a cell outside them."""
        if len(row.cells) > self.right or any(row.cells[: self.left]):
            raise InputError(
                f"{self.path}, row {row.line} has {len(row.cells)} cells, but the table has "
                f"{self.right - self.left}. Correct that row, or state ",
                option_for(self.path, "separator"),
                " and ",
                option_for(self.path, "decimal"),
                ".",
            )
        return (row.cells + [""] * (self.right - len(row.cells)))[self.left :]

    def place(self, line: int, column: int) -> str:
        """Return where a cell is, for a message. `column` counts from the table's first."""
        return f"{self.path}, row {line}, column {self.left + column + 1}"

    def _is_data(self, row: Row) -> bool:
        """Return whether a row is no comment. One that starts with # must fill the table."""
        if COMMENT.match(row.cells[0]):
            return self.separator != WHITESPACE and row.length >= self.right
        return not (row.length == 1 < self.right and re.match(r"#\D", row.cells[0]))

    def _first_lines(self) -> list[str]:
        """Return the first lines that are neither empty nor, if there are others, comments."""
        filled = (
            text[text.rfind("\n", 0, match.start()) + 1 : match.end()]
            for text in self._texts or read_text(self.path, self.reading)
            for match in _FILLED_LINE.finditer(text)
        )
        if not (lines := _sample(filled, str.lstrip)):
            raise InputError(f"{self.path} is empty. Save it again.")
        return [line for line in lines if not line.lstrip().startswith("#")] or lines[:_SAMPLE_ROWS]

    def _pieces(self, first_line: int) -> Iterator[Piece]:
        """Yield the text from that line on."""
        stop = 1
        for text in self._texts or read_text(self.path, self.reading):
            text = text.replace(_DOUBLE_COLON, "\t") if self._has_double_colons else text
            data, start = text.encode(errors="replace"), stop
            stop += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            if stop - 1 > MAX_LINES:
                raise InputError(f"{self.path} is over the limit of {MAX_LINES:,} lines. Split it.")
            if stop >= first_line:
                skipped = max(first_line - start, 0)
                yield Piece(data.split(b"\n", skipped)[-1], range(start + skipped, stop))

    def _split(self, piece: Piece) -> Iterator[Row]:
        """Yield a piece's rows, of any lengths."""
        if not piece.data.strip(b"\n "):
            return
        texts, line = piece.data.decode().split("\n"), piece.lines.start  # the last is empty
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
        ended = (text + "\n" for text in texts)
        reader = csv.reader(ended, delimiter=self.separator, skipinitialspace=True)
        by_spaces = self.separator == WHITESPACE
        for written in map(_split_at_spaces, texts) if by_spaces else reader:
            next_line = line + 1 if by_spaces else piece.lines.start + reader.line_num
            if written and next_line > piece.lines.stop:
                raise InputError(
                    f"{self.path}, row {line} opens a quotation mark that is never closed. "
                    "Check that the file is complete."
                )
            cells = written[:] if by_spaces else list(map(str.strip, written))
            while cells and not cells[-1]:
                cells.pop()
            if len(cells) > MAX_COLUMNS:
                raise InputError(
                    f"{self.path} has a row of {len(cells):,} cells, over the limit for text of "
                    f"{MAX_COLUMNS:,}. Save it as .npy."
                )
            yield Row(line, next_line, cells, len(written))
            line = next_line


def _split_at_spaces(line: str) -> list[str]:
    """Return the cells between ASCII white space. A quotation mark alone is part of an id."""
    if '"' not in line or line.count('"') % 2:
        return list(map(bytes.decode, line.encode().split()))
    spaced = line.replace("\t", " ").strip(" ")
    return next(csv.reader([spaced], delimiter=" ", skipinitialspace=True))


def _sample(rows: Iterable[_Sampled], start_of: Callable[[_Sampled], str]) -> list[_Sampled]:
    """Return the first rows, until enough of them do not start with #."""
    sample, uncommented = [], 0
    for row in islice(rows, _MAX_SAMPLED_COMMENTS):
        sample.append(row)
        uncommented += not start_of(row).startswith("#")
        if uncommented == _SAMPLE_ROWS:
            break
    return sample


def _separator(lines: list[str], reading: Reading) -> str:
    """Return the separator that the user named, or else the likely one."""
    if (name := reading.separator) is None:
        return _likely_separator(lines, reading.decimal)
    separator = _SEPARATOR_NAMES.get(name.lower(), name)
    is_character = len(separator) == 1 and separator.isascii() and separator not in '"\r\n'
    if not is_character and separator != _DOUBLE_COLON:
        raise InputError(
            argument("separator"), f" is {name!r}, but must be one character, 'tab' or 'space'."
        )
    return separator


def _likely_separator(lines: list[str], decimal: str | None) -> str:
    """Return the separator that splits most lines alike; failing all, white space."""
    bare = [re.sub(r'"[^"]*"', "_", line).strip(" ") for line in lines]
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


def _decimal_mark(piece: Piece, separator: str) -> str | None:
    """Return the decimal mark; None if the only commas in numbers could group thousands."""
    if separator == ",":
        needle, pattern = b'"', f'(?m)(?:^|,) *"({_COMMA_NUMBER})"'
    else:
        inner = f'[^\\s"{re.escape(separator)}]'
        needle, pattern = b",", f"(?<!{inner})({_COMMA_NUMBER})(?!{inner})"
    numbers = re.findall(pattern, piece.data.decode()) if needle in piece.data else []
    if not all(re.fullmatch(r"[-+−]?[1-9]\d{0,2},\d{3}", number) for number in numbers):
        return ","
    return None if numbers else "."


def _without_comments(head: list[Row], separator: str, count_known: CountKnown) -> list[Row]:
    """Return the rows that are no comments. numpy writes a header as the last comment."""
    kept = [row for row in head if not COMMENT.match(row.cells[0])]
    if kept and (top := head.index(kept[0])) and separator != WHITESPACE:
        first, *others = head[top - 1].cells
        is_header = len(others) >= max(len(kept[0].cells) - 1, 1) and not is_number(others[-1])
        if is_header and not count_known(kept[0].cells):
            kept.insert(0, head[top - 1]._replace(cells=[first.lstrip("# "), *others]))
    return kept[:_SAMPLE_ROWS]


def _top_and_width(cells: np.ndarray, widths: list[int], by_spaces: bool) -> tuple[int, int]:
    """Return the first row that is not a title, and the table's width."""
    left = int((cells[len(cells) // 2 :] != "").any(axis=0).argmax())
    data = [is_data(row[left:width]) for row, width in zip(cells, widths, strict=True)]
    has_corner = [row[left] == "" or names_ids(row[left]) for row in cells]
    of_data = sorted(width for width, counts in zip(widths, data, strict=True) if counts)
    # The last of equally common widths, as titles come first.
    width = Counter(reversed(of_data if data[-1] else widths)).most_common(1)[0][0]
    # A row with an id like those of the later rows is a row, however faulty, and never a title.
    later = cells[len(cells) // 2 :, left : left + 2]
    patterns = [
        {id_pattern(cell) for cell in column if re.search(r"\d", cell)} for column in later.T
    ]
    patterns[1:] = [{form for form in forms if not is_value(form)} for forms in patterns[1:]]
    has_id = [any(map(set.__contains__, patterns, map(id_pattern, row[left:]))) for row in cells]

    def is_title(row: int) -> bool:
        if has_id[row] and widths[row] >= width:
            return False
        if widths[row] < width:
            return True
        if data[row] or has_corner[row] or row + 1 == len(cells):
            return False
        # Spaces and commas can split a title into as many cells as the table has, or more.
        is_wider = widths[row] > width
        above_header = has_corner[row + 1] and cells[row + 1, left + 1 : width].all()
        above_text = data[-1] and not data[row + 1]
        return bool(above_header or (by_spaces + is_wider + above_text >= 2))

    top = next(row for row in range(len(cells)) if not is_title(row))
    if has_corner[top] or (not data[top] and not has_id[top]):
        return top, max(width, widths[top])
    # A short row of numbers is a faulty row too.
    has_ids = not is_value(cells[top, left])
    while top and (
        has_id[top - 1] or (data[top - 1] and (has_ids or is_value(cells[top - 1, left])))
    ):
        top -= 1
    if top and (
        _lacks_corner(cells[top - 1 :], width)
        or (has_corner[top - 1] and widths[top - 1] > left + 1)
    ):
        top -= 1
    return top, width


def _lacks_corner(cells: np.ndarray, width: int) -> bool:
    """Return whether the header has no cell above the row ids, as R and pandas' to_string write."""
    names, row_ids = cells[0, : width - 1], cells[1:, 0].tolist()
    if width < 3 or len(cells) < 2 or any(cells[0, width - 1 :]) or "" in names:
        return False
    if _count_up(names.tolist(), 0):
        return _count_up(row_ids, 0) or is_text(row_ids)
    if any(map(is_value, names)):
        body = cells[1:, 1:width]
        has_ids = is_text(row_ids) or resembles_ids(cells[1:, 0], body.T) is not False
        return has_ids and resembles_ids(names, body) is not False
    return _number_rows(row_ids) or (is_text(row_ids) and not is_text(cells[1:, 1]))


def _count_up(cells: list[str], first: int) -> bool:
    return cells == list(map(str, range(first, first + len(cells))))


def _number_rows(cells: list[str]) -> bool:
    return _count_up(cells, 0) or _count_up(cells, 1)


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Return whether `cell` is meant as a number, even a missing one."""
    return is_number(cell) or _NOT_A_NUMBER.fullmatch(cell) is not None


def is_text(column: Collection[str]) -> bool:
    """Return whether most cells are neither empty nor meant as numbers."""
    return 2 * sum(bool(cell) and not is_value(cell) for cell in column) > len(column)


def is_data(row: np.ndarray) -> bool:
    """Return whether `row` is meant as numbers, after an id perhaps: no header and no title."""
    rest = [cell for cell in row[1:100] if cell]
    return any(map(is_value, row[:1])) or 2 * sum(map(is_value, rest)) >= max(len(rest), 1)


def names_ids(name: str) -> bool:
    """Return whether `name` heads a column of ids."""
    return _ID_NAME.fullmatch(name) is not None or name.lower() == "unnamed: 0"


def id_pattern(cell: str) -> str:
    """Return the same for ids that differ only in their numbers."""
    return re.sub(r"\d+", "0", cell)


def resembles_ids(edge: np.ndarray, rest: np.ndarray) -> bool | None:
    """Return whether a first row or column of numbers is ids; None if it could be either.

    `rest` holds the other rows, or the other columns as rows.
    """
    ids, others = edge.tolist(), [cell for cell in rest[:50, :50].flat if cell]
    if len(ids) < 2 or not others or len(set(ids)) < len(ids) or not all(map(str.isdecimal, ids)):
        return False
    fractions = sum(not re.fullmatch(r"[-+]?\d+", cell) for cell in others)
    among_fractions = fractions == len(others)
    if not among_fractions and len(ids) > _LONG_COUNT:
        # A feature that is sometimes exactly 0 is no reason to take a long run of ids for one.
        counts_up = ids[0] != "0" and len(ids[0]) < 19 and _count_up(ids, int(ids[0]))
        if counts_up or 2 * fractions > len(others):
            return None
    among_grades = all(map(_GRADE.fullmatch, others))
    if _count_up(ids, 0):
        if len(ids) == 2:
            return None if among_fractions else False
        return among_fractions or (among_grades and len(ids) > _LONG_COUNT) or None
    if among_grades and (len(ids) > _LONG_COUNT or max(map(len, ids)) > 2):
        return None
    return None if among_fractions and len(ids) > 2 and len(rest) > 1 else False
