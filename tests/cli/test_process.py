"""The command as a process: its start, its signals and its streams, alone and under torchrun."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from retreval.cli import inputs as file_inputs

pytestmark = pytest.mark.slow

RETREVAL = [sys.executable, "-m", "retreval"]
SCORE = ["score", "scores.npy", "relevance.npy", "-m", "MRR"]


def finished(command, **arguments):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | arguments
    return subprocess.run(command, text=True, timeout=120, **streams)


@pytest.mark.parametrize("arguments", [["--help"], SCORE])
def test_help_and_a_small_input_load_no_heavy_library(shell, arguments):
    done = finished([sys.executable, "-X", "importtime", *RETREVAL[1:], *arguments])

    imported = {line.split("|")[-1].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "click" in imported
    assert not imported & {"torch", "cupy", "numba", "pandas", "scipy", "matplotlib"}


def test_ctrl_c_ends_with_no_traceback_and_no_file(shell):
    rng = np.random.default_rng(0)
    shell.save(vectors=rng.random((100_000, 4), np.float32), labels=np.arange(100_000) // 2)
    inputs = ["--queries", "vectors.npy", "--query-labels", "labels.npy", "--kernel", "sort"]
    with subprocess.Popen(
        [*RETREVAL, "score", *inputs, "--progress", "--per-query", "out.csv"],
        stderr=subprocess.PIPE,
        env=os.environ | {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm"},
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.stderr.read(1)  # the bar has appeared, so minutes of work are under way
            process.send_signal(signal.SIGINT)
            _, said = process.communicate(timeout=60)
        finally:
            process.kill()

    assert process.returncode == -signal.SIGINT and b"Traceback" not in said
    assert not Path("out.csv").exists()


LOADS_THAT_HIDE_CTRL_C = {
    "Python drops the exception": (
        "class Doomed:\n"
        "    def __del__(self): signal.raise_signal(signal.SIGINT)\n"
        "load = inputs.load_as\n"
        "inputs.load_as = lambda *given: bool(Doomed()) and load(*given)\n"
    ),
    "a library then fails to clean up": (
        "def load(*given):\n"
        "    try: raise KeyboardInterrupt\n"
        "    finally: [].pop()\n"
        "inputs.load_as = load\n"
    ),
}


@pytest.mark.parametrize("case", LOADS_THAT_HIDE_CTRL_C)
def test_ctrl_c_is_not_lost_where(shell, case):
    program = (
        "import signal, retreval.cli, retreval.cli.inputs as inputs\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"{LOADS_THAT_HIDE_CTRL_C[case]}"
        "retreval.cli.main()"
    )

    done = finished([sys.executable, "-c", program, *SCORE])

    assert (done.returncode, done.stdout, done.stderr) == (-signal.SIGINT, "", "\nInterrupted.\n")


def test_a_closed_pipe_is_quiet_and_loses_no_file(shell):
    reader, writer = os.pipe()
    os.close(reader)

    done = finished([*RETREVAL, *SCORE, "--per-query", "out.csv"], stdout=writer)

    os.close(writer)
    assert done.stderr == "" and Path("out.csv").exists()


def test_an_id_that_the_terminal_cannot_show_is_spelled_out(shell):
    shell.write("grades.csv", ",x,y,z", "a,1,0,0", "猫,0,1,0", "c,0,0,1")

    done = finished(
        [*RETREVAL, "score", "scores.npy", "grades.csv", "--worst", "1"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )

    assert done.returncode == 0 and r"\u732b" in done.stdout


def test_running_out_of_memory_gives_a_message(shell, monkeypatch):
    monkeypatch.setattr(file_inputs, "load_as", lambda *_, **__: np.empty(2**60, np.uint8))

    done = shell.run(" ".join(SCORE))

    assert done.exit_code == 1 and "Out of memory" in done.stderr


def under_torchrun(arguments):
    pytest.importorskip("torch")
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=3", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    return finished(
        [sys.executable, *launcher, *rendezvous, *RETREVAL[1:], *arguments],
        env=os.environ | loopback | {"CUDA_VISIBLE_DEVICES": ""},
    )


def test_three_processes_print_one_processs_figures_once(shell):
    rng = np.random.default_rng(0)
    shell.save(scores=rng.integers(5, size=(11, 7)), relevance=rng.random((11, 7)) < 0.4)
    arguments = [*SCORE, "--direction", "both"]
    alone = json.loads(
        shell.succeeds(" ".join([*arguments, "--per-query alone.csv --format json"])).stdout
    )

    done = under_torchrun([*arguments, "--format", "json", "--per-query", "shared.csv"])

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["metrics"]["MRR"] == pytest.approx(alone["metrics"]["MRR"])
    assert Path("shared.csv").read_text() == Path("alone.csv").read_text()
    assert done.stdout.count('"signature"') == 1


def test_bad_input_in_the_last_ranks_share_is_told_once(shell):
    shell.save(scores=[[9, 5, 1], [8, 2, 4], [7, 3, np.nan]])

    done = under_torchrun(SCORE)

    assert done.returncode != 0 and done.stdout == ""
    assert done.stderr.count("NaN at row 2") == 1
