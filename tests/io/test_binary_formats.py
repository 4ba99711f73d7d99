import io
import json
import pickle
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from scipy import sparse

from retreval import InputError
from retreval.io import files
from retreval.io.load import load

SCORES = np.array([[0.5, 0.25, 1.0], [2.0, -1.0, 0.125]])


def tensors(arrays):
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def save_legacy(content, path):
    torch.save(content, path, _use_new_zipfile_serialization=False)


SAVERS = {
    "plain.npz": lambda path, arrays: np.savez(path, **arrays),
    "compressed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "tensors.pt": lambda path, arrays: torch.save(tensors(arrays), path),
    "arrays.pt": lambda path, arrays: torch.save(arrays, path),
    "legacy.pth": lambda path, arrays: save_legacy(tensors(arrays), path),
    "a.safetensors": lambda path, arrays: safetensors.numpy.save_file(arrays, path),
    "a.pkl": lambda path, arrays: path.write_bytes(pickle.dumps(arrays)),
    "dict.npy": lambda path, arrays: np.save(path, arrays),
}


@pytest.fixture(params=SAVERS)
def save(request, tmp_path):
    def save(**arrays):
        SAVERS[request.param](tmp_path / request.param, arrays)
        return tmp_path / request.param

    return save


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "f2", "f4", "f8"])
def test_a_lone_array_needs_no_key_and_keeps_its_type(save, dtype):
    array = np.array([[0, 1, 2], [3, 0, 100]], dtype)

    loaded = load(save(sim=array))

    np.testing.assert_array_equal(loaded.values, array, strict=True)
    assert loaded.row_ids is None and loaded.column_ids is None


def test_a_key_picks_one_array_and_messages_list_the_keys(save):
    path = save(sim=SCORES, rel=SCORES + 1)

    np.testing.assert_array_equal(load(f"{path}:rel"), SCORES + 1)
    np.testing.assert_array_equal(load(Path(f"{path}:sim")), SCORES)
    for name in (path, f"{path}:other"):
        with pytest.raises(InputError, match=r"'sim', 'rel'|'rel', 'sim'"):
            load(name)


def test_every_truncation_is_an_input_error(save):
    path = save(sim=SCORES)
    whole = path.read_bytes()

    for length in {*range(20), *range(0, len(whole), 13), len(whole) - 1}:
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            load(path)


@pytest.mark.filterwarnings("ignore")
def test_damage_never_gives_another_kind_of_error(save):
    path = save(sim=SCORES)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    refused = 0

    for _ in range(150):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.integers(256)
        path.write_bytes(damaged)
        try:
            load(path)
        except InputError:
            refused += 1

    assert refused > 10


def test_a_mislabelled_file_says_what_it_is(save):
    path = save(sim=SCORES)
    right = path.suffix.replace(".pth", ".pt")

    for suffix in {".npy", ".npz", ".pt", ".safetensors", ".pkl", ".zip", ".csv"} - {right}:
        path = path.rename(path.with_suffix(suffix))
        with pytest.raises(InputError, match=f"Rename it to end in {right}"):
            load(path)


@pytest.mark.parametrize("suffix", [str.upper, lambda _: ".bin", lambda _: ""])
def test_capital_and_unknown_suffixes_load(save, suffix):
    path = save(sim=SCORES)

    np.testing.assert_array_equal(load(path.rename(path.with_suffix(suffix(path.suffix)))), SCORES)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".pt", ".safetensors", ".pkl", ".zip"])
def test_text_under_a_binary_name_is_refused(write, suffix):
    with pytest.raises(InputError, match="<html>"):
        load(write("<html>404</html>", "scores" + suffix))


def test_what_is_not_a_readable_file_is_named(tmp_path, write):
    for path, cause in [
        (tmp_path / "absent.npz:sim", "no such file"),
        (tmp_path, "folder"),
        (write("", "scores.npy"), "empty"),
        (write("PK", "scores.xls"), "not read"),
        (SCORES, "name of a file"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(path)


def test_colons_in_names_and_keys(tmp_path):
    np.save(tmp_path / "run 12:30.npy", SCORES)
    np.savez(tmp_path / "run 12:30.npz", **{"epoch:3": SCORES, "a/b": -SCORES})

    np.testing.assert_array_equal(load(tmp_path / "run 12:30.npy"), SCORES)
    np.testing.assert_array_equal(load(f"{tmp_path}/run 12:30.npz:epoch:3"), SCORES)
    np.testing.assert_array_equal(load(f"{tmp_path}/run 12:30.npz:a/b"), -SCORES)
    with pytest.raises(InputError, match="Leave out the key"):
        load(f"{tmp_path}/run 12:30.npy:sim")


@pytest.mark.parametrize("array", [SCORES, np.asfortranarray(SCORES), SCORES.astype(">f4")])
def test_a_large_npy_is_memory_mapped_and_layouts_survive(tmp_path, array, monkeypatch):
    monkeypatch.setattr(files, "LEAST_MAPPED_BYTES", 0)
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "a.npz", array)

    assert isinstance(load(tmp_path / "a.npy").values, np.memmap)
    for name in ("a.npy", "a.npz"):
        np.testing.assert_array_equal(load(tmp_path / name), SCORES)
        assert load(tmp_path / name).values.flags.aligned


def test_binary_files_load_without_pandas_torch_or_scipy(tmp_path):
    np.save(tmp_path / "a.npy", SCORES)
    torch.save(torch.tensor(SCORES), tmp_path / "a.pt")
    code = (
        "import sys; from retreval import load; [load(path) for path in sys.argv[1:]]; "
        "print(sorted({'pandas', 'torch', 'scipy'} & set(sys.modules)))"
    )

    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "a.npy", tmp_path / "a.pt"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )

    assert done.stdout == "[]\n"


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.zeros((0, 3)), "empty"), (np.ones((2, 2), complex), "complex"), (None, "not an array")],
)
def test_arrays_without_real_numbers_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)

    with pytest.raises(InputError, match=cause):
        load(tmp_path / "a.npy")


