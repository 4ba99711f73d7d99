"""Lines of fields between spaces or tabs: TREC runs and qrels, and three columns with no header."""

from __future__ import annotations

import os
from typing import NamedTuple, NoReturn

import numpy as np

from ..errors import InputError, first_true
from ..inputs.long_tables import Entries, grouped
from .fields import Fields
from .pieces import read_pieces
from .sheet import is_number

MAX_LINES = 100_000_000


class _Format(NamedTuple):
    name: str
    fields: tuple[str, ...]
    value: str


_RUN = _Format("a TREC run", ("query", "Q0", "document", "rank", "score", "tag"), "score")
_QRELS = _Format("TREC qrels", ("query", "iteration", "document", "grade"), "grade")
_TRIPLES = _Format("this file", ("query", "document", "number"), "number")


def read_run(path: str | os.PathLike[str], encoding: str = "utf-8-sig") -> Entries:
    """Lines of `query Q0 document rank score tag`. Only the scores order the documents."""
    return _read(os.fspath(path), encoding, _RUN, are_grades=False)


def read_qrels(path: str | os.PathLike[str], encoding: str = "utf-8-sig") -> Entries:
    """Lines of `query iteration document grade`."""
    return _read(os.fspath(path), encoding, _QRELS, are_grades=True)


def read_triples(path: str, encoding: str, are_grades: bool) -> Entries:
    """Lines of `query document number`, as MS MARCO's runs have."""
    return _read(path, encoding, _TRIPLES, are_grades)


def looks_like_trec(rows: list[list[str]]) -> bool:
    """Whether the first rows of a file, split at white space, are a run's or qrels'."""
    rows = [row for row in rows if row and not row[0].startswith("#")]
    if not rows:
        return False
    if all(len(row) >= 6 and row[1].upper() == "Q0" and is_number(row[4]) for row in rows):
        return True
    if not all(len(row) == 4 and row[1] in ("0", "Q0") and is_number(row[3]) for row in rows):
        return False
    # With numbers for ids, qrels are also a matrix of four columns, though hardly one of grades.
    return not any(is_number(row[2]) for row in rows) or (
        all(row[2].isdecimal() and len(row[2]) > 2 for row in rows) and len(rows) > 2
    )


def _read(path: str, encoding: str, form: _Format, are_grades: bool) -> Entries:
    codes: dict[str, int] = {}
    parts: list[tuple[np.ndarray, ...]] = []
    first_line = 1
    for piece in read_pieces(path, encoding):
        fields = Fields(piece)
        if len(fields.lines):
            numbers = first_line + fields.lines
            values = _values(path, numbers, fields, form)
            texts = fields.texts(form.fields.index("document"))
            ids, repeats = fields.stretches(0)
            found = [codes.setdefault(query, len(codes)) for query in ids]
            queries = np.array(found, np.int32).repeat(repeats)
            parts.append((queries, np.fromiter(texts, object, len(texts)), values, numbers))
        first_line += fields.newlines
        if first_line > MAX_LINES + 1:
            raise InputError(f"{path} is over the limit of {MAX_LINES:,} lines. Split it by query.")
    if not parts:
        raise InputError(f"{path} is empty, but must be {form.name}. Save it again.")
    queries, documents, values, numbers = map(np.concatenate, zip(*parts, strict=True))
    return grouped(
        path, np.array(list(codes), dtype=object), queries, documents, values, are_grades, numbers
    )


def _values(path: str, numbers: np.ndarray, fields: Fields, form: _Format) -> np.ndarray:
    """Each line's score or grade, once every line is known to be well formed."""

    def refuse(at: int, fault: str) -> NoReturn:
        line = fields.of_line(at)
        fix = "Correct the line, or start it with # if it is a title or a header."
        if looks_like_trec([line]) and len(line) != len(form.fields):
            fix = "If the files are swapped, name the run first and the qrels second."
        raise InputError(
            f"{path}, line {numbers[at]} is {' '.join(line)[:80]!r}: {fault}. A line of "
            f"{form.name} is '{' '.join(form.fields)}', separated by spaces or tabs, with decimal "
            f"points. {fix}"
        )

    def check(name: str, is_valid: np.ndarray) -> None:
        if (at := first_true(~is_valid)) is not None:
            refuse(
                at, f"{fields.of_line(at)[form.fields.index(name)][:40]!r} is not a valid {name}"
            )

    surplus = fields.counts - len(form.fields)
    if (at := first_true(surplus < 0 if form is _RUN else surplus != 0)) is not None:
        refuse(at, f"it has {fields.counts[at]} field(s)")
    values = fields.numbers(form.fields.index(form.value))
    if form is _RUN:
        # The rank is not used, but a space in an id would otherwise pass it off as the score.
        check("rank", (surplus == 0) | np.isin(fields.initials(3), list(b"0123456789")))
        # Shards that were joined without a newline: the second line follows the first one's tag.
        usual = np.median(surplus) if len(surplus) > 2 else 0
        for long in np.flatnonzero((surplus >= 5) & (surplus > usual)).tolist():
            line = fields.of_line(long)
            if line[1] in line[6:-4]:
                refuse(long, "it holds two lines, with no newline between them")
    check(form.value, ~np.isnan(values) if form is _RUN else np.isfinite(values))
    return values
