"""MATLAB's .mat files up to version 7, through scipy."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ..backends.arrays import is_scipy_sparse
from ..errors import InputError
from .buffers import check_size
from .contents import Deferred


def read(path: str) -> dict[str, Deferred]:
    from scipy.io import matlab

    with open(path, "rb") as file:
        if file.read(128).startswith((b"MATLAB 7.3", b"\x89HDF")):
            raise InputError(
                "it is of version 7.3, which is HDF5. Save it again in MATLAB with "
                "save(name, '-v7'), or convert it to .npy with h5py."
            )
    listed = matlab.whosmat(path, appendmat=False)
    return {
        name: Deferred(partial(_variable, path, name, shape, kind)) for name, shape, kind in listed
    }


def _variable(path: str, name: str, shape: tuple[int, ...], kind: str) -> Any:
    from scipy.io import loadmat

    if kind in ("struct", "object", "function", "opaque"):
        raise InputError(f"{name} is a {kind}. Save its array as a variable of its own.")
    check_size(8 * (max(shape) if kind == "sparse" else math.prod(shape)), name)
    values = loadmat(path, variable_names=[name], appendmat=False)[name]
    if is_scipy_sparse(values):
        # scipy trusts compressed indices unless asked, and would write out of bounds with bad ones.
        if values.format != "coo":
            values.check_format(full_check=True)
        return values.tocsr()
    if kind == "char":  # whose rows are padded
        return np.char.rstrip(values)
    if kind == "cell":
        return np.array([np.asarray(cell).item() for cell in values.flat], dtype=object)
    return values
