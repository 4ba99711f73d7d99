"""What both metric classes do: hold `evaluate`'s options, keep batches, and give the figures."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from uuid import uuid4

import numpy as np
import torch
import torchmetrics

from ..backends.arrays import is_scipy_sparse, to_numpy
from ..errors import InputError, check_switch, warn
from ..evaluation.averaging import conclude
from ..evaluation.evaluate import prepare
from ..evaluation.job import Job
from ..evaluation.options import Options
from ..evaluation.walk import walk
from ..metrics import Metric
from ..relevance.pairs import pairs_of_indices
from ..relevance.relevance import Judgments, relevance_of
from ..result import Result
from ._batches import Batch, numbers_of, packed, unpacked

_FOR_TORCHMETRICS = {
    *("compute_on_cpu", "compute_with_cache", "dist_sync_fn", "dist_sync_on_step"),
    *("distributed_available_fn", "process_group", "sync_on_compute"),
}


class Accumulating(torchmetrics.Metric):
    is_differentiable = False
    full_state_update = False
    batches: Any

    def __init__(
        self, metrics: str | Iterable[str | Metric] | None, keywords: dict[str, Any]
    ) -> None:
        super().__init__(**{name: keywords.pop(name) for name in _FOR_TORCHMETRICS & set(keywords)})
        if "indexes" in keywords:
            raise InputError("indexes belong to a batch. Pass them to ScoreMetrics.update.")
        self._mask = _checked_mask(keywords.pop("ignore", None))
        if keywords.get("exclude_self") is not None:
            check_switch("exclude_self", keywords["exclude_self"])
        is_one = metrics is None or isinstance(metrics, str) or not isinstance(metrics, Iterable)
        listed: Any = metrics if is_one else list(metrics)  # type: ignore[arg-type]
        self._options = Options([], [], listed, **{"progress": False, **keywords})
        # A wrong option is better found now than after the first epoch.
        self._settings = self._stand_in((1, 2), ignores=True, exclude_self=False).settings
        # A MetricCollection updates only one of the metrics whose states start out equal.
        self._identity = uuid4().hex
        self.add_state("batches", [], dist_reduce_fx="cat")

    @abstractmethod
    def _result(self, batches: list[Batch]) -> Result: ...

    def compute(self) -> dict[str, torch.Tensor]:
        """The figures by metric name; with both directions, keyed as by `Result.flat`."""
        has_both = len(self._settings.directions) > 1
        if batches := self._filled_batches():
            result = self._result(batches)
            figures = result.flat() if len(result.rows) and len(result.columns) else dict(result)
        else:
            warn("No batch has arrived, so every figure is NaN.")
            groups = ["rows/", "columns/", "mean/"] if has_both else [""]
            figures = {
                group + name: math.nan for group in groups for name in self._settings.metrics
            }
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        return {
            key: torch.tensor(of, dtype=dtype, device=self.device) for key, of in figures.items()
        }

    def result(self) -> Result:
        """All that `evaluate` gives. With several processes, each must call it, as `compute`."""
        with self.sync_context(dist_sync_fn=self.dist_sync_fn, should_sync=self.sync_on_compute):
            batches = self._filled_batches()
        if not batches:
            raise InputError("No batch has arrived, so there is no result. Call it before reset().")
        return self._result(batches)

    def sync(self, *args: Any, **kwargs: Any) -> None:
        if isinstance(self.batches, list) and not self.batches:
            self._keep_nothing()  # or this rank would send floats where the others send bytes
        super().sync(*args, **kwargs)

    def _keep(self, facts: dict[str, Any], **columns: Any) -> None:
        self.batches.append(packed(Batch(facts, columns), self.device))

    def _keep_nothing(self) -> None:
        self._keep({"of": self._identity})

    def _filled_batches(self) -> list[Batch]:
        return [batch for batch in unpacked(self.batches) if batch.columns]

    def _evaluate(self, scores: Any, relevance: Any, **changes: Any) -> Result:
        job = prepare(replace(self._options, scores=scores, relevance=relevance, **changes))
        return conclude(job, [walk(job)], is_partial=True)

    def _stand_in(self, shape: tuple[int, int], ignores: bool, **changes: Any) -> Job:
        """A job with the settings and the shape of the whole, for what needs no score."""
        nothing = relevance_of(Judgments(pairs_of_indices([], [], None, shape)))
        inputs: dict[str, Any] = {
            "scores": np.broadcast_to(np.float32(0), shape),
            "relevance": nothing,
        }
        return prepare(
            replace(self._options, **inputs, ignore=nothing if ignores else None, **changes)
        )

    def _masked_rows(self, positions: np.ndarray | None) -> np.ndarray | None:
        """The part of the data set's `ignore` that these rows have."""
        if self._mask is None or self._mask.shape[0] == 1:
            return None if self._mask is None else _dense(self._mask)
        rows = need_positions(
            "ignore has a row for each query, so it", positions, self._mask.shape[0]
        )
        return _dense(self._mask[rows])


def need_positions(subject: str, positions: np.ndarray | None, count: int) -> np.ndarray:
    if positions is None:
        raise InputError(
            f"{subject} needs each row's place in the data set. Pass those to update as positions=."
        )
    if positions.max() >= count:
        raise InputError(
            f"{subject} needs positions below {count:,}, but one is {positions.max():,}."
        )
    return positions


def _checked_mask(ignore: Any) -> Any:
    if ignore is None or is_scipy_sparse(ignore):
        return None if ignore is None else ignore.tocsr()
    mask = np.atleast_2d(to_numpy(numbers_of("ignore", ignore)))
    if mask.ndim != 2 or (mask.dtype != bool and not np.isin(mask, (0, 1)).all()):
        raise InputError(
            "ignore must be a mask or a sparse matrix for the whole data set: (queries, items), or "
            "one row for every query."
        )
    return mask


def _dense(mask: Any) -> np.ndarray:
    return (mask.toarray() if is_scipy_sparse(mask) else mask) != 0
