"""Many vectors for each query or item: a list of arrays or one padded array, checked, uncopied."""

from __future__ import annotations

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..backends import HOST, Array, home_backend
from ..backends.arrays import as_numbers, device_of, to_numpy, type_name
from ..backends.csr import Segments, bounds_of
from ..errors import Hint, InputError, first_true
from .ids import Ids, split_ids
from .repeats import spans_within

_NARROW_TYPES = {"bool", "int8", "uint8", "int16", "uint16", "bfloat16", "float16", "float32"}
# How many values are checked at once: the CPU's cache holds the first, and a GPU is kept busy.
_HOST_PIECE_VALUES, _GPU_PIECE_VALUES = 2**17, 2**24
_SAMPLED_SETS = 16
_ODD_MULTIPLIER = 0x2545_F491_4F6C_DD1D


class TokenSets(ABC):
    """One side of MaxSim: for each query or each item, a *set* of token vectors."""

    ids: Ids
    sizes: np.ndarray  # (sets,): how many tokens each has, without padding
    dimensions: int
    number_types: set[str]  # of the arrays as they were given
    peak: float  # the greatest magnitude of a value
    keys: np.ndarray  # (sets,) int64. Sets of the same tokens have one key, and few others do

    def __init__(self, argument: str, given: Any, sample: Array) -> None:
        self.argument = argument
        self._given = given  # for each set, a (rows, dimensions) array
        self.sample = sample  # an array that lives where the tokens do
        self._home = home_backend(sample)

    def __len__(self) -> int:
        return self.sizes.size

    @property
    def is_narrow(self) -> bool:
        """Whether float32 holds every value."""
        return self.number_types <= _NARROW_TYPES

    @abstractmethod
    def gather(self, sets: np.ndarray) -> Array:
        """The tokens of these sets, end to end, where they live; (tokens, dimensions)."""

    @abstractmethod
    def measure(self) -> None:
        """Read all tokens, for one wait, to set `peak` and `keys`. Refuses values not finite."""

    def sampled_values(self) -> Array:
        """The first value of each token of a few sets, padding included; flat."""
        sampled = range(0, len(self), math.ceil(len(self) / _SAMPLED_SETS))
        return self._home.xp.concat([self._home.asarray(self._given[at][:, 0]) for at in sampled])

    def digests(self, sets: np.ndarray) -> Iterator[bytes]:
        """Yield a hash of each of these sets, whatever its number type and its tokens' order."""
        for start, stop in self._pieces(self.sizes[sets]):
            chosen = sets[start:stop]
            tokens = HOST.wide_rows(self.gather(chosen)) + 0.0  # adding 0 turns −0 into 0
            for one_set in np.split(tokens, np.cumsum(self.sizes[chosen])[:-1]):
                yield hashlib.sha256(b"".join(sorted(map(bytes, one_set)))).digest()

    def _pieces(self, sizes: np.ndarray) -> list[tuple[int, int]]:
        values = _GPU_PIECE_VALUES if self._home.on_gpu else _HOST_PIECE_VALUES
        return spans_within(sizes, values // self.dimensions)

    def _survey(self, pieces: Iterator[Array]) -> tuple[np.ndarray, np.ndarray]:
        """Each token's greatest magnitude, and a number that only its own values decide."""
        backend, xp = self._home, self._home.xp
        peaks, marks = [], []
        with backend.active(), np.errstate(all="ignore"):
            for piece in pieces:
                tokens = backend.asarray(piece)
                tokens = backend.cast(tokens, "float32" if self.is_narrow else "float64")
                peaks.append(xp.max(xp.abs(tokens), axis=1))
                marks.append(peaks[-1] + 0.7 * tokens[:, 0] + 0.2 * tokens[:, -1])
            all_peaks, all_marks = backend.download([xp.concat(peaks), xp.concat(marks)])
        return all_peaks, all_marks

    def _keep_survey(self, peaks: np.ndarray, marks: np.ndarray) -> None:
        """Check and sum up the survey of the real tokens."""
        bounds = bounds_of(self.sizes)
        if (token := first_true(~np.isfinite(peaks))) is not None:
            seen = "NaN" if np.isnan(peaks[token]) else "an infinite value"
            raise InputError(
                f"{self.argument}[{bounds.searchsorted(token, 'right') - 1}] holds {seen}. "
                "Embeddings must be finite, and padding must be 0: check the model's output."
            )
        self.peak = float(peaks.max())
        bits = marks.view(np.int64)
        bits = (bits ^ (bits >> 29)) * _ODD_MULTIPLIER
        self.keys = np.add.reduceat(bits ^ (bits >> 32), bounds[:-1])

    def _refuse_empty_sets(self, seen: str) -> None:
        if (empty := first_true(self.sizes == 0)) is not None:
            raise InputError(
                f"{self.argument}[{empty}] {seen}, so it has no MaxSim score. Remove it, or give "
                "it a token."
            )


class _Listed(TokenSets):
    """A (tokens, dimensions) array for each set. Every row is a token."""

    def __init__(self, argument: str, given: Sequence[Any]) -> None:
        if not len(given):
            raise InputError(f"{argument} is empty. It must list (tokens, dimensions) arrays.")
        arrays = [_viewed(f"{argument}[{at}]", array) for at, array in enumerate(given)]
        super().__init__(argument, arrays, arrays[0])
        self.sizes = np.array([array.shape[0] if array.ndim else 1 for array in arrays], np.int64)
        self._refuse_empty_sets("has no tokens")
        for at, array in enumerate(arrays):
            if array.ndim != 2 or not array.shape[1]:
                raise InputError(
                    f"{argument}[{at}] has shape {tuple(array.shape)}, but MaxSim takes a (tokens, "
                    f"dimensions) array for each of the {argument}."
                )
            if array.shape[1] != arrays[0].shape[1]:
                raise InputError(
                    f"{argument}[0] has {arrays[0].shape[1]:,} dimensions and {argument}[{at}] "
                    f"has {array.shape[1]:,}, but all tokens must have as many."
                )
        self.dimensions = int(arrays[0].shape[1])
        self.number_types = set(map(type_name, arrays))

    def gather(self, sets: np.ndarray) -> Array:
        return self._home.xp.concat([self._home.asarray(self._given[at]) for at in sets.tolist()])

    def measure(self) -> None:
        pieces = (self.gather(np.arange(*span)) for span in self._pieces(self.sizes))
        self._keep_survey(*self._survey(pieces))


class _Padded(TokenSets):
    """One (sets, tokens, dimensions) array. A row of zeros, wherever it stands, is padding."""

    def __init__(self, argument: str, values: Array) -> None:
        shape = tuple(values.shape)
        if len(shape) != 3 or 0 in shape:
            fix = (
                f" With one vector each, pass {argument}[:, None]. For a single set, [{argument}]."
            )
            raise InputError(
                f"{argument} has shape {shape}, but MaxSim takes (count, tokens, dimensions), "
                "padded with zeros",
                Hint(", or a list of (tokens, dimensions) arrays.", "."),
                Hint(fix if len(shape) == 2 else "", ""),
            )
        super().__init__(argument, values, values)
        self.dimensions = shape[2]
        self.number_types = {type_name(values)}

    def gather(self, sets: np.ndarray) -> Array:
        sizes = self.sizes[sets]
        tokens = Segments(HOST, bounds_of(sizes)).counting_from(self._starts[sets])
        cells = self._home.asarray(np.stack([sets.repeat(sizes), self._places[tokens]]))
        return self._given[cells[0], cells[1]]

    def measure(self) -> None:
        count, width, _ = self._given.shape
        pieces = (
            self._given[start:stop].reshape(-1, self.dimensions)
            for start, stop in self._pieces(np.full(count, width))
        )
        peaks, marks = self._survey(pieces)
        is_token = (peaks != 0).reshape(count, width)
        self.sizes = is_token.sum(axis=1)
        self._refuse_empty_sets("holds only rows of zeros, which are padding")
        self._places = is_token.nonzero()[1].astype(np.int32)  # each token's row within its set
        self._starts = bounds_of(self.sizes)  # of each set in `_places`
        self._keep_survey(peaks[is_token.ravel()], marks[is_token.ravel()])


def _viewed(argument: str, values: Any) -> Array:
    """An array of numbers: numpy's, if that takes no copy, since the host multiplies with numpy."""
    array = as_numbers(argument, values)
    is_viewable = device_of(array) == "cpu" and type_name(array) != "bfloat16"
    return to_numpy(array) if is_viewable else array


def as_token_sets(argument: str, given: Any) -> TokenSets:
    """Check a list of (tokens, dimensions) arrays, or a padded array, of any library."""
    values, (ids, _) = split_ids(argument, given)
    holds_arrays = isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1
    sets: TokenSets
    if isinstance(values, list | tuple) or holds_arrays:
        sets = _Listed(argument, values)
    else:
        sets = _Padded(argument, _viewed(argument, values))
    sets.ids = ids
    sets.measure()
    return sets
