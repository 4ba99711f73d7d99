import json
import os
import platform
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

RUNNER = Path(__file__).with_name("run_scenarios.py")
SANITIZERS = {
    "thread": ("libtsan.so", ["-O1", "-g", "-fsanitize=thread"]),
    "address": (
        "libasan.so",
        ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    ),
}
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ASAN_OPTIONS": "detect_leaks=0",  # Python does not free all it has at exit
    "TSAN_OPTIONS": "halt_on_error=1",
}


def missing(tool):
    reason = f"needs {tool}"
    if os.environ.get("RETREVAL_REQUIRE_CUDA_TOOLS") == "1":
        pytest.fail(f"{reason}, and RETREVAL_REQUIRE_CUDA_TOOLS is 1", pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def missing_tool():
    """Skips the test, or fails it where the tools are required."""
    return missing


def run(command, timeout=600):
    # The timeout ends a hang, as at a barrier that only some threads reach.
    return subprocess.run(
        command,
        env=os.environ | ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
    )


@cache
def python_under(sanitizer):
    """The command for a Python with that sanitizer's library, or None if it does not start."""
    library = run(["g++", f"-print-file-name={SANITIZERS[sanitizer][0]}"]).stdout.strip()
    if not Path(library).is_absolute():
        return None
    python = ["env", f"LD_PRELOAD={library}", sys.executable]
    # Under newer Linux kernels, the sanitizers start reliably only at fixed addresses.
    choices = [["setarch", platform.machine(), "-R", *python]] if shutil.which("setarch") else []
    for command in [*choices, python]:
        if run([*command, "-c", ""]).returncode == 0:
            return command
    return None


@pytest.fixture(autouse=True)
def no_proof_on_record(tmp_path, monkeypatch):
    """A record that the user has made would change what `kernel="auto"` takes."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def build_folder(tmp_path_factory):
    """Where g++ keeps the emulated kernels."""
    if sys.platform != "linux" or not shutil.which("g++"):
        missing("g++ on Linux")
    return str(tmp_path_factory.mktemp("emulated"))


@pytest.fixture(scope="session")
def emulate(build_folder):
    """Runs scenarios on the emulated card, and returns the finished process."""

    def emulate(*arguments, library="cupy", sanitizer=None, **card):
        python = [sys.executable]
        if sanitizer:
            python = python_under(sanitizer) or missing(f"g++'s {sanitizer} sanitizer")
            card["flags"] = SANITIZERS[sanitizer][1]
        card = json.dumps({"build_folder": build_folder, **card})
        return run([*python, RUNNER, library, *arguments, "--emulate", card])

    return emulate


@pytest.fixture(scope="session")
def on_card():
    """Runs scenarios on the real card, and returns the finished process."""
    return lambda library, *names: run([sys.executable, RUNNER, library, *names])
