import io
import json
import shlex
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import metrics

from retreval.cli import main
from retreval.cli.ordinal_work import Report
from retreval.errors import InputWarning
from retreval.ordinal import OrdinalRegressor

NAMES = np.array(["low", "medium", "high"])
TRAIN = "train data.csv --target grade --out new --epochs 8"
ORDERED = f"{TRAIN} --levels low,medium,high"


def run(line):
    with warnings.catch_warnings():
        warnings.simplefilter("default", InputWarning)
        return CliRunner().invoke(main, ["ordinal", *shlex.split(line)], catch_exceptions=False)


def output(line):
    result = run(line)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def save(frame, **options):
    frame.to_csv("data.csv", **{"index": False, **options})


@pytest.fixture(autouse=True)
def frame(graded, tmp_path, monkeypatch):
    """The table in data.csv, in a working folder that also holds a trained `model`."""
    shutil.copy(
        Path(__file__).parent / "fixtures/format1-default-niu.safetensors", tmp_path / "model"
    )
    monkeypatch.chdir(tmp_path)
    x, y = graded(150, seed=2)
    table = x.round(3).assign(grade=NAMES[y])
    save(table)
    return table


def test_train_scores_a_stratified_holdout_that_the_model_has_not_seen(frame):
    save(frame.assign(noise=np.arange(150)))

    report = json.loads(output(f"{ORDERED} --format json"))

    assert (report["format"], report["scored_on"], report["rows"]) == (1, "hold-out", 30)
    assert report["levels"] == ["low", "medium", "high"]
    assert np.sum(report["confusion"], axis=1).tolist() == [10, 10, 10]
    assert report["metrics"]["accuracy"] > 0.8
    # 129 knots over fewer rows hold every value that the scaler saw.
    assert len(set(OrdinalRegressor.load("new")._fitted.scaler.quantiles[:, 2])) == 120


def test_train_without_a_holdout_is_the_python_model_and_says_what_it_scored(frame):
    save(frame.assign(id="x", mass=1 + frame.index % 4))
    flags = "--holdout 0 --seed 5 --method CORN --ignore id --weight mass --class-weight balanced"

    text = output(f"{ORDERED} {flags}")

    x = frame.drop(columns="grade")
    model = OrdinalRegressor(
        "corn", random_state=5, levels=NAMES, class_weight="balanced", epochs=8
    )
    model.fit(x, frame.grade, 1 + frame.index % 4)
    assert "150 training rows" in text and "Nothing was held out" in text
    loaded = OrdinalRegressor.load("new")
    np.testing.assert_array_equal(loaded.predict_proba(x), model.predict_proba(x))


def test_evaluate_agrees_with_scikit_learn(frame):
    truth = np.random.default_rng(0).choice(3, 150, p=[0.6, 0.3, 0.1])
    save(frame.drop(columns="grade").assign(truth=NAMES[truth]))
    guess = [list(NAMES).index(name) for name in OrdinalRegressor.load("model").predict(frame)]

    report = json.loads(output("evaluate model data.csv --target truth --format json"))

    assert report["confusion"] == metrics.confusion_matrix(truth, guess).tolist()
    assert report["metrics"] == pytest.approx(
        {
            "MAE": metrics.mean_absolute_error(truth, guess),
            "MSE": metrics.mean_squared_error(truth, guess),
            "accuracy": metrics.accuracy_score(truth, guess),
            "quadratic_kappa": metrics.cohen_kappa_score(truth, guess, weights="quadratic"),
        }
    )


def test_kappa_is_undefined_where_there_is_only_one_level():
    report = Report([1, 2], np.array([[4, 0], [0, 0]]), "file")
    assert report.to_dict()["metrics"]["quadratic_kappa"] is None
    assert "n/a" in report.render("table")


def test_predict_writes_what_python_predicts(frame):
    save(frame.drop(columns="grade").assign(id=[f"{row:03}" for row in range(150)]))
    model = OrdinalRegressor.load("model")

    printed = output("predict model data.csv --keep id")

    table = pd.read_csv(io.StringIO(printed), dtype={"id": str})
    assert list(table) == ["id", "prediction", "expected_level", "p_low", "p_medium", "p_high"]
    assert table.id[7] == "007" and table.prediction.tolist() == model.predict(frame).tolist()
    np.testing.assert_allclose(table.expected_level, model.expected_level(frame))
    np.testing.assert_allclose(
        table[["p_high", "p_low", "p_medium"]], model.predict_proba(frame), atol=1e-15
    )
    assert output("predict model data.csv --keep id --out out.csv") == ""
    assert Path("out.csv").read_text() == printed


