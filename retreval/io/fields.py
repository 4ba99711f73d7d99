"""Lines split at white space, all at once: a string is made only of the fields that are used."""

from __future__ import annotations

import numpy as np

_NEWLINE, _SPACE, _COMMENT, _ZERO, _POINT, _MINUS = b"\n #0.-"
_SHORT = 15
_LONGEST_COMPARED = 64
_POWERS_OF_TEN = np.array([10**power for power in range(_SHORT + 1)], np.float64)


class Fields:
    """The lines of `text` that are neither blank nor comments. Ids may hold a "#" further on."""

    def __init__(self, text: str) -> None:
        self._bytes = np.frombuffer(f" {text}\n".encode(errors="replace"), np.uint8)
        gaps = np.flatnonzero(self._bytes <= _SPACE)
        is_field = np.diff(gaps) > 1
        self._starts, self._stops = gaps[:-1][is_field] + 1, gaps[1:][is_field]
        ends = np.cumsum(is_field)[self._bytes[gaps[1:]] == _NEWLINE]
        counts = np.diff(ends, prepend=0)
        lines = np.flatnonzero(counts)
        self.lines = lines[self._bytes[self._starts[(ends - counts)[lines]]] != _COMMENT]
        self.counts = counts[self.lines]
        self.newlines = len(ends) - 1
        self._firsts = ends[self.lines] - self.counts

    def of_line(self, at: int) -> list[str]:
        return self._texts(self._firsts[at] + np.arange(self.counts[at]))

    def texts(self, field: int) -> list[str]:
        """That field of every line. Every line must have it."""
        return self._texts(self._firsts + field)

    def stretches(self, field: int) -> tuple[list[str], np.ndarray]:
        """That field as texts and how many lines in a row have each. A long text may repeat."""
        which = self._firsts + field
        starts = self._starts[which]
        lengths = self._stops[which] - starts
        is_new = (np.diff(lengths, prepend=0) != 0) | (lengths > _LONGEST_COMPARED)
        for place in range(min(lengths.max(), _LONGEST_COMPARED)):
            characters = _bytes_at(place, self._bytes, starts, lengths)
            is_new[1:] |= characters[1:] != characters[:-1]
        firsts = np.flatnonzero(is_new)
        return self._texts(which[firsts]), np.diff(firsts, append=len(which))

    def numbers(self, field: int) -> np.ndarray:
        """As float64, exactly; NaN for what is not a number."""
        which = self._firsts + field
        starts = self._starts[which]
        values = _short_decimals(self._bytes, starts, self._stops[which] - starts)
        others = np.flatnonzero(np.isnan(values))
        # float() takes "1_0" for ten.
        cells = self._joined(which[others]).replace(b"_", b"?").split()
        try:
            values[others] = np.fromiter(map(float, cells), np.float64, len(cells))
        except ValueError:
            values[others] = list(map(_float_or_nan, cells))
        return values

    def initials(self, field: int) -> np.ndarray:
        """The field's first byte."""
        return self._bytes[self._starts[self._firsts + field]]

    def _texts(self, which: np.ndarray) -> list[str]:
        return self._joined(which).decode().split("\n")[:-1]

    def _joined(self, which: np.ndarray) -> bytes:
        """Those fields, each followed by a newline."""
        starts = self._starts[which]
        lengths = self._stops[which] + 1 - starts
        ends = np.cumsum(lengths)
        sources = np.repeat(starts + lengths - ends, lengths)
        sources += np.arange(len(sources))
        joined = self._bytes.take(sources)
        joined[ends - 1] = _NEWLINE
        return joined.tobytes()


def _bytes_at(place: int, text: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each field's byte at that place, or zero past its end."""
    return text.take(starts + place, mode="clip") * (place < lengths)


def _short_decimals(text: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Numbers such as -12.3456, without a call for each; NaN for any other field.

    Up to 15 digits and their power of ten are exact in float64, so the one division rounds
    correctly.
    """
    mantissas = np.zeros(len(starts))
    digits, decimals, points = np.zeros((3, len(starts)), np.uint8)
    for place in range(lengths.max(initial=0, where=lengths <= _SHORT)):
        characters = _bytes_at(place, text, starts, lengths)
        digit = characters - np.uint8(_ZERO)
        is_digit = digit < 10
        mantissas *= is_digit * np.uint8(9) + np.uint8(1)
        mantissas += digit * is_digit
        digits += is_digit
        decimals += is_digit & (points > 0)
        points += characters == _POINT
    is_negative = text[starts] == _MINUS
    is_plain = (digits > 0) & (points < 2) & (digits + points + is_negative == lengths)
    values = mantissas / _POWERS_OF_TEN[decimals]
    return np.where(is_plain, np.where(is_negative, -values, values), np.nan)


def _float_or_nan(cell: bytes) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan
