"""`explain`: one query's ranking, item by item."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..backends import HOST
from ..choices import SIDES, Side
from ..errors import InputError, check_choice, check_count, check_switch, first_true, some
from ..inputs.align import Inputs, ScoresLike
from ..inputs.ids import as_ids, places_of, spell, split_ids
from ..inputs.ignore import items_of
from ..inputs.relevance import RelevanceLike
from ..inputs.scores import Row
from ..ranking.contract import NaNScore
from ..ranking.ranking import order_items
from ..ranking.sort import rank_keys
from .evaluate import prepare, row_reader
from .job import Job
from .loop import nan_error

if TYPE_CHECKING:
    from pandas import DataFrame

_SCORES_AT_ONCE = 2**18


class Ranked(NamedTuple):
    """A query's best items, and then its best relevant ones beyond. Each array has one an item."""

    ranks: np.ndarray  # with ties averaged, the middle of each group; NaN if it was not retrieved
    names: np.ndarray  # ids, or else positions
    scores: np.ndarray
    grades: np.ndarray

    @property
    def first_relevant_rank(self) -> float:
        at = first_true(self.grades > 0)
        return math.nan if at is None else float(self.ranks[at])


def explain(
    scores: ScoresLike | Mapping[str, ScoresLike],
    relevance: RelevanceLike,
    query: Any,
    k: int = 10,
    direction: Side = "rows",
    *,
    side_by_side: bool = False,
    texts: Any = None,
    **options: Any,
) -> DataFrame:
    """Return one query's `k` best items, and then its `k` best relevant ones beyond those.

    Args:
        scores: As in `evaluate`. With `side_by_side`, a dict from each system's name to its scores.
        relevance: As in `evaluate`.
        query: The query's id or, if it is none, its position.
        k: How many items to list. The default is 10.
        direction: Whether the query is one of the "rows" (the default) or of the "columns".
        side_by_side: Whether `scores` holds several systems. The default is False.
        texts: What to show beside each item: a dict or Series by id, or a list by position. A
            tuple `(query_texts, item_texts)` gives the query's text too. With EPIC's relevance, the
            default is the narrations.
        **options: Other keywords of `evaluate`, such as `protocol`, `ties` and `ignore`. Given the
            ones that it had, the ranks are the ones that it used.

    Returns:
        A pandas table with the columns rank, item, score and grade, and text if there are texts.
        Side by side, each system has those columns under its name. Tied items share their mean
        rank, and a relevant item that was not retrieved has none. `attrs` holds the "query" and
        its "query_text".

    Example:
        >>> retreval.explain([[0.2, 0.9, 0.5]], [[1, 0, 0]], 0, k=1, texts=["cat", "dog", "fox"])
           rank  item  score  grade text
        0     1     1    0.9    0.0  dog
        1     3     0    0.2    1.0  cat
    """
    import pandas as pd

    k, side = check_count("k", k), check_choice("direction", direction, SIDES)

    def table_of(system: Any) -> DataFrame:
        job = prepare(system, relevance, direction=side, judges_scores=False, **options)
        return _table(job, SIDES.index(side), query, k, texts)

    if not check_switch("side_by_side", side_by_side):
        _refuse_systems(scores)
        return table_of(scores)
    if not isinstance(scores, Mapping) or not scores:
        raise InputError("With side_by_side=True, scores must be a dict of {name: scores}.")
    tables = {name: table_of(system) for name, system in scores.items()}
    if len(set(map(len, tables.values()))) > 1:  # or the empty rows would turn integers into floats
        for table in tables.values():
            whole = [name for name in table if table[name].dtype.kind == "i"]
            table[whole] = table[whole].astype("Int64")
    joined = pd.concat(tables, axis=1)
    joined.attrs = next(iter(tables.values())).attrs
    return joined


def _refuse_systems(scores: Any) -> None:
    """Refuse a dict of systems, which would be read as a run."""
    first = next(iter(scores.values()), None) if isinstance(scores, Mapping) else None
    if isinstance(first, Mapping):
        is_system = isinstance(next(iter(first.values()), None), Mapping | list)
    else:
        is_system = hasattr(first, "to_dict") or len(getattr(first, "shape", ())) == 2
    if is_system:
        raise InputError("scores is a dict of several systems. Pass side_by_side=True.")


