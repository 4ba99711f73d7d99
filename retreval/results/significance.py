"""Paired tests, bootstrap intervals and Holm's correction, on per-query values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..choices import PairedTest
from ..metrics import Metric

BOOTSTRAP_SAMPLES = 2_000

_CELLS_AT_ONCE = 1 << 18
# Drawing at random from more queries than this would miss the processor's cache each time.
_QUERIES_IN_CACHE = 1 << 15
# Two kernels may add the same terms in another order, and the last bits are no difference.
_ROUNDING = 1e-12


class Method(NamedTuple):
    """How systems are tested: the arguments of `compare`."""

    test: PairedTest = "t"
    alpha: float = 0.05
    permutations: int = 10_000
    seed: int = 0
    baseline: str | None = None

    def test_for(self, metric: Metric) -> str:
        """Return the test that a metric gets. The t-test says nothing of medians."""
        return "permutation" if metric.definition.median else self.test

    def p_value(
        self, metric: Metric, new: np.ndarray, old: np.ndarray, groups: np.ndarray | None = None
    ) -> float:
        """Return the two-sided p-value of two systems' per-query values."""
        if self.test_for(metric) == "t":
            return t_test(differences_of(new, old), groups)
        median = metric.definition.median
        return permutation_test(new, old, median, self.permutations, self.seed, groups)


@dataclass(frozen=True)
class Difference:
    """One system's value minus another's, on the same queries. `Report.difference` returns it.

    Attributes:
        mean: The mean of the per-query differences; for median_rank, the difference of the medians.
        interval: Its 95% bootstrap interval, which is NaN with only one query.
        p_value: Of this pair alone.
        adjusted_p_value: By Holm's method, over the pairs of one metric and direction.
        significant: Whether the adjusted p-value is below `alpha`.
        wins, ties, losses: How many queries the first system does better on, as well on, and worse
            on. For a rank, better is lower.

    >>> import retreval
    >>> old = retreval.evaluate([[1, 2], [2, 1]], [[1, 0], [1, 0]], "MRR")
    >>> new = retreval.evaluate([[2, 1], [2, 1]], [[1, 0], [1, 0]], "MRR")
    >>> gain = retreval.compare({"old": old, "new": new}).difference("MRR", "new", "old")
    >>> gain.mean, gain.wins, gain.significant
    (0.25, 1, False)
    """

    mean: float
    interval: tuple[float, float]
    p_value: float
    adjusted_p_value: float
    significant: bool
    wins: int
    ties: int
    losses: int


class MetricComparison(NamedTuple):
    """All the systems on one metric in one direction. Systems go by their position."""

    values: list[float]  # each system's, over the queries that all of them have
    intervals: list[tuple[float, float]]  # of those values
    differences: dict[tuple[int, int], Difference]  # (system, baseline), for the pairs tested
    queries: int  # how many were compared
    unpaired: int  # how many were left out, because only some systems have a value
    groups: int | None = None  # how many were resampled, in place of the queries

    def difference(self, system: int, baseline: int) -> Difference | None:
        """Return `system` minus `baseline`, or None if that pair was not tested."""
        reverse = self.differences.get((baseline, system))
        if reverse is None:
            return self.differences.get((system, baseline))
        low, high = reverse.interval
        return replace(
            reverse,
            mean=0 - reverse.mean,  # 0 - x is never -0.0
            interval=(0 - high, 0 - low),
            wins=reverse.losses,
            losses=reverse.wins,
        )


