"""The one door for scores and relevance: whatever the caller holds becomes one of our own kinds."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..backends.arrays import is_scipy_sparse
from ..errors import Hint, InputError, some
from ..ranking.probes import PairSource
from .ids import Loaded, is_frame, split_ids
from .long_tables import is_long_table, known_columns
from .pair_sources import Dense
from .relevance import Relevance, holds_sparse, qrels_of
from .run import Run
from .scores import Matrix, Scores

FROM_LISTS = (
    "If it lists the positions of each query's relevant items, pass "
    "Relevance.from_lists(positions, items)."
)


class Shaped(Protocol):
    """An array of torch or cupy, a sparse matrix or a data frame."""

    @property
    def shape(self) -> Any: ...


ScoresLike: TypeAlias = ArrayLike | Shaped | Loaded | Scores | Run | Mapping[Any, Any]
RelevanceLike: TypeAlias = ArrayLike | Shaped | Loaded | Relevance | Mapping[Any, Any]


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
    if _lists_ids(scores) and _lists_ids(relevance) and len(scores) != len(relevance):
        raise InputError(
            f"scores has {len(scores):,} lists and relevance {len(relevance):,}, but both must "
            "have one for each query."
        )
    if _lists_ids(scores) and as_relevance(relevance).column_ids is None:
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
    if _lists_ids(given):
        return Run.from_dict(dict(enumerate(given)))
    return given if isinstance(given, Run) else Matrix(given)


def as_relevance(given: Any, argument: str = "relevance") -> Relevance:
    """Return a `Relevance`. A dense array of grades is not copied."""
    if isinstance(given, Relevance):
        if not isinstance(given.source, PairSource):
            raise InputError("Build a Relevance with a from_ method, such as Relevance.from_dense.")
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
        if _lists_ids(given):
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


def trial_indexes(scores: Any) -> np.ndarray | None:
    """Return `indexes` that make flat scores one list, or None if the scores are not flat."""
    if isinstance(scores, Scores | Run | Relevance | Mapping | str) or is_frame(scores):
        return None
    values = split_ids("scores", scores)[0]
    if isinstance(values, list | tuple):
        is_flat = bool(values) and np.ndim(values[0]) == 0 and not isinstance(values[0], set)
    else:
        is_flat = getattr(values, "ndim", None) == 1
    return np.zeros(len(values), np.int8) if is_flat else None


def is_dict(given: object) -> bool:
    return isinstance(given, Mapping) and not is_scipy_sparse(given)


def refuse_path(argument: str, given: object) -> None:
    if isinstance(given, str | os.PathLike):
        raise InputError(f"{argument} is a path. Pass retreval.load({os.fspath(given)!r}).")


def _lists_ids(given: object) -> bool:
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
