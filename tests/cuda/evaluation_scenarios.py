"""The whole of `evaluate` on a GPU backend, emulated or real, against the same call on numpy."""

from itertools import product

import emulated_cupy
import numpy as np
import pytest

import retreval
from retreval import Embeddings, Relevance

AVERAGED = ["graded_mAP", "mAP", "nDCG@R", "DCG@5", "P@3", "recall@5", "hit@2", "MRR", "mean_rank"]
OTHERS = ["mAP(norm=hits)@9", "mAP(rule=trapezoid)", "mAP(rel=1)", "nDCG(gain=exp)", "mINP"]


def evaluate(bench, *arguments, **options):
    return retreval.evaluate(*arguments, backend=bench.backend.name, device="cuda:0", **options)


def compare(bench, inputs, metrics, kernels=("count", "sort"), **options):
    """`inputs` gives the scores and the relevance, from a function that places each array."""
    options = {"direction": "both", "ties": "first", **options}
    on_host = retreval.evaluate(*inputs(np.asarray), metrics, kernel="sort", **options)
    for kernel in kernels:
        result = evaluate(bench, *inputs(bench.backend.asarray), metrics, kernel=kernel, **options)
        assert result.engine == f"{bench.backend.name}:cuda:0:{kernel}"
        sides = ("rows", "columns") if options["direction"] == "both" else ("rows",)
        for metric, side in product(metrics, sides):
            found, expected = result.per_query(metric, side), on_host.per_query(metric, side)
            np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14, err_msg=metric)
        assert result.to_dict()["tied_share"] == on_host.to_dict()["tied_share"]


def draw(bench, shape=(9, 40)):
    grades = bench.random.choice([0, 0, 0, 0.25, 0.5, 1], shape)
    grades[0] = 0
    return bench.draw(shape, 0, levels=12)[0], grades


def by_hand(bench):
    scores = bench.backend.asarray(np.array([[0.9, 0.5, 0.1], [0.2, 0.3, 0.8]], np.float32))
    relevance = [[1, 0, 1], [0, 1, 0]]
    result = evaluate(bench, scores, relevance, "mAP", kernel="count")
    assert evaluate(bench, scores, relevance, "mAP").engine.endswith(":sort")
    assert result["mAP"] == pytest.approx(((1 / 1 + 2 / 3) / 2 + 1 / 2) / 2)


def metrics_and_ties(bench):
    scores, grades = draw(bench)
    ignore = bench.random.random(scores.shape) < 0.1

    def inputs(place):
        return place(scores), place(grades)

    for ties in ("first", "last", "best", "worst"):
        compare(bench, inputs, AVERAGED + OTHERS, ties=ties)
    compare(bench, inputs, AVERAGED, ties="average", ignore=ignore, curves=True)
    compare(bench, inputs, AVERAGED, ignore=bench.backend.asarray(ignore[0]), lower_is_better=True)
    compare(bench, inputs, AVERAGED, memory=1)  # one query a block, the empty one included
    scores, grades = draw(bench, (3, 300))
    for metrics, ties in product(
        (["nDCG@5", "hit@2"], ["MRR"], ["graded_mAP", "P@2"]), ("last", "average")
    ):
        compare(bench, inputs, metrics, ties=ties, direction="rows", ignore=grades[1] == 0.25)


def sources(bench):
    scores, grades = draw(bench)
    labels = [bench.random.integers(3, size=count) for count in scores.shape]
    other_labels = [bench.random.integers(4, size=count) for count in scores.shape]
    # Small integers, so that every product is exact on every device.
    vectors = [bench.random.integers(1, 9, (count, 5)).astype("float32") for count in scores.shape]
    by_label = Relevance.from_labels(*labels, cameras=other_labels)
    by_sets = Relevance.from_label_sets([labels, other_labels])
    top = np.argsort(-scores, axis=1)[:, :7]
    metrics = ["mAP", "nDCG@5"]

    def check(inputs, **options):
        compare(bench, inputs, metrics, **options)

    check(lambda place: (scores, grades))  # streamed from the host
    check(lambda place: (place(scores), Relevance.from_dense(place(grades))))
    check(lambda place: (place(scores.astype("float16")), place(grades > 0)))
    check(lambda place: (place(scores), by_label))
    check(lambda place: (place(scores[:, :9]), place(grades[:, :9])), exclude_self=True)
    check(lambda place: (retreval.Run.from_topk(place(top)), grades), direction="rows")
    check(lambda place: (retreval.BlockScores(lambda *at: place(scores[at]), (9, 40)), by_sets))
    for similarity in ("dot", "euclidean"):
        check(lambda place, kind=similarity: (Embeddings(*map(place, vectors), kind), by_sets))
    check(lambda place: (Embeddings(*(place(side > 4) for side in vectors), "hamming"), by_sets))
    spread = [bench.random.normal(size=side.shape) for side in vectors]
    check(lambda place: (Embeddings(*map(place, spread)), by_sets))
    gallery = bench.random.integers(-9, 9, (1500, 5)).astype("float32")
    sparse = Relevance.from_dense(bench.random.random((9, 1500)) < 0.005)
    for metrics in (["mAP"], ["recall@9"]):  # in tiles
        compare(
            bench,
            lambda place: (Embeddings(place(vectors[0]), place(gallery), "dot"), sparse),
            metrics,
            direction="rows",
            memory=100_000,
        )


def nan_is_named(bench):
    scores, grades = draw(bench)
    scores[4, 31] = np.nan
    for kernel, direction in product(("count", "sort"), ("rows", "columns")):
        with pytest.raises(retreval.InputError, match="row 4, column 31"):
            block = bench.backend.asarray(scores)
            evaluate(bench, block, grades, direction=direction, kernel=kernel)


def waits_do_not_grow_with_the_queries(bench):
    """Emulated cupy only."""
    waits = []
    for queries in (5, 60):
        scores, grades = draw(bench, (queries, 30))
        scores, relevance = bench.backend.asarray(scores), Relevance.from_dense(grades)
        for _ in range(2):
            emulated_cupy.waits.clear()
            retreval.evaluate(scores, relevance, kernel="count")
        waits.append(len(emulated_cupy.waits))
    assert waits == [1, 1], waits


def sort_needs_no_count_kernel(bench):
    """Emulated cupy only."""
    scores, grades = draw(bench)
    bench.card.edit = ("__global__ void __launch_bounds__", "not C++", 0)
    with pytest.raises(retreval.InputError, match=r'(?s)did not compile.*kernel="sort"'):
        retreval.evaluate(bench.backend.asarray(scores), grades, kernel="count")
    bench.card.edit = ()
    bench.card.launches.clear()
    compare(bench, lambda place: (place(scores), grades), AVERAGED, kernels=["sort"])
    assert {name for name, _ in bench.card.launches} == {"segment_sum"}
