"""Scores, relevance and ignored pairs, brought into one order of queries and items."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..backends import Array
from ..choices import CheckName
from ..errors import Hint, InputError, Part, option, some
from ..ranking.probes import PairSource
from .by_id import AgainstQrels, in_id_order
from .ids import Ids, Loaded, Queries, places_of, refuse_renumbered, refuse_repeats
from .ignore import IdPairs, ids_on_one_side, ignored_by_id, ignored_by_position, is_one_row
from .long_tables import is_long_table, known_columns
from .pair_sources import Pairs, pairs_of_indices
from .relevance import FROM_LISTS, Relevance, Shaped, as_relevance, is_dict, lists_ids, refuse_path
from .run import Run
from .run_scores import RunScores
from .scores import BlockReader, Matrix, ReadPlan, Scores

ScoresLike: TypeAlias = ArrayLike | Shaped | Loaded | Scores | Run | Mapping[Any, Any]

_OWNERS = ("relevance", "scores")
# The checks look at this many queries, and at this many of their scores.
_SAMPLED_QUERIES, _SAMPLED_ITEMS = 48, 32_768


@dataclass(eq=False)
class Inputs:
    """What is evaluated, with the rows and columns of the relevance."""

    scores: Scores
    relevance: PairSource
    queries: Queries
    given: Scores | Run  # the scores as they came
    judged: Relevance  # the relevance as it came

    ignored: tuple[PairSource, ...] = ()  # pairs that take no rank and are not relevant
    filtered: tuple[PairSource, ...] = ()  # pairs that take no rank, unless they are relevant
    unranked: PairSource | None = None  # pairs that take no rank, but count in R

    # For each axis, (rows,) or (columns,): where each is in the given scores, or −1 if they lack
    # it. None if they stand in the same order.
    places: tuple[np.ndarray | None, ...] = (None, None)
    item_counts: np.ndarray | None = None  # flat arrays, (queries,): how many items each has
    ties_by_id: bool = False  # `scores` orders equal scores by id
    needs_id_order: bool = False  # or the protocol asks for that
    lower_is_better: bool = False  # the ranker puts the lowest score first

    # For the checks.
    accepted: frozenset[CheckName] = frozenset()
    judges_scores: bool = False  # the scores may be refused for their values
    unstated: frozenset[str] = frozenset()  # the options whose default the scores may contradict
    ignored_ids: IdPairs | None = None  # `ignore` as it came, if that was by id
    ignores_one_row: bool = False  # `ignore` is one row for every query
    sampled_scores: list[Array] = field(default_factory=list)  # to leave a GPU with the values

    @property
    def is_qrels(self) -> bool:
        """Whether the columns are only the documents that the relevance lists."""
        return self.judged.is_qrels

    @property
    def is_ranked(self) -> bool:
        """Whether the scores only stand for an order, which `lower_is_better` does not turn."""
        return isinstance(self.given, Run) and self.given.is_ranked

    @property
    def unsorted_cells(self) -> int:
        """How many scores there are to rank. A run's are mostly in order, and count as 0."""
        return 0 if isinstance(self.given, Run) else self.given.shape[0] * self.given.shape[1]

    @property
    def one_set(self) -> bool:
        """Whether the scores or the labels say that the queries are also the items."""
        return self.judged.one_set or (isinstance(self.given, Scores) and self.given.one_set)

    @property
    def absent(self) -> tuple[np.ndarray | None, ...]:
        """For each axis, a mask of the judged queries that the scores lack, if any may lack."""
        if not self.is_qrels and not isinstance(self.given, Run):
            return (None, None)
        return tuple(None if places is None else places < 0 for places in self.places)

    def item_ids(self, axis: int) -> np.ndarray | None:
        """Return the ids of the items, where the queries lie along `axis`."""
        return self.queries.row_ids if axis else self.queries.column_ids

    def given_ids(self, axis: int) -> np.ndarray | None:
        """Return the ids of all rows or all columns of the given scores, if they have any."""
        if isinstance(self.given, Run):
            return self.given.gallery_ids if axis else self.given.query_ids
        return self.given.ids[axis].names

    def place_in_given(self, axis: int, positions: np.ndarray) -> np.ndarray:
        """Return where these rows or columns are in the given scores, or −1."""
        places = self.places[axis]
        return positions if places is None else places[positions]

    def place_in_relevance(self, axis: int, positions: np.ndarray) -> np.ndarray:
        """Return where these rows or columns of the given scores are in the relevance, or −1."""
        places = self.places[axis]
        if places is None:
            return positions
        # The last entry stands for −1.
        inverse = np.full(max(places.max(), positions.max(initial=0)) + 2, -1)
        inverse[places] = np.arange(len(places))
        inverse[-1] = -1
        return inverse[positions]

    def sampled_queries(self, axis: int) -> np.ndarray:
        """Return a few evenly spaced queries that have scores, for the checks to look at."""
        count = min(self.queries.shape[axis], _SAMPLED_ITEMS)
        queries = np.arange(0, count, max(1, count // _SAMPLED_QUERIES))[:_SAMPLED_QUERIES]
        places = self.places[axis]
        if places is None or places[queries].min() >= 0:
            return queries
        scored = np.flatnonzero(places >= 0)
        return scored[:: max(1, scored.size // _SAMPLED_QUERIES)][:_SAMPLED_QUERIES]

    def orders_by_id(self, axis: int) -> bool:
        """Whether the tie rules "first" and "last" go by id, and not by position."""
        return self.ties_by_id or (self.needs_id_order and self.item_ids(axis) is not None)

    def reader(self, axis: int, read_plan: ReadPlan) -> BlockReader:
        """Return the reader of blocks of the queries along `axis`."""
        reader, ids = self.scores.reader(axis, read_plan), self.item_ids(axis)
        return in_id_order(reader, ids) if self.needs_id_order and ids is not None else reader


def as_scores_and_relevance(scores: Any, relevance: Any) -> tuple[Scores | Run, Relevance]:
    """Return both arguments of `evaluate`, converted."""
    if isinstance(scores, Relevance) and isinstance(relevance, Run):
        raise InputError(
            "The scores look like qrels and the relevance like a run, so they look swapped. Name "
            "the run first and the qrels second",
            Hint(', or load them with kind="run" and kind="qrels".', "."),
        )
    if scores is relevance and is_long_table(scores) and not known_columns(scores.columns).grade:
        as_relevance(relevance)  # raises, if another column may hold the grades
        raise InputError(
            "One table is both the scores and the relevance, but has no column of grades: it has "
            f"{some(scores.columns, 20)}. Pass Relevance.from_table(table, grade=NAME)."
        )
    if type(scores) is np.ndarray and scores.dtype.kind == "U" and scores.ndim == 2:
        scores = scores.tolist()  # rows of ids, as item_ids[indices] gives them
    if lists_ids(scores) and lists_ids(relevance) and len(scores) != len(relevance):
        raise InputError(
            f"scores has {len(scores):,} lists and relevance {len(relevance):,}, but both must "
            "have one for each query."
        )
    if lists_ids(scores) and as_relevance(relevance).column_ids is None:
        Matrix(scores)  # raises: nothing has ids, so the text stands where numbers should
    return as_scores(scores), as_relevance(relevance)


def as_scores(given: Any) -> Scores | Run:
    """Return a source that scores every pair, or else a run."""
    if isinstance(given, Scores):
        return given
    if type(given) is np.ndarray:
        return Matrix(given)
    refuse_path("scores", given)
    if hasattr(given, "signature") and isinstance(given, Mapping):
        raise InputError(
            "The scores are a result, which is scored already. Compare or tabulate it."
        )
    if isinstance(given, Relevance):
        if given.as_run is None:
            raise InputError(
                "The scores are qrels or another relevance. The scores come first, and the "
                "relevance second."
            )
        return given.as_run
    if is_long_table(given):
        return Run.from_table(given)
    if is_dict(given):
        return Run.from_dict(given)
    if lists_ids(given):
        return Run.from_dict(dict(enumerate(given)))
    return given if isinstance(given, Run) else Matrix(given)


def sampled_rows(matrix: Matrix, axis: int, queries: np.ndarray) -> Array:
    """Return the first scores of these queries: a view, if they are evenly spaced."""
    values = (matrix.values.T if axis else matrix.values)[:, :_SAMPLED_ITEMS]
    step = int(queries[1] - queries[0]) if queries.size > 1 else 1
    if step > 0 and (np.diff(queries) == step).all():
        return values[int(queries[0]) : int(queries[-1]) + 1 : step]
    return values[queries]


def align(
    scores: Scores | Run, judged: Relevance, ignore: Any, own_ids: np.ndarray | None = None
) -> Inputs:
    """Return the inputs in the order of the relevance, matched by id where both have ids.

    `own_ids` are the ids of items that will take no rank. Qrels get a column for each.
    """
    ignored_ids = None if ignore is None else ignored_by_id(ignore, scores, judged.is_qrels)
    widened = judged
    if judged.is_qrels:
        unranked_ids = [own_ids, None if ignored_ids is None else ignored_ids.items]
        widened = _with_columns(judged, [ids for ids in unranked_ids if ids is not None])

    if isinstance(scores, Run):
        inputs = _align_run(scores, widened)
    elif judged.is_qrels:
        inputs = _align_with_qrels(scores, widened)
    else:
        inputs = _align_matrices(scores, judged)
    inputs.judged = judged

    if judged.ignored is not None:
        inputs.ignored += (judged.ignored,)
    if ignore is not None:
        ids = (
            Ids(inputs.queries.row_ids, judged.ids[0].origin),
            Ids(inputs.queries.column_ids, judged.ids[1].origin),
        )
        if ignored_ids is None:
            inputs.ignored += (ignored_by_position(ignore, ids, widened.shape),)
        else:
            inputs.ignored += (ignored_ids.placed(ids, widened.shape),)
        inputs.ignored_ids = ignored_ids
        inputs.ignores_one_row = is_one_row(ignore)
    return inputs


def without_relevance(scores: Scores | Run, ignore: Any) -> Inputs:
    """Return inputs with the scores' own rows and columns, and no relevant pair."""
    if isinstance(scores, Scores):
        nothing = Relevance(pairs_of_indices([], [], None, scores.shape), scores.ids)
        return align(scores, nothing, ignore)

    run = scores.numbered()
    assert run.entry_items is not None
    queries = len(run.bounds) - 1
    items = int(run.entry_items.max(initial=0)) + 1
    if run.gallery_ids is not None:
        items = max(items, len(run.gallery_ids))
    else:  # only what is ignored can say how many items there are
        shape = ignore.shape if hasattr(ignore, "shape") else np.shape(ignore)
        items = max(items, shape[-1] if shape else queries)
    ids = (Ids(run.query_ids), Ids(run.gallery_ids))
    nothing = Relevance(pairs_of_indices([], [], None, (queries, items)), ids)
    return align(replace(run, query_ids=None, gallery_ids=None), nothing, ignore)


def _align_matrices(scores: Scores, judged: Relevance) -> Inputs:
    if scores.shape != judged.shape and scores.shape[::-1] == judged.shape:
        raise _shapes_differ(scores.shape, judged)
    placed = scores
    if any(ids.names is not None for ids in (*scores.ids, *judged.ids)):
        # Labels often come from a shuffled frame, beside vectors that were made in that order.
        if judged.grades is not None or isinstance(judged.source, Pairs):
            for axis, what in enumerate(("row", "column")):
                refuse_renumbered(judged.ids[axis], scores.ids[axis], what, _OWNERS)
        placed = scores.in_order_of(judged.ids, _OWNERS)
    if placed.shape != judged.shape:
        raise _shapes_differ(placed.shape, judged)

    row_ids, column_ids = (
        placed.ids[axis].names if ids.names is None else ids.names
        for axis, ids in enumerate(judged.ids)
    )
    queries = Queries(judged.shape, row_ids, column_ids)
    return Inputs(placed, judged.source, queries, scores, judged, places=placed.picks)


def _align_with_qrels(scores: Scores, judged: Relevance) -> Inputs:
    if scores.row_ids is None or scores.column_ids is None:
        raise ids_on_one_side()
    assert judged.row_ids is not None and judged.column_ids is not None
    for ids, what in zip(scores.ids, ("row", "column"), strict=True):
        if ids.origin != "checked":
            refuse_repeats(ids.names, what, "scores")

    rows = _rows_of(judged.row_ids, scores.row_ids, "scores")
    places = (rows, places_of(judged.column_ids, scores.column_ids))
    queries = _matched_queries(judged, rows, scores.shape[0])
    placed = AgainstQrels(scores, places)
    return Inputs(placed, judged.source, queries, scores, judged, places=places, ties_by_id=True)


def _align_run(run: Run, judged: Relevance) -> Inputs:
    """Match each axis by id if both have ids, and else by position if the run has positions."""
    rows_by_id = run.query_ids is not None and judged.row_ids is not None
    items_by_id = run.documents(slice(0)) is not None and judged.column_ids is not None
    if (judged.is_qrels or run.entry_items is None) and not (rows_by_id and items_by_id):
        raise ids_on_one_side()
    if rows_by_id and not judged.is_qrels:
        refuse_repeats(judged.row_ids, "row", "relevance")
    if items_by_id and not judged.is_qrels:
        refuse_repeats(judged.column_ids, "column", "relevance")

    if run.query_ids is not None and judged.row_ids is not None:
        rows = _rows_of(judged.row_ids, run.query_ids, "run")
        queries = _matched_queries(judged, rows, len(run.query_ids))
    else:
        rows = None
        row_ids = run.query_ids if judged.row_ids is None else judged.row_ids
        queries = Queries(judged.shape, row_ids, judged.column_ids)
    queries = replace(queries, run_depth=int(np.diff(run.bounds).max(initial=0)))
    placed = RunScores(run, judged.shape, rows, judged.column_ids if items_by_id else None)
    return Inputs(
        placed, judged.source, queries, run, judged, places=(rows, None), ties_by_id=items_by_id
    )


def _rows_of(judged_ids: np.ndarray, scored_ids: np.ndarray, owner: str) -> np.ndarray:
    """Return where each judged query is among the scored ones, or −1."""
    rows = places_of(judged_ids, scored_ids)
    if len(scored_ids) and rows.max() < 0:
        raise InputError(
            f"The {owner} and relevance share no query: the {owner} has {some(scored_ids)} and "
            f"relevance has {some(judged_ids)}. Check that they belong together."
        )
    return rows


def _matched_queries(judged: Relevance, rows: np.ndarray, scored_count: int) -> Queries:
    shared = int(np.count_nonzero(rows >= 0))
    return Queries(
        judged.shape,
        judged.row_ids,
        judged.column_ids,
        missing_from_run=len(rows) - shared,
        only_in_run=scored_count - shared,
    )


def _with_columns(qrels: Relevance, wanted: list[np.ndarray]) -> Relevance:
    """Return the qrels with a column for each wanted id, even if it was never judged."""
    if not wanted:
        return qrels
    assert qrels.column_ids is not None and isinstance(qrels.source, Pairs)
    ids = np.concatenate(wanted)
    added = sorted(set(ids[places_of(ids, qrels.column_ids) < 0].tolist()))
    column_ids = np.concatenate([qrels.column_ids, np.array(added, dtype=object)])
    wider = qrels.source.widened(len(column_ids))
    return replace(qrels, source=wider, ids=(qrels.ids[0], Ids(column_ids)))


def _shapes_differ(shape: tuple[int, int], judged: Relevance) -> InputError:
    fix: list[Part] = ["Both must be (queries, items)."]
    surplus = {abs(judged.shape[axis] - shape[axis]) for axis in (0, 1)}
    if shape[::-1] == judged.shape:
        fix = [
            "One is the transpose of the other: ",
            Hint("pass scores.T, or transpose the relevance.", "save one of them transposed."),
        ]
    elif judged.sentence_rows is not None and shape == (judged.shape[0],) * 2:
        fix = ["For one text a clip, pass scores[:, relevance.sentence_rows]."]
    elif surplus <= {0, 1}:
        fix += [" If a file's header or index was read as data, load it with "]
        fix += [option("header", True), " or ", option("index", True), "."]
    if judged.grades is not None and shape[0] == judged.shape[0] and shape[1] > judged.shape[1]:
        fix += [Hint(f" {FROM_LISTS}", "")]
    return InputError(f"scores has shape {shape}, but relevance has shape {judged.shape}. ", *fix)
