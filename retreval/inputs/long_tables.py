"""Long tables and dicts, which list (query, item) pairs: their columns, ids and repeats.

The ids of a large file stay in pyarrow's arrays, and never become Python strings. The functions
that take `documents` accept those and numpy's arrays of `str` objects alike.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..backends.csr import bounds_of, cut
from ..errors import Hint, InputError, Part, first_true, some
from .ids import as_ids, is_frame, repeated

Documents: TypeAlias = Any  # one id an entry: `str` objects, or a pyarrow array of large strings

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
    "relevant",
    "isrelevant",
)
TRUTH_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}

# Row numbers, TREC's second field, times, and the query or the item over again.
_NEVER_GRADES = frozenset(
    {"", "unnamed:0", "index", "id", "iteration", "iter", "q0", "timestamp", "time", "date"}
).union(QUERY_NAMES, ITEM_NAMES)
_LEAST_TIMESTAMP = 10**8
_MOST_WORDS_FOR_GRADES, _LONGEST_WORD_FOR_A_GRADE = 10, 30
_ROWS_LOOKED_AT = 10_000
_LEAST_RISING_STEPS = 21
_HASHED_AT_ONCE = 16_000  # so that the hash table stays in the cache


class Columns(NamedTuple):
    """A table's own name for the column of each role, or None."""

    query: Any = None
    item: Any = None
    score: Any = None
    rank: Any = None
    grade: Any = None


def folded(name: object) -> str:
    """Return a column's name without separators, in lower case."""
    return re.sub(r"[\s_-]", "", str(name)).casefold()


def known_columns(names: Iterable[Any]) -> Columns:
    """Return the columns that have usual names."""
    by_folded = {folded(name): name for name in reversed(list(names))}
    roles = (QUERY_NAMES, ITEM_NAMES, ["score"], ["rank"], GRADE_NAMES)
    return Columns(*(next(filter(None, map(by_folded.get, usual)), None) for usual in roles))


def names_pairs(names: Iterable[Any]) -> bool:
    """Return whether both a query and an item are among the names of some columns."""
    columns = known_columns(names)
    return columns.query is not None and columns.item is not None


def is_long_table(values: Any) -> bool:
    """Return whether `values` is a data frame with one row a pair."""
    # No long table is this wide, and a matrix's many labels would take time to fold.
    return is_frame(values) and len(values.columns) < 2000 and names_pairs(values.columns)


def could_be_grades(name: object, cells: np.ndarray) -> bool:
    """Return whether a column's distinct cells vary as grades might: numbers, or a few words."""
    if folded(name) in _NEVER_GRADES or cells.dtype.kind in "mM":
        return False
    texts = {str(cell) for cell in cells[:_ROWS_LOOKED_AT].tolist()}
    texts -= {"", "None", "nan", "<NA>"}
    numbers = [text for text in texts if re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", text)]
    if len(texts) < 2:
        return False
    if 2 * len(numbers) >= len(texts):
        return min(float(text.replace(",", ".")) for text in numbers) < _LEAST_TIMESTAMP
    is_dated = all(re.match(r"\d+[-/.]\d+[-/.]\d+", text) for text in texts)
    are_words = max(map(len, texts)) <= _LONGEST_WORD_FOR_A_GRADE and not is_dated
    return are_words and len(texts) <= _MOST_WORDS_FOR_GRADES


def unknown_grades(owner: str, names: Sequence[Any], suspect: Any, fix: Part) -> InputError:
    """Return the error for a table whose grades may be in a column of an unusual name."""
    listed = some((str(name)[:40] for name in names), 20)
    return InputError(
        f"{owner} has no column with a usual name for the grades, and {str(suspect)[:40]!r} may "
        f"hold them. Its columns are {listed}. ",
        fix,
    )


def columns_of_frame(table: Any, chosen: Columns) -> Columns:
    """Return the chosen columns of a data frame and, for the other roles, the usual ones."""
    if not is_frame(table):
        raise InputError(
            f"table is a {type(table).__name__}, but must be a pandas or polars DataFrame."
        )
    names = list(table.columns)
    taken = [name for name in chosen if name is not None]
    usual = known_columns(name for name in names if name not in taken)
    columns = Columns(
        *(theirs if ours is None else ours for ours, theirs in zip(chosen, usual, strict=True))
    )
    for role, name in columns._asdict().items():
        if name is None and role in ("query", "item"):
            raise InputError(
                f"The table has no column with a usual name for the {role}: it has "
                f"{some(names, 20)}. Pass {role}= with its name."
            )
        if name is not None and names.count(name) != 1:
            seen = "two columns named" if name in names else "no column"
            raise InputError(f"The table has {seen} {name!r}: it has {some(names, 20)}.")
    return columns


def grades_of_frame(table: Any, columns: Columns) -> np.ndarray:
    """Return the column of grades; failing that, BEIR's "score"; failing that, ones."""
    if columns.grade is not None:
        return numbers_of_frame(table, columns.grade, TRUTH_WORDS)
    import pandas as pd

    for name in (name for name in table.columns if name not in columns[:3]):
        cells = _cells(table, name)
        if could_be_grades(
            name, pd.unique(np.frompyfunc(str, 1, 1)(cells) if cells.dtype == object else cells)
        ):
            fix = "Pass Relevance.from_table(table, grade=NAME), or grade=False if each is 1."
            raise unknown_grades("The table", table.columns, name, fix)
    return np.ones(len(table)) if columns.score is None else numbers_of_frame(table, columns.score)


def numbers_of_frame(table: Any, name: Any, words: Mapping[str, int] | None = None) -> np.ndarray:
    """Return a copy of a column of numbers, or of the `words` that stand for them."""
    values = _cells(table, name)
    if values.dtype.kind not in "biuf":
        cells = [
            (words or {}).get(cell.strip().lower(), cell) if isinstance(cell, str) else cell
            for cell in values.tolist()
        ]
        try:
            if text := next((cell for cell in cells if isinstance(cell, str)), None):
                raise TypeError(f"it holds text, such as {text[:40]!r}")
            values = np.array(cells, object).astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The column {name!r} of the table must hold a number in every row ({error})."
            ) from error
    if (row := first_true(values != values)) is not None:
        raise InputError(
            f"The table holds NaN in row {row}, column {name!r}. Give it a number, or remove the "
            "row."
        )
    return values.copy()


