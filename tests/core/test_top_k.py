import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from retreval import BlockScores, Embeddings, InputError, Run, evaluate, top_k


def best(scores, k, ignored=None):
    order = np.argsort(-scores, axis=1, kind="stable")
    kept = (
        order
        if ignored is None
        else [own[~gone[own]] for own, gone in zip(order, ignored, strict=True)]
    )
    return [[*own[:k], *[-1] * (k - len(own))] for own in kept]


@settings(max_examples=15)
@given(
    st.integers(0, 10**6), st.sampled_from([3, 1000]), st.sampled_from([1, 5, 400]), st.booleans()
)
def test_it_equals_a_stable_sort(engine, seed, levels, k, ignores):
    random = np.random.default_rng(seed)
    scores = random.integers(levels, size=(7, 300)).astype(np.float32)
    ignored = random.random(scores.shape) < 0.3 * ignores
    options = {
        "ignore": sparse.csr_array(ignored) if seed % 2 else ignored,
        "memory": 10 ** (4 + seed % 5),
    }

    rows = engine.call(top_k, scores, k, **options)
    columns = engine.call(top_k, scores, k, "columns", lower_is_better=True, **options)

    assert rows.indices.tolist() == best(scores, k, ignored)
    assert columns.indices.tolist() == best(-scores.T, k, ignored.T)
    listed = np.take_along_axis(scores, rows.indices, 1)
    np.testing.assert_array_equal(rows.scores, np.where(rows.indices < 0, -np.inf, listed))


@pytest.mark.parametrize(
    ("similarity", "of"),
    [
        ("dot", lambda a, b: a @ b.T),
        ("cosine", lambda a, b: 1 - cdist(a, b, "cosine")),
        ("euclidean", lambda a, b: -cdist(a, b, "sqeuclidean")),
        ("hamming", lambda a, b: -8 * cdist(a, b, "hamming")),
    ],
)
def test_embeddings_give_the_scores_that_users_know(engine, similarity, of):
    random = np.random.default_rng(0)
    queries, items = (random.standard_normal((count, 8)) + 0.3 for count in (9, 5000))
    if similarity == "hamming":
        queries, items = queries > 0, items > 0
    source, scores = (
        Embeddings(engine.put(queries), engine.put(items), similarity),
        of(queries, items),
    )

    run = engine.call(top_k, source, 6, memory="1MB")

    assert run.indices.tolist() == best(scores, 6)
    np.testing.assert_allclose(run.scores, -np.sort(-scores)[:, :6], atol=1e-9)


def test_a_function_a_run_and_one_set():
    scores = np.array([[9, 5, 1], [8, 2, 4], [7, 3, 6]])
    function = BlockScores(lambda rows, columns: scores[rows, columns], scores.shape)

    assert top_k(function, 2, exclude_self=True).indices.tolist() == [[1, 2], [0, 2], [0, 1]]
    assert top_k(top_k(scores, 3), 1, ignore=[True, False, False]).indices.tolist() == [
        [1],
        [2],
        [2],
    ]
    assert top_k({"q": {"b": 1, "c": 3, "a": 1}}, 2).to_dict() == {"q": {"c": 3, "a": 1}}


def test_the_run_keeps_ids_and_scores_as_the_whole_does():
    source = Embeddings(np.eye(2), [[3, 0], [1, 2], [2, 1]], "dot", ["p", "q"], ["a", "b", "c"])

    run = top_k(source, 2, ignore={"p": {"a"}})

    assert run.to_dict() == {"p": {"c": 2, "b": 1}, "q": {"b": 2, "c": 1}}
    assert evaluate(run, {"p": {"b"}, "q": {"a"}}, "MRR").per_query("MRR").tolist() == [0.5, 0]
    assert top_k(source, 1, "columns").to_dict() == {"a": {"p": 3}, "b": {"q": 2}, "c": {"p": 2}}


@pytest.mark.parametrize(
    ("call", "mention"),
    [
        (lambda: top_k([[1, 2]], 0), "k is 0"),
        (lambda: top_k([[1, 2]], 1, "both"), "direction is 'both'"),
        (lambda: top_k([[9, 2, np.nan]], 1), "NaN at row 0, column 2"),
        (lambda: top_k([[9, 2, np.nan]], 1, kernel="count"), "NaN at row 0, column 2"),
        (lambda: top_k(Run.from_topk([[0]]), 1, "columns"), "no top k"),
    ],
)
def test_bad_input_is_refused(call, mention):
    with pytest.raises(InputError, match=mention):
        call()


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("lower_is_better", [False, True])
def test_with_most_pairs_ignored_the_worst_score_still_counts(engine, dtype, lower_is_better):
    sign = -1 if lower_is_better else 1
    limits = [np.iinfo(dtype).min, np.iinfo(dtype).max] if dtype == "int16" else [-np.inf, np.inf]
    worst = limits[lower_is_better]
    scores = np.array([[9 * sign, worst, 5 * sign, worst, worst], [sign, 2 * sign, 0, 0, 0]], dtype)
    ignore = np.array([[1, 1, 0, 0, 0], [0, 1, 1, 1, 1]], bool)

    run = engine.call(top_k, scores, 2, ignore=ignore, lower_is_better=lower_is_better)

    assert run.indices.tolist() == [[2, 3], [0, -1]]


def test_a_nan_among_many_ignored_pairs_is_refused():
    with pytest.raises(InputError, match="NaN at row 0, column 1"):
        top_k([[1, np.nan, 3]], 1, ignore=[False, True, True])


def test_64_bit_integers_stay_exact(engine):
    large = 2**62
    scores = np.array([[large + 1, large + 3, large + 2]])

    highest = engine.call(top_k, scores, 2)
    lowest = engine.call(top_k, scores, 2, lower_is_better=True)
    padded = engine.call(top_k, scores, 3, ignore=[False, True, False])

    assert highest.scores.tolist() == [[large + 3, large + 2]]
    assert lowest.scores.tolist() == [[-large - 1, -large - 2]]
    assert padded.indices.tolist() == [[2, 0, -1]]
    assert padded.scores[0, :2].tolist() == [large + 2, large + 1]


def test_a_distance_that_cannot_be_negated_is_refused():
    with pytest.raises(InputError, match="distance 18446744073709551615"):
        top_k(np.array([[2**64 - 1]], np.uint64), 1, lower_is_better=True)


def test_a_list_of_tensors_is_one_matrix():
    torch = pytest.importorskip("torch")
    rows = [torch.tensor([1.0, 3, 2], requires_grad=True), torch.tensor([5.0, 0, 4])]

    assert top_k(rows, 1).indices.tolist() == [[1], [0]]
    with pytest.raises(InputError, match="differ in shape or device"):
        top_k([rows[0], rows[1][:2]], 1)
