"""From a file of (query, item) pairs to a `Run` or a `Relevance`, whichever it holds."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..errors import Hint, InputError, option
from ..inputs.long_tables import (
    Columns,
    Entries,
    entries_from_dict,
    grade_entries,
    known_columns,
    run_entries,
)
from ..inputs.relevance import Relevance, qrels_of
from ..inputs.run import Run
from . import trec
from .layouts import Layout, Wanted
from .named_columns import Table, read_table
from .sheet import SAMPLE_ROWS, Dialect, Rows, Sheet, filled_width

# Ranks beyond this are no grades.
_HIGHEST_GRADE = 4
_NO_COLUMNS = Columns(None, None, None, None, None)
_STATE_KIND = Hint('Pass kind="run" or kind="qrels".', "Give it a header that names its columns.")


def read_pairs(path: str, layout: Layout, dialect: Dialect, wanted: Wanted) -> Run | Relevance:
    if layout.name == "run":
        return _run(trec.read_run(path, dialect.encoding))
    if layout.name == "qrels":
        return _qrels(path, trec.read_qrels(path, dialect.encoding))
    if layout.name == "triples":
        return _of_triples(
            path, trec.read_triples(path, dialect.encoding, wanted.kind != "run"), wanted
        )
    import pandas as pd

    reading = (dialect.separator, dialect.decimal, dialect.encoding)
    if layout.name == "named columns":
        names = known_columns(layout.header or ())
        table = read_table(
            path, required=names[:2], separator=reading[0], decimal=reading[1], encoding=reading[2]
        )
        numeric = tuple(filter(None, names[2:]))
    else:
        table = _under_plain_names(Sheet(path, *reading), layout)
        names, numeric = known_columns(table.names), table.names[2:]
    columns = {name: table.text(name) for name in names[:2]}
    for name in numeric:
        columns[name] = table.numbers(name, may_be_infinite=name == names.score)
    if not numeric:  # the others may be grades by another name, which gets a warning
        for name in [name for name in table.names if name and name not in columns]:
            cells = pd.Series(table.cells[:, table.position(name)]).str.replace(",", ".")
            columns[name] = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64)
    frame = pd.DataFrame(
        {name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()}
    )
    if layout.name == "unnamed columns" and "number" in columns:
        chosen = _NO_COLUMNS._replace(grade="number", score="number")
        entries = (
            run_entries(path, frame, chosen, table.lines)[0]
            if wanted.kind == "run"
            else grade_entries(path, frame, chosen, table.lines)
        )
        return _of_triples(path, entries, wanted)
    return pairs_of_table(path, frame, wanted, table.lines)


def pairs_of_table(
    path: str, table: Any, wanted: Wanted, lines: np.ndarray | None = None
) -> Run | Relevance:
    names = known_columns(table.columns)
    has_order = names.score is not None or names.rank is not None
    if has_order and names.grade is not None and wanted.kind is None:
        raise InputError(f"{path} has both scores and grades. ", _STATE_KIND)
    if names.grade is None and names.rank is None and has_order:
        if wanted.kind == "run":
            return _by_values(path, run_entries(path, table, _NO_COLUMNS, lines)[0], wanted)
        return _by_values(path, grade_entries(path, table, _NO_COLUMNS, lines), wanted)
    if has_order and (names.grade is None or wanted.kind == "run"):
        return _run(*run_entries(path, table, _NO_COLUMNS, lines))
    return _qrels(path, grade_entries(path, table, _NO_COLUMNS, lines))


def pairs_of_dict(path: str, nested: dict[str, Any], wanted: Wanted) -> Run | Relevance:
    are_grades = wanted.kind == "qrels"
    entries, are_lists = entries_from_dict(path, nested, are_grades)
    if not are_lists:
        return _by_values(path, entries, wanted)
    return _qrels(path, entries) if are_grades else _run(entries, is_ranked=True)


def _by_values(path: str, entries: Entries, wanted: Wanted) -> Run | Relevance:
    """Unless the kind was stated, `evaluate` takes the answer in either place."""
    if wanted.is_stated:
        return _run(entries) if wanted.kind == "run" else _qrels(path, entries)
    if _are_whole(entries) and entries.values.size:
        return _qrels(path, entries, as_scores=entries)
    return Run.of(entries, may_be_grades=True)


def _of_triples(path: str, entries: Entries, wanted: Wanted) -> Run | Relevance:
    """The third column has no name, and may hold ranks, scores or grades."""
    if not _are_whole(entries) or (wanted.is_stated and wanted.kind == "qrels"):
        return _by_values(path, entries, wanted)
    values, sizes = entries.values, np.diff(entries.offsets)
    steps = np.diff(values)[np.diff(entries.queries) == 0]
    lowest, highest = (of.reduceat(values, entries.offsets[:-1]) for of in (np.minimum, np.maximum))
    fills_its_range = ((highest - lowest + 1 == sizes) & (lowest <= 1)).all() and steps.all()
    falls = (steps <= 0).all()
    are_ranks = not falls and values.min() >= 0 and ((steps > 0).all() or fills_its_range)
    if are_ranks and (wanted.kind == "run" or sizes.max() > _HIGHEST_GRADE + 1):
        return _run(entries._replace(values=-values), is_ranked=True)
    if wanted.kind != "run" and not (are_ranks and wanted.kind is None):
        return _qrels(path, entries)
    if wanted.kind == "run" and falls and not (fills_its_range and steps.size):
        return _run(entries)
    raise InputError(
        f"The third column of {path} holds whole numbers that may be ranks, scores or grades. ",
        _STATE_KIND if wanted.kind is None else 'Give it a header that ends in "rank" or "score".',
    )


def _under_plain_names(sheet: Sheet, layout: Layout) -> Table:
    """Two or three columns, known by their order."""
    cells, lines = sheet.rows()
    top, width = _first_full_row(sheet, cells, layout.width)
    header = layout.header
    top += bool(header)
    # A pair whose last cell is empty or spoilt must not pass for a title or a header.
    patterns = {_id_pattern(query) for query in cells[top : top + SAMPLE_ROWS, 0] if query}
    top = next((at for at in range(top) if _id_pattern(cells[at, 0]) in patterns), top)
    body = Rows(cells[top:], lines[top:])
    sheet.check_width(body, width)
    last = header[2] if header and any(known_columns(header[2:])[2:]) else "number"
    return Table(sheet, ("query", "document", last)[:width], body.cells[:, :width], body.lines)


def _first_full_row(sheet: Sheet, cells: np.ndarray, expected_width: int) -> tuple[int, int]:
    """Its place and width. The sheet may have found another separator or margin than the layout."""
    uncommented = (at for at, row in enumerate(cells) if not row[0].startswith("#"))
    places = list(islice(uncommented, SAMPLE_ROWS))
    widths = [filled_width(cells[at]) for at in places] or [0]
    below_titles = widths[len(widths) // 2 :]
    width = expected_width if expected_width in below_titles else widths[-1]
    if width < 2:
        raise InputError(
            f"{sheet.path} does not split into a query and a document on each row. State ",
            option("separator"),
            ".",
        )
    return places[widths.index(width)], width


def _id_pattern(query: str) -> str:
    """The same for ids that differ only in their numbers."""
    return re.sub(r"\d+", "0", query)


def _are_whole(entries: Entries) -> bool:
    return bool(np.isfinite(entries.values).all() and not (entries.values % 1).any())


def _run(entries: Entries, is_ranked: bool = False) -> Run:
    return Run.of(entries, is_ranked)


def _qrels(path: str, entries: Entries, as_scores: Entries | None = None) -> Relevance:
    return replace(qrels_of(entries, path), as_run=None if as_scores is None else Run.of(as_scores))
