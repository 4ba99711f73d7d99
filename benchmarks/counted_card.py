"""An H100 that is not there: torch computes on the host, and the work is counted.

Every tensor passes for the card's, but those made from numpy arrays or downloaded. g++ builds the
real kernels for the CPU, so values can be checked too.
"""

import tempfile
import weakref
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from retreval.kernels.cuda import Program
from tests.cuda import emulated_cupy, emulated_launch

_CARD = torch.device("cuda:0")
_FREE_BYTES = 75 * 10**9
# The host must learn a value or a size from these before it goes on.
_WAITING = {
    *("_local_scalar_dense", "is_nonzero", "equal", "nonzero", "masked_select", "bincount"),
    *("_unique2", "unique_consecutive", "unique_dim"),
}


@dataclass
class Counts:
    """What was asked of the card. `docs/gpu.md` defines each."""

    operations: int = 0
    waits: int = 0
    uploads: int = 0
    bytes: int = 0
    working_bytes: int = 0


class Card:
    def __init__(self):
        self._counts = Counts()
        self._held = SimpleNamespace(bytes=0)

    def count(self, call):
        """Return what `call` returns, and its `Counts`."""
        counts = self._counts = Counts()
        self._held = SimpleNamespace(bytes=0)
        result = call()
        self._counts = Counts()
        return result, counts

    def operate(self, tensors, waits=False):
        self._counts.operations += 1
        self._counts.waits += waits
        # A broadcast tensor is no larger than its storage.
        self._counts.bytes += sum(
            min(tensor.nbytes, _storage(tensor).nbytes()) for tensor in tensors
        )

    def allocate(self, storage):
        def hold(size, held=self._held):
            held.bytes += size

        hold(storage.nbytes())
        weakref.finalize(storage, hold, -storage.nbytes())
        self._counts.working_bytes = max(self._counts.working_bytes, self._held.bytes)

    def upload(self, tensor, blocks):
        self._counts.uploads += 1
        self._counts.waits += blocks
        self._counts.bytes += tensor.nbytes
        copy = _uncounted_copy(tensor)
        self.allocate(_storage(copy))
        return copy

    def download(self, tensor):
        self.operate([tensor], waits=True)
        return _mark_as_hosts(_uncounted_copy(tensor))


@contextmanager
def an_h100():
    """Yield a `Card` that torch takes for cuda:0. This replaces the cupy module for good."""
    card = Card()
    from_numpy, launch = torch.from_numpy, Program.launch
    no_memory = {"all": {"current": 0}}

    def counted_launch(program, *arguments):
        card.operate(_tensors(arguments))
        launch(program, *arguments)

    cuda = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "is_bf16_supported": lambda *_, **__: True,
        "device": lambda device: nullcontext(),
        "current_stream": lambda device: SimpleNamespace(cuda_stream=7),
        "mem_get_info": lambda device: (_FREE_BYTES, _FREE_BYTES),
        "memory_stats_as_nested_dict": lambda device: {
            "reserved_bytes": no_memory,
            "allocated_bytes": no_memory,
        },
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch.object(torch, "from_numpy", lambda array: _mark_as_hosts(from_numpy(array))),
        mock.patch.object(Program, "launch", counted_launch),
        _Transfers(card),
        _Operations(card),
    ):
        flags = emulated_launch.TAKING_TURNS
        emulated_cupy.install(emulated_launch.Card(folder, flags, **emulated_launch.H100))
        yield card


class _Operations(TorchDispatchMode):
    """Counts torch's own operations."""

    def __init__(self, card):
        super().__init__()
        self._card = card

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            result = function(*args, **(kwargs or {}))
            given, made = _tensors(args, kwargs), _tensors(result)
            if given and all(map(_is_hosts, given)):
                for tensor in made:
                    _mark_as_hosts(tensor)
                return result
            known = [_storage(tensor) for tensor in given]
            new = [storage for storage in map(_storage, made) if storage not in known]
            if made and not new and not function._schema.is_mutable:
                return result  # a view
            name = function.overloadpacket.__name__
            indices = _tensors(args[1]) if name.strip("_") in ("index", "index_put") else []
            waits = name in _WAITING or any(index.dtype == torch.bool for index in indices)
            self._card.operate([] if "empty" in name else given + made, waits)
            for storage in new:
                self._card.allocate(storage)
            return result


class _Transfers(TorchFunctionMode):
    """Answers for the card wherever a device is read or named, before torch looks for one."""

    def __init__(self, card):
        super().__init__()
        self._card = card

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, tensor_type = kwargs or {}, torch.Tensor
        if function == tensor_type.device.__get__ and not _is_hosts(args[0]):
            return _CARD
        if function in (tensor_type.cpu, tensor_type.tolist, tensor_type.numpy):
            return function(self._move(args[0], "cpu"), *args[1:], **kwargs)
        if function is tensor_type.to:
            makes_copy = kwargs.pop("copy", False)
            device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args[1:], **kwargs)
            moved = self._move(args[0], device.type, non_blocking) if device else args[0]
            layout = layout or torch.preserve_format
            return moved.to(dtype or moved.dtype, copy=makes_copy, memory_format=layout)
        if str(kwargs.get("device")).startswith("cuda"):
            kwargs = kwargs | {"device": "cpu"}
            if function in (torch.tensor, torch.as_tensor, torch.asarray):
                if torch.is_tensor(args[0]):
                    return function(self._move(args[0], "cuda"), *args[1:], **kwargs)
                with _disable_current_modes():
                    on_host = function(*args, **kwargs)
                return self._card.upload(on_host, blocks=True)
        return function(*args, **kwargs)

    def _move(self, tensor, place, non_blocking=False):
        if _is_hosts(tensor) == (place == "cpu"):
            return tensor
        if place == "cpu":
            return self._card.download(tensor)
        return self._card.upload(tensor, blocks=not non_blocking)


def _tensors(*nested):
    return [leaf for leaf in tree_leaves(nested) if torch.is_tensor(leaf)]


def _storage(tensor):
    return tensor.untyped_storage()


def _is_hosts(tensor):
    return hasattr(_storage(tensor), "is_hosts")


def _mark_as_hosts(tensor):
    _storage(tensor).is_hosts = True
    return tensor


def _uncounted_copy(tensor):
    with _disable_current_modes():
        return tensor.clone()
