"""Figures by group, and tests that keep groups whole."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_metric_learning.distances import LpDistance
from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
from pytorch_metric_learning.utils.inference import CustomKNN
from scipy import stats

import retreval
from retreval import Embeddings, InputError, Relevance, compare, evaluate

RESULT = evaluate({"a": ["x"], "b": ["y", "x"], "c": ["y"]}, dict.fromkeys("abc", ("x",)), "MRR")


def with_ranks(ranks, metrics="mean_rank"):
    """A result whose `mean_rank` is these, from 1 to 40."""
    scores = np.tile(-np.arange(40.0), (len(ranks), 1))
    scores[:, 0] = 0.5 - np.asarray(ranks)
    return evaluate(scores, np.eye(1, 40).repeat(len(ranks), 0), metrics)


def test_by_equals_pandas_and_pytorch_metric_learning():
    random = np.random.default_rng(0)
    labels = random.choice(5, 120, p=[0.5, 0.2, 0.1, 0.1, 0.1])
    points = random.standard_normal((120, 4)) + labels[:, None] / 2
    result = evaluate(
        Embeddings(points, similarity="euclidean"),
        Relevance.from_labels(labels),
        protocol="metric-learning",
    )
    theirs = AccuracyCalculator(
        include=["precision_at_1", "r_precision", "mean_average_precision_at_r"],
        avg_of_avgs=True,
        knn_func=CustomKNN(LpDistance(normalize_embeddings=False)),
        device=torch.device("cpu"),
    ).get_accuracy(torch.tensor(points), torch.tensor(labels))

    found = result.by(labels)

    np.testing.assert_allclose(found[list(result)], result.to_frame().groupby(labels).mean())
    assert found["queries"].tolist() == np.bincount(labels).tolist()
    assert ((found["mAP@R low"] < found["mAP@R"]) & (found["mAP@R"] < found["mAP@R high"])).all()
    assert sorted(found[list(result)].mean()) == pytest.approx(sorted(theirs.values()))


@pytest.mark.parametrize(
    "groups",
    [
        ["u", "u", "v"],
        {"c": "v", "a": "u", "b": "u", "z": "w"},
        pd.Series(list("vuu"), list("cba")),
    ],
)
def test_groups_go_by_position_or_by_id(groups):
    assert RESULT.by(groups)["MRR"].to_dict() == {"u": 0.75, "v": 0}


@pytest.mark.parametrize(
    ("groups", "mention"),
    [
        ([1, 2], "2 labels, but there are 3"),
        ({"a": 1, "b": 1}, "no label for query 'c'"),
        ([1, None, 2], "query 'b'"),
        (pd.Series([1, 1, 2], list("xyz")), "none of the queries' ids"),
        ("verb_class", "the text 'verb_class'"),
        (7, "is a int"),
        ({1, 2, 3}, "is a set"),
        ([[1], [1, 2], [3]], "several labels"),
        ([[1, 2], [1, 2], [3, 4]], "several labels"),
        (pd.Series([[1], [1, 2], [3]], list("abc")), "several labels"),
        ({"a": {1}, "b": {1}, "c": {2}}, "several labels"),
    ],
)
def test_a_query_without_a_group_is_refused(groups, mention):
    with pytest.raises(InputError, match=mention):
        RESULT.by(groups)


def test_a_frame_and_flat_names():
    assert RESULT.to_frame().to_dict() == {"MRR": {"a": 1, "b": 0.5, "c": 0}}
    assert RESULT.flat(prefix="val/") == {"val/rows/MRR": 0.5}


@pytest.mark.slow
@pytest.mark.parametrize("test", ["t", "permutation"])
def test_groups_keep_false_alarms_at_five_percent(test):
    random, groups = np.random.default_rng(0), np.arange(20).repeat(10)
    alarms = np.zeros(2)

    for _ in range(200):
        ranks = random.integers(1, 30, (2, 20))[:, groups] + random.integers(10, size=(2, 200))
        results = dict(zip("ab", map(with_ranks, ranks), strict=True))
        for at, own in enumerate((groups, None)):
            report = compare(results, test, permutations=300, groups=own)
            alarms[at] += report.difference("mean_rank", "a", "b").significant / 200

    assert 0.015 < alarms[0] < 0.09
    assert alarms[1] > 0.3


def test_equal_groups_give_the_t_test_of_their_means():
    ranks = np.random.default_rng(1).integers(1, 40, (2, 24))
    results = dict(zip("ab", map(with_ranks, ranks), strict=True))

    found = compare(results, groups=np.arange(24) // 3).difference("mean_rank", "a", "b")

    assert found.p_value == pytest.approx(
        stats.ttest_rel(*ranks.reshape(2, 8, 3).mean(axis=2)).pvalue
    )


def test_a_baseline_is_the_only_rival_and_holm_counts_only_those_pairs():
    ranks = np.random.default_rng(2).integers(1, 40, (3, 12))
    least = min(stats.ttest_rel(ranks[at], ranks[1]).pvalue for at in (0, 2))

    report = compare(dict(zip("abc", map(with_ranks, ranks), strict=True)), baseline="b")

    adjusted = [report.difference("mean_rank", name, "b").adjusted_p_value for name in "ac"]
    assert min(adjusted) == pytest.approx(min(1, 2 * least))
    with pytest.raises(InputError, match="baseline"):
        report.difference("mean_rank", "a", "c")


def test_results_are_compared_on_the_metrics_that_they_share():
    results = {
        name: retreval.evaluate(np.eye(3) + np.arange(3) / 9, np.eye(3), ["mAP", name])
        for name in ("MRR", "P@1")
    }

    report = compare(results)

    assert report.difference("mAP", "MRR", "P@1").ties == 3
    assert "another system lacks it: P@1" in str(report)


def test_a_shuffled_series_of_positions_follows_its_index():
    groups = pd.Series(list("uuv")).iloc[::-1]

    assert with_ranks([1, 3, 8]).by(groups)["mean_rank"].to_dict() == {"u": 2, "v": 8}


ROWS = pd.DataFrame(
    {"query": [7, 7, 3, 3], "kind": list("uuvv"), "score": [2, 1, 2, 1], "grade": [1, 0, 0, 1]},
    index=[3, 7, 11, 12],
)


@pytest.mark.parametrize("is_saved", [False, True])
def test_after_indexes_a_list_goes_row_by_row(tmp_path, is_saved):
    result = evaluate(ROWS["score"], ROWS["grade"], "MRR", indexes=ROWS["query"])
    if is_saved:
        retreval.save(result, tmp_path / "a.json")
        result = retreval.load(tmp_path / "a.json")

    for groups in (list("uuvv"), ROWS["kind"], {7: "u", 3: "v"}, pd.Series({7: "u", 3: "v"})):
        assert result.by(groups)["MRR"].to_dict() == {"u": 1, "v": 0.5}
    with pytest.raises(InputError, match="label the queries by id"):
        result.by(["u", "v"])
    with pytest.raises(InputError, match="rows of query '7' different labels"):
        result.by(list("uvvv"))


@pytest.mark.parametrize(("metric", "average"), [("MRR", np.mean), ("median_rank", np.median)])
def test_each_groups_interval_agrees_with_scipy(metric, average):
    ranks, groups = np.random.default_rng(0).integers(1, 40, 200), np.arange(200) % 3
    result = with_ranks(ranks, metric)

    for group, row in result.by(groups).iterrows():
        values = result.per_query(metric)[groups == group]
        theirs = stats.bootstrap((values,), average, method="percentile", random_state=0)
        assert row[metric] == pytest.approx(average(values))
        assert [row[f"{metric} low"], row[f"{metric} high"]] == pytest.approx(
            list(theirs.confidence_interval), abs=0.5 * theirs.standard_error
        )


@pytest.mark.parametrize("clusters", [None, np.arange(60) // 4])
def test_a_reports_groups_equal_comparisons_of_their_queries_alone(clusters):
    random = np.random.default_rng(0)
    ranks, groups = random.integers(1, 40, (3, 60)), random.permutation(np.arange(60) % 7)

    def report_on(queries):
        results = [with_ranks(row[queries], ["MRR", "median_rank"]) for row in ranks]
        together = None if clusters is None else clusters[queries]
        return compare(dict(zip("abc", results, strict=True)), groups=together)

    table = report_on(slice(None)).by(groups)

    alone = [report_on(groups == group) for group in range(7)]
    assert len(table) == 7 * 3 * 2
    for row in table.itertuples():
        expected = alone[row.group].difference(row.metric, row.system, row.baseline)
        assert (row.difference, row.low, row.high) == pytest.approx(
            (expected.mean, *expected.interval)
        )
        assert row.queries == (groups == row.group).sum()


def test_a_reports_intervals_cover_the_true_difference_95_times_in_100():
    random, groups = np.random.default_rng(0), np.arange(500).repeat(60)
    truth = np.arange(500) % 5 - 2
    old = random.integers(10, 30, groups.size)
    new = old + truth[groups] + random.integers(-6, 7, groups.size)

    table = compare({"old": with_ranks(old), "new": with_ranks(new)}).by(groups)

    assert 0.92 < ((table["low"] <= truth) & (truth <= table["high"])).mean() < 0.975


def test_a_result_of_both_directions_asks_whose_queries_are_meant():
    result = retreval.evaluate(np.eye(2), np.eye(2), "MRR", direction="both")

    with pytest.raises(InputError, match=r'both directions.*direction="rows"'):
        result.by(["a", "b"])
