"""What the evaluator asks of any source of relevant or ignored pairs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.lists import Lists


class Listing(NamedTuple):
    """The lists of some queries. Those of one class share a list."""

    lists: Lists
    classes: np.ndarray | None = None  # each query's list; None where each has its own

    @property
    def counts(self) -> np.ndarray:
        counts = np.diff(self.lists.bounds)
        return counts if self.classes is None else counts[self.classes]

    def part(self, start: int, stop: int) -> Listing:
        if self.classes is None:
            return Listing(self.lists.part(start, stop))
        return Listing(self.lists, self.classes[start:stop])

    def of(self, queries: np.ndarray) -> Lists:
        """A list for each of these queries."""
        return self.lists.take(queries if self.classes is None else self.classes[queries])


class Source(ABC):
    shape: tuple[int, int]
    grade_type = "float64"  # what the caller stored the grades as
    bytes_per_cell = 0  # what `read` takes, at worst, where nothing is kept
    device_name = "cpu"  # where the caller's grades live

    def pooled(self) -> Source | None:
        """The pairs with a negative grade, if there are any."""
        return None

    def judged_zeros(self) -> Source | None:
        """The pairs that qrels list with grade 0. None where all are judged, as in a matrix."""
        return None

    def kept(self, backend: Backend, axis: int) -> Listing | None:
        """The lists of all queries along `axis`, unless they are made again for each block."""
        return None

    @abstractmethod
    def read(self, backend: Backend, axis: int, start: int, stop: int) -> Listing:
        """A range of queries. Safe to call from several threads."""

    @cached_property
    def cache(self) -> dict[Hashable, Any]:
        """For what evaluations prepare from this source. It is not pickled."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "cache"}


class CachingSource(Source):
    """Keeps, for each backend and direction, the lists that the first evaluation there made."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape

    @abstractmethod
    def _prepare(self, backend: Backend, axis: int) -> Listing | None: ...

    def kept(self, backend: Backend, axis: int) -> Listing | None:
        if (backend, axis) not in self.cache:
            self.cache[backend, axis] = self._prepare(backend, axis)
        return self.cache[backend, axis]

    def read(self, backend: Backend, axis: int, start: int, stop: int) -> Listing:
        kept = self.kept(backend, axis)
        assert kept is not None
        return kept.part(start, stop)
