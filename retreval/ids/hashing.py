"""A number for each id, the same in every process and release, for checksums that are stored."""

from __future__ import annotations

import zlib

import numpy as np


def id_weights(ids: np.ndarray) -> np.ndarray:
    """Float64 values from 1 to 2, whose sums over different sets of ids differ."""
    encoded = (str(name).encode("utf-8", "surrogatepass") for name in ids.tolist())
    bits = np.fromiter(map(zlib.crc32, encoded), np.uint64, len(ids))
    # A CRC is linear in the text's bits, so sums of similar ids' would often agree.
    for _ in range(2):
        bits *= np.uint64(0x9E37_79B9_7F4A_7C15)
        bits ^= bits >> np.uint64(29)
    return 1 + (bits >> np.uint64(12)) / 2.0**52
