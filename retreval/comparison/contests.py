"""Is one system better than another on the same queries, or is the gain noise?"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from numbers import Real

import numpy as np

from ..choices import TESTS, PairedTest
from ..errors import InputError, argument, check_choice, check_count
from ..metrics import Metric
from ..records.findings import Contest, Difference, Method
from ..report import Report
from ..result import Result, outcome_of
from . import significance
from .pairing import Paired, pair


def compare(
    results: Mapping[str, Result],
    test: PairedTest = "t",
    *,
    alpha: float = 0.05,
    permutations: int = 10_000,
    seed: int = 0,
) -> Report:
    """Test every pair of systems, on each metric and in each direction.

    `results` maps names to what `evaluate` returned for the same relevance and arguments. `test`
    is the paired "t" or "permutation" test, two-sided; `median_rank` always takes the second.
    A difference is significant where its p-value, after Holm's correction, is below `alpha`.
    """
    method = settle_method(test, alpha, permutations, seed)
    _check_results(results)
    contests = {
        (metric, direction): _contest(paired, metric, method)
        for (metric, direction), paired in pair(
            {name: outcome_of(result) for name, result in results.items()}
        ).items()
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


def _contest(paired: Paired, metric: Metric, method: Method) -> Contest:
    values, median = paired.values, metric.definition.median
    queries = values.shape[1]
    figures = significance.figure_of(values, median)
    samples = significance.bootstrap(values, median, method.seed)
    pairs = [(new, old) for old, new in combinations(range(len(values)), 2)]
    p_values = [_p_value(values[new], values[old], metric, method) for new, old in pairs]
    differences = {}
    for (new, old), p, adjusted in zip(pairs, p_values, significance.holm(p_values), strict=True):
        changes = significance.differences_of(values[new], values[old])
        gains = -changes if metric.definition.is_rank else changes
        resampled = significance.differences_of(samples[new], samples[old])
        differences[new, old] = Difference(
            mean=float(figures[new] - figures[old] if median else changes.mean()),
            interval=significance.interval_of(resampled, queries),
            p_value=p,
            adjusted_p_value=adjusted,
            significant=adjusted < method.alpha,
            wins=int((gains > 0).sum()),
            ties=int((gains == 0).sum()),
            losses=int((gains < 0).sum()),
        )
    intervals = [significance.interval_of(system, queries) for system in samples]
    return Contest(figures.tolist(), intervals, differences, queries, paired.unpaired)


def _p_value(new: np.ndarray, old: np.ndarray, metric: Metric, method: Method) -> float:
    if method.test_for(metric) == "t":
        return significance.t_test(significance.differences_of(new, old))
    median = metric.definition.median
    return significance.permutation_test(new, old, median, method.permutations, method.seed)
