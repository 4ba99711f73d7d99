"""A metric's value does not depend on how deep the others in its call look."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import retreval
from retreval import Embeddings, InputError, Relevance
from tests import reference

SHALLOW = [
    "nDCG@5",
    "P@R",
    "recall(rel=1)@R",
    "hit@1",
    "MRR",
    "MRR(rel=1)",
    "mAP@7",
    "graded_mAP",
    "mAP(rel=1)",
    "mean_rank",
]
TIES = ["first", "last", "best", "worst", "average"]


def assert_alone_as_beside_a_whole_one(evaluate, names, direction):
    alone, beside = evaluate(names), evaluate([*names, "mAP"])
    for name in names:
        np.testing.assert_allclose(
            alone.per_query(name, direction), beside.per_query(name, direction), 1e-12, err_msg=name
        )
    return alone


@settings(max_examples=40)
@given(st.integers(0, 2**32))
def test_a_value_is_the_same_alone_as_beside_a_whole_one(engine, seed):
    random = np.random.default_rng(seed)
    shape = random.choice([3, 20]), random.choice([150, 600])
    grades = random.choice(
        [0, 0.5, 1], shape, p=random.choice([[0.99, 0.005, 0.005], [0.8, 0.18, 0.02]])
    )
    grades[0, 0] = 1
    scores = (2 * grades + random.standard_normal(shape)).round(random.choice([0, 1, 9]))
    scores[:, ::17] += random.choice([-9, 0, 0, 9])  # which misleads a sample
    ignore = (
        (random.random(shape) < random.choice([0, 0.3])) & (scores > 1) & (np.arange(shape[1]) > 0)
    )
    names, ties = (
        list(random.choice(SHALLOW, random.integers(1, 3), replace=False)),
        str(random.choice(TIES)),
    )
    direction, turn = [("rows", np.asarray), ("columns", lambda of: of.T.copy())][
        random.integers(2)
    ]
    relevance = [turn(grades), Relevance.from_dense(turn(grades))][random.integers(2)]
    options = {"direction": direction, "ties": ties, "ignore": turn(ignore)}

    found = assert_alone_as_beside_a_whole_one(
        lambda names: engine.evaluate(turn(scores), relevance, names, **options), names, direction
    )

    sorted_whole = retreval.evaluate(turn(scores), relevance, names, kernel="sort", **options)
    assert found.to_dict()["tied_share"] == sorted_whole.to_dict()["tied_share"]
    if ties != "average":
        for name, values in reference.per_query(names, scores, grades, ties, ignore).items():
            np.testing.assert_allclose(found.per_query(name, direction), values, 1e-12)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_embeddings_in_tiles_give_their_matrixs_values(engine, seed):
    random = np.random.default_rng(seed)
    levels = random.choice([2, 30])  # few make the tie group at the edge huge
    queries, items = (
        random.integers(-levels, levels, (count, 4)).astype("float32") for count in (12, 2500)
    )
    scores = queries @ items.T
    is_high = scores >= np.sort(scores)[:, [-40]]
    grades, ignore = (
        is_high & (random.random(scores.shape) < 12 / is_high.sum(1, keepdims=True))
        for _ in range(2)
    )
    grades[:, random.integers(2500)] = True
    names, ties = (
        [["nDCG@10", "hit@1"], ["P@R"], ["mAP", "MRR"]][random.integers(3)],
        str(random.choice(TIES)),
    )
    direction, turn = [("rows", np.asarray), ("columns", np.transpose)][random.integers(2)]
    sides = [
        engine.put(side) for side in ((queries, items) if direction == "rows" else (items, queries))
    ]
    options = {"direction": direction, "ties": ties, "ignore": Relevance.from_dense(turn(ignore))}
    options["exclude_self"] = False  # among so few vectors, some items equal the queries
    relevance = Relevance.from_dense(turn(grades))

    found = engine.evaluate(Embeddings(*sides, "dot"), relevance, names, memory=200_000, **options)

    expected = retreval.evaluate(turn(scores), relevance, names, **options)
    assert found.to_dict()["tied_share"] == expected.to_dict()["tied_share"]
    for name in names:
        np.testing.assert_allclose(found.per_query(name), expected.per_query(name), 1e-12)


def test_only_ties_within_the_depth_are_reported(engine):
    scores, grades = np.array([[9.0, 8, 8, 1, 1, 1]]), [[1, 0, 1, 1, 1, 0]]

    def tied_share(metric):
        return engine.evaluate(scores, grades, metric, ties="first").to_dict()["tied_share"]["rows"]

    assert [tied_share(name) for name in ("P@1", "MRR", "P@2", "mAP")] == [0, 0, 1 / 2, 3 / 4]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        engine.evaluate(scores, grades, "P@1")


def test_vectors_that_changed_since_the_embeddings_were_made_are_used_as_they_are(engine):
    queries, items = np.array([[1.0, 0]]), np.array([[1.0, 0.1], [1.0, 1.0]])
    source = Embeddings(queries, items)
    items[1] *= 10
    assert engine.evaluate(source, [[1, 0]], "MRR")["MRR"] == 1

    items[1] = 0
    with pytest.raises(InputError, match="items holds a zero vector in row 1"):
        engine.evaluate(source, [[1, 0]], "MRR")


@pytest.mark.parametrize("relevant", [17, 250, 512, 513, 1100, 4999])
def test_the_best_few_are_found_among_any_number_of_relevant_items(relevant):
    random = np.random.default_rng(relevant)
    scores = random.permuted(np.tile(np.arange(5000, dtype=np.float32), (60, 1)), axis=1)
    grades = random.permuted(np.tile(np.arange(5000) < relevant, (60, 1)), axis=1)
    # The ends of the row and of its list of relevant items are where a search goes wrong.
    for query, row in enumerate(grades):
        listed = np.flatnonzero(row)
        ends = [0, 4999, listed[0], listed[-1], listed[-2]]
        scores[query, ends[query % 5]] = 5000
    best = np.argsort(-scores, axis=1)[:, :10]
    hits = np.take_along_axis(grades, best, axis=1)

    result = retreval.evaluate(scores, grades, ["precision@10", "hit@1"], kernel="count")

    np.testing.assert_allclose(result.per_query("precision@10"), hits.mean(axis=1))
    np.testing.assert_array_equal(result.per_query("hit@1"), hits[:, 0])
