"""The project's speed and memory targets, each worked out within one run."""

from collections.abc import Callable
from typing import NamedTuple

from . import workloads as names
from .data import AWKWARD
from .gpu_work import WORK
from .results import Run
from .workloads import RETREVAL

# Below this, a comparison with another checkout is mostly noise.
_LEAST_COMPARED_SECONDS = 1e-3


class Target(NamedTuple):
    what: str
    value: Callable[[Run], float]  # raises KeyError if the run lacks a measurement
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "×"

    def newest_value(self, runs):
        """The value in the first of these runs that has one, or None."""
        for run in runs:
            try:
                return self.value(run)
            except KeyError:
                continue
        return None

    def is_met(self, value):
        return value <= self.at_most if self.at_least is None else value >= self.at_least


def _read(measured, workload, contender, field="seconds"):
    value = measured[workload][contender][field]
    if value is None:
        raise KeyError(field)
    return value


def _seconds(workload, contender):
    return lambda run: _read(run.measured, workload, contender)


def _megabytes(workload, contender=RETREVAL, field="bytes"):
    return lambda run: _read(run.measured, workload, contender, field) / 1e6


def _ratio(workload, contender, base):
    """The contender's time over the base's."""
    return lambda run: _seconds(workload, contender)(run) / _seconds(workload, base)(run)


def _lead(workload, baseline, contender=RETREVAL):
    """How many times as fast as the baseline retreval is."""
    return _ratio(workload, baseline, contender)


def _over_product(workload):
    """retreval's time over that of the bare product, taken in its quicker way."""
    ratios = [_ratio(workload, RETREVAL, product) for product in (names.TILES, names.STRIPS)]
    return lambda run: max(ratio(run) for ratio in ratios)


def _over_release(workload, contender=RETREVAL, base=None, field="seconds"):
    """The measurement over that of release 0.1.0, as the checkout beside."""

    def value(run):
        release = run.beside if run.beside_version == "0.1.0" else {}
        here = _read(run.measured, workload, contender, field)
        return here / _read(release, workload, base or contender, field)

    return value


def _tenfold_time(run):
    large = _read(run.measured, "mapped: 30,573 × 12,150", RETREVAL)
    return large / _read(run.measured, "mapped: 9,668 × 3,842", RETREVAL)


def _least_awkward_lead(run):
    return min(_lead(f"awkward: {kind}", names.SORT, names.COUNT)(run) for kind in AWKWARD)


def _compile_seconds(run):
    return _seconds("compile", names.COMPILING)(run) - _seconds("compile", names.WARM)(run)


def ratios_to_beside(runs):
    """By (workload, contender): the newest time over the other checkout's, and its version."""
    ratios = {}
    for run in runs:
        for workload, contenders in run.beside.items():
            for contender, there in contenders.items():
                seconds = _read(run.measured, workload, contender)
                if max(seconds, there["seconds"]) >= _LEAST_COMPARED_SECONDS:
                    ratio = seconds / there["seconds"]
                    ratios.setdefault((workload, contender), (ratio, run.beside_version))
    return ratios


def targets_beside(runs):
    """Nothing may be over 10% slower than in the other checkout: each miss, or else the worst."""
    worst_first = sorted(ratios_to_beside(runs).items(), key=lambda entry: entry[1], reverse=True)
    targets = []
    for (workload, contender), (ratio, version) in worst_first:
        what = f"The worst of {len(worst_first)} times over {version}'s: {workload}, {contender}"
        if targets:
            what = f"The next: {workload}, {contender}"
        target = Target(what, lambda _, ratio=ratio: ratio, at_most=1.1)
        if not targets or not target.is_met(ratio):
            targets.append(target)
    return targets


