"""Every metric, tie rule and removal equals its formula, on every engine."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import retreval
from retreval import Relevance, Run
from tests import reference

seeds = st.integers(0, 2**32)


def make_case(random, shape, distinct_scores):
    scores = random.integers(0, distinct_scores, shape).astype(random.choice(["float32", "int64"]))
    palette = [[0, 1], [0, 0, 0, 0, 1], [-1, 0, 0.25, 0.5, 1, 1]][random.integers(3)]
    grades = random.choice(np.array(palette, float), shape)
    ignored = random.random(shape) < random.choice([0, 0.3])
    grades[0, 0], ignored[0, 0] = 1, False
    return scores, grades, ignored


def assert_per_query(result, expected, direction="rows"):
    for name, values in expected.items():
        np.testing.assert_allclose(
            result.per_query(name, direction), values, rtol=1e-12, atol=1e-12, err_msg=name
        )


@settings(max_examples=30)
@given(seeds, st.sampled_from(["first", "last", "best", "worst"]))
def test_metrics_equal_the_reference_in_both_directions(engine, seed, ties):
    random = np.random.default_rng(seed)
    shape = (random.choice([1, 3, 20]), random.choice([1, 6, 45]))
    scores, grades, ignored = make_case(random, shape, random.choice([2, 10, 1000]))
    lower_is_better = bool(random.integers(2))
    relevance = (
        Relevance.from_dense(engine.put(grades)) if random.integers(2) else engine.put(grades)
    )

    result = engine.evaluate(
        -scores if lower_is_better else scores,
        relevance,
        reference.EVERY,
        direction="both",
        ties=ties,
        ignore=engine.put(ignored) if ignored.any() else None,
        lower_is_better=lower_is_better,
        memory=[None, 60_000][random.integers(2)],
        threads=int(random.integers(1, 4)),
    )

    assert_per_query(result, reference.per_query(reference.EVERY, scores, grades, ties, ignored))
    by_column = reference.per_query(reference.EVERY, scores.T, grades.T, ties, ignored.T)
    assert_per_query(result, by_column, "columns")


@settings(max_examples=30)
@given(seeds)
def test_averaged_ties_equal_the_mean_over_all_orders(engine, seed):
    random = np.random.default_rng(seed)
    scores, grades, ignored = make_case(random, (4, random.integers(1, 7)), random.integers(1, 4))

    result = engine.evaluate(scores, grades, reference.AVERAGED, ties="average", ignore=ignored)

    expected = reference.per_query(reference.AVERAGED, scores, grades, "average", ignored)
    assert_per_query(result, expected)


@settings(max_examples=10)
@given(seeds)
def test_averaged_ties_do_not_change_when_columns_are_shuffled(engine, seed):
    random = np.random.default_rng(seed)
    scores, grades, _ = make_case(random, (6, 400), random.choice([1, 3, 30]))
    shuffle = random.permutation(400)

    result = engine.evaluate(scores, grades, reference.AVERAGED, ties="average")
    other = engine.evaluate(
        scores[:, shuffle], grades[:, shuffle], reference.AVERAGED, ties="average"
    )

    assert_per_query(other, {name: result.per_query(name) for name in result})


def test_averaged_reciprocal_rank_of_one_item_among_many_equal(engine):
    grades = np.eye(1, 1000)

    result = engine.evaluate(np.zeros((1, 1000)), grades, ["MRR", "mean_rank"], ties="average")

    assert result["MRR"] == pytest.approx(sum(1 / rank for rank in range(1, 1001)) / 1000)
    assert result["mean_rank"] == pytest.approx(500.5)


@settings(max_examples=25)
@given(seeds, st.sampled_from(["first", "last", "best", "worst", "average"]))
def test_a_run_equals_the_reference_on_the_items_that_it_retrieved(engine, seed, ties):
    random = np.random.default_rng(seed)
    scores, grades, ignored = make_case(random, (5, 9), 6)
    indices = np.array([random.permutation(9)[:5] for _ in range(5)])
    indices[random.random(indices.shape) < random.choice([0, 0.4, 1])] = -1
    retrieved = (indices[:, :, None] == np.arange(9)).any(axis=1)
    names = reference.AVERAGED if ties == "average" else reference.EVERY
    names = [name for name in names if not name.endswith("_rank")]
    run = Run.from_topk(indices, np.take_along_axis(scores, indices, axis=1))

    # A few unsorted scores can rise by chance, as distances do.
    result = engine.evaluate(
        run, grades, names, ties=ties, ignore=ignored, memory=6000, lower_is_better=False
    )

    assert_per_query(result, reference.per_query(names, scores, grades, ties, ignored, retrieved))


def test_grades_that_are_all_different(engine):
    random = np.random.default_rng(0)
    scores, grades = random.random((5, 300)), 4 * random.random((5, 300))
    names = ["nDCG", "nDCG@10", "mAP(rel=2)", "nDCG(gain=exp)"]

    assert_per_query(
        engine.evaluate(scores, grades, names), reference.per_query(names, scores, grades)
    )


@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint16", "int64", "float16", ">f4"])
def test_grades_of_every_type(engine, dtype):
    random = np.random.default_rng(0)
    scores, grades = random.random((70, 83)), random.integers(0, 3, (70, 83)).astype(dtype)

    result = engine.evaluate(scores, engine.put(grades), "nDCG", direction="both")

    assert_per_query(result, reference.per_query(["nDCG"], scores, grades))
    assert_per_query(result, reference.per_query(["nDCG"], scores.T, grades.T), "columns")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_threshold_meets_the_grade_that_was_stored_as_it(dtype):
    grades = np.array([[0.1, 0.7]], dtype)

    result = retreval.evaluate([[2, 1]], grades, ["MRR(rel=0.7)", "MRR(rel=0.1)"])

    assert dict(result) == {"MRR(rel=0.7)": 0.5, "MRR(rel=0.1)": 1.0}


def test_figures_do_not_depend_on_blocks_or_threads(engine):
    random = np.random.default_rng(0)
    scores, grades, _ = make_case(random, (40, 150), 100)
    options = {"direction": "both", "ties": "first"}
    names = ["graded_mAP", "mAP", "nDCG@R"]

    whole = engine.evaluate(scores, grades, names, **options, threads=1)
    for memory, threads in [(1, 1), ("100kB", 3), ("1MB", 8)]:
        cut = engine.evaluate(scores, grades, names, **options, memory=memory, threads=threads)
        assert dict(cut) == pytest.approx(dict(whole), abs=1e-14)


def test_curves_are_the_metrics_at_each_cutoff(engine):
    scores, grades = np.array([[4, 3, 2, 1], [4, 3, 2, 1]]), np.array([[0, 1, 0, 1], [0, 0, 0, 0]])

    curves = engine.evaluate(scores, grades, "mAP", curves=True).directions["rows"].curves

    assert curves.cutoffs.tolist() == [1, 2, 3, 4]
    assert curves.hit.tolist() == [0, 1, 1, 1]
    assert curves.recall.tolist() == [0, 0.5, 0.5, 1]
    assert curves.precision.tolist() == [0.5] * 20


@pytest.mark.parametrize("ties", ["first", "average"])
def test_hits_far_down_a_very_long_row(engine, ties):
    length, ranks = 300_000, np.array([2, 280_000])
    scores = -np.arange(length, dtype=np.float32)[None]
    relevance = Relevance.from_pairs([0, 0], ranks - 1, shape=(1, length))

    result = engine.evaluate(scores, relevance, ["mAP", "nDCG", "nDCG@R", "P@5"], ties=ties)

    gains, ideal = 1 / np.log2(ranks + 1), 1 + 1 / np.log2(3)
    expected = [(1 / 2 + 2 / 280_000) / 2, gains.sum() / ideal, gains[0] / ideal, 1 / 5]
    assert list(result.values()) == pytest.approx(expected, rel=1e-12)


def test_a_very_long_row_needs_no_weight_for_every_rank():
    scores = np.arange(4_000_000, dtype=np.float32)[None]
    relevance = Relevance.from_pairs([0], [0], shape=scores.shape)
    retreval.evaluate(scores[:, :9], np.eye(1, 9), ["mAP", "nDCG"], kernel="count")  # compiles

    tracemalloc.start()
    result = retreval.evaluate(scores, relevance, ["mAP", "nDCG"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert result["mAP"] == 1 / 4_000_000
    assert peak < 3 * scores.nbytes  # one such table would take six times as much
