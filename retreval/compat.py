"""The functions of the NumPy script that EPIC-KITCHENS-100 papers use, on the fast path.

Names, arguments and values are the script's, except that ties go to the lower index. Any backend's
arrays are taken, and arrays come back in the library of the input.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .backends import Array, choose_backend
from .backends.arrays import as_matrix, as_numbers, broadcast, device_of, to_numpy
from .backends.budget import MEGABYTE, cut_evenly
from .choices import CHECK_NAMES, Directions
from .errors import InputError, first_true
from .evaluation.evaluate import prepare
from .evaluation.job import score_blocks
from .inputs.ids import is_frame
from .inputs.pair_sources import Dense
from .inputs.relevance import Relevance
from .inputs.scores import Matrix
from .metrics import Metric, parse_metrics
from .metrics.gain import discount
from .metrics.precision import graded_average_precision
from .metrics.registry import DEFINITIONS, Definition
from .ranking.ranking import Ranking

__all__ = [
    "calculate_DCG",
    "calculate_IDCG",
    "calculate_k_counts",
    "calculate_mAP",
    "calculate_nDCG",
    "get_mAP",
    "get_nDCG",
]

_MAP = Metric(
    replace(
        DEFINITIONS["graded_mAP"],
        per_query=partial(graded_average_precision, accept_above_one=True),
    )
)
_NDCG = parse_metrics("nDCG@R")["nDCG@R"]
_COUNTED_AT_ONCE = 16 * MEGABYTE


def calculate_mAP(sim_mat: Any, relevancy_matrix: Any) -> float:
    """Return the mean of `graded_mAP` over the rows, or NaN if a row has no item of grade 1.

    Args:
        sim_mat: The scores, (queries, items).
        relevancy_matrix: The grades, of the same shape.

    Example:
        >>> retreval.compat.calculate_mAP([[0.9, 0.5]], [[0, 1]])
        0.5
    """
    return _mean(_per_query(sim_mat, relevancy_matrix, _MAP)[0], "row", "of grade 1")


def calculate_k_counts(relevancy_matrix: Any) -> Array:
    """Return a matrix of the same shape that has, in each row, R ones and then zeros.

    Args:
        relevancy_matrix: The grades, (queries, items). R counts a row's grades above 0.

    Example:
        >>> retreval.compat.calculate_k_counts([[0, 0.5, 1]]).tolist()
        [[1, 1, 0]]
    """
    grades = as_matrix("relevancy_matrix", relevancy_matrix)
    backend = choose_backend(grades)
    with backend.active():
        source = _grades(grades)
        spans = cut_evenly(len(grades), 8 * grades.shape[1], _COUNTED_AT_ONCE)
        counts = np.concatenate([source.read(backend, 0, *span).counts for span in spans])
        ones = backend.arange(grades.shape[1]) < backend.asarray(counts)[:, None]
        return backend.cast(ones, "int64")


def calculate_DCG(similarity_matrix: Any, relevancy_matrix: Any, k_counts: Any) -> Array:
    """Return, for each row, the sum over the ranks i of k_counts[i − 1] · grade / log2(i + 1).

    Args:
        similarity_matrix: The scores, (queries, items).
        relevancy_matrix: The grades, of the same shape.
        k_counts: Which ranks count, as `calculate_k_counts` gives them.

    Example:
        >>> retreval.compat.calculate_DCG([[0.9, 0.5]], [[0.5, 1]], [[1, 0]]).tolist()
        [0.5]
    """
    return _like(similarity_matrix, _masked_gain(similarity_matrix, relevancy_matrix, k_counts))


def calculate_IDCG(relevancy_matrix: Any, k_counts: Any) -> Array:
    """Return each row's `calculate_DCG` under the best order.

    Args:
        relevancy_matrix: The grades, (queries, items).
        k_counts: Which ranks count, as `calculate_k_counts` gives them.

    Example:
        >>> retreval.compat.calculate_IDCG([[0.5, 1]], [[1, 0]]).tolist()
        [1.0]
    """
    return calculate_DCG(relevancy_matrix, relevancy_matrix, k_counts)


def calculate_nDCG(
    similarity_matrix: Any,
    relevancy_matrix: Any,
    k_counts: Any = None,
    IDCG: Any = None,
    reduction: str | None = "mean",
) -> Any:
    """Return DCG / IDCG, which by default is `nDCG@R`.

    Args:
        similarity_matrix: The scores, (queries, items).
        relevancy_matrix: The grades, of the same shape.
        k_counts: Which ranks count. By default, each row's first R.
        IDCG: Each row's `calculate_IDCG`. By default it is computed.
        reduction: "mean" for the mean over the rows, or None for each row's value.

    Example:
        >>> retreval.compat.calculate_nDCG([[0.9, 0.5]], [[1, 0]])
        1.0
    """
    if reduction not in ("mean", None):
        raise InputError(f'reduction is {reduction!r}, but must be "mean" or None.')
    if k_counts is None and IDCG is None:
        (values,) = _per_query(similarity_matrix, relevancy_matrix, _NDCG)
    else:
        gain = _masked_gain(similarity_matrix, relevancy_matrix, k_counts)
        if IDCG is None:
            IDCG = _masked_gain(relevancy_matrix, relevancy_matrix, k_counts)
        ideal = to_numpy(as_numbers("IDCG", IDCG))
        if ideal.shape not in (gain.shape, (), (1,)):
            raise InputError(
                f"IDCG has shape {ideal.shape}, but must have one value for each of the "
                f"{gain.size:,} rows. Compute it for this direction."
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            values = gain / ideal
    mean = _mean(values, "row", "of a grade above 0")
    return mean if reduction else _like(similarity_matrix, values)


def get_mAP(similarity_matrix: Any, rel_matrix: Any) -> tuple[float, float, float]:
    """Return `graded_mAP` over the rows, over the columns, and the mean of the two.

    Args:
        similarity_matrix: The scores, (clips, sentences).
        rel_matrix: The grades, of the same shape, or a `Relevance`.

    Example:
        >>> retreval.compat.get_mAP([[0.9, 0.5], [0.8, 0.7]], [[1, 0], [0, 1]])
        (0.75, 1.0, 0.875)
    """
    by_row, by_column = _per_query(similarity_matrix, rel_matrix, _MAP, "both")
    rows, columns = _mean(by_row, "row", "of grade 1"), _mean(by_column, "column", "of grade 1")
    return rows, columns, (rows + columns) / 2


def get_nDCG(similarity_matrix: Any, rel_matrix: Any) -> tuple[float, float, float]:
    """Return `nDCG@R` over the rows, over the columns, and the mean of the two.

    Args:
        similarity_matrix: The scores, (clips, sentences).
        rel_matrix: The grades, of the same shape, or a `Relevance`.

    Example:
        >>> retreval.compat.get_nDCG([[0.9, 0.5], [0.8, 0.7]], [[1, 0], [0, 1]])
        (0.5, 1.0, 0.75)
    """
    by_row, by_column = _per_query(similarity_matrix, rel_matrix, _NDCG, "both")
    wanted = "of a grade above 0"
    rows, columns = _mean(by_row, "row", wanted), _mean(by_column, "column", wanted)
    return rows, columns, (rows + columns) / 2


def _grades(grades: Any) -> Dense:
    grades = np.asarray(grades) if is_frame(grades) else grades
    return Dense(Matrix(grades, argument="relevance"), refuses_negative=True)


def _per_query(
    scores: Any, grades: Any, metric: Metric, direction: Directions = "rows"
) -> list[np.ndarray]:
    """Return each direction's values by query, with NaN where a query is empty."""
    relevance = grades if isinstance(grades, Relevance) else Relevance(_grades(grades))
    # The script goes by position, whatever a data frame's labels say.
    scores = np.asarray(scores) if is_frame(scores) else scores
    job = prepare(
        scores,
        relevance,
        [metric],
        direction=direction,
        ties="first",
        exclude_self=False,
        progress=False,
        accept=CHECK_NAMES,
        judges_scores=False,
    )
    return [tally.values[0] for tally in score_blocks(job)]


