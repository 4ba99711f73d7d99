"""A program that reads one array of a MATLAB or HDF5 file, in a process of its own.

Damaged bytes can crash the libraries for these formats, which must not end the user's process.
The arguments are the file, the limit in bytes, and perhaps the key. It prints a line of JSON and
then the bytes of the arrays that the line describes. It imports nothing of the package.
"""

from __future__ import annotations

import json
import math
import os
import sys
from typing import Any

import numpy as np

_MOST_DEFLATED = 1100  # deflate cannot compress more than this many times
_FREE_SPARSE_ROWS = 2**25


class Refusal(Exception):
    """Why the array is not read."""


def _chosen(names: list[str], key: str | None, path: str) -> str:
    listed = ", ".join(repr(name[:60]) for name in names[:30])
    if not names:
        raise Refusal("it holds no array. Save the scores, grades or labels as one.")
    if key is None and len(names) > 1:
        raise Refusal(
            f"it holds several arrays: {listed}. Pick one by its key, as in {path}:{names[0][:60]}"
        )
    if key is not None and key.strip("/") not in names:
        raise Refusal(f"it has no array {key!r}. Its keys are {listed}.")
    return (key or names[0]).strip("/")


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(
            f"{name} declares {size:,} bytes, over the limit of {limit:,} for a file of this size. "
            "If it is not damaged, save it as .npy."
        )


def _read_matlab(path: str, key: str | None, limit: int) -> list[np.ndarray]:
    from scipy.io import loadmat, whosmat

    variables = {name: (shape, kind) for name, shape, kind in whosmat(path, appendmat=False)}
    name = _chosen(list(variables), key, path)
    shape, kind = variables[name]
    if kind in ("struct", "object", "function", "opaque"):
        raise Refusal(f"{name} is a {kind}. Save its array as a variable of its own.")
    most = min(limit, _MOST_DEFLATED * os.path.getsize(path))
    if kind == "sparse":
        _check_size(name, 8 * max(shape), min(limit, 8 * _FREE_SPARSE_ROWS + most))
    elif kind != "logical":  # which may be sparse too
        _check_size(name, 8 * math.prod(shape), min(limit, 8 * most))
    values = loadmat(path, variable_names=[name], appendmat=False)[name]
    if hasattr(values, "tocsr"):
        return _sparse_parts(name, values, path)
    if kind == "char":  # whose rows are padded
        return [np.char.rstrip(values)]
    if kind == "cell":
        return [np.array([np.asarray(cell).item() for cell in values.flat])]
    return [values]


def _sparse_parts(name: str, matrix: Any, path: str) -> list[np.ndarray]:
    """Return the data, indices, row bounds and shape of a CSR matrix."""
    _check_size(name, 8 * matrix.shape[0], 8 * (_FREE_SPARSE_ROWS + os.path.getsize(path)))
    # scipy trusts compressed indices unless asked, and would write out of bounds with bad ones.
    if matrix.format != "coo":
        matrix.check_format(full_check=True)
    rows = matrix.tocsr()
    return [rows.data, rows.indices, rows.indptr, np.array(rows.shape)]


def _read_hdf5(path: str, key: str | None, limit: int) -> list[np.ndarray]:
    import h5py

    def read(dataset: Any) -> np.ndarray:
        if dataset.external or dataset.is_virtual:
            raise Refusal(f"{dataset.name} lies in other files, which are not read. Save it whole.")
        # A dataset that was never written takes no room, whatever its shape.
        most = 2**20 + _MOST_DEFLATED * os.path.getsize(path)
        _check_size(dataset.name, dataset.size * dataset.dtype.itemsize, min(limit, most))
        if h5py.check_string_dtype(dataset.dtype):
            return np.array(dataset.asstr("utf-8")[()], str)
        return np.asarray(dataset[()])

    def read_text(dataset: Any) -> np.ndarray:
        rows = (row.astype("<u2").tobytes() for row in read(dataset).T)
        return np.array([row.decode("utf-16-le").rstrip() for row in rows])

    with h5py.File(path, "r") as file:
        names: list[str] = []

        def note(name: str, node: Any) -> None:
            is_part = "MATLAB_sparse" in node.parent.attrs or name.startswith("#")
            if (isinstance(node, h5py.Dataset) or "MATLAB_sparse" in node.attrs) and not is_part:
                names.append(name)

        file.visititems(note)  # which follows no link to another file
        node = file[_chosen(names, key, path)]
        kind = node.attrs.get("MATLAB_class")
        if "MATLAB_sparse" in node.attrs:
            from scipy.sparse import csc_array

            if not all(isinstance(node.get(name, getlink=True), h5py.HardLink) for name in node):
                raise Refusal(f"{node.name} lies in other files, which are not read.")
            data, rows, bounds = (
                read(node[name]) if name in node else np.zeros(0) for name in ("data", "ir", "jc")
            )
            shape = (int(node.attrs["MATLAB_sparse"]), len(bounds) - 1)
            matrix = csc_array((data, rows.astype(np.int64), bounds.astype(np.int64)), shape)
            return _sparse_parts(node.name, matrix, path)
        if node.attrs.get("MATLAB_empty"):
            raise Refusal(f"{node.name} is empty. Save it again.")
        if kind in (b"char", "char"):
            return [read_text(node)]
        if kind in (b"cell", "cell"):
            cells = [file[reference] for reference in read(node).T.flat]
            are_text = [cell.attrs.get("MATLAB_class") in (b"char", "char") for cell in cells]
            pairs = zip(cells, are_text, strict=True)
            return [np.array([(read_text if text else read)(cell).item() for cell, text in pairs])]
        # MATLAB stores its columns as HDF5's rows.
        return [read(node) if kind is None else read(node).T]


def main(file_format: str, path: str, limit: str, key: str | None = None) -> None:
    """Print the chosen array, or why it is not read."""
    if sys.platform == "linux":
        import resource

        # For sizes that are declared deep inside, where no check sees them.
        most = 2**30 + 4 * min(int(limit), 8 * _MOST_DEFLATED * os.path.getsize(path))
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (most if hard < 0 else min(most, hard), hard))
    arrays: list[np.ndarray] = []
    try:
        read = _read_hdf5 if file_format == ".h5" else _read_matlab
        arrays = read(path, key, int(limit))
        if odd := [array.dtype for array in arrays if array.dtype.kind not in "biufU"]:
            raise Refusal(f"it holds {str(odd[0])[:60]} values. Save real numbers or text.")
        answer: dict[str, Any] = {"arrays": [(array.dtype.str, array.shape) for array in arrays]}
    except Refusal as refusal:
        answer, arrays = {"refusal": str(refusal)}, []
    except Exception as error:
        answer, arrays = {"damage": str(error) or type(error).__name__}, []
    sys.stdout.buffer.write(json.dumps(answer).encode() + b"\n")
    for array in arrays:
        sys.stdout.buffer.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


if __name__ == "__main__":
    main(*sys.argv[1:])
