"""A stand-in for CuPy on numpy, as strict as the real one about what is on the host.

`install` replaces the `cupy` module, so it belongs in a process of its own.
"""

import inspect
import sys
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType, SimpleNamespace

import numpy as np

waits = []  # everything so far for which the host would have waited for the device

_WAITING = {"item", "tolist", "nonzero", "flatnonzero", "argwhere", "unique"}
_HOST_RESULT = {"item", "tolist"}
_TAKING_HOST_DATA = {"asarray", "array"}


class Device:
    attributes = None
    mem_info = (2**32, 2**33)

    def __init__(self, device=None):
        self.id = int(getattr(device, "id", device) or 0)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    device = Device(0)

    def __init__(self, host):
        self.host = host

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    def get(self):
        return self._read("get").copy()

    def __array__(self, *args, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, **keywords):
        return _on_device(getattr(ufunc, method), ufunc.__name__)(*args, **keywords)

    def __array_function__(self, function, types, args, keywords):
        return getattr(sys.modules["cupy"], function.__name__)(*args, **keywords)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(self.host, name)
        return _on_device(value, name) if callable(value) else _wrap(value)

    def __getitem__(self, index):
        if isinstance(index, ndarray) and index.dtype == bool:
            waits.append("mask")
        return _wrap(self.host[_unwrap(index, host_allowed=True)])

    def __setitem__(self, index, values):
        self.host[_unwrap(index, host_allowed=True)] = _unwrap(values)

    def __len__(self):
        return len(self.host)

    def __bool__(self):
        return bool(self._read("bool"))

    def __int__(self):
        return int(self._read("int"))

    def __float__(self):
        return float(self._read("float"))

    def _read(self, how):
        waits.append(how)
        return self.host


def _wrap(value):
    if isinstance(value, tuple | list):
        return tuple(map(_wrap, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _unwrap(value, host_allowed=False):
    if isinstance(value, tuple | list):
        return type(value)(_unwrap(part, host_allowed) for part in value)
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError("A numpy array was passed to CuPy.")
    return value.host if isinstance(value, ndarray) else value


def _on_device(function, name, real=None):
    def call(*args, **keywords):
        if isinstance(real, FunctionType):
            inspect.signature(real).bind(*args, **keywords)
        if name in _WAITING:
            waits.append(name)
        host_allowed = name in _TAKING_HOST_DATA
        keywords = {key: _unwrap(value) for key, value in keywords.items()}
        with np.errstate(all="ignore"):
            result = function(*_unwrap(args, host_allowed), **keywords)
        if name == "empty":
            result.reshape(-1).view(np.uint8).fill(0xA5)
        if name == "count_nonzero":
            result = np.asarray(result)
        return result if name in _HOST_RESULT else _wrap(result)

    return call


def install(card, like_installed=False):
    """With `like_installed`, only the names and arguments of the installed CuPy are accepted."""
    real = __import__("cupy") if like_installed else np
    for name in [name for name in sys.modules if name.partition(".")[0] == "cupy"]:
        del sys.modules[name]

    def module(name, **members):
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(members, __path__=[], __spec__=ModuleSpec(name, None))
        with suppress(ValueError):
            parent, child = name.rsplit(".", 1)
            setattr(sys.modules[parent], child, sys.modules[name])
        return sys.modules[name]

    def mirror(ours, theirs):
        members = {name: getattr(ours, name) for name in ours.__all__ if name[0] != "_"}
        return {
            name: _on_device(value, name, getattr(theirs, name) if like_installed else None)
            if callable(value) and not isinstance(value, type)
            else value
            for name, value in members.items()
            if hasattr(theirs, name) and not isinstance(value, ModuleType)
        }

    @contextmanager
    def from_external(stream):
        before, (version, card.stream) = card.stream, stream.__cuda_stream__()
        assert version == 0
        yield
        card.stream = before

    def raw_module(*, code, options, name_expressions):
        return SimpleNamespace(get_function=card.compile(code, name_expressions).__getitem__)

    def raw_kernel(code, name):
        return card.compile(code, [name])[name]

    Device.attributes = property(
        lambda _: {
            "MultiProcessorCount": card.multiprocessors,
            "MaxSharedMemoryPerBlockOptin": card.shared_bytes,
            "MaxThreadsPerBlock": card.threads,
        }
    )
    cupy = module("cupy", **mirror(np, real))
    cupy.__version__ = "emulated"
    cupy.ndarray, cupy.RawModule, cupy.RawKernel = ndarray, raw_module, cache(raw_kernel)
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_bytes=lambda: 0)
    module("cupy.linalg", **mirror(np.linalg, real.linalg))
    module("cupy.fft", **mirror(np.fft, real.fft))
    module("cupy.cuda", Device=Device, Stream=SimpleNamespace(from_external=from_external))
    module("cupy.cuda.device", Device=Device)
    module(
        "cupy.cuda.runtime",
        getDeviceCount=lambda: 1,
        getDevice=lambda: 0,
        getDeviceProperties=lambda device: {"name": card.name.encode(), "major": 9, "minor": 0},
        driverGetVersion=lambda: card.driver,
    )
    module("cupy.cuda.nvrtc", getVersion=lambda: (13, 0))
    return cupy
