"""From a table's columns to a network's inputs, by what is learned from the training rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import Hint, InputError, refusal, some
from .columns import DECLARE, LEAVE_OUT, Column, Kind, Texts, folded, is_missing

UNKNOWN = -1

_FEWEST_ROWS_WITH_IDS = 20
_FEWEST_CONTINUOUS_VALUES = 20
# In standard deviations: far outside any training set, yet safe from overflow in float32.
_FARTHEST = 1e4


@dataclass(frozen=True)
class Feature:
    """How a model reads one column."""

    kind: Kind = "number"
    categories: tuple[str, ...] = ()
    has_missing: bool = False  # whether any training row lacked a value

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "boolean")

    @property
    def n_flags(self) -> int:
        """The number of inputs that mark a case: one a category, and last, one for missing."""
        return len(self.categories) + self.has_missing


class Encoded(NamedTuple):
    """A table as two arrays, with one value a cell."""

    numbers: np.ndarray  # NaN where missing; shape (rows, numeric features)
    # The flag that is set, `n_flags` for none, or UNKNOWN; shape (rows, features with flags).
    flags: np.ndarray

    def take(self, rows: slice | np.ndarray) -> Encoded:
        return Encoded(self.numbers[rows], self.flags[rows])


def flag_counts(features: Sequence[Feature]) -> list[int]:
    """Return the number of flags of each feature that has any."""
    return [feature.n_flags for feature in features if feature.n_flags]


def learn_feature(column: Column, levels: np.ndarray) -> Feature:
    """Return how to read a column, given its training rows and their level numbers."""
    texts = column.values
    if not isinstance(texts, Texts):
        is_absent = np.isnan(texts)
        if is_absent.all():
            return Feature("empty")
        return Feature(column.kind, has_missing=bool(is_absent.any()))

    counts = np.bincount(texts.codes)
    commonest_first = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    has_empty_cells = any(texts.distinct[code] == "" for code in commonest_first)
    has_missing = False
    spellings: dict[str | float, list[int]] = defaultdict(list)
    for code in commonest_first:
        text = texts.distinct[code]
        # Beside empty cells, "NA" is a name, such as North America's.
        if text == "" or (is_missing(text) and not has_empty_cells):
            has_missing = True
        else:
            spellings[text if texts.are_categories else folded(text)].append(code)
    if not spellings:
        return Feature("empty")
    for codes in spellings.values():
        _refuse_unlike_spellings(column.name, texts, codes, levels)
    categories = sorted(texts.distinct[codes[0]] for codes in spellings.values())
    return Feature("category", tuple(categories), has_missing)


def _refuse_unlike_spellings(
    name: str | int, texts: Texts, codes: Sequence[int], levels: np.ndarray
) -> None:
    """Refuse to merge spellings whose rows differ in level, as the genotypes AA and Aa would."""
    for first, second in combinations(codes[:8], 2):
        first_levels = levels[texts.codes == first]
        second_levels = levels[texts.codes == second]
        spread = np.concatenate([first_levels, second_levels]).std()
        standard_error = spread * (1 / len(first_levels) + 1 / len(second_levels)) ** 0.5
        is_enough = min(len(first_levels), len(second_levels)) >= 5
        if is_enough and abs(first_levels.mean() - second_levels.mean()) > 4 * standard_error:
            raise InputError(
                f"The column {name!r} holds {texts.distinct[first][:60]!r} and "
                f"{texts.distinct[second][:60]!r}, which look like one category, but whose rows "
                "differ in level. If they are two, ",
                DECLARE,
                ". If they are one, spell them alike.",
            )


def encode(columns: Sequence[Column], features: Sequence[Feature]) -> Encoded:
    """Return the columns' numbers and flags. An empty feature has neither."""
    n_rows = columns[0].n_rows
    numbers = [np.empty((n_rows, 0))]
    flags = [np.empty((n_rows, 0), np.int64)]
    for column, feature in zip(columns, features, strict=True):
        if feature.kind == "empty":
            continue
        if isinstance(column.values, Texts):
            flags.append(_flag_numbers(feature, column.values))
        else:
            numbers.append(column.values)
            if feature.has_missing:
                flags.append(np.where(np.isnan(column.values), 0, 1))
    # Sums depend on the memory layout in their last bits, and training would amplify that.
    return Encoded(np.ascontiguousarray(np.column_stack(numbers)), np.column_stack(flags))


