"""Runs and qrels in every format, each known by its own content."""

import argparse
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.io import savemat
from scipy.sparse import csc_matrix

import retreval
from retreval import InputError, Relevance, Run, evaluate, load
from retreval.io import containers, formats
from retreval.io.load import load_labels

RUN = {"1": {"10": 0.9, "007": 0.5, "12": 0.25}, "2": {"12": 0.75, "10": 0.5}}
QRELS = {"1": {"007": 2, "10": 0}, "2": {"12": 1, "13": 1}}
AVERAGE_PRECISIONS = [1 / 2, 1 / 2]
QRELS_ROWS = "1,007,2\n1,10,0\n2,12,1\n2,13,1\n"
RUN_ROWS = "1,10,0.9\n1,007,0.5\n1,12,0.25\n2,12,0.75\n2,10,0.5\n"


def values(run, qrels):
    return evaluate(run, qrels, "mAP").per_query("mAP").tolist()


@pytest.mark.parametrize(
    "text",
    [
        "qid,docno,label\n" + QRELS_ROWS,
        "Query_ID,Doc_ID,Relevance\r\n" + QRELS_ROWS.replace("\n", "\r\n"),
        "query-id\tcorpus-id\tscore\n" + QRELS_ROWS.replace(",", "\t"),
        "\ufeffJudgments;;\n\nuser_id;item_id;grade\n" + QRELS_ROWS.replace(",", ";") + ";;\n",
        ",rel,pid,q_id\n0,2,007,1\n1,0,10,1\n2,1,12,2\n3,1,13,2\n",
        "1 0 007 2\n1 0 d10 0\n2 0 12 1\n2 0 13 1\n1 0 d11 0\n1 0 d12 0\n1 0 d13 0\n",
        '{"1": {"007": 2, "10": 0}, "2": {"12": 1, "13": 1}}',
    ],
)
def test_qrels_as_people_save_them(write, text):
    assert values(RUN, load(write(text, "qrels"))) == AVERAGE_PRECISIONS


@pytest.mark.parametrize(
    "text",
    [
        "qid,docno,score\n" + RUN_ROWS,
        "QID;DocID;Score\n" + RUN_ROWS.replace(",", ";").replace(".", ","),
        "qid\tpid\trank\n1\t12\t3\n1\t10\t1\n1\t007\t2\n2\t12\t1\n2\t10\t2\n",
        "".join(f"{q} Q0 {d} 1 {s} tag\n" for q, own in RUN.items() for d, s in own.items()),
        '{"1": ["10", "007", "12"], "2": ["12", "10"]}',
    ],
)
def test_runs_as_people_save_them(write, text):
    assert isinstance(run := load(write(text, "run")), Run)
    assert values(run, QRELS) == AVERAGE_PRECISIONS


def test_rows_of_bare_separators_do_not_hide_a_run_without_a_header(write):
    run = load(write("q1,a,0.9\n,,\nq1,b,0.5\n,,\n,,\n", "run.csv"))

    assert run.to_dict() == {"q1": {"a": 0.9, "b": 0.5}}


def test_bare_numbers_are_a_matrix_unless_their_kind_is_stated(write):
    marco = write("1\t10\t1\n1\t7\t2\n2\t12\t1\n2\t10\t2\n")

    assert load(marco).values.shape == (4, 3)
    assert load(marco, "run").to_dict() == {"1": {"10": -1, "7": -2}, "2": {"12": -1, "10": -2}}
    assert isinstance(load(marco, "qrels"), Relevance)


def test_a_file_of_ignored_pairs_with_grade_0_is_refused(write):
    run, qrels = {"1": ["old", "new"]}, {"1": ["new"]}

    with pytest.raises(InputError, match="grade 0"):
        evaluate(run, qrels, "MRR", ignore=load(write("1 0 old 0\n")))
    assert evaluate(run, qrels, "MRR", ignore=load(write("1 old\n"), "qrels"))["MRR"] == 1


def test_grades_by_another_name_are_refused_despite_a_stray_word(write):
    with pytest.raises(InputError, match="'stars' may hold them"):
        load(write("qid,docno,stars\n1,a,3\n1,b,n/a\n2,a,0\n2,b,3\n"), "qrels")


