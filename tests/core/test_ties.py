"""Ties are averaged by default, so the order of the items moves no value."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch

import retreval
from retreval import InputError, Relevance
from retreval.metrics.registry import DEFINITIONS
from retreval.ranking.ranking import order_items
from tests import reference
from tests.engines import ENGINES, TORCH_AS_GPU

EVERY = [
    *reference.EVERY,
    *("mINP(rel=1)", "P(norm=last)@4", "P(norm=last,rel=1)@R", "F1@3", "AUC", "AUC(rel=1)"),
    *("RBP", "RBP(p=0.5,rel=1)@3", "ERR", "ERR(max=1)@3", "bpref", "bpref(rel=1)", "infAP"),
    *("infAP(rel=1)", "judged", "judged@3", "MRR(rel=1)", "mean_rank(rel=1)"),
]
NUMBER_TYPES = [
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64"),
]


@pytest.fixture(params=[*ENGINES, TORCH_AS_GPU], ids=[*map(str, ENGINES), "torch as on a GPU"])
def engine(request):
    return request.param


def tied_case(random, shape, distinct):
    """Scores, grades with pooled pairs, and pairs to ignore. The first query is all one tie."""
    scores = random.integers(distinct, size=shape)
    grades = random.choice([-1, 0, 0, 0, 0.5, 1], shape)
    ignored = random.random(shape) < 0.15
    scores[0], grades[0, :3], ignored[0, :3] = 1, (1, 0, 1), False
    return scores, grades, ignored


def assert_same_values(result, other):
    for name in result:
        np.testing.assert_allclose(
            result.per_query(name), other.per_query(name), rtol=1e-12, atol=1e-12, err_msg=name
        )


def tied_share(result):
    return result.directions["rows"].tied_share


def test_these_tests_name_every_metric():
    assert {name.partition("@")[0].partition("(")[0] for name in EVERY} == set(DEFINITIONS)


@pytest.mark.parametrize("number_type", [*NUMBER_TYPES, "bfloat16"])
def test_shuffling_the_items_moves_no_value(engine, number_type):
    if number_type == "bfloat16" and engine.library != "torch":
        pytest.skip("only torch has bfloat16")
    random = np.random.default_rng(list(number_type.encode()))
    length = random.choice([12, 150])
    scores, grades, ignored = tied_case(random, (6, length), 2 if number_type == "bool" else 9)
    options = {"judged_only": bool(random.integers(2)), "lower_is_better": bool(random.integers(2))}

    def evaluate(items, names, **more):
        shuffled = scores[:, items]
        if number_type == "bfloat16":
            shuffled = torch.tensor(shuffled, dtype=torch.bfloat16, device=engine.device)
        else:
            shuffled = shuffled.astype(number_type)
        return engine.evaluate(
            shuffled, grades[:, items], names, ignore=ignored[:, items], **options, **more
        )

    orders = np.arange(length), random.permutation(length)
    result, other = (evaluate(items, EVERY, curves=True) for items in orders)
    assert_same_values(result, other)
    for curve, same in zip(*(of.directions["rows"].curves for of in (result, other)), strict=True):
        np.testing.assert_allclose(curve, same, rtol=1e-12)
    # Alone, a metric is ranked only as deep as it looks, and that depth ends inside a tie group.
    for name in random.choice(EVERY, 4).tolist():
        alone, shuffled = (evaluate(items, name) for items in orders)
        assert_same_values(alone, result)
        assert_same_values(shuffled, result)
        assert tied_share(alone) == tied_share(shuffled)


@pytest.mark.parametrize("seed", range(4))
def test_closed_forms_equal_the_mean_over_all_orders(engine, seed):
    random = np.random.default_rng(seed)
    scores, grades, ignored = tied_case(random, (8, 7), 2 + seed)
    grades = grades if seed % 2 else (grades > 0) * 1.0
    scores[1] = np.arange(7)  # a query with no tie among those with some
    relevance = Relevance.from_dense(grades) if seed == 3 else grades

    result = engine.evaluate(scores, relevance, reference.AVERAGED, ignore=ignored)

    expected = reference.per_query(reference.AVERAGED, scores, grades, "average", ignored)
    for name, values in expected.items():
        np.testing.assert_allclose(result.per_query(name), values, atol=1e-13, err_msg=name)


def test_every_engine_averages_large_groups_as_the_plain_ranker_does(engine):
    random = np.random.default_rng(0)
    grades = random.choice([0, 0, 0, 0.25, 0.5, 1], (4, 1500))
    scores = np.round((grades + random.standard_normal(grades.shape)) * [[1], [30], [500], [9000]])
    scores = scores.astype(np.float32)

    for relevance in (grades, grades > 0):
        result = engine.evaluate(scores, Relevance.from_dense(relevance), reference.EVERY)
        plain = retreval.evaluate(scores, relevance, reference.EVERY, kernel="sort")
        assert_same_values(result, plain)


def test_metrics_with_no_closed_form_spread_the_relevant_items_through_their_group(engine):
    # One item leads. Of the next five, two are relevant, so they stand at ranks 3 and 5.
    scores, grades = np.array([[2, 1, 1, 1, 1, 1, 0]]), np.array([[0, 2, 1, 0, 0, 0, 0]])

    result = engine.evaluate(scores, grades, ["mINP", "P(norm=last)@6", "ERR(max=2)", "infAP"])

    assert result["mINP"] == pytest.approx(2 / 5)
    assert result["P(norm=last)@6"] == pytest.approx(2 / 5)
    assert result["ERR(max=2)"] == pytest.approx(1 / 4 / 3 + 3 / 4 * 3 / 4 / 5)  # lower grade first
    assert result["infAP"] == pytest.approx((1 / 3 + 2 / 5) / 2, abs=1e-5)


def test_a_model_that_ties_everything_scores_as_chance_does(engine):
    length, relevant = 3000, 3
    grades = (np.arange(length) < relevant)[None]

    result = engine.evaluate(np.zeros((1, length)), grades, ["MRR", "hit@100", "AUC", "mean_rank"])

    orders = math.comb(length, relevant)
    first_at = {rank: math.comb(length - rank, relevant - 1) for rank in range(1, length + 1)}
    assert dict(result) == pytest.approx(
        {
            "MRR": float(sum(Fraction(ways, rank) for rank, ways in first_at.items()) / orders),
            "hit@100": 1 - math.comb(length - 100, relevant) / orders,
            "AUC": 0.5,
            "mean_rank": (length + 1) / (relevant + 1),
        },
        rel=1e-12,
    )


@pytest.mark.parametrize(("start", "size"), [(5, 400_000), (300_000, 7), (262_140, 10)])
def test_a_tie_group_far_down_a_very_long_row(engine, start, size):
    scores = -np.arange(500_000, dtype=np.float32)
    scores[start - 1 : start - 1 + size] = scores[start - 1]
    relevance = Relevance.from_pairs([0, 0], [start - 1, start], shape=(1, scores.size))

    result = engine.evaluate(scores[None], relevance, ["DCG", "mAP"])

    ranks = np.arange(start, start + size)
    other_above = (ranks - start) / (size - 1)
    assert result["DCG"] == pytest.approx(2 * np.mean(1 / np.log2(ranks + 1)), rel=1e-12)
    assert result["mAP"] == pytest.approx(np.mean((1 + other_above) / ranks), rel=1e-9)


def test_a_perfect_ranking_scores_exactly_one(engine):
    grades = np.random.default_rng(0).choice([0, 1 / 3, 0.7, 1], (3, 2000))

    result = engine.evaluate(grades, grades, ["mAP", "nDCG", "nDCG@R", "graded_mAP", "MRR", "mINP"])

    assert set(result.values()) == {1.0}


def test_the_middle_rule_takes_the_metric_of_the_expected_rank(engine):
    scores = np.array([[3, 2, 2, 2, 2], [1, 1, 1, 1, 1]])
    grades = np.array([[0, 1, 0, 0, 0], [0, 0, 1, 1, 0]])  # r(1) is 3.5 and 2

    result = engine.evaluate(scores, grades, ["MRR", "MRR@3", "Hits@3", "MR"], ties="middle")

    assert result.per_query("MR").tolist() == [3.5, 2]
    assert result.per_query("MRR").tolist() == [1 / 3.5, 1 / 2]
    assert result.per_query("MRR@3").tolist() == [0, 1 / 2]
    assert result.per_query("Hits@3").tolist() == [0, 1]


def test_other_metrics_refuse_the_middle_rule():
    with pytest.raises(InputError, match="middle"):
        retreval.evaluate([[1, 1]], [[1, 0]], ["MRR", "mAP"], ties="middle")


@pytest.mark.parametrize("ties", ["first", "last", "average"])
@pytest.mark.parametrize("name", ["P@2", "hit@2", "nDCG@2", "P@R"])
def test_the_share_sees_a_tie_that_straddles_the_cutoff(engine, ties, name):
    scores, grades = -np.arange(200.0)[None], np.zeros((1, 200))
    scores[0, 1:50], grades[0, [49, 120]] = -1, 1  # the last of the group, and one far below

    assert tied_share(engine.evaluate(scores, grades, name, ties=ties)) == 1


def test_where_the_share_is_zero_every_rule_gives_one_value(engine):
    random, untied = np.random.default_rng(0), 0
    for name in (name for name in EVERY if not name.startswith("judged")):
        scores, grades, ignored = tied_case(random, (1, 14), 2)
        scores = random.integers(25, size=scores.shape)
        first = engine.evaluate(scores, grades, name, ignore=ignored, ties="first")
        if tied_share(first) == 0:
            untied += 1
            for ties in ("last", "average"):
                other = engine.evaluate(scores, grades, name, ignore=ignored, ties=ties)
                assert_same_values(first, other)
    assert untied >= 5


@pytest.mark.parametrize(
    ("rule", "order", "ranks"),
    [
        ("first", [3, 0, 1, 2], [1, 2, 3, 4]),
        ("last", [3, 2, 1, 0], [1, 2, 3, 4]),
        ("best", [3, 1, 2, 0], [1, 2, 3, 4]),
        ("worst", [3, 0, 2, 1], [1, 2, 3, 4]),
        ("average", [3, 0, 1, 2], [1, 3, 3, 3]),
        ("middle", [3, 0, 1, 2], [1, 3, 3, 3]),
    ],
)
def test_one_querys_items_are_ordered_by_the_rule(rule, order, ranks):
    ordered = order_items(np.array([5, 5, 5, 1]), np.array([0, 2, 1, 0]), rule)

    assert (ordered.order.tolist(), ordered.ranks.tolist()) == (order, ranks)
    assert ordered.is_tied.tolist() == [False, True, True, True]
