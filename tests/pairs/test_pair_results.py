"""A result of all pairs: printed, saved, tabulated, drawn, and on the command line."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import retreval
from retreval import InputError, evaluate_pairs
from retreval.cli import main

SCORES, LABELS = [np.inf, 0.7, 0.6, 0.6, 0.2], [1, 0, 1, 0, 0]
METRICS = ["micro_AP", "EER", "TAR(far=0.5)", "best_F1"]
# The curve has the corners (0, 1/2), (1/3, 1/2), (2/3, 1) and (1, 1).
VALUES = {"micro_AP": (1 + 2 / 4) / 2, "EER": 2 / 5, "TAR(far=0.5)": 1 / 2, "best_F1": 2 / 3}
STORED = Path(__file__).parents[1] / "stored" / "pairs_format_1.json"


@pytest.fixture
def result():
    return evaluate_pairs(SCORES, LABELS, METRICS)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.mark.parametrize("format", ["table", "markdown", "latex", "json"])
def test_every_format_gives_the_pairs_the_thresholds_and_the_signature(result, format):
    text = result.render(format)

    assert "pairs:all" in text
    assert "0.6" in text
    assert "(N): 3" in text or json.loads(text)["other_pairs"] == 3


def test_csv_has_every_digit(result):
    assert result.render("csv").splitlines()[-1] == f"best_F1,{2 / 3!r},inf"


def test_it_opens_whole_from_a_new_file_and_from_a_stored_one(result, tmp_path):
    retreval.save(result, tmp_path / "pairs.json")

    for opened in (retreval.load(tmp_path / "pairs.json"), retreval.load(STORED)):
        assert dict(opened) == pytest.approx(VALUES)
        assert (opened.threshold("EER"), opened.threshold("best_F1")) == (0.6, np.inf)
        assert opened.curve.to_numpy().tolist() == [[np.inf, 0.5, 0, 1], [0.6, 1, 2 / 3, 0.5]]


def test_printed_json_opens_without_its_curve(result, tmp_path):
    (tmp_path / "printed.json").write_text(result.render("json"))

    opened = retreval.load(tmp_path / "printed.json")

    assert opened.render() == result.render()
    with pytest.raises(InputError, match="no curve"):
        retreval.plots.roc(opened)


@pytest.mark.parametrize(
    ("change", "mention"),
    [({"format": 2}, "newer"), ({"metrics": {"mAP": 1}}, "damaged"), ({"curve": {}}, "damaged")],
)
def test_a_newer_or_damaged_file_is_refused(tmp_path, change, mention):
    (tmp_path / "odd.json").write_text(json.dumps(json.loads(STORED.read_text()) | change))

    with pytest.raises(InputError, match=mention):
        retreval.load(tmp_path / "odd.json")


def test_a_table_marks_the_lowest_error_and_takes_copied_numbers(result):
    perfect = evaluate_pairs(LABELS, LABELS, METRICS)

    table = retreval.table({"paper": {"eer": 0.1}, "ours": result, "perfect": [perfect, perfect]})

    columns = {column["metric"]: column for column in table.to_dict()["columns"]}
    assert list(columns) == METRICS
    assert columns["EER"]["best"] == columns["micro_AP"]["best"] == ["perfect"]
    assert columns["EER"]["copied"] == ["paper"]
    with pytest.raises(InputError, match="same pairs"):
        retreval.table({"ours": result, "fewer": evaluate_pairs([2, 1], [1, 0], "EER")})


def test_compare_says_why_it_refuses(result):
    with pytest.raises(InputError, match="no value for each query"):
        retreval.compare({"a": result, "b": result})


def test_the_plot_draws_the_corners_on_a_log_axis(result):
    left, right = retreval.plots.roc({"ours": result}).axes

    assert left.get_xscale() == "log"
    assert left.lines[0].get_xydata()[-3:].tolist() == [[1 / 3, 0.5], [2 / 3, 1], [1, 1]]
    assert right.lines[0].get_xydata().tolist() == [[0, 1], [0.5, 1], [1, 0.5]]


def test_the_command_scores_trials_and_keeps_them_for_table(tmp_path):
    trials, saved = tmp_path / "trials.csv", tmp_path / "ours.json"
    trials.write_text("score,label\n" + "".join(map("{},{}\n".format, SCORES, LABELS)))
    files = ("--save", saved, "--plot", tmp_path / "roc.png")

    scored = run("pairs", f"{trials}:score", f"{trials}:label", "--format", "json", *files)

    assert json.loads(scored.stdout)["metrics"]["EER"] == pytest.approx(2 / 5)
    assert (tmp_path / "roc.png").read_bytes().startswith(b"\x89PNG")
    assert "0.4000" in run("table", saved).stdout
    assert "0.4000" in run("pairs", saved).stdout
    assert "retreval pairs" in run("score", saved).stderr
    assert "no value for each query" in run("compare", saved, STORED).stderr


def test_the_command_scores_vectors_against_themselves(tmp_path):
    np.save(tmp_path / "x.npy", [[1, 0], [1, 0.1], [0, 1], [0.1, 1]])
    (tmp_path / "labels.txt").write_text("a\na\nb\nb\n")

    scored = run(
        "pairs", "--queries", tmp_path / "x.npy", "--query-labels", tmp_path / "labels.txt"
    )

    assert "relevant pairs (P): 2; other pairs (N): 4" in scored.stdout
