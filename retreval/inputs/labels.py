"""Relevance from labels: equal labels, overlapping sets of labels, and cameras."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..backends import HOST, Backend
from ..backends.budget import MEGABYTE, cut_evenly
from ..backends.csr import Lists, bounds_of
from ..errors import InputError
from ..ranking.probes import CachingPairSource, Listing, PairSource
from .ids import Ids, Loaded, LoadedColumn, as_ids, order_of, split_ids
from .label_values import (
    Labels,
    Sets,
    as_labels,
    number_labels,
    number_sets,
    number_values,
    sets_of_multi_hot,
)

# For each direction: about 100 MB. Above it, the lists are made again for each block.
_MOST_KEPT_PAIRS = 8_000_000
_BUILT_AT_ONCE = 64 * MEGABYTE

JUNK_LABELS = (-1, "-1")  # as re-identification data sets mark a bad detection

_LABELS = ("query_labels", "item_labels")
_CAMERAS = ("cameras[0]", "cameras[1]")
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0+")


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


class EqualLabels(CachingPairSource):
    """The pairs whose query and item have the same class, a number from 0."""

    def __init__(self, query_classes: np.ndarray, item_classes: np.ndarray) -> None:
        super().__init__((query_classes.size, item_classes.size))
        self._classes = (query_classes, item_classes)

    def _prepare(self, backend: Backend, axis: int) -> Listing:
        queries, items = self._classes[axis], self._classes[1 - axis]
        bounds = bounds_of(np.bincount(items, minlength=queries.max() + 1))
        members = np.argsort(items, kind="stable").astype(np.int32)
        return Listing(Lists(HOST, bounds, members).to(backend), queries)


class LabelledPairs(NamedTuple):
    """What labels say of the pairs, as the fields of a `Relevance`."""

    source: PairSource
    ids: tuple[Ids, Ids]
    ignored: PairSource | None = None
    labels: tuple[Labels, ...] = ()


def pairs_of_labels(query_labels: Any, item_labels: Any, cameras: Any) -> LabelledPairs:
    """Return the pairs of equal label. Those of equal camera too are ignored."""
    (queries, items), (query_ids, item_ids) = _read(_LABELS, (query_labels, item_labels))
    ids = (query_ids[0], item_ids[0])
    if queries.shape[1:] != items.shape[1:]:
        raise InputError(
            f"query_labels has shape {queries.shape} and item_labels {items.shape}, but both must "
            "be flat, or both multi-hot over the same classes."
        )
    if queries.ndim == 2:
        if cameras is not None:
            raise InputError("cameras needs one identity an entry, not multi-hot labels.")
        items = _in_class_order(items, query_ids[1], item_ids[1], _LABELS)
        query_sets, item_sets = map(sets_of_multi_hot, _LABELS, (queries, items))
        return LabelledPairs(LabelSets([(query_sets, item_sets)], graded=False), ids)

    classes = number_labels(_LABELS, [queries.tolist(), items.tolist()])
    relevant = EqualLabels(classes.of_queries, classes.of_items)
    if cameras is None:
        return LabelledPairs(relevant, ids, labels=(classes,))
    camera_labels = _read_cameras(cameras, ids, relevant.shape)
    return LabelledPairs(
        relevant, ids, _equal_in_both(classes, camera_labels), (classes, camera_labels)
    )


def pairs_of_label_sets(label_sets: Any) -> LabelledPairs:
    """Return the pairs that share a label. Each side follows the first kind that has ids."""
    if not (isinstance(label_sets, Sequence) and label_sets and all(map(_is_pair, label_sets))):
        raise InputError(
            "label_sets must be a list with one (query_labels, item_labels) pair for each kind "
            "of label, such as [(query_verbs, item_verbs), (query_nouns, item_nouns)]."
        )
    kinds: list[tuple[Sets, Sets]] = []
    all_labels = []
    ids = [Ids(), Ids()]
    for kind, pair in enumerate(label_sets):
        names = (f"label_sets[{kind}][0]", f"label_sets[{kind}][1]")
        (queries, query_ids), (items, item_ids) = map(split_ids, names, pair)
        if isinstance(items, np.ndarray) and items.dtype == bool and items.ndim == 2:
            items = _in_class_order(items, query_ids[1], item_ids[1], names)
        *sides, labels = number_sets(names, (queries, items))
        for side, side_ids in enumerate((query_ids[0], item_ids[0])):
            order = order_of(ids[side], side_ids, "row", ("the earlier kinds", names[side]))
            if order is not None:
                sides[side] = [sides[side][place] for place in order]
            if ids[side].names is None:
                ids[side] = side_ids
        kinds.append((sides[0], sides[1]))
        all_labels.append(labels)

    shapes = dict.fromkeys((len(queries), len(items)) for queries, items in kinds)
    if len(shapes) > 1:
        raise InputError(
            f"label_sets lists {' and '.join(map(str, shapes))} (queries, items), but every kind "
            "of label must cover the same queries and items."
        )
    return LabelledPairs(LabelSets(kinds, graded=True), (ids[0], ids[1]), None, tuple(all_labels))


def junk_pairs(labels: Labels) -> PairSource | None:
    """Return every query's pairs with the items labelled −1, or None if there is no such item."""
    is_junk = np.isin(labels.of_items, labels.numbers_of(*JUNK_LABELS))
    if not is_junk.any():
        return None
    return EqualLabels(np.ones_like(labels.of_queries), is_junk.astype(np.int64))


