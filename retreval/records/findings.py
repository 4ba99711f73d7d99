"""What one comparison of systems found."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..choices import PairedTest, Side
from ..metrics import Metric
from .outcome import Outcome

BOOTSTRAP_SAMPLES = 2_000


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


class Contest(NamedTuple):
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


class Findings(NamedTuple):
    """All that a `Report` holds."""

    outcomes: dict[str, Outcome]  # by system
    method: Method
    contests: dict[tuple[Metric, Side], Contest]

    @property
    def systems(self) -> list[str]:
        return list(self.outcomes)

    @property
    def first(self) -> Outcome:
        return next(iter(self.outcomes.values()))

    @property
    def metrics(self) -> dict[str, Metric]:
        """Those that were compared, under the first system's names for them."""
        compared = {metric for metric, _ in self.contests}
        return {name: of for name, of in self.first.settings.metrics.items() if of in compared}

    @property
    def sides(self) -> list[Side]:
        return list(self.first.directions)

    def listed(self) -> Iterator[tuple[str, Metric, Side, Contest]]:
        for name, metric in self.metrics.items():
            for side in self.sides:
                yield name, metric, side, self.contests[metric, side]
