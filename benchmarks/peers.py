"""Other evaluators. Each function prepares, untimed, the call that is timed, or skips."""

import numpy as np
from pytest import importorskip
from scipy import sparse

TREC_MEASURES = {
    "mAP": ("map", "map"),
    "nDCG@10": ("ndcg_cut_10", "ndcg@10"),
    "P@10": ("P_10", "precision@10"),
    "recall@1000": ("recall_1000", "recall@1000"),
    "MRR": ("recip_rank", "mrr"),
}


def sklearn_ndcg(data):
    metrics, grades = importorskip("sklearn.metrics"), data.grades
    return lambda: {("nDCG", "rows"): metrics.ndcg_score(grades, data.scores, ignore_ties=True)}


def torchmetrics_map(data):
    torch, retrieval = importorskip("torch"), importorskip("torchmetrics.retrieval")
    scores, target = torch.from_numpy(data.scores), torch.from_numpy(data.grades)
    queries = torch.arange(len(scores))[:, None].expand(scores.shape).contiguous()
    options = {"empty_target_action": "skip"}
    if data.ignored is not None:
        target = torch.where(torch.from_numpy(data.ignored), -1, target.to(torch.int32))
        options["ignore_index"] = -1

    def run():
        metric = retrieval.RetrievalMAP(**options)
        metric.update(scores, target, queries)
        return {("mAP", "rows"): float(metric.compute())}

    return run


def metric_learning(data):
    importorskip("faiss")
    calculators = importorskip("pytorch_metric_learning.utils.accuracy_calculator")
    names = {"precision_at_1": "P@1", "r_precision": "P@R", "mean_average_precision_at_r": "mAP@R"}
    cpu = importorskip("torch").device("cpu")
    calculator = calculators.AccuracyCalculator(tuple(names), k="max_bin_count", device=cpu)

    def run():
        found = calculator.get_accuracy(data.embeddings[0], data.grades)
        return {(name, "rows"): found[key] for key, name in names.items()}

    return run


def faiss_search(data):
    """The flat search alone, with its index built, and no deeper than the cutoff: no figure."""
    faiss, (queries, items, _) = importorskip("faiss"), data.embeddings
    index = faiss.IndexFlatIP(items.shape[1])
    index.add(items)
    depth = max(int(name.partition("@")[2]) for name in data.metrics)
    return lambda: index.search(queries, depth) and None


def irspack(data):
    peer, (users, items, _) = importorskip("irspack"), data.embeddings
    test, training = (
        sparse.csr_matrix(pairs, dtype=float) for pairs in (data.grades, data.ignored)
    )
    evaluator = peer.Evaluator(test, cutoff=20, masked_interactions=training)

    def run():
        chunks = (users[start : start + 512] @ items.T for start in range(0, len(users), 512))
        found = evaluator.get_score_from_score_chunks(chunks)
        return {("recall@20", "rows"): found["recall"], ("nDCG@20", "rows"): found["ndcg"]}

    return run


def pytrec_eval(files):
    peer = importorskip("pytrec_eval")

    def run():
        with open(files.run) as run, open(files.qrels) as qrels:
            measures = {measure for measure, _ in TREC_MEASURES.values()}
            evaluator = peer.RelevanceEvaluator(peer.parse_qrel(qrels), measures)
            found = evaluator.evaluate(peer.parse_run(run)).values()
        return {
            (name, "rows"): np.mean([query[measure] for query in found])
            for name, (measure, _) in TREC_MEASURES.items()
        }

    return run


def ranx(files):
    peer = importorskip("ranx")

    def run():
        qrels = peer.Qrels.from_file(files.qrels, kind="trec")
        measures = [measure for _, measure in TREC_MEASURES.values()]
        found = peer.evaluate(qrels, peer.Run.from_file(files.run, kind="trec"), measures)
        return {(name, "rows"): found[measure] for name, (_, measure) in TREC_MEASURES.items()}

    return run
