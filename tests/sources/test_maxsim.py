import numpy as np
import pandas as pd
import pytest
import torch

import retreval
from retreval import Embeddings, InputError
from tests.sources.plain import maxsim, padded, token_sets, whole_matrix

RANDOM = np.random.default_rng(0)
QUERIES, ITEMS = token_sets(RANDOM, 5, (1, 5)), token_sets(RANDOM, 9, (1, 7))


def test_each_query_token_takes_its_best_product():
    query = np.array([[1.0, 0.0], [0.0, 1.0]])
    items = [np.array([[2.0, 1.0], [0.0, 3.0]]), np.array([[-1.0, 4.0]])]

    assert whole_matrix(Embeddings([query], items, "maxsim")).tolist() == [[2 + 3, -1 + 4]]


@pytest.mark.parametrize("on_the_left", [False, True])
def test_padding_never_wins_where_all_real_products_are_negative(on_the_left):
    queries, items = [abs(query) for query in QUERIES], [-abs(item) for item in ITEMS]
    sides = padded(queries, on_the_left), padded(items, on_the_left)

    scores = whole_matrix(Embeddings(*sides, "maxsim"))

    assert scores == pytest.approx(maxsim(queries, items), rel=1e-6)
    assert scores.max() < 0


def test_in_a_list_a_row_of_zeros_is_a_token():
    items = [np.array([[-1.0, -1.0], [0.0, 0.0]])]

    assert whole_matrix(Embeddings([np.ones((1, 2))], items, "maxsim")).tolist() == [[0.0]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.int8])
@pytest.mark.parametrize("is_padded", [False, True])
def test_tensors_are_summed_in_full_precision(dtype, is_padded):
    sides = [[(torch.tensor(one) * 30).to(dtype) for one in sets] for sets in (QUERIES, ITEMS)]
    expected = maxsim(*([tokens.double().numpy() for tokens in sets] for sets in sides))
    if is_padded:
        sides = [torch.nn.utils.rnn.pad_sequence(sets, batch_first=True) for sets in sides]

    assert whole_matrix(Embeddings(*sides, "maxsim")) == pytest.approx(expected, rel=1e-7)


def test_a_series_of_arrays_gives_its_ids_and_a_tensor_may_need_gradients():
    queries = [torch.tensor(query, requires_grad=True) for query in QUERIES]
    scores = Embeddings(queries, pd.Series(ITEMS, list("abcdefghi")), "maxsim", list("vwxyz"))

    best = retreval.top_k(scores, 1).to_dict()["v"]

    assert list(best) == ["abcdefghi"[maxsim(QUERIES, ITEMS)[0].argmax()]]


@pytest.mark.parametrize("scale", [1e-30, 1e25])
def test_products_beyond_float32_are_taken_in_float64(scale):
    sides = [[tokens * np.float32(scale) for tokens in sets] for sets in (QUERIES, ITEMS)]

    scores = whole_matrix(Embeddings(*sides, "maxsim"))

    assert scores == pytest.approx(maxsim(*sides), rel=1e-9, abs=0)


@pytest.mark.parametrize("direction", ["rows", "columns"])
def test_across_many_tiles_equal_sets_tie_and_neither_memory_nor_threads_move_a_score(direction):
    random = np.random.default_rng(1)
    queries = token_sets(random, 30, (5, 50), 40) + token_sets(random, 1, (700, 701), 40)
    items = token_sets(random, 60, (5, 120), 40) + token_sets(random, 1, (1300, 1301), 40)
    queries, items = [*queries, queries[3].copy()], [*items, items[7][::-1], items[7].copy()]
    scores = Embeddings(queries, items, "maxsim")

    matrix = whole_matrix(scores, direction=direction)

    assert matrix == pytest.approx(maxsim(queries, items), rel=1e-5)
    copies = matrix[:, [7, -2, -1]].T if direction == "rows" else matrix[[3, -1]]
    assert (copies == copies[0]).all()
    for memory, threads in [(None, 1), (None, 3), (20_000, 2)]:
        again = whole_matrix(scores, direction=direction, memory=memory, threads=threads)
        assert np.array_equal(again, matrix)


def test_buffers_that_are_filled_again_are_read_again():
    buffer = np.ones_like(padded(ITEMS))  # equal sets, with no padding
    scores = Embeddings(QUERIES, buffer, "maxsim")

    buffer[:] = padded(ITEMS)

    assert whole_matrix(scores) == pytest.approx(maxsim(QUERIES, ITEMS), rel=1e-6)


def test_texts_of_one_vector_take_their_best_frame():
    texts, videos = RANDOM.standard_normal((700, 6)), RANDOM.standard_normal((200, 3, 6))

    scores = whole_matrix(Embeddings(texts[:, None], videos, "maxsim"))

    assert scores == pytest.approx(np.einsum("td,vfd->tvf", texts, videos).max(axis=2))


def test_one_set_against_itself_is_not_taken_to_be_symmetric():
    labels = retreval.Relevance.from_labels(np.arange(9) % 3)
    options = {"direction": "both", "exclude_self": True}
    expected = retreval.evaluate(maxsim(ITEMS, ITEMS), labels, "mAP", **options)

    result = retreval.evaluate(Embeddings(ITEMS, similarity="maxsim"), labels, "mAP", **options)

    assert result.flat() == pytest.approx(expected.flat())
    assert result.rows["mAP"] != result.columns["mAP"]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "items is empty"),
        ([ITEMS[0], np.empty((0, 6))], r"items\[1\] has no tokens"),
        (padded([ITEMS[0], 0 * ITEMS[1]]), r"items\[1\] holds only rows of zeros"),
        ([ITEMS[0], np.ones((2, 5))], r"items\[0\] has 6 dimensions and items\[1\] has 5"),
        ([np.ones((2, 5))], "queries have 6 dimensions and those of items 5"),
        ([np.ones(6)], r"items\[0\] has shape \(6,\)"),
        (np.ones((3, 6)), r"pass items\[:, None\]"),
        ([ITEMS[0], ITEMS[1] * np.nan], r"items\[1\] holds NaN"),
        (padded([ITEMS[0], ITEMS[1] * np.inf]), r"items\[1\] holds an infinite value"),
        (["a text"], r"items\[0\] holds str"),
    ],
)
def test_bad_tokens_are_refused(items, message):
    with pytest.raises(InputError, match=message):
        Embeddings(QUERIES, items, "maxsim")


@pytest.mark.parametrize("queries", [QUERIES, padded(QUERIES)], ids=["list", "padded"])
def test_token_sets_under_another_similarity_are_pointed_to_maxsim(queries):
    with pytest.raises(InputError, match='similarity="maxsim"'):
        Embeddings(queries, ITEMS)
