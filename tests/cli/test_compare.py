from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from retreval.cli.inputs import System
from retreval.cli.systems import name_systems

COMPARE = "compare scores.npy perfect.npy --relevance relevance.npy -m MRR"


@pytest.fixture(autouse=True)
def perfect(shell):
    shell.save(perfect=[[9, 2, 1], [2, 9, 1], [2, 1, 9]])


def test_the_later_file_is_tested_against_the_earlier(shell):
    (found,) = shell.json(COMPARE)["metrics"]["MRR"]["rows"]["differences"]

    assert (found["system"], found["baseline"]) == ("perfect.npy", "scores.npy")
    assert found["mean"] == pytest.approx((0 + 2 / 3 + 1 / 2) / 3)
    assert found["p_value"] == pytest.approx(stats.ttest_rel([1, 1, 1], [1, 1 / 3, 1 / 2]).pvalue)


def test_flags_choose_the_test_and_the_names(shell):
    report = shell.json(f"{COMPARE} --test permutation --alpha 0.6 --seed 3 --name old --name new")

    (found,) = report["metrics"]["MRR"]["rows"]["differences"]
    assert (report["systems"], report["seed"]) == (["old", "new"], 3)
    assert (found["p_value"], found["significant"]) == (2 / 4, True)


@pytest.mark.parametrize("format", ["table", "csv", "markdown", "latex"])
def test_every_format_shows_the_difference(shell, format):
    assert "38.8" in shell.succeeds(f"{COMPARE} --percent --format {format}").stdout


def test_plot(shell):
    pytest.importorskip("matplotlib")

    shell.succeeds(f"{COMPARE} --plot gain.svg")

    assert "perfect.npy" in Path("gain.svg").read_text(encoding="utf-8")


def test_trec_runs(shell):
    shell.write("a", "q1 Q0 d1 1 2 a", "q1 Q0 d2 2 1 a", "q2 Q0 d1 1 1 a")
    shell.write("b", "q1 Q0 d2 1 2 b", "q1 Q0 d7 2 1 b")
    shell.write("qrels", "q1 0 d2 1", "q2 0 d1 1")

    report = shell.json("compare a b --relevance qrels --protocol trec")

    assert report["metrics"]["MRR"]["rows"]["figures"] == {"a": 3 / 4, "b": 1 / 2}


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["x/a.npy", "y/b.npy"], ["a.npy", "b.npy"]),
        (["runs/1/s.npy", "runs/2/s.npy"], ["1/s.npy", "2/s.npy"]),
        (["s.npz:a", "s.npz:b"], ["s.npz:a", "s.npz:b"]),
        (["s.npy", "./s.npy"], ["s.npy (1)", "s.npy (2)"]),
    ],
)
def test_systems_are_named_by_what_tells_their_paths_apart(paths, names):
    systems = list(map(System, paths))

    assert name_systems(systems, ()) == dict(zip(names, systems, strict=True))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare scores.npy --relevance relevance.npy", "two SCORES files or more"),
        ("compare scores.npy perfect.npy relevance.npy", "--relevance"),
        (f"{COMPARE} --name one", "once for each file"),
        (f"{COMPARE} --tolerance 0.1", "--fail-if-worse"),
        (f"{COMPARE} --fail-if-worse --tolerance nan", "0 or more"),
        (f"{COMPARE} --alpha 5", "alpha is 5.0"),
        (f"{COMPARE} narrow.npy", "While scoring narrow.npy: scores has shape (3, 2)"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(shell, line, message):
    shell.save(narrow=np.zeros((3, 2)))

    assert message in shell.refuses(line)


@pytest.mark.parametrize("metric", ["MRR", "mean_rank"])
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("good.npy bad.npy", 3),
        ("good.npy good.npy", 0),
        ("bad.npy good.npy", 0),
        ("bad.npy good.npy --baseline good.npy", 3),
        ("good.npy bad.npy --tolerance 0.4", 3),
        ("good.npy bad.npy --tolerance 1", 0),
        ("good.npy unlucky.npy", 0),
    ],
)
def test_fail_if_worse_exits_with_3_on_a_significant_loss(shell, metric, line, status):
    good = np.tile([2, 1], (20, 1))
    shell.save(good=good, bad=-good, unlucky=np.vstack([good[1:], [1, 2]]), grades=good - 1)

    ended = shell.run(f"compare {line} --relevance grades.npy -m {metric} --fail-if-worse")

    assert ended.exit_code == status
    assert "difference" in ended.stdout
    assert ("bad.npy loses" in ended.stderr) == (status == 3)


def test_by_and_changed_say_where_the_difference_is(shell):
    shell.write("groups.txt", "u", "v", "v")
    line = f"{COMPARE} --by groups.txt --changed 1"

    report = shell.json(line)
    printed = shell.succeeds(f"{line} --plot by.svg").stdout

    by_group = {row["group"]: row["difference"] for row in report["by"]["rows"]}
    assert by_group == pytest.approx({"u": 0, "v": (2 / 3 + 1 / 2) / 2})
    assert [row["query"] for row in report["changed"]["rows"][0]["queries"]] == [1]
    assert "+0.5833" in printed and "+0.6667" in printed
    assert "v (2)" in Path("by.svg").read_text(encoding="utf-8")


def test_packed_codes(shell):
    shell.save(near=np.uint8([[0], [1], [255], [254]]), far=np.uint8([[0], [255], [1], [254]]))
    shell.write("labels.txt", "a", "a", "b", "b")

    report = shell.json(
        "compare --queries near.npy --queries far.npy --similarity hamming --packed "
        "--query-labels labels.txt -m P@1"
    )

    assert report["metrics"]["P@1"]["rows"]["figures"] == {"near.npy": 1, "far.npy": 0}
