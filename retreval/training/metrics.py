"""The metric classes: they keep batches of scores or embeddings, and evaluate them."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any
from uuid import uuid4

import numpy as np
import torch
import torchmetrics

from ..backends import Array
from ..backends.arrays import as_matrix, broadcast, device_of, is_scipy_sparse, to_numpy
from ..choices import CHECK_NAMES, SIMILARITIES, Similarity
from ..errors import InputError, accepted_checks, check_choice, check_switch, warn
from ..evaluation.evaluate import aggregate, average, check_tally, prepare, result_of
from ..evaluation.job import Job, Tally, score_blocks
from ..inputs.checks import refuse_unknown_self
from ..inputs.embeddings import Embeddings
from ..inputs.ids import Queries
from ..inputs.relevance import Relevance
from ..metrics import Metric
from ..protocols import PROTOCOLS, Settings
from ..results.result import Result
from .batches import (
    Batch,
    TokenRows,
    joined,
    labels_of,
    numbers_of,
    packed,
    positions_of,
    unpacked,
    vectors_of,
)

_FOR_TORCHMETRICS = {
    "compute_on_cpu",
    "compute_with_cache",
    "dist_sync_fn",
    "dist_sync_on_step",
    "distributed_available_fn",
    "process_group",
    "sync_on_compute",
}
# Of a batch that is scored at once, this many scores a row are kept, to recognise a repeated row.
_SCORES_KEPT = 8


class Accumulating(torchmetrics.Metric):
    """A metric that keeps something of each batch, and evaluates all of them in `compute`."""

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
        if isinstance(metrics, Iterator):  # it is read again for every batch
            metrics = list(metrics)
        keywords["accept"] = accepted_checks(keywords.get("accept"))
        self._options = {"metrics": metrics, "progress": False, **keywords}
        # A wrong option is better found now than after the first epoch.
        self._settings = self._prepare(
            [[0.0]], [[1]], exclude_self=False, accept=CHECK_NAMES
        ).settings
        # A MetricCollection updates only one of the metrics whose states start out equal.
        self._identity = uuid4().hex
        self.add_state("batches", [], dist_reduce_fx="cat")

    @abstractmethod
    def _result(self, batches: list[Batch]) -> Result: ...

    def compute(self) -> dict[str, torch.Tensor]:
        """Return the values by metric name. With both directions, the keys are `Result.flat`'s."""
        has_both = len(self._settings.directions) > 1
        if batches := self._filled_batches():
            result = self._result(batches)
            values = result.flat() if len(result.rows) and len(result.columns) else dict(result)
        else:
            warn("No batch has arrived, so every value is NaN.")
            groups = ["rows/", "columns/", "mean/"] if has_both else [""]
            values = {group + name: math.nan for group in groups for name in self._settings.metrics}
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        return {
            name: torch.tensor(value, dtype=dtype, device=self.device)
            for name, value in values.items()
        }

    def result(self) -> Result:
        """Return the whole `Result`. With several processes, each must call it."""
        with self.sync_context(dist_sync_fn=self.dist_sync_fn, should_sync=self.sync_on_compute):
            batches = self._filled_batches()
        if not batches:
            raise InputError("No batch has arrived, so there is no result. Call it before reset().")
        return self._result(batches)

    def sync(self, *args: Any, **kwargs: Any) -> None:
        if isinstance(self.batches, list) and not self.batches:
            self._keep_nothing()  # or this rank would send floats where the others send bytes
        super().sync(*args, **kwargs)

    def set_dtype(self, dst_type: str | torch.dtype) -> Accumulating:
        """Return the metric unchanged: each batch keeps the number type that it came in."""
        return self

    def _keep(self, facts: dict[str, Any], **columns: Any) -> None:
        arrays = (
            column.tokens if isinstance(column, TokenRows) else column
            for column in columns.values()
        )
        cards = [device for device in map(device_of, arrays) if "cuda" in device]
        if cards and self.device.type == "cpu":
            self.to(cards[0])  # or the batches would be evaluated on the CPU
        batch = Batch({**facts, "process": _process() or 0}, columns)
        self.batches.append(packed(batch, self.device))

    def _keep_nothing(self) -> None:
        self._keep({"metric": self._identity})

    def _filled_batches(self) -> list[Batch]:
        return [batch for batch in unpacked(self.batches) if batch.columns]

    def _prepare(self, scores: Any, relevance: Any, **changes: Any) -> Job:
        return prepare(scores, relevance, **self._options | changes, judges_scores=False)

    def _evaluate(self, scores: Any, relevance: Any, **changes: Any) -> Result:
        job = self._prepare(scores, relevance, **changes)
        return aggregate(job, [score_blocks(job)], is_partial=True)

    def _masked_rows(self, positions: np.ndarray | None) -> np.ndarray | None:
        """Return the part of the data set's `ignore` that these rows have."""
        if self._mask is None or self._mask.shape[0] == 1:
            return None if self._mask is None else _dense(self._mask)
        rows = need_positions(
            "ignore has a row for each query, so it", positions, self._mask.shape[0]
        )
        return _dense(self._mask[rows])


