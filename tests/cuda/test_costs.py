"""The budgets of one warm call on a GPU. The counts are exact, so they need no card."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXTRA_OPERATIONS = 15  # for each metric and direction


@pytest.fixture(scope="module")
def costs(missing_tool):
    if sys.platform != "linux" or not shutil.which("g++"):
        missing_tool("g++ on Linux")
    command = [sys.executable, "-m", "benchmarks.gpu_costs", "--no-times"]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


def test_the_count_kernels_budget(costs):
    found = costs["count"]

    assert found["operations"] <= 40
    assert found["waits"] <= 2
    assert found["uploads"] == 0
    assert 2 * 9668 * 3842 * 4 <= found["bytes"] <= 10**9
    assert 0 < found["working_bytes"] <= 300 * 10**6


def test_the_sort_rankers_budget(costs):
    assert costs["sort"]["operations"] <= 250
    assert costs["sort"]["waits"] <= 8


@pytest.mark.parametrize("kernel", ["count", "sort"])
@pytest.mark.parametrize("protocol", ["image-text", "metric-learning", "reid", "oxford", "trec"])
def test_other_protocols_add_few_operations_and_no_wait(costs, kernel, protocol):
    epic, found = costs[kernel], costs[kernel]["protocols"][protocol]

    assert found["operations"] <= epic["operations"] + EXTRA_OPERATIONS * found["values"]
    assert found["waits"] <= epic["waits"]
