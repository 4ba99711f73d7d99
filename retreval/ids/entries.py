"""Values listed by query id and document id: a TREC run or qrels, or a dict of dicts."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, first_true


class Entries(NamedTuple):
    """Grouped by query. No query lists a document twice, and no value is NaN."""

    query_ids: np.ndarray  # distinct `str` objects
    offsets: np.ndarray  # int64: query q has the entries from offsets[q] to offsets[q + 1]
    documents: np.ndarray  # one `str` object an entry
    values: np.ndarray  # one score or grade an entry


def entries_from_dict(argument: str, nested: Mapping[Any, Mapping[Any, Any]]) -> Entries:
    """Ids are compared as text, as they are in a file."""
    expected = "{query: {document: number}}"
    if not isinstance(nested, Mapping) or not all(isinstance(v, Mapping) for v in nested.values()):
        raise InputError(f"{argument} must be a dict of dicts, {expected}.")
    offsets = np.cumsum([0, *map(len, nested.values())], dtype=np.int64)
    if offsets[-1] == 0:
        raise InputError(f"{argument} is empty. It must be {expected}.")
    query_ids = np.array(_as_text(argument, nested), dtype=object)
    documents = chain.from_iterable(_as_text(argument, inner) for inner in nested.values())
    listed = list(chain.from_iterable(inner.values() for inner in nested.values()))
    try:
        values = np.array(listed)
    except (ValueError, TypeError, RuntimeError):
        values = np.empty(0, object)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise InputError(f"{argument} holds values that are not numbers. It must be {expected}.")
    entries = Entries(query_ids, offsets, np.fromiter(documents, object, len(listed)), values)
    if (at := first_true(values != values)) is not None:
        query = query_ids[np.searchsorted(offsets, at, "right") - 1]
        raise InputError(
            f"{argument} holds NaN for query {query!r}, document {entries.documents[at]!r}. "
            "Give it a number, or leave the document out."
        )
    return entries


def _as_text(argument: str, keyed: Mapping[Any, Any]) -> list[str]:
    if set(map(type, keyed)) <= {str}:
        return list(keyed)
    ids = list(map(str, keyed))
    if len(set(ids)) < len(ids):
        twice = next(text for text in ids if ids.count(text) > 1)
        raise InputError(f"{argument} lists the id {twice!r} twice, once as text. Keep one.")
    return ids
