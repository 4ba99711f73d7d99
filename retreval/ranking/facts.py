"""What the metrics need of each query that does not depend on the scores."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..backends import Array
from ..backends.budget import cut
from ..backends.lists import Lists, Segments, bounds_of, joined_bounds

_LEVELS_AT_ONCE = 50_000
_MOST_KEPT = 64


@dataclass(eq=False)
class Levels(Segments):
    """Each query's distinct grades, highest first, retrieved or not: its ideal order."""

    grades: Array
    counts: Array  # how many items have each
    most_relevant: int  # no query has more items

    @staticmethod
    def of(lists: Lists) -> Levels:
        backend = lists.backend
        if lists.grades is None:
            sizes = np.diff(lists.bounds)
            counts = backend.asarray(sizes[sizes > 0])
            grades = backend.full(counts.shape[0], 1.0)
            return Levels(backend, bounds_of(sizes > 0), grades, counts, lists.longest)
        offsets, counts, grades = backend.distinct_in_segments(lists.grades, lists.offsets)
        return Levels(backend, backend.to_numpy(offsets), grades, counts, lists.longest)

    @staticmethod
    def join(parts: Sequence[Levels]) -> Levels:
        if len(parts) == 1:
            return parts[0]
        backend = parts[0].backend
        grades = backend.xp.concat([part.grades for part in parts])
        counts = backend.xp.concat([part.counts for part in parts])
        most = max(part.most_relevant for part in parts)
        return Levels(backend, joined_bounds(parts), grades, counts, most)

    def part(self, start: int, stop: int) -> Levels:
        if stop - start == len(self):
            return self
        span = slice(int(self.bounds[start]), int(self.bounds[stop]))
        bounds = self.bounds[start : stop + 1] - span.start
        return Levels(
            self.backend, bounds, self.grades[span], self.counts[span], self.most_relevant
        )

    def count(self, chosen: Array) -> Array:
        """Per query, how many items have one of the `chosen` levels, as float64."""
        counts = self.backend.mask(self.backend.cast(self.counts, "float64"), chosen)
        return self.backend.segment_sum(counts, self.offsets)

    def or_nan(self, values: Array) -> Array:
        """NaN in place of 0, so that dividing by them marks the empty queries."""
        return self.backend.xp.where(values > 0, values, self.backend.constant(math.nan))


Fact: TypeAlias = Callable[..., Array]  # (levels, arguments…) -> one value a query


class Facts:
    """Works each fact out once. A prepared `Relevance` keeps them, on each device."""

    def __init__(
        self,
        levels: Levels,
        whole: Facts | None = None,
        choose: Callable[[Array], Array] | None = None,
    ) -> None:
        self._levels, self._whole, self._choose = levels, whole, choose
        self._known: dict[Hashable, Any] = {}

    def of_queries(self, choose: Callable[[Array], Array]) -> Facts:
        """The facts of the queries that `choose` picks from an array of all."""
        return Facts(self._levels, self, choose)

    def known(self, fact: Fact, *arguments: Hashable) -> Array:
        def work_out() -> Array:
            if self._whole is not None and self._choose is not None:
                return self._choose(self._whole.known(fact, *arguments))
            levels = self._levels
            spans = cut(levels.bounds, _LEVELS_AT_ONCE)
            parts = [fact(levels.part(*span), *arguments) for span in spans]
            return parts[0] if len(parts) == 1 else levels.backend.xp.concat(parts)

        return self.kept((fact, *arguments), work_out)

    def highest(self, fact: Fact, *arguments: Hashable) -> float:
        """A bound on a fact, on the host."""
        if self._whole is not None:
            return self._whole.highest(fact, *arguments)
        xp = self._levels.backend.xp
        return self.kept(
            (max, fact, *arguments), lambda: float(xp.max(self.known(fact, *arguments)))
        )

    def kept(self, key: Hashable, work_out: Callable[[], Any]) -> Any:
        """Safe from several threads, which at worst both do the work."""
        if (found := self._known.get(key)) is None:
            if len(self._known) >= _MOST_KEPT:
                self._known.clear()
            found = self._known[key] = work_out()
        return found


def relevant_count(levels: Levels, threshold: float) -> Array:
    """R."""
    return levels.count(levels.grades >= threshold)


def relevant_count_or_nan(levels: Levels, threshold: float) -> Array:
    return levels.or_nan(relevant_count(levels, threshold))


def is_empty(levels: Levels, threshold: float) -> Array:
    return relevant_count(levels, threshold) == 0


def highest_grade(levels: Levels) -> Array:
    backend = levels.backend
    is_first = backend.arange(levels.size) == levels.spread(levels.offsets[:-1])
    return backend.segment_sum(backend.mask(levels.grades, is_first), levels.offsets)
