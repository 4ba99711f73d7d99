"""Scores and vectors with one text a clip, narrowed to EPIC-KITCHENS-100's sentences."""

from __future__ import annotations

import numpy as np

from ...errors import InputError, warn
from ...ids.loaded import Loaded
from ...ids.matching import positions_of
from ...relevance import Relevance
from ...scores.matrix import Matrix


def sentence_columns(path: str, scores: Loaded, epic: Relevance) -> Matrix:
    """Clips × clips becomes clips × sentences, with no copy. Any other shape stays as it is."""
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
