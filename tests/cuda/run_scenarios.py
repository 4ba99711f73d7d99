"""Run scenarios in a process of their own, as a sanitizer and the stand-in for CuPy both need."""

import argparse
import json
import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(1, str(Path(__file__).resolve().parents[2]))

import emulated_cupy
import emulated_launch
import scenarios

from retreval.backends import HOST, choose_backend
from retreval.kernels import cuda
from retreval.ranking import engine


def emulated_torch():
    """Host tensors, which the emulated kernel can read, on a stream with the handle 7."""
    import torch

    from retreval.backends.torch_backend import TorchBackend

    torch.cuda.current_stream = lambda device: SimpleNamespace(cuda_stream=7)
    torch.cuda.device = lambda device: nullcontext()
    backend = TorchBackend("cpu")
    backend.device_name, backend.free_memory = "cuda:0", lambda: 2**32
    engine.choose_backend = lambda data, library, device: backend if device else HOST
    return backend


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["cupy", "torch"])
    parser.add_argument("names", nargs="*", default=scenarios.ON_ANY_CARD)
    parser.add_argument("--emulate", type=json.loads, help="the fields of emulated_launch.Card")
    parser.add_argument("--like-installed", action="store_true")
    arguments = parser.parse_args()

    card = arguments.emulate and emulated_launch.Card(**arguments.emulate)
    if card:
        emulated_cupy.install(card, arguments.like_installed)
        # Threads are dear on the CPU, and a small card has fewer than any real one.
        cuda._SUMMING_THREADS = min(cuda._SUMMING_THREADS, card.threads)
    if card and arguments.library == "torch":
        backend = emulated_torch()
    else:
        backend = choose_backend(None, arguments.library, "cuda:0")

    for name in arguments.names:
        # Imported only when needed, because imports are slow under a sanitizer.
        module = scenarios if hasattr(scenarios, name) else import_module("evaluation_scenarios")
        with backend.active():
            getattr(module, name)(scenarios.Bench(backend, card))
        print("passed", name, flush=True)


if __name__ == "__main__":
    main()
