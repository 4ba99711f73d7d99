import json
import math

import numpy as np
import pytest
from scipy import stats

import retreval
from retreval import InputError
from retreval.inputs.ids import Loaded
from retreval.results import significance

ITEMS = 12


def ranked_at(ranks, metrics="MRR", **arguments):
    """A result whose query q has its one relevant item at ranks[q]."""
    scores = np.tile(-np.arange(ITEMS, dtype=float), (len(ranks), 1))
    scores[:, 0] = 0.5 - np.array(ranks)
    relevance = np.zeros(scores.shape)
    relevance[:, 0] = 1
    return retreval.evaluate(scores, relevance, metrics, **arguments)


def noisy_systems(strengths, queries=60, seed=0, **arguments):
    rng = np.random.default_rng(seed)
    relevance = rng.random((queries, 25)) < 0.3
    relevance[0] = relevance[:, 0] = True
    return {
        name: retreval.evaluate(
            strength * relevance + rng.standard_normal(relevance.shape), relevance, **arguments
        )
        for name, strength in strengths.items()
    }


def test_difference_is_the_system_minus_the_baseline():
    report = retreval.compare({"old": ranked_at([2, 4, 1, 1]), "new": ranked_at([1, 2, 1, 4])})

    forward, backward = (
        report.difference("MRR", "new", "old"),
        report.difference("mrr", "old", "new"),
    )

    assert forward.mean == pytest.approx((1 / 2 + 1 / 4 + 0 - 3 / 4) / 4)
    assert (forward.wins, forward.ties, forward.losses) == (2, 1, 1)
    assert (backward.wins, backward.ties, backward.losses) == (1, 1, 2)
    assert backward.interval == (-forward.interval[1], -forward.interval[0])
    assert backward.p_value == forward.p_value


@pytest.mark.parametrize("direction", ["rows", "columns"])
@pytest.mark.parametrize("metric", ["mAP", "nDCG@5", "hit@1", "mean_rank"])
def test_t_test_equals_scipys_in_each_direction(metric, direction):
    results = noisy_systems({"a": 0.3, "b": 0.6}, metrics=metric, direction="both")
    b, a = (results[name].per_query(metric, direction) for name in "ba")

    found = retreval.compare(results).difference(metric, "b", "a", direction=direction)

    assert found.p_value == pytest.approx(stats.ttest_rel(b, a).pvalue, rel=1e-10)
    assert found.mean == pytest.approx(b.mean() - a.mean())


@pytest.mark.parametrize(("metric", "figure"), [("mean_rank", np.mean), ("median_rank", np.median)])
@pytest.mark.parametrize("queries", [7, 8, 40])
def test_permutation_test_equals_scipys(metric, figure, queries):
    rng = np.random.default_rng(queries)
    old, new = rng.integers(3, ITEMS + 1, queries), rng.integers(1, ITEMS, queries)
    expected = stats.permutation_test(
        (new, old),
        lambda x, y, axis: figure(x, axis) - figure(y, axis),
        permutation_type="samples",
        random_state=0,
    )

    results = {"old": ranked_at(old, metric), "new": ranked_at(new, metric)}
    found = retreval.compare(results, "permutation").difference(metric, "new", "old")

    is_exact = queries < 14
    assert found.p_value == pytest.approx(expected.pvalue, abs=1e-12 if is_exact else 0.02)
    assert found.mean == pytest.approx(expected.statistic)


def test_drawn_permutations_never_give_a_p_value_of_zero():
    results = {"old": ranked_at([5] * 40), "new": ranked_at([1] * 40)}

    report = retreval.compare(results, "permutation", permutations=99)

    assert report.difference("MRR", "new", "old").p_value == 1 / 100


@pytest.mark.slow
@pytest.mark.parametrize("test", ["t", "permutation"])
def test_about_five_percent_of_equal_systems_come_out_significant(test):
    # Ten results give 45 pairs; each is one draw under the null hypothesis.
    p_values = []
    for seed in range(20):
        results = noisy_systems(dict.fromkeys("abcdefghij", 0.5), 40, seed, metrics="mAP")
        found = retreval.compare(results, test, permutations=999, seed=seed).to_dict()
        p_values += [pair["p_value"] for pair in found["metrics"]["mAP"]["rows"]["differences"]]

    assert 0.03 < np.mean(np.array(p_values) < 0.05) < 0.07


