"""What people write by hand. Each function prepares, untimed, the call that is timed."""

import numpy as np
import pytest

_BLOCK_CELLS = {"cpu": 2_000_000, "cuda": 200_000_000}


def published_script(data):
    """The passes that the EPIC-KITCHENS-100 script makes over the whole matrix."""

    def ranked(scores, grades):
        return grades[np.arange(len(grades))[:, None], np.argsort(-scores)]

    def mean_precision(scores, grades):
        gains = ranked(scores, grades)
        totals = np.cumsum(gains, axis=1, dtype=np.float64)
        totals[gains != 1] = 0
        precisions = totals / np.arange(1, grades.shape[1] + 1)
        return np.mean(precisions.sum(axis=1) / (gains == 1).sum(axis=1))

    def mean_gain(scores, grades):
        mask = (np.sort(grades)[:, ::-1] > 0).astype(int)
        logs = np.log2(np.arange(grades.shape[1]) + 2)
        ideal, found = ((ranked(by, grades) * mask / logs).sum(axis=1) for by in (grades, scores))
        return np.mean(found / ideal)

    sides = {"rows": (data.scores, data.grades), "columns": (data.scores.T, data.grades.T)}
    functions = {"graded_mAP": mean_precision, "nDCG@R": mean_gain}
    return lambda: {
        (name, direction): function(*side)
        for name, function in functions.items()
        for direction, side in sides.items()
    }


def numpy_sort(data):
    """A blocked full sort. It is the faster, unstable one unless ties would change the figure."""
    kind = "stable" if data.embeddings else None

    def rank(scores, grades):
        return np.take_along_axis(grades, np.argsort(-scores, axis=1, kind=kind), axis=1)

    return _blocked(data, data.metrics, np, np.asarray, rank, "cpu")


def torch_sort(data, metrics=None, device="cpu"):
    """A blocked, stable `torch.sort`."""
    torch = pytest.importorskip("torch")

    def rank(scores, grades):
        order = torch.sort(scores.contiguous(), dim=1, descending=True, stable=True).indices
        return grades.gather(1, order)

    def put(array):
        return torch.as_tensor(array, device=device)

    return _blocked(data, metrics or data.metrics, torch, put, rank, device)


