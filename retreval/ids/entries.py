"""Values listed by query id and document id: a run or qrels, from whatever held them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..backends.lists import bounds_of
from ..errors import InputError, first_true
from .spelling import as_ids, repeated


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
    values = _numbers(argument, inners, lists, are_grades, expected)
    entries = Entries(query_ids, offsets, documents, values)
    if (at := first_true(values != values)) is not None:
        raise InputError(
            f"{argument} holds NaN for {entries.name(at)}. Give it a number, or leave the document "
            "out."
        )
    if False in keyed or not set(map(type, keys)) <= {str}:
        entries = without_repeats(argument, entries, are_grades)
    return entries, keyed == {False}


def _numbers(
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