def test_interval_agrees_with_scipys_percentile_bootstrap():
    results = noisy_systems({"a": 0.3, "b": 0.6}, metrics="mAP")
    changes = results["b"].per_query("mAP") - results["a"].per_query("mAP")
    expected = stats.bootstrap((changes,), np.mean, method="percentile", random_state=0)

    found = retreval.compare(results).difference("mAP", "b", "a")

    assert found.interval == pytest.approx(
        tuple(expected.confidence_interval), abs=0.2 * expected.standard_error
    )


def test_holm_multiplies_by_the_tests_left_and_keeps_the_order():
    assert significance.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert significance.holm([0.7, 0.8]) == [1, 1]


def test_holm_runs_over_the_pairs_of_one_metric_and_direction():
    results = noisy_systems(
        {"a": 0.2, "b": 0.4, "c": 0.9}, metrics=["mAP", "P@5"], direction="both"
    )

    report = retreval.compare(results)

    pairs = [report.difference("mAP", *pair, direction="rows") for pair in ("ba", "ca", "cb")]
    pairs.sort(key=lambda found: found.p_value)
    expected = np.maximum.accumulate([found.p_value * (3 - at) for at, found in enumerate(pairs)])
    assert [found.adjusted_p_value for found in pairs] == pytest.approx(expected, rel=1e-12)


def test_the_seed_fixes_the_report():
    results = noisy_systems({"a": 0.4, "b": 0.5}, metrics="mAP")

    first, again, other = (
        retreval.compare(results, "permutation", seed=seed).difference("mAP", "b", "a")
        for seed in (1, 1, 2)
    )

    assert first == again
    assert first.interval != other.interval and first.p_value != other.p_value


@pytest.mark.parametrize("test", ["t", "permutation"])
@pytest.mark.parametrize("metric", ["MRR", "median_rank"])
def test_identical_systems_do_not_differ(test, metric):
    result = ranked_at([1, 3, 2, 7], metric)

    found = retreval.compare({"a": result, "b": result}, test).difference(metric, "b", "a")

    assert (found.mean, found.interval, found.p_value, found.ties) == (0, (0, 0), 1, 4)


def test_t_test_does_not_depend_on_the_scale():
    # The mean is 2 and its standard error 1; with one degree of freedom, t is Cauchy.
    expected = 1 - 2 * math.atan(2) / math.pi

    assert significance.t_test(np.array([1e300, 3e300])) == pytest.approx(expected)


def test_rounding_is_no_difference():
    assert not significance.differences_of(np.array([0.1 + 0.2]), np.array([0.3])).any()


@pytest.mark.parametrize("test", ["t", "permutation"])
def test_one_query_gives_a_difference_but_no_verdict(test):
    report = retreval.compare({"a": ranked_at([4]), "b": ranked_at([1])}, test)

    found = report.difference("MRR", "b", "a")

    assert (found.mean, found.p_value, found.significant) == (0.75, 1, False)
    assert all(map(math.isnan, found.interval))
    assert "one query is too few" in repr(report)
    assert (
        json.loads(report.render("json"))["metrics"]["MRR"]["rows"]["intervals"]["a"] == [None] * 2
    )


def test_a_lower_rank_wins_and_gets_the_mark():
    metrics = ["mean_rank", "median_rank"]
    old, new = ranked_at([5, 6, 7, 8] * 5, metrics), ranked_at([1, 1, 2, 6] * 5, metrics)

    report = retreval.compare({"old": old, "new": new})

    assert report.difference("mean_rank", "new", "old").mean == -4
    assert report.difference("median_rank", "new", "old").mean == 1.5 - 6.5
    assert report.difference("mean_rank", "new", "old").wins == 20
    assert "| (b) new | **2.50**<sup>a</sup> | **1.50**<sup>a</sup> |" in report.render("markdown")
    assert "| (a) old | 6.50 | 6.50 |" in report.render("markdown")
    assert "permutation test for median_rank" in repr(report)


def test_queries_with_nothing_to_find_are_left_out():
    relevance = [[1, 0], [0, 0], [0, 1]]
    a = retreval.evaluate([[1, 2], [1, 2], [1, 2]], relevance, "MRR")
    b = retreval.evaluate([[2, 1], [2, 1], [1, 2]], relevance, "MRR")

    found = retreval.compare({"a": a, "b": b}).difference("MRR", "b", "a")

    assert (found.mean, found.wins, found.ties, found.losses) == (0.25, 1, 1, 0)


QRELS = {query: {"good": 1} for query in ("q1", "q2", "q3")}
FIRST, SECOND = {"good": 2.0, "bad": 1.0}, {"good": 1.0, "bad": 2.0}


