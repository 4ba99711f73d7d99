"""Batches of embeddings."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..backends.arrays import as_matrix
from ..choices import SIMILARITIES, Similarity
from ..errors import InputError, check_choice
from ..metrics import Metric
from ..relevance import Relevance
from ..result import Result
from ..scores import Embeddings
from ._accumulating import Accumulating, need_positions
from ._batches import Batch, joined, labels_of, numbers_of, positions_of


class EmbeddingMetrics(Accumulating):
    """`evaluate`, on embeddings that arrive in batches. Other keywords are its, or torchmetrics'.

    Each query is ranked against the items of all batches.
    """

    def __init__(
        self,
        metrics: str | Iterable[str | Metric] | None = None,
        similarity: Similarity = "cosine",
        **options: Any,
    ) -> None:
        super().__init__(metrics, options)
        self._similarity = check_choice("similarity", similarity, SIMILARITIES)

    def update(
        self, queries: Any, items: Any = None, labels: Any = None, positions: Any = None
    ) -> None:
        """Add one vector a row.

        With `items`, row i matches row i, or with `labels` too, every row of its label. With
        `labels` alone, the queries are the items, and none is ranked against itself. `positions`
        gives each row's place in the data set, which drops a sampler's padding.
        """
        if items is None and labels is None:
            raise InputError(
                "Nothing says what is relevant. Pass items, whose row i matches row i of queries, "
                "or labels=."
            )
        queries = numbers_of("queries", queries)
        if queries.shape[:1] == (0,):
            self._keep_nothing()
            return
        shape = tuple(as_matrix("queries", queries, "(count, dimensions)").shape)
        items = None if items is None else numbers_of("items", items)
        if items is not None and tuple(items.shape) != shape:
            raise InputError(
                f"queries has shape {shape} and items {tuple(items.shape)}, but row i of one goes "
                "with row i of the other. Labels are passed by name, as labels=."
            )
        labels = None if labels is None else labels_of("labels", labels)
        if labels is not None and (seen := np.shape(labels))[:1] != shape[:1]:
            raise InputError(f"labels has shape {tuple(seen)}, but queries has {shape[0]:,} rows.")
        positions = positions_of(positions, shape[0])
        self._keep({}, queries=queries, items=items, labels=labels, positions=positions)

    def _result(self, batches: list[Batch]) -> Result:
        columns = joined(batches)
        queries, items, positions = (
            columns.get(name) for name in ("queries", "items", "positions")
        )
        labels = columns.get("labels", np.arange(len(columns["queries"])))
        relevance = Relevance.from_labels(labels, None if items is None else labels)
        if (mask := self._masked_rows(positions)) is not None:
            mask = mask[
                :,
                need_positions(
                    "ignore has a column for each item, so it", positions, mask.shape[1]
                ),
            ]
        asked = self._options.exclude_self
        return self._evaluate(
            Embeddings(queries, items, self._similarity),
            relevance,
            ignore=mask,
            exclude_self=items is None if asked is None else asked,
        )
