"""The pairs that `ignore` removes, in any of its forms."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..backends import HOST
from ..backends.arrays import as_numbers, broadcast
from ..backends.budget import MEGABYTE, cut_evenly
from ..errors import Hint, InputError
from ..ranking.probes import PairSource
from .ids import Ids, order_of, places_of, split_ids
from .long_tables import is_long_table
from .pair_sources import Dense, Pairs, pairs_of_indices
from .relevance import Relevance, as_relevance, holds_sparse, is_dict, refuse_path
from .run import Run
from .scores import Matrix, Scores

_OWNERS = ("relevance", "ignore")
_LISTED_AT_ONCE = 32 * MEGABYTE


class IdPairs(NamedTuple):
    """Pairs that are listed by id."""

    queries: np.ndarray  # (pairs,): each pair's query id
    items: np.ndarray  # (pairs,): its item id
    zero_grades: int = 0  # how many more may have been meant, but have grade 0

    def placed(self, ids: tuple[Ids, Ids], shape: tuple[int, int]) -> Pairs:
        """Return the pairs by position among these ids, without those that have no place."""
        row_ids, column_ids = ids[0].names, ids[1].names
        if row_ids is None or column_ids is None:
            raise ids_on_one_side()
        rows, columns = places_of(self.queries, row_ids), places_of(self.items, column_ids)
        is_known = (rows >= 0) & (columns >= 0)
        return pairs_of_indices(rows[is_known], columns[is_known], None, shape)


def ignored_by_id(ignore: Any, scores: Scores | Run, needs_ids: bool) -> IdPairs | None:
    """Return the pairs by id if `ignore` lists them so, and otherwise None.

    With `needs_ids`, as beside qrels, a mask or a matrix gets the ids of the scores.
    """
    refuse_path("ignore", ignore)
    if _lists_ids(ignore):
        return _of_qrels(as_relevance(ignore, "ignore"))
    if not needs_ids:
        return None
    if isinstance(scores, Run):
        ids = (Ids(scores.query_ids), Ids(scores.gallery_ids))
    else:
        ids = scores.ids
    if ids[0].names is None or ids[1].names is None:
        ids = ignore.ids if isinstance(ignore, Relevance) else split_ids("ignore", ignore)[1]
    row_ids, column_ids = ids[0].names, ids[1].names
    if row_ids is None or column_ids is None:
        raise ids_on_one_side()
    source = ignored_by_position(ignore, ids, (len(row_ids), len(column_ids)))
    return id_pairs_of(source, row_ids, column_ids)


def ignored_by_position(ignore: Any, ids: tuple[Ids, Ids], shape: tuple[int, int]) -> PairSource:
    """Return the pairs of a mask, a sparse matrix or a `Relevance`, in the order of these ids.

    One that has no ids of its own is in that order already.
    """
    if not isinstance(ignore, Relevance) and not holds_sparse(ignore):
        return _mask(ignore, ids, shape)
    listed = as_relevance(ignore, "ignore")
    if listed.shape != shape:
        raise InputError(
            f"ignore has shape {listed.shape}, but must have the rows and columns of relevance, "
            f"{shape}."
        )
    row_order = order_of(ids[0], listed.ids[0], "row", _OWNERS)
    column_order = order_of(ids[1], listed.ids[1], "column", _OWNERS)
    if row_order is None and column_order is None and _negative(listed.source) is None:
        return listed.source
    rows, columns = cells_of(listed.source)
    if row_order is not None:
        rows = np.argsort(row_order)[rows]
    if column_order is not None:
        columns = np.argsort(column_order)[columns]
    return pairs_of_indices(rows, columns, None, shape)


def is_one_row(ignore: Any) -> bool:
    """Whether `ignore` is a mask of one row, which holds for every query."""
    if isinstance(ignore, Relevance) or _lists_ids(ignore):
        return False
    shape = np.shape(split_ids("ignore", ignore)[0])
    return len(shape) == 1 or (len(shape) == 2 and shape[0] == 1)


def id_pairs_of(
    source: PairSource, row_ids: Any, column_ids: Any, with_negative: bool = True
) -> IdPairs:
    """Return the pairs of `cells_of` by id."""
    rows, columns = cells_of(source, with_negative)
    return IdPairs(row_ids[rows], column_ids[columns])


def ids_on_one_side() -> InputError:
    return InputError(
        "One input lists its queries and documents by id, and another has only positions. ",
        Hint(
            "Give the other its ids too: query_ids= and item_ids= of Embeddings or Run.from_topk, "
            "or a data frame's index and columns. If a file of qrels was loaded as a matrix, pass "
            'kind="qrels" to load.',
            "Give the other its ids too: in its file, or with --query-ids and --item-ids.",
        ),
    )


def _lists_ids(ignore: Any) -> bool:
    if isinstance(ignore, Relevance):
        return ignore.is_qrels
    return isinstance(ignore, Run) or is_dict(ignore) or is_long_table(ignore)


def _mask(ignore: Any, ids: tuple[Ids, Ids], shape: tuple[int, int]) -> Dense:
    values, (rows, columns) = split_ids("ignore", ignore)
    mask = as_numbers("ignore", values)
    matrix = Matrix(broadcast("ignore", mask, shape), argument="ignore")
    if mask.ndim == 1:
        rows, columns = Ids(), rows
    # Along an axis that is repeated, a single id says nothing.
    lengths = (1, 1, *mask.shape)[-2:]
    matrix.ids = (rows if lengths[0] > 1 else Ids(), columns if lengths[1] > 1 else Ids())
    return Dense(matrix.in_order_of(ids, _OWNERS), is_mask=True)


def _of_qrels(qrels: Relevance) -> IdPairs:
    source = qrels.source
    assert isinstance(source, Pairs)
    pairs = id_pairs_of(source, qrels.row_ids, qrels.column_ids)
    # In a dict or table that was made for the purpose, 0 beside other values means "keep".
    if source.zero_cells is None or (source.file is None and pairs.items.size):
        return pairs
    return pairs._replace(zero_grades=source.zero_cells.size)


def _negative(source: PairSource) -> PairSource | None:
    """Return the pairs that are listed with a negative grade, which `ignore` removes too."""
    if isinstance(source, Pairs) and source.negative_cells is not None:
        return source.pooled()
    return None


def cells_of(source: PairSource, with_negative: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the column of each pair of a grade above 0 or, if asked, below."""
    rows, columns = [], []
    for part in filter(None, (source, _negative(source) if with_negative else None)):
        bytes_per_row = part.bytes_per_cell * part.shape[1]
        for start, stop in cut_evenly(part.shape[0], bytes_per_row, _LISTED_AT_ONCE):
            lists = part.read(HOST, 0, start, stop).of(np.arange(stop - start))
            rows.append(lists.spread(np.arange(start, stop)))
            columns.append(lists.items)
    return np.concatenate(rows), np.concatenate(columns)


def without_pairs(source: PairSource, removed: PairSource) -> Pairs:
    """Return the pairs of `source` with a grade above 0 that `removed` does not have so."""
    cells = np.ravel_multi_index(cells_of(source, with_negative=False), source.shape)
    others = np.ravel_multi_index(cells_of(removed, with_negative=False), source.shape)
    rows, columns = np.unravel_index(np.setdiff1d(cells, others), source.shape)
    return pairs_of_indices(rows, columns, None, source.shape)


def items_of(sources: Iterable[PairSource | None], axis: int, query: int) -> np.ndarray:
    """Return the items that any of these sources lists for one query."""
    lists = [source.read(HOST, axis, query, query + 1) for source in sources if source is not None]
    return np.concatenate([np.empty(0, np.int32), *(listed.items_of(0) for listed in lists)])
