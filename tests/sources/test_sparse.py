import numpy as np
import pytest
import torch
from scipy import sparse

from retreval import Embeddings, InputError
from retreval.inputs import sparse as sparse_module
from tests.sources.plain import sparse_rows, whole_matrix

RANDOM = np.random.default_rng(0)
QUERIES, ITEMS = sparse_rows(RANDOM, 6, share=0.3), sparse_rows(RANDOM, 20, share=0.3)
PRODUCTS = QUERIES.toarray().astype(float) @ ITEMS.toarray().T

FORMS = {
    "csr_matrix": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo float64": lambda dense: sparse.coo_array(dense.astype(float)),
    "lil": sparse.lil_array,
    "dense": lambda dense: dense.astype(np.float16),
    "torch coo": lambda dense: torch.tensor(dense).to_sparse(),
    "torch csr": lambda dense: torch.tensor(dense).to_sparse_csr(),
    "torch csc": lambda dense: torch.tensor(dense).to_sparse_csc(),
    "torch half": lambda dense: torch.tensor(dense).half().to_sparse(),
    "torch bfloat16": lambda dense: torch.tensor(dense).bfloat16().to_sparse(),
    "torch rows": lambda dense: [row.to_sparse() for row in torch.tensor(dense)],
    "scipy rows": lambda dense: [sparse.csr_array(row[None]) for row in dense],
    "torch gradients": lambda dense: torch.tensor(dense, requires_grad=True).to_sparse(),
}


@pytest.mark.filterwarnings("ignore:Sparse CS")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_dot_products(form):
    convert = FORMS[form]

    for sides in [(convert(QUERIES.toarray()), ITEMS), (QUERIES, convert(ITEMS.toarray()))]:
        assert np.array_equal(whole_matrix(Embeddings(*sides, "dot")), PRODUCTS)


@pytest.mark.parametrize("scale", [np.float32(1), 1e-200, 1e200])
def test_cosine_divides_by_both_lengths(scale):
    lengths = [np.linalg.norm(side.toarray().astype(float), axis=1) for side in (QUERIES, ITEMS)]
    items = ITEMS if scale == 1 else ITEMS.astype(float) * scale

    scores = whole_matrix(Embeddings(QUERIES, items))

    assert scores == pytest.approx(PRODUCTS / np.outer(*lengths), abs=1e-6)


def test_repeated_terms_add_up_and_the_callers_matrix_is_left_alone():
    items = sparse.csr_array(([1.0, 2.0, 4.0, 0.0], [1, 0, 1, 0], [0, 3, 4]), (2, 2))

    scores = whole_matrix(Embeddings([[10, 1]], items, "dot"))

    assert scores.tolist() == [[20 + 5, 0]]
    assert items.indices.tolist() == [1, 0, 1, 0]


def test_counts_and_booleans_neither_wrap_nor_round():
    counts = sparse.csr_array(np.array([[5001, 1], [5001, 0]], np.int16))
    marks = sparse.csr_array(np.ones((1, 300), bool))

    assert whole_matrix(Embeddings(counts[[0]], counts, "dot")).tolist() == [[25010002, 25010001]]
    assert whole_matrix(Embeddings(marks, marks, "dot")).tolist() == [[300]]


@pytest.mark.parametrize("kernel", ["sort", "count"])
def test_hashed_terms_and_a_gallery_without_any(kernel):
    shape = (2, 2**40)
    hashed = sparse.csr_array(([2.0, 3.0, 5.0], [7, 2**39, 2**39], [0, 2, 3]), shape)

    scores = whole_matrix(Embeddings(hashed, hashed, "dot"), kernel=kernel)
    nothing = whole_matrix(Embeddings(hashed, sparse.csr_array(shape), "dot"), kernel=kernel)

    assert scores.tolist() == [[13, 15], [15, 25]]
    assert nothing.tolist() == [[0, 0], [0, 0]]


def test_no_score_moves_with_the_kernel_the_threads_the_memory_or_the_direction(monkeypatch):
    monkeypatch.setattr(sparse_module, "_LEAST_SHARE", 100)
    sides = [sparse.random(count, 50, 0.4, "csr", np.float32, count) for count in (30, 200)]
    scores = Embeddings(*sides, "dot")

    matrix = whole_matrix(scores, kernel="sort", threads=1)

    assert matrix == pytest.approx((sides[0] @ sides[1].T).toarray(), rel=1e-5)
    for options in [{"threads": 3}, {"memory": 20_000}, {"direction": "columns"}]:
        for kernel in ("sort", "count"):
            assert np.array_equal(whole_matrix(scores, kernel=kernel, **options), matrix)


def with_index(index):
    items = ITEMS.copy()
    items.indices[-1] = index
    return items


@pytest.mark.parametrize(
    ("items", "similarity", "message"),
    [
        (ITEMS, "euclidean", "no similarity 'euclidean'"),
        (ITEMS, "maxsim", "no similarity 'maxsim'"),
        (ITEMS[:, :30], "dot", "with the same terms"),
        (ITEMS[:0], "dot", r"items has shape \(0, 40\)"),
        (ITEMS * np.nan, "dot", "items holds NaN in row 0"),
        (ITEMS * 1j, "dot", "items holds complex"),
        (ITEMS * 0, "cosine", "items holds a zero vector in row 0"),
        (with_index(40), "dot", "items is not a valid sparse matrix"),
        (with_index(-1), "dot", "items is not a valid sparse matrix"),
        ([ITEMS[[0]], ITEMS[[1, 2]]], "dot", r"items\[1\] is not one sparse row of 40 terms"),
        (torch.ones(40).to_sparse(), "dot", r"items has shape \(40,\)"),
        (torch.ones(2, 40).to_sparse(1), "dot", "to_dense"),
    ],
)
def test_bad_vectors_are_refused(items, similarity, message):
    with pytest.raises(InputError, match=message):
        Embeddings(QUERIES, items, similarity)
