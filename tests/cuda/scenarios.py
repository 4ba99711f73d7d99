"""Checks of the CUDA ranker that run alike on the emulated card and on a real one."""

import math
import mmap
from itertools import pairwise, product

import numpy as np

from retreval.backends import HOST
from retreval.kernels.cuda import Limits, Program
from retreval.ranking import cuda_self_check
from retreval.ranking.contract import BEST, EVERY, Probes, Rows
from retreval.ranking.cuda import CudaKernels
from retreval.ranking.cuda_self_check import checked_kernels
from retreval.ranking.reductions import Factor, RankedEntries, Terms

FLOATS = ("float16", "float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
ON_ANY_CARD = (
    *("every_stage", "number_types", "shapes", "long_lists", "full_size_blocks", "strides"),
    *("first_nan", "depths", "lists", "reductions", "averaged_reductions", "segment_sums"),
    "self_check",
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
        self.kernels = CudaKernels(backend, self.program)
        self.random = np.random.default_rng(0)

    def probes(self, is_probe):
        bounds = np.concatenate([[0], is_probe.sum(axis=1).cumsum()]).astype(np.int64)
        items = is_probe.nonzero()[1].astype(np.int32)
        return Probes(self.backend, bounds, *map(self.backend.asarray, (bounds[:-1], items)))

    def rank(self, block, is_probe, axis=0, lower_is_better=False):
        with self.kernels.active():
            rows = Rows(block.T if axis else block)
            return self.kernels.rank(rows, self.probes(is_probe), lower_is_better)

    def first_nan(self, ranks, length):
        tails = [] if ranks.nan_tails is None else self.backend.to_numpy(ranks.nan_tails).tolist()
        return next(((query, length - tail) for query, tail in enumerate(tails) if tail), None)

    def expect(self, ranks, expected):
        assert self.first_nan(ranks, 0) is None
        np.testing.assert_array_equal(list(map(self.backend.to_numpy, ranks[1:5])), expected)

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
    bench.program.limits = Limits(multiprocessors=4, shared_bytes=2048, threads=32)
    for density in (0.004, 0.02, 0.1):  # in several spans, in shared memory, and in global memory
        scores, is_probe = bench.draw((3, 2100), density, levels=300)
        bench.check(scores, is_probe)
    scores[:, ::7] = np.nan
    for probes in (is_probe, is_probe & (np.arange(2100) < 30)):
        assert bench.first_nan(bench.rank(bench.backend.asarray(scores), probes), 2100) == (0, 0)
    check_depths(bench, (3, 400), 0.2, 1000, marked=0.5)
    check_depths(bench, (3, 400), 0.2, 1000, marked=0)


def check_depths(bench, shape, density, levels, marked, axis=0):
    scores, is_probe = bench.draw(shape, density, levels)
    depths = bench.random.integers(12, size=shape[0])
    marks = bench.random.choice([EVERY, BEST], is_probe.sum()).astype(np.uint8)
    marks[bench.random.random(marks.size) > marked] = 0
    probes = bench.probes(is_probe)
    probes.depths, probes.marks = map(bench.backend.asarray, (depths, marks))
    block = bench.backend.asarray(scores.T.copy()).T if axis else bench.backend.asarray(scores)
    with bench.kernels.active():
        ranks = bench.kernels.rank(Rows(block), probes, False)
    found, expected = (
        np.array(list(map(bench.backend.to_numpy, ranks[1:5]))),
        reference(scores, is_probe, False),
    )
    for depth, (low, high) in zip(depths, pairwise(probes.bounds), strict=True):
        order, rank, tie_start, _ = expected[:, low:high]
        depth = max([depth, *rank[marks[order] == EVERY], *rank[marks[order] == BEST][:1]])
        stop = low + (tie_start <= depth).sum()
        np.testing.assert_array_equal(found[:, low:stop], expected[:, low:stop])
        assert (found[2, stop:high] > depth).all() and (np.diff(found[1, low:high]) > 0).all()
        assert (np.diff(found[2, low:high]) >= 0).all()
        assert sorted(found[0, low:high]) == list(range(low, high))
    return (found[1] != expected[1]).any()


def depths(bench):
    trials = product([(5, 70), (2, 3000)], (0.01, 0.3), (3, 1000), (0, 0.03), (0, 1))
    assert any([check_depths(bench, *trial) for trial in trials]), "no work was saved"  # noqa: C419
    bench.program.limits = Limits(multiprocessors=8, shared_bytes=4096, threads=8)
    for axis in (0, 1):
        check_depths(bench, (1, 20_000), 0.005, 3000, 0.03, axis)  # in several spans
        check_depths(bench, (20, 9), 0.5, 4, 0.1, axis)  # a lane a query, and some with no probe


def lists(bench):
    """Queries of different lengths, laid end to end."""
    lengths = np.array([40, 0, 1, 700, 33])
    scores, is_probe = bench.draw((5, 700), 0.2, levels=50)
    is_listed = np.arange(700) < lengths[:, None]
    rows = Rows(scores[is_listed], np.concatenate([[0], lengths.cumsum()]))
    with bench.kernels.active():
        ranks = bench.kernels.rank(rows, bench.probes(is_probe & is_listed), False)
    bench.expect(
        ranks, reference(np.where(is_listed, scores, -np.inf), is_probe & is_listed, False)
    )


def reductions(bench):
    backend, random, sizes = bench.backend, bench.random, [0, 1, 63, 64, 65, 0, 300]
    ranks = [np.sort(random.choice(400, size, replace=False)) + 1 for size in sizes]
    grades = [random.choice([0.25, 1, 3], size) for size in sizes]
    offsets, order = np.cumsum([0, *sizes]), random.permutation(sum(sizes))
    arrays = (
        offsets,
        np.concatenate(ranks).astype("int32"),
        order.astype("int32"),
        np.concatenate(grades)[np.argsort(order)],
    )
    entries = RankedEntries(backend, *map(backend.asarray, arrays), 400)
    weights, last = np.append(0, random.random(400)), random.integers(100, 400, len(sizes)) * 1.0
    factors = [
        np.ones_like,
        np.array,
        lambda g: 2**g - 1,
        lambda g: np.arange(g.size) + 1,
        np.cumsum,
    ]
    with bench.kernels.active():
        for entries.threshold, only, factor in product((0.0, 1.0), (0.0, 1.0), Factor):
            terms = Terms(backend.asarray(weights), backend.asarray(last), factor, only, 3.0)
            expected = []
            for rank, grade, limit in zip(ranks, grades, last, strict=True):
                rank, grade = rank[grade >= entries.threshold], grade[grade >= entries.threshold]
                counts = (rank <= limit) & ((grade == only) | (not only))
                expected.append(math.fsum((weights[rank] * factors[factor](grade))[counts]))
            np.testing.assert_allclose(
                backend.to_numpy(bench.kernels.sum(entries, terms)), expected, 1e-13
            )
        entries.threshold = 2.0
        for is_last, end in ((False, min), (True, max)):
            found = bench.kernels.end_rank(entries, is_last, backend.constant(3.0))
            expected = [
                max(3, end(rank[grade >= 2], default=0))
                for rank, grade in zip(ranks, grades, strict=True)
            ]
            assert backend.to_numpy(found).tolist() == expected
        ties = (entries.ranks, entries.ranks % 3)
        found = backend.to_numpy(bench.kernels.count_tied(entries, ties, backend.asarray(last)))
    within = [rank[rank <= limit] for rank, limit in zip(ranks, last, strict=True)]
    assert found.tolist() == [*map(len, within), *((rank % 3 > 1).sum() for rank in within)]


def averaged_reductions(bench):
    """Every reduction over tie groups, against the same in array operations."""
    trials = [cuda_self_check.Trial((3, 200), "float32", 0.6, levels=levels) for levels in (4, 150)]
    assert cuda_self_check._first_mismatch(bench.backend, bench.kernels, trials, HOST) is None


def number_types(bench):
    for number_type, lower_is_better in product(("bool", *INTEGERS, *FLOATS), (False, True)):
        scores = bench.random.choice(awkward_values(number_type), (3, 45))
        bench.check(scores, bench.random.random(scores.shape) < 0.4, lower_is_better)


def shapes(bench):
    """Sizes on both sides of every boundary between runs, teams, tiles and spans."""
    sizes = (1, 2, 3, 5, 15, 16, 17, 31, 33, 64, 70, 129, 600)
    for _ in range(60):
        bench.program.limits = Limits(
            multiprocessors=int(bench.random.choice([1, 3])),
            shared_bytes=int(bench.random.choice([800, 1000, 4096])),
            threads=int(bench.random.choice([2, 8, 32])),
        )
        length = bench.random.choice(sizes)
        queries = bench.random.choice([size for size in sizes if size * length <= 1300])
        density = bench.random.choice([0, 0.03, 0.3, 1], (queries, 1))
        bench.check(*bench.draw((queries, length), density, bench.random.choice([1, 3, 10**6])))
    bench.check(*bench.draw((4, 9), 0))


def long_lists(bench):
    """More probes than shared memory holds, and very many equal scores."""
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
                assert bench.first_nan(bench.rank(block, is_probe, axis), 150) == cell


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
    assert bench.first_nan(bench.rank(block, is_probe), 60) == (3, 7)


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
    ranks = bench.rank(bench.backend.asarray(windows), np.array([[False, True]] * queries))
    assert bench.first_nan(ranks, length) == (0, 0)
    # Only the first query has the NaN. In the others, item 1 is the last but one.
    assert set(bench.backend.to_numpy(ranks.rank)[1:]) == {length - 1}


def self_check(bench):
    bench.kernels = checked_kernels(bench.backend)
    assert checked_kernels(bench.backend) is bench.kernels
    scores = bench.backend.asarray(np.array([[0.1, 0.9, 0.5, 0.5]]))
    ranks = bench.rank(scores, np.array([[True, False, False, True]]))
    bench.expect(ranks, [[1, 0], [3, 4], [2, 4], [2, 1]])


def on_torchs_stream(bench):
    """Emulated only: every launch goes to the stream that is current in torch."""
    bench.check(*bench.draw((3, 100), 0.5))
    assert {stream for _, stream in bench.card.launches} == {7}
    assert bench.card.stream == 0


def few_long_lists_are_sorted(bench):
    """Emulated only: what `kernel="auto"` does with lists that overflow shared memory."""
    bench.program.limits = Limits(multiprocessors=3, shared_bytes=2048, threads=8)
    for queries, density, memory, counts in (
        (2, 0.5, 10**9, False),
        (2, 0.5, 1000, True),  # sorting would not fit
        (2, 0.1, 10**9, True),
        (3, 0.5, 10**9, True),
    ):
        scores, is_probe = bench.draw((queries, 400), density)
        bench.card.launches.clear()
        rows, probes = Rows(bench.backend.asarray(scores)), bench.probes(is_probe)
        ranks = bench.kernels.rank_or_sort(memory, rows, probes, False)
        bench.expect(ranks, reference(scores, is_probe, False))
        assert bool(bench.card.launches) == counts
