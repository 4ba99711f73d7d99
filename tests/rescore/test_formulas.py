import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch

import retreval
from retreval import BlockScores, Embeddings, InputError, Relevance, Run, rescore
from tests.rescore import dense

RNG = np.random.default_rng(0)
CENTRES, LABELS = RNG.standard_normal((30, 16)), np.arange(400) % 30
POINTS = CENTRES[LABELS] + RNG.standard_normal((400, 16))
UNIT = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
COSINES = UNIT[:60] @ UNIT[60:].T
RELEVANCE = Relevance.from_labels(LABELS[:60], LABELS[60:])
METHODS = {
    "dual_softmax": lambda scores: rescore.dual_softmax(scores, 0.1),
    "csls": rescore.csls,
    "k_reciprocal": rescore.k_reciprocal,
}


def vectors(similarity="cosine", **ids):
    return Embeddings(POINTS[:60], POINTS[60:], similarity, **ids)


def matrix_of(engine, scores, direction="rows", **options):
    """(queries, items), as `top_k` shows it."""
    run = engine.call(
        retreval.top_k, scores, scores.shape[direction == "rows"], direction, **options
    )
    return np.take_along_axis(run.scores, np.argsort(run.indices), axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, "100kB"])
def test_figures_equal_the_reference_implementations(engine, memory):
    def figures(scores):
        result = engine.evaluate(scores, RELEVANCE, "mAP", direction="both", memory=memory)
        return result.rows["mAP"], result.columns["mAP"]

    assert figures(rescore.k_reciprocal(vectors("euclidean")))[0] == pytest.approx(
        0.699893, abs=1e-6
    )
    for scores in (vectors(), engine.put(COSINES)):
        softened, scaled = figures(rescore.dual_softmax(scores, 0.1)), figures(rescore.csls(scores))
        assert softened == pytest.approx((0.578621, 0.647192), abs=1e-6)
        assert scaled == pytest.approx((0.587376, 0.644823), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["rows", "columns"])
@pytest.mark.parametrize("form", ["float32", "blocks", "euclidean", "hamming"])
def test_scores_equal_the_dense_formulas(engine, form, direction):
    bits, narrow = POINTS > 0, COSINES.astype(np.float32)
    source, scores = {
        "float32": (narrow, narrow.astype(float)),
        "blocks": (BlockScores(lambda *cells: COSINES[cells], COSINES.shape), COSINES),
        "euclidean": (vectors("euclidean"), -((POINTS[:60, None] - POINTS[60:]) ** 2).sum(axis=2)),
        "hamming": (
            Embeddings(bits[:60], bits[60:], "hamming"),
            -1.0 * (bits[:60, None] != bits[60:]).sum(axis=2),
        ),
    }[form]
    scores = scores if direction == "rows" else scores.T

    softened = matrix_of(
        engine,
        rescore.dual_softmax(source, 0.5, accept="negative-scores"),
        direction,
        memory="200kB",
    )
    scaled = matrix_of(engine, rescore.csls(source, k=3), direction, memory="200kB")

    assert softened == pytest.approx(dense.dual_softmax(scores, 0.5), rel=1e-9, abs=0)
    assert scaled == pytest.approx(dense.csls(scores, 3), abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters", [(20, 6, 0.3), (5, 1, 0.0), (7, 12, 0.9), (1, 2, 0.5), (500, 500, 0.3)]
)
@pytest.mark.parametrize("similarity", ["cosine", "euclidean"])
def test_k_reciprocal_equals_the_dense_version(engine, similarity, parameters):
    given, pool = POINTS[:130], (UNIT if similarity == "cosine" else POINTS)[:130]
    distances = dense.k_reciprocal(pool, slice(None), *parameters)
    two_sets = rescore.k_reciprocal(Embeddings(given[:40], given[40:], similarity), *parameters)
    one_set = rescore.k_reciprocal(Embeddings(given, similarity=similarity), *parameters)

    assert np.allclose(matrix_of(engine, two_sets), -distances[:40, 40:], 0, 1e-10)
    assert np.allclose(
        matrix_of(engine, two_sets, "columns", memory="50kB"), -distances[40:, :40], 0, 1e-10
    )
    assert np.allclose(matrix_of(engine, one_set), -distances, 0, 1e-10)


