"""Other libraries. Each function prepares, untimed, the call that is timed.

A search alone is no evaluation. Its call returns a function, which gives the values untimed.
"""

import os
import sys
from functools import partial

import numpy as np
from scipy import sparse

from .baselines import deepest_cutoff, values_from_top

_TREC_EVAL_NAMES = {
    "mAP": "map",
    "nDCG@10": "ndcg_cut_10",
    "P@10": "P_10",
    "recall@1000": "recall_1000",
    "MRR": "recip_rank",
}
_RANX_NAMES = {
    "mAP": "map",
    "nDCG@10": "ndcg@10",
    "P@10": "precision@10",
    "recall@1000": "recall@1000",
    "MRR": "mrr",
}


def sklearn_ndcg(data):
    from sklearn.metrics import ndcg_score

    grades = data.grades
    return lambda: {("nDCG", "rows"): ndcg_score(grades, data.scores, ignore_ties=True)}


def sklearn_roc(data):
    """Form each pair of one set once, and call `roc_curve`."""
    from sklearn.metrics import auc, roc_curve

    points, labels = data.embeddings[0], data.grades

    def run():
        above_diagonal = ~np.tri(len(points), dtype=bool)
        scores = (points @ points.T)[above_diagonal]
        far, tar, _ = roc_curve((labels[:, None] == labels)[above_diagonal], scores)
        equal_error = np.interp(1, far + tar, far)
        return {("micro_AUC", "pairs"): auc(far, tar), ("EER", "pairs"): equal_error}

    return run


def torchmetrics_map(data):
    import torch
    from torchmetrics.retrieval import RetrievalMAP

    scores, target = torch.from_numpy(data.scores), torch.from_numpy(data.grades)
    queries = torch.arange(len(scores))[:, None].expand(scores.shape).contiguous()
    options = {"empty_target_action": "skip"}
    if data.ignored is not None:
        target = torch.where(torch.from_numpy(data.ignored), -1, target.to(torch.int32))
        options["ignore_index"] = -1

    def run():
        metric = RetrievalMAP(**options)
        metric.update(scores, target, queries)
        return {("mAP", "rows"): metric.compute()}

    return run


def metric_learning(data):
    import faiss  # noqa: F401  (the calculator searches with it)
    import torch
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator

    names = {"precision_at_1": "P@1", "r_precision": "P@R", "mean_average_precision_at_r": "mAP@R"}
    calculator = AccuracyCalculator(tuple(names), k="max_bin_count", device=torch.device("cpu"))

    def run():
        values = calculator.get_accuracy(data.embeddings[0], data.grades)
        return {(name, "rows"): values[key] for key, name in names.items()}

    return run


def faiss_search(data):
    """The flat search alone, with its index built, and no deeper than the cutoff."""
    import faiss

    queries, items, similarity = data.embeddings
    if similarity == "hamming":
        index = faiss.IndexBinaryFlat(8 * items.shape[1])
    else:
        index = faiss.IndexFlatIP(items.shape[1])
    index.add(items)

    def run():
        _, top = index.search(queries, deepest_cutoff(data))
        if data.ignored is not None:
            return None  # it cannot leave those pairs out
        return partial(values_from_top, data, top)

    return run


def sentence_transformers_maxsim(data):
    """The matrix of scores alone."""
    import torch

    # transformers would take this repository's `kernels` folder for the package of that name.
    sys.modules["kernels"] = None
    from sentence_transformers.util import maxsim

    queries, items = ([torch.from_numpy(tokens) for tokens in side] for side in data.embeddings[:2])

    def run():
        scores = maxsim(queries, items)
        return lambda: values_from_top(data, scores.topk(deepest_cutoff(data)).indices.numpy())

    return run


def sparse_dot_topn(data, is_transposed=False):
    """The best items alone: from the matrices that retreval gets, or from ready postings."""
    from sparse_dot_topn import sp_matmul_topn

    queries, items, _ = data.embeddings
    postings = items.T.tocsr() if is_transposed else items.T
    depth, threads = deepest_cutoff(data), os.cpu_count()

    def values(best):
        top = [np.resize(row.indices[np.argsort(-row.data)], depth) for row in best]
        return values_from_top(data, np.array(top))

    def run():
        return partial(values, sp_matmul_topn(queries, postings, top_n=depth, n_threads=threads))

    return run


def irspack(data):
    from irspack import Evaluator

    users, items, _ = data.embeddings
    test = sparse.csr_matrix(data.grades, dtype=float)
    training = sparse.csr_matrix(data.ignored, dtype=float)
    evaluator = Evaluator(test, cutoff=20, masked_interactions=training)

    def run():
        chunks = (users[start : start + 512] @ items.T for start in range(0, len(users), 512))
        values = evaluator.get_score_from_score_chunks(chunks)
        return {("recall@20", "rows"): values["recall"], ("nDCG@20", "rows"): values["ndcg"]}

    return run


def pytrec_eval(files):
    from pytrec_eval import RelevanceEvaluator, parse_qrel, parse_run

    def run():
        with open(files.run) as run_file, open(files.qrels) as qrels_file:
            evaluator = RelevanceEvaluator(parse_qrel(qrels_file), set(_TREC_EVAL_NAMES.values()))
            queries = evaluator.evaluate(parse_run(run_file)).values()
        return {
            (name, "rows"): np.mean([query[measure] for query in queries])
            for name, measure in _TREC_EVAL_NAMES.items()
        }

    return run


def ranx(files):
    from ranx import Qrels, Run, evaluate

    def run():
        qrels = Qrels.from_file(str(files.qrels), kind="trec")
        scores = Run.from_file(str(files.run), kind="trec")
        values = evaluate(qrels, scores, list(_RANX_NAMES.values()))
        return {(name, "rows"): values[measure] for name, measure in _RANX_NAMES.items()}

    return run
