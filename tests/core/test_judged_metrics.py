"""Metrics that tell judged from unjudged items, and the others that came with them."""

import math
import warnings

import ir_measures
import numpy as np
import pytest
import pytrec_eval
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import retreval
from retreval import Embeddings, InputError, Relevance, Run
from tests import reference

UNLISTED = -0.5  # between the judged and the pooled, where "best" and "worst" put it
AVERAGED = [
    "judged@3",
    "judged@50",
    "judged",
    "RBP",
    "RBP(p=0.5,rel=2)@3",
    "F1@3",
    "F1(rel=2)@R",
    "nDCG@3",
    "bpref",
    "bpref(rel=2)",
]
EVERY = [
    *AVERAGED,
    "infAP",
    "infAP(rel=2)",
    "ERR(max=2)@3",
    "ERR",
    "P(norm=last)@4",
    "P(norm=last,rel=2)@3",
]


def by_formula(name, ranked, everything):
    """Of grades in rank order. `everything` also has those that were not retrieved."""
    stem, _, cutoff = name.partition("@")
    stem, _, listed = stem.rstrip(")").partition("(")
    options = dict(option.split("=") for option in listed.split(",") if option)
    least = float(options.get("rel", 1e-9))
    total = sum(g >= least for g in everything)
    k = total if cutoff == "R" else int(cutoff or 10**9)
    if stem == "judged":
        return np.mean([g >= 0 for g in ranked[:k]]) if ranked else 0.0
    if not total:
        return math.nan
    hits = [r for r, g in enumerate(ranked, 1) if g >= least]
    above = [
        (a, sum(0 <= g < least for g in ranked[: r - 1]), ranked[: r - 1].count(-1), r)
        for a, r in enumerate(hits)
    ]
    if stem == "bpref":
        most = min(sum(0 <= g < least for g in everything), total)
        return sum(1 - min(b, total) / most if b else 1 for _, b, _, _ in above) / total
    if stem == "infAP":
        return (
            sum((1 + (a + b + u) * (a + 1e-5) / (a + b + 2e-5)) / r for a, b, u, r in above) / total
        )
    if stem == "RBP":
        p = float(options.get("p", 0.8))
        return (1 - p) * sum(p ** (r - 1) for r in hits if r <= k)
    if stem == "ERR":
        s = [(2 ** max(g, 0) - 1) / 2 ** int(options.get("max", 4)) for g in ranked[:k]]
        return sum(own / i * math.prod(1 - of for of in s[: i - 1]) for i, own in enumerate(s, 1))
    if stem == "AUC":
        others = [r for r, g in enumerate(ranked, 1) if g < least]
        return (
            np.mean([ours < theirs for ours in hits for theirs in others]) if others else math.nan
        )
    if stem == "F1":
        return 2 * sum(r <= k for r in hits) / (k + total)
    if stem == "P":
        k = min(k, hits[-1]) if len(hits) == total else k
        return sum(r <= k for r in hits) / k
    return reference.value(name, *([max(g, 0) for g in of] for of in (ranked, everything)))


