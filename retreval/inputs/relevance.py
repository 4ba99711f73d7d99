"""`Relevance`: the grade of every pair, from any of the forms in which users hold it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..backends.arrays import is_scipy_sparse
from ..choices import EPIC_TERMS, EpicTerm, OxfordSetting, ProtocolName
from ..errors import Hint, InputError, check_choice, check_count, first_true
from ..ranking.probes import PairSource
from .ids import NO_IDS, Ids, Loaded, places_of, split_ids
from .label_values import Labels
from .labels import EqualLabels, pairs_of_label_sets, pairs_of_labels
from .long_tables import is_long_table
from .pair_sources import Dense, not_finite, pairs_of_indices, pairs_of_matrix, pairs_of_sparse
from .run import Run, grades_from_dict, grades_from_table
from .scores import Matrix

if TYPE_CHECKING:
    from pandas import DataFrame

FROM_LISTS = (
    "If it lists the positions of each query's relevant items, pass "
    "Relevance.from_lists(positions, items)."
)


@dataclass(frozen=True, eq=False, repr=False)
class Relevance:
    """The grade of every (query, item) pair. A pair with a grade above 0 is relevant.

    Build it once with a `from_` method, and pass it to `evaluate` as often as you like. It keeps
    what does not depend on the scores, on each device that it is used on.

    It has `shape`, `row_ids` and `column_ids`. EPIC's also has `annotations` and `sentence_rows`.
    The constructor and the other attributes are internal.

    Example:
        >>> relevance = retreval.Relevance.from_labels(["cat", "dog"], ["dog", "cat", "cat"])
        >>> relevance.shape
        (2, 3)
        >>> retreval.evaluate([[0.1, 0.9, 0.8], [0.5, 0.6, 0.2]], relevance, "MRR")["MRR"]
        0.75
    """

    source: PairSource  # the relevant pairs and their grades
    ids: tuple[Ids, Ids] = NO_IDS  # of the rows and of the columns
    ignored: PairSource | None = None  # pairs that take no rank
    labels: tuple[Labels, ...] = ()  # each kind of label that it was built from
    grades: Matrix | None = None  # the caller's own array, if `source` reads from it in place
    one_set: bool = False  # the queries are also the items
    is_qrels: bool = False  # the columns are only the documents that it lists
    with_scores: bool = False  # it is from a table that holds the scores too
    as_run: Run | None = None  # its other reading, if it is from a file that could be a run
    protocol: ProtocolName | None = None  # its benchmark's own
    sentence_rows: np.ndarray | None = None  # from_epic, (sentences,): each one's clip row
    epic_folder: str | None = None  # from_epic: where its annotations are

    def __post_init__(self) -> None:
        if not isinstance(self.source, PairSource):
            raise InputError("Build a Relevance with a from_ method, such as Relevance.from_dense.")

    @property
    def shape(self) -> tuple[int, int]:
        """The number of queries, and of items."""
        return self.source.shape

    @property
    def row_ids(self) -> np.ndarray | None:
        """The ids of the queries, as text, if it has any."""
        return self.ids[0].names

    @property
    def column_ids(self) -> np.ndarray | None:
        """The ids of the items, as text, if it has any."""
        return self.ids[1].names

    @property
    def is_from_classes(self) -> bool:
        """Whether it was built from one label for each query and item, which `labels[0]` holds."""
        return bool(self.labels) and isinstance(self.source, EqualLabels)

    @cached_property
    def annotations(self) -> DataFrame:
        """EPIC's annotations, a pandas table by narration id, if it was built by `from_epic`.

        A column labels the clips and the sentences alike, so it serves as the groups of `by` or
        as the texts of `explain`.
        """
        from .datasets import clip_annotations

        if self.epic_folder is None:
            raise AttributeError("Only a Relevance from Relevance.from_epic has annotations.")
        return clip_annotations(self.epic_folder)

    def __repr__(self) -> str:
        return f"Relevance(shape={self.shape})"

    @classmethod
    def from_dense(cls, grades: Any) -> Relevance:
        """Return the relevance of a matrix of grades. Its positive entries are copied.

        Args:
            grades: A (queries, items) array, data frame or scipy sparse matrix.

        Example:
            >>> retreval.Relevance.from_dense([[2, 0, 1], [0, 1, 0]])
            Relevance(shape=(2, 3))
        """
        if is_long_table(grades):
            return cls.from_table(grades)
        if holds_sparse(grades):
            values, ids = split_ids("relevance", grades)
            return cls(pairs_of_sparse(values), ids)
        matrix = Matrix(grades, argument="relevance")
        return cls(pairs_of_matrix(matrix), matrix.ids)

    @classmethod
    def from_pairs(
        cls, rows: Any, columns: Any, grades: Any = None, shape: tuple[int, int] | None = None
    ) -> Relevance:
        """Return the relevance of pairs that are listed by position. The others are unjudged.

        Args:
            rows: The query of each pair, counted from 0.
            columns: The item of each pair.
            grades: The grade of each pair. By default it is 1.
            shape: (queries, items). It is required.

        Example:
            >>> retreval.Relevance.from_pairs([0, 0, 1], [0, 2, 1], shape=(2, 3))
            Relevance(shape=(2, 3))
        """
        return cls(pairs_of_indices(rows, columns, grades, shape))

    @classmethod
    def from_lists(cls, positives: Any, items: int) -> Relevance:
        """Return the relevance that gives grade 1 to the items that each query lists.

        Args:
            positives: For each query, the position of its relevant item, or a list of positions.
                In a (queries, k) array, −1 is no item.
            items: How many items there are.

        Example:
            >>> relevance = retreval.Relevance.from_lists([[0, 2], 1], items=3)
            >>> retreval.evaluate([[0.9, 0.5, 0.7], [0.8, 0.6, 0.1]], relevance, "mAP")["mAP"]
            0.75
        """
        count = check_count("items", items)
        values, (query_ids, _) = split_ids("positives", positives)
        lists = _position_lists(values)
        rows = np.arange(len(lists)).repeat(list(map(len, lists)))
        columns = _checked_positions(lists, rows, count)
        pairs = pairs_of_indices(rows, columns, None, (len(lists), count))
        pairs.zero_cells = None  # every item is judged
        return cls(pairs, (query_ids, Ids()))

    @classmethod
    def from_labels(
        cls, query_labels: Any, item_labels: Any = None, *, cameras: Any = None
    ) -> Relevance:
        """Return the relevance that gives grade 1 to the pairs of equal label.

        Args:
            query_labels: A number or a text for each query. With (queries, classes) multi-hot
                rows, a pair is relevant if it shares any label.
            item_labels: The same for the items. Without them, the queries are the items.
            cameras: `(query_cameras, item_cameras)`. Pairs of equal label and camera are ignored.

        Example:
            >>> retreval.Relevance.from_labels([7, 3], [3, 7, 7], cameras=([0, 0], [1, 0, 1]))
            Relevance(shape=(2, 3))
        """
        one_set = item_labels is None
        pairs = pairs_of_labels(query_labels, query_labels if one_set else item_labels, cameras)
        return cls(**pairs._asdict(), one_set=one_set)

    @classmethod
    def from_label_sets(cls, label_sets: Sequence[tuple[Any, Any]]) -> Relevance:
        """Return the relevance whose grade is the mean Jaccard index over several kinds of label.

        Args:
            label_sets: For each kind, `(query_labels, item_labels)`. Each entry of those is one
                label or a collection of labels. Two empty sets have index 0.

        Example:
            >>> verbs = (["cut"], ["cut", "wash"])
            >>> nouns = ([{"knife", "onion"}], [{"onion"}, {"pan"}])
            >>> relevance = retreval.Relevance.from_label_sets([verbs, nouns])
            >>> retreval.evaluate([[0.9, 0.1]], relevance, "DCG")["DCG"]
            0.75
        """
        return cls(**pairs_of_label_sets(label_sets)._asdict())

    @classmethod
    def from_epic(cls, folder: str | os.PathLike[str], only: EpicTerm | None = None) -> Relevance:
        """Return the relevance of EPIC-KITCHENS-100's clips (rows) to its sentences (columns).

        It has `row_ids`, `column_ids`, `annotations`, and `sentence_rows`: each sentence's clip.

        Args:
            folder: Where EPIC_100_retrieval_test.csv and EPIC_100_retrieval_test_sentence.csv are.
            only: "verbs" grades a pair by its verb alone, and "nouns" by its nouns alone. By
                default the grade is the mean of the two.

        Example:
            >>> retreval.Relevance.from_epic("retrieval_annotations")  # doctest: +SKIP
            Relevance(shape=(9668, 3842))
        """
        from .datasets import read_annotations

        terms = EPIC_TERMS if only is None else [check_choice("only", only, EPIC_TERMS)]
        clips = read_annotations(folder)
        kinds = []
        for term in terms:
            labels = getattr(clips, term)
            kinds.append((labels, [labels[row] for row in clips.sentence_rows]))
        return replace(
            cls.from_label_sets(kinds),
            ids=(Ids(clips.clip_ids), Ids(clips.sentence_ids)),
            protocol="epic",
            sentence_rows=clips.sentence_rows,
            epic_folder=os.path.abspath(folder),
        )

    @classmethod
    def from_oxford(
        cls,
        ground_truth: str | os.PathLike[str] | Mapping[str, Any],
        setting: OxfordSetting = "medium",
    ) -> Relevance:
        """Return the relevance of Revisited Oxford's or Paris's images to its queries.

        Args:
            ground_truth: The path of its pickle, such as gnd_roxford5k.pkl, or the dict in it.
            setting: Which images are relevant: the "easy" ones, the "hard" ones, or both under
                "medium". The other listed images are ignored.

        Example:
            >>> lists = {"easy": [0], "hard": [2], "junk": [1]}
            >>> truth = {"imlist": ["a", "b", "c"], "qimlist": ["q"], "gnd": [lists]}
            >>> retreval.Relevance.from_oxford(truth, "hard")
            Relevance(shape=(1, 3))
        """
        from .datasets import read_ground_truth

        relevant, ignored, ids = read_ground_truth(ground_truth, setting)
        return cls(relevant, ids, ignored, protocol="oxford")

    @classmethod
    def from_dict(cls, qrels: Mapping[Any, Any]) -> Relevance:
        """Return the relevance of qrels that list documents by id. Ids are compared as text.

        Args:
            qrels: `{query: {document: grade}}`, or `{query: {document, …}}` for grade 1.

        Example:
            >>> retreval.Relevance.from_dict({"q1": {"a": 2, "b": 0}, "q2": {"c": 1}})
            Relevance(shape=(2, 3))
        """
        return qrels_of(grades_from_dict(qrels))

    @classmethod
    def from_table(
        cls, table: Any, query: Any = None, item: Any = None, grade: Any = None
    ) -> Relevance:
        """Return the relevance of a pandas or polars table that has one row for each pair.

        Args:
            table: The table.
            query: The column of the queries' ids. One with a usual name, such as "qid", is found.
            item: The column of the items' ids, likewise.
            grade: The column of the grades, likewise. False gives every pair grade 1.

        Example:
            >>> table = pd.DataFrame({"qid": [1, 1], "movie": ["a", "b"], "stars": [5, 0]})
            >>> retreval.Relevance.from_table(table, item="movie", grade="stars")
            Relevance(shape=(1, 2))
        """
        return qrels_of(grades_from_table(table, query, item, grade))


class Shaped(Protocol):
    """An array of torch or cupy, a sparse matrix or a data frame."""

    @property
    def shape(self) -> Any: ...


RelevanceLike: TypeAlias = ArrayLike | Shaped | Loaded | Relevance | Mapping[Any, Any]


def as_relevance(given: Any, argument: str = "relevance") -> Relevance:
    """Return a `Relevance`. A dense array of grades is not copied."""
    if isinstance(given, Relevance):
        return given
    refuse_path(argument, given)
    if isinstance(given, Run):
        if not given.may_be_grades:
            raise InputError(
                f"{argument} is a run, but must be grades or qrels. The scores come first, and the "
                "relevance second."
            )
        return qrels_of(given.as_grades())
    if type(given) is not np.ndarray:
        if is_dict(given):
            return Relevance.from_dict(given)
        if lists_ids(given):
            return Relevance.from_dict(dict(enumerate(given)))
        if holds_sparse(given) or is_long_table(given):
            return Relevance.from_dense(given)
    try:
        matrix = Matrix(given, argument=argument)
    except InputError as error:
        if not _may_list_positions(given):
            raise
        raise InputError(*error.parts, Hint(f" {FROM_LISTS}", "")) from None
    return Relevance(Dense(matrix), matrix.ids, grades=matrix)


def is_dict(given: object) -> bool:
    return isinstance(given, Mapping) and not is_scipy_sparse(given)


def refuse_path(argument: str, given: object) -> None:
    if isinstance(given, str | os.PathLike):
        raise InputError(f"{argument} is a path. Pass retreval.load({os.fspath(given)!r}).")


def lists_ids(given: object) -> bool:
    """Whether it is a list with, for each query, a list or set of ids as text."""
    if not isinstance(given, list | tuple):
        return False
    for listed in given:
        if not isinstance(listed, list | tuple | set | frozenset):
            return False
        if listed:
            return isinstance(next(iter(listed)), str)
    return False


def _may_list_positions(given: Any) -> bool:
    """Whether something that is no matrix of grades has the form that `from_lists` takes."""
    return isinstance(given, list | tuple) or getattr(given, "ndim", None) == 1


def _position_lists(positives: Any) -> list[list[Any]]:
    """Return each query's positions as a list, without the −1 that pads an array."""
    is_padded = getattr(positives, "ndim", None) == 2 and hasattr(positives, "tolist")
    if hasattr(positives, "tolist"):
        positives = positives.tolist()
    if not isinstance(positives, Sequence) or isinstance(positives, str) or not positives:
        raise InputError(
            "positives must list, for each query, the position of its relevant item or a list of "
            "positions. For ids, use Relevance.from_dict."
        )
    if is_padded:
        return [[position for position in row if position != -1] for row in positives]
    lists = []
    for entry in map(_as_python, positives):
        is_list = isinstance(entry, Iterable) and not isinstance(entry, str | bytes | Mapping)
        lists.append(list(map(_as_python, entry)) if is_list else [entry])
    return lists


