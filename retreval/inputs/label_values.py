"""Labels and sets of labels, as users hold them, checked and turned into numbers."""

from __future__ import annotations

import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from ..backends.arrays import as_matrix, is_scipy_sparse, library_of, to_numpy
from ..backends.csr import bounds_of
from ..errors import InputError, first_true_cell

Sets: TypeAlias = list[frozenset[int]]  # the numbers of each entry's labels

_SINGLE = (str, bytes, Number, np.generic, type(None))
# Most labels come in these types, which need no slower look.
_PLAIN_LABELS = frozenset({int, str})
_PLAIN_COLLECTIONS = (list, tuple, set, frozenset)


@dataclass(frozen=True, eq=False)
class Labels:
    """One kind of label, such as the class or the camera, of the queries and of the items."""

    names: list[Any]  # the distinct labels; a label's number is its place here
    of_queries: np.ndarray  # the numbers of the queries' labels, laid end to end
    of_items: np.ndarray  # the same for the items

    def numbers_of(self, *names: Any) -> list[int]:
        """Return the numbers of those of these labels that occur."""
        return [self._numbers[name] for name in names if name in self._numbers]

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {name: number for number, name in enumerate(self.names)}

    @cached_property
    def look_alikes(self) -> tuple[Any, Any] | None:
        """Two labels that differ only in letter case, leading zeros or spaces around them."""
        if not any(isinstance(name, str | bytes) for name in self.names):
            return None
        spellings: dict[str, Any] = {}
        for name in self.names:
            text = name.decode("latin-1") if isinstance(name, bytes) else str(name)
            folded = text.strip().casefold()
            if folded.isdecimal():
                folded = folded.lstrip("0") or "0"
            if folded in spellings:
                return spellings[folded], name
            spellings[folded] = name
        return None


def as_labels(argument: str, labels: Any) -> np.ndarray:
    """Return one label for each entry, shape (count,), or multi-hot rows, (count, classes)."""
    if isinstance(labels, np.ndarray) and np.any(getattr(labels, "mask", False)):
        raise InputError(
            f"{argument} is a masked array, whose mask would be lost. Give every entry a label."
        )
    try:
        array = _as_array(labels)
    except (ValueError, TypeError, RuntimeError) as error:
        raise _not_single_labels(argument) from error
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"{argument} has shape {array.shape}, but must be (count,), or (count, classes) for "
            "multi-hot labels, and not empty."
        )
    return array.reshape(-1) if array.shape[1:] == (1,) else array


def _as_array(labels: Any) -> np.ndarray:
    if not isinstance(labels, list | tuple):
        return labels.toarray() if is_scipy_sparse(labels) else to_numpy(labels)
    if labels and library_of(labels[0]) != "numpy":
        # Tensors, as `labels.extend(batch)` leaves them. numpy cannot read those on a GPU.
        labels = list(map(_plain, labels))
    if all(issubclass(kind, _SINGLE) for kind in set(map(type, labels))):
        # numpy would pad all text to the longest, and round large integers into each other.
        return np.fromiter(labels, object, len(labels))
    return np.asarray(labels)


def number_labels(arguments: Sequence[str], sides: Sequence[Sequence[Any]]) -> Labels:
    """Number the queries' labels and the items' from 0, equally where the labels are equal."""
    numbers: dict[Any, int] = {}
    kinds, numbered = [], []
    for argument, labels in zip(arguments, sides, strict=True):
        distinct = _distinct(argument, labels)
        kinds.append(set(map(_kind, distinct)))
        number_of = {
            label: numbers.setdefault(_normalised(label), len(numbers)) for label in distinct
        }
        numbered.append(np.fromiter(map(number_of.__getitem__, labels), np.int64, len(labels)))
    if all(kinds) and kinds[0].isdisjoint(kinds[1]):
        raise InputError(
            f"{arguments[0]} holds {min(kinds[0])} and {arguments[1]} holds {min(kinds[1])}, which "
            "are never equal. Convert one of them."
        )
    return Labels(list(numbers), of_queries=numbered[0], of_items=numbered[1])


