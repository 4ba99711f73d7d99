"""NVIDIA's compilers accept the kernels. Neither needs a GPU."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from retreval.kernels import cuda

pytestmark = pytest.mark.slow

FILES = sorted(Path(cuda.__file__).parent.glob("*.cu"))


@pytest.fixture
def compile_as_cupy(missing_tool, monkeypatch):
    """CuPy's own call of NVRTC, with the flag that its cache adds on the way there."""
    try:
        from cupy.cuda import compiler
        from cupy_backends.cuda.libs import nvrtc

        nvrtc.getVersion()
    except (ImportError, RuntimeError, OSError):
        missing_tool("CuPy and NVRTC (the nvrtc dependency group)")
    # Its memory of this function is kept by device, and so asks the driver.
    options_for = compiler._get_arch_for_options_for_nvrtc.__wrapped__
    monkeypatch.setattr(compiler, "_get_arch_for_options_for_nvrtc", options_for)

    def compile_as_cupy(source, options, architecture, names=None):
        return compiler.compile_using_nvrtc(
            source, (*options, "-ftz=true"), architecture, name_expressions=names
        )

    return compile_as_cupy


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_nvrtc_builds_every_instance(compile_as_cupy, architecture):
    names = cuda.KERNELS

    cubin, mangled = compile_as_cupy(cuda.source(), cuda.OPTIONS, architecture, names)

    assert cubin.startswith(b"\x7fELF")
    assert len({mangled[name] for name in names}) == len(names)
    assert all(mangled[name].encode() in cubin for name in names)


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_nvrtc_builds_the_sums(compile_as_cupy, architecture):
    (source,) = (file.read_text() for file in FILES if file.stem == "segment_sum")

    cubin, _ = compile_as_cupy(source, ["--std=c++17"], architecture)

    assert b".text.segment_sum" in cubin


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_nvcc_builds_each_file_alone(missing_tool, file, tmp_path):
    if not shutil.which("nvcc"):
        missing_tool("nvcc")
    options = ["-arch=sm_90", "-Werror=all-warnings", "-Xptxas=-v"]

    done = subprocess.run(
        ["nvcc", *options, "-c", file, "-o", tmp_path / "kernels.o"], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    source = file.read_text()
    instances = source.count("__global__") * (
        len(cuda.RANKERS) if file.stem == "rank_probes" else 1
    )
    assert re.findall(r"(\d+) bytes stack frame", done.stderr) == ["0"] * instances
