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


def losing_on_cut():
    relevance = [[1, 0]] * 4
    old = retreval.evaluate([[1, 2], [1, 2], [2, 1], [2, 1]], relevance, "MRR")
    new = retreval.evaluate([[2, 1], [1, 2], [1, 2], [1, 2]], relevance, "MRR")
    return retreval.compare({"old": old, "new": new})


def test_groups_draws_a_reports_differences_with_the_worst_first():
    axes = panels(plots.groups(losing_on_cut().by(["add", "add", "cut", "cut"])))["MRR"]

    assert [label.get_text() for label in axes.get_yticklabels()] == ["cut (2)", "add (2)"]
    assert list(axes.lines[0].get_xdata()) == [-0.5, 0.25]


def test_plots_take_names_for_the_directions():
    result = retreval.evaluate(SCORES, RELEVANCE, "mAP", direction="both", curves=True)
    names = ("V→T", r"$\oops$")
    report = retreval.compare({"a": result, "b": result}, names=names)

    for figure in (plots.summary(result, names), plots.differences(report)):
        panels(figure)
        assert figure.legends[0].get_texts()[0].get_text().strip() == "V→T"
    assert "Hit in the top k, V→T" in panels(plots.curves({"a": result}, names))


WITH_CURVES = retreval.evaluate(SCORES, RELEVANCE, "mAP", curves=True)


@pytest.mark.parametrize(
    ("plot", "arguments", "count"),
    [
        (plots.summary, [WITH_CURVES], 3),
        (plots.curves, [{"a": WITH_CURVES}], 2),
        (plots.groups, [WITH_CURVES.by([1, 2])], 1),
        (plots.groups, [losing_on_cut().by([1, 1, 2, 2])], 1),
        (plots.differences, [losing_on_cut()], 1),
        (plots.ranking, [retreval.explain([[2, 1]], [[1, 0]], 0), np.zeros((2, 4, 4))], 3),
    ],
)
def test_each_plot_draws_into_the_users_axes_or_figure(plot, arguments, count):
    from matplotlib.figure import Figure

    with_axes, with_parts = Figure(), Figure()
    *given, other = with_axes.subplots(count + 1)
    left, right = with_parts.subfigures(1, 2)

    assert plot(*arguments, ax=given if count > 1 else given[0]) is with_axes
    assert plot(*arguments, figure=right) is with_parts

    assert all(axes.get_title() for axes in given) and not other.has_data()
    assert (len(left.axes), len(right.axes)) == (0, count)
    with pytest.raises(InputError, match=f"has {count} panel"):
        plot(*arguments, ax=[*given, other])


def test_ranking_shows_each_systems_pictures_framed_by_relevance():
    systems = {"old": [[3, 2, 1]], r"$\oops$": [[1, 2, 3]]}
    explained = retreval.explain(systems, [[1, 0, 0]], 0, k=1, side_by_side=True)
    items = [np.full((3, 5, 6), at / 10) for at in range(3)]  # with the channels first

    figure = plots.ranking(explained, ([np.ones((2, 2))], items))

    panels(figure)
    drawn = [axes for axes in figure.axes if axes.images]
    assert [axes.get_title() for axes in drawn] == ["query", "rank 1", "query", "rank 1", "rank 3"]
    assert [axes.images[0].get_array().max() for axes in drawn] == [1, 0, 1, 0.2, 0]
    hit, miss, late_hit = (drawn[at].spines["top"].get_edgecolor() for at in (1, 3, 4))
    assert hit == late_hit != miss


def test_ranking_reads_files_by_id_and_names_one_that_is_missing(tmp_path):
    from PIL import Image

    explained = retreval.explain({"q": {"a": 1.0}}, {"q": {"b": 1}}, "q")
    Image.new("RGB", (900, 300), "red").save(tmp_path / "a.png")
    paths = {"a": tmp_path / "a.png", "b": str(tmp_path / "a.png")}

    assert list(panels(plots.ranking(explained, paths))) == ["query", "rank 1", "not retrieved"]
    for images, mention in [
        ({"a": paths["a"]}, "no picture of 'b'"),
        (list(paths.values()), "no picture of 'a'"),
        (lambda name: tmp_path / f"{name}.png", r"b\.png: No such file"),
        ({"a": 5, "b": 5}, "must be a path"),
    ]:
        with pytest.raises(InputError, match=mention):
            plots.ranking(explained, images)