def queries_of_frame(table: Any, name: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct ids in a column, and each row's number among them."""
    import pandas as pd

    column = table[name]
    queries, distinct = pd.factorize(column if isinstance(column, pd.Series) else column.to_numpy())
    if (row := first_true(queries < 0)) is not None:
        raise InputError(
            f"The table has no id in row {row}, column {name!r}. Fill it in, or remove the row."
        )
    # 8 and "8" are one query.
    merged, query_ids = pd.factorize(as_ids("The table", distinct))
    return np.asarray(query_ids, object), merged[queries]


def rows_with_an_item(table: Any, name: Any) -> np.ndarray:
    """Return a mask of the rows whose item is not missing."""
    import pandas as pd

    cells = _cells(table, name)
    has_item = ~pd.isna(cells)
    if cells.dtype == object:
        has_item[has_item] = cells[has_item] != ""
    return has_item


def _cells(table: Any, name: Any) -> np.ndarray:
    return np.asarray(table[name].to_numpy())


def lists_of_dict(owner: str, nested: Any, are_grades: bool) -> list[Any]:
    """Return each query's dict or list, once it is known to be one."""
    expected = _expected_form(are_grades)
    if not isinstance(nested, Mapping):
        raise InputError(f"{owner} is a {type(nested).__name__}, but must be a dict, {expected}.")
    for query, inner in nested.items():
        is_flat = isinstance(inner, Iterable) and getattr(inner, "ndim", 1) == 1
        if isinstance(inner, str | bytes) or not is_flat:
            raise InputError(
                f"{owner} must be a dict of dicts or lists, {expected}, but holds a "
                f"{type(inner).__name__} for {str(query)[:60]!r}."
            )
        if isinstance(inner, Set) and len(inner) > 1 and not are_grades:
            raise InputError(
                f"{owner} holds a set for {query!r}, which has no order. It must be {expected}."
            )
        if hasattr(inner, "index") and hasattr(inner, "to_dict"):
            raise InputError(
                f"{owner} holds a Series for {query!r}, whose ids may be its index or its "
                "values. Pass .to_dict() or .tolist()."
            )
    lists = [_dict_or_list(inner) for inner in nested.values()]
    if len({isinstance(inner, Mapping) for inner in lists if inner}) > 1 and not are_grades:
        raise InputError(
            f"{owner} has scores for some queries and lists for others. It must be {expected}."
        )
    return lists


def _dict_or_list(inner: Any) -> Mapping[Any, Any] | list[Any]:
    if isinstance(inner, Mapping):
        return inner
    return inner.tolist() if hasattr(inner, "tolist") else list(inner)


def numbers_of_lists(owner: str, lists: list[Any], are_grades: bool) -> np.ndarray:
    """Return every entry's number. Bare ids get grade 1, or scores that fall along their list."""

    def numbers(inner: Any) -> Iterable[Any]:
        if isinstance(inner, Mapping):
            return inner.values()
        return [1] * len(inner) if are_grades else range(len(inner), 0, -1)

    try:
        values = np.array(list(chain.from_iterable(map(numbers, lists))))
    except (ValueError, TypeError, RuntimeError):
        values = np.empty(0, object)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise InputError(
            f"{owner} holds values that are not numbers. It must be {_expected_form(are_grades)}",
            Hint(". In a file, FILE:KEY picks a part.", ". FILE:KEY picks a part of the file."),
        )
    return values


def ids_of_lists(owner: str, queries: Iterable[Any], lists: list[Any]) -> tuple[Any, Any, bool]:
    """Return the ids of the queries and of the entries, and whether an entry's may repeat."""
    keys = list(chain.from_iterable(lists))
    types = set(map(type, keys))
    are_keys = all(isinstance(inner, Mapping) for inner in lists)
    if not are_keys and (odd := {list, tuple, dict} & types):
        raise InputError(f"{owner} lists a {odd.pop().__name__} where an id must be.")
    query_ids = as_ids(owner, list(queries))
    if twice := repeated(query_ids):
        raise InputError(f"{owner} lists the id {twice[0]!r} twice, once as text. Keep one.")
    return query_ids, as_ids(owner, keys), not (are_keys and types <= {str})


def _expected_form(are_grades: bool) -> str:
    listed = "{documents}" if are_grades else "[documents, best first]"
    return f"{{query: {{document: number}}}} or {{query: {listed}}}"


def lists_rise(bounds: np.ndarray, scores: np.ndarray) -> bool:
    """Return whether no list's scores ever fall, and they rise often, as distances do."""
    for stop in (min(_ROWS_LOOKED_AT, len(scores)), len(scores)):  # most runs fall at once
        is_inside = np.ones(stop + 1, bool)
        is_inside[bounds[bounds <= stop]] = False
        later, earlier, is_inside = scores[1:stop], scores[: max(stop - 1, 0)], is_inside[1:stop]
        if ((later < earlier) & is_inside).any():
            return False
    return int(np.count_nonzero((later > earlier) & is_inside)) >= _LEAST_RISING_STEPS


def ranks_oppose(queries: np.ndarray, ranks: np.ndarray, scores: np.ndarray) -> bool | None:
    """Return whether higher scores have later ranks, in the first rows; None if those cannot tell.

    `queries` numbers each row's query.
    """
    rows = min(len(ranks), _ROWS_LOOKED_AT)
    order = np.lexsort((ranks[:rows], queries[:rows]))
    queries, ranks, scores = queries[order], ranks[order], scores[order]
    is_step = (queries[1:] == queries[:-1]) & (ranks[1:] > ranks[:-1])
    rises = np.count_nonzero(is_step & (scores[1:] > scores[:-1]))
    falls = np.count_nonzero(is_step & (scores[1:] < scores[:-1]))
    return bool(rises > 20 * falls) if rises or falls else None


def take_documents(documents: Documents, entries: np.ndarray) -> Documents:
    """Return the ids of those entries, in the same kind of array."""
    return documents.take(entries if isinstance(documents, np.ndarray) else to_arrow(entries))


def as_objects(documents: Documents) -> np.ndarray:
    """Return ids as `str` objects."""
    if isinstance(documents, np.ndarray):
        return documents
    return np.fromiter(documents.to_pylist(), object, len(documents))


def find_repeats(bounds: np.ndarray, documents: Documents) -> np.ndarray:
    """Return each entry whose query lists its document earlier too, and the first such entry.

    The shape is (repeats, 2).
    """
    if isinstance(documents, np.ndarray):
        pairs = []
        for start, stop in pairwise(bounds.tolist()):
            listed = documents[start:stop].tolist()
            if len(set(listed)) < len(listed):
                firsts: dict[object, int] = {}
                places = (
                    (at, firsts.setdefault(name, at)) for at, name in enumerate(listed, start)
                )
                pairs += [(at, first) for at, first in places if at != first]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def among(span: tuple[int, int]) -> np.ndarray:
        low, high = bounds[span[0]], bounds[span[1]]
        encoded = documents[low:high].dictionary_encode()
        cells = np.arange(*span).repeat(np.diff(bounds[span[0] : span[1] + 1]))
        cells = cells * len(encoded.dictionary) + from_arrow(encoded.indices, np.int32)
        if len(encoded.dictionary) == len(cells) or np.diff(np.sort(cells)).all():
            return np.empty((0, 2), np.int64)
        _, firsts, groups = np.unique(cells, return_index=True, return_inverse=True)
        later = np.flatnonzero(firsts[groups] != np.arange(len(cells)))
        return low + np.column_stack([later, firsts[groups[later]]])

    spans = cut(bounds, _HASHED_AT_ONCE)
    return np.concatenate([np.empty((0, 2), np.int64), *map_in_threads(among, spans)])


def map_in_threads(function: Callable[[Any], Any], inputs: Iterable[Any]) -> list[Any]:
    """Return `function` of each input, in order, reading only a few inputs ahead of the work."""
    from concurrent.futures import ThreadPoolExecutor

    import pyarrow as pa

    threads = min(pa.cpu_count(), 8)
    futures = []
    with ThreadPoolExecutor(threads) as pool:
        for value in inputs:
            futures.append(pool.submit(function, value))
            if len(futures) > 2 * threads:
                futures[-2 * threads].result()
    return [future.result() for future in futures]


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

    joined = "".join(texts)
    # In ASCII a character is a byte, so no text needs encoding by itself to find its length.
    sized = (
        texts if joined.isascii() else (text.encode(errors="backslashreplace") for text in texts)
    )
    bounds = bounds_of(np.fromiter(map(len, sized), np.int64, len(texts)))
    data = pa.py_buffer(joined.encode(errors="backslashreplace"))
    return pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(bounds), data)
