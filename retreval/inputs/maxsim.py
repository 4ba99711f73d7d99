"""MaxSim, or late interaction: the sum over a query's tokens of the best product with an item's.

The tokens of a few queries and a few items make a *tile* of products, which is reduced to scores
while it is in the cache. How a product rounds depends on its tile's shape. So the tiles lie on a
grid that the tokens alone decide, and equal sets are scored only once.
"""

from __future__ import annotations

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..backends import HOST, Array, home_backend
from ..backends.arrays import as_numbers, device_of, to_numpy, type_name
from ..backends.budget import one_blas_thread, run_steps
from ..backends.csr import Segments, bounds_of
from ..errors import Hint, InputError, first_true
from ..ranking.blocks import MatrixBlock
from .ids import Ids, split_ids
from .repeats import best_of_segments, spans_within
from .scores import BlockReader, ReadPlan
from .vectors import Vectors

_NARROW_TYPES = {"bool", "int8", "uint8", "int16", "uint16", "bfloat16", "float16", "float32"}
# How many values are checked at once: the CPU's cache holds the first, and a GPU is kept busy.
_HOST_PIECE_VALUES, _GPU_PIECE_VALUES = 2**17, 2**24
_SAMPLED_SETS = 16
_ODD_MULTIPLIER = 0x2545_F491_4F6C_DD1D

# A tile's query tokens and item tokens. The first fits a CPU's cache, and the second fills a GPU.
_SMALL_TILE, _LARGE_TILE = (576, 1152), (2048, 16384)
# Up to this many multiplications, float64 costs nothing that anybody would notice.
_SMALL_PRODUCT = 2**26
_STEPS_A_THREAD = 4
# An item fills at least this many of a tile's tokens, so that a tile has few maxima to sum.
_LEAST_ITEM_TOKENS = 8
# A maximum, joined with the others and widened; and a score, with its offset and its copies.
_BYTES_PER_MAXIMUM, _BYTES_PER_SCORE = 16, 40


