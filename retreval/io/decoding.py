"""From a file's bytes to text, in pieces of bounded size, and from text to JSON."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Generator
from typing import Any

from ..errors import InputError, argument, some
from .files import GZIP_SIGNATURE, Reading, check_compression, option_for

MAX_TEXT_BYTES = 4 * 2**30
MAX_LINE_LENGTH = 32 * 2**20
MAX_JSON_CHARACTERS = 2**30

_PIECE_LENGTH = 2**20


def read_pieces(path: str, reading: Reading, longest_line: int = 0) -> Generator[str, None, None]:
    """Yield a file's text, gzipped or not, in runs of whole lines that end in a newline."""
    try:
        with open(path, "rb") as file:
            _check_length(path, os.fstat(file.fileno()).st_size)
            is_gzipped = file.peek(2).startswith(GZIP_SIGNATURE)
            if is_gzipped:
                _check_gzip(path, file, reading)
            source = gzip.GzipFile(fileobj=file) if is_gzipped else file
            with io.TextIOWrapper(source, reading.encoding) as text:
                length = 0
                while piece := _next_piece(path, text, longest_line or MAX_LINE_LENGTH):
                    length += len(piece)
                    _check_length(path, length)
                    check_compression(path, length, file.tell(), reading)
                    yield piece
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except LookupError as error:
        raise InputError(
            argument("encoding"), f" is {reading.encoding!r}, which is not a known encoding."
        ) from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in the encoding {reading.encoding}. Save it as UTF-8, or state "
            "its encoding, as in ",
            option_for(path, "encoding", "cp1252"),
            " or utf-16.",
        ) from error


def _check_gzip(path: str, file: io.BufferedReader, reading: Reading) -> None:
    """Unpack for as long as the compression is extreme, which is far faster than splitting."""
    unpacked = gzip.GzipFile(fileobj=file)
    while "compressed" not in reading.accept and unpacked.read(32 * _PIECE_LENGTH):
        check_compression(path, unpacked.tell(), file.tell(), reading)
        if unpacked.tell() < 100 * file.tell():
            break
    file.seek(0)


def _next_piece(path: str, text: io.TextIOBase, longest_line: int) -> str:
    piece = text.read(_PIECE_LENGTH)
    rest = text.readline(longest_line)
    if "\0" in piece or "\0" in rest:
        raise InputError(
            f"{path} holds NUL bytes, so it is binary or UTF-16. Save it as UTF-8 text, or pass ",
            option_for(path, "encoding", "utf-16"),
            ".",
        )
    if len(rest) == longest_line:
        raise InputError(
            f"{path} has a line over the limit of {longest_line:,} characters. "
            "Check that it is the right file."
        )
    parts = [piece, rest]
    if '"' in piece and (piece.count('"') + rest.count('"')) % 2:
        # A quoted cell goes on in the next line. A stray mark never closes, hence the bound.
        for _ in range(1000):
            parts.append(text.readline(longest_line))
            if parts[-1].count('"') % 2 or len(parts[-1]) > _PIECE_LENGTH:
                break
    # Files that were joined end to end may each have begun with a byte-order mark.
    piece = "".join(parts).removeprefix("\ufeff").replace("\n\ufeff", "\n")
    return piece if not piece or piece.endswith("\n") else piece + "\n"


def _check_length(path: str, length: int) -> None:
    if length > MAX_TEXT_BYTES:
        raise InputError(
            f"{path} is over the limit for text, {MAX_TEXT_BYTES >> 30} GiB. "
            "Split it, or save a matrix as .npy."
        )


def read_json(path: str, key: str | None, reading: Reading) -> tuple[Any, str | None]:
    """Return what a JSON file holds under `key`, and the rest of the key. Lines make a list."""
    pieces, length = [], 0
    for piece in read_pieces(path, reading, MAX_JSON_CHARACTERS):
        pieces.append(piece)
        length += len(piece)
        if length > MAX_JSON_CHARACTERS:
            raise InputError(
                f"{path} is over the limit for JSON, {MAX_JSON_CHARACTERS >> 20} MiB. Save it as a "
                "TREC file or as Parquet."
            )

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """A key that is repeated would lose its first value without a word."""
        if len(merged := dict(pairs)) < len(pairs):
            twice = Counter(name for name, _ in pairs).most_common(1)[0][0]
            raise InputError(f"{path} lists the key {twice[:60]!r} twice in one object. Keep one.")
        return merged

    text, decoder = "".join(pieces), json.JSONDecoder(object_pairs_hook=without_repeats)
    values, end, next_value = [], 0, re.compile(r"\S")
    try:
        while start := next_value.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON ({str(error)[:200]}). It may be truncated or damaged: copy "
            "or save it again."
        ) from error
    has_lines = len(values) != 1 or re.search(r"\.(jsonl|ndjson)(\.gz)?$", path.lower())
    return _under_key(path, values if has_lines else values[0], key)


def _under_key(path: str, content: Any, key: str | None) -> tuple[Any, str | None]:
    """Follow a key such as "default/test" as far as there are objects. Return the rest too."""
    while key and isinstance(content, dict):
        name, _, key = (key, "", "") if key in content else key.partition("/")
        if name not in content:
            raise InputError(
                f"{path} has no key {name!r}. It has {some((held[:40] for held in content), 20)}."
            )
        content = content[name]
    return content, key or None