TARGETS = [
    Target("EPIC: ahead of the script", _lead("epic", names.SCRIPT), at_least=100),
    Target(
        "EPIC, dense grades: ahead of the script",
        _lead("epic", names.SCRIPT, "retreval, dense float64 grades"),
        at_least=50,
    ),
    Target(
        "EPIC, compat: ahead of the script",
        _lead("epic", names.SCRIPT, "retreval, compat"),
        at_least=12,
    ),
    Target("EPIC: reads of the scores", _ratio("epic", RETREVAL, names.READ), at_most=6, unit=""),
    Target("EPIC: the default's time over 0.1.0's", _over_release("epic"), at_most=1.1),
    Target(
        "EPIC, float16: time over float32's",
        _ratio("epic", "retreval, float16", RETREVAL),
        at_most=2,
    ),
    Target(
        "EPIC, bfloat16: time over float32's",
        _ratio("epic", "retreval, bfloat16", RETREVAL),
        at_most=2,
    ),
    Target(
        "EPIC: the sort ranker's time over a torch sort's",
        _ratio("epic", f"{names.SORT} on torch", names.TORCH),
        at_most=1.5,
    ),
    Target(
        "EPIC: time to average ties, over not averaging",
        _ratio("epic", RETREVAL, names.FIRST),
        at_most=3,
    ),
    Target(
        "Equal scores: time to average ties, over not averaging",
        _ratio("equal-scores", names.AVERAGE, names.FIRST),
        at_most=3,
    ),
    Target("nDCG@10: ahead of torch.topk", _lead("top-ten", names.TOPK), at_least=3),
    Target(
        "2% relevant: ahead of a torch sort", _lead("dense", f"{names.TORCH}, mAP only"), at_least=8
    ),
    Target(
        "2% relevant: ahead of scikit-learn", _lead("dense", "scikit-learn, nDCG only"), at_least=12
    ),
    Target(
        "2% relevant: ahead of torchmetrics", _lead("dense", "torchmetrics, mAP only"), at_least=50
    ),
    Target(
        "Image-text: reads of the scores",
        _ratio("image-text", RETREVAL, names.READ),
        at_most=8,
        unit="",
    ),
    Target(
        "Link prediction: ahead of hand-written torch",
        _lead("link-prediction", names.HAND_WRITTEN),
        at_least=5,
    ),
    Target("Ten times the cells: time", _tenfold_time, at_most=13),
    Target(
        "Ten times the cells: memory",
        _megabytes("mapped: 30,573 × 12,150"),
        at_most=400,
        unit=" MB",
    ),
    Target("Recommender: ahead of FAISS", _lead("recommender", names.FAISS), at_least=1),
    Target("Dense retriever: ahead of FAISS", _lead("retriever", names.FAISS), at_least=1),
    Target(
        "Long gallery: time over the product's",
        _ratio("long-gallery", RETREVAL, names.TILES),
        at_most=2,
    ),
    Target(
        "Long gallery, full mAP: time over the product's",
        _ratio("long-gallery", "retreval, full mAP", names.TILES),
        at_most=3,
    ),
    Target(
        "Both directions: time over one product's", _over_product("both-directions"), at_most=1.4
    ),
    Target("One set: time over the full product's", _over_product("one-set"), at_most=0.8),
    Target(
        "Metric learning: time over the full product's",
        _ratio("metric-learning", RETREVAL, names.STRIPS),
        at_most=1.5,
    ),
    Target("Metric learning: memory", _megabytes("metric-learning"), at_most=1000, unit=" MB"),
    Target(
        "Hamming, 1,024 bits: ahead of FAISS", _lead("hamming: 1,024 bits", names.FAISS), at_least=1
    ),
    Target("Hamming, 64 bits: ahead of FAISS", _lead("hamming: 64 bits", names.FAISS), at_least=1),
    Target("MaxSim: time over the token product's", _over_product("maxsim"), at_most=1.5),
    Target("MaxSim: ahead of sentence-transformers", _lead("maxsim", names.MAXSIM), at_least=1),
    Target("Sparse: ahead of sparse_dot_topn", _lead("sparse", names.TOPN), at_least=1),
    Target(
        "Chunks: time over the same vectors without them",
        _ratio("chunks", RETREVAL, "retreval, without chunks"),
        at_most=1.3,
    ),
    Target(
        "Scattered chunks: time over the same vectors without them",
        _ratio("chunks", "retreval, scattered chunks", "retreval, without chunks"),
        at_most=1.3,
    ),
    Target("Pairs of 10,000: ahead of roc_curve", _lead("pairs: 10,000", names.ROC), at_least=25),
    Target(
        "Pairs of 100,000: time over the full product's",
        _ratio("pairs: 100,000", RETREVAL, names.TILES),
        at_most=2.5,
    ),
    Target("Pairs of 100,000: memory", _megabytes("pairs: 100,000"), at_most=600, unit=" MB"),
    Target(
        "dual_softmax: ahead of whole matrices",
        _lead("rescoring: dual_softmax", names.WHOLE),
        at_least=1,
    ),
    Target("dual_softmax: memory", _megabytes("rescoring: dual_softmax"), at_most=512, unit=" MB"),
    Target("csls: ahead of whole matrices", _lead("rescoring: csls", names.WHOLE), at_least=1),
    Target("csls: memory", _megabytes("rescoring: csls"), at_most=512, unit=" MB"),
    Target("k_reciprocal: ahead of whole matrices", _lead("market", names.WHOLE), at_least=10),
    Target("k_reciprocal, Market-1501: memory", _megabytes("market"), at_most=1000, unit=" MB"),
    Target("k_reciprocal, MSMT17: memory", _megabytes("msmt"), at_most=2000, unit=" MB"),
    Target(
        "Batches of rows: ahead of RetrievalMAP", _lead("batches", names.RETRIEVAL_MAP), at_least=40
    ),
    Target(
        "Flat batches: ahead of RetrievalMAP",
        _lead("batches", names.RETRIEVAL_MAP, names.FLAT),
        at_least=10,
    ),
    Target(
        "100,000 queries: state",
        _megabytes("long-pass", field="state_bytes"),
        at_most=20,
        unit=" MB",
    ),
    Target("TREC: ahead of pytrec_eval", _lead("trec", "pytrec_eval"), at_least=1),
    Target("TREC: time over 0.1.0's", _over_release("trec"), at_most=0.5),
    Target("TREC: memory over 0.1.0's", _over_release("trec", field="bytes"), at_most=1),
    Target(
        "TREC, irregular white space: time over 0.1.0's",
        _over_release("trec", "retreval, irregular white space"),
        at_most=1,
    ),
    Target("`score --epic`: time over 0.1.0's", _over_release("command", names.WARM), at_most=0.75),
    Target(
        "`score --epic`, empty cache: time over a warm 0.1.0's",
        _over_release("command", names.COLD, base=names.WARM),
        at_most=1.5,
    ),
    Target("A small `score`: time over 0.1.0's", _over_release("command", names.SMALL), at_most=1),
    Target("A small `score`: time", _seconds("command", names.SMALL), at_most=0.5, unit=" s"),
    Target("Compiling, once", _compile_seconds, at_most=10, unit=" s"),
    Target(
        "A loop of EPIC calls, from an empty cache to the count kernel",
        _seconds("compile", names.LOOP),
        at_most=40,
        unit=" s",
    ),
    Target("100 × 100: ahead of a NumPy sort", _lead("size: 100 × 100", names.NUMPY), at_least=1),
    Target("Awkward scores: least lead over the sort ranker", _least_awkward_lead, at_least=1),
    Target(
        "GPU: ahead of a torch sort",
        _lead("gpu", names.TORCH, "retreval, torch, count"),
        at_least=5,
    ),
    Target("GPU: memory", _megabytes("gpu", "retreval, torch, count"), at_most=300, unit=" MB"),
    *(
        Target(
            f"GPU, {name}: the default ahead of hand-written torch",
            _lead(f"gpu: {name}", names.HAND_WRITTEN),
            at_least=3 if name == "EPIC" else 1,
        )
        for name in WORK
    ),
]
