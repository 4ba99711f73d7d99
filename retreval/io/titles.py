"""Where a table starts, under its comments and titles."""

from __future__ import annotations

import re

import numpy as np

from .headers import is_data, is_text, is_value, names_ids, resembles_ids
from .sheet import SAMPLE_ROWS, Rows, filled_width, usual_width

# Not "#1" or "#N/A", which are an id and a cell.
_COMMENT = re.compile(r"#+(\s|$)")


def without_comments(rows: Rows, by_spaces: bool) -> Rows:
    """Drop the lines at the top that start with "# ", unless one is as wide as a header."""
    cells, lines = rows
    top = next((at for at, row in enumerate(cells) if not _COMMENT.match(row[0])), 0)
    if top and not by_spaces and filled_width(cells[top - 1]) >= max(filled_width(cells[top]), 2):
        top -= 1
        cells[top, 0] = cells[top, 0].lstrip("# ")
    return Rows(cells[top:], lines[top:])


def top_and_width(cells: np.ndarray, by_spaces: bool) -> tuple[int, int]:
    """The first row that is not a title, and the table's width."""
    widths = [filled_width(row) for row in cells]
    left = int((cells[len(cells) // 2 :] != "").any(axis=0).argmax())
    data = [is_data(row[left:width]) for row, width in zip(cells, widths, strict=True)]
    has_corner = [row[left] == "" or names_ids(row[left]) for row in cells]
    of_data = sorted(width for width, counts in zip(widths, data, strict=True) if counts)
    width = usual_width(of_data if data[-1] else widths)

    def is_title(row: int) -> bool:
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
    if has_corner[top] or not data[top]:
        return top, max(width, widths[top])
    # A short row of numbers is a faulty row, to be reported, and never a title.
    has_ids = not is_value(cells[top, left])
    while top and data[top - 1] and (has_ids or is_value(cells[top - 1, left])):
        top -= 1
    if top and (
        lacks_corner(cells[top - 1 :], width)
        or (has_corner[top - 1] and widths[top - 1] > left + 1)
    ):
        top -= 1
    return top, width


def lacks_corner(cells: np.ndarray, width: int) -> bool:
    """Whether the header has no cell above the row ids, as R and pandas' to_string write it."""
    names = cells[0, : width - 1]
    if width < 3 or len(cells) < 2 or filled_width(cells[0]) != width - 1 or "" in names:
        return False
    row_ids = cells[1:SAMPLE_ROWS, 0].tolist()
    if names.tolist() == list(map(str, range(width - 1))):
        return row_ids == list(map(str, range(len(row_ids)))) or is_text(row_ids)
    if any(map(is_value, names)):
        body = cells[1:SAMPLE_ROWS, 1:width]
        has_ids = is_text(row_ids) or resembles_ids(cells[1:SAMPLE_ROWS, 0], body.T) is not False
        return has_ids and resembles_ids(names, body) is not False
    numbered = (list(map(str, range(first, first + len(row_ids)))) for first in (0, 1))
    return row_ids in numbered or is_text(row_ids)
