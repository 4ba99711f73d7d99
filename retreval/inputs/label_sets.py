"""Grades from the overlap of two sets of labels."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.budget import MEGABYTE, cut_evenly
from ..backends.csr import Lists, bounds_of
from ..ranking.probes import CachingPairSource, Listing
from .label_values import Sets, number_values

# For each direction: about 100 MB. Above it, the lists are made again for each block.
_MOST_KEPT_PAIRS = 8_000_000
_BUILT_AT_ONCE = 64 * MEGABYTE


class Membership(NamedTuple):
    """Which labels each of some sets holds, as the parts of a CSR matrix of (sets, labels)."""

    indptr: np.ndarray  # (sets + 1,): where each set's labels begin
    indices: np.ndarray  # (entries,): the labels, set by set
    shape: tuple[int, int]


class LabelSets(CachingPairSource):
    """The mean Jaccard index over several kinds of label or, if not `graded`, 1 for any overlap.

    Queries with equal sets form a class, and so do items; the work is done once a class.
    """

    bytes_per_cell = 40

    def __init__(self, kinds: Sequence[tuple[Sets, Sets]], graded: bool) -> None:
        first_query_sets, first_item_sets = kinds[0]
        super().__init__((len(first_query_sets), len(first_item_sets)))
        self._graded = graded
        self._classes: list[np.ndarray] = []  # for each side, the class of each query or item
        for side in zip(*kinds, strict=True):
            self._classes += number_values([zip(*side, strict=True)])
        examples = [np.unique(classes, return_index=True)[1] for classes in self._classes]

        self._members = []  # for each kind and side, the labels of each class
        for sides in kinds:
            distinct = [
                [sets[at] for at in firsts.tolist()]
                for sets, firsts in zip(sides, examples, strict=True)
            ]
            label_count = max(chain.from_iterable(chain(*distinct)), default=0) + 1
            self._members.append([_membership(sets, label_count) for sets in distinct])

    def _prepare(self, backend: Backend, axis: int) -> Listing | None:
        """The lists of all classes of queries, or None if they would take too much memory."""
        parts: list[Lists] = []
        classes = self._classes[axis]
        pairs = 0
        cost = self.shape[1 - axis] * self.bytes_per_cell
        for span in cut_evenly(classes.max() + 1, cost, _BUILT_AT_ONCE):
            parts.append(self._lists_of(backend, axis, np.arange(*span)))
            pairs += parts[-1].size
            if pairs > _MOST_KEPT_PAIRS:
                return None
        return Listing(Lists.join(parts), classes)

    def read(self, backend: Backend, axis: int, start: int, stop: int) -> Lists | Listing:
        if (kept := self.kept(backend, axis)) is not None:
            return kept.part(start, stop)
        wanted, places = np.unique(self._classes[axis][start:stop], return_inverse=True)
        return Listing(self._lists_of(backend, axis, wanted), places)

    def _lists_of(self, backend: Backend, axis: int, classes: np.ndarray) -> Lists:
        """The relevant items of these classes of queries."""
        by_class = self._summed_jaccard(axis, classes)
        item_classes = self._classes[1 - axis]
        # Only a mask is spread over the items, since it has an eighth of the grades' bytes.
        lists = Lists(backend, *backend.nonzero_in_rows((by_class > 0).take(item_classes, axis=1)))
        if not self._graded:
            return lists
        row_starts = lists.spread(backend.arange(len(classes)) * by_class.shape[1])
        cells = row_starts + backend.take(backend.asarray(item_classes), lists.items)
        grades = backend.take(backend.asarray(by_class.ravel() / len(self._members)), cells)
        return Lists(backend, lists.bounds, lists.items, grades)

    def _summed_jaccard(self, axis: int, classes: np.ndarray) -> np.ndarray:
        """The Jaccard index, summed over the kinds; shape (these classes, the items' classes)."""
        if axis not in self.cache:
            self.cache[axis] = [_inverted(sides[1 - axis]) for sides in self._members]
        width = self._members[0][1 - axis].shape[0]
        total = np.zeros(len(classes) * width)
        for sides, holders in zip(self._members, self.cache[axis], strict=True):
            queries, items = sides[axis], sides[1 - axis]
            cells, shared = _shared_labels(queries, classes, holders)
            rows, columns = np.divmod(cells, width)
            both = np.diff(queries.indptr)[classes][rows] + np.diff(items.indptr)[columns]
            total[cells] += shared / (both - shared)
        return total.reshape(len(classes), width)


def _membership(sets: Sets, label_count: int) -> Membership:
    """The sets as flat arrays."""
    bounds = bounds_of(np.array([len(labels) for labels in sets]))
    labels = np.fromiter(chain.from_iterable(sets), np.int64)
    return Membership(bounds, labels, (len(sets), label_count))


def _inverted(members: Membership) -> Membership:
    """For each label, the sets that hold it."""
    set_count, label_count = members.shape
    sets = np.arange(set_count).repeat(np.diff(members.indptr))
    bounds = bounds_of(np.bincount(members.indices, minlength=label_count))
    order = np.argsort(members.indices, kind="stable")
    return Membership(bounds, sets[order], (label_count, set_count))


def _shared_labels(
    queries: Membership, classes: np.ndarray, holders: Membership
) -> tuple[np.ndarray, np.ndarray]:
    """The flat cells of (`classes`, the items' classes) that share labels, and how many each does.

    `holders` lists the items' classes by label.
    """
    width = holders.shape[1]
    starts = queries.indptr[classes]
    sizes = queries.indptr[classes + 1] - starts
    counts = np.zeros(len(classes) * width, np.min_scalar_type(sizes.max()))
    # A round takes one label of each query, so no cell comes twice in it.
    for place in range(sizes.max()):
        rows = np.flatnonzero(sizes > place)
        labels = queries.indices[starts[rows] + place]
        firsts = holders.indptr[labels]
        lengths = holders.indptr[labels + 1] - firsts
        bounds = bounds_of(lengths)
        entries = np.arange(bounds[-1]) + (firsts - bounds[:-1]).repeat(lengths)
        counts[(rows * width).repeat(lengths) + holders.indices[entries]] += 1
    cells = np.flatnonzero(counts > 0)
    return cells, counts[cells]
