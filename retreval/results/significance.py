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
# Two kernels may add the same terms in another order, and the last bits are no difference.
_ROUNDING = 1e-12


class Method(NamedTuple):
    test: PairedTest
    alpha: float
    permutations: int
    seed: int
    # Fields added since the first release have defaults, which its pickles then get.
    baseline: str | None = None

    def test_for(self, metric: Metric) -> str:
        """The t-test is about means, and says nothing of medians."""
        return "permutation" if metric.definition.median else self.test


@dataclass(frozen=True)
class Difference:
    """One system's figure minus another's, on the same queries."""

    mean: float  # for median_rank, the difference of the medians
    interval: tuple[float, float]  # 95%, by the bootstrap; NaN with only one query
    p_value: float
    adjusted_p_value: float  # by Holm's method, over the pairs of one metric and direction
    significant: bool
    wins: int  # queries on which the first system is better, which for a rank means lower
    ties: int
    losses: int


class MetricComparison(NamedTuple):
    """All the systems on one metric in one direction. Systems go by their position."""

    figures: list[float]
    intervals: list[tuple[float, float]]
    differences: dict[tuple[int, int], Difference]  # (system, baseline), for the pairs tested
    queries: int
    unpaired: int
    groups: int | None = None  # how many were resampled, in place of the queries

    def difference(self, system: int, baseline: int) -> Difference | None:
        """None if that pair was not tested."""
        if (found := self.differences.get((baseline, system))) is None:
            return self.differences.get((system, baseline))
        interval = (0 - found.interval[1], 0 - found.interval[0])  # 0 - x is never -0.0
        return replace(
            found, mean=0 - found.mean, interval=interval, wins=found.losses, losses=found.wins
        )


def figure_of(values: np.ndarray, median: bool) -> np.ndarray:
    """The mean or the median along the last axis."""
    if not median:
        return values.mean(axis=-1)
    # One pivot is several times faster than the two or three of np.median.
    count = values.shape[-1]
    split = np.partition(values, count // 2, axis=-1)
    upper = split[..., count // 2]
    return upper if count % 2 else (split[..., : count // 2].max(axis=-1) + upper) / 2


def differences_of(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """`new - old`, with 0 where only rounding tells them apart."""
    return np.where(np.isclose(new, old, rtol=_ROUNDING, atol=0), 0.0, new - old)


def bootstrap(
    values: np.ndarray, median: bool, seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """From (systems, queries), each system's figure on the same resamples of the queries.

    `groups` numbers each query's from 0, and whole groups are then drawn.
    """
    rng, count = (
        np.random.default_rng(seed),
        values.shape[1] if groups is None else groups.max() + 1,
    )
    blocks = []
    for block in _blocks(BOOTSTRAP_SAMPLES, values.shape[1] if median else count):
        drawn = rng.integers(count, size=(len(block), count))
        if groups is None:
            blocks.append([figure_of(system.take(drawn), median) for system in values])
        else:
            blocks.append([_of_groups(system, groups, drawn, median) for system in values])
    return np.concatenate(blocks, axis=1)


def _of_groups(
    values: np.ndarray, groups: np.ndarray, drawn: np.ndarray, median: bool
) -> np.ndarray:
    if not median:
        return np.bincount(groups, values)[drawn].sum(axis=1) / np.bincount(groups)[drawn].sum(
            axis=1
        )
    samples, count = drawn.shape
    times = np.bincount((drawn + count * np.arange(samples)[:, None]).ravel(), minlength=drawn.size)
    order = np.argsort(values)
    so_far = times.reshape(drawn.shape)[:, groups[order]].cumsum(axis=1)
    middles = ((so_far <= (so_far[:, -1:] - low) // 2).sum(axis=1) for low in (0, 1))
    return sum(values[order[middle]] for middle in middles) / 2  # type: ignore[return-value]


def interval_of(samples: np.ndarray, units: int) -> tuple[float, float]:
    """The middle 95% of the bootstrap's samples. One query or group says nothing of the spread."""
    if units < 2:
        return math.nan, math.nan
    low, high = np.quantile(samples, [0.025, 0.975])
    return float(low), float(high)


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
        return np.abs(figure_of(new - moved, median) - figure_of(old + moved, median))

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
    step = max(1, _CELLS_AT_ONCE // width)
    return (range(start, min(start + step, total)) for start in range(0, total, step))
