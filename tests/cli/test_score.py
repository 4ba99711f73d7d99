"""What `retreval score` reads, and the flags that define its figures."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import retreval
from retreval.cli import score

MRR = (1 + 1 / 3 + 1 / 2) / 3


def test_json_is_the_results_dict(shell):
    expected = retreval.evaluate(np.load("scores.npy"), np.eye(3)).to_dict()

    assert shell.json("score scores.npy relevance.npy") == expected
    assert expected["metrics"]["graded_mAP"]["rows"] == pytest.approx(MRR)


def test_every_option_of_evaluate_is_a_flag_of_the_same_name():
    flags = {name for flag in score.command.params for name in flag.opts}
    options = set(inspect.signature(retreval.evaluate).parameters) - {"scores", "curves"}

    assert {f"--{name.replace('_', '-')}" for name in options} <= flags


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", MRR),
        ("--protocol trec", MRR),
        ("--direction COLUMNS", (1 + 1 / 3 + 1) / 3),
        ("--lower-is-better", (1 / 3 + 1 + 1 / 2) / 3),
        ("--ignore junk.npy", (1 + 1 / 2 + 1) / 3),
        ("--backend numpy --device cpu --kernel sort --memory 1MB --threads 1 --progress", MRR),
        ("--memory 1000000 --no-progress", MRR),
    ],
)
def test_flags_reach_evaluate(shell, flags, expected):
    shell.save(junk=np.array([[0, 0, 0], [1, 0, 0], [1, 0, 0]], bool))

    assert shell.figure(f"score scores.npy relevance.npy -m MRR {flags}") == pytest.approx(expected)


def test_ties_are_averaged_unless_a_rule_is_stated(shell):
    shell.save(flat=np.zeros((3, 3)))
    line = "score flat.npy relevance.npy -m hit@1"

    assert shell.figure(line) == pytest.approx(1 / 3)
    assert shell.figure(f"{line} --ties worst") == 0


def test_files_are_matched_by_id(shell):
    shell.write("scores.csv", ",z,x,y", "c,6,7,3", "a,1,9,5", "b,4,8,2")
    shell.write("relevance.csv", ",x,y,z", "a,1,0,0", "b,0,1,0", "c,0,0,1")

    assert shell.figure("score scores.csv --relevance relevance.csv -m MRR") == pytest.approx(MRR)


def test_flags_settle_how_text_is_read(shell):
    Path("scores.txt").write_text("0|1|2|3\n1|9,5|5|1\n2|8|2|4\n3|7|3|6\n", encoding="utf-16")
    flags = "--header --index --separator '|' --decimal , --encoding utf-16"

    assert shell.figure(f"score scores.txt relevance.npy -m MRR {flags}") == pytest.approx(MRR)


def test_labels_work_with_a_score_matrix(shell):
    shell.save(queries=["cat", "dog", "eel"], items=["eel", "dog", "cat"])

    found = shell.figure(
        "score scores.npy --query-labels queries.npy --item-labels items.npy -m MRR"
    )

    assert found == pytest.approx((1 / 3 + 1 / 3 + 1) / 3)


def test_labels_that_differ_only_in_case_are_refused_unless_accepted(shell):
    shell.save(queries=["cat", "dog", "eel"], items=["eel", "Dog", "cat"])
    line = "score scores.npy --query-labels queries.npy --item-labels items.npy -m MRR"

    assert "--accept similar-labels" in shell.refuses(line)
    assert shell.figure(f"{line} --accept similar-labels") == pytest.approx((1 / 3 + 1) / 2)


def test_one_set_of_embeddings_is_matched_to_its_labels_by_id_and_excludes_itself(shell):
    shell.write("vectors.csv", ",x,y", "a,1,0", "b,1,0.1", "c,0,1", "d,1,0.3")
    shell.write("labels.csv", ",label", "c,dog", "a,cat", "d,dog", "b,cat")

    found = shell.json(
        "score --queries vectors.csv --query-labels labels.csv --protocol metric-learning"
    )

    assert found["metrics"]["P@1"]["rows"] == 3 / 4  # d is nearer to b than to c


@pytest.mark.parametrize(("similarity", "expected"), [("cosine", 1), ("dot", 1 / 2)])
def test_embeddings_work_with_a_relevance_file(shell, similarity, expected):
    shell.save(queries=[[1.0, 0]], items=[[1.0, 0], [5, 5]], grades=[[1, 0]])
    line = f"score --queries queries.npy --items items.npy grades.npy --similarity {similarity}"

    assert shell.figure(f"{line} -m MRR") == expected


def test_cameras_are_matched_to_their_labels_by_id(shell):
    shell.save(scores=[[3, 2, 1]], person=[7], camera=[1])
    shell.write("people.csv", ",person", "x,7", "y,8", "z,7")
    shell.write("cameras.csv", ",camera", "z,2", "y,2", "x,1")

    found = shell.json(
        "score scores.npy --protocol reid --query-labels person.npy --item-labels people.csv "
        "--query-cameras camera.npy --item-cameras cameras.csv"
    )

    assert found["metrics"]["mAP"]["rows"] == 1 / 2  # x is ignored, and y comes before z


def test_the_trec_protocol_reads_a_run_and_qrels(shell):
    shell.write("run", "q1 Q0 d1 1 2.0 tag", "q1 Q0 d2 2 1.0 tag", "q9 Q0 d1 1 1.0 tag")
    shell.write("qrels", "q1 0 d2 1", "q2 0 d1 1")
    line = "score run qrels --protocol TREC -m MRR"

    assert shell.figure(line) == (1 / 2 + 0) / 2
    assert shell.figure(f"{line} --missing skip") == 1 / 2
    shell.write("junk", "q1 0 d1 1")
    assert shell.figure(f"{line} --ignore junk") == (1 + 0) / 2
    assert "queries only in the run: 1" in shell.succeeds(line).stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "There are no scores"),
        ("scores.npy", "Nothing says what is relevant"),
        ("scores.npy scores.npy relevance.npy", "too many files"),
        ("scores.npy relevance.npy --queries scores.npy", "too many files"),
        ("scores.npy relevance.npy --epic .", "each say what is relevant"),
        ("scores.npy relevance.npy --similarity dot", "need --queries"),
        ("scores.npy --item-labels labels.npy", "--item-labels needs --query-labels"),
        ("scores.npy relevance.npy --query-cameras labels.npy", "needs --query-labels"),
        ("--queries scores.npy --items scores.npy --query-labels labels.npy", "--item-labels"),
        ("scores.npy --query-labels labels.npy --protocol reid", "--query-cameras"),
        ("scores.npy relevance.npy --protocol metric-learning", "--no-exclude-self"),
        ("scores.npy --epic .", "EPIC_100_retrieval_test.csv"),
        ("absent.npy relevance.npy", "absent.npy"),
        ("cut.npy relevance.npy", "cut.npy"),
        ("nan.npy relevance.npy", "NaN"),
        ("labels.npy relevance.npy", "shape (3,)"),
        ("scores.npy relevance.npy -m R@1", "hit@1"),
        ("scores.npy relevance.npy -m mAP,MRR", "Repeat -m"),
        ("scores.npy relevance.npy --memory lots", "memory"),
        ("scores.npy relevance.npy --ties random", "--ties"),
        ("'\x1b[2J.npy' relevance.npy", r"\x1b[2J.npy"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(shell, line, message):
    shell.save(labels=[0, 1, 0], nan=np.full((3, 3), np.nan))
    Path("cut.npy").write_bytes(Path("scores.npy").read_bytes()[:-5])

    assert message in shell.refuses(f"score {line}")
