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
from .choices import Directions
from .errors import InputError, first_true
from .evaluation.evaluate import Options, prepare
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
    """`graded_mAP` over the rows."""
    return _mean(_per_query(sim_mat, relevancy_matrix, _MAP)[0], "row", "of grade 1")


def calculate_k_counts(relevancy_matrix: Any) -> Array:
    """An integer matrix of the same shape: in each row, R ones and then zeros."""
    grades = as_matrix("relevancy_matrix", relevancy_matrix)
    backend = choose_backend(grades)
    with backend.active():
        source = _grades(grades)
        spans = cut_evenly(len(grades), 8 * grades.shape[1], _COUNTED_AT_ONCE)
        counts = np.concatenate(
            [np.diff(source.read(backend, 0, *span).lists.bounds) for span in spans]
        )
        ones = backend.arange(grades.shape[1]) < backend.asarray(counts)[:, None]
        return backend.cast(ones, "int64")


def calculate_DCG(similarity_matrix: Any, relevancy_matrix: Any, k_counts: Any) -> Array:
    """Per row, the sum of k_counts[row, i − 1] · g(i) / log2(i + 1)."""
    return _like(similarity_matrix, _masked_gain(similarity_matrix, relevancy_matrix, k_counts))


def calculate_IDCG(relevancy_matrix: Any, k_counts: Any) -> Array:
    """`calculate_DCG`, with the grades as the scores."""
    return calculate_DCG(relevancy_matrix, relevancy_matrix, k_counts)


def calculate_nDCG(
    similarity_matrix: Any,
    relevancy_matrix: Any,
    k_counts: Any = None,
    IDCG: Any = None,
    reduction: str | None = "mean",
) -> Any:
    """DCG / IDCG: the mean over the rows or, with `reduction=None`, each row's."""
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
    """`graded_mAP` over the rows, over the columns, and their mean."""
    by_row, by_column = _per_query(similarity_matrix, rel_matrix, _MAP, "both")
    rows, columns = _mean(by_row, "row", "of grade 1"), _mean(by_column, "column", "of grade 1")
    return rows, columns, (rows + columns) / 2


def get_nDCG(similarity_matrix: Any, rel_matrix: Any) -> tuple[float, float, float]:
    """`nDCG@R` over the rows, over the columns, and their mean."""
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
    """For each direction, NaN where a query is empty."""
    relevance = grades if isinstance(grades, Relevance) else Relevance(_grades(grades))
    # The script goes by position, whatever a data frame's labels say.
    scores = np.asarray(scores) if is_frame(scores) else scores
    job = prepare(
        Options(
            scores, relevance, [metric], direction=direction, exclude_self=False, progress=False
        )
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
