"""Runs and qrels in files: which column is which, and reading the pairs.

A column is known by its name or by the table's layout, or the user names it. It is never guessed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from ..errors import Hint, InputError, Part
from ..inputs import long_tables
from ..inputs.long_tables import Columns, as_objects, folded, from_arrow, known_columns, to_arrow
from ..inputs.relevance import Relevance, qrels_of
from ..inputs.run import Run, run_of_rows
from .files import Reading, Wanted, option_for
from .matrices import LABEL_NAME
from .tables import Table, columns_of_rows, position_among, some_cells, split_regular
from .text import (
    COMMENT,
    WHITESPACE,
    CountKnown,
    Piece,
    Row,
    Sheet,
    id_pattern,
    is_data,
    is_number,
    is_text,
    is_value,
)

_TREC_RUN = ("query", "Q0", "document", "rank", "score", "tag")
_TREC_QRELS = ("query", "iteration", "document", "grade")
_TWO_TREC_LINES = 11  # so many fields have two lines of a run with no newline between them
_HIGHEST_GRADE = 4  # ranks beyond this are no grades
_MOST_COLUMNS = 12  # of a table of pairs that nothing else shows to be one
# Such as qid, movie_id, movieId and RecBole's user_id:token; not David.
_ID_NAME = re.compile(r"(?i:([qpui]?|doc|item|user|.*[\W_])ids?(:\w+)?)|.*[a-z]I[dD]")
_FLAGS = {"0", "1", "0.0", "1.0", "true", "false"}

# "either" is scores or grades, whichever the caller takes them for.
Meaning: TypeAlias = Literal["scores", "ranks", "grades", "either"]


class Layout(NamedTuple):
    """What the columns of a table of pairs are."""

    names: tuple[str, ...]  # the header's, or else what stands for them in messages
    columns: Columns  # positions, from 0
    skips_first_row: bool = False  # it is a header or a title
    # "number" is a third column without a name, which may hold ranks, scores or grades.
    origin: Literal["names", "user", "TREC", "number"] = "names"
    has_no_grades: bool = False  # the user said that each is 1


def count_known_names(reading: Reading) -> CountKnown:
    """Return a function that counts the names by which a row shows itself a header of pairs."""
    stated = {folded(name) for name in reading.columns.values() if not str(name).isdecimal()}

    def count(row: list[str]) -> int:
        if len(row) >= 2000:
            return 0
        return 2 * long_tables.names_pairs(row) + len(
            stated.intersection(map(folded, row)) - {"none"}
        )

    return count


def layout_of_names(
    path: str, names: Sequence[str], reading: Reading, wanted: Wanted
) -> Layout | None:
    """Return the layout that the user's columns and the usual names give, if they give pairs."""
    stated = _stated_columns(path, names, reading, wanted)
    usual = known_columns("" if at in stated.values() else name for at, name in enumerate(names))
    positions = {
        role: None if name is None else position_among(names, name, path)
        for role, name in usual._asdict().items()
    }
    if "rank" in stated and "score" not in stated:
        positions["score"] = None
    if wanted.kind is None and ("grade" in stated) != ("score" in stated or "rank" in stated):
        positions |= dict.fromkeys(("score", "rank") if "grade" in stated else ("grade",))
    columns = Columns(**positions | stated)
    if columns.query is None or columns.item is None:
        if stated:
            raise not_understood(path, names, True, wanted, columns)
        return None
    origin: Literal["user", "names"] = "user" if stated.keys() - {"query", "item"} else "names"
    return Layout(tuple(names), columns, True, origin, stated.get("grade", 0) is None)


