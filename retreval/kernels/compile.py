"""How the CPU kernels are compiled, and how arrays reach them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

# No kernel allocates, so none needs numba's runtime. Threads are the caller's: numba's own clash
# with forked data loaders.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
).hexdigest()


class _Cache(FunctionCache):
    """numba's own misses a change to a helper's file, and raises on a damaged file or full disk."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _SOURCES

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise nearly anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def can_compile() -> bool:
    return not numba.config.DISABLE_JIT


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compiled at the first call with each number type, and cached on disk."""
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        compiled._cache = _Cache(function)
    return compiled


def summing_kernel(function: Callable[..., Any]) -> Any:
    """Its sums are taken a vector at a time, in an order that only their length decides."""
    return kernel(function, fastmath={"reassoc"})


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Called only by kernels, and cached as part of them."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS, **options)(function)


def has_dense_rows(matrix: np.ndarray) -> bool:
    return matrix.flags.aligned and (matrix.strides[1] == matrix.itemsize or matrix.shape[1] == 1)


def rows_of(matrix: np.ndarray) -> tuple[np.ndarray, int, int, int]:
    """A matrix with dense rows as its first cell, the step between rows, and its shape.

    In this form every layout, read-only or not, shares one compiled kernel.
    """
    first = matrix[0, :1].view(np.ndarray)
    first.flags.writeable = False
    return first, matrix.strides[0] // matrix.itemsize, matrix.shape[0], matrix.shape[1]
