"""Which kind of scores or relevance the caller's object is."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..backends.arrays import device_of, is_scipy_sparse, to_numpy, type_name
from ..errors import Hint, InputError, warn
from .ids import Loaded
from .long_tables import is_long_table
from .pair_sources import Dense
from .relevance import Relevance, holds_sparse, qrels_of
from .run import Run
from .scores import Matrix, Scores

_ROWS_LOOKED_AT, _COLUMNS_LOOKED_AT = 16, 1024


def as_scores(given: Any) -> Scores | Run:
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
        given = Run.from_table(given)
    elif is_dict(given):
        given = Run.from_dict(given)
    return given if isinstance(given, Run) else Matrix(given)


def as_relevance(given: Any, argument: str = "relevance") -> Relevance:
    if isinstance(given, Relevance):
        return given
    refuse_path(argument, given)
    if isinstance(given, Run):
        if not given.may_be_grades:
            raise InputError(
                f"{argument} is a run, but must be grades or qrels. The scores come first, and the "
                "relevance second."
            )
        return qrels_of(given.entries())
    if is_dict(given):
        return Relevance.from_dict(given)
    if holds_sparse(given) or is_long_table(given):
        return Relevance.from_dense(given)
    matrix = Matrix(given, argument=argument)
    _warn_of_item_numbers(matrix)
    return Relevance(Dense(matrix), matrix.ids)


def refuse_swapped(scores: Any, relevance: Any) -> None:
    if isinstance(scores, Relevance) and isinstance(relevance, Run):
        raise InputError(
            "The scores look like qrels and the relevance like a run, so they look swapped. Name "
            "the run first and the qrels second",
            Hint(', or load them with kind="run" and kind="qrels".', "."),
        )


def is_dict(given: object) -> bool:
    return isinstance(given, Mapping) and not is_scipy_sparse(given)


def refuse_path(argument: str, given: object) -> None:
    if isinstance(given, str | os.PathLike):
        raise InputError(f"{argument} is a path. Pass retreval.load({os.fspath(given)!r}).")


def _warn_of_item_numbers(grades: Matrix) -> None:
    """Each query's true neighbours have the shape of the found ones, and pass for grades."""
    if type_name(grades.values) == "bool" or device_of(grades.values) != "cpu":
        return
    sample, length = to_numpy(grades.values[:_ROWS_LOOKED_AT, :_COLUMNS_LOOKED_AT]), grades.shape[1]
    if length < 2 or 2 * np.count_nonzero(sample > length) <= sample.size:
        return
    large = sum(
        len({grade for grade in row if length < grade < 2**63 and grade % 1 == 0})
        for row in sample.tolist()
    )
    if 2 * large > sample.size:
        warn(
            f"Most grades are distinct whole numbers, such as {sample.max():.0f}, so they look "
            "like item numbers. ",
            Hint(
                "For recall against true neighbours, pass Run.from_topk(found) and "
                "Relevance.from_pairs. If they are grades, pass Relevance.from_dense(grades).",
                "For recall against true neighbours, save both as lists of (query, item) pairs.",
            ),
        )


class Shaped(Protocol):
    """An array of torch or cupy, a sparse matrix or a data frame."""

    @property
    def shape(self) -> Any: ...


ScoresLike: TypeAlias = ArrayLike | Shaped | Loaded | Scores | Run | Mapping[Any, Any]
RelevanceLike: TypeAlias = ArrayLike | Shaped | Loaded | Relevance | Mapping[Any, Any]
