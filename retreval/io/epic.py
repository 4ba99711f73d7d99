"""The layouts and the submissions of the EPIC-KITCHENS-100 challenge."""

from __future__ import annotations

import os
import pickle
import time
import zipfile
from typing import Any

import numpy as np

from ..backends import HOST
from ..errors import InputError, warn
from ..inputs.ids import Ids, Loaded, positions_of
from ..inputs.relevance import Relevance
from ..inputs.scores import Matrix
from .containers import SUBMISSION_KEYS, resolved
from .files import Archive, replacing
from .pickles import pickle_of_bytes

MEMBER = "test.pkl"


def sentence_columns(path: str, scores: Loaded, epic: Relevance) -> Matrix:
    """Return clips × clips as clips × sentences, with no copy, and any other shape as it is."""
    matrix = Matrix(scores, axes="(clips, sentences)")
    clips, sentences = epic.shape
    if clips == sentences or matrix.shape != (clips, clips):
        return matrix
    rows = _clip_positions(epic, scores.row_ids, "row")
    columns = _clip_positions(epic, scores.column_ids, "column")
    if (scores.row_ids is None or scores.column_ids is None) and (rows != columns).any():
        raise InputError(
            f"{path} has ids for only one of its two axes, in another order than the "
            "annotations, so the order of the other is unknown. Save it with both."
        )
    _tell_of_selection(path, "column", epic)
    return Matrix(scores.values).select(rows, columns[epic.sentence_rows])


def sentence_vectors(path: str, texts: Loaded, epic: Relevance) -> Loaded:
    """Return the sentences' vectors, out of one for each clip if there are so many."""
    clips, sentences = epic.shape
    if clips == sentences or texts.values.shape[:1] != (clips,):
        return texts
    rows = _clip_positions(epic, texts.row_ids, "item")[epic.sentence_rows]
    _tell_of_selection(path, "vector", epic)
    return Loaded(texts.values[rows])


def _clip_positions(epic: Relevance, ids: np.ndarray | None, what: str) -> np.ndarray:
    if ids is None or epic.row_ids is None:
        return np.arange(epic.shape[0])
    return positions_of(epic.row_ids, ids, what, ("the annotated clips", "scores"))


def _tell_of_selection(path: str, what: str, epic: Relevance) -> None:
    clips, sentences = epic.shape
    warn(
        f"{path} has a {what} for each of the {clips:,} clips; the {what}s of the {sentences:,} "
        "sentences were selected.",
    )


def is_submission(path: str | os.PathLike[str]) -> bool:
    """Return whether a file is a zip that holds a submission and nothing else."""
    return zipfile.is_zipfile(path) and list(Archive(os.fspath(path)).members) == [MEMBER]


def read_submission(path: str) -> Any:
    """Return the dict in a submission."""
    archive = Archive(path)
    names = [name for name in archive.members if name.rpartition("/")[2].lower() == MEMBER]
    if len(names) != 1:
        raise InputError(f"it holds {len(names)} files named {MEMBER}. A submission holds one.")
    content = resolved(pickle_of_bytes(archive.read(names[0])))
    if not isinstance(content, dict):
        raise InputError(f"its {MEMBER} must hold a dict, with {', '.join(SUBMISSION_KEYS)}.")
    if missing := [key for key in SUBMISSION_KEYS if dict.get(content, key) is None]:
        raise InputError(f"its {MEMBER} lacks {', '.join(missing)}. Add what is missing.")
    return content


def write_submission(
    path: str | os.PathLike[str],
    scores: Matrix,
    epic: Relevance,
    *,
    sls_pt: int,
    sls_tl: int,
    sls_td: int,
) -> None:
    """Write `scores` as clips × sentences, in the order of the annotations."""
    if not os.fspath(path).lower().endswith(".zip"):
        raise InputError(f"--out is {path}, but a submission is a zip. End its name with .zip.")
    content = {
        "version": "0.1",
        "challenge": "multi_instance_retrieval",
        "sls_pt": sls_pt,
        "sls_tl": sls_tl,
        "sls_td": sls_td,
        "sim_mat": _arranged(scores, epic),
        "vis_ids": epic.row_ids,
        "txt_ids": epic.column_ids,
    }
    member = zipfile.ZipInfo(MEMBER, time.localtime()[:6])
    member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    # From this estimate zipfile decides whether the member needs 64-bit sizes.
    member.file_size = np.asarray(content["sim_mat"]).nbytes
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w") as archive,
        archive.open(member, "w") as file,
    ):
        _PortablePickler(file, protocol=4).dump(content)


class _PortablePickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, np.ndarray):
            return NotImplemented
        # NumPy 2 would name a function in numpy._core, which NumPy 1 lacks. The state is the same.
        return np.ndarray, ((0,),), obj.__reduce__()[2]


def _arranged(scores: Matrix, epic: Relevance) -> np.ndarray:
    if scores.shape != epic.shape:
        fix = "Save its transpose." if scores.shape == epic.shape[::-1] else "Check the split."
        raise InputError(
            f"scores has shape {scores.shape}, but must be (clips, sentences), {epic.shape}, or "
            f"(clips, clips). {fix}"
        )
    scores = scores.in_order_of(
        (Ids(epic.row_ids), Ids(epic.column_ids)), ("the annotations", "scores")
    )
    arranged = np.ascontiguousarray(HOST.asarray(scores.rows(0, 0, epic.shape[0])))
    if (is_nan := np.isnan(arranged)).any():
        place = scores.place(0, *divmod(int(is_nan.argmax()), epic.shape[1]))
        raise InputError(
            f"scores holds NaN at {place}. NaN has no rank: replace it, with -inf perhaps."
        )
    return arranged
