"""`explain`: one query's ranking, item by item."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..backends import HOST
from ..choices import SIDES, Side
from ..errors import InputError, check_choice, check_count, first_true, option, some, warn
from ..inputs.convert import RelevanceLike, ScoresLike
from ..inputs.ids import spell
from ..inputs.scores import ReadPlan
from ..ranking.contract import NaNScore
from ..ranking.probes import PairSource
from ..ranking.sort import rank_keys
from .evaluate import Options, prepare
from .job import Job
from .loop import nan_error

if TYPE_CHECKING:
    from pandas import DataFrame


class Ranked(NamedTuple):
    """A query's items, best first, and then the relevant ones that it did not retrieve."""

    ranks: np.ndarray  # NaN for those; with ties averaged, the middle of each group
    names: np.ndarray  # ids, or else positions
    scores: np.ndarray
    grades: np.ndarray
    is_tied: np.ndarray

    @property
    def first_relevant_rank(self) -> float:
        at = first_true(self.grades > 0)
        return math.nan if at is None else float(self.ranks[at])

    def shown(self, k: int) -> np.ndarray:
        top = min(k, int((~np.isnan(self.ranks)).sum()))
        return np.append(np.arange(top), top + np.flatnonzero(self.grades[top:] > 0)[:k])


def explain(
    scores: ScoresLike,
    relevance: RelevanceLike,
    query: Any,
    k: int = 10,
    direction: Side = "rows",
    **options: Any,
) -> DataFrame:
    """One query's `k` best items, and then its `k` best relevant ones beyond those.

    The columns are rank, item, score and grade. `query` is an id or, if it is none, a position.
    Given the `options` that `evaluate` had, such as `metrics`, `protocol`, `ties` and `ignore`, the
    ranks are the ones that it used. A relevant item that was not retrieved has no rank.
    """
    k, side = check_count("k", k), check_choice("direction", direction, SIDES)
    job = prepare(Options(scores, relevance, direction=side, **options))
    explainer = Explainer(job, SIDES.index(side))
    ranked = explainer.ranked(explainer.position(query))
    shown = ranked.shown(k)
    is_guessed = job.settings.ties != "first" and not (
        options.keys() & {"ties", "protocol", "metrics"}
    )
    if is_guessed and (ranked.is_tied & (ranked.grades > 0))[shown].any():
        warn(
            "A relevant item is tied, and its rank follows the trec protocol, as evaluate's does "
            "with no metrics. Pass the metrics that it had, or ",
            option("ties"),
            ".",
        )
    return frame_of(ranked, shown)


def frame_of(ranked: Ranked, shown: np.ndarray) -> DataFrame:
    import pandas as pd

    ranks = ranked.ranks[shown]
    columns = {"item": ranked.names, "score": ranked.scores, "grade": ranked.grades}
    return pd.DataFrame(
        {
            "rank": ranks if (ranks % 1 != 0).any() else ranks.astype(np.int64),
            **{name: values[shown] for name, values in columns.items()},
        }
    )


class Explainer:
    """Ranks single queries of a job plainly, on the host."""

    def __init__(self, job: Job, axis: int) -> None:
        self._job, self._axis = job, axis
        with job.engine.active(), np.errstate(all="ignore"):
            self._read = job.inputs.scores.row_reader(axis, ReadPlan(job.engine, job.engine.memory))

    def position(self, query: Any) -> int:
        queries, side = self._job.inputs.queries, SIDES[self._axis]
        ids, count = queries.ids(side), queries.shape[self._axis]
        if ids is not None and (at := first_true(ids == spell("query", query))) is not None:
            return at
        number = query.item() if getattr(query, "ndim", None) == 0 else query
        if (
            isinstance(number, Integral)
            and not isinstance(number, bool)
            and 0 <= int(number) < count
        ):
            return int(number)
        named = "" if ids is None else f"one of their ids ({some(ids)}) or "
        raise InputError(
            f"The query {query!r} is not among the {side}. It must be {named}a position from 0 to "
            f"{count - 1}."
        )

    def ranked(self, query: int) -> Ranked:
        job, inputs, axis = self._job, self._job.inputs, self._axis
        with job.engine.active(), np.errstate(all="ignore"):
            scores, items, names = self._read(query)
        if (at := first_true(scores != scores)) is not None:
            raise nan_error(inputs.scores, axis, query, NaNScore(0, at))
        ids = inputs.item_ids(axis)
        if names is None or (ids is not None and inputs.needs_id_order):
            names = items if ids is None else ids[items]
        grade_of = self._of_items([inputs.relevance], query)
        grade_of[self._of_items(inputs.ignored, query) > 0] = 0
        kept = np.flatnonzero(self._takes_a_rank(query, grade_of)[items])
        order, is_tied, ranks = self._order(scores[kept], grade_of[items[kept]], names[kept])
        order, grades = kept[order], grade_of[items[kept[order]]]

        grade_of[items[order]] = 0
        missed = np.flatnonzero(grade_of > 0)
        missed = missed[np.argsort(-grade_of[missed], kind="stable")]
        nothing = np.full(missed.size, np.nan)
        return Ranked(
            np.append(ranks, nothing),
            np.append(names[order], missed if ids is None else ids[missed]),
            np.append(scores[order], nothing) if missed.size else scores[order],
            np.append(grades, grade_of[missed]),
            np.append(is_tied, nothing > 0),
        )

    def _takes_a_rank(self, query: int, grade_of: np.ndarray) -> np.ndarray:
        inputs = self._job.inputs
        hidden = [*inputs.ignored, inputs.unranked]
        if not self._job.settings.judged_only:
            return self._of_items(hidden, query) == 0
        takes_one = self._of_items([*hidden, inputs.relevance.pooled()], query) == 0
        if (zeros := inputs.relevance.judged_zeros()) is None:
            return takes_one
        return takes_one & (grade_of + self._of_items([zeros], query) > 0)

    def _of_items(self, sources: Sequence[PairSource | None], query: int) -> np.ndarray:
        """Each item's grade in those sources, and a last one of 0 for the unjudged."""
        grades = np.zeros(self._job.inputs.queries.shape[1 - self._axis] + 1)
        for source in filter(None, sources):
            lists = source.read(HOST, self._axis, query, query + 1).of(np.array([0]))
            grades[lists.items] = lists.grades_or_ones()
        return grades

    def _order(
        self, scores: np.ndarray, grades: np.ndarray, names: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The order under the tie rule, and in that order, which are tied, and the ranks."""
        job, keys = self._job, rank_keys(HOST, scores, self._job.lower_is_better)[0]
        _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        among_equals = np.arange(keys.size)
        if job.inputs.orders_by_id(self._axis):
            tied = np.flatnonzero(sizes[group] > 1)
            among_equals[sorted(tied.tolist(), key=names.__getitem__)] = np.arange(tied.size)
        rule = job.settings.ties
        first = {"last": -among_equals, "best": -grades, "worst": grades}.get(rule, among_equals)
        order = np.lexsort((among_equals, first, group))
        middles = sizes.cumsum() - (sizes - 1) / 2
        ranks = middles[group[order]] if rule == "average" else np.arange(1.0, keys.size + 1)
        return order, sizes[group[order]] > 1, ranks
