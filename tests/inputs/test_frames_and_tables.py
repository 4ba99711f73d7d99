"""Data frames, long tables, flat arrays and dicts: matched by id, or else refused or warned of."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy import sparse
from sklearn.metrics import ndcg_score

from retreval import Embeddings, InputError, Relevance, Run, evaluate

SCORES = pd.DataFrame([[0.9, 0.1], [0.2, 0.7]], ["p", "q"], ["a", "b"])
RANKING = pd.DataFrame(
    {"qid": [7, 3, 7, 3, 7], "score": [0.1, 0.9, 0.5, 0.2, 0.3], "label": [2, 0, 0, 1, 1]}
)


def mrr(*inputs, **options):
    return evaluate(*inputs, "MRR", **options).per_query("MRR").tolist()


def test_frames_and_series_are_matched_by_their_labels():
    labels = pd.Series({"q": "dog", "p": "cat"}), pd.Series({"b": "dog", "a": "cat"})
    cameras = pd.Series({"p": 1, "q": 2}), pd.Series({"a": 3, "b": 2})
    all_relevant = pd.DataFrame(1, ["p", "q"], ["a", "b"])

    assert mrr(SCORES[:1], pd.DataFrame([[0, 1]], ["p"], ["b", "a"])) == [1]
    assert mrr(SCORES, Relevance.from_labels(*labels)) == [1, 1]
    assert np.isnan(mrr(SCORES, Relevance.from_labels(*labels, cameras=cameras))).tolist() == [
        True,
        False,
    ]
    masked = evaluate(
        SCORES, all_relevant * [1, 2], "DCG", ignore=pd.Series({"b": True, "a": False})
    )
    assert masked["DCG"] == 1


def test_embeddings_in_frames_are_matched_by_id_and_by_dimension():
    queries = pd.DataFrame([[1, 0], [0, 1]], ["p", "q"], ["x", "y"])
    items = pd.DataFrame([[1, 0], [0, 1]], ["b", "a"], ["y", "x"])

    assert mrr(Embeddings(queries, items), {"p": {"a"}, "q": {"b"}}) == [1, 1]


@pytest.mark.parametrize(("columns", "fault"), [(["b", "c"], "differ"), (["b", "b"], "repeat")])
def test_labels_that_cannot_be_matched_are_refused(columns, fault):
    grades = pd.DataFrame([[0, 1], [0, 1]], ["p", "q"], columns)

    with pytest.raises(InputError, match=f"column labels .* {fault}.*to_numpy"):
        mrr(SCORES, grades)
    assert mrr(SCORES, grades.to_numpy()) == [0.5, 1]


def test_a_default_index_means_positions():
    shuffled = pd.Series(["cat", "dog"], [1, 0])
    vectors = pd.DataFrame(np.eye(2))

    assert mrr(Embeddings(vectors, vectors), Relevance.from_labels(shuffled, ["cat", "dog"])) == [
        1,
        1,
    ]
    with pytest.raises(InputError, match="same numbers in another order"):
        mrr(vectors, pd.DataFrame(np.eye(2), [1, 0]))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_long_tables_of_numbers_are_a_run_and_qrels(library):
    run = library({"query_id": [1, 1, 2], "doc_id": [10, 11, 10], "score": [0.9, 0.5, 0.1]})
    qrels = library({"query_id": [1, 1, 2], "doc_id": [10, 11, 12], "score": [0, 1, 1]})

    assert mrr(run, qrels) == [0.5, 0]
    assert mrr(run, qrels[["query_id", "doc_id"]]) == [1, 0]


def test_flat_arrays_are_grouped_by_their_indexes(engine):
    own = RANKING[RANKING.qid == 7]
    columns = (RANKING.score, RANKING.label.sample(frac=1, random_state=1).rename_axis("row"))

    result = engine.evaluate(
        columns[0].rename_axis("row"), columns[1], "nDCG", indexes=RANKING.qid.rename_axis("row")
    )

    assert list(result.row_ids) == ["3", "7"]
    assert result.per_query("nDCG") == pytest.approx(
        [1 / np.log2(3), ndcg_score([own.label], [own.score])]
    )


def test_flat_tensors_with_an_ignored_row():
    scores, grades, indexes = (
        torch.tensor(RANKING[name].to_numpy()) for name in ("score", "label", "qid")
    )

    assert mrr(scores, grades, indexes=indexes) == [0.5, 0.5]
    assert mrr(scores, grades, indexes=indexes, ignore=grades == 0) == [1, 1]


@pytest.mark.parametrize(
    "inputs",
    [(RANKING[["qid", "score"]], RANKING[["qid", "label"]]), (RANKING.score, RANKING.label)],
)
def test_a_ranking_table_without_indexes_is_told_of_them(inputs):
    with pytest.raises(InputError, match="indexes="):
        evaluate(*inputs, "nDCG")


def test_true_neighbours_are_not_taken_for_grades_in_silence():
    with pytest.raises(InputError, match="item numbers"):
        evaluate([[40, 7, 93]], [[8, 55, 21]], "recall@3")
    assert evaluate([[40, 7, 93]], Relevance.from_dense([[8, 55, 21]]), "recall@3")["recall@3"] == 1


@pytest.mark.parametrize("key", [8, "8", 8.0, b"8", torch.tensor(8), np.int32(8)], ids=repr)
def test_an_id_is_its_text(key):
    assert mrr({1: {key: 0.5, "x": 0.9}}, {1: {8: 1}}) == [0.5]


def test_lists_of_ids_are_a_run_and_qrels_by_position():
    assert mrr([["a", "b"], ["c", "d"]], [["a"], ["d"]]) == [1, 0.5]
    with pytest.raises(InputError, match="2 lists and relevance 1"):
        mrr([["a", "b"], ["c", "d"]], [["a"]])


def test_lists_sets_and_runs_that_retrieved_nothing():
    qrels = {"p": {"a", "b"}, "q": ["c"]}

    assert mrr({"p": ["x", "b"], "q": []}, qrels) == [0.5, 0]
    assert mrr({"p": [], "q": []}, qrels) == mrr({}, qrels) == [0, 0]
    assert mrr(Run.from_topk([[-1, -1]]), [[1, 0, 0]]) == [0]


def test_any_nonzero_entry_of_a_sparse_mask_is_removed():
    assert mrr([[3, 2, 1]], [[0, 0, 1]], ignore=sparse.csr_matrix([[-1, 0, 0]])) == [0.5]
    assert mrr({1: ["old", "kept", "new"]}, {1: ["new"]}, ignore={1: {"old": -1, "kept": 0}}) == [
        0.5
    ]


@pytest.mark.parametrize(
    ("call", "mention"),
    [
        (lambda: mrr(np.eye(2), {"p": {"a": 1}}), "query_ids="),
        (lambda: mrr({"p": {"a", "b"}}, {"p": {"a"}}), "has no order"),
        (lambda: mrr({"p": ["a", "a"]}, {"p": {"a"}}), "'a' for query 'p' twice"),
        (lambda: mrr(Relevance.from_dict({"p": ["a"]}), Run.from_dict({"p": ["a"]})), "swapped"),
        (lambda: Embeddings(np.eye(2), query_ids="ab"), "must list the ids"),
        (lambda: Embeddings(np.eye(2), np.eye(2), item_ids=[1, 1.0]), "repeats '1'"),
        (lambda: Embeddings(np.eye(2), query_ids=[1, 2, 3]), "3 ids, but there are 2"),
        (lambda: Run.from_topk([[0, 5]], item_ids=["a", "b"]), "whole gallery"),
        (lambda: Run.from_table(RANKING), "Pass item="),
        (lambda: Run.from_table(RANKING, item="doc"), "no column 'doc'"),
        (lambda: mrr(RANKING.score, RANKING.label, indexes=[1, 2]), "one value a"),
        (lambda: mrr([1, 2], [0, 1], indexes=[1, None]), "no query in row 1"),
        (lambda: mrr([1, np.nan], [0, 1], indexes=[1, 1]), "NaN in row 1"),
    ],
)
def test_bad_input_is_refused(call, mention):
    with pytest.raises(InputError, match=mention):
        call()
