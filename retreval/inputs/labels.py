"""Relevance from labels and cameras: an item is relevant to the queries that have its label."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..backends import HOST, Backend
from ..backends.csr import Lists, bounds_of
from ..errors import InputError
from ..ranking.probes import CachingPairSource, Listing, PairSource
from .ids import Ids, Loaded, LoadedColumn, as_ids, order_of, split_ids
from .label_sets import LabelSets, Sets, number_sets, sets_of_multi_hot
from .label_values import (
    as_labels,
    number_labels,
    number_values,
    warn_of_look_alikes,
)

_LABELS = ("query_labels", "item_labels")
_CAMERAS = ("cameras[0]", "cameras[1]")
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0+")


class EqualLabels(CachingPairSource):
    def __init__(self, query_classes: np.ndarray, item_classes: np.ndarray) -> None:
        super().__init__((query_classes.size, item_classes.size))
        self._classes = (query_classes, item_classes)

    def _prepare(self, backend: Backend, axis: int) -> Listing:
        queries, items = self._classes[axis], self._classes[1 - axis]
        bounds = bounds_of(np.bincount(items, minlength=queries.max() + 1))
        members = np.argsort(items, kind="stable").astype(np.int32)
        return Listing(Lists(HOST, bounds, members).to(backend), queries)


def sources_of_labels(
    given: Sequence[Any], cameras: Any
) -> tuple[PairSource, PairSource | None, tuple[Ids, Ids]]:
    """The relevant pairs, the ignored ones, and the ids of the queries and items."""
    (queries, items), (query_ids, item_ids) = _split(_LABELS, given)
    ids = (query_ids[0], item_ids[0])
    if queries.shape[1:] != items.shape[1:]:
        raise InputError(
            f"query_labels has shape {queries.shape} and item_labels {items.shape}, but both must "
            "be flat, or both multi-hot over the same classes."
        )
    if queries.ndim == 2:
        if cameras is not None:
            raise InputError("cameras needs one identity an entry, not multi-hot labels.")
        items = in_class_order(items, query_ids[1], item_ids[1], _LABELS)
        query_sets, item_sets = map(sets_of_multi_hot, _LABELS, (queries, items))
        return LabelSets([(query_sets, item_sets)], graded=False), None, ids
    classes = number_labels(_LABELS, [queries.tolist(), items.tolist()])
    return (
        EqualLabels(*classes),
        None if cameras is None else _same_camera(classes, ids, cameras),
        ids,
    )


def in_class_order(
    items: np.ndarray, query_classes: Ids, item_classes: Ids, owners: tuple[str, str]
) -> np.ndarray:
    """Multi-hot columns by name. Other names for the same classes get only a warning."""
    ours, theirs = (Ids(classes.names, "frame") for classes in (query_classes, item_classes))
    order = order_of(ours, theirs, "column", owners)
    return items if order is None else items[:, order]


def sets_of_kinds(label_sets: Any) -> tuple[list[tuple[Sets, Sets]], tuple[Ids, Ids]]:
    """For `from_label_sets`. Each side follows the order of the first kind that has ids."""
    if not (isinstance(label_sets, Sequence) and label_sets and all(map(is_pair, label_sets))):
        raise InputError(
            "label_sets must be a list with one (query_labels, item_labels) pair for each kind "
            "of label, such as [(query_verbs, item_verbs), (query_nouns, item_nouns)]."
        )
    kinds, ids = [], [Ids(), Ids()]
    for kind, pair in enumerate(label_sets):
        names = (f"label_sets[{kind}][0]", f"label_sets[{kind}][1]")
        (queries, query_ids), (items, item_ids) = map(split_ids, names, pair)
        if isinstance(items, np.ndarray) and items.dtype == bool and items.ndim == 2:
            items = in_class_order(items, query_ids[1], item_ids[1], names)
        sides = list(number_sets(names, (queries, items)))
        for side, own in enumerate((query_ids[0], item_ids[0])):
            if (
                order := order_of(ids[side], own, "row", ("the earlier kinds", names[side]))
            ) is not None:
                sides[side] = [sides[side][at] for at in order]
            ids[side] = own if ids[side].names is None else ids[side]
        kinds.append((sides[0], sides[1]))
    if len(shapes := dict.fromkeys((len(queries), len(items)) for queries, items in kinds)) > 1:
        raise InputError(
            f"label_sets lists {' and '.join(map(str, shapes))} (queries, items), but every kind "
            "of label must cover the same queries and items."
        )
    return kinds, (ids[0], ids[1])


def is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _split(
    names: Sequence[str], given: Sequence[Any]
) -> tuple[list[np.ndarray], list[tuple[Ids, Ids]]]:
    values, ids = zip(*map(split_ids, names, given), strict=True)
    sides = list(map(as_labels, names, values))
    if all(isinstance(side, Loaded) for side in given) and all(side.ndim == 1 for side in sides):
        sides = _as_written(given, sides)
    return sides, list(ids)


def _as_written(files: Sequence[Loaded], sides: list[np.ndarray]) -> list[np.ndarray]:
    """A file does not say whether its 1201 is a number, so two files are compared as text."""
    is_text = [side.dtype == object for side in sides]
    if not any(is_text) and (
        not all(isinstance(file, LoadedColumn) for file in files)
        or not any((side % 1).any() for side in sides)
    ):
        return sides
    texts = [
        as_ids("labels", file.spellings if isinstance(file, LoadedColumn) else side)
        for file, side in zip(files, sides, strict=True)
    ]
    plain = {
        label: match[1] if (match := _WHOLE.fullmatch(label)) else label
        for text in texts
        for label in set(text.tolist())
    }
    warn_of_look_alikes(set(plain.values()), str.casefold, "letter case")
    if len(set(is_text)) > 1:
        warn_of_look_alikes(set(plain.values()), lambda label: label.lstrip("0"), "leading zeros")
    return [np.array([plain[label] for label in text.tolist()], dtype=object) for text in texts]


def _same_camera(classes: list[np.ndarray], ids: tuple[Ids, Ids], cameras: Any) -> EqualLabels:
    if not is_pair(cameras):
        raise InputError("cameras must be a pair: (query_cameras, item_cameras).")
    sides = []
    for name, side, own, identities, wanted in zip(
        _CAMERAS, *_split(_CAMERAS, cameras), classes, ids, strict=True
    ):
        if (order := order_of(wanted, own[0], "row", ("the labels", "the cameras"))) is not None:
            side = side[order]
        if side.shape != identities.shape:
            raise InputError(
                f"{name} has shape {side.shape}, but must have one camera for each of the "
                f"{identities.size:,} labels."
            )
        sides.append(side.tolist())
    numbered = zip(classes, number_labels(_CAMERAS, sides), strict=True)
    return EqualLabels(
        *number_values(
            zip(labels.tolist(), seen.tolist(), strict=True) for labels, seen in numbered
        )
    )
