"""Hugging Face's .safetensors files: a JSON header, then the tensors' bytes.

The library's NumPy reader has no bfloat16 and copies every tensor, so the bytes are mapped here.
"""

from __future__ import annotations

import json
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from .buffers import BFLOAT16, array_over, mapped
from .contents import Deferred

_TYPES = {
    "BOOL": "?",
    "BF16": BFLOAT16,
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
}


def read(path: str) -> dict[str, Deferred]:
    from safetensors import safe_open

    # The library checks the header's size, and that the tensors fill the file exactly.
    with safe_open(path, framework="numpy") as file:
        names = file.keys()
    data = mapped(path)
    end = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:end].tobytes())
    return {name: Deferred(partial(_tensor, data[end:], header[name])) for name in names}


def _tensor(data: np.ndarray, entry: dict[str, Any]) -> np.ndarray:
    if entry["dtype"] not in _TYPES:
        raise InputError(f"it holds {entry['dtype']} values. Save them as float32.")
    return array_over(data[slice(*entry["data_offsets"])], _TYPES[entry["dtype"]], entry["shape"])