@pytest.mark.parametrize("command", [ORDERED, "evaluate model data.csv", "predict model data.csv"])
def test_a_spreadsheets_file_gives_the_clean_files_result(frame, command):
    clean = output(command)
    frame.loc[::2, "grade"] = frame.grade.str.upper()
    body = frame.to_csv(sep=";", decimal=",", lineterminator="\r\n")  # with pandas' index
    Path("data.csv").write_bytes(f"\ufeffBatch 7\r\n\r\n{body};;;;\r\n".encode())
    empty_row = ",,,,\n" if command.startswith("predict") else ""
    assert output(command) == clean + empty_row


@pytest.mark.parametrize("command", ["evaluate model data.csv", "predict model data.csv"])
def test_columns_are_matched_by_name_in_any_order_and_case(frame, command):
    clean = output(command)
    save(frame.assign(extra="é").iloc[:, ::-1].rename(columns=str.upper), encoding="cp1252")
    assert output(f"{command} --encoding cp1252") == clean


def test_numeric_labels_sort_as_numbers_however_they_are_written(frame):
    save(frame.assign(grade=["2", "10.0", "100", "2.0", "10", "1e2"] * 25))
    assert json.loads(output(f"{TRAIN} --format json"))["levels"] == [2, 10, 100]
    assert json.loads(output("evaluate new data.csv --format json"))["metrics"]["MAE"] < 0.2
    assert json.loads(output(f"{TRAIN} --format json --levels 100,10,2"))["levels"] == [100, 10, 2]


def test_text_labels_without_an_order_are_refused():
    result = run(TRAIN)
    assert result.exit_code == 2 and "--levels low,medium,high" in result.stderr


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "jsonl", "csv.gz"])
def test_every_format_gives_the_csv_files_result(frame, suffix):
    frame = frame.assign(noise=frame.noise.mask(frame.index % 7 == 0), kind=["p", "q"] * 75)
    frame = frame.assign(flag=frame.a > 1).sample(frac=1, random_state=0)
    save(frame)
    write = {
        "parquet": frame.to_parquet,
        "xlsx": frame.to_excel,
        "jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        "csv.gz": frame.to_csv,
    }
    write[suffix](f"data.{suffix}")

    for command in (ORDERED, "predict new data.csv"):
        assert output(command.replace("data.csv", f"data.{suffix}")) == output(command)


def test_columns_without_a_header_are_numbered(frame):
    wanted = json.loads(output(f"{ORDERED} --format json"))
    predictions = output("predict new data.csv")
    save(frame, header=False)

    report = json.loads(output(f"{ORDERED} --format json --no-header --target 4"))

    assert report["confusion"] == wanted["confusion"] and list(report["features"]) == [
        "1",
        "2",
        "3",
    ]
    assert output("predict new data.csv --no-header") == predictions


def test_copies_of_a_row_stay_on_one_side_of_the_holdout(frame):
    save(pd.concat([frame.assign(noise=np.linspace(0, 1, 150))] * 4))

    assert json.loads(output(f"{ORDERED} --epochs 1 --format json"))["rows"] == 4 * 30

    # 129 knots over 120 different rows hold every value that the scaler saw.
    assert len(set(OrdinalRegressor.load("new")._fitted.scaler.quantiles[:, 2])) == 120


def test_rows_that_are_equal_by_chance_are_split_like_any_others(frame):
    save(frame[["grade"]].assign(size=["s", "m", "l"] * 50))
    report = json.loads(output(f"{ORDERED} --epochs 20 --format json"))
    assert (report["rows"], report["metrics"]["accuracy"]) == (30, 1)


def test_a_row_that_the_model_cannot_score_keeps_its_place_and_stays_empty():
    Path("data.csv").write_text("id,a,b,noise\n1,0,0,0\n,,,\n\n3,,,\n4,2,0,0\n")

    result = run("predict model data.csv --keep id")

    rows = [line.split(",")[:2] for line in result.stdout.splitlines()[1:]]
    assert rows == [["1", "low"], ["", ""], ["3", ""], ["4", "high"]]
    assert "2 rows with no feature filled in, from row 3" in result.stderr


