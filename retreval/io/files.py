"""What readers and writers share: options, a file's format, limits, and writing a file whole."""

from __future__ import annotations

import math
import operator
import os
import re
import shutil
import signal
import stat
import struct
import threading
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ..choices import CheckName, FileKind, RepeatRule
from ..errors import Hint, InputError, MissingExtra, option, refusal

MAX_BYTES = 8 * 2**30
LEAST_MAPPED_BYTES = 256 * 10**6
# Text compresses 3 to 30 times. Far more, and at this size, is a mistake or a trap.
LEAST_SUSPECT_BYTES = 256 * 10**6
MAX_COMPRESSION = 200

BFLOAT16 = "bfloat16"
GZIP_SIGNATURE = b"\x1f\x8b"
# The pickled number with which torch's format from before 1.6 starts.
_OLD_TORCH_SIGNATURE = bytes.fromhex("8a0a6cfc9c46f9206aa85019")
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*["}]')

# A format goes by its usual suffix.
TEXT = ".csv"
_FORMATS = {
    ".npy": "a NumPy array",
    ".npz": "a NumPy archive",
    ".pt": "a torch file",
    ".safetensors": "a safetensors file",
    ".pkl": "a pickle",
    ".zip": "a zip archive",
    ".parquet": "a Parquet file",
    ".mat": "a MATLAB file",
    ".h5": "an HDF5 file",
    ".xlsx": "an Excel workbook",
    ".json": "JSON",
    TEXT: "text",
}
_OTHER_SUFFIXES = {
    ".pth": ".pt",
    ".pickle": ".pkl",
    ".hdf5": ".h5",
    ".jsonl": ".json",
    ".ndjson": ".json",
    ".tsv": TEXT,
    ".txt": TEXT,
}
_UNREAD_SUFFIXES = (".xls", ".ods")


@dataclass(frozen=True)
class Reading:
    """How the user wants one file to be read. None infers."""

    header: bool | None = None  # whether the first row holds names or ids
    index: bool | None = None  # whether the first column holds ids
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    encoding_is_shared: bool = False  # it was given for all files, so may not be meant for this
    # For "query", "item", "score", "rank" or "grade": a column's name, or its number from 1.
    columns: Mapping[str, str | int | None] = field(default_factory=dict)
    columns_are_shared: bool = False  # they were given for all files, so may not be meant for this
    repeats: RepeatRule | None = None
    accept: frozenset[CheckName] = frozenset()


class Wanted(NamedTuple):
    """What the caller knows of a file, which counts only where its content could be two things."""

    kind: FileKind | Literal["array", "labels"] | None = None
    # The other input goes by id, so a table of bare numbers would be of no use as a matrix.
    has_ids: bool = False
    is_stated: bool = False  # a file of another kind is an error


def option_for(path: str, name: str, value: str | bool | None = None) -> Hint:
    """Return what to pass for one file alone, such as `--encoding run.csv=cp1252`."""
    python, shell = option(name, value)
    if isinstance(value, bool):
        return Hint(python, f"{shell}={path}")
    return Hint(python, f"--{name} {path}={value or '…'}")


def split_key(path: str | os.PathLike[str]) -> tuple[str, str | None]:
    """Return the longest start of `path` that is a file, and the key after its colon."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is a {type(path).__name__}, but must be the name of a file.")
    whole = file = os.path.expanduser(os.fsdecode(path))
    while not os.path.exists(file):
        file, colon, _ = file.rpartition(":")
        if not colon:
            raise InputError(f"Cannot read {whole}: there is no such file. Check the path.")
    return file, whole[len(file) + 1 :] or None


@contextmanager
def blaming_the_file(file: str) -> Iterator[None]:
    """Turn whatever goes wrong while a file is read into one message that names it."""
    try:
        yield
    except MissingExtra:
        raise
    except InputError as error:
        raise InputError(f"Cannot read {file}: ", *error.parts) from error
    except MemoryError as error:
        raise InputError(f"{file} does not fit in memory. Save it as .npy.") from error
    except Exception as error:
        # Damaged bytes can make the decoders of these formats raise nearly anything.
        detail = " ".join(str(error).split())[:200]
        reason = getattr(error, "strerror", None) or (
            f"it is truncated or damaged ({detail}). Copy or save it again"
        )
        raise InputError(f"Cannot read {file}: {reason}.") from error


def format_of(path: str) -> str:
    """Return the usual suffix of the file's format, by its content. Its name must agree."""
    with blaming_the_file(path):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError("it is a folder, a pipe or a device. Name a file.")
        with open(path, "rb") as file:
            start = file.read(32)
        if not start:
            raise InputError("it is empty. Save it again.")
        suffix = Path(path).suffix.lower()
        if suffix in _UNREAD_SUFFIXES:
            raise InputError(f"{suffix} files are not read. Save it as .xlsx or .csv.")
        return _agreed_format(path, start, _OTHER_SUFFIXES.get(suffix, suffix))


def _agreed_format(path: str, start: bytes, named: str) -> str:
    actual = _format_by_content(path, start)
    is_named_json = named == ".json" or path.lower().endswith((".json.gz", ".jsonl.gz"))
    if actual == TEXT and (is_named_json or _JSON_START.match(start)):
        return ".json"
    if named == ".mat" and actual == TEXT and b"\0" in start:  # version 4 has no signature
        return named
    if named not in _FORMATS or named == actual or (named, actual) == (".mat", ".h5"):
        return actual
    if actual == TEXT:
        seen = "it is gzipped" if start.startswith(GZIP_SIGNATURE) else f"it starts {start[:16]!r}"
        raise InputError(
            f"it is not {_FORMATS[named]}: {seen}. Save it again or, if it is a table, rename it "
            f"to end in {TEXT}. A pickle must have protocol 2 or later."
        )
    raise InputError(
        f"its name says {_FORMATS[named]}, but it is {_FORMATS[actual]}. Rename it to end in "
        f"{actual}."
    )


def _format_by_content(path: str, start: bytes) -> str:
    if start.startswith(b"\x93NUMPY"):
        return ".npy"
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        names = Archive(path).members
        if any(name.endswith("/data.pkl") for name in names):
            return ".pt"
        if "xl/workbook.xml" in names:
            return ".xlsx"
        return ".npz" if names and all(name.endswith(".npy") for name in names) else ".zip"
    if start.startswith(b"PAR1") and b"\0" in start:
        return ".parquet"
    if start.startswith((b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file")):
        return ".mat"
    if start.startswith(b"\x89HDF"):
        return ".h5"
    # Before pickles: the header's length may happen to start like one.
    if start[5:9] == b"\0\0\0{":
        return ".safetensors"
    if start[:1] == b"\x80" and start[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05"):
        return ".pt" if _OLD_TORCH_SIGNATURE in start else ".pkl"
    return TEXT


def names_another_format(path: str) -> bool:
    """Return whether the suffix promises anything but lines of text."""
    suffix = Path(path).suffix.lower()
    if suffix in (".tsv", ".txt"):
        return False
    return suffix in (*_FORMATS, *_OTHER_SUFFIXES, *_UNREAD_SUFFIXES, ".gz")


def check_size(size: int, what: str) -> None:
    """Refuse to allocate more than the limit."""
    if size > MAX_BYTES:
        raise InputError(
            f"{what} declares {size:,} bytes, over the limit of {MAX_BYTES >> 30} GiB for data "
            "that is unpacked into memory. Save it as .npy, which is memory-mapped."
        )


def check_compression(what: str, size: int, compressed_size: int, reading: Reading) -> None:
    """Refuse text that is large, and far larger than its compressed bytes."""
    is_suspect = size > max(LEAST_SUSPECT_BYTES, MAX_COMPRESSION * compressed_size)
    if is_suspect and "compressed" not in reading.accept:
        raise refusal(
            "compressed",
            f"{what} unpacks to over {size // 10**6:,} MB from {compressed_size:,} bytes, over "
            f"{MAX_COMPRESSION} times as much, which real data hardly does.",
        )


def mapped(path: str) -> np.ndarray:
    """Return the file's bytes. A large file's are read when touched."""
    if os.path.getsize(path) < LEAST_MAPPED_BYTES:
        return np.fromfile(path, np.uint8)
    return np.memmap(path, np.uint8, "r")


def cell_count(shape: Sequence[int]) -> int:
    """Return how many cells a declared shape has."""
    lengths = list(map(operator.index, shape))
    if min(lengths, default=0) < 0:
        raise ValueError(f"the shape {tuple(lengths)} is negative")
    return math.prod(lengths)


def check_complete(held: int, dtype: np.dtype, shape: Sequence[int]) -> int:
    """Return an array's size in bytes, which must all be among the `held` ones."""
    if not dtype.itemsize:
        raise ValueError("its cells have no size")
    size = cell_count(shape) * dtype.itemsize
    if size > held:
        raise InputError(
            f"it is truncated: the shape {tuple(shape)} of {dtype.name} needs {size:,} bytes, but "
            f"there are {held:,}. Copy or save it again."
        )
    return size


def array_over(data: Any, dtype: Any, shape: Sequence[int], fortran: bool = False) -> np.ndarray:
    """Return an array of the bytes in `data`, a view where possible. `dtype` may be BFLOAT16."""
    if dtype is BFLOAT16:
        return widen_bfloat16(array_over(data, "<u2", shape, fortran))
    data = data if isinstance(data, np.ndarray) else np.frombuffer(data, np.uint8)
    size = check_complete(len(data), np.dtype(dtype), shape)
    array = data[:size].view(dtype).reshape(shape, order="F" if fortran else "C")
    if not array.flags.aligned:
        check_size(size, "an array")
        return np.array(array)
    return array


def widen_bfloat16(bits: np.ndarray) -> np.ndarray:
    """Return float32 values. NumPy has no bfloat16, which is a float32's upper half."""
    check_size(4 * bits.size, "a bfloat16 tensor")
    wide = np.array(bits, np.uint32)
    wide <<= 16
    return wide.view(np.float32)


class Archive:
    """The members of a zip archive, as .npz, .pt, .xlsx and submissions are."""

    def __init__(self, path: str) -> None:
        self._path = path
        with zipfile.ZipFile(path) as archive:
            self.members = {
                member.filename: member
                for member in archive.infolist()
                if not member.is_dir() and not member.filename.startswith("__MACOSX/")
            }

    def read(self, name: str) -> np.ndarray:
        """Return a member's bytes: a view of the file's, unless it is compressed."""
        member = self.members[name]
        if member.flag_bits & 1:
            raise InputError(f"{name} is encrypted. Zip it again without a password.")
        if member.compress_type == zipfile.ZIP_STORED:
            return self._stored(member)
        # zipfile unpacks the other methods without a bound on their output.
        if member.compress_type != zipfile.ZIP_DEFLATED:
            raise InputError(f"{name} is not compressed with deflate. Zip it again with that.")
        check_size(member.file_size, name)
        with zipfile.ZipFile(self._path) as archive, archive.open(member) as file:
            data = bytearray()
            while piece := file.read(2**24):
                data += piece
        return np.frombuffer(data, np.uint8)

    @cached_property
    def _whole(self) -> np.ndarray:
        return mapped(self._path)

    def _stored(self, member: zipfile.ZipInfo) -> np.ndarray:
        whole = self._whole
        lengths = _LOCAL_HEADER.unpack_from(whole.data, member.header_offset)
        start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
        data = whole[start : start + member.file_size]
        if len(data) < member.file_size:
            check_size(member.file_size, member.filename)
            raise EOFError(f"{member.filename} ends early")
        # torch can be told to write no checksums.
        if member.CRC and zlib.crc32(data.data) != member.CRC:
            raise ValueError(f"{member.filename} fails its checksum")
        return data


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, with the same suffix, which takes `path`'s place on success."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Name a file.")
    draft = target.with_name(f".{os.urandom(6).hex()}{target.suffix}")
    try:
        with _removing_on_termination(draft):
            # A private file's successor is never readable by others, even as a draft.
            draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _removing_on_termination(draft: Path) -> Iterator[None]:
    """By default, SIGTERM ends a process with no clean-up. A program's own handler stays."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return

    def end(*_: object) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, end)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
