"""Where the table lies in a sheet: under its comments and titles, and beside its empty columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, first_true
from ..inputs.long_tables import from_arrow
from .files import option_for
from .text import SAMPLE_ROWS, WHITESPACE, Piece, Rows, Sheet, is_number

MAX_CELLS = 500_000_000
# Not "#1" or "#N/A", which are an id and a cell.
COMMENT = r"^#+(\s|$)"

LABEL_NAME = re.compile(
    r"(labels?|class(es)?|category|target|identity|cam(era)?s?|pids?|camids?)([ _-]ids?)?",
    re.IGNORECASE,
)

_MAX_TITLE_ROWS = 20
_NOT_A_NUMBER = re.compile(r"true|false|n/?a|#n/a|<na>|null|none|[-?]|#[a-z/0]+[!?]", re.IGNORECASE)
_ID_NAME = re.compile(
    r"(.*[ _-])?(ids?|index|idx|name)|q?id|query|row|file(name)?|path|image|unnamed: 0",
    re.IGNORECASE,
)
_WHOLE = re.compile(r"[-+]?\d+")
_GRADE = re.compile(r"-1|[0-4]([.,]\d*)?|true|false", re.IGNORECASE)
# So many values in a row hardly count 0, 1, 2, … by chance.
_LONG_COUNT = 10


class Grid:
    """The table in a sheet, found from the sheet's first rows."""

    sample: np.ndarray  # (rows, columns) of `str`: the first rows, from any header on
    lines: list[int]  # the line of each of those
    left: int  # the table has the sheet's columns from `left` up to `right`
    right: int
    has_known_header: bool  # its first row has names that the caller knows

    def __init__(self, sheet: Sheet, count_known: Callable[[list[str]], int] | None = None) -> None:
        """`count_known` says how many of the names that the caller expects a row holds."""
        self.sheet = sheet
        by_spaces = sheet.separator == WHITESPACE
        lines, rows = _without_comments(sheet.head(), by_spaces, count_known)
        if not rows:
            raise InputError(f"{sheet.path} is empty, but for comments. Save it again.")
        cells = np.full((len(rows), max(map(len, rows))), "", object)
        for at, row in enumerate(rows):
            cells[at, : len(row)] = row
        known = [count_known(row) if count_known else 0 for row in rows[:_MAX_TITLE_ROWS]]
        self.has_known_header = max(known) > 0 and sheet.reading.header is not False
        if self.has_known_header:
            # A title can repeat a column's name, but is narrower than the header.
            top = max(range(len(known)), key=lambda row: (known[row], len(rows[row])))
            self.right = len(rows[top])
        else:
            top, self.right = _top_and_width(cells, by_spaces)
        cells, self.lines = cells[top:], lines[top:]
        self.left = int((cells != "").any(axis=0).argmax())
        self.right += self.has_known_header and _lacks_corner(cells, self.right + 1, strictly=True)
        if _lacks_corner(cells, self.right):
            cells[0] = np.roll(cells[0], 1)
        self.sample = cells[:, self.left : self.right]

    def place(self, line: int, column: int) -> str:
        """Return where a cell is, for a message. `column` counts from the table's first."""
        return f"{self.sheet.path}, row {line}, column {self.left + column + 1}"

    def check_size(self, piece: Piece) -> None:
        """Refuse a table that has too many cells by the end of this piece."""
        lines, width = piece.first_line + piece.line_count - 1, self.right - self.left
        if lines * width > MAX_CELLS:
            raise InputError(
                f"{self.sheet.path} has {lines:,} rows or more of {width:,} cells, over the limit "
                f"for text of {MAX_CELLS:,} cells. Save it as .npy."
            )

    def checked_rows(self, piece: Piece, has_header: bool, keep_empty_rows: bool = False) -> Rows:
        """Return a piece's rows, once they are known to fit the table."""
        rows = self.rows(piece, has_header, keep_empty_rows=keep_empty_rows)
        self.check_width(rows)
        # Short rows are padded, which must not make much of little.
        if len(rows.lines) * self.right > 16 * len(piece.data) + 2**21:
            raise InputError(
                f"{self.sheet.path} starts with {self.right:,} cells a row, and goes on with far "
                "shorter rows, so it is not a table. Check the file."
            )
        return rows

    def rows(
        self, piece: Piece, has_header: bool, comment: str = "", keep_empty_rows: bool = False
    ) -> Rows:
        """Return a piece's rows, without the header, the empty rows and the comments.

        A row that starts with # is a comment if it matches `comment`, or does not fill the table.
        """
        rows = self.sheet.split(piece)
        is_kept = rows.widths > 0
        if keep_empty_rows:
            is_kept |= rows.counts > (b'"' not in piece.data or self.right > 1)
        if has_header:
            is_kept &= rows.lines > self.lines[0]
        if b"#" in piece.data:
            firsts = rows.take(0)
            is_narrow = np.where(self.sheet.separator == WHITESPACE, True, rows.counts < self.right)
            is_kept &= ~(matches(firsts, COMMENT) & is_narrow)
            is_kept &= ~(matches(firsts, r"^#\D") & (rows.counts == 1) & (self.right > 1))
            is_kept &= ~matches(firsts, comment) if comment else True
        return rows if is_kept.all() else rows.only(is_kept)

    def check_width(self, rows: Rows) -> None:
        """Refuse the first row that has a cell beyond the table, or in the margin before it."""
        is_outside = rows.widths > self.right
        for column in range(self.left):
            is_outside |= from_arrow(pc.binary_length(rows.take(column)), np.int64) > 0
        if (row := first_true(is_outside)) is not None:
            raise InputError(
                f"{self.sheet.path}, row {rows.lines[row]} has {rows.widths[row]} cells, but the "
                f"table has {self.right - self.left}. Correct that row, or state ",
                option_for(self.sheet.path, "separator"),
                " and ",
                option_for(self.sheet.path, "decimal"),
                ".",
            )


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the cells in which a regular expression is found."""
    return from_arrow(pc.find_substring_regex(cells, pattern), np.int64) >= 0


def _usual(values: Sequence[int]) -> int:
    """Return the most common value; the last of equals, as titles come first."""
    return Counter(reversed(values)).most_common(1)[0][0]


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
    return _ID_NAME.fullmatch(name) is not None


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
    fractions = sum(not _WHOLE.fullmatch(cell) for cell in others)
    among_fractions = fractions == len(others)
    if not among_fractions and len(ids) > _LONG_COUNT:
        # A feature that is sometimes exactly 0 is no reason to take a long run of ids for one.
        counts_up = ids[0] != "0" and len(ids[0]) < 19 and ids == _counting(int(ids[0]), len(ids))
        if counts_up or 2 * fractions > len(others):
            return None
    among_grades = all(map(_GRADE.fullmatch, others))
    if ids == _counting(0, len(ids)):
        if len(ids) == 2:
            return None if among_fractions else False
        return among_fractions or (among_grades and len(ids) > _LONG_COUNT) or None
    if among_grades and (len(ids) > _LONG_COUNT or max(map(len, ids)) > 2):
        return None
    return None if among_fractions and len(ids) > 2 and len(rest) > 1 else False


def _counting(first: int, count: int) -> list[str]:
    return list(map(str, range(first, first + count)))


def _filled_width(row: np.ndarray) -> int:
    return int(np.flatnonzero(row != "").max(initial=-1)) + 1


def _without_comments(
    head: list[tuple[int, list[str]]],
    by_spaces: bool,
    count_known: Callable[[list[str]], int] | None,
) -> tuple[list[int], list[list[str]]]:
    """Return the lines and rows that are no comments. numpy writes a header as the last comment."""
    is_comment = [re.match(COMMENT, row[0]) is not None for _, row in head]
    kept = [
        line_and_row for line_and_row, is_one in zip(head, is_comment, strict=True) if not is_one
    ]
    top = is_comment.index(False) if kept else 0
    if top and not by_spaces:
        line, (first, *others) = head[top - 1]
        names = [first.lstrip("# "), *others]
        is_header = len(names) >= max(len(kept[0][1]), 2) and not any(map(is_number, others[-1:]))
        if is_header and not (count_known and count_known(kept[0][1])):
            kept.insert(0, (line, names))
    kept = kept[:SAMPLE_ROWS]
    return [line for line, _ in kept], [row for _, row in kept]


def _top_and_width(cells: np.ndarray, by_spaces: bool) -> tuple[int, int]:
    """Return the first row that is not a title, and the table's width."""
    widths = [_filled_width(row) for row in cells]
    left = int((cells[len(cells) // 2 :] != "").any(axis=0).argmax())
    data = [is_data(row[left:width]) for row, width in zip(cells, widths, strict=True)]
    has_corner = [row[left] == "" or names_ids(row[left]) for row in cells]
    of_data = sorted(width for width, counts in zip(widths, data, strict=True) if counts)
    width = _usual(of_data if data[-1] else widths)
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


def _lacks_corner(cells: np.ndarray, width: int, strictly: bool = False) -> bool:
    """Return whether the header has no cell above the row ids, as R and pandas' to_string write.

    With `strictly`, every row must be one cell wider than the header, and have an id of its own.
    """
    names, row_ids = cells[0, : width - 1], cells[1:, 0].tolist()
    if width < 3 or len(cells) < 2 or _filled_width(cells[0]) != width - 1 or "" in names:
        return False
    numbered = (_counting(0, len(row_ids)), _counting(1, len(row_ids)))
    if strictly:
        return row_ids in numbered and all(_filled_width(row) == width for row in cells[1:])
    if names.tolist() == _counting(0, width - 1):
        return row_ids == numbered[0] or is_text(row_ids)
    if any(map(is_value, names)):
        body = cells[1:, 1:width]
        has_ids = is_text(row_ids) or resembles_ids(cells[1:, 0], body.T) is not False
        return has_ids and resembles_ids(names, body) is not False
    return row_ids in numbered or (is_text(row_ids) and not is_text(cells[1:, 1]))
