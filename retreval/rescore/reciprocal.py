"""k-reciprocal re-ranking (Zhong et al., 2017), from neighbour lists in place of N × N matrices.

The queries and the items form one pool. Each vector has a set of weighted members of that pool,
which is a row of a sparse matrix. scipy is imported late, since it is slow to load.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..backends import Array
from ..backends.budget import MEGABYTE, cut_evenly
from ..backends.csr import bounds_of, cut
from ..errors import Hint, InputError, check_count
from ..evaluation.top_k import best_in
from ..inputs.embeddings import Embeddings
from ..inputs.scores import ReadPlan, Scores
from ..ranking.blocks import HeldBlock
from .rescored import Chosen, Formula, Rescored, check_number, sweep

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# One step's temporaries take this share of the memory, but at least and at most these bytes.
_STEP_SHARE, _LEAST_STEP, _MOST_STEP = 1 / 16, MEGABYTE // 4, 32 * MEGABYTE
_BYTES_PER_STORED, _BYTES_PER_STEP_ENTRY = 12, 32
# A row as float64, its overlaps, and a temporary.
_BYTES_PER_CELL = 24


def k_reciprocal(embeddings: Embeddings, k1: int = 20, k2: int = 6, weight: float = 0.3) -> Scores:
    """The negated distances of k-reciprocal re-ranking, as torchreid computes them.

    Args:
        embeddings: The queries and items, since they are also measured among themselves.
        k1: The size of each vector's set of mutual neighbours. By default, 20.
        k2: How many neighbours' sets are averaged. By default, 6.
        weight: The share of the original distance, beside the sets' Jaccard distance. By default,
            0.3.

    Returns:
        Scores for `evaluate`, `top_k` and `explain`, which are computed as they are read.

    >>> from retreval import Embeddings, evaluate, rescore
    >>> points = Embeddings([[0.0], [9.0]], [[1.0], [2.0], [8.0]], "euclidean")
    >>> evaluate(rescore.k_reciprocal(points, k1=2, k2=1), [[1, 1, 0], [0, 0, 1]], "mAP")["mAP"]
    1.0
    """
    if not isinstance(embeddings, Embeddings):
        raise InputError(
            "k_reciprocal also measures queries against queries and items against items, so it "
            "needs their vectors. Pass ",
            Hint("Embeddings(queries, items, similarity).", "--queries and --items."),
        )
    weight = check_number("weight", weight, lambda share: 0 <= share <= 1, "from 0 to 1")
    return _KReciprocal(embeddings, check_count("k1", k1), check_count("k2", k2), weight)


class _Pool(NamedTuple):
    """What is known of the queries and items together."""

    distances: Embeddings  # of the queries to the items
    sides: tuple[np.ndarray, np.ndarray]  # the queries' and the items' numbers in the pool
    farthest: np.ndarray  # (pool,): each one's greatest squared distance to any vector
    sets: csr_array  # (pool, pool): on each one's expanded set, weights that sum to 1
    neighbours: csr_array  # (pool, pool): equal weights on each one's k2 nearest
    held_bytes: int

    def averaged_sets(self, vectors: np.ndarray) -> csr_array:
        """These vectors' rows of the paper's V. All of V may not fit the memory."""
        return self.neighbours[vectors] @ self.sets

    def spans(self, vectors: np.ndarray, step_bytes: int) -> list[tuple[int, int]]:
        """Ranges of these vectors whose averaged sets take up to `step_bytes`."""
        members = self.neighbours[vectors]
        sizes = np.diff(self.sets.indptr)[members.indices].reshape(len(vectors), -1).sum(axis=1)
        return cut(bounds_of(np.minimum(sizes, len(self.farthest))), step_bytes / _BYTES_PER_STORED)


class _KReciprocal(Rescored):
    def __init__(self, source: Embeddings, k1: int, k2: int, weight: float) -> None:
        super().__init__(source, "k_reciprocal", k1=k1, k2=k2, weight=weight)
        self._embeddings, self._k1, self._k2, self._weight = source, k1, k2, weight

    def _formula(self, axis: int, read_plan: ReadPlan, items: Chosen) -> Formula:
        engine, memory, weight = read_plan.engine, read_plan.memory, self._weight
        pool = self._once_a_call(read_plan, "pool", lambda: self._pool(read_plan))
        step_bytes = _step_bytes(memory / engine.threads / 2)
        working_bytes = 4 * step_bytes * engine.threads
        room = 0.7 * memory - pool.held_bytes - working_bytes
        item_vectors = pool.sides[1 - axis][items]
        overlaps = _Overlaps(pool, item_vectors, step_bytes, room)

        def apply(negated_squares: Array, queries: Chosen) -> Array:
            vectors = pool.sides[axis][queries]
            jaccard = overlaps.sums(vectors)
            jaccard /= jaccard - 2
            jaccard += 1
            jaccard *= 1 - weight
            scores = negated_squares * engine.backend.asarray(weight / pool.farthest[vectors, None])
            scores -= engine.backend.asarray(jaccard)
            return scores

        return Formula(
            pool.distances,
            apply,
            bytes_per_query=_BYTES_PER_CELL * item_vectors.size,
            takes_blocks=True,
            reserved=pool.held_bytes + overlaps.held_bytes + working_bytes,
        )

    def _pool(self, read_plan: ReadPlan) -> _Pool:
        points = np.concatenate(self._embeddings.selected.as_points())
        queries, count = self._embeddings.shape[0], len(points)
        first_item = 0 if self.one_set else queries
        memory = max(read_plan.memory - points.nbytes, read_plan.memory // 4)
        deepest = min(max(self._k1 + 1, self._k2), count)
        nearest, last = _neighbours(points, deepest, ReadPlan(read_plan.engine, memory))
        farthest = _squared_distances(points, np.arange(count), last)
        farthest[farthest == 0] = 1  # all the vectors are equal
        sets = _weighted_sets(points, nearest, farthest, self._k1, _step_bytes(read_plan.memory))
        neighbours = _listing(nearest[:, : self._k2], 1 / min(self._k2, count))
        return _Pool(
            distances=Embeddings(points[:queries], points[first_item:], "euclidean"),
            sides=(np.arange(queries), np.arange(first_item, count)),
            farthest=farthest,
            sets=sets,
            neighbours=neighbours,
            held_bytes=points.nbytes + _BYTES_PER_STORED * (sets.nnz + neighbours.nnz),
        )


class _Overlaps:
    """For queries and items, the sum over the pool of the lesser of their two averaged weights.

    The items are cut into chunks. Those that `room` does not hold are made again for each block.
    """

    def __init__(self, pool: _Pool, items: np.ndarray, step_bytes: int, room: float) -> None:
        self._pool, self._items, self._step_bytes = pool, items, step_bytes
        self._spans = pool.spans(items, step_bytes)
        self._held: list[csr_array] = []
        self.held_bytes = 0
        for _, holders in self._chunks():
            size = _BYTES_PER_STORED * holders.nnz + holders.indptr.nbytes
            if self.held_bytes + size > room:
                break
            self._held.append(holders)
            self.held_bytes += size

    def sums(self, queries: np.ndarray) -> np.ndarray:
        """(queries, items), for these vectors of the pool."""
        from scipy.sparse import csr_array

        sets, sums = self._pool.averaged_sets(queries), np.empty((queries.size, self._items.size))
        for columns, holders in self._chunks():
            meetings = bounds_of(np.diff(holders.indptr)[sets.indices])[sets.indptr]
            for start, stop in cut(meetings, self._step_bytes / _BYTES_PER_STEP_ENTRY):
                bounds = sets.indptr[start : stop + 1]
                members = slice(bounds[0], bounds[-1])
                met = holders[sets.indices[members]]
                lesser = np.minimum(met.data, sets.data[members].repeat(np.diff(met.indptr)))
                # A query's row now lists an item once for each shared member, and those add up.
                rows = (lesser, met.indices, met.indptr[bounds - bounds[0]])
                sums[start:stop, columns] = csr_array(rows, (stop - start, met.shape[1])).toarray()
        return sums

    def _chunks(self) -> Iterator[tuple[slice, csr_array]]:
        """Each chunk's items, and for each vector of the pool, those of them whose sets hold it."""
        for number, span in enumerate(self._spans):
            if number < len(self._held):
                yield slice(*span), self._held[number]
            else:
                yield slice(*span), self._pool.averaged_sets(self._items[slice(*span)]).T.tocsr()


