import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from retreval import InputError
from retreval.io import text as splitting
from retreval.io.load import load

SCORES = [[0.5, 0.25, 1.5], [2.5, -1.25, 0.125], [0.75, 3.5, 1e-05]]
ROWS, COLUMNS = ["007", "NA x", "q3"], ["a", "b", "ç"]
PLAIN = "0.5,0.25,1.5\n2.5,-1.25,0.125\n0.75,3.5,1e-05\n"
WITH_IDS = ",a,b,ç\n007,0.5,0.25,1.5\nNA x,2.5,-1.25,0.125\nq3,0.75,3.5,1e-05\n"


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


HABITS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", "|"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "title": lambda text: "Scores of run 3\n" + text,
    "padded title": lambda text: "Scores,,\n,,\n" + text,
    "title with a number": lambda text: "Epoch,12\nby cosine\n\n" + text,
    "comments": lambda text: "# scores\n# epoch 3\n" + text,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "padding": lambda text: text.replace(",", " , "),
    "trailing separators": each_line(lambda line: line + ",,"),
    "empty first column": each_line(lambda line: "," + line),
    "quotes": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "minus signs": lambda text: text.replace(",-", ",−"),
    "all of a spreadsheet's": lambda text: (
        "\ufeffScores;;;\r\n;;;\r\n"
        + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    ),
}


def contents(loaded):
    parts = loaded.values, loaded.row_ids, loaded.column_ids
    return tuple(None if part is None else part.tolist() for part in parts)


@pytest.mark.parametrize("habit", HABITS.values(), ids=HABITS)
def test_a_table_as_people_save_it_equals_the_clean_one(write, habit):
    assert contents(load(write(habit(PLAIN)))) == (SCORES, None, None)
    assert contents(load(write(habit(WITH_IDS)))) == (SCORES, ROWS, COLUMNS)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("ids", [(ROWS, COLUMNS), (["0", "1", "2"], ["0", "1", "2"])])
@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), ("\t", "."), (";", ","), (" ", ".")])
def test_whatever_pandas_writes_is_inferred(write, header, index, ids, sep, decimal):
    text = pd.DataFrame(SCORES, *ids).to_csv(header=header, index=index, sep=sep, decimal=decimal)

    expected = (SCORES, ids[0] if index else None, ids[1] if header else None)
    assert contents(load(write(text))) == expected


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        (",20,10\n7,1,0\n3,0,1\n", ["7", "3"], ["20", "10"]),
        ("query,20,10\n7,1,0\n3,0,1\n", ["7", "3"], ["20", "10"]),
        ("image_id,a,b\n7,1,0\n3,0,1\n", ["7", "3"], ["a", "b"]),
        ("anything,a,b\nx,1,0\ny,0,1\n", ["x", "y"], ["a", "b"]),
        ('"a" "b"\n"1" 1 0\n"2" 0 1\n', ["1", "2"], ["a", "b"]),
        ("   a  b\nx  1  0\ny  0  1\n", ["x", "y"], ["a", "b"]),
        (" 502 501\n107 1 0\n109 0 1\n", ["107", "109"], ["502", "501"]),
        ("# a,b\n1,0\n0,1\n", None, ["a", "b"]),
        ("# two words\n1 0\n0 1\n", None, None),
        ("True,False\nFALSE,true\n", None, None),
        (",a,b\n#1,1,0\ntotal,0,1\n", ["#1", "total"], ["a", "b"]),
        ("#1,1,0\ny,0,1\n", ["#1", "y"], None),
        ("Scores, run 3, by cosine, final\n,a,b\nx,1,0\ny,0,1\n", ["x", "y"], ["a", "b"]),
        ("Scores of the third run\n1 0\n0 1\n", None, None),
        ("x,1,0\ny,0,1\n", ["x", "y"], None),
    ],
)
def test_other_layouts(write, text, rows, columns):
    assert contents(load(write(text))) == ([[1, 0], [0, 1]], rows, columns)


@pytest.mark.parametrize(
    ("text", "flag", "without_ids"),
    [
        ("0,1,2\n1,0,0\n0,2,1\n", "header", [[1, 0, 0], [0, 2, 1]]),
        ("502,501\n1,0\n0,2\n", "header", [[1, 0], [0, 2]]),
        ("107,1,0\n109,0,1\n", "index", [[1, 0], [0, 1]]),
        ("0,1\n0.5,0.25\n", "header", [[0.5, 0.25]]),
        ("31,12,50\n0.5,0.5,0.5\n1.5,1.5,1.5\n", "header", [[0.5] * 3, [1.5] * 3]),
        ("0,1,0\n1,0,0\n2,1,1\n", "index", [[1, 0], [0, 0], [1, 1]]),
        ("31,0.5,1.5\n12,0.5,1.5\n50,0.5,1.5\n", "index", [[0.5, 1.5]] * 3),
    ],
)
def test_numbers_that_may_be_ids_ask_for_the_flag(write, text, flag, without_ids):
    path = write(text)

    with pytest.raises(InputError, match=f"{flag}=True .* {flag}=False"):
        load(path)
    assert load(path, **{flag: True}).values.tolist() == without_ids
    np.testing.assert_array_equal(load(path, **{flag: False}), np.loadtxt(path, delimiter=","))


def test_a_long_count_above_binary_grades_is_a_header(write):
    grades = np.eye(12, dtype=int)

    np.testing.assert_array_equal(load(write(pd.DataFrame(grades).to_csv(index=False))), grades)


