"""Which format a file has, by its content, and whether its name agrees."""

from __future__ import annotations

import os
import re
import stat
from pathlib import Path

from ..errors import InputError
from .archive import Archive
from .pieces import GZIP_SIGNATURE
from .pt import LEGACY_SIGNATURE

TEXT = ".csv"

_NAMES = {
    ".npy": "a NumPy array",
    ".npz": "a NumPy archive",
    ".pt": "a torch file",
    ".safetensors": "a safetensors file",
    ".pkl": "a pickle",
    ".zip": "a zip archive",
    ".parquet": "a Parquet file",
    ".mat": "a MATLAB file",
    ".json": "JSON",
    TEXT: "text",
}
_OTHER_SUFFIXES = {".pth": ".pt", ".pickle": ".pkl", ".tsv": TEXT, ".txt": TEXT}
_UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".h5", ".hdf5", ".jsonl")
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*["}]')


def format_of(path: str) -> str:
    """The format's usual suffix."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise InputError("it is a folder, a pipe or a device. Name a file.")
    with open(path, "rb") as file:
        start = file.read(32)
    if not start:
        raise InputError("it is empty. Save it again.")
    suffix = Path(path).suffix.lower()
    if suffix in _UNREAD_SUFFIXES:
        raise InputError(f"{suffix} files are not read. Save it as one of {', '.join(_NAMES)}.")
    found, named = _by_content(path, start), _OTHER_SUFFIXES.get(suffix, suffix)
    if found == TEXT and (path.lower().endswith((".json", ".json.gz")) or _JSON_START.match(start)):
        return ".json"
    if named == ".mat" and found == TEXT and b"\0" in start:  # version 4 has no signature
        return named
    if named not in _NAMES or named == found:
        return found
    if found == TEXT:
        seen = "it is gzipped" if start.startswith(GZIP_SIGNATURE) else f"it starts {start[:16]!r}"
        raise InputError(
            f"it is not {_NAMES[named]}: {seen}. Save it again or, if it is a table, rename it to "
            f"end in {TEXT}. A pickle must have protocol 2 or later."
        )
    raise InputError(
        f"its name says {_NAMES[named]}, but it is {_NAMES[found]}. Rename it to end in {found}."
    )


def _by_content(path: str, start: bytes) -> str:
    if start.startswith(b"\x93NUMPY"):
        return ".npy"
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        names = Archive(path).members
        if any(name.endswith("/data.pkl") for name in names):
            return ".pt"
        return ".npz" if names and all(name.endswith(".npy") for name in names) else ".zip"
    if start.startswith(b"PAR1") and b"\0" in start:
        return ".parquet"
    if start.startswith((b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file", b"\x89HDF")):
        return ".mat"
    # Before pickles: the header's length may happen to start like one.
    if start[5:9] == b"\0\0\0{":
        return ".safetensors"
    if start[:1] == b"\x80" and start[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05"):
        return ".pt" if LEGACY_SIGNATURE in start else ".pkl"
    return TEXT


def names_another_format(path: str) -> bool:
    """Whether the suffix promises anything but lines of text."""
    suffix = Path(path).suffix.lower()
    return suffix in (*_NAMES, *_UNREAD_SUFFIXES, ".pth", ".pickle", ".gz")
