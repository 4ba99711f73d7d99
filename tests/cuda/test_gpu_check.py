import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from retreval.kernels import cuda

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "gpu-check"

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the script is for Linux")


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(SCRIPT))


def put_program(folder, name, body):
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize("driver", [None, "echo No devices were found; exit 6"])
def test_without_a_gpu_it_says_so_and_writes_nothing(tmp_path, driver):
    if driver:
        put_program(tmp_path, "nvidia-smi", driver)

    done = subprocess.run(
        [sys.executable, SCRIPT, "--out", tmp_path / "out"],
        env={"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 2
    assert done.stderr.startswith("gpu-check: there is no NVIDIA GPU here")
    assert not (tmp_path / "out").exists()


def test_the_sanitizer_runs_between_the_tests_and_the_benchmarks(script, tmp_path, monkeypatch):
    put_program(tmp_path, "compute-sanitizer", "")
    monkeypatch.setenv("PATH", str(tmp_path))

    tests, *checks, info, benchmarks = script["plan_steps"]("python", Path("out")).values()

    assert tests[:3] == ["python", "-m", "pytest"]
    assert [str(tmp_path / "compute-sanitizer") in check for check in checks] == [True] * 6
    assert info == ["python", "-m", "retreval", "info"]
    assert benchmarks == ["python", "-m", "benchmarks", "--only", "gpu", "--out", "out"]


@pytest.mark.parametrize("step", ["racecheck-torch", "racecheck-cupy", "synccheck-torch"])
def test_the_sanitizer_watches_every_kernel_that_is_launched(script, tmp_path, monkeypatch, step):
    put_program(tmp_path, "compute-sanitizer", "")
    monkeypatch.setenv("PATH", str(tmp_path))
    launched = {name.partition("<")[0] for name in cuda.KERNELS} | {"segment_sum"}

    command = script["plan_steps"]("python", Path("out"))[step]

    watched = {word.removeprefix("kns=") for word in command if word.startswith("kns=")}
    assert watched == launched >= {"rank_probes", "sum_entries"}


def test_a_package_that_the_tests_import_is_not_optional(script, monkeypatch):
    missing_packages = script["missing_packages"]
    monkeypatch.setitem(missing_packages.__globals__, "is_installed", lambda requirement: False)
    monkeypatch.setitem(missing_packages.__globals__, "find_spec", lambda module: None)

    needed, peers = missing_packages(13)

    assert "array-api-strict" in needed
    assert "scikit-learn" in peers


def test_a_failed_step_is_recorded_and_the_later_ones_still_run(script, tmp_path):
    steps = {"tests": ["sh", "-c", "echo broken; exit 1"], "absent": None, "benchmarks": ["true"]}

    passed = script["run_steps"](steps, {"card": "Some Card"}, tmp_path)

    results = json.loads((tmp_path / "results.json").read_text())
    assert not passed
    assert results["card"] == "Some Card"
    assert [step["status"] for step in results["steps"].values()] == ["failed", "not run", "passed"]
    assert (tmp_path / "tests.log").read_text() == "broken\n"
