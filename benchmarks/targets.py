"""The project's speed and memory targets, worked out from one run's measurements."""

from operator import ge, le

from .gpu_work import WORK
from .workloads import (
    COUNT,
    FAISS,
    FLAT,
    HAND_WRITTEN,
    NUMPY,
    PRODUCT,
    RETREVAL,
    RETRIEVAL_MAP,
    SCRIPT,
    SORT,
    TOPK,
    TORCH,
    WHOLE,
    WORKLOADS,
)

_LARGE, _SMALL = "mapped: 30,573 × 12,150", "mapped: 9,668 × 3,842"
_AVERAGE, _GPU_COUNT = 'retreval, ties="average"', "retreval, torch, count"
_FIRST = "retreval score, EPIC's size"


def targets(measured):
    """(what, the figure or None, whether it must be `ge` or `le`, the bound, its unit)."""

    def of(workload, contender, field="seconds"):
        return measured[workload][contender][field]

    def ratio(workload, slow, fast=RETREVAL):
        return lambda: of(workload, slow) / of(workload, fast)

    def megabytes(workload, contender=RETREVAL):
        return lambda: of(workload, contender, "bytes") / 1e6

    def least_lead():
        awkward = [workload.name for workload in WORKLOADS if workload.group == "awkward"]
        return min(ratio(name, SORT, COUNT)() for name in awkward)

    listed = [
        ("EPIC, prepared: ahead of the script", ratio("epic", SCRIPT), ge, 100, "×"),
        (
            "EPIC, dense grades: ahead of the script",
            ratio("epic", SCRIPT, "retreval, dense float64 grades"),
            ge,
            50,
            "×",
        ),
        (
            "EPIC, compat: ahead of the script",
            ratio("epic", SCRIPT, "retreval, compat"),
            ge,
            12,
            "×",
        ),
        (
            "EPIC: the sort ranker's time over a torch sort's",
            ratio("epic", f"{SORT} on torch", TORCH),
            le,
            1.5,
            "×",
        ),
        ("2% relevant: ahead of a torch sort", ratio("dense", f"{TORCH}, mAP only"), ge, 8, "×"),
        (
            "2% relevant: ahead of scikit-learn",
            ratio("dense", "scikit-learn, nDCG only"),
            ge,
            12,
            "×",
        ),
        (
            "2% relevant: ahead of torchmetrics",
            ratio("dense", "torchmetrics, mAP only"),
            ge,
            50,
            "×",
        ),
        (
            "Image-text: reads of the scores",
            lambda: of("image-text", RETREVAL) / of("image-text", RETREVAL, "read"),
            le,
            8,
            "",
        ),
        (
            "Embeddings: time over the product's",
            ratio("metric-learning", RETREVAL, PRODUCT),
            le,
            1.5,
            "×",
        ),
        ("nDCG@10: ahead of torch.topk", ratio("top-ten", TOPK), ge, 3, "×"),
        ("Recommender: ahead of FAISS", ratio("recommender", FAISS), ge, 1, "×"),
        ("Dense retriever: ahead of FAISS", ratio("retriever", FAISS), ge, 1, "×"),
        (
            "Long gallery, cutoffs: time over the product's",
            ratio("long-gallery", RETREVAL, PRODUCT),
            le,
            2,
            "×",
        ),
        (
            "Long gallery, full mAP: the same",
            ratio("long-gallery", "retreval, full mAP", PRODUCT),
            le,
            3,
            "×",
        ),
        (
            "dual_softmax: ahead of whole matrices",
            ratio("rescoring: dual_softmax", WHOLE),
            ge,
            1,
            "×",
        ),
        ("dual_softmax: memory", megabytes("rescoring: dual_softmax"), le, 512, " MB"),
        ("csls: ahead of whole matrices", ratio("rescoring: csls", WHOLE), ge, 1, "×"),
        ("csls: memory", megabytes("rescoring: csls"), le, 512, " MB"),
        ("k_reciprocal: ahead of whole matrices", ratio("market", WHOLE), ge, 10, "×"),
        ("k_reciprocal, Market-1501: memory", megabytes("market"), le, 1000, " MB"),
        ("k_reciprocal, MSMT17: memory", megabytes("msmt"), le, 2000, " MB"),
        ("Batches of rows: ahead of RetrievalMAP", ratio("batches", RETRIEVAL_MAP), ge, 40, "×"),
        ("Flat batches: the same", ratio("batches", RETRIEVAL_MAP, FLAT), ge, 10, "×"),
        ("100,000 queries: state", lambda: of("long-pass", RETREVAL, "state") / 1e6, le, 20, " MB"),
        ("100 × 100: ahead of a NumPy sort", ratio("size: 100 × 100", NUMPY), ge, 1, "×"),
        ("Embeddings: memory", megabytes("metric-learning"), le, 1000, " MB"),
        ("TREC: ahead of pytrec_eval", ratio("trec", "pytrec_eval"), ge, 1, "×"),
        (
            "Ten times the cells: time",
            lambda: of(_LARGE, RETREVAL) / of(_SMALL, RETREVAL),
            le,
            13,
            "×",
        ),
        ("Ten times the cells: memory", megabytes(_LARGE), le, 400, " MB"),
        ("Awkward scores: least lead over the sort ranker", least_lead, ge, 1, "×"),
        ("Averaged ties: time over the default's", ratio("epic", _AVERAGE), le, 3, "×"),
        ("Averaged ties, all equal: the same", ratio("equal-scores", _AVERAGE), le, 3, "×"),
        (
            "Compiling, once",
            lambda: of("first-call", f"{_FIRST}, compiling") - of("first-call", _FIRST),
            le,
            10,
            " s",
        ),
        (
            "A small input, in a new process",
            lambda: of("first-call", "retreval score, 100 × 100"),
            le,
            0.5,
            " s",
        ),
        ("GPU: ahead of a torch sort", ratio("gpu", TORCH, _GPU_COUNT), ge, 5, "×"),
        *(
            (
                f"GPU, {name}: the default ahead of hand-written torch",
                ratio(f"gpu: {name}", HAND_WRITTEN),
                ge,
                3 if name == "EPIC" else 1,
                "×",
            )
            for name in WORK
        ),
        ("GPU: memory", megabytes("gpu", _GPU_COUNT), le, 300, " MB"),
    ]
    for what, figure, *rest in listed:
        try:
            yield what, figure(), *rest
        except (KeyError, TypeError):  # not run, or memory was not measured
            yield what, None, *rest
