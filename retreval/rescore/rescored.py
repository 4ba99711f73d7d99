"""Scores that are a formula of a source's rows, and of what one pass over the source found."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..backends import Array, Backend
from ..backends.arrays import type_name
from ..backends.budget import cut_evenly
from ..errors import InputError
from ..evaluation.loop import costs_of_scores, each_block, plan
from ..inputs.convert import as_scores
from ..inputs.scores import BlockReader, ReadPlan, Scores
from ..metrics.registry import spell_number
from ..ranking.blocks import Block, HeldBlock
from ..ranking.engine import Engine

Found = TypeVar("Found")
Chosen = slice | np.ndarray

# On the CPU a formula runs on this many cells at a time, so that its temporaries stay in the cache.
_CELLS_AT_ONCE = 2**16
# The result, and on a GPU, which takes a block at once, those temporaries.
_BYTES_PER_CELL, _BYTES_PER_GPU_CELL = 8, 48


class Formula(NamedTuple):
    source: Scores
    # Of some of the source's rows, as float64 that it must not write to, and which those are.
    apply: Callable[[Array, Chosen], Array]
    bytes_per_query: int = 0  # beyond a few arrays of a row's size
    is_compiled: bool = (
        False  # it takes numpy's rows in any type and layout, and has no temporaries
    )


class Rescored(Scores):
    is_similarity = True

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
        read_plan, backend = ReadPlan(read_plan.engine, read_plan.memory), read_plan.engine.backend
        length = self.shape[1 - axis]
        formula = self._formula(axis, read_plan, self.pick(1 - axis, 0, length))
        source = formula.source.select(*self.picks)
        inner, pieces = (
            source.reader(axis, read_plan),
            Pieces(source, backend, axis, formula.is_compiled),
        )

        def rescore(values: Array, first: int) -> Array:
            found: Array = None
            for start, stop, rows in pieces.of(values, first):
                piece = formula.apply(rows, self.pick(axis, first + start, first + stop))
                if stop - start == values.shape[0]:
                    return piece
                if found is None:
                    found = backend.xp.empty(values.shape, dtype=piece.dtype, device=backend.device)
                found[start:stop, :] = piece
            return found

        per_cell = _BYTES_PER_GPU_CELL if backend.on_gpu else _BYTES_PER_CELL
        ranked = per_cell * length + formula.bytes_per_query
        return inner._replace(
            read=lambda start, stop: _Deferred(held(inner.read(start, stop)), start, rescore),
            bytes_per_ranked_query=ranked,
        )

    def __repr__(self) -> str:
        return f"<{self.rescoring} of scores of shape {self.shape}>"

    def _once_a_call(self, read_plan: ReadPlan, key: Hashable, find: Callable[[], Found]) -> Found:
        """Each call has its own engine. Between calls, the caller may have changed the scores."""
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
        return replace(self, block=held(self.block.part(start, stop)), first=self.first + start)


def compiled() -> ModuleType:
    """Imported late, since small inputs never load numba."""
    from ..kernels import rescore as cpu_rescoring

    return cpu_rescoring


def held(block: Block) -> HeldBlock:
    assert isinstance(block, HeldBlock)
    return block


class Pieces:
    """A source's blocks as a formula takes them, with the values that users know."""

    def __init__(self, source: Scores, backend: Backend, axis: int, is_compiled: bool) -> None:
        self._backend, self._is_compiled = backend, is_compiled
        self._restore = source.restorer(backend, axis)

    def of(self, values: Array, first: int) -> Iterator[tuple[int, int, Array]]:
        """Ranges of the block's rows, and their values."""
        backend, restore, (count, length) = self._backend, self._restore, values.shape
        if self._is_compiled and restore is None and type_name(values) in ("float32", "float64"):
            yield 0, count, backend.asarray(values)
            return
        for start, stop in cut_evenly(
            count, length, count * length if backend.on_gpu else _CELLS_AT_ONCE
        ):
            rows = backend.wide_rows(values[start:stop, :])
            yield start, stop, rows if restore is None else restore(rows, first + start)


def sweep(
    source: Scores, axis: int, read_plan: ReadPlan, work: Callable[[HeldBlock, int], Found]
) -> list[Found]:
    """`work` of each block of whole rows and its first query, in order."""
    engine, length = read_plan.engine, source.shape[1 - axis]
    reader = source.reader(axis, read_plan)
    costs = costs_of_scores(read_plan, reader, length)
    if engine.backend.on_gpu:
        costs = costs._replace(per_query=costs.per_query + _BYTES_PER_GPU_CELL * length)
    queries = range(source.shape[axis])
    cuts = plan(queries, costs, read_plan.memory, engine.threads, engine.backend.on_gpu)
    return list(
        each_block(engine, reader, cuts, lambda _: lambda block, span: work(held(block), span[0]))
    )


def whole_scores(function: str, scores: Any) -> Scores:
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
    """A model's temperature is often a tensor of one value."""
    number = value.item() if math.prod(getattr(value, "shape", (0,))) == 1 else value
    if isinstance(number, bool) or not isinstance(number, Real) or not holds(float(number)):
        raise InputError(f"{name} is {value!r}, but must be a number {wanted}.")
    return float(number)
