"""Checking embeddings, and taking their lengths."""

from __future__ import annotations

import numpy as np

from ..backends import HOST, Array, Backend, choose_backend
from ..backends.arrays import device_of, to_numpy, type_name
from ..backends.budget import MEGABYTE, cut_evenly
from ..choices import Similarity
from ..errors import InputError, first_true, option

_CHECKED_AT_ONCE = 8 * MEGABYTE
# Between these, a squared length was summed with no overflow, and no digit that vanished.
_SAFE_SQUARES = {"float32": (1e-25, 1e35), "float64": (1e-280, 1e300)}


def check_vectors(argument: str, vectors: Array, similarity: Similarity) -> float:
    """Refuse what has no similarity, and return the greatest length."""
    backend = choose_backend(vectors) if device_of(vectors).startswith("cuda") else HOST
    number_type = (
        "float32" if type_name(vectors) in ("float16", "bfloat16", "float32") else "float64"
    )
    longest, codes = 0.0, set()
    with backend.active(), np.errstate(all="ignore"):
        for start, stop in cut_evenly(len(vectors), 8 * vectors.shape[1], _CHECKED_AT_ONCE):
            chunk = backend.cast(backend.asarray(vectors[start:stop]), number_type)
            lengths = lengths_of(backend, chunk)
            _check_lengths(argument, chunk, lengths, start, similarity)
            longest = max(longest, float(lengths.max()))
            if similarity == "hamming":
                codes.update(backend.to_numpy(backend.xp.unique_values(chunk)).tolist())
                _check_codes(argument, codes)
    return longest


def lengths_of(backend: Backend, vectors: Array) -> np.ndarray:
    """As float64 on the host, however large or small the values are."""
    squares = backend.to_numpy(backend.squared_lengths(vectors))
    lengths = np.sqrt(squares, dtype=np.float64)
    least, most = _SAFE_SQUARES[squares.dtype.name]
    if (rows := np.flatnonzero(~((least < squares) & (squares < most)))).size:
        extreme = backend.to_numpy(backend.xp.take(vectors, backend.asarray(rows), axis=0))
        lengths[rows] = np.hypot.reduce(extreme, axis=1, dtype=np.float64, initial=0)
    return lengths


def unit_vectors(backend: Backend, vectors: Array) -> Array:
    """NaN for one that has no direction."""
    xp = backend.xp
    if backend.on_gpu:  # always scaled first, since asking whether that is needed costs a wait
        vectors = vectors / xp.max(xp.abs(vectors), axis=1, keepdims=True)
        return vectors / xp.sqrt(backend.squared_lengths(vectors))[:, None]
    lengths = lengths_of(backend, vectors)[:, None]
    narrow = lengths.astype(type_name(vectors))
    if 1e-30 < lengths.min() <= lengths.max() < 1e30:
        return vectors / backend.asarray(narrow)
    return backend.cast(vectors / backend.asarray(lengths), type_name(vectors))


def _check_lengths(
    argument: str, chunk: Array, lengths: np.ndarray, start: int, similarity: Similarity
) -> None:
    if (row := first_true(~np.isfinite(lengths))) is not None:
        values = to_numpy(chunk[row])
        seen = "NaN" if np.isnan(values).any() else "an infinite value"
        if np.isfinite(values).all():
            raise InputError(
                f"{argument} holds values near {abs(values).max():g} in row {start + row}, "
                "whose length is beyond the range of float64. Scale them down."
            )
        raise InputError(
            f"{argument} holds {seen} in row {start + row}. Embeddings must be finite: check the "
            "model's output."
        )
    if similarity == "cosine" and (row := first_true(lengths == 0)) is not None:
        raise InputError(
            f"{argument} holds a zero vector in row {start + row}, which has no cosine "
            "similarity. Remove it, or pass ",
            option("similarity", "dot"),
            ".",
        )


def _check_codes(argument: str, codes: set[float]) -> None:
    if not (codes <= {0, 1} or codes <= {-1, 1}):
        seen = ", ".join(f"{code:g}" for code in sorted(codes, key=abs, reverse=True)[:3])
        raise InputError(
            f'{argument} holds {seen}, but similarity="hamming" takes booleans, 0/1 or ±1, one '
            f"bit a column. Pass {argument} > 0, or numpy.unpackbits of packed codes."
        )
