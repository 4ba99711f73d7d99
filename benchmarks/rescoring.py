"""Re-scoring, by retreval and on whole matrices. Each function prepares the call that is timed."""

from functools import partial

import numpy as np

import retreval
from retreval import rescore
from tests.rescore import dense

from .ours import result_values

_OPTIONS = {"dual_softmax": {"temperature": 0.05}, "csls": {}, "k_reciprocal": {}}


def in_blocks(data, method):
    rescored = partial(getattr(rescore, method), **_OPTIONS[method])
    return lambda: _evaluate(data, rescored(data.source()), data.direction)


def on_whole_matrices(data, method):
    """In the scores' own float32, and then through retreval. One csls serves both directions."""
    formula = partial(getattr(dense, method), **_OPTIONS[method])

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
    result = retreval.evaluate(
        scores, data.relevance, data.metrics, direction=direction, progress=False
    )
    return result_values(result)