def test_every_bfloat16_keeps_its_value(tmp_path):
    tensor = torch.arange(-(2**15), 2**15).to(torch.int16).view(torch.bfloat16).reshape(256, 256)
    torch.save(tensor, tmp_path / "a.pt")
    safetensors.torch.save_file({"sim": tensor}, tmp_path / "a.safetensors")

    for name in ("a.pt", "a.safetensors"):
        np.testing.assert_array_equal(load(tmp_path / name), tensor.float().numpy())


@pytest.mark.parametrize("saver", [torch.save, save_legacy])
@pytest.mark.parametrize(
    "view",
    [
        lambda t: t.T,
        lambda t: t[1:, ::2],
        lambda t: t[2].expand(5, 4),
        lambda t: t.bfloat16()[1:].T,
        lambda t: t.requires_grad_(),
        torch.nn.Parameter,
        lambda t: torch.complex(t, t).conj().imag.resolve_neg(),
    ],
)
def test_tensor_views_load_as_torch_sees_them(tmp_path, saver, view):
    tensor = view(torch.arange(12.0).reshape(3, 4))
    saver(tensor, tmp_path / "a.pt")

    assert load(tmp_path / "a.pt").values.tolist() == tensor.tolist()


def test_unsigned_tensors_and_files_without_checksums_load(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(torch.tensor([[1, 65535]], dtype=torch.uint16), tmp_path / "a.pt")
    finally:
        torch.serialization.set_crc32_options(True)

    assert load(tmp_path / "a.pt").values.tolist() == [[1, 65535]]


@pytest.mark.parametrize("saver", [torch.save, save_legacy])
def test_a_tensor_marked_as_saved_on_a_gpu_loads(tmp_path, monkeypatch, saver):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
    saver(torch.tensor(SCORES), tmp_path / "a.pt")

    assert b"cuda:3" in (tmp_path / "a.pt").read_bytes()
    np.testing.assert_array_equal(load(tmp_path / "a.pt"), SCORES)


def test_keys_reach_into_a_checkpoint(tmp_path):
    path = tmp_path / "a.pt"
    pair = (torch.tensor(SCORES), torch.tensor([4, 5]))
    torch.save({"epoch": 3, "val": pair, "model": torch.nn.Linear(3, 2).state_dict()}, path)

    np.testing.assert_array_equal(load(f"{path}:val/0"), SCORES)
    assert load(f"{path}:val/1").values.tolist() == [4, 5]
    assert load(f"{path}:model/weight").values.shape == (2, 3)
    with pytest.raises(InputError, match=r"a\.pt:model/weight"):
        load(f"{path}:model")


def test_a_tensor_cannot_reach_past_its_storage(tmp_path):
    torch.save(torch.zeros(4, 4), tmp_path / "a.pt")
    with zipfile.ZipFile(tmp_path / "a.pt") as old, zipfile.ZipFile(tmp_path / "b.pt", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name)[: 60 if name.endswith("data/0") else None])

    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "b.pt")


@pytest.mark.parametrize("name", ["plain.npz", "tensors.pt"])
def test_a_changed_score_fails_the_checksum(tmp_path, name):
    path = tmp_path / name
    SAVERS[name](path, {"sim": SCORES})
    path.write_bytes(path.read_bytes().replace(SCORES.tobytes(), (SCORES + 1).tobytes()))

    with pytest.raises(InputError, match="checksum"):
        load(path)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr"])
def test_scipy_sparse_files_stay_sparse(tmp_path, layout):
    grades = np.array([[0, 2, 0], [1, 0, 0]])
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_matrix(grades).asformat(layout))

    np.testing.assert_array_equal(load(tmp_path / "a.npz").values.toarray(), grades)


def test_sparse_indices_outside_the_shape_are_refused(tmp_path):
    parts = {"format": "csr", "shape": (1, 2), "data": [1], "indices": [9], "indptr": [0, 1]}
    np.savez(tmp_path / "a.npz", **parts)

    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "a.npz")


def test_headers_that_declare_terabytes_are_refused(tmp_path, write):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sim.npy", header.getvalue())
    entry = {"dtype": "F64", "shape": [10**6, 10**6], "data_offsets": [0, 8 * 10**12]}
    listing = json.dumps({"sim": entry}).encode()
    torch.save(torch.zeros(1).expand(10**6, 10**6), tmp_path / "a.pt")

    for path, cause in [
        (write(header.getvalue(), "a.npy"), "8,000,000,000,000 bytes"),
        (tmp_path / "a.npz", "8,000,000,000,000 bytes"),
        (write(struct.pack("<Q", len(listing)) + listing, "a.safetensors"), "truncated"),
        (tmp_path / "a.pt", "limit of 8 GiB"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(path)


def test_a_member_over_the_limit_is_refused_unopened(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", large=np.zeros(1000), small=SCORES)
    monkeypatch.setattr(files, "MAX_BYTES", 4000)

    np.testing.assert_array_equal(load(tmp_path / "a.npz:small"), SCORES)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    with pytest.raises(InputError, match="over the limit"):
        load(tmp_path / "a.npz:large")