def _stated_columns(
    path: str, names: Sequence[str], reading: Reading, wanted: Wanted
) -> dict[str, int | None]:
    """Return the position for each role that the user gave this file. None is "no grades"."""
    roles = set(reading.columns) - {"query", "item"}
    is_for_other = roles == {"grade"} if wanted.kind == "run" else roles and "grade" not in roles
    if reading.columns_are_shared and wanted.kind and is_for_other and _are_numbers(reading):
        return {}
    stated: dict[str, int | None] = {}
    for role, name in reading.columns.items():
        if role not in Columns._fields:
            raise InputError(
                option_for(path, "columns"),
                f" names {str(role)[:40]!r}, but the roles are {', '.join(Columns._fields)}.",
            )
        is_absent = folded(name) not in map(folded, names)
        if role == "grade" and is_absent and folded(name) in ("none", "false"):
            stated[role] = None
        elif not (reading.columns_are_shared and is_absent and not str(name).isdecimal()):
            stated[role] = position_among(names, str(name), path)
    if len(set(stated.values())) < len(stated):
        raise InputError(option_for(path, "columns"), " gives one column two roles. Keep one.")
    return stated


def layout_of_sheet(sheet: Sheet, wanted: Wanted) -> Layout | None:
    """Return the layout of a sheet that lists pairs; None for a matrix or labels."""
    path, reading = sheet.path, sheet.reading
    first = sheet.sample[0].tolist()
    if sheet.has_known_header:
        return layout_of_names(path, first, reading, wanted)
    rows = [row for row in sheet.sample[1:] if not row[0].startswith("#")]
    body = np.array(rows) if rows else sheet.sample[:1]
    if len(rows) == 1 and not any(first[4:]) and not _is_unlike(first, body, 0):
        body = body[:, :4]  # of two like rows, a longer second is the one to blame
    layout = _trec_layout(body, wanted)
    is_trec_for_all = layout is not None and reading.columns_are_shared
    if reading.columns and not is_trec_for_all and (named := _named_layout(sheet, body, wanted)):
        return named
    layout = layout or _short_layout(first, body, wanted)
    if layout is not None:
        role = _first_row(sheet, body, layout)
        if role != "header" or layout.origin == "TREC":
            return layout._replace(skips_first_row=role != "data")
        if wanted.is_stated or len(first) == 2 or is_text(body[:, 1]):  # and so no matrix
            raise not_understood(path, first, True, wanted)
    has_header = bool(rows) and not is_data(sheet.sample[0]) and _is_unlike(first, body, 0)
    is_table = bool(rows) and _resembles_pairs(body, wanted) and not reading.index
    if wanted.is_stated or is_table or (has_header and names_some_pairs(first)):
        raise not_understood(path, first, has_header, wanted)
    return None


def _named_layout(sheet: Sheet, body: np.ndarray, wanted: Wanted) -> Layout | None:
    """Return the layout that the user's columns give a sheet with no header of known names."""
    path, reading, first = sheet.path, sheet.reading, sheet.sample[0].tolist()
    if not reading.header and _are_numbers(reading):
        numbered = [f"column {number}" for number in range(1, len(first) + 1)]
        layout = layout_of_names(path, numbered, reading, wanted)
        if layout is None or (role := _first_row(sheet, body, layout)) != "header":
            return layout and layout._replace(skips_first_row=role == "title")
    return layout_of_names(path, first, reading, wanted)


def _are_numbers(reading: Reading) -> bool:
    """Return whether the user gave every column by its number."""
    return all(re.fullmatch(r"\d+|none|false", folded(name)) for name in reading.columns.values())


def _mostly(cells: np.ndarray, test: Callable[[str], object]) -> bool:
    """Return whether half of the cells pass, so that a faulty line is blamed, not the layout."""
    return 2 * sum(bool(test(cell)) for cell in cells) >= len(cells)


def _are_ids(body: np.ndarray, *columns: int) -> bool:
    return all(cell.isdecimal() or not is_value(cell) for cell in body[:, columns].flat)


def _outgrows_grades(cells: np.ndarray) -> bool:
    return is_text(cells) or any(len(cell) > 1 and cell.isdecimal() for cell in cells)


