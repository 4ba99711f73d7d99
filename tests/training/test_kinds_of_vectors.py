import numpy as np
import pytest
import torch

import retreval
from retreval import InputError, Relevance
from retreval.training import EmbeddingMetrics
from retreval.training.batches import Batch, joined, packed, unpacked, vectors_of
from tests.sources.plain import maxsim, padded, sparse_rows, token_sets

RANDOM = np.random.default_rng(0)
BATCHES = [np.array([4, 0, 7]), np.array([], int), np.array([1, 2, 9, 8, 4]), np.array([3, 5, 6])]
LABELS = np.arange(10) % 3


def mean_ap(matrix):
    return retreval.evaluate(matrix, Relevance.from_labels(LABELS, LABELS), "mAP")["mAP"]


def test_batches_of_tokens_may_differ_in_length_and_form():
    queries, items = token_sets(RANDOM, 10, (1, 5)), token_sets(RANDOM, 10, (2, 12))
    metric = EmbeddingMetrics("mAP", "maxsim")

    for number, rows in enumerate(BATCHES):
        sides = [[side[row] for row in rows] for side in (queries, items)]
        if number == 2:
            sides = [torch.tensor(padded(sets), requires_grad=True) for sets in sides]
        metric.update(*sides, labels=LABELS[rows], positions=rows)

    assert float(metric.compute()["mAP"]) == pytest.approx(mean_ap(maxsim(queries, items)))


def test_sparse_batches_of_scipy_and_torch():
    queries, items = sparse_rows(RANDOM, 10, share=0.2), sparse_rows(RANDOM, 10, share=0.2)
    metric = EmbeddingMetrics("mAP", "dot")

    for rows in BATCHES:
        tensor = torch.tensor(items[rows].toarray()).to_sparse()
        metric.update(queries[rows], tensor, labels=LABELS[rows], positions=rows)

    assert float(metric.compute()["mAP"]) == pytest.approx(mean_ap((queries @ items.T).toarray()))


def test_packed_codes():
    queries, items = RANDOM.random((2, 10, 24)) < 0.5
    metric = EmbeddingMetrics("mAP", "hamming", packed=True)

    for rows in BATCHES:
        codes = [np.packbits(side[rows], axis=1) for side in (queries, items)]
        metric.update(*codes, labels=LABELS[rows], positions=rows)

    expected = mean_ap((queries[:, None] == items).sum(axis=2))
    assert float(metric.compute()["mAP"]) == pytest.approx(expected)
    with pytest.raises(InputError, match='similarity="hamming"'):
        EmbeddingMetrics("mAP", packed=True)


@pytest.mark.parametrize("similarity", ["maxsim", "dot"])
def test_the_row_that_a_sampler_repeats_counts_once(similarity):
    sets = [torch.tensor(tokens) for tokens in token_sets(RANDOM, 5, (1, 9))]
    matrix, batches = sparse_rows(RANDOM, 5, share=0.5), []
    for process, rows in enumerate([[0, 2, 4], [1, 3, 0]]):
        given = [sets[row] for row in rows] if similarity == "maxsim" else matrix[rows]
        column = vectors_of("queries", given, similarity)
        batches += unpacked(packed(Batch({"process": process}, {"queries": column}), "cpu"))

    assert joined(batches)["queries"].shape[0] == 5


def test_a_dense_batch_does_not_follow_a_sparse_one():
    metric, matrix = EmbeddingMetrics("mAP", "dot"), sparse_rows(RANDOM, 3)
    metric.update(matrix, matrix)
    metric.update(matrix.toarray(), matrix.toarray())

    with pytest.raises(InputError, match="40 sparse columns"):
        metric.compute()
