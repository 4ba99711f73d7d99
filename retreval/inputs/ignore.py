"""The pairs that `ignore` removes, in any of its forms."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..backends import HOST
from ..backends.arrays import as_numbers, broadcast
from ..backends.budget import MEGABYTE, cut_evenly
from ..errors import Hint, InputError, warn
from ..ranking.probes import PairSource
from .convert import as_relevance, is_dict, refuse_path
from .ids import Ids, order_of, places_of, split_ids
from .long_tables import is_long_table
from .pair_sources import Dense, Pairs, pairs_of_indices
from .relevance import Relevance, holds_sparse
from .run import Run
from .scores import Matrix, Scores

_OWNERS = ("relevance", "ignore")
_LISTED_AT_ONCE = 32 * MEGABYTE


class IdPairs(NamedTuple):
    queries: np.ndarray
    items: np.ndarray

    def placed(self, ids: tuple[Ids, Ids], shape: tuple[int, int], warns: bool = True) -> Pairs:
        """Without the pairs that the relevance has no place for."""
        row_ids, column_ids = ids[0].names, ids[1].names
        if row_ids is None or column_ids is None:
            raise ids_on_one_side()
        rows, columns = places_of(self.queries, row_ids), places_of(self.items, column_ids)
        is_known = (rows >= 0) & (columns >= 0)
        if warns and rows.size and not is_known.any():
            warn(
                f"ignore removes nothing: it has pairs such as ({self.queries[0]!r}, "
                f"{self.items[0]!r}), and "
                f"relevance such as ({row_ids[0]!r}, {column_ids[0]!r}). Check that they spell "
                "their ids alike."
            )
        return pairs_of_indices(rows[is_known], columns[is_known], None, shape)


def removal_by_position(ignore: Any, ids: tuple[Ids, Ids], shape: tuple[int, int]) -> PairSource:
    """In the order of these ids. What has none of its own is in that order already."""
    refuse_path("ignore", ignore)
    if not _is_listed(ignore):
        return _mask(ignore, ids, shape)
    listed = as_relevance(ignore, "ignore")
    if listed.is_qrels:
        return _of_qrels(listed).placed(ids, shape)
    if listed.shape != shape:
        raise InputError(
            f"ignore has shape {listed.shape}, but must have the rows and columns of relevance, "
            f"{shape}."
        )
    orders = [
        order_of(*pair, _OWNERS) for pair in zip(ids, listed.ids, ("row", "column"), strict=True)
    ]
    if orders[0] is None and orders[1] is None and _negative(listed.source) is None:
        return listed.source
    cells = zip(_cells(listed.source), orders, strict=True)
    rows, columns = (own if order is None else np.argsort(order)[own] for own, order in cells)
    return pairs_of_indices(rows, columns, None, shape)


def pairs_by_id(ignore: Any, scores: Scores | Run) -> IdPairs:
    """Beside qrels. A mask or a matrix has the rows and columns of the scores."""
    refuse_path("ignore", ignore)
    if _is_listed(ignore) and (listed := as_relevance(ignore, "ignore")).is_qrels:
        return _of_qrels(listed)
    ids = (
        (Ids(scores.query_ids), Ids(scores.gallery_ids)) if isinstance(scores, Run) else scores.ids
    )
    if ids[0].names is None or ids[1].names is None:
        ids = listed.ids if _is_listed(ignore) else split_ids("ignore", ignore)[1]
    (row_ids, _), (column_ids, _) = ids
    if row_ids is None or column_ids is None:
        raise ids_on_one_side()
    return id_pairs_of(
        removal_by_position(ignore, ids, (len(row_ids), len(column_ids))), row_ids, column_ids
    )


def id_pairs_of(source: PairSource, row_ids: Any, column_ids: Any) -> IdPairs:
    rows, columns = _cells(source)
    return IdPairs(row_ids[rows], column_ids[columns])


def ids_on_one_side() -> InputError:
    return InputError(
        "One input lists its queries and documents by id, and another has only positions. ",
        Hint(
            "Give the other its ids too: query_ids= and item_ids= of Embeddings or Run.from_topk, "
            "or a data frame's index and columns.",
            "Give the other its ids too: in its file, or with --query-ids and --item-ids.",
        ),
    )


def _is_listed(ignore: Any) -> bool:
    return (
        isinstance(ignore, Relevance | Run)
        or is_dict(ignore)
        or holds_sparse(ignore)
        or is_long_table(ignore)
    )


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


def _of_qrels(listed: Relevance) -> IdPairs:
    source, (row_ids, _), (column_ids, _) = listed.source, *listed.ids
    assert isinstance(source, Pairs) and row_ids is not None and column_ids is not None
    if source.file is not None and source.zero_cells is not None and source.zero_cells.size:
        warn(
            f"{source.file} has {source.zero_cells.size:,} pairs of grade 0, which ignore does not "
            "remove. To remove those too, list the pairs in two columns, without grades."
        )
    return id_pairs_of(source, row_ids, column_ids)


def _negative(source: PairSource) -> PairSource | None:
    return (
        source.pooled() if isinstance(source, Pairs) and source.negative_cells is not None else None
    )


def _cells(source: PairSource) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each entry that is not 0."""
    rows, columns = [], []
    for part in filter(None, (source, _negative(source))):
        for start, stop in cut_evenly(
            part.shape[0], part.bytes_per_cell * part.shape[1], _LISTED_AT_ONCE
        ):
            lists = part.read(HOST, 0, start, stop).of(np.arange(stop - start))
            rows.append(lists.spread(np.arange(start, stop)))
            columns.append(lists.items)
    return np.concatenate(rows), np.concatenate(columns)
