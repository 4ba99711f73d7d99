"""`evaluate`: the one entry to every metric, backend and ranker."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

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
    Side,
    TieRule,
)
from ..errors import Choice, InputError, accepted_checks, check_choice, check_switch, option
from ..inputs.align import Inputs, align
from ..inputs.checks import check_inputs, refuse_unknown_self, resolve_order
from ..inputs.convert import RelevanceLike, ScoresLike, Shaped, as_scores_and_relevance
from ..inputs.flat import align_flat
from ..inputs.ids import Loaded
from ..inputs.labels import junk_pairs
from ..inputs.run import Run
from ..inputs.scores import Scores
from ..inputs.self_matches import own_ids, pairs_of_equal_id, self_pairs
from ..metrics import Metric, parse_metrics
from ..protocols import PROTOCOLS, Protocol, Settings
from ..ranking.engine import Engine, choose_engine
from ..results.result import Result
from .accumulate import aggregate
from .job import Job, score_blocks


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
    """Rank each query's items by `scores`, and measure where the relevant ones stand.

    An argument that is None follows the protocol, or else the relevance: qrels get trec_eval's
    rules.

    Args:
        scores: A (queries, items) array of numpy, torch or cupy, or `Embeddings`, `BlockScores`,
            a `Run`, `{query: {document: score}}`, a data frame, or what `load` returns.
        relevance: Grades of the same shape, a scipy sparse matrix, a `Relevance`,
            `{query: {document: grade}}`, a data frame, or what `load` returns.
        metrics: Such as `"mAP"` or `["nDCG@10", "hit@1,5"]`. By default, the protocol's.
        protocol: A benchmark's metrics and rules: "epic", "image-text", "metric-learning", "reid",
            "oxford", "trec", "beir", "msmarco" or "link-prediction". With no metrics either, it is
            "trec" for a run or qrels, "oxford" for `Relevance.from_oxford`, and else "epic".
        direction: Which are the queries: "rows" (the default), "columns" or "both".
        ties: What equal scores count as. "average" (the default) is the mean over all their
            orders. The others are "first", "last", "best", "worst" and "middle". Against qrels,
            the default is "last": the greater id wins.
        empty: What a query with no relevant item counts as: "skip" (the default), "zero" (the
            default against qrels), "one" or "error".
        missing: What a judged query without scores counts as: "zero" (the default) or "skip".
        indexes: For flat scores and grades, the query of each.
        ignore: Pairs that take no rank: a boolean mask, which broadcasts, or any relevance.
        exclude_self: Whether to ignore each query's pair with itself. By default, that is done
            for `Embeddings` of one set.
        lower_is_better: Whether the scores are distances. By default they are not.
        judged_only: Whether only judged items take a rank, as under trec_eval's -J. By default
            all do.
        backend: "numpy", "torch" or "cupy". "auto" computes where the scores live.
        device: "cpu", "cuda" or such as "cuda:1". By default, where the scores live.
        kernel: The ranker: "sort", "count", or "auto" for whichever pays.
        memory: Working memory, in bytes or such as "512MB". By default it suits the device.
        threads: CPU threads for ranking. By default, the cores that the process may use.
        progress: Whether to draw a bar. By default, on a terminal and for long work.
        curves: Whether to keep the curves that `plots.summary` draws.
        accept: The name of a check that refused input which is as you mean it, or several.

    Returns:
        A `Result`, which maps each metric's name to its value, and prints as a table.

    Raises:
        InputError: Its message names the argument, what was seen and the fix.

    Example:
        >>> scores = [[0.9, 0.5, 0.1], [0.2, 0.8, 0.4]]
        >>> grades = [[0, 1, 0], [0, 1, 0]]
        >>> result = retreval.evaluate(scores, grades, ["MRR", "hit@1"])
        >>> dict(result)
        {'MRR': 0.75, 'hit@1': 0.5}
    """
    options = Options(**locals())
    job = prepare(options)
    tallies = score_blocks(job)
    return aggregate(job, [tallies])


@dataclass(eq=False)
class Options:
    """The arguments of `evaluate`, as the caller gave them."""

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


def prepare(options: Options, judges_scores: bool = True, cells_before: int = 0) -> Job:
    """Return the job that these arguments describe, once they have passed the checks.

    Without `judges_scores`, no check refuses the scores for their values. `cells_before` were
    ranked by earlier calls of the same loop, which share a kernel's start-up.
    """
    inputs = read_inputs(options)
    name, protocol = _choose_protocol(options, inputs)
    settings = _resolve_settings(options, inputs, name, protocol)
    inputs.judges_scores = judges_scores
    if judges_scores:
        inputs.unstated = _unstated(options, settings)
    check_inputs(inputs, settings, protocol)

    engine = engine_for(inputs, options, cells_before)
    progress = None if options.progress is None else check_switch("progress", options.progress)
    return Job(inputs, settings, engine, check_switch("curves", options.curves), progress)


def read_inputs(options: Options) -> Inputs:
    """Return the scores, the relevance and the ignored pairs, in one order."""
    accepted = accepted_checks(options.accept)
    if options.indexes is not None:
        inputs = align_flat(options.scores, options.relevance, options.indexes, options.ignore)
    else:
        scores, judged = as_scores_and_relevance(options.scores, options.relevance)
        unranked_ids = None
        if judged.is_qrels:
            is_one_set = isinstance(scores, Scores) and scores.one_set
            excludes_self = is_one_set if options.exclude_self is None else options.exclude_self
            if excludes_self or _named_protocol(options).hides_own_id:
                unranked_ids = own_ids(scores, judged, bool(excludes_self))
        inputs = align(scores, judged, options.ignore, unranked_ids)
    inputs.accepted = accepted
    return inputs


def _named_protocol(options: Options) -> Protocol:
    if options.protocol is None:
        return Protocol()
    return PROTOCOLS[check_choice("protocol", options.protocol, PROTOCOL_NAMES)]


def _choose_protocol(options: Options, inputs: Inputs) -> tuple[ProtocolName | None, Protocol]:
    """Return the protocol's name and its rules. Named metrics get the relevance's rules alone."""
    if options.protocol is not None:
        name = check_choice("protocol", options.protocol, PROTOCOL_NAMES)
        return name, PROTOCOLS[name]

    judged = inputs.judged
    if options.metrics is None:
        name = judged.protocol or ("trec" if judged.is_qrels or inputs.scores.is_run else "epic")
        return name, PROTOCOLS[name]

    has_own_table = options.scores is options.relevance or judged.with_scores
    if judged.is_qrels and not has_own_table:
        return None, PROTOCOLS["trec"]
    if judged.protocol is not None:
        return None, PROTOCOLS[judged.protocol]._replace(direction="rows")
    return None, Protocol()


def _resolve_settings(
    options: Options, inputs: Inputs, name: ProtocolName | None, protocol: Protocol
) -> Settings:
    """Return the protocol's choices, each overridden by its argument. `inputs` follows them."""
    directions = _resolve_directions(options, inputs, protocol)
    inputs.needs_id_order = (
        protocol.orders_by_id and not inputs.scores.is_run and not inputs.is_qrels
    )
    ties_by_id = any(inputs.orders_by_id(SIDES.index(side)) for side in directions)
    default_ties = "last" if protocol.orders_by_id and ties_by_id else protocol.ties
    lower_is_better = resolve_order(options.lower_is_better, inputs)

    ignores = bool(inputs.ignored)
    if protocol.spares_relevant:
        inputs.filtered, inputs.ignored = inputs.ignored, ()
    if protocol.hides_own_id:
        inputs.unranked = pairs_of_equal_id(inputs)
    junk = None
    if protocol.uses_cameras and inputs.judged.is_from_classes:
        junk = junk_pairs(inputs.judged.labels[0])
    if junk is not None:
        inputs.ignored += (junk,)
    exclude_self = resolve_exclude_self(options.exclude_self, inputs, name)

    judged_only = options.judged_only is not None and check_switch(
        "judged_only", options.judged_only
    )
    return Settings(
        protocol=name,
        metrics=parse_metrics(
            protocol.metrics.split() if options.metrics is None else options.metrics
        ),
        directions=directions,
        ties=_choose("ties", options.ties, default_ties, TIE_RULES),
        empty=_choose("empty", options.empty, protocol.empty, EMPTY_RULES),
        missing=_choose("missing", options.missing, protocol.missing, MISSING_RULES),
        exclude_self=exclude_self,
        ignores=ignores,
        lower_is_better=lower_is_better,
        ties_by_id=ties_by_id,
        rescoring=inputs.scores.rescoring,
        judged_only=judged_only,
        junk=junk is not None,
    )


