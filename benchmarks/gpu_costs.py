"""What one warm call asks of a GPU, beside hand-written torch, counted without a card.

Prints JSON. `docs/gpu.md` defines the counts.
"""

import json
from dataclasses import asdict
from functools import partial

import click
import numpy as np

import retreval
from retreval import Relevance

from .counted_card import an_h100
from .gpu_work import WORK

KERNELS = ("count", "sort")
BY_HAND = "by hand"
# The hand-written side sums in float32, and puts tied scores in the order of their items.
_TOLERANCE = 1e-4


def work_costs(card, work):
    """Return the counts of each kernel and of hand-written torch, whose values must agree."""
    expected, by_hand = card.count(work.by_hand)
    costs = {BY_HAND: asdict(by_hand)}
    for kernel in KERNELS:
        work.ours(kernel=kernel)  # fills the caches
        values, counts = card.count(partial(work.ours, kernel=kernel))
        np.testing.assert_allclose(values, expected, rtol=0, atol=_TOLERANCE, equal_nan=False)
        costs[kernel] = asdict(counts)
    return costs


def protocol_costs(card):
    """Return each protocol's counts on a small input, since a block's size adds no operation."""
    import torch

    random = np.random.default_rng(0)
    scores = random.standard_normal((300, 300), np.float32)
    labels, others = (random.integers(count, size=(2, 300)) for count in (30, 6))
    by_label = Relevance.from_labels(*labels)
    inputs = {
        "image-text": (by_label, {}),
        "metric-learning": (Relevance.from_labels(labels[0]), {}),
        "reid": (Relevance.from_labels(*labels, cameras=tuple(others)), {}),
        "oxford": (by_label, {"ignore": Relevance.from_labels(*others)}),
        "trec": (by_label, {}),
    }
    on_card = torch.as_tensor(scores, device="cuda")
    costs = {}
    for protocol, (relevance, options) in inputs.items():
        evaluate = partial(retreval.evaluate, relevance=relevance, protocol=protocol, **options)
        expected = evaluate(scores)
        sides = ("rows", "columns") if expected.columns else ("rows",)
        costs[protocol] = {"values": len(expected) * len(sides)}
        for kernel in KERNELS:
            evaluate(on_card, kernel=kernel)
            result, counts = card.count(partial(evaluate, on_card, kernel=kernel))
            assert result.engine == f"torch:cuda:0:{kernel}"
            for side in sides:
                for metric in expected:
                    values = result.per_query(metric, side)
                    np.testing.assert_allclose(values, expected.per_query(metric, side), 1e-11)
            costs[protocol][kernel] = asdict(counts)
    return costs


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*WORK, "protocols"]))
@click.option("--scale", default=1.0, show_default=True, help="Shrink each side by this factor.")
def main(names, scale):
    costs = {}
    with an_h100() as card:
        for name in names or [*WORK, "protocols"]:
            is_work = name in WORK
            costs[name] = work_costs(card, WORK[name](scale)) if is_work else protocol_costs(card)
    click.echo(json.dumps(costs, indent=2))


if __name__ == "__main__":
    main()
