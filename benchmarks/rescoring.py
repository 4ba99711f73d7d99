"""Re-scoring, by retreval and on whole matrices. Each function prepares the call that is timed."""

from functools import partial

import numpy as np

import retreval
from retreval import Relevance, rescore
from tests.rescore import dense

from .data import Data
from .ours import figures_of

TEMPERATURE = 0.05
_METHODS = {
    "dual_softmax": (
        partial(rescore.dual_softmax, temperature=TEMPERATURE),
        partial(dense.dual_softmax, temperature=TEMPERATURE),
    ),
    "csls": (rescore.csls, dense.csls),
    "k_reciprocal": (rescore.k_reciprocal, None),
}


def people(queries, items, identities):
    random = np.random.default_rng(0)
    labels = random.integers(identities, size=queries + items)
    points = random.standard_normal((identities, 256), np.float32)[labels]
    points += 1.9 * random.standard_normal(points.shape, np.float32)
    relevance = Relevance.from_labels(labels[:queries], labels[queries:])
    sides = (points[:queries], points[queries:], "euclidean")
    return Data(None, relevance, None, ["mAP"], embeddings=sides)


def in_blocks(data, method):
    rescored = _METHODS[method][0]
    return lambda: _evaluate(data, rescored(data.source()), data.direction)


def on_whole_matrices(data, method):
    """In the scores' own float32, and then through retreval. One csls serves both directions."""
    formula = _METHODS[method][1]

    def run():
        if method == "csls":
            return _evaluate(data, formula(data.scores), "both")
        rows = _evaluate(data, formula(data.scores), "rows")
        return rows | _evaluate(data, formula(data.scores.T).T, "columns")

    return run


def dense_k_reciprocal(data):
    queries, items, _ = data.embeddings

    def run():
        distances = dense.k_reciprocal(np.concatenate([queries, items]), slice(len(queries)))
        return _evaluate(data, -distances[:, len(queries) :], "rows")

    return run


def _evaluate(data, scores, direction):
    options = {"direction": direction, "ties": "first", "progress": False}
    return figures_of(retreval.evaluate(scores, data.relevance, data.metrics, **options))
