"""Compiling the CUDA kernels for a device, and checking them there before they are trusted."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from itertools import product

import numpy as np

from ..backends import HOST, Backend
from ..backends.csr import bounds_of
from ..errors import InputError, MissingExtra, option
from ..kernels.cuda import Program
from .contract import BEST, EVERY, Probes, Ranker, Rows
from .cuda import CudaKernels
from .reductions import Factor, RankedEntries, Reducer, Terms, Ties
from .sort import rank_by_sorting

_INSTALL = (
    'Install CuPy and the CUDA compiler from a clone of retreval with: pip install ".[cuda13]" '
    '(or ".[cuda12]", to match your CUDA), or pass ',
    option("kernel", "sort"),
    ".",
)
_DEPTH = 5

_checked: dict[tuple[str, str], CudaKernels] = {}


def checked_kernels(backend: Backend) -> CudaKernels:
    """The kernels on the backend's device. The first call compiles and checks them."""
    place = (backend.name, backend.device_name)
    if place not in _checked:
        _checked[place] = _compile_and_check(backend)
    return _checked[place]


def _compile_and_check(backend: Backend) -> CudaKernels:
    subject = (option("kernel", "count"), f" on {backend.device_name} ")
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise MissingExtra(
            *subject, f"needs cupy, which did not import ({error}). ", *_INSTALL
        ) from error
    try:
        kernels = CudaKernels(backend, Program(cupy, int(backend.device_name.partition(":")[2])))
        with kernels.active():
            mismatch = _first_mismatch(backend, kernels)
    except Exception as error:  # the compiler, the driver and the loader share no narrower class
        if backend.is_out_of_memory(error):
            raise
        cause = f"did not compile or start ({type(error).__name__}: {error}). "
        raise InputError(*subject, cause, *_INSTALL) from error
    if mismatch:
        raise InputError(
            *subject,
            f"failed its self-check: on {mismatch}, it differs from the sort ranker. Pass ",
            option("kernel", "sort"),
            ", and report this with the output of `retreval info`.",
        )
    return kernels


def _first_mismatch(backend: Backend, kernels: CudaKernels) -> str | None:
    """Try each key width both ways, lists that fill and overflow shared memory, and a split row."""
    random, shared_bytes = np.random.default_rng(0), kernels.program.limits.shared_bytes
    trials = [
        *product([(24, 48)], ("int8", "float16", "float32", "float64"), (0, 1), [0.6]),
        *(((1, shared_bytes // share), "float32", 0, 0.6) for share in (16, 4)),
        ((2, 20_000), "float32", 0, 0.002),
    ]
    for shape, number_type, axis, density in trials:
        values = random.integers(-30, 30, shape).astype(number_type)
        is_probe = random.random(shape) < density
        grades = random.choice([0.5, 1, 2], is_probe.sum())
        expected = _outputs(
            HOST, partial(rank_by_sorting, HOST), Reducer(), values, is_probe, grades
        )
        stored = backend.asarray(values.T.copy()).T if axis else backend.asarray(values)
        found = _outputs(backend, kernels.rank, kernels, stored, is_probe, grades)
        if not all(map(partial(np.allclose, rtol=1e-12, atol=0), found, expected)):
            return f"{number_type} {('rows', 'columns')[axis]} of {shape[1]:,} items"
    return None


def _outputs(
    backend: Backend,
    rank: Ranker,
    reducer: Reducer,
    scores: object,
    is_probe: np.ndarray,
    grades: np.ndarray,
) -> Iterator[np.ndarray]:
    put, get, (queries, length) = backend.asarray, backend.to_numpy, is_probe.shape
    bounds, items = bounds_of(is_probe.sum(axis=1)), put(is_probe.nonzero()[1].astype(np.int32))
    weights, listed = put(1 / np.arange(1.0, length + 2) * (np.arange(length + 1) > 0)), put(grades)
    depths = put(np.full(queries, _DEPTH))
    for marks in (None, put(np.where(grades == 2, BEST, EVERY * (grades == 1)).astype(np.uint8))):
        depth = (None, 0, None) if marks is None else (depths, _DEPTH, marks)
        ranks = rank(Rows(scores), Probes(backend, bounds, put(bounds[:-1]), items, *depth), False)
        if marks is None:
            yield from map(get, ranks[1:5])
        yield np.array(0 if ranks.nan_tails is None else get(ranks.nan_tails).sum())
        entries = RankedEntries(backend, ranks.offsets, ranks.rank, ranks.order, listed, length)
        last = backend.constant(float(length if marks is None else _DEPTH))
        for factor in Factor:
            yield get(reducer.sum(entries, Terms(weights, last, factor, float(factor % 2), 2.0)))
        ties = Ties(ranks.tie_start, ranks.tie_size)
        yield get(reducer.count_tied(entries, ties, last)).reshape(2, -1).sum(axis=1)
        entries.threshold = 2.0
        yield get(reducer.end_rank(entries, marks is None, backend.constant(0.0)))
