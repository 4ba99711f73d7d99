"""Work on a GPU, each beside the few lines of torch that a user would write for the same values.

Both start with their inputs on the card and end with Python floats, so neither needs any other
synchronisation. What depends only on the relevance is prepared beforehand, on both sides.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import retreval
from retreval import Embeddings, Relevance
from retreval.cli.demo_data import EPIC_SHAPE

from . import data


class Work(NamedTuple):
    ours: Callable  # takes `kernel`; returns a list of values
    by_hand: Callable  # returns the same list


def _upload(array):
    import torch

    return torch.as_tensor(array, device="cuda")


def _evaluate(scores, relevance, metrics, **options):
    result = retreval.evaluate(scores, relevance, metrics, progress=False, **options)
    sides = [result.rows, result.columns] if result.columns else [result.rows]
    return [side[metric] for side in sides for metric in metrics]


def _means(*per_query):
    import torch

    return torch.stack([values.nanmean() for values in per_query]).tolist()


def _ranks(count):
    import torch

    return torch.arange(1.0, count + 1, device="cuda")


def _discounts(count):
    return 1 / (_ranks(count) + 1).log2()


def _epic_inputs(scale):
    epic = data.epic(shape=tuple(round(side * scale) for side in EPIC_SHAPE))
    return _upload(epic.scores), _upload(epic.grades.astype(np.float32)), epic.relevance


def epic(scale=1.0, is_prepared=True):
    """Both of EPIC-KITCHENS-100's metrics in both directions."""
    scores, grades, relevance = _epic_inputs(scale)

    def prepare(grades):
        best_dcg = grades.sort(descending=True).values @ _discounts(grades.shape[1])
        return (grades > 0).sum(1, keepdim=True), (grades == 1).sum(1), best_dcg

    def direction(scores, grades, prepared):
        relevant, perfect, best_dcg = prepared or prepare(grades)
        ranks, discounts = _ranks(grades.shape[1]), _discounts(grades.shape[1])
        ranked = grades.gather(1, scores.argsort(descending=True, stable=True))
        precision_sums = (ranked.cumsum(1) * (ranked == 1)) @ (1 / ranks)
        return precision_sums / perfect, (ranked * (ranks <= relevant)) @ discounts / best_dcg

    rows, columns = (prepare(grades), prepare(grades.T)) if is_prepared else (None, None)

    def by_hand():
        return _means(*direction(scores, grades, rows), *direction(scores.T, grades.T, columns))

    judged = relevance if is_prepared else grades
    ours = partial(_evaluate, scores, judged, ["graded_mAP", "nDCG@R"], direction="both")
    return Work(ours, by_hand)


def top_ten(scale=1.0):
    """nDCG@10 of the same rows."""
    scores, grades, relevance = _epic_inputs(scale)
    discounts = _discounts(10)
    best_dcg = grades.topk(10).values @ discounts

    def by_hand():
        return _means(grades.gather(1, scores.topk(10).indices) @ discounts / best_dcg)

    return Work(partial(_evaluate, scores, relevance, ["nDCG@10"]), by_hand)


class _Retriever:
    """1,000 queries with five relevant items each, among 50,000, by cosine and within 200 MB."""

    def __init__(self, scale):
        random = np.random.default_rng(0)
        shape = round(1000 * scale), round(50_000 * scale)
        items = random.standard_normal((shape[1], 384), np.float32)
        positives = random.permutation(shape[1])[: 5 * shape[0]].reshape(-1, 5)
        noise = random.standard_normal((shape[0], 384), np.float32)
        self.queries = _upload(items[positives].sum(axis=1) + 5 * noise)
        self.items, self.positives = _upload(items), _upload(positives)
        rows = np.repeat(np.arange(shape[0]), 5)
        self.relevance = Relevance.from_pairs(rows, positives.ravel(), shape=shape)
        self.memory = round(200e6 * scale)

    def evaluate(self, metric, **options):
        scores = Embeddings(self.queries, self.items)
        return _evaluate(scores, self.relevance, [metric], memory=self.memory, **options)

    def tiles(self, unit_queries):
        """Yield each tile's first item and scores. Two tiles and their items fit the memory."""
        width = self.memory // (4 * (2 * len(self.queries) + self.items.shape[1]))
        for first in range(0, len(self.items), width):
            yield first, unit_queries @ _unit(self.items[first : first + width]).T

    def best_ten(self):
        import torch

        tiles = [(first, scores.topk(10)) for first, scores in self.tiles(_unit(self.queries))]
        best = torch.hstack([tile.values for _, tile in tiles]).topk(10)
        items = torch.hstack([first + tile.indices for first, tile in tiles])
        return items.gather(1, best.indices), best.values


