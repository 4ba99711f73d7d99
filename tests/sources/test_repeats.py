import numpy as np
import pandas as pd
import pytest
import torch

import retreval
from retreval import BlockScores, Embeddings, InputError, Relevance
from retreval.inputs import chunks as chunks_module
from tests.engines import TORCH_AS_GPU
from tests.sources.plain import best_of, values

CHUNKS = np.array([[0.1], [0.6], [0.9], [0.5]])


def from_matrix(matrix, item_ids, **options):
    return BlockScores(
        lambda *cells: matrix[cells], matrix.shape, None, item_ids, repeats="best", **options
    )


@pytest.mark.parametrize(
    "ids", [list("baba"), np.array([7, 3, 7, 3]), torch.tensor([7, 3, 7, 3]), [7, "3", 7.0, 3]]
)
def test_an_id_has_the_score_of_its_best_item(ids):
    scores = Embeddings([[1.0]], CHUNKS, "dot", ["q"], ids, repeats="best")
    first, second = ("b", "a") if ids[0] == "b" else ("7", "3")

    assert scores.shape == (1, 2)
    assert scores.column_ids.tolist() == [first, second]
    assert retreval.top_k(scores, 5).to_dict() == {"q": {first: 0.9, second: 0.6}}
    assert retreval.evaluate(scores, {"q": {second: 1}}, "MRR")["MRR"] == 1 / 2


def test_a_frames_index_names_the_documents():
    scores = Embeddings([[1.0]], pd.DataFrame(CHUNKS, list("baba")), "dot", ["q"], repeats="best")

    assert retreval.top_k(scores, 5).to_dict() == {"q": {"b": 0.9, "a": 0.6}}


@pytest.mark.parametrize("ids", [[1, 0, 1, 0], np.array([1, 0, 1, 0], np.uint8), list("1010")])
def test_documents_numbered_from_0_are_the_columns_of_a_relevance_without_ids(ids):
    scores = Embeddings([[1.0]], CHUNKS, "dot", item_ids=ids, repeats="best")

    assert retreval.evaluate(scores, [[0, 1]], "MRR")["MRR"] == 1


@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
def test_the_best_distance_is_the_lowest(engine, dtype):
    random = np.random.default_rng(0)
    owners, distances = random.permutation(40) % 12, random.integers(99, size=(6, 40)).astype(dtype)
    grades, matrix = random.random((6, 12)) < 0.3, best_of(distances, owners, np.min)
    options = {"lower_is_better": True, "direction": "both"}
    scores = from_matrix(distances, owners, max_cells=25)

    result = engine.evaluate(scores, grades, "mAP", **options)
    shown = retreval.explain(scores, grades, 2, k=12, lower_is_better=True)

    assert values(result) == pytest.approx(
        values(retreval.evaluate(matrix, grades, "mAP", **options))
    )
    assert shown["score"].tolist() == sorted(matrix[2].tolist())


@pytest.mark.parametrize("direction", ["rows", "columns"])
def test_a_chunk_of_nan_is_not_hidden_by_a_better_one(engine, direction):
    scores = from_matrix(np.array([[0.9, 0.1, np.nan, 0.2]] * 2), list("abab"))

    with pytest.raises(InputError, match="NaN at row 0, in a column of the id 'a'"):
        engine.evaluate(scores, np.eye(2), "MRR", direction=direction)


def check_tiles(engine, similarity, monkeypatch):
    random = np.random.default_rng(1)
    owners = np.sort(np.concatenate([np.arange(700), random.integers(700, size=900), [9] * 400]))
    queries = random.standard_normal((40, 12), np.float32)
    # Few distinct vectors, so that many documents tie.
    chunks = random.standard_normal((300, 12), np.float32)[random.integers(300, size=owners.size)]
    if similarity == "dot":
        queries, chunks = queries.round().astype(np.int8), chunks.round().astype(np.int8)
    wide = [side.astype(float) for side in (queries, chunks)]
    if similarity == "cosine":
        wide = [side / np.linalg.norm(side, axis=1, keepdims=True) for side in wide]
    matrix = best_of((wide[0][:, None] * wide[1]).sum(axis=2), owners)
    positives = [
        [row.argmax(), *random.integers(700, size=at % 3)] for at, row in enumerate(matrix)
    ]
    relevance = Relevance.from_lists([sorted(set(items)) for items in positives], 700)
    scores = Embeddings(queries, chunks, similarity, item_ids=owners, repeats="best")
    monkeypatch.setattr(chunks_module, "_NEAR_CELLS", 20)
    monkeypatch.setattr(chunks_module.BestOfRepeats, "reader", None)  # which reads whole rows

    for metric in ("nDCG@5", "mAP", "MRR"):
        for ties in ("average", "last"):
            expected = retreval.evaluate(matrix, relevance, metric, ties=ties)
            result = engine.evaluate(scores, relevance, metric, ties=ties, memory=250_000)
            assert result[metric] == pytest.approx(expected[metric], abs=1e-12)


@pytest.mark.parametrize("similarity", ["cosine", "dot"])
def test_dense_chunks_are_ranked_in_tiles_with_exact_ties(engine, similarity, monkeypatch):
    check_tiles(engine, similarity, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("similarity", ["cosine", "dot"])
def test_so_they_are_on_the_path_of_a_gpu(similarity, monkeypatch):
    check_tiles(TORCH_AS_GPU, similarity, monkeypatch)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"item_ids": list("abab")}, 'repeats="best"'),
        ({"repeats": "best"}, "the items have no ids"),
        ({"repeats": "best", "item_ids": list("aba")}, "lists 3 ids, but there are 4 items"),
        ({"repeats": "best", "item_ids": ["a", None, "a", "b"]}, "holds None as an id"),
        ({"repeats": "keep", "item_ids": list("abab")}, "only for runs"),
        ({"repeats": True, "item_ids": list("abab")}, "must be one of 'best'"),
        (
            {"repeats": "best", "item_ids": list("abab"), "query_ids": list("qq")},
            "query_ids repeats",
        ),
    ],
)
def test_bad_ids_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Embeddings([[1.0], [2.0]], CHUNKS, **options)
    with pytest.raises(InputError, match=message):
        BlockScores(lambda *cells: np.ones((2, 4))[cells], (2, 4), **options)


def test_a_set_against_itself_has_no_chunks():
    with pytest.raises(InputError, match="as two sets"):
        Embeddings(CHUNKS, item_ids=list("abab"), repeats="best")
