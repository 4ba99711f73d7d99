"""Whether the CUDA kernels can be trusted on a card.

`kernel="count"` checks them on small inputs, at its first use. A faulty kernel can spoil the CUDA
context of its whole process, so `kernel="auto"` asks for more: a *proof* at real sizes, which
`retreval info` makes in a process of its own, and of which it leaves a record.
"""

from __future__ import annotations

import copy
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from ..backends import HOST, Backend
from ..backends.csr import bounds_of
from ..errors import Hint, InputError, MissingExtra, option, warn
from ..kernels import cuda as launching
from ..kernels.cuda import Limits, Program
from . import cuda
from .contract import BEST, EVERY, Probes, Ranks, Rows
from .cuda import CudaKernels
from .reductions import Factor, RankedEntries, Reducer, Terms, Ties, reciprocal
from .sort import rank_by_sorting

_INSTALL = (
    'Install CuPy and the CUDA compiler from a clone of retreval with: pip install ".[cuda13]" '
    '(or ".[cuda12]", to match your CUDA), or pass ',
    option("kernel", "sort"),
    ".",
)
_NUMBER_TYPES = ("int8", "float16", "float32", "float64")  # one of each width
_DEPTH = 5
_LINUX_DRIVER = Path("/proc/driver/nvidia/version")

# Both by library and device. `_proven` has None for a card with no record.
_checked: dict[tuple[str, str], CudaKernels] = {}
_proven: dict[tuple[str, str], CudaKernels | None] = {}


class Trial(NamedTuple):
    """Random scores, on which the kernels must agree with the sort ranker."""

    shape: tuple[int, int]
    number_type: str
    density: float  # the share of the items that are probes
    as_columns: bool = False
    levels: int = 60  # how many different scores there are
    limits: Limits | None = None  # smaller than the card's own

    def __str__(self) -> str:
        side = "columns" if self.as_columns else "rows"
        return f"{self.number_type} {side} of {self.shape[1]:,} items"


def checked_kernels(backend: Backend) -> CudaKernels:
    """Return the kernels on the backend's device. The first call compiles and checks them."""
    place = (backend.name, backend.device_name)
    if place not in _checked:
        _checked[place] = _start(backend, is_checked=True)
    return _checked[place]


def proven_kernels(backend: Backend) -> CudaKernels | None:
    """Return the kernels on the backend's device if a proof is on record for it, or else None."""
    place = (backend.name, backend.device_name)
    if place not in _proven:
        try:
            _proven[place] = _start(backend, is_checked=False) if _has_record(backend) else None
        except InputError:
            _proven[place] = None
            warn(
                f"The count kernel has passed on {backend.device_name}, but now does not start, "
                "so the scores are sorted. `retreval info` gives the cause."
            )
    return _proven[place]


def prove(backend: Backend) -> None:
    """Check the kernels at small and at real sizes. Raises `InputError` if they fail."""
    kernels = checked_kernels(backend)
    # The host would take a minute to sort these, so the card's own library does.
    _refuse_mismatch(backend, _first_mismatch(backend, kernels, _large_trials(), backend))


def record_path(backend: Backend) -> Path:
    """Return the file that says, by being there, that `prove` has passed with `describe_setup`."""
    digest = hashlib.sha256(describe_setup(backend).encode()).hexdigest()
    return _records_folder() / f"{backend.name}-{digest[:32]}"


def describe_setup(backend: Backend) -> str:
    """Return all that a proof depends on, as lines of text."""
    cupy = _import_cupy(backend)
    runtime = cupy.cuda.runtime
    card = runtime.getDeviceProperties(_device_index(backend))
    build = ""
    with suppress(OSError):  # CUDA itself tells only which of its versions the driver serves
        build = _LINUX_DRIVER.read_text(encoding="utf-8", errors="replace").partition("\n")[0]
    return (
        f"card: {card['name'].decode()}, compute capability {card['major']}.{card['minor']}\n"
        f"driver: CUDA {runtime.driverGetVersion()} {build}\n"
        f"compiler: CuPy {cupy.__version__}, NVRTC {cupy.cuda.nvrtc.getVersion()}\n"
        f"kernels: {_source_digest()}\n"
    )