def _flag_numbers(feature: Feature, texts: Texts) -> np.ndarray:
    """Return each row's flag: that of its text, or of the one category that is spelt alike."""
    exact = {text: number for number, text in enumerate(feature.categories)}
    counts = Counter(map(folded, exact))
    alike = {folded(text): number for text, number in exact.items() if counts[folded(text)] == 1}
    missing = len(exact) if feature.has_missing else UNKNOWN
    numbers = [
        exact.get(text, missing if is_missing(text) else alike.get(folded(text), UNKNOWN))
        for text in texts.distinct
    ]
    return np.array(numbers)[texts.codes]


def missing_cells(column: Column, feature: Feature) -> np.ndarray:
    """Return whether each row lacks a value; shape (rows,)."""
    if isinstance(column.values, Texts):
        return column.values.mask(lambda text: is_missing(text) and text not in feature.categories)
    return np.isnan(column.values)


def describe_unseen(columns: Sequence[Column], features: Sequence[Feature]) -> str:
    """Return a sentence on the categories and missing values that training did not see, or ""."""
    remarks = []
    for column, feature in zip(columns, features, strict=True):
        if feature.kind == "empty":
            continue
        is_absent = missing_cells(column, feature)
        where = f"in column {column.name!r}"
        if isinstance(texts := column.values, Texts):
            is_new = (_flag_numbers(feature, texts) == UNKNOWN) & ~is_absent
            if is_new.any():
                names = some(texts.distinct[code][:60] for code in np.unique(texts.codes[is_new]))
                rows = counted(is_new.sum(), "row")
                remarks.append(f"{rows} with a new category ({names}) {where}")
        if is_absent.any() and not feature.has_missing:
            remarks.append(f"{counted(is_absent.sum(), 'missing value')} {where}")
    if not remarks:
        return ""
    if len(remarks) > 10:
        remarks[10:] = [f"and {len(remarks) - 10:,} more"]
    return f"Training saw none of these, so each counts as an average value: {'; '.join(remarks)}."


def counted(count: int, noun: str) -> str:
    """Return such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def copy_groups(columns: Sequence[Column]) -> np.ndarray:
    """Number the rows from 0 so that the copies of one row share a number; shape (rows,).

    A split that parted the copies would score a model on rows that it has learned. Rows that are
    equal by chance, as with a few categories, are no copies: new rows will equal them too.
    """
    n_rows = columns[0].n_rows
    groups = np.zeros(n_rows, np.int64)
    is_continuous = False
    combinations_possible = 1.0
    for column in columns:
        if isinstance(column.values, Texts):
            codes = column.values.codes
        else:
            codes = pd.factorize(column.values, use_na_sentinel=False)[0]
            is_continuous |= bool(codes.max() + 1 >= _FEWEST_CONTINUOUS_VALUES)
        # Two random rows agree in this column once in so many times.
        combinations_possible /= float(np.square(np.bincount(codes) / n_rows).sum())
        groups = pd.factorize(groups * (codes.max() + 1) + codes)[0]
        if groups.max() + 1 == n_rows:
            return groups
    if not is_continuous and combinations_possible < 10 * (groups.max() + 1):
        return np.arange(n_rows)
    # A row that fills much of the table, such as one of zeros, is a common case.
    is_common = np.bincount(groups)[groups] > max(10, n_rows / 20)
    return pd.factorize(np.where(is_common, n_rows + np.arange(n_rows), groups))[0]


def refuse_row_numbers(columns: Sequence[Column], levels: np.ndarray, groups: np.ndarray) -> None:
    """Refuse a column that numbers the rows, if the labels follow it. New rows' labels will not."""
    if len(columns) < 2:
        return
    rows = np.unique(groups, return_index=True)[1]
    for column in columns:
        if isinstance(column.values, Texts):
            continue
        filled = rows[~np.isnan(column.values[rows])]
        if _gives_labels_away(column.values[filled], levels[filled]):
            raise refusal(
                "row-numbers",
                f"The column {column.name!r} holds distinct whole numbers in a series, like row "
                "numbers or ids, and the labels follow their order. A model would learn that "
                "order, and fail on new rows. ",
                Hint(LEAVE_OUT.python, f"{LEAVE_OUT.shell} {column.name!r}"),
                ".",
            )


def _gives_labels_away(values: np.ndarray, levels: np.ndarray) -> bool:
    """Return whether the values look like row numbers whose order predicts the levels."""
    if len(values) < _FEWEST_ROWS_WITH_IDS or np.ptp(levels) == 0:
        return False
    if not ((values % 1 == 0) & (abs(values) < 2**63)).all():
        return False
    order = values.argsort()
    steps = np.diff(values[order])
    if steps.min() == 0:
        return False
    ordered = levels[order] - levels.mean()
    # Neighbours agree in a file that is sorted by label, whole or batch by batch.
    agreement = ordered[1:] @ ordered[:-1] / (ordered @ ordered)
    if np.median(steps) > 3 * steps.min():
        # With wide gaps, it takes a rising column beside labels that hardly ever change.
        return bool((np.diff(values) > 0).all() and agreement > 0.9)
    trend = abs(np.corrcoef(np.arange(len(ordered)), ordered)[0, 1])
    # Labels in random order pass this bound, of 3.2 standard errors, about once in 500 tables.
    return bool(max(agreement, trend) > 3.2 / len(ordered) ** 0.5)


