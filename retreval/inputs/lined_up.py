"""Scores, relevance and ignored pairs that line up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..records.outcome import Queries
from ..relevance.readers import Source
from ..scores.id_order import in_id_order
from ..scores.run import Retrieved
from ..scores.source import BlockReader, Demand, Scores


@dataclass(eq=False)
class Inputs:
    """All in the order of the relevance."""

    scores: Scores
    relevance: Source
    removals: tuple[Source, ...]
    queries: Queries
    given: Scores | Retrieved  # the scores as they came
    one_set: bool = False  # the queries are also the items
    is_qrels: bool = False  # the columns are only the documents that the relevance lists
    # For each axis, marks the judged queries that the scores lack, if they may lack any.
    absent: tuple[np.ndarray | None, np.ndarray | None] = (None, None)
    ties_by_id: bool = False  # the scores keep that order themselves
    needs_id_order: bool = False  # or the protocol asks for it
    item_counts: np.ndarray | None = None  # for flat arrays, which list all of each query's items
    unranked: Source | None = None  # pairs that take no rank, but count in R

    @property
    def is_ranked(self) -> bool:
        """The scores only stand for an order, which `lower_is_better` does not turn round."""
        return isinstance(self.given, Retrieved) and self.given.is_ranked

    def item_ids(self, axis: int) -> np.ndarray | None:
        return self.queries.row_ids if axis else self.queries.column_ids

    def orders_by_id(self, axis: int) -> bool:
        return self.ties_by_id or (self.needs_id_order and self.item_ids(axis) is not None)

    def reader(self, axis: int, demand: Demand) -> BlockReader:
        reader, ids = self.scores.reader(axis, demand), self.item_ids(axis)
        return in_id_order(reader, ids) if self.needs_id_order and ids is not None else reader
