import numpy as np
import pytest
import torch

from retreval import Embeddings, InputError, Relevance, Run, evaluate, explain, top_k

POINTS = np.array([[1.0, 0], [0.9, 0.5], [0, 1], [0.4, 1]])
LABELS = [0, 1, 0, 1]

VECTORS = np.random.default_rng(0).standard_normal((60, 16))
UNITS = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
CLASSES = np.arange(60) % 5
NAMES = np.array([f"v{number}" for number in range(60)])


def precision_without_self(rows):
    similarities = UNITS @ UNITS.T - 9 * np.eye(60)
    return np.mean((CLASSES[similarities.argmax(axis=1)] == CLASSES)[rows])


def qrels(rows, with_self=True):
    return {
        NAMES[row]: {
            name for name in NAMES[CLASSES[row] == CLASSES] if with_self or name != NAMES[row]
        }
        for row in np.arange(60)[rows]
    }


def test_one_set_does_not_find_itself_unless_the_caller_says_so():
    inputs = (Embeddings(POINTS), Relevance.from_labels(LABELS), "P@1")

    assert evaluate(*inputs)["P@1"] == 0
    assert evaluate(*inputs, exclude_self=False)["P@1"] == 1
    assert evaluate(*inputs, exclude_self=True)["P@1"] == 0
    assert evaluate(*inputs, ignore=np.eye(4, dtype=bool))["P@1"] == 0
    assert explain(*inputs[:2], 0)["item"].tolist() == [1, 3, 2]


@pytest.mark.parametrize("query_ids", [NAMES, [f"query {name}" for name in NAMES]])
def test_one_set_with_ids_does_not_find_itself_against_qrels(query_ids):
    scores = Embeddings(VECTORS, query_ids=query_ids, item_ids=NAMES)
    judged = dict(zip(query_ids, qrels(ALL, with_self=False).values(), strict=True))

    assert evaluate(scores, judged, "P@1")["P@1"] == pytest.approx(precision_without_self(ALL))


ALL, FIRST, MIDDLE = slice(None), slice(20), slice(25, 45)
SELF_MATCHES = {
    "equal sides": (lambda: Embeddings(VECTORS, VECTORS.copy()), ALL),
    "one side normalised": (lambda: Embeddings(UNITS, VECTORS), ALL),
    "a narrowed copy": (lambda: Embeddings(VECTORS[FIRST].astype("float16"), VECTORS), FIRST),
    "the first items": (lambda: Embeddings(VECTORS[FIRST], VECTORS), FIRST),
    "other items": (lambda: Embeddings(VECTORS[MIDDLE], VECTORS), MIDDLE),
    "tensors": (lambda: Embeddings(torch.tensor(VECTORS[MIDDLE]), torch.tensor(VECTORS)), MIDDLE),
    "a matrix": (lambda: UNITS @ UNITS.T, ALL),
    "its first rows": (lambda: UNITS[FIRST] @ UNITS.T, FIRST),
    "a run": (lambda: top_k(Embeddings(VECTORS), 10), ALL),
    "a run of the first": (lambda: top_k(Embeddings(VECTORS[FIRST], VECTORS), 10), FIRST),
    "a run of indices": (lambda: Run.from_topk(top_k(Embeddings(VECTORS), 10).indices), ALL),
}


@pytest.mark.parametrize(("build", "rows"), SELF_MATCHES.values(), ids=SELF_MATCHES)
def test_queries_that_find_themselves_are_refused_until_the_caller_decides(build, rows):
    inputs = (build(), Relevance.from_labels(CLASSES[rows], CLASSES), "P@1")
    expected = pytest.approx(precision_without_self(rows))

    with pytest.raises(InputError, match="exclude_self=True"):
        evaluate(*inputs)
    assert evaluate(*inputs, exclude_self=False)["P@1"] == 1
    assert evaluate(*inputs, exclude_self=True)["P@1"] == expected
    assert evaluate(*inputs, ignore=np.eye(60, dtype=bool)[rows])["P@1"] == expected


