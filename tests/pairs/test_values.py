"""The values of all pairs at once, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.metrics import (
    average_precision_score,
    precision_recall_curve,
    roc_auc_score,
    roc_curve,
)

from retreval import BlockScores, Embeddings, InputError, Relevance, Run, evaluate, evaluate_pairs
from retreval.inputs import dense

METRICS = ["micro_AP", "micro_AUC", "EER", "TAR(far=0.25)", "recall(precision=0.4)", "best_F1"]

RANDOM = np.random.default_rng(0)
CENTRES, LABELS = RANDOM.standard_normal((30, 16)), np.arange(400) % 30
VECTORS = CENTRES[LABELS] + RANDOM.standard_normal((400, 16))
COSINES = 1 - cdist(VECTORS, VECTORS, "cosine")
ABOVE = np.triu_indices(400, 1)
SAME = LABELS[:, None] == LABELS


def expected(scores, is_relevant):
    """scikit-learn's values of METRICS. It takes no infinity, so it gets the ranks."""
    ranks = rankdata(scores, "dense")
    far, tar, _ = roc_curve(is_relevant, ranks, drop_intermediate=False)
    precision, recall, _ = precision_recall_curve(is_relevant, ranks)
    return [
        average_precision_score(is_relevant, ranks),
        roc_auc_score(is_relevant, ranks),
        np.interp(1, far + tar, far),
        tar[far <= 0.25].max(),
        recall[precision >= 0.4].max(),
        (2 * precision * recall / np.maximum(precision + recall, 1e-300)).max(),
    ]


def values(*inputs, **options):
    return pytest.approx(list(evaluate_pairs(*inputs, METRICS, **options).values()), abs=1e-9)


