"""Dense vectors: their checks, the number type of their products, and how those are read."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..backends import HOST, Array, Backend, home_backend
from ..backends.arrays import device_of, is_float, type_name
from ..backends.budget import MEGABYTE, cut_evenly
from ..choices import Similarity
from ..errors import InputError, first_true, option
from ..ranking.blocks import Block, MatrixBlock
from ..ranking.contract import Probes
from .product import Product, lengths_of
from .scores import BlockReader, ReadPlan, Row, SharedWork
from .shared_product import plan_shared_work
from .tiled_product import choose_work, tile_reader
from .vectors import Vectors

_ARGUMENTS = ("queries", "items")
# The types whose every value float32 holds.
_NARROW_TYPES = {"bool", "int8", "uint8", "int16", "uint16", "float16", "bfloat16", "float32"}
# Between these lengths, no square or product of squares overflows or loses digits.
_SAFE_LENGTHS = {"float32": (1e-12, 1e17), "float64": (1e-70, 1e70)}
# Up to these, every whole number is held exactly.
_WHOLE_NUMBERS = {"float32": 2.0**24, "float64": 2.0**53}
# The most values that are checked at once. The host's limit keeps them in its cache.
_CHECKED_VALUES, _CHECKED_PIECES = 64 * MEGABYTE, 16
# A product of up to this many terms takes a few milliseconds even in float64.
_SMALL_PRODUCT = 2**28
_CACHED_FACTOR_BYTES = 2 * MEGABYTE
_REMEASURED_SAMPLE, _BLUR_SAMPLE = 64, 8192


class Lengths(NamedTuple):
    """Of one side's vectors."""

    shortest: float
    longest: float


