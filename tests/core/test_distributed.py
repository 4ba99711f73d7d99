import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import retreval
from tests.core import distributed_worker

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    store = (tmp_path_factory.mktemp("group") / "store").as_uri()
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    workers = [
        subprocess.Popen(
            [sys.executable, "-m", distributed_worker.__name__, str(rank), store],
            stdout=subprocess.PIPE,
            cwd=Path(__file__).parents[2],
            env=os.environ | loopback,
        )
        for rank in range(3)
    ]
    try:
        printed = [worker.communicate(timeout=240)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    return [json.loads(text.splitlines()[-1]) for text in printed]


def test_three_processes_give_one_processs_figures(ranks):
    alone = distributed_worker.score(retreval.evaluate, *distributed_worker.make_data())

    for found in ranks:
        assert found["figures"] == pytest.approx(alone, abs=1e-12)
        assert found["one query"] == 0.5


def test_three_processes_share_all_pairs(ranks):
    alone = distributed_worker.all_pairs(retreval.evaluate_pairs, *distributed_worker.make_data())

    assert [(found["pairs"], found["one trial each"]) for found in ranks] == [(alone, 0.5)] * 3


def test_rescored_scores_give_one_processs_figures(ranks):
    alone = distributed_worker.rescored(retreval.evaluate, *distributed_worker.make_data())

    assert [found["rescored"] for found in ranks] == [pytest.approx(alone, abs=1e-12)] * 3


@pytest.mark.parametrize(
    "case", ["padded batches", "padded batches without positions", "uneven batches"]
)
def test_batches_on_three_processes_give_the_figure_of_the_whole(ranks, case):
    points, labels = distributed_worker.make_data()
    inputs = (points @ points.T, labels[:, None] == labels, "mAP")
    whole = retreval.evaluate(*inputs, exclude_self=False)["mAP"]

    assert [found[case] for found in ranks] == [pytest.approx([whole] * 6, abs=1e-12)] * 3


def test_uneven_and_empty_shards_are_gathered_in_order(ranks):
    assert [found["uneven"] for found in ranks] == [[0, 1, 2, 3]] * 3


@pytest.mark.parametrize(
    ("case", "mention"),
    [
        ("nan", "InputError: scores holds NaN at row 5"),
        ("name", "InputError: The metric 'nope'"),
        ("shapes", "InputError: The ranks passed different"),
        ("scorer", "ZeroDivisionError"),
        ("indices", "InputError: tensor has shape"),
    ],
)
def test_what_fails_on_one_rank_fails_on_all(ranks, case, mention):
    assert all(mention in found[case] for found in ranks)


@pytest.mark.parametrize("name", ["evaluate", "evaluate_pairs"])
def test_it_takes_the_same_arguments(name):
    shared, alone = getattr(retreval.distributed, name), getattr(retreval, name)

    assert inspect.signature(shared) == inspect.signature(alone)


def test_without_a_process_group_one_process_does_it_all():
    assert retreval.distributed.gather(torch.tensor([5, 6, 5]), [1, 0, 1]).tolist() == [6, 5]
    assert retreval.distributed.evaluate([[2, 1]], [[0, 1]], "MRR")["MRR"] == 0.5
