"""Extreme numbers, tight budgets, and memory that must not be touched."""

import ctypes
import mmap
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import retreval
from retreval import Embeddings, InputError, Relevance

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def printed_by(program, cwd=ROOT, **environment):
    command = [sys.executable, "-c", program]
    return subprocess.check_output(
        command, cwd=cwd, env=os.environ | environment, text=True
    ).strip()


def test_scores_that_another_thread_writes_never_crash_the_process():
    program = """
import threading, numpy as np, retreval
random = np.random.default_rng(0)
scores = random.integers(50, size=(64, 20_000)).astype("float32")
others = [random.integers(50, size=scores.shape) * scale for scale in (1, -1e30, 1e-3)]
def write():
    while True:
        for other in others:
            scores[:] = other
threading.Thread(target=write, daemon=True).start()
for density in (0.0002, 0.001, 0.3):
    relevance = retreval.Relevance.from_dense(random.random(scores.shape) < density)
    for metrics in (["mAP"], ["P@5", "MRR"]):
        for ties in ("first", "last", "average"):
            retreval.evaluate(scores, relevance, metrics, ties=ties, direction="both")
print("alive")
"""
    assert printed_by(program) == "alive"


@pytest.fixture
def guarded(monkeypatch):
    """Makes numpy's `empty` give arrays that begin or end at a page which may not be touched."""
    if sys.platform != "linux":
        pytest.skip("needs mprotect")
    page, protect = mmap.PAGESIZE, ctypes.CDLL(None).mprotect

    def install(at_end):
        def empty(shape, dtype=float):
            size = int(np.prod(shape)) * np.dtype(dtype).itemsize
            pages = -(-size // page)
            memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * page), np.uint8)
            for guard in (0, pages + 1):
                assert protect(ctypes.c_void_p(memory.ctypes.data + guard * page), page, 0) == 0
            start = (pages + 1) * page - size if at_end else page
            return memory[start : start + size].view(dtype).reshape(shape)

        monkeypatch.setattr(np, "empty", empty)
        return empty

    return install


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (17, 33), (45, 700), (600, 530), (3, 9001)])
def test_the_cpu_kernels_stay_within_their_arrays(guarded, at_end, shape):
    random = np.random.default_rng(0)
    grades = [
        random.choice([0, 0.5, 1], shape, p=[1 - share, share / 2, share / 2])
        for share in (0.003, 0.05, 1)
    ]
    scores = random.standard_normal(shape).astype("float32")
    cases = [
        (own, metrics) for own in grades for metrics in (["mAP"], ["nDCG@3"], ["graded_mAP", "P@R"])
    ]
    for own in grades:
        own[0, 0] = 1

    def values(place, kernel):
        options = {"direction": "both", "ties": "last", "kernel": kernel}
        return [
            dict(retreval.evaluate(place(matrix), place(own), metrics, **options))
            for matrix in (scores, scores.round())
            for own, metrics in cases
        ]

    def placed(array):
        copy = empty(array.shape, array.dtype)
        copy[:] = array
        return copy

    expected = values(np.asarray, "sort")
    best = np.argsort(-scores, kind="stable")[:, :5]
    empty = guarded(at_end)

    assert values(placed, "count") == [pytest.approx(figures) for figures in expected]
    assert (retreval.top_k(placed(scores), best.shape[1], kernel="count").indices == best).all()


@pytest.mark.parametrize(
    ("shape", "metrics", "ties"),
    [
        ((100_000, 200), "MRR", "average"),
        ((3000, 2000), [f"mAP(rel={at / 10})" for at in range(1, 11)], "first"),
        ((3000, 2000), [f"mAP(rel={at / 10})" for at in range(1, 11)], "average"),
    ],
)
def test_averaged_ranks_and_many_thresholds_stay_within_the_budget(shape, metrics, ties):
    random = np.random.default_rng(0)
    scores = random.integers(3, size=shape, dtype=np.int8).astype("float32")
    grades = random.integers(-10 * shape[0] // 3000, 11, shape, dtype=np.int16).clip(0) / 10
    relevance = Relevance.from_dense(grades)
    retreval.evaluate(scores, relevance, metrics, ties=ties)

    tracemalloc.start()
    retreval.evaluate(scores, relevance, metrics, ties=ties, memory="20MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 20e6


@pytest.mark.parametrize("kernel", ["sort", "count"])
def test_one_very_long_query_in_a_run_pads_no_other(kernel):
    run = {query: {"b": 2.0, "a": 1.0} for query in range(3000)} | {
        1500: dict.fromkeys(range(100_000), 0.0) | {"a": 1.0}
    }
    arguments = (
        retreval.Run.from_dict(run),
        Relevance.from_dict({query: {"a": 1} for query in run}),
        "MRR",
    )
    retreval.evaluate(*arguments, kernel=kernel)

    tracemalloc.start()
    result = retreval.evaluate(*arguments, kernel=kernel)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert result["MRR"] == pytest.approx((2999 / 2 + 1) / 3000)
    assert peak < 30e6


def test_numpys_strictest_error_setting_changes_nothing(engine):
    with np.errstate(all="raise"):
        result = engine.evaluate(
            np.zeros((2, 4)), [[1, 1, 1, 0], [0, 0, 0, 0]], ["hit@1,3", "nDCG"], ties="average"
        )

    assert (result["hit@1"], result["hit@3"]) == pytest.approx((3 / 4, 1))


def test_grades_at_the_ends_of_their_range(engine):
    scores = np.array([[2.0, 1]])

    assert engine.evaluate(scores, [[0, 1e-17]], "nDCG(gain=exp)")[
        "nDCG(gain=exp)"
    ] == pytest.approx(1 / np.log2(3))
    assert engine.evaluate(scores, [[1.6e308, 1.7e308]], "P@1")["P@1"] == 1
    with pytest.raises(InputError, match=r"at most 1e\+290, but relevance holds 1.7e\+308"):
        engine.evaluate(scores, [[1e308, 1.7e308]], "nDCG")


@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean"])
def test_float32_embeddings_whose_products_would_overflow(engine, similarity):
    queries, items = (
        np.float32([[3e19, 0]]),
        np.float32([[-3e19, 2e19], [3e19, 1e19], [1e19, 3e19]]),
    )

    assert (
        engine.evaluate(Embeddings(queries, items, similarity), [[0, 0, 1]], "MRR")["MRR"] == 1 / 2
    )


def test_products_beyond_float64_are_refused():
    with pytest.raises(InputError, match="beyond the range of float64"):
        Embeddings([[1e200, 0]], similarity="dot")
