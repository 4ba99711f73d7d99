"""When the CPU kernels are compiled, and what their cache may be trusted with."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from retreval.kernels import cache

ROOT = Path(__file__).parents[2]
# Runs the quickest kernel to compile, and prints its sum and whether it came from the cache.
SUMMED = """
import numpy
from retreval.kernels import segments
sums = segments.segment_sum(numpy.ones(3, {dtype!r}), numpy.array([0, 3]))
print(sums, len(segments._segment_sum.stats.cache_hits))
"""
COMPILED, CACHED = "[3.] 0", "[3.] 1"
# Runs the same kernel as the work of a large call, and prints the engine of each call.
CALLED = """
import sys, numpy
from retreval.ranking.engine import choose_engine
def work(engine):
    assert engine.backend.segment_sum(numpy.ones(3, {dtype!r}), numpy.array([0, 3])) == 3
    return engine.name
for _ in range({calls}):
    print(choose_engine(numpy.ones(1), {cells}, kernel={kernel!r}, threads=1).run(work), end=" ")
print("numba" in sys.modules)
"""
# Each public call on 600,000 scores. Prints what shows that it is right, and how it was ranked.
EVERY_CALL = """
import sys, numpy, retreval
places = numpy.arange(1000.0)
scores = -abs(places[:600, None] - places - 0.25)
vectors = numpy.column_stack([places, 0 * places])
codes = numpy.packbits(places[:, None] > places, axis=1)
relevance = retreval.Relevance.from_lists(numpy.arange(600), 1000)
for given in (
    scores,
    scores.astype("float16"),
    retreval.Embeddings(vectors[:600] - 0.25, vectors, "euclidean"),
    retreval.Embeddings(codes[:600], codes, "hamming", packed=True),
):
    options = {"threads": 2, "memory": "4MB"}
    result = retreval.evaluate(given, relevance, "MRR", exclude_self=False, **options)
    best = retreval.top_k(given, 1, **options).indices[:, 0]
    print(result["MRR"], (best == places[:600]).all(), result.engine)
print("numba" in sys.modules)
"""


def summed(dtype="float64"):
    return SUMMED.format(dtype=dtype)


def called(dtype="float64", calls=1, cells=10**6, kernel="auto"):
    return CALLED.format(dtype=dtype, calls=calls, cells=cells, kernel=kernel)


def limited(file_bytes):
    """As under `ulimit -f`."""
    return f"import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, ({file_bytes},) * 2)\n"


@pytest.fixture
def printed_by(tmp_path):
    """Runs a program with a cache of its own, which starts empty."""

    def run(program, cwd=ROOT, stderr=None, **settings):
        own = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "RETREVAL_COMPILE_AFTER": ""}
        environment = os.environ | own | settings
        command = [sys.executable, "-c", program]
        printed = subprocess.check_output(command, cwd=cwd, env=environment, stderr=stderr)
        return printed.decode().strip()

    return run


@pytest.fixture
def copied_package(tmp_path):
    unwanted = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / "retreval", tmp_path / "retreval", ignore=unwanted)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_holds_code", False)
    return cache.folders()[0]


@pytest.mark.parametrize("kept", [0, 20, -1])
def test_damaged_code_is_not_loaded(empty_cache, kept):
    cache.save_code("key", b"machine\ncode")
    assert cache.load_code("key") == b"machine\ncode"

    (file,) = empty_cache.iterdir()
    file.write_bytes(file.read_bytes()[:kept])

    assert cache.load_code("key") is None


def test_another_keys_code_is_not_loaded(empty_cache):
    cache.save_code("int64", b"for integers")
    (integers,) = empty_cache.iterdir()
    cache.save_code("float64", b"for floats")
    (floats,) = set(empty_cache.iterdir()) - {integers}

    shutil.copy(integers, floats)

    assert cache.load_code("float64") is None


@pytest.mark.slow
def test_a_damaged_cache_is_compiled_again_and_mended(printed_by, tmp_path):
    printed_by(summed())
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:200])

    assert [printed_by(summed()), printed_by(summed())] == [COMPILED, CACHED]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_full_disk_only_costs_the_cache(printed_by, copied_package, tmp_path):
    """The limit lets an index be written, but no code: numba's own cache then mixes up types."""
    printed_by(summed("int64"), tmp_path)
    with open(copied_package / "kernels/segments.py", "a") as source:
        source.write("# changed\n")

    on_full_disk = printed_by(limited(4096) + summed(), tmp_path, PYTHONDONTWRITEBYTECODE="1")

    assert [on_full_disk, printed_by(summed(), tmp_path)] == [COMPILED, COMPILED]
    assert [file.suffix for file in (tmp_path / "cache").rglob("*.*")] == [".nbc"]


