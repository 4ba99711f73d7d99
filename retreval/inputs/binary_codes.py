"""Binary codes under the Hamming distance, with one bit a column or packed into bytes.

The CPU's count ranker reads the codes as 64-bit words, and counts the bits that differ. Every other
engine multiplies their unpacked bits, as it does any dense vectors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ..backends import HOST, Array, Backend, home_backend
from ..backends.arrays import type_name
from ..backends.budget import MEGABYTE, cut_evenly, stop_if_cancelled
from ..errors import InputError, argument
from ..ranking.blocks import HeldBlock
from ..ranking.contract import BEST, EVERY, Best, Probes, Ranks
from ..ranking.engine import Engine
from .dense import DenseVectors, Lengths
from .scores import BlockReader, ReadPlan, Row, Scores, SharedWork

# Gives some of one side's codes, as (count, words) int64.
Words: TypeAlias = Callable[[slice | np.ndarray], np.ndarray]

_CHUNK_BYTES = 2 * MEGABYTE  # the most that a thread packs, gathers or scores at once
# With fewer probes than one in this many items, it pays to measure them before the others.
_ITEMS_PER_MEASURED_PROBE = 64
_BYTES_PER_MEASURED_PROBE = 64
_BYTES_PER_KEPT = 120


class BinaryCodes(DenseVectors):
    """Codes with one bit a column: booleans, 0/1 or ±1."""

    def __init__(self, queries: Any, items: Any) -> None:
        super().__init__(queries, items, "hamming")

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        engine, length = read_plan.engine, self.shape[1 - axis]
        if not engine.backend.is_compiled:
            return super().reader(axis, read_plan)
        code_bytes = 8 * math.ceil(self.dimensions / 64)
        chunk_bytes = min(_CHUNK_BYTES, read_plan.memory // (16 * engine.threads))
        queries = self._words(axis, engine.backend, chunk_bytes)
        gallery = self._words(1 - axis, engine.backend, chunk_bytes)
        reserved = 4 * chunk_bytes * engine.threads
        if code_bytes * length <= read_plan.memory / 2:
            whole = gallery(slice(0, length))  # packed once, for all blocks
            gallery = whole.__getitem__
            reserved += whole.nbytes if whole.flags.owndata else 0

        def read(start: int, stop: int) -> CodeBlock:
            return CodeBlock(queries(slice(start, stop)), gallery, length, chunk_bytes)

        per_query = 34 * code_bytes  # a copy or two of its code, and an int32 for each distance
        if read_plan.depth is None and read_plan.most_probes is None:  # whole rows may be read
            return BlockReader(read, per_query + 4 * length, reserved=reserved)
        per_query += _BYTES_PER_KEPT * min(read_plan.depth or 0, length)
        measured = min(read_plan.most_probes or 0, length // _ITEMS_PER_MEASURED_PROBE)
        per_query += _BYTES_PER_MEASURED_PROBE * measured
        return BlockReader(read, per_query, reserved=reserved, in_tiles=True)

    def row_reader(self, axis: int, read_plan: ReadPlan) -> Callable[[int], Row]:
        if read_plan.engine.backend.is_compiled:
            return Scores.row_reader(self, axis, read_plan)  # from `reader`, with no product
        return super().row_reader(axis, read_plan)

    def shared_work(self, probes: Mapping[int, Probes], read_plan: ReadPlan) -> SharedWork | None:
        if read_plan.engine.backend.is_compiled:
            return None  # a distance costs less than keeping it for the other direction would
        return super().shared_work(probes, read_plan)

    def _as_bytes(self, codes: np.ndarray) -> np.ndarray:
        """Some rows of a side, packed."""
        return np.packbits(codes if codes.dtype == bool else codes > 0, axis=1)

    def _words(self, side: int, backend: Backend, chunk_bytes: int) -> Words:
        """The function that gives a side's selected codes: as a view, if they are words already."""
        codes, picked = backend.reachable(self.sides[side]), self.picks[side]
        width = math.ceil(self.dimensions / 64)
        if picked is None and codes.shape[1] == 8 * width and self.dimensions == 64 * width:
            stored = HOST.asarray(codes)
            if stored.itemsize == 1 and stored.flags.c_contiguous and stored.ctypes.data % 8 == 0:
                return stored.view(np.int64).__getitem__

        def words(chosen: slice | np.ndarray) -> np.ndarray:
            if picked is not None:
                rows = picked[chosen]
            else:
                rows = np.arange(chosen.start, chosen.stop) if isinstance(chosen, slice) else chosen
            padded = np.zeros((rows.size, width), np.int64)
            row_bytes = codes.shape[1] * codes.dtype.itemsize
            for start, stop in cut_evenly(rows.size, row_bytes, chunk_bytes):
                packed = self._as_bytes(HOST.asarray(codes[rows[start:stop]]))
                padded.view(np.uint8)[start:stop, : packed.shape[1]] = packed
            return padded

        return words