def _blocked(data, metrics, xp, put, rank, device):
    """What does not depend on the scores is prepared, as a Relevance is."""
    grades = data.grades if data.ignored is None else data.grades & ~data.ignored
    grades = grades if grades.dtype == bool else grades.astype(np.float32)
    sides = {
        direction: _prepare(grades.T if direction == "columns" else grades, metrics, put)
        for direction in data.directions
    }
    matrix, ignored = put(data.scores), None if data.ignored is None else put(data.ignored)
    vectors = [put(side) for side in data.embeddings[:2]]

    def run():
        scores = vectors[0] @ vectors[1].T if vectors else matrix
        scores = scores if ignored is None else xp.where(ignored, -np.inf, scores)
        figures = {}
        for direction, (own_grades, places, per_query) in sides.items():
            own = scores.T if direction == "columns" else scores
            step = max(1, _BLOCK_CELLS[device] // own.shape[1])
            blocks = []
            for start in range(0, len(own), step):
                span = slice(start, start + step)
                gains = rank(own[span], own_grades[span])
                known = {key: values[span] for key, values in per_query.items()}
                blocks.append(_per_query(xp, gains, places, known, metrics))
            for name in metrics:
                values = xp.concatenate([block[name] for block in blocks])
                values = np.array(values[per_query["R"] > 0].tolist(), float)
                figures[name, direction] = (np.median if "median" in name else np.mean)(values)
        return figures

    return run


def _prepare(grades, metrics, put):
    places = np.arange(1, grades.shape[1] + 1, dtype=np.float32)
    per_query = {"R": (grades > 0).sum(axis=1), "ones": (grades == 1).sum(axis=1).clip(1)}
    if any("nDCG" in name for name in metrics):
        per_query["ideal"] = np.sort(grades)[:, ::-1] @ (1 / np.log2(places + 1))
    per_query = {key: put(values) for key, values in per_query.items()}
    return put(np.ascontiguousarray(grades)), put(places), per_query


def _per_query(xp, gains, places, known, metrics):
    found, first = {}, None
    for name in metrics:
        if name in ("mAP", "graded_mAP"):
            hits = gains if gains.dtype == xp.bool else gains == 1
            found[name] = (gains.cumsum(1, dtype=xp.float32) * hits / places).sum(1) / known["ones"]
        elif "nDCG" in name:
            kept = gains * (places <= known["R"][:, None]) if name.endswith("@R") else gains
            found[name] = (kept / xp.log2(places + 1)).sum(1) / known["ideal"]
        elif name == "mINP":
            found[name] = known["R"] / xp.amax(gains * places, 1)
        else:
            first = gains.view(xp.uint8).argmax(1) + 1 if first is None else first
            found[name] = first <= int(name[4:]) if name.startswith("hit@") else first
    return found


def torch_topk(data, metrics=None, device="cpu"):
    """A blocked `torch.topk`, for nDCG, recall, P and hit at fixed cutoffs."""
    torch = pytest.importorskip("torch")
    metrics = metrics or [name for name in data.metrics if name.partition("@")[2].isdecimal()]
    cutoffs = {name: int(name.partition("@")[2]) for name in metrics}
    deepest = max(cutoffs.values())
    discounts = 1 / torch.log2(torch.arange(deepest, device=device) + 2.0)
    grades = data.grades if data.ignored is None else data.grades & ~data.ignored
    grades = grades if grades.dtype == bool else grades.astype(np.float32)
    ignored = None if data.ignored is None else torch.as_tensor(data.ignored, device=device)
    matrix, sides = torch.as_tensor(data.scores, device=device), {}
    for direction in data.directions:
        own = torch.as_tensor(np.ascontiguousarray(grades.T) if direction == "columns" else grades)
        best = torch.cat([part.float().topk(deepest).values for part in own.split(1000)])
        counts = torch.cat([(part > 0).sum(1) for part in own.split(1000)])
        sides[direction] = [part.to(device) for part in (own, best, counts)]

    def run():
        scores = matrix if ignored is None else matrix.masked_fill(ignored, -np.inf)
        figures = {}
        for direction, (own, best, counts) in sides.items():
            top = (scores.T if direction == "columns" else scores).topk(deepest, dim=1).indices
            gains = own.gather(1, top).float()
            for name, k in cutoffs.items():
                values = _at_cutoff(name, gains[:, :k], best[:, :k], discounts[:k], counts)
                figures[name, direction] = float(values[counts > 0].double().mean())
        return figures

    return run


def _at_cutoff(name, gains, best, discounts, counts):
    if name.startswith("nDCG"):
        return (gains @ discounts) / (best @ discounts)
    hits = (gains > 0).sum(1)
    return {"recall": hits / counts, "P": hits / gains.shape[1], "hit": hits > 0}[
        name.partition("@")[0]
    ]


def product_and_topk(data):
    """A blocked product and `torch.topk`, with sparse relevance and ignored pairs."""
    torch = pytest.importorskip("torch")
    queries, items = map(torch.from_numpy, data.embeddings[:2])
    cutoffs = {name: int(name.partition("@")[2]) for name in data.metrics}
    deepest, step = max(cutoffs.values()), max(1, 32_000_000 // len(items))
    counts = torch.from_numpy(np.diff(data.grades.indptr))
    best, discounts = (
        (torch.arange(deepest) < counts[:, None]).float(),
        1 / torch.log2(torch.arange(deepest) + 2.0),
    )

    def run():
        top = []
        for start in range(0, len(queries), step):
            scores = queries[start : start + step] @ items.T
            if data.ignored is not None:
                scores[data.ignored[start : start + step].nonzero()] = -np.inf
            top.append(scores.topk(deepest).indices.numpy())
        rows = np.arange(len(queries)).repeat(deepest)
        gains = (
            torch.from_numpy(data.grades[rows, np.concatenate(top).ravel()])
            .float()
            .view(-1, deepest)
        )
        return {
            (name, "rows"): float(
                _at_cutoff(name, gains[:, :k], best[:, :k], discounts[:k], counts)[counts > 0]
                .double()
                .mean()
            )
            for name, k in cutoffs.items()
        }

    return run


def nearest_neighbour(data):
    """P@1 of one set against itself, from a blocked product and `torch.topk`."""
    torch = pytest.importorskip("torch")
    points, labels = torch.from_numpy(data.embeddings[0]), torch.from_numpy(data.grades)
    has_peer = torch.bincount(labels)[labels] > 1

    def run():
        nearest = torch.cat([(part @ points.T).topk(2).indices[:, 1] for part in points.split(512)])
        return {("P@1", "rows"): float((labels[nearest] == labels)[has_peer].double().mean())}

    return run


def product_in_tiles(data):
    """The bare product at its quickest: in tiles that stay in the cache. It gives no figure."""
    queries, items = data.embeddings[:2]
    tile = np.empty((min(len(queries), 1024), 2048), items.dtype)

    def run():
        for left in range(0, len(items), tile.shape[1]):
            for top in range(0, len(queries), len(tile)):
                rows, columns = queries[top : top + len(tile)], items[left : left + tile.shape[1]]
                np.matmul(rows, columns.T, out=tile[: len(rows), : len(columns)])

    return run


def product_alone(data):
    """The blocked matrix product that any evaluation of embeddings needs. It gives no figure."""
    (points,) = data.embeddings
    block = np.empty((1024, len(points)), points.dtype)

    def run():
        for start in range(0, len(points), len(block)):
            queries = points[start : start + len(block)]
            np.matmul(queries, points.T, out=block[: len(queries)])

    return run