@pytest.mark.parametrize(
    ("scores", "published"),
    [
        (
            Embeddings(VECTORS),
            [0.481777, 0.931427, 0.139676, 0.147368, 0.087854, 0.489615, 0.682995],
        ),
        (COSINES.round(1), [0.412495, 0.929302, 0.143302, 0.054656, 0.054656, 0.473279, 0.8]),
    ],
)
def test_one_set_against_itself_has_each_pair_once(scores, published):
    names = ["micro_AP", "micro_AUC", "EER", "TAR(far=1e-3)", "recall(precision=0.9)", "best_F1"]

    result = evaluate_pairs(scores, Relevance.from_labels(LABELS), names, exclude_self=True)

    assert (result.relevant_pairs, result.other_pairs) == (2470, 77_330)
    assert [*result.values(), result.threshold("tar(far=0.001)")] == pytest.approx(
        published, abs=1e-6
    )


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    number_type=st.sampled_from(["float32", "float64", "float16", "int64", "uint8"]),
    levels=st.sampled_from([2, 6, 200]),
    lower_is_better=st.booleans(),
    memory=st.sampled_from([None, "20kB"]),
    threads=st.sampled_from([1, 3]),
)
def test_tied_scores_give_scikit_learns_values(
    engine, seed, number_type, levels, lower_is_better, memory, threads
):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(5, 45, 2))
    relevant, ignored = random.random(shape) < 0.3, random.random(shape) < 0.15
    relevant[0, :5], ignored[0, :5] = [True, False, False, False, False], False
    exact = (random.integers(levels, size=shape) + relevant * (levels // 4)).astype(float)
    if "float" in number_type:
        exact = (exact - levels // 2) / 8
        exact[random.random(shape) < 0.1] = random.choice([np.inf, -np.inf, -0.0])
    if engine.library == "strict" and number_type == "float16":
        number_type = "float32"
    sign = -1 if lower_is_better else 1

    result = engine.call(
        evaluate_pairs,
        exact.astype(number_type),
        relevant,
        METRICS,
        ignore=ignored,
        lower_is_better=lower_is_better,
        memory=memory,
        threads=threads,
    )

    scores, is_relevant = sign * exact[~ignored], relevant[~ignored]
    assert list(result.values()) == pytest.approx(expected(scores, is_relevant), abs=1e-12)
    assert (result.relevant_pairs, result.other_pairs) == (is_relevant.sum(), (~is_relevant).sum())
    for name in METRICS[3:]:
        accepted = is_relevant[scores >= sign * result.threshold(name)]
        if result[name] == 0:
            assert sign * result.threshold(name) == np.inf
        elif name == "best_F1":
            assert 2 * accepted.sum() / (accepted.size + is_relevant.sum()) == result[name]
        else:
            assert accepted.sum() / is_relevant.sum() == result[name]


@pytest.mark.parametrize("similarity", ["cosine", "euclidean", "dot"])
@pytest.mark.parametrize("memory", [None, "300kB"])
def test_tiles_of_a_product_give_the_values_of_its_matrix(engine, monkeypatch, similarity, memory):
    monkeypatch.setattr(dense, "_SMALL_PRODUCT", 0)
    vectors = np.concatenate(
        [VECTORS[:390], VECTORS[:10] if similarity == "dot" else VECTORS[390:]]
    )
    vectors = np.round(4 * vectors) if similarity == "dot" else vectors
    matrix = vectors @ vectors.T if similarity == "dot" else -cdist(vectors, vectors, similarity)
    ignored = np.random.default_rng(1).random((400, 400)) < 0.05
    library = "numpy" if engine.library == "strict" else engine.library
    options = {"backend": library, "kernel": engine.kernel, "memory": memory}

    one_set = values(
        Embeddings(vectors, None, similarity),
        Relevance.from_labels(LABELS),
        ignore=ignored,
        **options,
    )
    two_sets = values(Embeddings(vectors[:90], vectors[90:], similarity), SAME[:90, 90:], **options)

    counts = ~(ignored | ignored.T)[ABOVE]
    assert one_set == expected(matrix[ABOVE][counts], SAME[ABOVE][counts])
    assert two_sets == expected(matrix[:90, 90:].ravel(), SAME[:90, 90:].ravel())


@pytest.mark.parametrize("kernel", ["sort", "count"])
def test_equal_vectors_tie_in_every_tile(monkeypatch, kernel):
    monkeypatch.setattr(dense, "_SMALL_PRODUCT", 0)
    vectors = np.random.default_rng(0).standard_normal((1500, 100)).astype("float32")
    scores = Embeddings(vectors[:250], np.concatenate([vectors[250:], vectors[250:]]))

    counts = evaluate_pairs(scores, np.eye(250, 2500, 1000), kernel=kernel).counts

    assert (counts.false_ties >= np.diff(counts.true_accepts, prepend=0)).all()


@pytest.mark.parametrize(
    ("similarity", "metric"), [("euclidean", "euclidean"), ("hamming", "cityblock")]
)
def test_a_threshold_of_distances_is_a_plain_distance(similarity, metric):
    vectors = VECTORS if similarity == "euclidean" else VECTORS > 0
    distances = cdist(vectors, vectors, metric)[ABOVE]

    result = evaluate_pairs(Embeddings(vectors, None, similarity), SAME, METRICS)

    accepted = distances <= result.threshold("TAR(far=0.25)") + 1e-9
    assert result.are_distances
    assert accepted[SAME[ABOVE]].mean() == result["TAR(far=0.25)"]


def test_scores_that_are_not_symmetric_keep_both_orders():
    scores = COSINES + np.linspace(0, 0.2, 400)
    off_diagonal = ~np.eye(400, dtype=bool)

    assert values(scores, SAME, exclude_self=True) == expected(
        scores[off_diagonal], SAME[off_diagonal]
    )


def test_a_function_of_blocks_and_ids_in_another_order():
    names = np.array([f"v{number}" for number in range(400)])
    grades = pd.DataFrame(SAME, names, names).iloc[::-1, np.r_[200:400, 0:200]]
    qrels = {name: set(names[row]) for name, row in zip(names, SAME, strict=True)}
    wanted = expected(COSINES[ABOVE], SAME[ABOVE])
    blocks = BlockScores(lambda rows, columns: torch.tensor(COSINES[rows, columns]), (400, 400))

    assert values(blocks, SAME, exclude_self=True) == wanted
    for relevance in (grades, qrels):
        assert values(Embeddings(VECTORS, query_ids=names), relevance) == wanted
        assert (
            evaluate_pairs(Embeddings(VECTORS, query_ids=names), relevance).relevant_pairs == 2470
        )


@pytest.mark.parametrize("form", [np.asarray, list, torch.tensor, pd.Series])
def test_flat_scores_and_labels_are_trials(form):
    scores, labels = COSINES[0, 1:], SAME[0, 1:].astype(int)

    assert values(form(scores), form(labels)) == expected(scores, labels)
    assert values(form(scores), form(labels), ignore=form(scores < 0)) == expected(
        scores[scores >= 0], labels[scores >= 0]
    )


def test_one_table_of_scores_and_labels_is_a_list_of_trials():
    table = pd.DataFrame({"query": np.arange(399) % 7, "item": np.arange(399)})
    table = table.assign(score=COSINES[0, 1:], label=SAME[0, 1:].astype(int))

    assert values(table, table) == expected(table.score, table.label)


def test_a_run_never_accepts_what_it_does_not_list_and_a_query_may_have_no_match():
    run = {"p": {"a": 0.9, "b": 0.5}, "distractor": {"a": 0.7}}
    qrels = {"p": {"a": 1, "b": 1, "lost": 1, "pooled": -1}, "unanswered": {"a": 1}}

    result = evaluate_pairs(run, qrels)

    assert dict(result) == {"micro_AP": pytest.approx((1 / 1 + 2 / 3) / 4)}
    assert (result.relevant_pairs, result.other_pairs) == (4, None)
    assert (
        evaluate_pairs(run, qrels, ignore={"distractor": ["a"], "p": ["lost"]})["micro_AP"] == 2 / 3
    )
    assert evaluate_pairs({"p": {"x": 1.0}}, qrels, "best_F1").threshold("best_F1") == np.inf


def test_large_integers_stay_apart():
    result = evaluate_pairs(np.array([2**60 + 1, 2**60]), [1, 0], ["micro_AUC", "best_F1"])

    assert (result["micro_AUC"], result.threshold("best_F1")) == (1, 2**60 + 1)


def test_without_metrics_it_gives_those_that_the_pairs_allow():
    result = evaluate_pairs(Embeddings(VECTORS), SAME)

    assert list(result) == ["micro_AP", "micro_AUC", "EER", "TAR(far=1e-2)", "TAR(far=1e-4)"]


@pytest.mark.parametrize(
    ("call", "mention"),
    [
        (lambda: evaluate_pairs([2, 1], [1, 0], "TAR(far=0.5)"), "less than one false accept"),
        (lambda: evaluate_pairs([2, 1], [1, 0], "TAR"), r"TAR\(far=1e-4\)"),
        (lambda: evaluate_pairs([2, 1], [1, 0], "TAR(far=2)"), "at most 1"),
        (lambda: evaluate_pairs([2, 1], [1, 0], "mAP"), "retreval.evaluate"),
        (lambda: evaluate_pairs([2, 1], [0, 0]), "No pair is relevant"),
        (lambda: evaluate_pairs([2, 1], [1, 1], "EER"), "Every pair is relevant"),
        (lambda: evaluate_pairs([2, 1], [1, 0, 1]), "shapes"),
        (lambda: evaluate_pairs([[2, 1], [3, np.nan]], np.eye(2)), "NaN at row 1, column 1"),
        (lambda: evaluate_pairs([[2, 1]], [[1, -100]]), "padding"),
        (lambda: evaluate_pairs({"q": {"a": 1.0}}, {"q": ["a"]}, "EER"), "a run lists only"),
        (lambda: evaluate_pairs(Run.from_topk([[1, 0]]), [[1, 0]]), "only the order"),
        (lambda: evaluate_pairs(COSINES, SAME), "exclude_self"),
        (lambda: evaluate_pairs(1 - COSINES[:50, 50:], SAME[:50, 50:]), "lower_is_better"),
        (lambda: evaluate([[2, 1]], [[1, 0]], "EER"), "evaluate_pairs"),
    ],
)
def test_bad_input_names_its_cause(call, mention):
    with pytest.raises(InputError, match=mention):
        call()
