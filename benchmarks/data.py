"""Generated inputs with the shapes and densities of real ones."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from retreval import Embeddings, Relevance
from retreval.cli import demo_data


@dataclass
class Data:
    scores: np.ndarray
    relevance: Relevance
    make_grades: object  # a function, as the dense matrix can be large
    metrics: list
    direction: str = "rows"
    options: dict = field(default_factory=dict)
    ignored: np.ndarray | None = None  # every removed pair, for contenders that need a mask
    embeddings: tuple = ()  # the arguments of Embeddings, where the product is part of the work

    @cached_property
    def grades(self):
        return self.make_grades()

    @property
    def directions(self):
        return ["rows", "columns"] if self.direction == "both" else [self.direction]

    def source(self):
        return Embeddings(*self.embeddings) if self.embeddings else self.scores

    def read(self):
        """One plain read of the scores."""
        return self.scores.max()


def _noisy(hits, signal, seed=0):
    """Above 0, since torchmetrics drops the other scores."""
    scores = np.random.default_rng(seed).standard_normal(hits.shape, np.float32)
    scores[hits] += signal
    scores += 8
    return scores


def _jaccard(query_sets, item_sets):
    width = max(map(max, [*query_sets, *item_sets])) + 1
    queries, items = (np.zeros((len(sets), width)) for sets in (query_sets, item_sets))
    for matrix, sets in ((queries, query_sets), (items, item_sets)):
        for row, labels in enumerate(sets):
            matrix[row, list(labels)] = 1
    shared = queries @ items.T
    return shared / (queries.sum(axis=1)[:, None] + items.sum(axis=1) - shared)


def epic(constant=False, shape=demo_data.EPIC_SHAPE):
    scores, kinds = demo_data.generate(shape)
    return Data(
        np.ones_like(scores) if constant else scores,
        Relevance.from_label_sets(kinds),
        lambda: (_jaccard(*kinds[0]) + _jaccard(*kinds[1])) / 2,
        ["graded_mAP", "nDCG@R"],
        "both",
    )


def uniform(shape, relevant, metrics=("mAP",), direction="both"):
    """Each row has `relevant` items, at random."""
    random = np.random.default_rng(1)
    hits = random.permuted(np.broadcast_to(np.arange(shape[1]) < relevant, shape), axis=1)
    return Data(_noisy(hits, 1), Relevance.from_dense(hits), lambda: hits, list(metrics), direction)


def awkward(kind):
    data = uniform((1000, 5000), 5000 if kind == "all relevant" else 500)
    scores = data.scores - 8
    data.scores = {
        "all relevant": lambda: scores,
        "all equal": lambda: np.ones_like(scores),
        "five values": lambda: np.clip(scores.round(), -2, 2),
        "sorted": lambda: np.sort(np.sort(scores, axis=0), axis=1),
        "softmax": lambda: np.exp(10 * scores - 40),
        "outliers": lambda: np.where(scores < -1.5, np.float32(-1e30), scores),
        "two tight clusters": lambda: np.sign(scores) * (1 + np.abs(scores) * np.float32(1e-4)),
    }[kind]()
    return data


def _labelled(queries, items, signal, metrics, direction):
    hits = queries[:, None] == items
    relevance = Relevance.from_labels(queries, items)
    return Data(_noisy(hits, signal), relevance, lambda: hits, metrics, direction)


def image_text():
    metrics = ["hit@1", "hit@5", "hit@10", "median_rank", "mean_rank"]
    return _labelled(np.arange(25_000) // 5, np.arange(5000), 3.3, metrics, "both")


def reid():
    random = np.random.default_rng(0)
    ids = [random.integers(750, size=count) for count in (3368, 15_913)]
    cameras = [random.integers(6, size=len(side)) for side in ids]
    data = _labelled(*ids, 4, ["mAP", "hit@1", "hit@5", "hit@10", "mINP"], "rows")
    data.relevance = Relevance.from_labels(*ids, cameras=tuple(cameras))
    data.ignored = data.grades & (cameras[0][:, None] == cameras[1])
    return data


def hashing():
    random = np.random.default_rng(0)
    centres = random.standard_normal((10, 64))
    labels = [random.integers(10, size=count) for count in (1000, 59_000)]
    codes = [
        np.sign(centres[side] + 1.5 * random.standard_normal((len(side), 64))) for side in labels
    ]
    queries, items = (side.astype(np.float32) for side in codes)
    return Data(
        queries @ items.T,
        Relevance.from_labels(*labels),
        lambda: labels[0][:, None] == labels[1],
        ["mAP"],
        embeddings=(queries, items, "hamming"),
    )


def metric_learning(count=60_502):
    random = np.random.default_rng(0)
    labels = random.permutation(count) % (count * 11_316 // 60_502)
    points = random.standard_normal((labels.max() + 1, 128), np.float32)[labels]
    points += 1.4 * random.standard_normal(points.shape, np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return Data(
        None,
        Relevance.from_labels(labels),
        lambda: labels,
        ["P@1", "P@R", "mAP@R", "mAP"],
        options={"protocol": "metric-learning"},
        embeddings=(points,),
    )


def epic_top_ten():
    return replace(epic(), metrics=["nDCG@10"], direction="rows")


def _pairs(rows, columns, shape):
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def recommender(users=29_858, items=40_981, dimensions=64):
    """Gowalla's size: about 27 training and 7 test items a user, and a few users with far more."""
    random = np.random.default_rng(0)
    item_vectors = random.standard_normal((items, dimensions), np.float32)
    rows = np.arange(users).repeat(
        np.minimum(10 + 36 * random.pareto(2.5, users), 1000).astype(int)
    )
    rows, columns = _pairs(rows, random.integers(items, size=rows.size), (users, items)).nonzero()
    is_test = random.random(rows.size) < 0.21
    test, training = (
        _pairs(rows[own], columns[own], (users, items)) for own in (is_test, ~is_test)
    )
    user_vectors = (test + training).astype(np.float32) @ item_vectors
    options = {"ignore": Relevance.from_dense(training)}
    vectors = (user_vectors, item_vectors, "dot")
    return Data(
        None,
        Relevance.from_dense(test),
        lambda: test,
        ["recall@20", "nDCG@20"],
        "rows",
        options,
        training,
        vectors,
    )


