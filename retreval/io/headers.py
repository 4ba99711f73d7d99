"""Whether the first row and the first column of a table hold ids or values."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

import numpy as np

from ..errors import InputError, option, some
from .sheet import is_number

TRUTH_VALUES = {"true": "1", "false": "0"}

_MISSING = re.compile(r"n/?a|#n/a|<na>|null|none|[-?]|#[a-z/0]+[!?]", re.IGNORECASE)
_ID_NAME = re.compile(
    r"(.*[ _-])?(ids?|index|idx|name)|q?id|query|row|file(name)?|path|image|unnamed: 0",
    re.IGNORECASE,
)
_WHOLE = re.compile(r"[-+]?\d+")
_GRADE = re.compile(r"-1|[0-4]([.,]\d*)?|true|false", re.IGNORECASE)
# So many values in a row hardly count 0, 1, 2, … by chance.
_LONG_COUNT = 10


def is_value(cell: str) -> bool:
    """Whether `cell` is meant as a number, even a missing one."""
    return is_number(cell) or cell.lower() in TRUTH_VALUES or bool(_MISSING.fullmatch(cell))


def is_data(row: np.ndarray) -> bool:
    """Whether `row` is meant as numbers, after an id perhaps, and not as a header or a title."""
    rest = [cell for cell in row[1:100] if cell]
    return any(map(is_value, row[:1])) or 2 * sum(map(is_value, rest)) >= max(len(rest), 1)


def names_ids(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def find_ids(
    cells: np.ndarray, header: bool | None, index: bool | None, place: Callable[[int, int], str]
) -> tuple[bool, bool]:
    """`header` and `index`, inferred from the first rows where they are None."""
    cells = cells[:, :1000]
    corner = cells[0, 0]
    if header is not False and (corner == "" or names_ids(corner)) and cells.shape[1] > 1:
        if header is None and index is None and corner == "":
            _check_corner(cells, place(0, 0))
        return True, index is not False
    if header is None and not is_data(cells[0]):
        header = True
    if index is None and is_text(cells[int(bool(header)) :, 0]):
        index = True
    if header is None:
        first = int(bool(index))
        header = _are_ids(cells[0, first:], cells[1:, first:], place(0, first), "row", "header")
    if index is None:
        body = cells[int(header) :]
        index = _are_ids(body[:, 0], body[:, 1:].T, place(int(header), 0), "column", "index")
    return header, index


def is_text(column: Collection[str]) -> bool:
    return 2 * sum(bool(cell) and not is_value(cell) for cell in column) > len(column)


def _check_corner(cells: np.ndarray, place: str) -> None:
    """An empty corner beside what cannot be ids is more likely a missing number."""
    edges = cells[0, 1:].tolist(), cells[1:, 0].tolist()
    if not all(is_value(cell) for edge in edges for cell in edge):
        return
    if any(len(set(edge)) < len(edge) or not all(map(_is_whole_value, edge)) for edge in edges):
        raise InputError(
            f"{place} is empty. Give it a number or, if the first row and column hold ids, pass ",
            option("header", True),
            " and ",
            option("index", True),
            ".",
        )


def _is_whole_value(cell: str) -> bool:
    return re.fullmatch(r"[-+]?\d+([.,]0*)?", cell) is not None


def resembles_ids(edge: np.ndarray, rest: np.ndarray) -> bool | None:
    """Whether a first row or column of numbers is ids; None if it could be either.

    `rest` holds the other rows, or the other columns as rows.
    """
    ids, others = edge.tolist(), [cell for cell in rest[:50, :50].flat if cell]
    if len(ids) < 2 or not others or len(set(ids)) < len(ids) or not all(map(str.isdecimal, ids)):
        return False
    among_fractions = not any(map(_WHOLE.fullmatch, others))
    if not among_fractions and len(ids) > _LONG_COUNT:
        # A feature that is sometimes exactly 0 is no reason to take a long run of ids for one.
        counts_up = list(map(int, ids)) == list(range(int(ids[0]), int(ids[0]) + len(ids)))
        if (counts_up and ids[0] != "0") or 2 * sum(
            not _WHOLE.fullmatch(cell) for cell in others
        ) > len(others):
            return None
    among_grades = all(map(_GRADE.fullmatch, others))
    if ids == list(map(str, range(len(ids)))):
        if len(ids) == 2:
            return None if among_fractions else False
        return among_fractions or (among_grades and len(ids) > _LONG_COUNT) or None
    if among_grades and (len(ids) > _LONG_COUNT or max(map(len, ids)) > 2):
        return None
    return None if among_fractions and len(ids) > 2 and len(rest) > 1 else False


def _are_ids(edge: np.ndarray, rest: np.ndarray, place: str, axis: str, flag: str) -> bool:
    if (answer := resembles_ids(edge, rest)) is not None:
        return answer
    raise InputError(
        f"{place} starts a {axis} of whole numbers ({some(edge)}), which may be ids or values. "
        "Pass ",
        option(flag, True),
        " if they are ids, or ",
        option(flag, False),
        " if they are values.",
    )
