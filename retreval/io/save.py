"""`save`, and the formats that it writes: a run as TREC text or JSON, and a result as JSON.

For a `Result`, format 1 is the summary that is printed, and format 2 adds all the rest. A
`PairResult` has the kind "pairs" and format 1, and is whole if it has the key "curve".
"""

from __future__ import annotations

import json
import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..choices import DIRECTIONS, EMPTY_RULES, MISSING_RULES, PROTOCOL_NAMES, SIDES, TIE_RULES, Side
from ..errors import InputError
from ..inputs.ids import Queries
from ..inputs.long_tables import lists_rise
from ..inputs.run import Run
from ..metrics import Metric, parse_metrics
from ..metrics.pairs import PairCounts, parse_pair_metrics
from ..metrics.ranks import Curves
from ..protocols import Settings
from ..results import pairs
from ..results.pairs import PairResult
from ..results.result import Direction, Result
from .files import names_another_format, replacing

FORMAT = 2
_PAIR_COUNTS = ("true_accepts", "false_accepts", "false_ties")
_SWITCHES = {"yes": True, "no": False}
_CHOICES = {
    "protocol": ("none", *PROTOCOL_NAMES),
    "direction": DIRECTIONS,
    "ties": TIE_RULES,
    "empty": EMPTY_RULES,
    "missing": MISSING_RULES,
}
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
        _write_pair_result(run_or_result, path)
    elif lacking := [name for name, value in run_or_result.items() if math.isnan(value)]:
        raise InputError(
            f"{lacking[0]} is NaN, since no query had anything to find, so this result is not "
            "saved. Evaluate more of the data, or leave that metric out."
        )
    else:
        _write_result(run_or_result, path)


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
    lists, is_json = run.to_dict(), Path(path).suffix.lower() == ".json"
    if run.is_worst_first and not run.is_ranked:
        # Its scores may be distances, and only their order in the file will say so again.
        lists = {query: dict(reversed(scores.items())) for query, scores in lists.items()}
        if is_json and not lists_rise(run.bounds, run.best_first(True).entry_scores):
            raise InputError(
                f"Cannot write {path}: the run's ranks oppose its scores, as with distances, and "
                "JSON has no ranks to show it. Save it as .txt."
            )
    with replacing(path) as draft, open(draft, "w", encoding="utf-8", newline="\n") as file:
        if is_json:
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


def _write_result(result: Result, path: str) -> None:
    """Write a result whole: as format 2, unless it is only a summary."""
    content = result.to_dict()
    if result.is_whole:
        content["format"] = FORMAT
        content["ids"] = {side: _listed_ids(result.queries.ids(side)) for side in SIDES}
        content["directions"] = {
            side: _direction_dict(direction) for side, direction in result.directions.items()
        }
        if result.queries.query_of_row is not None:
            content["query_of_row"] = result.queries.query_of_row.tolist()
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, allow_nan=False) + "\n", encoding="utf-8")


def _write_pair_result(result: PairResult, path: str) -> None:
    """Write a result of pairs, with its curve if it has one."""
    content = result.to_dict()
    if result.counts is not None:
        content["curve"] = {
            "thresholds": list(map(pairs.for_json, result.counts.thresholds.tolist())),
            **{name: getattr(result.counts, name).tolist() for name in _PAIR_COUNTS},
        }
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, allow_nan=False) + "\n", encoding="utf-8")


def is_ours(content: dict[str, Any]) -> bool:
    """Whether this JSON is retreval's output. A run or qrels has a collection under every key."""
    return any(
        key in content and not isinstance(content[key], dict | list)
        for key in ("format", "signature")
    )


