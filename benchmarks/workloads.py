"""What is measured. A workload's first contender is the one that the others are compared with."""

from functools import partial
from typing import NamedTuple

from . import baselines, batches, data, gpu_work, ours, peers, rescoring

RETREVAL = "retreval"
SCRIPT, NUMPY, TORCH = "published script's passes", "NumPy full sort", "batched torch sort"
TOPK, FAISS = "torch.topk, cutoffs only", "FAISS's flat search alone"
PRODUCT, CUTOFFS = "the matrix product alone", "retreval, cutoffs only"
WHOLE, HAND_WRITTEN = "whole matrices in NumPy", "hand-written torch"
FLAT, RETRIEVAL_MAP = "retreval, flat with indexes", "torchmetrics, flat with indexes"
SORT, COUNT = 'retreval, kernel="sort"', 'retreval, kernel="count"'


class Workload(NamedTuple):
    group: str  # what --only takes
    title: str
    make: object  # a function of a temporary folder
    contenders: dict
    case: str = ""  # in a sweep, the value that varies

    @property
    def name(self):
        return f"{self.group}: {self.case}" if self.case else self.group


def _by_hand_on_gpu(baseline, inputs):
    ours.need_gpu("torch")
    return baseline(inputs, device="cuda")


def _hand_written(work):
    return lambda: dict(enumerate(work.by_hand()))


_BY_HAND = {NUMPY: baselines.numpy_sort, TORCH: baselines.torch_sort}
_FROM_DENSE = partial(ours.evaluate, dense=True)
_RANKERS = {
    COUNT: partial(ours.evaluate, kernel="count"),
    SORT: partial(ours.evaluate, kernel="sort"),
}
_AWKWARD = [
    "all equal",
    "five values",
    "sorted",
    "softmax",
    "outliers",
    "two tight clusters",
    "all relevant",
]

