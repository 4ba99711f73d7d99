"""The ways to call retreval. Each function prepares, untimed, the call that is timed.

A call returns its values by (metric, direction). Where they are meant to differ from the
workload's other values, a `variant` is added to that key.
"""

from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

import numpy as np

import retreval
from retreval import compat
from retreval.backends import choose_backend
from retreval.backends.devices import gpu_count

from .worker import Unavailable


def result_values(result, variant=None):
    values = {}
    for direction in ("rows", "columns"):
        for metric, value in getattr(result, direction).items():
            key = (metric, direction, variant) if variant else (metric, direction)
            values[key] = value
    return values


def evaluate(data, dense=False, metrics=None, variant=None, **options):
    """`evaluate`, from the prepared `Relevance` or from the dense grades."""
    relevance = data.grades if dense else data.relevance
    metrics = metrics or data.metrics
    options = {"direction": data.direction, "progress": False} | data.options | options

    def run():
        result = retreval.evaluate(data.source(), relevance, metrics, **options)
        return result_values(result, variant)

    return run


def averaging_ties(data):
    """The default rule, on a workload that asks for the baselines' rule."""
    return evaluate(data, ties="average", variant="averaged")


def by_cosine(data):
    """The items have length 1 already, so the values are those of the dot product."""
    queries, items, _ = data.embeddings
    return evaluate(replace(data, embeddings=(queries, items, "cosine")))


def in_float16(data):
    narrow = replace(data, scores=data.scores.astype(np.float16))
    return evaluate(narrow, ties="average", variant="float16")


def in_bfloat16(data):
    import torch

    narrow = replace(data, scores=torch.from_numpy(data.scores).bfloat16())
    return evaluate(narrow, ties="average", variant="bfloat16")


def sorting_on_torch(data):
    import_module("torch")  # without it, this contender is left out
    return evaluate(data, backend="torch", kernel="sort")


def through_compat(data):
    functions = {"graded_mAP": compat.get_mAP, "nDCG@R": compat.get_nDCG}
    grades = data.grades

    def run():
        values = {}
        for metric, function in functions.items():
            values[metric, "rows"], values[metric, "columns"], _ = function(data.scores, grades)
        return values

    return run


def scattered_chunks(data):
    """The same chunks, with all but each document's first in random order."""
    queries, chunks, similarity = data.embeddings
    documents = data.embedding_options["item_ids"]
    is_first = np.diff(documents, prepend=-1) > 0
    others = np.random.default_rng(0).permutation(np.flatnonzero(~is_first))
    order = np.concatenate([np.flatnonzero(is_first), others])
    scattered = replace(
        data,
        embeddings=(queries, chunks[order], similarity),
        embedding_options=data.embedding_options | {"item_ids": documents[order]},
    )
    return evaluate(scattered)


def without_chunks(data):
    """The same vectors as items of their own. A relevant document's first chunk is relevant."""
    documents = data.embedding_options["item_ids"]
    rows, relevant = data.grades.nonzero()
    shape = (data.grades.shape[0], len(documents))
    relevance = retreval.Relevance.from_pairs(rows, documents.searchsorted(relevant), shape=shape)
    plain = replace(data, relevance=relevance, embedding_options={})
    return evaluate(plain, variant="without chunks")


def all_pairs(data):
    def run():
        result = retreval.evaluate_pairs(data.source(), data.relevance, progress=False)
        return {(metric, "pairs"): result[metric] for metric in ("micro_AUC", "EER")}

    return run


def has_gpu(library):
    return find_spec(library) is not None and gpu_count(library) > 0


def need_gpu(library):
    if not has_gpu(library):
        raise Unavailable(f"no GPU for {library}")


def on_gpu(data, library, kernel):
    """Each call ends by reading its values, so it needs no other synchronisation."""
    need_gpu(library)
    if kernel == "count":
        need_gpu("cupy")
    scores = choose_backend(None, library, "cuda").asarray(data.scores)
    return evaluate(replace(data, scores=scores), kernel=kernel)


def on_gpu_work(work, kernel):
    """One of `gpu_work.WORK`. "auto" counts only once `retreval info` has proven the kernel."""
    if kernel == "count":
        need_gpu("cupy")
    return lambda: dict(enumerate(work.ours(kernel=kernel)))
