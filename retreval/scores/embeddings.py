"""Scores as products of embeddings, block by block."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends import HOST, Array, Backend, choose_backend
from ..backends.arrays import device_of, is_float, to_numpy, type_name
from ..backends.budget import MEGABYTE, cut_evenly
from ..choices import SIMILARITIES, Similarity
from ..errors import InputError, check_choice, first_true, option
from .matrix import Matrix
from .source import Block, BlockReader, Scores

_CHECKED_AT_ONCE = 8 * MEGABYTE
_CENTRE_SAMPLE = 255


class Embeddings(Scores):
    """The similarities of `queries` to `items`, or to themselves, without the score matrix.

    Both are (count, dimensions). `similarity` is "cosine", "dot", "euclidean" or "hamming", which
    takes booleans, 0/1 or ±1; under the last two, the nearest item ranks first.
    """

    is_similarity = True

    def __init__(self, queries: Any, items: Any = None, similarity: Similarity = "cosine") -> None:
        self._similarity = check_choice("similarity", similarity, SIMILARITIES)
        self.one_set = items is None
        first = Matrix(queries, argument="queries", axes="(count, dimensions)")
        second = (
            first if items is None else Matrix(items, argument="items", axes="(count, dimensions)")
        )
        if first.shape[1] != second.shape[1]:
            raise InputError(
                f"queries has shape {first.shape} and items {second.shape}, but both must be "
                "(count, dimensions), with equal dimensions."
            )
        self.shape = (first.shape[0], second.shape[0])
        self.row_ids, self.column_ids = first.row_ids, second.row_ids
        self._sides = (first.values, second.values)
        lengths = self._check("queries", first.values)
        self._lengths = (lengths, lengths if self.one_set else self._check("items", second.values))
        # Integers are exact in float64, and so are sums of ±1 in float32.
        wide = any(type_name(side) == "float64" or not is_float(side) for side in self._sides)
        self._type = "float64" if wide and self._similarity != "hamming" else "float32"

    def sample(self) -> Array:
        return max(self._sides, key=lambda side: device_of(side) != "cpu")

    def reader(self, backend: Backend, axis: int, memory: int) -> BlockReader:
        size = np.dtype(self._type).itemsize
        centre = backend.asarray(self._centre()) if self._similarity == "euclidean" else None

        def vectors(side: int, start: int, stop: int) -> Array:
            return self._vectors(backend, side, start, stop, centre, are_items=side != axis)

        length = self.length(axis)
        chunks = cut_evenly(length, size * self._sides[0].shape[1], memory / 4)
        kept = vectors(1 - axis, 0, length) if len(chunks) == 1 else None

        product = None

        def read(start: int, stop: int) -> Block:
            nonlocal product
            queries = vectors(axis, start, stop)
            if kept is not None:
                # A GPU's pool reuses memory by itself, if nothing holds on to it.
                spent, product = None if backend.on_gpu else product, None
                product = backend.matmul(queries, kept.T, spent)
                return Block(product, 0)
            parts = [backend.matmul(queries, vectors(1 - axis, *chunk).T) for chunk in chunks]
            return Block(backend.xp.concat(parts, axis=1), 0)

        # With few items, a query's own vector outweighs its scores.
        own_share = 2 * size * self._sides[0].shape[1] // length
        return BlockReader(read, own_share + size * (2 if kept is None else 1))

    def _vectors(
        self, backend: Backend, side: int, start: int, stop: int, centre: Array, are_items: bool
    ) -> Array:
        """Vectors whose dot products order the items as the similarity does."""
        xp, picked = backend.xp, self.pick(side, start, stop)
        vectors = backend.cast(backend.asarray(self._sides[side][picked, :]), self._type)
        if self._similarity == "cosine":
            lengths = backend.asarray(self._lengths[side][picked].astype(self._type))
            return vectors / lengths[:, None]
        if self._similarity == "hamming":
            return 2 * backend.cast(vectors > 0, self._type) - 1
        if self._similarity == "euclidean":
            # −|q − x|² / 2 is q·x − |x|² / 2, less a term that all of a query's items share.
            vectors = vectors - centre
            squares = xp.sum(vectors * vectors, axis=1, keepdims=True)
            return xp.concat(
                [vectors, squares / -2 if are_items else xp.ones_like(squares)], axis=1
            )
        return vectors

    def _centre(self) -> np.ndarray:
        """Far from the origin, q·x − |x|² / 2 cancels. A median keeps integers whole."""
        items = self._sides[1]
        sample = to_numpy(items[:: max(1, items.shape[0] // _CENTRE_SAMPLE), :])
        return np.sort(sample.astype(self._type), axis=0)[len(sample) // 2]

    def _check(self, argument: str, vectors: Array) -> np.ndarray:
        """Refuse what has no similarity, and return each vector's length."""
        backend = choose_backend(vectors) if device_of(vectors).startswith("cuda") else HOST
        xp, lengths, codes = backend.xp, [], set()
        with backend.active():
            for start, stop in cut_evenly(len(vectors), 8 * vectors.shape[1], _CHECKED_AT_ONCE):
                chunk = backend.cast(backend.asarray(vectors[start:stop]), "float64")
                peaks = xp.max(xp.abs(chunk), axis=1, keepdims=True)
                self._check_peaks(argument, backend.to_numpy(peaks)[:, 0], start)
                if self._similarity == "cosine":
                    # Scaled first, so that no square overflows or vanishes.
                    scaled = chunk / peaks
                    length = xp.sqrt(xp.sum(scaled * scaled, axis=1)) * peaks[:, 0]
                    lengths.append(backend.to_numpy(length))
                elif self._similarity == "hamming":
                    codes.update(backend.to_numpy(xp.unique_values(chunk)).tolist())
                    _check_codes(argument, codes)
        return np.concatenate(lengths or [np.empty(0)])

    def _check_peaks(self, argument: str, peaks: np.ndarray, start: int) -> None:
        if (row := first_true(~np.isfinite(peaks))) is not None:
            seen = "NaN" if np.isnan(peaks[row]) else "an infinite value"
            raise InputError(
                f"{argument} holds {seen} in row {start + row}. Embeddings must be finite: check "
                "the model's output."
            )
        if self._similarity == "cosine" and (row := first_true(peaks == 0)) is not None:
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
