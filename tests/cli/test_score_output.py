"""What `retreval score` prints and writes."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest

SCORE = "score scores.npy relevance.npy"


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ("", "hit@1   0.3333"),
        ("--percent", "hit@1 (%)  33.33"),
        ("--format csv", f"hit@1,{1 / 3}"),
        ("--format markdown", "| hit@1 | 0.3333 |"),
        ("--format latex --percent", r"hit@1 (\%) & 33.33 \\"),
    ],
)
def test_formats(shell, flags, line):
    assert line in shell.succeeds(f"{SCORE} -m hit@1 {flags}").stdout.splitlines()


def test_json_keeps_fractions_and_says_so(shell):
    done = shell.succeeds(f"{SCORE} -m hit@1 --format json --percent")

    assert f'"mean": {1 / 3}' in done.stdout
    assert "--percent has no effect" in done.stderr


def test_csv_stays_one_table(shell):
    done = shell.succeeds(f"{SCORE} -m hit@3 --format csv --worst 1")

    assert done.stdout == "metric,rows\nhit@3,1.0\n"
    assert "signature:" in done.stderr and "fare worst" in done.stderr


@pytest.mark.parametrize("metrics", ["-m MRR", "-m mean_rank", "-m hit@3 -m mean_rank"])
def test_worst_goes_by_the_first_metric_and_then_by_the_others(shell, metrics):
    worst = shell.json(f"{SCORE} {metrics} --worst 2")["worst"]

    assert [listed["query"] for listed in worst["rows"]] == [1, 2]
    assert worst["columns"] is None


def test_worst_names_queries_by_id_and_passes_over_those_left_out(shell):
    shell.write("grades.csv", ",x,y,z", "a,1,0,0", "b,0,0,0", "c,0,0,1")
    line = "score scores.npy grades.csv -m MRR --worst 9"

    assert " ".join(shell.succeeds(line).stdout.split()[-8:]) == "rows c 0.5000 2 rows a 1.0000 1"
    worst = shell.json(line)["worst"]["rows"][0]
    assert worst == {"query": "c", "metrics": {"MRR": 0.5}, "first_relevant_rank": 2}


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_per_query_file_has_ids_fractions_and_gaps(shell, name, separator):
    shell.write("grades.csv", ",x,y,z", '"é,1",1,0,0', "b,0,0,0", "=c,0,0,1")

    shell.succeeds(
        f"score scores.npy grades.csv -m MRR --direction both --percent --per-query {name}"
    )

    lines = Path(name).read_text(encoding="utf-8").splitlines()
    assert list(csv.reader(lines, delimiter=separator)) == [
        ["direction", "query", "MRR"],
        *(["rows", "é,1", "1.0"], ["rows", "b", ""], ["rows", "'=c", "0.5"]),
        *(["columns", "x", "1.0"], ["columns", "y", ""], ["columns", "z", "1.0"]),
    ]


@pytest.mark.parametrize(("name", "start"), [("p.PNG", b"\x89PNG"), ("p.pdf", b"%PDF")])
def test_plot_has_the_format_of_its_name(shell, name, start):
    pytest.importorskip("matplotlib")

    shell.succeeds(f"{SCORE} --plot {name}")

    assert Path(name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--per-query nowhere/out.csv", "Cannot write nowhere/out.csv"),
        ("--per-query .", "not a regular file"),
        ("--per-query out.json", "such as queries.csv"),
        ("--per-query ./table.csv", "is an input"),
        ("--per-query link.csv", "is an input"),
        ("--plot out.bmp", ".png"),
        ("--plot out.svg --per-query out.svg", "its own file"),
    ],
)
def test_outputs_are_checked_before_any_input_is_read(shell, flags, message):
    shell.write("table.csv", "kept")
    os.symlink("table.csv", "link.csv")

    assert message in shell.refuses(f"score absent.npy --query-labels table.csv:label {flags}")
    assert Path("table.csv").read_text() == "kept\n"


def test_bad_input_leaves_an_earlier_output_as_it_was(shell):
    shell.write("out.csv", "kept")
    shell.save(scores=np.full((3, 3), np.nan))

    shell.refuses(f"{SCORE} --per-query out.csv")

    assert Path("out.csv").read_text() == "kept\n"
    assert sorted(os.listdir()) == ["out.csv", "relevance.npy", "scores.npy"]


def test_a_full_disk_leaves_no_file_and_loses_no_figure(shell, monkeypatch):
    def fail(path, *_, **__):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fail)

    done = shell.run(f"{SCORE} -m hit@1 --per-query out.csv")

    assert done.exit_code == 2 and "No space left" in done.stderr and "0.3333" in done.stdout
    assert sorted(os.listdir()) == ["relevance.npy", "scores.npy"]
