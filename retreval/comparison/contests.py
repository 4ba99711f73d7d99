"""Is one system better than another on the same queries, or is the gain noise?"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np

from ..choices import TESTS, PairedTest
from ..errors import InputError, argument, check_choice, check_count, some
from ..metrics import Metric
from ..records.findings import Contest, Difference, Method
from ..report import Report
from ..result import Result, outcome_of
from ..statistics import significance
from .pairing import Paired, pair


def compare(
    results: Mapping[str, Result],
    test: PairedTest = "t",
    *,
    alpha: float = 0.05,
    permutations: int = 10_000,
    seed: int = 0,
    baseline: str | None = None,
    groups: Any = None,
) -> Report:
    """Test every pair of systems, on each metric that they share and in each direction.

    `results` maps names to what `evaluate` returned for the same relevance and arguments. `test`
    is the paired "t" or "permutation" test, two-sided; `median_rank` always takes the second.
    A difference is significant where its p-value, after Holm's correction, is below `alpha`.

    With `baseline`, each system is tested against that one alone. `groups` labels each query, by
    position or by id; the queries of a group are then resampled and swapped together.
    """
    method = settle_method(test, alpha, permutations, seed)
    _check_results(results)
    if baseline is not None and baseline not in results:
        raise InputError(
            argument("baseline"), f" is {baseline!r}, but must be one of {some(results, 20)}."
        )
    pairs = [(new, old) for old, new in combinations(range(len(results)), 2)]
    if baseline is not None:
        method, old = method._replace(baseline=baseline), list(results).index(baseline)
        pairs = [(new, old) for new in range(len(results)) if new != old]
    outcomes = {name: outcome_of(result) for name, result in results.items()}
    contests = {
        (metric, side): _contest(paired, pairs, metric, method)
        for (metric, side), paired in pair(outcomes, groups).items()
    }
    return Report(dict(results), method, contests)


def settle_method(test: PairedTest, alpha: float, permutations: int, seed: int) -> Method:
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise InputError(
            argument("alpha"), f" is {alpha!r}, but must be between 0 and 1, such as 0.05."
        )
    counts = check_count("permutations", permutations), check_count("seed", seed, 0)
    return Method(check_choice("test", test, TESTS), float(alpha), *counts)


def _check_results(results: Mapping[str, Result]) -> None:
    example = 'such as {"old": old_result, "new": new_result}'
    if not isinstance(results, Mapping) or isinstance(results, Result):
        raise InputError(f"results is a {type(results).__name__}, but must be a dict, {example}.")
    if len(results) < 2:
        raise InputError(f"results holds {len(results)}, but needs two systems or more, {example}.")
    for name, result in results.items():
        if not isinstance(name, str):
            raise InputError(f"results has the key {name!r}, but names must be text, {example}.")
        if not isinstance(result, Result):
            raise InputError(
                f"results[{name!r}] is a {type(result).__name__}, but must be what "
                "retreval.evaluate returns."
            )


def _contest(
    paired: Paired, pairs: list[tuple[int, int]], metric: Metric, method: Method
) -> Contest:
    values, median = paired.values, metric.definition.median
    groups = None if paired.groups is None else int(paired.groups.max()) + 1
    units = groups or values.shape[1]
    figures = significance.figure_of(values, median)
    samples = significance.bootstrap(values, median, method.seed, paired.groups)
    p_values = [
        _p_value(values[new], values[old], paired.groups, metric, method) for new, old in pairs
    ]
    differences = {}
    for (new, old), p, adjusted in zip(pairs, p_values, significance.holm(p_values), strict=True):
        changes = significance.differences_of(values[new], values[old])
        gains = -changes if metric.definition.is_rank else changes
        resampled = significance.differences_of(samples[new], samples[old])
        differences[new, old] = Difference(
            mean=float(figures[new] - figures[old] if median else changes.mean()),
            interval=significance.interval_of(resampled, units),
            p_value=p,
            adjusted_p_value=adjusted,
            significant=adjusted < method.alpha,
            wins=int((gains > 0).sum()),
            ties=int((gains == 0).sum()),
            losses=int((gains < 0).sum()),
        )
    intervals = [significance.interval_of(system, units) for system in samples]
    return Contest(
        figures.tolist(), intervals, differences, values.shape[1], paired.unpaired, groups
    )


def _p_value(
    new: np.ndarray, old: np.ndarray, groups: np.ndarray | None, metric: Metric, method: Method
) -> float:
    if method.test_for(metric) == "t":
        return significance.t_test(significance.differences_of(new, old), groups)
    median = metric.definition.median
    return significance.permutation_test(new, old, median, method.permutations, method.seed, groups)