def _has_record(backend: Backend) -> bool:
    try:
        # Most users have no record at all, and are spared the import of CuPy.
        return any(_records_folder().glob(f"{backend.name}-*")) and record_path(backend).exists()
    except Exception:  # where CuPy is absent or broken, no proof holds
        return False


def _records_folder() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(user_cache, "retreval", "proven-cards")


@cache
def _source_digest() -> str:
    """Return a checksum of the kernels, and of the Python that sizes and launches them."""
    digest = hashlib.sha256(launching.source().encode())
    for module in (launching, cuda):
        digest.update(Path(str(module.__file__)).read_bytes())
    return digest.hexdigest()


def _device_index(backend: Backend) -> int:
    return int(backend.device_name.partition(":")[2])


def _subject(backend: Backend) -> tuple[Hint, str]:
    return option("kernel", "count"), f" on {backend.device_name} "


def _import_cupy(backend: Backend) -> ModuleType:
    try:
        return import_module("cupy")
    except ImportError as error:
        cause = f"needs cupy, which did not import ({error}). "
        raise MissingExtra(*_subject(backend), cause, *_INSTALL) from error


def _start(backend: Backend, is_checked: bool) -> CudaKernels:
    """Compile the kernels, or load them from CuPy's cache, and perhaps run the small trials."""
    cupy = _import_cupy(backend)
    try:
        kernels = CudaKernels(backend, Program(cupy, _device_index(backend)))
        trials = _small_trials(kernels.program.limits) if is_checked else ()
        mismatch = _first_mismatch(backend, kernels, trials, HOST)
    except Exception as error:  # the compiler, the driver and the loader share no narrower class
        if backend.is_out_of_memory(error):
            raise
        cause = f"did not compile or start ({type(error).__name__}: {error}). "
        raise InputError(*_subject(backend), cause, *_INSTALL) from error
    _refuse_mismatch(backend, mismatch)
    return kernels


def _refuse_mismatch(backend: Backend, mismatch: Trial | None) -> None:
    if mismatch:
        raise InputError(
            *_subject(backend),
            f"failed its self-check: on {mismatch}, it differs from the sort ranker. Pass ",
            option("kernel", "sort"),
            ", and report this with the output of `retreval info`.",
        )


