"""How each column is read, as learned from the training rows, and what the scaler gets of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import Hint, some, warn
from ._cells import Kind, Texts, folded, is_missing
from ._tables import Column, read_each

UNKNOWN = -1
_FEWEST_ROWS_WITH_IDS = 20


@dataclass(frozen=True)
class Feature:
    kind: Kind = "number"
    categories: tuple[str, ...] = ()
    has_missing: bool = False

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "boolean")

    @property
    def n_flags(self) -> int:
        """One for each category, and a last one for a missing value."""
        return len(self.categories) + self.has_missing


class Encoded(NamedTuple):
    numbers: np.ndarray  # (rows, numeric features), NaN where missing
    flags: np.ndarray  # (rows, features with flags): the one that is set, if any, or UNKNOWN

    def rows(self, chosen: slice | np.ndarray) -> Encoded:
        return Encoded(self.numbers[chosen], self.flags[chosen])


def flag_counts(features: Sequence[Feature]) -> list[int]:
    return [feature.n_flags for feature in features if feature.n_flags]


def learn(columns: Sequence[Column], rows: np.ndarray) -> tuple[list[Feature], Encoded]:
    """From those rows alone, and those rows encoded."""

    def read(column: Column) -> tuple[Feature, np.ndarray | Texts]:
        if (kind := column.kind()) == "category":
            texts = column.texts()
            texts = texts._replace(codes=texts.codes[rows])
            return _categorical(texts), texts
        numbers = column.numbers()[rows]
        is_absent = np.isnan(numbers)
        return Feature("empty") if is_absent.all() else Feature(
            kind, (), bool(is_absent.any())
        ), numbers

    features, values = zip(*read_each(read, columns), strict=True)
    return list(features), _encoded(features, values, int(rows.sum()))


def encode(columns: Sequence[Column], features: Sequence[Feature]) -> Encoded:
    """Warns of what training did not see, which then says nothing about its row."""

    def read(at: int) -> np.ndarray | Texts:
        if features[at].kind == "empty":
            return np.empty(0)
        return columns[at].numbers() if features[at].is_numeric else columns[at].texts()

    values = read_each(read, range(len(columns)))
    news = [
        f"{new} in column {column.name!r}"
        for column, feature, own in zip(columns, features, values, strict=True)
        for new in _new_in(feature, own)
    ]
    if news:
        more = f"; and {len(news) - 10:,} more" * (len(news) > 10)
        listed = "; ".join(news[:10]) + more
        warn(f"Training saw none of these, so each counts as an average value: {listed}.")
    return _encoded(features, values, len(columns[0].values))


def warn_of_ids(
    columns: Sequence[Column], features: Sequence[Feature], numbers: np.ndarray, levels: np.ndarray
) -> None:
    """In a file sorted by label, a row's number gives its label away, and new rows' will not."""
    if len(levels) < _FEWEST_ROWS_WITH_IDS or len(columns) < 2:
        return
    numeric = (column for column, own in zip(columns, features, strict=True) if own.is_numeric)
    for column, values in zip(numeric, numbers.T, strict=True):
        if _may_be_ids(values):
            changes = np.count_nonzero(np.diff(levels[values.argsort()]))
            if changes < len(np.unique(levels)) <= len(levels) / 2:
                warn(
                    f"The column {column.name!r} looks like an id that was given in the order of "
                    "the labels, so the model learns it, and fails on new rows. ",
                    Hint("Drop that column.", f"Leave it out with --ignore {str(column.name)!r}."),
                )


def _may_be_ids(values: np.ndarray) -> bool:
    """Distinct whole numbers that rise, or that would have before the rows were shuffled."""
    if not ((values % 1 == 0) & (abs(values) < 2**63)).all():
        return False
    is_compact = np.ptp(values) < 3 * len(values) and len(np.unique(values)) == len(values)
    return bool(is_compact or (np.diff(values) > 0).all())


def _categorical(texts: Texts) -> Feature:
    seen = {texts.distinct[code] for code in np.unique(texts.codes)}
    # Beside empty cells, "NA" is a name, such as North America's.
    categories = {text for text in seen if (text if "" in seen else not is_missing(text))}
    if not categories:
        return Feature("empty")
    return Feature("category", tuple(sorted(categories)), categories != seen)


def _flag_numbers(feature: Feature, distinct: Sequence[str]) -> np.ndarray:
    exact = {text: number for number, text in enumerate(feature.categories)}
    counts = Counter(map(folded, exact))
    alike = {folded(text): number for text, number in exact.items() if counts[folded(text)] == 1}
    missing = len(exact) if feature.has_missing else UNKNOWN
    return np.array(
        [
            exact.get(text, missing if is_missing(text) else alike.get(folded(text), UNKNOWN))
            for text in distinct
        ]
    )


def _encoded(
    features: Sequence[Feature], values: Sequence[np.ndarray | Texts], count: int
) -> Encoded:
    numbers, flags = [np.empty((count, 0))], [np.empty((count, 0), np.int64)]
    for feature, own in zip(features, values, strict=True):
        if isinstance(own, Texts):
            flags += [_flag_numbers(feature, own.distinct)[own.codes]] * bool(feature.n_flags)
        elif feature.is_numeric:
            numbers.append(own)
            flags += [np.where(np.isnan(own), 0, 1)] * feature.has_missing
    # Sums depend on the memory layout in their last bits, and training would amplify that.
    return Encoded(np.ascontiguousarray(np.column_stack(numbers)), np.column_stack(flags))


def _new_in(feature: Feature, values: np.ndarray | Texts) -> list[str]:
    news, absent = [], 0
    if isinstance(values, Texts):
        is_new = _flag_numbers(feature, values.distinct)[values.codes] == UNKNOWN
        absent = int((is_new & values.marks(is_missing)).sum())
        if count := int(is_new.sum()) - absent:
            names = (values.distinct[code] for code in np.unique(values.codes[is_new]))
            listed = some(name[:60] for name in names if not is_missing(name))
            news.append(f"{count:,} row{'s' * (count > 1)} with a new category ({listed})")
    elif not feature.has_missing:
        absent = int(np.isnan(values).sum())
    return news + [f"{absent:,} missing value{'s' * (absent > 1)}"] * bool(absent)