def expected(name, scores, grades, ignored, retrieved, ties, judged_only):
    values = []
    for own_scores, own, gone, listed in zip(scores, grades, ignored, retrieved, strict=True):
        takes_a_rank = ~gone & listed & ((own >= 0) | (not judged_only))
        orders = reference.orders(
            own_scores[takes_a_rank].tolist(), own[takes_a_rank].tolist(), ties
        )
        values.append(np.mean([by_formula(name, order, own[~gone].tolist()) for order in orders]))
    return values


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["first", "last", "best", "worst", "average"]),
    st.sampled_from(["matrix", "prepared", "sparse", "pairs", "run", "flat"]),
    st.booleans(),
    st.booleans(),
)
def test_each_metric_follows_its_formula(engine, seed, ties, form, judged_only, alone):
    rng, shape = np.random.default_rng(seed), (5, 8)
    is_qrels = form in ("pairs", "run")
    scores = rng.integers(5, size=shape).astype(float)
    grades = rng.choice([-1, 0, 0, 1, 2, *[UNLISTED] * 2 * is_qrels], shape).astype(float)
    ignored, retrieved = rng.random(shape) < rng.choice([0, 0.2]), np.ones(shape, bool)
    grades[0, :2], ignored[0, :2] = (2, 0), False
    names = (AVERAGED if ties == "average" else EVERY) + ["AUC", "AUC(rel=2)"] * (form != "run")
    names = [str(rng.choice(names))] if alone else names  # each at its own depth
    given_scores, options = scores, {"ignore": ignored, "ties": ties, "judged_only": judged_only}
    relevance = Relevance.from_dense(grades) if form == "prepared" else grades
    if form == "sparse":
        relevance = scipy.sparse.csr_array(grades)
    if is_qrels:
        listed = grades != UNLISTED
        relevance = Relevance.from_pairs(*listed.nonzero(), grades[listed], shape)
    if form == "run":
        retrieved = rng.random(shape) < rng.random((5, 1))
        given_scores = Run.from_topk(np.where(retrieved, np.arange(8), -1), scores)
        options["lower_is_better"] = False
    if form == "flat":
        there = np.arange(8) < rng.integers(2, 9, (5, 1))
        given_scores, relevance = scores[there], grades[there]
        options |= {"indexes": there.nonzero()[0], "ignore": ignored[there]}
        ignored = ignored | ~there

    result = engine.evaluate(
        given_scores, relevance, names, memory=int(rng.choice([2000, 10**8])), **options
    )

    for name in names:
        wanted = expected(name, scores, grades, ignored, retrieved, ties, judged_only)
        assert result.per_query(name) == pytest.approx(wanted, abs=1e-12, nan_ok=True), name


def test_columns_and_classes_of_labels_are_judged_too(engine):
    rng = np.random.default_rng(0)
    scores, rows, columns = rng.random((9, 30)), rng.integers(3, size=9), rng.integers(3, size=30)
    grades, everywhere = (rows[:, None] == columns) * 1.0, np.ones((30, 9), bool)

    result = engine.evaluate(
        scores, Relevance.from_labels(rows, columns), ["bpref", "infAP", "AUC"], direction="columns"
    )

    for name in result:
        wanted = expected(name, scores.T, grades.T, ~everywhere, everywhere, "first", False)
        assert result.per_query(name) == pytest.approx(wanted, nan_ok=True)


def collection(seed, lowest=-1):
    rng = np.random.default_rng(seed)

    def some(values):
        return {
            f"q{q}": {f"d{d}": values() for d in rng.permutation(60)[: rng.integers(5, 40)]}
            for q in range(25)
        }

    return some(lambda: float(rng.integers(12))), some(lambda: int(rng.integers(lowest, 4)))


@pytest.mark.parametrize("judged_only", [False, True])
@pytest.mark.parametrize("level", [1, 2])
def test_values_equal_pytrec_evals(judged_only, level):
    run, qrels = collection(level)
    names = {"bpref": "bpref", "infAP": "infAP", "map": "mAP", "recip_rank": "MRR"}
    peer = pytrec_eval.RelevanceEvaluator(
        qrels, set(names), level, judged_docs_only_flag=judged_only
    ).evaluate(run)

    for theirs, ours in names.items():
        result = retreval.evaluate(
            run,
            qrels,
            f"{ours}(rel={level})",
            protocol="trec",
            ties="last",
            judged_only=judged_only,
        )
        wanted = [peer[query][theirs] for query in result.row_ids]
        assert result.per_query(f"{ours}(rel={level})") == pytest.approx(wanted), ours


