"""Any source of scores, paired with any source of relevance."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import Hint, InputError, Part, option, some, warn
from ..ids.matching import Ids, places_of, warn_if_renumbered
from ..ids.spelling import refuse_repeats
from ..records.outcome import Queries
from ..relevance.dense import Dense
from ..relevance.pairs import Pairs
from ..relevance.relevance import Judgments
from ..scores.against_qrels import AgainstQrels
from ..scores.run import Retrieved
from ..scores.run_scores import RunScores
from ..scores.source import Scores
from .lined_up import Inputs
from .removals import ids_on_one_side, pairs_by_id, removal_by_position

_OWNERS = ("relevance", "scores")


def line_up(
    scores: Scores | Retrieved,
    judged: Judgments,
    ignore: Any,
    orders_by_id: bool = False,
    needs_own_ids: bool = False,
) -> Inputs:
    """With `needs_own_ids`, qrels get a column for each query's own id."""
    if judged.is_qrels:
        ignored = None if ignore is None else pairs_by_id(ignore, scores)
        wanted = [] if ignored is None else [ignored.items]
        wide = _with_columns(judged, [*wanted, *([judged.ids[0].names] if needs_own_ids else [])])
        inputs = (
            _run(scores, wide) if isinstance(scores, Retrieved) else _against_qrels(scores, wide)
        )
        inputs.is_qrels, inputs.removals = (
            True,
            () if ignored is None else (ignored.placed(wide.ids, wide.shape),),
        )
        return inputs
    inputs = _run(scores, judged) if isinstance(scores, Retrieved) else _matrix(scores, judged)
    inputs.needs_id_order = orders_by_id and not inputs.scores.is_run
    inputs.removals = () if judged.ignored is None else (judged.ignored,)
    if ignore is not None:
        ids = (
            Ids(inputs.queries.row_ids, judged.ids[0].origin),
            Ids(inputs.queries.column_ids, judged.ids[1].origin),
        )
        inputs.removals += (removal_by_position(ignore, ids, judged.shape),)
    return inputs


def _matrix(scores: Scores, judged: Judgments) -> Inputs:
    # Labels often come from a shuffled frame, beside vectors that were made in that order.
    if isinstance(judged.source, Dense | Pairs):
        for own, theirs, what in zip(judged.ids, scores.ids, ("row", "column"), strict=True):
            warn_if_renumbered(own, theirs, what, _OWNERS)
    if scores.shape != judged.shape and scores.shape[::-1] == judged.shape:
        raise _shapes_differ(scores.shape, judged)
    placed = scores.in_order_of(judged.ids, _OWNERS)
    if placed.shape != judged.shape:
        raise _shapes_differ(placed.shape, judged)
    row_ids, column_ids = (
        theirs.names if own.names is None else own.names
        for own, theirs in zip(judged.ids, placed.ids, strict=True)
    )
    queries = Queries(judged.shape, row_ids, column_ids)
    return Inputs(placed, judged.source, (), queries, scores, scores.one_set or judged.one_set)


def _against_qrels(scores: Scores, judged: Judgments) -> Inputs:
    (row_ids, _), (column_ids, _) = judged.ids
    if scores.row_ids is None or scores.column_ids is None:
        raise ids_on_one_side()
    assert row_ids is not None and column_ids is not None
    for ids, what in ((scores.ids[0], "row"), (scores.ids[1], "column")):
        if ids.origin != "checked":
            refuse_repeats(ids.names, what, "scores")
    rows, columns = (
        _rows_of(row_ids, scores.row_ids, "scores"),
        places_of(column_ids, scores.column_ids),
    )
    if columns.max() < 0:
        _warn_of_no_document(scores.column_ids, column_ids)
    missing = int((rows < 0).sum())
    queries = Queries(
        judged.shape, row_ids, column_ids, missing, scores.shape[0] - len(rows) + missing
    )
    placed = AgainstQrels(scores, (rows, columns))
    return Inputs(
        placed,
        judged.source,
        (),
        queries,
        scores,
        scores.one_set,
        absent=(rows < 0, columns < 0),
        ties_by_id=True,
    )


