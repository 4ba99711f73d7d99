"""The one place that chooses a library and a device, for the evaluator and the trainer."""

from __future__ import annotations

import re
from functools import cache
from importlib.util import find_spec
from typing import Any

from ..choices import BACKENDS
from ..errors import InputError, argument, check_choice, option, require
from .arrays import device_of, library_of
from .base import HOST, Backend


def choose_backend(data: Any, backend: str = "auto", device: Any = None) -> Backend:
    """The backend asked for; what is not asked for follows where `data` lives."""
    library: str = check_choice("backend", backend, BACKENDS)
    home = device_of(data)
    if device is not None:
        place = _parse_device(device)
    elif library == "numpy":
        place = "cpu"
    elif library == "cupy" and not home.startswith("cuda"):
        place = "cuda"
    elif home == "cpu" or home.startswith("cuda"):
        place = home
    elif home == "meta":
        raise InputError("The data is on torch's meta device, and so has no values.")
    else:
        place = "cpu"  # Apple's MPS, for one, has no float64

    if library == "auto":
        library = _library_for(place, library_of(data))
    if place == "cpu":
        if library == "cupy":
            raise InputError(
                option("backend", "cupy"), " cannot compute on the CPU. Use numpy or torch."
            )
        return _open(library, place)
    if library == "numpy":
        raise InputError(
            option("backend", "numpy"), f" cannot compute on {place!r}. Use torch or cupy."
        )
    return _open(library, _existing_gpu(library, place, home))


def home_backend(values: Any) -> Backend:
    """The backend that works on `values` where they are: their own on a CUDA device, else numpy."""
    return choose_backend(values) if device_of(values).startswith("cuda") else HOST


def gpu_count(library: str) -> int:
    """How many CUDA devices torch or cupy can use."""
    module = _gpu_library(library)
    if library == "torch":
        return int(module.cuda.device_count()) if module.cuda.is_available() else 0
    try:
        return int(module.cuda.runtime.getDeviceCount())
    except module.cuda.runtime.CUDARuntimeError:
        return 0


def _gpu_library(library: str) -> Any:
    return require(library, "torch" if library == "torch" else "cuda13", "Computing on a GPU")


def _parse_device(device: Any) -> str:
    match = re.fullmatch(r"(cpu)(?::0)?|cuda(?::\d+)?", str(device).lower())
    if match is None:
        raise InputError(
            argument("device"), f' is {device!r}, but must be "cpu", "cuda" or such as "cuda:1".'
        )
    return match[1] or match[0]


def _library_for(place: str, owner: str) -> str:
    if place == "cpu":
        return "torch" if owner == "torch" else "numpy"
    if owner != "numpy":
        return owner
    torch_has_gpu = find_spec("torch") is not None and gpu_count("torch") > 0
    return "cupy" if not torch_has_gpu and find_spec("cupy") is not None else "torch"


def _existing_gpu(library: str, place: str, home: str) -> str:
    count = gpu_count(library)
    if count == 0:
        raise InputError(
            f"device {place!r} is not there: {library} finds no CUDA device. Install an NVIDIA "
            'driver and the "cuda12" or "cuda13" extra, or compute on the CPU.'
        )
    if place == "cuda":
        if home.startswith("cuda"):
            return home
        cuda = _gpu_library(library).cuda
        return f"cuda:{cuda.current_device() if library == 'torch' else cuda.runtime.getDevice()}"
    index = int(place.partition(":")[2])
    if index >= count:
        raise InputError(f"device {place!r} is not there: the last one is 'cuda:{count - 1}'.")
    return f"cuda:{index}"


@cache
def _open(library: str, place: str) -> Backend:
    if library == "torch":
        require("torch", "torch", option("backend", "torch"))
        from .torch_backend import TorchBackend

        return TorchBackend(place)
    if library == "cupy":
        from .cupy_backend import CupyBackend

        return CupyBackend(place)
    return HOST
