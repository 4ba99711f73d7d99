"""One run, qrels, matrix and labels, in every format and as people save them."""

import gzip
import json

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from retreval import InputError, evaluate, load
from retreval.io.formats import read_table
from retreval.io.load import load_labels

RUN = [["q1", "d1", 0.9], ["q1", "d2", 0.5], ["q1", "007", 0.25], ["q2", "d2", 1.5], ["q2", "é", 1]]
QRELS = [["q1", "007", 2], ["q1", "d1", 0], ["q2", "é", 1], ["q2", "d9", 1]]
MATRIX = [["q1", 0.5, 1.5], ["q2", -2.25, 0.125], ["q3", 3.5, 1e-05]]
LABELS = [["a.jpg", "cat"], ["b.jpg", "dog"], ["c.jpg", "cat"]]


def check_run(path):
    expected = {"q1": {"d1": 0.9, "d2": 0.5, "007": 0.25}, "q2": {"d2": 1.5, "é": 1}}
    assert load(path).to_dict() == expected


def check_qrels(path):
    run = {"q1": ["d1", "d2", "007"], "q2": ["d2", "é"]}
    result = evaluate(run, load(path), ["mAP", "DCG"])

    assert result.row_ids.tolist() == ["q1", "q2"]
    assert result.per_query("mAP").tolist() == pytest.approx([1 / 3, 1 / 2 / 2])
    assert result.per_query("DCG").tolist() == pytest.approx([2 / np.log2(4), 1 / np.log2(3)])


def check_matrix(path):
    loaded = load(path)

    assert loaded.values.tolist() == [row[1:] for row in MATRIX]
    assert (list(loaded.row_ids), list(loaded.column_ids)) == (["q1", "q2", "q3"], ["1a", "2b"])


def check_labels(path):
    loaded = load_labels(path)

    assert [*map(list, zip(loaded.row_ids, loaded.values, strict=True))] == LABELS


# For each: the header, the rows, and the check.
TABLES = {
    "run": (["query_id", "doc_id", "score"], RUN, check_run),
    "TREC run": (None, [[q, "Q0", d, 1, score, "tag"] for q, d, score in RUN], check_run),
    "bare run": (None, RUN, check_run),
    "qrels": (["qid", "docno", "relevance"], QRELS, check_qrels),
    "TREC qrels": (None, [[query, 0, item, grade] for query, item, grade in QRELS], check_qrels),
    "bare qrels": (None, QRELS, check_qrels),
    "matrix": (["id", "1a", "2b"], MATRIX, check_matrix),
    "labels": (["id", "label"], LABELS, check_labels),
}
HEADED = [name for name, (header, *_) in TABLES.items() if header]

habits = st.fixed_dictionaries(
    {
        "separator": st.sampled_from([",", ";", "\t", "|", " ", "   ", " , "]),
        "title": st.sampled_from(["", "Results", "Results of the second round, by hand"]),
        "comment": st.sampled_from([None, 0, 2]),
        "quotes": st.booleans(),
        "empty_row": st.sampled_from([None, "blank", "separators"]),
        "case": st.sampled_from([str, str.upper, str.title]),
        "line_end": st.sampled_from(["\n", "\r\n"]),
        "is_gzipped": st.booleans(),
    }
)


def as_saved(header, rows, habit):
    if header:
        header = [name if name[0].isdigit() else habit["case"](name) for name in header]
    quote = '"' if habit["quotes"] else ""
    lines = [
        habit["separator"].join(f"{quote}{cell}{quote}" for cell in row)
        for row in ([header, *rows] if header else rows)
    ]
    if habit["comment"] is not None:
        lines.insert(habit["comment"], "# written by hand")
    if habit["empty_row"]:
        lines.insert(2, "" if habit["empty_row"] == "blank" else habit["separator"] * 2)
    if habit["title"]:
        lines[:0] = [habit["title"], ""]
    data = habit["line_end"].join([*lines, ""]).encode()
    return gzip.compress(data) if habit["is_gzipped"] else data


@pytest.mark.parametrize("table", TABLES)
@settings(max_examples=40)
@given(habit=habits)
def test_every_habit_gives_the_clean_files_values(write, table, habit):
    header, rows, check = TABLES[table]
    path = write(as_saved(header, rows, habit), "table.txt")

    check(path)
    if header:
        assert read_table(path, required=header).text(header[0]).tolist() == [r[0] for r in rows]


@pytest.mark.parametrize("table", [name for name in TABLES if name != "labels"])
@settings(max_examples=15)
@given(habit=habits)
def test_every_reader_names_the_same_faulty_cell(write, table, habit):
    header, rows, _ = TABLES[table]
    column = 4 if table == "TREC run" else -1
    rows = [list(row) for row in rows]
    rows[-1][column] = "high"
    data = as_saved(header, rows, habit | {"is_gzipped": False})
    path, line = write(data, "table.txt"), len(data.splitlines())

    with pytest.raises(InputError, match=rf"(row|line) {line}, column .* holds 'high'"):
        load(path)
    if header:
        with pytest.raises(InputError, match=f"row {line}, column .* holds 'high'"):
            read_table(path, required=header).numbers(header[column])


WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path),
    "delta.parquet": lambda frame, path: frame.to_parquet(
        path, use_dictionary=False, column_encoding={frame.columns[0]: "DELTA_BYTE_ARRAY"}
    ),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
}


