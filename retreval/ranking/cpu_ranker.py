"""The count ranker on the CPU, for any library's scores."""

from __future__ import annotations

from ..backends import HOST, Array
from ..backends.arrays import device_of, to_numpy, type_name
from ..kernels import cpu_count
from .contract import Ranks


def rank_by_counting(
    block: Array, offsets: Array, items: Array, axis: int, lower_is_better: bool
) -> Ranks:
    if device_of(block) == "cpu" and type_name(block) != "bfloat16":
        block = to_numpy(block)  # a view; the others are copied a tile at a time
    scores = block.T if axis else block
    return Ranks(*cpu_count.rank_by_counting(scores, HOST.asarray, offsets, items, lower_is_better))
