"""Each query paired with itself."""

from __future__ import annotations

import numpy as np

from ..backends import HOST, Backend
from ..backends.lists import Lists
from .readers import CachingSource, Listing


class Diagonal(CachingSource):
    """All of one shape are equal, so what was prepared with one serves the next call too."""

    def _prepare(self, backend: Backend, axis: int) -> Listing:
        count = self.shape[0]
        return Listing(
            Lists(HOST, np.arange(count + 1), np.arange(count, dtype=np.int32)).to(backend)
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Diagonal) and self.shape == other.shape
