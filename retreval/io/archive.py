"""The members of a zip archive: .npz, .pt and submissions are all zips."""

from __future__ import annotations

import struct
import zipfile
import zlib
from functools import cached_property

import numpy as np

from ..errors import InputError
from .buffers import check_size, mapped

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field


class Archive:
    def __init__(self, path: str) -> None:
        self._path = path
        with zipfile.ZipFile(path) as archive:
            self.members = {
                member.filename: member
                for member in archive.infolist()
                if not member.is_dir() and not member.filename.startswith("__MACOSX/")
            }

    def read(self, name: str) -> np.ndarray:
        """A member's bytes: a view of the file's, unless it is compressed."""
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