def read_result(path: str, content: dict[str, Any]) -> Result | PairResult:
    """Return the result that a file's JSON holds. Refuse one that is damaged or too new."""
    version = content.get("format")
    is_of_pairs = content.get("kind") == pairs.KIND
    newest = pairs.FORMAT if is_of_pairs else FORMAT
    if type(version) is int and version > newest:
        raise InputError(
            f"{path} has result format {version}, which is newer than this version's {newest}. "
            "Upgrade retreval."
        )
    if "systems" in content:
        raise InputError(
            f"{path} is a comparison or a table, not one result. Save each system's own."
        )
    try:
        _expect(type(version) is int and version > 0, "format")
        return _pair_result(content) if is_of_pairs else _result(content)
    except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
        fault = f"it lacks {error}" if type(error) is KeyError else str(error)[:200]
        raise InputError(
            f"{path} is damaged, or is not a retreval result ({fault}). Check the name, or save it "
            "again."
        ) from error


def _pair_result(content: dict[str, Any]) -> PairResult:
    values = {name: float(value) for name, value in content["metrics"].items()}
    parse_pair_metrics(values)
    _expect(all(0 <= value <= 1 + 1e-9 for value in values.values()), "metrics")
    _expect(isinstance(content["signature"], str) and isinstance(content["engine"], str), "text")
    relevant = _count(content["relevant_pairs"])
    others = None if content["other_pairs"] is None else _count(content["other_pairs"])
    counts = None
    if "curve" in content:
        thresholds = np.array(list(map(_threshold, content["curve"]["thresholds"])))
        columns = [np.array(content["curve"][name], np.int64) for name in _PAIR_COUNTS]
        _expect(all(column.shape == thresholds.shape for column in columns), "curve")
        counts = PairCounts(thresholds, columns[0], columns[1], columns[2], relevant, others)
    return PairResult(
        metric_values=values,
        thresholds={name: _threshold(value) for name, value in content["thresholds"].items()},
        relevant_pairs=relevant,
        other_pairs=others,
        are_distances={"at or below": True, "at or above": False}[content["accepts"]],
        signature=content["signature"],
        engine=content["engine"],
        counts=counts,
    )


def _threshold(value: Any) -> float:
    """Return a stored threshold. An integer stays one, since a float could round it."""
    return value if type(value) is int else float(value)


def _direction_dict(direction: Direction) -> dict[str, Any]:
    curves = direction.curves
    return {
        "per_query": {str(metric): _listed(row) for metric, row in direction.per_query.items()},
        "checksums": _listed(direction.checksums),
        "id_checksums": _listed(direction.id_checksums),
        "judged_checksums": _listed(direction.judged_checksums),
        "curves": curves and {name: _listed(row) for name, row in curves._asdict().items()},
    }


def _listed(values: np.ndarray | None) -> list[float | None] | None:
    if values is None:
        return None
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _listed_ids(ids: np.ndarray | None) -> list[str] | None:
    return None if ids is None else list(map(str, ids))


def _result(content: dict[str, Any]) -> Result:
    settings = _settings(content["signature"], list(content["metrics"]))
    rows, columns = map(_count, content["shape"])
    queries = Queries(
        (rows, columns),
        missing_from_run=_count(content["missing_from_run"]),
        only_in_run=_count(content["only_in_run"]),
        run_depth=_count(content["run_depth"]) if "run_depth" in content else None,
    )
    directions = {side: _summary(content, settings, side) for side in settings.directions}
    if content["format"] == FORMAT:
        queries = replace(
            queries,
            row_ids=_ids(content["ids"]["rows"], rows),
            column_ids=_ids(content["ids"]["columns"], columns),
            query_of_row=_positions(content.get("query_of_row"), rows),
        )
        directions = {
            side: _whole(summary, content["directions"][side], queries.shape[SIDES.index(side)])
            for side, summary in directions.items()
        }
    _expect(isinstance(content["engine"], str), "engine")
    result = Result(settings, directions, queries, content["engine"])
    _expect(result.signature == content["signature"], "signature")
    return result