def _resolve_directions(options: Options, inputs: Inputs, protocol: Protocol) -> tuple[Side, ...]:
    direction = _choose("direction", options.direction, protocol.direction, DIRECTIONS)
    if inputs.scores.is_run and direction != "rows":
        raise InputError(
            "A run lists only each row's items, so its columns cannot be ranked. Pass ",
            option("direction", "rows"),
            ".",
        )
    return SIDES if direction == "both" else (direction,)


def resolve_exclude_self(asked: bool | None, inputs: Inputs, protocol: ProtocolName | None) -> bool:
    """Return whether each query's pair with itself is ignored, and add those pairs to `inputs`."""
    if asked is not None:
        excludes = check_switch("exclude_self", asked)
    elif isinstance(inputs.given, Scores) and inputs.given.one_set:
        excludes = True
    elif protocol is not None and PROTOCOLS[protocol].excludes_self:
        excludes = inputs.one_set
        is_by_position = inputs.absent[0] is None and inputs.item_counts is None
        if not excludes and is_by_position:
            refuse_unknown_self(protocol, inputs.queries.shape)
    else:
        excludes = False
    if excludes:
        inputs.ignored += (self_pairs(inputs),)
    return excludes


def _unstated(options: Options, settings: Settings) -> frozenset[str]:
    """Return the options that were left to a default which the scores may contradict."""
    unstated = set()
    if options.exclude_self is None and not settings.exclude_self:
        unstated.add("exclude_self")
    if options.lower_is_better is None:
        unstated.add("lower_is_better")
    if options.ties is None and options.protocol is None:
        unstated.add("ties")
    return frozenset(unstated)


def _choose(name: str, value: object, default: Choice, choices: Collection[Choice]) -> Choice:
    return default if value is None else check_choice(name, value, choices)


def engine_for(inputs: Inputs, options: Options, cells_before: int = 0) -> Engine:
    """Return the backend and the ranker for these scores."""
    given = inputs.given
    # A run is short and mostly in order already, which is the sort's best case.
    cells = 0 if isinstance(given, Run) else given.shape[0] * given.shape[1]
    return choose_engine(
        inputs.scores.sample(),
        cells_before + cells,
        options.backend,
        options.device,
        options.kernel,
        options.memory,
        options.threads,
    )
