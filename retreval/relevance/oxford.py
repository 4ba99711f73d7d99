"""The ground truth of Revisited Oxford and Paris."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..choices import OXFORD_SETTINGS, OxfordSetting
from ..errors import InputError, check_choice, first_true, some
from ..ids.matching import Ids
from ..unpacking import pkl
from ..unpacking.buffers import check_size
from ..unpacking.contents import as_ids, resolved
from ..unpacking.failures import blaming_the_file
from .pairs import Pairs, pairs_of_indices

_LISTS = ("easy", "hard", "junk")
_RELEVANT = {"easy": ("easy",), "medium": ("easy", "hard"), "hard": ("hard",)}
_BYTES_PER_PAIR = 64


def read_ground_truth(given: Any, setting: OxfordSetting) -> tuple[Pairs, Pairs, tuple[Ids, Ids]]:
    """The relevant pairs, the ignored ones, and the ids."""
    relevant = _RELEVANT[check_choice("setting", setting, OXFORD_SETTINGS)]
    if not isinstance(given, str | os.PathLike):
        return _of_content(given, relevant)
    with blaming_the_file(path := os.path.expanduser(os.fsdecode(given))):
        return _of_content(resolved(pkl.read(path)), relevant)


def _of_content(content: Any, relevant: Sequence[str]) -> tuple[Pairs, Pairs, tuple[Ids, Ids]]:
    image_ids, query_ids, queries = _lists_in(
        content, ("imlist", "qimlist", "gnd"), "the ground truth"
    )
    shape = (len(query_ids), len(image_ids))
    if len(queries) != shape[0] or 0 in shape:
        raise InputError(
            f"gnd has {len(queries):,} entries, qimlist {shape[0]:,} and imlist {shape[1]:,}. It "
            "needs one for each query of qimlist, and at least one query and image."
        )
    listed = [_lists_in(resolved(own), _LISTS, f"gnd[{at}]") for at, own in enumerate(queries)]
    # A pickle can repeat one long list many times in a few bytes.
    check_size(_BYTES_PER_PAIR * sum(len(of) for own in listed for of in own), "gnd")

    def pairs_of(names: Sequence[str]) -> Pairs:
        numbers = [
            np.concatenate(
                [
                    _numbers(own[_LISTS.index(name)], f"gnd[{at}][{name!r}]", shape[1])
                    for name in names
                ]
            )
            for at, own in enumerate(listed)
        ]
        rows = np.arange(shape[0]).repeat([len(own) for own in numbers])
        pairs = pairs_of_indices(rows, np.concatenate(numbers), None, shape)
        pairs.zero_cells = None  # every image is judged
        return pairs

    ignored = [name for name in _LISTS if name not in relevant]
    return pairs_of(relevant), pairs_of(ignored), (Ids(as_ids(query_ids)), Ids(as_ids(image_ids)))


def _lists_in(content: Any, keys: Sequence[str], owner: str) -> list[Any]:
    if not isinstance(content, Mapping) or not all(key in content for key in keys):
        seen = (
            f"has {some(content)}"
            if isinstance(content, Mapping)
            else f"is a {type(content).__name__}"
        )
        raise InputError(
            f"{owner} {seen}, but must be a dict with {some(keys)}, as in gnd_roxford5k.pkl."
        )
    found = [resolved(content[key]) for key in keys]
    for key, own in zip(keys, found, strict=True):
        if not isinstance(own, list | tuple | range) and getattr(own, "ndim", 0) != 1:
            raise InputError(
                f"{owner} has a {type(own).__name__} for {key!r}, which must be a list."
            )
    return found


def _numbers(listed: Any, owner: str, count: int) -> np.ndarray:
    cells = listed.tolist() if hasattr(listed, "tolist") else list(map(resolved, listed))
    cells = [cell.item() if getattr(cell, "ndim", None) == 0 else cell for cell in cells]
    is_number = [type(cell) in (int, float) for cell in cells]
    numbers = np.array(
        [cell if ok else -1 for cell, ok in zip(cells, is_number, strict=True)], float
    )
    if (
        at := first_true(~((numbers >= 0) & (numbers < count) & (numbers == np.floor(numbers))))
    ) is not None:
        seen = cells[at] if is_number[at] else f"a {type(cells[at]).__name__}"
        raise InputError(f"{owner} holds {seen}, but must hold places in imlist, 0 to {count - 1}.")
    return numbers.astype(np.int64)
