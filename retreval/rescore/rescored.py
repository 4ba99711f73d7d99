"""Scores that are a formula of a source's rows, and of what one pass over the source found."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import type_name
from ..backends.budget import cut_evenly
from ..errors import InputError
from ..evaluation.loop import map_blocks
from ..inputs.align import as_scores
from ..inputs.scores import BlockReader, ReadPlan, Scores
from ..metrics.registry import spell_number
from ..ranking.blocks import Block, HeldBlock
from ..ranking.engine import Engine

Value = TypeVar("Value")
Chosen = slice | np.ndarray

# The result, and on a GPU, which takes a block at once, the temporaries too.
_BYTES_PER_CELL, _BYTES_PER_GPU_CELL = 8, 48


class Formula(NamedTuple):
    """How the rows of a source become the rows of re-scored scores."""

    source: Scores
    # Of some of the source's rows, as float64 that it must not write to, and which those are.
    apply: Callable[[Array, Chosen], Array]
    bytes_per_query: int = 0  # beyond a few arrays of a row's size
    has_kernel: bool = (
        False  # with `Backend.kernels`, it takes a block of any float type as it lies
    )
    takes_blocks: bool = False  # a call has a high fixed cost, so a block is not cut into pieces
    reserved: int = 0  # the bytes that it holds, or takes for any number of rows


class Rescored(Scores):
    """Scores that a formula makes of a source's, block by block. A subclass gives `_formula`."""

    is_similarity = True
    holds_rows = True

    def __init__(self, source: Scores, name: str, **parameters: float) -> None:
        self._source = source
        self.shape, self.ids, self.one_set = source.shape, source.ids, source.one_set
        listed = ",".join(f"{key}={spell_number(value)}" for key, value in parameters.items())
        self.rescoring = f"{name}({listed})"
        # Shared with the selections made from this.
        self._latest: list[tuple[Engine, dict[Hashable, Any]]] = []

    @abstractmethod
    def _formula(self, axis: int, read_plan: ReadPlan, items: Chosen) -> Formula:
        """For the queries along `axis`, and those of the source's items."""

    @property
    def plain(self) -> Scores:
        return self._source

    def sample(self) -> Array:
        return self._source.sample()

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        engine, backend, length = read_plan.engine, read_plan.engine.backend, self.shape[1 - axis]
        whole_rows = ReadPlan(engine, read_plan.memory)
        formula = self._formula(axis, whole_rows, self.pick(1 - axis, 0, length))
        source = formula.source.select(*self.picks)
        memory = max(read_plan.memory - formula.reserved, read_plan.memory // 4)
        inner = source.reader(axis, ReadPlan(engine, memory))

        def rescore(values: Array, first: int) -> Array:
            count = values.shape[0]
            if formula.takes_blocks:
                return formula.apply(
                    backend.wide_rows(values), self.pick(axis, first, first + count)
                )
            rescored: Array = None
            for start, stop, rows in pieces_of(backend, values, formula.has_kernel):
                piece = formula.apply(rows, self.pick(axis, first + start, first + stop))
                if stop - start == count:
                    return piece
                if rescored is None:
                    rescored = backend.xp.empty(
                        values.shape, dtype=piece.dtype, device=backend.device
                    )
                rescored[start:stop, :] = piece
            return rescored

        return inner._replace(
            read=lambda start, stop: _Deferred(_held(inner.read(start, stop)), start, rescore),
            bytes_per_ranked_query=_formula_bytes(backend, length) + formula.bytes_per_query,
            reserved=inner.reserved + formula.reserved,
        )

    def __repr__(self) -> str:
        return f"<{self.rescoring} of scores of shape {self.shape}>"

    def _once_a_call(self, read_plan: ReadPlan, key: Hashable, find: Callable[[], Value]) -> Value:
        """What `find` returns, kept for as long as the engine is the same.

        Each call has its own engine. Between calls, the caller may have changed the scores.
        """
        latest = self._latest[:]
        if not latest or latest[0][0] is not read_plan.engine:
            self._latest[:] = latest = [(read_plan.engine, {})]
        known = latest[0][1]
        if key not in known:
            known[key] = find()
        return known[key]


@dataclass(eq=False)
class _Deferred(HeldBlock):
    """Re-scored by the thread that ranks it."""

    block: HeldBlock
    first: int
    rescore: Callable[[Array, int], Array]

    @cached_property
    def values(self) -> Array:
        return self.rescore(self.block.values, self.first)

    @property
    def lengths(self) -> int:
        return self.block.lengths

    def part(self, start: int, stop: int) -> Block:
        return replace(self, block=_held(self.block.part(start, stop)), first=self.first + start)


def _held(block: Block) -> HeldBlock:
    assert isinstance(block, HeldBlock)
    return block


def _formula_bytes(backend: Backend, length: int) -> int:
    """What a formula takes for one row: its result, and its temporaries unless pieces are small."""
    return length * (_BYTES_PER_CELL if backend.has_cheap_reads else _BYTES_PER_GPU_CELL)


def pieces_of(
    backend: Backend, values: Array, has_kernel: bool
) -> Iterator[tuple[int, int, Array]]:
    """A block as a formula takes it: ranges of its rows, and their values."""
    count, length = values.shape
    if has_kernel and backend.kernels is not None and type_name(values) in ("float32", "float64"):
        yield 0, count, backend.asarray(values)
        return
    for start, stop in cut_evenly(count, length, backend.piece_cells):
        yield start, stop, backend.wide_rows(values[start:stop, :])


def sweep(
    source: Scores, axis: int, read_plan: ReadPlan, work: Callable[[HeldBlock, int], Value]
) -> list[Value]:
    """`work` of each block of whole rows and its first query, in order, with a formula's memory."""
    row_bytes = _formula_bytes(read_plan.engine.backend, source.shape[1 - axis])
    return map_blocks(source, axis, read_plan, work, row_bytes)


def whole_scores(function: str, scores: Any) -> Scores:
    """`scores` as a source of every pair's score, for the re-scoring `function` of that name."""
    if not isinstance(source := as_scores(scores), Scores):
        raise InputError(
            f"{function} needs every query's score for every item, but a run lists only those "
            "that it retrieved. Re-score the matrix or the embeddings."
        )
    if source.rescoring is not None:
        raise InputError(
            f"The scores are re-scored already, by {source.rescoring}, and so may differ between "
            f"the two directions that {function} reads. Pass the model's own."
        )
    return source


def check_number(name: str, value: Any, holds: Callable[[float], bool], wanted: str) -> float:
    """`value` as a float for which `holds`. A temperature is often a tensor of one value."""
    number = value.item() if math.prod(getattr(value, "shape", (0,))) == 1 else value
    if isinstance(number, bool) or not isinstance(number, Real) or not holds(float(number)):
        raise InputError(f"{name} is {value!r}, but must be a number {wanted}.")
    return float(number)
