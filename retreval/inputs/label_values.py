"""Labels as they come, checked and turned into numbers."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from ..backends.arrays import is_scipy_sparse, to_numpy
from ..errors import InputError, warn

_SINGLE = (str, bytes, Number, np.generic, type(None))


def as_labels(argument: str, labels: Any) -> np.ndarray:
    """One label an entry, or one multi-hot row."""
    if isinstance(labels, np.ndarray) and np.any(getattr(labels, "mask", False)):
        raise InputError(
            f"{argument} is a masked array, whose mask would be lost. Give every entry a label."
        )
    try:
        if isinstance(labels, list | tuple) and all(
            issubclass(kind, _SINGLE) for kind in set(map(type, labels))
        ):
            # numpy would pad all text to the longest, and round large integers into each other.
            array = np.fromiter(labels, object, len(labels))
        else:
            array = labels.toarray() if is_scipy_sparse(labels) else to_numpy(labels)
    except (ValueError, TypeError, RuntimeError) as error:
        raise _not_single_labels(argument) from error
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"{argument} has shape {array.shape}, but must be (count,), or (count, classes) for "
            "multi-hot labels, and not empty."
        )
    if array.shape[1:] == (1,):
        raise InputError(
            f"{argument} has shape {array.shape}, which is ambiguous: one label a row, or a "
            f"multi-hot matrix of one class. For the first, pass {argument}.reshape(-1)."
        )
    return array


def number_labels(arguments: Sequence[str], sides: Sequence[Sequence[Any]]) -> list[np.ndarray]:
    """Each side's labels as numbers from 0, which are equal where the labels are."""
    kinds = []
    texts: set[str] = set()
    for argument, labels in zip(arguments, sides, strict=True):
        try:
            distinct = dict.fromkeys(labels)
        except TypeError as error:
            raise _not_single_labels(argument) from error
        if missing := list(filter(_is_missing, distinct)):
            label = missing[0]
            at = next(at for at, held in enumerate(labels) if held is label)
            seen = "NaN" if isinstance(label, float) else label
            raise InputError(f"{argument} holds {seen} as label number {at}. Give it a label.")
        texts.update(label for label in distinct if isinstance(label, str) and not label.isascii())
        kinds.append({_kind(label) for label in distinct})
    if all(kinds) and kinds[0].isdisjoint(kinds[1]):
        raise InputError(
            f"{arguments[0]} holds {min(kinds[0])} and {arguments[1]} holds {min(kinds[1])}, which "
            "are never equal. Convert one of them."
        )
    warn_of_look_alikes(texts, partial(unicodedata.normalize, "NFC"), "Unicode form")
    return number_values(sides)


def warn_of_look_alikes(labels: Iterable[str], fold: Callable[[str], str], difference: str) -> None:
    """Typed labels often differ by accident, but generated ones may differ in nothing else."""
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        if (first := spellings.setdefault(fold(label), label)) != label:
            warn(
                f"The labels {first!a} and {label!a} differ only in {difference}, and count as "
                "two. If they are one, spell them alike."
            )
            return


def number_values(sides: Iterable[Iterable[Hashable]]) -> list[np.ndarray]:
    numbers: dict[Hashable, int] = {}
    return [
        np.array([numbers.setdefault(value, len(numbers)) for value in side], dtype=np.int64)
        for side in sides
    ]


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