def _as_python(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _checked_positions(lists: list[list[Any]], rows: np.ndarray, count: int) -> np.ndarray:
    """Return the positions, laid end to end. `rows` gives the query of each."""
    positions = [position for listed in lists for position in listed]
    for entry, position in enumerate(positions):
        is_whole = type(position) is int or (type(position) is float and position.is_integer())
        if not is_whole or not 0 <= position < count:
            raise InputError(
                f"positives[{rows[entry]}] holds {position!r:.40}, but must hold positions of "
                f"items, from 0 to {count - 1}."
            )
    return np.array(positions, np.int64)


def qrels_of(judged: Run, file: str | None = None) -> Relevance:
    """Return the relevance of judgments that are listed by id, as a run of grades."""
    assert judged.query_ids is not None
    grades, listed = judged.entry_scores, judged.documents()
    if not grades.size:
        raise InputError(f"{file or 'relevance'} is empty: it lists no document.")
    if (at := first_true(~np.isfinite(grades))) is not None:
        raise not_finite(grades[at], judged.describe(at))
    # Sorted, so that the same judgments in another order are the same relevance.
    documents = np.array(sorted(set(listed.tolist())), dtype=object)
    shape = (len(judged.query_ids), len(documents))
    pairs = pairs_of_indices(judged.entry_queries, places_of(listed, documents), grades, shape)
    pairs.file = file
    ids = (Ids(judged.query_ids), Ids(documents))
    return Relevance(pairs, ids, is_qrels=True, with_scores=judged.has_scores_too)


def holds_sparse(given: object) -> bool:
    return is_scipy_sparse(given.values if isinstance(given, Loaded) else given)
