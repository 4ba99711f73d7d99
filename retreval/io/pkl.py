"""Pickles of numpy and pandas containers."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from .buffers import check_size, mapped
from .numpy_builders import NUMPY
from .pandas_builders import PANDAS
from .unpickling import unpickle

CONTAINERS = {**NUMPY, **PANDAS}


def read(path: str) -> Any:
    return from_bytes(mapped(path))


def from_bytes(data: np.ndarray) -> Any:
    return unpickle(as_file(data), CONTAINERS)


def as_file(data: np.ndarray) -> io.BytesIO:
    """In memory, where a read cannot allocate more than is there, whatever length it asks for."""
    check_size(len(data), "a pickle")
    return io.BytesIO(data.tobytes())
