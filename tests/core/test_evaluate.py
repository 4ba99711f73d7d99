"""The arguments of `evaluate`: protocols, rules, names, devices, and what is refused."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
import torch

import retreval
from retreval import Embeddings, InputError, Relevance
from retreval.backends.budget import parse_bytes
from retreval.backends.devices import gpu_count
from tests.engines import SECOND_DEVICE, Engine

SCORES = np.array([[3.0, 2, 1], [1, 2, 3], [2, 3, 1]])
GRADES = np.array([[0, 1, 0], [0, 1, 1], [1, 0, 0]])


@pytest.mark.parametrize(
    ("protocol", "names", "has_columns"),
    [
        (None, "graded_mAP nDCG@R", True),
        ("image-text", "hit@1 hit@5 hit@10 median_rank mean_rank", True),
        ("metric-learning", "P@1 P@R mAP@R", False),
        ("reid", "mAP hit@1 hit@5 hit@10 mINP", False),
        ("Oxford", "mAP(rule=trapezoid)", False),
        ("trec", "mAP nDCG@10 P@10 recall@1000 MRR", False),
    ],
)
def test_each_protocol_has_its_metrics_and_direction(protocol, names, has_columns):
    options = {"ignore": False, "exclude_self": False, "ties": "first"}

    result = retreval.evaluate(SCORES, GRADES, protocol=protocol, **options)

    assert list(result) == names.split()
    assert bool(result.columns) == has_columns


def test_both_directions_give_their_mean():
    result = retreval.evaluate(SCORES, GRADES, "MRR", direction="both", ties="first")

    assert result.rows["MRR"] == pytest.approx((1 / 2 + 1 + 1 / 2) / 3)
    assert result.columns["MRR"] == pytest.approx((1 / 2 + 1 / 2 + 1) / 3)
    assert result.flat(("v2t", "t2v"))["mean/MRR"] == result["MRR"] == pytest.approx(2 / 3)


def test_metric_learning_excludes_self_when_one_set_was_given():
    points, labels = np.array([[1, 0], [1, 0.1], [0, 1], [0.1, 1]]), [0, 1, 0, 1]
    two_sets = Relevance.from_labels(labels, labels)

    for scores, relevance in [
        (Embeddings(points), two_sets),
        (points @ points.T, Relevance.from_labels(labels)),
    ]:
        assert (
            retreval.evaluate(scores, relevance, protocol="metric-learning", ties="first")["P@1"]
            == 0
        )
    with pytest.raises(InputError, match="exclude_self"):
        retreval.evaluate(points @ points.T, two_sets, protocol="metric-learning")


@pytest.mark.parametrize(
    "ignore",
    [
        [True, False, False],
        [[1, 0, 0]],
        torch.tensor([True, False, False]),
        Relevance.from_labels([0, 0, 0], [0, 1, 1]),
        scipy.sparse.csr_array(np.array([[1, 0, 0]] * 3)),
    ],
)
def test_every_form_of_ignore_adds_to_exclude_self(engine, ignore):
    result = engine.evaluate(SCORES, GRADES, "mAP", ignore=ignore, exclude_self=True)

    np.testing.assert_equal(result.per_query("mAP"), [1, 1, np.nan])


def test_rank_metrics_skip_empty_queries_even_under_zero():
    result = retreval.evaluate(
        [[2, 1], [2, 1]], [[0, 1], [0, 0]], ["mean_rank", "MRR"], empty="zero"
    )

    assert dict(result) == {"mean_rank": 2, "MRR": 0.25}
    assert result.to_dict()["empty_queries"]["MRR"]["rows"] == 1


def test_ties_are_averaged_and_their_share_is_kept():
    result = retreval.evaluate([[1, 1, 2, 3]], [[1, 0, 1, 0]], "mAP")

    assert result["mAP"] == pytest.approx((1 / 2 + (2 / 3 + 2 / 4) / 2) / 2)
    assert result.to_dict()["tied_share"]["rows"] == 0.5


def test_any_spelling_finds_a_metric():
    result = retreval.evaluate(SCORES, GRADES, ["NDCG @ 2", "map(norm=R, rel=1.0)@r", "hit@1,2"])

    assert list(result) == ["NDCG @ 2", "map(norm=R, rel=1.0)@r", "hit@1", "hit@2"]
    assert result["mAP(rel=1)@R"] == pytest.approx(1 / 3)
    assert result["nDCG(gain=linear)@2"] == result["NDCG @ 2"]
    with pytest.raises(InputError, match=r"holds NDCG.*metrics=\['mAP'\]"):
        result["mAP"]


def test_inputs_are_not_modified(engine):
    scores, grades = SCORES.copy(), GRADES / 2 - 0.25 + 0.75 * GRADES

    engine.evaluate(
        scores, engine.put(grades), lower_is_better=True, ties="worst", exclude_self=True
    )

    assert (scores == SCORES).all()
    assert (grades == 1.25 * GRADES - 0.25).all()


def test_the_engine_follows_the_scores_and_their_size():
    large = np.random.default_rng(0).random((1000, 1000))
    tensor = torch.tensor(large, requires_grad=True)

    assert retreval.evaluate(SCORES, GRADES, "mAP").engine == "numpy:sort"
    assert retreval.evaluate(torch.tensor(SCORES), GRADES, "mAP").engine == "torch:cpu:sort"
    assert retreval.evaluate(large, np.eye(1000), "mAP").engine == "numpy:count"
    assert retreval.evaluate(tensor, np.eye(1000), "mAP").engine == "torch:cpu:count"


@pytest.mark.parametrize("room", [200, 10])
def test_a_device_that_runs_out_of_memory_gets_smaller_blocks(monkeypatch, room):
    scores, comparable = np.random.default_rng(0).random((30, 30)), SECOND_DEVICE.comparable

    def compare_if_it_fits(block, lower_is_better):
        if block.size > room:
            raise MemoryError
        return comparable(block, lower_is_better)

    monkeypatch.setattr(SECOND_DEVICE, "comparable", compare_if_it_fits)
    monkeypatch.setattr(SECOND_DEVICE, "is_out_of_memory", lambda e: isinstance(e, MemoryError))
    evaluate = Engine("strict", "device1", "sort").evaluate

    if room < 30:
        with pytest.raises(InputError, match="out of memory with one query"):
            evaluate(scores, np.eye(30), "mean_rank")
    else:
        ranks = evaluate(scores, np.eye(30), "mean_rank").per_query("mean_rank")
        assert (ranks == (scores >= scores.diagonal()[:, None]).sum(axis=1)).all()


def test_a_nan_is_placed_whichever_direction_and_block_meets_it(engine):
    scores = np.random.default_rng(0).random((40, 50))
    scores[31, 44] = np.nan

    for direction in ("rows", "columns"):
        with pytest.raises(InputError, match="scores holds NaN at row 31, column 44"):
            engine.evaluate(scores, np.eye(40, 50), direction=direction, memory="20kB")
        with pytest.raises(InputError, match="relevance holds NaN at row 31, column 44"):
            engine.evaluate(np.eye(40, 50), scores, "nDCG", direction=direction, memory="20kB")


@pytest.mark.parametrize(
    ("text", "size"),
    [("512MB", 512e6), ("1.5 GiB", 1.5 * 2**30), ("2g", 2e9), ("100", 100), (1e3, 1000)],
)
def test_memory_sizes(text, size):
    assert parse_bytes(text) == size


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ({"scores": [1, 2, 3]}, r"reshape\(1, -1\)"),
        ({"scores": np.empty((0, 3))}, "empty"),
        ({"scores": [[1, 2], [3]]}, "rectangular"),
        ({"scores": [["a"]]}, "must hold booleans, integers or floats"),
        ({"scores": SCORES * 1j}, "complex"),
        ({"scores": None}, "scores holds object"),
        ({"scores": "scores.npy"}, "retreval.load"),
        ({"scores": np.ma.masked_less(SCORES, 2)}, "ignore="),
        ({"scores": scipy.sparse.csr_array(SCORES)}, "sparse"),
        ({"scores": SCORES[:2]}, r"\(2, 3\).*\(3, 3\)"),
        ({"relevance": 0 * GRADES}, "No row has a relevant item"),
        ({"relevance": GRADES / 2}, "of grade 1"),
        ({"relevance": np.diag([1, 0, 0]), "empty": "error"}, "row 1"),
        ({"ignore": [True, False]}, "broadcast"),
        ({"ignore": [0, 1, 2]}, "must be a mask"),
        ({"ignore": Relevance.from_labels([1, 2])}, "rows and columns of relevance"),
        ({"scores": SCORES[:2], "relevance": GRADES[:2], "exclude_self": True}, "square"),
        ({"protocol": "reid"}, "cameras"),
        ({"protocol": "coco"}, "image-text"),
        ({"direction": "v2t"}, "rows"),
        ({"ties": "random"}, "average"),
        ({"metrics": "mAP", "ties": "middle"}, "only the first relevant item"),
        ({"accept": "everything"}, "similar-ids"),
        ({"relevance": [[0], [1, 2], [2]]}, "from_lists"),
        ({"relevance": [0, 1, 2]}, "from_lists"),
        ({"relevance": [[0], [1], [2]]}, "from_lists"),
        ({"metrics": []}, "empty"),
        ({"metrics": "nDGC"}, "nearest: nDCG"),
        ({"metrics": "R@5"}, "hit@5.*recall@5"),
        ({"metrics": "P"}, "needs a cutoff"),
        ({"metrics": "P@0"}, "positive integer"),
        ({"metrics": "graded_mAP@5"}, "no cutoff"),
        ({"metrics": "mAP(rule=trapezoid)@5"}, "no cutoff"),
        ({"metrics": "nDCG(rel=1)"}, "refuses rel"),
        ({"metrics": "mAP(rel=0)"}, "above 0"),
        ({"metrics": "mAP(gain=exp)"}, "no option 'gain'"),
        ({"lower_is_better": "no"}, "True or False"),
        ({"memory": "lots"}, "512MB"),
        ({"memory": 0}, "positive"),
        ({"threads": 0}, "positive integer"),
        ({"kernel": "fast"}, "count"),
        ({"backend": "jax"}, "cupy"),
        ({"device": "tpu"}, "cuda:1"),
        ({"backend": "numpy", "device": "cuda"}, "torch"),
    ],
)
def test_bad_input_names_its_cause(arguments, mention):
    with pytest.raises(InputError, match=mention):
        retreval.evaluate(**{"scores": SCORES, "relevance": GRADES, **arguments})


@pytest.mark.skipif(gpu_count("torch") > 0, reason="this machine has a GPU")
@pytest.mark.parametrize("arguments", [{"device": "cuda"}, {"backend": "cupy"}])
def test_a_missing_gpu_is_an_error_that_says_what_to_install(arguments):
    with pytest.raises(InputError, match="Install"):
        retreval.evaluate(SCORES, GRADES, **arguments)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copied_result_keeps_its_figures_and_compares_with_the_original(copied):
    original = retreval.evaluate(SCORES, GRADES, "MRR")

    result = copied(original)

    assert result["mrr"] == pytest.approx((1 / 2 + 1 + 1 / 2) / 3)
    assert retreval.compare({"a": original, "b": result}).difference("MRR", "b", "a").mean == 0
