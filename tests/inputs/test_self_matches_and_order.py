import numpy as np
import pytest

from retreval import Embeddings, Relevance, Run, evaluate

POINTS = np.array([[1.0, 0], [0.9, 0.5], [0, 1], [0.4, 1]])
LABELS = [0, 1, 0, 1]


def test_one_set_that_finds_itself_is_warned_of_until_the_caller_decides():
    inputs = (Embeddings(POINTS), Relevance.from_labels(LABELS), "P@1")

    with pytest.warns(UserWarning, match="exclude_self=True"):
        assert evaluate(*inputs)["P@1"] == 1
    assert evaluate(*inputs, exclude_self=False)["P@1"] == 1
    assert evaluate(*inputs, exclude_self=True)["P@1"] == 0
    assert evaluate(*inputs, ignore=np.eye(4, dtype=bool))["P@1"] == 0


def test_queries_among_the_items_are_known_by_id_and_vector():
    scores = Embeddings(POINTS[[2, 0]], POINTS, "cosine", ["c", "a"], list("abcd"))
    qrels = {"c": {"d"}, "a": {"b"}}

    with pytest.warns(UserWarning, match="exclude_self=True"):
        assert evaluate(scores, qrels, "MRR")["MRR"] == 0.5
    assert evaluate(scores, qrels, "MRR", exclude_self=True)["MRR"] == 1


def test_a_run_that_returns_each_querys_own_id_first():
    run, qrels = {"a": ["a", "x"], "b": ["b", "y"]}, {"a": {"x"}, "b": {"y"}}

    with pytest.warns(UserWarning, match="exclude_self=True"):
        assert evaluate(run, qrels, "MRR")["MRR"] == 0.5
    assert evaluate(run, qrels, "MRR", exclude_self=True)["MRR"] == 1


def test_equal_ids_alone_are_no_sign():
    paired = {1: {1}, 2: {2}}

    assert evaluate({1: [1, 2], 2: [2, 1]}, paired, "MRR")["MRR"] == 1
    assert (
        evaluate(Embeddings(POINTS[::2], POINTS[1::2], "dot", [1, 2], [1, 2]), paired, "MRR")["MRR"]
        == 1
    )


def test_a_list_in_rank_order_is_not_turned_round():
    assert (
        evaluate(Run.from_topk([[0, 2, 1]]), [[1, 0, 0]], "hit@1", lower_is_better=True)["hit@1"]
        == 1
    )


def test_distances_that_arrive_nearest_first_are_warned_of():
    inputs = (Run.from_topk([[0, 2], [1, 0]], [[0.1, 0.5], [0.2, 0.3]]), np.eye(2, 3), "P@1")

    with pytest.warns(UserWarning, match="lower_is_better=True"):
        assert evaluate(*inputs)["P@1"] == 0
    assert evaluate(*inputs, lower_is_better=True)["P@1"] == 1
    assert evaluate(*inputs, lower_is_better=False)["P@1"] == 0


def test_the_signature_tells_ties_by_id_from_ties_by_index():
    run = evaluate({"q": {"b": 1, "a": 1}}, {"q": {"b": 1}}, "MRR", ties="first")
    matrix = evaluate([[1, 1]], [[1, 0]], "MRR", ties="first")

    assert (run["MRR"], matrix["MRR"]) == (0.5, 1)
    assert run.signature == matrix.signature.replace("|version", "|tie_order:id|version")


def test_the_tie_warning_offers_only_what_works():
    relevance = Relevance.from_labels([1], [1, 2], cameras=([1], [2, 2]))

    with pytest.warns(UserWarning, match='ties="best"') as caught:
        evaluate([[1, 1]], relevance, protocol="reid")
    assert "average" not in str(caught[0].message)
