"""How the CPU kernels are compiled, and how arrays reach them."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from .cache import NotCompiled, load_code, may_compile, save_code

# No kernel allocates, so none needs numba's runtime. Threads are the caller's: numba's own clash
# with forked data loaders.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Cache(NullCache):
    """Keeps one kernel's code in `cache.py`'s files.

    numba's own cache misses a change to a helper's file. After a failed write, its index can also
    point at the code of another number type.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        """The cached code. numba compiles if this returns None."""
        code = load_code(self._key(signature, context))
        if code is not None:
            # numba would first import all that it needs to compile, scipy's BLAS included.
            return CompileResult._rebuild(context, *pickle.loads(code))
        if not may_compile():
            raise NotCompiled(self._name)
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        if not compiled.library.has_dynamic_globals:  # addresses that only this process has
            save_code(self._key(signature, compiled.target_context), dumps(compiled._reduce()))

    def _key(self, signature: Any, context: Any) -> str:
        """All that decides the code, beside the kernels' source."""
        versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        processor = context.codegen().magic_tuple()
        return repr((self._name, str(signature), versions, processor))


@cache
def _announce_compiling() -> None:
    """Say on a terminal, once a process, why the call is slow."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("Compiling retreval's CPU kernels. Later calls reuse them.", file=sys.stderr)


def can_compile() -> bool:
    """Whether numba's compiler is on."""
    return not numba.config.DISABLE_JIT


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Make a kernel: it is compiled at its first call with each number type, and cached on disk.

    Its file must be in this package, because the cache notices changes only here.
    """
    compiled = numba.njit(**_OPTIONS, **options)(function)
    compiled._cache = _Cache(function)
    return compiled


def summing_kernel(function: Callable[..., Any]) -> Any:
    """Make a kernel whose sums are vectorised, in an order that only their length decides."""
    return kernel(function, fastmath={"reassoc"})


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Make a function that only kernels call. It is inlined, and cached as part of them."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS, **options)(function)


def long_helper(function: Callable[..., Any]) -> Any:
    """Make a helper that is not inlined, so that its loops have all the registers to themselves."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def has_dense_rows(matrix: np.ndarray) -> bool:
    """Whether the cells of each row are aligned and next to each other."""
    return matrix.flags.aligned and (matrix.strides[1] == matrix.itemsize or matrix.shape[1] == 1)


def rows_of(matrix: np.ndarray) -> tuple[np.ndarray, int, int, int]:
    """A matrix with dense rows as its first cell, the step between rows, and its shape.

    In this form every layout, read-only or not, shares one compiled kernel.
    """
    first = matrix[0, :1].view(np.ndarray)
    first.flags.writeable = False
    return first, matrix.strides[0] // matrix.itemsize, matrix.shape[0], matrix.shape[1]
