"""Several runs as one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..backends.arrays import MAX_SIDE
from ..backends.csr import bounds_of
from ..choices import FUSION_METHODS, FusionMethod
from ..errors import InputError, check_choice, check_switch
from ..inputs.align import ScoresLike, as_scores
from ..inputs.checks import rising_lists_error
from ..inputs.run import Run
from ..metrics.registry import spell_number
from .rescored import check_number

_USUAL_K = 60


def fuse(
    runs: Iterable[ScoresLike],
    method: FusionMethod = "rrf",
    weights: Iterable[float] | None = None,
    *,
    k: float = _USUAL_K,
    lower_is_better: bool | Iterable[bool | None] | None = None,
) -> Run:
    """Return a run whose score for an item is a weighted sum over the runs that list it.

    Queries and items go by id, or by position if no run has ids.

    Args:
        runs: Each is a `Run`, or a dict or table that `evaluate` takes as one.
        method: "rrf" (the default) sums 1 / (k + rank). "sum" sums the scores, each scaled to 0..1
            within its query, or 0 where those are all equal.
        weights: One for each run. By default they are 1.
        k: What "rrf" adds to each rank. The default is 60.
        lower_is_better: For each run, or once for all, whether its scores are distances. By
            default they are not.

    Example:
        >>> fused = retreval.rescore.fuse([{"q": ["a", "b"]}, {"q": ["b"]}], k=0)
        >>> fused.to_dict()
        {'q': {'b': 1.5, 'a': 1.0}}
    """
    method = check_choice("method", method, FUSION_METHODS)
    k = check_number("k", k, lambda value: 0 <= value < math.inf, "from 0 up")
    if method != "rrf" and k != _USUAL_K:
        raise InputError('k applies only to method="rrf". Leave it out.')
    listed = _checked_runs(runs, lower_is_better)
    factors = _checked_weights(weights, len(listed))
    query_ids, queries = _shared_queries(listed)
    item_ids, items, is_gallery = _shared_items(listed)
    cells = np.concatenate(
        [
            rows.repeat(np.diff(run.bounds)) * MAX_SIDE + numbers
            for run, rows, numbers in zip(listed, queries, items, strict=True)
        ]
    )
    term = partial(_reciprocal_ranks, k=k) if method == "rrf" else _scaled_scores
    terms = np.concatenate(
        [factor * term(run) for run, factor in zip(listed, factors, strict=True)]
    )
    # Equal terms are added in one order, so that which run gave which cannot break a tie.
    order = np.lexsort((terms, cells)) if len(listed) > 2 else np.argsort(cells)
    cells, terms = cells[order], terms[order]
    firsts = np.flatnonzero(np.diff(cells, prepend=-1))
    rows, numbers = np.divmod(cells[firsts], MAX_SIDE)
    count = len(queries[0]) if query_ids is None else len(query_ids)

    settings = f"method={method}"
    if k != _USUAL_K:
        settings += f",k={spell_number(k)}"
    if weights is not None:
        settings += f",weights={'/'.join(map(spell_number, factors))}"
    steps = dict.fromkeys([*filter(None, (run.rescoring for run in listed)), f"fuse({settings})"])
    fused = Run(
        bounds_of(np.bincount(rows, minlength=count)),
        np.add.reduceat(terms, firsts),
        query_ids,
        is_ranked=True,
        rescoring="+".join(steps),
    )
    if item_ids is None or is_gallery:
        return replace(fused, entry_items=numbers, gallery_ids=item_ids)
    return replace(fused, entry_ids=item_ids[numbers])


def _checked_runs(runs: Any, lower_is_better: Any) -> list[Run]:
    """Return the runs, each with its lists best first and higher for better."""
    if isinstance(runs, Mapping | str) or not isinstance(runs, Iterable) or hasattr(runs, "shape"):
        raise InputError(f"runs is a {type(runs).__name__}, but must be a list of runs.")
    given = [as_scores(run) for run in runs]
    if not given:
        raise InputError("runs is empty. Pass a list of runs.")
    is_list = isinstance(lower_is_better, Iterable) and not isinstance(lower_is_better, str)
    are_distances = list(lower_is_better) if is_list else [lower_is_better] * len(given)
    if len(are_distances) != len(given):
        raise InputError(
            f"lower_is_better has {len(are_distances)} entries, but must have one for each of the "
            f"{len(given)} runs."
        )

    checked = []
    for number, (run, holds_distances) in enumerate(zip(given, are_distances, strict=True)):
        if not isinstance(run, Run):
            raise InputError(
                f"runs[{number}] holds every item's score, but must be a run. Pass "
                "retreval.top_k(scores, k)."
            )
        if holds_distances is None and run.is_worst_first:
            error = rising_lists_error(f"runs[{number}]")
            raise InputError(*error.parts, " fuse also takes a list, with one for each run.")
        if holds_distances is not None and check_switch("lower_is_better", holds_distances):
            distances = run.scores_when(lower_is_better=True)
            run = run if run.is_ranked else replace(run, entry_scores=-1.0 * distances)
        if run.entry_items is not None and (run.entry_items < 0).any():
            raise InputError(
                f'runs[{number}] keeps repeated items, which have no ids. Pass repeats="best".'
            )
        ranked = run.best_first()
        if run.entry_items is None:  # its numbers would point into no gallery
            ranked = replace(
                ranked, entry_items=None, gallery_ids=None, entry_ids=ranked.documents()
            )
        checked.append(ranked)
    return checked


def _checked_weights(weights: Any, count: int) -> list[float]:
    if weights is None:
        return [1.0] * count
    is_list = isinstance(weights, Iterable) and not isinstance(weights, Mapping | str)
    factors = [
        check_number("A weight", weight, lambda value: 0 <= value < math.inf, "from 0 up")
        for weight in (weights if is_list else [])
    ]
    if len(factors) != count or not any(factors):
        raise InputError(
            f"weights is {weights!r}, but must be a list of {count} numbers, one for each run, and "
            "not all 0."
        )
    return factors


def _shared_queries(runs: Sequence[Run]) -> tuple[np.ndarray | None, list[np.ndarray]]:
    """Return the ids of all runs' queries, and the numbers of each run's among them."""
    if _all_have_ids([run.query_ids for run in runs], "queries", "query_ids"):
        return _numbered([run.query_ids for run in runs], sort=False)
    if len(counts := {len(run.bounds) - 1 for run in runs}) > 1:
        raise InputError(
            f"The runs have {min(counts):,} and {max(counts):,} queries, and no ids to match them "
            "by. Give each its query_ids."
        )
    return None, [np.arange(min(counts))] * len(runs)


def _shared_items(runs: Sequence[Run]) -> tuple[np.ndarray | None, list[Any], bool]:
    """Return the items' ids, each run's entries as numbers, and whether they share a gallery."""
    gallery: Any = runs[0].item_ids
    has_ids = _all_have_ids([run.documents(slice(0)) for run in runs], "items", "item_ids")
    if not has_ids or all(
        run.gallery_ids is not None and np.array_equal(run.gallery_ids, gallery) for run in runs
    ):
        return gallery, [run.entry_items for run in runs], True
    return *_numbered([run.documents() for run in runs], sort=True), False


def _all_have_ids(ids: Sequence[np.ndarray | None], what: str, argument: str) -> bool:
    lacking = [names is None for names in ids]
    if any(lacking) and not all(lacking):
        raise InputError(
            f"runs[{lacking.index(False)}] has ids for its {what}, but runs[{lacking.index(True)}] "
            f"has only positions. Give it {argument} too."
        )
    return not any(lacking)


def _numbered(ids: Sequence[Any], sort: bool) -> tuple[np.ndarray, list[np.ndarray]]:
    import pandas as pd

    numbers, distinct = pd.factorize(np.concatenate(ids, dtype=object), sort=sort)
    return np.asarray(distinct, object), np.split(
        numbers, np.cumsum([len(names) for names in ids[:-1]], dtype=int)
    )


def _reciprocal_ranks(run: Run, k: float) -> np.ndarray:
    ranks = np.arange(1, run.entry_scores.size + 1) - run.bounds[:-1].repeat(np.diff(run.bounds))
    return 1 / (k + ranks)


def _scaled_scores(run: Run) -> np.ndarray:
    # Halved, so that no difference overflows.
    scores, sizes = run.entry_scores.astype(np.float64) / 2, np.diff(run.bounds)
    if np.isinf(scores).any():
        raise InputError(
            'A run holds an infinite score, which method="sum" cannot scale. Leave that item out, '
            'or pass method="rrf".'
        )
    highest, lowest = (scores[ends.repeat(sizes)] for ends in (run.bounds[:-1], run.bounds[1:] - 1))
    return (scores - lowest) / np.where(highest > lowest, highest - lowest, 1)