def _in_class_order(
    items: np.ndarray, query_classes: Ids, item_classes: Ids, owners: tuple[str, str]
) -> np.ndarray:
    """Return the items' multi-hot rows with their columns in the order of the queries'."""
    order = order_of(
        Ids(query_classes.names, "frame"), Ids(item_classes.names, "frame"), "column", owners
    )
    return items if order is None else items[:, order]


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _read(
    names: Sequence[str], given: Sequence[Any]
) -> tuple[list[np.ndarray], list[tuple[Ids, Ids]]]:
    """Return the labels of both sides, and their ids."""
    values, ids = zip(*map(split_ids, names, given), strict=True)
    sides = list(map(as_labels, names, values))
    if all(isinstance(side, Loaded) for side in given) and all(side.ndim == 1 for side in sides):
        sides = _as_written(given, sides)
    return sides, list(ids)


def _as_written(files: Sequence[Loaded], sides: list[np.ndarray]) -> list[np.ndarray]:
    """Return two files' labels as text, since a file does not say whether its 1.10 is a number."""
    if not any(side.dtype == object for side in sides):
        are_columns = all(isinstance(file, LoadedColumn) for file in files)
        if not are_columns or not any((side % 1).any() for side in sides):
            return sides
    texts = []
    for file, side in zip(files, sides, strict=True):
        spellings = as_ids("labels", file.spellings if isinstance(file, LoadedColumn) else side)
        texts.append(np.array(list(map(_without_zero_decimals, spellings)), dtype=object))
    return texts


def _without_zero_decimals(label: str) -> str:
    match = _WHOLE.fullmatch(label)
    return match[1] if match else label


def _read_cameras(cameras: Any, ids: tuple[Ids, Ids], shape: tuple[int, int]) -> Labels:
    """Return the cameras of the queries and the items, in the order of their labels."""
    if not _is_pair(cameras):
        raise InputError("cameras must be a pair: (query_cameras, item_cameras).")
    sides, camera_ids = _read(_CAMERAS, cameras)
    for axis, name in enumerate(_CAMERAS):
        order = order_of(ids[axis], camera_ids[axis][0], "row", ("the labels", "the cameras"))
        if order is not None:
            sides[axis] = sides[axis][order]
        if sides[axis].shape != (shape[axis],):
            raise InputError(
                f"{name} has shape {sides[axis].shape}, but must have one camera for each of the "
                f"{shape[axis]:,} labels."
            )
    return number_labels(_CAMERAS, [side.tolist() for side in sides])


def _equal_in_both(classes: Labels, cameras: Labels) -> EqualLabels:
    camera_count = len(cameras.names)
    of_queries = classes.of_queries * camera_count + cameras.of_queries
    of_items = classes.of_items * camera_count + cameras.of_items
    numbers = np.unique(np.concatenate([of_queries, of_items]), return_inverse=True)[1]
    return EqualLabels(numbers[: of_queries.size], numbers[of_queries.size :])
