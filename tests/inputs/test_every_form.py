"""The same judged scores give pytrec_eval's values, however they are held or saved."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import pytrec_eval
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io as matlab
from scipy import sparse

import retreval
from retreval import Embeddings, Relevance, Run, load

NAMES = {"mAP": "map", "nDCG@3": "ndcg_cut_3", "P@2": "P_2", "MRR": "recip_rank"}


class Case:
    def __init__(self, seed, is_tied):
        self.random = random = np.random.default_rng(seed)
        shape = (random.integers(2, 6), random.integers(5, 13))
        drawn = random.integers(3, size=shape) if is_tied else random.standard_normal(shape)
        grades = random.integers(3, size=shape) * (random.random(shape) < 0.5)
        grades[:, 0] = np.maximum(grades[:, 0], 1)
        self.queries = [f"q{at}" for at in random.permutation(shape[0])]
        self.items = [f"d{at}" for at in random.permutation(shape[1])]
        self.scores = pd.DataFrame(drawn.astype(np.float32) + 0.5, self.queries, self.items)
        self.grades = pd.DataFrame(grades, self.queries, self.items)
        self.run = self.scores.astype(float).to_dict("index")
        self.qrels = {
            query: {item: grade for item, grade in own.items() if grade}
            for query, own in self.grades.to_dict("index").items()
        }

    def shuffled(self, frame):
        return frame.sample(frac=1, random_state=self.random).sample(
            frac=1, axis=1, random_state=self.random
        )

    def long(self, nested, *names):
        rows = [(query, *pair) for query, own in nested.items() for pair in own.items()]
        return pd.DataFrame(rows, columns=names).sample(frac=1, random_state=self.random)

    def score_forms(self, folder, is_tied):
        frame, table = self.shuffled(self.scores), self.long(self.run, "qid", "docno", "score")
        ids = {"query_ids": frame.index, "item_ids": frame.columns}
        top = torch.tensor(frame.to_numpy()).topk(len(self.items))
        yield from (frame, self.run, table, pl.from_pandas(table))
        yield Embeddings(np.eye(len(frame), dtype=np.float32), frame.to_numpy().T, "dot", **ids)
        yield Embeddings(
            pd.DataFrame(np.eye(len(frame)), frame.index),
            frame.T.set_axis(range(len(frame)), axis=1),
            "dot",
        )
        yield Run.from_topk(top.indices, top.values, **ids)
        yield Run.from_table(table.set_axis(list("abc"), axis=1), "a", "b", "c")
        yield retreval.top_k(frame, len(self.items))
        frame.astype(float).to_csv(folder / "matrix.csv")
        frame.to_parquet(folder / "matrix.parquet")
        table.to_csv(folder / "run.csv", index=False)
        table.to_parquet(folder / "run.parquet")
        retreval.save(Run.from_dict(self.run), folder / "run.txt")
        retreval.save(Run.from_dict(self.run), folder / "run.json")
        names = ["matrix.csv", "matrix.parquet", "run.csv", "run.parquet", "run.txt", "run.json"]
        yield from (load(folder / name) for name in names)
        if not is_tied:
            ranked = table.assign(rank=table.groupby("qid").score.rank(ascending=False).astype(int))
            ranked = ranked.drop(columns="score").sort_values(["qid", "rank"])
            ranked.to_csv(folder / "marco.tsv", sep="\t", header=False, index=False)
            yield from (ranked, load(folder / "marco.tsv", "run"))
            yield ranked.groupby("qid").docno.agg(list).to_dict()

    def relevance_forms(self, folder):
        table = self.long(self.qrels, "query-id", "corpus-id", "score")
        yield from (self.shuffled(self.grades), self.qrels, table, pl.from_pandas(table))
        table.to_csv(folder / "beir.tsv", sep="\t", index=False)
        table.to_csv(folder / "bare.tsv", sep="\t", index=False, header=False)
        table.set_axis(["user_id", "item_id", "label"], axis=1).to_parquet(folder / "qrels.parquet")
        table.insert(1, "iteration", 0)
        table.to_csv(folder / "qrels.txt", sep=" ", index=False, header=False)
        (folder / "qrels.json").write_text(json.dumps(self.qrels))
        yield from (
            load(folder / name) for name in ("beir.tsv", "qrels.parquet", "qrels.txt", "qrels.json")
        )
        yield load(folder / "bare.tsv", "qrels")

    def check(self, result):
        measures = {"map", "ndcg_cut.3", "P.2", "recip_rank"}
        expected = pytrec_eval.RelevanceEvaluator(self.qrels, measures).evaluate(self.run)
        ids = self.queries if result.row_ids is None else result.row_ids
        for name, theirs in NAMES.items():
            np.testing.assert_allclose(
                result.per_query(name), [expected[query][theirs] for query in ids]
            )


@pytest.mark.slow
@settings(max_examples=5)
@given(st.integers(0, 10**6), st.booleans())
def test_any_scores_pair_with_any_relevance(tmp_path_factory, seed, is_tied):
    case, folder = Case(seed, is_tied), tmp_path_factory.mktemp("forms")
    relevances, results = list(case.relevance_forms(folder)), []

    for scores in case.score_forms(folder, is_tied):
        for relevance in relevances:
            results.append(
                retreval.evaluate(scores, relevance, list(NAMES), protocol="trec", ties="last")
            )
            case.check(results[-1])

    for result in results[1::5]:
        report = retreval.compare({"first": results[0], "other": result})
        assert report.difference("mAP", "other", "first").ties == len(case.queries)


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_forms_without_ids_give_the_same_values(tmp_path_factory, seed):
    case, path = Case(seed, is_tied=False), tmp_path_factory.mktemp("forms") / "both.mat"
    scores, grades = case.scores.to_numpy(), case.grades.to_numpy()
    matlab.savemat(path, {"scores": scores, "grades": sparse.csc_matrix(grades)})
    order = case.random.permutation(scores.size)
    flat = (scores.ravel()[order], grades.ravel()[order])
    indexes = np.repeat(case.queries, len(case.items))[order]

    for pair in [
        (scores, grades),
        (torch.tensor(scores), sparse.dok_matrix(grades)),
        (
            scores.tolist(),
            Relevance.from_pairs(*grades.nonzero(), grades[grades > 0], grades.shape),
        ),
        (load(f"{path}:scores"), load(f"{path}:grades")),
    ]:
        case.check(retreval.evaluate(*pair, list(NAMES)))
    case.check(retreval.evaluate(*flat, list(NAMES), indexes=indexes))


@pytest.mark.parametrize("memory", [None, 3000])
@pytest.mark.parametrize("is_tied", [False, True])
def test_embeddings_against_qrels_that_know_other_documents_and_queries(engine, is_tied, memory):
    case = Case(3, is_tied)
    case.qrels[case.queries[0]]["never retrieved"] = 2
    vectors = (np.eye(len(case.queries), dtype=np.float32), case.scores.to_numpy().T)
    scores = Embeddings(*map(engine.put, vectors), "dot", case.queries, case.items)
    options = {"protocol": "trec", "ties": "last", "memory": memory}

    case.check(engine.evaluate(scores, case.qrels, list(NAMES), **options))
    more = engine.evaluate(scores, {"absent": {"d0": 1}} | case.qrels, "mAP", **options)
    assert (more.per_query("mAP")[0], more.to_dict()["missing_from_run"]) == (0, 1)
