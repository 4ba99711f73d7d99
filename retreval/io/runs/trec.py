"""TREC runs and qrels."""

from __future__ import annotations

import os
from itertools import pairwise
from typing import NamedTuple, NoReturn

import numpy as np

from ...errors import InputError, first_true
from ...ids.entries import Entries
from ...text.pieces import read_pieces
from ...text.sheet import is_number
from .fields import Fields

MAX_LINES = 100_000_000

_BEIR_HEADER = ["query-id", "corpus-id", "score"]


class _Format(NamedTuple):
    name: str
    fields: tuple[str, ...]
    value: str


_RUN = _Format("a TREC run", ("query", "Q0", "document", "rank", "score", "tag"), "score")
_QRELS = _Format("TREC qrels", ("query", "iteration", "document", "grade"), "grade")
_BEIR_QRELS = _Format("BEIR qrels", ("query", "document", "grade"), "grade")


def read_run(path: str | os.PathLike[str], encoding: str = "utf-8-sig") -> Entries:
    """Lines of `query Q0 document rank score tag`. Only the scores order the documents."""
    return _read(os.fspath(path), encoding, _RUN)


def read_qrels(path: str | os.PathLike[str], encoding: str = "utf-8-sig") -> Entries:
    """Lines of `query iteration document grade`, or BEIR's three columns under their header."""
    return _read(os.fspath(path), encoding, _QRELS)


def looks_like_trec(rows: list[list[str]]) -> bool:
    """Whether the first rows of a file, split at white space, are a run's or qrels'."""
    rows = [row for row in rows if row and not row[0].startswith("#")]
    if not rows or rows[0] == _BEIR_HEADER:
        return bool(rows)
    if all(len(row) >= 6 and row[1].upper() == "Q0" and is_number(row[4]) for row in rows):
        return True
    if not all(len(row) == 4 and row[1] in ("0", "Q0") and is_number(row[3]) for row in rows):
        return False
    # With numbers for ids, qrels are also a matrix of four columns, though hardly one of grades.
    return not any(is_number(row[2]) for row in rows) or (
        all(row[2].isdecimal() and len(row[2]) > 2 for row in rows) and len(rows) > 2
    )


def _read(path: str, encoding: str, form: _Format) -> Entries:
    codes: dict[str, int] = {}
    parts: list[tuple[np.ndarray, ...]] = []
    first_line = 1
    for piece in read_pieces(path, encoding):
        fields = Fields(piece)
        is_start = form is _QRELS and not parts and len(fields.lines)
        if is_start and fields.of_line(0) == _BEIR_HEADER:
            form = _BEIR_QRELS
            fields.drop_first_line()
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
    if (queries[1:] < queries[:-1]).any():
        order = np.argsort(queries, kind="stable")
        documents, values, numbers = documents[order], values[order], numbers[order]
    offsets = np.concatenate([[0], np.cumsum(np.bincount(queries))], dtype=np.int64)
    entries = Entries(np.array(list(codes), dtype=object), offsets, documents, values)
    _refuse_repeats(path, entries, numbers)
    return entries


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
    if (at := first_true(surplus < 0 if form is _RUN else surplus)) is not None:
        refuse(at, f"it has {fields.counts[at]} field(s)")
    values = fields.numbers(form.fields.index(form.value))
    if form is _RUN:
        # The rank is not used, but a space in an id would otherwise pass it off as the score.
        check("rank", (surplus == 0) | np.isin(fields.initials(3), list(b"0123456789")))
    check(form.value, ~np.isnan(values) if form is _RUN else np.isfinite(values))
    return values


def _refuse_repeats(path: str, entries: Entries, numbers: np.ndarray) -> None:
    bounds = pairwise(entries.offsets.tolist())
    for query, (start, stop) in zip(entries.query_ids, bounds, strict=True):
        documents = entries.documents[start:stop].tolist()
        if len(set(documents)) == len(documents):
            continue
        first_lines: dict[str, int] = {}
        for document, line in zip(documents, numbers[start:stop].tolist(), strict=True):
            if first_lines.setdefault(document, line) != line:
                raise InputError(
                    f"{path}, line {line} lists document {document!r} for query {query!r} twice: "
                    f"it is also on line {first_lines[document]}. Remove one of them."
                )
