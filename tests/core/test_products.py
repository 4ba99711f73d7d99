"""Products of embeddings give the ranks of their exact scores, however they are cut into tiles."""

import itertools
import signal
import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import retreval
from retreval import Embeddings, InputError, Relevance
from retreval.backends.base import NumpyBackend
from retreval.inputs import dense, tiled_product
from retreval.inputs.product import Product
from tests.engines import ENGINES, TORCH_AS_GPU

SIMILARITIES = ["cosine", "dot", "euclidean"]


def exact_matrix(queries, items, similarity):
    """Pair by pair in float64, so that equal vectors have equal scores."""
    left, right = queries.astype(float), items.astype(float)
    if similarity in ("euclidean", "hamming"):
        return -cdist(left, right, "sqeuclidean")
    scores = np.stack([(right * query).sum(axis=1) for query in left])
    if similarity == "cosine":
        scores /= np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1))
    return scores.astype(np.float32) if queries.dtype == np.float32 else scores


def assert_same_values(result, expected, names, directions=("rows",)):
    for direction in directions:
        for name in names:
            np.testing.assert_allclose(
                result.per_query(name, direction), expected.per_query(name, direction), 1e-12
            )


def with_copies(count, dimensions, dtype=np.float32, seed=0):
    """Vectors of which about half have an exact copy somewhere."""
    random = np.random.default_rng(seed)
    distinct = random.standard_normal((count, dimensions)).astype(dtype)
    return distinct[random.integers(count, size=count)]


@pytest.fixture
def short_tiles(monkeypatch):
    """Rows of a few hundred items are ranked in tiles."""
    monkeypatch.setattr(tiled_product, "_SHORTEST_TILED", 100)


@pytest.fixture
def multiplied(monkeypatch):
    """The number of cells of each product of two matrices."""
    cells, matmul = [], NumpyBackend.matmul

    def counting(backend, left, right, out=None):
        if left.ndim == right.ndim == 2:
            cells.append(len(left) * right.shape[1])
        return matmul(backend, left, right, out)

    monkeypatch.setattr(NumpyBackend, "matmul", counting)
    return cells


@pytest.fixture(scope="module")
def copied_gallery():
    """Each query's relevant item is its best, and has an exact copy among the last items."""
    random = np.random.default_rng(0)
    items = random.standard_normal((20_011, 128), np.float32)
    relevant = random.choice(19_000, 60, replace=False)
    items[-60:] = items[relevant]
    queries = items[relevant] + random.standard_normal((60, 128), np.float32)
    return queries, items, relevant


@pytest.mark.parametrize("kernel", ["sort", "count"])
@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_an_item_ties_with_its_copy_whatever_the_options(copied_gallery, similarity, kernel):
    queries, items, relevant = copied_gallery
    source = Embeddings(queries, items, similarity)
    pairs = Relevance.from_pairs(np.arange(60), relevant, shape=source.shape)
    grades = np.arange(len(items)) == relevant[:, None]

    for relevance, others, options in [
        (pairs, [], {"threads": 1}),
        (pairs, [], {"threads": 3, "memory": "3MB"}),
        (pairs, ["mAP"], {"threads": 2}),
        (grades, ["mAP"], {"memory": "8MB"}),
    ]:
        result = retreval.evaluate(
            source, relevance, ["MRR@10", *others], ties="average", kernel=kernel, **options
        )
        assert result.per_query("MRR@10").tolist() == [(1 + 1 / 2) / 2] * 60


@pytest.mark.parametrize("similarity", ["cosine", "dot"])
def test_explain_and_top_k_show_the_same_scores(copied_gallery, similarity):
    queries, items, relevant = copied_gallery
    source = Embeddings(queries, items, similarity)
    relevance = Relevance.from_pairs(np.arange(60), relevant, shape=source.shape)

    run = retreval.top_k(source, 5)

    assert np.array_equal(run.indices[:, :2].T, [relevant, np.arange(20_011 - 60, 20_011)])
    for query in (0, 59):
        table = retreval.explain(source, relevance, query, k=5, ties="first")
        assert table["item"].tolist() == run.indices[query].tolist()
        assert table["score"].tolist() == run.scores[query].tolist()


