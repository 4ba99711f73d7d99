"""The torch backend's own choices for a GPU, as far as host tensors can show them."""

import sys
import threading
from contextlib import nullcontext
from typing import ClassVar
from unittest import mock

import numpy as np
import pytest

import retreval
from retreval.ranking import engine

torch = pytest.importorskip("torch")


@pytest.fixture
def backend(monkeypatch):
    from retreval.backends.torch_backend import TorchBackend

    backend = TorchBackend("cpu")
    backend.device_name = "cuda:0"
    monkeypatch.setattr(torch.cuda, "device", lambda device: nullcontext())
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (10**9, 10**10))
    statistics = {
        "reserved_bytes": {"all": {"current": 700}},
        "allocated_bytes": {"all": {"current": 200}},
    }
    monkeypatch.setattr(torch.cuda, "memory_stats_as_nested_dict", lambda device: statistics)
    return backend


def test_a_gpu_sorts_by_default_and_needs_no_cupy(backend, monkeypatch):
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr(engine, "choose_backend", lambda *request: backend)

    result = retreval.evaluate(torch.tensor([[0.9, 0.5, 0.1]]), [[1, 0, 1]], "mAP")

    assert "cupy" not in sys.modules
    assert result.engine == "torch:cuda:0:sort"
    assert result["mAP"] == pytest.approx((1 / 1 + 2 / 3) / 2)


def test_what_torch_has_cached_counts_as_free(backend):
    assert backend.free_memory() == 10**9 + 500


@pytest.mark.parametrize("counts", [[0, 2, 0, 0, 3, 1, 0], [0, 0], [4], []])
def test_repeat_passes_over_empty_segments(backend, counts):
    values, offsets = torch.arange(len(counts)) * 10, torch.tensor(np.cumsum([0, *counts]))

    repeated = backend.repeat(values, offsets, sum(counts))

    assert repeated.tolist() == np.repeat(values.tolist(), np.array(counts, int)).tolist()


def test_a_product_leaves_the_training_loops_precision_as_it_was(backend):
    values = torch.full((2, 2), 1 + 2.0**-16)
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        with torch.autocast("cpu"):
            product = backend.matmul(values, torch.eye(2))
        assert torch.backends.cuda.matmul.allow_tf32
    finally:
        torch.set_float32_matmul_precision(before)

    assert torch.equal(product, values)


@pytest.mark.parametrize("precision", ["medium", "high", "highest"])
def test_a_product_restores_the_one_switch_of_an_earlier_torch(backend, monkeypatch, precision):
    settings = [precision]
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.8.0"))
    monkeypatch.setattr(torch, "get_float32_matmul_precision", lambda: settings[-1])
    monkeypatch.setattr(torch, "set_float32_matmul_precision", settings.append)

    backend.matmul(torch.eye(2), torch.eye(2))

    assert "highest" in settings
    assert settings[-1] == precision


@pytest.mark.skipif(torch.__version__ < "2.9", reason="earlier releases have one switch")
def test_a_product_does_not_pin_a_precision_that_was_inherited(backend):
    torch.backends.cuda.matmul.fp32_precision, torch.backends.fp32_precision = "none", "tf32"
    try:
        backend.matmul(torch.eye(2), torch.eye(2))
        torch.backends.fp32_precision = "ieee"
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    finally:
        torch.backends.fp32_precision = "none"


class Elsewhere(torch.Tensor):
    """A host tensor that says it is on Apple's GPU, and notes which threads fetch it."""

    threads: ClassVar[set] = set()
    device = "mps:0"

    def cpu(self):
        self.threads.add(threading.current_thread())
        return self.as_subclass(torch.Tensor)


@pytest.mark.parametrize("kind", ["matrix", "embeddings", "function"])
def test_tensors_on_another_device_are_fetched_by_the_callers_thread_and_scored_on_the_host(kind):
    vectors = torch.randn(900, 8, generator=torch.Generator().manual_seed(0))
    vectors = torch.nn.functional.normalize(vectors)
    scores, grades = (of.as_subclass(Elsewhere) for of in (vectors @ vectors.T, torch.eye(900)))
    source = {
        "matrix": lambda: scores,
        "embeddings": lambda: retreval.Embeddings(*[vectors.as_subclass(Elsewhere)] * 2),
        "function": lambda: retreval.BlockScores(lambda *at: scores[at], scores.shape),
    }[kind]()
    Elsewhere.threads.clear()

    result = retreval.evaluate(source, grades, "MRR", threads=4, memory="9MB", exclude_self=False)

    assert (result["MRR"], result.engine) == (1, "torch:cpu:count (from mps:0)")
    assert Elsewhere.threads == {threading.current_thread()}


@pytest.mark.parametrize(
    ("config", "device"), [("cuda:nccl", "cuda"), ("cpu:gloo,cuda:nccl", "cpu")]
)
def test_a_gather_travels_on_a_device_that_the_group_serves(monkeypatch, config, device):
    group, moves = mock.Mock(), []
    group.get_backend.return_value, group.get_backend_config.return_value = "undefined", config
    group.get_world_size.return_value = 1
    monkeypatch.setattr(retreval.distributed, "_group", lambda: group)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, target: moves.append(target) or tensor)

    retreval.distributed._gather_equal(torch.ones(2))

    assert moves[0] == device
