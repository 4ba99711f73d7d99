"""Token sets, sparse vectors and chunks give their matrices' values, however they are used."""

import tracemalloc

import numpy as np
import pytest

import retreval
from retreval import Embeddings, InputError, rescore
from tests.engines import TORCH_AS_GPU
from tests.sources import plain
from tests.sources.plain import ITEMS, METRICS, QUERIES, values

KINDS = ["maxsim", "sparse", "dot", "euclidean", "packed", "function"]
RANDOM = np.random.default_rng(0)
GRADES = RANDOM.integers(1, 4, (QUERIES, ITEMS)) * (RANDOM.random((QUERIES, ITEMS)) < 0.06)
GRADES[:, 0] = 1
MASK = (RANDOM.random((QUERIES, ITEMS)) < 0.1) & (GRADES == 0)
QUERY_IDS = [f"q{at}" for at in range(QUERIES)]
ITEM_IDS = [f"d{at}" for at in RANDOM.permutation(ITEMS)]
QRELS = {
    query: {ITEM_IDS[item]: int(row[item]) for item in np.flatnonzero(row)}
    for query, row in list(zip(QUERY_IDS, GRADES, strict=True))[:0:-1]
}


@pytest.fixture(params=KINDS[:2] + [f"{kind} chunks" for kind in KINDS], scope="module")
def source(request):
    return plain.source(request.param)


def labelled(matrix):
    return retreval.BlockScores(lambda *cells: matrix[cells], matrix.shape, QUERY_IDS, ITEM_IDS)


def check_values(source, engine, memory):
    for metrics in (METRICS, ["nDCG@2"], ["MRR"]):
        options = {"direction": "both", "ignore": MASK if metrics is METRICS else None}
        expected = retreval.evaluate(source.matrix, GRADES, metrics, **options)

        result = engine.evaluate(source.scores(), GRADES, metrics, memory=memory, **options)

        assert values(result) == pytest.approx(values(expected), abs=1e-12)


@pytest.mark.parametrize("memory", [None, 40_000])
def test_values_are_those_of_the_matrix(source, engine, memory):
    check_values(source, engine, memory)


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, 40_000])
def test_so_they_are_on_the_path_of_a_gpu(source, memory):
    check_values(source, TORCH_AS_GPU, memory)


@pytest.mark.parametrize("kernel", ["sort", "count"])
@pytest.mark.parametrize("options", [{}, {"protocol": "trec"}, {"ties": "first", "memory": 1}])
def test_qrels_are_matched_and_ties_ordered_by_id(source, kernel, options):
    expected = retreval.evaluate(labelled(source.matrix), QRELS, METRICS, **options)

    scores = source.scores(QUERY_IDS, ITEM_IDS)
    result = retreval.evaluate(scores, QRELS, METRICS, kernel=kernel, **options)

    assert values(result) == pytest.approx(values(expected), abs=1e-12)


@pytest.mark.parametrize("memory", [None, 40_000])
@pytest.mark.parametrize("direction", ["rows", "columns"])
def test_top_k_lists_the_matrixs_best(source, direction, memory):
    expected = retreval.top_k(source.matrix, 2, direction, ignore=MASK)

    run = retreval.top_k(source.scores(), 2, direction, ignore=MASK, memory=memory)

    assert run.indices.tolist() == expected.indices.tolist()
    assert run.scores == pytest.approx(expected.scores, rel=1e-5)


def test_a_query_is_not_ranked_against_the_item_of_its_id(source):
    ids = ITEM_IDS[::-1][:QUERIES]
    expected = retreval.top_k(source.matrix, 5, ignore=np.eye(ITEMS, dtype=bool)[::-1][:QUERIES])

    run = retreval.top_k(source.scores(ids, ITEM_IDS), 5, exclude_self=True)

    assert np.sort(run.scores) == pytest.approx(np.sort(expected.scores), rel=1e-5)
    assert not any(query in items for query, items in run.to_dict().items())


@pytest.mark.parametrize("direction", ["rows", "columns"])
def test_explain_shows_the_matrixs_row(source, direction):
    expected = retreval.explain(source.matrix, GRADES, 5, direction=direction)

    shown = retreval.explain(source.scores(), GRADES, 5, direction=direction)

    assert shown["score"].tolist() == pytest.approx(expected["score"].tolist(), rel=1e-5)
    assert shown["grade"].tolist() == expected["grade"].tolist()


def test_scores_are_rescored_as_their_matrix_is(source):
    expected = retreval.top_k(rescore.csls(source.matrix.astype(float), k=3), 4)

    run = retreval.top_k(rescore.csls(source.scores(), k=3), 4, memory=100_000)

    assert run.scores == pytest.approx(expected.scores, abs=1e-4)


@pytest.mark.parametrize("kind", ["maxsim", "sparse", "chunks"])
def test_queries_among_the_items_are_noticed_and_can_be_excluded(kind):
    random, count = np.random.default_rng(1), 40
    options = {}
    if kind == "maxsim":
        items = plain.token_sets(random, count, (2, 6))
        queries, matrix = items[10:30], plain.maxsim(items[10:30], items)
    elif kind == "sparse":
        items = plain.sparse_rows(random, count, share=0.5)
        queries, matrix = items[10:30], (items[10:30] @ items.T).toarray()
    else:
        items, owners = random.standard_normal((2 * count, 8)), np.arange(2 * count) // 2
        queries, options = items[21:60:2], {"item_ids": owners, "repeats": "best"}
        matrix = plain.best_of(queries @ items.T, owners)
    scores = Embeddings(queries, items, "maxsim" if kind == "maxsim" else "dot", **options)
    labels = np.arange(count) % 4
    relevance = retreval.Relevance.from_labels(labels[10:30], labels)
    expected = retreval.evaluate(matrix, relevance, "mAP", ignore=np.eye(count, dtype=bool)[10:30])

    with pytest.raises(InputError, match="exclude_self"):
        retreval.evaluate(scores, relevance, "mAP")
    result = retreval.evaluate(scores, relevance, "mAP", exclude_self=True)

    assert result["mAP"] == pytest.approx(expected["mAP"])


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["sort", "count"])
@pytest.mark.parametrize("kind", ["maxsim", "sparse", "chunks"])
def test_the_memory_budget_holds(kind, kernel):
    random, memory = np.random.default_rng(2), 8_000_000
    count, length = 200, 12_000  # as float32, the matrix alone is larger than the budget
    if kind == "maxsim":
        sets = [plain.token_sets(random, size, (1, 4), 16) for size in (count, length)]
        scores = Embeddings(*sets, "maxsim")
    elif kind == "sparse":
        scores = Embeddings(*(plain.sparse_rows(random, size) for size in (count, length)), "dot")
    else:
        sides = [random.standard_normal((size, 16), np.float32) for size in (count, 2 * length)]
        scores = Embeddings(*sides, item_ids=np.arange(2 * length) % length, repeats="best")
    relevance = retreval.Relevance.from_lists(random.integers(length, size=count), length)
    options = {"memory": memory, "kernel": kernel, "direction": "both"}
    retreval.evaluate(scores, relevance, "mAP", **options)  # loads the kernels

    tracemalloc.start()
    retreval.evaluate(scores, relevance, "mAP", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < memory
