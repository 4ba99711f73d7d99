"""A `Run` as TREC text or as JSON."""

from __future__ import annotations

import json
import re
from pathlib import Path

from ..errors import InputError
from ..inputs.run import Run
from .writing import replacing

_TAG = "retreval"
_ENDS_A_FIELD = re.compile(r"[\0- ]|^$")


def write_run(run: Run, path: str) -> None:
    lists = run.to_dict()
    with replacing(path) as draft, open(draft, "w", encoding="utf-8", newline="\n") as file:
        if Path(path).suffix.lower() == ".json":
            try:
                file.write(json.dumps(lists, allow_nan=False) + "\n")
            except ValueError as error:
                raise InputError(
                    f"Cannot write {path}: JSON has no infinite score. Save it as .txt."
                ) from error
            return
        for query, scores in lists.items():
            odd = next(
                filter(_ENDS_A_FIELD.search, [query, *scores]),
                query if query.startswith("#") else None,
            )
            if odd is not None:
                raise InputError(
                    f"Cannot write {path}: a line of a TREC run cannot hold the id {odd!r}. Save "
                    "it as .json."
                )
            ranked = enumerate(scores.items(), 1)
            file.writelines(
                f"{query} Q0 {name} {rank} {score!r} {_TAG}\n" for rank, (name, score) in ranked
            )