WORKLOADS = [
    Workload(
        "epic",
        "EPIC-KITCHENS-100's size: 9,668 × 3,842, 11% relevant, both metrics, both directions",
        lambda _: data.epic(),
        {
            RETREVAL: ours.evaluate,
            "retreval, dense float64 grades": _FROM_DENSE,
            "retreval, compat": ours.through_compat,
            "retreval, one thread": partial(ours.evaluate, threads=1),
            'retreval, ties="average"': ours.averaging_ties,
            SORT: _RANKERS[SORT],
            f"{SORT} on torch": partial(ours.on_torch, kernel="sort"),
            SCRIPT: baselines.published_script,
            **_BY_HAND,
        },
    ),
    Workload(
        "top-ten",
        "nDCG@10 on EPIC-KITCHENS-100's size and relevance, rows",
        lambda _: data.epic_top_ten(),
        {RETREVAL: ours.evaluate, SORT: _RANKERS[SORT], TOPK: baselines.torch_topk},
    ),
    Workload(
        "recommender",
        "A recommender: 29,858 users × 40,981 items × 64, training items ignored, the top 20",
        lambda _: data.recommender(),
        {
            RETREVAL: ours.evaluate,
            FAISS: peers.faiss_search,
            "irspack": peers.irspack,
            TOPK: baselines.product_and_topk,
        },
    ),
    Workload(
        "retriever",
        "A dense retriever: 1,000 × 1,000,000 × 384, nDCG@10 and recall@100",
        lambda _: data.retriever(),
        {
            RETREVAL: ours.evaluate,
            "retreval, cosine": ours.by_cosine,
            PRODUCT: baselines.product_in_tiles,
            FAISS: peers.faiss_search,
            TOPK: baselines.product_and_topk,
        },
    ),
    Workload(
        "long-gallery",
        "A long gallery: 1,000 × 2,000,000 × 32, nDCG@10 and recall@100",
        lambda _: data.retriever(2_000_000, 32),
        {
            RETREVAL: ours.evaluate,
            "retreval, full mAP": partial(ours.other_metrics, metrics=["mAP"]),
            PRODUCT: baselines.product_in_tiles,
            TOPK: baselines.product_and_topk,
        },
    ),
    Workload(
        "dense",
        "2,000 × 5,000, 2% relevant, dense boolean relevance, mAP and nDCG",
        lambda _: data.uniform((2000, 5000), 100, ["mAP", "nDCG"], "rows"),
        {
            RETREVAL: _FROM_DENSE,
            NUMPY: baselines.numpy_sort,
            f"{TORCH}, mAP only": partial(baselines.torch_sort, metrics=["mAP"]),
            "scikit-learn, nDCG only": peers.sklearn_ndcg,
            "torchmetrics, mAP only": peers.torchmetrics_map,
        },
    ),
    Workload(
        "image-text",
        "Image-text: 25,000 × 5,000, five captions an image, the protocol in both directions",
        lambda _: data.image_text(),
        {
            RETREVAL: ours.evaluate,
            "retreval, dense boolean relevance": _FROM_DENSE,
            **_BY_HAND,
            TOPK: baselines.torch_topk,
        },
    ),
    Workload(
        "reid",
        "Re-identification: 3,368 × 15,913, six cameras, the protocol",
        lambda _: data.reid(),
        {
            RETREVAL: ours.evaluate,
            **_BY_HAND,
            TOPK: baselines.torch_topk,
            "torchmetrics, mAP only": peers.torchmetrics_map,
        },
    ),
    Workload(
        "metric-learning",
        "Metric learning: 60,502 × 128 embeddings against themselves, the protocol and full mAP",
        lambda _: data.metric_learning(),
        {
            RETREVAL: ours.evaluate,
            CUTOFFS: partial(ours.evaluate, metrics=["P@1", "P@R", "mAP@R"]),
            PRODUCT: baselines.product_alone,
            TOPK: baselines.nearest_neighbour,
            "pytorch-metric-learning, no full mAP": peers.metric_learning,
        },
    ),
    Workload(
        "hashing",
        "Hashing: 1,000 × 59,000 codes of 64 bits, ten classes, from the codes to mAP",
        lambda _: data.hashing(),
        {RETREVAL: ours.evaluate, **_BY_HAND},
    ),
    Workload(
        "trec",
        "A TREC run of 7,000 queries × 1,000 documents, from the files to the protocol's values",
        data.trec_files,
        {RETREVAL: ours.trec_files, "pytrec_eval": peers.pytrec_eval, "ranx": peers.ranx},
    ),
    Workload(
        "batches",
        "A validation pass: 2,000 × 5,000, 2% relevant, mAP, in batches of 256 queries",
        lambda _: data.uniform((2000, 5000), 100, ["mAP"], "rows"),
        {RETREVAL: batches.in_rows, FLAT: batches.flat, RETRIEVAL_MAP: batches.retrieval_map},
    ),
    Workload(
        "long-pass",
        "A long validation pass: 100,000 × 5,000, five metrics, in batches of 256 queries",
        lambda _: data.uniform((2000, 5000), 100, ["mAP"], "rows"),
        {RETREVAL: batches.long_pass},
    ),
    *(
        Workload(
            "rescoring",
            "Re-scoring at EPIC-KITCHENS-100's size, both metrics, both directions",
            lambda _: data.epic(),
            {
                RETREVAL: partial(rescoring.in_blocks, method=method),
                WHOLE: partial(rescoring.on_whole_matrices, method=method),
            },
            method,
        )
        for method in ("dual_softmax", "csls")
    ),
    Workload(
        "market",
        "k-reciprocal re-ranking at Market-1501's size: 3,368 + 15,913 vectors × 256, mAP",
        lambda _: rescoring.people(3368, 15_913, 750),
        {
            RETREVAL: partial(rescoring.in_blocks, method="k_reciprocal"),
            WHOLE: rescoring.dense_k_reciprocal,
        },
    ),
    Workload(
        "msmt",
        "k-reciprocal re-ranking at MSMT17's size: 11,659 + 82,161 vectors × 256, mAP",
        lambda _: rescoring.people(11_659, 82_161, 3060),
        {RETREVAL: partial(rescoring.in_blocks, method="k_reciprocal")},
    ),
    Workload(
        "gpu",
        "On a GPU: EPIC-KITCHENS-100's size, both metrics, both directions",
        lambda _: ours.need_gpu("torch") or data.epic(),
        {
            f"retreval, {library}, {kernel}": partial(ours.on_gpu, library=library, kernel=kernel)
            for library in ("torch", "cupy")
            for kernel in ("count", "sort")
        }
        | {
            TORCH: partial(_by_hand_on_gpu, baselines.torch_sort),
            "retreval, on the CPU": ours.evaluate,
        },
    ),
    *(
        Workload(
            "gpu",
            "On a GPU, beside a few lines of torch: the work that [On a GPU](gpu.md) counts",
            lambda _, make=make: ours.need_gpu("torch") or make(),
            {
                RETREVAL: partial(ours.on_gpu_work, kernel="auto"),
                COUNT: partial(ours.on_gpu_work, kernel="count"),
                SORT: partial(ours.on_gpu_work, kernel="sort"),
                HAND_WRITTEN: _hand_written,
            },
            name,
        )
        for name, make in gpu_work.WORK.items()
    ),
    Workload(
        "equal-scores",
        "EPIC-KITCHENS-100's size, with every score equal",
        lambda _: data.epic(constant=True),
        {RETREVAL: ours.evaluate, 'retreval, ties="average"': ours.averaging_ties},
    ),
    Workload(
        "first-call",
        "A new process: the command line, from its start to its end",
        lambda folder: ours.saved(data.epic(), folder),
        {
            "retreval score, EPIC's size": partial(ours.new_process, size="large"),
            "retreval score, EPIC's size, compiling": partial(
                ours.new_process, size="large", compiles=True
            ),
            "retreval score, 100 × 100": partial(ours.new_process, size="small"),
            "retreval --help": ours.new_process,
        },
    ),
    *(
        Workload(
            "mapped",
            'A mapped file, ten labels, both metrics, both directions, memory="256MB"',
            lambda folder, shape=shape: data.mapped(shape, folder / "scores.npy"),
            {RETREVAL: ours.evaluate},
            f"{shape[0]:,} × {shape[1]:,}",
        )
        for shape in [(9668, 3842), (30_573, 12_150)]
    ),
    *(
        Workload(
            "density",
            "Relevant items a row: 2,000 × 5,000, mAP in both directions",
            lambda _, relevant=relevant: data.uniform((2000, 5000), relevant),
            _RANKERS | _BY_HAND,
            f"{relevant:,}",
        )
        for relevant in (1, 8, 32, 128, 1000, 5000)
    ),
    *(
        Workload(
            "size",
            "Size: 5% relevant, mAP in both directions",
            lambda _, side=side: data.uniform((side, side), side // 20),
            {RETREVAL: ours.evaluate} | _RANKERS | _BY_HAND,
            f"{side:,} × {side:,}",
        )
        for side in (40, 100, 300, 1000, 3000)
    ),
    *(
        Workload(
            "awkward",
            "Awkward scores: 1,000 × 5,000, 10% relevant, mAP in both directions",
            lambda _, kind=kind: data.awkward(kind),
            _RANKERS,
            kind,
        )
        for kind in _AWKWARD
    ),
]
