"""What a column of text holds. Data frames and files follow these same rules."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ..errors import Hint, InputError, Part, first_true, warn
from ..io.sheet import is_number

Kind: TypeAlias = Literal["number", "boolean", "category", "empty"]
Place: TypeAlias = Callable[[int], str]  # where a row's cell is, for a message

# How spreadsheets, R, pandas and databases write a missing value. "None" is often a real level.
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
MAX_CATEGORIES = 1000

_BOOLEANS = {"true": 1.0, "false": 0.0}
_FEW_CATEGORIES = 10
_LEAVE_OUT = Hint("Drop that column", "Leave that column out with --ignore")
_DECLARE = Hint('convert it with .astype("category")', "name it in --categorical")


class Texts(NamedTuple):
    codes: np.ndarray  # each row's place in `distinct`
    distinct: list[str]  # stripped. "" is a missing value
    are_categories: bool = False  # the caller said so

    @staticmethod
    def of(cells: np.ndarray, are_categories: bool = False) -> Texts:
        import pandas as pd

        codes, distinct = pd.factorize(cells)
        return Texts(codes, list(distinct), are_categories)

    def marks(self, holds: Callable[[str], object]) -> np.ndarray:
        """The rows whose text it holds for."""
        return np.array([bool(holds(text)) for text in self.distinct], bool)[self.codes]


def is_missing(text: str) -> bool:
    return text.casefold() in MISSING_WORDS


def folded(text: str) -> str | float:
    """What two spellings of one category share: "Red" and "red", or "2" and "2.0"."""
    if is_number(text):
        return float(text.replace("−", "-").replace(",", "."))
    return unicodedata.normalize("NFC", text).casefold()


def kind_of(texts: Texts, place: Place) -> Kind:
    filled = [text for text in texts.distinct if not is_missing(text)]
    numbers = {text for text in filled if is_number(text) or text.casefold() in _BOOLEANS}
    words = set(filled) - numbers
    if not words and (not texts.are_categories or len(filled) > MAX_CATEGORIES):
        return "boolean" if filled and not any(map(is_number, filled)) else "number"
    is_word = texts.marks(words.__contains__)
    if len(filled) > MAX_CATEGORIES or not texts.are_categories:
        counts = texts.marks(numbers.__contains__).sum(), is_word.sum()
        row = int(is_word.argmax())
        seen = f"{place(row)} holds {texts.distinct[texts.codes[row]][:60]!r}"
        if counts[0] > counts[1] or len(numbers) > max(len(words), _FEW_CATEGORIES):
            raise InputError(
                f"{seen}, in a column of numbers. Correct it, or leave it empty if it is missing. ",
                *("If the column holds categories, ", _DECLARE, "."),
            )
        _refuse_free_text(seen, filled, sum(counts))
        _warn_of_spellings(texts, place)
    return "category"


def numbers_in(texts: Texts, place: Place, parse: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """NaN where a value is missing. `parse` gives the numbers in some rows, or refuses them."""
    known = [_BOOLEANS.get(text.casefold(), np.nan) for text in texts.distinct]
    values = np.array(known)[texts.codes]
    rows = np.flatnonzero(np.isnan(values) & ~texts.marks(is_missing))
    if rows.size:
        values[rows] = parse(rows)
    return finite(values, place)


def finite(values: np.ndarray, place: Place) -> np.ndarray:
    if (row := first_true(np.isinf(values))) is not None:
        raise InputError(f"{place(row)} holds an infinite value. Correct it, or leave it empty.")
    return values


def _refuse_free_text(seen: str, filled: list[str], rows: int) -> None:
    is_wordy = sum(text.count(" ") for text in filled) >= 3 * len(filled)
    is_unrepeated = 2 * len(filled) > rows and (is_wordy or len(filled) > _FEW_CATEGORIES)
    if is_unrepeated or len(filled) > MAX_CATEGORIES:
        fix: list[Part] = [f": the limit is {MAX_CATEGORIES:,} categories."]
        if len(filled) <= MAX_CATEGORIES:
            fix = [", or if it does hold categories, ", _DECLARE, "."]
        raise InputError(
            f"{seen}, and its column has {len(filled):,} different texts in {rows:,} rows: free "
            "text, dates or ids, not categories. ",
            *(_LEAVE_OUT, *fix),
        )


def _warn_of_spellings(texts: Texts, place: Place) -> None:
    first: dict[str | float, str] = {}
    for code, text in enumerate(texts.distinct):
        if not is_missing(text) and first.setdefault(folded(text), text) != text:
            warn(
                f"{place(int((texts.codes == code).argmax()))}: {first[folded(text)]!r} and "
                f"{text!r} "
                "are taken as two categories. Spell them alike if they are one, or ",
                *(_DECLARE, " if not."),
            )
            return
