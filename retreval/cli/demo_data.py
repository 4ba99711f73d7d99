"""Generated data with the shape and the density of EPIC-KITCHENS-100's retrieval test set."""

from __future__ import annotations

import numpy as np

EPIC_SHAPE = (9668, 3842)

Labels = list[frozenset[int]]

# Chosen so that about 11% of the pairs are relevant, 0.17% have grade 1, and the clips have about
# 2,000 distinct label sets.
_VERBS, _NOUNS = 80, 215
_NO_NOUN = _NOUNS
_SHARE_WITH_TWO_NOUNS = 0.18
_ROWS_AT_ONCE = 256


def generate(
    shape: tuple[int, int] = EPIC_SHAPE, seed: int = 0
) -> tuple[np.ndarray, list[tuple[Labels, Labels]]]:
    """The float32 scores of a middling model, and label sets for `Relevance.from_label_sets`.

    A score is half of the pair's grade plus noise. Every row and column has a grade of 1.
    """
    rng = np.random.default_rng(seed)
    actions = _draw_actions(rng, min(shape))
    rows, columns = (_cover(rng, actions, count) for count in shape)
    scores = np.empty(shape, np.float32)
    has_noun = np.zeros((_NOUNS + 1, shape[1]), np.float32)
    has_noun[columns[:, 1:].T, np.arange(shape[1])] = 1
    has_noun[_NO_NOUN] = 0
    noun_counts = has_noun.sum(axis=0)
    for start in range(0, shape[0], _ROWS_AT_ONCE):
        verbs, first, second = rows[start : start + _ROWS_AT_ONCE].T
        shared = has_noun[first] + has_noun[second]
        either = noun_counts + 1 + (second != _NO_NOUN)[:, None] - shared
        grades = ((verbs[:, None] == columns[:, 0]) + shared / either) / 2
        noise = rng.standard_normal(grades.shape, np.float32)
        scores[start : start + _ROWS_AT_ONCE] = 0.5 * grades + 0.15 * noise
    verb_sets = (_sets(rows[:, :1]), _sets(columns[:, :1]))
    return scores, [verb_sets, (_sets(rows[:, 1:]), _sets(columns[:, 1:]))]


def _draw_actions(rng: np.random.Generator, count: int) -> np.ndarray:
    """Draw actions; shape (count, 3): a verb, a noun, and a second noun or `_NO_NOUN`."""

    def skewed(classes: int, head: float, power: float) -> np.ndarray:
        weights = (np.arange(classes, dtype=float) + head) ** -power
        return rng.choice(classes, count, p=weights / weights.sum())

    verbs, first, second = skewed(_VERBS, 10.5, 3), skewed(_NOUNS, 15, 2), skewed(_NOUNS, 15, 2)
    second[(second == first) | (rng.random(count) > _SHARE_WITH_TWO_NOUNS)] = _NO_NOUN
    return np.stack([verbs, first, second], axis=1)


def _cover(rng: np.random.Generator, actions: np.ndarray, count: int) -> np.ndarray:
    """`count` actions in random order, with each one at least once."""
    repeats = rng.choice(actions, count - len(actions))
    return rng.permutation(np.concatenate([actions, repeats]))


def _sets(labels: np.ndarray) -> Labels:
    """Each row as the set of its labels."""
    return [frozenset(row) - {_NO_NOUN} for row in labels.tolist()]