def _process() -> int | None:
    """Return this process's rank, or None if it works alone."""
    is_one_of_several = torch.distributed.is_available() and torch.distributed.is_initialized()
    return torch.distributed.get_rank() if is_one_of_several else None


def need_positions(subject: str, positions: np.ndarray | None, count: int) -> np.ndarray:
    """Return the positions, which `subject` cannot do without, and which must be below `count`."""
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


def _is_empty(batch: Any) -> bool:
    return not batch if isinstance(batch, list | tuple) else np.shape(batch)[:1] == (0,)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _dense(mask: Any) -> np.ndarray:
    return (mask.toarray() if is_scipy_sparse(mask) else mask) != 0


class ScoreMetrics(Accumulating):
    """`evaluate`, on scores that arrive in batches, as a `torchmetrics.Metric`.

    A (queries, items) batch is scored at once, and only its per-query values are kept. Flat
    batches are kept whole, as are all batches if the columns are ranked or curves are wanted.

    Call `update` for each batch, then `compute` or `result`, and then `reset`.

    Args:
        metrics: As in `evaluate`. By default, the protocol's.
        **options: Other keywords of `evaluate`, or of `torchmetrics.Metric`, with their defaults.

    Example:
        >>> metric = retreval.training.ScoreMetrics("MRR")
        >>> metric.update([[0.9, 0.5]], [[0, 1]])
        >>> metric.update([[0.9, 0.5]], [[1, 0]])
        >>> metric.compute()
        {'MRR': tensor(0.7500, dtype=torch.float64)}
        >>> metric.result().per_query("MRR").tolist()
        [0.5, 1.0]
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
        """Add one batch.

        Args:
            preds: Scores: (queries, items), or flat with `indexes`.
            target: Grades of the same shape.
            indexes: For flat scores, the query of each.
            positions: Each row's place in the data set. Rows of one place count once.
            ignore: A mask of this batch's pairs that take no rank.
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
            if self._settings.directions == ("rows",) and not self._options.get("curves"):
                self._score(preds, target, positions, ignore)
            else:
                self._keep({}, preds=preds, target=target, positions=positions, ignore=ignore)

    def _keep_flat(
        self, preds: Array, target: Array, indexes: Any, positions: Any, ignore: Any
    ) -> None:
        queries, shape = labels_of("indexes", indexes), tuple(preds.shape)
        seen = (len(queries),) if isinstance(queries, list) else tuple(queries.shape)
        if _squeezed(seen) != _squeezed(shape):
            raise InputError(
                f"indexes has shape {seen} and preds {shape}, but each score needs its query. If "
                "each row is a whole query, leave indexes out, or pass them as positions=."
            )
        if self._mask is not None or self._options.get("exclude_self"):
            raise InputError(
                "Flat batches have no columns for the metric's own ignore or exclude_self. Pass "
                "each batch's mask to update as ignore=."
            )
        given = {"preds": preds, "target": target, "indexes": queries, "ignore": ignore}
        flat = {
            name: column.reshape(-1) if hasattr(column, "shape") else column
            for name, column in given.items()
        }
        self._keep({}, **flat, positions=positions_of(positions, len(flat["preds"])))

    def _score(
        self, preds: Array, target: Array, positions: np.ndarray | None, ignore: Any
    ) -> None:
        mask = self._removed(tuple(preds.shape), positions, ignore)
        job = self._prepare(
            preds, target, ignore=mask, exclude_self=False, cells_before=self._cells_ranked
        )
        (tally,) = score_blocks(job)
        check_tally(job, tally)
        self._cells_ranked += preds.shape[0] * preds.shape[1]

        facts = {
            "metric": self._identity,
            "engine": job.engine.name,
            "items": preds.shape[1],
            "ignores": ignore is not None,
            "within_depth": tally.within_depth,
            "tied": tally.tied,
        }
        columns = {f"{name} checksum": sums for name, sums in tally.checksums.items()}
        if positions is None and _process() is not None:
            kept = np.linspace(0, preds.shape[1] - 1, _SCORES_KEPT).astype(int)
            columns["scores"] = to_numpy(preds[:, kept]).astype(np.float64)
        self._keep(facts, values=tally.values.T, positions=positions, **columns)

    def _result(self, batches: list[Batch]) -> Result:
        columns = joined(batches)
        if "values" in columns:
            return self._result_of_values(columns, [batch.facts for batch in batches])
        preds, target, ignore = columns["preds"], columns["target"], columns.get("ignore")
        if "indexes" in columns:
            return self._evaluate(preds, target, indexes=columns["indexes"], ignore=ignore)
        shape = (preds.shape[0], preds.shape[1])
        settings = self._whole_settings(shape, ignores=ignore is not None)
        mask = self._removed(shape, columns.get("positions"), ignore)
        result = self._evaluate(preds, target, ignore=mask, exclude_self=False)
        return Result(settings, result.directions, result.queries, result.engine)

    def _result_of_values(self, columns: dict[str, Any], facts: list[dict[str, Any]]) -> Result:
        """Return the result of batches that were scored as they came."""
        tally = Tally(
            values=to_numpy(columns["values"]).T.copy(),
            checksums={
                name.removesuffix(" checksum"): to_numpy(sums).copy()
                for name, sums in columns.items()
                if name.endswith(" checksum")
            },
            within_depth=sum(batch["within_depth"] for batch in facts),
            tied=sum(batch["tied"] for batch in facts),
        )
        queries = Queries((tally.values.shape[1], max(batch["items"] for batch in facts)))
        settings = self._whole_settings(queries.shape, any(batch["ignores"] for batch in facts))
        rows = average(settings, queries, "rows", tally, is_partial=True)
        return result_of(settings, {"rows": rows}, queries, facts[-1]["engine"])

    def _whole_settings(self, shape: tuple[int, int], ignores: bool) -> Settings:
        """Return the settings of the whole data set. In a batch, `exclude_self` is only a mask."""
        protocol, exclude_self = self._settings.protocol, self._options.get("exclude_self")
        if exclude_self is None and protocol is not None and PROTOCOLS[protocol].excludes_self:
            refuse_unknown_self(protocol, shape)
        ignores = ignores or self._mask is not None
        return replace(self._settings, exclude_self=bool(exclude_self), ignores=ignores)

    def _removed(self, shape: tuple[int, ...], positions: np.ndarray | None, ignore: Any) -> Any:
        """Return the mask of these rows' pairs that take no rank, or None if there are none."""
        masks = [ignore, self._masked_rows(positions)]
        if self._options.get("exclude_self"):
            own_columns = need_positions("exclude_self", positions, shape[1])
            masks.append(own_columns[:, None] == np.arange(shape[1]))
        masks = [broadcast("ignore", mask, shape) for mask in masks if mask is not None]
        if len(masks) > 1:
            return reduce(np.logical_or, map(to_numpy, masks))
        return masks[0] if masks else None


