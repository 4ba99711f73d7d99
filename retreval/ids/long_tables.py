"""Tables with one row a (query, item) pair, and the names by which their columns are known."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, first_true, some, warn
from .entries import Entries, grouped
from .frames import is_frame
from .spelling import as_ids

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
