"""The budgets of one warm call on a GPU. The counts are exact, so they need no card."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SCALE = 0.25
WORK = ["EPIC", "EPIC, dense grades", "top ten", "retriever", "retriever, MRR", "one set", "top_k"]
BASE_OPERATIONS = {"count": 34, "sort": 160}
EXTRA_OPERATIONS = 15  # for each metric and direction


def count(*arguments):
    pytest.importorskip("torch")
    command = [sys.executable, "-m", "benchmarks.gpu_costs", *arguments]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


@pytest.fixture(scope="module")
def costs(build_folder):
    return count("--scale", str(SCALE))


def test_the_counts_of_a_hand_written_top_ten_are_those_of_its_lines(costs):
    counts, scores_bytes = costs["top ten"]["by hand"], 4 * 2417 * 960

    assert (counts["waits"], counts["uploads"]) == (1, 0)
    # It reads the scores once and the grades once, and the rest is ten columns wide.
    assert 2 * scores_bytes < counts["bytes"] < 2.1 * scores_bytes


@pytest.mark.parametrize("kernel", ["count", "sort"])
@pytest.mark.parametrize("work", WORK)
def test_no_work_costs_much_more_than_hand_written_torch(costs, work, kernel):
    counts, by_hand = costs[work][kernel], costs[work]["by hand"]

    assert counts["bytes"] <= 2 * by_hand["bytes"]
    assert counts["operations"] <= 2 * by_hand["operations"] + 50
    assert counts["waits"] <= by_hand["waits"] + 2


def test_the_count_kernels_budget_on_epic(costs):
    counts, share = costs["EPIC"]["count"], SCALE**2

    assert counts["operations"] <= 40
    assert counts["waits"] <= 2
    assert counts["uploads"] == 0
    assert 2 * 9668 * 3842 * 4 * share <= counts["bytes"] <= 1.2e9 * share
    assert 0 < counts["working_bytes"] <= 300e6 * share


def test_the_count_kernels_bytes_on_a_retriever(build_folder):
    # At full size, since a smaller scale shrinks the scores more than the vectors.
    for counts in count("retriever", "retriever, MRR").values():
        assert counts["count"]["bytes"] <= 1.5 * counts["by hand"]["bytes"]


@pytest.mark.parametrize("kernel", ["count", "sort"])
@pytest.mark.parametrize("protocol", ["image-text", "metric-learning", "reid", "oxford", "trec"])
def test_other_protocols_add_few_operations_and_wait_at_most_twice(costs, kernel, protocol):
    counts = costs["protocols"][protocol]
    allowed = BASE_OPERATIONS[kernel] + EXTRA_OPERATIONS * counts["values"]

    assert counts[kernel]["operations"] <= allowed
    assert counts[kernel]["waits"] <= 2