def _table(job: Job, axis: int, query: Any, k: int, texts: Any) -> DataFrame:
    import pandas as pd

    inputs, explainer = job.inputs, Explainer(job, axis)
    position = explainer.position(query)
    ranked = explainer.ranked(position, k)
    are_whole = (ranked.ranks % 1 == 0).all()
    table = pd.DataFrame(
        {
            "rank": ranked.ranks.astype(np.int64) if are_whole else ranked.ranks,
            "item": ranked.names,
            "score": ranked.scores,
            "grade": ranked.grades,
        }
    )

    query_ids = inputs.queries.ids(SIDES[axis])
    name = position if query_ids is None else query_ids[position]
    table.attrs = {"query": name, "query_text": None, "one_set": inputs.one_set}
    query_texts, item_texts = _split_texts(texts, inputs)
    if item_texts is not None:
        table["text"] = _texts_of(item_texts, ranked.names, inputs, 1 - axis)
    if query_texts is not None:
        table.attrs["query_text"] = _texts_of(query_texts, np.array([name]), inputs, axis)[0]
    return table


def _split_texts(texts: Any, inputs: Inputs) -> tuple[Any, Any]:
    """Return the texts of the queries and those of the items. Either may be None."""
    if isinstance(texts, tuple) and len(texts) == 2 and not isinstance(texts[1], str):
        return texts
    is_epic = inputs.judged.epic_folder is not None
    if texts is None and is_epic:
        texts = inputs.judged.annotations.get("narration")
    is_by_id = isinstance(texts, Mapping) or hasattr(texts, "iloc")
    return (texts if inputs.one_set or (is_epic and is_by_id) else None), texts


def _texts_of(texts: Any, names: np.ndarray, inputs: Inputs, axis: int) -> list[str | None]:
    """Return the text of each of these ids or positions along `axis`, or None if it has none."""
    if isinstance(texts, str) or not hasattr(texts, "__len__") or getattr(texts, "ndim", 1) != 1:
        raise InputError("texts must be a dict or Series by id, or a list by position.")
    ids: np.ndarray | None
    if isinstance(texts, Mapping):
        values, ids = list(texts.values()), as_ids("texts", list(texts))
    else:
        values, (row_ids, _) = split_ids("texts", texts)
        ids = row_ids.names

    if ids is not None:
        places = places_of(as_ids("texts", names), ids)
        if places.size and places.max() < 0:
            raise InputError(f"texts has the ids {some(ids)}, and none of {some(names)}.")
    else:
        places = _places_by_position(names, len(values), inputs, axis)
    return [None if place < 0 else str(values[place]) for place in places]


def _places_by_position(names: np.ndarray, count: int, inputs: Inputs, axis: int) -> np.ndarray:
    """Return the places of these ids or positions in a list of `count` texts."""
    ids = inputs.queries.ids(SIDES[axis])
    if inputs.is_qrels or inputs.places[axis] is not None:
        ids = inputs.given_ids(axis)  # the list goes with the scores
        if ids is None:
            raise InputError("These items are known only by id, so texts must be a dict by id.")
    expected = inputs.queries.shape[axis] if ids is None else len(ids)
    if count != expected:
        raise InputError(f"texts has {count:,} entries, but there are {expected:,} {SIDES[axis]}.")
    return names if ids is None else places_of(as_ids("texts", names), ids)