def average(values: np.ndarray, median: bool) -> np.ndarray:
    """Return the mean or the median along the last axis."""
    if not median:
        return values.mean(axis=-1)
    # One pivot is several times faster than the two or three of np.median.
    count = values.shape[-1]
    split = np.partition(values, count // 2, axis=-1)
    upper = split[..., count // 2]
    return upper if count % 2 else (split[..., : count // 2].max(axis=-1) + upper) / 2


def differences_of(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Return `new - old`, with 0 where only rounding tells them apart."""
    differences = np.asarray(new - old)
    differences[np.abs(differences) <= _ROUNDING * np.abs(old)] = 0
    return differences


def average_difference(new: np.ndarray, old: np.ndarray, median: bool) -> np.ndarray:
    """Return the difference of two systems' means or medians along the last axis."""
    if median:
        return average(new, median) - average(old, median)
    return differences_of(new, old).mean(axis=-1)


def bootstrap(
    values: np.ndarray, median: bool, seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's mean or median on the same resamples of the queries.

    `values` is (rows, queries), and the result (rows, BOOTSTRAP_SAMPLES). `groups` numbers each
    query's group from 0, and whole groups are then drawn.
    """
    rng = np.random.default_rng(seed)
    if median:
        return _resampled_medians(values, groups, rng)
    if groups is None:
        return _resampled_sums(values, rng) / values.shape[1]
    totals = [np.bincount(groups, row) for row in values]
    sums = _resampled_sums(np.array([*totals, np.bincount(groups)]), rng)
    return sums[:-1] / sums[-1]


def _resampled_sums(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count = values.shape[1]
    if count <= _QUERIES_IN_CACHE:
        return np.hstack([values @ _times_drawn(drawn).T for drawn in _draws(rng, count, count)])
    # Draw how many of a sample's queries fall in each chunk, and then which: the same distribution.
    chunks = np.array_split(values, math.ceil(count / _QUERIES_IN_CACHE), axis=1)
    shares = [chunk.shape[1] / count for chunk in chunks]
    draws_in_chunk = rng.multinomial(count, shares, size=BOOTSTRAP_SAMPLES).T
    sums = np.zeros((len(values), BOOTSTRAP_SAMPLES))
    for chunk, draws in zip(map(np.ascontiguousarray, chunks), draws_in_chunk, strict=True):
        width = chunk.shape[1]
        for sample, size in enumerate(draws):
            times = np.bincount(rng.integers(width, size=size), minlength=width)
            sums[:, sample] += chunk @ times.astype(float)
    return sums


def _resampled_medians(
    values: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    count = values.shape[1]
    if groups is not None:
        draws = _draws(rng, int(groups.max()) + 1, count)
        return np.hstack([_medians(values, _times_drawn(drawn)[:, groups]) for drawn in draws])
    if count > _QUERIES_IN_CACHE:
        # A sample's median lies within ten standard errors of the middle, but for a chance of
        # 1e-23. Beyond those, queries are alike, and only their number is drawn.
        margin = 10 * 0.5 / math.sqrt(count)
        low, high = np.quantile(values, [0.5 - margin, 0.5 + margin], axis=1, keepdims=True)
        distinct, sizes = np.unique(values.clip(low, high), axis=1, return_counts=True)
        blocks = _blocks(BOOTSTRAP_SAMPLES, len(sizes))
        times = (rng.multinomial(count, sizes / count, size=len(block)) for block in blocks)
        return np.hstack([_medians(distinct, block) for block in times])
    draws = _draws(rng, count, count)
    if (np.diff(values, axis=1) >= 0).all():
        # In sorted rows, the middle draws are the middle values of every row.
        middles = np.vstack([np.sort(drawn)[:, [(count - 1) // 2, count // 2]] for drawn in draws])
        return (values[:, middles[:, 0]] + values[:, middles[:, 1]]) / 2
    return np.hstack([[average(row.take(drawn), True) for row in values] for drawn in draws])


def _draws(rng: np.random.Generator, count: int, width: int) -> Iterator[np.ndarray]:
    """Yield the positions that the samples draw, in blocks of shape (samples, count)."""
    for block in _blocks(BOOTSTRAP_SAMPLES, width):
        yield rng.integers(count, size=(len(block), count))


def _times_drawn(drawn: np.ndarray) -> np.ndarray:
    """Count how often each sample drew each position; the same shape."""
    samples, count = drawn.shape
    cells = drawn + count * np.arange(samples)[:, None]
    return np.bincount(cells.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def _medians(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return each row's median in each sample, which holds each column `times` over."""
    medians = []
    for row in values:
        order = np.argsort(row)
        so_far = times[:, order].cumsum(axis=1)
        total = so_far[:, -1:]
        lower = (so_far <= (total - 1) // 2).sum(axis=1)
        upper = (so_far <= total // 2).sum(axis=1)
        medians.append((row[order[lower]] + row[order[upper]]) / 2)
    return np.array(medians)


def intervals(samples: np.ndarray, units: int) -> np.ndarray:
    """Return the middle 95% of each row of bootstrap samples; shape (rows, 2).

    `units` queries or groups were resampled. One says nothing of the spread, and gives NaN.
    """
    if units < 2:
        return np.full((len(samples), 2), math.nan)
    # These are np.quantile's values. For many short rows, a vectorised sort is far faster.
    ordered = np.sort(samples)
    places = np.array([0.025, 0.975]) * (samples.shape[1] - 1)
    below = places.astype(int)
    return ordered[:, below] + (places - below) * (ordered[:, below + 1] - ordered[:, below])


def t_test(differences: np.ndarray, groups: np.ndarray | None = None) -> float:
    """The two-sided p-value of Student's paired test, and 1 where that is undefined.

    The standard error is the jackknife's, leaving out one group at a time. For single queries, and
    for groups of one size, that is the textbook one.
    """
    from scipy.special import stdtr

    groups = np.arange(len(differences)) if groups is None else groups
    sizes = np.bincount(groups)
    if (count := len(sizes)) < 2 or not differences.any():
        return 1.0
    scaled = differences / np.abs(differences).max()  # the squares of a large DCG would overflow
    shifts = np.bincount(groups, scaled - scaled.mean()) / (len(scaled) - sizes)
    error = math.sqrt((count - 1) / count * (shifts**2).sum())
    return float(2 * stdtr(count - 1, -abs(scaled.mean()) / error)) if error else 0.0


def permutation_test(
    new: np.ndarray,
    old: np.ndarray,
    median: bool,
    permutations: int,
    seed: int,
    groups: np.ndarray | None = None,
) -> float:
    """The two-sided p-value of swapping the two systems' values, by query or by group.

    It is exact where `permutations` covers every way of swapping the values that differ.
    """
    differences = differences_of(new, old)
    moving = np.flatnonzero(differences)
    differ, swapped_with = np.unique(
        moving if groups is None else groups[moving], return_inverse=True
    )
    changes = np.bincount(swapped_with, differences[moving]) if moving.size else np.empty(0)

    def gap(swaps: np.ndarray) -> np.ndarray:
        if not median:
            return np.abs(changes.sum() - 2 * (swaps @ changes))
        moved = np.zeros((len(swaps), len(new)))
        moved[:, moving] = swaps[:, swapped_with] * differences[moving]
        return np.abs(average(new - moved, median) - average(old + moved, median))

    observed = gap(np.zeros((1, len(differ))))[0] - _ROUNDING * np.abs(differences).sum()
    if observed <= 0:
        return 1.0
    if 2 ** len(differ) <= permutations:
        ways, bits = 2 ** len(differ), np.arange(len(differ))
        every = ((np.array(block)[:, None] >> bits) & 1 for block in _blocks(ways, len(new)))
        return sum(int((gap(swaps) >= observed).sum()) for swaps in every) / ways
    rng = np.random.default_rng(seed)
    drawn = (_coin_flips(rng, len(block), len(differ)) for block in _blocks(permutations, len(new)))
    # The observed arrangement counts as one, or the p-value could be 0.
    return (1 + sum(int((gap(swaps) >= observed).sum()) for swaps in drawn)) / (1 + permutations)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def _coin_flips(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    packed = rng.integers(256, size=(rows, -(-columns // 8)), dtype=np.uint8)
    return np.unpackbits(packed, axis=1, count=columns).astype(np.float64)


def _blocks(total: int, width: int) -> Iterator[range]:
    """Cut `total` rows of that width into blocks that stay in the cache."""
    step = max(1, _CELLS_AT_ONCE // width)
    return (range(start, min(start + step, total)) for start in range(0, total, step))