@pytest.mark.parametrize("text", [PLAIN, WITH_IDS])
@pytest.mark.parametrize("fault", ["", "NaN", "NA", "oops", "1_0"])
def test_a_faulty_cell_anywhere_is_named_by_row_and_column(write, text, fault):
    first = int(text is WITH_IDS)
    for row, column in np.ndindex(3, 3):
        cells = [line.split(",") for line in text.splitlines()]
        cells[first + row][first + column] = fault
        path = write("\n" + "\n".join(map(",".join, cells)))

        with pytest.raises(InputError, match=f"row {first + row + 2}, column {first + column + 1}"):
            load(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5,1.5\n0.5,1.5,2.5\n0.5,1.5,2.5\n", "row 1, column 3 is empty"),
        ("0.5,1.5,2.5\n0.5,1.5,2.5\n0.5,1.", "row 3, column 3 is empty"),
        ("0.5,1.5,2.5\n0.5,1.5,\n", "row 2, column 3 is empty"),
        ("a,b,c\n0.5,1.5,\n", "row 2, column 3 is empty"),
        ("0.5,1.5\n0.5,1.5,2.5\n0.5,1.5\n", "row 2 has 3 cells"),
        (",1,0\n1,0,0\n1,0,1\n", "row 1, column 1 is empty.*header=True and index=True"),
        (",a,b\nx,1,2\n,3,4\nz,5,6\n", "row 3, column 1 is empty"),
        (",a,,c\nx,1,2,3\n", "row 1, column 3 is empty"),
        ("1,234;5\n2,500;6\n", "decimal="),
        ("0,5;1.5\n0,25;2\n", "decimal="),
        ("0.5:1.5\n2.5:3.5\n", "separator="),
        ('0.5,"1.5\n2.5,3.5\n', "quotation mark"),
        ("a,b,c\n", "no numbers"),
        (",a,b\nx,,\ny,1,2\n", "row 2, column 2 is empty"),
        ("#DIV/0! 1.5\n0.5 1.5\n0.5 1.5\n", "row 1, column 1 holds '#DIV/0!'"),
        (",a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "last row .* 'Total'"),
        (",a,b,Mean\nx,1,2,1.5\ny,3,4,3.5\n", "last column .* 'Mean'"),
        ("\n \n,,\n", "empty"),
    ],
)
def test_faults_name_their_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        load(write(text))


def test_stated_options_settle_a_file(write):
    assert load(write("1,234;5\n2,500;6\n"), decimal=",").values.tolist() == [[1.234, 5], [2.5, 6]]
    assert load(write("0.5:1.5\n"), separator=":").values.tolist() == [[0.5, 1.5]]
    for option in ("separator", "decimal", "encoding"):
        with pytest.raises(InputError, match=f"{option} is 'other'"):
            load(write(PLAIN), **{option: "other"})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_stated(write, encoding):
    path = write(WITH_IDS.encode(encoding))

    with pytest.raises(InputError, match="encoding="):
        load(path)
    assert contents(load(path, encoding=encoding)) == (SCORES, ROWS, COLUMNS)


def test_large_integers_and_infinities_are_exact(write):
    assert load(write(f"{2**53},{2**53 + 1}\n")).values.tolist() == [[2**53, 2**53 + 1]]
    assert load(write("-inf,Inf\n1,2\n")).values.tolist() == [[-np.inf, np.inf], [1, 2]]


@given(
    arrays(
        float, st.tuples(st.integers(1, 4), st.integers(2, 4)), elements=st.floats(allow_nan=False)
    ),
    st.sampled_from([" ", ",", "\t", ";"]),
)
def test_what_numpy_saves_comes_back_exactly(tmp_path, matrix, delimiter):
    np.savetxt(tmp_path / "a.txt", matrix, delimiter=delimiter)

    np.testing.assert_array_equal(load(tmp_path / "a.txt"), matrix)


def test_a_gzipped_table_of_several_blocks(write, monkeypatch):
    monkeypatch.setattr(splitting, "_PIECE_LENGTH", 1000)
    frame = pd.DataFrame(np.random.default_rng(0).random((700, 3)))
    text = frame.to_csv()

    loaded = load(write(gzip.compress(text.encode()), "a.csv.gz"))

    np.testing.assert_array_equal(loaded, frame)
    assert loaded.row_ids.tolist() == list(map(str, range(700)))
    with pytest.raises(InputError, match="row 702, column 3 is empty"):
        load(write(text + "700,1,,3\n"))


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (splitting, "MAX_TEXT_BYTES"),
        (splitting, "MAX_LINE_LENGTH"),
        (splitting, "MAX_CELLS"),
        (splitting, "MAX_COLUMNS"),
        (splitting, "MAX_LINES"),
    ],
)
def test_text_past_a_limit_is_refused(write, monkeypatch, module, limit):
    path = write(gzip.compress((("1," * 600 + "1\n") * 600).encode()), "a.csv.gz")
    monkeypatch.setattr(splitting, "_PIECE_LENGTH", 100)
    monkeypatch.setattr(module, limit, 10_000 if limit == "MAX_TEXT_BYTES" else 500)

    with pytest.raises(InputError, match="limit"):
        load(path)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("NaN", "missing"), ("n/a", "missing"), ("#DIV/0!", "missing"), ("high", "each word")],
)
def test_a_cell_that_is_no_number_gets_the_advice_that_fits(write, cell, cause):
    with pytest.raises(InputError, match=cause):
        load(write(f"0.5,1.5\n2.5,3.5\n4.5,{cell}\n"))