def _has_times(cells: np.ndarray) -> bool:
    return any(len(cell) > 8 and cell.isdecimal() for cell in cells.flat)


def _trec_layout(body: np.ndarray, wanted: Wanted) -> Layout | None:
    """Return the layout of a TREC file, whose second field is never an id."""
    if body.shape[1] < 4:
        return None
    second = body[:, 1]
    is_usual = _mostly(second, lambda cell: cell.upper() in ("0", "Q0"))
    has_ids = wanted.is_stated or (wanted.has_ids and _are_ids(body, 0, 2))
    if body.shape[1] >= 6 and _mostly(body[:, 4], is_number):
        is_mark = len(set(second)) == 1 or _mostly(second, re.compile(r"[A-Z]{1,3}|-").fullmatch)
        is_tagged = is_mark and is_text(body[:, 5]) and _mostly(body[:, 3], str.isdecimal)
        has_documents = is_text(body[:, 2]) or (has_ids and _outgrows_grades(body[:, 2]))
        has_q0 = _mostly(second, lambda cell: cell.upper() == "Q0")
        if has_q0 or is_tagged or (is_usual and has_documents):
            return Layout(_TREC_RUN, Columns(0, 2, score=4, rank=3), origin="TREC")
    if body.shape[1] == 4 and _mostly(body[:, 3], is_number) and not _has_times(body[:, 3]):
        # Rounds and subtopics stand there too, which beside numbered documents might be items.
        is_round = _mostly(second, re.compile(r"\d{1,2}(\.\d)?").fullmatch)
        are_numbered = _are_ids(body, 0, 2) and _outgrows_grades(body[:, 2])
        if is_text(body[:, 2]):
            is_qrels = is_usual or is_round or (len(set(second)) == 1 and len(body) > 2)
        else:
            is_long = all(len(cell) > 2 for cell in body[:, 2]) and len(body) > 2
            is_odd = are_numbered and (is_long or all(len(cell) > 3 for cell in body[:, 0]))
            is_qrels = {*second} <= {"0", "Q0"} and (has_ids or is_odd or "Q0" in second)
        if is_qrels:
            return Layout(_TREC_QRELS, Columns(0, 2, grade=3), origin="TREC")
    return None


def _short_layout(first: list[str], body: np.ndarray, wanted: Wanted) -> Layout | None:
    """Return the layout of `query document`, or of `query document number`."""
    if body.shape[1] == 2 and wanted.kind == "qrels" and wanted.has_ids and _are_ids(body, 0, 1):
        is_mask = {cell.lower() for cell in body[:, 1]} <= _FLAGS
        if wanted.is_stated or not is_mask:
            return Layout(("query", "document"), Columns(0, 1), has_no_grades=True)
    if body.shape[1] == 3 and _mostly(body[:, 2], is_number):
        has_words = is_text(body[:, 1]) or is_text([first[1], *body[:, 1]])
        if has_words or (wanted.has_ids and _are_ids(body, 0, 1)):
            return Layout(("query", "document", "number"), Columns(0, 1, score=2), origin="number")
    return None


def _resembles_pairs(body: np.ndarray, wanted: Wanted) -> bool:
    """Return whether rows of an unknown layout list pairs, and would be of no use as a matrix."""
    if not 3 <= body.shape[1] <= _MOST_COLUMNS:
        return False
    if any(is_text(column) for column in body.T[1:]):
        return True
    is_wanted = wanted.has_ids and _are_ids(body, 0, 1) and not is_text(body[:, 0])
    has_repeats = len(set(body[:, 0])) < len(body)
    is_large = _outgrows_grades(body[:, 1]) or (_outgrows_grades(body[:, 0]) and has_repeats)
    return is_wanted and (is_large or _has_times(body))