@pytest.mark.parametrize("names", [["nDCG@3", "P@1"], ["MRR"], ["mAP"]])
@pytest.mark.parametrize(
    ("similarity", "dtype"),
    [("cosine", "f4"), ("dot", "f8"), ("euclidean", "f4"), ("dot", "i1"), ("hamming", "?")],
)
def test_tiles_give_the_ranks_of_the_exact_matrix(engine, similarity, dtype, names):
    random = np.random.default_rng(1)
    items = (with_copies(700, 19, float) * 2).round(0 if dtype == "?" else 9).astype(dtype)
    queries = items[:23][::-1].copy()
    grades = random.random((23, 700)) < 0.004
    grades[np.arange(1, 23), np.arange(22)[::-1]] = True
    rows, columns = grades.nonzero()
    relevance = Relevance.from_pairs(rows, columns, shape=grades.shape)
    source = Embeddings(engine.put(queries), engine.put(items), similarity)

    for ties in ("average", "first"):
        options = {"ties": ties, "exclude_self": False}
        result = engine.evaluate(source, relevance, names, memory=120_000, **options)
        scores = exact_matrix(queries, items, similarity)
        assert_same_values(result, retreval.evaluate(scores, grades, names, **options), names)


@pytest.mark.parametrize("ranker", [*ENGINES[1:2], *ENGINES[-2:-1], TORCH_AS_GPU], ids=str)
@pytest.mark.parametrize("seed", range(24))
def test_tiles_rank_any_mix_of_ties_ignored_pairs_and_ids(short_tiles, ranker, seed):
    random = np.random.default_rng(seed)
    count, length, dimensions = random.integers([1, 500, 1], [30, 900, 40])
    similarity = SIMILARITIES[seed % 3]
    distinct = random.standard_normal((random.choice([2, 40, 2000]), dimensions), np.float32)
    items = distinct[random.integers(len(distinct), size=length)]
    queries = items[:count] + random.standard_normal((count, dimensions), np.float32)
    grades = random.random((count, length)) < random.choice([0, 0.003, 0.003, 0.01], (count, 1))
    grades[0, 0] = True
    names = [["nDCG@4", "P@1"], ["MRR"], ["mAP"], ["mAP@R"]][seed % 4]
    options = {"ties": ["average", "first", "last"][random.integers(3)], "exclude_self": False}
    relevance, ids = Relevance.from_pairs(*grades.nonzero(), shape=grades.shape), (None, None)
    scores = exact_matrix(queries, items, similarity)
    if seed % 5 == 0:
        ids = np.char.add("q", np.arange(count).astype(str)), random.permutation(length).astype(str)
        scores = pd.DataFrame(scores, *ids)
        relevance = {
            query: dict.fromkeys(ids[1][row].tolist(), 1)
            for query, row in zip(ids[0].tolist(), grades, strict=True)
        }
    elif seed % 5 < 3:
        ignored = np.eye(count, length, 1, dtype=bool) & ~grades
        options["ignore"] = Relevance.from_pairs(*ignored.nonzero(), shape=grades.shape)

    source = Embeddings(ranker.put(queries), ranker.put(items), similarity, *ids)
    memory = int(random.choice([60_000, 400_000]))
    result = ranker.evaluate(source, relevance, names, memory=memory, **options)

    assert_same_values(result, retreval.evaluate(scores, relevance, names, **options), names)


@pytest.mark.parametrize("distinct", [1, 3, 300])
def test_top_k_takes_the_first_of_equal_items(engine, distinct):
    random = np.random.default_rng(0)
    items = random.standard_normal((distinct, 7), np.float32)[random.integers(distinct, size=600)]
    queries = random.standard_normal((9, 7), np.float32)
    scores = exact_matrix(queries, items, "cosine")

    source = Embeddings(engine.put(queries), engine.put(items))
    run = engine.call(retreval.top_k, source, 4, memory=40_000)

    assert np.array_equal(run.indices, np.argsort(-scores, axis=1, kind="stable")[:, :4])
    assert np.array_equal(run.scores, -np.sort(-scores, axis=1)[:, :4])


