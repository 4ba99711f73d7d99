"""Which labels are one class."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
import torch
from scipy import sparse

from retreval import InputError, Relevance, evaluate


def relevant_counts(relevance):
    scores = np.broadcast_to(np.arange(relevance.shape[1]), relevance.shape)
    return (
        (evaluate(scores, relevance, "P@100", empty="zero").per_query("P@100") * 100)
        .round()
        .tolist()
    )


def test_large_integers_stay_apart_and_one_is_one():
    assert relevant_counts(Relevance.from_labels([2**63 + 1, 2**63 + 2, 5])) == [1, 1, 1]
    assert relevant_counts(Relevance.from_labels([1, 1.0, 2])) == [2, 2, 1]


def test_a_masked_array_is_refused():
    with pytest.raises(InputError, match="masked"):
        Relevance.from_labels(np.ma.array([1, 1, 2], mask=[0, 1, 0]))


def test_two_unicode_forms_are_one_class():
    assert relevant_counts(Relevance.from_labels(["caf\u00e9", "cafe\u0301"])) == [2, 2]


def test_a_column_of_labels_is_one_label_a_row():
    assert relevant_counts(Relevance.from_labels(np.array([[4], [2], [4]]))) == [2, 1, 2]


def test_a_list_of_tensors_is_a_list_of_labels():
    assert relevant_counts(Relevance.from_labels(list(torch.tensor([4, 2, 4])))) == [2, 1, 2]


@pytest.mark.parametrize(
    "positives",
    [
        [[0, 2], 1, []],
        [{0, 2}, (1,), set()],
        np.array([[0, 2], [1, -1], [-1, -1]]),
        torch.tensor([[2, 0], [-1, 1], [-1, -1]]),
        np.array([np.array([2, 0]), np.array([1]), np.array([], int)], object),
        [torch.tensor([0, 2, 2]), torch.tensor(1), []],
    ],
)
def test_lists_of_positions_in_any_form(positives):
    result = evaluate([[3, 2, 1]] * 3, Relevance.from_lists(positives, 3), "mAP")

    np.testing.assert_allclose(result.per_query("mAP"), [(1 + 2 / 3) / 2, 1 / 2, np.nan])


@pytest.mark.parametrize("form", [np.ndarray.tolist, pl.DataFrame, sparse.csr_array])
def test_multi_hot_label_sets_in_any_form(form):
    flags = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]], bool)

    assert relevant_counts(Relevance.from_label_sets([(form(flags), form(flags[:3]))])) == [
        2,
        2,
        1,
        1,
    ]


def test_a_computed_grade_reaches_the_threshold_that_it_stands_for():
    kinds = [([{1}], [{1}]), ([{1}], [{1, 2, 3, 4, 5}]), ([{1}], [{2}])]

    assert evaluate([[1]], Relevance.from_label_sets(kinds), "P(rel=0.4)@1")["P(rel=0.4)@1"] == 1


def test_one_long_label_does_not_pad_the_others():
    labels = ["x" * 500, *["cat"] * 50_000]
    tracemalloc.start()
    Relevance.from_labels(labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 200 * len(labels)
