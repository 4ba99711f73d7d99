"""retreval info: which backends, devices and kernels are here, and whether each one is right."""

from __future__ import annotations

import math
import platform
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, NamedTuple

import click

from ..choices import BackendName, KernelName, Side
from ..results.render import Table
from ..version import __version__

_SCORES = [[0.9, 0.5, 0.1], [-0.0, 0.0, 0.7]]
_GRADES = [[1, 0, 1], [0, 1, 0]]
# The relevant items rank 1 and 3 in row 0. In row 1, the relevant item ties for ranks 2 and 3.
# In the columns they rank 1, 2 and 2.
_AVERAGE_PRECISIONS: dict[Side, list[float]] = {
    "rows": [(1 / 1 + 2 / 3) / 2, (1 / 2 + 1 / 3) / 2],
    "columns": [1, 1 / 2, 1 / 2],
}

_KERNELS: tuple[KernelName, ...] = ("sort", "count")
_INSTALL_TORCH = 'pip install ".[torch]"'
_INSTALL_CUPY = 'pip install ".[cuda12]" or ".[cuda13]"'

_PROOF_PROGRAM = "from retreval.cli.info import prove_and_record; prove_and_record(*sys.argv[1:])"
_PROOF_SECONDS = 900  # a kernel that takes longer has hung
_PROVEN = 'proven, so kernel="auto" takes it'


class Check(NamedTuple):
    """A row of the table."""

    backend: str
    device: str
    kernel: str
    status: Literal["ok", "absent", "FAILED"]
    detail: str = ""


@click.command()
def command() -> None:
    """List and check backends, devices and kernels.

    Each one that is there scores a tiny input with a known answer. The status is 1 if one fails.

    On each GPU, the count kernel is also compared with sorting at real sizes, in a process of its
    own. If it passes, it becomes the default for that card and driver.
    """
    checks = _check_engines()
    click.echo(_table(checks).text())
    click.get_current_context().exit(int(any(check.status == "FAILED" for check in checks)))


def _check_engines() -> list[Check]:
    checks = [_check_known_answer("numpy", "cpu", kernel) for kernel in _KERNELS]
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


def _check_library(library: BackendName) -> Iterator[Check]:
    from ..backends.devices import gpu_count

    if library == "torch":
        yield from (_check_known_answer(library, "cpu", kernel) for kernel in _KERNELS)
    count = gpu_count(library)
    if count == 0:
        fix = f"no CUDA device; needs an NVIDIA driver and {_INSTALL_CUPY}"
        yield Check(library, "cuda", "", "absent", fix)
    for index in range(count):
        device = f"cuda:{index}"
        yield _check_known_answer(library, device, "sort", _card_name(library, index))
        if find_spec("cupy") is None:
            yield Check(library, device, "count", "absent", f"needs CuPy; {_INSTALL_CUPY}")
        else:
            yield _prove_in_another_process(library, device)


def _check_known_answer(
    backend: BackendName, device: str, kernel: KernelName, detail: str = ""
) -> Check:
    import numpy as np

    from ..evaluation.evaluate import evaluate

    engine = (backend, device, kernel)
    try:
        result = evaluate(
            np.array(_SCORES, np.float32),
            _GRADES,
            "mAP",
            direction="both",
            ties="average",
            backend=backend,
            device=device,
            kernel=kernel,
        )
    except Exception as error:
        return Check(*engine, "FAILED", str(error))
    for direction, expected in _AVERAGE_PRECISIONS.items():
        values = result.per_query("mAP", direction).tolist()
        if not all(map(math.isclose, values, expected)):
            return Check(*engine, "FAILED", f"the {direction} gave {values}, not {expected}")
    return Check(*engine, "ok", detail)


def _prove_in_another_process(library: BackendName, device: str) -> Check:
    """Run `prove_and_record` where a faulty kernel cannot spoil the checks that follow."""
    import subprocess  # here, since --help loads every command

    click.echo(f"Checking the count kernel with {library} on {device} ...", err=True)
    # It imports what this process would, and nothing from the working directory.
    program = f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; {_PROOF_PROGRAM}"
    engine = (library, device, "count")
    try:
        process = subprocess.run(
            [sys.executable, "-c", program, library, device],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROOF_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Check(*engine, "FAILED", f"its check did not end within {_PROOF_SECONDS} seconds")
    verdict = process.stdout.strip().rpartition("\n")[2]
    if process.returncode == 0:
        return Check(*engine, "ok", verdict)
    crash = f"its check ended with status {process.returncode}"
    return Check(*engine, "FAILED", verdict if process.returncode == 1 and verdict else crash)


def prove_and_record(library: BackendName, device: str) -> None:
    """Prove the count kernel on a card, print the verdict as a line, and exit with 1 if it fails.

    An earlier record goes first, so that a crash or a hang leaves none.
    """
    from ..backends import choose_backend
    from ..ranking.cuda_self_check import describe_setup, prove, record_path

    try:
        backend = choose_backend(None, library, device)
        record = record_path(backend)
        if record.exists():
            record.unlink()
        prove(backend)
        check = _check_known_answer(library, device, "count")
    except Exception as error:
        check = Check(library, device, "count", "FAILED", str(error) or type(error).__name__)
    if check.status == "FAILED":
        print(" ".join(check.detail.split()))
        sys.exit(1)
    try:
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(describe_setup(backend), encoding="utf-8")
    except OSError as error:
        print(f'not recorded, so kernel="auto" sorts. Set XDG_CACHE_HOME to a folder ({error})')
    else:
        print(_PROVEN)


def _table(checks: list[Check]) -> Table:
    rows = []
    for check in checks:
        outcome = f"{check.status}: {check.detail}" if check.detail else check.status
        rows.append([check.backend, check.device, check.kernel, outcome])
    versions = [f"retreval {__version__}", f"Python {platform.python_version()}"]
    versions += filter(None, map(_version, ("numpy", "numba", "torch", "cupy", "matplotlib")))
    notes = [] if find_spec("matplotlib") else ['For plots, from a clone: pip install ".[plot]"']
    header = ["backend", "device", "kernel", "check"]
    return Table(header, rows, notes, caption=", ".join(versions), labels=len(header))


def _card_name(library: str, index: int) -> str:
    cuda = import_module(library).cuda
    if library == "torch":
        return str(cuda.get_device_name(index))
    return str(cuda.runtime.getDeviceProperties(index)["name"].decode())


def _version(module: str) -> str | None:
    try:
        return f"{module} {import_module(module).__version__}"
    except Exception:  # absent or broken, which the table says
        return None