def test_the_judged_share_equals_ir_measures():
    run, qrels = collection(3, lowest=0)
    peer = {
        of.query_id: of.value for of in ir_measures.iter_calc([ir_measures.Judged @ 10], qrels, run)
    }

    result = retreval.evaluate(run, qrels, "Judged@10", ties="first")

    assert result.per_query("judged@10") == pytest.approx([peer[query] for query in result.row_ids])


def test_auc_with_averaged_ties_equals_scikit_learns(engine):
    rng = np.random.default_rng(0)
    scores, grades = rng.integers(6, size=(10, 200)), rng.random((10, 200)) < 0.2

    result = engine.evaluate(scores, grades, "AUC", ties="average")

    assert result.per_query("AUC") == pytest.approx(list(map(roc_auc_score, grades, scores)))


def test_embeddings_against_qrels_give_the_runs_values(engine):
    run, qrels = collection(4)
    rng, ids = np.random.default_rng(0), [f"d{d}" for d in range(55)]
    vectors = Embeddings(
        rng.integers(3, size=(25, 4)), rng.integers(3, size=(55, 4)), "dot", list(run), ids
    )
    names = ["bpref", "infAP", "judged@5", "judged"]
    options = {"protocol": "trec", "ties": "last"}
    peer = retreval.evaluate(retreval.top_k(vectors, 55).to_dict(), qrels, names, **options)

    result = engine.evaluate(vectors, qrels, names, **options)

    for name in names:
        assert result.per_query(name) == pytest.approx(peer.per_query(name))


@pytest.mark.parametrize(
    "arguments", [{"metrics": "bpref"}, {"metrics": "mAP", "judged_only": True}]
)
@pytest.mark.parametrize("inputs", [({"q": ["b", "a"]}, {"q": {"a"}}), ([[2, 1]], [[-1, 1]])])
def test_without_a_judged_non_relevant_item_any_order_is_perfect_and_so_refused(inputs, arguments):
    with pytest.raises(InputError, match="cannot tell a good order from a bad one"):
        retreval.evaluate(*inputs, **arguments)
    accepted = retreval.evaluate(*inputs, **arguments, accept="no-non-relevant")
    assert accepted[arguments["metrics"]] == 1


def test_a_lower_grade_is_a_judged_non_relevant_item():
    assert (
        retreval.evaluate({"q": ["b", "a"]}, {"q": {"a": 2, "b": 1}}, "bpref(rel=2)")[
            "bpref(rel=2)"
        ]
        == 0
    )


def test_judged_pairs_are_listed_only_when_a_metric_reads_them():
    relevance = Relevance.from_pairs([0, 0], [0, 1], [1, 0], (1, 3))

    retreval.evaluate([[1, 2, 3]], relevance, ["mAP", "RBP", "AUC"])
    assert "zeros" not in relevance.source.cache
    assert retreval.evaluate([[1, 2, 3]], relevance, "judged@2")["judged@2"] == 0.5
    assert retreval.evaluate([[1, 2, 3]], relevance, "MRR")["MRR"] == 1 / 3


def test_results_on_other_judged_zeros_are_not_compared():
    run = {"q": ["a", "b", "c"], "r": ["c", "b", "a"]}
    first, other = ({"q": {"b": 1, "a": 0}, "r": {"b": 1, zero: 0}} for zero in "ac")

    def compare(name):
        return retreval.compare(
            {"x": retreval.evaluate(run, first, name), "y": retreval.evaluate(run, other, name)}
        )

    assert "mAP" in str(compare("mAP"))
    with pytest.raises(InputError, match="different relevance"):
        compare("bpref")


def test_an_empty_query_scores_one_except_in_sums_and_ranks():
    result = retreval.evaluate(
        [[2, 1], [2, 1]], [[0, 1], [0, 0]], ["MRR", "DCG", "mean_rank"], empty="one"
    )

    assert dict(result) == pytest.approx({"MRR": 0.75, "DCG": 1 / math.log2(3), "mean_rank": 2})
    assert "counted as 1 (MRR)" in str(result)


