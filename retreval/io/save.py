"""`save`: a run or a result to a file, whole or not at all."""

from __future__ import annotations

import json
import math
import os
import re
from pathlib import Path

from ..errors import InputError
from ..inputs.run import Run
from ..results.pairs import PairResult
from ..results.result import Result
from .files import names_another_format
from .results import write_pair_result, write_result
from .writing import replacing

_TAG = "retreval"
_ENDS_A_FIELD = re.compile(r"[\0- ]|^$")


def save(run_or_result: Run | Result | PairResult, path: str | os.PathLike[str]) -> None:
    """Write a run or a result to a file, whole or not at all. `load` reads either back.

    Args:
        run_or_result: A `Run`, a `Result` or a `PairResult`. A result is kept whole, so it
            prints, plots and compares as before.
        path: A name that ends in .json. A run under another, such as run.txt, is TREC text. Any
            file that is there is replaced.

    >>> import retreval, tempfile
    >>> result = retreval.evaluate([[3, 2, 1]], [[0, 1, 0]], "MRR")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     retreval.save(result, f"{folder}/result.json")
    ...     print(retreval.load(f"{folder}/result.json")["MRR"])
    0.5
    """
    if not isinstance(run_or_result, Run | Result | PairResult) or not isinstance(
        path, str | os.PathLike
    ):
        seen = f"{type(run_or_result).__name__} and a {type(path).__name__}"
        raise InputError(f"save takes a Run or a Result, and then a path, but got a {seen}.")
    path = os.path.expanduser(os.fsdecode(path))
    check_name(path, isinstance(run_or_result, Run))
    if isinstance(run_or_result, Run):
        _write_run(run_or_result, path)
    elif isinstance(run_or_result, PairResult):
        write_pair_result(run_or_result, path)
    elif lacking := [name for name, value in run_or_result.items() if math.isnan(value)]:
        raise InputError(
            f"{lacking[0]} is NaN, since no query had anything to find, so this result is not "
            "saved. Evaluate more of the data, or leave that metric out."
        )
    else:
        write_result(run_or_result, path)


def check_name(path: str, is_run: bool) -> None:
    """Refuse a name whose suffix is that of another format."""
    if Path(path).suffix.lower() != ".json" and (names_another_format(path) or not is_run):
        formats = (
            "A run is saved as .json, or as TREC text under a name such as run.txt"
            if is_run
            else "A result is saved as .json"
        )
        raise InputError(f"Cannot write {path}: its name says another format. {formats}.")


def _write_run(run: Run, path: str) -> None:
    lists = run.to_dict()
    with replacing(path) as draft, open(draft, "w", encoding="utf-8", newline="\n") as file:
        if Path(path).suffix.lower() == ".json":
            file.write(_as_json(lists, path))
        else:
            for query, scores in lists.items():
                file.writelines(_trec_lines(query, scores, path))


def _as_json(lists: dict[str, dict[str, float]], path: str) -> str:
    try:
        return json.dumps(lists, allow_nan=False) + "\n"
    except ValueError as error:
        raise InputError(
            f"Cannot write {path}: JSON has no infinite score. Save it as .txt."
        ) from error


def _trec_lines(query: str, scores: dict[str, float], path: str) -> list[str]:
    """Return one query's lines. Refuse an id that would not be read back as it is."""
    odd_ids = list(filter(_ENDS_A_FIELD.search, [query, *scores]))
    if query.startswith("#"):  # which starts a comment
        odd_ids.append(query)
    if odd_ids:
        raise InputError(
            f"Cannot write {path}: a line of a TREC run cannot hold the id {odd_ids[0][:80]!r}. "
            "Save it as .json."
        )
    ranked = enumerate(scores.items(), 1)
    return [f"{query} Q0 {name} {rank} {score!r} {_TAG}\n" for rank, (name, score) in ranked]
