"""retreval table"""

from __future__ import annotations

from typing import Any

import click

from .flags import OUTPUT, command_with, option
from .printing import printing

_NAMES = [
    option("--name", multiple=True, help="One for each file. Files of one name are its seeds."),
    option("--dataset", metavar="NAME", multiple=True, help="One for each file, or one for all."),
    option("--directions", nargs=2, metavar="ROWS COLUMNS", help="Their names, such as V→T T→V."),
]
_DIGITS = [option("--digits", type=click.IntRange(0), metavar="N", help="After the point.")]


@command_with(names=_NAMES, output=[flag for flag in OUTPUT if flag.name != "plot"] + _DIGITS)
@click.argument("paths", nargs=-1, required=True, metavar="FILE...")
def command(paths: tuple[str, ...], **flags: Any) -> None:
    """Put saved results in one table, with a row for each system.

    Each file is from retreval score --save, or --format json.

    \b
      retreval table baseline.json ours.json --percent --format latex
      retreval table a1.json a2.json b1.json --name A --name A --name B
    """
    from ..errors import InputError
    from ..io.load import load
    from ..results.paper import table
    from .output import Printout, json_remark
    from .systems import shortest_ends

    names = flags["name"] or [end.removesuffix(".json") for end in shortest_ends(paths)]
    datasets = flags["dataset"] or ("",)
    datasets *= len(paths) if len(datasets) == 1 else 1
    for flag, values in (("--name", names), ("--dataset", datasets)):
        if len(values) != len(paths):
            raise InputError(
                f"There are {len(paths)} files, but {flag} is given {len(values)} times. Give it "
                "once for each."
            )
    results: dict[str, Any] = {}
    for path, name, dataset in zip(paths, names, datasets, strict=True):
        results.setdefault(name, {}).setdefault(dataset, []).append(load(path, "result"))
    text = table(results, flags["directions"], flags["digits"]).render(
        flags["format"], percent=flags["percent"]
    )
    with printing(Printout(text, json_remark(flags["percent"] and flags["format"] == "json"))):
        pass
