"""One of three gloo processes. It prints what it found as JSON."""

import json
import sys
from datetime import timedelta

import numpy as np
import torch
from torch.utils.data import DistributedSampler

import retreval
from retreval import distributed, rescore
from retreval.training import EmbeddingMetrics, ScoreMetrics


def make_data():
    random = np.random.default_rng(0)
    return torch.tensor(random.standard_normal((50, 6))), torch.tensor(random.integers(7, size=50))


def score(evaluate, points, labels):
    relevance = retreval.Relevance.from_labels(labels)
    result = evaluate(
        retreval.Embeddings(points),
        relevance,
        ["mAP", "median_rank"],
        direction="both",
        exclude_self=True,
    )
    return [result["median_rank"], *result.per_query("mAP", "columns").tolist()]


def rescored(evaluate, points, labels):
    vectors = retreval.Embeddings(points[:20], points[20:])
    relevance = retreval.Relevance.from_labels(labels[:20], labels[20:])
    methods = (
        rescore.dual_softmax(vectors, 0.1),
        rescore.csls(vectors),
        rescore.k_reciprocal(vectors),
    )
    return [evaluate(scores, relevance, "mAP", direction="both")["mAP"] for scores in methods]


def all_pairs(evaluate_pairs, points, labels):
    result = evaluate_pairs(retreval.Embeddings(points), retreval.Relevance.from_labels(labels))
    return [*result.values(), result.relevant_pairs, result.other_pairs]


def in_batches(rows, with_positions):
    """mAP from scores, from flat scores and from embeddings, each as compute and result give it."""
    points, labels = make_data()
    scores, hits = points @ points.T, labels[:, None] == labels
    metrics = [
        ScoreMetrics("mAP"),
        ScoreMetrics("mAP"),
        EmbeddingMetrics("mAP", "dot", exclude_self=False),
    ]
    for batch in rows.split(7) if len(rows) else []:
        cells = batch[:, None] * 50 + torch.arange(50)
        places, flat_places = (batch, cells) if with_positions else (None, None)
        metrics[0].update(scores[batch], hits[batch], positions=places)
        metrics[1].update(scores[batch], hits[batch], cells // 50, positions=flat_places)
        metrics[2].update(points[batch], labels=labels[batch], positions=places)
    return [float(found["mAP"]) for own in metrics for found in (own.compute(), own.result())]


def failure(call):
    try:
        call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def work(rank):
    points, labels = make_data()
    mine = torch.tensor(list(DistributedSampler(range(50), shuffle=True)))
    gathered = distributed.gather(points[mine], mine), distributed.gather(labels[mine], mine)
    uneven = [[2, 0, 3], [], [1]][rank]
    halves = torch.tensor(uneven, dtype=torch.bfloat16)
    late_nan = np.eye(6)
    late_nan[5, 5] = np.nan

    def scorer(rows, columns):
        return np.eye(6)[rows, columns] + 1 / (2 - rows.start)

    return {
        "figures": score(distributed.evaluate, *gathered),
        "rescored": rescored(distributed.evaluate, points, labels),
        "pairs": all_pairs(distributed.evaluate_pairs, points, labels),
        "one trial each": distributed.evaluate_pairs([2, 1], [0, 1], "micro_AP")["micro_AP"],
        "padded batches": in_batches(mine, with_positions=True),
        "padded batches without positions": in_batches(mine, with_positions=False),
        "uneven batches": in_batches(
            torch.arange(50).tensor_split([41, 41])[rank], with_positions=False
        ),
        "uneven": distributed.gather(halves, uneven).tolist(),
        "one query": distributed.evaluate([[2, 1]], [[0, 1]], "MRR")["MRR"],
        "nan": failure(lambda: distributed.evaluate(late_nan, np.eye(6), "mAP")),
        "name": failure(lambda: distributed.evaluate([[1]], [[1]], "mAP" if rank else "nope")),
        "shapes": failure(lambda: distributed.evaluate(np.eye(2 + rank), np.eye(2 + rank))),
        "scorer": failure(
            lambda: distributed.evaluate(retreval.BlockScores(scorer, (6, 6)), np.eye(6), "mAP")
        ),
        "indices": failure(lambda: distributed.gather(torch.ones(1), [0] * (1 + rank))),
    }


if __name__ == "__main__":
    rank, store = int(sys.argv[1]), sys.argv[2]
    torch.distributed.init_process_group("gloo", store, timedelta(seconds=120), 3, rank)
    print(json.dumps(work(rank)))
    torch.distributed.destroy_process_group()
