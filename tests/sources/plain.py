"""Each kind of source, beside the matrix that its definition gives."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import retreval
from retreval import BlockScores, Embeddings

QUERIES, ITEMS = 14, 90
METRICS = ["mAP", "nDCG@5", "MRR", "recall@3"]


def maxsim(queries, items):
    wide = [np.asarray(item, float) for item in items]
    return np.array([[(q @ item.T).max(axis=1).sum() for item in wide] for q in queries])


def padded(sets, on_the_left=False):
    array = np.zeros((len(sets), max(map(len, sets)) + 1, sets[0].shape[1]), sets[0].dtype)
    for row, tokens in zip(array, sets, strict=True):
        row[slice(-len(tokens), None) if on_the_left else slice(len(tokens))] = tokens
    return array


def token_sets(random, count, sizes, dimensions=6):
    shapes = [(size, dimensions) for size in random.integers(*sizes, count)]
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def sparse_rows(random, count, terms=40, share=0.08):
    """Eighths, whose products and sums are exact, so that all equal scores tie."""
    weights = random.integers(-4, 17, (count, terms)) / 8
    return sparse.csr_array((weights * (random.random((count, terms)) < share)).astype(np.float32))


def best_of(scores, owners, better=np.max):
    return np.stack([better(scores[:, owners == at], axis=1) for at in np.unique(owners)], axis=1)


class Source(NamedTuple):
    make: Any  # takes `query_ids` and `item_ids`, and `repeats` for chunks
    columns: np.ndarray  # the plain scores of all items, or of all chunks
    owners: np.ndarray | None = None  # each chunk's document

    @property
    def matrix(self):
        return self.columns if self.owners is None else best_of(self.columns, self.owners)

    def scores(self, query_ids=None, item_ids=None):
        if self.owners is None:
            return self.make(query_ids=query_ids, item_ids=item_ids)
        chunk_ids = self.owners if item_ids is None else np.array(item_ids)[self.owners]
        return self.make(query_ids=query_ids, item_ids=chunk_ids, repeats="best")


def source(name):
    """Such as "maxsim", or "maxsim chunks". The last item, or chunk, is a copy of the first."""
    random, kind = np.random.default_rng(len(name)), name.removesuffix(" chunks")
    owners, length = None, ITEMS
    if kind != name:  # one long document, and the others of one chunk or a few, all shuffled
        extra = [np.full(70, 5), random.integers(ITEMS, size=150)]
        owners = random.permutation(np.concatenate([np.arange(ITEMS), *extra]))
        length = owners.size
    copied = [*range(length - 1), 0]

    def embeddings(*arguments, **options):
        return lambda **ids: Embeddings(*arguments, **options, **ids)

    if kind == "maxsim":
        queries, items = token_sets(random, QUERIES, (1, 6)), token_sets(random, length, (1, 9))
        items = [items[at] for at in copied]
        return Source(embeddings(queries, items, "maxsim"), maxsim(queries, items), owners)
    if kind == "sparse":
        queries, items = sparse_rows(random, QUERIES), sparse_rows(random, length)[copied]
        return Source(embeddings(queries, items, "dot"), (queries @ items.T).toarray(), owners)
    queries = random.standard_normal((QUERIES, 16), np.float32)
    items = random.standard_normal((length, 16), np.float32)[copied]
    if kind == "packed":
        codes = [np.packbits(side > 0, axis=1) for side in (queries, items)]
        distances = ((queries > 0)[:, None] != (items > 0)).sum(axis=2)
        return Source(embeddings(*codes, "hamming", packed=True), -distances, owners)
    wide = queries.astype(float)[:, None], items.astype(float)
    if kind == "euclidean":
        distances = ((wide[0] - wide[1]) ** 2).sum(axis=2)
        return Source(embeddings(queries, items, "euclidean"), -distances, owners)
    matrix = (wide[0] * wide[1]).sum(axis=2)
    if kind == "dot":
        return Source(embeddings(queries, items, "dot"), matrix, owners)
    assert kind == "function"

    def blocks(**ids):
        return BlockScores(lambda rows, columns: matrix[rows, columns], matrix.shape, **ids)

    return Source(blocks, matrix, owners)


def whole_matrix(scores, **options):
    """All scores of a source, as `top_k` shows them."""
    axis = options.get("direction") == "columns"
    run = retreval.top_k(scores, scores.shape[not axis], **options)
    matrix = np.take_along_axis(run.scores, np.argsort(run.indices, axis=1), axis=1)
    return matrix.T if axis else matrix


def values(result):
    return result.flat() if len(result.rows) and len(result.columns) else dict(result)
