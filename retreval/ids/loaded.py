"""An array from a file, with the ids that came with it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Loaded:
    """What `retreval.load` returns. `evaluate` takes it, and matches rows and columns by id."""

    values: Any
    row_ids: np.ndarray | None = None
    column_ids: np.ndarray | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        from ..backends.arrays import to_numpy

        array = np.asarray(to_numpy(self.values), dtype=dtype)
        return array.copy() if copy else array


@dataclass(frozen=True, eq=False)
class LoadedColumn(Loaded):
    """One column of a text file, which may be scores, labels or ids: 1.1 is not the label 1.10."""

    spellings: np.ndarray | None = field(default=None, repr=False)  # the cells as written
    numbers: np.ndarray | None = field(default=None, repr=False)  # if all of them are
