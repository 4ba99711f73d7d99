import os
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from retreval import InputError
from retreval.io.load import load, load_labels

SCORES = np.array([[0.5, 0.25, 1.0], [2.0, -1.0, 0.125]])
OTHER_RELEASES = sorted(Path(__file__).with_name("pickles").glob("*.pkl"))


class Call:
    """Pickles as a call of `function`."""

    def __init__(self, function, *arguments, state=None):
        self.reduced = function, arguments, state

    def __reduce__(self):
        return self.reduced


@pytest.fixture(params=[2, 3, 4, 5])
def pickled(request, write):
    return lambda content: write(pickle.dumps(content, request.param), "a.pkl")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_arrays_and_lists_load_in_every_protocol(pickled):
    for content in [
        SCORES,
        np.asfortranarray(SCORES),
        SCORES.astype(">f4"),
        np.repeat(SCORES, 2, axis=1)[:, ::2],
        SCORES.astype(object),
        np.matrix(SCORES),
        SCORES.tolist(),
        list(SCORES),
        [list(row) for row in SCORES],
        {"epoch": np.int64(3), "name": "run", "note": None, "raw": b"", "sim": SCORES},
    ]:
        np.testing.assert_array_equal(load(pickled(content)), SCORES)


def test_permuted_axes_keep_their_order(pickled):
    cube = np.arange(24).reshape(2, 3, 4).transpose(1, 2, 0)

    np.testing.assert_array_equal(load(pickled(cube)), cube)


def test_text_loads_as_str_objects(pickled):
    names = ["cat", "çà", ""]
    for content in [
        names,
        tuple(names),
        np.array(names),
        list(np.array(names)),
        np.array(names, object),
        np.array(names, "T"),
        np.char.encode(names, "utf-8"),
        pd.Index(names),
        pd.Series(names),
        pd.Series(names, dtype="string"),
        pd.Categorical(names),
        pd.DataFrame({"label": names}),
    ]:
        labels = load_labels(pickled(content)).values
        assert labels.dtype == object and labels.tolist() == names


def test_a_data_frame_brings_its_ids_whatever_its_column_types(pickled):
    columns = {"a": [0.5, 2.0], "b": [1, 2], "c": [3.0, 4.0], "d": pd.array([5, 6], "Int64")}
    path = pickled(pd.DataFrame(columns, ["007", "NA"]))

    loaded = load(path)

    assert loaded.values.tolist() == [[0.5, 1, 3, 5], [2, 2, 4, 6]]
    assert loaded.row_ids.tolist() == ["007", "NA"]
    assert loaded.column_ids.tolist() == ["a", "b", "c", "d"]
    assert load(f"{path}:c").values.tolist() == [3, 4]


@pytest.mark.parametrize("path", OTHER_RELEASES, ids=lambda path: path.stem)
def test_pickles_of_other_releases_load(path):
    for key in ("array", "fortran", "frame", "numbered"):
        np.testing.assert_array_equal(load(f"{path}:{key}"), SCORES)
    for key in ("series", "categories", "index"):
        assert load(f"{path}:{key}").values.tolist() == ["cat", "dog"]
    assert load(f"{path}:frame").column_ids.tolist() == ["a", "b", "ç"]
    assert load(f"{path}:series").row_ids.tolist() == ["q1", "q2"]
    assert load(f"{path}:numbered").row_ids.tolist() == ["7", "3"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([[1, 2], [3]], "different lengths"),
        (["cat", None], "cell 1 is missing"),
        (pd.Series(["cat", None], dtype=object), "cell 1 is"),
        (pd.Series(["cat", None], dtype="category"), "missing"),
        (pd.Series([1, None], dtype="Int64"), "missing"),
        ({"epoch": 3}, "no array"),
        (0.5, "not an array"),
        (np.ma.masked_array(SCORES), "allow-list"),
    ],
)
def test_what_is_no_whole_array_is_refused(write, content, cause):
    with pytest.raises(InputError, match=cause):
        load(write(pickle.dumps(content), "a.pkl"))


def save_zip(path, content):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("test.pkl", pickle.dumps(content))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.pkl", lambda path, call: path.write_bytes(pickle.dumps({"sim": SCORES, "x": call}))),
        ("a.npy", lambda path, call: np.save(path, np.array([call], object))),
        ("a.npz", lambda path, call: np.savez(path, np.array([call], object))),
        ("a.pt", lambda path, call: torch.save(call, path)),
        ("a.pth", lambda path, call: torch.save(call, path, _use_new_zipfile_serialization=False)),
        ("a.zip", save_zip),
    ],
)
def test_other_callables_are_refused_by_name_and_never_run(tmp_path, name, save):
    marker = tmp_path / "marker"
    save(tmp_path / name, Call(os.mkdir, str(marker)))

    with pytest.raises(InputError, match=r"\.mkdir, which is not on the allow-list"):
        load(tmp_path / name)
    assert not marker.exists()


@pytest.mark.parametrize("function", [np.load, np.fromfile, pd.read_pickle, getattr])
def test_the_rest_of_numpy_and_pandas_is_not_allowed(write, function):
    with pytest.raises(InputError, match=function.__name__):
        load(write(pickle.dumps(Call(function, "other.npy")), "a.pkl"))


def test_an_allowed_name_is_never_called(tmp_path, write):
    marker = tmp_path / "marker"

    with pytest.raises(InputError, match="memmap"):
        load(write(pickle.dumps(Call(np.memmap, str(marker), "u1", "w+", 0, (1,))), "a.pkl"))
    assert not marker.exists()


@pytest.mark.parametrize(
    "content",
    [
        Call(np.ndarray, (1,), np.dtype(object), b"\1" * 8),
        Call(np.ndarray, (0,), state=(1, (1,), np.dtype(object), False, b"\1" * 8)),
        Call(np.ndarray, (0,), state=(1, (9,), np.dtype(object), False, [1])),
        Call(np.ndarray, (0,), state=(1, (10**6, 10**6), np.dtype(float), False, b"")),
        Call(np.ndarray, (10**6, 10**6)),
        Call(bytearray, 10**12),
        [[0.0] * 10**5] * 10**5,
        pd.RangeIndex(10**12),
    ],
    ids=range(8),
)
def test_arrays_are_made_only_of_data_that_is_there(write, content):
    with pytest.raises(InputError, match=r"damaged|truncated|over the limit"):
        load(write(pickle.dumps(content), "a.pkl"))


@pytest.mark.parametrize(
    "body",
    [
        pickle.BINBYTES8 + struct.pack("<Q", 2**40),
        pickle.BYTEARRAY8 + struct.pack("<Q", 2**40),
        pickle.NONE + pickle.LONG_BINPUT + struct.pack("<I", 2**31),
        pickle.EXT1 + b"\1",
    ],
)
def test_lengths_that_a_pickle_only_declares_are_refused(write, body):
    with pytest.raises(InputError, match="damaged"):
        load(write(b"\x80\x05" + body + pickle.STOP, "a.pkl"))


def test_a_container_that_holds_itself_is_refused(write):
    content = {}
    content["again"] = content

    with pytest.raises(InputError):
        load(write(pickle.dumps(content), "a.pkl"))
