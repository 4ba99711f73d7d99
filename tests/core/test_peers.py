"""Other evaluators agree wherever their definition is ours."""

import numpy as np
import pytest
import pytrec_eval
import torch
from pytorch_metric_learning.distances import LpDistance
from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
from pytorch_metric_learning.utils.inference import CustomKNN
from sklearn import metrics

import retreval
from retreval import Embeddings, Relevance


def test_scikit_learn(engine):
    random = np.random.default_rng(0)
    scores, grades = (
        random.standard_normal((30, 200)),
        random.choice([0, 0, 0, 0.5, 1, 3], (30, 200)),
    )

    result = engine.evaluate(scores, grades, ["mAP", "nDCG", "nDCG@10", "DCG@5"])

    assert dict(result) == pytest.approx(
        {
            "mAP": metrics.average_precision_score(grades > 0, scores, average="samples"),
            "nDCG": metrics.ndcg_score(grades, scores),
            "nDCG@10": metrics.ndcg_score(grades, scores, k=10),
            "DCG@5": metrics.dcg_score(grades, scores, k=5),
        },
        abs=1e-12,
    )


def test_scikit_learn_on_averaged_ties(engine):
    scores, grades = np.random.default_rng(0).integers(4, size=(2, 30, 200))

    result = engine.evaluate(scores, grades, "nDCG@70", ties="average")

    assert result["nDCG@70"] == pytest.approx(metrics.ndcg_score(grades, scores, k=70), abs=1e-12)


@pytest.mark.parametrize("distinct_scores", [5, 40, 10_000])
def test_pytrec_eval(engine, distinct_scores):
    random = np.random.default_rng(0)

    def listed(most, values):
        documents = random.permutation(120)[: random.integers(1, most)]
        return {f"d{document}": values() for document in documents}

    run = {f"q{q}": listed(90, lambda: float(random.integers(distinct_scores))) for q in range(40)}
    qrels = {f"q{q}": listed(25, lambda: int(random.integers(4))) for q in range(5, 50)}
    names = {"map": "mAP", "map_cut_10": "mAP@10", "ndcg": "nDCG", "ndcg_cut_10": "nDCG@10"}
    names |= {"P_100": "P@100", "Rprec": "P@R", "recall_20": "recall@20", "recip_rank": "MRR"}
    names |= {"success_5": "hit@5"}
    theirs = pytrec_eval.RelevanceEvaluator(qrels, set(names)).evaluate(run)

    result = engine.evaluate(
        run, qrels, names.values(), protocol="trec", missing="skip", ties="last"
    )

    for measure, name in names.items():
        expected = [theirs.get(query, {}).get(measure, np.nan) for query in result.row_ids]
        np.testing.assert_allclose(result.per_query(name), expected, atol=1e-12, err_msg=name)


TREC_NAMES = [
    *("map", "map_cut_5", "ndcg", "ndcg_cut_5", "P_5", "recall_10", "Rprec", "recip_rank"),
    *("success_1", "success_5", "bpref", "infAP"),
]


@pytest.mark.parametrize(
    "names", [None, TREC_NAMES, *([name] for name in TREC_NAMES)], ids=lambda names: str(names)[:16]
)
def test_a_run_against_qrels_has_pytrec_evals_values_whichever_metrics_are_named(names):
    random = np.random.default_rng(0)

    def listed(most, low, high):
        documents = random.permutation(40)[: random.integers(1, most)]
        return {f"d{document}": int(random.integers(low, high)) for document in documents}

    run = {f"q{query}": listed(30, 0, 4) for query in range(30)}  # ties nearly everywhere
    qrels = {f"q{query}": listed(15, -1, 1 if query % 5 == 0 else 4) for query in range(3, 34)}
    qrels["q5"] = dict.fromkeys(run["q5"], 0)
    measures = names or ["map", "ndcg_cut_10", "P_10", "recall_1000", "recip_rank"]
    theirs = pytrec_eval.RelevanceEvaluator(qrels, set(measures)).evaluate(run)

    result = retreval.evaluate(run, qrels, names)

    assert "q5" in theirs
    for measure in measures:
        ours = dict(zip(result.row_ids, result.per_query(measure), strict=True))
        expected = {query: values[measure] for query, values in theirs.items()}
        assert {query: ours[query] for query in theirs} == pytest.approx(expected), measure


def test_pytorch_metric_learning(engine):
    random = np.random.default_rng(0)
    labels = random.integers(40, size=150)
    points = random.standard_normal((40, 8))[labels] + 0.7 * random.standard_normal((150, 8))
    names = {"precision_at_1": "P@1", "r_precision": "P@R", "mean_average_precision_at_r": "mAP@R"}
    names |= {"mean_average_precision": "mAP"}
    search = CustomKNN(LpDistance(normalize_embeddings=False))
    peer = AccuracyCalculator(include=tuple(names), knn_func=search, device=torch.device("cpu"))

    result = engine.evaluate(
        Embeddings(points, similarity="euclidean"),
        Relevance.from_labels(labels),
        names.values(),
        protocol="metric-learning",
    )

    theirs = peer.get_accuracy(points, labels)
    assert dict(result) == pytest.approx({names[key]: theirs[key] for key in names}, abs=1e-6)
