import csv
import json

import pytest

from retreval import InputError, evaluate, table


def at_rank(rank, metrics=("MRR", "mean_rank"), **options):
    """The first item is the relevant one. At a rank such as 2.5 it ties with another."""
    score = 0.5 - rank
    return evaluate([[score, -1, -2, -3, -4]], [[1, 0, 0, 0, 0]], metrics, **options)


RESULTS = {
    "R&D_50%": {"V→T set": [at_rank(1), at_rank(2)], "other": at_rank(4, "MRR")},
    "=base": {"V→T set": at_rank(5), "other": at_rank(2, "MRR")},
}


def test_seeds_give_a_mean_and_deviation_and_the_best_is_bold():
    lines = table(RESULTS, digits=2).render("markdown").replace(" ", "").splitlines()

    assert lines[4].endswith("|**0.75±0.35**|**1.50±0.71**|0.25|")
    assert lines[5].endswith("|0.20|5.00|**0.50**|")


def test_names_stay_text_in_latex_and_csv():
    latex, sheet = (table(RESULTS).render(format, percent=True) for format in ("latex", "csv"))

    assert r"R\&D\_50\%" in latex
    assert r"V$\rightarrow$T" in latex
    rows = list(csv.reader(sheet.splitlines()))
    assert (rows[2][0], float(rows[2][1])) == ("'=base", 20)


def test_directions_take_the_callers_names():
    result = evaluate([[2, 1], [4, 3]], [[1, 0], [0, 1]], "MRR", direction="both")

    columns = json.loads(table({"ours": result}, names=("V→T", "T→V")).render("json"))["columns"]

    assert {of["direction"]: of["figures"]["ours"]["mean"] for of in columns} == {
        "V→T": 0.75,
        "T→V": 0.75,
        "mean": 0.75,
    }


@pytest.mark.parametrize(
    ("results", "mention"),
    [
        ({"a": at_rank(1.5), "b": at_rank(1.5, ties="last")}, "differ in ties"),
        ({"a": [at_rank(1), at_rank(1, "MRR")]}, "Only 1 of the 2 seeds"),
        ({"a": 0.5}, "what retreval.evaluate returns"),
        ({}, "an entry for each system"),
    ],
)
def test_a_column_of_unlike_figures_is_refused(results, mention):
    with pytest.raises(InputError, match=mention):
        table(results)
