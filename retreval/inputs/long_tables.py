"""Runs and qrels that list (query, item) pairs: in dicts, or in tables with one row a pair."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..backends.csr import bounds_of
from ..errors import InputError, first_true, some, warn
from .ids import as_ids, is_frame, repeated

# In any letter case, with or without separators. Where a table has several, the earlier one wins.
QUERY_NAMES = ("qid", "queryid", "userid", "topicid", "query", "topic", "user")
ITEM_NAMES = (
    "docno",
    "docid",
    "corpusid",
    "pid",
    "itemid",
    "documentid",
    "passageid",
    "doc",
    "document",
    "item",
)
GRADE_NAMES = (
    "label",
    "relevance",
    "rel",
    "grade",
    "judgment",
    "judgement",
    "relevancy",
    "rating",
    "target",
)
SCORE_NAME, RANK_NAME = "score", "rank"


class Entries(NamedTuple):
    """Grouped by query. No query lists a document twice, and no value is NaN."""

    query_ids: np.ndarray  # distinct `str` objects
    offsets: np.ndarray  # int64: query q has the entries from offsets[q] to offsets[q + 1]
    documents: np.ndarray  # one `str` object an entry
    values: np.ndarray  # one score or grade an entry

    @property
    def queries(self) -> np.ndarray:
        """Each entry's query number."""
        return np.arange(len(self.query_ids)).repeat(np.diff(self.offsets))

    def name(self, entry: int) -> str:
        query = self.query_ids[np.searchsorted(self.offsets, entry, "right") - 1]
        return f"query {query!r}, document {self.documents[entry]!r}"


def entries_from_dict(
    argument: str, nested: Mapping[Any, Any], are_grades: bool
) -> tuple[Entries, bool]:
    """The entries, and whether they came as bare ids.

    Bare ids get grade 1 or, in a run, scores that fall along their list.
    """
    expected = "{query: {document: number}} or {query: " + (
        "{documents}}" if are_grades else "[documents, best first]}"
    )
    if not isinstance(nested, Mapping):
        raise InputError(
            f"{argument} is a {type(nested).__name__}, but must be a dict, {expected}."
        )
    inners = list(nested.values())
    for query, inner in nested.items():
        if (
            isinstance(inner, str | bytes)
            or not isinstance(inner, Iterable)
            or getattr(inner, "ndim", 1) != 1
        ):
            raise InputError(
                f"{argument} must be a dict of dicts or lists, {expected}, but holds a "
                f"{type(inner).__name__} for {query!r}."
            )
        if isinstance(inner, Set) and len(inner) > 1 and not are_grades:
            raise InputError(
                f"{argument} holds a set for {query!r}, which has no order. It must be {expected}."
            )
        if hasattr(inner, "index") and hasattr(inner, "to_dict"):
            raise InputError(
                f"{argument} holds a Series for {query!r}, whose ids may be its index or its "
                "values. Pass .to_dict() or .tolist()."
            )
    keyed = {
        isinstance(inner, Mapping)
        for inner in inners
        if not hasattr(inner, "__len__") or len(inner)
    }
    if len(keyed) > 1 and not are_grades:
        raise InputError(
            f"{argument} has scores for some queries and lists for others. It must be {expected}."
        )
    lists = [inner.tolist() if hasattr(inner, "tolist") else list(inner) for inner in inners]
    offsets = bounds_of(np.array([len(listed) for listed in lists], np.int64))
    keys = list(chain.from_iterable(lists))
    if False in keyed and (odd := {list, tuple, dict} & set(map(type, keys))):
        raise InputError(
            f"{argument} lists a {odd.pop().__name__} where an id must be. It must be {expected}."
        )
    query_ids, documents = as_ids(argument, list(nested)), as_ids(argument, keys)
    if twice := repeated(query_ids):
        raise InputError(f"{argument} lists the id {twice[0]!r} twice, once as text. Keep one.")
    values = _listed_numbers(argument, inners, lists, are_grades, expected)
    entries = Entries(query_ids, offsets, documents, values)
    if (at := first_true(values != values)) is not None:
        raise InputError(
            f"{argument} holds NaN for {entries.name(at)}. Give it a number, or leave the document "
            "out."
        )
    if False in keyed or not set(map(type, keys)) <= {str}:
        entries = without_repeats(argument, entries, are_grades)
    return entries, keyed == {False}