def _small_trials(limits: Limits) -> Iterator[Trial]:
    """Yield trials that run every compiled instance, and every way to cut a block into tiles."""
    cramped = Limits(limits.multiprocessors, shared_bytes=2048, threads=min(32, limits.threads))
    for number_type in _NUMBER_TYPES:
        yield Trial((24, 48), number_type, 0.6)
        yield Trial((24, 48), number_type, 0.6, as_columns=True)
        yield Trial((3, 300), number_type, 0.6, limits=cramped)  # in global memory
    yield Trial((1, limits.shared_bytes // 16), "float32", 0.6)  # most of the shared memory
    yield Trial((2, 20_000), "float32", 0.002)  # in several spans


def _large_trials() -> Iterator[Trial]:
    """Yield trials with enough blocks at once for a race to show."""
    clips, sentences = 9668, 3842  # as in EPIC-KITCHENS-100
    for number_type, levels in zip(_NUMBER_TYPES, (250, 4000, 10**7, 10**7), strict=True):
        yield Trial((clips, sentences), number_type, 0.11, levels=levels)
        yield Trial((sentences, clips), number_type, 0.11, as_columns=True, levels=levels)
        yield Trial((40, 100_000), number_type, 0.3, levels=levels)  # in global memory
    yield Trial((8, 4_000_000), "float32", 0.00002, levels=10**7)  # in many spans
    yield Trial((300_000, 20), "float32", 0.2)  # many queries in a tile


def _first_mismatch(
    backend: Backend, kernels: CudaKernels, trials: Iterable[Trial], reference: Backend
) -> Trial | None:
    """Return the first trial on which the kernels differ from sorting on `reference`, if any."""
    random = np.random.default_rng(0)
    with kernels.active():
        for trial in trials:
            program = copy.copy(kernels.program)
            program.limits = trial.limits or program.limits
            if not _passes(trial, random, backend, CudaKernels(backend, program), reference):
                return trial
    return None


def _passes(
    trial: Trial,
    random: np.random.Generator,
    backend: Backend,
    kernels: CudaKernels,
    reference: Backend,
) -> bool:
    """Return whether the ranks and their reductions agree, both whole and to a small depth."""
    half = trial.levels // 2
    scores = random.integers(-half, half, trial.shape, np.int32).astype(trial.number_type)
    is_probe = random.random(trial.shape, np.float32) < trial.density
    bounds = bounds_of(is_probe.sum(axis=1))
    items = is_probe.nonzero()[1].astype(np.int32)
    grades = random.choice([0.5, 1, 2], items.size, p=[0.45, 0.05, 0.5])
    marks = np.select([grades == 1, grades == 2], [EVERY, BEST]).astype(np.uint8)

    def probes_on(place: Backend) -> Probes:
        return Probes(place, bounds, place.asarray(bounds[:-1]), place.asarray(items))

    expected = rank_by_sorting(reference, Rows(scores), probes_on(reference), False)
    expected_columns = _columns(reference, expected)
    stored = backend.asarray(scores.T.copy()).T if trial.as_columns else backend.asarray(scores)
    for depth, depth_marks in ((None, None), (_DEPTH, None), (_DEPTH, marks)):
        probes = probes_on(backend)
        is_wanted = np.ones(items.size, bool)
        if depth:
            probes.depths = backend.full(len(probes), depth, "int64")
            probes.deepest = 1  # so that the kernel selects, even from a short list
            is_wanted = expected_columns[2] <= depth
        if depth_marks is not None:
            probes.marks = backend.asarray(depth_marks)
            is_wanted |= depth_marks[expected_columns[0]] == EVERY
        ranks = kernels.rank(Rows(stored), probes, False)
        if ranks.nan_tails is not None and backend.to_numpy(ranks.nan_tails).any():
            return False
        if ((_columns(backend, ranks) != expected_columns) & is_wanted).any():
            return False
        if depth and depth_marks is None:
            continue
        ours = _reductions(backend, kernels, ranks, grades, trial.shape[1], depth)
        theirs = _reductions(reference, Reducer(), expected, grades, trial.shape[1], depth)
        for values, expected_values in zip(ours, theirs, strict=True):
            if not np.allclose(values, expected_values, rtol=1e-9, atol=1e-13):
                return False
    return True


def _columns(backend: Backend, ranks: Ranks) -> np.ndarray:
    """Return the order, rank, tie start and tie size on the host; shape (4, probes)."""
    columns = (ranks.order, ranks.rank, ranks.tie_start, ranks.tie_size)
    return np.stack([backend.to_numpy(column) for column in columns])


def _reductions(
    backend: Backend,
    reducer: Reducer,
    ranks: Ranks,
    grades: np.ndarray,
    length: int,
    depth: int | None,
) -> Iterator[np.ndarray]:
    """Yield every kind of reduction, with ties in order and averaged."""
    ties = (ranks.tie_start, ranks.tie_size)
    last = backend.constant(float(depth or length))
    listed_grades = backend.asarray(grades)

    def entries(
        threshold: float, averaged_ties: Ties | None, is_graded: bool = True
    ) -> RankedEntries:
        return RankedEntries(
            backend=backend,
            offsets=ranks.offsets,
            ranks=ranks.rank,
            order=ranks.order,
            listed_grades=listed_grades if is_graded else None,
            deepest=length,
            threshold=threshold,
            ties=averaged_ties,
        )

    for factor, averaged_ties in product(Factor, (None, ties)):
        only = float(factor % 2)
        terms = Terms.of(backend, reciprocal, length, last, factor, only, highest_grade=2.0)
        yield backend.to_numpy(reducer.sum(entries(0.0, averaged_ties), terms))
    terms = Terms.of(backend, reciprocal, length, last, Factor.HITS)
    yield backend.to_numpy(reducer.sum(entries(0.0, ties, is_graded=False), terms))
    counts = reducer.count_tied(entries(0.0, None), ties, last)
    yield backend.to_numpy(counts).reshape(2, -1).sum(axis=1)
    # To a depth, the marks ask only for the first entry of grade 2.
    is_last = depth is None
    yield backend.to_numpy(reducer.end_rank(entries(2.0, None), is_last, backend.constant(0.0)))
    yield from map(backend.to_numpy, reducer.end_group(entries(2.0, ties), is_last))