class PackedCodes(BinaryCodes):
    """Codes with eight bits a column, as `numpy.packbits` or an int8 "binary" encoder gives."""

    def __init__(self, queries: Any, items: Any) -> None:
        self.similarity = "hamming"
        sides = self.hold(queries, items)
        ranges = [_byte_range(*named) for named in zip(("queries", "items"), sides, strict=True)]
        if min(low for low, _ in ranges) < 0 and max(high for _, high in ranges) > 127:
            # A signed byte may be the same bits as an unsigned one, or that byte less 128.
            raise InputError(
                "One side's packed codes are signed bytes and the other's unsigned, so their bits "
                "may not correspond. Pack the queries and the items in the same way."
            )
        self._lengths = self._measure()

    @property
    def dimensions(self) -> int:
        return 8 * int(self.sides[0].shape[1])

    def comparable(self, vectors: Array) -> Array:
        return vectors

    def fetch(self, backend: Backend, side: int, chosen: slice | Array) -> Array:
        """Some codes on a backend, unpacked there into booleans."""
        packed = backend.cast(super().fetch(backend, side, chosen), "int16")
        masks = backend.asarray(1 << np.arange(7, -1, -1, dtype=np.int16))
        is_set = (packed[:, :, None] & masks) != 0
        return backend.xp.reshape(is_set, (packed.shape[0], self.dimensions))

    def _measure(self) -> tuple[Lengths, Lengths]:
        lengths = Lengths(0.0, math.sqrt(self.dimensions))
        return lengths, lengths

    def _as_bytes(self, codes: np.ndarray) -> np.ndarray:
        return (codes if codes.itemsize == 1 else codes.astype(np.int16)).astype(np.uint8)


def _byte_range(name: str, codes: Array) -> tuple[float, float]:
    """The least and the greatest byte that these packed codes may hold. Refuses other values."""
    number_type = type_name(codes)
    if number_type in ("uint8", "int8"):
        return (0, 255) if number_type == "uint8" else (-128, 127)
    backend, low, high = home_backend(codes), math.inf, -math.inf
    seen = "booleans" if number_type == "bool" else None
    for start, stop in cut_evenly(len(codes), 8 * codes.shape[1], _CHUNK_BYTES):
        if seen:
            break
        with backend.active():
            values = HOST.wide_rows(codes[start:stop])
        low, high = min(low, values.min()), max(high, values.max())
        if (fractions := values[values != np.floor(values)]).size:
            seen = f"{fractions[0]:g}"
        elif not ((low >= 0 and high <= 255) or (low >= -128 and high <= 127)):
            seen = f"values from {low:g} to {high:g}"
    if seen:
        raise InputError(
            f"{name} holds {seen}, but ",
            argument("packed"),
            " takes bytes: uint8, as numpy.packbits gives, or int8. Leave it out for one bit a "
            f"column. For wider words, pass {name}.view(numpy.uint8).",
        )
    return low, high


