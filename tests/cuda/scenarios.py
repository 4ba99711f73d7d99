"""Checks of the CUDA ranker that run alike on the emulated card and on a real one."""

import math
import mmap
from functools import partial
from itertools import pairwise, product

import numpy as np

from retreval.kernels.cuda_program import Program
from retreval.kernels.cuda_tiling import Limits
from retreval.ranking import cuda_ranker as cuda

FLOATS = ("float16", "float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
ON_ANY_CARD = (
    *("every_stage", "number_types", "shapes", "long_lists", "full_size_blocks", "strides"),
    *("first_nan", "segment_sums", "self_check"),
)


def reference(scores, is_probe, lower_is_better):
    """Order, rank, tie start and tie size, one query at a time, on Python's own numbers."""
    entries = []
    for row, marks in zip(scores.tolist(), is_probe, strict=True):
        position = {item: len(entries) + at for at, item in enumerate(np.flatnonzero(marks))}
        ranked = sorted(range(len(row)), key=row.__getitem__, reverse=not lower_is_better)
        ties = {}
        for rank, item in enumerate(ranked, 1):
            ties.setdefault(row[item], []).append(rank)
        entries += [
            (position[item], rank, ties[row[item]][0], len(ties[row[item]]))
            for rank, item in enumerate(ranked, 1)
            if item in position
        ]
    return np.array(entries, np.int64).reshape(-1, 4).T


def awkward_values(number_type):
    if number_type == "bool":
        return np.array([False, True])
    if number_type in INTEGERS:
        low, high = np.iinfo(number_type).min, np.iinfo(number_type).max
        return np.array([low, low + 1, 0, 1, high // 2, high // 2 + 1, high - 1, high], number_type)
    info = np.finfo(number_type)
    tiny = info.smallest_subnormal
    values = np.array([0, tiny, 2 * tiny, info.tiny, 1, 1 + info.eps, info.max, np.inf], info.dtype)
    return np.concatenate([values, -values])


class Bench:
    """A backend, and the kernel with the card's own limits or with smaller ones."""

    def __init__(self, backend, emulated_card):
        import cupy

        self.backend, self.program = backend, Program(cupy, 0)
        self.card = emulated_card
        self.ranker = partial(cuda._rank, backend, self.program)
        self.random = np.random.default_rng(0)

    def rank(self, block, is_probe, axis=0, lower_is_better=False):
        offsets = np.concatenate([[0], is_probe.sum(axis=1).cumsum()]).astype(np.int64)
        items = is_probe.nonzero()[1].astype(np.int32)
        return self.ranker(
            block, *map(self.backend.asarray, (offsets, items)), axis, lower_is_better
        )

    def expect(self, ranks, expected):
        assert ranks.first_nan is None
        np.testing.assert_array_equal(list(map(self.backend.to_numpy, ranks[:4])), expected)

    def check(self, scores, is_probe, lower_is_better=False):
        """As rows, and as the columns of the transposed copy."""
        expected = reference(scores, is_probe, lower_is_better)
        for axis, block in enumerate((scores, scores.T)):
            block = self.backend.asarray(block.copy())
            self.expect(self.rank(block, is_probe, axis, lower_is_better), expected)

    def draw(self, shape, density, levels=1000):
        scores = self.random.integers(levels, size=shape).astype(np.float32) - levels // 2
        return scores, self.random.random(shape) < density


def every_stage(bench):
    """The least that runs every barrier and atomic operation, with several blocks on each bin."""
    bench.program.limits = Limits(multiprocessors=4, shared_bytes=1024, threads=64)
    for density in (0.02, 0.1):
        scores, is_probe = bench.draw((3, 2100), density, levels=300)
        bench.check(scores, is_probe)
    scores[:, ::7] = np.nan
    assert bench.rank(bench.backend.asarray(scores), is_probe).first_nan == (0, 0)


def number_types(bench):
    for number_type, lower_is_better in product(("bool", *INTEGERS, *FLOATS), (False, True)):
        scores = bench.random.choice(awkward_values(number_type), (3, 45))
        bench.check(scores, bench.random.random(scores.shape) < 0.4, lower_is_better)


def shapes(bench):
    """Sizes on both sides of every boundary between chunks, tiles, spans and merge passes."""
    sizes = (1, 2, 3, 5, 15, 16, 17, 31, 33, 64, 70, 129, 600)
    for _ in range(60):
        bench.program.limits = Limits(
            multiprocessors=int(bench.random.choice([1, 3])),
            shared_bytes=int(bench.random.choice([512, 1000, 4096])),
            threads=int(bench.random.choice([2, 8, 32])),
        )
        length = bench.random.choice(sizes)
        queries = bench.random.choice([size for size in sizes if size * length <= 1300])
        density = bench.random.choice([0, 0.03, 0.3, 1], (queries, 1))
        bench.check(*bench.draw((queries, length), density, bench.random.choice([1, 3, 10**6])))
    bench.check(*bench.draw((4, 9), 0))


def long_lists(bench):
    """More probes than shared memory holds, and more equal scores than a shared bin can count."""
    bench.program.limits = Limits(multiprocessors=1, shared_bytes=512, threads=8)
    bench.check(*bench.draw((2, 2500), np.array([[1], [0.004]])))
    bench.program.limits = Limits(multiprocessors=1, shared_bytes=512, threads=2)
    scores, is_probe = np.zeros((17, 70_000), np.int8), np.zeros((17, 70_000), bool)
    is_probe[:, -1] = True
    expected = [range(17), [70_000] * 17, [1] * 17, [70_000] * 17]
    bench.expect(bench.rank(bench.backend.asarray(scores), is_probe), expected)


def full_size_blocks(bench):
    """The card's own limits, with columns that need more than 48 KB of shared memory."""
    bench.check(*bench.draw((8, 2600), 0.3))


def strides(bench):
    whole, _ = bench.draw((14, 90), 0, levels=40)
    on_device = bench.backend.asarray(whole)
    cuts = [np.s_[1::2, 3::4], np.s_[2:9, 5:60]]
    if bench.backend.name == "cupy":
        cuts += [np.s_[::-1, ::-3]]
    views = [(whole[cut], on_device[cut]) for cut in cuts]
    views += [
        (
            np.broadcast_to(whole[cut], (6, 50)),
            bench.backend.xp.broadcast_to(on_device[cut], (6, 50)),
        )
        for cut in (np.s_[:1, :50], np.s_[:6, :1])
    ]
    for (view, block), axis in product(views, (0, 1)):
        scores = view.T if axis else view
        is_probe = bench.random.random(scores.shape) < 0.3
        bench.expect(bench.rank(block, is_probe, axis), reference(scores, is_probe, False))


def first_nan(bench):
    for number_type, density in product(FLOATS, (0, 0.2, 1)):
        scores, is_probe = bench.draw((5, 150), density)
        scores = scores.astype(number_type)
        for cell, value in (((4, 149), np.nan), ((2, 140), -np.nan), ((2, 17), np.nan)):
            scores[cell] = value
            for axis, block in enumerate((scores, scores.T)):
                block = bench.backend.asarray(block.copy())
                assert bench.rank(block, is_probe, axis).first_nan == cell


def segment_sums(bench):
    sizes = [0, 1, 127, 128, 129, 0, 1000, 3, 0]
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    values = bench.random.random(offsets[-1])
    values[0] = 1e30  # a running total would lose all that follows
    backend = bench.backend
    sums = backend.to_numpy(backend.segment_sum(*map(backend.asarray, (values, offsets))))
    expected = [math.fsum(values[low:high]) for low, high in pairwise(offsets)]
    np.testing.assert_allclose(sums, expected, rtol=1e-14)


def torch_only(bench):
    import torch

    values = torch.tensor([0, 1e-40, 2e-40, 1, 1.0078125, 3e38, math.inf], dtype=torch.bfloat16)
    picks = torch.from_numpy(bench.random.integers(14, size=(4, 60)))
    scores = torch.cat([values, -values])[picks]
    is_probe = bench.random.random(scores.shape) < 0.4
    expected = reference(scores, is_probe, False)
    block = bench.backend.asarray(scores)
    bench.expect(bench.rank(block, is_probe), expected)
    bench.expect(bench.rank(block.clone().requires_grad_(), is_probe), expected)
    lazily_negated = torch.complex(block.float(), block.float()).conj().imag
    assert lazily_negated.is_neg()
    bench.expect(bench.rank(lazily_negated, is_probe, lower_is_better=True), expected)
    block[3, 7] = math.nan
    assert bench.rank(block, is_probe).first_nan == (3, 7)


def far_addresses(bench):
    """Emulated only: cells more than 2^32 apart, in memory that is otherwise never touched."""
    step = 2**31 + 5
    memory = mmap.mmap(-1, 2 * step + 40, flags=mmap.MAP_PRIVATE)
    view = np.ndarray((3, 40), np.int8, memory, strides=(step, 1))
    view[:] = bench.random.integers(-9, 9, view.shape)
    for axis, scores in enumerate((view, view.T)):
        is_probe = bench.random.random(scores.shape) < 0.7
        ranks = bench.rank(bench.backend.asarray(view), is_probe, axis)
        bench.expect(ranks, reference(scores, is_probe, False))


def many_cells(bench):
    """Emulated only: more than 2^31 cells, as overlapping windows on one ascending list."""
    queries, length = 2**9 + 2, 2**22
    values = np.arange(queries + length - 1, dtype=np.float32)
    values[0] = np.nan
    windows = np.lib.stride_tricks.sliding_window_view(values, length)
    bench.program.limits = bench.program.limits._replace(threads=1)
    arrays = (windows, np.arange(queries + 1), np.ones(queries, np.int32))
    ranks = bench.ranker(*map(bench.backend.asarray, arrays), 0, False)
    assert ranks.first_nan == (0, 0)
    # Only the first query has the NaN. In the others, item 1 is the last but one.
    assert set(bench.backend.to_numpy(ranks.rank)[1:]) == {length - 1}


def self_check(bench):
    ranker = cuda.cuda_ranker(bench.backend)
    assert cuda.cuda_ranker(bench.backend) is ranker
    arrays = (np.array([[0.1, 0.9, 0.5, 0.5]]), np.array([0, 2]), np.array([0, 3], np.int32))
    ranks = ranker(*map(bench.backend.asarray, arrays), 0, False)
    bench.expect(ranks, [[1, 0], [3, 4], [2, 4], [2, 1]])


def on_torchs_stream(bench):
    """Emulated only: every launch goes to the stream that is current in torch."""
    bench.check(*bench.draw((3, 100), 0.5))
    assert {stream for _, stream in bench.card.launches} == {7}
    assert bench.card.stream == 0
