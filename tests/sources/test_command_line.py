import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

import retreval
from retreval.cli import main
from tests.sources import plain

OWNERS = np.random.default_rng(0).permutation(30) % 12
GRADES = np.random.default_rng(1).random((5, 12)) < 0.3


def score(line):
    return CliRunner().invoke(main, shlex.split(f"score {line} -m mAP --format json"))


def mean_ap(line):
    done = score(line)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)["metrics"]["mAP"]["mean"]


@pytest.fixture(params=["maxsim", "sparse", "packed", "matrix"])
def system(request, tmp_path, monkeypatch):
    """The arguments that name its files, and its matrix."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(2)
    if request.param == "matrix":
        np.save("scores.npy", random.random((5, 30)))
        return "scores.npy", np.load("scores.npy")
    if request.param == "sparse":
        queries, items = (plain.sparse_rows(random, count, share=0.2) for count in (5, 30))
        sparse.save_npz("q.npz", queries)
        sparse.save_npz("i.npz", items.tocoo())
        return "--queries q.npz --items i.npz --similarity dot", (queries @ items.T).toarray()
    if request.param == "maxsim":
        queries, items = (plain.token_sets(random, count, (1, 7)) for count in (5, 30))
        np.save("q.npy", plain.padded(queries))
        np.save("i.npy", plain.padded(items))
        return "--queries q.npy --items i.npy --similarity maxsim", plain.maxsim(queries, items)
    queries, items = (random.random((count, 24)) < 0.5 for count in (5, 30))
    np.save("q.npy", np.packbits(queries, axis=1))
    np.save("i.npy", np.packbits(items, axis=1))
    flags = "--queries q.npy --items i.npy --similarity hamming --packed"
    return flags, (queries[:, None] == items).sum(axis=2)


def test_files_give_the_values_of_their_matrix(system):
    arguments, matrix = system
    np.save("grades.npy", GRADES[:, OWNERS])

    expected = retreval.evaluate(matrix, GRADES[:, OWNERS], "mAP")["mAP"]

    assert mean_ap(f"{arguments} grades.npy") == pytest.approx(expected)


def test_chunks_are_scored_against_the_qrels_of_documents_once_that_is_asked_for(system):
    arguments, matrix = system
    Path("q.txt").write_text("".join(f"q{at}\n" for at in range(5)))
    Path("i.txt").write_text("".join(f"d{at:02}\n" for at in OWNERS))
    Path("qrels.txt").write_text("".join(f"q{q} 0 d{d:02} 1\n" for q, d in np.argwhere(GRADES)))
    line = f"{arguments} qrels.txt --query-ids q.txt --item-ids i.txt"

    expected = retreval.evaluate(plain.best_of(matrix, OWNERS), GRADES, "mAP", ties="last")["mAP"]

    assert mean_ap(f"{line} --repeats best") == pytest.approx(expected)
    assert "--repeats best" in score(line).stderr
