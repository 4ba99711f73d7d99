"""What the metrics need of a list that does not depend on the scores."""

from __future__ import annotations

import numpy as np

from ..backends import Array
from ..backends.budget import cut
from ..backends.lists import Lists, Summary, bounds_of

_ENTRIES_AT_ONCE = 1_000_000


def summarise(lists: Lists) -> Summary:
    backend = lists.backend
    if lists.grades is None:
        counts = np.diff(lists.bounds)
        filled = backend.asarray(counts[counts > 0])
        levels = Lists(backend, bounds_of(counts > 0), filled, backend.full(filled.shape[0], 1.0))
    else:
        offsets, counts, grades = backend.distinct_in_segments(lists.grades, lists.offsets)
        levels = Lists(backend, backend.to_numpy(offsets), counts, grades)
    return Summary(levels, checksums(lists))


def with_summary(lists: Lists) -> Lists:
    """Summarise lists that will be kept, a few at a time."""
    parts = [summarise(lists.part(*span)) for span in cut(lists.bounds, _ENTRIES_AT_ONCE)]
    lists.summary = Summary(
        Lists.join([part.levels for part in parts]),
        lists.backend.xp.concat([part.checksums for part in parts]),
    )
    return lists


def checksums(lists: Lists) -> Array:
    """Per query, a sum that changes with any item or grade."""
    return lists.backend.root_sums(lists.items, lists.grades, lists.offsets)
