"""The operations that the shared code needs of a library on a device, and numpy's on the host."""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache, reduce
from importlib import import_module
from itertools import accumulate, pairwise
from operator import or_
from types import ModuleType
from typing import Any

import numpy as np

from .arrays import Array, device_of, lies_by_columns, to_numpy, type_name
from .budget import stop_if_cancelled

INFINITY_BITS = {
    "float16": 0x7C00,
    "bfloat16": 0x7F80,
    "float32": 0x7F80_0000,
    "float64": 0x7FF0_0000_0000_0000,
}

_UPPER_HALF = int(sys.byteorder == "little")
_COLUMNS_A_COPY = 256

# Up to this many items, a table of their roots stays in the cache.
_MOST_TABLED_ROOTS = 2**15
# A block on the CPU is large enough to hide Python's overhead, and small enough for the cache.
_HOST_BLOCK_BYTES = 48_000_000
# So that a formula's temporaries stay in the CPU's cache.
_HOST_PIECE_CELLS = 2**16
# On the CPU even a cell that takes no memory counts, so that Ctrl-C never waits for long.
_LEAST_BYTES_PER_HOST_CELL = 0.5
# The CPU kernels copy a few megabytes of cells at a time, which only a tight budget notices.
_ROOMY_THREAD_BYTES = 32_000_000
_BYTES_PER_COPIED_CELL = 10


