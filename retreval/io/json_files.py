"""JSON, strictly: a key that is repeated would lose its first value without a word."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from ..errors import InputError
from .pieces import read_pieces

MAX_CHARACTERS = 2**30


def read(path: str, encoding: str) -> dict[str, Any]:
    pieces, length = [], 0
    for piece in read_pieces(path, encoding, MAX_CHARACTERS):
        pieces.append(piece)
        if (length := length + len(piece)) > MAX_CHARACTERS:
            raise InputError(
                f"{path} is over the limit for JSON, {MAX_CHARACTERS >> 20} MiB. Save it as a TREC "
                "file or as Parquet."
            )

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise InputError(f"{path} lists the key {twice[:60]!r} twice in one object. Keep one.")
        return found

    try:
        content = json.loads("".join(pieces), object_pairs_hook=without_repeats)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON ({str(error)[:200]}). It may be truncated or damaged: copy "
            "or save it again."
        ) from error
    if not isinstance(content, dict):
        raise InputError(
            f"{path} holds a JSON {type(content).__name__}, but must hold a saved result, or "
            f"{{query: {{document: number}}}}."
        )
    return content
