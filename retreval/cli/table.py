"""retreval table"""

from __future__ import annotations

import re
from typing import Any

import click

from ..errors import InputError
from .flags import CHECKS, command_with, option
from .output import FORMAT, printing

_NAMES = [
    option(
        "--name",
        multiple=True,
        help="A file's system. Give it once for each file. Files of one name are its seeds.  "
        "[default: the file's name]",
    ),
    option(
        "--dataset",
        metavar="NAME",
        multiple=True,
        help="A file's data set. Give it once for each file, or once for all.",
    ),
    option(
        "--directions",
        nargs=2,
        metavar="ROWS COLUMNS",
        help="What to call the two directions, such as V→T T→V.",
    ),
]
_CONTENT = [
    option(
        "--copied",
        nargs=2,
        metavar="NAME NUMBERS",
        multiple=True,
        help="A row from another paper, such as Prior 'mAP=0.41 hit@1=0.3'. A number may be of "
        "one data set or direction: EPIC/mAP/rows=0.43.",
    ),
    option("--baseline", metavar="NAME", help="Mark the significant gains over this system."),
]
_DIGITS = [
    option(
        "--digits",
        type=click.IntRange(0),
        metavar="N",
        help="Digits after the point.  [default: 4; for percentages and ranks, 2]",
    )
]
_COPIED_NUMBER = re.compile(r"\s*((?:[^=()]|\([^()]*\))+)=([-+.\deE]+)(?:[\s,;]+|$)")


@command_with(names=_NAMES, content=_CONTENT + CHECKS, output=FORMAT + _DIGITS)
@click.argument("paths", nargs=-1, required=True, metavar="FILE...")
def command(paths: tuple[str, ...], **flags: Any) -> None:
    """Put saved results in one table, with a row for each system.

    Each file is from retreval score --save, or --format json.

    \b
      retreval table baseline.json ours.json --percent --format latex
      retreval table a1.json a2.json b1.json --name A --name A --name B --baseline A
      retreval table ours.json --copied "Prior work" "mAP=0.412 hit@1=0.3"
    """
    from ..io.load import load
    from ..results.paper import table
    from .systems import shortest_ends

    names = flags["name"] or [end.removesuffix(".json") for end in shortest_ends(paths)]
    datasets = flags["dataset"] or ("",)
    if len(datasets) == 1:
        datasets *= len(paths)
    for flag, values in (("--name", names), ("--dataset", datasets)):
        if len(values) != len(paths):
            raise InputError(
                f"There are {len(paths)} files, but {flag} is given {len(values)} times. Give it "
                "once for each."
            )
    results: dict[str, dict[str, Any]] = {}
    sides = ("rows", "columns", "mean", *(flags["directions"] or ()))
    for name, numbers in flags["copied"]:
        if name in names or name in results:
            raise InputError(f"--copied names {name!r}, which is another row's name.")
        results[name] = _read_numbers(numbers, sides)
    for path, name, dataset in zip(paths, names, datasets, strict=True):
        results.setdefault(name, {}).setdefault(dataset, []).append(load(path, "result"))
    baseline = dict(zip(paths, names, strict=True)).get(flags["baseline"], flags["baseline"])
    made = table(
        results, flags["directions"], flags["digits"], baseline=baseline, accept=flags["accept"]
    )
    with printing(made, flags["format"], flags["percent"]):
        pass


def _read_numbers(text: str, sides: tuple[str, ...]) -> dict[str, Any]:
    """Return --copied's `[DATASET/]METRIC[/DIRECTION]=NUMBER …` as `table` takes it."""
    datasets: dict[str, Any] = {}
    fault = InputError(f"--copied has {text[:80]!r}, but must have such as 'mAP=0.41 hit@1=0.3'.")
    if not text or _COPIED_NUMBER.sub("", text):
        raise fault
    for path, number in _COPIED_NUMBER.findall(text):
        parts = path.split("/")
        side = parts.pop() if len(parts) > 1 and parts[-1] in sides else None
        metrics = datasets.setdefault("/".join(parts[:-1]), {})
        try:
            value = float(number)
            metrics[parts[-1]] = (
                value if side is None else metrics.get(parts[-1], {}) | {side: value}
            )
        except (ValueError, TypeError):
            raise fault from None
    return datasets
