"""A `Result` as JSON. Format 1 is the summary that is printed, and format 2 adds all the rest."""

from __future__ import annotations

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..choices import DIRECTIONS, EMPTY_RULES, MISSING_RULES, PROTOCOL_NAMES, SIDES, TIE_RULES, Side
from ..errors import InputError
from ..inputs.ids import Queries
from ..metrics import Metric, parse_metrics
from ..metrics.curves import Curves
from ..protocols import Settings
from ..results.result import Direction, Result
from .writing import replacing

FORMAT = 2
_CHECKSUMS = ("checksums", "id_checksums", "judged_checksums")
_SWITCHES = {"yes": True, "no": False}


def write_result(result: Result, path: str) -> None:
    outcome = result
    content = outcome.to_dict()
    if all(found.per_query for found in outcome.directions.values()):
        ids = {side: outcome.queries.ids(side) for side in SIDES}
        content |= {
            "format": FORMAT,
            "ids": {
                side: None if own is None else list(map(str, own)) for side, own in ids.items()
            },
            "directions": {
                side: _direction_dict(found) for side, found in outcome.directions.items()
            },
        }
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, allow_nan=False) + "\n", encoding="utf-8")


def is_ours(content: dict[str, Any]) -> bool:
    """A run or qrels has an object or a list under every key."""
    return any(
        key in content and not isinstance(content[key], dict | list)
        for key in ("format", "signature")
    )


def read_result(path: str, content: dict[str, Any]) -> Result:
    version = content.get("format")
    if type(version) is int and version > FORMAT:
        raise InputError(
            f"{path} has result format {version}, which is newer than this version's {FORMAT}. "
            "Upgrade retreval."
        )
    if "systems" in content:
        raise InputError(
            f"{path} is a comparison or a table, not one result. Save each system's own."
        )
    try:
        _expect(type(version) is int and version > 0, "format")
        return _outcome(content)
    except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
        fault = f"it lacks {error}" if type(error) is KeyError else str(error)[:200]
        raise InputError(
            f"{path} is damaged, or is not a retreval result ({fault}). Check the name, or save it "
            "again."
        ) from error


def _direction_dict(found: Direction) -> dict[str, Any]:
    curves = found.curves
    return {
        "per_query": {str(metric): _listed(values) for metric, values in found.per_query.items()},
        **{name: _listed(getattr(found, name)) for name in _CHECKSUMS},
        "curves": None
        if curves is None
        else dict(zip(curves._fields, map(_listed, curves), strict=True)),
    }


def _listed(values: np.ndarray | None) -> list[Any] | None:
    return (
        None
        if values is None
        else [value if math.isfinite(value) else None for value in values.tolist()]
    )


def _outcome(content: dict[str, Any]) -> Result:
    settings = _settings(content["signature"], list(content["metrics"]))
    rows, columns = map(_count, content["shape"])
    queries = Queries(
        (rows, columns),
        None,
        None,
        _count(content["missing_from_run"]),
        _count(content["only_in_run"]),
    )
    directions = {side: _summary(content, settings, side) for side in settings.directions}
    if content["format"] == FORMAT:
        counts = dict(zip(SIDES, queries.shape, strict=True))
        row_ids, column_ids = (_ids(content["ids"][side], count) for side, count in counts.items())
        queries = replace(queries, row_ids=row_ids, column_ids=column_ids)
        directions = {
            side: _whole(found, content["directions"][side], counts[side])
            for side, found in directions.items()
        }
    _expect(isinstance(content["engine"], str), "engine")
    outcome = Result(settings, directions, queries, content["engine"])
    _expect(outcome.signature == content["signature"], "signature")
    return outcome


def _settings(signature: str, names: list[str]) -> Settings:
    parts: dict[str, Any] = dict(part.split(":", 1) for part in signature.split("|"))
    protocol = None if parts["protocol"] == "none" else parts["protocol"]
    choices = {
        "direction": DIRECTIONS,
        "ties": TIE_RULES,
        "empty": EMPTY_RULES,
        "missing": MISSING_RULES,
    }
    _expect(
        all(parts[key] in of for key, of in choices.items())
        and protocol in (None, *PROTOCOL_NAMES),
        "signature",
    )
    return Settings(
        protocol,
        parse_metrics(names),
        directions=SIDES if parts["direction"] == "both" else (parts["direction"],),
        ties=parts["ties"],
        ties_chosen=True,
        empty=parts["empty"],
        missing=parts["missing"],
        exclude_self=_SWITCHES[parts["exclude_self"]],
        ignores=_SWITCHES[parts["ignore"]],
        lower_is_better=_SWITCHES[parts["lower_is_better"]],
        ties_by_id="tie_order" in parts,
        rescoring=parts.get("rescore"),
        judged_only="judged_only" in parts,
        version=parts["version"],
    )


def _summary(content: dict[str, Any], settings: Settings, side: Side) -> Direction:
    metrics = settings.metrics.items()
    figures = {metric: _number(content["metrics"][name][side]) for name, metric in metrics}
    empty = {metric: _count(content["empty_queries"][name][side]) for name, metric in metrics}
    return Direction(figures, {}, empty, _number(content["tied_share"][side]), np.empty(0), None)


def _whole(summary: Direction, stored: dict[str, Any], count: int) -> Direction:
    per_query = {
        metric: _array(stored["per_query"][str(metric)], count) for metric in summary.figures
    }
    for metric, values in per_query.items():
        _expect(_gives(metric, values, summary.figures[metric]), f"values of {metric}")
    curves = None
    if stored["curves"] is not None:
        own = stored["curves"]
        cutoffs, levels = np.array(list(map(_count, own["cutoffs"]))), len(own["recall_levels"])
        hit, recall = (_array(own[name], len(cutoffs)) for name in ("hit", "recall"))
        curves = Curves(
            cutoffs,
            hit,
            recall,
            _array(own["recall_levels"], levels),
            _array(own["precision"], levels),
        )
    by_id, judged = (
        None if stored[name] is None else _array(stored[name], count) for name in _CHECKSUMS[1:]
    )
    checksums = _array(stored["checksums"], count)
    return replace(
        summary,
        per_query=per_query,
        checksums=checksums,
        curves=curves,
        id_checksums=by_id,
        judged_checksums=judged,
    )


def _gives(metric: Metric, values: np.ndarray, figure: float) -> bool:
    counted, average = values[~np.isnan(values)], np.median if metric.definition.median else np.mean
    return bool(counted.size) and math.isclose(average(counted), figure, rel_tol=1e-9)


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


def _expect(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"invalid {part}")