class DenseVectors(Vectors):
    """One dense vector for each query and each item."""

    sides: tuple[Array, Array]
    similarity: Similarity

    def __init__(self, queries: Any, items: Any, similarity: Similarity) -> None:
        self.similarity = similarity
        self.hold(queries, items)
        self._lengths = self._measure()

    def comparable(self, vectors: Array) -> Array:
        is_code = self.similarity == "hamming" and type_name(vectors) != "bool"
        return vectors > 0 if is_code else vectors

    def explain_nan(self) -> None:
        self._measure()

    def as_points(self) -> list[np.ndarray]:
        self._lengths = self._measure()
        product = self._product(HOST)
        points = product.factors if self.similarity == "cosine" else product.plain
        return [points(side, slice(None)) for side in range(1 if self.one_set else 2)]

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        product = self._product(read_plan.engine.backend)
        work = choose_work(product, axis, read_plan)
        product = self._widened(product, read_plan.memory, in_tiles=work is not None)
        if work is not None:
            return tile_reader(product, axis, read_plan, work)
        is_small = self._is_small and product.backend.has_cheap_reads
        return _whole_rows(product, axis, read_plan.memory, in_float64=is_small)

    def row_reader(self, axis: int, read_plan: ReadPlan) -> Callable[[int], Row]:
        product = self._product(read_plan.engine.backend)
        product = self._widened(product, read_plan.memory, in_tiles=True)
        reader = _whole_rows(product, axis, read_plan.memory, in_float64=True)

        def read(query: int) -> Row:
            block = reader.read(query, query + 1)
            assert isinstance(block, MatrixBlock)
            scores = np.array(product.backend.to_numpy(block.values)[0])
            return Row(scores, None, self.ids[1 - axis].names)

        return read

    def tiled_product(self, read_plan: ReadPlan) -> Product | None:
        if self._is_small:  # whole rows then have the exact scores
            return None
        product = self._product(read_plan.engine.backend)
        return self._widened(product, read_plan.memory, in_tiles=False)

    def shared_work(self, probes: Mapping[int, Probes], read_plan: ReadPlan) -> SharedWork | None:
        rows, columns = self.picks
        is_symmetric = self.one_set and (rows is columns or np.array_equal(rows, columns))  # type: ignore[arg-type]
        # A GPU multiplies so quickly that sharing would save less than its bookkeeping costs.
        if not read_plan.engine.backend.has_cheap_reads or not (is_symmetric or len(probes) == 2):
            return None
        product = self._product(read_plan.engine.backend)
        product = self._widened(product, read_plan.memory, in_tiles=True)
        return plan_shared_work(product, probes, read_plan, is_symmetric)

    @property
    def _is_small(self) -> bool:
        return math.prod(self.shape) * self.dimensions <= _SMALL_PRODUCT

    def _widened(self, product: Product, memory: int, in_tiles: bool) -> Product:
        """In float64, if float32 would blur the Euclidean distances."""
        if self.similarity != "euclidean" or product.is_exact or product.number_type == "float64":
            return product
        # Tiles are ranked exactly in either type, and a blur only slows them, so a sample will do.
        most_items = _BLUR_SAMPLE if in_tiles else self.shape[1]
        is_small = self._is_small and product.backend.has_cheap_reads
        if is_small or product.blurs_neighbours(memory / 2, most_items):
            return replace(product, number_type="float64")
        return product

    def _product(self, backend: Backend) -> Product:
        """The product on that backend, in the narrowest type that holds its sums."""
        if backend.has_cheap_reads and self._has_grown():
            self._lengths = self._measure()
        vectors = copy(self)
        queries = backend.reachable(self.sides[0])
        vectors.sides = (queries, queries if self.one_set else backend.reachable(self.sides[1]))
        longest = (self._lengths[0].longest, self._lengths[1].longest)
        greatest = self._greatest_score(*longest)
        has_floats = any(map(is_float, self.sides))
        is_whole = self.similarity == "hamming" or (self.similarity != "cosine" and not has_floats)
        if is_whole:
            is_narrow = greatest < _WHOLE_NUMBERS["float32"]
        else:
            is_narrow = (
                greatest < 1e38 and {type_name(side) for side in self.sides} <= _NARROW_TYPES
            )
        number_type = "float32" if is_narrow else "float64"
        least, most = _SAFE_LENGTHS[number_type]
        is_safe = all(least < side.shortest and side.longest < most for side in self._lengths)
        return Product(
            vectors,
            backend,
            self.similarity,
            number_type,
            longest,
            is_exact=is_whole and greatest < _WHOLE_NUMBERS[number_type],
            is_extreme=self.similarity == "cosine" and not is_safe,
        )

    def _greatest_score(self, query_length: float, item_length: float) -> float:
        """A bound on every sum within the product, with room for the lengths' own rounding."""
        if self.similarity == "cosine":
            return 1.0
        if self.similarity == "dot":
            return 1.001 * query_length * item_length
        reach = query_length + item_length
        if any(map(is_float, self.sides)) and self.similarity == "euclidean":
            reach += 4 * item_length  # both are measured from a centre
        return 1.001 * reach * reach

    def _has_grown(self) -> bool:
        """Whether the caller has lengthened the vectors in place, as training does, by a sample."""
        if self.similarity not in ("dot", "euclidean"):
            return False
        for vectors, lengths in zip(self.sides, self._lengths, strict=True):
            sample = HOST.wide_rows(vectors[:: max(1, len(vectors) // _REMEASURED_SAMPLE)])
            if not np.hypot.reduce(sample, axis=1, initial=0).max() <= 1.001 * lengths.longest:
                return True
        return False

    def _measure(self) -> tuple[Lengths, Lengths]:
        """Each side's lengths, for one wait. Refuses vectors that have no similarity."""
        backend = home_backend(self.sample())
        sides = self.sides[:1] if self.one_set else self.sides
        survey = _survey_codes if self.similarity == "hamming" else _survey_lengths
        with backend.active(), np.errstate(all="ignore"):
            surveys = backend.download([survey(backend, vectors) for vectors in sides])
            measured = []
            for argument, vectors, surveyed in zip(_ARGUMENTS, sides, surveys, strict=False):
                if self.similarity == "hamming":
                    measured.append(_checked_codes(argument, vectors, surveyed))
                else:
                    measured.append(_checked_lengths(argument, vectors, surveyed, self.similarity))
        queries, items = measured[0], measured[-1]
        if self._greatest_score(queries.longest, items.longest) > 1e308:
            raise InputError(
                f"The embeddings have lengths of up to {max(queries.longest, items.longest):g}, so "
                "their products are beyond the range of float64, 1e308. Scale them down."
            )
        return queries, items


def _whole_rows(product: Product, axis: int, memory: int, in_float64: bool) -> BlockReader:
    """Blocks that hold all scores of their queries. Equal items get the first one's score.

    With `in_float64`, float32 vectors get their exact scores too.
    """
    backend, xp, length = product.backend, product.backend.xp, product.vectors.shape[1 - axis]
    score_type, score_bytes = product.number_type, product.score_bytes
    if in_float64 and not product.is_exact:
        product = replace(product, number_type="float64")
    copies = None if product.is_exact else product.vectors.first_copies(1 - axis, backend)
    gallery = _Gallery(product, 1 - axis, memory, in_float64)
    buffer: np.ndarray | None = None

    def read(start: int, stop: int) -> Block:
        nonlocal buffer
        if not backend.reuses_memory and (buffer is None or len(buffer) < stop - start):
            buffer = None  # freed before the next is made
            buffer = np.empty((stop - start, length), product.number_type)
        out = None if buffer is None else buffer[: stop - start]
        scores = gallery.multiply(slice(start, stop), out)
        if product.similarity == "euclidean" and not product.is_exact:
            scores = _without_positives(backend, scores)
        scores = backend.cast(scores, score_type)
        if copies is None:
            return MatrixBlock(scores)
        if backend.reuses_memory:
            return MatrixBlock(xp.take(scores, backend.asarray(copies), axis=1))
        repeats = np.flatnonzero(copies != np.arange(length))
        scores[:, repeats] = scores[:, copies[repeats]]
        return MatrixBlock(scores)

    is_copied = (
        product.number_type != score_type
        or copies is not None
        or (backend.reuses_memory and (len(gallery.spans) > 1 or product.similarity == "euclidean"))
    )
    cell_bytes = product.score_bytes + (score_bytes if is_copied else 0)
    return BlockReader(
        read,
        bytes_per_query=3 * product.vector_bytes + cell_bytes * length,
        in_threads=False,
        reserved=min(product.vector_bytes * length, memory // 4),
    )


class _Gallery:
    """The items of whole rows: prepared once if they fit the memory, and else chunk by chunk."""

    def __init__(self, product: Product, side: int, memory: int, in_float64: bool) -> None:
        self._product, self._side = product, side
        length = product.vectors.shape[side]
        self.spans = [slice(*span) for span in cut_evenly(length, product.vector_bytes, memory / 4)]
        fits = len(self.spans) == 1
        if not fits and _is_read_in_place(product, side):
            self.spans = [slice(0, length)]  # so that no parts have to be joined
        elif not fits and product.backend.has_cheap_reads:
            # Every block prepares them again, which is quicker while they stay in the cache.
            limit = min(memory / 4, _CACHED_FACTOR_BYTES)
            self.spans = [slice(*span) for span in cut_evenly(length, product.vector_bytes, limit)]
        self._lengths: list[Array] | None = None  # for each span, if the scores are divided by them
        self._divides_last = in_float64 or _seems_whole(product, side)
        # Dividing a few queries' scores costs less than normalising all items for each block. It
        # also leaves the products of whole numbers unrounded, so that their equal cosines tie.
        if product.similarity == "cosine" and (not fits or self._divides_last):
            chunks = (product.plain(side, span) for span in self.spans)
            self._lengths = [lengths_of(product.backend, vectors) for vectors in chunks]
        elif fits:
            product.hold(side)

    def multiply(self, chosen: slice, out: np.ndarray | None) -> Array:
        """The scores of these queries against all items, in `out` if there is one."""
        product, backend, parts = self._product, self._product.backend, []
        prepare = product.factors if self._lengths is None else product.plain
        prepare_queries = prepare if self._divides_last else product.factors
        queries = prepare_queries(1 - self._side, chosen)
        for number, span in enumerate(self.spans):
            target = None if out is None else out[:, span]
            part = backend.matmul(queries, prepare(self._side, span).T, target)
            if self._lengths is not None:
                part /= self._lengths[number]
            parts.append(part)
        scores = out
        if scores is None:
            scores = parts[0] if len(parts) == 1 else backend.xp.concat(parts, axis=1)
        if self._lengths is not None and self._divides_last:
            scores /= lengths_of(backend, queries)[:, None]
        return scores


def _is_read_in_place(product: Product, side: int) -> bool:
    """Whether a side's vectors can be multiplied where they lie, with no copy."""
    backend, vectors = product.backend, product.vectors.rows(side, slice(0, 1))
    return (
        backend.reuses_memory
        and product.vectors.picks[side] is None
        and device_of(vectors) == backend.device_name
        and type_name(vectors) == product.number_type
        and product.similarity in ("cosine", "dot")
        and not product.is_extreme
    )


def _seems_whole(product: Product, side: int) -> bool:
    """Whether a side holds whole numbers, by its type or, where that is no wait, its first rows."""
    vectors = product.vectors.rows(side, slice(0, 8))
    if not is_float(vectors):
        return True
    return product.backend.has_cheap_reads and not (HOST.asarray(vectors) % 1).any()


def _without_positives(backend: Backend, scores: Array) -> Array:
    """Negated squared distances, of which rounding has left none above 0."""
    if isinstance(scores, np.ndarray):
        zeros = np.zeros(scores.shape[1], scores.dtype)  # numpy does not vectorise a scalar here
        return np.minimum(scores, zeros, out=scores)
    return backend.xp.minimum(scores, backend.constant(0.0, type_name(scores)))


def _pieces(backend: Backend, vectors: Array) -> list[Array]:
    """A matrix as views of a few rows each."""
    limit = min(_CHECKED_VALUES, _CHECKED_PIECES * backend.piece_cells)
    return [
        vectors[start:stop] for start, stop in cut_evenly(len(vectors), vectors.shape[1], limit)
    ]


def _float_type(vectors: Array) -> str:
    return "float32" if type_name(vectors) in _NARROW_TYPES else "float64"


def _survey_lengths(backend: Backend, vectors: Array) -> Array:
    """Each vector's length, unless its square overflows or vanishes."""
    parts = [
        lengths_of(backend, backend.cast(backend.asarray(piece), _float_type(vectors)))
        for piece in _pieces(backend, vectors)
    ]
    return parts[0] if len(parts) == 1 else backend.xp.concat(parts)


def _checked_lengths(
    argument: str, vectors: Array, lengths: np.ndarray, similarity: Similarity
) -> Lengths:
    """The extremes of the surveyed `lengths`. Those that cannot be trusted are measured again."""
    least, most = _SAFE_LENGTHS[_float_type(vectors)]
    doubtful = np.flatnonzero(~((least < lengths) & (lengths < most)))
    for start, stop in cut_evenly(doubtful.size, vectors.shape[1], MEGABYTE):
        rows = doubtful[start:stop]
        lengths[rows] = np.hypot.reduce(HOST.wide_rows(vectors[rows]), axis=1, initial=0)
    if (row := first_true(~np.isfinite(lengths))) is not None:
        raise _not_finite(argument, HOST.wide_rows(vectors[row]), row)
    if similarity == "cosine" and (row := first_true(lengths == 0)) is not None:
        raise InputError(
            f"{argument} holds a zero vector in row {row}, which has no cosine similarity. Remove "
            "it, or pass ",
            option("similarity", "dot"),
            ".",
        )
    return Lengths(float(lengths.min()), float(lengths.max()))


def _not_finite(argument: str, vector: np.ndarray, row: int) -> InputError:
    if np.isfinite(vector).all():
        return InputError(
            f"{argument} holds values near {abs(vector).max():g} in row {row}, whose length is "
            "beyond the range of float64. Scale them down."
        )
    seen = "NaN" if np.isnan(vector).any() else "an infinite value"
    return InputError(
        f"{argument} holds {seen} in row {row}. Embeddings must be finite: check the model's "
        "output."
    )


def _survey_codes(backend: Backend, vectors: Array) -> Array:
    """For each piece, whether it holds a 0, a −1, and anything but those and 1; flat."""
    xp, seen = backend.xp, []
    for piece in _pieces(backend, vectors):
        codes = backend.cast(backend.asarray(piece), _float_type(vectors))
        is_zero = codes == 0
        seen += [xp.any(is_zero), xp.any(codes == -1), xp.any(~is_zero & (xp.abs(codes) != 1))]
    return xp.stack(seen)


def _checked_codes(argument: str, vectors: Array, seen: np.ndarray) -> Lengths:
    """Refuse codes that are neither 0/1 nor ±1, from their survey."""
    by_piece = seen.reshape(-1, 3) > 0
    has_zero, has_negative, has_other = np.any(by_piece, axis=0).tolist()
    if not has_other and not (has_zero and has_negative):
        return Lengths(0.0, math.sqrt(vectors.shape[1]))
    values = np.array([-1.0, 1.0, 0.0])
    if (piece := first_true(by_piece[:, 2])) is not None:
        values = np.unique(HOST.asarray(_pieces(home_backend(vectors), vectors)[piece]))
    listed = ", ".join(f"{value:g}" for value in sorted(values.tolist(), key=abs, reverse=True)[:3])
    raise InputError(
        f'{argument} holds {listed}, but similarity="hamming" takes booleans, 0/1 or ±1, one bit a '
        f"column. Pass {argument} > 0, or packed=True for bytes of 8 bits."
    )