def test_rows_longer_than_a_cached_piece_get_the_same_formula(engine):
    scores = np.random.default_rng(1).random((5, 30_000))

    assert np.allclose(matrix_of(engine, rescore.csls(scores, 2)), dense.csls(scores, 2), 0, 1e-12)
    assert np.allclose(
        matrix_of(engine, rescore.dual_softmax(scores.T, 0.1)),
        dense.dual_softmax(scores.T, 0.1),
        1e-12,
        0,
    )


def test_duplicates_beyond_k_leave_no_vector_without_a_set():
    points = np.repeat(POINTS[:3], 30, axis=0)
    labels = np.arange(90) // 30
    scores = rescore.k_reciprocal(Embeddings(points[::30], points), k1=4, k2=2)

    result = retreval.evaluate(
        scores, Relevance.from_labels(labels[::30], labels), "mAP", ties="first"
    )

    assert result["mAP"] == 1


def test_weights_too_small_for_float32_still_order_the_items():
    # The first query's weights are e^-170 and e^-150.
    scores = np.array([[0.15, 0.25], [1, 1]], np.float32)

    assert retreval.top_k(rescore.dual_softmax(scores, 0.005), 2).indices[0].tolist() == [1, 0]


def test_weights_keep_their_digits_down_to_the_least_of_float64(engine):
    scores = np.array([1 + np.arange(1000) / 1000, np.linspace(2, 760, 1000)])

    found = matrix_of(engine, rescore.dual_softmax(scores, 1))

    assert np.allclose(found, dense.dual_softmax(scores, 1), 2e-15, 1e-322)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("memory", [1000, 30_000, None])
def test_equal_items_stay_tied_whatever_the_blocks(engine, order, memory):
    scores = np.tile(np.random.default_rng(2).random((30, 1)), 41).copy(order)

    run = engine.call(retreval.top_k, rescore.dual_softmax(scores, 0.3), 41, memory=memory)

    assert (run.indices == np.arange(41)).all()


@pytest.mark.parametrize("method", ["dual_softmax", "csls"])
def test_a_masked_pair_stays_last(engine, method):
    scores = COSINES.copy()
    scores[3, 7] = -np.inf

    assert engine.call(retreval.top_k, METHODS[method](scores), 340).indices[3, -1] == 7


@pytest.mark.parametrize("method", METHODS)
def test_ids_in_another_order_and_unjudged_queries_change_nothing(engine, method):
    rows, columns = [f"q{at}" for at in range(60)], [f"d{at}" for at in range(340)]
    hits = pd.DataFrame(LABELS[:60, None] == LABELS[60:], rows, columns)
    qrels = {query: set(hits.columns[hits.loc[query]]) for query in rows[::-2]}
    wanted = retreval.evaluate(METHODS[method](vectors()), RELEVANCE, "mAP", direction="both")
    scores = METHODS[method](vectors(query_ids=rows, item_ids=columns))

    shuffled = engine.evaluate(scores, hits.iloc[::-1, ::-1], "mAP", direction="both")
    judged = engine.evaluate(scores, qrels, "mAP").to_frame()["mAP"]

    for side in ("rows", "columns"):
        assert shuffled.per_query("mAP", side)[::-1] == pytest.approx(wanted.per_query("mAP", side))
    assert judged[rows[1::2]].to_numpy() == pytest.approx(wanted.per_query("mAP", "rows")[1::2])


def test_explain_shows_the_rescored_values():
    wanted = np.sort(dense.csls(COSINES)[5])[::-1]

    found = retreval.explain(rescore.csls(vectors()), RELEVANCE, 5, 4, metrics="mAP")

    assert found["score"][:4].tolist() == pytest.approx(wanted[:4])