class EmbeddingMetrics(Accumulating):
    """`evaluate`, on embeddings that arrive in batches, as a `torchmetrics.Metric`.

    Each query is ranked against the items of all batches. Call `update` for each batch, then
    `compute` or `result`, and then `reset`.

    Args:
        metrics: As in `evaluate`. By default, the protocol's.
        similarity: As in `Embeddings`. The default is "cosine".
        packed: As in `Embeddings`. The default is False.
        **options: Other keywords of `evaluate`, or of `torchmetrics.Metric`, with their defaults.

    Example:
        >>> metric = retreval.training.EmbeddingMetrics("P@1")
        >>> metric.update([[1.0, 0.0], [0.0, 1.0]], labels=[7, 3])
        >>> metric.update([[0.9, 0.1], [0.1, 0.9]], labels=[7, 3])
        >>> metric.compute()
        {'P@1': tensor(1., dtype=torch.float64)}
        >>> metric.result()["P@1"]
        1.0
    """

    def __init__(
        self,
        metrics: str | Iterable[str | Metric] | None = None,
        similarity: Similarity = "cosine",
        *,
        packed: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(metrics, options)
        self._similarity = check_choice("similarity", similarity, SIMILARITIES)
        self._is_packed = check_switch("packed", packed)
        if self._is_packed:  # a wrong similarity is better found now than after the first epoch
            Embeddings(np.zeros((1, 1), np.uint8), None, self._similarity, packed=True)

    def update(
        self, queries: Any, items: Any = None, labels: Any = None, positions: Any = None
    ) -> None:
        """Add one batch.

        Args:
            queries: One vector a row, dense or sparse. Under "maxsim", a list of arrays or a padded
                one; batches may differ in their numbers of tokens.
            items: As many vectors. Row i matches row i of `queries`. Without them, the queries are
                the items, and none is ranked against itself.
            labels: A label for each row. Rows of equal label match.
            positions: Each row's place in the data set. Rows of one place count once.
        """
        if items is None and labels is None:
            raise InputError(
                "Nothing says what is relevant. Pass items, whose row i matches row i of queries, "
                "or labels=."
            )
        if _is_empty(queries):
            self._keep_nothing()
            return
        queries = vectors_of("queries", queries, self._similarity)
        items = None if items is None else vectors_of("items", items, self._similarity)
        shape = tuple(queries.shape)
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
        queries, items = columns["queries"], columns.get("items")
        labels = columns.get("labels", np.arange(queries.shape[0]))
        queries, items = (
            side.as_list() if isinstance(side, TokenRows) else side for side in (queries, items)
        )
        relevance = Relevance.from_labels(labels, None if items is None else labels)
        positions = columns.get("positions")
        mask = self._masked_rows(positions)
        if mask is not None:
            subject = "ignore has a column for each item, so it"
            mask = mask[:, need_positions(subject, positions, mask.shape[1])]
        asked = self._options.get("exclude_self")
        return self._evaluate(
            Embeddings(queries, items, self._similarity, packed=self._is_packed),
            relevance,
            ignore=mask,
            exclude_self=items is None if asked is None else asked,
        )
