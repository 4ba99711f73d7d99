import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy
import torch

from retreval import InputError
from retreval.ordinal import OrdinalRegressor
from retreval.ordinal.model_file import MAX_BYTES, _checksum

# Models of each format, on generated data. Every later release must open them: never rewrite them.
FIXTURES = Path(__file__).parent / "fixtures"
STORED = FIXTURES / "format1-default-niu.safetensors"


def contents(path):
    with safetensors.safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["retreval.ordinal"])
    return description, safetensors.numpy.load_file(path)


def by_the_documented_format(path, x):
    """Each row's expected level, from the file's arrays in plain numpy."""
    about, arrays = contents(path)
    inputs = [(x - arrays["scaler.mean"]) / arrays["scaler.deviation"]]
    if knots := len(arrays["scaler.quantiles"]):
        columns = zip(x.T, arrays["scaler.quantiles"].T, strict=True)
        share = np.column_stack([np.interp(*pair, np.linspace(0, 1, knots)) for pair in columns])
        inputs += [(share - 0.5) * 12**0.5]
        inputs += [np.clip(share * about["ramps"] - j, 0, 1) - 0.5 for j in range(about["ramps"])]
    hidden = np.hstack(inputs)

    def linear(name):
        return hidden @ arrays[f"network.{name}.weight"] + arrays.get(f"network.{name}.bias", 0)

    for layer in range(about["architecture"]["depth"]):
        if about["architecture"]["layer"] == "silu":
            hidden = linear(f"body.{2 * layer}")
            hidden = hidden / (1 + np.exp(-hidden))
        else:
            hidden = linear(f"body.{4 * layer}")
            mean, variance, scale, shift = (
                arrays[f"network.body.{4 * layer + 3}.{part}"]
                for part in ("running_mean", "running_var", "weight", "bias")
            )
            hidden = np.maximum(hidden, 0.01 * hidden)
            hidden = (hidden - mean) / np.sqrt(variance + 1e-5) * scale + shift
    logits = linear("head.linear") + arrays.get("network.head.biases", 0)
    if about["method"] == "niu":
        logits = logits[..., 1::2] - logits[..., ::2]
    above = 1 / (1 + np.exp(-logits))
    return (above.cumprod(axis=-1) if about["method"] == "corn" else above).mean(0).sum(1)


@pytest.mark.parametrize("name", ["default-niu", "default-coral", "classic-corn"])
def test_format_1_still_opens_and_means_the_same(graded, name):
    path = FIXTURES / f"format1-{name}.safetensors"
    x, y = graded(seed=1)
    before = torch.get_rng_state()

    model = OrdinalRegressor.load(path)

    assert torch.equal(torch.get_rng_state(), before)
    assert f"{model.recipe}-{model.method}" == name
    assert model.feature_names_in_.tolist() == ["a", "b", "noise"]
    assert model.score(x, np.array(["low", "medium", "high"])[y]) > 0.9
    expected = by_the_documented_format(path, x.to_numpy())
    np.testing.assert_allclose(model.expected_level(x), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("method", "recipe", "levels"),
    [
        ("niu", "default", [10, 20, 30]),
        ("coral", "default", [2.5, 1.0, 0.5]),
        ("corn", "classic", ["faible", "élevé", 3]),
        ("niu", "classic", [False, True]),
    ],
)
def test_a_saved_model_predicts_exactly_as_before(graded, tmp_path, method, recipe, levels):
    x, y = graded()
    model = OrdinalRegressor(method, recipe, levels=levels, epochs=1, random_state=0)
    model.fit(x, [levels[number % len(levels)] for number in y]).save(tmp_path / "model")

    loaded = OrdinalRegressor.load(tmp_path / "model", device="cpu")

    assert repr(loaded.levels_.tolist()) == repr(levels)
    np.testing.assert_array_equal(loaded.predict_proba(x.iloc[:, ::-1]), model.predict_proba(x))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        OrdinalRegressor.load(STORED).save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_levels_that_the_file_cannot_hold_are_refused(tmp_path):
    model = OrdinalRegressor(epochs=1).fit([[0], [1]], pd.to_datetime(["2020", "2021"]))
    with pytest.raises(InputError, match="numbers or text"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: b"", "damaged"),
        (lambda content: content[:100], "damaged"),
        (lambda content: content[:-1], "damaged"),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "checksum"),
        (lambda content: content.replace(b"medium", b"middle"), "checksum"),
        (lambda content: (2**60).to_bytes(8, "little") + content[8:], "damaged"),
        (lambda content: b"a,b\n1,2\n3,4\n", "not a retreval ordinal model"),
        (lambda content: pickle.dumps({"weights": [1.0]}), "not a retreval ordinal model"),
        (lambda content: safetensors.numpy.save({"w": np.ones(2)}), "a safetensors file, but not"),
        (lambda content: safetensors.numpy.save({}, {"retreval.ordinal": "[" * 10**5}), "damaged"),
    ],
)
def test_damaged_and_foreign_files_are_refused(tmp_path, change, message):
    (tmp_path / "model").write_bytes(change(STORED.read_bytes()))
    with pytest.raises(InputError, match=message):
        OrdinalRegressor.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "format 3, which is newer.*Upgrade"),
        ({"format": "1"}, "damaged"),
        ({"method": "probit"}, "damaged"),
        ({"levels": ["low", "high"]}, "damaged"),
        ({"levels": ["low", "low", "high"]}, "invalid levels"),
        ({"columns": ["a"]}, "invalid columns"),
        ({"ramps": 10**9}, "invalid ramps"),
        ({"architecture": {"layer": "silu", "width": 8, "depth": 10**9, "members": 2}}, "sizes"),
        ({"architecture": {"layer": "silu", "width": 4096, "depth": 32, "members": 64}}, "damaged"),
    ],
)
def test_a_description_that_does_not_fit_is_refused_despite_its_checksum(tmp_path, change, message):
    description, arrays = contents(STORED)
    del description["sha256"]
    description |= change
    description["sha256"] = _checksum(description, arrays)
    safetensors.numpy.save_file(
        arrays, tmp_path / "model", {"retreval.ordinal": json.dumps(description)}
    )
    with pytest.raises(InputError, match=message):
        OrdinalRegressor.load(tmp_path / "model")


def test_missing_and_oversized_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        OrdinalRegressor.load(tmp_path / "model")
    with open(tmp_path / "model", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        OrdinalRegressor.load(tmp_path / "model")