def _listed_numbers(
    argument: str, inners: list[Any], lists: list[list[Any]], are_grades: bool, expected: str
) -> np.ndarray:
    def of(inner: Any, count: int) -> Iterable[Any]:
        if isinstance(inner, Mapping):
            return inner.values()
        return [1] * count if are_grades else range(count, 0, -1)

    listed = list(chain.from_iterable(map(of, inners, map(len, lists))))
    try:
        values = np.array(listed)
    except (ValueError, TypeError, RuntimeError):
        values = np.empty(0, object)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise InputError(f"{argument} holds values that are not numbers. It must be {expected}.")
    return values


def grouped(
    owner: str,
    query_ids: np.ndarray,
    queries: np.ndarray,
    documents: np.ndarray,
    values: np.ndarray,
    are_grades: bool,
    lines: np.ndarray | None = None,
) -> Entries:
    """From one row a pair, in any order. `queries` numbers each row's among `query_ids`."""
    if (queries[1:] < queries[:-1]).any():
        order = np.argsort(queries, kind="stable")
        documents, values, lines = (
            documents[order],
            values[order],
            None if lines is None else lines[order],
        )
    offsets = bounds_of(np.bincount(queries, minlength=len(query_ids)))
    return without_repeats(owner, Entries(query_ids, offsets, documents, values), are_grades, lines)


def without_repeats(
    owner: str, entries: Entries, are_grades: bool, lines: np.ndarray | None = None
) -> Entries:
    """A judgment that is repeated counts once. Any other document listed twice is refused."""
    dropped = []
    for query, (start, stop) in zip(
        entries.query_ids, pairwise(entries.offsets.tolist()), strict=True
    ):
        documents = entries.documents[start:stop].tolist()
        if len(set(documents)) == len(documents):
            continue
        firsts: dict[str, int] = {}
        for at, document in enumerate(documents, start):
            if (first := firsts.setdefault(document, at)) == at:
                continue
            if not are_grades or entries.values[at] != entries.values[first]:
                place, also = (
                    ("", "")
                    if lines is None
                    else (f", line {lines[at]}", f": it is also on line {lines[first]}")
                )
                grades = (
                    f", with grades {entries.values[first]:g} and {entries.values[at]:g}"
                    * are_grades
                )
                raise InputError(
                    f"{owner}{place} lists document {document!r} for query {query!r} "
                    f"twice{grades}{also}. Remove one of them."
                )
            dropped.append(at)
    if not dropped:
        return entries
    offsets = entries.offsets - np.searchsorted(dropped, entries.offsets)
    return Entries(
        entries.query_ids,
        offsets,
        np.delete(entries.documents, dropped),
        np.delete(entries.values, dropped),
    )


def from_arrow(array: Any, dtype: type) -> np.ndarray:
    """Return a view of a pyarrow array of `dtype` numbers with no nulls.

    pyarrow's own conversions import pandas, which takes as long as reading two million lines.
    """
    return np.frombuffer(array.buffers()[1] or b"", dtype)[array.offset :][: len(array)]


def to_arrow(positions: np.ndarray) -> Any:
    """Return integers as a pyarrow array, without importing pandas."""
    import pyarrow as pa

    data = pa.py_buffer(np.ascontiguousarray(positions, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(positions), [None, data])


def arrow_texts(texts: Sequence[str]) -> Any:
    """Return texts as a pyarrow array, without importing pandas."""
    import pyarrow as pa

    encoded = [text.encode(errors="backslashreplace") for text in texts]
    bounds = bounds_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    return pa.LargeStringArray.from_buffers(
        len(encoded), pa.py_buffer(bounds), pa.py_buffer(b"".join(encoded))
    )


class Columns(NamedTuple):
    """A table's own names for them, or None."""

    query: Any
    item: Any
    score: Any
    rank: Any
    grade: Any


def folded(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name)).casefold()


def known_columns(names: Iterable[Any]) -> Columns:
    own = {folded(name): name for name in reversed(list(names))}
    kinds = (QUERY_NAMES, ITEM_NAMES, [SCORE_NAME], [RANK_NAME], GRADE_NAMES)
    return Columns(*(next((own[name] for name in usual if name in own), None) for usual in kinds))


