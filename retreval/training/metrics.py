"""The metric classes: they keep batches of scores or embeddings, and evaluate them."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any
from uuid import uuid4

import numpy as np
import torch
import torchmetrics

from ..backends import Array
from ..backends.arrays import as_matrix, broadcast, is_scipy_sparse, to_numpy
from ..choices import SIMILARITIES, Similarity
from ..errors import InputError, check_choice, check_switch, warn
from ..evaluation.accumulate import aggregate
from ..evaluation.evaluate import Options, prepare
from ..evaluation.job import Job, Tally, score_blocks
from ..inputs.embeddings import Embeddings
from ..inputs.pair_sources import pairs_of_indices
from ..inputs.relevance import Relevance
from ..metrics import Metric
from ..results.result import Result
from .batches import Batch, joined, labels_of, numbers_of, packed, positions_of, unpacked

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
        return aggregate(job, [score_blocks(job)], is_partial=True)

    def _stand_in(self, shape: tuple[int, int], ignores: bool, **changes: Any) -> Job:
        """A job with the settings and the shape of the whole, for what needs no score."""
        nothing = Relevance(pairs_of_indices([], [], None, shape))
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


class ScoreMetrics(Accumulating):
    """`evaluate`, on scores that arrive in batches. Other keywords are its, or torchmetrics'.

    A (queries, items) batch is scored at once, and only its per-query values are kept. Flat
    batches are kept whole, as are all batches if the columns are ranked or curves are wanted.
    """

    def __init__(self, metrics: str | Iterable[str | Metric] | None = None, **options: Any) -> None:
        super().__init__(metrics, options)
        self._cells_ranked = 0

    def update(
        self,
        preds: Any,
        target: Any,
        indexes: Any = None,
        *,
        positions: Any = None,
        ignore: Any = None,
    ) -> None:
        """Add scores and grades: (queries, items), or flat with each one's query in `indexes`.

        `positions` gives each row's place in the data set, which drops a sampler's padding.
        `ignore` masks pairs of this batch.
        """
        preds, target = numbers_of("preds", preds), numbers_of("target", target)
        shape = tuple(preds.shape)
        if shape != tuple(target.shape):
            raise InputError(
                f"preds has shape {shape} and target {tuple(target.shape)}, but must be equal."
            )
        if ignore is not None:
            ignore = broadcast("ignore", numbers_of("ignore", ignore), shape)
        if 0 in shape:
            self._keep_nothing()
        elif indexes is not None:
            self._keep_flat(preds, target, indexes, positions, ignore)
        else:
            positions = positions_of(positions, len(as_matrix("preds", preds)))
            if self._settings.directions == ("rows",) and not self._options.curves:
                self._score(preds, target, positions, ignore)
            else:
                self._keep({}, preds=preds, target=target, positions=positions, ignore=ignore)

    def _keep_flat(
        self, preds: Array, target: Array, indexes: Any, positions: Any, ignore: Any
    ) -> None:
        queries, shape = labels_of("indexes", indexes), tuple(preds.shape)
        seen = (len(queries),) if isinstance(queries, list) else tuple(queries.shape)
        if [length for length in seen if length != 1] != [
            length for length in shape if length != 1
        ]:
            raise InputError(
                f"indexes has shape {seen} and preds {shape}, but each score needs its query. If "
                "each row is a whole query, leave indexes out, or pass them as positions=."
            )
        if self._mask is not None or self._options.exclude_self:
            raise InputError(
                "Flat batches have no columns for the metric's own ignore or exclude_self. Pass "
                "each batch's mask to update as ignore=."
            )
        given = {"preds": preds, "target": target, "indexes": queries, "ignore": ignore}
        flat = {
            name: own.reshape(-1) if hasattr(own, "shape") else own for name, own in given.items()
        }
        self._keep({}, **flat, positions=positions_of(positions, len(flat["preds"])))

    def _score(
        self, preds: Array, target: Array, positions: np.ndarray | None, ignore: Any
    ) -> None:
        mask = self._removed(tuple(preds.shape), positions, ignore)
        options = replace(
            self._options, scores=preds, relevance=target, ignore=mask, exclude_self=False
        )
        job = prepare(options, self._cells_ranked)
        (tally,) = score_blocks(job)
        self._cells_ranked += preds.shape[0] * preds.shape[1]
        facts = {
            "of": self._identity,
            "engine": job.engine.name,
            "items": preds.shape[1],
            "ignores": ignore is not None,
            "counts": [tally.within_depth, tally.tied, tally.lacks_non_relevant],
        }
        checksums = {f"{name} checksum": sums for name, sums in tally.checksums.items()}
        self._keep(facts, values=tally.values.T, **checksums, positions=positions)

    def _result(self, batches: list[Batch]) -> Result:
        columns = joined(batches)
        if "values" in columns:
            return self._of_scored(columns, [batch.facts for batch in batches])
        preds, target, ignore = columns["preds"], columns["target"], columns.get("ignore")
        if "indexes" in columns:
            return self._evaluate(preds, target, indexes=columns["indexes"], ignore=ignore)
        shape, positions = tuple(preds.shape), columns.get("positions")
        mask = self._removed(shape, positions, ignore)
        job = prepare(
            replace(self._options, scores=preds, relevance=target, ignore=mask, exclude_self=False)
        )
        job.settings = self._whole(shape, ignore is not None).settings
        return aggregate(job, [score_blocks(job)], is_partial=True)

    def _of_scored(self, columns: dict[str, Any], facts: list[dict[str, Any]]) -> Result:
        values = to_numpy(columns["values"]).T.copy()
        shape = (values.shape[1], max(own["items"] for own in facts))
        job = self._whole(shape, any(own["ignores"] for own in facts))
        job.engine = job.engine._replace(name=facts[-1]["engine"])
        checksums = {
            name.split()[0]: to_numpy(sums).copy()
            for name, sums in columns.items()
            if name.endswith("checksum")
        }
        within_depth, tied, lacking = zip(*(own["counts"] for own in facts), strict=True)
        tally = Tally(0, values, checksums, sum(within_depth), sum(tied), 0.0, all(lacking))
        return aggregate(job, [[tally]], is_partial=True)

    def _whole(self, shape: tuple[int, int], ignores: bool) -> Job:
        """After a partial pass the shape is not square, so `exclude_self` is stated afterwards."""
        asked = self._options.exclude_self
        job = self._stand_in(
            shape, ignores or self._mask is not None, exclude_self=None if asked is None else False
        )
        job.settings = replace(job.settings, exclude_self=bool(asked))
        return job

    def _removed(self, shape: tuple[int, ...], positions: np.ndarray | None, ignore: Any) -> Any:
        masks = [ignore, self._masked_rows(positions)]
        if self._options.exclude_self:
            own = need_positions("exclude_self", positions, shape[1])
            masks.append(own[:, None] == np.arange(shape[1]))
        masks = [broadcast("ignore", mask, shape) for mask in masks if mask is not None]
        return (
            reduce(np.logical_or, map(to_numpy, masks))
            if len(masks) > 1
            else next(iter(masks), None)
        )


class EmbeddingMetrics(Accumulating):
    """`evaluate`, on embeddings that arrive in batches. Other keywords are its, or torchmetrics'.

    Each query is ranked against the items of all batches.
    """

    def __init__(
        self,
        metrics: str | Iterable[str | Metric] | None = None,
        similarity: Similarity = "cosine",
        **options: Any,
    ) -> None:
        super().__init__(metrics, options)
        self._similarity = check_choice("similarity", similarity, SIMILARITIES)

    def update(
        self, queries: Any, items: Any = None, labels: Any = None, positions: Any = None
    ) -> None:
        """Add one vector a row.

        With `items`, row i matches row i, or with `labels` too, every row of its label. With
        `labels` alone, the queries are the items, and none is ranked against itself. `positions`
        gives each row's place in the data set, which drops a sampler's padding.
        """
        if items is None and labels is None:
            raise InputError(
                "Nothing says what is relevant. Pass items, whose row i matches row i of queries, "
                "or labels=."
            )
        queries = numbers_of("queries", queries)
        if queries.shape[:1] == (0,):
            self._keep_nothing()
            return
        shape = tuple(as_matrix("queries", queries, "(count, dimensions)").shape)
        items = None if items is None else numbers_of("items", items)
        if items is not None and tuple(items.shape) != shape:
            raise InputError(
                f"queries has shape {shape} and items {tuple(items.shape)}, but row i of one goes "
                "with row i of the other. Labels are passed by name, as labels=."
            )
        labels = None if labels is None else labels_of("labels", labels)
        if labels is not None and (seen := np.shape(labels))[:1] != shape[:1]:
            raise InputError(f"labels has shape {tuple(seen)}, but queries has {shape[0]:,} rows.")
        positions = positions_of(positions, shape[0])
        self._keep({}, queries=queries, items=items, labels=labels, positions=positions)

    def _result(self, batches: list[Batch]) -> Result:
        columns = joined(batches)
        queries, items, positions = (
            columns.get(name) for name in ("queries", "items", "positions")
        )
        labels = columns.get("labels", np.arange(len(columns["queries"])))
        relevance = Relevance.from_labels(labels, None if items is None else labels)
        if (mask := self._masked_rows(positions)) is not None:
            mask = mask[
                :,
                need_positions(
                    "ignore has a column for each item, so it", positions, mask.shape[1]
                ),
            ]
        asked = self._options.exclude_self
        return self._evaluate(
            Embeddings(queries, items, self._similarity),
            relevance,
            ignore=mask,
            exclude_self=items is None if asked is None else asked,
        )
