"""The re-scorings on whole matrices, step by step as docs/rescoring.md states them."""

import numpy as np


def dual_softmax(scores, temperature):
    weights = np.exp((scores - scores.max(axis=0)) / temperature)
    return scores * (weights / weights.sum(axis=0))


def csls(scores, k=10):
    def means(rows):
        return np.partition(rows, -k, axis=1)[:, -k:].mean(axis=1)

    return 2 * scores - means(scores)[:, None] - means(scores.T)


def k_reciprocal(pool, queries, k1=20, k2=6, weight=0.3):
    """The distances from the vectors that `queries` picks to all of the pool."""
    squares = (pool**2).sum(axis=1)
    distances = np.maximum(squares[:, None] + squares - 2 * pool @ pool.T, 0)
    np.fill_diagonal(distances, 0)
    distances /= distances.max(axis=1, keepdims=True)
    nearest = np.argsort(distances, axis=1)

    def mutual(vector, k):
        own = nearest[vector, : k + 1]
        return own[(nearest[own, : k + 1] == vector).any(axis=1)]

    weights = np.zeros_like(distances)
    for vector in range(len(pool)):
        own = mutual(vector, k1)
        smaller = (mutual(member, round(k1 / 2)) for member in own)
        joining = [each for each in smaller if 3 * np.intersect1d(each, own).size > 2 * each.size]
        members = np.unique(np.concatenate([own, *joining]))
        closeness = np.exp(-distances[vector, members])
        weights[vector, members] = closeness / closeness.sum()
    weights = np.array([weights[own[:k2]].mean(axis=0) for own in nearest])

    holders = [np.flatnonzero(column) for column in weights.T]
    shared = np.zeros_like(distances[queries])
    for sums, own in zip(shared, weights[queries], strict=True):
        for member in np.flatnonzero(own):
            sums[holders[member]] += np.minimum(own[member], weights[holders[member], member])
    return (1 - weight) * (1 - shared / (2 - shared)) + weight * distances[queries]