def test_equal_items_tie_in_whole_rows_however_the_product_rounds(monkeypatch):
    def uneven(backend, left, right, out=None):
        return np.add(left @ right, np.linspace(0, 1e-15, right.shape[1]), out=out)

    monkeypatch.setattr(NumpyBackend, "matmul", uneven)
    source = Embeddings([[0.5, 0.5]], [[0.1, 0.2], [0.2, 0.0], [0.0, -0.3], [0.1, 0.2]], "dot")

    result = retreval.evaluate(source, [[1, 0, 0, 0]], "MRR", ties="average")

    assert result["MRR"] == pytest.approx((1 + 1 / 2) / 2)


def test_a_product_that_rounds_differently_each_time_still_gives_the_ranks(monkeypatch):
    random, matmul = np.random.default_rng(0), NumpyBackend.matmul

    def unsteady(backend, left, right, out=None):
        scores = matmul(backend, left, right, out)
        scores += random.normal(0, 1e-13, scores.shape)
        return scores

    monkeypatch.setattr(NumpyBackend, "matmul", unsteady)
    source = Embeddings([[1.0], [-1.0]], np.arange(3000.0)[:, None], "dot")
    relevance = Relevance.from_pairs([0, 0, 1], [5, 2990, 7], shape=source.shape)

    result = retreval.evaluate(source, relevance, "mAP", memory=20_000)

    assert result.per_query("mAP") == pytest.approx([(1 / 10 + 2 / 2995) / 2, 1 / 8])


def test_a_product_is_taken_once_for_ranks_at_any_depth(multiplied):
    source = Embeddings([[1.0], [-1.0]], np.arange(3001.0)[:, None], "dot")
    relevance = Relevance.from_pairs([0, 0, 1], [5, 3000, 7], shape=source.shape)

    result = retreval.evaluate(source, relevance, "mAP", memory=20_000)

    assert result.per_query("mAP") == pytest.approx([(1 / 1 + 2 / 2996) / 2, 1 / 8])
    assert len(multiplied) > 10
    assert sum(multiplied) == 2 * 3001


@pytest.mark.parametrize("metric", ["recall@10", "mAP"])
def test_a_gallery_is_read_a_few_times_however_long_it_is(monkeypatch, metric):
    random, prepared, factors_of = np.random.default_rng(0), [], Product.factors_of

    def counting(product, side, vectors):
        prepared.append(len(vectors))
        return factors_of(product, side, vectors)

    monkeypatch.setattr(Product, "factors_of", counting)
    source = Embeddings(random.standard_normal((200, 8)), random.standard_normal((100_000, 8)))
    relevance = Relevance.from_pairs(np.arange(200), np.arange(200), shape=source.shape)

    retreval.evaluate(source, relevance, metric, memory="4MB", threads=1)

    assert 100_000 <= sum(prepared) < 2.1 * 100_000  # whole rows would take 100 readings


@pytest.mark.parametrize("kernel", ["sort", "count"])
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("names", [["hit@1", "nDCG@5"], ["mAP", "median_rank"]])
def test_both_directions_share_one_product(short_tiles, multiplied, kernel, similarity, names):
    images, random = with_copies(310, 20), np.random.default_rng(3)
    owners = random.integers(310, size=901)
    texts = (images[owners] + 2 * with_copies(901, 20, seed=1)).round(0)
    texts[800:] = texts[:101]
    relevance = Relevance.from_labels(np.arange(310), owners)
    options = {"direction": "both", "ties": "average", "ignore": np.eye(310, 901, dtype=bool)}
    options["ignore"] = Relevance.from_dense(options["ignore"])

    source = Embeddings(images, texts, similarity)
    result = retreval.evaluate(
        source, relevance, names, kernel=kernel, memory="8MB", threads=2, **options
    )

    assert 310 * 901 <= sum(multiplied) < 1.2 * 310 * 901
    expected = retreval.evaluate(
        exact_matrix(images, texts, similarity), relevance, names, **options
    )
    assert_same_values(result, expected, names, ("rows", "columns"))


