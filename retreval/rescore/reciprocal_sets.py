"""The sets of k-reciprocal re-ranking, as sparse matrices with a row for each vector."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..backends.budget import MEGABYTE, cut_evenly

# What one step's temporaries may take.
_STEP_BYTES = 32 * MEGABYTE
_GATHERED_BYTES = MEGABYTE
_BYTES_PER_ENTRY = 32


def weighted_sets(
    pool: np.ndarray, nearest: np.ndarray, farthest: np.ndarray, k1: int, k2: int
) -> sparse.csr_array:
    """V: on each vector's expanded set, weights that sum to 1, averaged over its `k2` nearest."""
    sets = _expanded(_mutual(nearest, k1), _mutual(nearest, round(k1 / 2)))
    owners = np.arange(len(pool)).repeat(np.diff(sets.indptr))
    weights = np.exp(-squared_distances(pool, owners, sets.indices) / farthest[owners])
    weights /= np.bincount(owners, weights)[owners]
    own = sparse.csr_array((weights, sets.indices, sets.indptr), sets.shape)
    neighbours = _listing(nearest[:, :k2])
    return (neighbours / min(k2, len(pool))) @ own


def squared_distances(pool: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    squares = np.empty(len(firsts))
    for start, stop in cut_evenly(len(firsts), pool[0].nbytes, _GATHERED_BYTES):
        gaps = pool[firsts[start:stop]] - pool[seconds[start:stop]]
        squares[start:stop] = np.einsum("ij,ij->i", gaps, gaps, dtype=np.float64)
    return squares


class Overlaps:
    """For queries and items, the sum over the vectors of the lesser of their two weights."""

    def __init__(self, queries: sparse.csr_array, items: sparse.csr_array) -> None:
        self._queries = queries
        self._holders = sparse.csr_array(items.T)  # for each vector, the items whose sets hold it
        met = np.diff(self._holders.indptr)[queries.indices]
        self.bytes_per_query = _BYTES_PER_ENTRY * int(
            np.add.reduceat(met, queries.indptr[:-1], dtype=np.int64).max()
        )

    def of(self, chosen: slice | np.ndarray) -> np.ndarray:
        queries = self._queries[chosen]
        spans = cut_evenly(queries.shape[0], self.bytes_per_query, _STEP_BYTES)
        if len(spans) == 1:
            return self._of(queries)
        return np.concatenate([self._of(queries[start:stop]) for start, stop in spans])

    def _of(self, queries: sparse.csr_array) -> np.ndarray:
        met = self._holders[queries.indices]
        lesser = np.minimum(met.data, queries.data.repeat(np.diff(met.indptr)))
        # A query's row now lists an item once for each vector that they share, and those add up.
        shape = (queries.shape[0], met.shape[1])
        return sparse.csr_array((lesser, met.indices, met.indptr[queries.indptr]), shape).toarray()


def _listing(items: np.ndarray) -> sparse.csr_array:
    bounds = np.arange(len(items) + 1) * items.shape[1]
    return sparse.csr_array(
        (np.ones(items.size, np.int32), items.flatten(), bounds), (len(items),) * 2
    )


def _mutual(nearest: np.ndarray, k: int) -> sparse.csr_array:
    """The pairs of which each is among the other's k + 1 nearest."""
    listing = _listing(nearest[:, : k + 1])
    return sparse.csr_array(listing.multiply(listing.T))


def _expanded(sets: sparse.csr_array, halves: sparse.csr_array) -> sparse.csr_array:
    """Each set, with those of its members' smaller sets of which it holds over two thirds."""
    sizes, parts = np.diff(halves.indptr), []
    most = _BYTES_PER_ENTRY * min(int(np.diff(sets.indptr).max()) * int(sizes.max()), len(sizes))
    for start, stop in cut_evenly(len(sizes), most, _STEP_BYTES):
        own = sets[start:stop]
        joining = sparse.csr_array((own @ halves).multiply(own))  # `halves` is symmetric
        joining.data = (3 * joining.data > 2 * sizes[joining.indices]).astype(np.int32)
        joining.eliminate_zeros()
        parts.append(own + joining @ halves)
    return sparse.csr_array(sparse.vstack(parts, format="csr"))