@dataclass(frozen=True)
class Scaler:
    """The statistics of the training rows that turn an `Encoded` table into a network's inputs."""

    mean: np.ndarray  # shape (numeric features,)
    deviation: np.ndarray  # 0 for a constant feature, which is then ignored; shaped likewise
    quantiles: np.ndarray  # shape (knots, numeric features); the classic recipe has no knots
    ramps: int  # how many inputs each rise over one equal part of a feature's quantiles
    # For each feature with flags, the share of the rows in which each is set; shape (flags,).
    flag_shares: Sequence[np.ndarray] = ()

    @classmethod
    def fit(cls, encoded: Encoded, flag_counts: Sequence[int], knots: int, ramps: int) -> Scaler:
        """Return the scaler of these training rows."""
        numbers = encoded.numbers
        # Working in units of the largest value keeps the squares of 1e200 and 1e-200 in range.
        unit = np.maximum(np.nanmax(np.abs(numbers), axis=0), np.finfo(np.float64).tiny)
        shrunk = numbers / unit
        varies = np.nanmax(numbers, axis=0) > np.nanmin(numbers, axis=0)
        quantiles = [
            np.quantile(values[~np.isnan(values)], np.linspace(0, 1, knots), method="nearest")
            for values in numbers.T
        ]
        return cls(
            mean=np.nanmean(shrunk, axis=0) * unit,
            deviation=np.where(varies, np.nanstd(shrunk, axis=0) * unit, 0.0),
            quantiles=np.reshape(quantiles, (len(unit), knots)).T,
            ramps=ramps,
            flag_shares=[
                np.bincount(flags, minlength=count)[:count] / len(flags)
                for flags, count in zip(encoded.flags.T, flag_counts, strict=True)
            ],
        )

    @property
    def n_inputs(self) -> int:
        each = 2 + self.ramps if len(self.quantiles) else 1
        return len(self.mean) * each + sum(map(len, self.flag_shares))

    def transform(self, encoded: Encoded) -> np.ndarray:
        """Return the numbers' inputs, then the flags less their shares; shape (rows, inputs)."""
        parts = [self.number_inputs(encoded.numbers)]
        for flags, shares in zip(encoded.flags.T, self.flag_shares, strict=True):
            centred = (flags[:, None] == np.arange(len(shares))) - shares.astype(np.float32)
            centred[flags == UNKNOWN] = 0
            parts.append(centred)
        return np.hstack(parts)

    def number_inputs(self, numbers: np.ndarray) -> np.ndarray:
        """Return the standardised numbers, and with knots, their quantiles and ramps, as float32.

        A missing value gets each input's average.
        """
        if not len(self.mean):
            return np.empty((len(numbers), 0), np.float32)
        varies = self.deviation > 0
        with np.errstate(over="ignore"):
            standard = (numbers - self.mean) / np.where(varies, self.deviation, 1)
        parts = [standard.clip(-_FARTHEST, _FARTHEST)]
        averages = [0.0]
        if len(self.quantiles):
            shares = np.column_stack(list(map(_share_below, numbers.T, self.quantiles.T)))
            shares = shares.astype(np.float32)
            parts.append((shares - 0.5) * 12**0.5)
            averages.append(0.0)
            # Ramps let the first layer draw a threshold, as a tree would.
            for ramp in range(self.ramps):
                parts.append((shares * self.ramps - ramp).clip(0, 1) - 0.5)
                averages.append(0.5 - (ramp + 0.5) / self.ramps)
        is_absent = np.isnan(numbers)
        for part, average in zip(parts, averages, strict=True):
            part[is_absent] = average
        inputs = np.hstack(parts, dtype=np.float32)
        inputs *= np.tile(varies, len(parts))
        return inputs


def _share_below(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return each value's quantile, from 0 to 1, by interpolating between the knots."""
    distinct, first, count = np.unique(knots, return_index=True, return_counts=True)
    # A value that fills many knots, as zero often does, sits in the middle of them.
    return np.interp(values, distinct, (first + (count - 1) / 2) / (len(knots) - 1))
