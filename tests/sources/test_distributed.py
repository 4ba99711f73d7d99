"""Two gloo processes share the queries of each kind of source. This file is their program too."""

import json
import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch

import retreval
from tests.sources import plain

KINDS = ["maxsim", "sparse", "dot chunks", "maxsim chunks", "function chunks"]
GRADES = np.random.default_rng(0).random((plain.QUERIES, plain.ITEMS)) < 0.1


def values_of(evaluate, scores):
    return evaluate(scores, GRADES, "mAP", direction="both").flat()


@pytest.mark.slow
def test_two_processes_give_the_matrixs_values(tmp_path):
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    command = [
        sys.executable,
        "-m",
        "tests.sources.test_distributed",
        (tmp_path / "store").as_uri(),
    ]
    workers = [
        subprocess.Popen(
            [*command, str(rank)],
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[2],
            env=os.environ | loopback,
        )
        for rank in range(2)
    ]
    try:
        printed = [worker.communicate(timeout=240)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()

    expected = [values_of(retreval.evaluate, plain.source(kind).matrix) for kind in KINDS]
    for text in printed:
        assert json.loads(text.splitlines()[-1]) == list(map(pytest.approx, expected))


if __name__ == "__main__":
    torch.distributed.init_process_group(
        "gloo", sys.argv[1], timedelta(seconds=120), world_size=2, rank=int(sys.argv[2])
    )
    shared = retreval.distributed.evaluate
    print(json.dumps([values_of(shared, plain.source(kind).scores()) for kind in KINDS]))
    torch.distributed.destroy_process_group()
