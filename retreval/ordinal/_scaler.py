"""From a table's features to a network's inputs, by statistics of the training rows alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ._features import UNKNOWN, Encoded

# In standard deviations: far outside any training set, yet safe from overflow in float32.
_FARTHEST = 1e4


@dataclass(frozen=True)
class Scaler:
    mean: np.ndarray
    deviation: np.ndarray  # 0 for a constant feature, which is then ignored
    quantiles: np.ndarray  # (knots, features); no knots where a recipe takes only raw features
    ramps: int  # how many inputs each rise over one equal part of a feature's quantiles
    # For each feature with flags, the share of the rows in which each is set.
    flag_shares: Sequence[np.ndarray] = ()

    @classmethod
    def fit(cls, encoded: Encoded, flag_counts: Sequence[int], knots: int, ramps: int) -> Scaler:
        features = encoded.numbers
        # Working in units of the largest value keeps the squares of 1e200 and 1e-200 in range.
        unit = np.maximum(np.nanmax(np.abs(features), axis=0), np.finfo(np.float64).tiny)
        shrunk, steps = features / unit, np.linspace(0, 1, knots)
        varies = np.nanmax(features, axis=0) > np.nanmin(features, axis=0)
        quantiles = [
            np.quantile(own[~np.isnan(own)], steps, method="nearest") for own in features.T
        ]
        return cls(
            mean=np.nanmean(shrunk, axis=0) * unit,
            deviation=np.where(varies, np.nanstd(shrunk, axis=0) * unit, 0.0),
            quantiles=np.reshape(quantiles, (len(unit), knots)).T,
            ramps=ramps,
            flag_shares=[
                np.bincount(own, minlength=count)[:count] / len(own)
                for own, count in zip(encoded.flags.T, flag_counts, strict=True)
            ],
        )

    @property
    def n_inputs(self) -> int:
        each = 2 + self.ramps if len(self.quantiles) else 1
        return len(self.mean) * each + sum(map(len, self.flag_shares))

    def transform(self, encoded: Encoded) -> np.ndarray:
        """The inputs of the numbers, and then the flags, less their shares."""
        flags = [
            ((own[:, None] == np.arange(len(shares))) - shares.astype(np.float32))
            * (own != UNKNOWN)[:, None]
            for own, shares in zip(encoded.flags.T, self.flag_shares, strict=True)
        ]
        numbers = [self._of_numbers(encoded.numbers)] if len(self.mean) else []
        return np.hstack([*numbers, *flags]) if flags else numbers[0]

    def _of_numbers(self, features: np.ndarray) -> np.ndarray:
        """Standardised; with knots, also their standardised quantiles and ramps.

        A missing value gets each input's average.
        """
        varies, is_missing = self.deviation > 0, np.isnan(features)
        with np.errstate(over="ignore"):
            standard = (features - self.mean) / np.where(varies, self.deviation, 1)
        parts, averages = [standard.clip(-_FARTHEST, _FARTHEST)], [0.0]
        if len(self.quantiles):
            shares = np.column_stack(list(map(_share_below, features.T, self.quantiles.T)))
            shares = shares.astype(np.float32)
            parts.append((shares - 0.5) * 12**0.5)
            # Ramps let the first layer draw a threshold, as a tree would.
            parts += [(shares * self.ramps - at).clip(0, 1) - 0.5 for at in range(self.ramps)]
            averages += [0.0, *(0.5 - (at + 0.5) / self.ramps for at in range(self.ramps))]
        for part, average in zip(parts, averages, strict=True):
            part[is_missing] = average
        inputs = np.hstack(parts, dtype=np.float32)
        inputs *= np.tile(varies, len(parts))
        return inputs


def _share_below(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    distinct, first, count = np.unique(knots, return_index=True, return_counts=True)
    # A value that fills many knots, as zero often does, sits in the middle of them.
    return np.interp(values, distinct, (first + (count - 1) / 2) / (len(knots) - 1))
