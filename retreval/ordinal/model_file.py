"""A trained model and its file: safetensors, with a description and a checksum as metadata."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy
import torch

from ..choices import OrdinalRecipe
from ..errors import InputError
from ..io.files import replacing
from .columns import Column, Kind
from .features import Feature, Scaler, encode, flag_counts
from .labels import MAX_LEVELS
from .network import Architecture, Ensemble
from .train import block_rows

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


class Predictions(NamedTuple):
    """What a model says of each row."""

    numbers: np.ndarray  # the predicted level's position, from 0; shape (rows,)
    expected_levels: np.ndarray  # the mean position; shape (rows,)
    probabilities: np.ndarray  # lowest level first; shape (rows, levels)


@dataclass
class Fitted:
    """Everything that training produces and prediction needs."""

    network: Ensemble
    scaler: Scaler
    recipe: OrdinalRecipe
    levels: np.ndarray  # lowest first; shape (levels,)
    features: Sequence[Feature]
    columns: list[str] | None  # the features' names, if training had any
    target: str | None  # the label's name, likewise

    def predict(self, columns: Sequence[Column]) -> Predictions:
        """Return the predictions for one column a feature, each read as its feature's kind."""
        encoded = encode(columns, self.features)
        device = next(self.network.parameters()).device
        size = block_rows(self.network, self.scaler.n_inputs)
        above = np.empty((len(encoded.numbers), len(self.levels) - 1))
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            for start in range(0, len(above), size):
                rows = slice(start, start + size)
                inputs = torch.as_tensor(self.scaler.transform(encoded.take(rows)), device=device)
                above[rows] = self.network.probabilities_above(inputs).cpu().numpy()
        # Independent tasks can contradict each other. Sorting mends that, and changes neither
        # how many exceed 0.5 nor their sum, so the prediction and the expected level stand.
        above = np.sort(above, axis=1)[:, ::-1]
        return Predictions(
            numbers=(above > 0.5).sum(axis=1),
            expected_levels=above.sum(axis=1),
            probabilities=np.diff(1 - above, axis=1, prepend=0, append=1),
        )


def write_model(path: str | os.PathLike[str], fitted: Fitted) -> None:
    """Write the model to one file, whole or not at all."""
    levels = list(map(_level_to_json, fitted.levels))
    are_storable = all(isinstance(level, (*_LABEL_TYPES, dict)) for level in levels)
    if fitted.levels.dtype.kind in "mM" or not are_storable:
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
        "features": [asdict(feature) for feature in fitted.features],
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
    """Return the model in a file, on the CPU."""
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


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Return whether a file says that it is an ordinal model, of any format."""
    try:
        with safetensors.safe_open(os.fspath(path), framework="numpy") as file:
            return _KEY in (file.metadata() or {})
    except (OSError, safetensors.SafetensorError):
        return False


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
    """Return the model that a file describes. Raise ValueError if its parts do not fit."""
    _expect(all(np.isfinite(values).all() for values in arrays.values()), "numbers")
    ramps = description["ramps"]
    _expect(isinstance(ramps, int) and 0 <= ramps <= _MOST_RAMPS, "ramps")
    if description["format"] == 1:  # which read only numbers, none of them missing
        features = [Feature()] * len(arrays["scaler.mean"])
        shares = np.empty(0)
    else:
        features = list(map(_feature, description["features"]))
        shares = arrays["flags.shares"]
    ends = np.cumsum([0, *flag_counts(features)])
    _expect(shares.shape == (ends[-1],), "flags")
    flag_shares = [shares[start:stop] for start, stop in pairwise(ends)]
    scaler = Scaler(**_under("scaler.", arrays), ramps=ramps, flag_shares=flag_shares)
    shape = (sum(feature.is_numeric for feature in features),)
    _expect(scaler.mean.shape == scaler.deviation.shape == shape and scaler.n_inputs > 0, "scaler")
    _expect(scaler.quantiles.shape[1:] == shape and len(scaler.quantiles) != 1, "quantiles")

    levels = description["levels"]
    columns = description["columns"]
    target = description["target"]
    levels = list(map(_level_from_json, levels)) if isinstance(levels, list) else []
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
    return Fitted(
        network=network.float().eval(),
        scaler=scaler,
        recipe=description["recipe"],
        levels=np.array(levels, dtype=object if has_text else None),
        features=features,
        columns=columns,
        target=target,
    )


def _level_to_json(level: Any) -> Any:
    """Return a level as JSON holds it. An interval's infinite end becomes null."""
    if isinstance(level, pd.Interval) and isinstance(level.left, Real):
        left, right = (
            np.asarray(edge).item() if math.isfinite(edge) else None
            for edge in (level.left, level.right)
        )
        return {"left": left, "right": right, "closed": level.closed}
    return level.item() if isinstance(level, np.generic) else level


def _level_from_json(level: Any) -> Any:
    if not isinstance(level, dict):
        return level
    left = -math.inf if level["left"] is None else level["left"]
    right = math.inf if level["right"] is None else level["right"]
    return pd.Interval(left, right, level["closed"])


def _feature(described: dict[str, Any]) -> Feature:
    kind = described["kind"]
    categories = described["categories"]
    has_missing = described["has_missing"]
    _expect(kind in get_args(Kind) and isinstance(has_missing, bool), "features")
    _expect(_is_list_of(categories, str) and bool(categories) == (kind == "category"), "categories")
    _expect(not (has_missing and kind == "empty"), "features")
    return Feature(kind, tuple(categories), has_missing)


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _is_list_of(values: object, types: type | tuple[type, ...]) -> bool:
    """Return whether `values` lists distinct values of these types."""
    if not isinstance(values, list) or not all(isinstance(value, types) for value in values):
        return False
    return len(set(values)) == len(values)


def _expect(condition: bool, part: str) -> None:
    if not condition:
        raise ValueError(f"invalid {part}")
