"""Every backend and ranker that this machine has, and a stand-in for a GPU."""

from functools import cache
from importlib.util import find_spec
from typing import NamedTuple
from unittest import mock

import array_api_strict
import numpy as np

import retreval
from retreval.backends import HOST, Backend, choose_backend
from retreval.backends.devices import gpu_count
from retreval.ranking import engine as engine_module


class SecondDevice(Backend):
    """array-api-strict's second device, where mixing in a host array is an error."""

    name, device_name = "strict", "device1"
    xp = array_api_strict
    device = array_api_strict.Device("device1")

    def asarray(self, values):
        if not isinstance(values, type(self.full(0, 0))):
            values = np.array(HOST.asarray(values))
            values = values.astype(np.float32) if values.dtype == np.float16 else values
        return self.xp.asarray(values, device=self.device)

    def to_numpy(self, array):
        assert array.device == self.device
        return np.from_dlpack(array.to_device(self.xp.Device("CPU_DEVICE")))

    def take(self, values, positions):
        return self.xp.take(values, positions)

    def mask(self, values, kept):
        return values * self.xp.astype(kept, values.dtype)

    def operand(self, integers):
        return self.cast(integers, "float64")

    # The standard has none of the following three.
    def segment_sum(self, values, offsets):
        return self.asarray(HOST.segment_sum(self.to_numpy(values), self.to_numpy(offsets)))

    def put(self, target, positions, values):
        return self.asarray(
            HOST.put(*(self.to_numpy(of).copy() for of in (target, positions, values)))
        )

    def signed_bits(self, array):
        return self.asarray(HOST.signed_bits(self.to_numpy(array)))


SECOND_DEVICE = SecondDevice()


@cache
def torch_as_gpu():
    """torch on the host, taking every way that it takes on a GPU."""
    import torch

    from retreval.backends.torch_backend import TorchBackend

    class TorchAsGpu(TorchBackend):
        on_gpu = True

        def active(self):
            return torch.no_grad()

        def free_memory(self):
            return None

    return TorchAsGpu("cpu")


class Engine(NamedTuple):
    library: str
    device: str
    kernel: str

    def __str__(self):
        return ":".join(self)

    def put(self, array):
        """A numpy array, where this engine's users would have it."""
        if self.library in ("numpy", "strict"):
            return array
        return choose_backend(None, self.library, self.device).asarray(array)

    def _choice(self):
        chooser = (lambda *_: SECOND_DEVICE) if self.library == "strict" else choose_backend
        return mock.patch.object(engine_module, "choose_backend", chooser)

    def open(self, sample):
        with self._choice():
            return engine_module.choose_engine(sample, 0, kernel=self.kernel)

    def evaluate(self, scores, *args, **options):
        return self.call(retreval.evaluate, scores, *args, **options)

    def call(self, function, scores, *args, **options):
        if self.library != "strict":
            options = {"backend": self.library, "device": self.device, **options}
        with self._choice():
            scores = self.put(scores) if isinstance(scores, np.ndarray) else scores
            return function(scores, *args, kernel=self.kernel, **options)


def _present():
    yield Engine("strict", "device1", "sort")
    for kernel in ("sort", "count"):
        yield Engine("numpy", "cpu", kernel)
        yield Engine("torch", "cpu", kernel)
        for library in ("torch", "cupy"):
            if (
                find_spec(library)
                and gpu_count(library)
                and (kernel == "sort" or find_spec("cupy"))
            ):
                yield Engine(library, "cuda:0", kernel)


ENGINES = list(_present())


class TorchAsGpuEngine(Engine):
    def _choice(self):
        return mock.patch.object(engine_module, "choose_backend", lambda *_: torch_as_gpu())


TORCH_AS_GPU = TorchAsGpuEngine("torch", "cpu", "sort")
