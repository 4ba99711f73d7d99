"""NumPy's .npz archives, and the sparse matrices that scipy keeps in them."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..errors import InputError
from . import npy
from .archive import Archive
from .buffers import check_size
from .contents import Deferred


def read(path: str) -> Any:
    archive = Archive(path)
    arrays = {
        name.removesuffix(".npy"): Deferred(partial(_member, archive, name))
        for name in archive.members
    }
    return _sparse(arrays) if arrays.keys() >= {"format", "shape", "data"} else arrays


def _member(archive: Archive, name: str) -> Any:
    return npy.from_bytes(archive.read(name))


def _sparse(arrays: dict[str, Deferred]) -> Any:
    from scipy import sparse

    def read_arrays(*names: str) -> tuple[Any, ...]:
        return tuple(arrays[name].read().copy() for name in names)

    layout, lengths, data = read_arrays("format", "shape", "data")
    layout, shape = layout.astype(str).item(), tuple(lengths.tolist())
    check_size(8 * max(shape), "a sparse matrix")
    if layout == "coo":
        places = read_arrays("coords")[0] if "coords" in arrays else read_arrays("row", "col")
        return sparse.coo_array((data, tuple(places)), shape).tocsr()
    if layout not in ("csr", "csc", "bsr"):
        raise InputError(f"its sparse format is {layout!r}. Save matrix.tocsr().")
    matrix = getattr(sparse, f"{layout}_array")((data, *read_arrays("indices", "indptr")), shape)
    # scipy trusts the indices unless asked, and would write out of bounds with bad ones.
    matrix.check_format(full_check=True)
    return matrix.tocsr()
