import csv
import json

import numpy as np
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
        ({"a": at_rank(1).rows}, "what retreval.evaluate returns"),
        ({}, "an entry for each system"),
    ],
)
def test_a_column_of_unlike_figures_is_refused(results, mention):
    with pytest.raises(InputError, match=mention):
        table(results)


def at_ranks(ranks, metrics=("MRR", "mean_rank"), items=10):
    scores = np.tile(-np.arange(float(items)), (len(ranks), 1))
    scores[:, 0] = 0.5 - np.array(ranks)
    return evaluate(scores, np.eye(1, items).repeat(len(ranks), 0), metrics)


@pytest.mark.parametrize(
    "results",
    [
        {"full": at_ranks([4, 2]), "sampled": at_ranks([1, 2], items=3)},
        {"folds": [at_ranks([4, 2]), at_ranks([1, 2, 3])]},
        {"a": evaluate([[2, 1]], [[1, 0]], "MRR"), "b": evaluate([[2, 1]], [[0, 1]], "MRR")},
    ],
)
def test_results_of_different_queries_or_relevance_need_accepting(results):
    with pytest.raises(InputError, match=r'different relevance.*accept="different-queries"'):
        table(results)

    assert table(results, accept="different-queries").to_dict()["systems"] == list(results)


def test_copied_numbers_are_marked_and_can_be_the_best():
    made = table({"Prior": {"mrr": 0.6, "mean_rank": 3}, "Ours": at_rank(2)}, digits=1)

    assert "| Prior | **0.6**<sup>†</sup> | 3.0<sup>†</sup> |" in made.render("markdown")
    assert "| Ours | 0.5 | **2.0** |" in made.render("markdown")
    assert r"\textbf{60.0}\rlap{$^{\dagger}$}" in made.render("latex", percent=True)
    assert made.render("latex").isascii()
    assert "† Copied" in str(made)
    assert [column["copied"] for column in made.to_dict()["columns"]] == [["Prior"]] * 2


def test_copied_numbers_find_their_data_set_and_direction():
    ours = evaluate([[2, 1], [4, 3]], [[1, 0], [0, 1]], "MRR", direction="both")
    results = {
        "bare": {"MRR": 0.1},
        "each": {"set": {"MRR": {"V→T": 0.2, "columns": 0.4}}},
        "ours": {"set": ours},
    }

    columns = table(results, names=("V→T", "T→V")).to_dict()["columns"]

    assert [
        {system: value["mean"] for system, value in column["figures"].items()} for column in columns
    ] == [
        {"each": 0.2, "ours": 0.75},
        {"each": 0.4, "ours": 0.75},
        {"bare": 0.1, "each": pytest.approx(0.3), "ours": 0.75},
    ]


@pytest.mark.parametrize(
    ("numbers", "mention"),
    [
        ({"MRR": 41.2}, "Divide a percentage by 100"),
        ({"MRR": float("nan")}, "must be a number"),
        ({"mean_rank": 0.5}, "from 1 up"),
        ({"MRR": 0.4, "mean_rank": "3"}, "must be a number"),
        ({"hit@1,5": 0.4}, "several metrics"),
        ({"MRR": 0.4}, "which data set"),
    ],
)
def test_odd_copied_numbers_are_refused(numbers, mention):
    with pytest.raises(InputError, match=mention):
        table({"prior": numbers, "ours": {"a": at_rank(1), "b": at_rank(1)}})


def test_a_baseline_marks_significant_gains_alone():
    results = {
        "base": [at_ranks([4, 5, 6] * 5), at_ranks([5, 4, 6] * 5)],
        "better": at_ranks([1, 2, 2] * 5),
        "lucky": at_ranks([1] + [5, 4, 6] * 4 + [6, 5]),
        "worse": at_ranks([8, 9, 9] * 5),
        "prior": {"MRR": 0.9},
    }

    made = table(results, baseline="base")

    assert [column["significant_gains"] for column in made.to_dict()["columns"]] == [["better"]] * 2
    assert "‡ Significantly better than base" in str(made)
    with pytest.raises(InputError, match="Copied numbers cannot be tested"):
        table(results, baseline="prior")


def test_control_characters_in_names_are_spelt_out_in_html():
    html = table({"a\u202e": {"set\x1b[2J\u202e": at_rank(1)}}, baseline="a\u202e")._repr_html_()

    assert html.isprintable()
    assert r"set\x1b[2J\u202e" in html