def test_a_query_that_one_run_skips_is_left_out_for_all():
    runs = {"a": {"q1": SECOND, "q2": SECOND, "q3": FIRST}, "b": {"q2": FIRST, "q1": SECOND}}
    results = {n: retreval.evaluate(run, QRELS, "MRR", missing="skip") for n, run in runs.items()}

    report = retreval.compare(results)

    assert report.to_dict()["metrics"]["MRR"]["rows"]["figures"] == {"a": 0.5, "b": 0.75}
    assert "some system has no value: 1" in repr(report)


def test_runs_that_share_no_query_are_refused():
    runs = {"a": {"q1": FIRST}, "b": {"q2": FIRST}}
    results = {n: retreval.evaluate(run, QRELS, "MRR", missing="skip") for n, run in runs.items()}

    with pytest.raises(InputError, match="No query has a value of MRR in every result"):
        retreval.compare(results)


def test_queries_are_matched_by_id():
    scores, relevance = np.array([[3, 2, 1]] * 3), np.eye(3)
    ids, order = np.array(["x", "y", "z"], dtype=object), [2, 0, 1]
    a = retreval.evaluate(scores, Loaded(relevance, ids), "MRR")
    b = retreval.evaluate(scores, Loaded(relevance[order], ids[order]), "MRR")

    assert retreval.compare({"a": a, "b": b}).difference("MRR", "b", "a").ties == 3


def test_distances_and_other_spellings_can_be_compared():
    scores, relevance = np.array([[3, 2, 1]] * 3), np.eye(3)
    a = retreval.evaluate(scores, relevance, ["mAP", "MRR"])
    b = retreval.evaluate(
        -scores,
        retreval.Relevance.from_labels([0, 1, 2], [0, 1, 2]),
        ["mrr", "MAP"],
        lower_is_better=True,
    )

    assert retreval.compare({"a": a, "b": b}).difference("mAP", "b", "a").ties == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"relevance": np.eye(3)[::-1]}, "different relevance.* 2 of the rows, first for query 0"),
        ({"relevance": np.diag([1, 1, 0.5])}, "different relevance.*first for query 2"),
        ({"relevance": np.eye(3, 4), "scores": np.arange(12).reshape(3, 4)}, "shapes are"),
        ({"ignore": np.eye(3, k=1, dtype=bool)}, "different relevance"),
        ({"metrics": "nDCG@2"}, "share no metric: 'a' has nDCG; 'b' has nDCG@2"),
        ({"direction": "both"}, "differ in direction"),
        ({"ties": "first", "scores": np.ones((3, 3))}, r"in ties \(average against first\)"),
        ({"empty": "zero"}, "differ in empty"),
        ({"missing": "skip"}, "differ in missing"),
    ],
)
def test_different_relevance_or_definitions_are_refused(change, message):
    arguments = {"scores": np.arange(9).reshape(3, 3), "relevance": np.eye(3), "metrics": "nDCG"}
    arguments["ties"] = "average"
    results = {"a": retreval.evaluate(**arguments), "b": retreval.evaluate(**arguments | change)}

    with pytest.raises(InputError, match=message):
        retreval.compare(results)


