"""Embeddings, scorers and mapped files give the figures of the matrix that they stand for."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist

import retreval
from retreval import BlockScores, Embeddings, InputError, Relevance
from tests import reference

NAMES = ["mAP", "MRR"]


def assert_scores(engine, source, scores, **options):
    grades = np.random.default_rng(5).random(scores.shape) < 0.3
    result = engine.evaluate(
        source, grades, NAMES, direction="both", ties="first", exclude_self=False, **options
    )
    for direction, turn in (("rows", np.asarray), ("columns", np.transpose)):
        for name, values in reference.per_query(NAMES, turn(scores), turn(grades)).items():
            np.testing.assert_allclose(result.per_query(name, direction), values)


@pytest.mark.parametrize("memory", [None, 3000])
@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean", "hamming"])
def test_embeddings_rank_as_scipys_distances_do(engine, similarity, memory):
    random = np.random.default_rng(0)
    queries, items = (random.standard_normal((n, 8)) * random.random((n, 1)) for n in (11, 30))
    if similarity == "hamming":
        queries, items = queries > 0, items > 0
    scores = queries @ items.T if similarity == "dot" else -cdist(queries, items, similarity)

    source = Embeddings(engine.put(queries), engine.put(items), similarity)

    assert_scores(engine, source, scores, memory=memory)


def test_hamming_takes_bits_or_signs():
    bits = np.random.default_rng(0).integers(2, size=(20, 16))

    source = Embeddings(bits.astype(np.uint8), 2.0 * bits - 1, "hamming")

    assert_scores(retreval, source, -cdist(bits, bits, "hamming"))


def test_euclidean_distances_far_from_the_origin_keep_their_order():
    points = (np.random.default_rng(0).integers(-200, 200, (25, 4)) + 1e6).astype(np.float32)

    assert_scores(retreval, Embeddings(points, similarity="euclidean"), -cdist(points, points))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int8])
def test_narrow_embeddings_are_multiplied_in_a_wider_type(engine, dtype):
    values = np.random.default_rng(0).integers(-120, 120, (25, 40))
    source = Embeddings(torch.tensor(values).to(dtype), similarity="dot")

    with torch.autocast("cpu", torch.bfloat16):
        assert_scores(engine, source, values @ values.T)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_cosine_ignores_the_length_however_extreme(scale):
    points = np.random.default_rng(0).standard_normal((15, 3))

    assert_scores(retreval, Embeddings(points * scale), -cdist(points, points, "cosine"))


def test_a_scorer_is_asked_for_blocks(engine):
    scores, sizes = np.random.default_rng(0).random((40, 30)), []

    def scorer(rows, columns):
        sizes.append(scores[rows, columns].size)
        return engine.put(scores[rows, columns])

    assert_scores(engine, BlockScores(scorer, scores.shape), scores, memory=10_000)
    assert max(sizes) < scores.size / 3


@pytest.mark.parametrize("max_cells", [1, 7, 100])
def test_a_scorer_is_never_asked_for_more_than_max_cells(engine, max_cells):
    scores, sizes = np.random.default_rng(0).random((12, 15)), []
    reused = np.empty(max_cells)

    def scorer(rows, columns):
        block = scores[rows, columns]
        sizes.append(block.size)
        reused[: block.size] = block.ravel()
        return engine.put(reused[: block.size].reshape(block.shape))

    assert_scores(engine, BlockScores(scorer, scores.shape, max_cells=max_cells), scores)
    assert max_cells / 2 < max(sizes) <= max_cells


@pytest.mark.parametrize("max_cells", [None, 2])
def test_a_scorer_with_ids_is_matched_by_id(max_cells):
    scores = np.array([[3.0, 2, 1], [1, 2, 3], [2, 3, 1], [1, 3, 2]])
    source = BlockScores(
        lambda *cells: scores[cells], (4, 3), list("pqrs"), list("abc"), max_cells=max_cells
    )
    grades = pd.DataFrame(np.eye(3)[[0, 2, 0, 1]], list("sprq"), list("cba"))

    against_qrels = retreval.evaluate(source, {"s": {"c": 1}, "p": {"a": 1}, "r": {"c": 1}}, "MRR")
    against_frame = retreval.evaluate(source, grades, "MRR")

    assert against_qrels["MRR"] == pytest.approx((1 / 2 + 1 + 1 / 3) / 3)
    assert against_frame["MRR"] == pytest.approx((1 / 2 + 1 + 1 / 3 + 1 / 2) / 4)


@pytest.mark.parametrize("memory", [None, 4000])
def test_a_mapped_file(engine, tmp_path, memory):
    scores = np.random.default_rng(0).random((90, 70))
    np.save(tmp_path / "scores.npy", scores)

    assert_scores(engine, np.load(tmp_path / "scores.npy", mmap_mode="r"), scores, memory=memory)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["sort", "count"])
@pytest.mark.parametrize("kind", ["matrix", "dense grades", "embeddings", "ties"])
def test_working_memory_stays_within_the_budget(kernel, kind):
    random = np.random.default_rng(0)
    points, labels = random.standard_normal((1500, 8), np.float32), random.integers(2, size=1500)
    scores = Embeddings(points) if kind == "embeddings" else points @ points.T
    relevance = Relevance.from_labels(labels)
    if kind == "dense grades":
        relevance = random.integers(1, 5, (1500, 1500)) / 4
    options = (
        {"ties": "average", "exclude_self": True} if kind == "ties" else {"exclude_self": False}
    )
    retreval.evaluate(scores, relevance, kernel=kernel, **options)

    tracemalloc.start()
    retreval.evaluate(scores, relevance, kernel=kernel, memory="6MB", threads=2, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 6e6


@pytest.mark.parametrize(
    ("build", "mention"),
    [
        (lambda: Embeddings([[1, 2], [0, 0]]), "queries holds a zero vector in row 1"),
        (
            lambda: Embeddings([[1, 2]], [[1, 1], [1, 1], [0, 0]]),
            "items holds a zero vector in row 2",
        ),
        (lambda: Embeddings([[1, 2], [np.nan, 0]], similarity="dot"), "NaN in row 1"),
        (lambda: Embeddings([[np.inf, 2], [1, 1]]), "infinite value in row 0"),
        (lambda: Embeddings([[1, 2]], [[1, 2, 3]]), "equal dimensions"),
        (lambda: Embeddings([1, 2]), "count, dimensions"),
        (lambda: Embeddings(np.eye(2), similarity="l2"), "euclidean"),
        (lambda: Embeddings([[0.3, 1]], similarity="hamming"), "booleans, 0/1 or ±1"),
        (lambda: Embeddings([[0, 1], [-1, 1]], similarity="hamming"), "booleans, 0/1 or ±1"),
        (lambda: BlockScores(np.eye(2), (2, 2)), "must be a function"),
        (lambda: BlockScores(print, (2, 0)), "shape"),
        (lambda: BlockScores(print, (2, 2), max_cells=0), "max_cells"),
        (lambda: BlockScores(print, (2, 2), ["a"]), "query_ids"),
        (lambda: BlockScores(lambda *_: np.eye(3), (2, 2)), r"returned shape \(3, 3\)"),
    ],
)
def test_bad_sources_are_refused(build, mention):
    with pytest.raises(InputError, match=mention):
        retreval.evaluate(build(), np.eye(2))


def test_embeddings_refuse_lower_is_better():
    with pytest.raises(InputError, match="lower_is_better"):
        retreval.evaluate(Embeddings(np.eye(2)), np.eye(2), lower_is_better=True)
