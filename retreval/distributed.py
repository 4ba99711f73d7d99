"""Evaluation across the processes of torch.distributed, on gloo or NCCL.

Without a process group, each function does its work in this process alone.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .backends.arrays import as_numbers, to_numpy
from .choices import (
    Accept,
    BackendName,
    Directions,
    EmptyRule,
    KernelName,
    MissingRule,
    ProtocolName,
    TieRule,
)
from .errors import InputError, require
from .evaluation.evaluate import aggregate, prepare
from .evaluation.job import Job, score_blocks
from .inputs.align import ScoresLike
from .inputs.ids import Loaded
from .inputs.relevance import RelevanceLike, Shaped
from .metrics import Metric
from .results.pairs import PairResult
from .results.result import Result

if TYPE_CHECKING:
    from .evaluation.pairs import PairJob

__all__ = ["evaluate", "evaluate_pairs", "gather"]

T = TypeVar("T")


def evaluate(
    scores: ScoresLike,
    relevance: RelevanceLike,
    metrics: str | Iterable[str | Metric] | None = None,
    *,
    protocol: ProtocolName | None = None,
    direction: Directions | None = None,
    ties: TieRule | None = None,
    empty: EmptyRule | None = None,
    missing: MissingRule | None = None,
    indexes: ArrayLike | Shaped | Loaded | None = None,
    ignore: RelevanceLike | None = None,
    exclude_self: bool | None = None,
    lower_is_better: bool | None = None,
    judged_only: bool | None = None,
    backend: BackendName = "auto",
    device: Any = None,
    kernel: KernelName = "auto",
    memory: int | str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    curves: bool = False,
    accept: Accept = None,
) -> Result:
    """Return what `retreval.evaluate` does, with the queries split among the processes.

    The arguments and their defaults are those of `retreval.evaluate`. Every process passes the
    whole input, and gets the whole `Result`. An error in one process is raised in all.

    Example:
        >>> retreval.distributed.evaluate([[0.9, 0.5]], [[0, 1]], "MRR")["MRR"]
        0.5
    """
    arguments = dict(locals())
    return run(together(lambda: prepare(**arguments)))


def run(job: Job) -> Result:
    """Return the result of a job that every process has prepared alike."""
    settings = job.settings
    asked = (job.inputs.queries.shape, list(map(str, settings.distinct_metrics)), job.curves)
    rules = {name: value for name, value in vars(settings).items() if name != "metrics"}
    _check_alike("shapes, metrics or options", _exchange((*asked, rules)))
    tallies = together(lambda: score_blocks(job, *_rank_and_size()))
    return aggregate(job, _exchange(tallies))


def evaluate_pairs(
    scores: ScoresLike,
    relevance: RelevanceLike,
    metrics: str | Iterable[str] | None = None,
    *,
    indexes: ArrayLike | Shaped | Loaded | None = None,
    ignore: RelevanceLike | None = None,
    exclude_self: bool | None = None,
    lower_is_better: bool | None = None,
    backend: BackendName = "auto",
    device: Any = None,
    kernel: KernelName = "auto",
    memory: int | str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    accept: Accept = None,
) -> PairResult:
    """Return what `retreval.evaluate_pairs` does, with the pairs split among the processes.

    The arguments and their defaults are those of `retreval.evaluate_pairs`. Every process passes
    the whole input, and gets the whole `PairResult`.

    Example:
        >>> retreval.distributed.evaluate_pairs([0.9, 0.5, 0.1], [0, 1, 0], "micro_AP")["micro_AP"]
        0.5
    """
    arguments = dict(locals())
    from .evaluation.pairs import prepare_pairs

    return run_pairs(together(lambda: prepare_pairs(**arguments)))


def run_pairs(task: PairJob) -> PairResult:
    """Return the result of an evaluation of pairs that every process has prepared alike."""
    from .evaluation.pairs import measure_pairs

    rules = {name: value for name, value in vars(task.job.settings).items() if name != "metrics"}
    asked = (task.pairs.scores.shape, list(task.metrics or ()), rules)
    _check_alike("shapes, metrics or options", _exchange(asked))
    return measure_pairs(task, lambda work: _exchange(together(lambda: work(*_rank_and_size()))))


def gather(tensor: Any, indices: Any) -> Any:
    """Return the rows of `tensor` from all processes, in the order of the data set.

    The shards may differ in size. A row that a sampler repeated as padding is kept once.

    Args:
        tensor: This process's rows, such as its embeddings or labels.
        indices: The place of each of those rows in the data set.

    Returns:
        A torch tensor, on the device of `tensor`, that is the same in every process.

    Example:
        >>> retreval.distributed.gather([30, 10, 20, 10], [2, 0, 1, 0])
        tensor([10, 20, 30])
    """
    torch = require("torch", "torch", "retreval.distributed.gather")

    def check() -> tuple[Any, np.ndarray]:
        rows = torch.as_tensor(as_numbers("tensor", tensor))
        places = to_numpy(as_numbers("indices", indices))
        if rows.ndim == 0 or places.shape != rows.shape[:1] or (places % 1 != 0).any():
            raise InputError(
                f"tensor has shape {tuple(rows.shape)} and indices {places.shape}, but indices "
                "must hold one integer for each row."
            )
        return rows, places.astype(np.int64)

    rows, places = together(check)
    shards = _exchange((places, (tuple(rows.shape[1:]), rows.dtype)))
    # A rank with no rows may not know what they look like.
    layouts = [layout for listed, layout in shards if listed.size] or [shards[0][1]]
    _check_alike("row shapes or types", layouts)
    shape, dtype = layouts[0]
    counts = [listed.size for listed, _ in shards]
    padded = rows.new_zeros((max(counts), *shape), dtype=dtype)
    padded[: len(rows)] = rows.reshape(len(rows), *shape)
    whole = torch.cat([part[:n] for part, n in zip(_gather_equal(padded), counts, strict=True)])
    _, firsts = np.unique(np.concatenate([listed for listed, _ in shards]), return_index=True)
    return whole[torch.as_tensor(firsts, device=whole.device)]


def together(function: Callable[[], T]) -> T:
    """Return `function()`. If it fails on any rank it fails on all, so none waits for ever."""
    try:
        value = function()
    except Exception as error:
        parts = error.parts if isinstance(error, InputError) else None
        _exchange((parts, f"{type(error).__name__}: {error}"))
        raise
    for rank, failure in enumerate(_exchange(None)):
        if failure is not None:
            parts, description = failure
            if parts is not None:
                raise InputError(*parts, f" (Seen by rank {rank}.)")
            raise RuntimeError(f"Rank {rank} failed with {description}")
    return value


@contextmanager
def launched() -> Iterator[int]:
    """Under torchrun, open and close the process group. Yields this process's rank."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or _group() is not None:
        yield _rank_and_size()[0]
        return
    torch = require("torch", "torch", "Scoring under torchrun")
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    # Only per-query values travel, and they are on the host.
    torch.distributed.init_process_group("gloo")
    try:
        yield torch.distributed.get_rank()
    finally:
        torch.distributed.destroy_process_group()


