"""What a run of the suite measured, and its file."""

import json
import os
import platform
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path

import threadpoolctl

import retreval

from .ours import has_gpu

ROOT = Path(__file__).parents[1]
DEFAULT_FOLDER = ROOT / "build" / "benchmarks"

_PACKAGES = [
    "numpy",
    "numba",
    "pyarrow",
    "torch",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "scikit-learn",
    "torchmetrics",
    "ranx",
    "pytrec_eval-terrier",
    "pytorch-metric-learning",
    "faiss-cpu",
    "irspack",
    "sentence-transformers",
    "sparse_dot_topn",
]


def _now():
    return datetime.now(timezone.utc).strftime("%Y%m%d-%H%M%S")


@dataclass
class Run:
    """One run's measurements. Only those of the same run are ever divided by each other."""

    machine: str
    scale: float = 1.0
    started: str = field(default_factory=_now)
    # By workload, then by contender: {"seconds": ..., "bytes": ...}. The bytes may be None.
    measured: dict = field(default_factory=dict)
    beside: dict = field(default_factory=dict)  # the same, from the other checkout
    beside_version: str | None = None

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        text = json.dumps(asdict(self), indent=1)
        (folder / f"run-{self.started}.json").write_text(text, encoding="utf-8")


def load_runs(folder):
    """The runs saved in this folder, the newest first."""
    paths = sorted(folder.glob("run-*.json"), reverse=True)
    return [Run(**json.loads(path.read_text(encoding="utf-8"))) for path in paths]


def describe_machine():
    """The hardware and the versions, as two sentences."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    card = "no GPU"
    if has_gpu("torch"):
        import torch

        card = torch.cuda.get_device_name()

    versions = [f"Python {platform.python_version()}", f"retreval {retreval.__version__}"]
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    hardware = f"{_processor()}, {cores} cores, {card}, {platform.system()}"
    return f"{hardware}. {', '.join([*versions, *_blas_kernels()])}."


def _blas_kernels():
    """The code that OpenBLAS chose. An older processor's would flatter every ratio to a product."""
    libraries = threadpoolctl.threadpool_info()
    kernels = {library["architecture"] for library in libraries if "architecture" in library}
    return [f"OpenBLAS's {kernel} kernels" for kernel in sorted(kernels)]


def _processor():
    """Its name and its widest vector instructions, where Linux tells them."""
    path = Path("/proc/cpuinfo")
    description = path.read_text() if path.exists() else ""
    name = re.search(r"model name\s*: (.*)", description)
    name = name[1] if name else platform.machine()
    for vectors in ("avx512f", "avx2"):
        if vectors in description:
            return f"{name} ({vectors})"
    return name
