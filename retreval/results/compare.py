"""`compare`: is one system better than another on the same queries, or is the gain noise?"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..choices import TESTS, PairedTest, Side
from ..errors import InputError, argument, check_choice, check_count, first_true, option, some
from ..inputs.ids import positions_of
from ..metrics import Metric
from ..protocols import PROTOCOLS
from . import significance
from .queries import grouping
from .report import Report
from .result import Result
from .significance import Difference, Method, MetricComparison

_CHECKSUM_TOLERANCE = 1e-12
_SAME_RELEVANCE = (
    "Evaluate every system against the same relevance and ignored pairs; without ids, with the "
    "items in the same order."
)


class Paired(NamedTuple):
    values: np.ndarray  # (systems, queries)
    unpaired: int  # queries left out because only some systems have a value
    groups: np.ndarray | None  # numbers each query's, from 0


def pair(results: Mapping[str, Result], groups: Any) -> dict[tuple[Metric, Side], Paired]:
    """For each shared metric and direction, the values of the queries that every system has."""
    (first_name, first), *others = results.items()
    for name, outcome in results.items():
        outcome.require_per_query(repr(name))
    for name, other in others:
        check_definitions((first_name, name), first, other, also=("direction",))
    metrics = [
        of
        for of in first.settings.distinct_metrics
        if all(of in other.settings.distinct_metrics for _, other in others)
    ]
    if not metrics:
        held = "; ".join(
            f"{name!r} has {', '.join(of.settings.metrics)}" for name, of in results.items()
        )
        raise InputError(
            f"The results share no metric: {held}. Evaluate every system with the same metrics."
        )
    paired = {}
    for direction in first.directions:
        # A result without ids is matched by position, so the order is that of one with ids.
        with_ids = (name for name in results if results[name].queries.ids(direction) is not None)
        leader = next(with_ids, first_name)
        orders = {name: _match(results, (leader, name), direction) for name in results}
        numbers = (
            None
            if groups is None
            else grouping(groups, results[leader], direction, argument("groups")).numbers
        )
        for metric in metrics:
            values = np.stack(
                [results[n].directions[direction].per_query[metric][orders[n]] for n in results]
            )
            known = ~np.isnan(values)
            shared = known.all(axis=0)
            if not shared.any():
                raise InputError(
                    f"No query has a value of {metric} in every result, so there is nothing to "
                    "compare. Evaluate with ",
                    option("missing", "zero"),
                    ", or on the same queries.",
                )
            unpaired = int(known.any(axis=0).sum() - shared.sum())
            own = None if numbers is None else np.unique(numbers[shared], return_inverse=True)[1]
            paired[metric, direction] = Paired(values.compress(shared, axis=1), unpaired, own)
    return paired


def check_definitions(
    names: tuple[str, str], first: Result, other: Result, also: tuple[str, ...]
) -> None:
    """Refuse results whose figures mean different things. `also` adds "direction" or "ignore"."""
    ours, theirs = _definition(first), _definition(other)
    for part in ours:
        if ours[part] != theirs[part] and (part in also or part not in ("direction", "ignore")):
            raise InputError(
                f"{names[0]!r} and {names[1]!r} have different definitions: they differ in {part} "
                f"({ours[part]} against {theirs[part]}). Evaluate every system with the same "
                "arguments."
            )


def _definition(result: Result) -> dict[str, object]:
    """Whether the scores are distances, or were re-scored, belongs to the system."""
    settings = result.settings
    protocol = PROTOCOLS[settings.protocol] if settings.protocol else None
    return {
        "direction": " and ".join(settings.directions),
        "ties": settings.ties,
        "empty": settings.empty,
        "missing": settings.missing,
        "exclude_self": settings.exclude_self,
        "ignore": settings.ignores,
        "judged_only": settings.judged_only,
        "the order of tied items": "by id" if protocol and protocol.orders_by_id else "by position",
        "whether a query's own id takes a rank": not (protocol and protocol.hides_own_id),
    }


def _match(results: Mapping[str, Result], names: tuple[str, str], direction: Side) -> np.ndarray:
    """Where each of the first result's queries stands in the second."""
    first, other = (results[name] for name in names)
    ours, theirs = first.directions[direction], other.directions[direction]
    our_ids, their_ids = first.queries.ids(direction), other.queries.ids(direction)
    differ = f"{names[0]!r} and {names[1]!r} come from different relevance"
    # The newest checksum that both hold. Those by id do not depend on the items' number or order.
    by_id = ours.id_checksums is not None and theirs.id_checksums is not None
    kinds = ["id_checksums" if by_id else "checksums"]
    if (ours.id_checksums is None) == (theirs.id_checksums is None):
        kinds.append("judged_checksums")
    if len(ours.checksums) != len(theirs.checksums) or (
        not by_id and first.queries.shape != other.queries.shape
    ):
        raise InputError(
            f"{differ}: the shapes are {first.queries.shape} and {other.queries.shape}. "
            f"{_SAME_RELEVANCE}"
        )
    order = np.arange(len(ours.checksums))
    if our_ids is not None and their_ids is not None:
        order = positions_of(our_ids, their_ids, "query", (repr(names[0]), repr(names[1])))
    for sums, other_sums in ((getattr(ours, kind), getattr(theirs, kind)) for kind in kinds):
        if sums is None or other_sums is None:
            continue
        # A sum that overflowed says nothing.
        same = np.isclose(sums, other_sums[order], rtol=_CHECKSUM_TOLERANCE, atol=0) | ~np.isfinite(
            sums + other_sums[order]
        )
        if (at := first_true(~same)) is not None:
            query = at if our_ids is None else str(our_ids[at])
            raise InputError(
                f"{differ}: the relevant or ignored items differ for {int((~same).sum()):,} of the "
                f"{direction}, first for query {query!r}. {_SAME_RELEVANCE}"
            )
    return order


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
    outcomes = dict(results.items())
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
) -> MetricComparison:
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
    return MetricComparison(
        figures.tolist(), intervals, differences, values.shape[1], paired.unpaired, groups
    )


def _p_value(
    new: np.ndarray, old: np.ndarray, groups: np.ndarray | None, metric: Metric, method: Method
) -> float:
    if method.test_for(metric) == "t":
        return significance.t_test(significance.differences_of(new, old), groups)
    median = metric.definition.median
    return significance.permutation_test(new, old, median, method.permutations, method.seed, groups)
