"""`save`: a run or a result to a file, whole or not at all."""

from __future__ import annotations

import math
import os
from pathlib import Path

from ..errors import InputError
from ..inputs.run import Run
from ..results.result import Result
from .detection import names_another_format
from .results import write_result
from .run_writing import write_run


def save(run_or_result: Run | Result, path: str | os.PathLike[str]) -> None:
    """Write a `Run` as TREC text, or as JSON if `path` ends in .json; a `Result` as JSON.

    `load` reads either back. The file is written whole or not at all, and replaces any that is
    there. A saved result keeps its per-query values, so it prints, plots and compares as before.

    >>> import retreval, tempfile
    >>> result = retreval.evaluate([[3, 2, 1]], [[0, 1, 0]], "MRR")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     retreval.save(result, f"{folder}/result.json")
    ...     print(retreval.load(f"{folder}/result.json")["MRR"])
    0.5
    """
    if not isinstance(run_or_result, Run | Result) or not isinstance(path, str | os.PathLike):
        seen = f"{type(run_or_result).__name__} and a {type(path).__name__}"
        raise InputError(f"save takes a Run or a Result, and then a path, but got a {seen}.")
    path = os.path.expanduser(os.fsdecode(path))
    check_name(path, isinstance(run_or_result, Run))
    if isinstance(run_or_result, Run):
        write_run(run_or_result, path)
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
