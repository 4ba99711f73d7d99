"""The fixture's rows have reciprocal ranks 1, 1/3 and 1/2."""

from pathlib import Path

import numpy as np
import pytest

from retreval import InputError
from retreval.cli.output import write_plot

SCORE = "score scores.npy relevance.npy -m MRR"


def test_saved_results_compare_and_tabulate(shell):
    shell.save(perfect=[[9, 2, 1], [2, 9, 1], [2, 1, 9]])
    shell.succeeds(f"{SCORE} --save old.json")
    shell.succeeds("score perfect.npy relevance.npy -m MRR -m mAP --save new.json")

    direct = shell.json(
        "compare scores.npy perfect.npy --relevance relevance.npy -m MRR --name a --name b"
    )
    saved = shell.json("compare old.json new.json --name a --name b")
    mixed = shell.json(
        "compare old.json perfect.npy --relevance relevance.npy -m MRR --name a --name b"
    )

    assert saved["metrics"] == direct["metrics"] == mixed["metrics"]
    assert "mAP" in shell.succeeds("compare old.json new.json --baseline old.json").stdout
    assert "| old | 61.11 | – |" in " ".join(
        shell.succeeds("table old.json new.json --percent --format markdown").stdout.split()
    )
    assert "--ties" in shell.refuses("compare old.json new.json --ties last")
    assert "is an input" in shell.refuses("score old.json relevance.npy --save old.json")


def test_by_prints_each_group_and_their_unweighted_mean(shell):
    shell.write("groups.csv", "kind,size", "u,1", "u,2", "v,3")

    printed = shell.succeeds(f"{SCORE} --by groups.csv:kind --plot by.png").stdout

    assert all(f"{value:.4f}" in printed for value in (2 / 3, 1 / 2, (2 / 3 + 1 / 2) / 2))
    assert Path("by.png").read_bytes().startswith(b"\x89PNG")


def test_a_saved_result_is_broken_down_without_its_scores(shell):
    shell.write("groups.txt", "u", "u", "v")
    shell.succeeds(f"{SCORE} --save old.json")

    found = shell.json("score old.json --by groups.txt --worst 1")

    values = [group["metrics"]["MRR"]["figure"] for group in found["by"]["rows"]["groups"]]
    assert values == pytest.approx([2 / 3, 1 / 2])
    assert found["worst"]["rows"] == [{"query": 1, "metrics": {"MRR": 1 / 3}}]
    assert "needs the scores" in shell.refuses("score old.json --explain 0")


def test_explain_lists_one_query(shell):
    found = shell.json(f"{SCORE} --explain 1 --depth 1")["explain"]["rows"]

    assert [(item["rank"], item["item"], item["grade"]) for item in found["items"]] == [
        (1, 0, 0),
        (3, 1, 1),
    ]
    assert "0 to 2" in shell.refuses(f"{SCORE} --explain 3 --save out.json")
    assert not Path("out.json").exists()


def test_the_annotations_give_groups_and_narrations(shell):
    shell.write(
        "EPIC_100_retrieval_test.csv",
        "narration_id,participant_id,narration,verb_class,all_noun_classes",
        *("P1_0,P1,take plate,0,[2]", "P1_1,P1,wash cup,1,[3]", "P2_0,P2,open tap,2,[4]"),
    )
    shell.write(
        "EPIC_100_retrieval_test_sentence.csv",
        "narration_id,narration",
        "P1_0,take plate",
        "P1_1,wash cup",
        "P2_0,open tap",
    )
    shell.save(other=np.arange(9).reshape(3, 3))

    by = shell.json("score scores.npy --epic . -m MRR --by participant_id")["by"]["rows"]
    explained = shell.succeeds("score scores.npy --epic . --explain P1_1").stdout
    compared = shell.succeeds(
        "compare scores.npy other.npy --epic . --groups participant_id"
    ).stdout

    assert [of["metrics"]["MRR"]["figure"] for of in by["groups"]] == pytest.approx([2 / 3, 1 / 2])
    assert "wash cup" in explained
    assert "by group" in compared
    assert "graded_mAP" in shell.refuses("score scores.npy --epic . -m mAP")
    assert "participant_id" in shell.refuses("score scores.npy --epic . --by person")


def test_groups_for_one_of_two_directions_get_a_hint_in_flags(shell):
    shell.save(a=[[1, 2, 3], [3, 2, 1]], b=[[3, 2, 1], [3, 1, 2]], grades=[[1, 0, 1], [0, 1, 0]])
    shell.write("groups.txt", "u", "v")
    line = "compare a.npy b.npy --relevance grades.npy -m mAP --groups groups.txt"

    assert "--direction rows" in shell.refuses(f"{line} --direction both")
    assert shell.json(f"{line} --direction rows")["metrics"]["mAP"]["rows"]["groups"] == 2


def test_table_takes_copied_numbers_and_a_baseline(shell):
    shell.succeeds(f"{SCORE} --save old.json")
    line = "table old.json --baseline old.json --copied Prior"

    table = shell.json(f"{line} MRR=0.7,P(rel=1)@2/rows=0.25")

    assert table["baseline"] == "old"
    assert [column["figures"]["Prior"]["mean"] for column in table["columns"]] == [0.7, 0.25]
    assert "such as" in shell.refuses(f"{line} MRR:0.7")


@pytest.mark.parametrize(
    ("flag", "name", "content"),
    [
        ("--save", "config.json", '{"format": 2, "lr": 0.1}'),
        ("--save-run", "qrels-dev.txt", "1 0 a 1"),
        ("--save-run", "qrels.json", '{"1": {"a": 1}}'),
        ("--save-run", "qrels.json", '{"1": {"a": 2.0, "b": 1.0}}'),
        ("--save-run", "config.json", '{"optimizer": {"lr": 0.1}, "name": "ours"}'),
        ("--per-query", "labels.csv", "query,label"),
        ("--plot", "paper.pdf", "%PDF-1.5 /Creator (TeX 3.14159) /Creator (Matplotlib v3)"),
        ("--plot", "logo.svg", "<svg/>"),
        ("--plot", "photo.png", "pixels"),
        ("--plot", "photo.jpg", "pixels"),
    ],
)
def test_only_a_file_of_the_kind_written_is_replaced_unless_forced(shell, flag, name, content):
    Path(name).write_text(content)
    line = f"{SCORE} {flag} {name}"

    assert "--force" in shell.refuses(line)
    assert Path(name).read_text() == content

    shell.succeeds(f"{line} --force")
    assert Path(name).read_bytes() != content.encode()
    shell.succeeds(line)


def test_force_never_replaces_an_input(shell):
    shell.write("groups.csv", "u", "u", "v")

    assert "is an input" in shell.refuses(f"{SCORE} --by groups.csv --per-query groups.csv --force")


@pytest.mark.parametrize("suffix", ["pdf", "png", "svg"])
def test_a_plot_that_does_not_fit_gives_one_message_and_leaves_no_file(tmp_path, suffix):
    from matplotlib.figure import Figure

    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    (figure := Figure()).subplots()
    (folder := tmp_path / "plots").mkdir()

    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(InputError, match="Cannot write"):
            write_plot(figure, str(folder / f"out.{suffix}"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert not list(folder.iterdir())