@pytest.mark.parametrize("kernel", ["sort", "count"])
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("names", [["P@1", "mAP@R"], ["mAP"]])
def test_one_set_takes_half_of_its_product(short_tiles, multiplied, kernel, similarity, names):
    points, labels = with_copies(1100, 6), np.random.default_rng(0).integers(200, size=1100)
    relevance, options = Relevance.from_labels(labels), {"ties": "average", "exclude_self": True}

    source = Embeddings(points, similarity=similarity)
    result = retreval.evaluate(
        source, relevance, names, kernel=kernel, memory="8MB", threads=2, **options
    )

    assert sum(multiplied) < 0.7 * 1100**2
    expected = retreval.evaluate(
        exact_matrix(points, points, similarity), relevance, names, **options
    )
    assert_same_values(result, expected, names)


@pytest.mark.parametrize("names", [["P@1", "mAP@R"], ["MRR"]])
def test_one_set_in_both_directions_on_every_engine(short_tiles, engine, names):
    points = with_copies(330, 5)
    relevance = Relevance.from_labels(np.arange(330) // 3)
    options = {"direction": "both", "exclude_self": True}

    result = engine.evaluate(
        Embeddings(engine.put(points)), relevance, names, memory="4MB", **options
    )

    expected = retreval.evaluate(
        exact_matrix(points, points, "cosine"), relevance, names, **options
    )
    assert_same_values(result, expected, names, ("rows", "columns"))


@pytest.mark.parametrize("class_size", [4, 500])
def test_float32_distances_within_groups_that_lie_far_apart(class_size):
    random = np.random.default_rng(0)
    labels = np.arange(2000) // class_size
    groups = 10_000 * random.standard_normal((2, 80))[labels % 2] / 12
    points = groups + 0.3 * random.standard_normal((labels.max() + 1, 80))[labels]
    points = (points + random.standard_normal((2000, 80))).astype(np.float32)
    relevance, options = Relevance.from_labels(labels), {"protocol": "metric-learning"}

    result = retreval.evaluate(Embeddings(points, similarity="euclidean"), relevance, **options)

    scores = exact_matrix(points.astype(float), points.astype(float), "euclidean")
    expected = retreval.evaluate(scores, relevance, exclude_self=True, **options)
    # Even a float64 product of such lengths swaps two distances that are 1e-8 apart.
    for name in ("P@1", "mAP@R"):
        np.testing.assert_allclose(result.per_query(name), expected.per_query(name), atol=1e-5)


@pytest.mark.parametrize(("highest", "dtype"), [(127, np.float32), (30_000, np.float64)])
def test_whole_numbers_are_multiplied_in_float32_where_that_is_exact(highest, dtype):
    values = np.random.default_rng(0).integers(-highest, highest, (30, 64))

    run = retreval.top_k(Embeddings(values[:5], values[5:], "dot"), 25)

    assert run.scores.dtype == dtype
    assert np.array_equal(run.scores, -np.sort(-values[:5] @ values[5:].T, axis=1))


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize("small_product", [0, 10**9])
def test_equal_cosines_of_signs_tie(monkeypatch, dtype, small_product):
    monkeypatch.setattr(dense, "_SMALL_PRODUCT", small_product)
    random = np.random.default_rng(0)
    queries, items = (random.choice([-1, 1], (count, 48)) for count in (20, 300))
    grades = random.random((20, 300)) < 0.2

    source = Embeddings(queries.astype(dtype), items.astype(dtype))
    result = retreval.evaluate(source, grades, "mAP")

    assert_same_values(result, retreval.evaluate(queries @ items.T, grades, "mAP"), ["mAP"])


@pytest.mark.parametrize("names", [["recall@5"], ["mAP"]])
def test_nan_that_is_written_into_the_vectors_later_is_refused(engine, names):
    items = np.random.default_rng(0).standard_normal((900, 4))
    source = Embeddings(items[:20] + 1, items)
    items[777, 1] = np.nan
    relevance = Relevance.from_pairs(np.arange(20), np.arange(20), shape=source.shape)

    with pytest.raises(InputError, match="items holds NaN in row 777"):
        engine.evaluate(source, relevance, names, memory=60_000)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["sort", "count"])