def _step_bytes(memory: float) -> int:
    return int(np.clip(memory * _STEP_SHARE, _LEAST_STEP, _MOST_STEP))


def _neighbours(
    points: np.ndarray, count: int, read_plan: ReadPlan
) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's `count` nearest, itself first, and its farthest: all from one product."""
    engine, backend = read_plan.engine, read_plan.engine.backend
    nearest, farthest = np.empty((len(points), count), np.int32), np.empty(len(points), np.int64)

    def work(block: HeldBlock, first: int) -> None:
        rows = block.values.shape[0]
        best = best_in(block, rows, engine, count, [], False).items.reshape(rows, count)
        # A duplicate, or rounding, may have put another vector ahead of a vector itself.
        selves = np.arange(first, first + rows)[:, None]
        others = np.argsort(best == selves, axis=1, kind="stable")[:, :-1]
        nearest[first : first + rows] = np.hstack(
            [selves, np.take_along_axis(best, others, axis=1)]
        )
        farthest[first : first + rows] = backend.to_numpy(backend.xp.argmin(block.values, axis=1))

    sweep(Embeddings(points, similarity="euclidean"), 0, read_plan, work)
    return nearest, farthest


def _weighted_sets(
    points: np.ndarray, nearest: np.ndarray, farthest: np.ndarray, k1: int, step_bytes: int
) -> csr_array:
    """On each vector's expanded set, weights that fall with the distance and sum to 1."""
    from scipy.sparse import csr_array

    parts = list(_expanded(_mutual(nearest, k1), _mutual(nearest, round(k1 / 2)), step_bytes))
    sizes = np.concatenate([part_sizes for part_sizes, _ in parts])
    members = np.concatenate([part_members for _, part_members in parts])
    del parts
    bounds, weights = bounds_of(sizes), np.empty(members.size)
    for start, stop in cut(bounds, step_bytes / _BYTES_PER_STEP_ENTRY):
        span = slice(bounds[start], bounds[stop])
        owners = np.arange(start, stop).repeat(sizes[start:stop])
        raw = np.exp(-_squared_distances(points, owners, members[span]) / farthest[owners])
        weights[span] = raw / np.bincount(owners - start, raw)[owners - start]
    return csr_array((weights, members, _narrowed(bounds)), (len(points), len(points)))