@pytest.mark.parametrize(
    ("text", "kind", "mention"),
    [
        ("1 0 d 1\n", "run", "swapped"),
        ("1 Q0 d 1 0.5 tag\n", "qrels", "swapped"),
        ("qid,docno,score,label\n1,a,0.5,1\n", None, "both scores and grades"),
        ("q1 d1 1\nq1 d2 2\n", None, "ranks, scores or grades"),
        ("qid,docno,score\n1,a,0.5\n1,b,high\n", None, "row 3"),
        ("qid,docno,score\n1,a,0.5\n1,a,0.6\n", "run", "line 3 .* twice"),
        ("q1\td1\t\nq1\td2\t2\nq2\td1\t1\n", "run", "row 1, .* is empty"),
        ("q1 d1\nq2 d2 2\nq3 d1 1\n", "qrels", "row 1, .* is empty"),
        ("q1,d1,about 1\nq1,d2,2\nq2,d1,1\n", "run", "row 1, .* 'about 1'"),
        ("q1,d1,3\nq1,d2,n/a\nq2,d1,0\n", "qrels", "row 2, .* 'n/a'"),
        ("q1 0 d1\nq1 0 d2 1\nq2 0 d1 1\n", "qrels", "line 1 .* 3 field"),
        ('{"1": {"a": 1, "a": 2}}', None, "'a' twice"),
        ('{"1": {"a": NaN}}', None, "NaN for query '1', document 'a'"),
        ('{"1": {"a": "high"}}', None, "not numbers"),
        ('{"1": {"a": 1', None, "not valid JSON"),
        ('{"1": ' + "[" * 100_000, None, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_faults_name_their_cause(write, text, kind, mention):
    with pytest.raises(InputError, match=mention):
        load(write(text, "pairs"), kind)


@pytest.mark.parametrize("length", [2, 4, 49, 70])  # the first 50 lines decide the layout
@pytest.mark.parametrize(
    ("line", "spoilt"),
    [
        *(
            (line.replace(",", separator), spoilt.replace(",", separator))
            for line, spoilt in [
                ("q{0},d{0},0.5", "q9,d9,high"),
                ("q{0},d{0},0.5", "q9,d9"),
                ("q{0},d{0},0.5", "q9"),
                ("q{0},d{0},2", "q9,d9,2,x"),
            ]
            for separator in ",\t "
        ),
        ("q{0} Q0 d{0} 1 0.5 tag", "q9 Q0 d9 1"),
        ("q{0} Q0 d{0} 1 0.5 tag", "q9 Q0 d9 1 high tag"),
        ("q{0} 0 d{0} 1", "q9 0 d9"),
        ("q{0} 0 d{0} 1", "q9 0 d9 yes"),
    ],
)
@pytest.mark.parametrize("is_stated", [False, True])
def test_a_spoilt_last_line_is_the_one_blamed(write, line, spoilt, length, is_stated):
    text = "\n".join([*(line.format(100 + number) for number in range(length)), spoilt])
    kind = "run" if "0.5" in line else "qrels"

    with pytest.raises(InputError, match=rf"(row|line) {length + 1}\b"):
        load(write(text, "pairs"), kind if is_stated else None)


def test_an_empty_first_column_is_a_margin(write):
    qrels = load(write("\tq0\td0\n\tq1\td1\n", "pairs"), "qrels")

    assert values({"q0": ["d0"], "q1": ["d0", "d1"]}, qrels) == [1, 1 / 2]


@pytest.mark.parametrize("title", ["", "My judgments\n"])
def test_a_decimal_comma_in_only_the_last_row_between_spaces(write, title):
    qrels = load(write(f"{title}q0 d0 1\nq0 d1 0\nq1 d1 1\nq1 d2 0,5\n", "pairs"), "qrels")
    run = {"q0": {"d0": 1.0}, "q1": {"d2": 2.0, "d1": 1.0}}

    assert evaluate(run, qrels, "nDCG@1").per_query("nDCG@1").tolist() == [1, 0.5]


def test_a_comment_under_the_only_row_is_skipped(write):
    assert values({"q0": ["d1", "d0"]}, load(write("q0,d0,2\n# the end\n"), "qrels")) == [1 / 2]


def test_input_past_a_limit_is_refused(write, tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "MAX_JSON_CHARACTERS", 10)
    monkeypatch.setattr(formats, "MAX_LINES", 2)
    pd.DataFrame({"qid": [1, 2, 3], "docno": 1}).to_parquet(tmp_path / "a.parquet")

    for path in (write('{"1": {"a": 1, "b": 2}}', "a.json"), tmp_path / "a.parquet"):
        with pytest.raises(InputError, match="limit"):
            load(path)


def test_matlab_files(write, tmp_path):
    savemat(tmp_path / "a.mat", {"scores": np.eye(2), "labels": [[3, 4]], "info": {"a": 1}})

    assert load(f"{tmp_path}/a.mat:scores").values.tolist() == [[1, 0], [0, 1]]
    assert load_labels(f"{tmp_path}/a.mat:labels").values.tolist() == [3, 4]
    with pytest.raises(InputError, match="damaged"):
        load(write(b"MATLAB 7.3 MAT-file".ljust(600, b"\0"), "new.mat"))
    with pytest.raises(InputError, match="damaged"):
        load(f"{write((tmp_path / 'a.mat').read_bytes()[:190], 'cut.mat')}:scores")


@pytest.mark.parametrize("version", ["4", "5"])
def test_sparse_grades_in_a_matlab_file(tmp_path, version):
    savemat(tmp_path / "a.mat", {"grades": csc_matrix([[0.0, 0, 1]])}, format=version)

    assert evaluate([[3, 2, 1]], load(tmp_path / "a.mat"), "MRR")["MRR"] == pytest.approx(1 / 3)


def test_a_checkpoint_gives_the_key_that_was_chosen(tmp_path):
    scores, path = torch.tensor([[1.0, 3, 2]]), tmp_path / "a.pt"
    notes = {"version": torch.__version__, "type": torch.float16, "args": argparse.Namespace(a=1)}
    torch.save({"scores": scores, "top": scores.topk(2), **notes}, path)

    held = load(f"{path}:scores")
    assert load(f"{path}:top/indices").values.tolist() == [[1, 2]]
    torch.save(torch.zeros(1), path)
    assert held.values.tolist() == [[1, 3, 2]]


@pytest.mark.parametrize("name", ["run.txt", "run.json"])
def test_a_saved_run_comes_back_exactly_and_keeps_the_files_mode(tmp_path, name):
    run, path = {"q": {"b": 0.1 + 0.2, "é": 1e-300}}, tmp_path / name
    path.touch(0o600)

    retreval.save(Run.from_dict(run), path)

    assert load(path).to_dict() == run
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_run_that_text_cannot_hold_leaves_no_file(tmp_path):
    with pytest.raises(InputError, match="'New York'"):
        retreval.save(Run.from_dict({"q": ["a"], "r": ["New York"]}), tmp_path / "run.txt")
    assert not os.listdir(tmp_path)


def test_sigterm_while_writing_leaves_no_draft(tmp_path):
    program = (
        "import signal, sys\n"
        "from retreval.io.files import replacing\n"
        "with replacing(sys.argv[1]) as draft:\n"
        "    draft.write_text('half')\n"
        "    signal.raise_signal(signal.SIGTERM)"
    )

    done = subprocess.run([sys.executable, "-c", program, tmp_path / "out.txt"])

    assert done.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["run.txt", "run.json"])
def test_saved_distances_are_still_known_for_distances(tmp_path, name):
    retreval.save(Run.from_dict({"q": {f"d{at}": at / 7 for at in range(30)}}), tmp_path / name)
    run, qrels = load(tmp_path / name), {"q": ["d0"]}

    with pytest.raises(InputError, match="lower_is_better"):
        evaluate(run, qrels, "MRR")
    assert evaluate(run, qrels, "MRR", lower_is_better=True)["MRR"] == 1


def test_a_few_distances_are_not_saved_where_nothing_would_show_them(tmp_path):
    table = pd.DataFrame({"qid": 1, "docno": ["a", "b"], "rank": [1, 2], "score": [0.1, 0.2]})

    with pytest.raises(InputError, match=r"Save it as \.txt"):
        retreval.save(Run.from_table(table), tmp_path / "run.json")


@pytest.mark.parametrize("tag", ["run", "my run"])
def test_lines_keep_their_numbers_among_irregular_white_space(write, tag):
    text = f" 1\tQ0  a 1 0.5 {tag} \n\n \t\n1 Q0 b \t2 0.25 {tag}\n"

    assert load(write(text)).to_dict() == {"1": {"a": 0.5, "b": 0.25}}
    with pytest.raises(InputError, match=r"line 6 .* twice.* line 4"):
        load(write(f"{text}\n1 Q0 b 3 0.1 {tag}\n"))


def test_a_space_in_an_id_is_refused_among_tags_of_two_words(write):
    lines = ["1 Q0 a 1 0.5 my run", "1 Q0 b 2 0.4 my run", "1 Q0 New York 3 0.3 run"]

    with pytest.raises(InputError, match=r"line 3.*'York'"):
        load(write("\n".join(lines)))
