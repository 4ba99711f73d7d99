"""Similarities of dense vectors: quickly, as a matrix product, and exactly, pair by pair.

How a matrix product rounds a cell depends on its shape and on the cell's place in it, so equal
vectors would not tie. A pair's *exact* score depends on its two vectors alone: it is summed in
float64, and rounded once. The product is within `tolerance` of it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import type_name
from ..backends.budget import cut_evenly
from ..choices import Similarity
from .vectors import Vectors

Chosen: TypeAlias = slice | np.ndarray

_CENTRE_SAMPLE = 255
# Gathered vectors, their float64 copies, and the products of those.
_BYTES_PER_EXACT_VALUE = 12
# To judge float32 distances: the queries that are looked at, and those of them that are tried.
_SPACED_QUERIES, _TRIED_QUERIES = 4096, 64
# Two of a query's neighbours, counting from 0, since the very nearest may be the query itself.
_NEAR_NEIGHBOUR, _FAR_NEIGHBOUR = 1, 11
# The squared distance of the one, and the gap to the other, must reach this share of the squared
# lengths that the product sums.
_LEAST_GAP = 2.0**-10
# The compiled kernels read this many scores at once.
_LANES = 16


@dataclass(eq=False)
class Product:
    """The scores of some vectors, for one call on one backend. Side 0 is the rows."""

    vectors: Vectors
    backend: Backend
    similarity: Similarity
    number_type: str  # "float32" or "float64"
    longest: tuple[float, float]  # on each side, the greatest length
    is_exact: bool  # the vectors hold whole numbers, whose products `number_type` never rounds
    is_extreme: bool  # squared lengths may overflow or vanish, so cosines are of scaled vectors
    _held: dict[int, Array] = field(default_factory=dict, init=False)  # by side, all its factors

    @property
    def dimensions(self) -> int:
        return self.vectors.dimensions

    @property
    def score_bytes(self) -> int:
        return np.dtype(self.number_type).itemsize

    @property
    def vector_bytes(self) -> int:
        """What one factor takes."""
        return self.score_bytes * (self.dimensions + 2)

    @property
    def relative_tolerance(self) -> float:
        """The tolerance for vectors of length 1.

        Rounding errors grow as the root of the number of terms. This is over twenty standard
        deviations, and also covers a few hundred terms that are all rounded the same way.
        """
        return float(np.finfo(self.number_type).eps) * (4 * math.sqrt(self.dimensions) + 4)

    @cached_property
    def tolerance(self) -> float:
        """How far a cell of the product may lie from the pair's exact score."""
        if self.is_exact:
            return 0.0
        scale = self.longest[0] * self.longest[1]
        if self.similarity == "cosine":
            scale = 1.0
        elif self.similarity == "euclidean":
            scale = self._centred_squares()
        underflow = self.dimensions * float(np.finfo(self.number_type).tiny)
        return self.relative_tolerance * scale + underflow

    def plain(self, side: int, chosen: Chosen | Array) -> Array:
        """Some vectors of a side in `number_type`, as the exact scores read them."""
        backend, xp = self.backend, self.backend.xp
        given = self.vectors.comparable(self.vectors.fetch(backend, side, chosen))
        vectors = backend.cast(given, self.number_type)
        if self.is_extreme:
            return vectors / xp.max(xp.abs(vectors), axis=1, keepdims=True)
        if isinstance(vectors, np.ndarray):
            # Sums over a row then take the same order, wherever the row lies.
            return np.require(vectors, requirements=["C", "A"])
        return vectors

    def factors(self, side: int, chosen: Chosen) -> Array:
        """Some vectors of a side, in the form whose products with the other side's are scores."""
        if side in self._held and isinstance(chosen, slice):
            return self._held[side][chosen, :]
        return self.factors_of(side, self.plain(side, chosen))

    def plain_and_factors(self, side: int, chosen: Chosen) -> tuple[Array, Array]:
        """Some vectors of a side, in both forms."""
        plain = self.plain(side, chosen)
        if side in self._held and isinstance(chosen, slice):
            return plain, self._held[side][chosen, :]
        return plain, self.factors_of(side, plain)

    def factors_of(self, side: int, vectors: Array) -> Array:
        """The factors of some plain vectors of a side."""
        backend, xp = self.backend, self.backend.xp
        if self.similarity == "dot":
            return vectors
        if self.similarity == "cosine":
            return vectors / lengths_of(backend, vectors)[:, None]
        ones = xp.ones_like(vectors[:, :1])
        if self.similarity == "hamming":
            # The bits that differ are |q| + |x| − 2 q·x, as for a Euclidean distance.
            squares = xp.sum(vectors, axis=1, keepdims=True)
        else:
            vectors = vectors if self.is_exact else vectors - self._centre
            squares = backend.squared_lengths(vectors)[:, None]
        parts = [vectors, -ones, -squares] if side else [2 * vectors, squares, ones]
        return xp.concat(parts, axis=1)

    def hold(self, side: int) -> None:
        """Prepare all factors of a side once, for several blocks."""
        self._held[side] = self.factors(side, slice(0, self.vectors.shape[side]))

    def exact_pairs(self, axis: int, queries: Array, items: Array, memory: float) -> Array:
        """The exact scores of pairs, with queries along `axis`.

        `queries` is on the host or the backend. `items` is on the backend: (queries,), or
        (queries, n) for n items of each query. The scores have its shape.
        """
        backend, xp, shape = self.backend, self.backend.xp, tuple(items.shape)
        width = math.prod(shape[1:])
        if not shape[0]:
            return xp.zeros(shape, dtype=getattr(xp, self.number_type), device=backend.device)
        if backend.is_compiled:
            pairs = self._compiled_pairs(axis, queries.repeat(width), items.ravel(), memory)
            return pairs.reshape(shape)
        parts = []
        values_at_once = min(memory / _BYTES_PER_EXACT_VALUE, 2 * backend.piece_cells)
        for start, stop in cut_evenly(shape[0], (width + 1) * self.dimensions, values_at_once):
            left = backend.wide_rows(self.plain(axis, queries[start:stop]))
            right = backend.wide_rows(self.plain(1 - axis, backend.flat(items[start:stop, ...])))
            parts.append(self._exact(left, xp.reshape(right, (stop - start, width, -1))))
        scores = parts[0] if len(parts) == 1 else xp.concat(parts)
        return xp.reshape(backend.cast(scores, self.number_type), shape)

    def blurs_neighbours(self, memory: float, most_items: int) -> bool:
        """Whether Euclidean distances are too small beside the lengths for `number_type`.

        A few queries, evenly spaced ones and those farthest out, are tried against the items, or
        against `most_items` evenly spaced ones.
        """
        backend, xp, (count, length) = self.backend, self.backend.xp, self.vectors.shape
        if length <= _FAR_NEIGHBOUR:
            return True
        item_bytes = 3 * self.vector_bytes + 4 * self.score_bytes * _TRIED_QUERIES
        size = max(1, int(min(memory / 2 // item_bytes, backend.piece_cells // 8)))
        spaced = self.factors(0, slice(0, count, math.ceil(count / min(size, _SPACED_QUERIES))))
        half = min(max(1, min(_TRIED_QUERIES, count // 16) // 2), spaced.shape[0])
        farthest = xp.take(spaced, xp.argsort(-spaced[:, -2])[:half], axis=0)
        tried = xp.concat([spaced[:: math.ceil(spaced.shape[0] / half), :], farthest])
        step = math.ceil(length / most_items)
        nearest: list[Array] = []
        for start, stop in cut_evenly(length, 1, size * step):
            tile = backend.matmul(tried, self.factors(1, slice(start, stop, step)).T)
            tile = xp.concat([*nearest, tile], axis=1)
            nearest = [backend.top_k(tile, min(_FAR_NEIGHBOUR + 1, tile.shape[1]))[0]]
        squares = -backend.to_numpy(xp.concat([nearest[0], -tried[:, -2:-1]], axis=1))
        near, far, from_centre = squares[:, _NEAR_NEIGHBOUR], squares[:, -2], squares[:, -1]
        return bool((np.minimum(near, far - near) < _LEAST_GAP * (from_centre + far)).any())

    def _exact(self, left: Array, right: Array) -> Array:
        """The float64 scores of (count, dimensions) against (count, n, dimensions)."""
        backend, xp = self.backend, self.backend.xp
        if self.similarity in ("euclidean", "hamming"):
            gaps = right - left[:, None, :]
            return 0.0 - xp.sum(gaps * gaps, axis=2)
        if self.number_type == "float32":  # whose rounding hides the order of a float64 sum
            scores = backend.matmul(right, left[:, :, None])[:, :, 0]
        else:
            scores = xp.sum(right * left[:, None, :], axis=2)
        if self.similarity == "dot":
            return scores
        lengths = xp.linalg.vector_norm(left, axis=1)[:, None]
        return scores / (lengths * xp.linalg.vector_norm(right, axis=2))

    def _compiled_pairs(
        self, axis: int, queries: np.ndarray, items: np.ndarray, memory: float
    ) -> np.ndarray:
        from ..kernels.products import exact_scores

        if self._sides_in_place is not None:
            left, right = self._sides_in_place[axis], self._sides_in_place[1 - axis]
            return exact_scores(self.similarity, left, right, queries, items)
        parts = []
        limit = min(memory, 16 * self.backend.piece_cells)
        for start, stop in cut_evenly(queries.size, 4 * self.vector_bytes, limit):
            left = self.plain(axis, queries[start:stop])
            right = self.plain(1 - axis, items[start:stop])
            pairs = np.arange(stop - start)
            parts.append(exact_scores(self.similarity, left, right, pairs, pairs))
        return np.concatenate(parts)

    @cached_property
    def _sides_in_place(self) -> list[np.ndarray] | None:
        """Both sides on the host, if they are plain as they stand."""
        sides = self.vectors.sides
        assert sides is not None
        is_selected = any(picked is not None for picked in self.vectors.picks)
        if is_selected or self.is_extreme or self.similarity == "hamming":
            return None
        if any(type_name(side) != self.number_type for side in sides):
            return None
        arrays = [self.backend.asarray(side) for side in sides]
        return (
            arrays
            if all(array.flags.c_contiguous and array.flags.aligned for array in arrays)
            else None
        )

    @cached_property
    def _centre(self) -> Array:
        """Far from the origin, 2 q·x − |q|² − |x|² cancels. A median keeps whole numbers whole."""
        length = self.vectors.shape[1]
        sample = self.plain(1, slice(0, length, max(1, length // _CENTRE_SAMPLE)))
        return self.backend.xp.sort(sample, axis=0)[sample.shape[0] // 2, :]

    def _centred_squares(self) -> float:
        """A bound on |q|² + |x|², where both are measured from the centre."""
        backend, xp = self.backend, self.backend.xp
        offset = float(np.linalg.norm(backend.to_numpy(self._centre).astype(float)))
        if offset <= min(self.longest) / 2:
            return sum((longest + offset) ** 2 for longest in self.longest)
        highest = []
        for side, count in enumerate(self.vectors.shape):
            spans = cut_evenly(count, self.dimensions, min(backend.piece_cells, 2**24))
            centred = (self.plain(side, slice(*span)) - self._centre for span in spans)
            highest.append(xp.stack([xp.max(lengths_of(backend, part)) for part in centred]))
        return sum(float(lengths.max()) ** 2 for lengths in backend.download(highest))


class Tile(NamedTuple):
    """The product of some of a block's queries and some of its items."""

    scores: Array  # (queries, items), within the tolerance
    first_query: int
    first_item: int
    queries: Array  # their plain vectors
    items: Array


class TileBuffer:
    """Room for one tile at a time, where the backend would otherwise clear new memory for each."""

    def __init__(self, product: Product, height: int, width: int) -> None:
        self._backend, self._cells = product.backend, None
        if not product.backend.reuses_memory:
            # An odd number of cache lines a row, so that a column's cells do not compete for a set.
            padded = (math.ceil(width / _LANES) | 1) * _LANES
            self._cells = np.empty((height, padded), product.number_type)

    def multiply(self, left: Array, right: Array) -> Array:
        """The scores of two sets of factors. In the buffer, −inf pads each row to whole vectors."""
        if self._cells is None:
            return self._backend.matmul(left, right.T)
        height, width = len(left), len(right)
        self._cells[:height, width : width + -width % _LANES] = -np.inf
        return self._backend.matmul(left, right.T, self._cells[:height, :width])


def lengths_of(backend: Backend, vectors: Array) -> Array:
    """Each row's length, in one pass and with no temporary of the rows' size."""
    if isinstance(vectors, np.ndarray):
        return np.sqrt(backend.squared_lengths(vectors))
    return backend.xp.linalg.vector_norm(vectors, axis=1)
