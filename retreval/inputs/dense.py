"""Scores as products of embeddings, block by block."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ..backends import HOST, Array, Backend, choose_backend
from ..backends.arrays import device_of, is_float, to_numpy, type_name
from ..backends.budget import MEGABYTE, cut_evenly
from ..choices import Similarity
from ..errors import InputError, first_true, option
from ..ranking.blocks import Block, MatrixBlock
from .scores import BlockReader, ReadPlan
from .tiled_product import CELLS_PER_PROBE, SPARE_DEPTH, TiledProduct
from .vectors import Vectors

_CHECKED_AT_ONCE = 8 * MEGABYTE
# Between these, a squared length was summed with no overflow, and no digit that vanished.
_SAFE_SQUARES = {"float32": (1e-25, 1e35), "float64": (1e-280, 1e300)}

Factor: TypeAlias = Callable[[slice | np.ndarray], Array]

_CENTRE_SAMPLE = 255
# A product with fewer queries spends its time reading the gallery.
_QUERIES_A_READING = 128
_SHORTEST_TILED = 4096
_CELLS_PER_KEPT = 32
_TILE_CELLS = 2**20
_BYTES_PER_KEPT = 120
_BYTES_PER_PROBE = 160


def check_vectors(argument: str, vectors: Array, similarity: Similarity) -> float:
    """Refuse what has no similarity, and return the greatest length."""
    backend = choose_backend(vectors) if device_of(vectors).startswith("cuda") else HOST
    number_type = (
        "float32" if type_name(vectors) in ("float16", "bfloat16", "float32") else "float64"
    )
    longest, codes = 0.0, set()
    with backend.active(), np.errstate(all="ignore"):
        for start, stop in cut_evenly(len(vectors), 8 * vectors.shape[1], _CHECKED_AT_ONCE):
            chunk = backend.cast(backend.asarray(vectors[start:stop]), number_type)
            lengths = lengths_of(backend, chunk)
            _check_lengths(argument, chunk, lengths, start, similarity)
            longest = max(longest, float(lengths.max()))
            if similarity == "hamming":
                codes.update(backend.to_numpy(backend.xp.unique_values(chunk)).tolist())
                _check_codes(argument, codes)
    return longest


def lengths_of(backend: Backend, vectors: Array) -> np.ndarray:
    """As float64 on the host, however large or small the values are."""
    squares = backend.to_numpy(backend.squared_lengths(vectors))
    lengths = np.sqrt(squares, dtype=np.float64)
    least, most = _SAFE_SQUARES[squares.dtype.name]
    if (rows := np.flatnonzero(~((least < squares) & (squares < most)))).size:
        extreme = backend.to_numpy(backend.xp.take(vectors, backend.asarray(rows), axis=0))
        lengths[rows] = np.hypot.reduce(extreme, axis=1, dtype=np.float64, initial=0)
    return lengths


def unit_vectors(backend: Backend, vectors: Array) -> Array:
    """NaN for one that has no direction."""
    xp = backend.xp
    if backend.on_gpu:  # always scaled first, since asking whether that is needed costs a wait
        vectors = vectors / xp.max(xp.abs(vectors), axis=1, keepdims=True)
        return vectors / xp.sqrt(backend.squared_lengths(vectors))[:, None]
    lengths = lengths_of(backend, vectors)[:, None]
    narrow = lengths.astype(type_name(vectors))
    if 1e-30 < lengths.min() <= lengths.max() < 1e30:
        return vectors / backend.asarray(narrow)
    return backend.cast(vectors / backend.asarray(lengths), type_name(vectors))


def _check_lengths(
    argument: str, chunk: Array, lengths: np.ndarray, start: int, similarity: Similarity
) -> None:
    if (row := first_true(~np.isfinite(lengths))) is not None:
        values = to_numpy(chunk[row])
        seen = "NaN" if np.isnan(values).any() else "an infinite value"
        if np.isfinite(values).all():
            raise InputError(
                f"{argument} holds values near {abs(values).max():g} in row {start + row}, "
                "whose length is beyond the range of float64. Scale them down."
            )
        raise InputError(
            f"{argument} holds {seen} in row {start + row}. Embeddings must be finite: check the "
            "model's output."
        )
    if similarity == "cosine" and (row := first_true(lengths == 0)) is not None:
        raise InputError(
            f"{argument} holds a zero vector in row {start + row}, which has no cosine "
            "similarity. Remove it, or pass ",
            option("similarity", "dot"),
            ".",
        )


def _check_codes(argument: str, codes: set[float]) -> None:
    if not (codes <= {0, 1} or codes <= {-1, 1}):
        seen = ", ".join(f"{code:g}" for code in sorted(codes, key=abs, reverse=True)[:3])
        raise InputError(
            f'{argument} holds {seen}, but similarity="hamming" takes booleans, 0/1 or ±1, one '
            f"bit a column. Pass {argument} > 0, or numpy.unpackbits of packed codes."
        )


class DenseVectors(Vectors):
    """One dense vector for each query and each item."""

    def __init__(self, queries: Any, items: Any, similarity: Similarity) -> None:
        self.similarity = similarity
        self._sides = self.hold(queries, items)
        self.number_type = self._checked_type()

    def comparable(self, vectors: Array) -> Array:
        return vectors > 0 if self.similarity == "hamming" else vectors

    def as_points(self) -> list[np.ndarray]:
        self.explain_nan()
        sides = [HOST.asarray(self.rows(side, slice(None))) for side in range(2 - self.one_set)]
        points = [HOST.cast(self.comparable(side), self.number_type) for side in sides]
        return [unit_vectors(HOST, of) for of in points] if self.similarity == "cosine" else points

    def explain_nan(self) -> None:
        self._checked_type()

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        engine, memory, length = read_plan.engine, read_plan.memory, self.shape[1 - axis]
        backend, size = engine.backend, np.dtype(self.number_type).itemsize
        queries_of, gallery = self.factors(backend, axis)
        vector_bytes = size * (self._sides[0].shape[1] + 1)
        chunks = cut_evenly(length, 2 * vector_bytes, memory / 2)
        reserved = min(vector_bytes * length, memory // 4)
        cell_bytes = size + engine.bytes_per_cell

        depth, most_probes = read_plan.depth, read_plan.most_probes
        is_long = cell_bytes * length * min(self.shape[axis], _QUERIES_A_READING) > memory / 2
        pays = is_long or (not backend.on_gpu and length >= _SHORTEST_TILED)
        is_shallow = (
            depth is not None and pays and _CELLS_PER_KEPT * (depth + SPARE_DEPTH) <= length
        )
        has_few = most_probes is not None and 2 * CELLS_PER_PROBE * most_probes <= length
        in_tiles = is_shallow or (is_long and has_few)
        # Few queries read a gallery once a thread, which is no worse than preparing all of it.
        if len(chunks) == 1 and not (in_tiles and self.shape[axis] <= _QUERIES_A_READING * 16):
            whole = gallery(slice(0, length))
            gallery = lambda chosen: _rows(backend, whole, chosen)  # noqa: E731

        if in_tiles:
            cells = max(1, memory // 4 // engine.threads // (cell_bytes + 3 * size))
            cells = cells if backend.on_gpu else min(cells, _TILE_CELLS)

            def tiled(start: int, stop: int) -> Block:
                queries = queries_of(slice(start, stop))
                return TiledProduct(backend, queries, gallery, length, cells, is_shallow)

            kept = (
                _BYTES_PER_KEPT * (depth + SPARE_DEPTH) if is_shallow and depth is not None else 0
            )
            per_query = (
                3 * vector_bytes + kept + _BYTES_PER_PROBE * (most_probes or 0) * (not is_shallow)
            )
            return BlockReader(tiled, per_query, reserved=reserved + memory // 4, in_tiles=True)

        product = None

        def read(start: int, stop: int) -> Block:
            nonlocal product
            queries = queries_of(slice(start, stop))
            if backend.name != "numpy":  # whose pool reuses memory, if nothing holds on to it
                parts = [backend.matmul(queries, gallery(slice(*chunk)).T) for chunk in chunks]
                return MatrixBlock(
                    parts[0] if len(parts) == 1 else backend.xp.concat(parts, axis=1)
                )
            # The system would clear every page of a new array first.
            if product is None or len(product) < stop - start:
                product = None
                product = np.empty((stop - start, length), self.number_type)
            for low, high in chunks:
                backend.matmul(
                    queries, gallery(slice(low, high)).T, product[: stop - start, low:high]
                )
            return MatrixBlock(product[: stop - start])

        copies = 1 if backend.name == "numpy" or len(chunks) == 1 else 2
        return BlockReader(
            read, 3 * vector_bytes + copies * size * length, False, reserved=reserved
        )

    def factors(self, backend: Backend, axis: int) -> tuple[Factor, Factor]:
        """Functions that give some queries and some items, as vectors whose products rank them."""
        sides = self._sides
        if (
            not backend.on_gpu
        ):  # a download on a worker's thread would not follow the caller's stream
            sides = tuple(side if device_of(side) == "cpu" else to_numpy(side) for side in sides)
        centre = self._centre(backend) if self.similarity == "euclidean" else None

        def vectors(side: int, chosen: slice | np.ndarray) -> Array:
            picked = self.picks[side]
            given = backend.asarray(sides[side][chosen if picked is None else picked[chosen], :])
            return self._factor(
                backend, backend.cast(given, self.number_type), centre, side != axis
            )

        return partial(vectors, axis), partial(vectors, 1 - axis)

    def shown(
        self, backend: Backend, axis: int, start: int, bounds: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        if self.similarity != "euclidean":
            restore = self.restorer(backend, axis)
            return values if restore is None else restore(values, start)
        queries = self.factors(backend, axis)[0](slice(start, start + len(bounds) - 1))
        squares = backend.to_numpy(_squares(backend, queries))
        return np.minimum(2 * values - squares.repeat(np.diff(bounds)), 0)

    def restorer(self, backend: Backend, axis: int) -> Callable[[Array, int], Array] | None:
        if self.similarity == "hamming":
            return lambda rows, start: (rows - self._sides[0].shape[1]) / 2
        if self.similarity != "euclidean":
            return None
        queries_of, zero = self.factors(backend, axis)[0], backend.constant(0.0)

        def negated_squares(rows: Array, start: int) -> Array:
            squares = _squares(backend, queries_of(slice(start, start + rows.shape[0])))
            return backend.xp.minimum(2 * rows - squares[:, None], zero)

        return negated_squares

    def _factor(self, backend: Backend, vectors: Array, centre: Array, are_items: bool) -> Array:
        """Lengths are taken here, in each call, since the caller may have changed the vectors."""
        xp = backend.xp
        if self.similarity == "cosine":
            return unit_vectors(backend, vectors)
        if self.similarity == "hamming":
            return 2 * backend.cast(vectors > 0, self.number_type) - 1
        if self.similarity == "euclidean":
            # −|q − x|² / 2 is q·x − |x|² / 2, less a term that all of a query's items share.
            vectors = vectors - centre
            squares = backend.squared_lengths(vectors)[:, None]
            return xp.concat(
                [vectors, squares / -2 if are_items else xp.ones_like(squares)], axis=1
            )
        return vectors

    def _centre(self, backend: Backend) -> Array:
        """Far from the origin, q·x − |x|² / 2 cancels. A median keeps integers whole."""
        items = self._sides[1]
        sample = backend.asarray(items[:: max(1, items.shape[0] // _CENTRE_SAMPLE), :])
        return backend.xp.sort(backend.cast(sample, self.number_type), axis=0)[
            sample.shape[0] // 2, :
        ]

    def _checked_type(self) -> str:
        """The narrowest type in which the products are sound."""
        queries = items = check_vectors("queries", self._sides[0], self.similarity)
        if not self.one_set:
            items = check_vectors("items", self._sides[1], self.similarity)
        if self.similarity == "hamming":
            return "float32"  # in which sums of ±1 are exact
        reach = 3 * max(queries, items)
        greatest = {"dot": queries * items, "euclidean": reach * reach}.get(self.similarity, 1.0)
        if greatest > 1e308:
            raise InputError(
                f"The embeddings have lengths of up to {max(queries, items):g}, so their products "
                "are beyond the range of float64, 1e308. Scale them down."
            )
        # Integers are exact in float64.
        is_wide = any(type_name(side) == "float64" or not is_float(side) for side in self._sides)
        return "float64" if is_wide or greatest > 1e38 else "float32"


def _squares(backend: Backend, queries: Array) -> Array:
    """The term that a Euclidean ranking leaves out."""
    return backend.squared_lengths(backend.cast(queries[:, :-1], "float64"))


def _rows(backend: Backend, vectors: Array, chosen: slice | np.ndarray) -> Array:
    if isinstance(chosen, slice):
        return vectors[chosen, :]
    return backend.xp.take(vectors, backend.asarray(chosen), axis=0)
