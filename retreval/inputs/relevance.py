"""The public face of every source of relevance."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends.arrays import is_scipy_sparse
from ..choices import OxfordSetting, ProtocolName
from ..errors import InputError, first_true
from ..ranking.probes import PairSource
from .ids import NO_IDS, Ids, Loaded, places_of, split_ids
from .label_sets import LabelSets
from .labels import sets_of_kinds, sources_of_labels
from .long_tables import Columns, Entries, entries_from_dict, grade_entries, is_long_table
from .pair_sources import not_finite, pairs_of_indices, pairs_of_matrix, pairs_of_sparse
from .run import Run
from .scores import Matrix


@dataclass(frozen=True, eq=False, repr=False)
class Relevance:
    """The grade of every (query, item) pair. Build it once with a `from_` method, and reuse it.

    It keeps what does not depend on the scores, on each device that it is used on.
    """

    source: PairSource  # the relevant pairs and their grades
    ids: tuple[Ids, Ids] = NO_IDS  # of the rows and of the columns
    ignored: PairSource | None = None  # pairs that take no rank
    one_set: bool = False  # the queries are also the items
    is_qrels: bool = False  # the columns are only the documents that it lists
    sentence_rows: np.ndarray | None = None  # from_epic: each sentence's clip row
    as_run: Run | None = None  # its other reading, if it is from a file that could be a run
    protocol: ProtocolName | None = None  # its benchmark's own

    def __post_init__(self) -> None:
        if not isinstance(self.source, PairSource):
            raise InputError("Build a Relevance with a from_ method, such as Relevance.from_dense.")

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    @property
    def row_ids(self) -> np.ndarray | None:
        """The ids of the queries, as text, if it has any."""
        return self.ids[0].names

    @property
    def column_ids(self) -> np.ndarray | None:
        """The ids of the items, as text, if it has any."""
        return self.ids[1].names

    def __repr__(self) -> str:
        return f"Relevance(shape={self.shape})"

    @classmethod
    def from_dense(cls, grades: Any) -> Relevance:
        """A (queries, items) array or scipy sparse matrix. Its positive entries are copied."""
        if is_long_table(grades):
            return cls.from_table(grades)
        if holds_sparse(grades):
            values, ids = split_ids("relevance", grades)
            return Relevance(pairs_of_sparse(values), ids)
        matrix = Matrix(grades, argument="relevance")
        return Relevance(pairs_of_matrix(matrix), matrix.ids)

    @classmethod
    def from_pairs(
        cls, rows: Any, columns: Any, grades: Any = None, shape: tuple[int, int] | None = None
    ) -> Relevance:
        """The judged pairs by index, each of grade 1 unless `grades` says otherwise."""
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
        source, ignored, ids = sources_of_labels(given, cameras)
        return Relevance(source, ids, ignored, one_set=item_labels is None)

    @classmethod
    def from_label_sets(cls, label_sets: Sequence[tuple[Any, Any]]) -> Relevance:
        """The mean Jaccard index over `[(query_verbs, item_verbs), (query_nouns, item_nouns), …]`.

        Each entry is one label or a collection of labels. Two empty sets have index 0.
        """
        kinds, ids = sets_of_kinds(label_sets)
        return Relevance(LabelSets(kinds, graded=True), ids)

    @classmethod
    def from_epic(cls, folder: str | os.PathLike[str]) -> Relevance:
        """EPIC-KITCHENS-100's clips × sentences, from the folder of its two annotation files."""
        from .datasets import read_annotations

        found = read_annotations(folder)
        kinds = [
            (labels, [labels[row] for row in found.sentence_rows])
            for labels in (found.verbs, found.nouns)
        ]
        return replace(
            cls.from_label_sets(kinds),
            ids=(Ids(found.clip_ids), Ids(found.sentence_ids)),
            sentence_rows=found.sentence_rows,
        )

    @classmethod
    def from_oxford(
        cls,
        ground_truth: str | os.PathLike[str] | Mapping[str, Any],
        setting: OxfordSetting = "medium",
    ) -> Relevance:
        """Revisited Oxford's or Paris's queries × images, from their pickle or the dict in it.

        Under "easy", "medium" and "hard", the relevant images are the easy ones, the easy and the
        hard, or the hard. The other listed ones are ignored.
        """
        from .datasets import read_ground_truth

        relevant, ignored, ids = read_ground_truth(ground_truth, setting)
        return Relevance(relevant, ids, ignored, protocol="oxford")

    @classmethod
    def from_dict(cls, qrels: Mapping[Any, Any]) -> Relevance:
        """`{query: {document: grade}}`, or `{query: {document, …}}` for grade 1. Ids are text."""
        return qrels_of(entries_from_dict("relevance", qrels, are_grades=True)[0])

    @classmethod
    def from_table(
        cls, table: Any, query: Any = None, item: Any = None, grade: Any = None
    ) -> Relevance:
        """A pandas or polars table with one row a pair. Columns with usual names need no naming.

        With no column of grades, each is 1.
        """
        return qrels_of(grade_entries("The table", table, Columns(query, item, None, None, grade)))


def qrels_of(entries: Entries, file: str | None = None) -> Relevance:
    if not entries.documents.size:
        raise InputError(f"{file or 'relevance'} is empty: it lists no document.")
    if (at := first_true(~np.isfinite(entries.values))) is not None:
        raise not_finite(entries.values[at], entries.name(at))
    # Sorted, so that the same judgments in another order are the same relevance.
    documents = np.array(sorted(set(entries.documents.tolist())), dtype=object)
    shape = (len(entries.query_ids), len(documents))
    pairs = pairs_of_indices(
        entries.queries, places_of(entries.documents, documents), entries.values, shape
    )
    pairs.file = file
    return Relevance(pairs, (Ids(entries.query_ids), Ids(documents)), is_qrels=True)


def holds_sparse(given: object) -> bool:
    return is_scipy_sparse(given.values if isinstance(given, Loaded) else given)