def names_some_pairs(names: Sequence[str]) -> bool:
    """Return whether a header is of pairs, though a query and an item are not both known in it."""
    if len(names) > _MOST_COLUMNS or (len(names) == 2 and LABEL_NAME.fullmatch(names[1])):
        return False
    known = known_columns(names)
    ids = [name for name in names if name in known[:2] or _is_id_name(name)]
    has_side = any(known[:2]) or len(names) > 2
    return has_side and (len(ids) > 1 or (any(known[:2]) and any(known[2:]) and len(names) > 2))


def _is_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def _is_unlike(first: list[str], body: np.ndarray, column: int) -> bool:
    """Return whether a cell of the first row has a form that no other in its column has."""
    return id_pattern(first[column]) not in map(id_pattern, body[:, column])


def _first_row(
    sheet: Sheet, body: np.ndarray, layout: Layout
) -> Literal["data", "header", "title"]:
    """Return what the first row is. One that is only faulty is data, and will be named."""
    first, (query, item, *others) = sheet.sample[0].tolist(), layout.columns
    path, header = sheet.path, sheet.reading.header
    if header is False or len(sheet.sample) == 1:
        return "data"
    has_ids = not _is_unlike(first, body, item) and any(map(str.isdigit, first[item]))
    is_word = first[1].isalpha() and not any(map(str.isalpha, body[:, 1]))
    if layout.origin == "TREC" and is_word and not has_ids:
        return "title"
    if not _is_unlike(first, body, query):
        return "data"
    are_names = [name in known_columns(first) or _is_id_name(name) for name in first]
    if any(at is not None and not is_value(first[at]) for at in others) and not has_ids:
        return "title" if sheet.separator == WHITESPACE and not any(are_names) else "header"
    if are_names[query] and are_names[item]:
        return "header"
    are_numbered = all(any(map(str.isdigit, cell)) for cell in body[:, query])
    # Names may be numbered too, as img1,img2 are. With no grade beside them, only the form tells.
    is_odd = len(first) == 2 < len(sheet.sample) and len({*map(id_pattern, body[:, query])}) == 1
    is_odd = is_odd and _is_unlike(first, body, item) and not is_value(first[query])
    if has_ids or not are_numbered or (any(map(str.isdigit, first[query])) and not is_odd):
        return "data"
    if header or are_names[query] or are_names[item]:
        return "header"
    raise InputError(
        f"{path}, row {sheet.head[0].line} ({some_cells(first)}) is unlike the rows under it. "
        "Start it with '# ' if it is a title or a header, or pass ",
        option_for(path, "header", False),
        " if it is a pair.",
    )


def not_understood(
    path: str,
    first_row: Sequence[str],
    has_header: bool,
    wanted: Wanted,
    known: Columns | None = None,
) -> InputError:
    """Return the one message for a table whose columns are not known. It offers to name them."""
    known = known or (known_columns(first_row) if has_header else Columns())
    roles = [role for role in ("query", "item") if getattr(known, role) is None]
    if all(column is None for column in known[2:]) and (len(first_row) > 2 or not roles):
        roles.append("score" if wanted.kind == "run" else "grade")
    seen = "its columns are" if has_header else f"it has {len(first_row)} columns, and starts"
    return InputError(
        f"It is not clear which column of {path} is which: {seen} {some_cells(first_row)}. ",
        _offer_columns(path, roles or ["score"]),
        f" One column alone is read as {path}:NAME." if has_header else "",
        "" if wanted.is_stated else " A matrix has its ids first, and only numbers after them.",
    )


def _offer_columns(path: str, roles: Sequence[str]) -> Hint:
    python = ", ".join(f'"{role}": COLUMN' for role in roles)
    shell = ",".join(f"{role}:COLUMN" for role in roles)
    rule = "A COLUMN is a name or a number from 1, and the roles are query, item, score, rank and"
    return Hint(
        f'Pass columns={{{python}}} to load. {rule} grade; "grade": "none" grades each pair 1.',
        f"Pass --columns {path}={shell}. {rule} grade; grade:none grades each pair 1.",
    )


