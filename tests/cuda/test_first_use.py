"""What a user is told when the kernel cannot run."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from retreval.backends.base import NumpyBackend
from retreval.errors import InputError
from retreval.ranking.contract import Probes, Rows
from retreval.ranking.cuda import CudaKernels
from retreval.ranking.cuda_self_check import checked_kernels


class SecondCard(NumpyBackend):
    device_name = "cuda:1"

    def is_out_of_memory(self, error):
        return isinstance(error, MemoryError)


def cupy_that_raises(error):
    def device(index):
        assert index == 1
        raise error

    return SimpleNamespace(cuda=SimpleNamespace(Device=device))


def test_without_cupy_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)

    with pytest.raises(InputError, match=r'needs cupy.*pip install "\.\[cuda13\]".*kernel="sort"'):
        checked_kernels(SecondCard())


def test_a_failed_start_gives_its_cause_and_offers_the_sort_ranker(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy_that_raises(RuntimeError("no CUDA headers")))

    with pytest.raises(InputError, match=r'cuda:1 did not .*no CUDA headers.*kernel="sort"'):
        checked_kernels(SecondCard())


def test_a_full_card_is_not_blamed_on_the_kernel(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy_that_raises(MemoryError()))

    with pytest.raises(MemoryError):
        checked_kernels(SecondCard())


def test_a_block_beyond_the_kernels_integers_is_refused():
    length, probes = 2**30, 2**29 + 1
    block, items = np.broadcast_to(np.int8(0), (1, length)), np.broadcast_to(np.int32(0), probes)

    with pytest.raises(InputError, match='smaller memory, or kernel="sort"'):
        listed = Probes(SecondCard(), np.array([0, probes]), np.array([0]), items)
        CudaKernels(SecondCard(), None).rank(Rows(block), listed, False)
