"""Which backends, devices and kernels are here, and whether each gives the right answer."""

from __future__ import annotations

import math
import platform
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, NamedTuple

import numpy as np

from ..backends.devices import gpu_count
from ..choices import BackendName, KernelName, Side
from ..evaluation.evaluate import evaluate
from ..results.render import Table
from ..version import __version__

_SCORES = np.array([[0.9, 0.5, 0.1], [-0.0, 0.0, 0.7]], np.float32)
_GRADES = np.array([[1, 0, 1], [0, 1, 0]])
# The relevant items rank 1 and 3 in row 0; and 3 in row 1, behind its tie with the lower index.
# In the columns they rank 1, 2 and 2.
_AVERAGE_PRECISIONS: dict[Side, list[float]] = {
    "rows": [(1 / 1 + 2 / 3) / 2, 1 / 3],
    "columns": [1, 1 / 2, 1 / 2],
}

_KERNELS: tuple[KernelName, ...] = ("sort", "count")
_INSTALL_TORCH = 'pip install ".[torch]"'
_INSTALL_CUPY = 'pip install ".[cuda12]" or ".[cuda13]"'


class Check(NamedTuple):
    backend: str
    device: str
    kernel: str
    status: Literal["ok", "absent", "FAILED"]
    detail: str = ""


def check_engines() -> list[Check]:
    checks = [_self_check("numpy", "cpu", kernel) for kernel in _KERNELS]
    installs: dict[BackendName, str] = {"torch": _INSTALL_TORCH, "cupy": _INSTALL_CUPY}
    for library, install in installs.items():
        if find_spec(library) is None:
            checks.append(Check(library, "", "", "absent", f"from a clone, {install}"))
            continue
        try:
            checks += _check_library(library)
        except Exception as error:  # a broken installation is what this is here to find
            checks.append(Check(library, "", "", "FAILED", str(error)))
    return checks


def checks_table(checks: list[Check]) -> Table:
    rows = [[*check[:3], ": ".join(filter(None, check[3:]))] for check in checks]
    versions = [f"retreval {__version__}", f"Python {platform.python_version()}"]
    versions += filter(None, map(_version, ("numpy", "numba", "torch", "cupy", "matplotlib")))
    notes = [] if find_spec("matplotlib") else ['For plots, from a clone: pip install ".[plot]"']
    return Table(["backend", "device", "kernel", "check"], rows, notes, ", ".join(versions), 4)


def _check_library(library: BackendName) -> Iterator[Check]:
    if library == "torch":
        yield from (_self_check(library, "cpu", kernel) for kernel in _KERNELS)
    count = gpu_count(library)
    if count == 0:
        fix = f"no CUDA device; needs an NVIDIA driver and {_INSTALL_CUPY}"
        yield Check(library, "cuda", "", "absent", fix)
    for index in range(count):
        device = f"cuda:{index}"
        yield _self_check(library, device, "sort", _card(library, index))
        if find_spec("cupy") is None:
            yield Check(library, device, "count", "absent", f"needs CuPy; {_INSTALL_CUPY}")
        else:
            yield _self_check(library, device, "count")


def _self_check(backend: BackendName, device: str, kernel: KernelName, detail: str = "") -> Check:
    engine = (backend, device, kernel)
    try:
        result = evaluate(
            *(_SCORES, _GRADES, "mAP"),
            direction="both",
            ties="first",
            backend=backend,
            device=device,
            kernel=kernel,
        )
    except Exception as error:
        return Check(*engine, "FAILED", str(error))
    for direction, expected in _AVERAGE_PRECISIONS.items():
        found = result.per_query("mAP", direction).tolist()
        if not all(map(math.isclose, found, expected)):
            return Check(*engine, "FAILED", f"the {direction} gave {found}, not {expected}")
    return Check(*engine, "ok", detail)


def _card(library: str, index: int) -> str:
    cuda = import_module(library).cuda
    if library == "torch":
        return str(cuda.get_device_name(index))
    return str(cuda.runtime.getDeviceProperties(index)["name"].decode())


def _version(module: str) -> str | None:
    try:
        return f"{module} {import_module(module).__version__}"
    except Exception:  # absent or broken, which the table says
        return None
