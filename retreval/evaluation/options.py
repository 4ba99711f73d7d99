"""The arguments of `evaluate`, as one record."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from ..choices import (
    BackendName,
    Directions,
    EmptyRule,
    KernelName,
    MissingRule,
    ProtocolName,
    TieRule,
)
from ..ids.loaded import Loaded
from ..metrics import Metric
from ..relevance import Relevance
from ..scores import Run
from ..scores.source import Scores

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class Shaped(Protocol):
    """An array of torch or cupy, a sparse matrix or a data frame."""

    @property
    def shape(self) -> Any: ...


ScoresLike: TypeAlias = ArrayLike | Shaped | Loaded | Scores | Run | Mapping[Any, Any]
RelevanceLike: TypeAlias = ArrayLike | Shaped | Loaded | Relevance | Mapping[Any, Any]


@dataclass(eq=False)
class Options:
    """As the caller gave them, unchecked. `evaluate` documents each."""

    scores: ScoresLike
    relevance: RelevanceLike
    metrics: str | Iterable[str | Metric] | None = None
    _: KW_ONLY
    protocol: ProtocolName | None = None
    direction: Directions | None = None
    ties: TieRule | None = None
    empty: EmptyRule | None = None
    missing: MissingRule | None = None
    indexes: ArrayLike | Shaped | Loaded | None = None
    ignore: RelevanceLike | None = None
    exclude_self: bool | None = None
    lower_is_better: bool | None = None
    judged_only: bool | None = None
    backend: BackendName = "auto"
    device: Any = None
    kernel: KernelName = "auto"
    memory: int | str | None = None
    threads: int | None = None
    progress: bool | None = None
    curves: bool = False


Options.__init__.__qualname__ = "evaluate"  # which a TypeError for a misspelt keyword names


def taking_the_fields_of(
    record: Callable[Arguments, Options],
) -> Callable[[Callable[[Options], Returned]], Callable[Arguments, Returned]]:
    """Give a function of an `Options` the record's own signature, for callers and editors."""

    def decorate(function: Callable[[Options], Returned]) -> Callable[Arguments, Returned]:
        @wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
            return function(record(*args, **kwargs))

        returned = inspect.signature(function).return_annotation
        signature = inspect.signature(record).replace(return_annotation=returned)
        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate
