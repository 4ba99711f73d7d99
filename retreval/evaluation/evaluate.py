"""`evaluate`: the one entry to every metric, backend and ranker."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from numpy.typing import ArrayLike

from ..choices import (
    DIRECTIONS,
    EMPTY_RULES,
    MISSING_RULES,
    PROTOCOL_NAMES,
    SIDES,
    TIE_RULES,
    Accept,
    BackendName,
    Directions,
    EmptyRule,
    KernelName,
    MissingRule,
    ProtocolName,
    TieRule,
)
from ..errors import Choice, Hint, InputError, argument, check_choice, check_switch, option, warn
from ..inputs.align import Inputs, align, align_flat
from ..inputs.checks import excludes_self, pairs_of_equal_id, self_pairs
from ..inputs.convert import (
    RelevanceLike,
    ScoresLike,
    Shaped,
    as_relevance,
    as_scores,
    refuse_swapped,
)
from ..inputs.ids import Loaded
from ..inputs.run import Run, RunScores
from ..inputs.scores import Scores
from ..metrics import Metric, parse_metrics
from ..protocols import PROTOCOLS, Protocol, Settings
from ..ranking.engine import Engine, choose_engine
from ..results.result import Result
from .accumulate import aggregate
from .job import Job, score_blocks

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_NO_PROTOCOL = Protocol("")
_PASS_CAMERAS = Hint(
    "Relevance.from_labels(ids, item_ids, cameras=(query_cameras, item_cameras))",
    "labels with --query-cameras and --item-cameras",
)
_PASS_IGNORE = Hint("ignore=", "--ignore FILE")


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
    accept: Accept = None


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


def find_protocol(options: Options, default: ProtocolName) -> tuple[ProtocolName | None, Protocol]:
    if options.protocol is None and options.metrics is not None:
        return None, _NO_PROTOCOL
    name = _choose("protocol", options.protocol, default, PROTOCOL_NAMES)
    return name, PROTOCOLS[name]


def settle(
    options: Options, name: ProtocolName | None, protocol: Protocol, inputs: Inputs
) -> Settings:
    """The protocol's choices, each overridden by its argument."""
    if protocol.needs_ignored_pairs and not inputs.ignored:
        raise InputError(
            f"The {name} protocol ignores pairs with the same identity and camera. Pass ",
            *(_PASS_CAMERAS, ", or the pairs as ", _PASS_IGNORE, "."),
        )
    direction = _choose("direction", options.direction, protocol.direction, DIRECTIONS)
    directions = SIDES if direction == "both" else (direction,)
    if inputs.scores.is_run and directions != ("rows",):
        raise InputError(
            "A run lists only each row's items, so its columns cannot be ranked. Pass ",
            option("direction", "rows"),
            ".",
        )
    lower_is_better = settle_order(options.lower_is_better, inputs)
    metrics = protocol.metrics.split() if options.metrics is None else options.metrics
    settings = Settings(
        protocol=name,
        metrics=parse_metrics(metrics),
        directions=directions,
        ties=_choose("ties", options.ties, protocol.ties, TIE_RULES),
        ties_chosen=options.ties is not None,
        empty=_choose("empty", options.empty, protocol.empty, EMPTY_RULES),
        missing=_choose("missing", options.missing, protocol.missing, MISSING_RULES),
        exclude_self=excludes_self(
            options.exclude_self,
            name if protocol.excludes_self else None,
            inputs,
            lower_is_better and not inputs.is_ranked,
        ),
        ignores=bool(inputs.ignored),
        lower_is_better=lower_is_better,
        ties_by_id=any(inputs.orders_by_id(SIDES.index(side)) for side in directions),
        rescoring=inputs.scores.rescoring,
        judged_only=options.judged_only is not None
        and check_switch("judged_only", options.judged_only),
    )
    _check_metrics(settings, inputs)
    return settings


def _check_metrics(settings: Settings, inputs: Inputs) -> None:
    for metric in settings.distinct_metrics:
        if metric.definition.reads_every_item and isinstance(inputs.given, Run):
            raise InputError(
                f"{metric} needs the rank of every item, but a run lists only those that it "
                "retrieved. Score the whole matrix or embeddings, or flat arrays with ",
                option("indexes"),
                ".",
            )
        if settings.ties == "average" and not metric.averages_ties:
            raise InputError(
                option("ties", "average"),
                f" has no closed form for {metric}. Leave that metric out, or use ",
                *(option("ties", "best"), " and ", option("ties", "worst")),
                " to see how far ties move it.",
            )
    if (
        settings.reads_judgments
        and isinstance(inputs.scores, RunScores)
        and inputs.relevance.judged_zeros() is None
        and (stranger := inputs.scores.first_unknown_item()) is not None
    ):
        raise InputError(
            f"The run lists {stranger!r}, which is no item of relevance. In a matrix or from "
            "labels every pair is judged, so this one cannot count as unjudged. Give the "
            "judgments as qrels."
        )