def test_beir_gives_a_querys_own_id_no_rank_but_counts_it(engine):
    run = {"a": {"a": 3, "x": 2, "b": 1}, "c": {"c": 2, "d": 1}}
    qrels = {"a": {"a": 1, "b": 1}, "c": {"d": 1}, "absent": {"d": 1}}

    result = engine.evaluate(run, qrels, protocol="beir")

    assert result["recall@100"] == (1 / 2 + 1) / 2
    assert result["nDCG@10"] == pytest.approx((1 / math.log2(3) / (1 + 1 / math.log2(3)) + 1) / 2)
    assert retreval.explain(run, qrels, "a", protocol="beir")["item"].tolist() == ["x", "b", "a"]


def test_msmarco_counts_a_missing_query_and_a_late_hit_as_zero():
    run = {"1": ["x", "a"], "2": [*"klmnopqrst", "a"]}

    assert dict(retreval.evaluate(run, {query: ["a"] for query in "123"}, protocol="msmarco")) == {
        "MRR@10": 0.5 / 3
    }


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        *[
            ("AP", "mAP"),
            ("AP(rel=2)@3", "mAP(rel=2)@3"),
            ("map_cut_3", "mAP@3"),
            ("ndcg_cut.3", "nDCG@3"),
        ],
        *[
            ("RR", "MRR"),
            ("recip_rank", "MRR"),
            ("Rprec", "P@R"),
            ("r-precision", "P@R"),
            ("P_2", "P@2"),
        ],
        *[
            ("Success@2", "hit@2"),
            ("HR@2", "hit@2"),
            ("hit_rate@2", "hit@2"),
            ("precision@2", "P@2"),
        ],
        *[("recall_3", "recall@3"), ("RBP(p=.80)", "RBP"), ("err(max=3.0)@2", "ERR(max=3)@2")],
    ],
)
def test_other_tools_names_are_spellings_of_ours(theirs, ours):
    result = retreval.evaluate([[4, 3, 2, 1]], [[0, 1, 2, 2]], theirs)

    assert list(result) == [theirs]
    assert f"|metrics:{ours}|" in result.signature


@pytest.mark.parametrize(
    "name",
    [
        "gMAP",
        "gm_map",
        "infNDCG",
        "set_recall",
        "NERR",
        "max_rank",
        "F2",
        "mAP_50",
        "AUPR",
        "ARP",
    ],
)
def test_a_different_metric_is_never_offered_as_the_nearest(name):
    with pytest.raises(InputError, match=r"is unknown\. All metrics"):
        retreval.evaluate([[1]], [[1]], name)


@pytest.mark.parametrize(
    ("scores", "relevance", "options", "message"),
    [
        ({"q": ["a"]}, {"q": {"a"}}, {"metrics": "AUC"}, "a run lists only"),
        ([[1, 2]], [[5, 0]], {"metrics": "ERR@2"}, r"Ask for ERR\(max=5\)"),
        ([[1, 2]], [[1, 0]], {"metrics": "RBP(p=1)"}, "above 0 and below 1"),
        ([[1, 2]], [[1, 0]], {"metrics": "judged(rel=2)@1"}, "no option 'rel'"),
        ([[1, 2]], [[1, 0]], {"metrics": "ERR(rel=2)"}, "refuses rel"),
        ([[1, 2]], [[1, 0]], {"metrics": "ndcg_cut"}, "needs a cutoff"),
        ([[1, 2]], [[1, 0]], {"metrics": "Rprec@5"}, "takes no cutoff"),
        ([[1, 2]], [[1, 1]], {"metrics": "AUC"}, "No row has a pair"),
        (
            {"q": ["z"]},
            retreval.Loaded(np.eye(1), ["q"], ["a"]),
            {"metrics": "judged"},
            "lists 'z'",
        ),
    ],
)
def test_what_has_no_value_is_refused(scores, relevance, options, message):
    with pytest.raises(InputError, match=message), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        retreval.evaluate(scores, relevance, **options)
