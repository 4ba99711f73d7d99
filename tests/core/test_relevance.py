"""Each way to build a Relevance means the dense matrix that its definition gives."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import retreval
from retreval import InputError, Relevance
from retreval.inputs import labels as label_sets
from tests import reference

NAMES = ["nDCG", "mAP"]


def assert_means(relevance, grades, engine=retreval, ignored=None):
    grades = np.array(grades, float)
    scores = np.random.default_rng(0).random(grades.shape)
    result = engine.evaluate(scores, relevance, NAMES, direction="both", memory="40kB")
    ignored = np.zeros(grades.shape, bool) if ignored is None else ignored
    for direction, turn in (("rows", np.asarray), ("columns", np.transpose)):
        expected = reference.per_query(NAMES, turn(scores), turn(grades), ignored=turn(ignored))
        for name in NAMES:
            np.testing.assert_allclose(result.per_query(name, direction), expected[name])


def test_pairs_in_any_order(engine):
    relevance = Relevance.from_pairs(
        [1, 0, 1, 1, 0], [2, 1, 0, 2, 0], [3, 0.5, 1, 3, -1], shape=(3, 4)
    )

    assert_means(relevance, [[0, 0.5, 0, 0], [1, 0, 3, 0], [0, 0, 0, 0]], engine)


@pytest.mark.parametrize("form", ["csr_matrix", "csc_array", "coo_array", "lil_matrix"])
def test_scipy_sparse(form):
    grades = np.random.default_rng(0).choice([0, 0, 1, 2], (7, 9))

    assert_means(getattr(scipy.sparse, form)(grades), grades)


@pytest.mark.parametrize(
    "convert", [list, np.array, torch.tensor, pd.Series, lambda x: [f"c{v}" for v in x]]
)
def test_equal_labels(engine, convert):
    queries, items = [3, -1, 7, 3, 9], [7, 3, 3, 4, -1, 7]

    relevance = Relevance.from_labels(convert(queries), convert(items))

    assert_means(relevance, np.equal.outer(queries, items), engine)


def test_cameras_ignore_the_same_identity_on_the_same_camera(engine):
    random = np.random.default_rng(0)
    ids, cameras = random.integers(3, size=(2, 20)), random.integers(2, size=(2, 20))
    same = np.equal.outer(*ids)

    relevance = Relevance.from_labels(*ids, cameras=tuple(cameras))

    assert_means(relevance, same, engine, ignored=same & np.equal.outer(*cameras))


def test_multi_hot_labels_share_any(engine):
    queries, items = np.random.default_rng(0).random((2, 30, 5)) < 0.25

    assert_means(Relevance.from_labels(queries, items.astype(float)), queries @ items.T, engine)


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.booleans())
def test_label_sets_give_the_mean_jaccard_index(engine, seed, fits_in_the_cache):
    random = np.random.default_rng(seed)
    verbs = [[0, *random.integers(3, size=count).tolist()] for count in (9, 14)]
    nouns = [
        [random.choice(list("abcd"), random.integers(4)).tolist() for _ in side] for side in verbs
    ]
    grades = [
        [
            ((verb == other) + len({*these} & {*those}) / max(len({*these, *those}), 1)) / 2
            for other, those in zip(verbs[1], nouns[1], strict=True)
        ]
        for verb, these in zip(verbs[0], nouns[0], strict=True)
    ]

    with pytest.MonkeyPatch.context() as patch:
        if not fits_in_the_cache:
            patch.setattr(label_sets, "_MOST_KEPT_PAIRS", 0)
        assert_means(Relevance.from_label_sets([verbs, nouns]), grades, engine)


def test_label_sets_of_tensors_compare_by_value():
    queries, items = [torch.tensor([1, 2]), [torch.tensor(3)]], torch.tensor([2, 3])

    assert_means(Relevance.from_label_sets([(queries, items)]), [[0.5, 0], [0, 1]])


def test_from_dense_keeps_its_own_copy_and_survives_pickling(engine):
    grades = np.array([[1.0, 0, 2], [0, 1, 0]])
    relevance, original = Relevance.from_dense(grades), grades.copy()
    grades[:] = 0

    assert_means(relevance, original, engine)
    assert_means(pickle.loads(pickle.dumps(relevance)), original, engine)


@pytest.mark.parametrize(
    ("build", "mention"),
    [
        (lambda: Relevance(np.eye(2)), "from_dense"),
        (lambda: Relevance.from_dense([[0, 1], [np.nan, 0]]), "NaN at row 1, column 0"),
        (lambda: Relevance.from_dense([[np.inf, 1]]), "infinite"),
        (lambda: Relevance.from_pairs([0], [0]), "shape is None"),
        (lambda: Relevance.from_pairs([0], [2], shape=(2, 2)), r"columns\[0\] is 2"),
        (lambda: Relevance.from_pairs([-1], [0], shape=(2, 2)), r"rows\[0\] is -1"),
        (lambda: Relevance.from_pairs([0.5], [0], shape=(2, 2)), "integers"),
        (lambda: Relevance.from_pairs([0, 1], [0], shape=(2, 2)), "one entry a pair"),
        (lambda: Relevance.from_pairs([0, 0], [1, 1], [1, 2], shape=(2, 2)), "twice"),
        (lambda: Relevance.from_pairs([1], [0], [np.nan], shape=(2, 2)), "NaN at row 1"),
        (lambda: Relevance.from_lists([[0], [3]], 3), r"positives\[1\] holds 3"),
        (lambda: Relevance.from_lists([[0], [-1]], 3), r"positives\[1\] holds -1"),
        (lambda: Relevance.from_lists([["a"]], 3), "positions"),
        (lambda: Relevance.from_lists([[True, False]], 2), "positions"),
        (lambda: Relevance.from_lists({"q": [1]}, 3), "from_dict"),
        (lambda: Relevance.from_labels([]), "empty"),
        (lambda: Relevance.from_labels([1.0, np.nan]), "NaN as label number 1"),
        (lambda: Relevance.from_labels(["a", float("nan")]), "NaN as label number 1"),
        (lambda: Relevance.from_labels(pd.Series(["a", None], dtype="string")), "label number 1"),
        (lambda: Relevance.from_labels([1, 2], ["1", "2"]), "never equal"),
        (lambda: Relevance.from_labels([[1, 2], [3]]), "from_label_sets"),
        (lambda: Relevance.from_labels([{1, 2}, {3}]), "from_label_sets"),
        (lambda: Relevance.from_labels([[1, 2], [0, 1]]), "multi-hot"),
        (lambda: Relevance.from_labels(np.eye(2), np.eye(3)), "same classes"),
        (lambda: Relevance.from_labels([1, 2], cameras=([1], [1, 2])), "one camera for each"),
        (lambda: Relevance.from_label_sets([]), "pair for each kind"),
        (lambda: Relevance.from_label_sets([([1], [1]), ([1, 2], [1])]), "same queries"),
        (lambda: Relevance.from_label_sets([(np.eye(3), np.eye(3))]), "booleans"),
        (lambda: Relevance.from_dict({"q": "d"}), "dict of dicts"),
    ],
)
def test_bad_relevance_is_refused(build, mention):
    with pytest.raises(InputError, match=mention):
        build()
