"""Ignored items take no rank, whether they are ranked beside the relevant ones or only counted."""

import numpy as np
import pytest
from scipy import sparse

from retreval import Relevance
from retreval.evaluation import job
from retreval.ranking import probes
from tests import reference
from tests.engines import ENGINES, TORCH_AS_GPU

pytestmark = pytest.mark.parametrize("engine", [*ENGINES, TORCH_AS_GPU], ids=str)


@pytest.fixture
def counted_blocks(monkeypatch):
    calls, rank_without = [], job.rank_without
    monkeypatch.setattr(job, "rank_without", lambda *given: calls.append(1) or rank_without(*given))
    return calls


def test_ignored_items_that_beat_or_tie_the_relevant_one_leave_its_rank(engine, counted_blocks):
    scores = np.array([[9.0, 8, 5, 5, 5, 5, 1]])
    ignore = [[True, False, True, False, False, True, True]]

    def rank(ties):
        result = engine.evaluate(
            scores, [[0, 0, 0, 1, 0, 0, 0]], "mean_rank", ignore=ignore, ties=ties
        )
        return result["mean_rank"]

    assert [rank("first"), rank("last"), rank("average")] == [2, 3, 2.5]
    assert counted_blocks


@pytest.mark.parametrize("seed", range(12))
def test_many_ignored_items_beside_few_relevant_ones(engine, counted_blocks, monkeypatch, seed):
    random = np.random.default_rng(seed)
    shape = (25, 200)
    scores = random.integers(random.choice([4, 250]), size=shape)
    scores = scores.astype(random.choice(["float32", "uint8", "int64"]))
    grades = np.zeros(shape)
    for _ in range(3):
        grades[np.arange(25), random.integers(200, size=25)] = random.choice([0, 1, 2], 25)
    ignore = random.random(shape) < random.random((25, 1)) / 2
    names = [["mAP", "MRR"], ["nDCG@10"], ["MRR", "hit@3"]][seed % 3]
    ties, sign = ["first", "last", "best", "worst"][seed % 4], random.choice([1, -1])
    direction, turn = [("rows", np.asarray), ("columns", lambda matrix: matrix.T.copy())][seed // 6]
    is_prepared = seed % 2
    monkeypatch.setattr(probes, "_MOST_ENTRIES_AT_ONCE", 300)

    result = engine.evaluate(
        turn(scores),
        Relevance.from_dense(turn(grades)) if is_prepared else turn(grades),
        names,
        ignore=sparse.csr_array(turn(ignore)) if is_prepared else turn(ignore),
        ties=ties,
        direction=direction,
        lower_is_better=bool(sign < 0),
    )

    expected = reference.per_query(names, sign * scores.astype(float), grades, ties, ignore)
    for name, values in expected.items():
        np.testing.assert_allclose(result.per_query(name, direction), values, 1e-12)
    assert counted_blocks


@pytest.mark.parametrize("share", [0.005, 0.3])  # few are ranked, and many only counted
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_filter_spares_the_relevant_items(engine, share, is_sparse):
    random = np.random.default_rng(0)
    scores = random.integers(20, size=(40, 60)).astype("float32")
    is_answer = np.arange(60) == random.integers(60, size=(40, 1))
    others = (random.random(scores.shape) < share) & ~is_answer
    known = others | (is_answer & (random.random((40, 1)) < 0.7))

    result = engine.evaluate(
        scores,
        Relevance.from_dense(is_answer),
        "MRR",
        protocol="link-prediction",
        ignore=sparse.csr_array(known) if is_sparse else known,
    )

    answers = scores[is_answer][:, None]
    above, through = (((beats) & ~others).sum(1) for beats in (scores > answers, scores >= answers))
    np.testing.assert_allclose(result.per_query("MRR"), 2 / (above + 1 + through), 1e-12)
