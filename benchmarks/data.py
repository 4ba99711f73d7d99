"""Generated inputs with the shapes and densities of real ones."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from retreval import Embeddings, Relevance
from retreval.cli import demo_data

# What the stable sorts of the baselines give. Stated only where ties move the values.
_LOWER_INDEX_FIRST = {"ties": "first"}
_TOP_METRICS = ["nDCG@10", "recall@100"]


@dataclass
class Data:
    """One workload's inputs, as retreval and as the other contenders take them."""

    relevance: Relevance
    metrics: list[str]
    make_grades: Callable | None = None  # called only if needed, as the matrix can be large
    scores: np.ndarray | None = None  # (queries, items); None where there are embeddings
    embeddings: tuple = ()  # the positional arguments of `Embeddings`
    embedding_options: dict = field(default_factory=dict)  # and its keywords
    direction: str = "rows"
    options: dict = field(default_factory=dict)  # more keywords of `evaluate`
    ignored: np.ndarray | sparse.csr_array | None = None  # (queries, items): the removed pairs

    @cached_property
    def grades(self):
        """A dense or sparse (queries, items) matrix; for one set against itself, its labels."""
        return self.make_grades()

    @property
    def directions(self):
        return ["rows", "columns"] if self.direction == "both" else [self.direction]

    def source(self):
        """The scores as `evaluate` takes them. Making `Embeddings` is part of the work."""
        if self.embeddings:
            return Embeddings(*self.embeddings, **self.embedding_options)
        return self.scores


def _noisy(hits, signal, seed=0):
    """Scores that favour the hits. All are above 0, since torchmetrics drops the others."""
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


def mean_jaccard(label_sets):
    """EPIC-KITCHENS-100's grades, from the label sets of verbs and of nouns."""
    verbs, nouns = label_sets
    return (_jaccard(*verbs) + _jaccard(*nouns)) / 2


def _pairs(rows, columns, shape):
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def _unit(vectors):
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


def epic(shape=demo_data.EPIC_SHAPE):
    scores, label_sets = demo_data.generate(shape)
    return Data(
        scores=scores,
        relevance=Relevance.from_label_sets(label_sets),
        make_grades=lambda: mean_jaccard(label_sets),
        metrics=["graded_mAP", "nDCG@R"],
        direction="both",
    )


def epic_top_ten(shape):
    return replace(epic(shape), metrics=["nDCG@10"], direction="rows")


def epic_all_equal(shape):
    return replace(epic(shape), scores=np.ones(shape, np.float32), options=_LOWER_INDEX_FIRST)


def uniform(shape, relevant, metrics=("mAP",), direction="both"):
    """Each row has `relevant` items, at random."""
    random = np.random.default_rng(1)
    hits = random.permuted(np.broadcast_to(np.arange(shape[1]) < relevant, shape), axis=1)
    return Data(
        scores=_noisy(hits, signal=1),
        relevance=Relevance.from_dense(hits),
        make_grades=lambda: hits,
        metrics=list(metrics),
        direction=direction,
    )


# By name: what is done to normally distributed scores.
AWKWARD = {
    "all equal": np.ones_like,
    "five values": lambda scores: np.clip(scores.round(), -2, 2),
    "sorted": lambda scores: np.sort(np.sort(scores, axis=0), axis=1),
    "softmax": lambda scores: np.exp(10 * scores - 40),
    "outliers": lambda scores: np.where(scores < -1.5, np.float32(-1e30), scores),
    "two tight clusters": lambda scores: np.sign(scores) * (1 + np.abs(scores) * np.float32(1e-4)),
    "all relevant": lambda scores: scores,
}


