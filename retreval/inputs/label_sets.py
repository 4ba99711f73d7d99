"""Grades from the overlap of two sets of labels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Any, TypeAlias

import numpy as np

from ..backends import Backend
from ..backends.arrays import as_matrix, is_scipy_sparse, library_of, to_numpy
from ..backends.budget import MEGABYTE, cut_evenly
from ..backends.csr import Lists, bounds_of
from ..errors import InputError, first_true_cell
from ..ranking.probes import CachingPairSource, Listing
from .label_values import number_labels, number_values

Sets: TypeAlias = list[frozenset[int]]

# For each direction: about 100 MB. Above it, the lists are made again for each block.
_MOST_KEPT_PAIRS = 8_000_000
_BUILT_AT_ONCE = 64 * MEGABYTE


class LabelSets(CachingPairSource):
    """The mean Jaccard index over several kinds of label or, if not `graded`, 1 for any overlap.

    Queries with equal sets form a class, and so do items; the work is done once a class.
    """

    bytes_per_cell = 40

    def __init__(self, kinds: Sequence[tuple[Sets, Sets]], graded: bool) -> None:
        from scipy.sparse import csr_array

        super().__init__((len(kinds[0][0]), len(kinds[0][1])))
        self._graded = graded
        self._classes = [
            number_values([zip(*side, strict=True)])[0] for side in zip(*kinds, strict=True)
        ]
        examples = [np.unique(classes, return_index=True)[1] for classes in self._classes]

        def membership(sets: Sets, width: int) -> Any:
            labels = np.fromiter(chain.from_iterable(sets), np.int64)
            bounds = bounds_of(np.array([len(members) for members in sets]))
            return csr_array((np.ones(labels.size), labels, bounds), shape=(len(sets), width))

        self._members = []  # for each kind and side, classes × labels
        for sides in kinds:
            distinct = [
                [sets[at] for at in firsts] for sets, firsts in zip(sides, examples, strict=True)
            ]
            width = max(chain.from_iterable(chain(*distinct)), default=0) + 1
            self._members.append([membership(sets, width) for sets in distinct])

    def _prepare(self, backend: Backend, axis: int) -> Listing | None:
        parts: list[Lists] = []
        classes, pairs = self._classes[axis], 0
        cost = self.shape[1 - axis] * self.bytes_per_cell
        for span in cut_evenly(classes.max() + 1, cost, _BUILT_AT_ONCE):
            parts.append(self._lists_of(backend, axis, np.arange(*span)))
            pairs += parts[-1].size
            if pairs > _MOST_KEPT_PAIRS:
                return None
        return Listing(Lists.join(parts), classes)

    def read(self, backend: Backend, axis: int, start: int, stop: int) -> Listing:
        if (kept := self.kept(backend, axis)) is not None:
            return kept.part(start, stop)
        wanted, places = np.unique(self._classes[axis][start:stop], return_inverse=True)
        return Listing(self._lists_of(backend, axis, wanted), places)

    def _lists_of(self, backend: Backend, axis: int, classes: np.ndarray) -> Lists:
        if axis not in self.cache:
            self.cache[axis] = [sides[1 - axis].T.tocsr() for sides in self._members]
        total: Any = None
        for sides, items in zip(self._members, self.cache[axis], strict=True):
            queries = sides[axis][classes]
            shared = queries @ items
            both = np.diff(queries.indptr).repeat(np.diff(shared.indptr))
            both += np.diff(sides[1 - axis].indptr)[shared.indices]
            shared.data /= both - shared.data
            total = shared.toarray() if total is None else total + shared.toarray()
        by_class = total / len(self._members) if self._graded else total > 0
        return Lists(backend, *backend.nonzero_in_rows(by_class.take(self._classes[1 - axis], 1)))


def sets_of_multi_hot(argument: str, matrix: np.ndarray) -> Sets:
    if cell := first_true_cell((matrix != 0) & (matrix != 1)):
        row, column = cell
        raise InputError(
            f"{argument} is 2-D, so it must be multi-hot, but it holds {matrix[row, column]} at "
            f"row {row}, column {column}. Use 0 and 1, or Relevance.from_label_sets for lists of "
            "labels."
        )
    return _split(np.nonzero(matrix)[1], np.count_nonzero(matrix, axis=1))


def number_sets(arguments: Sequence[str], sides: Sequence[Any]) -> tuple[Sets, Sets]:
    """One kind's query and item labels, as sets of numbers."""
    listed = [_label_lists(*named) for named in zip(arguments, sides, strict=True)]
    numbers = number_labels(arguments, [list(chain.from_iterable(side)) for side in listed])
    queries, items = (
        _split(flat, np.array([len(labels) for labels in side]))
        for flat, side in zip(numbers, listed, strict=True)
    )
    return queries, items


def _split(labels: np.ndarray, counts: np.ndarray) -> Sets:
    flat = labels.tolist()
    return [frozenset(flat[start:stop]) for start, stop in pairwise(bounds_of(counts).tolist())]


def _label_lists(argument: str, side: Any) -> list[list[Any]]:
    if is_scipy_sparse(side):
        side = side.toarray()
    elif isinstance(side, list | tuple) and side and all(map(_is_row_of_flags, side)):
        side = as_matrix(argument, [_plain(row) for row in side], "(count, classes)")
    if getattr(side, "ndim", 0) == 2:
        side = to_numpy(side)
        if side.dtype == bool:
            return [np.flatnonzero(row).tolist() for row in side]
        if side.shape[1] > 2 and side.dtype.kind in "iuf" and np.isin(side, (0, 1)).all():
            raise InputError(
                f"{argument} is a matrix of 0 and 1, which is ambiguous: multi-hot rows, or lists "
                "of the labels 0 and 1. For the first, pass it as booleans."
            )
    side = _plain(side)
    lists = [_as_list(labels) for labels in side] if _is_collection(side) else []
    if not lists:
        raise InputError(f"{argument} must list one label, or one set of labels, for each entry.")
    return lists


def _is_row_of_flags(row: Any) -> bool:
    row = _plain(row)
    return (
        isinstance(row, list | tuple)
        and bool(row)
        and all(isinstance(flag, bool | np.bool_) for flag in row)
    )


def _as_list(labels: Any) -> list[Any]:
    labels = _plain(labels)
    return [_plain(label) for label in labels] if _is_collection(labels) else [labels]


def _plain(values: Any) -> Any:
    """Tensors hash by identity, so they become Python's own numbers."""
    is_array = isinstance(values, np.ndarray) or library_of(values) != "numpy"
    return values.tolist() if is_array else values


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)
