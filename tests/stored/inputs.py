"""The inputs behind the stored fixtures. `python -m tests.stored.inputs FOLDER` writes a set."""

import pickle
import sys
from pathlib import Path

import numpy as np

import retreval
from retreval import Relevance

SCORES = np.array([[0.9, 0.5, 0.1, 0.3], [0.2, 0.8, 0.4, 0.7], [0.6, 0.35, 0.95, 0.15]])
GRADES = np.array([[1, 0, 1, 0], [0, 0.5, 1, 0], [0, 1, 0, 1]])
RUN = {"q1": {"d1": 2.0, "d2": 1.0, "d4": 0.5}, "q2": {"d3": 1.0, "d1": 3.0}}
QRELS = {"q1": {"d1": 0, "d2": 1, "d3": 2}, "q2": {"d3": 1}}
METRICS = [
    *("graded_mAP", "mAP", "mAP(norm=min)@2", "DCG", "nDCG(gain=exp)@3", "P(rel=1)@2", "recall@R"),
    *("hit@1", "MRR", "mean_rank", "median_rank", "mINP"),
]


def result(scores=SCORES):
    return retreval.evaluate(scores, GRADES, METRICS, direction="both", curves=True)


def run_result():
    return retreval.evaluate(RUN, QRELS)


def comparison():
    return retreval.compare({"old": result(), "new": result(SCORES + GRADES)})


def relevances():
    """Each has been used, as one that was kept for later would have been."""
    cameras = ([1, 1, 2], [1, 2, 2, 2])
    found = {
        "dense": Relevance.from_dense(GRADES),
        "labels": Relevance.from_labels(["a", "b", "a"], ["a", "a", "b", "a"], cameras=cameras),
        "label sets": Relevance.from_label_sets([([{1}, {2}, {1, 2}], [{1}, {2}, {1, 2}, {3}])]),
    }
    for relevance in found.values():
        retreval.evaluate(SCORES, relevance, "mAP", direction="both")
    return found | {
        "one set": Relevance.from_labels([1, 2, 1]),
        "qrels": Relevance.from_dict(QRELS),
    }


def others():
    return {
        "run": retreval.Run.from_dict(RUN),
        "top": retreval.top_k(SCORES, 2),
        "embeddings": retreval.Embeddings(SCORES, np.eye(4), "dot", list("abc"), list("wxyz")),
        "loaded": retreval.Loaded(SCORES, np.array(list("abc"), object)),
        "rows": result().rows,
        "table": retreval.table({"ours": result()}),
    }


def with_ties():
    """By name, results under the release's default rules. The last item is the relevant one."""
    grades = [[0, 0, 0, 1]]
    run = {"q1": {"d1": 2.0, "d2": 1.0, "d3": 1.0}, "q2": {"d3": 1.0, "d1": 3.0}}
    vectors = retreval.Embeddings([[1.0]], [[4.0], [2.0], [1.0], [2.0]], "dot")
    return {
        "untied": retreval.evaluate([[4, 4, 1, 2]], grades, "MRR"),
        "tied": retreval.evaluate([[4, 2, 1, 2]], grades, "MRR"),
        "tied_beyond_cutoff": retreval.evaluate([[4, 3, 2, 2]], grades, "hit@2"),
        "tied_across_cutoff": retreval.evaluate([[4, 2, 1, 2]], grades, "hit@2"),
        "vectors_tied_across_cutoff": retreval.evaluate(vectors, grades, "hit@2"),
        "run_untied": retreval.evaluate(RUN, QRELS, "MRR"),
        "run_tied": retreval.evaluate(run, QRELS, "nDCG"),
        "run_tied_under_trec": retreval.evaluate(run, QRELS),
        "run_with_empty_query": retreval.evaluate(RUN, QRELS | {"q2": {"d3": 0}}, "MRR"),
    }


if __name__ == "__main__":
    for make in (result, run_result, comparison, relevances, others):
        Path(sys.argv[1], f"{make.__name__}.pkl").write_bytes(pickle.dumps(make(), 4))
    for name, saved in with_ties().items():
        retreval.save(saved, Path(sys.argv[1], f"{name}.json"))
