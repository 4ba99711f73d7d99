"""What is measured. A workload's first contender is the one that the others are compared with."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from retreval.cli.demo_data import EPIC_SHAPE

from . import baselines, batches, data, files, gpu_work, ours, peers, rescoring

RETREVAL = "retreval"
COUNT = 'retreval, kernel="count"'
SORT = 'retreval, kernel="sort"'
FIRST = 'retreval, ties="first"'
AVERAGE = 'retreval, ties="average"'
FLAT = "retreval, flat with indexes"
WARM = "retreval score --epic"
COLD = "retreval score --epic, empty cache"
SMALL = "retreval score, 100 × 100"
COMPILING = "retreval score --epic --kernel count, empty cache"
LOOP = "retreval, a loop until it counts"

SCRIPT = "published script's passes"
NUMPY = "NumPy full sort"
TORCH = "batched torch sort"
TOPK = "torch.topk, cutoffs only"
HAND_WRITTEN = "hand-written torch"
WHOLE = "whole matrices in NumPy"
FAISS = "FAISS's flat search alone"
RETRIEVAL_MAP = "torchmetrics, flat with indexes"
MAXSIM = "sentence-transformers' maxsim alone"
TOPN = "sparse_dot_topn's top 100 alone"
ROC = "the pairs and scikit-learn's roc_curve"
READ = "the scores read once"
TILES = "the product alone, in tiles"
STRIPS = "the product alone, in strips"
# These do only a part of the work, which nothing could do without.
FLOORS = (READ, TILES, STRIPS)


def is_ours(contender):
    return contender.startswith(RETREVAL)


class Setup(NamedTuple):
    """What a workload's inputs are made from."""

    folder: Path  # empty, and removed afterwards
    scale: float
    epic: Path | None  # the real annotations, if the user has them

    def size(self, count):
        return max(1, round(count * self.scale))

    def shape(self, queries, items):
        return self.size(queries), self.size(items)


class Workload(NamedTuple):
    group: str
    title: str
    make: Callable[[Setup], object]  # returns the inputs
    contenders: dict[str, Callable]  # each takes the inputs, and returns the call to time
    case: str = ""  # in a group of several, what varies
    memory: Literal["host", "gpu", None] = "host"  # None where the work is in another process
    only_by_name: bool = False  # too slow for every run

    @property
    def name(self):
        return f"{self.group}: {self.case}" if self.case else self.group


def _epic(setup):
    return data.epic(setup.shape(*EPIC_SHAPE))


def _epic_files(setup):
    return files.write_epic(setup.folder, setup.shape(*EPIC_SHAPE), setup.epic)


def _two_percent(setup, metrics=("mAP",)):
    return data.uniform(setup.shape(2000, 5000), setup.size(100), metrics, direction="rows")


def _epic_for_gpu(setup):
    ours.need_gpu("torch")
    return _epic(setup)


def _work_for_gpu(make, setup):
    ours.need_gpu("torch")
    return make(setup.scale)


def _work_by_hand(work):
    return lambda: dict(enumerate(work.by_hand()))


_SORTS = {NUMPY: baselines.numpy_sort, TORCH: baselines.torch_sort}
_PRODUCTS = {TILES: baselines.product_in_tiles, STRIPS: baselines.product_in_strips}
_FROM_DENSE = partial(ours.evaluate, dense=True)
_RANKERS = {
    COUNT: partial(ours.evaluate, kernel="count"),
    SORT: partial(ours.evaluate, kernel="sort"),
}

