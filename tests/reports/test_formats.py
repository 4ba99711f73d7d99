import csv
import io
import json
import math
from pathlib import Path

import pytest

import retreval

# The relevant items rank 1, 2 and nowhere in the rows, and 2 and 1 in the columns.
SCORES = [[0.5, 0.1], [0.9, 0.8], [0.3, 0.2]]
RELEVANCE = [[1, 0], [0, 1], [0, 0]]


def stored(name):
    return json.loads(Path(__file__).with_name(name).read_text())


def assert_holds(found, expected):
    """Later releases may add keys, but keep every stored one and its value."""
    if isinstance(expected, dict):
        for key in expected:
            assert_holds(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    elif isinstance(expected, str):
        assert found.partition("|version:")[0] == expected.partition("|version:")[0]
    else:
        assert found == pytest.approx(expected)


def test_result_json_keeps_format_1():
    result = retreval.evaluate(SCORES, RELEVANCE, "MRR", ties="first", kernel="sort")

    assert_holds(json.loads(result.render("json")), stored("result_format_1.json"))


def test_comparison_json_keeps_format_1():
    old = retreval.evaluate(SCORES, RELEVANCE, "MRR")
    new = retreval.evaluate([[2, 1], [3, 4], [5, 6]], RELEVANCE, "MRR")

    report = retreval.compare({"old": old, "new": new})

    assert_holds(json.loads(report.render("json")), stored("comparison_format_1.json"))


def test_table_json_keeps_format_1():
    old, new = (retreval.evaluate(scores, RELEVANCE, "MRR") for scores in (SCORES, RELEVANCE))

    table = retreval.table({"a": {"set": [old, new]}, "b": {"set": old}})

    assert_holds(json.loads(table.render("json")), stored("table_format_1.json"))


def test_percent_scales_fractions_but_not_ranks_or_dcg():
    result = retreval.evaluate(SCORES, RELEVANCE, ["MRR", "mean_rank", "DCG"])

    lines = [line.split() for line in result.render(percent=True).splitlines()]

    dcg = f"{(1 + 1 / math.log2(3)) / 2:.4f}"
    assert lines[1:4] == [["MRR", "(%)", "75.00"], ["mean_rank", "1.50"], ["DCG", dcg]]
    assert json.loads(result.render("json", percent=True))["metrics"]["MRR"]["mean"] == 0.75


def test_csv_has_every_digit_and_quotes_a_name_with_a_comma():
    name = "mAP(norm=min,rel=1)@3"
    result = retreval.evaluate([[3, 2, 1]], [[0, 0, 1]], name)

    rows = list(csv.reader(io.StringIO(result.render("csv"))))

    assert rows == [["metric", "rows"], [name, repr(1 / 3)]]


def test_a_result_prints_its_figures_and_what_was_left_out():
    result = retreval.evaluate(SCORES, RELEVANCE, "MRR", direction="both")

    assert repr(result).split("\n")[:4] == [
        "metric    rows  columns    mean",
        "MRR     0.7500   0.7500  0.7500",
        "",
        "rows with nothing to find: 1, left out (MRR)",
    ]
    assert "<td>MRR</td><td>0.7500</td>" in result._repr_html_()


@pytest.fixture
def report():
    relevance = [[1, 0]] * 6 + [[0, 1]] * 6
    right, wrong = [[9, 1]] * 6 + [[1, 9]] * 6, [[1, 9]] * 6 + [[9, 1]] * 6
    systems = {"ours_v2": right, "<old>": wrong, "same": wrong}
    arguments = {"metrics": "hit@1", "direction": "both", "ties": "first"}
    return retreval.compare(
        {
            name: retreval.evaluate(scores, relevance, **arguments)
            for name, scores in systems.items()
        }
    )


def test_the_papers_table_marks_significant_gains_in_each_direction_only(report):
    latex = report.render("latex", percent=True)

    assert r"rows & (a) ours\_v2 & \textbf{100.00}\rlap{$^{b,c}$} \\" in latex
    assert r" & (b) \textless{}old\textgreater{} & 0.00 \\" in latex
    assert r"mean & (a) ours\_v2 & \textbf{100.00} \\" in latex


def test_a_report_shows_in_a_notebook(report):
    assert "<b>1.0000</b><sup>b,c</sup>" in report._repr_html_()
    assert "&lt;old&gt;" in report._repr_html_()


def test_a_reports_csv_has_one_row_for_each_pair_and_direction(report):
    rows = list(csv.DictReader(io.StringIO(report.render("csv"))))

    assert [(row["direction"], row["system"], row["baseline"]) for row in rows[2:4]] == [
        ("rows", "same", "<old>"),
        ("columns", "<old>", "ours_v2"),
    ]
    assert [rows[0][key] for key in ("difference", "significant", "losses")] == [
        "-1.0",
        "True",
        "12",
    ]