def retriever(items=1_000_000, dimensions=384, metrics=("nDCG@10", "recall@100"), queries=1000):
    """Unit vectors, and five relevant documents a query."""
    random = np.random.default_rng(0)
    gallery = random.standard_normal((items, dimensions), np.float32)
    gallery /= np.sqrt(np.einsum("ij,ij->i", gallery, gallery))[:, None]
    relevant = random.choice(items, (queries, 5), replace=False)
    noise = random.standard_normal((queries, dimensions), np.float32) / 5
    grades = _pairs(np.arange(queries).repeat(5), relevant.ravel(), (queries, items))
    vectors = (gallery[relevant].sum(axis=1) + noise, gallery, "dot")
    return Data(
        None, Relevance.from_dense(grades), lambda: grades, list(metrics), embeddings=vectors
    )


def mapped(shape, path):
    """Ten labels, and scores in a file."""
    random = np.random.default_rng(0)
    queries, items = (random.integers(10, size=count) for count in shape)
    file = np.lib.format.open_memmap(path, "w+", np.float32, shape)
    for start in range(0, shape[0], 1000):
        file[start : start + 1000] = _noisy(queries[start : start + 1000, None] == items, 1, start)
    file.flush()
    relevance = Relevance.from_labels(queries, items)
    metrics, options = ["graded_mAP", "nDCG@R"], {"memory": "256MB"}
    return Data(np.load(path, mmap_mode="r"), relevance, None, metrics, "both", options)


@dataclass
class TrecFiles:
    run: str
    qrels: str
    scores = None


def trec_files(folder, queries=7000, depth=1000):
    random = np.random.default_rng(0)
    files = TrecFiles(str(folder / "run.txt"), str(folder / "qrels.txt"))
    with open(files.run, "w") as run, open(files.qrels, "w") as qrels:
        for query in range(queries):
            documents = random.choice(8_800_000, depth + 10, replace=False).tolist()
            # Distinct in float32 too, to which pytrec_eval narrows them.
            scores = (np.sort(random.choice(300_000, depth, replace=False))[::-1] / 1e4).tolist()
            run.writelines(
                f"{query} Q0 D{document} {rank} {score:.4f} system\n"
                for rank, (document, score) in enumerate(zip(documents, scores, strict=False), 1)
            )
            places = np.unique(((depth + 10) * random.random(12) ** 3).astype(int))
            qrels.writelines(f"{query} 0 D{documents[at]} {1 + at % 3}\n" for at in places)
    return files
