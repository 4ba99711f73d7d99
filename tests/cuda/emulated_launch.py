"""CuPy's RawModule and RawKernel on the CPU: g++ compiles the source that they are given."""

import ctypes
import hashlib
import os
import struct
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

HEADER = Path(__file__).with_name("emulator.h")
SHARED_BYTES_WITHOUT_ASKING = 48 * 1024
H100 = {"multiprocessors": 132, "shared_bytes": 232_448, "threads": 1024}
TAKING_TURNS = ("-O2", "-DTAKING_TURNS", "-fcf-protection=none", "-ftls-model=initial-exec")


@dataclass
class Card:
    """The emulated device, and how kernels are built for it."""

    build_folder: str
    flags: tuple = ("-O2",)
    name: str = "Emulated"
    driver: int = 13000
    multiprocessors: int = 2
    shared_bytes: int = 4096
    threads: int = 32
    edit: tuple = ()  # (text, replacement, which occurrence)
    only: str = ""  # to save time, build just the kernels that have this in their name
    stream: int = 0
    launches: list = field(default_factory=list)  # (kernel name, stream)

    def compile(self, code, names):
        if self.edit and any(self.only in name for name in names):
            text, replacement, occurrence = self.edit
            *before, after = code.split(text, occurrence + 1)
            assert len(before) == occurrence + 1, "nothing to edit"
            code = text.join(before) + replacement + after
        entries = (
            f'extern "C" int entry_{index}(Launch* launch) {{ return run({name}, *launch); }}'
            for index, name in enumerate(names)
            if self.only in name
        )
        code = "\n".join([HEADER.read_text(), code, *entries])
        digest = hashlib.sha256(repr((code, self.flags)).encode()).hexdigest()
        library = Path(self.build_folder, f"{digest}.so")
        if not library.exists():
            partial = library.with_suffix(f".{os.getpid()}")
            command = ["g++", "-std=c++17", "-shared", "-fPIC", "-pthread", "-fno-strict-aliasing"]
            done = subprocess.run(
                [*command, *self.flags, "-o", partial, "-x", "c++", "-"],
                input=code,
                text=True,
                capture_output=True,
                env={name: value for name, value in os.environ.items() if name != "LD_PRELOAD"},
            )
            if done.returncode:
                raise RuntimeError(done.stderr)
            partial.replace(library)
        loaded = ctypes.CDLL(str(library))
        return {name: Kernel(self, name, loaded, index) for index, name in enumerate(names)}


class Kernel:
    """Refuses the launches that the driver would refuse."""

    def __init__(self, card, name, library, index):
        self.card, self.name, self.library, self.index = card, name, library, index
        self.max_dynamic_shared_size_bytes = SHARED_BYTES_WITHOUT_ASKING

    def __call__(self, grid, block, args, *, shared_mem=0):
        card, (blocks,), (threads,) = self.card, grid, block
        assert 1 <= blocks < 2**31
        assert 1 <= threads <= 1024
        assert 0 <= shared_mem <= min(card.shared_bytes, self.max_dynamic_shared_size_bytes)
        words = (ctypes.c_longlong * len(args))(*map(_word, args))
        doubles = sum(isinstance(argument, float) << at for at, argument in enumerate(args))
        launch = (blocks, threads, shared_mem, len(args), ctypes.addressof(words), doubles)
        card.launches.append((self.name, card.stream))
        entry = self.library[f"entry_{self.index}"]
        assert entry((ctypes.c_longlong * 6)(*launch)), "wrong number or type of arguments"


def _word(argument):
    if hasattr(argument, "data"):
        return argument.data.ptr
    if isinstance(argument, float):
        return struct.unpack("q", struct.pack("d", argument))[0]
    assert type(argument) is int, f"CuPy would not pass {argument!r} as a long long"
    assert -(2**63) <= argument < 2**63
    return argument
