"""The compiled CPU kernels on disk, and the time that has been lost for want of them.

This module does not import numba, so a process that ends up sorting never pays for that.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

_KERNELS = Path(__file__).parent
_CODE_SUFFIX = ".nbc"
_LOST_TIME_FILE = "seconds-lost"

_may_compile = ContextVar("may_compile", default=True)
# This process's own share, which still counts where nothing can be written.
_lost_seconds = 0.0
_holds_code = False  # this process has compiled or loaded a kernel


class NotCompiled(Exception):
    """A kernel was called under `without_compiling`, and is neither loaded nor cached."""


@contextmanager
def without_compiling() -> Iterator[None]:
    """Make a kernel raise `NotCompiled` in place of compiling.

    A worker thread follows this if it runs in a copy of the caller's `contextvars` context.
    """
    token = _may_compile.set(False)
    try:
        yield
    finally:
        _may_compile.reset(token)


def may_compile() -> bool:
    """Whether the caller is willing to wait for a compile."""
    return _may_compile.get()


def has_code() -> bool:
    """Whether any kernel has been compiled, by this process or an earlier one."""
    if _holds_code:
        return True
    for folder in folders():
        with suppress(OSError):
            if any(name.endswith(_CODE_SUFFIX) for name in os.listdir(folder)):
                return True
    return False


def load_code(key: str) -> bytes | None:
    """The code that was saved under this key, or None if there is none that proves to be."""
    global _holds_code
    for folder in folders():
        with suppress(OSError):
            proof, _, code = (folder / _file_name(key)).read_bytes().partition(b"\n")
            if proof == _proof(key, code):
                _holds_code = True
                return code
    return None


def save_code(key: str, code: bytes) -> None:
    """Keep the code for later processes, if there is anywhere to write."""
    global _holds_code
    _holds_code = True
    _write(_file_name(key), _proof(key, code) + b"\n" + code)


@contextmanager
def losing_time() -> Iterator[None]:
    """Add the time spent within to `lost_seconds`."""
    start = time.perf_counter()
    yield
    set_lost_seconds(lost_seconds() + time.perf_counter() - start)


def lost_seconds() -> float:
    """How long calls have sorted because a kernel was not compiled, over all processes."""
    # A tally in a read-only folder could never be reset, so it does not count.
    for folder in folders():
        if os.access(folder, os.W_OK):
            with suppress(OSError, ValueError):
                return max(_lost_seconds, float((folder / _LOST_TIME_FILE).read_bytes()))
    return _lost_seconds


def set_lost_seconds(seconds: float) -> None:
    """Replace the tally that `lost_seconds` gives."""
    global _lost_seconds
    _lost_seconds = seconds
    _write(_LOST_TIME_FILE, str(seconds).encode())


def folders() -> list[Path]:
    """Where code is looked for. It is written to the first of these that can be written.

    A folder is named for the kernels' source, so a change to any of their files renews the cache.
    """
    installation = "retreval-" + _digest(os.fsencode(_KERNELS))[:16]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        parents = [Path(chosen, installation)]
    else:
        user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        parents = [_KERNELS / "__pycache__" / "compiled", Path(user_cache, installation)]
    return [parent / _source_digest()[:16] for parent in parents]


def _write(name: str, content: bytes) -> None:
    """Write a file whole or not at all. A failure costs only the cache."""
    for folder in folders():
        draft = folder / f"{os.urandom(8).hex()}.draft"
        try:
            if not folder.is_dir():
                _start_folder(folder)
            draft.write_bytes(content)
            draft.replace(folder / name)
            return
        except OSError:
            with suppress(OSError):
                draft.unlink()


def _start_folder(folder: Path) -> None:
    """Make the folder, and drop the code of this installation's earlier sources."""
    folder.mkdir(parents=True, exist_ok=True)
    for sibling in folder.parent.iterdir():
        if sibling != folder:
            shutil.rmtree(sibling, ignore_errors=True)


def _file_name(key: str) -> str:
    return _digest(key.encode())[:32] + _CODE_SUFFIX


def _proof(key: str, code: bytes) -> bytes:
    """A checksum that fails if the code is damaged, or belongs to another key or source."""
    return _digest(f"{_source_digest()} {key}\n".encode() + code).encode()


@cache
def _source_digest() -> str:
    return _digest(b"".join(path.read_bytes() for path in sorted(_KERNELS.rglob("*.py"))))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
