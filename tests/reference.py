"""The metrics by their formulas, one query at a time, in plain Python."""

import math
from itertools import groupby, permutations, product

NAN = math.nan


def ranks_of_probes(scores, probes, lower_is_better):
    """The ranker contract for one query: (item, rank, tie start, tie size), best first."""
    order = sorted(range(len(scores)), key=scores.__getitem__, reverse=not lower_is_better)
    found, rank = [], 1
    for _, group in groupby(order, key=scores.__getitem__):
        group = list(group)
        found += [(item, rank + at, rank, len(group)) for at, item in enumerate(group)]
        rank += len(group)
    wanted = set(probes)
    return [entry for entry in found if entry[0] in wanted]


def orders(scores, grades, ties):
    """Every order of the grades that the tie rule allows."""
    items = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    groups = [[grades[i] for i in group] for _, group in groupby(items, key=scores.__getitem__)]
    arrange = {
        "first": lambda group: [group],
        "last": lambda group: [group[::-1]],
        "best": lambda group: [sorted(group, reverse=True)],
        "worst": lambda group: [sorted(group)],
        # Each distinct order stands for equally many permutations.
        "average": lambda group: set(permutations(group)),
    }[ties]
    return [[g for part in parts for g in part] for parts in product(*map(arrange, groups))]


def _dcg(grades, k, exp):
    gains = [2**g - 1 if exp else g for g in grades[:k]]
    return sum(gain / math.log2(i + 1) for i, gain in enumerate(gains, 1))


def value(name, ranked, judged):
    """One metric of the grades in rank order. `judged` has every grade, retrieved or not."""
    stem, _, cutoff = name.partition("@")
    stem, _, listed = stem.rstrip(")").partition("(")
    options = dict(option.split("=") for option in listed.split(",") if option)
    least = float(options.get("rel", 5e-324))
    total = sum(g >= least for g in judged)
    if total == 0:
        return NAN
    k = total if cutoff == "R" else int(cutoff) if cutoff else 10**9
    hits = [i for i, g in enumerate(ranked, 1) if g >= least]
    early = [r for r in hits if r <= k]
    divisor = {"R": total, "min": min(k, total), "hits": len(early) or 1}[options.get("norm", "R")]
    exp = options.get("gain") == "exp"
    if stem == "graded_mAP":
        ones = [sum(ranked[:i]) / i for i in hits if ranked[i - 1] == 1]
        return sum(ones) / judged.count(1) if 1 in judged else NAN
    if options.get("rule") == "trapezoid":
        sides = [((j - 1) / (r - 1) if r > 1 else 1) + j / r for j, r in enumerate(hits, 1)]
        return sum(sides) / (2 * total)
    return {
        "mAP": lambda: sum(j / r for j, r in enumerate(early, 1)) / divisor,
        "DCG": lambda: _dcg(ranked, k, exp),
        "nDCG": lambda: _dcg(ranked, k, exp) / _dcg(sorted(judged, reverse=True), k, exp),
        "P": lambda: len(early) / k,
        "recall": lambda: len(early) / divisor,
        "hit": lambda: float(bool(early)),
        "MRR": lambda: 1 / early[0] if early else 0.0,
        "mean_rank": lambda: hits[0],
        "median_rank": lambda: hits[0],
        "mINP": lambda: total / hits[-1] if len(hits) == total else 0.0,
    }[stem]()


def per_query(names, scores, grades, ties="first", ignored=None, retrieved=None):
    """{name: a value for each row}, from numpy matrices."""
    values = {name: [] for name in names}
    for row, (row_scores, row_grades) in enumerate(
        zip(scores.tolist(), grades.tolist(), strict=True)
    ):
        kept = [i for i in range(len(row_scores)) if ignored is None or not ignored[row, i]]
        listed = [i for i in kept if retrieved is None or retrieved[row, i]]
        judged = [max(row_grades[i], 0) for i in kept]
        every = orders(
            [row_scores[i] for i in listed], [max(row_grades[i], 0) for i in listed], ties
        )
        for name in names:
            values[name].append(sum(value(name, order, judged) for order in every) / len(every))
    return values


AVERAGED = [
    *("graded_mAP", "mAP", "mAP@3", "mAP@R", "mAP(norm=min)@2", "mAP(rel=1)", "DCG", "DCG@2"),
    *("nDCG", "nDCG@R", "nDCG@4", "nDCG(gain=exp)@3", "P@1", "P@R", "P@50", "P(rel=0.5)@3"),
    *("recall@3", "recall(norm=min)@2", "hit@1", "hit@3", "hit(rel=1)@R", "MRR", "MRR@2"),
    *("mean_rank", "median_rank", "mAP(rule=trapezoid)", "mAP(norm=hits)", "mAP(norm=hits)@1"),
    *("mAP(norm=hits)@3", "mAP(norm=hits,rel=1)@R"),
]
EVERY = [*AVERAGED, "mINP"]
