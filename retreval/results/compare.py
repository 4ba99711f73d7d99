"""`compare`: is one system better than another on the same queries, or is the gain noise?"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from numbers import Real

import numpy as np

from ..choices import TESTS, PairedTest
from ..errors import InputError, argument, check_choice, check_count, some
from ..metrics import Metric
from . import significance
from .pairing import check_definitions, pair_queries, shared_queries
from .pairs import PairResult, refuse_comparing
from .render import direction_names
from .report import Report
from .result import Result
from .significance import Difference, Method, MetricComparison

_EXAMPLE = 'such as {"old": old_result, "new": new_result}'


def compare(
    results: Mapping[str, Result],
    test: PairedTest = "t",
    *,
    alpha: float = 0.05,
    permutations: int = 10_000,
    seed: int = 0,
    baseline: str | None = None,
    groups: object = None,
    names: Sequence[str] | None = None,
) -> Report:
    """Test every pair of systems, on each metric that they share and in each direction.

    Args:
        results: Each system's name, and what `evaluate` returned for it. All must come from the
            same relevance and arguments.
        test: The paired "t" or "permutation" test, two-sided. median_rank always takes the second.
        alpha: A difference is significant where its p-value, after Holm's correction, is below it.
        permutations: How many swaps the permutation test draws.
        seed: Of the bootstrap and the permutations.
        baseline: A system's name. Each other system is then tested against that one alone.
        groups: One label for each query, as for `Result.by`. The queries of a group are then
            resampled and swapped together.
        names: What the tables and plots call the two directions, such as ("V→T", "T→V").

    Returns:
        A `Report`, which prints as two tables.

    >>> import retreval
    >>> relevance = [[1, 0]] * 4
    >>> old = retreval.evaluate([[1, 2], [1, 2], [1, 2], [2, 1]], relevance, "MRR")
    >>> new = retreval.evaluate([[2, 1], [2, 1], [2, 1], [2, 1]], relevance, "MRR")
    >>> retreval.compare({"old": old, "new": new}).difference("MRR", "new", "old").mean
    0.375
    """
    method = settle_method(test, alpha, permutations, seed)._replace(baseline=baseline)
    direction_names(names)
    _check_results(results)
    systems = list(results)
    if baseline is None:
        pairs = [(new, old) for old, new in combinations(range(len(systems)), 2)]
    elif baseline in systems:
        old = systems.index(baseline)
        pairs = [(new, old) for new in range(len(systems)) if new != old]
    else:
        raise InputError(
            argument("baseline"),
            f" is {repr(baseline)[:80]}, but must be one of {some(systems, 20)}.",
        )
    named = list(results.items())
    # The checksums show whether the same pairs were ignored, however that was asked for.
    check_definitions(named, may_differ=("ignore", "junk"))
    metrics = _shared_metrics(results)

    comparisons, clusters = {}, {}
    for side in named[0][1].directions:
        pairing = pair_queries(named, side)
        if groups is not None:
            clusters[side] = pairing.leader.grouping(groups, side, argument("groups")).numbers
        for metric in metrics:
            values = pairing.values(metric)
            comparisons[metric, side] = _compare(values, clusters.get(side), pairs, metric, method)
    return Report(dict(results), method, comparisons, clusters, names)


def settle_method(test: PairedTest, alpha: float, permutations: int, seed: int) -> Method:
    """Check `compare`'s arguments for the test."""
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise InputError(
            argument("alpha"), f" is {repr(alpha)[:80]}, but must be between 0 and 1, such as 0.05."
        )
    if not isinstance(test, str):  # most likely the relevance, as other libraries take it
        raise InputError(
            f'test is a {type(test).__name__}, but must be "t" or "permutation". compare takes no '
            "relevance: evaluate each system first, and pass "
            '{"old": evaluate(old, relevance), "new": evaluate(new, relevance)}.'
        )
    return Method(
        test=check_choice("test", test, TESTS),
        alpha=float(alpha),
        permutations=check_count("permutations", permutations),
        seed=check_count("seed", seed, 0),
    )


def _check_results(results: Mapping[str, Result]) -> None:
    if not isinstance(results, Mapping) or isinstance(results, Result):
        raise InputError(f"results is a {type(results).__name__}, but must be a dict, {_EXAMPLE}.")
    if len(results) < 2:
        raise InputError(
            f"results holds {len(results)}, but needs two systems or more, {_EXAMPLE}."
        )
    for name, result in results.items():
        if not isinstance(name, str):
            raise InputError(
                f"results has the key {repr(name)[:80]}, but names must be text, {_EXAMPLE}."
            )
        if isinstance(result, PairResult):
            raise refuse_comparing(name)
        if not isinstance(result, Result):
            raise InputError(
                f"results[{name[:80]!r}] is a {type(result).__name__}, but must be what "
                "retreval.evaluate returns."
            )
        result.require_per_query(repr(name))


def _shared_metrics(results: Mapping[str, Result]) -> list[Metric]:
    first, *others = (result.settings.distinct_metrics for result in results.values())
    if metrics := [metric for metric in first if all(metric in other for other in others)]:
        return metrics
    held = "; ".join(f"{name!r} has {', '.join(result)}" for name, result in results.items())
    raise InputError(
        f"The results share no metric: {held}. Evaluate every system with the same metrics."
    )


def _compare(
    values: np.ndarray,
    groups: np.ndarray | None,
    pairs: list[tuple[int, int]],
    metric: Metric,
    method: Method,
) -> MetricComparison:
    """Test the pairs of rows of `values`, which is (systems, queries) with NaN for left out."""
    is_shared = shared_queries(values, metric)
    unpaired = int((~np.isnan(values).all(axis=0) & ~is_shared).sum())
    values = values.compress(is_shared, axis=1)
    units = values.shape[1]
    if groups is not None:
        distinct, groups = np.unique(groups[is_shared], return_inverse=True)
        units = len(distinct)

    median = metric.definition.median
    samples = significance.bootstrap(values, median, method.seed, groups)
    p_values = [method.p_value(metric, values[new], values[old], groups) for new, old in pairs]
    differences = {}
    for (new, old), p, adjusted in zip(pairs, p_values, significance.holm(p_values), strict=True):
        changes = significance.differences_of(values[new], values[old])
        gains = -changes if metric.definition.is_rank else changes
        resampled = significance.differences_of(samples[[new]], samples[[old]])
        low, high = significance.intervals(resampled, units)[0].tolist()
        differences[new, old] = Difference(
            mean=float(significance.average_difference(values[new], values[old], median)),
            interval=(low, high),
            p_value=p,
            adjusted_p_value=adjusted,
            significant=adjusted < method.alpha,
            wins=int((gains > 0).sum()),
            ties=int((gains == 0).sum()),
            losses=int((gains < 0).sum()),
        )
    return MetricComparison(
        values=significance.average(values, median).tolist(),
        intervals=[(low, high) for low, high in significance.intervals(samples, units).tolist()],
        differences=differences,
        queries=values.shape[1],
        unpaired=unpaired,
        groups=None if groups is None else units,
    )
