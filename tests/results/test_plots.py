import sys

import numpy as np
import pytest

import retreval
from retreval import InputError, plots

pytest.importorskip("matplotlib")

# The relevant items rank 1 and 3 in the first row, and 2 in the second.
SCORES, RELEVANCE = [[4, 3, 2, 1], [4, 3, 2, 1]], [[1, 0, 1, 0], [0, 1, 0, 0]]


def panels(figure):
    assert figure._repr_png_().startswith(b"\x89PNG")
    return {axes.get_title(): axes for axes in figure.axes}


def test_summary_draws_the_curves():
    drawn = panels(plots.summary(retreval.evaluate(SCORES, RELEVANCE, "mAP", curves=True)))

    precision = dict(drawn["Precision against recall"].lines[0].get_xydata().tolist())
    hit, _, recall, _ = drawn["Hit and recall in the top k"].lines
    assert (precision[0.5], precision[1]) == pytest.approx(((1 + 1 / 2) / 2, (2 / 3 + 1 / 2) / 2))
    assert hit.get_xydata().tolist() == [[1, 0.5], [2, 1], [3, 1], [4, 1]]
    assert recall.get_xydata().tolist() == [[1, 0.25], [2, 0.75], [3, 1], [4, 1]]


def test_summary_without_curves_draws_the_spread_and_says_how_to_get_the_rest():
    figure = plots.summary(retreval.evaluate(SCORES, RELEVANCE, "MRR"))

    assert list(panels(figure)) == ["Spread over queries"]
    assert figure.axes[0].lines[0].get_xdata()[0] == (1 + 1 / 2) / 2
    assert "curves=True" in figure.get_supxlabel()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("scores", "relevance"), [(SCORES, RELEVANCE), ([[1]], [[1]])])
def test_fractions_ranks_and_dcg_each_get_their_own_axis(scores, relevance):
    metrics = ["hit@1", "mAP", "median_rank", "DCG"]
    result = retreval.evaluate(
        scores, relevance, metrics, direction="both", ties="first", curves=True
    )

    figure = plots.summary(result)

    panels(figure)
    labels = [[label.get_text() for label in axes.get_yticklabels()] for axes in figure.axes[2:]]
    assert labels == [["hit@1", "mAP"], ["median_rank"], ["DCG"]]


def test_differences_fills_the_significant_ones_and_keeps_names_as_text():
    relevance = np.tile([1, 0], (8, 1))
    right, wrong = (retreval.evaluate(sign * relevance, relevance, "MRR") for sign in (1, -1))
    report = retreval.compare({"a": wrong, r"$\oops$": right, "c": wrong})

    axes = panels(plots.differences(report))["MRR"]

    dots = [line for line in axes.lines if line.get_marker() == "o"]
    assert [dot.get_xdata()[0] for dot in dots] == [0.5, 0, -0.5]
    assert [dot.get_markerfacecolor() == "white" for dot in dots] == [False, True, False]


def test_curves_overlays_the_systems_under_their_names():
    results = {
        "_plain": retreval.evaluate(SCORES, RELEVANCE, "mAP", curves=True),
        r"$\oops$": retreval.evaluate(SCORES, RELEVANCE, "mAP", curves=True, lower_is_better=True),
    }

    figure = plots.curves(results)

    hits = [line.get_ydata().tolist() for line in panels(figure)["Hit in the top k"].lines]
    assert hits == [[0.5, 1, 1, 1], [0, 0.5, 1, 1]]
    assert len(figure.legends[0].get_texts()) == 2
    with pytest.raises(InputError, match="'bare' has no curves"):
        plots.curves({"bare": retreval.evaluate(SCORES, RELEVANCE, "mAP")})


def test_groups_draws_each_groups_value_and_their_unweighted_mean():
    result = retreval.evaluate([[2, 1]] * 3, [[1, 0], [1, 0], [0, 1]], "MRR")

    axes = panels(plots.groups(result.by(["cut", "cut", "wash"])))["MRR"]

    dots, mean = axes.lines
    assert (list(dots.get_xdata()), mean.get_xdata()[0]) == ([1, 0.5], 0.75)
    assert [label.get_text() for label in axes.get_yticklabels()] == ["cut (2)", "wash (1)"]


def test_the_wrong_object_is_refused():
    with pytest.raises(InputError, match=r"takes what retreval\.compare returns"):
        plots.differences(retreval.evaluate(SCORES, RELEVANCE, "mAP"))


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)

    with pytest.raises(InputError, match=r'pip install "\.\[plot\]"'):
        plots.summary(retreval.evaluate(SCORES, RELEVANCE, "mAP"))