def _masked_gain(scores: Any, grades: Any, k_counts: Any) -> np.ndarray:
    metric = parse_metrics("DCG@R")["DCG@R"]
    if k_counts is not None:
        if device_of(k_counts) != choose_backend(scores).device_name:
            k_counts = to_numpy(k_counts)  # here, and not by the threads that rank
        mask = broadcast("k_counts", k_counts, tuple(as_matrix("scores", scores).shape))
        metric = Metric(Definition("DCG", partial(_gain_under_mask, mask), "refused"))
    values = _per_query(scores, grades, metric)[0]
    return np.where(np.isnan(values), 0.0, values)


def _gain_under_mask(mask: Array, ranking: Ranking) -> Array:
    backend = ranking.backend
    home = choose_backend(mask)
    rows = ranking.spread(backend.arange(ranking.queries) + ranking.first_query)
    weights = mask[home.asarray(rows), home.asarray(ranking.ranks - 1)]
    factors = ranking.floats(backend.asarray(weights))
    return ranking.sum_by_rank(
        discount, None, factors if ranking.grades is None else factors * ranking.grades
    )


def _mean(values: np.ndarray, what: str, wanted: str) -> float:
    if (query := first_true(np.isnan(values))) is not None:
        warnings.warn(
            f"The mean is NaN: {what} {query} has no relevant item {wanted}. retreval.evaluate "
            "leaves such queries out.",
            RuntimeWarning,
            stacklevel=3,
        )
    return float(values.mean())


def _like(given: Any, values: np.ndarray) -> Array:
    return choose_backend(given).asarray(values)