def _settings(signature: str, names: list[str]) -> Settings:
    parts: dict[str, Any] = dict(part.split(":", 1) for part in signature.split("|"))
    _expect(all(parts[key] in choices for key, choices in _CHOICES.items()), "signature")
    return Settings(
        protocol=None if parts["protocol"] == "none" else parts["protocol"],
        metrics=parse_metrics(names),
        directions=SIDES if parts["direction"] == "both" else (parts["direction"],),
        ties=parts["ties"],
        empty=parts["empty"],
        missing=parts["missing"],
        exclude_self=_SWITCHES[parts["exclude_self"]],
        ignores=_SWITCHES[parts["ignore"]],
        lower_is_better=_SWITCHES[parts["lower_is_better"]],
        ties_by_id="tie_order" in parts,
        rescoring=parts.get("rescore"),
        judged_only="judged_only" in parts,
        junk="junk" in parts,
        version=parts["version"],
    )


def _summary(content: dict[str, Any], settings: Settings, side: Side) -> Direction:
    """Return what format 1 holds of one direction."""
    metrics = settings.metrics.items()
    return Direction(
        values={metric: _number(content["metrics"][name][side]) for name, metric in metrics},
        per_query={},
        empty={metric: _count(content["empty_queries"][name][side]) for name, metric in metrics},
        tied_share=_number(content["tied_share"][side]),
        checksums=np.empty(0),
        curves=None,
    )


def _whole(summary: Direction, stored: dict[str, Any], count: int) -> Direction:
    """Add what format 2 holds for each of `count` queries."""

    def optional(name: str) -> np.ndarray | None:
        return None if stored[name] is None else _array(stored[name], count)

    per_query = {}
    for metric, value in summary.values.items():
        per_query[metric] = _array(stored["per_query"][str(metric)], count)
        _expect(_averages_to(metric, per_query[metric], value), f"values of {metric}")
    return replace(
        summary,
        per_query=per_query,
        checksums=_array(stored["checksums"], count),
        curves=None if stored["curves"] is None else _curves(stored["curves"]),
        id_checksums=optional("id_checksums"),
        judged_checksums=optional("judged_checksums"),
    )


def _curves(stored: dict[str, Any]) -> Curves:
    cutoffs = np.array(list(map(_count, stored["cutoffs"])))
    levels = len(stored["recall_levels"])
    return Curves(
        cutoffs=cutoffs,
        hit=_array(stored["hit"], len(cutoffs)),
        recall=_array(stored["recall"], len(cutoffs)),
        recall_levels=_array(stored["recall_levels"], levels),
        precision=_array(stored["precision"], levels),
    )


def _averages_to(metric: Metric, per_query: np.ndarray, value: float) -> bool:
    counted = per_query[~np.isnan(per_query)]
    average = np.median if metric.definition.median else np.mean
    return bool(counted.size) and math.isclose(average(counted), value, rel_tol=1e-9)


def _positions(values: Any, count: int) -> np.ndarray | None:
    if values is None:
        return None
    _expect(isinstance(values, list) and set(map(type, values)) == {int}, "query_of_row")
    _expect(min(values) >= 0 and max(values) < count, "query_of_row")
    return np.array(values)


def _array(values: Any, count: int) -> np.ndarray:
    _expect(isinstance(values, list) and len(values) == count, "length of a list")
    _expect(set(map(type, values)) <= {float, int, type(None)}, "list of numbers")
    array = np.array(values, dtype=float)
    _expect(np.isfinite(array).sum() == count - values.count(None), "list of numbers")
    return array


def _ids(values: Any, count: int) -> np.ndarray | None:
    if values is None:
        return None
    _expect(
        isinstance(values, list) and len(values) == count and set(map(type, values)) == {str}, "ids"
    )
    return np.array(values, dtype=object)


def _number(value: Any) -> float:
    _expect(type(value) in (int, float) and math.isfinite(value), "figure")
    return float(value)


def _count(value: Any) -> int:
    _expect(type(value) is int and value >= 0, "count")
    return int(value)


def _expect(condition: bool, part: str) -> None:
    if not condition:
        raise ValueError(f"invalid {part}")
