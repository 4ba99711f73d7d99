"""Whether a text file lists (query, item) pairs, and how, judged by its first lines."""

from __future__ import annotations

import csv
from contextlib import closing
from itertools import islice
from typing import Literal, NamedTuple

from ..choices import FileKind
from ..inputs.long_tables import names_pairs
from .headers import is_text, is_value
from .pieces import read_pieces
from .sheet import SAMPLE_ROWS, Dialect, is_number, named_separator, usual_width
from .trec import looks_like_trec

_TITLE_ROWS = 10
_LONGEST_LINE = 20_000
_SEPARATORS = "\t;,|"
_FLAGS = {"0", "1", "0.0", "1.0", "true", "false"}


class Wanted(NamedTuple):
    """What the caller knows of a file, which counts only where its content could be two things."""

    kind: FileKind | None = None
    # The other input goes by id, so a table of bare numbers would be of no use as a matrix.
    has_ids: bool = False
    is_stated: bool = False  # a file of another kind is an error


class Layout(NamedTuple):
    name: Literal["run", "qrels", "triples", "named columns", "unnamed columns"]
    header: list[str] | None = None
    width: int = 0  # of unnamed columns


def layout_of(path: str, dialect: Dialect, wanted: Wanted) -> Layout | None:
    """None for a matrix or labels."""
    with closing(read_pieces(path, dialect.encoding)) as pieces:
        every = (line.strip() for piece in pieces for line in piece.split("\n"))
        filled = (line for line in every if line.strip(_SEPARATORS) and not line.startswith("#"))
        lines = list(islice(filled, SAMPLE_ROWS))
    if not lines or len(lines[-1]) > _LONGEST_LINE:
        return None
    for line in lines[:_TITLE_ROWS] if dialect.header is not False else ():
        for separator in _separators(dialect, line[:_LONGEST_LINE]):
            if names_pairs(header := _cells(line[:_LONGEST_LINE], separator)):
                return Layout("named columns", header)
    if _ends_spoilt(lines, dialect) and (layout := _unnamed_layout(lines[:-1], dialect, wanted)):
        return layout  # whose reader then names that line
    return _unnamed_layout(lines, dialect, wanted)


def _ends_spoilt(lines: list[str], dialect: Dialect) -> bool:
    """Whether the last line is unlike the two before it, as when a file is cut short."""
    if len(lines) < 3:
        return False
    ending = [line[:_LONGEST_LINE] for line in lines[-3:]]
    separator = _separators(dialect, ending[1])[0]
    rows = [_cells(line, separator) for line in ending]
    first, second, last = ((len(row), [*map(is_number, row[2:])]) for row in rows)
    return first == second != last


def _unnamed_layout(lines: list[str], dialect: Dialect, wanted: Wanted) -> Layout | None:
    body = lines[len(lines) // 2 :] if len(lines) > 4 else lines[-1:]  # clear of any title
    words = [line.split() for line in lines]
    width = usual_width([len(line.split()) for line in body])
    rows = [row for row in words if len(row) == width or min(len(row), width) >= 6]
    is_headed = not is_value(rows[0][-1]) and all(
        is_value(row[1]) for row in rows[1:] if len(row) > 1
    )
    if (
        width >= 6
        and is_number(rows[-1][4])
        and (
            looks_like_trec(rows[-1:])
            or (wanted.has_ids and not is_headed and _are_ids(rows, 0, 2))
        )
    ):
        return Layout("run")
    if width == 4 and is_number(rows[-1][3]):
        by_content = looks_like_trec(rows) or is_text([row[2] for row in rows[len(rows) // 2 :]])
        if by_content or (wanted.has_ids and not is_headed and _are_ids(rows, 0, 2)):
            return Layout("qrels")
    return _short_lines(lines, dialect, wanted)


def _short_lines(lines: list[str], dialect: Dialect, wanted: Wanted) -> Layout | None:
    separator = _separators(dialect, lines[-1])[0]
    rows = [_cells(line[:_LONGEST_LINE], separator) for line in lines]
    width = len(rows[-1])
    rows = [row for row in rows if len(row) == width]
    if width == 2:
        is_mask = {row[1].lower() for row in rows[1:]} <= _FLAGS and len(rows) > 1
        are_pairs = wanted.kind == "qrels" and wanted.has_ids and (wanted.is_stated or not is_mask)
        are_pairs = are_pairs and _are_ids(rows, 0, 1)
        return Layout("unnamed columns", width=2) if are_pairs else None
    if width != 3 or not is_number(rows[-1][2]):
        return None
    header = None if is_value(rows[0][2]) else rows[0]
    names_documents = is_text([row[1] for row in rows[header is not None :]])
    if not names_documents and not (
        wanted.has_ids and rows[0][0] and _are_ids(rows, 0, 1) and (wanted.is_stated or not header)
    ):
        return None
    is_plain = (
        separator in " \t"
        and not header
        and all(len(line.split()) == 3 and '"' not in line for line in lines)
    )
    return (
        Layout("triples")
        if is_plain and dialect.decimal != "," and "," not in rows[-1][2]
        else Layout("unnamed columns", header, width=3)
    )


def _are_ids(rows: list[list[str]], *columns: int) -> bool:
    return all(row[at].isdecimal() or not is_value(row[at]) for row in rows for at in columns)


def _separators(dialect: Dialect, line: str) -> list[str]:
    if dialect.separator is not None:
        return [named_separator(dialect.separator)]
    return [*(separator for separator in _SEPARATORS if separator in line), " "]


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [cell.strip('"') for cell in line.split()]
    cells = [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]
    return cells[: max((at for at, cell in enumerate(cells) if cell), default=0) + 1]
