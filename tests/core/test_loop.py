"""The loop over blocks, its threads, and the tally that it fills."""

import pickle
import threading

import numpy as np
import pytest

import retreval
from retreval.backends.base import NumpyBackend
from retreval.evaluation.job import Tally
from retreval.evaluation.loop import BlockLoop
from retreval.inputs.align import as_scores
from retreval.ranking.engine import choose_engine


def test_ctrl_c_stops_a_worker_at_its_next_product():
    scores = as_scores(np.zeros((4, 100)))
    engine = choose_engine(scores.sample(), 0, kernel="sort", memory=1000, threads=2)
    has_begun, was_interrupted, has_ended = (threading.Event() for _ in range(3))
    products = []

    class Interrupted(BlockLoop):
        def work(self, block, start, stop):
            if start == 0:
                has_begun.wait(60)
            elif start == 1:
                has_begun.set()
                was_interrupted.wait(60)
                try:
                    products.append(NumpyBackend().matmul(np.eye(2), np.eye(2)))
                finally:
                    has_ended.set()

        def keep(self, done):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Interrupted(scores, 0, engine).run()
    was_interrupted.set()

    assert has_ended.wait(60)
    assert products == []
    assert retreval.top_k(retreval.Embeddings(np.eye(2), np.eye(2)), 1).indices.tolist() == [
        [0],
        [1],
    ]


def test_tallies_join_in_order_and_pass_over_an_empty_share():
    first = Tally(np.array([[0.1, 0.2]]), {"position": np.array([1.0, 2])}, within_depth=5, tied=1)
    second = Tally(np.array([[0.3]]), {"position": np.array([3.0])}, within_depth=2, tied=2)
    second.lacks_non_relevant = False
    empty = Tally(np.empty((1, 0)), {})

    joined = Tally.join([empty, first, pickle.loads(pickle.dumps(second))]).take(np.array([2, 0]))

    assert joined.values.tolist() == [[0.3, 0.1]]
    assert joined.checksums["position"].tolist() == [3, 1]
    assert (joined.within_depth, joined.tied, joined.lacks_non_relevant) == (7, 3, False)