def _unit(vectors):
    import torch

    return torch.nn.functional.normalize(vectors, dim=-1)


def retriever(scale=1.0):
    """nDCG@10 from embeddings."""
    inputs, discounts = _Retriever(scale), _discounts(10)
    best_dcg = discounts[:5].sum()

    def by_hand():
        items, _ = inputs.best_ten()
        is_hit = (items.unsqueeze(2) == inputs.positives.unsqueeze(1)).any(2)
        return _means(is_hit.float() @ discounts / best_dcg)

    return Work(partial(inputs.evaluate, "nDCG@10"), by_hand)


def retriever_mrr(scale=1.0):
    """MRR from the same embeddings, which no fixed depth gives."""
    inputs = _Retriever(scale)

    def by_hand():
        queries = _unit(inputs.queries)
        positive_scores = _unit(inputs.items[inputs.positives]) @ queries.unsqueeze(2)
        # With a margin, since the tile's product may round an item above its own score.
        best = positive_scores.amax(1) + 1e-6
        ahead = sum(scores.gt_(best).sum(1) for _, scores in inputs.tiles(queries))
        return _means(1 / (ahead + 1))

    return Work(partial(inputs.evaluate, "MRR"), by_hand)


def search(scale=1.0):
    """`top_k` of the same embeddings. The value is the mean of the ten best scores."""
    inputs = _Retriever(scale)

    def ours(**options):
        scores = Embeddings(inputs.queries, inputs.items)
        run = retreval.top_k(scores, 10, memory=inputs.memory, progress=False, **options)
        return [float(run.scores.mean())]

    def by_hand():
        _, scores = (part.cpu().numpy() for part in inputs.best_ten())
        return [float(scores.mean())]

    return Work(ours, by_hand)


def one_set(scale=1.0):
    """6,000 embeddings against themselves, under the metric-learning protocol."""
    learned = data.metric_learning(round(6000 * scale))
    classes = learned.grades
    points, labels = _upload(learned.embeddings[0]), _upload(classes)
    others = np.bincount(classes)[classes] - 1
    relevant, ranks = _upload(others), _ranks(int(others.max()))

    def ours(**options):
        metrics = ["P@1", "P@R", "mAP@R"]
        scores = Embeddings(points)
        return _evaluate(scores, learned.relevance, metrics, protocol="metric-learning", **options)

    def by_hand():
        unit = _unit(points)
        nearest = (unit @ unit.T).fill_diagonal_(-np.inf).topk(len(ranks)).indices
        is_hit = (labels[nearest] == labels.unsqueeze(1)) & (ranks <= relevant.unsqueeze(1))
        hits = is_hit.float()
        precision_sums = (hits.cumsum(1) * hits) @ (1 / ranks)
        return _means(hits[:, 0], hits.sum(1) / relevant, precision_sums / relevant)

    return Work(ours, by_hand)


# By name: a function from a scale, which shrinks each side, to the `Work`.
WORK = {
    "EPIC": epic,
    "EPIC, dense grades": partial(epic, is_prepared=False),
    "top ten": top_ten,
    "retriever": retriever,
    "retriever, MRR": retriever_mrr,
    "one set": one_set,
    "top_k": search,
}
