"""What the evaluator asks of any source of relevant or ignored pairs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.lists import Lists


class ListReader(NamedTuple):
    read: Callable[[int, int], Lists]  # a range of queries; safe to call from several threads
    counts: np.ndarray | None  # the length of each query's list, if it is known beforehand
    bytes_per_cell: int = 0  # what reading takes, at worst, where it is not


class Source(ABC):
    shape: tuple[int, int]
    grade_type = "float64"  # what the caller stored the grades as

    @abstractmethod
    def reader(self, backend: Backend, axis: int) -> ListReader:
        """The lists of the queries along `axis`."""


class CachingSource(Source):
    """Keeps, for each backend and direction, what the first evaluation there prepared."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self._readers: dict[tuple[Backend, int], ListReader] = {}

    @abstractmethod
    def _prepare(self, backend: Backend, axis: int) -> ListReader: ...

    def reader(self, backend: Backend, axis: int) -> ListReader:
        if (backend, axis) not in self._readers:
            self._readers[backend, axis] = self._prepare(backend, axis)
        return self._readers[backend, axis]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_readers": {}}


def class_reader(per_class: Lists, classes: np.ndarray) -> ListReader:
    """Each query has the list of its class."""
    counts = np.diff(per_class.bounds)[classes]
    return ListReader(lambda start, stop: per_class.take(classes[start:stop]), counts)