class TokenSets(ABC):
    """One side of MaxSim: for each query or each item, a *set* of token vectors."""

    ids: Ids
    sizes: np.ndarray  # (sets,): how many tokens each has, without padding
    dimensions: int
    number_types: set[str]  # of the arrays as they were given
    peak: float  # the greatest magnitude of a value
    keys: np.ndarray  # (sets,) int64. Sets of the same tokens have one key, and few others do

    def __init__(self, argument: str, given: Any, sample: Array) -> None:
        self.argument = argument
        self._given = given  # for each set, a (rows, dimensions) array
        self.sample = sample  # an array that lives where the tokens do
        self._home = home_backend(sample)

    def __len__(self) -> int:
        return self.sizes.size

    @property
    def is_narrow(self) -> bool:
        """Whether float32 holds every value."""
        return self.number_types <= _NARROW_TYPES

    @abstractmethod
    def gather(self, sets: np.ndarray) -> Array:
        """The tokens of these sets, end to end, where they live; (tokens, dimensions)."""

    @abstractmethod
    def measure(self) -> None:
        """Read all tokens, for one wait, to set `peak` and `keys`. Refuses values not finite."""

    def sampled_values(self) -> Array:
        """The first value of each token of a few sets, padding included; flat."""
        sampled = range(0, len(self), math.ceil(len(self) / _SAMPLED_SETS))
        return self._home.xp.concat([self._home.asarray(self._given[at][:, 0]) for at in sampled])

    def digests(self, sets: np.ndarray) -> Iterator[bytes]:
        """Yield a hash of each of these sets, whatever its number type and its tokens' order."""
        for start, stop in self._pieces(self.sizes[sets]):
            chosen = sets[start:stop]
            tokens = HOST.wide_rows(self.gather(chosen)) + 0.0  # adding 0 turns −0 into 0
            for one_set in np.split(tokens, np.cumsum(self.sizes[chosen])[:-1]):
                yield hashlib.sha256(b"".join(sorted(map(bytes, one_set)))).digest()

    def _pieces(self, sizes: np.ndarray) -> list[tuple[int, int]]:
        values = _GPU_PIECE_VALUES if self._home.on_gpu else _HOST_PIECE_VALUES
        return spans_within(sizes, values // self.dimensions)

    def _survey(self, pieces: Iterator[Array]) -> tuple[np.ndarray, np.ndarray]:
        """Each token's greatest magnitude, and a number that only its own values decide."""
        backend, xp = self._home, self._home.xp
        peaks, marks = [], []
        with backend.active(), np.errstate(all="ignore"):
            for piece in pieces:
                tokens = backend.asarray(piece)
                tokens = backend.cast(tokens, "float32" if self.is_narrow else "float64")
                peaks.append(xp.max(xp.abs(tokens), axis=1))
                marks.append(peaks[-1] + 0.7 * tokens[:, 0] + 0.2 * tokens[:, -1])
            all_peaks, all_marks = backend.download([xp.concat(peaks), xp.concat(marks)])
        return all_peaks, all_marks

    def _keep_survey(self, peaks: np.ndarray, marks: np.ndarray) -> None:
        """Check and sum up the survey of the real tokens."""
        bounds = bounds_of(self.sizes)
        if (token := first_true(~np.isfinite(peaks))) is not None:
            seen = "NaN" if np.isnan(peaks[token]) else "an infinite value"
            raise InputError(
                f"{self.argument}[{bounds.searchsorted(token, 'right') - 1}] holds {seen}. "
                "Embeddings must be finite, and padding must be 0: check the model's output."
            )
        self.peak = float(peaks.max())
        bits = marks.view(np.int64)
        bits = (bits ^ (bits >> 29)) * _ODD_MULTIPLIER
        self.keys = np.add.reduceat(bits ^ (bits >> 32), bounds[:-1])

    def _refuse_empty_sets(self, seen: str) -> None:
        if (empty := first_true(self.sizes == 0)) is not None:
            raise InputError(
                f"{self.argument}[{empty}] {seen}, so it has no MaxSim score. Remove it, or give "
                "it a token."
            )


class _Listed(TokenSets):
    """A (tokens, dimensions) array for each set. Every row is a token."""

    def __init__(self, argument: str, given: Sequence[Any]) -> None:
        if not len(given):
            raise InputError(f"{argument} is empty. It must list (tokens, dimensions) arrays.")
        arrays = [_viewed(f"{argument}[{at}]", array) for at, array in enumerate(given)]
        super().__init__(argument, arrays, arrays[0])
        self.sizes = np.array([array.shape[0] if array.ndim else 1 for array in arrays], np.int64)
        self._refuse_empty_sets("has no tokens")
        for at, array in enumerate(arrays):
            if array.ndim != 2 or not array.shape[1]:
                raise InputError(
                    f"{argument}[{at}] has shape {tuple(array.shape)}, but MaxSim takes a (tokens, "
                    f"dimensions) array for each of the {argument}."
                )
            if array.shape[1] != arrays[0].shape[1]:
                raise InputError(
                    f"{argument}[0] has {arrays[0].shape[1]:,} dimensions and {argument}[{at}] "
                    f"has {array.shape[1]:,}, but all tokens must have as many."
                )
        self.dimensions = int(arrays[0].shape[1])
        self.number_types = set(map(type_name, arrays))

    def gather(self, sets: np.ndarray) -> Array:
        return self._home.xp.concat([self._home.asarray(self._given[at]) for at in sets.tolist()])

    def measure(self) -> None:
        pieces = (self.gather(np.arange(*span)) for span in self._pieces(self.sizes))
        self._keep_survey(*self._survey(pieces))


class _Padded(TokenSets):
    """One (sets, tokens, dimensions) array. A row of zeros, wherever it stands, is padding."""

    def __init__(self, argument: str, values: Array) -> None:
        shape = tuple(values.shape)
        if len(shape) != 3 or 0 in shape:
            fix = (
                f" With one vector each, pass {argument}[:, None]. For a single set, [{argument}]."
            )
            raise InputError(
                f"{argument} has shape {shape}, but MaxSim takes (count, tokens, dimensions), "
                "padded with zeros",
                Hint(", or a list of (tokens, dimensions) arrays.", "."),
                Hint(fix if len(shape) == 2 else "", ""),
            )
        super().__init__(argument, values, values)
        self.dimensions = shape[2]
        self.number_types = {type_name(values)}

    def gather(self, sets: np.ndarray) -> Array:
        sizes = self.sizes[sets]
        tokens = Segments(HOST, bounds_of(sizes)).counting_from(self._starts[sets])
        cells = self._home.asarray(np.stack([sets.repeat(sizes), self._places[tokens]]))
        return self._given[cells[0], cells[1]]

    def measure(self) -> None:
        count, width, _ = self._given.shape
        pieces = (
            self._given[start:stop].reshape(-1, self.dimensions)
            for start, stop in self._pieces(np.full(count, width))
        )
        peaks, marks = self._survey(pieces)
        is_token = (peaks != 0).reshape(count, width)
        self.sizes = is_token.sum(axis=1)
        self._refuse_empty_sets("holds only rows of zeros, which are padding")
        self._places = is_token.nonzero()[1].astype(np.int32)  # each token's row within its set
        self._starts = bounds_of(self.sizes)  # of each set in `_places`
        self._keep_survey(peaks[is_token.ravel()], marks[is_token.ravel()])


def _viewed(argument: str, values: Any) -> Array:
    """An array of numbers: numpy's, if that takes no copy, since the host multiplies with numpy."""
    array = as_numbers(argument, values)
    is_viewable = device_of(array) == "cpu" and type_name(array) != "bfloat16"
    return to_numpy(array) if is_viewable else array


def as_token_sets(argument: str, given: Any) -> TokenSets:
    """Check a list of (tokens, dimensions) arrays, or a padded array, of any library."""
    values, (ids, _) = split_ids(argument, given)
    holds_arrays = isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1
    sets: TokenSets
    if isinstance(values, list | tuple) or holds_arrays:
        sets = _Listed(argument, values)
    else:
        sets = _Padded(argument, _viewed(argument, values))
    sets.ids = ids
    sets.measure()
    return sets


class MaxSimVectors(Vectors):
    """A set of token vectors for each query and each item."""

    holds_rows = True
    sides: tuple[np.ndarray, np.ndarray]  # (count, 1): a number that only equal sets share

    def __init__(self, queries: Any, items: Any) -> None:
        self.one_set = items is None
        query_sets = as_token_sets("queries", queries)
        item_sets = query_sets if self.one_set else as_token_sets("items", items)
        if query_sets.dimensions != item_sets.dimensions:
            raise InputError(
                f"The tokens of queries have {query_sets.dimensions:,} dimensions and those of "
                f"items {item_sets.dimensions:,}, but both must have as many."
            )
        self.sets = (query_sets, item_sets)
        self.shape = (len(query_sets), len(item_sets))
        self.ids = (query_sets.ids, item_sets.ids)
        self._compare_sets()

    def sample(self) -> Array:
        # Tokens on the host get numpy's engine, whose threads share the tiles, in any library.
        elsewhere = (sets.sample for sets in self.sets if not HOST.reads(sets.sample))
        return next(elsewhere, np.zeros(1, np.float32))

    def explain_nan(self) -> None:
        self._measured_again()

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        # The caller may have overwritten the tokens, as a loop that reuses its buffers does.
        is_unchanged = np.array_equal(self._sampled_values(), self._sampled)
        vectors = self if is_unchanged else self._measured_again()
        grid = _Grid(vectors, axis, read_plan)
        # A strip is copied, to put its columns in order.
        row_bytes = 2 * np.dtype(vectors.score_type).itemsize * self.shape[1 - axis]
        return BlockReader(grid.read, row_bytes, in_threads=False, reserved=read_plan.memory // 2)

    def _compare_sets(self) -> None:
        """Work out what depends on the tokens' values, once they have been measured."""
        self.score_type = _score_type(*self.sets)
        numbers = _number_sets(self.sets[:1] if self.one_set else self.sets)
        self.sides = (numbers[0][:, None], numbers[-1][:, None])
        self._sampled = self._sampled_values()

    def _sampled_values(self) -> np.ndarray:
        backend = home_backend(self.sample())
        with backend.active():
            samples = [backend.asarray(sets.sampled_values()) for sets in self.sets]
            return np.concatenate(backend.download(samples))

    def _measured_again(self) -> MaxSimVectors:
        vectors = copy(self)
        vectors.sets = (copy(self.sets[0]), copy(self.sets[1]))
        for sets in vectors.sets:
            sets.measure()
        vectors._compare_sets()
        return vectors


def _score_type(queries: TokenSets, items: TokenSets) -> str:
    """float32 if it holds every sum, and holds those of whole numbers exactly."""
    greatest = queries.peak * items.peak * queries.dimensions * int(queries.sizes.max())
    if greatest > 1e308:
        raise InputError(
            f"The embeddings hold values of up to {max(queries.peak, items.peak):g}, so their "
            "products are beyond the range of float64, 1e308. Scale them down."
        )
    has_floats = any("float" in name for name in queries.number_types | items.number_types)
    fits = 1e-20 < greatest < (1e38 if has_floats else 2**24)
    return "float32" if fits and queries.is_narrow and items.is_narrow else "float64"


def _number_sets(sides: tuple[TokenSets, ...]) -> list[np.ndarray]:
    """For each side, a number for each set, which it shares with the sets of the same tokens."""
    keys = np.concatenate([sets.keys for sets in sides])
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    starts = [len(sides[0])] if len(sides) > 1 else []
    numbers = np.split(np.arange(keys.size), starts)
    number_of: dict[bytes, int] = {}
    for side, is_alike in enumerate(np.split(counts[groups] > 1, starts)):
        alike = np.flatnonzero(is_alike)
        for at, digest in zip(alike.tolist(), sides[side].digests(alike), strict=True):
            numbers[side][at] = number_of.setdefault(digest, numbers[side][at])
    return numbers


class _Line(NamedTuple):
    """One side of the grid: its sets in the order in which they are multiplied, cut into tiles."""

    sets: np.ndarray  # (distinct,): their numbers in the `TokenSets`
    spans: list[tuple[int, int]]  # each tile's range of `sets`
    places: np.ndarray  # (selected,): where each query or item stands in `sets`


class _Group(NamedTuple):
    """One side of a tile."""

    span: slice  # of its `_Line`
    sizes: np.ndarray  # (sets,): how many tokens each has
    tokens: Array  # (tokens, dimensions), ready to multiply
    ends: Array  # (sets,): where each one's tokens end, beside them


class _Grid:
    """Reads whole rows along `axis`, tile by tile."""

    def __init__(self, vectors: MaxSimVectors, axis: int, read_plan: ReadPlan) -> None:
        engine, memory = read_plan.engine, read_plan.memory
        self._vectors, self._axis = vectors, axis
        self._backend = HOST if engine.backend.has_cheap_reads else engine.backend
        dimensions = vectors.sets[0].dimensions
        work = dimensions * math.prod(int(sets.sizes.sum()) for sets in vectors.sets)
        self._product_type = "float64" if work <= _SMALL_PRODUCT else vectors.score_type
        value_bytes = np.dtype(self._product_type).itemsize

        is_roomy = 8 * value_bytes * math.prod(_LARGE_TILE) <= memory
        self._tile = _LARGE_TILE if self._backend.on_gpu and is_roomy else _SMALL_TILE
        self._strip_line, self._row_line = self._line(axis), self._line(1 - axis)
        self._strip_starts = np.array([start for start, _ in self._strip_line.spans])

        lines = (self._strip_line, self._row_line)
        most_sets = [max(stop - start for start, stop in line.spans) for line in lines]
        tile_bytes = value_bytes * (math.prod(self._tile) + 3 * sum(self._tile) * dimensions)
        tile_bytes += _BYTES_PER_MAXIMUM * most_sets[1 - axis] * self._tile[0]
        tile_bytes += _BYTES_PER_SCORE * math.prod(most_sets)
        # Only the caller's thread may download tokens.
        most_threads = memory // 3 // tile_bytes if self._backend.reads(vectors.sample()) else 1
        self._threads = max(1, min(engine.threads, most_threads))
        self._held_tokens = memory // 8 // (value_bytes * dimensions)
        # BLAS splits a product among its threads, which may round it differently. An engine of
        # another library has no threads of its own to take their place.
        self._limits_blas = engine.backend.xp is HOST.xp

    def read(self, start: int, stop: int) -> MatrixBlock:
        """The scores of a range of queries. The tiles at its ends are multiplied whole."""
        backend, xp, line = self._backend, self._backend.xp, self._strip_line
        first, last = self._strip_starts.searchsorted([start, stop - 1], "right") - 1
        spans = line.spans[first : last + 1]
        # Each tile's wanted rows stand together, in the order of the queries.
        rows = [np.arange(max(low, start), min(high, stop)) for low, high in spans]
        scores = xp.empty(
            (stop - start, self._row_line.sets.size),
            dtype=getattr(xp, self._vectors.score_type),
            device=backend.device,
        )
        sizes = self._vectors.sets[self._axis].sizes
        tokens = np.array([sizes[line.sets[low:high]].sum() for low, high in spans])
        with one_blas_thread() if self._limits_blas else nullcontext():
            for low, high in spans_within(tokens, self._held_tokens):
                held = [
                    _Held(
                        group=self._group(self._axis, line, span),
                        wanted=backend.asarray(line.places[queries] - span[0]),
                        rows=slice(int(queries[0]) - start, int(queries[-1]) + 1 - start),
                    )
                    for span, queries in zip(spans[low:high], rows[low:high], strict=True)
                ]
                self._sweep(held, scores)
                del held  # freed before the next are gathered
        return MatrixBlock(xp.take(scores, backend.asarray(self._row_line.places), axis=1))

    def _line(self, side: int) -> _Line:
        """The sets of a side, with those of one size next to each other, to be reduced at once."""
        vectors, picked = self._vectors, self._vectors.picks[side]
        sets = np.arange(vectors.shape[side]) if picked is None else picked
        sizes = vectors.sets[side].sizes[sets]
        room = np.maximum(sizes, _LEAST_ITEM_TOKENS) if side else sizes
        if side == self._axis:
            # Strips are ranges of queries, so these move only within their tile.
            spans = spans_within(room, self._tile[side])
            tiles = np.arange(len(spans)).repeat([stop - start for start, stop in spans])
            order = np.lexsort((sizes, tiles))
            return _Line(sets[order], spans, np.argsort(order))
        numbers = vectors.sides[side][sets, 0]
        _, distinct, copies = np.unique(numbers, return_index=True, return_inverse=True)
        by_size = np.argsort(sizes[distinct], kind="stable")
        order = distinct[by_size]
        spans = spans_within(room[order], self._tile[side])
        return _Line(sets[order], spans, np.argsort(by_size)[copies])

    def _group(self, side: int, line: _Line, span: tuple[int, int]) -> _Group:
        backend, token_sets = self._backend, self._vectors.sets[side]
        sets = line.sets[slice(*span)]
        sizes = token_sets.sizes[sets]
        tokens = backend.cast(backend.asarray(token_sets.gather(sets)), self._product_type)
        return _Group(slice(*span), sizes, tokens, backend.asarray(bounds_of(sizes)[1:]))

    def _sweep(self, held: list[_Held], scores: Array) -> None:
        """Fill the rows of these groups, against all of the other side."""
        spans = self._row_line.spans
        shares = 1
        if self._threads > 1:
            shares = min(len(held), math.ceil(_STEPS_A_THREAD * self._threads / len(spans)))
        steps = [
            partial(self._step, span, held[share::shares], scores)
            for span in spans
            for share in range(shares)
        ]
        run_steps(steps, min(self._threads, len(steps)))

    def _step(self, span: tuple[int, int], held: list[_Held], scores: Array) -> None:
        backend, others = self._backend, self._group(1 - self._axis, self._row_line, span)
        for group, wanted, rows in held:
            if self._axis:
                tile = self._scores(queries=others, items=group)
            else:
                tile = self._scores(queries=group, items=others).T
            tile = backend.xp.take(tile, wanted, axis=0)
            scores[rows, others.span] = backend.cast(tile, self._vectors.score_type)

    def _scores(self, queries: _Group, items: _Group) -> Array:
        """The scores of one tile, summed in float64; (items, queries)."""
        backend, xp = self._backend, self._backend.xp
        parts = [self._maxima(part, items) for part in _parts(queries.tokens, self._tile[0])]
        maxima = parts[0] if len(parts) == 1 else xp.concat(parts, axis=1)
        count, width = maxima.shape
        if width == queries.sizes.size:  # one token a query, as for a text against frames
            return maxima
        maxima = backend.cast(maxima, "float64")
        ends = backend.flat(backend.arange(count)[:, None] * width + queries.ends)
        offsets = xp.concat([backend.constant(0, "int64"), ends])
        return xp.reshape(backend.segment_sum(backend.flat(maxima), offsets), (count, -1))

    def _maxima(self, query_tokens: Array, items: _Group) -> Array:
        """Each item's best product with each of these tokens; (items, tokens)."""
        backend, xp = self._backend, self._backend.xp
        if items.sizes.size > 1:
            products = backend.matmul(items.tokens, query_tokens.T)
            return best_of_segments(backend, products, items.sizes)
        maxima = (
            xp.max(backend.matmul(part, query_tokens.T), axis=0, keepdims=True)
            for part in _parts(items.tokens, self._tile[1])
        )
        return reduce(xp.maximum, maxima)


class _Held(NamedTuple):
    """A group of a strip's queries."""

    group: _Group
    wanted: Array  # which of its sets are in the strip, in the strip's order
    rows: slice  # where those stand in the strip


def _parts(tokens: Array, limit: int) -> list[Array]:
    """Views of at most `limit` tokens. Only a set that is larger than a tile has several."""
    count = tokens.shape[0]
    return [tokens[start : min(start + limit, count), :] for start in range(0, count, limit)]
