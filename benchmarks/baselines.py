"""What people write by hand. Each public function prepares, untimed, the call that is timed.

What depends only on the relevance is prepared too, as it is in a `Relevance`.
"""

import numpy as np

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
        ideal = (ranked(grades, grades) * mask / logs).sum(axis=1)
        gain = (ranked(scores, grades) * mask / logs).sum(axis=1)
        return np.mean(gain / ideal)

    sides = {"rows": (data.scores, data.grades), "columns": (data.scores.T, data.grades.T)}
    functions = {"graded_mAP": mean_precision, "nDCG@R": mean_gain}
    return lambda: {
        (name, direction): function(*side)
        for name, function in functions.items()
        for direction, side in sides.items()
    }


def numpy_sort(data):
    """A blocked full sort. It is the faster, unstable one unless ties would change the value."""
    kind = "stable" if data.embeddings else None

    def rank(scores, grades):
        return np.take_along_axis(grades, np.argsort(-scores, axis=1, kind=kind), axis=1)

    return _blocked(data, data.metrics, np, np.asarray, rank, "cpu")


def torch_sort(data, metrics=None, device="cpu"):
    """A blocked, stable `torch.sort`."""
    import torch

    def rank(scores, grades):
        order = torch.sort(scores.contiguous(), dim=1, descending=True, stable=True).indices
        return grades.gather(1, order)

    def put(array):
        return torch.as_tensor(array, device=device)

    return _blocked(data, metrics or data.metrics, torch, put, rank, device)


