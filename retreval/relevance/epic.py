"""The two annotation files of EPIC-KITCHENS-100's multi-instance retrieval benchmark."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError, first_true
from ..text.named_columns import Table, read_table

CLIPS_FILE = "EPIC_100_retrieval_test.csv"
SENTENCES_FILE = "EPIC_100_retrieval_test_sentence.csv"

_CLASS_LIST = re.compile(r"\[\s*\d{1,9}(\s*,\s*\d{1,9})*\s*\]")


class Annotations(NamedTuple):
    clip_ids: np.ndarray  # narration ids, as `str` objects
    sentence_ids: np.ndarray
    verbs: list[int]  # one a clip
    nouns: list[frozenset[int]]  # one a clip
    sentence_rows: np.ndarray  # int64: the clip whose classes each sentence has


def read_annotations(folder: str | os.PathLike[str]) -> Annotations:
    """The test annotations in `folder`, in the order of the files."""
    for name in (CLIPS_FILE, SENTENCES_FILE):
        if not os.path.isfile(Path(folder, name)):
            raise InputError(
                f"There is no {Path(folder, name)}. Name the folder that holds {CLIPS_FILE} and "
                f"{SENTENCES_FILE}: retrieval_annotations, in "
                "github.com/epic-kitchens/epic-kitchens-100-annotations."
            )
    clips = read_table(
        Path(folder, CLIPS_FILE), required=("narration_id", "verb_class", "all_noun_classes")
    )
    sentences = read_table(Path(folder, SENTENCES_FILE), required=("narration_id",))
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
        clip_ids=clips.text("narration_id").copy(),
        sentence_ids=sentences.text("narration_id").copy(),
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


def annotation_column(folder: str | os.PathLike[str], name: str) -> tuple[np.ndarray, np.ndarray]:
    """A column of the clips' file, for the clips and for the sentences; as integers if all are."""
    labels = read_table(Path(folder, CLIPS_FILE), required=("narration_id", name)).text(name)
    labels = labels.astype(np.int64) if all(map(str.isdecimal, labels)) else labels
    return labels, labels[read_annotations(folder).sentence_rows]