def _group() -> Any:
    """Return torch.distributed, if it has a process group."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def _rank_and_size() -> tuple[int, int]:
    group = _group()
    return (group.get_rank(), group.get_world_size()) if group else (0, 1)


def _exchange(value: Any) -> list[Any]:
    """Return every rank's value, by rank."""
    values = [value] * _rank_and_size()[1]
    if group := _group():
        group.all_gather_object(values, value)
    return values


def _gather_equal(tensor: Any) -> list[Any]:
    group = _group()
    if group is None or tensor.numel() == 0:
        return [tensor] * _rank_and_size()[1]
    torch = sys.modules["torch"]
    # As bytes, which every backend takes; NCCL takes them only on the rank's own GPU.
    # Such as "cpu:gloo,cuda:nccl". `get_backend` says "undefined" if none was named.
    carrier = "cpu" if "cpu:" in str(group.get_backend_config()) else "cuda"
    sent = tensor.reshape(-1).view(torch.uint8).to(carrier)
    parts = [torch.empty_like(sent) for _ in range(group.get_world_size())]
    group.all_gather(parts, sent)
    return [part.to(tensor.device).view(tensor.dtype).reshape(tensor.shape) for part in parts]


def _check_alike(what: str, seen: list[Any]) -> None:
    for other in seen:
        if other != seen[0]:
            raise InputError(
                f"The ranks passed different {what}: {seen[0]} and {other}. All must pass the "
                "same; retreval.distributed.gather joins their shards."
            )