def awkward(shape, kind):
    data = uniform(shape, relevant=shape[1] if kind == "all relevant" else shape[1] // 10)
    return replace(data, scores=AWKWARD[kind](data.scores - 8), options=_LOWER_INDEX_FIRST)


def image_text(images):
    """Five captions an image."""
    captions, pictures = np.arange(images).repeat(5), np.arange(images)
    hits = captions[:, None] == pictures
    return Data(
        scores=_noisy(hits, signal=3.3),
        relevance=Relevance.from_labels(captions, pictures),
        make_grades=lambda: hits,
        metrics=["hit@1", "hit@5", "hit@10", "median_rank", "mean_rank"],
        direction="both",
    )


def reid(shape, identities):
    """Six cameras. A person's pictures from the query's own camera are ignored."""
    random = np.random.default_rng(0)
    query_people, item_people = (random.integers(identities, size=count) for count in shape)
    query_cameras, item_cameras = (random.integers(6, size=count) for count in shape)
    hits = query_people[:, None] == item_people
    cameras = (query_cameras, item_cameras)
    return Data(
        scores=_noisy(hits, signal=4),
        relevance=Relevance.from_labels(query_people, item_people, cameras=cameras),
        make_grades=lambda: hits,
        metrics=["mAP", "hit@1", "hit@5", "hit@10", "mINP"],
        ignored=hits & (query_cameras[:, None] == item_cameras),
    )


def link_prediction(shape):
    """One answer a query, and other known ones: 1% of the entities on average, very unevenly."""
    random = np.random.default_rng(0)
    queries, entities = shape
    answers = random.integers(entities, size=queries)
    scores = random.random(shape, np.float32)
    scores[np.arange(queries), answers] = 1 - random.random(queries) ** 8

    counts = random.lognormal(np.log(entities / 100) - 1.1, 1.5, queries)
    rows = np.arange(queries).repeat(np.minimum(counts.astype(int), entities // 2))
    relevant = _pairs(np.arange(queries), answers, shape)
    known = relevant + _pairs(rows, random.integers(entities, size=rows.size), shape)
    return Data(
        scores=scores,
        relevance=Relevance.from_dense(relevant),
        make_grades=lambda: relevant,
        metrics=["MRR", "hit@1", "hit@3", "hit@10", "mean_rank"],
        options={"protocol": "link-prediction", "ignore": known},
        ignored=known,
    )


def mapped(shape, path):
    """Ten labels, and scores in a file."""
    random = np.random.default_rng(0)
    queries, items = (random.integers(10, size=count) for count in shape)
    file = np.lib.format.open_memmap(path, "w+", np.float32, shape)
    for start in range(0, shape[0], 1000):
        rows = slice(start, start + 1000)
        file[rows] = _noisy(queries[rows, None] == items, signal=1, seed=start)
    file.flush()
    return Data(
        scores=np.load(path, mmap_mode="r"),
        relevance=Relevance.from_labels(queries, items),
        metrics=["graded_mAP", "nDCG@R"],
        direction="both",
        options={"memory": "256MB"},
    )


def image_text_embeddings(images, dimensions=512):
    """Five captions an image."""
    random = np.random.default_rng(0)
    pictures = random.standard_normal((images, dimensions), np.float32)
    labels = np.arange(images).repeat(5)
    captions = pictures[labels] + 8 * random.standard_normal((5 * images, dimensions), np.float32)
    return Data(
        embeddings=(pictures, captions),
        relevance=Relevance.from_labels(np.arange(images), labels),
        metrics=["hit@1", "hit@5", "hit@10", "median_rank", "mean_rank"],
        direction="both",
        options={"protocol": "image-text"},
    )


def one_set(count, classes, dimensions=128, noise=1.4):
    """Unit vectors around their classes' centres, to be searched against themselves."""
    random = np.random.default_rng(0)
    labels = random.permutation(count) % classes
    points = random.standard_normal((classes, dimensions), np.float32)[labels]
    points += noise * random.standard_normal(points.shape, np.float32)
    return Data(
        embeddings=(_unit(points),),
        relevance=Relevance.from_labels(labels),
        make_grades=lambda: labels,
        metrics=["P@1", "P@R", "mAP@R"],
        options={"protocol": "metric-learning"},
    )


def metric_learning(count):
    """The class sizes of Stanford Online Products, and full mAP beside the protocol's metrics."""
    data = one_set(count, classes=count * 11_316 // 60_502)
    return replace(data, metrics=[*data.metrics, "mAP"])


def people(shape, identities):
    """Embeddings for re-identification, without cameras."""
    random = np.random.default_rng(0)
    queries = shape[0]
    labels = random.integers(identities, size=sum(shape))
    points = random.standard_normal((identities, 256), np.float32)[labels]
    points += 1.9 * random.standard_normal(points.shape, np.float32)
    return Data(
        embeddings=(points[:queries], points[queries:], "euclidean"),
        relevance=Relevance.from_labels(labels[:queries], labels[queries:]),
        metrics=["mAP"],
    )


def hashing(shape):
    """Codes of 64 bits, as −1 and 1, in ten classes."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((10, 64))
    query_labels, item_labels = (random.integers(10, size=count) for count in shape)

    def codes(labels):
        points = centres[labels] + 1.5 * random.standard_normal((len(labels), 64))
        return np.sign(points).astype(np.float32)

    return Data(
        embeddings=(codes(query_labels), codes(item_labels), "hamming"),
        relevance=Relevance.from_labels(query_labels, item_labels),
        make_grades=lambda: query_labels[:, None] == item_labels,
        metrics=["mAP"],
        options=_LOWER_INDEX_FIRST,
    )


def recommender(shape, dimensions=64):
    """As in Gowalla: about 27 training and 7 test items a user, and a few users with far more."""
    random = np.random.default_rng(0)
    users, items = shape
    item_vectors = random.standard_normal((items, dimensions), np.float32)
    counts = np.minimum(10 + 36 * random.pareto(2.5, users), 1000).astype(int)
    rows = np.arange(users).repeat(counts)
    rows, columns = _pairs(rows, random.integers(items, size=rows.size), shape).nonzero()
    is_test = random.random(rows.size) < 0.21
    test = _pairs(rows[is_test], columns[is_test], shape)
    training = _pairs(rows[~is_test], columns[~is_test], shape)
    user_vectors = (test + training).astype(np.float32) @ item_vectors
    return Data(
        embeddings=(user_vectors, item_vectors, "dot"),
        relevance=Relevance.from_dense(test),
        make_grades=lambda: test,
        metrics=["recall@20", "nDCG@20"],
        options={"ignore": Relevance.from_dense(training)},
        ignored=training,
    )


def _draw_positives(random, shape):
    """Five relevant items for each query, none of them shared; shape (queries, 5)."""
    return random.choice(shape[1], (shape[0], 5), replace=False)


def _search(embeddings, positives, shape, metrics=_TOP_METRICS, **embedding_options):
    grades = _pairs(np.arange(shape[0]).repeat(5), positives.ravel(), shape)
    return Data(
        embeddings=embeddings,
        embedding_options=embedding_options,
        relevance=Relevance.from_dense(grades),
        make_grades=lambda: grades,
        metrics=metrics,
    )


def retriever(shape, dimensions):
    """Items of length 1, and queries near the sum of their relevant items."""
    random = np.random.default_rng(0)
    items = _unit(random.standard_normal((shape[1], dimensions), np.float32))
    positives = _draw_positives(random, shape)
    noise = random.standard_normal((shape[0], dimensions), np.float32) / 5
    return _search((items[positives].sum(axis=1) + noise, items, "dot"), positives, shape)


def packed_codes(shape, bits):
    """Random codes. The relevant ones are far from the cutoff, so no tie moves recall@100."""
    random = np.random.default_rng(0)
    queries, items = (random.integers(256, size=(n, bits // 8), dtype=np.uint8) for n in shape)
    positives = _draw_positives(random, shape)
    distances = np.array([1, 2, 3, 7, 8]) * bits // 16
    flips = np.broadcast_to(np.arange(bits) < distances[:, None], (shape[0], 5, bits))
    items[positives] = queries[:, None] ^ np.packbits(random.permuted(flips, axis=2), axis=2)
    return _search((queries, items, "hamming"), positives, shape, ["recall@100"], packed=True)


def token_sets(shape, dimensions=128):
    """Queries of 32 tokens, and items of 30 to 180. Two tokens of each relevant item are echoed."""
    random = np.random.default_rng(0)
    lengths = random.integers(30, 181, shape[1])
    items = [_unit(random.standard_normal((length, dimensions), np.float32)) for length in lengths]
    positives = _draw_positives(random, shape)
    queries = []
    for relevant in positives:
        tokens = random.standard_normal((32, dimensions), np.float32)
        tokens[:10] += 8 * np.concatenate([items[item][:2] for item in relevant])
        queries.append(_unit(tokens))
    return _search((queries, items, "maxsim"), positives, shape)


def sparse_vectors(shape, vocabulary=30_522):
    """Queries of 30 terms, and items of 120. A query has three terms of each relevant item."""
    random = np.random.default_rng(0)
    item_terms = random.integers(vocabulary, size=(shape[1], 120), dtype=np.int32)
    query_terms = random.integers(vocabulary, size=(shape[0], 30), dtype=np.int32)
    positives = _draw_positives(random, shape)
    query_terms[:, :15] = item_terms[positives, :3].reshape(-1, 15)

    def weighted(terms):
        offsets = np.arange(len(terms) + 1, dtype=np.int32) * terms.shape[1]
        weights = random.random(terms.size, np.float32)
        matrix = sparse.csr_matrix((weights, terms.ravel(), offsets), (len(terms), vocabulary))
        matrix.sum_duplicates()
        return matrix

    return _search((weighted(query_terms), weighted(item_terms), "dot"), positives, shape)


def chunks(shape, dimensions=128):
    """Documents of four chunks on average, in order. The shape counts the documents."""
    random = np.random.default_rng(0)
    counts = 1 + np.bincount(random.integers(shape[1], size=3 * shape[1]), minlength=shape[1])
    documents = np.arange(shape[1]).repeat(counts)
    vectors = _unit(random.standard_normal((len(documents), dimensions), np.float32))
    positives = _draw_positives(random, shape)
    noise = random.standard_normal((shape[0], dimensions), np.float32) / 8
    queries = vectors[documents.searchsorted(positives)].sum(axis=1) + noise
    embeddings = (queries, vectors, "dot")
    return _search(embeddings, positives, shape, item_ids=documents, repeats="best")
