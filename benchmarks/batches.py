"""Validation batch by batch. Each public function prepares, untimed, the pass that is timed."""

import retreval

_BATCH = 256


def _row_batches(data):
    """(scores, target) for each batch of queries."""
    import torch

    scores, target = torch.from_numpy(data.scores), torch.from_numpy(data.grades)
    return list(zip(scores.split(_BATCH), target.split(_BATCH), strict=True))


def _flat_batches(data):
    """(scores, target, indexes) for each batch of queries, as torchmetrics takes them."""
    import torch

    batches = []
    for number, (scores, target) in enumerate(_row_batches(data)):
        queries = number * _BATCH + torch.arange(len(scores))
        batches.append((scores.ravel(), target.ravel(), queries.repeat_interleave(scores.shape[1])))
    return batches


def _one_pass(metric, batches):
    def run():
        metric.reset()
        for batch in batches:
            metric.update(*batch)
        computed = metric.compute()
        return {("mAP", "rows"): computed["mAP"] if isinstance(computed, dict) else computed}

    return run


def in_rows(data):
    return _one_pass(retreval.training.ScoreMetrics("mAP"), _row_batches(data))


def flat(data):
    return _one_pass(retreval.training.ScoreMetrics("mAP"), _flat_batches(data))


def retrieval_map(data):
    from torchmetrics.retrieval import RetrievalMAP

    return _one_pass(RetrievalMAP(), _flat_batches(data))


def long_pass(data, repeats=50):
    """The same batches again and again. `state_bytes` tells what the metric then holds."""
    metric = retreval.training.ScoreMetrics(["mAP", "nDCG@10", "hit@1,5,10"])
    run = _one_pass(metric, _row_batches(data) * repeats)
    run.state_bytes = lambda: sum(part.nbytes for part in metric.batches)
    return run
