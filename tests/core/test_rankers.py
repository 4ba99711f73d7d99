"""Every ranker keeps the contract, against a sort of Python numbers."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from retreval.backends.arrays import to_numpy
from retreval.ranking.contract import BEST, EVERY, NaNScore, Probes, Rows, refuse_nan
from tests.reference import ranks_of_probes

FLOATS = ["float16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

SPREADS = {
    "normal": lambda r, shape: r.standard_normal(shape),
    "few values": lambda r, shape: r.integers(-2, 3, shape) / 2,
    "all equal": lambda r, shape: np.full(shape, 0.25),
    "sorted": lambda r, shape: np.sort(r.standard_normal(shape)),
    "softmax": lambda r, shape: np.exp(15 * r.standard_normal(shape) - 40),
    "outliers": lambda r, shape: np.where(r.random(shape) < 0.05, -1e30, r.standard_normal(shape)),
    "clusters within clusters": lambda r, shape: sum(
        r.integers(-1, 2, shape) * 300.0**-depth for depth in range(6)
    ),
    "two tight clusters": lambda r, shape: (
        r.choice([-1.0, 1.0], shape) * (1 + r.integers(0, 40, shape) * 2.0**-23)
    ),
}
LAYOUTS = {
    "rows": lambda a: a,
    "columns": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "upside down": lambda a: a[::-1].copy()[::-1],
    "every other": lambda a: a.repeat(2, axis=1)[:, ::2],
    "window": lambda a: np.pad(a, 3)[3:-3, 3:-3],
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "unaligned": lambda a: np.frombuffer(b"_" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


def make_scores(random, shape, dtype, spread, extremes):
    if dtype == "bool":
        return random.random(shape) < 0.5
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        low = high - 5 if spread == "few values" else low
        scores = random.integers(low, high, shape, dtype, endpoint=True)
        edges = [np.iinfo(dtype).min, high, high - 1, 0]
    else:
        with np.errstate(over="ignore"):
            scores = SPREADS[spread](random, shape).astype(dtype)
        limits = np.finfo(dtype)
        tiny = limits.smallest_subnormal
        edges = [np.inf, -np.inf, 0.0, -0.0, limits.max, limits.min, tiny, -tiny, 2 * tiny]
    if extremes:
        chosen = random.random(shape) < 0.2
        scores[chosen] = random.choice(np.array(edges, dtype), chosen.sum())
    return scores


def probes_of(backend, is_probe, depths=None, marks=None):
    bounds = np.concatenate([[0], np.cumsum(is_probe.sum(axis=1))])
    items = backend.asarray(np.nonzero(is_probe)[1].astype(np.int32))
    probes = Probes(backend, bounds, backend.asarray(bounds[:-1]), items)
    if depths is not None:
        probes.depths, probes.deepest = backend.asarray(depths), int(depths.max())
        probes.marks = None if marks is None else backend.asarray(marks[is_probe])
    return probes


def rank(engine, block, is_probe, axis, lower_is_better=False, depths=None, marks=None):
    """For each query, (item, rank, tie start, tie size). `is_probe` is (queries, items)."""
    opened = engine.open(block)
    backend = opened.backend
    with opened.active():
        probes = probes_of(backend, is_probe, depths, marks)
        try:
            ranks = opened.rank(Rows(block.T if axis else block), probes, lower_is_better)
            if ranks.nan_tails is not None:
                refuse_nan(backend.to_numpy(ranks.nan_tails), is_probe.shape[1])
        except NaNScore as found:
            return found.query, found.item
    offsets, order, *rest = map(backend.to_numpy, ranks[:5])
    items = np.nonzero(is_probe)[1][order]
    entries = list(zip(items.tolist(), *(part.tolist() for part in rest), strict=True))
    return [entries[start:stop] for start, stop in pairwise(offsets)]


def check(engine, block, is_probe, axis, lower_is_better=False):
    values = to_numpy(block)
    expected = [
        ranks_of_probes(row, np.flatnonzero(probes).tolist(), lower_is_better)
        for row, probes in zip((values.T if axis else values).tolist(), is_probe, strict=True)
    ]
    assert rank(engine, block, is_probe, axis, lower_is_better) == expected


@settings(max_examples=250)
@given(st.integers(0, 2**32))
def test_ranks_equal_the_reference(engine, seed):
    random = np.random.default_rng(seed)
    shape = random.choice([1, 2, 7, 16, 17, 45]), random.choice([1, 3, 15, 16, 33, 130, 700])
    dtype = random.choice([*FLOATS * 4, *INTEGERS, "bool"])
    scores = make_scores(random, shape, dtype, random.choice(list(SPREADS)), random.random() < 0.4)
    density = random.choice([0, 0.01, 0.1, 0.5, 1], (random.choice([1, shape[0]]), 1))
    axis, lower_is_better = int(random.integers(2)), bool(random.integers(2))
    block = LAYOUTS[random.choice(list(LAYOUTS))](np.array(scores.T if axis else scores, order="C"))

    check(engine, engine.put(block), random.random(shape) < density, axis, lower_is_better)


@pytest.mark.slow
@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("density", [0.002, 0.2])
@pytest.mark.parametrize("axis", [0, 1])
def test_long_queries_of_every_spread(engine, spread, density, axis):
    random = np.random.default_rng(1)
    scores = make_scores(random, (18, 4500), "float32", spread, False)
    block = np.array(scores.T if axis else scores, order="C")

    check(engine, engine.put(block), random.random(scores.shape) < density, axis)


def test_crowded_integers_that_float64_cannot_tell_apart(engine):
    random = np.random.default_rng(4)
    limits = np.iinfo(np.int64)
    block = random.choice([limits.min, 0, limits.max - 500], (3, 4000))
    block += random.integers(500, size=block.shape)

    check(engine, engine.put(block), random.random(block.shape) < 0.5, 0)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_block_of_several_tiles(engine, monkeypatch, dtype, axis):
    from retreval.kernels import rank as cpu_tiles

    monkeypatch.setattr(cpu_tiles, "_TILE_CELLS", 1)
    random = np.random.default_rng(2)
    block = random.standard_normal((150, 150)).astype(dtype)

    check(engine, engine.put(block), random.random(block.shape) < 0.3, axis)


@pytest.mark.parametrize("axis", [0, 1])
def test_bfloat16_that_requires_grad(engine, axis):
    random = np.random.default_rng(3)
    block = torch.tensor(random.standard_normal((60, 60)), dtype=torch.bfloat16, requires_grad=True)

    check(
        engine,
        block.to("cuda" if "cuda" in engine.device else "cpu"),
        random.random((60, 60)) < 0.5,
        axis,
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("lower_is_better", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_every_16_bit_float_takes_its_place(engine, dtype, lower_is_better, axis):
    random = np.random.default_rng(5)
    values = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    values = values[~values.isnan()]
    rows = values[random.permutation(len(values))][None, :].repeat(2, 1)
    block = (rows.T.contiguous() if axis else rows).to("cuda" if "cuda" in engine.device else "cpu")
    is_probe = (random.random(rows.shape) < 0.001) | (rows.abs() < 1e-40).numpy()
    is_probe |= rows.isinf().numpy()

    check(engine, block, is_probe, axis, lower_is_better)


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("depth", [None, 10, 150])
@pytest.mark.parametrize("axis", [0, 1])
def test_scores_of_few_bits_tie_in_large_groups(engine, stored, depth, axis):
    random = np.random.default_rng(6)
    rows = torch.tensor(random.normal(3, 0.2, (40, 1200))).to(torch.bfloat16).to(stored)
    block = (rows.T.contiguous() if axis else rows).to("cuda" if "cuda" in engine.device else "cpu")
    is_probe = random.random(rows.shape) < 0.4

    ranked = rank(engine, block, is_probe, axis, depths=depth and np.full(40, depth))

    for entries, row, probes in zip(ranked, rows.tolist(), is_probe, strict=True):
        every = ranks_of_probes(row, np.flatnonzero(probes).tolist(), False)
        wanted = [entry for entry in every if entry[2] <= (depth or 1200)]
        assert entries[: len(wanted)] == wanted


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("lower_is_better", [False, True])
def test_kept_16_bit_scores_come_back_as_they_were(engine, dtype, lower_is_better):
    row = [0.5, -2.0, float("inf"), -0.25, 96.0, float("-inf")] * 3
    block = torch.tensor([row], dtype=dtype).to("cuda" if "cuda" in engine.device else "cpu")
    opened = engine.open(block)

    with opened.active():
        keeper = opened.keeper(np.array([7]), lower_is_better)
        keeper.offer(block, 0, 0, is_last=True)
        _, scores, items = keeper.best()

    expected = [1, 3, 5, 7, 11, 13, 17] if lower_is_better else [0, 2, 4, 8, 10, 14, 16]
    assert items.tolist() == expected
    assert scores.tolist() == [row[item] for item in expected]


@given(st.integers(0, 2**32))
def test_the_first_nan_is_found_whether_or_not_it_is_a_probe(engine, seed):
    random = np.random.default_rng(seed)
    shape = random.choice([1, 5, 40]), random.choice([1, 9, 200])
    scores = random.standard_normal(shape).astype(random.choice(FLOATS))
    cells = random.integers(scores.size, size=random.integers(1, 3))
    scores.flat[cells] = random.choice([np.nan, -np.nan])
    axis = int(random.integers(2))
    block = np.array(scores.T if axis else scores, order="C")

    found = rank(
        engine, engine.put(block), random.random(shape) < random.choice([0, 0.03, 0.6]), axis
    )

    assert found == divmod(cells.min(), shape[1])


def defeating_samples(random, shape):
    """Every 17th item is far better or far worse than the rest, which misleads a sample."""
    scores = random.standard_normal(shape)
    scores[:, ::17] += random.choice([-9, 0, 9], (shape[0], 1), p=[0.1, 0.8, 0.1])
    return scores


@pytest.mark.slow
@settings(max_examples=80)
@given(st.integers(0, 2**32))
def test_the_wanted_probes_keep_their_ranks_at_any_depth(engine, seed):
    random = np.random.default_rng(seed)
    shape = random.choice([1, 16, 37, 70]), random.choice([20, 300, 530, 1100])
    dtype = random.choice([*FLOATS * 4, *INTEGERS, "bool"])
    scores = make_scores(random, shape, dtype, random.choice(list(SPREADS)), random.random() < 0.2)
    if random.random() < 0.3:
        scores = defeating_samples(random, shape)
    is_probe = random.random(shape) < random.choice([0.005, 0.03, 0.3, 1])
    depths = random.integers(random.choice([1, 2, 12, shape[1] // 4, 2 * shape[1]]), size=shape[0])
    chances = random.choice([[1, 0, 0], [0.98, 0.02, 0], [0.5, 0, 0.5], [0.9, 0.01, 0.09]])
    marks = random.choice(np.array([0, EVERY, BEST], np.uint8), shape, p=chances)
    axis, lower_is_better = int(random.integers(2)), bool(random.integers(2))
    block = engine.put(np.array(scores.T if axis else scores, order="C"))

    found = rank(
        engine, block, is_probe, axis, lower_is_better, depths, marks if marks.any() else None
    )

    for query, entries in enumerate(found):
        probes = np.flatnonzero(is_probe[query]).tolist()
        every = ranks_of_probes(scores[query].tolist(), probes, lower_is_better)
        marked = {
            mark: [at for item, at, *_ in every if marks[query, item] == mark]
            for mark in (EVERY, BEST)
        }
        depth = max([depths[query], *marked[EVERY], *marked[BEST][:1]])
        wanted = [entry for entry in every if entry[2] <= depth]
        assert entries[: len(wanted)] == wanted
        assert all(entry[2] > depth for entry in entries[len(wanted) :])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("cell", [(0, 0), (17, 34), (21, 599), (39, 300)])
def test_a_nan_below_the_depth_is_found(engine, axis, cell):
    random = np.random.default_rng(0)
    scores, is_probe = random.standard_normal((40, 600)), random.random((40, 600)) < 0.2
    scores[cell] = np.nan
    block = engine.put(np.array(scores.T if axis else scores, order="C"))

    assert rank(engine, block, is_probe, axis, depths=np.full(40, 3)) == cell