def _blocked(data, metrics, xp, put, rank, device):
    """Rank blocks of queries with `rank`, in the library `xp`, to which `put` hands an array."""
    sides = {
        direction: _prepare(grades, metrics, put)
        for direction, grades in _grades_by_direction(data).items()
    }
    vectors = [put(side) for side in data.embeddings[:2]]
    matrix = None if vectors else put(data.scores)
    ignored = None if data.ignored is None else put(data.ignored)

    def run():
        all_scores = vectors[0] @ vectors[1].T if vectors else matrix
        if ignored is not None:
            all_scores = xp.where(ignored, -np.inf, all_scores)
        values = {}
        for direction, (grades, places, totals) in sides.items():
            scores = all_scores.T if direction == "columns" else all_scores
            step = max(1, _BLOCK_CELLS[device] // scores.shape[1])
            blocks = []
            for start in range(0, len(scores), step):
                rows = slice(start, start + step)
                gains = rank(scores[rows], grades[rows])
                block_totals = {key: total[rows] for key, total in totals.items()}
                blocks.append(_per_query(xp, gains, places, block_totals, metrics))
            for name in metrics:
                per_query = xp.concatenate([block[name] for block in blocks])
                per_query = np.array(per_query[totals["R"] > 0].tolist(), float)
                values[name, direction] = (np.median if "median" in name else np.mean)(per_query)
        return values

    return run


def _grades_by_direction(data):
    grades = data.grades if data.ignored is None else data.grades & ~data.ignored
    if grades.dtype != bool:
        grades = grades.astype(np.float32)
    return {side: grades.T if side == "columns" else grades for side in data.directions}


def _prepare(grades, metrics, put):
    """The grades, the ranks from 1, and each query's denominators."""
    places = np.arange(1, grades.shape[1] + 1, dtype=np.float32)
    totals = {"R": (grades > 0).sum(axis=1), "ones": (grades == 1).sum(axis=1).clip(1)}
    if any("nDCG" in name for name in metrics):
        totals["ideal"] = np.sort(grades)[:, ::-1] @ (1 / np.log2(places + 1))
    totals = {key: put(total) for key, total in totals.items()}
    return put(np.ascontiguousarray(grades)), put(places), totals


def _per_query(xp, gains, places, totals, metrics):
    """Each metric's values, from the grades in rank order."""
    values, first_rank = {}, None
    for name in metrics:
        if name in ("mAP", "graded_mAP"):
            hits = gains if gains.dtype == xp.bool else gains == 1
            precision_sums = (gains.cumsum(1, dtype=xp.float32) * hits / places).sum(1)
            values[name] = precision_sums / totals["ones"]
        elif "nDCG" in name:
            kept = gains * (places <= totals["R"][:, None]) if name.endswith("@R") else gains
            values[name] = (kept / xp.log2(places + 1)).sum(1) / totals["ideal"]
        elif name == "mINP":
            values[name] = totals["R"] / xp.amax(gains * places, 1)
        else:
            if first_rank is None:
                first_rank = gains.view(xp.uint8).argmax(1) + 1
            values[name] = first_rank <= cutoff(name) if name.startswith("hit@") else first_rank
    return values


def cutoff(metric):
    """The k of a name such as "nDCG@10", or 0 if it has none."""
    depth = metric.partition("@")[2]
    return int(depth) if depth.isdecimal() else 0


def deepest_cutoff(data):
    return max(map(cutoff, data.metrics))


def torch_topk(data):
    """`torch.topk`, for nDCG, recall and hit at fixed cutoffs."""
    import torch

    metrics, depth = [name for name in data.metrics if cutoff(name)], deepest_cutoff(data)
    matrix = torch.from_numpy(data.scores)
    ignored = None if data.ignored is None else torch.from_numpy(data.ignored)
    sides = {}
    for direction, grades in _grades_by_direction(data).items():
        grades = torch.from_numpy(np.ascontiguousarray(grades))
        best = torch.cat([part.float().topk(depth).values for part in grades.split(1000)])
        counts = torch.cat([(part > 0).sum(1) for part in grades.split(1000)])
        sides[direction] = (grades, best, counts)

    def run():
        scores = matrix if ignored is None else matrix.masked_fill(ignored, -np.inf)
        values = {}
        for direction, (grades, best, counts) in sides.items():
            top = (scores.T if direction == "columns" else scores).topk(depth, dim=1).indices
            gains = grades.gather(1, top).float()
            for name in metrics:
                values[name, direction] = _mean_at_cutoff(name, gains, best, counts)
        return values

    return run


def _mean_at_cutoff(name, gains, best, counts):
    """From the grades of the top items, the best possible ones, and each query's R."""
    import torch

    k = cutoff(name)
    if name.startswith("nDCG"):
        discounts = 1 / torch.log2(torch.arange(k) + 2.0)
        per_query = (gains[:, :k] @ discounts) / (best[:, :k] @ discounts)
    else:
        hits = (gains[:, :k] > 0).sum(1)
        per_query = hits / counts if name.startswith("recall") else hits > 0
    return float(per_query[counts > 0].double().mean())


def values_from_top(data, top):
    """The metrics, from sparse binary grades and each query's best items; (queries, depth)."""
    import torch

    queries, depth = top.shape
    counts = torch.from_numpy(np.diff(data.grades.indptr))
    best = (torch.arange(depth) < counts[:, None]).float()
    hits = data.grades[np.arange(queries).repeat(depth), top.ravel()]
    gains = torch.from_numpy(hits).float().view(queries, depth)
    return {(name, "rows"): _mean_at_cutoff(name, gains, best, counts) for name in data.metrics}


def product_and_topk(data):
    """A blocked product and `torch.topk`, after ignoring pairs or taking the best chunks."""
    import torch

    queries, items = map(torch.from_numpy, data.embeddings[:2])
    documents = data.embedding_options.get("item_ids")
    depth, step = deepest_cutoff(data), max(1, 32_000_000 // len(items))

    def run():
        top = []
        for start in range(0, len(queries), step):
            scores = queries[start : start + step] @ items.T
            if data.ignored is not None:
                scores[data.ignored[start : start + step].nonzero()] = -np.inf
            if documents is not None:
                best = torch.full((len(scores), data.grades.shape[1]), -np.inf)
                index = torch.from_numpy(documents).expand_as(scores)
                scores = best.scatter_reduce_(1, index, scores, "amax")
            top.append(scores.topk(depth).indices.numpy())
        return values_from_top(data, np.concatenate(top))

    return run


def nearest_neighbour(data):
    """P@1 of one set against itself, from a blocked product and `torch.topk`."""
    import torch

    points, labels = torch.from_numpy(data.embeddings[0]), torch.from_numpy(data.grades)
    has_peer = torch.bincount(labels)[labels] > 1

    def run():
        nearest = torch.cat([(part @ points.T).topk(2).indices[:, 1] for part in points.split(512)])
        return {("P@1", "rows"): float((labels[nearest] == labels)[has_peer].double().mean())}

    return run


def filtered_ranks(data, batch=512):
    """Link prediction in torch: mask the known answers, and count the scores ahead."""
    import torch

    all_scores = torch.from_numpy(data.scores)
    answers = torch.from_numpy(data.grades.indices).long()[:, None]

    def run():
        ranks = []
        for start in range(0, len(all_scores), batch):
            rows = slice(start, start + batch)
            scores, known = all_scores[rows].clone(), data.ignored[rows].tocoo()
            true_scores = scores.gather(1, answers[rows])
            scores[known.row, known.col] = -torch.inf
            best_ranks = (scores > true_scores).sum(1) + 1
            worst_ranks = (scores >= true_scores).sum(1) + 1
            ranks.append((best_ranks + worst_ranks) / 2)
        ranks = torch.cat(ranks).double()
        values = {("MRR", "rows"): (1 / ranks).mean(), ("mean_rank", "rows"): ranks.mean()}
        for k in (1, 3, 10):
            values[f"hit@{k}", "rows"] = (ranks <= k).double().mean()
        return values

    return run


def one_read(data):
    """One plain read of the scores. It gives no values."""

    def run():
        data.scores.max()

    return run


def _factors(data):
    """The two matrices that are multiplied: of vectors, or of all the tokens."""
    queries = data.embeddings[0]
    items = data.embeddings[1] if len(data.embeddings) > 1 else queries
    if isinstance(queries, list):
        return np.concatenate(queries), np.concatenate(items)
    return queries, items


def product_in_tiles(data):
    """The bare product, in tiles that stay in the cache. It gives no values."""
    queries, items = _factors(data)
    tile = np.empty((min(len(queries), 1024), 2048), items.dtype)

    def run():
        for left in range(0, len(items), tile.shape[1]):
            for top in range(0, len(queries), len(tile)):
                rows, columns = queries[top : top + len(tile)], items[left : left + tile.shape[1]]
                np.matmul(rows, columns.T, out=tile[: len(rows), : len(columns)])

    return run


def product_in_strips(data):
    """The bare product, 1,024 rows at a time. It gives no values."""
    short, long = sorted(_factors(data), key=len)
    strip = np.empty((1024, len(short)), short.dtype)

    def run():
        for start in range(0, len(long), len(strip)):
            rows = long[start : start + len(strip)]
            np.matmul(rows, short.T, out=strip[: len(rows)])

    return run
