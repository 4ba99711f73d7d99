"""What users pickled with a release opens in this one. Values are worked by hand from `inputs`."""

import pickle
from pathlib import Path

import pytest

import retreval
from retreval import InputError
from tests.stored import inputs

RELEASES = sorted(Path(__file__).parent.glob("release-*"))
LAST_WITH_TIES_FIRST = Path(__file__).with_name("release-3")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request):
    return lambda name: pickle.loads((request.param / f"{name}.pkl").read_bytes())


def test_a_result_keeps_its_values_and_curves(stored):
    result = stored("result")

    assert list(result) == inputs.METRICS
    by_hand = [(1 + 2 / 4) / 2, (1 + 2 / 3) / 2, (1 / 3 + 2 / 4) / 2]
    assert result.per_query("map", "rows").tolist() == pytest.approx(by_hand)
    assert result.rows["hit@1"] == pytest.approx(2 / 3)
    assert "median_rank" in result.render("latex")
    assert result.to_dict()["shape"] == [3, 4]
    assert result.signature.endswith("|version:0.1.0")
    hit_curve = retreval.plots.summary(result).axes[1].lines[0]
    assert hit_curve.get_ydata().tolist() == pytest.approx([2 / 3, 2 / 3, 1, 1])


@pytest.mark.parametrize("name", ["result", "run_result"])
def test_an_old_result_compares_with_a_new_one(stored, name):
    old = pickle.loads(pickle.dumps(stored(name)))

    report = retreval.compare({"old": old, "new": getattr(inputs, name)()})

    found = report.difference("mAP", "new", "old", "rows")
    assert (found.mean, found.wins, found.losses) == (0, 0, 0)


def test_a_comparison_keeps_its_differences(stored):
    report = stored("comparison")

    found = report.difference("hit@1", "new", "old", "rows")

    assert (found.mean, found.wins, found.ties) == (pytest.approx(1 / 3), 1, 2)
    assert report.to_dict()["results"]["old"]["metrics"]["hit@1"]["rows"] == pytest.approx(2 / 3)
    assert "new vs old" in str(report)
    assert report.changed("hit@1", "new", "old", direction="rows").index.tolist() == [2]


@pytest.mark.parametrize("kernel", ["sort", "count"])
def test_a_relevance_scores_as_before(stored, kernel):
    held = stored("relevances")

    def first_ranks(name, scores=inputs.SCORES, **options):
        result = retreval.evaluate(scores, held[name], "mean_rank", kernel=kernel, **options)
        return result.per_query("mean_rank").tolist()

    assert first_ranks("dense") == [1, 1, 3]
    assert first_ranks("dense", direction="columns") == [1, 1, 2, 3]
    assert first_ranks("labels") == [1, 3, 2]
    assert first_ranks("label sets") == [1, 1, 1]
    assert first_ranks("qrels", inputs.RUN) == [2, 2]
    assert first_ranks("one set", inputs.SCORES[:, :3], protocol="metric-learning")[::2] == [2, 1]


def test_runs_vectors_and_tables_open():
    held = pickle.loads((LAST_WITH_TIES_FIRST / "others.pkl").read_bytes())

    assert held["run"].to_dict() == inputs.RUN
    assert held["top"].indices.tolist() == [[0, 1], [1, 3], [2, 0]]
    for scores in (held["embeddings"], held["loaded"]):
        result = retreval.evaluate(scores, inputs.GRADES, "mean_rank")
        assert result.to_frame()["mean_rank"].to_dict() == {"a": 1, "b": 1, "c": 3}
    assert held["rows"]["hit@1"] == pytest.approx(2 / 3)
    assert "0.6667" in held["table"].render("latex")


@pytest.mark.parametrize(
    "name", ["untied", "tied_beyond_cutoff", "run_untied", "run_tied_under_trec"]
)
def test_a_saved_result_that_no_default_moved_stands_beside_a_new_one(name):
    old, new = retreval.load(LAST_WITH_TIES_FIRST / f"{name}.json"), inputs.with_ties()[name]

    report = retreval.compare({"old": old, "new": new})
    columns = retreval.table({"old": old, "new": new}).to_dict()["columns"]

    assert report.difference(next(iter(new)), "new", "old").mean == 0
    assert columns[0]["best"] == ["old", "new"]


@pytest.mark.parametrize("join", [retreval.compare, retreval.table])
@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("tied", "ties"),
        ("tied_across_cutoff", "ties"),
        ("vectors_tied_across_cutoff", "ties"),
        ("run_tied", "ties"),
        ("run_with_empty_query", "empty"),
    ],
)
def test_a_saved_result_that_a_default_moved_is_refused(join, name, part):
    old, new = retreval.load(LAST_WITH_TIES_FIRST / f"{name}.json"), inputs.with_ties()[name]

    assert dict(old) != dict(new)
    with pytest.raises(InputError, match=f"differ in {part}"):
        join({"old": old, "new": new})