class Backend(ABC):
    """Shared code uses `xp`, an array API namespace, and these methods for what that lacks."""

    name: str
    xp: Any
    device: Any = None  # as `xp` takes it
    device_name = "cpu"
    is_compiled = False  # numba's kernels are in use
    reuses_memory = (
        True  # a pool hands freed arrays out again, so buffers of one's own gain nothing
    )

    @property
    def on_gpu(self) -> bool:
        return self.device_name != "cpu"

    @property
    def has_cheap_reads(self) -> bool:
        """Whether a value or a size can be looked at without waiting for queued work."""
        return not self.on_gpu

    @property
    def block_bytes(self) -> float:
        """The most working memory that one block should take, however large the budget is."""
        return math.inf if self.on_gpu else _HOST_BLOCK_BYTES

    @property
    def piece_cells(self) -> int:
        """How many values a chain of array operations should take at once."""
        return 2**62 if self.on_gpu else _HOST_PIECE_CELLS

    @property
    def kernels(self) -> ModuleType | None:
        """The compiled re-scoring formulas, on a backend that has them."""
        return None

    def least_cell_bytes(self, thread_memory: float) -> float:
        """What a score is taken to cost a ranker that reads it where it lies."""
        if self.on_gpu:
            return 0
        if thread_memory >= _ROOMY_THREAD_BYTES:
            return _LEAST_BYTES_PER_HOST_CELL
        return _BYTES_PER_COPIED_CELL

    def reads(self, values: Any) -> bool:
        """Whether the threads that rank may fetch `values` for themselves.

        A download from a worker's thread would not follow the caller's stream.
        """
        return self.on_gpu or device_of(values) == "cpu"

    def reachable(self, values: Any) -> Any:
        """`values`, or a copy on the host if the threads that rank may not fetch them."""
        return values if self.reads(values) else to_numpy(values)

    @abstractmethod
    def asarray(self, values: Any) -> Array:
        """Any library's array on this device, in its own type; a view if it is here already."""

    @abstractmethod
    def segment_sum(self, values: Array, offsets: Array) -> Array:
        """Sums of float64 `values` between `offsets`, which run from 0 to the end.

        Each segment is summed on its own, so that one query's size costs no other its precision.
        """

    def to_numpy(self, array: Array) -> np.ndarray:
        return to_numpy(array)

    def download(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        """Flat arrays on the host, as float64, for one wait."""
        flat = self.to_numpy(self.concat_as_floats(arrays))
        ends = list(accumulate((array.shape[0] for array in arrays), initial=0))
        return [flat[start:stop] for start, stop in pairwise(ends)]

    def concat_as_floats(self, arrays: Sequence[Array]) -> Array:
        return self.xp.concat([self.cast(array, "float64") for array in arrays])

    def active(self) -> AbstractContextManager[Any]:
        """The context in which all work on this backend runs."""
        return nullcontext()

    def free_memory(self) -> int | None:
        """Bytes that a GPU can still allocate; None on the host."""
        return None

    def is_out_of_memory(self, error: BaseException) -> bool:
        """Whether `error` is the GPU's, and a smaller block may succeed."""
        return False

    def arange(self, size: int) -> Array:
        return self.xp.arange(size, dtype=self.xp.int64, device=self.device)

    def full(self, size: int, value: float, dtype: str = "float64") -> Array:
        return self.xp.full((size,), value, dtype=getattr(self.xp, dtype), device=self.device)

    @lru_cache(maxsize=256)  # noqa: B019 - backends live as long as the process
    def constant(self, value: float, dtype: str = "float64") -> Array:
        """An array of one value, made once. It must not be written to."""
        return self.asarray(np.full(1, value, dtype))

    @cached_property
    def zero_and_one(self) -> Array:
        """The int32 column [[0], [1]], by which one operation does the work of two."""
        return self.asarray(np.array([[0], [1]], np.int32))

    def cast(self, array: Array, dtype: str) -> Array:
        return self.xp.astype(array, getattr(self.xp, dtype), copy=False)

    def wide_rows(self, block: Array) -> Array:
        """Any library's matrix as float64, laid out so that a row's sum does not depend on it."""
        return self.cast(self.asarray(block), "float64")

    def flat(self, array: Array) -> Array:
        return self.xp.reshape(array, (-1,))

    def take(self, values: Array, positions: Array) -> Array:
        """`values[positions]`, for positions that are known to be in range."""
        return values[positions]

    def gather(self, matrix: Array, columns: Array) -> Array:
        """From each row of a matrix, that row's int64 `columns`, which are known to be in range."""
        return self.xp.take_along_axis(matrix, columns, axis=1)

    def cells(self, matrix: Array, rows: Array, columns: Array) -> Array:
        """`matrix[rows, columns]`, as `exact` values. The matrix is as `resident` leaves it."""
        return self.exact(self.asarray(matrix)[rows, self.cast(columns, "int64")])

    def rows_and_columns(self, mask: Array, count: int) -> tuple[Array, Array]:
        """Where a matrix is true, row by row, as int64. `count` spares a GPU from reporting."""
        cells = self.positions(self.flat(mask), count)
        return cells // mask.shape[1], cells % mask.shape[1]

    def matrix_of(
        self, shape: tuple[int, int], rows: Array, columns: Array, values: Array
    ) -> Array:
        """A matrix that has `values` in these distinct cells, and 0 elsewhere."""
        flat = self.scatter(
            shape[0] * shape[1],
            rows * shape[1] + columns,
            values,
            False if type_name(values) == "bool" else 0,
        )
        return self.xp.reshape(flat, shape)

    def resident(self, matrix: Array) -> Array:
        """Any library's matrix, moved to a GPU once for several uses. The host leaves it."""
        return self.asarray(matrix) if self.on_gpu else matrix

    def mask(self, values: Array, kept: Array) -> Array:
        """`values` where `kept`, and 0 elsewhere."""
        return values * kept

    def repeat(self, values: Array, offsets: Array, total: int) -> Array:
        """Each value, once for every entry of its segment. `total` spares a GPU from reporting."""
        return self.take(values, self.search(offsets, self.arange(total), "right") - 1)

    def position_checksums(
        self, items: Array, factors: Array | None, offsets: Array, length: int
    ) -> Array:
        """Per segment, the sum of `sqrt(item + π) * factor`. These roots have no simple ratios.

        No item is `length` or more.
        """
        if length <= _MOST_TABLED_ROOTS:
            terms = self.take(self._roots(length), items)
        else:
            terms = self.xp.sqrt(self.operand(items) + self.constant(math.pi))
        if factors is not None:
            terms *= factors
        return self.segment_sum(terms, offsets)

    @lru_cache(maxsize=16)  # noqa: B019 - backends live as long as the process
    def _roots(self, length: int) -> Array:
        return self.asarray(np.sqrt(np.arange(length) + math.pi))

    def search(self, ascending: Array, values: Array, side: str = "left") -> Array:
        return self.xp.searchsorted(ascending, values, side=side)

    def positions(self, mask: Array, count: int | None = None) -> Array:
        """Where a flat array is not 0. Told how many those are, a GPU need not report it."""
        if count is None or not self.on_gpu:
            return self.xp.nonzero(mask)[0]
        return self.search(self.running_count(self.cast(mask, "bool")), self.arange(count), "right")

    def extremes(self, values: Array) -> list[Array]:
        """The lowest and the highest value, each of shape (1,); NaN if any value is."""
        return [self.flat(extreme(values)) for extreme in (self.xp.min, self.xp.max)]

    def count_in_rows(self, mask: Array) -> Array:
        """How many are true along the last axis, as int64."""
        return self.xp.count_nonzero(mask, axis=-1)

    def running_count_in_rows(self, mask: Array) -> Array:
        """The int32 running total along each row of a mask."""
        return self.xp.cumulative_sum(self.cast(mask, "int32"), axis=1, dtype=self.xp.int32)

    def operand(self, integers: Array) -> Array:
        """Integers as an operand of float64 arithmetic. Most libraries promote them unasked."""
        return integers

    def segment_max(self, values: Array, offsets: Array) -> Array:
        """Each segment's highest of float64 `values`, which are 0 or more; 0 if it is empty."""
        segments = self.repeat(self.arange(offsets.shape[0] - 1), offsets, values.shape[0])
        ascending = self.take(values, self.order_by(segments, values))
        ascending = self.xp.concat([self.constant(0.0), ascending])
        return self.mask(self.take(ascending, offsets[1:]), offsets[1:] > offsets[:-1])

    def running_count(self, mask: Array, dtype: str = "int64") -> Array:
        """The running total of a flat mask, or of counts."""
        return self.xp.cumulative_sum(self.cast(mask, dtype), dtype=getattr(self.xp, dtype))

    def scatter(self, size: int, positions: Array, values: Array, otherwise: int = 0) -> Array:
        """`values` at the distinct `positions`."""
        result = self.xp.full((size,), otherwise, dtype=values.dtype, device=self.device)
        return self.put(result, positions, values)

    def places_in_rows(self, order: Array) -> Array:
        """For each column, its int32 place in its row of `order`, which permutes them; flat."""
        xp, (rows, width) = self.xp, order.shape
        cells = self.flat(order + self.arange(rows)[:, None] * width)
        places = xp.broadcast_to(self.cast(self.arange(width), "int32"), order.shape)
        return self.scatter(rows * width, cells, self.flat(places))

    def few_tied(self, keys: Array, cells: Array) -> Array | None:
        """The places in `cells` of those with a neighbour's key, if they are quick to list."""
        return None

    def runs_around(self, continues: Array, cells: Array) -> tuple[Array, Array]:
        """For ascending cells, where each one's run starts and stops.

        `continues` marks the cells that belong to the run before them.
        """
        xp, size = self.xp, continues.shape[0]
        if self.on_gpu:
            run_numbers = self.running_count(~continues)
            runs = self.take(run_numbers, cells)
            return self.search(run_numbers, runs), self.search(run_numbers, runs, "right")
        # Most runs have one cell, so only the edges of the others are listed.
        edges = self.positions(continues[1:] != continues[:-1])
        edges = xp.concat([edges, self.full(2 + edges.shape[0] % 2, size - 1, "int64")])
        firsts, lasts = (xp.asarray(edges[at::2], copy=True) for at in (0, 1))
        run = self.search(lasts, cells)
        first = self.take(firsts, run)
        return xp.minimum(first, cells), xp.where(first <= cells, self.take(lasts, run), cells) + 1

    def run_numbers(self, keys: Array) -> Array:
        """For each cell of a matrix, flat, the number of its run of equal keys within its row.

        The numbers rise through all the rows, and are int32 if they fit.
        """
        xp, (rows, length) = self.xp, keys.shape
        firsts = xp.broadcast_to(self.constant(True, "bool"), (rows, 1))
        starts = self.flat(xp.concat([firsts, keys[:, 1:] != keys[:, :-1]], axis=1))
        return self.running_count(starts, "int32" if rows * length < 2**31 else "int64")

    def runs_of(self, run_numbers: Array, cells: Array) -> Array:
        """Where the run of each of these cells starts, and where it stops; shape (2, cells)."""
        runs = self.take(run_numbers, cells)
        return self.xp.stack(
            [self.search(run_numbers, runs), self.search(run_numbers, runs, "right")]
        )

    def totals(self, values: Array) -> Array:
        """The int64 running total, with a leading 0: counts become offsets."""
        return self.xp.concat([self.constant(0, "int64"), self.running_count(values)])

    def runs(self, *keys: Array) -> Array:
        """The offsets of the runs of entries that are equal in every key."""
        size = keys[0].shape[0]
        if size == 0:
            return self.full(1, 0, "int64")
        changes = reduce(or_, (key[1:] != key[: size - 1] for key in keys))
        edge = self.full(1, True, "bool")
        return self.positions(self.xp.concat([edge, changes, edge]))

    def equal_ranges(self, ascending: Array) -> tuple[Array, Array]:
        """For each entry, the first one that equals it, and the one after the last."""
        if self.on_gpu:
            return self.search(ascending, ascending), self.search(ascending, ascending, "right")
        runs, size = self.runs(ascending), ascending.shape[0]
        return self.repeat(runs[:-1], runs, size), self.repeat(runs[1:], runs, size)

    def descending_in_segments(self, values: Array, segments: Array) -> Array:
        """Each segment's values, highest first. `segments` numbers each value's, and ascends."""
        return self.take(values, self.order_by(segments, -values))

    def order_by(self, major: Array, minor: Array) -> Array:
        """The stable order that sorts by `major`, and by `minor` where that is equal."""
        order = self.xp.argsort(minor, stable=True)
        return self.take(order, self.xp.argsort(self.take(major, order), stable=True))

    def nonzero_in_rows(self, block: Array) -> tuple[np.ndarray, Array, Array | None]:
        """Any library's matrix in CSR form: host offsets, int32 columns, and float64 values.

        Booleans have no values.
        """
        rows, length = block.shape
        flat = self.flat(self.asarray(block))
        is_mask = type_name(flat) == "bool"
        if type_name(flat) in ("uint16", "uint32", "uint64"):  # torch can do little else with them
            flat = self.cast(flat, "float64")
        cells = self.positions(flat if is_mask else flat != 0)
        bounds = self.to_numpy(self.search(cells, self.arange(rows + 1) * length))
        values = None if is_mask else self.cast(self.take(flat, cells), "float64")
        return bounds, self.cast(cells % length, "int32"), values

    def distinct_in_segments(self, values: Array, offsets: Array) -> tuple[Array, Array, Array]:
        """Each segment's distinct positive values, highest first: offsets, counts and values."""
        segment = self.repeat(self.arange(offsets.shape[0] - 1), offsets, values.shape[0])
        values = -self.sort_segments(-values, offsets, segment)
        runs = self.runs(segment, values)
        firsts = runs[:-1]
        return self.search(firsts, offsets), runs[1:] - firsts, self.take(values, firsts)

    def sort_segments(self, values: Array, offsets: Array, segment: Array) -> Array:
        """Each segment in ascending order, perhaps in place. `segment` numbers each entry's."""
        return self.take(values, self.order_by(segment, values))

    def matmul(self, left: Array, right: Array, out: Array | None = None) -> Array:
        """The product in the full precision of the operands. It may be written to `out`."""
        return left @ right

    def squared_lengths(self, vectors: Array) -> Array:
        return self.xp.sum(vectors * vectors, axis=1)

    def nth_lowest(self, keys: Array, number: int) -> Array:
        """Each row's `number`-th lowest key, counting from 1."""
        return self.xp.sort(keys, axis=1)[:, number - 1]

    def order_segments(self, keys: Array, bounds: np.ndarray) -> Array:
        """The stable order that sorts each segment of integer keys.

        Segments of about one length are padded and sorted together, so a long one costs the
        short ones nothing.
        """
        sizes = np.diff(bounds)
        size_class = np.frexp(sizes)[1]
        highest = self.constant(self.xp.iinfo(keys.dtype).max, type_name(keys))
        order = self.arange(keys.shape[0])
        for chosen in np.unique(size_class[sizes > 1]):
            members = np.flatnonzero(size_class == chosen)
            starts = self.asarray(bounds[members, None])
            lengths = self.asarray(sizes[members, None])
            columns = self.arange(int(sizes[members].max()))
            is_filled = columns < lengths
            cells = (starts + columns)[is_filled]
            padded = self.xp.where(is_filled, highest, highest)
            padded[is_filled] = self.take(keys, cells)
            # Stable, so the padding stays last even among the highest keys.
            order = self.put(order, cells, (starts + self.sort_rows(padded)[1])[is_filled])
        return order

    def put(self, target: Array, positions: Array, values: Array) -> Array:
        """`target`, with `values` at the distinct `positions`; perhaps in place."""
        target[positions] = values
        return target

    def sort_rows(self, keys: Array) -> tuple[Array, Array]:
        """Each row in ascending order, and the positions that its values came from."""
        # Stable, so tied items keep their order, on every backend alike.
        order = self.xp.argsort(keys, axis=1, stable=True)
        return self.gather(keys, order), order

    def top_k(self, scores: Array, k: int, lower_is_better: bool = False) -> tuple[Array, Array]:
        """Each row's `k` best scores, best first, and their int64 columns.

        Equal scores come in any order, and any of those at the edge may be chosen. NaN comes first.
        """
        xp, (keys, is_nan) = self.xp, self.order_keys(scores)
        keys = keys if lower_is_better else ~keys
        if is_nan is not None:
            keys = xp.where(is_nan, self.constant(xp.iinfo(keys.dtype).min, type_name(keys)), keys)
        columns = self.lowest_columns(keys, k)
        order = xp.argsort(self.gather(keys, columns), axis=1)
        columns = self.gather(columns, order)
        return self.gather(scores, columns), columns

    def lowest_columns(self, keys: Array, count: int) -> Array:
        """The columns of each row's `count` lowest keys, in any order."""
        return self.xp.argsort(keys, axis=1, stable=False)[:, :count]

    def sort_scores(
        self, scores: Array, lower_is_better: bool
    ) -> tuple[Array, Array, Array | None]:
        """Each row best first, stably: keys that are equal where the scores are, and the columns.

        The third is `Ranks.nan_tails`.
        """
        keys, nan_tails = self.comparable(scores, not lower_is_better)
        return *self.sort_rows(keys), nan_tails

    def comparable(self, scores: Array, lower_is_better: bool) -> tuple[Array, Array | None]:
        """Values that this library compares exactly, higher for better, and `Ranks.nan_tails`."""
        xp, (keys, is_nan) = self.xp, self.order_keys(scores)
        keys = ~keys if lower_is_better else keys
        if is_nan is None:
            return keys, None
        first = xp.argmax(self.cast(is_nan, "int8"), axis=1)
        return keys, self.mask(scores.shape[1] - first, xp.any(is_nan, axis=1))

    def exact(self, scores: Array) -> Array:
        """Values that this library compares exactly as the scores compare, NaN aside."""
        return self.order_keys(scores)[0]

    def signed_bits(self, array: Array) -> Array:
        """The same bytes, read as signed integers."""
        return array.view(getattr(self.xp, f"int{8 * array.dtype.itemsize}"))

    def order_keys(self, scores: Array) -> tuple[Array, Array | None]:
        """Signed integers that compare as `scores` do, and for floats a mask of the NaNs.

        Float comparisons would not do: CuPy flushes denormals to zero, torch on CUDA may order
        -0 before +0, and neither sorts every type.
        """
        xp, name = self.xp, type_name(scores)
        if name == "bool":
            return self.cast(scores, "int8"), None
        bits = self.signed_bits(scores)
        limits = xp.iinfo(bits.dtype)
        if name not in INFINITY_BITS:
            return (bits ^ limits.min if name.startswith("uint") else bits), None
        magnitude = bits & limits.max
        negative = bits >> (limits.bits - 1)
        return (magnitude ^ negative) - negative, magnitude > INFINITY_BITS[name]


class NumpyBackend(Backend):
    name = "numpy"
    reuses_memory = False  # the system clears every page of a large new array
    # From 2.1 numpy is an array API namespace itself, and the wrapper takes 0.25 s to import.
    xp = np if hasattr(np, "cumulative_sum") else import_module("array_api_compat.numpy")

    def asarray(self, values: Any) -> np.ndarray:
        array = (
            values if type(values) is np.ndarray and values.dtype.kind != "V" else to_numpy(values)
        )
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def download(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [array.astype(np.float64, copy=False) for array in arrays]

    def segment_sum(self, values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        # reduceat gives an empty segment the next value instead of 0.
        filled = offsets[:-1] < offsets[1:]
        if np.count_nonzero(filled) == filled.size:
            return np.add.reduceat(values, offsets[:-1])
        sums = np.zeros(filled.size)
        sums[filled] = np.add.reduceat(values, offsets[:-1][filled])
        return sums

    def segment_max(self, values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        filled = offsets[:-1] < offsets[1:]
        highest = np.zeros(filled.size)
        highest[filled] = np.maximum.reduceat(values, offsets[:-1][filled])
        return highest

    def take(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return values.take(positions, mode="wrap")  # the mode with the cheapest range check

    def gather(self, matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if not matrix.flags.c_contiguous or len(columns) != len(matrix):
            return np.take_along_axis(matrix, columns, axis=1)
        return matrix.take(columns + np.arange(len(matrix))[:, None] * matrix.shape[1])

    def cells(self, matrix: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous:  # twice as quick
            return self.asarray(matrix.reshape(-1).take(rows * matrix.shape[1] + columns))
        return self.asarray(matrix[rows, columns])  # so that only these are converted

    def exact(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def repeat(self, values: np.ndarray, offsets: np.ndarray, total: int) -> np.ndarray:
        return values.repeat(offsets[1:] - offsets[:-1])

    def sort_segments(
        self, values: np.ndarray, offsets: np.ndarray, segment: np.ndarray
    ) -> np.ndarray:
        for start, stop in pairwise(offsets.tolist()):
            values[start:stop].sort()
        return values

    def arange(self, size: int) -> np.ndarray:
        return np.arange(size, dtype=np.int64)

    def full(self, size: int, value: float, dtype: str = "float64") -> np.ndarray:
        filled = np.empty(size, dtype)
        filled.fill(value)
        return filled

    def positions(self, mask: np.ndarray, count: int | None = None) -> np.ndarray:
        return mask.nonzero()[0]

    def few_tied(self, keys: np.ndarray, cells: np.ndarray) -> np.ndarray | None:
        if 8 * cells.size < keys.size:
            # The ends wrap around, which at worst finds a tie that is none.
            before, after = keys[cells - 1], keys[cells + (1 - keys.size)]
            cell_keys = keys[cells]
            is_tied = (before == cell_keys) | (after == cell_keys)
        else:
            continues = np.zeros(keys.size + 1, bool)
            np.equal(keys[1:], keys[:-1], out=continues[1:-1])
            is_tied = (continues[1:] | continues[:-1]).take(cells)
        return np.flatnonzero(is_tied) if 4 * np.count_nonzero(is_tied) <= cells.size else None

    def wide_rows(self, block: Any) -> np.ndarray:
        return np.ascontiguousarray(self.asarray(block), np.float64)

    def flat(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(-1)

    def scatter(
        self, size: int, positions: np.ndarray, values: np.ndarray, otherwise: int = 0
    ) -> np.ndarray:
        return self.put(self.full(size, otherwise, values.dtype), positions, values)  # type: ignore[arg-type]

    def order_keys(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        scores = _by_rows(scores)
        if scores.dtype.kind != "f" or scores.itemsize == 2:
            return super().order_keys(scores)
        # Adding 0 turns −0 into 0. The rest of a negative number's bits are then inverted.
        scores = np.add(scores, 0, order="C")
        bits = scores.view(f"i{scores.itemsize}")
        is_nan, negative = scores != scores, bits >> (8 * scores.itemsize - 1)
        negative &= (1 << (8 * scores.itemsize - 1)) - 1
        bits ^= negative
        return bits, is_nan

    def cast(self, array: np.ndarray, dtype: str) -> np.ndarray:
        return array.astype(dtype, copy=False)

    def search(self, ascending: np.ndarray, values: np.ndarray, side: Any = "left") -> np.ndarray:
        return ascending.searchsorted(values, side)

    def order_segments(self, keys: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        falls = np.flatnonzero(keys[1:] < keys[:-1]) + 1
        if falls.size < bounds.size and np.isin(falls, bounds).all():  # as most runs come
            return np.arange(keys.size)
        return super().order_segments(keys, bounds)

    def matmul(
        self, left: np.ndarray, right: np.ndarray, out: np.ndarray | None = None
    ) -> np.ndarray:
        stop_if_cancelled()
        return np.matmul(left, right, out=out)

    def squared_lengths(self, vectors: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", vectors, vectors)

    def nth_lowest(self, keys: np.ndarray, number: int) -> np.ndarray:
        keys = keys.copy(order="C")
        keys.partition(number - 1, axis=1)
        return keys[:, number - 1].copy()

    def top_k(
        self, scores: np.ndarray, k: int, lower_is_better: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        if lower_is_better or scores.dtype.kind != "f" or scores.itemsize == 2:
            return super().top_k(scores, k, lower_is_better)
        # numpy puts NaN above every number.
        columns = np.argpartition(scores, -k, axis=1)[:, -k:]
        order = np.argsort(np.take_along_axis(scores, columns, axis=1), axis=1)[:, ::-1]
        columns = np.take_along_axis(columns, order, axis=1)
        return np.take_along_axis(scores, columns, axis=1), columns

    def lowest_columns(self, keys: np.ndarray, count: int) -> np.ndarray:
        return np.argpartition(keys, count - 1, axis=1)[:, :count]

    def sort_rows(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if keys.itemsize != 4:
            return super().sort_rows(np.ascontiguousarray(keys))
        # numpy vectorises only its unstable sort. With its position appended, no key is tied.
        packed = np.left_shift(keys, 32, dtype=np.int64, order="C")
        packed |= np.arange(keys.shape[1])
        packed.sort(axis=1)
        return packed.view(np.int32)[:, _UPPER_HALF::2], packed & 0xFFFF_FFFF


def _by_rows(scores: np.ndarray) -> np.ndarray:
    """The scores, copied if they lie by columns. numpy's own copy would miss the cache."""
    if scores.ndim != 2 or not lies_by_columns(scores):
        return scores
    copy = np.empty(scores.shape, scores.dtype)
    for start in range(0, scores.shape[1], _COLUMNS_A_COPY):
        columns = slice(start, start + _COLUMNS_A_COPY)
        copy[:, columns] = scores[:, columns]
    return copy


HOST = NumpyBackend()