def test_scores_that_change_between_calls_are_read_afresh():
    scores = COSINES[::-1].copy()
    rescored = rescore.csls(scores)
    retreval.evaluate(rescored, RELEVANCE, "mAP")
    scores[:] = COSINES**3

    assert retreval.top_k(rescored, 1).scores[:, 0] == pytest.approx(dense.csls(scores).max(axis=1))


def test_the_signature_names_it_and_survives_saving(tmp_path):
    temperature = torch.tensor(0.5, requires_grad=True)
    plain = retreval.evaluate(vectors(), RELEVANCE, "mAP")
    for scores, name in [
        (rescore.dual_softmax(COSINES, temperature), "dual_softmax(temperature=0.5)"),
        (rescore.k_reciprocal(vectors()), "k_reciprocal(k1=20,k2=6,weight=0.3)"),
        (retreval.top_k(rescore.csls(COSINES), 340), "csls(k=10)"),
    ]:
        retreval.save(retreval.evaluate(scores, RELEVANCE, "mAP"), tmp_path / "result.json")
        result = retreval.load(tmp_path / "result.json")

        assert f"|rescore:{name}|" in result.signature
        assert "re-scored" in retreval.compare({"plain": plain, "re-scored": result}).render()
        assert "re-scored" in retreval.table({"plain": plain, "re-scored": result}).render()


@pytest.mark.parametrize("method", METHODS)
def test_queries_that_find_themselves_are_still_noticed(method):
    inputs = (Relevance.from_labels(LABELS), "P@1")

    with pytest.raises(InputError, match="finds itself"):
        retreval.evaluate(METHODS[method](Embeddings(POINTS, POINTS)), *inputs)
    assert (
        "exclude_self:yes"
        in retreval.evaluate(METHODS[method](Embeddings(POINTS)), *inputs).signature
    )


def holding(value):
    scores = COSINES.copy()
    scores[41, 200] = value
    return scores


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rescore.dual_softmax(holding(np.nan), 1), "NaN at row 41, column 200"),
        (lambda: rescore.csls(holding(np.nan)), "NaN at row 41, column 200"),
        (lambda: rescore.dual_softmax(holding(np.inf), 1), "inf at row 41, column 200"),
        (lambda: rescore.csls(holding(np.inf)), "row 41 have the mean inf"),
        (lambda: rescore.dual_softmax(COSINES, 0), "temperature is 0, but must be a number above"),
        (lambda: rescore.dual_softmax(COSINES, "1"), "temperature is '1'"),
        (lambda: rescore.csls(COSINES, 2.5), "k is 2.5"),
        (lambda: rescore.csls(Run.from_topk([[0]])), "a run lists only"),
        (lambda: rescore.csls(rescore.csls(COSINES)), "re-scored already"),
        (lambda: rescore.k_reciprocal(COSINES), "needs their vectors"),
        (lambda: rescore.k_reciprocal(vectors(), weight=2), "from 0 to 1"),
    ],
)
@pytest.mark.parametrize("kernel", ["sort", "count"])
def test_what_has_no_value_is_refused(make, message, kernel):
    with pytest.raises(InputError, match=message):
        retreval.evaluate(make(), RELEVANCE, "mAP", kernel=kernel)


def test_distances_must_become_similarities_first():
    with pytest.raises(InputError, match="turn distances into similarities"):
        retreval.evaluate(rescore.csls(-COSINES), RELEVANCE, "mAP", lower_is_better=True)


def test_k_reciprocal_with_large_sets_stays_within_the_budget():
    points = np.random.default_rng(0).standard_normal((1530, 16), np.float32)
    labels = np.arange(1530) % 30
    scores = rescore.k_reciprocal(Embeddings(points[:30], points[30:]), k1=40, k2=30)
    relevance = retreval.Relevance.from_labels(labels[:30], labels[30:])
    roomy = retreval.evaluate(scores, relevance, "mAP", kernel="sort")

    tracemalloc.start()
    tight = retreval.evaluate(scores, relevance, "mAP", kernel="sort", memory="7MB", threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 7e6  # the averaged sets alone take over 12 MB
    assert tight["mAP"] == pytest.approx(roomy["mAP"])
