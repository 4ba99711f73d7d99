"""The systems on a command line: their names, and saved results among them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

from ..choices import SIDES
from ..errors import InputError, argument, some
from ..metrics import parse_metrics
from ..results.result import Result, find_metric
from .inputs import PLAIN, System, parse_rescoring


def with_rescoring(systems: Sequence[System], methods: Sequence[str]) -> list[System]:
    """Give each system its --rescore. A single system is listed plain, and once for each."""
    for method in methods:
        parse_rescoring(method)
    chosen = [None if method.strip().lower() == PLAIN else method for method in methods] or [None]
    if len(systems) == 1:
        return [systems[0]._replace(rescoring=method) for method in dict.fromkeys([None, *chosen])]
    if systems and len(chosen) not in (1, len(systems)):
        raise InputError(
            f"There are {len(systems)} systems and {len(chosen)} --rescore. Give it once for all, "
            f"or once for each, with {PLAIN} for a plain one."
        )
    return [system._replace(rescoring=method) for system, method in zip(systems, cycle(chosen))]


def name_systems(systems: Sequence[System], names: Sequence[str]) -> dict[str, System]:
    """Name each system as given, or by the least of its path that tells it from the others."""
    if len(systems) < 2:
        raise InputError(
            "A comparison needs two SCORES files or more, or as many sets of embeddings, but got "
            f"{len(systems)}."
        )
    if names and not len(names) == len(set(names)) == len(systems):
        raise InputError(
            f"There are {len(systems)} files and {len(set(names))} different names. Give --name "
            "once for each file, in their order."
        )
    if names:
        return dict(zip(names, systems, strict=True))
    share_queries = len({system.path for system in systems}) == 1
    ends = shortest_ends([(share_queries and system.items) or system.path for system in systems])
    ends = [
        end if system.rescoring is None else f"{end} + {system.rescoring}"
        for end, system in zip(ends, systems, strict=True)
    ]
    counts = Counter(ends)
    return {
        end if counts[end] == 1 else f"{end} ({at})": system
        for at, (end, system) in enumerate(zip(ends, systems, strict=True), 1)
    }


def shortest_ends(paths: Sequence[str]) -> list[str]:
    """Return the last parts of each path: as few as tell the paths apart."""
    parts = [Path(path).parts for path in paths]
    for depth in range(1, max(2, *map(len, parts)) + 1):
        ends = [str(Path(*path[-depth:])) for path in parts]
        if len(set(ends)) == len(set(parts)):
            break
    return ends


def baseline_among(systems: Mapping[str, System], given: str | None) -> str | None:
    """Return the name of the system that --baseline gives by its name or its path."""
    if given is None or given in systems:
        return given
    for name, system in systems.items():
        if system.path == given:
            return name
    raise InputError(f"--baseline is {given!r}, but must be one of {some(systems, 20)}.")


def as_asked(saved: Result, definition: Mapping[str, Any]) -> Result:
    """Return a saved result with only the metrics and direction that the flags ask for.

    Its other settings cannot be changed, so a flag that differs from them is refused.
    """
    settings, directions = saved.settings, saved.directions
    for name, value in definition.items():
        held = getattr(settings, name, value)
        if name not in ("metrics", "direction") and value not in (None, held):
            raise InputError(
                "This result was saved with another ",
                argument(name),
                f", {held}. Leave that flag out, or score it again.",
            )
    if definition["metrics"] is not None:
        names = parse_metrics(definition["metrics"])
        settings = replace(settings, metrics={name: find_metric(settings, name) for name in names})
    if definition["direction"] in SIDES:
        side = saved.side(definition["direction"])
        settings = replace(settings, directions=(side,))
        directions = {side: directions[side]}
    return Result(settings, directions, saved.queries, saved.engine)
