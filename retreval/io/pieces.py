"""Reading a text file, gzipped or not, in pieces of bounded size."""

from __future__ import annotations

import gzip
import io
import os
import zlib
from collections.abc import Generator, Iterator

from ..errors import InputError, argument, option

GZIP_SIGNATURE = b"\x1f\x8b"
MAX_TEXT_BYTES = 4 * 2**30
MAX_LINE_LENGTH = 32 * 2**20

_PIECE_LENGTH = 2**18


def read_pieces(
    path: str | os.PathLike[str], encoding: str, longest_line: int | None = None
) -> Generator[str, None, None]:
    """The text, in runs of whole lines. Every kind of line end becomes a newline."""
    try:
        with open(path, "rb") as file:
            _check_size(path, os.fstat(file.fileno()).st_size)
            source = gzip.open(file) if file.peek(2).startswith(GZIP_SIGNATURE) else file  # noqa: SIM115
            with io.TextIOWrapper(source, encoding) as text:
                yield from _pieces(path, text, longest_line or MAX_LINE_LENGTH)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except LookupError as error:
        raise InputError(
            argument("encoding"), f" is {encoding!r}, which is not a known encoding."
        ) from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in the encoding {encoding}. Save it as UTF-8, or state ",
            option("encoding"),
            ", such as cp1252 or utf-16.",
        ) from error


def _pieces(path: str | os.PathLike[str], text: io.TextIOBase, longest_line: int) -> Iterator[str]:
    length = 0
    while piece := text.read(_PIECE_LENGTH):
        # A parser would end a cell at a NUL without a word.
        if "\0" in piece or "\0" in (rest := text.readline(longest_line)):
            raise InputError(
                f"{path} holds NUL bytes, so it is binary or UTF-16. Save it as UTF-8 text, or "
                "state ",
                option("encoding"),
                ".",
            )
        if len(rest) == longest_line:
            raise InputError(
                f"{path} has a line over the limit of {longest_line:,} characters. "
                "Check that it is the right file."
            )
        length += len(piece) + len(rest)
        _check_size(path, length)
        # Files that were joined end to end may each have begun with a byte-order mark.
        yield (piece + rest).removeprefix("\ufeff").replace("\n\ufeff", "\n")


def _check_size(path: str | os.PathLike[str], size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise InputError(
            f"{path} is over the limit for text, {MAX_TEXT_BYTES >> 30} GiB. "
            "Split it, or save a matrix as .npy."
        )