def _run(run: Retrieved, judged: Judgments) -> Inputs:
    """Each axis goes by id if both have ids, and else by position if the run has positions."""
    (row_ids, _), (column_ids, _) = judged.ids
    has_documents = run.item_ids is not None or run.listed_ids is not None
    rows_by_id, items_by_id = (
        run.query_ids is not None and row_ids is not None,
        has_documents and column_ids is not None,
    )
    if (judged.is_qrels or run.indices is None) and not (rows_by_id and items_by_id):
        raise ids_on_one_side()
    if not judged.is_qrels:
        for ids, what, is_used in (
            (row_ids, "row", rows_by_id),
            (column_ids, "column", items_by_id),
        ):
            if is_used:
                refuse_repeats(ids, what, "relevance")
    rows, queries = (
        None,
        Queries(judged.shape, run.query_ids if row_ids is None else row_ids, column_ids),
    )
    if row_ids is not None and run.query_ids is not None:
        rows = (
            _rows_of(row_ids, run.query_ids, "run")
            if len(run.query_ids)
            else np.full(len(row_ids), -1)
        )
        missing = int((rows < 0).sum())
        queries = Queries(
            judged.shape, row_ids, column_ids, missing, len(run.query_ids) - len(rows) + missing
        )
    placed = RunScores(run, judged.shape, rows, column_ids if items_by_id else None)
    if items_by_id and run.scores.size and not placed.lists_a_judged_item():
        _warn_of_no_document(run.documents(slice(6)), column_ids)
    absent = (None if rows is None else rows < 0, None)
    return Inputs(
        placed,
        judged.source,
        (),
        queries,
        run,
        judged.one_set,
        absent=absent,
        ties_by_id=items_by_id,
    )


def _rows_of(judged_ids: np.ndarray, own_ids: np.ndarray, owner: str) -> np.ndarray:
    rows = places_of(judged_ids, own_ids)
    if rows.max() < 0:
        raise InputError(
            f"The {owner} and relevance share no query: the {owner} has {some(own_ids)} and "
            f"relevance has {some(judged_ids)}. Check that they belong together."
        )
    return rows


def _warn_of_no_document(retrieved: Any, judged: Any) -> None:
    warn(
        f"The scores and relevance share no document, so every figure is 0: the scores have "
        f"{some(retrieved)} and relevance has {some(judged)}. Check that they spell their ids "
        "alike."
    )


def _with_columns(judged: Judgments, wanted: list[Any]) -> Judgments:
    """An ignored document takes no rank, so it needs a column even if it was never judged."""
    if not wanted:
        return judged
    own, ids = judged.ids[1].names, np.concatenate(wanted)
    assert own is not None and isinstance(judged.source, Pairs)
    added = np.array(sorted(set(ids[places_of(ids, own) < 0].tolist())), dtype=object)
    wider = judged.source.widened(len(own) + len(added))
    return judged._replace(source=wider, ids=(judged.ids[0], Ids(np.concatenate([own, added]))))


def _shapes_differ(shape: tuple[int, int], judged: Judgments) -> InputError:
    fix: list[Part] = ["Both must be (queries, items)."]
    if shape[::-1] == judged.shape:
        fix = [
            "One is the transpose of the other: ",
            Hint("pass scores.T, or transpose the relevance.", "save one of them transposed."),
        ]
    elif judged.has_sentence_rows and shape == (judged.shape[0],) * 2:
        fix = ["For one text a clip, pass scores[:, relevance.sentence_rows]."]
    elif {abs(theirs - ours) for ours, theirs in zip(shape, judged.shape, strict=True)} <= {0, 1}:
        fix += [
            " If a file's header or index was read as data, load it with ",
            option("header", True),
            " or ",
            option("index", True),
            ".",
        ]
    return InputError(f"scores has shape {shape}, but relevance has shape {judged.shape}. ", *fix)