@dataclass(eq=False)
class CodeBlock(HeldBlock):
    """Some queries against a gallery, for the CPU's count ranker. Only `values` holds a matrix."""

    queries: np.ndarray  # (count, words) int64
    gallery: Words
    length: int
    chunk_bytes: int

    @property
    def lengths(self) -> int:
        return self.length

    @cached_property
    def values(self) -> np.ndarray:
        from ..kernels.hamming import write_scores

        scores = np.empty((len(self.queries), self.length), np.float32)
        for low, high, codes in self._chunks(self._code_bytes):
            write_scores(self.queries, codes, scores[:, low:high])
        return scores

    def part(self, start: int, stop: int) -> CodeBlock:
        return replace(self, queries=self.queries[start:stop])

    def take(self, backend: Backend, queries: np.ndarray, items: np.ndarray) -> CodeBlock:
        return replace(
            self,
            queries=self.queries[queries],
            gallery=lambda chosen: self.gallery(items[chosen]),
            length=len(items),
        )

    def best(self, engine: Engine, counts: np.ndarray, lower_is_better: bool) -> Best:
        from ..kernels.hamming import write_scores

        keeper = engine.keeper(np.minimum(counts, self.length), lower_is_better)
        item_bytes, buffer = 4 * len(self.queries) + self._code_bytes, None
        for low, high, codes in self._chunks(item_bytes):
            if buffer is None or buffer.shape[1] < high - low:
                buffer = np.empty((len(self.queries), high - low), np.float32)
            write_scores(self.queries, codes, buffer[:, : high - low])
            keeper.offer(buffer[:, : high - low], 0, low, is_last=high == self.length)
        return keeper.best()

    def rank(self, engine: Engine, probes: Probes, lower_is_better: bool) -> Ranks:
        from ..kernels.hamming import DistanceCounter

        assert not lower_is_better  # it is refused for embeddings
        depths = np.zeros(len(probes), np.int64) if probes.depths is None else probes.depths
        listed = (probes.bounds, probes.starts, probes.items)
        counter = DistanceCounter(self.queries, *listed, depths, self._farthest_wanted(probes))
        for low, _, codes in self._chunks(self._code_bytes):
            counter.add(codes, low)
        bounds, ranked = counter.finish()
        return Ranks(bounds, *ranked)

    @property
    def _code_bytes(self) -> int:
        return 8 * self.queries.shape[1]

    def _chunks(self, item_bytes: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yield the start, the stop and the codes of one range of the gallery after another."""
        for low, high in cut_evenly(self.length, item_bytes, self.chunk_bytes):
            stop_if_cancelled()
            yield low, high, self.gallery(slice(low, high))

    def _farthest_wanted(self, probes: Probes) -> np.ndarray:
        """For each query, a distance within which lie the probes wanted at any depth, or −1."""
        from ..kernels.hamming import pair_distances

        count, farthest = len(probes), 8 * self._code_bytes
        if probes.has_fixed_depth or not probes.size:
            return np.full(count, -1)
        if _ITEMS_PER_MEASURED_PROBE * probes.size > count * self.length:
            return np.full(count, farthest)
        positions = probes.positions()
        queries = np.arange(count).repeat(np.diff(probes.bounds))
        items, distances = probes.items[positions], np.empty(probes.size, np.int64)
        for start, stop in cut_evenly(probes.size, 2 * self._code_bytes, self.chunk_bytes):
            pairs = self.queries[queries[start:stop]], self.gallery(items[start:stop])
            distances[start:stop] = pair_distances(*pairs)

        marks = np.full(probes.size, EVERY) if probes.marks is None else probes.marks[positions]
        is_every, is_best = marks & EVERY > 0, marks & BEST > 0
        wanted = np.full(count, farthest + 1)
        np.minimum.at(wanted, queries[is_best], distances[is_best])
        wanted[wanted > farthest] = -1
        np.maximum.at(wanted, queries[is_every], distances[is_every])
        return wanted
