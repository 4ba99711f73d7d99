"""The ground truth of two benchmarks: EPIC-KITCHENS-100, and Revisited Oxford and Paris."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..choices import OXFORD_SETTINGS, OxfordSetting
from ..errors import InputError, check_choice, first_true, some
from ..io.containers import as_ids, resolved
from ..io.files import blaming_the_file, check_size
from ..io.pickles import read_pickle
from .ids import Ids
from .pair_sources import Pairs, pairs_of_indices

if TYPE_CHECKING:
    import pandas as pd

    from ..io.tables import Table

CLIPS_FILE = "EPIC_100_retrieval_test.csv"
SENTENCES_FILE = "EPIC_100_retrieval_test_sentence.csv"

_CLASS_LIST = re.compile(r"\[\s*\d{1,9}(\s*,\s*\d{1,9})*\s*\]")

_LISTS = ("easy", "hard", "junk")
_RELEVANT = {"easy": ("easy",), "medium": ("easy", "hard"), "hard": ("hard",)}
_BYTES_PER_PAIR = 64


class Annotations(NamedTuple):
    """What decides the relevance in EPIC-KITCHENS-100, in the order of its files."""

    clip_ids: np.ndarray  # (clips,): narration ids, as `str` objects
    sentence_ids: np.ndarray  # (sentences,)
    verbs: list[int]  # one a clip
    nouns: list[frozenset[int]]  # one a clip
    sentence_rows: np.ndarray  # (sentences,): the clip whose classes each sentence has


def _read(folder: str | os.PathLike[str], name: str, *required: str) -> Table:
    """Return one of the two annotation files."""
    from ..io.formats import read_table  # which loads pyarrow

    path = Path(folder, name).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no {path}. Name the folder that holds {CLIPS_FILE} and {SENTENCES_FILE}: "
            "retrieval_annotations, in github.com/epic-kitchens/epic-kitchens-100-annotations."
        )
    return read_table(path, required=("narration_id", *required))


def read_annotations(folder: str | os.PathLike[str]) -> Annotations:
    """Return the test annotations in `folder`."""
    clips = _read(folder, CLIPS_FILE, "verb_class", "all_noun_classes")
    sentences = _read(folder, SENTENCES_FILE)
    clip_rows = _rows_by_id(clips)
    # By id, never by text: one text can have two sets of classes.
    sentence_rows = []
    for narration_id, row in _rows_by_id(sentences).items():
        if narration_id not in clip_rows:
            raise InputError(
                f"{sentences.place(row, 'narration_id')} holds {narration_id!r}, which is not a "
                f"clip of {CLIPS_FILE}. Use two complete files of the same release."
            )
        sentence_rows.append(clip_rows[narration_id])
    return Annotations(
        clip_ids=clips.text("narration_id"),
        sentence_ids=sentences.text("narration_id"),
        verbs=_verbs(clips),
        nouns=_nouns(clips),
        sentence_rows=np.array(sentence_rows, dtype=np.int64),
    )


def _rows_by_id(table: Table) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, narration_id in enumerate(table.text("narration_id")):
        if rows.setdefault(narration_id, row) != row:
            raise InputError(
                f"{table.place(row, 'narration_id')} repeats {narration_id!r} from row "
                f"{table.lines[rows[narration_id]]}. Remove one of them."
            )
    return rows


def _verbs(clips: Table) -> list[int]:
    verbs = clips.numbers("verb_class")
    if (row := first_true(verbs % 1)) is not None:
        raise InputError(
            f"{clips.place(row, 'verb_class')} holds {verbs[row]}, but must be a whole number."
        )
    return [int(verb) for verb in verbs.tolist()]


def _nouns(clips: Table) -> list[frozenset[int]]:
    cells = clips.text("all_noun_classes").tolist()
    classes = {}
    for cell in dict.fromkeys(cells):
        if not _CLASS_LIST.fullmatch(cell):
            raise InputError(
                f"{clips.place(cells.index(cell), 'all_noun_classes')} holds {cell[:60]!r}, but "
                "must be a list of class numbers, such as [2, 49]."
            )
        classes[cell] = frozenset(map(int, cell[1:-1].split(",")))
    return [classes[cell] for cell in cells]


def clip_annotations(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """Return every column of the clips' file, by narration id. Whole numbers are integers."""
    import pandas as pd

    clips = _read(folder, CLIPS_FILE)
    columns = {}
    for position, name in enumerate(clips.names):
        if name and position != clips.position("narration_id"):
            columns[name] = _integers_if_all(clips.cells(position))
    return pd.DataFrame(columns, index=pd.Index(clips.text("narration_id"), name="narration_id"))


def annotation_column(folder: str | os.PathLike[str], name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a column of the clips' file, for the clips and for the sentences."""
    labels = _integers_if_all(_read(folder, CLIPS_FILE, name).text(name))
    return labels, labels[read_annotations(folder).sentence_rows]


def _integers_if_all(cells: np.ndarray) -> np.ndarray:
    are_whole = all(cell.isdecimal() and len(cell) < 19 for cell in cells)
    return cells.astype(np.int64) if are_whole else cells


def read_ground_truth(given: Any, setting: OxfordSetting) -> tuple[Pairs, Pairs, tuple[Ids, Ids]]:
    """Return Revisited Oxford's or Paris's relevant pairs, its ignored ones, and its ids."""
    relevant = _RELEVANT[check_choice("setting", setting, OXFORD_SETTINGS)]
    if not isinstance(given, str | os.PathLike):
        return _of_content(given, relevant)
    with blaming_the_file(path := os.path.expanduser(os.fsdecode(given))):
        return _of_content(resolved(read_pickle(path)), relevant)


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
    listed = [
        dict(zip(_LISTS, _lists_in(resolved(query), _LISTS, f"gnd[{at}]"), strict=True))
        for at, query in enumerate(queries)
    ]
    # A pickle can repeat one long list many times in a few bytes.
    count = sum(len(images) for lists in listed for images in lists.values())
    check_size(_BYTES_PER_PAIR * count, "gnd")

    def images_of(query: int, names: Sequence[str]) -> np.ndarray:
        lists = [
            _numbers(listed[query][name], f"gnd[{query}][{name!r}]", shape[1]) for name in names
        ]
        return np.concatenate(lists)

    def pairs_of(names: Sequence[str]) -> Pairs:
        numbers = [images_of(query, names) for query in range(shape[0])]
        rows = np.arange(shape[0]).repeat([len(images) for images in numbers])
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
    lists = [resolved(content[key]) for key in keys]
    for key, listed in zip(keys, lists, strict=True):
        if not isinstance(listed, list | tuple | range) and getattr(listed, "ndim", 0) != 1:
            raise InputError(
                f"{owner} has a {type(listed).__name__} for {key!r}, which must be a list."
            )
    return lists


def _numbers(listed: Any, owner: str, count: int) -> np.ndarray:
    cells = listed.tolist() if hasattr(listed, "tolist") else list(map(resolved, listed))
    cells = [cell.item() if getattr(cell, "ndim", None) == 0 else cell for cell in cells]
    is_number = [type(cell) in (int, float) for cell in cells]
    numbers = np.array(
        [cell if ok else -1 for cell, ok in zip(cells, is_number, strict=True)], float
    )
    is_valid = (numbers >= 0) & (numbers < count) & (numbers == np.floor(numbers))
    if (at := first_true(~is_valid)) is not None:
        seen = cells[at] if is_number[at] else f"a {type(cells[at]).__name__}"
        raise InputError(f"{owner} holds {seen}, but must hold places in imlist, 0 to {count - 1}.")
    return numbers.astype(np.int64)
