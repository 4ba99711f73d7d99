"""The public face of every source of relevance."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends.arrays import is_scipy_sparse
from ..errors import InputError
from ..ids.entries import Entries, entries_from_dict
from ..ids.loaded import Loaded
from ..ids.matching import positions_of
from ..scores.matrix import Matrix
from .label_sets import LabelSets, number_sets, sets_of_multi_hot
from .labels import EqualLabels, as_labels, number_labels, number_values
from .pairs import pairs_of_indices, pairs_of_matrix, pairs_of_sparse
from .readers import Source

_LABELS = ("query_labels", "item_labels")
_CAMERAS = ("cameras[0]", "cameras[1]")


@dataclass(frozen=True, eq=False, repr=False)
class Relevance:
    """The grade of every (query, item) pair. Build it once with a `from_` method, and reuse it.

    It keeps what does not depend on the scores, on each device that it is used on.
    """

    _source: Source
    row_ids: np.ndarray | None = None
    column_ids: np.ndarray | None = None
    sentence_rows: np.ndarray | None = None  # from_epic: each sentence's clip row
    _ignored: Source | None = None
    _one_set: bool = False  # the queries are also the items
    _judged_only: bool = False  # the columns are not the whole collection

    def __post_init__(self) -> None:
        if not isinstance(self._source, Source):
            raise InputError("Build a Relevance with a from_ method, such as Relevance.from_dense.")

    @property
    def shape(self) -> tuple[int, int]:
        return self._source.shape

    def __repr__(self) -> str:
        return f"Relevance(shape={self.shape})"

    @classmethod
    def from_dense(cls, grades: Any) -> Relevance:
        """A (queries, items) array or scipy sparse matrix. Its positive entries are copied."""
        loaded = grades if isinstance(grades, Loaded) else Loaded(grades)
        if is_scipy_sparse(loaded.values):
            pairs = pairs_of_sparse(loaded.values)
        else:
            pairs = pairs_of_matrix(Matrix(loaded.values, argument="relevance"))
        return cls(pairs, loaded.row_ids, loaded.column_ids)

    @classmethod
    def from_pairs(
        cls, rows: Any, columns: Any, grades: Any = None, shape: tuple[int, int] | None = None
    ) -> Relevance:
        """The relevant pairs by index, each of grade 1 unless `grades` says otherwise."""
        return cls(pairs_of_indices(rows, columns, grades, shape))

    @classmethod
    def from_labels(
        cls, query_labels: Any, item_labels: Any = None, *, cameras: Any = None
    ) -> Relevance:
        """Grade 1 for equal labels or, with 2-D multi-hot labels, for any shared one.

        Without `item_labels`, the queries are the items. With `cameras=(query_cameras,
        item_cameras)`, pairs of equal label and camera are ignored.
        """
        given = (query_labels, query_labels if item_labels is None else item_labels)
        ids = [labels.row_ids if isinstance(labels, Loaded) else None for labels in given]
        queries, items = sides = list(map(as_labels, _LABELS, given))
        if queries.shape[1:] != items.shape[1:]:
            raise InputError(
                f"query_labels has shape {queries.shape} and item_labels {items.shape}, but both "
                "must be flat, or both multi-hot over the same classes."
            )
        ignored = None
        if queries.ndim == 2:
            if cameras is not None:
                raise InputError("cameras needs one identity an entry, not multi-hot labels.")
            query_sets, item_sets = map(sets_of_multi_hot, _LABELS, sides)
            source: Source = LabelSets([(query_sets, item_sets)], graded=False)
        else:
            classes = number_labels(_LABELS, [side.tolist() for side in sides])
            source = EqualLabels(*classes)
            if cameras is not None:
                ignored = _same_camera(classes, ids, cameras)
        return cls(source, ids[0], ids[1], _ignored=ignored, _one_set=item_labels is None)

    @classmethod
    def from_label_sets(cls, label_sets: Sequence[tuple[Any, Any]]) -> Relevance:
        """The mean Jaccard index over `[(query_verbs, item_verbs), (query_nouns, item_nouns), …]`.

        Each entry is one label or a collection of labels. Two empty sets have index 0.
        """
        if not (isinstance(label_sets, Sequence) and label_sets and all(map(_is_pair, label_sets))):
            raise InputError(
                "label_sets must be a list with one (query_labels, item_labels) pair for each kind "
                "of label, such as [(query_verbs, item_verbs), (query_nouns, item_nouns)]."
            )
        kinds = [
            number_sets([f"label_sets[{kind}][{side}]" for side in (0, 1)], sides)
            for kind, sides in enumerate(label_sets)
        ]
        shapes = [(len(queries), len(items)) for queries, items in kinds]
        if len(set(shapes)) > 1:
            raise InputError(
                f"label_sets lists {' and '.join(map(str, shapes))} (queries, items), but every "
                "kind of label must cover the same queries and items."
            )
        return cls(LabelSets(kinds, graded=True))

    @classmethod
    def from_epic(cls, folder: str | os.PathLike[str]) -> Relevance:
        """EPIC-KITCHENS-100's clips × sentences, from the folder of its two annotation files."""
        from .epic import read_annotations

        found = read_annotations(folder)
        kinds = [
            (labels, [labels[row] for row in found.sentence_rows])
            for labels in (found.verbs, found.nouns)
        ]
        return replace(
            cls.from_label_sets(kinds),
            row_ids=found.clip_ids,
            column_ids=found.sentence_ids,
            sentence_rows=found.sentence_rows,
        )

    @classmethod
    def from_dict(cls, qrels: Mapping[Any, Mapping[Any, float]]) -> Relevance:
        """`{query: {document: grade}}`, for a run with ids. Ids are compared as text."""
        entries = qrels if isinstance(qrels, Entries) else entries_from_dict("relevance", qrels)
        # Sorted, so that the same judgements in another order are the same relevance.
        documents = sorted(set(entries.documents.tolist()))
        _, columns = number_values([documents, entries.documents.tolist()])
        rows = np.arange(len(entries.query_ids)).repeat(np.diff(entries.offsets))
        shape = (len(entries.query_ids), len(documents))
        pairs = pairs_of_indices(rows, columns, entries.values, shape)
        return cls(pairs, entries.query_ids, np.array(documents, dtype=object), _judged_only=True)


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _same_camera(
    classes: list[np.ndarray], ids: list[np.ndarray | None], cameras: Any
) -> EqualLabels:
    if not _is_pair(cameras):
        raise InputError("cameras must be a pair: (query_cameras, item_cameras).")
    sides = []
    for argument, given, identities, wanted in zip(_CAMERAS, cameras, classes, ids, strict=True):
        side = as_labels(argument, given)
        if wanted is not None and isinstance(given, Loaded) and given.row_ids is not None:
            side = side[positions_of(wanted, given.row_ids, "row", ("the labels", "the cameras"))]
        if side.shape != identities.shape:
            raise InputError(
                f"{argument} has shape {side.shape}, but must have one camera for each of the "
                f"{identities.size:,} labels."
            )
        sides.append(side.tolist())
    numbered = zip(classes, number_labels(_CAMERAS, sides), strict=True)
    return EqualLabels(
        *number_values(zip(ids.tolist(), seen.tolist(), strict=True) for ids, seen in numbered)
    )