class Explainer:
    """Ranks single queries of a job, on the host."""

    def __init__(self, job: Job, axis: int) -> None:
        self._job, self._axis = job, axis
        self._read = row_reader(job, axis, job.inputs.scores)

    def position(self, query: Any) -> int:
        """Return the position of the query that has this id, or else this position."""
        queries, side = self._job.inputs.queries, SIDES[self._axis]
        ids, count = queries.ids(side), queries.shape[self._axis]
        if ids is not None and (at := first_true(ids == spell("query", query))) is not None:
            return at
        number = query.item() if getattr(query, "ndim", None) == 0 else query
        is_position = isinstance(number, Integral) and not isinstance(number, bool)
        if is_position and 0 <= int(number) < count:
            return int(number)
        named = "" if ids is None else f"one of their ids ({some(ids)}) or "
        raise InputError(
            f"The query {query!r} is not among the {side}. It must be {named}a position from 0 to "
            f"{count - 1}."
        )

    def ranked(self, query: int, k: int = 1) -> Ranked:
        """Return the query's `k` best items, and its `k` best relevant ones beyond those."""
        inputs, axis = self._job.inputs, self._axis
        row = self._read(query)
        if (at := first_true(row.scores != row.scores)) is not None:
            raise nan_error(inputs.scores, axis, query, NaNScore(0, at))
        relevant, grades = self._relevant(query)
        takes_rank = self._takes_a_rank(query, row, relevant)
        retrieved = np.flatnonzero(_is_listed(row, relevant) & takes_rank)

        places, ranks_between = self._candidates(row.scores, takes_rank, retrieved, k)
        items = places if row.items is None else row.items[places]
        grade_of = dict(zip(relevant.tolist(), grades.tolist(), strict=True))
        item_grades = np.array([grade_of.get(item, 0.0) for item in items.tolist()])
        ids = inputs.item_ids(axis)
        if row.names is None or (ids is not None and inputs.needs_id_order):
            names = items if ids is None else ids[items]
        else:
            names = row.names[places]
        ordered = order_items(
            self._keys(row.scores[places]),
            item_grades,
            self._job.settings.ties,
            names if inputs.orders_by_id(axis) else None,
        )
        top = min(k, places.size)
        beyond = top + np.flatnonzero(item_grades[ordered.order[top:]] > 0)[:k]
        shown = np.append(np.arange(top), beyond)
        order = ordered.order[shown]

        # Then the relevant items that have no rank, the highest grade first.
        missed = np.flatnonzero(
            ~np.isin(relevant, retrieved if row.items is None else row.items[retrieved])
        )
        missed = missed[np.argsort(-grades[missed], kind="stable")][: k - beyond.size]
        nothing = np.full(missed.size, np.nan)
        scores = row.scores[places[order]]
        return Ranked(
            ranks=np.append(ordered.ranks[shown] + ranks_between[order], nothing),
            names=np.append(
                names[order], relevant[missed] if ids is None else ids[relevant[missed]]
            ),
            scores=np.append(scores, nothing) if missed.size else scores,
            grades=np.append(item_grades[order], grades[missed]),
        )

    def _relevant(self, query: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the relevant items that are not ignored, and their grades."""
        inputs = self._job.inputs
        lists = inputs.relevance.read(HOST, self._axis, query, query + 1).of(np.zeros(1, np.int64))
        counts = ~np.isin(lists.items, items_of(inputs.ignored, self._axis, query))
        return lists.items[counts].astype(np.int64), lists.grades_or_ones()[counts]

    def _takes_a_rank(self, query: int, row: Row, relevant: np.ndarray) -> np.ndarray:
        """Return a mask over the row's scores."""
        inputs, axis = self._job.inputs, self._axis
        hidden = [
            items_of([*inputs.ignored, inputs.unranked], axis, query),
            np.setdiff1d(items_of(inputs.filtered, axis, query), relevant),
        ]
        if not self._job.settings.judged_only:
            return ~_is_listed(row, np.concatenate(hidden))
        hidden.append(items_of([inputs.relevance.pooled()], axis, query))
        takes_rank = ~_is_listed(row, np.concatenate(hidden))
        if (zeros := inputs.relevance.judged_zeros()) is not None:
            takes_rank &= _is_listed(row, np.append(relevant, items_of([zeros], axis, query)))
        return takes_rank

    def _keys(self, scores: np.ndarray) -> np.ndarray:
        """Return keys that are lower for better."""
        return rank_keys(HOST, scores, self._job.lower_is_better)[0]

    def _candidates(
        self, scores: np.ndarray, takes_rank: np.ndarray, relevant: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the places of the scores that may be shown, and how many others beat each.

        They are the `k` best, the 2 `k` best relevant ones, and all that tie with one of those.
        A row may hold millions of scores, so it is read in pieces.
        """

        def pieces() -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
            for start in range(0, scores.size, _SCORES_AT_ONCE):
                span = slice(start, start + _SCORES_AT_ONCE)
                yield start, self._keys(scores[span]), takes_rank[span]

        levels = np.unique(np.sort(self._keys(scores[relevant]))[: 2 * k])
        better, as_good = np.zeros((2, levels.size), np.int64)
        best = levels[:0]
        for _, keys, is_ranked in pieces():
            keys = np.sort(keys if is_ranked.all() else keys[is_ranked])
            best = np.sort(np.append(best, keys[:k]))[:k]
            better += keys.searchsorted(levels, "left")
            as_good += keys.searchsorted(levels, "right")
        if not best.size:
            return np.empty(0, np.int64), np.empty(0, np.int64)

        tied_levels = levels[as_good - better > 1]
        parts = [relevant[np.isin(self._keys(scores[relevant]), levels)]]
        for start, keys, is_ranked in pieces():
            is_wanted = keys <= best[-1]
            if tied_levels.size:
                is_wanted |= np.isin(keys, tied_levels)
            parts.append(start + np.flatnonzero(is_wanted & is_ranked))
        places = np.unique(np.concatenate(parts))

        keys = self._keys(scores[places])
        is_beyond = keys > best[-1]
        ranks_between = np.zeros(places.size, np.int64)
        better_candidates = np.sort(keys).searchsorted(keys[is_beyond], "left")
        ranks_between[is_beyond] = better[levels.searchsorted(keys[is_beyond])] - better_candidates
        return places, ranks_between


def _is_listed(row: Row, items: np.ndarray) -> np.ndarray:
    """Return a mask of the row's scores that belong to these items."""
    if row.items is not None:
        return np.isin(row.items, items)
    mask = np.zeros(row.scores.size, bool)
    mask[items] = True
    return mask
