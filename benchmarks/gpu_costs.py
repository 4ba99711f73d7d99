"""What one warm, EPIC-sized call asks of a GPU, counted without one. Prints JSON.

The real Python path runs on host tensors with an H100's limits, and g++ builds the real kernels for
the CPU, so the figures can be checked too. `docs/gpu.md` defines the counts.
"""

import json
import tempfile
import time
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import click
import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import retreval
from retreval.backends.torch_backend import TorchBackend
from retreval.kernels.cuda import Program
from retreval.ranking import engine
from tests.cuda import emulated_cupy, emulated_launch

from . import data

_WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_consecutive"}
_FREE_BYTES = 75 * 10**9
_LARGE = 10**6  # elements, beyond which an operation on the host is no stand-in for its launch
_ROUNDS = 200


@contextmanager
def an_h100():
    """Host tensors pass for the card's. This replaces the cupy module for good."""
    backend = TorchBackend("cpu")
    backend.device_name, backend.free_memory = "cuda:0", lambda: _FREE_BYTES
    real_choice = engine.choose_backend

    def choose(sample, *request):
        return backend if torch.is_tensor(sample) else real_choice(sample, *request)

    with tempfile.TemporaryDirectory() as folder, ExitStack() as patches:
        card = emulated_launch.Card(folder, emulated_launch.TAKING_TURNS, **emulated_launch.H100)
        emulated_cupy.install(card)
        for owner, name, value in [
            (engine, "choose_backend", choose),
            (engine, "device_of", lambda sample: "cuda:0" if torch.is_tensor(sample) else "cpu"),
            (torch.cuda, "current_stream", lambda device: SimpleNamespace(cuda_stream=7)),
            (torch.cuda, "device", lambda device: nullcontext()),
        ]:
            patches.enter_context(mock.patch.object(owner, name, value))
        yield


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if torch.is_tensor(leaf)]


def _bytes(tensors):
    return sum(min(tensor.nbytes, tensor.untyped_storage().nbytes()) for tensor in tensors)


class Recorder(TorchDispatchMode):
    """Counts a call's work, and keeps what is needed to replay it without that work."""

    def __init__(self, keeps_results=False):
        super().__init__()
        self.counts = Counter(operations=0, waits=0, uploads=0, bytes=0, working_bytes=0)
        self.results = [] if keeps_results else None
        self.downloads, self.largest, self._held = [], 0, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if self.results is not None and not function.is_view:
            self.results.append(result)
        name, given, made = (
            function.overloadpacket.__name__,
            _tensors(args, kwargs),
            _tensors(result),
        )
        known = {tensor.untyped_storage().data_ptr() for tensor in given}
        new = [tensor for tensor in made if tensor.untyped_storage().data_ptr() not in known]
        if made and not new and not function._schema.is_mutable:
            return result  # a view
        by_mask = name.startswith("index") and any(of.dtype == torch.bool for of in given[1:])
        self.counts.update(operations=1, waits=name in _WAITING or by_mask)
        if name != "empty":
            self.counts["bytes"] += _bytes(given + made)
            self.largest = max([self.largest, *(tensor.numel() for tensor in given + made)])
        for storage in (tensor.untyped_storage() for tensor in new):
            self._hold(storage.nbytes())
            weakref.finalize(storage, self._hold, -storage.nbytes())
        return result

    def _hold(self, size):
        self._held += size
        self.counts["working_bytes"] = max(self.counts["working_bytes"], self._held)

    def record(self, call):
        launch, download, upload = Program.launch, torch.Tensor.numpy, torch.from_numpy

        def counted_launch(program, *arguments):
            self.counts.update(operations=1, bytes=_bytes(_tensors(arguments)))
            launch(program, *arguments)

        def counted_download(tensor, **options):
            self.counts.update(operations=1, waits=1, bytes=tensor.nbytes)
            self.downloads.append(download(tensor, **options))
            return self.downloads[-1]

        def counted_upload(array):
            self.counts.update(uploads=1, bytes=array.nbytes)
            return upload(array)

        with (
            mock.patch.object(Program, "launch", counted_launch),
            mock.patch.object(torch.Tensor, "numpy", counted_download),
            mock.patch.object(torch, "from_numpy", counted_upload),
            self,
        ):
            return call()


class _Replay(TorchDispatchMode):
    def __init__(self, results):
        super().__init__()
        self._results = iter(results)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {})) if function.is_view else next(self._results)


def host_milliseconds(call, recorded):
    """The least time of the call with no kernel run, and with the recorded downloads.

    Small operations do run, which costs about what launching them would. If any is large, all
    return their recorded results instead, and intercepting them is part of the time.
    """
    replays, times, downloads = recorded.largest > _LARGE, [], []
    if replays:
        (recorded := Recorder(keeps_results=True)).record(call)
    download = torch.Tensor.numpy

    def recorded_download(tensor, **options):
        download(tensor, **options)
        return downloads.pop()

    with (
        mock.patch.object(emulated_launch.Kernel, "__call__", lambda *_, **__: None),
        mock.patch.object(torch.Tensor, "numpy", recorded_download),
    ):
        for _ in range(_ROUNDS // 10 if replays else _ROUNDS):
            downloads[:] = recorded.downloads[::-1]
            with _Replay(recorded.results) if replays else nullcontext():
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
    return round(1000 * min(times), 3)


def costs(scores, relevance, kernel, times=True, **options):
    """Of the second call, whose figures must be the CPU's."""
    tensor, options = torch.from_numpy(scores), {"progress": False, **options}

    def call():
        return retreval.evaluate(tensor, relevance, kernel=kernel, **options)

    call()
    result = (recorded := Recorder()).record(call)
    expected = retreval.evaluate(scores, relevance, **options)
    assert result.engine == f"torch:cuda:0:{kernel}"
    for side in filter(lambda side: getattr(expected, side), ("rows", "columns")):
        for name in expected:
            np.testing.assert_allclose(
                result.per_query(name, side), expected.per_query(name, side), 1e-11
            )
    timed = {"host_ms": host_milliseconds(call, recorded)} if times else {}
    return {**recorded.counts, **timed, "values": len(expected) * (1 + bool(expected.columns))}


def other_protocols(kernel):
    """On smaller inputs, since the counts of one block do not depend on its size."""
    random = np.random.default_rng(0)
    scores = random.standard_normal((300, 300), np.float32)
    labels, others = (random.integers(count, size=(2, 300)) for count in (30, 6))
    by_label = retreval.Relevance.from_labels(*labels)
    inputs = {
        "image-text": (by_label, {}),
        "metric-learning": (retreval.Relevance.from_labels(labels[0]), {}),
        "reid": (retreval.Relevance.from_labels(*labels, cameras=tuple(others)), {}),
        "oxford": (by_label, {"ignore": retreval.Relevance.from_labels(*others)}),
        "trec": (by_label, {}),
    }
    return {
        name: costs(scores, relevance, kernel, times=False, protocol=name, **options)
        for name, (relevance, options) in inputs.items()
    }


@click.command(help=__doc__)
@click.option("--no-times", is_flag=True, help="Leave host_ms out, which is quicker.")
def main(no_times):
    epic = data.epic()
    with an_h100():
        found = {
            kernel: costs(epic.scores, epic.relevance, kernel, not no_times)
            | {"protocols": other_protocols(kernel)}
            for kernel in ("count", "sort")
        }
    click.echo(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()