@pytest.mark.parametrize("with_self", [True, False])
@pytest.mark.parametrize("form", [lambda scores: scores, lambda scores: top_k(scores, 9).to_dict()])
def test_queries_among_the_items_are_found_by_id(form, with_self):
    scores = form(Embeddings(VECTORS[MIDDLE], VECTORS, "cosine", NAMES[MIDDLE], NAMES))
    inputs = (scores, qrels(MIDDLE, with_self), "P@1")

    with pytest.raises(InputError, match="exclude_self=True"):
        evaluate(*inputs)
    assert evaluate(*inputs, exclude_self=True)["P@1"] == precision_without_self(MIDDLE)


def test_a_matrix_of_distances_to_itself_is_refused():
    inputs = (2 - 2 * UNITS @ UNITS.T, Relevance.from_labels(CLASSES), "P@1")

    with pytest.raises(InputError, match="exclude_self=True"):
        evaluate(*inputs, lower_is_better=True)


def test_scores_that_only_look_like_self_matches_pass():
    paired = UNITS @ (UNITS + 0.05 * UNITS[::-1]).T
    grades = (CLASSES[:, None] == CLASSES) / 2 + np.eye(60) / 2
    codes = VECTORS > 0

    assert evaluate(np.eye(60), np.eye(60), "P@1")["P@1"] == 1
    assert evaluate(Embeddings(VECTORS, VECTORS), np.eye(60), "P@1")["P@1"] == 1
    assert evaluate(grades, grades, "nDCG")["nDCG"] == pytest.approx(1)
    assert evaluate(paired, Relevance.from_labels(CLASSES), "P@1")["P@1"] == 1
    assert evaluate(top_k(paired, 10), Relevance.from_labels(CLASSES), "P@1")["P@1"] == 1
    collapsed = Embeddings(np.ones((60, 4)), np.ones((60, 4)))
    assert evaluate(collapsed, grades, "P@1")["P@1"] == pytest.approx(1 / 5)
    shifted = Embeddings(codes[MIDDLE], codes, "hamming")
    assert evaluate(shifted, Relevance.from_labels(CLASSES[MIDDLE], CLASSES), "hit@5")["hit@5"] == 1


def test_of_several_copies_only_the_query_itself_is_excluded():
    items = np.concatenate([VECTORS[25:26], VECTORS[1:]])
    grades = np.zeros((20, 60))
    grades[0, 0] = 1

    assert (
        evaluate(Embeddings(VECTORS[MIDDLE], items), grades, "P@1", exclude_self=True)["P@1"] == 1
    )


def test_equal_ids_alone_are_no_sign():
    paired = {1: {1}, 2: {2}}

    assert evaluate({1: [1, 2], 2: [2, 1]}, paired, "MRR")["MRR"] == 1
    assert (
        evaluate(Embeddings(POINTS[::2], POINTS[1::2], "dot", [1, 2], [1, 2]), paired, "MRR")["MRR"]
        == 1
    )


def test_a_list_in_rank_order_is_not_turned_round():
    assert (
        evaluate(Run.from_topk([[0, 2, 1]]), [[1, 0, 0]], "hit@1", lower_is_better=True)["hit@1"]
        == 1
    )


def test_distances_that_arrive_nearest_first_are_refused_until_they_are_stated():
    items = np.tile(np.arange(15), (2, 1))
    inputs = (Run.from_topk(items, items / 10), np.eye(1, 20).repeat(2, axis=0), "P@1")

    with pytest.raises(InputError, match="lower_is_better=True"):
        evaluate(*inputs)
    assert evaluate(*inputs, lower_is_better=True)["P@1"] == 1
    assert evaluate(*inputs, lower_is_better=False)["P@1"] == 0


def test_the_signature_tells_ties_by_id_from_ties_by_index():
    run = evaluate({"q": {"b": 1, "a": 1}}, {"q": {"b": 1}}, "MRR", ties="first")
    matrix = evaluate([[1, 1]], [[1, 0]], "MRR", ties="first", empty="zero")

    assert (run["MRR"], matrix["MRR"]) == (0.5, 1)
    assert run.signature == matrix.signature.replace("|version", "|tie_order:id|version")
