"""The kernels' own source on the CPU, through the real launch code, against a plain reference."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from retreval.kernels import cuda
from tests.cuda.emulated_launch import H100, TAKING_TURNS

pytestmark = pytest.mark.slow

EVALUATIONS = ("by_hand", "metrics_and_ties", "sources", "nan_is_named")
BARRIER = "__syncthreads();"
BARRIERS = cuda.source().count(BARRIER)
SEGMENT_SUM = Path(cuda.__file__).with_name("segment_sum.cu").read_text()


def assert_passed(process):
    assert process.returncode == 0, process.stdout
    assert "passed" in process.stdout


@pytest.mark.parametrize(
    "scenario",
    [
        *("every_stage", "number_types", "shapes", "long_lists", "strides", "first_nan"),
        *("depths", "lists", "reductions", "segment_sums", "far_addresses"),
        "averaged_reductions",
        "few_long_lists_are_sorted",
    ],
)
def test_right_and_within_bounds(emulate, scenario):
    assert_passed(emulate(scenario, sanitizer="address"))


@pytest.mark.parametrize(
    "scenario", ["every_stage", "shapes", "reductions", "averaged_reductions", "segment_sums"]
)
def test_right_and_free_of_races(emulate, scenario):
    assert_passed(emulate(scenario, sanitizer="thread"))


def test_right_with_the_blocks_and_shared_memory_of_an_h100(emulate):
    assert_passed(emulate("full_size_blocks", "segment_sums", sanitizer="address", **H100))


def test_self_check_passes_with_the_shared_memory_of_an_h100(emulate):
    assert_passed(emulate("self_check", flags=TAKING_TURNS, **H100))


def test_more_than_two_billion_cells(emulate):
    assert_passed(emulate("many_cells"))


def test_torch_tensors(emulate):
    pytest.importorskip("torch")
    scenarios = ("on_torchs_stream", "torch_only", "number_types", "strides", "self_check")
    assert_passed(emulate(*scenarios, library="torch", flags=TAKING_TURNS))


def test_evaluate_on_cupy_uses_only_what_the_installed_cupy_offers(emulate, missing_tool):
    if not find_spec("cupy"):
        missing_tool("CuPy (the nvrtc dependency group)")
    scenarios = (*EVALUATIONS, "waits_do_not_grow_with_the_queries")
    assert_passed(emulate(*scenarios, "--like-installed", flags=TAKING_TURNS))


def test_evaluate_on_torch(emulate):
    pytest.importorskip("torch")
    assert_passed(emulate(*EVALUATIONS, library="torch", flags=TAKING_TURNS))


def test_the_sort_ranker_works_where_the_count_kernel_does_not_compile(emulate):
    assert_passed(emulate("sort_needs_no_count_kernel", threads=1))


@pytest.mark.parametrize("barrier", range(BARRIERS))
def test_removing_any_barrier_is_a_race(emulate, barrier):
    # The last one is the sums' own.
    scenario, only = (
        ("every_stage", "<unsigned int,")
        if barrier < BARRIERS - 1
        else ("reductions", "sum_entries")
    )
    process = emulate(scenario, sanitizer="thread", edit=(BARRIER, "", barrier), only=only)
    assert "ThreadSanitizer: data race" in process.stdout


@pytest.mark.parametrize("barrier", range(SEGMENT_SUM.count(BARRIER)))
def test_removing_a_barrier_from_the_sums_is_a_race(emulate, barrier):
    edit = (BARRIER, "", barrier)
    process = emulate("segment_sums", sanitizer="thread", edit=edit, only="segment_sum")
    assert "ThreadSanitizer: data race" in process.stdout


@pytest.mark.parametrize("addition", range(cuda.source().count("atomicAdd")))
def test_a_plain_addition_in_place_of_an_atomic_one_is_a_race(emulate, addition):
    edit = ("atomicAdd", "[](unsigned* target, unsigned value) { *target += value; }", addition)
    process = emulate("every_stage", sanitizer="thread", edit=edit, only="<unsigned int,")
    assert "ThreadSanitizer: data race" in process.stdout


def test_reading_past_the_scores_is_an_overflow(emulate):
    edit = ("at < size ? encoding", "true ? encoding", 0)
    process = emulate("every_stage", sanitizer="address", edit=edit, only="<unsigned int,")
    assert "AddressSanitizer: heap-buffer-overflow" in process.stdout


@pytest.mark.parametrize(
    "edit",
    [
        ("better + is_first_span", "better", 0),
        ("running += term", "running += 1", 0),
        ("tie_size[at] > 1", "tie_size[at] > 2", 0),
        ("double(ranks[entry])", "ranks[entry] + 1.0", 0),
        ("mean = weight / size", "mean = weight", 0),
    ],
)
def test_a_wrong_kernel_fails_its_self_check(emulate, edit):
    process = emulate("self_check", edit=edit, flags=TAKING_TURNS)
    assert "failed its self-check: on int8 rows" in process.stdout
    assert 'Pass kernel="sort"' in process.stdout