def test_a_model_without_column_names_takes_named_columns_only_once_their_order_is_stated(frame):
    x = frame.drop(columns="grade")
    model = OrdinalRegressor(levels=NAMES, epochs=8, random_state=0)
    model.fit(x.to_numpy(), list(frame.grade)).save("new")

    refused = run("evaluate new data.csv --target grade")
    result = run("evaluate new data.csv --target grade --format json --accept column-order")

    assert refused.exit_code and "--accept column-order" in refused.stderr
    assert not result.stderr
    assert json.loads(result.stdout)["metrics"]["accuracy"] > 0.8
    assert "Pass --target" in run("evaluate new data.csv").stderr
    assert "needs a header of 3" in run("predict new data.csv").stderr


def test_labels_stay_text_in_every_output(frame):
    odd = ["=1+1", r"$\nope$", "\x1b[31m"]
    save(frame.assign(grade=odd * 50))

    trained = output(f"{TRAIN} --levels '{','.join(odd)}' --plot plot.png")
    predicted = output("predict new data.csv --keep grade")

    assert r"\x1b[31m" in trained and "\x1b" not in trained + predicted
    assert predicted.splitlines()[1].startswith("'=1+1,'=1+1,")
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("command", [f"{ORDERED} --epochs 1", "predict model data.csv --out new"])
def test_out_replaces_only_a_file_of_its_own_kind_unless_forced(command):
    Path("new").write_text("id,prediction\n1,low\n")

    assert "--force" in run(command).stderr
    assert Path("new").read_text() == "id,prediction\n1,low\n"
    output(f"{command} --force")
    assert b"medium" in Path("new").read_bytes()
    output(command)


def test_progress_goes_to_stderr():
    result = run(f"{ORDERED} --progress --format json")
    assert "Training" in result.stderr and json.loads(result.stdout)["rows"] == 30


def with_cell(column, value):
    def change(frame):
        frame = frame.astype(object)
        frame.loc[3, column] = value
        return frame

    return change


@pytest.mark.parametrize(
    ("change", "line", "message"),
    [
        (with_cell("b", "none"), ORDERED, "row 5, column 'b' holds 'none', in a column of numbers"),
        (with_cell("b", "2 kg"), "predict model data.csv", "row 5, column 'b' holds '2 kg'"),
        (with_cell("b", "2,374.6"), ORDERED, "without grouping thousands"),
        (lambda f: f.assign(b="2,374.6"), ORDERED, "without grouping thousands"),
        (with_cell("grade", ""), ORDERED, "row 5, column 'grade' is empty"),
        (with_cell("grade", "NA"), TRAIN, "row 5, column 'grade' holds 'NA', a missing value"),
        (with_cell("grade", "Low"), TRAIN, "holds 'Low', and an earlier row 'low'"),
        (with_cell("grade", "top"), "evaluate model data.csv", "'top', which is not among"),
        (lambda f: f.assign(grade=[1, 2, "3?"] * 50), TRAIN, "holds '3?', which is not a number"),
        (lambda f: f.assign(id="n" + f.index.astype(str)), ORDERED, "out with --ignore"),
        (lambda f: f.assign(grade=3), TRAIN, "single level"),
        (lambda f: f.assign(w=-1), f"{ORDERED} --weight w", "row 2, column 'w' is negative"),
        (lambda f: f[["grade"]], ORDERED, "no feature column"),
        (lambda f: f.rename(columns={"b": ""}), ORDERED, "column 2 has values but no name"),
        (lambda f: f.rename(columns={"b": "a"}), ORDERED, "two columns named 'a'"),
        (lambda f: f.drop(columns="b"), "predict model data.csv", "has no column 'b'"),
        (lambda f: f.drop(columns="grade"), "evaluate model data.csv", "has no column 'grade'"),
        (lambda f: f[:3], ORDERED, "pass --holdout 0"),
        (lambda f: f[:0], ORDERED, "no rows"),
        (None, f"{ORDERED} --learning-rate 1e6", "diverged"),
        (None, f"{ORDERED} --holdout 20", "--holdout is 20"),
        (None, f"{ORDERED} --holdout nan", "--holdout is nan"),
        (None, f"{TRAIN} --levels low", "two or more"),
        (None, f"{ORDERED} --out data.csv", "is an input"),
        (None, f"{ORDERED} --plot plot.docx", "must end in"),
        (None, f"{ORDERED} --plot absent/plot.png", "Check its folder"),
        (None, "predict model data.csv --out model", "is an input"),
        (None, "predict data.csv model", "not a retreval ordinal model"),
        (None, "predict model absent.csv", "Cannot read absent.csv"),
    ],
)
def test_bad_input_gives_one_message_and_touches_no_file(frame, change, line, message):
    if change is not None:
        save(change(frame))
    before = {path: path.read_bytes() for path in Path().iterdir()}

    result = run(line)

    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
