"""Runs that list an id twice, that arrive worst first, and that are re-ranked."""

import numpy as np
import pandas as pd
import pytest

import retreval
from retreval import InputError, Run, evaluate

# The chunks of a, a, b and c, best first.
ITEMS, SCORES = ["a", "a", "b", "c"], [0.9, 0.8, 0.7, 0.1]


@pytest.fixture(params=["topk", "table", "file"])
def build(request, tmp_path):
    def build(items, scores, **options):
        if request.param == "topk":
            return Run.from_topk([range(len(items))], [scores], ["q"], items, **options)
        table = pd.DataFrame({"qid": "q", "docno": items, "score": scores})
        if request.param == "table":
            return Run.from_table(table, **options)
        table.to_csv(tmp_path / "run.csv", index=False)
        return retreval.load(tmp_path / "run.csv", "run", **options)

    return build


def rank_of(run, item, **options):
    return 1 / evaluate(run, {"q": [item]}, "MRR", **options)["MRR"]


def test_a_repeated_id_is_refused_with_both_ways_to_read_it(build):
    with pytest.raises(InputError, match=r"'a'.*repeats=\"best\".*repeats=\"keep\""):
        build(ITEMS, SCORES)
    with pytest.raises(InputError, match="'best', 'keep'"):
        build(ITEMS, SCORES, repeats="max")


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 1, 2, 0]])
@pytest.mark.parametrize(("repeats", "ranks"), [("best", [1, 2, 3]), ("keep", [1, 3, 4])])
def test_an_id_ranks_as_its_best_entry(build, repeats, ranks, order):
    items, scores = np.array(ITEMS)[order], np.array(SCORES)[order]

    run, distances = (
        build(items, scores, repeats=repeats),
        build(items, 1 - scores, repeats=repeats),
    )

    assert [rank_of(run, item) for item in "abc"] == ranks
    assert [rank_of(distances, item, lower_is_better=True) for item in "abc"] == ranks
    assert evaluate(run, {"q": ["a"]}, "P@2")["P@2"] == 1 / 2


def test_the_best_of_distances_is_the_lowest(build):
    run = build(["a", "b", "a"], [0.1, 0.5, 0.9], repeats="best")

    assert rank_of(run, "a") == rank_of(run, "a", lower_is_better=True) == 1


def test_a_kept_repeat_never_wins_a_tie_with_its_own_item(build):
    assert rank_of(build(["a", "a", "b"], [0.5, 0.5, 0.1], repeats="keep"), "a") == 1


@pytest.mark.parametrize(("repeats", "expected"), [("best", 1 / 2), ("keep", 1 / 3)])
def test_repeats_in_lists_and_among_bare_indices(repeats, expected):
    by_position = Run.from_topk([[2, 2, 0]], repeats=repeats)

    assert 1 / rank_of(Run.from_dict({"q": ["a", "a", "b"]}, repeats=repeats), "b") == expected
    assert evaluate(by_position, [[1, 0, 0]], "MRR")["MRR"] == expected
    assert evaluate(by_position, [[0, 0, 1]], "P@2")["P@2"] == 1 / 2


def test_rising_lists_are_noticed_from_every_origin(build):
    items, rising = [f"d{number}" for number in range(30)], np.arange(30) / 8

    assert build(items, rising).is_worst_first
    assert Run.from_dict({"q": dict(zip(items, rising, strict=True))}).is_worst_first
    assert not build(items[:21], rising[:21]).is_worst_first
    assert not build(items, rising[::-1]).is_worst_first
    assert not build(items, np.roll(rising, 1)).is_worst_first


def test_ranks_say_whether_scores_are_distances(tmp_path):
    def is_worst_first(ranks, scores):
        pairs = list(zip(ranks, scores, strict=True))
        path = tmp_path / "run.txt"
        path.write_text("".join(f"q Q0 d{at} {r} {s} t\n" for at, (r, s) in enumerate(pairs)))
        table = pd.DataFrame(pairs, columns=["rank", "score"]).assign(
            qid=1, docno=range(len(pairs))
        )
        assert Run.from_table(table).is_worst_first == retreval.load(path).is_worst_first
        return retreval.load(path).is_worst_first

    assert is_worst_first([3, 2, 1], [0.9, 0.5, 0.1])
    assert not is_worst_first(range(30, 0, -1), np.arange(30) / 8)
    assert is_worst_first([0] * 30, np.arange(30) / 8)


def test_rerank_keeps_the_ids_and_the_rest():
    run = Run.from_dict({"q": {"a": 90, "b": 80, "c": 70, "d": 70, "e": 5}, "r": {"x": 1}, "s": {}})

    reranked = run.rerank([[-7.5, -2], [3, np.nan], [0, 0]])

    lists = reranked.to_dict()
    assert [list(lists[query]) for query in "qrs"] == [["b", "a", "c", "d", "e"], ["x"], []]
    assert (lists["q"]["b"], lists["q"]["a"], lists["r"]["x"]) == (-2, -7.5, 3)
    assert -7.5 > lists["q"]["c"] == lists["q"]["d"] > lists["q"]["e"]
    assert rank_of(reranked, "a") == 2


def test_rerank_by_position_and_of_distances():
    distances = Run.from_topk([np.arange(30)], [np.arange(30) / 8])

    assert Run.from_topk([[4, 2, 7]]).rerank([[0, 1]]).indices.tolist() == [[2, 4, 7]]
    with pytest.raises(InputError, match="lower_is_better"):
        distances.rerank([[0, 1]])
    assert distances.rerank([[0, 1]], lower_is_better=True).indices[0, :4].tolist() == [1, 0, 2, 3]


@pytest.mark.parametrize("scores", [[[1, 2, 3]], [[1], [2]], [[1, np.nan]], [1, 2]])
def test_rerank_refuses_scores_that_do_not_fit(scores):
    with pytest.raises(InputError, match="scores"):
        Run.from_topk([[4, 2]]).rerank(scores)


def test_large_integer_scores_stay_exact_beside_padding():
    run = Run.from_topk([[0, 1, -1]], [[2**60, 2**60 + 1, 0]])

    assert run.scores[0, :2].tolist() == [2**60 + 1, 2**60]
    assert run.to_dict() == {"0": {"1": 2**60 + 1, "0": 2**60}}
