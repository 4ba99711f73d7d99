"""Batches of scores."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ..backends import Array
from ..backends.arrays import as_matrix, broadcast, to_numpy
from ..errors import InputError
from ..evaluation.averaging import conclude
from ..evaluation.evaluate import prepare
from ..evaluation.job import Job
from ..evaluation.tally import Tally
from ..evaluation.walk import walk
from ..metrics import Metric
from ..result import Result
from ._accumulating import Accumulating, need_positions
from ._batches import Batch, joined, labels_of, numbers_of, positions_of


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
        (tally,) = walk(job)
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
        return conclude(job, [walk(job)], is_partial=True)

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
        return conclude(job, [[tally]], is_partial=True)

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