_MATRICES = [
    Workload(
        "epic",
        "EPIC-KITCHENS-100's size: 9,668 × 3,842, 11% relevant, both metrics, both directions",
        _epic,
        {
            RETREVAL: ours.evaluate,
            FIRST: partial(ours.evaluate, ties="first"),
            "retreval, float16": ours.in_float16,
            "retreval, bfloat16": ours.in_bfloat16,
            "retreval, dense float64 grades": _FROM_DENSE,
            "retreval, compat": ours.through_compat,
            "retreval, one thread": partial(ours.evaluate, threads=1),
            SORT: _RANKERS[SORT],
            f"{SORT} on torch": ours.sorting_on_torch,
            READ: baselines.one_read,
            SCRIPT: baselines.published_script,
            **_SORTS,
        },
    ),
    Workload(
        "top-ten",
        "nDCG@10 at EPIC's size, rows",
        lambda setup: data.epic_top_ten(setup.shape(*EPIC_SHAPE)),
        {RETREVAL: ours.evaluate, SORT: _RANKERS[SORT], TOPK: baselines.torch_topk},
    ),
    Workload(
        "equal-scores",
        "EPIC's size, with every score equal",
        lambda setup: data.epic_all_equal(setup.shape(*EPIC_SHAPE)),
        {FIRST: ours.evaluate, AVERAGE: ours.averaging_ties},
    ),
    Workload(
        "dense",
        "2,000 × 5,000, 2% relevant, dense boolean relevance, mAP and nDCG",
        partial(_two_percent, metrics=["mAP", "nDCG"]),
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
        "25,000 captions × 5,000 images, the protocol in both directions",
        lambda setup: data.image_text(setup.size(5000)),
        {
            RETREVAL: ours.evaluate,
            "retreval, dense boolean relevance": _FROM_DENSE,
            READ: baselines.one_read,
            **_SORTS,
            TOPK: baselines.torch_topk,
        },
    ),
    Workload(
        "reid",
        "Re-identification: 3,368 × 15,913, six cameras, the protocol",
        lambda setup: data.reid(setup.shape(3368, 15_913), identities=setup.size(750)),
        {
            RETREVAL: ours.evaluate,
            **_SORTS,
            TOPK: baselines.torch_topk,
            "torchmetrics, mAP only": peers.torchmetrics_map,
        },
    ),
    Workload(
        "link-prediction",
        "20,000 queries × 15,000 entities, filtered by about 150 known answers a query",
        lambda setup: data.link_prediction(setup.shape(20_000, 15_000)),
        {RETREVAL: ours.evaluate, HAND_WRITTEN: baselines.filtered_ranks},
    ),
    *(
        Workload(
            "mapped",
            'A mapped file, ten labels, EPIC\'s metrics, both directions, memory="256MB"',
            lambda setup, shape=shape: data.mapped(setup.shape(*shape), setup.folder / "map.npy"),
            {RETREVAL: ours.evaluate},
            case=f"{shape[0]:,} × {shape[1]:,}",
        )
        for shape in [EPIC_SHAPE, (30_573, 12_150)]
    ),
]

