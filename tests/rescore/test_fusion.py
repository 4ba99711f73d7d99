import numpy as np
import pytest

import retreval
from retreval import InputError, Run
from retreval.rescore import fuse

FIRST = {"q": {"a": 9, "b": 5, "c": 1}, "alone": {"x": 2, "y": 2}}
SECOND = {"other": {}, "q": {"d": 0.1, "b": 0.3}}


def test_reciprocal_ranks_are_summed_over_the_runs_that_list_an_item():
    assert fuse([FIRST, SECOND], weights=[1, 2]).to_dict() == {
        "q": pytest.approx({"b": 1 / 62 + 2 / 61, "d": 2 / 62, "a": 1 / 61, "c": 1 / 63}),
        "alone": pytest.approx({"x": 1 / 61, "y": 1 / 62}),
        "other": {},
    }


def test_scores_are_scaled_within_each_query_and_equal_ones_give_nothing():
    fused = fuse([FIRST, SECOND], "sum", np.array([1, 2])).to_dict()

    assert fused == {
        "q": {"b": 2.5, "a": 1, "c": 0, "d": 0},
        "alone": {"x": 0, "y": 0},
        "other": {},
    }


def test_runs_without_ids_go_by_position():
    fused = fuse([Run.from_topk([[2, 0]]), retreval.top_k([[5, 1, 0, 3]], 2)])

    result = retreval.evaluate(fused, [[0, 0, 1, 0]], "MRR")

    assert fused.indices.tolist() == [[0, 2, 3]]
    assert result["MRR"] == 1 / 2
    assert "rescore:fuse(method=rrf)" in result.signature


def test_galleries_in_different_orders_go_by_id_and_keep_no_positions():
    runs = [Run.from_topk([[0, 1]], None, ["q"], ids) for ids in (list("abc"), list("cba"))]

    assert list(fuse(runs).to_dict()["q"]) == ["b", "a", "c"]
    assert fuse(runs[1:] * 2).indices.tolist() == [[0, 1]]
    with pytest.raises(InputError, match="ids"):
        retreval.evaluate(fuse(runs), [[1, 0, 0]], "MRR")


def test_items_with_the_same_ranks_in_different_runs_are_tied():
    runs = [{"q": np.roll(list("abcdefg"), shift).tolist()} for shift in range(7)]

    assert len(set(fuse(runs).to_dict()["q"].values())) == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:unsafe cast")
@pytest.mark.parametrize("method", ["rrf", "sum"])
def test_fusion_equals_ranx(method):
    ranx, rng = pytest.importorskip("ranx"), np.random.default_rng(0)
    # ranx has no rule for the ranks of tied scores.
    draw = rng.random if method == "rrf" else lambda: float(rng.integers(5))
    runs = [
        {f"q{q}": {f"d{d}": draw() for d in rng.permutation(30)[:12]} for q in range(8)}
        for _ in range(3)
    ]
    weights = None if method == "rrf" else [0.5, 0.3, 0.2]
    theirs = (
        {"method": "wsum", "params": {"weights": weights}}
        if weights
        else {"method": "rrf", "norm": None}
    )

    wanted = ranx.fuse(list(map(ranx.Run, runs)), **theirs).to_dict()

    assert fuse(runs, method, weights).to_dict() == {
        query: pytest.approx(own) for query, own in wanted.items()
    }


def test_distances_are_refused_until_they_are_stated():
    items = np.arange(30)[None]
    runs = [Run.from_topk(items), Run.from_topk(items, items / 10)]

    with pytest.raises(InputError, match=r"runs\[1\] have their lowest score first"):
        fuse(runs)
    assert fuse(runs, lower_is_better=[False, True]).scores[0, 0] == 2 / 61
    assert fuse(runs, "sum", lower_is_better=[None, True]).scores[0, 0] == 2
    assert fuse(runs, lower_is_better=False).scores[0, 0] == 1 / 61 + 1 / 90


def test_k_is_added_to_each_rank_and_named_in_the_signature():
    fused = fuse([{"q": ["a", "b"]}, {"q": ["b"]}], k=1)

    assert fused.to_dict() == {"q": {"b": 1 / 3 + 1 / 2, "a": 1 / 2}}
    assert fused.rescoring == "fuse(method=rrf,k=1)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FIRST,), "must be a list of runs"),
        (([],), "runs is empty"),
        (([np.eye(2)],), "top_k"),
        (([FIRST, SECOND], "max"), "must be one of"),
        (([FIRST, SECOND], "rrf", [1]), "a list of 2 numbers"),
        (([FIRST, SECOND], "rrf", [1, -1]), "from 0 up"),
        (([FIRST, Run.from_topk([[0]])],), "only positions"),
        (([Run.from_topk([[0], [1]]), Run.from_topk([[0]])],), "1 and 2 queries"),
        (([{"q": {"a": np.inf}}], "sum"), "infinite"),
    ],
)
def test_what_cannot_be_fused_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        fuse(*arguments)
