"""What only a real card can show. These skip without one."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import retreval
from retreval.backends import choose_backend
from retreval.backends.devices import gpu_count
from retreval.cli import info
from retreval.cli.demo_data import generate
from retreval.ranking.contract import Probes, Rows
from retreval.ranking.cuda_self_check import checked_kernels
from retreval.ranking.sort import rank_by_sorting

SPIN_CYCLES = 200_000_000  # about a tenth of a second


def cards(library):
    return gpu_count(library) if find_spec(library) else 0


@pytest.fixture(params=["torch", "cupy"])
def backend(request):
    if not (cards(request.param) and cards("cupy")):
        pytest.skip("needs a GPU and CuPy")
    return choose_backend(None, request.param, "cuda:0")


@pytest.fixture
def torch():
    if not (cards("torch") and cards("cupy")):
        pytest.skip("needs a GPU, torch and CuPy")
    import torch

    return torch


@pytest.fixture(scope="module")
def small():
    random = np.random.default_rng(0)
    scores = random.standard_normal((300, 700), np.float32)
    relevance = retreval.Relevance.from_dense(random.choice([0, 0, 0, 0.5, 1], scores.shape))
    return scores, relevance, retreval.evaluate(scores, relevance, kernel="sort")


@pytest.fixture(scope="module")
def epic_sized():
    if not cards("cupy"):
        pytest.skip("needs a GPU and CuPy")
    scores, label_sets = generate()
    return scores, retreval.Relevance.from_label_sets(label_sets)


def probes_of(backend, bounds, items):
    return Probes(backend, bounds, backend.asarray(bounds[:-1]), backend.asarray(items))


def count(backend, rows, probes):
    kernels = checked_kernels(backend)
    with kernels.active():
        return kernels.rank(rows, probes, False)


def assert_same(result, expected, tolerance=1e-12):
    for metric in ("graded_mAP", "nDCG@R"):
        for side in ("rows", "columns"):
            found = result.per_query(metric, side)
            np.testing.assert_allclose(found, expected.per_query(metric, side), rtol=tolerance)


def test_the_scenarios_of_the_emulated_card(backend, on_card):
    for names in [(), ("by_hand", "metrics_and_ties", "sources", "nan_is_named")]:
        process = on_card(backend.name, *names)
        assert process.returncode == 0, process.stdout


def test_info_proves_the_kernel_and_a_new_process_then_counts(backend):
    program = (
        "import retreval; scores, grades = [[0.9, 0.1]], [[1, 0]];"
        f"print(retreval.evaluate(scores, grades, backend={backend.name!r}, device='cuda').engine)"
    )

    def default_engine():
        return subprocess.check_output([sys.executable, "-c", program], text=True).strip()

    assert default_engine() == f"{backend.name}:cuda:0:sort"
    check = info._prove_in_another_process(backend.name, "cuda:0")

    assert check.status == "ok", check.detail
    assert default_engine() == f"{backend.name}:cuda:0:count"


def test_bfloat16_gradients_and_lazy_negation(torch, on_card):
    process = on_card("torch", "torch_only")
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize("number_type", ["float16", "float32", "float64"])
@pytest.mark.parametrize("axis", [0, 1])
def test_ranks_at_full_size_are_the_sort_rankers(backend, epic_sized, number_type, axis):
    scores = epic_sized[0]
    is_probe = np.random.default_rng(0).random(scores.shape, np.float32) < 0.11
    offsets, items, _ = backend.nonzero_in_rows(is_probe.T if axis else is_probe)
    block = backend.asarray(scores.astype(number_type))
    rows, probes = Rows(block.T if axis else block), probes_of(backend, offsets, items)

    counted = count(backend, rows, probes)

    expected = rank_by_sorting(backend, rows, probes, False)
    for found, wanted in zip(counted[:5], expected[:5], strict=True):
        np.testing.assert_array_equal(backend.to_numpy(found), backend.to_numpy(wanted))


@pytest.mark.parametrize("kernel", ["count", "sort"])
def test_figures_at_full_size_are_the_hosts_and_repeat_exactly(backend, epic_sized, kernel):
    scores, relevance = epic_sized

    first, second = (
        retreval.evaluate(backend.asarray(scores), relevance, kernel=kernel) for _ in range(2)
    )

    assert first.engine == f"{backend.name}:cuda:0:{kernel}"
    assert_same(first, retreval.evaluate(scores, relevance))
    assert_same(first, second, tolerance=0)


def test_working_memory_is_less_than_the_scores_and_all_of_it_is_torchs(torch, epic_sized):
    import cupy

    scores, relevance = torch.from_numpy(epic_sized[0]).cuda(), epic_sized[1]
    retreval.evaluate(scores, relevance, kernel="count")
    cupy.get_default_memory_pool().free_all_blocks()
    before, in_cupy = torch.cuda.memory_allocated(), cupy.get_default_memory_pool().total_bytes()
    torch.cuda.reset_peak_memory_stats()

    retreval.evaluate(scores, relevance, kernel="count")

    assert torch.cuda.max_memory_allocated() - before < scores.nbytes
    assert cupy.get_default_memory_pool().total_bytes() <= in_cupy


@pytest.mark.parametrize("axis", [0, 1])
def test_more_than_two_billion_cells(backend, axis):
    shape = (3, 2**30)
    if backend.free_memory() < 4 * 2**30:
        pytest.skip("needs 4 GiB free on the GPU")
    block = backend.xp.zeros(
        shape[::-1] if axis else shape, dtype=backend.xp.int8, device=backend.device
    )
    scores, last = block.T if axis else block, shape[1] - 1
    scores[1, last], scores[2, last] = 1, -1
    probes = probes_of(backend, np.arange(4), np.full(3, last, np.int32))

    ranks = count(backend, Rows(scores), probes)

    assert backend.to_numpy(ranks.rank).tolist() == [2**30, 1, 2**30]
    assert backend.to_numpy(ranks.tie_size).tolist() == [2**30, 1, 1]


@pytest.mark.parametrize("kernel", ["count", "sort"])
def test_work_follows_torchs_current_stream(torch, small, kernel):
    scores, relevance, expected = small
    source = torch.from_numpy(scores).cuda()
    late = torch.zeros_like(source)
    retreval.evaluate(source, relevance, kernel=kernel)  # so that nothing below waits to compile

    with torch.cuda.stream(torch.cuda.Stream()):
        retreval.evaluate(source, relevance, kernel=kernel)  # nor for this stream's memory
        torch.cuda._sleep(SPIN_CYCLES)
        late.copy_(source)
        result = retreval.evaluate(late, relevance, kernel=kernel)

    assert_same(result, expected)


def test_work_follows_cupys_current_stream(torch, small):
    import cupy

    scores, relevance, expected = small
    source = cupy.asarray(scores)
    late = cupy.zeros_like(source)
    retreval.evaluate(source, relevance, kernel="count")

    with cupy.cuda.Stream(non_blocking=True) as stream:
        retreval.evaluate(source, relevance, kernel="count")
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(SPIN_CYCLES)
        late[...] = source
        result = retreval.evaluate(late, relevance, kernel="count")

    assert_same(result, expected)


@pytest.mark.parametrize("kernel", ["count", "sort"])
def test_work_stays_on_a_card_that_is_not_current(backend, small, kernel):
    if cards(backend.name) < 2:
        pytest.skip("needs two GPUs")
    scores, relevance, expected = small
    second = choose_backend(None, backend.name, "cuda:1")

    result = retreval.evaluate(second.asarray(scores), relevance, kernel=kernel)

    assert result.engine == f"{backend.name}:cuda:1:{kernel}"
    assert choose_backend(None, backend.name, "cuda").device_name == "cuda:0"
    assert_same(result, expected)


@pytest.mark.parametrize("kernel", ["count", "sort"])
def test_scores_that_require_grad_are_left_as_they_were(torch, small, kernel):
    scores, relevance, expected = small
    leaf = torch.from_numpy(scores).cuda().requires_grad_()

    with torch.autocast("cuda"):
        result = retreval.evaluate(leaf * 1, relevance, kernel=kernel)

    assert_same(result, expected)
    assert leaf.grad is None


def test_each_library_takes_the_others_arrays_without_a_copy(torch, small):
    scores, relevance, expected = small
    tensor = torch.from_numpy(scores).cuda()
    array = choose_backend(None, "cupy", "cuda:0").asarray(tensor)

    assert array.data.ptr == tensor.data_ptr()
    assert choose_backend(tensor).asarray(array).data_ptr() == tensor.data_ptr()
    assert_same(retreval.evaluate(tensor, relevance, backend="cupy", kernel="count"), expected)
    assert_same(retreval.evaluate(array, relevance, backend="torch", kernel="count"), expected)


def test_products_ignore_tf32(torch):
    # TF32 would round the first four items to 1, like the rest.
    items = torch.ones(256, 64, device="cuda")
    items[:4] += torch.arange(1, 5, device="cuda")[:, None] * 2.0**-16
    queries = torch.ones(256, 64, device="cuda")
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        products = choose_backend(items).matmul(queries, items.T)
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision(before)

    assert products[0, :4].tolist() == [64 + step * 2.0**-10 for step in range(1, 5)]


@pytest.mark.parametrize("kernel", ["count", "sort"])
def test_torch_out_of_memory_halves_the_block(torch, epic_sized, kernel):
    scores, relevance = epic_sized
    expected = retreval.evaluate(scores, relevance, backend="torch", device="cuda", kernel=kernel)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 100 * 2**20
    failures = torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        with torch.cuda.stream(torch.cuda.Stream()):  # which cannot use the others' spare memory
            result = retreval.evaluate(
                scores, relevance, backend="torch", device="cuda", kernel=kernel, memory="8GB"
            )
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

    assert torch.cuda.memory_stats()["num_ooms"] > failures
    assert_same(result, expected)


@pytest.mark.parametrize("kernel", ["count", "sort"])
def test_cupy_out_of_memory_halves_the_block(epic_sized, kernel):
    import cupy

    scores, relevance = epic_sized
    expected = retreval.evaluate(scores, relevance, backend="cupy", kernel=kernel)
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(size=scores.nbytes // 2)

    with cupy.cuda.using_allocator(pool.malloc):
        result = retreval.evaluate(scores, relevance, backend="cupy", kernel=kernel, memory="8GB")

    assert_same(result, expected)
