"""The model file: safetensors, with a JSON description and a checksum in its metadata."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict
from itertools import pairwise
from typing import Any, get_args

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy
import torch

from ..errors import InputError
from ..io.writing import replacing
from ._cells import Kind
from ._features import Feature, flag_counts
from ._fitted import Fitted
from ._inputs import MAX_LEVELS
from ._intervals import restored, stored
from ._network import Architecture, Ensemble
from ._scaler import Scaler

FORMAT = 2
MAX_BYTES = 2**30
_KEY = "retreval.ordinal"
_LABEL_TYPES = (bool, int, float, str)
_SCALER_ARRAYS = ("mean", "deviation", "quantiles")
_LARGEST = {"width": 4096, "depth": 32, "members": 64}
_MOST_RAMPS = 64
# What safetensors, json, numpy and torch raise on content that they did not expect.
_DAMAGE = (
    safetensors.SafetensorError,
    AttributeError,
    KeyError,
    RuntimeError,
    TypeError,
    ValueError,
)


def write_model(path: str | os.PathLike[str], fitted: Fitted) -> None:
    levels = list(map(stored, fitted.levels))
    if fitted.levels.dtype.kind in "mM" or not all(
        isinstance(v, (*_LABEL_TYPES, dict)) for v in levels
    ):
        raise InputError(
            "A model file holds levels that are intervals, numbers or text, not "
            f"{fitted.levels[0]!r}. Convert the labels, and fit again."
        )
    arrays = {f"scaler.{name}": getattr(fitted.scaler, name) for name in _SCALER_ARRAYS}
    arrays["flags.shares"] = np.concatenate([np.empty(0), *fitted.scaler.flag_shares])
    for name, tensor in fitted.network.state_dict().items():
        arrays[f"network.{name}"] = tensor.cpu().numpy()
    description = {
        "format": FORMAT,
        "method": fitted.network.method,
        "recipe": fitted.recipe,
        "architecture": asdict(fitted.network.architecture),
        "ramps": fitted.scaler.ramps,
        "levels": levels,
        "columns": fitted.columns,
        "features": [asdict(feature) for feature in fitted.readings],
        "target": fitted.target,
    }
    description["sha256"] = _checksum(description, arrays)
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {name: values.copy(order="C") for name, values in arrays.items()}
    content = safetensors.numpy.save(arrays, {_KEY: json.dumps(description)})
    if len(content) > MAX_BYTES:
        raise InputError(
            f"The model is over the limit of {MAX_BYTES >> 20} MiB. Use fewer features."
        )
    with replacing(path) as draft:
        draft.write_bytes(content)


def read_model(path: str | os.PathLike[str]) -> Fitted:
    """The model, on the CPU."""
    if not os.path.isfile(path):
        raise InputError(f"Cannot read {path}: there is no such file.")
    if os.path.getsize(path) > MAX_BYTES:
        raise InputError(
            f"{path} is over the limit for a model, {MAX_BYTES >> 20} MiB. Check the name."
        )
    try:
        with safetensors.safe_open(os.fspath(path), framework="numpy") as file:
            description = _description(path, file.metadata() or {})
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if description.pop("sha256") != _checksum(description, arrays):
            raise ValueError("its checksum does not match")
        return _assemble(description, arrays)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not a retreval ordinal model ({str(error)[:200]}). "
            "Check the name, copy the file again, or train again."
        ) from error


def _description(path: str | os.PathLike[str], metadata: dict[str, str]) -> dict[str, Any]:
    if _KEY not in metadata:
        raise InputError(
            f"{path} is a safetensors file, but not a retreval ordinal model. "
            "Name a file written by `retreval ordinal train` or OrdinalRegressor.save."
        )
    description = json.loads(metadata[_KEY])
    if description["format"] > FORMAT:
        raise InputError(
            f"{path} has model format {description['format']}, which is newer than this "
            f"version's {FORMAT}. Upgrade retreval."
        )
    _expect(description["format"] in (1, FORMAT), "format")
    return description


def _checksum(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, values in sorted(arrays.items()):
        digest.update(f"{name}{values.dtype.name}{values.shape}".encode() + values.tobytes())
    return digest.hexdigest()


def _assemble(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fitted:
    _expect(all(np.isfinite(values).all() for values in arrays.values()), "numbers")
    ramps = description["ramps"]
    _expect(isinstance(ramps, int) and 0 <= ramps <= _MOST_RAMPS, "ramps")
    if description["format"] == 1:  # which read only numbers, none of them missing
        features, shares = [Feature()] * len(arrays["scaler.mean"]), np.empty(0)
    else:
        features, shares = list(map(_feature, description["features"])), arrays["flags.shares"]
    ends = np.cumsum([0, *flag_counts(features)])
    _expect(shares.shape == (ends[-1],), "flags")
    flag_shares = [shares[start:stop] for start, stop in pairwise(ends)]
    scaler = Scaler(**_under("scaler.", arrays), ramps=ramps, flag_shares=flag_shares)
    shape = (sum(feature.is_numeric for feature in features),)
    _expect(scaler.mean.shape == scaler.deviation.shape == shape and scaler.n_inputs > 0, "scaler")
    _expect(scaler.quantiles.shape[1:] == shape and len(scaler.quantiles) != 1, "quantiles")

    levels, columns, target = (description[key] for key in ("levels", "columns", "target"))
    levels = list(map(restored, levels)) if isinstance(levels, list) else []
    _expect(
        _is_list_of(levels, (*_LABEL_TYPES, pd.Interval)) and 2 <= len(levels) <= MAX_LEVELS,
        "levels",
    )
    _expect(
        columns is None or (_is_list_of(columns, str) and len(columns) == len(features)), "columns"
    )
    _expect(target is None or isinstance(target, str), "target")

    architecture = Architecture(**description["architecture"])
    _expect(all(1 <= getattr(architecture, key) <= most for key, most in _LARGEST.items()), "sizes")
    # On the meta device, a wrong size costs no memory, and no random numbers are drawn.
    with torch.device("meta"):
        network = Ensemble(architecture, description["method"], scaler.n_inputs, len(levels))
    state = {
        name: torch.tensor(values, device="cpu")
        for name, values in _under("network.", arrays).items()
    }
    network.load_state_dict(state, assign=True)

    has_text = any(isinstance(level, str) for level in levels)
    labels = np.array(levels, dtype=object if has_text else None)
    return Fitted(
        network.float().eval(), scaler, description["recipe"], labels, columns, target, features
    )


def _feature(described: dict[str, Any]) -> Feature:
    kind, categories, has_missing = (
        described[key] for key in ("kind", "categories", "has_missing")
    )
    _expect(kind in get_args(Kind) and isinstance(has_missing, bool), "features")
    _expect(_is_list_of(categories, str) and bool(categories) == (kind == "category"), "categories")
    _expect(not (has_missing and kind == "empty"), "features")
    return Feature(kind, tuple(categories), has_missing)


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _is_list_of(values: object, types: type | tuple[type, ...]) -> bool:
    """Whether `values` lists distinct values of these types."""
    if not isinstance(values, list) or not all(isinstance(value, types) for value in values):
        return False
    return len(set(values)) == len(values)


def _expect(condition: bool, part: str) -> None:
    if not condition:
        raise ValueError(f"invalid {part}")