class _Part(NamedTuple):
    """The pairs in some rows of a table."""

    queries: pa.DictionaryArray  # (pairs,); its dictionary also has the queries with no item
    documents: pa.Array  # (pairs,)
    values: np.ndarray  # (pairs,)
    lines: np.ndarray  # (pairs,)
    ranks: np.ndarray | None  # (pairs,), of a first part that has both scores and ranks
    unmatched: Table  # the rows without an item
    others: dict[int, np.ndarray]  # some distinct cells of each column that might hold the grades


class PairReader:
    """Reads the pairs of a table whose layout is known, as a `Run` or a `Relevance`."""

    def __init__(self, path: str, layout: Layout, reading: Reading, wanted: Wanted) -> None:
        self._path, self._layout, self._reading, self._wanted = path, layout, reading, wanted
        query, item, score, rank, grade = layout.columns
        has_order = score is not None or rank is not None
        has_grades = grade is not None or layout.has_no_grades
        if has_order and has_grades and wanted.kind is None:
            raise InputError(f'{path} has both scores and grades. Pass kind="run" or kind="qrels".')
        self._is_run = has_order and (wanted.kind == "run" or not has_grades)
        self._has_scores_too = has_order and grade is not None
        self._value = (rank if score is None else score) if self._is_run else grade
        self._rank = rank if self._is_run and score is not None else None
        # BEIR's qrels call their grades "score".
        self._may_be_either = self._is_run and rank is None and not has_grades
        self._may_be_either &= layout.origin != "user" or wanted.kind == "qrels"
        lacks_values = self._value is None and (wanted.kind == "run" or not layout.has_no_grades)
        looks_further = lacks_values or (self._may_be_either and wanted.kind != "run")
        self._others = [
            at
            for at in range(len(layout.names) if looks_further else 0)
            if at not in (query, item, score, grade)
        ]
        used = {query, item, self._value, self._rank, *self._others}
        self.positions = sorted(at for at in used if at is not None)  # of the columns to be read

    def read_sheet(self, sheet: Sheet) -> Run | Relevance:
        """Read a sheet, piece by piece in threads."""
        pieces = enumerate(sheet.pieces(self._layout.skips_first_row, len(self.positions)))
        return self._join(long_tables.map_in_threads(partial(self._read_piece, sheet), pieces))

    def read_table(self, table: Table) -> Run | Relevance:
        """Read a table that holds the columns at `positions`."""
        return self._join([self._read_part(table, is_first=True)])

    def _read_piece(self, sheet: Sheet, numbered: tuple[int, Piece]) -> _Part:
        (number, piece), names = numbered, self._layout.names
        is_trec, by_spaces = self._layout.origin == "TREC", sheet.separator == WHITESPACE
        may_be_regular = sheet.right < _TWO_TREC_LINES or not is_trec
        split = split_regular(sheet, piece, self.positions) if may_be_regular else None
        is_regular = split is not None
        if split is None:
            # Where no header names the columns, no id starts with #.
            is_bare = by_spaces and self._layout.origin in ("TREC", "number")
            comment = re.compile("#") if is_bare else COMMENT
            rows = [row for row in sheet.rows(piece) if not comment.match(row.cells[0])]
            cells = [self._checked_cells(sheet, row) for row in rows]
            split = columns_of_rows(rows, cells, self.positions)
        # An id such as 1,5 says nothing of the decimal mark where TREC's format fixes it.
        decimal = (sheet.reading.decimal or ".") if is_trec and by_spaces else sheet.decimal
        table = Table(self._path, names, *split, decimal, "line" if is_trec else "row")
        if names is _TREC_RUN and sheet.right > len(names) and is_regular:
            table.numbers("rank")  # as below: a space in an id would pass it off as the score
        return self._read_part(table, is_first=number == 0)

    def _checked_cells(self, sheet: Sheet, row: Row) -> list[str]:
        """Return a row's cell in each column. Refuse a row that has too many or too few."""
        names, cells = self._layout.names, row.cells[sheet.left :]
        width, fault = len(cells), ""
        # Beside a separator, an empty cell is a missing item. Without one, the line was cut.
        is_cut = len(names) > 2 and row.length - sheet.left <= self._layout.columns.item
        if is_cut or (self._layout.origin == "TREC" and 2 < width < len(names)):
            fault = f"it has {width} field(s)"
        elif names is _TREC_QRELS and width > len(names):
            fault = f"it has {width} fields"
        elif names is _TREC_RUN and width > len(names) and not cells[3][:1].isdecimal():
            # The rank is not used, but a space in an id would pass it off as the score.
            fault = f"{cells[3][:40]!r} is not a valid rank"
        elif names is _TREC_RUN and cells[1:2] and cells[1] in cells[6:-4]:
            fault = "it holds two lines, with no newline between them"
        if fault:
            raise InputError(
                f"{self._path}, line {row.line} is {' '.join(row.cells)[:80]!r}: {fault}. A line "
                f"of this file is {' '.join(names)[:200]!r}. Correct it, or start it with '# '."
            )
        cells = cells + [""] * len(names) if names is _TREC_RUN else sheet.fitted(row)
        spans_lines = row.next_line > row.line + 1 and not self._others
        if spans_lines and any("\n" in cells[at] for at in self.positions):
            raise InputError(
                f"{self._path}, row {row.line} opens a quotation mark that only a later row "
                "closes. Remove the mark, or quote the whole cell."
            )
        return cells

    def _read_part(self, table: Table, is_first: bool) -> _Part:
        query, item = self._layout.columns[:2]
        table.check_filled(query)
        queries, has_no_item = table.strings(query).dictionary_encode(), table.is_empty(item)
        unmatched = table.of_rows(has_no_item)
        if len(unmatched):
            if self._value is not None:  # a number there is a total, or its item was lost
                usual = ["", "0", "0.0", "0" if self._is_run else "1"]
                unmatched.of_rows(~np.isin(unmatched.cells(self._value), usual)).check_filled(item)
            table = table.of_rows(~has_no_item)
            queries = queries.take(to_arrow(np.flatnonzero(~has_no_item)))
        values, ranks = np.ones(len(table)), None
        if self._value is not None:
            may_be_words = not self._is_run and self._layout.origin != "TREC"
            values = table.numbers(self._value, self._is_run, truth=may_be_words)
        if self._rank is not None and is_first:
            with suppress(InputError):  # the scores decide, so a rank may be anything
                ranks = table.numbers(self._rank)
        others = {at: table.distinct(at) for at in self._others}
        return _Part(queries, table.strings(item), values, table.lines, ranks, unmatched, others)

    def _join(self, parts: list[_Part]) -> Run | Relevance:
        path, wanted = self._path, self._wanted
        encoded = pa.concat_arrays([part.queries for part in parts])  # which joins the dictionaries
        query_ids, queries = as_objects(encoded.dictionary), from_arrow(encoded.indices, np.int32)
        if not len(query_ids):
            raise InputError(f"{path} has a header but no rows. Save it again.")
        unclear_grades = self._unclear_grades(parts)
        if unmatched := [part.unmatched for part in parts if len(part.unmatched)]:
            self._check_unmatched(unmatched, set(query_ids[np.unique(queries)]))
        values = np.concatenate([part.values for part in parts])
        documents = pa.concat_arrays([part.documents for part in parts])
        lines, ranks = np.concatenate([part.lines for part in parts]), parts[0].ranks
        parts.clear()  # half of the memory

        meaning = self._meaning(queries, values, bool(unclear_grades))
        run = run_of_rows(
            path,
            query_ids,
            queries,
            documents,
            -values if meaning == "ranks" else values,
            are_grades=meaning == "grades" or (meaning == "either" and wanted.kind == "qrels"),
            is_ranked=meaning == "ranks",
            ranks=ranks,
            repeats=self._reading.repeats,
            lines=lines,
        )
        if meaning == "grades":
            return qrels_of(replace(run, has_scores_too=self._has_scores_too), path)
        if meaning == "either":
            return scores_or_grades(path, run, wanted)
        return replace(run, may_be_grades=bool(unclear_grades), unclear_grades=unclear_grades)

    def _check_unmatched(self, tables: list[Table], matched: set[str]) -> None:
        """Refuse a row without an item, if its query is among those that have one."""
        query, item = self._layout.columns[:2]
        for table in tables:
            for row, name in enumerate(table.cells(query)):
                if name in matched:
                    place = table.place(row, item)
                    raise InputError(f"{place} is empty, but that query has other items.")

    def _meaning(self, queries: np.ndarray, values: np.ndarray, has_other_grades: bool) -> Meaning:
        """Return what the numbers that were read are."""
        if not self._is_run:
            return "grades"
        if self._layout.origin == "number":
            return _meaning_of_nameless(self._path, queries, values, self._wanted)
        if self._layout.columns.score is None:
            return "ranks"
        return "either" if self._may_be_either and not has_other_grades else "scores"

    def _unclear_grades(self, parts: list[_Part]) -> tuple[Part, ...]:
        """Return why a table's "score" may not be its grades. Refuse it where grades are needed."""
        path, names, wanted = self._path, self._layout.names, self._wanted
        for at in self._others:
            cells = np.concatenate([part.others[at] for part in parts])
            if not long_tables.could_be_grades(names[at], cells):
                continue
            if wanted.kind == "run":
                raise not_understood(path, names, True, wanted, Columns(0, 0))
            error = long_tables.unknown_grades(
                path, names, names[at], _offer_columns(path, ["grade"])
            )
            if wanted.kind == "qrels" or not self._is_run:
                raise error
            return error.parts
        return ()


