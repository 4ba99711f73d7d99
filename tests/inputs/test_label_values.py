"""Which labels are one class."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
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


def test_two_unicode_forms_are_warned_of():
    with pytest.warns(UserWarning, match="Unicode form"):
        assert relevant_counts(Relevance.from_labels(["caf\u00e9", "cafe\u0301"])) == [1, 1]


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
