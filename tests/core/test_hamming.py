"""Hamming codes, packed or not, rank as the matrix of their distances does."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import retreval
from retreval import Embeddings, InputError, Relevance
from retreval.inputs import binary_codes

METRICS = [
    ["mAP", "nDCG"],
    ["recall@5", "nDCG@20"],
    ["MRR"],
    ["graded_mAP", "nDCG@R"],
    ["mAP@40", "MRR"],
]
FORMS = {
    "bool": lambda bits: bits,
    "signs": lambda bits: np.where(bits, 1.0, -1.0),
    "packed uint8": lambda bits: np.packbits(bits, axis=1),
    "packed int8": lambda bits: (np.packbits(bits, axis=1).astype(int) - 128).astype(np.int8),
    "packed columns": lambda bits: np.asfortranarray(np.packbits(bits, axis=1)),
    "packed lists": lambda bits: np.packbits(bits, axis=1).tolist(),
    "packed tensor": lambda bits: torch.from_numpy(np.packbits(bits, axis=1)),
}


def negated_distances(queries, items):
    return -np.array([(query != items).sum(axis=1) for query in queries])


def codes_of(form, queries, items, **ids):
    sides = [None if side is None else FORMS[form](side) for side in (queries, items)]
    return Embeddings(*sides, "hamming", packed=form.startswith("packed"), **ids)


def assert_same_values(result, expected):
    for side in expected.directions:
        pd.testing.assert_frame_equal(result.to_frame(side), expected.to_frame(side), rtol=1e-12)


def test_packed_codes_by_hand(engine):
    # The distances are 8, 1, 1 and 0, so the relevant item shares the ranks 2 and 3.
    items = np.array([[0b0000_1111], [0b1111_0001], [0b0111_0000], [0b1111_0000]], np.uint8)
    codes = Embeddings(items[3:], items, "hamming", packed=True)

    values = {
        ties: engine.evaluate(codes, [[0, 0, 1, 0]], "MRR", ties=ties)["MRR"]
        for ties in ("first", "best", "average")
    }

    assert values == pytest.approx({"first": 1 / 3, "best": 1 / 2, "average": (1 / 2 + 1 / 3) / 2})


@settings(max_examples=40)
@given(st.integers(0, 2**32))
def test_codes_rank_as_their_distances(engine, seed):
    random = np.random.default_rng(seed)
    count, length = random.choice([1, 5, 18]), random.choice([1, 15, 70, 1100, 2300])
    width = random.choice([3, 8, 64, 72, 256, 1000])
    queries, items = random.random((count, width)) < 0.5, random.random((length, width)) < 0.5
    grades = random.choice([0.5, 1], (count, length))
    grades *= random.random(grades.shape) < random.choice([0.003, 0.2])
    grades[0, 0] = 1
    options = {
        "metrics": METRICS[random.integers(len(METRICS))],
        "ties": str(random.choice(["first", "last", "worst", "average"])),
        "direction": str(random.choice(["rows", "columns", "both"], p=[0.7, 0.15, 0.15])),
        "exclude_self": False,
    }
    if random.random() < 0.3:
        options["ignore"] = (random.random(grades.shape) < 0.01) & (grades == 0)
    codes = codes_of(random.choice(list(FORMS)), queries, items)
    relevance = Relevance.from_pairs(*np.nonzero(grades), grades[grades > 0], shape=grades.shape)
    memory = random.choice([None, "200KB"])

    result = engine.evaluate(codes, relevance, memory=memory, **options)

    matrix = negated_distances(queries, items)
    assert_same_values(result, retreval.evaluate(matrix, relevance, kernel="sort", **options))


@pytest.mark.parametrize("form", ["bool", "packed uint8"])
@pytest.mark.parametrize("protocol", [None, "trec"])
def test_ids_in_another_order(engine, form, protocol):
    random = np.random.default_rng(0)
    queries, items = random.random((6, 64)) < 0.5, random.random((300, 64)) < 0.5
    query_ids = [f"q{at}" for at in random.permutation(6)]
    item_ids = [f"d{at}" for at in random.permutation(300)]
    qrels = {f"q{at}": {f"d{item}": 1 for item in range(at, 300, 7)} for at in range(6)}
    codes = codes_of(form, queries, items, query_ids=query_ids, item_ids=item_ids)
    options = {"protocol": protocol}

    result = engine.evaluate(codes, qrels, ["mAP", "P@10"], **options)

    matrix = pd.DataFrame(negated_distances(queries, items), query_ids, item_ids)
    assert_same_values(result, retreval.evaluate(matrix, qrels, ["mAP", "P@10"], **options))


@pytest.mark.parametrize("form", ["signs", "packed int8"])
@pytest.mark.parametrize("direction", ["rows", "columns"])
def test_top_k_gives_negated_distances_and_the_lower_index_first(
    engine, monkeypatch, form, direction
):
    monkeypatch.setattr(binary_codes, "_CHUNK_BYTES", 4000)
    random = np.random.default_rng(1)
    queries, items = random.random((9, 24)) < 0.5, random.random((500, 24)) < 0.5

    run = engine.call(retreval.top_k, codes_of(form, queries, items), 7, direction)

    matrix = negated_distances(*((queries, items) if direction == "rows" else (items, queries)))
    best = np.argsort(-matrix, axis=1, kind="stable")[:, :7]
    assert run.indices.tolist() == best.tolist()
    assert run.scores.tolist() == np.take_along_axis(matrix, best, axis=1).tolist()


@pytest.mark.parametrize("kernel", ["sort", "count"])
def test_explain_and_one_set_against_itself(kernel):
    bits = np.random.default_rng(2).random((40, 16)) < 0.5
    labels = Relevance.from_labels(np.arange(40) % 4)
    codes, matrix = codes_of("packed uint8", bits, None), negated_distances(bits, bits)
    options = {"exclude_self": True, "kernel": kernel}

    assert_same_values(
        retreval.evaluate(codes, labels, "mAP", **options),
        retreval.evaluate(matrix, labels, "mAP", **options),
    )
    pd.testing.assert_frame_equal(
        retreval.explain(codes, labels, 3, **options),
        retreval.explain(matrix, labels, 3, **options),
        check_dtype=False,
    )


def test_many_relevant_items_stay_within_the_memory():
    random = np.random.default_rng(3)
    queries, items = (random.integers(256, size=(n, 8), dtype=np.uint8) for n in (200, 100_000))
    labels = Relevance.from_labels(random.integers(10, size=200), random.integers(10, size=100_000))
    codes = Embeddings(queries, items, "hamming", packed=True)
    options = {"kernel": "count", "memory": "16MB"}
    retreval.evaluate(codes, labels, "mAP@1000", **options)  # compiles, and prepares the labels

    tracemalloc.start()
    retreval.evaluate(codes, labels, "mAP@1000", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 16e6


@pytest.mark.parametrize(
    ("queries", "items", "similarity", "message"),
    [
        ([[1, 2]], [[1, 2]], "cosine", "packed.*hamming"),
        ([[True, False]], [[True, True]], "hamming", "queries holds booleans"),
        ([[1, 2]], [[0.25, 2]], "hamming", "items holds 0.25"),
        ([[1, 2]], [[np.nan, 2]], "hamming", "items holds nan"),
        ([[1, 300]], [[1, 2]], "hamming", "queries holds values from 1 to 300"),
        (np.ones((1, 2), np.int8), np.ones((1, 2), np.uint8), "hamming", "signed bytes"),
    ],
)
def test_what_is_not_packed_bytes_is_refused(queries, items, similarity, message):
    with pytest.raises(InputError, match=message):
        Embeddings(queries, items, similarity, packed=True)


@pytest.mark.parametrize("kernel", ["sort", "count"])
@pytest.mark.parametrize("method", ["csls", "k_reciprocal"])
def test_packed_codes_are_rescored_as_their_bits_are(kernel, method):
    random = np.random.default_rng(4)
    queries, items = random.random((12, 128)) < 0.5, random.random((40, 128)) < 0.5
    labels = Relevance.from_labels(np.arange(12) % 3, np.arange(40) % 3)
    packed, bits = (
        getattr(retreval.rescore, method)(codes_of(form, queries, items))
        for form in ("packed int8", "bool")
    )

    assert_same_values(
        retreval.evaluate(packed, labels, "mAP", kernel=kernel),
        retreval.evaluate(bits, labels, "mAP", kernel="sort"),
    )