def number_values(sides: Iterable[Iterable[Hashable]]) -> list[np.ndarray]:
    """Return each side's values as numbers from 0, which are equal where the values are."""
    numbers: dict[Hashable, int] = {}
    return [
        np.array([numbers.setdefault(value, len(numbers)) for value in side], dtype=np.int64)
        for side in sides
    ]


def _distinct(argument: str, labels: Sequence[Any]) -> list[Any]:
    try:
        distinct = list(dict.fromkeys(labels))
    except TypeError as error:
        raise _not_single_labels(argument) from error
    for missing in filter(_is_missing, distinct):
        place = next(place for place, label in enumerate(labels) if label is missing)
        seen = "NaN" if isinstance(missing, float) else missing
        raise InputError(f"{argument} holds {seen} as label number {place}. Give it a label.")
    return distinct


def _normalised(label: Any) -> Any:
    """Return text in one Unicode form: é is one letter or two, depending on who saved it."""
    return unicodedata.normalize("NFC", label) if isinstance(label, str) else label


def _is_missing(label: Any) -> bool:
    same = label == label  # NaN gives False, and pandas' NA gives NA
    return label is None or not isinstance(same, bool | np.bool_) or not same


def _kind(label: object) -> str:
    if isinstance(label, Number | np.bool_):
        return "numbers"
    return "text" if isinstance(label, str) else type(label).__name__


def _not_single_labels(argument: str) -> InputError:
    return InputError(
        f"{argument} must hold one number or text an entry. For several labels an entry, pass a "
        "multi-hot matrix, or use Relevance.from_label_sets."
    )


def sets_of_multi_hot(argument: str, matrix: np.ndarray) -> Sets:
    """For each row of a matrix of 0 and 1, the columns that hold 1."""
    if cell := first_true_cell((matrix != 0) & (matrix != 1)):
        row, column = cell
        raise InputError(
            f"{argument} is 2-D, so it must be multi-hot, but it holds {matrix[row, column]} at "
            f"row {row}, column {column}. Use 0 and 1, or Relevance.from_label_sets for lists of "
            "labels."
        )
    return _split(np.nonzero(matrix)[1], np.count_nonzero(matrix, axis=1))


def number_sets(arguments: Sequence[str], sides: Sequence[Any]) -> tuple[Sets, Sets, Labels]:
    """Return one kind's query labels and item labels as sets of numbers, and the labels."""
    query_lists = _label_lists(arguments[0], sides[0])
    item_lists = _label_lists(arguments[1], sides[1])
    labels = number_labels(
        arguments, [list(chain.from_iterable(query_lists)), list(chain.from_iterable(item_lists))]
    )
    query_sets = _split(labels.of_queries, np.array(list(map(len, query_lists))))
    item_sets = _split(labels.of_items, np.array(list(map(len, item_lists))))
    return query_sets, item_sets, labels


def _split(labels: np.ndarray, counts: np.ndarray) -> Sets:
    """Labels that are laid end to end, as sets of these sizes."""
    flat = labels.tolist()
    return [frozenset(flat[start:stop]) for start, stop in pairwise(bounds_of(counts).tolist())]


def _label_lists(argument: str, side: Any) -> list[list[Any]]:
    """Each entry's labels as a list, from any form in which users hold them."""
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
    """One label, or a collection of them, as a list."""
    if type(labels) in _PLAIN_LABELS:
        return [labels]
    if type(labels) in _PLAIN_COLLECTIONS and _PLAIN_LABELS.issuperset(map(type, labels)):
        return list(labels)
    labels = _plain(labels)
    return [_plain(label) for label in labels] if _is_collection(labels) else [labels]


def _plain(values: Any) -> Any:
    """Tensors hash by identity, so they become Python's own numbers."""
    is_array = isinstance(values, np.ndarray) or library_of(values) != "numpy"
    return values.tolist() if is_array else values


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)
