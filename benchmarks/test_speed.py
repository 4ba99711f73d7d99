"""Check each contender's figures, then measure it."""

import shutil
import timeit

import pytest

from . import memory
from .workloads import WORKLOADS

_SECONDS_A_CONTENDER = 4
# Peers sum in float32, and order the few tied scores as they like.
_TOLERANCE = 5e-5
# These read other scores than their inputs hold: a copy on the device, or the same ones many times.
_WITHOUT_READS = ("gpu", "long-pass")


@pytest.fixture(scope="module")
def prepared(request, tmp_path_factory):
    """A workload, its inputs, the figures seen so far, and the time of one read of its scores."""
    folder = tmp_path_factory.mktemp("workload")
    inputs = request.param.make(folder)
    read = None
    if getattr(inputs, "scores", None) is not None and request.param.group not in _WITHOUT_READS:
        read = min(timeit.repeat(inputs.read, number=1, repeat=7))
    yield request.param, inputs, {}, read
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("prepared", "contender"),
    [
        pytest.param(workload, contender, id=f"{workload.group}/{number}/{contender}")
        for number, workload in enumerate(WORKLOADS)
        for contender in workload.contenders
    ],
    indirect=["prepared"],
    scope="module",  # or each contender would get new inputs, and no figures to agree with
)
def test_speed(benchmark, prepared, contender):
    workload, inputs, agreed, read = prepared
    run = workload.contenders[contender](inputs)
    figures = run() or {}
    if contender == next(iter(workload.contenders)):
        agreed.update(figures)
    assert figures == pytest.approx({key: agreed[key] for key in figures}, _TOLERANCE, _TOLERANCE)

    peak = None
    if workload.group != "first-call":  # whose work is in another process
        peak = (memory.on_gpu if workload.group == "gpu" else memory.on_host)(run)
    rounds = int(_SECONDS_A_CONTENDER / timeit.timeit(run, number=1))
    benchmark.group = workload.name
    benchmark.extra_info.update(
        contender=contender, read=read, bytes=peak, state=getattr(run, "state", None)
    )
    benchmark.pedantic(run, rounds=min(max(rounds, 2), 50))