def settle_order(lower_is_better: bool | None, inputs: Inputs) -> bool:
    if lower_is_better is None:
        if isinstance(inputs.given, Run) and inputs.given.is_worst_first:
            warn(
                "Every row of the run arrives with its lowest score first, as an index gives "
                "distances. Pass ",
                option("lower_is_better", True),
                " if they are, or ",
                option("lower_is_better", False),
                " if not.",
            )
        return False
    if check_switch("lower_is_better", lower_is_better) and inputs.scores.is_similarity:
        raise InputError(
            argument("lower_is_better"),
            " does not apply to embeddings: the best or nearest item already ranks first. Leave it "
            "out."
            if inputs.scores.rescoring is None
            else " does not apply to re-scored scores, whose formulas take higher for better. "
            "Leave it out, and negate distances before they are re-scored.",
        )
    return bool(lower_is_better)


def _choose(name: str, value: object, default: Choice, choices: Collection[Choice]) -> Choice:
    return default if value is None else check_choice(name, value, choices)


@taking_the_fields_of(Options)
def evaluate(options: Options) -> Result:
    """Rank each query's items by `scores`, and measure where the relevant ones stand.

    Args:
        scores: A (queries, items) array of numpy, torch or cupy, or `Embeddings`, `BlockScores`,
            a `Run`, `{query: {document: score}}`, a data frame, or what `load` returns.
        relevance: Grades of the same shape, a scipy sparse matrix, a `Relevance`,
            `{query: {document: grade}}`, a data frame, or what `load` returns.
        metrics: Such as `"mAP"` or `["nDCG@10", "hit@1,5"]`.
        protocol: Defaults for the arguments that are None: "epic", "image-text",
            "metric-learning", "reid", "oxford", "trec", "beir" or "msmarco". With no metrics
            either, it is "epic"; or "trec" for a run or qrels, and "oxford" for `from_oxford`.
        direction: Which are the queries: "rows", "columns" or "both".
        ties: The order of equal scores: "first", "last", "best", "worst" or "average".
        empty: For a query with no relevant item: "skip", "zero", "one" or "error".
        missing: For a judged query that a run lacks: "zero" or "skip".
        indexes: For flat scores and grades, the query that each belongs to.
        ignore: Pairs that take no rank: a boolean mask, which broadcasts, or any relevance.
        exclude_self: Ignore the diagonal, or the pairs of equal id.
        lower_is_better: The scores are distances.
        judged_only: Only judged items take a rank, as under trec_eval's -J.
        backend: "numpy", "torch" or "cupy"; "auto" computes where the scores live.
        device: "cpu", "cuda" or such as "cuda:1". Host data streams to it block by block.
        kernel: The ranker: "sort", "count", or "auto" for whichever pays.
        memory: Working memory, in bytes or such as "512MB".
        threads: CPU threads for ranking; None uses the cores allowed.
        progress: Draw a bar; None does on a terminal, for long work.
        curves: Also keep the curves that `plots.summary` draws.

    Raises:
        InputError: Its message names the argument, what was seen and the fix.
    """
    job = prepare(options)
    return aggregate(job, [score_blocks(job)])


def prepare(options: Options, cells_before: int = 0) -> Job:
    """Check and settle all of `evaluate`'s arguments.

    `cells_before` were ranked by earlier calls of the same loop, which share a kernel's start-up.
    """
    if options.indexes is not None:
        name, protocol = find_protocol(options, "trec")
        inputs = align_flat(options.scores, options.relevance, options.indexes, options.ignore)
    else:
        refuse_swapped(options.scores, options.relevance)
        scores, judged = as_scores(options.scores), as_relevance(options.relevance)
        is_run = isinstance(scores, Run) or judged.is_qrels
        name, protocol = find_protocol(options, judged.protocol or ("trec" if is_run else "epic"))
        may_exclude = protocol.excludes_self and isinstance(scores, Scores) and scores.one_set
        needs_own_ids = bool(may_exclude if options.exclude_self is None else options.exclude_self)
        needs_own_ids |= protocol.hides_own_id
        inputs = align(scores, judged, options.ignore, protocol.orders_by_id, needs_own_ids)
        inputs.unranked = pairs_of_equal_id(inputs) if protocol.hides_own_id else None
    settings = settle(options, name, protocol, inputs)
    if settings.exclude_self:
        inputs.ignored += (self_pairs(inputs),)
    progress = None if options.progress is None else check_switch("progress", options.progress)
    return Job(
        inputs,
        settings,
        engine_for(inputs, options, cells_before),
        check_switch("curves", options.curves),
        progress,
    )


def engine_for(inputs: Inputs, options: Options, cells_before: int = 0) -> Engine:
    given = inputs.given
    # A run is short and mostly in order already, which is the sort's best case.
    cells = 0 if isinstance(given, Run) else given.shape[0] * given.shape[1]
    machine = (options.backend, options.device, options.kernel, options.memory, options.threads)
    return choose_engine(inputs.scores.sample(), cells_before + cells, *machine)
