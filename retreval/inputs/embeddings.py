"""`Embeddings`: the one door to scores that come from vectors, of whichever kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from ..backends import Array
from ..choices import SIMILARITIES, Similarity
from ..errors import InputError, argument, check_choice, check_switch, option
from ..ranking.contract import Probes
from .binary_codes import BinaryCodes, PackedCodes
from .chunks import ChunkedVectors
from .dense import DenseVectors
from .ids import Loaded
from .maxsim import MaxSimVectors
from .repeats import takes_best
from .scores import BlockReader, ReadPlan, Row, Scores, SharedWork
from .sparse import SparseVectors, is_sparse
from .vectors import Vectors


class Embeddings(Scores):
    """The similarities of `queries` to `items`, which are never held as a whole matrix.

    Pass it to `evaluate`, `evaluate_pairs`, `top_k` or `explain` as the scores. Equal vectors get
    exactly equal scores. It has `shape`, `row_ids` and `column_ids`. Its methods and other
    attributes are internal.

    Args:
        queries: (count, dimensions), as an array of numpy, torch or cupy, or a data frame.
            Under "dot" and "cosine", also a sparse matrix of scipy or torch. Under "maxsim", a
            list of (tokens, dimensions) arrays, or one 3-D array that is padded with zeros.
        items: Likewise. By default, the queries are searched against each other, and `evaluate`
            does not rank a query against itself.
        similarity: "cosine" (the default), "dot", "maxsim", "euclidean" or "hamming". "maxsim" sums
            each query token's greatest dot product with one of the item's. "hamming" takes
            booleans, 0/1 or ±1. Under the last two the nearest item ranks first, and a score is
            the negated squared distance, or the negated number of differing bits.
        query_ids: An id for each query, to match a relevance that has ids. By default, a data
            frame's index or a file's ids.
        item_ids: Likewise.
        packed: Under "hamming", each column is a byte of 8 bits: uint8 as `numpy.packbits` gives,
            or int8. By default, each column is one bit.
        repeats: "best" makes one item of the items that share an id, such as a document's chunks,
            with the best of their scores. By default a repeated id is refused.

    >>> from retreval import Embeddings, evaluate
    >>> scores = Embeddings([[1.0, 0.0]], [[0.0, 1.0], [2.0, 1.0], [1.0, 0.1]])
    >>> evaluate(scores, [[0, 1, 0]], "MRR")["MRR"]
    0.5
    """

    is_similarity = True

    def __init__(
        self,
        queries: Any,
        items: Any = None,
        similarity: Similarity = "cosine",
        query_ids: Any = None,
        item_ids: Any = None,
        *,
        packed: bool = False,
        repeats: Literal["best"] | None = None,
    ) -> None:
        self.similarity = check_choice("similarity", similarity, SIMILARITIES)
        packed = check_switch("packed", packed)
        self._vectors = _vectors_of(queries, items, self.similarity, packed)
        if takes_best(repeats):
            self._vectors, item_ids = ChunkedVectors(self._vectors, item_ids), None
        self.shape, self.ids = self._vectors.shape, self._vectors.ids
        self.one_set = self._vectors.one_set
        self.ids = self.with_ids(query_ids, item_ids).ids
        if self.one_set and query_ids is None and item_ids is not None:
            self.ids = (self.ids[1], self.ids[1])
        elif self.one_set and item_ids is None:
            self.ids = (self.ids[0], self.ids[0])

    @property
    def selected(self) -> Vectors:
        """The vectors of the rows and columns that are in use."""
        return self._vectors.select(*self.picks)

    def sample(self) -> Array:
        return self._vectors.sample()

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        return self.selected.reader(axis, read_plan)

    def row_reader(self, axis: int, read_plan: ReadPlan) -> Callable[[int], Row]:
        read = self.selected.row_reader(axis, read_plan)
        return lambda query: read(query)._replace(names=self.ids[1 - axis].names)

    def shared_work(self, probes: Mapping[int, Probes], read_plan: ReadPlan) -> SharedWork | None:
        return self.selected.shared_work(probes, read_plan)

    def tiled_product(self, read_plan: ReadPlan) -> Any:
        return self.selected.tiled_product(read_plan)

    def explain_nan(self) -> None:
        self._vectors.explain_nan()

    def find_in_items(self, queries: np.ndarray, places: np.ndarray) -> tuple[Array, Array]:
        """Test whether a few queries are also items, without waiting for a GPU.

        `places` gives the item with each query's id or position. A binary code is compared only
        with that one. Returns an item for each query, and whether that item equals the query and no
        other of these queries does. Both arrays live where the vectors do.
        """
        return self.selected.find_in_items(queries, places)

    def equal_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of every pair of equal vectors."""
        return self.selected.equal_pairs()


def _vectors_of(queries: Any, items: Any, similarity: Similarity, packed: bool) -> Vectors:
    """The kind of vectors that these arguments of `Embeddings` describe."""
    if packed and similarity != "hamming":
        raise InputError(
            argument("packed"),
            f" is for binary codes, but the similarity is {similarity}. Pass ",
            option("similarity", "hamming"),
            ".",
        )
    if is_sparse(queries) or is_sparse(items):
        return SparseVectors(queries, items, similarity)
    if similarity == "maxsim":
        return MaxSimVectors(queries, items)
    for name, given in (("queries", queries), ("items", items)):
        if _holds_token_sets(given):
            raise InputError(
                f"{name} holds several vectors for each of the {name}, but {similarity} takes one: "
                "(count, dimensions). For late interaction, pass ",
                option("similarity", "maxsim"),
                ".",
            )
    if similarity == "hamming":
        return PackedCodes(queries, items) if packed else BinaryCodes(queries, items)
    return DenseVectors(queries, items, similarity)


def _holds_token_sets(given: Any) -> bool:
    values = given.values if isinstance(given, Loaded) else given
    if isinstance(values, list | tuple) and values:
        return getattr(values[0], "ndim", None) == 2
    return getattr(values, "ndim", None) == 3