def _expanded(
    sets: csr_array, halves: csr_array, step_bytes: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each set, with those of its members' smaller sets of which it holds over two thirds.

    Yields the sizes and the members of a few sets at a time.
    """
    sizes, halves = np.diff(halves.indptr), halves.astype(np.int32)
    most_members = min(int(np.diff(sets.indptr).max()) * int(sizes.max()), len(sizes))
    for start, stop in cut_evenly(len(sizes), _BYTES_PER_STEP_ENTRY * most_members, step_bytes):
        strip = sets[start:stop].astype(np.int32)
        joining = (strip @ halves).multiply(strip).tocsr()  # `halves` is symmetric
        joining.data = (3 * joining.data > 2 * sizes[joining.indices]).astype(np.int32)
        joining.eliminate_zeros()
        expanded = strip + joining @ halves
        yield np.diff(expanded.indptr), expanded.indices.astype(np.int32)


def _mutual(nearest: np.ndarray, k: int) -> csr_array:
    """The pairs of which each is among the other's k + 1 nearest."""
    listing = _listing(nearest[:, : k + 1], np.int8(1))
    return listing.multiply(listing.T).tocsr()


def _listing(neighbours: np.ndarray, value: float | np.int8) -> csr_array:
    """A square matrix with `value` at each row's neighbours."""
    from scipy.sparse import csr_array

    count, width = neighbours.shape
    bounds = _narrowed(np.arange(count + 1) * width)
    return csr_array(
        (np.full(neighbours.size, value), neighbours.flatten(), bounds), (count, count)
    )


def _narrowed(bounds: np.ndarray) -> np.ndarray:
    """As int32 if they fit, since scipy widens a matrix's members to the type of its bounds."""
    return bounds.astype(np.int32) if bounds[-1] < 2**31 else bounds


def _squared_distances(points: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    squares = np.empty(len(firsts))
    for start, stop in cut_evenly(len(firsts), points[0].nbytes, _LEAST_STEP):
        gaps = points[firsts[start:stop]] - points[seconds[start:stop]]
        squares[start:stop] = np.einsum("ij,ij->i", gaps, gaps, dtype=np.float64)
    return squares