_EMBEDDINGS = [
    Workload(
        "recommender",
        "29,858 users × 40,981 items × 64, training items ignored, the top 20",
        lambda setup: data.recommender(setup.shape(29_858, 40_981)),
        {
            RETREVAL: ours.evaluate,
            FAISS: peers.faiss_search,
            "irspack": peers.irspack,
            TOPK: baselines.product_and_topk,
        },
    ),
    Workload(
        "retriever",
        "1,000 × 1,000,000 × 384, nDCG@10 and recall@100",
        lambda setup: data.retriever(setup.shape(1000, 1_000_000), dimensions=384),
        {
            RETREVAL: ours.evaluate,
            "retreval, cosine": ours.by_cosine,
            TILES: baselines.product_in_tiles,
            FAISS: peers.faiss_search,
            TOPK: baselines.product_and_topk,
        },
    ),
    Workload(
        "long-gallery",
        "1,000 × 2,000,000 × 32, nDCG@10 and recall@100",
        lambda setup: data.retriever(setup.shape(1000, 2_000_000), dimensions=32),
        {
            RETREVAL: ours.evaluate,
            "retreval, full mAP": partial(ours.evaluate, metrics=["mAP"]),
            TILES: baselines.product_in_tiles,
            TOPK: baselines.product_and_topk,
        },
    ),
    Workload(
        "both-directions",
        "5,000 × 25,000 × 512, the image-text protocol",
        lambda setup: data.image_text_embeddings(setup.size(5000)),
        {RETREVAL: ours.evaluate, **_PRODUCTS},
    ),
    Workload(
        "one-set",
        "20,000 × 512 against themselves, the metric-learning protocol",
        lambda setup: data.one_set(setup.size(20_000), setup.size(4000), dimensions=512, noise=2.5),
        {RETREVAL: ours.evaluate, **_PRODUCTS, TOPK: baselines.nearest_neighbour},
    ),
    Workload(
        "metric-learning",
        "60,502 × 128 against themselves, the protocol and full mAP",
        lambda setup: data.metric_learning(setup.size(60_502)),
        {
            RETREVAL: ours.evaluate,
            "retreval, cutoffs only": partial(ours.evaluate, metrics=["P@1", "P@R", "mAP@R"]),
            STRIPS: baselines.product_in_strips,
            TOPK: baselines.nearest_neighbour,
            "pytorch-metric-learning, no full mAP": peers.metric_learning,
        },
    ),
    Workload(
        "hashing",
        "1,000 × 59,000 codes of 64 bits, ten classes, from the codes to mAP",
        lambda setup: data.hashing(setup.shape(1000, 59_000)),
        {FIRST: ours.evaluate, AVERAGE: ours.averaging_ties, **_SORTS},
    ),
    *(
        Workload(
            "hamming",
            f"1,000 × {items:,} packed codes, recall@100",
            lambda setup, items=items, bits=bits: data.packed_codes(setup.shape(1000, items), bits),
            {RETREVAL: ours.evaluate, FAISS: peers.faiss_search},
            case=f"{bits:,} bits",
        )
        for items, bits in [(200_000, 1024), (1_000_000, 64)]
    ),
    Workload(
        "maxsim",
        "100 queries of 32 tokens × 3,000 items of 30 to 180 × 128, nDCG@10 and recall@100",
        lambda setup: data.token_sets(setup.shape(100, 3000)),
        {RETREVAL: ours.evaluate, **_PRODUCTS, MAXSIM: peers.sentence_transformers_maxsim},
    ),
    Workload(
        "sparse",
        "1,000 × 100,000, with 30 and 120 of 30,522 terms, nDCG@10 and recall@100",
        lambda setup: data.sparse_vectors(setup.shape(1000, 100_000)),
        {
            RETREVAL: ours.evaluate,
            TOPN: peers.sparse_dot_topn,
            f"{TOPN}, from ready postings": partial(peers.sparse_dot_topn, is_transposed=True),
        },
    ),
    Workload(
        "chunks",
        "1,000 × 200,000 chunks × 128, of 50,000 documents, nDCG@10 and recall@100",
        lambda setup: data.chunks(setup.shape(1000, 50_000)),
        {
            RETREVAL: ours.evaluate,
            "retreval, scattered chunks": ours.scattered_chunks,
            "retreval, without chunks": ours.without_chunks,
            TOPK: baselines.product_and_topk,
        },
    ),
    *(
        Workload(
            "pairs",
            "`evaluate_pairs` of vectors of 128 dimensions against themselves, ten to a class",
            lambda setup, count=count: data.one_set(setup.size(count), setup.size(count // 10)),
            {RETREVAL: ours.all_pairs, **baseline},
            case=f"{count:,}",
        )
        for count, baseline in [
            (10_000, {ROC: peers.sklearn_roc}),
            (100_000, {TILES: baselines.product_in_tiles}),
        ]
    ),
]

_RESCORING = [
    *(
        Workload(
            "rescoring",
            "Re-scoring at EPIC's size, both metrics, both directions",
            _epic,
            {
                RETREVAL: partial(rescoring.in_blocks, method=method),
                WHOLE: partial(rescoring.on_whole_matrices, method=method),
            },
            case=method,
        )
        for method in ("dual_softmax", "csls")
    ),
    Workload(
        "market",
        "k-reciprocal re-ranking at Market-1501's size: 3,368 + 15,913 vectors × 256, mAP",
        lambda setup: data.people(setup.shape(3368, 15_913), identities=setup.size(750)),
        {
            RETREVAL: partial(rescoring.in_blocks, method="k_reciprocal"),
            WHOLE: rescoring.dense_k_reciprocal,
        },
    ),
    Workload(
        "msmt",
        "k-reciprocal re-ranking at MSMT17's size: 11,659 + 82,161 vectors × 256, mAP",
        lambda setup: data.people(setup.shape(11_659, 82_161), identities=setup.size(3060)),
        {RETREVAL: partial(rescoring.in_blocks, method="k_reciprocal")},
        only_by_name=True,
    ),
]

_TRAINING = [
    Workload(
        "batches",
        "A validation pass: 2,000 × 5,000, 2% relevant, mAP, in batches of 256 queries",
        _two_percent,
        {RETREVAL: batches.in_rows, FLAT: batches.flat, RETRIEVAL_MAP: batches.retrieval_map},
    ),
    Workload(
        "long-pass",
        "A validation pass: 100,000 × 5,000, five metrics, in batches of 256 queries",
        _two_percent,
        {RETREVAL: batches.long_pass},
    ),
]

_FILES = [
    Workload(
        "trec",
        "A run of 7,000 queries × 1,000 documents, from the files to the protocol's values",
        lambda setup: files.write_trec(setup.folder, queries=setup.size(7000)),
        {
            RETREVAL: files.evaluate_trec,
            "retreval, irregular white space": files.evaluate_irregular_trec,
            "pytrec_eval": peers.pytrec_eval,
            "ranx": peers.ranx,
        },
    ),
    Workload(
        "command",
        "A new process, from its start to its end",
        _epic_files,
        {
            WARM: files.score_warm,
            COLD: files.score_cold,
            SMALL: files.score_small,
            "retreval --help": files.show_help,
        },
        memory=None,
    ),
    Workload(
        "compile",
        "A new process that compiles, at EPIC's size",
        _epic_files,
        {
            WARM: files.score_warm,
            COMPILING: partial(files.score_cold, kernel="count"),
            LOOP: files.loop_until_compiled,
        },
        memory=None,
        only_by_name=True,
    ),
]

_SWEEPS = [
    *(
        Workload(
            "density",
            "So many relevant items a row, of 2,000 × 5,000, mAP in both directions",
            lambda setup, count=count: data.uniform(setup.shape(2000, 5000), setup.size(count)),
            _RANKERS | _SORTS,
            case=f"{count:,}",
        )
        for count in (1, 8, 32, 128, 1000, 5000)
    ),
    *(
        Workload(
            "size",
            "5% relevant, mAP in both directions",
            lambda setup, side=side: data.uniform(setup.shape(side, side), setup.size(side // 20)),
            {RETREVAL: ours.evaluate} | _RANKERS | _SORTS,
            case=f"{side:,} × {side:,}",
        )
        for side in (40, 100, 300, 1000, 3000)
    ),
    *(
        Workload(
            "awkward",
            '1,000 × 5,000, 10% relevant, mAP in both directions, ties="first"',
            lambda setup, kind=kind: data.awkward(setup.shape(1000, 5000), kind),
            _RANKERS,
            case=kind,
        )
        for kind in data.AWKWARD
    ),
]

_GPU = [
    Workload(
        "gpu",
        "EPIC's size, both metrics, both directions",
        _epic_for_gpu,
        {
            **{
                f"retreval, {library}, {kernel}": partial(
                    ours.on_gpu, library=library, kernel=kernel
                )
                for library in ("torch", "cupy")
                for kernel in ("count", "sort")
            },
            "retreval, on the CPU": ours.evaluate,
            TORCH: partial(baselines.torch_sort, device="cuda"),
        },
        memory="gpu",
    ),
    *(
        Workload(
            "gpu",
            "The work that [On a GPU](gpu.md) counts",
            partial(_work_for_gpu, make),
            {
                RETREVAL: partial(ours.on_gpu_work, kernel="auto"),
                COUNT: partial(ours.on_gpu_work, kernel="count"),
                SORT: partial(ours.on_gpu_work, kernel="sort"),
                HAND_WRITTEN: _work_by_hand,
            },
            case=name,
            memory="gpu",
        )
        for name, make in gpu_work.WORK.items()
    ),
]

WORKLOADS = [*_MATRICES, *_EMBEDDINGS, *_RESCORING, *_TRAINING, *_FILES, *_SWEEPS, *_GPU]