@pytest.mark.parametrize("table", HEADED)
@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_values(tmp_path, table, suffix):
    header, rows, check = TABLES[table]
    WRITERS[suffix](pd.DataFrame(rows, columns=header), path := tmp_path / f"table.{suffix}")

    check(path)
    assert read_table(path).text(header[0]).tolist() == [row[0] for row in rows]
    assert load(f"{path}:{header[-1]}").values.tolist() == [row[-1] for row in rows]


def test_a_parquet_files_own_index_and_lists_of_numbers(tmp_path):
    pd.DataFrame({"1a": [0.5, 2], "2b": [1, 0]}, [7, 3]).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"id": ["x", "y"], "v": [[1, 2], [3, 4]]}).to_parquet(tmp_path / "b.parquet")

    assert load(tmp_path / "a.parquet").row_ids.tolist() == ["7", "3"]
    assert load(tmp_path / "a.parquet:2b").row_ids.tolist() == ["7", "3"]
    assert load(tmp_path / "b.parquet").values.tolist() == [[1, 2], [3, 4]]


def test_a_key_picks_a_sheet_under_its_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["a note"])
    sheet = book.create_sheet("test")
    for row in [["Judgments"], [], ["qid", "docno", "rel"], *QRELS]:
        sheet.append([None, *row])
    book.save(tmp_path / "a.xlsx")

    check_qrels(f"{tmp_path}/a.xlsx:test")
    assert load(f"{tmp_path}/a.xlsx:test/rel").values.tolist() == [2, 0, 1, 1]
    with pytest.raises(InputError, match="several sheets: 'Sheet', 'test'"):
        load(tmp_path / "a.xlsx")


def test_a_key_picks_a_part_of_a_json_file(write):
    run = {"q1": {"d1": 0.9, "d2": 0.5, "007": 0.25}, "q2": {"d2": 1.5, "é": 1}}
    path = write(json.dumps({"default": {"test": run}}), "results.json")

    check_run(f"{path}:default/test")
    check_run(write("\n".join(json.dumps({q: run[q]}) for q in run), "run.jsonl"))
    with pytest.raises(InputError, match="FILE:KEY"):
        load(path)
    with pytest.raises(InputError, match=r"no key 'dev'.*'test'"):
        load(f"{path}:default/dev")


def test_hdf5_files(tmp_path):
    path, scores = tmp_path / "a.h5", np.arange(6, dtype=np.float32).reshape(2, 3)
    with h5py.File(path, "w") as file:
        file["val/scores"], file["names"] = scores, ["cat", "é"]
        file.create_dataset("huge", (10**5, 10**4), "f4")
        file.create_dataset("elsewhere", (1,), "u1", external=[(__file__, 0, 1)])

    np.testing.assert_array_equal(load(f"{path}:val/scores").values, scores, strict=True)
    assert load(f"{path}:names").values.tolist() == ["cat", "é"]
    for key, cause in [("", "'val/scores'"), (":huge", "limit"), (":elsewhere", "other files")]:
        with pytest.raises(InputError, match=cause):
            load(f"{path}{key}")


def test_matlab_7_3_files_keep_their_rows_and_columns(tmp_path):
    path = tmp_path / "a.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        file["scores"] = np.array([[1.0, 2, 3], [4, 5, 6]]).T
        file["scores"].attrs["MATLAB_class"] = np.bytes_("double")
        grades = file.create_group("grades")
        grades.attrs["MATLAB_sparse"] = 2
        grades["data"], grades["ir"], grades["jc"] = [7.0], [1], [0, 0, 0, 1]
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")

    assert load(f"{path}:scores").values.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert load(f"{path}:grades").values.toarray().tolist() == [[0, 0, 0], [0, 0, 7]]


def test_a_matlab_file_that_crashes_scipy_is_refused(tmp_path, write):
    savemat(tmp_path / "a.mat", {"a": np.ones((2, 2))})
    data = bytearray((tmp_path / "a.mat").read_bytes())
    data[176] = 0

    with pytest.raises(InputError, match="damaged"):
        load(write(bytes(data), "b.mat"))


@pytest.mark.parametrize("kind", ["sparse", "cell"])
def test_a_small_matlab_file_that_declares_gigabytes_is_refused(tmp_path, write, kind):
    from scipy.sparse import csc_matrix

    value = csc_matrix(np.eye(2)) if kind == "sparse" else np.array([[1.0, "a"]], object)
    savemat(tmp_path / "a.mat", {"a": value})
    data = bytearray((tmp_path / "a.mat").read_bytes())
    data[160:168] = np.int32([10**9, 2] if kind == "sparse" else [20_000, 20_000]).tobytes()

    with pytest.raises(InputError, match="over the limit"):
        load(write(bytes(data), "b.mat"))


def test_a_parquet_dictionary_that_expands_to_gigabytes_is_refused(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet

    items = pa.DictionaryArray.from_arrays(np.zeros(200_000, np.int32), ["x" * 100_000])
    table = pa.table({"qid": np.zeros(200_000, int), "docno": items})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", store_schema=False)

    with pytest.raises(InputError, match="20,000,000,000 bytes, over the limit"):
        load(tmp_path / "a.parquet")


@pytest.mark.parametrize("line", ["\n", "1 0 d 1\n"])
def test_text_that_is_compressed_beyond_reason_is_refused(write, monkeypatch, line):
    monkeypatch.setattr("retreval.io.files.LEAST_SUSPECT_BYTES", 100_000)
    path = write(gzip.compress(("1 0 d 1\n" + line * 200_000).encode()), "qrels.gz")

    with pytest.raises(InputError, match='accept="compressed"'):
        load(path)
    assert load(path, accept="compressed").shape == (1, 1)