@pytest.mark.parametrize("names", [["P@1", "mAP@R"], ["mAP"]])
def test_a_shared_product_stays_within_the_budget(kernel, names):
    points = np.random.default_rng(0).standard_normal((5000, 32), np.float32)
    source, relevance = Embeddings(points), Relevance.from_labels(np.arange(5000) // 5)
    options = {"kernel": kernel, "memory": "12MB", "threads": 2, "exclude_self": True}
    retreval.evaluate(source, relevance, names, **options)

    tracemalloc.start()
    retreval.evaluate(source, relevance, names, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 12e6


@pytest.mark.parametrize("ties", ["average", "first", "last"])
@pytest.mark.parametrize("gallery", ["distinct", "copies", "few-values", "nearly-all-ignored"])
@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 2, "memory": "2MB"}])
def test_ignored_items_that_score_highest_take_no_place_among_the_kept(gallery, ties, options):
    random = np.random.default_rng(1)
    queries = random.standard_normal((150, 6), np.float32)
    items = random.standard_normal((5000, 6), np.float32)
    if gallery == "copies":
        items = with_copies(5000, 6)
    elif gallery == "few-values":
        queries, items = np.sign(queries), np.sign(items)
    scores = exact_matrix(queries, items, "dot")
    is_high = scores >= np.sort(scores, axis=1)[:, [-80]]
    ignored = is_high & (random.random(scores.shape) < random.random((150, 1)))
    if gallery == "nearly-all-ignored":
        ignored[3, 4:] = True
    grades = is_high * (random.random(scores.shape) < 0.2) * random.integers(1, 4, scores.shape)
    grades[3, :2], grades[7] = 1, 0
    names = ["nDCG@10", "recall@10", "mAP@5", "MRR@10", "hit@1"]

    result = retreval.evaluate(
        Embeddings(queries, items, "dot"),
        Relevance.from_dense(grades),
        names,
        ignore=Relevance.from_dense(ignored),
        ties=ties,
        kernel="count",
        **options,
    )

    lowered, remaining = np.where(ignored, -np.inf, scores), grades * ~ignored
    expected = retreval.evaluate(lowered, remaining, names, ties=ties, kernel="sort")
    assert_same_values(result, expected, names)


def test_an_interrupt_as_the_bar_appears_stays_one_and_restores_the_cursor(monkeypatch, capsys):
    def interrupted(console, hook):
        raise KeyboardInterrupt

    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("rich.console.Console.push_render_hook", interrupted)

    with pytest.raises(KeyboardInterrupt):
        retreval.evaluate([[0.2, 0.1]], [[1, 0]], "mAP", progress=True)

    hide, show = "\x1b[?25l", "\x1b[?25h"
    said = capsys.readouterr().err
    assert said.startswith(hide) and said.endswith(show)


@pytest.mark.parametrize("restarts_waits", [False, True])
def test_workers_stop_within_a_tile_of_an_interrupt(monkeypatch, request, restarts_waits):
    # A test run in the background inherits an ignored SIGINT.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    signal.siginterrupt(signal.SIGINT, not restarts_waits)  # polars makes waits restart
    matmul, tiles = NumpyBackend.matmul, itertools.count(1)

    def interrupted(backend, left, right, out=None):
        if left.ndim == 2 and next(tiles) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.002)
        return matmul(backend, left, right, out)

    monkeypatch.setattr(NumpyBackend, "matmul", interrupted)
    random = np.random.default_rng(0)
    source = Embeddings(random.standard_normal((100, 4)), random.standard_normal((100_000, 4)))

    with pytest.raises(KeyboardInterrupt):
        retreval.top_k(source, 3, memory="1MB", threads=2, kernel="sort")
    for thread in threading.enumerate():
        if thread.name.startswith("retreval"):
            thread.join()

    assert next(tiles) < 500  # a block has over 2,000


def test_equal_vectors_are_found_whatever_their_type_and_sign_of_zero():
    items = np.array([[0.0, 1], [2, 3], [0, 1], [3, 2]], np.float32)
    source = Embeddings(np.array([[2, 3], [5, 5], [-0.0, 1], [5, 5]]), items)

    rows, columns = source.equal_pairs()
    found_items, is_match = source.find_in_items(np.arange(4), np.arange(4))

    assert list(zip(rows, columns, strict=True)) == [(0, 1), (2, 0), (2, 2)]
    assert is_match.tolist() == [True, False, True, False]
    assert found_items[is_match].tolist() == [1, 0]
