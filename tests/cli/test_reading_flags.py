"""The flags that say how a table is read, for all files or for one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch


@pytest.fixture(autouse=True)
def files(shell):
    shell.write("run.csv", "user_id,movie_id,prediction", "1,40,0.9", "1,41,0.5", "2,42,0.1")
    shell.write("run.txt", "1 Q0 40 1 0.9 t", "1 Q0 41 2 0.5 t", "2 Q0 42 1 0.1 t")
    shell.write("ratings.dat", "1 41 5 900000001", "2 42 4 900000002")
    shell.write("qrels.txt", "1 0 41 1", "2 0 42 1")


@pytest.mark.parametrize(
    "line",
    [
        "run.csv ratings.dat --columns run.csv=item:movie_id,score:prediction "
        "--columns ratings.dat=query:1,item:2,grade:3",
        "run.csv qrels.txt --columns item:movie_id,score:prediction",
        "run.txt ratings.dat --columns query:1,item:2,grade:3",
        "run.txt ./ratings.dat --columns ratings.dat=query:1,item:2,grade:none",
    ],
)
def test_columns_are_named_for_one_file_or_for_those_that_need_it(shell, line):
    assert shell.figure(f"score {line} -m MRR") == 0.75


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run.txt ratings.dat", "--columns ratings.dat=query:COLUMN,item:COLUMN,grade:COLUMN"),
        ("run.csv qrels.txt", "--columns run.csv=item:COLUMN,score:COLUMN"),
        ("run.csv qrels.txt --columns other.csv=item:2", "none of the files"),
        ("run.csv qrels.txt --columns item=2", "item:movie_id"),
        ("run.csv qrels.txt --columns movie_id", "ROLE:COLUMN"),
        ("run.txt qrels.txt --repeats max", "'best', 'keep'"),
        ("both.csv both.csv", "cannot be both"),
    ],
)
def test_the_message_gives_the_flag_that_would_read_it(shell, line, message):
    shell.write("both.csv", "qid,docno,score", "1,a,2", "1,b,1")

    assert message in shell.refuses(f"score {line} -m MRR")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_advised_for_the_one_file(shell, encoding):
    Path("run.txt").write_text("1 Q0 café 1 0.9 t\n1 Q0 b 2 0.5 t\n", encoding=encoding)
    shell.write("qrels.txt", "1 0 café 1")

    assert "--encoding run.txt=" in shell.refuses("score run.txt qrels.txt")
    assert shell.figure(f"score run.txt qrels.txt -m MRR --encoding run.txt={encoding}") == 1


def test_an_encoding_for_all_files_garbles_none(shell):
    Path("run.txt").write_text("1 Q0 café 1 0.9 t\n1 Q0 b 2 0.5 t\n", encoding="cp1252")
    shell.write("qrels.txt", "1 0 café 1", "1 0 b 0")
    shell.write("ascii.txt", "1 0 b 1")

    assert "qrels.txt is valid UTF-8" in shell.refuses("score run.txt qrels.txt --encoding cp1252")
    assert shell.figure("score run.txt ascii.txt -m MRR --encoding cp1252") == 0.5
    shell.write("run.txt", "1 Q0 café 1 0.9 t")
    assert shell.figure("score run.txt qrels.txt -m MRR --encoding utf-8") == 1


@pytest.mark.parametrize("flag", ["--header={}", "--header {}=", "--header {}=yes"])
def test_a_switch_for_one_file(shell, flag):
    shell.write("a.csv", "0,1,2", "1,0,0", "0,2,1")
    shell.write("b.csv", "1,0,0", "0,0,1")

    assert "--header=a.csv" in shell.refuses("score a.csv b.csv")
    assert shell.figure(f"score {flag.format('a.csv')} a.csv b.csv -m MRR") == 0.75


def test_repeats(shell):
    shell.write("chunks.txt", "1 Q0 40 1 3 t", "1 Q0 40 2 2 t", "1 Q0 41 3 1 t", "2 Q0 42 1 1 t")
    line = "score chunks.txt qrels.txt -m MRR"

    assert "--repeats best" in shell.refuses(line)
    assert shell.figure(f"{line} --repeats best") == (1 / 2 + 1) / 2
    assert shell.figure(f"{line} --repeats chunks.txt=keep") == (1 / 3 + 1) / 2


def test_a_saved_result_is_broken_down(shell):
    shell.write("groups.csv", "id,label", "2,short", "1,long")
    shell.succeeds("score run.txt qrels.txt -m MRR --save result.json")

    again = shell.json("score result.json --by groups.csv")

    assert again["by"] == shell.json("score run.txt qrels.txt -m MRR --by groups.csv")["by"]
    assert again["metrics"]["MRR"]["mean"] == 0.75
    assert "scored already" in shell.refuses("score result.json qrels.txt")


@pytest.mark.parametrize(
    ("line", "heavy"),
    [("scores.npy relevance.npy", "[]"), ("run.txt qrels.txt", "['pyarrow']")],
)
def test_a_command_loads_only_the_libraries_that_its_files_need(shell, line, heavy):
    program = (
        "import sys; from retreval.cli import main; main(standalone_mode=False); "
        "print(sorted({'pandas', 'pyarrow', 'scipy', 'torch'} & set(sys.modules)))"
    )

    printed = subprocess.check_output([sys.executable, "-c", program, "score", *line.split()])

    assert printed.decode().splitlines()[-1] == heavy


def test_packed_codes(shell):
    shell.save(
        q=np.uint8([[0b1111]]), d=np.uint8([[0b0111], [0b10001111], [0b1111]]), g=[[0, 0, 1]]
    )

    line = "score g.npy --queries q.npy --items d.npy --similarity hamming --packed -m MRR"
    assert shell.figure(line) == 1


def test_a_list_of_token_arrays_is_scored_by_maxsim(shell):
    torch.save([torch.eye(2)], "q.pt")
    torch.save([torch.tensor([[1.5, 0]]), torch.eye(2), -torch.ones(3, 2)], "d.pt")
    shell.save(g=[[1, 0, 0]])

    assert shell.figure("score g.npy --queries q.pt --items d.pt --similarity maxsim -m MRR") == 0.5


def test_a_matrix_of_chunks(shell):
    shell.save(chunks=[[1, 9, 5], [9, 1, 5]])
    shell.write("items.txt", "a", "a", "b")
    shell.write("queries.txt", "p", "q")
    shell.write("qrels.txt", "p 0 b 1", "q 0 a 1")
    line = "score chunks.npy qrels.txt --query-ids queries.txt --item-ids items.txt -m MRR"

    assert shell.figure(f"{line} --repeats best") == 0.75