def names_pairs(names: Iterable[Any]) -> bool:
    found = known_columns(names)
    return found.query is not None and found.item is not None


def is_long_table(values: Any) -> bool:
    # No long table is this wide, and a matrix's many labels would take time to fold.
    return is_frame(values) and len(values.columns) < 2000 and names_pairs(values.columns)


def run_entries(
    owner: str, table: Any, chosen: Columns, lines: np.ndarray | None = None
) -> tuple[Entries, bool]:
    """The entries, and whether their scores only stand for ranks."""
    known = _settled(owner, table, chosen)
    is_ranked = chosen.score is None and (chosen.rank is not None or known.score is None)
    if is_ranked and known.rank is None:
        raise InputError(
            f"{owner} has no column of scores or ranks: it has {some(table.columns, 20)}. Name one "
            '"score" or "rank", or pick it with Run.from_table.'
        )
    values = _numbers(owner, table, known.rank if is_ranked else known.score)
    return _entries(
        owner, table, known, -values.astype(float) if is_ranked else values, False, lines
    ), is_ranked


def grade_entries(
    owner: str, table: Any, chosen: Columns, lines: np.ndarray | None = None
) -> Entries:
    known = _settled(owner, table, chosen)
    name = known.score if known.grade is None else known.grade
    if name is not None:
        return _entries(owner, table, known, _numbers(owner, table, name), True, lines)
    for other in (name for name in table.columns if name not in (known.query, known.item)):
        values = _column(table, other)
        values = values[np.isfinite(values)] if values.dtype.kind in "biuf" else values[:0]
        if (
            values.size
            and values.min() <= 0 < values.max() <= 10
            and len(np.unique(values)) < len(values)
        ):
            warn(
                f"{owner} has no column of grades, so every row counts as relevant, whatever its "
                f'{other!r}. If those are the grades, name the column "grade"; if not, drop it.'
            )
    return _entries(owner, table, known, np.ones(len(table)), True, lines)


def _settled(owner: str, table: Any, chosen: Columns) -> Columns:
    if not is_frame(table):
        raise InputError(
            f"table is a {type(table).__name__}, but must be a pandas or polars DataFrame."
        )
    names: Sequence[Any] = list(table.columns)
    usual = known_columns(name for name in names if name not in chosen)
    known = Columns(
        *(theirs if ours is None else ours for ours, theirs in zip(chosen, usual, strict=True))
    )
    for role, name in known._asdict().items():
        if name is None and role in ("query", "item"):
            raise InputError(
                f"{owner} has no column with a usual name for the {role}: it has "
                f"{some(names, 20)}. Pass {role}= with its name."
            )
        if name is not None and names.count(name) != 1:
            seen = "two columns named" if name in names else "no column"
            raise InputError(f"{owner} has {seen} {name!r}: it has {some(names, 20)}.")
    return known


def _column(table: Any, name: Any) -> np.ndarray:
    return np.asarray(table[name].to_numpy())


def _numbers(owner: str, table: Any, name: Any) -> np.ndarray:
    values = _column(table, name)
    if values.dtype.kind not in "biuf":
        try:
            if any(isinstance(value, str) for value in values):
                raise TypeError("it holds text")
            values = values.astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The column {name!r} of {owner} must hold a number in every row ({error})."
            ) from error
    if (row := first_true(values != values)) is not None:
        raise InputError(
            f"{owner} holds NaN in row {row}, column {name!r}. Give it a number, or remove the row."
        )
    return values.copy()


def _entries(
    owner: str,
    table: Any,
    known: Columns,
    values: np.ndarray,
    are_grades: bool,
    lines: np.ndarray | None,
) -> Entries:
    import pandas as pd

    column = table[known.query]
    queries, distinct = pd.factorize(
        column if isinstance(column, pd.Series) else _column(table, known.query)
    )
    if (row := first_true(queries < 0)) is not None:
        raise InputError(
            f"{owner} has no id in row {row}, column {known.query!r}. Fill it in, or remove the "
            "row."
        )
    # 8 and "8" are one query.
    merged, query_ids = pd.factorize(as_ids(owner, distinct))
    documents = as_ids(f"The column {known.item!r} of {owner}", table[known.item])
    return grouped(
        owner, np.asarray(query_ids, object), merged[queries], documents, values, are_grades, lines
    )