def test_bad_arguments_are_named():
    result = ranked_at([1, 2])
    both = {"a": result, "b": result}
    report = retreval.compare(both)
    for call, message in [
        (lambda: retreval.compare([result, result]), "must be a dict"),
        (lambda: retreval.compare(result), "must be a dict"),
        (lambda: retreval.compare({"a": result}), "two systems or more"),
        (lambda: retreval.compare({"a": result, "b": 0.5}), r"results\['b'\] is a float"),
        (lambda: retreval.compare(both, "wilcoxon"), "test is 'wilcoxon'"),
        (lambda: retreval.compare(both, alpha=5), "alpha is 5"),
        (lambda: retreval.compare(both, seed=-1), "seed is -1"),
        (lambda: retreval.compare(both, permutations=0), "permutations is 0"),
        (lambda: report.difference("mAP", "a", "b"), "holds MRR"),
        (lambda: report.difference("MRR", "a", "c"), "'c' is not one of 'a', 'b'"),
        (lambda: report.difference("MRR", "a", "a"), "two systems"),
        (lambda: report.difference("MRR", "a", "b", "columns"), "no figures for columns"),
        (lambda: report.render("xml"), "format is 'xml'"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_runs_and_qrels_in_place_of_results_get_a_short_message():
    run = {f"q{at}": FIRST for at in range(1000)}

    with pytest.raises(InputError, match="evaluate each system first") as raised:
        retreval.compare({"a": run, "b": run}, dict.fromkeys(run, QRELS["q1"]))

    assert len(str(raised.value)) < 300


def under(ties, scores, metric="MRR"):
    return retreval.evaluate([scores], [[0, 1, 0]], metric, ties=ties)


@pytest.mark.parametrize("rule", ["first", "last", "best", "worst", "middle"])
def test_tie_rules_may_differ_where_the_one_not_averaged_had_no_tie(rule):
    results = {"a": under(rule, [3, 2, 1]), "b": under("average", [2, 2, 1])}

    report = retreval.compare(results)

    assert report.difference("MRR", "b", "a").mean == (1 + 1 / 2) / 2 - 1 / 2
    assert repr(report).count("direction:rows") == 1
    assert f"a: ties:{rule}\n  b: ties:average\n" in repr(report)
    with pytest.raises(InputError, match="'a' has ties that could move"):
        retreval.compare({"a": under(rule, [2, 2, 1]), "b": under("average", [3, 2, 1])})


@pytest.mark.parametrize("rule", ["first", "last", "worst"])
def test_a_result_that_compares_with_its_averaged_self_has_its_values(rule):
    rng = np.random.default_rng(0)
    accepted = 0
    for metric in ["hit@2", "MRR", "mAP@3", "nDCG@R", "mINP", "mean_rank"] * 12:
        scores, grades = rng.integers(12, size=(2, 8)), rng.permuted([[2, 1] + [0] * 6] * 2, axis=1)
        options = {"ignore": (rng.random((2, 8)) < 0.2) & (grades == 0), "kernel": "sort"}
        results = {
            ties: retreval.evaluate(scores, grades, metric, ties=ties, **options)
            for ties in (rule, "average")
        }
        try:
            report = retreval.compare(results)
        except InputError:
            continue
        accepted += 1
        assert report.difference(metric, rule, "average").ties == 2

    assert 10 < accepted < 60


def test_a_tie_among_other_items_can_move_the_judged_share():
    run, qrels = {"q": {"a": 3.0, "b": 2.0, "c": 2.0}}, {"q": {"a": 1, "b": 0}}
    results = {
        rule: retreval.evaluate(run, qrels, "judged@2", ties=rule) for rule in ("first", "last")
    }

    assert [result["judged@2"] for result in results.values()] == [1, 0.5]
    with pytest.raises(InputError, match="differ in ties"):
        retreval.compare(results)


def test_the_directions_take_the_callers_names():
    results = noisy_systems({"a": 0.3, "b": 0.6}, metrics="mAP", direction="both")

    text = repr(retreval.compare(results, names=("V→T", "T→V")))

    assert "mAP, T→V" in text and "columns" not in text
    with pytest.raises(InputError, match="two names"):
        retreval.compare(results, names="VT")


@pytest.mark.parametrize("metric", ["MRR", "mean_rank"])
def test_changed_lists_the_worst_losses_and_then_the_best_gains(metric):
    old, new = ranked_at([1, 1, 3, 5, 2, 9], metric), ranked_at([2, 8, 3, 4, 3, 1], metric)
    report = retreval.compare({"old": old, "new": new})

    few, every = (report.changed(metric, "new", "old", n) for n in (1, 10))

    assert few.index.tolist() == [1, 5]
    assert every.index.tolist() == [1, 0, 4, 5, 3]
    assert few.loc[1].tolist() == ([1, 1 / 8, -7 / 8] if metric == "MRR" else [1, 8, 7])


def test_changed_names_queries_by_id_and_skips_those_that_a_run_lacks():
    runs = {"a": {"q1": FIRST, "q2": FIRST, "q3": FIRST}, "b": {"q2": SECOND, "q1": FIRST}}
    results = {n: retreval.evaluate(run, QRELS, "MRR", missing="skip") for n, run in runs.items()}

    changed = retreval.compare(results).changed("MRR", "b", "a")

    assert changed["difference"].to_dict() == {"q2": -0.5}


@pytest.mark.parametrize("median", [False, True])
def test_many_queries_get_the_same_bootstrap_in_chunks(monkeypatch, median):
    # Sorted, so that a wrong share of draws for each chunk would show.
    values = np.sort(np.random.default_rng(0).exponential(size=1001))
    values = np.stack([values, values + np.random.default_rng(1).normal(size=1001)])
    whole = significance.bootstrap(values, median, seed=0)

    monkeypatch.setattr(significance, "_QUERIES_IN_CACHE", 300)
    chunked = significance.bootstrap(values, median, seed=1)

    for ours, theirs in zip(
        [*chunked, np.diff(chunked.T)], [*whole, np.diff(whole.T)], strict=True
    ):
        assert ours.std() == pytest.approx(theirs.std(), rel=0.08)
        assert ours.mean() == pytest.approx(theirs.mean(), abs=0.12 * theirs.std())