def scores_or_grades(path: str, run: Run, wanted: Wanted) -> Run | Relevance:
    """Return scores or grades. Unless the kind was stated, `evaluate` takes either for both."""
    if wanted.is_stated:
        return run if wanted.kind == "run" else qrels_of(run, path)
    if run.entry_scores.size and _are_whole(run.entry_scores) and run.entry_distances is None:
        return replace(qrels_of(run, path), as_run=run)
    return replace(run, may_be_grades=True)


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (np.floor(values) == values).all())


def _meaning_of_nameless(
    path: str, queries: np.ndarray, values: np.ndarray, wanted: Wanted
) -> Meaning:
    """Return what a third column without a name holds, where its values show it."""
    if not values.size or not _are_whole(values):
        return "either"
    if wanted.is_stated and wanted.kind == "qrels":
        return "grades"
    order = np.argsort(queries, kind="stable")
    queries, values = queries[order], values[order]
    starts = np.flatnonzero(np.diff(queries, prepend=-1))
    sizes = np.diff(starts, append=len(queries))
    steps = np.diff(values)[np.diff(queries) == 0]
    lowest, highest = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    fills_its_range = ((highest - lowest + 1 == sizes) & (lowest <= 1)).all() and steps.all()
    falls = (steps <= 0).all()
    are_ranks = not falls and values.min() >= 0 and ((steps > 0).all() or fills_its_range)
    if are_ranks and (wanted.kind == "run" or sizes.max() > _HIGHEST_GRADE + 1):
        return "ranks"
    if wanted.kind != "run" and not (are_ranks and wanted.kind is None):
        return "grades"
    if wanted.kind == "run" and falls and not (fills_its_range and steps.size):
        return "scores"
    raise InputError(
        f"The third column of {path} holds whole numbers that may be ranks, scores or grades. ",
        'Pass kind="run" or kind="qrels", or name it: ' if wanted.kind is None else "Name it: ",
        Hint(
            'columns={"query": 1, "item": 2, "rank": 3}', f"--columns {path}=query:1,item:2,rank:3"
        ),
        ", or likewise score or grade.",
    )
