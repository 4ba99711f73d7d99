"""The memory budget, and ranges of queries that fit it."""

from __future__ import annotations

import math
import re
from numbers import Real

from ..errors import InputError, argument

MEGABYTE = 10**6

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?")


def parse_bytes(memory: object) -> int:
    """A number of bytes, or text such as "512MB" or "1.5 GiB"."""
    size = math.nan
    if isinstance(memory, str) and (match := _SIZE.fullmatch(memory.strip().lower())):
        power = " kmgt".index(match[2] or " ")
        size = float(match[1]) * (1024 if match[3] else 1000) ** power
    elif isinstance(memory, Real) and not isinstance(memory, bool):
        size = float(memory)
    if not 1 <= size < math.inf:
        raise InputError(
            argument("memory"),
            f' is {memory!r}, but must be a positive number of bytes or such as "512MB".',
        )
    return int(size)


def cut_evenly(queries: int, cost_each: int, limit: float) -> list[tuple[int, int]]:
    """Ranges of at least one query, within `limit`."""
    step = max(1, int(limit // max(cost_each, 1)))
    return [(start, min(start + step, queries)) for start in range(0, queries, step)]
