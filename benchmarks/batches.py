"""Validation batch by batch. Each function prepares, untimed, the pass that is timed."""

from pytest import importorskip

import retreval

BATCH = 256


def _flat(data):
    torch = importorskip("torch")
    scores, target = torch.from_numpy(data.scores), torch.from_numpy(data.grades)
    queries = torch.arange(len(scores))[:, None].expand(scores.shape)
    return [[part.reshape(-1) for part in batch] for batch in _split(scores, target, queries)]


def _split(*tensors):
    return list(zip(*(tensor.split(BATCH) for tensor in tensors), strict=True))


def _one_pass(metric, batches, figure_of=lambda figures: figures["mAP"]):
    def run():
        metric.reset()
        for batch in batches:
            metric.update(*batch)
        return {("mAP", "rows"): float(figure_of(metric.compute()))}

    return run


def in_rows(data):
    torch = importorskip("torch")
    batches = _split(torch.from_numpy(data.scores), torch.from_numpy(data.grades))
    return _one_pass(retreval.training.ScoreMetrics("mAP"), batches)


def flat(data):
    return _one_pass(retreval.training.ScoreMetrics("mAP"), _flat(data))


def retrieval_map(data):
    return _one_pass(importorskip("torchmetrics.retrieval").RetrievalMAP(), _flat(data), float)


def long_pass(data, queries=100_000):
    """The same batches again and again. Its `state` is the bytes that the metric then holds."""
    torch = importorskip("torch")
    batches = _split(torch.from_numpy(data.scores), torch.from_numpy(data.grades))
    metric = retreval.training.ScoreMetrics(["mAP", "nDCG@10", "hit@1,5,10"])
    run = _one_pass(metric, batches * (queries // len(data.scores)))
    run()
    run.state = sum(part.nbytes for part in metric.batches)
    return run