def test_a_change_to_any_kernel_file_renews_the_cache(empty_cache, copied_package, monkeypatch):
    kernels = copied_package / "kernels"
    monkeypatch.setattr(cache, "_KERNELS", kernels)
    monkeypatch.setattr(cache, "_source_digest", cache._source_digest.__wrapped__)
    for path in [*kernels.glob("*.py"), kernels / "added.py"]:
        cache.save_code("key", b"code")
        assert cache.load_code("key") == b"code"
        with open(path, "a") as source:
            source.write("# changed\n")
        assert cache.load_code("key") is None, path


def test_no_kernel_is_defined_where_the_cache_would_miss_a_change():
    package = ROOT / "retreval"
    for path in set(package.rglob("*.py")) - set(package.glob("kernels/*.py")):
        lines = path.read_text("utf-8").splitlines()
        assert not {"@kernel", "@summing_kernel", "@helper", "import numba"} & set(lines), path


@pytest.mark.slow
def test_a_first_call_sorts_without_importing_numba(printed_by):
    assert printed_by(called()) == "numpy:sort False"


@pytest.mark.slow
@pytest.mark.parametrize("has_other_code", [False, True])
def test_no_first_call_waits_for_a_compile(printed_by, tmp_path, has_other_code):
    """With other code in the cache, a call starts to count, and its threads find what they lack."""
    if has_other_code:
        printed_by(summed("int64"))

    printed = printed_by(EVERY_CALL, RETREVAL_COMPILE_AFTER="1000")

    assert printed.splitlines() == ["1.0 True numpy:sort"] * 4 + [str(has_other_code)]
    assert len(list(tmp_path.rglob("*.nbc"))) == has_other_code


@pytest.mark.slow
def test_repeated_calls_reach_the_compiled_kernel(printed_by):
    printed = printed_by(called(calls=3), RETREVAL_COMPILE_AFTER="1e-9")

    assert printed == "numpy:sort numpy:count numpy:count True"


@pytest.mark.slow
def test_lost_time_adds_up_over_commands_and_each_compile_is_earned_anew(printed_by):
    types = ["float64", "float64", "float32", "float64", "float32"]

    printed = [printed_by(called(dtype), RETREVAL_COMPILE_AFTER="1e-9") for dtype in types]

    kernels = [line.split()[0].removeprefix("numpy:") for line in printed]
    assert kernels == ["sort", "count", "sort", "count", "count"]


@pytest.mark.slow
@pytest.mark.parametrize("call", [{"kernel": "count"}, {"cells": 10**10}])
def test_a_named_kernel_and_a_huge_input_compile_at_once(printed_by, call):
    assert printed_by(called(**call)) == "numpy:count True"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_compile_says_so_on_a_terminal_only(printed_by, tmp_path):
    screen, terminal = os.openpty()
    printed_by(summed(), stderr=terminal)
    printed_by(summed(), stderr=terminal)
    os.close(terminal)
    shown = os.read(screen, 1000)
    os.close(screen)

    assert shown.count(b"Compiling") == 1
    assert printed_by(summed("float32"), stderr=subprocess.STDOUT) == COMPILED


@pytest.mark.slow
def test_cached_code_loads_without_scipys_linear_algebra(printed_by):
    printed_by(summed())

    printed = printed_by(summed() + "import sys\nprint('scipy.linalg' in sys.modules)")

    assert printed.splitlines() == [CACHED, "False"]


@pytest.mark.slow
def test_without_numbas_compiler_the_scores_are_sorted(printed_by):
    program = (
        "import retreval\n"
        "result = retreval.evaluate([[2.0, 1.0]], [[0, 1]], 'mAP', kernel='count')\n"
        "print(result['mAP'], result.engine)"
    )

    assert printed_by(program, NUMBA_DISABLE_JIT="1") == "0.5 numpy:sort"
