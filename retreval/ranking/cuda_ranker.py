"""The count ranker for torch CUDA tensors and cupy arrays, checked before its first use."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from itertools import product

import numpy as np

from ..backends import HOST, Array, Backend
from ..backends.arrays import type_name
from ..errors import InputError
from ..kernels.cuda_count import BYTES_PER_PROBE, MAX_PROBES, rank_by_counting
from ..kernels.cuda_program import Program
from .contract import Ranker, Ranks
from .sort_ranker import rank_by_sorting

__all__ = ["BYTES_PER_PROBE", "cuda_ranker"]

_INSTALL = (
    'Install CuPy and the CUDA compiler from a clone of retreval with: pip install ".[cuda13]" '
    '(or ".[cuda12]", to match your CUDA), or pass kernel="sort".'
)

_checked: dict[tuple[str, str], Ranker] = {}


def cuda_ranker(backend: Backend) -> Ranker:
    """The CUDA kernel on the backend's device. The first call compiles and checks it."""
    place = (backend.name, backend.device_name)
    if place not in _checked:
        _checked[place] = _checked_ranker(backend)
    return _checked[place]


def _checked_ranker(backend: Backend) -> Ranker:
    subject = f'kernel="count" on {backend.device_name}'
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise InputError(
            f"{subject} needs cupy, which did not import ({error}). {_INSTALL}"
        ) from error
    try:
        with backend.active():
            program = Program(cupy, int(backend.device_name.partition(":")[2]))
            ranker = partial(_rank, backend, program)
            mismatch = _first_mismatch(backend, ranker, program.limits.shared_bytes)
    except Exception as error:  # the compiler, the driver and the loader share no narrower class
        if backend.is_out_of_memory(error):
            raise
        raise InputError(
            f"{subject} did not compile or start ({type(error).__name__}: {error}). {_INSTALL}"
        ) from error
    if mismatch:
        raise InputError(
            f"{subject} failed its self-check: on {mismatch}, it differs from the sort ranker. "
            'Pass kernel="sort", and report this with the output of `retreval info`.'
        )
    return ranker


def _rank(
    backend: Backend,
    program: Program,
    block: Array,
    offsets: Array,
    items: Array,
    axis: int,
    lower_is_better: bool,
) -> Ranks:
    if items.shape[0] > MAX_PROBES:
        raise InputError(
            f'A block has {items.shape[0]:,} relevant and ignored items, but kernel="count" takes '
            f'{MAX_PROBES:,} on a GPU. Pass a smaller memory, or kernel="sort".'
        )
    stream = None
    if backend.name == "torch":
        block = block.resolve_neg()  # a lazily negated tensor stores the opposite of its values
        stream = import_module("torch").cuda.current_stream(backend.device).cuda_stream
    scores = block.T if axis else block
    with program.current(stream):
        return Ranks(
            *rank_by_counting(
                program, backend.xp, scores, type_name(scores), offsets, items, lower_is_better
            )
        )


def _first_mismatch(backend: Backend, ranker: Ranker, shared_bytes: int) -> str | None:
    """Try every key width on both axes, and lists that half fill and overflow shared memory."""
    random = np.random.default_rng(0)
    trials = [
        *product([(48, 48)], ("int8", "float16", "float32", "float64"), (0, 1)),
        *(((1, shared_bytes // share), "float32", 0) for share in (12, 4)),
    ]
    for shape, number_type, axis in trials:
        values = random.integers(-30, 30, shape).astype(number_type)
        is_probe = random.random(shape) < 0.6
        arrays = (values, HOST.totals(is_probe.sum(axis=1)), is_probe.nonzero()[1].astype("int32"))
        expected = rank_by_sorting(HOST, *arrays, axis, False)
        block, offsets, items = map(backend.asarray, arrays)
        found = ranker(block, offsets, items, axis, False)
        if found.first_nan is not None or not all(
            map(np.array_equal, map(backend.to_numpy, found[:4]), expected[:4])
        ):
            return f"{number_type} {('rows', 'columns')[axis]} of {shape[1]:,} items"
    return None
