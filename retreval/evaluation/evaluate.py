"""`evaluate`: from its arguments to a job, and from the job's per-query values to a result."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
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
from ..errors import (
    Choice,
    InputError,
    Part,
    accepted_checks,
    check_choice,
    check_switch,
    option,
    warn,
)
from ..inputs.align import Inputs, ScoresLike, align, as_scores_and_relevance
from ..inputs.checks import (
    check_constant_lists,
    check_inputs,
    check_ranked,
    refuse_unknown_self,
    refuse_without_non_relevant,
    resolve_order,
)
from ..inputs.flat import align_flat
from ..inputs.ids import Loaded, Queries
from ..inputs.labels import junk_pairs
from ..inputs.relevance import RelevanceLike, Shaped
from ..inputs.scores import ReadPlan, Row, Scores
from ..inputs.self_matches import own_ids, pairs_of_equal_id, self_pairs
from ..metrics import Metric, parse_metrics
from ..metrics.ranks import mean_curves
from ..protocols import PLAIN_RULES, PROTOCOLS, Protocol, Settings
from ..ranking.engine import choose_engine
from ..results.result import Direction, Result
from .job import Job, Tally, score_blocks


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
    job = prepare(**locals())
    tallies = score_blocks(job)
    return aggregate(job, [tallies])


def prepare(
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
    judges_scores: bool = True,
    cells_before: int = 0,
) -> Job:
    """Return the job that these arguments of `evaluate` describe, once they have passed the checks.

    Without `judges_scores`, no check refuses the scores for their values. `cells_before` were
    ranked by earlier calls of the same loop, which share a kernel's start-up.
    """
    name = None if protocol is None else check_choice("protocol", protocol, PROTOCOL_NAMES)
    accepted = accepted_checks(accept)

    # The scores, the relevance and the ignored pairs, in one order.
    if indexes is None:
        hides_own_id = name is not None and PROTOCOLS[name].hides_own_id
        inputs = _read_inputs(scores, relevance, ignore, exclude_self, hides_own_id)
    else:
        inputs = align_flat(scores, relevance, indexes, ignore)
    ignores = bool(inputs.ignored)

    # The rules: a named protocol's or else the relevance's, each overridden by its argument.
    if name is None and metrics is None:
        name = _usual_protocol(inputs)
    rules = _rules_of_relevance(inputs, scores is relevance) if name is None else PROTOCOLS[name]
    directions = _resolve_directions(direction, "rows" if name is None else rules.direction, inputs)
    inputs.needs_id_order = rules.orders_by_id and not (inputs.scores.is_run or inputs.is_qrels)
    ties_by_id = any(inputs.orders_by_id(SIDES.index(side)) for side in directions)
    usual_ties = "last" if rules.orders_by_id and ties_by_id else rules.ties
    are_distances = resolve_order(lower_is_better, inputs)
    has_junk = _remove_protocols_pairs(inputs, rules)
    settings = Settings(
        protocol=name,
        metrics=parse_metrics(rules.metrics.split() if metrics is None else metrics),
        directions=directions,
        ties=_choose("ties", ties, usual_ties, TIE_RULES),
        empty=_choose("empty", empty, rules.empty, EMPTY_RULES),
        missing=_choose("missing", missing, rules.missing, MISSING_RULES),
        exclude_self=_resolve_exclude_self(exclude_self, inputs, name),
        ignores=ignores,
        lower_is_better=are_distances,
        ties_by_id=ties_by_id,
        rescoring=inputs.scores.rescoring,
        judged_only=judged_only is not None and check_switch("judged_only", judged_only),
        junk=has_junk,
    )

    # The checks. The scores can contradict only an option that was left to its default.
    inputs.accepted, inputs.judges_scores = accepted, judges_scores
    if judges_scores:
        is_unstated = {
            "exclude_self": exclude_self is None and not settings.exclude_self,
            "lower_is_better": lower_is_better is None,
            "ties": ties is None and protocol is None,
        }
        inputs.unstated = frozenset(filter(is_unstated.get, is_unstated))
    check_inputs(inputs, settings, rules)

    cells = cells_before + inputs.unsorted_cells
    engine = choose_engine(inputs.scores.sample(), cells, backend, device, kernel, memory, threads)
    shows_progress = None if progress is None else check_switch("progress", progress)
    return Job(inputs, settings, engine, check_switch("curves", curves), shows_progress)


def _read_inputs(
    scores: Any, relevance: Any, ignore: Any, exclude_self: bool | None, hides_own_id: bool
) -> Inputs:
    source, judged = as_scores_and_relevance(scores, relevance)
    unranked_ids = None
    if judged.is_qrels:
        if exclude_self is None:
            exclude_self = isinstance(source, Scores) and source.one_set
        if exclude_self or hides_own_id:
            unranked_ids = own_ids(source, judged, bool(exclude_self))
    return align(source, judged, ignore, unranked_ids)


def _usual_protocol(inputs: Inputs) -> ProtocolName:
    """Return the protocol of a call that names neither one nor any metric."""
    if inputs.judged.protocol is not None:
        return inputs.judged.protocol
    return "trec" if inputs.is_qrels or inputs.scores.is_run else "epic"


def _rules_of_relevance(inputs: Inputs, is_one_table: bool) -> Protocol:
    """Return the rules for named metrics. Grades in the scores' own table are not qrels."""
    judged = inputs.judged
    if judged.is_qrels and not (is_one_table or judged.with_scores):
        return PROTOCOLS["trec"]
    return PLAIN_RULES if judged.protocol is None else PROTOCOLS[judged.protocol]


def _remove_protocols_pairs(inputs: Inputs, rules: Protocol) -> bool:
    """Tell `inputs` which pairs take no rank under these rules. Return whether any is junk."""
    if rules.spares_relevant:
        inputs.filtered, inputs.ignored = inputs.ignored, ()
    if rules.hides_own_id:
        inputs.unranked = pairs_of_equal_id(inputs)
    junk = None
    if rules.uses_cameras and inputs.judged.is_from_classes:
        junk = junk_pairs(inputs.judged.labels[0])
    if junk is not None:
        inputs.ignored += (junk,)
    return junk is not None


def _resolve_directions(asked: object, usual: Directions, inputs: Inputs) -> tuple[Side, ...]:
    direction = _choose("direction", asked, usual, DIRECTIONS)
    if inputs.scores.is_run and direction != "rows":
        raise InputError(
            "A run lists only each row's items, so its columns cannot be ranked. Pass ",
            option("direction", "rows"),
            ".",
        )
    return SIDES if direction == "both" else (direction,)


def _resolve_exclude_self(
    asked: bool | None, inputs: Inputs, protocol: ProtocolName | None
) -> bool:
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


def _choose(name: str, value: object, default: Choice, choices: Collection[Choice]) -> Choice:
    return default if value is None else check_choice(name, value, choices)


def aggregate(job: Job, shares: Sequence[Sequence[Tally]], is_partial: bool = False) -> Result:
    """Return the result of a job, once what ranking has shown has passed the checks.

    `shares` holds what `score_blocks` gave for each share of the queries, in order. If the data
    `is_partial`, a metric with nothing to find is NaN, and no error.
    """
    inputs, settings = job.inputs, job.settings
    tallies = [Tally.join(parts) for parts in zip(*shares, strict=True)]
    check_tally(job, tallies[0])

    directions = {}
    for side, tally in zip(settings.directions, tallies, strict=True):
        axis = SIDES.index(side)
        skipped = inputs.absent[axis] if settings.missing == "skip" else None
        cutoffs = job.cutoffs(axis) if job.curves else None
        directions[side] = average(
            settings, inputs.queries, side, tally, is_partial, skipped, cutoffs
        )
    if tallies[0].lacks_non_relevant and not is_partial:
        refuse_without_non_relevant(inputs, settings)
    return result_of(settings, directions, inputs.queries, job.engine.name)


def check_tally(job: Job, tally: Tally) -> None:
    """Run the checks of what ranking the first direction has shown."""
    inputs, settings = job.inputs, job.settings
    check_ranked(inputs, settings, tally.sampled_scores)
    if "ties" in inputs.unstated and settings.ties == "last" and _tied_share(tally) > 0.5:
        axis = job.axes[0]
        check_constant_lists(inputs.sampled_queries(axis), row_reader(job, axis, inputs.scores))


def row_reader(job: Job, axis: int, scores: Scores) -> Callable[[int], Row]:
    """Return a function that gives all of one query's scores, on the host."""
    plan = ReadPlan(job.engine, job.engine.memory, lower_is_better=job.inputs.lower_is_better)
    with job.engine.active(), np.errstate(all="ignore"):
        read = scores.row_reader(axis, plan)

    def read_row(query: int) -> Row:
        with job.engine.active(), np.errstate(all="ignore"):
            return read(query)

    return read_row


def result_of(
    settings: Settings, directions: Mapping[Side, Direction], queries: Queries, engine: str
) -> Result:
    """Return the `Result`, with a warning if a metric has no value so far."""
    lacking = [
        metric
        for metric in settings.distinct_metrics
        if any(math.isnan(direction.values[metric]) for direction in directions.values())
    ]
    if lacking:
        warn(
            f"No query so far has a {lacking[0].finds}, so the value is NaN for "
            f"{', '.join(map(str, lacking))}."
        )
    return Result(settings, dict(directions), queries, engine)


def average(
    settings: Settings,
    queries: Queries,
    side: Side,
    tally: Tally,
    is_partial: bool,
    skipped: np.ndarray | None = None,
    cutoffs: list[int] | None = None,
) -> Direction:
    """Return one direction's values, under the rule for queries with nothing to find.

    `skipped` masks the queries that are left out. `cutoffs` are those of the curves, if any.
    """
    per_query = dict(zip(settings.distinct_metrics, tally.values, strict=True))
    means, empty_counts = {}, {}
    for metric, values in per_query.items():
        is_empty = np.isnan(values)
        if skipped is not None:
            is_empty[skipped] = False
            values[skipped] = np.nan
        empty_counts[metric] = int(np.count_nonzero(is_empty))
        if is_partial and is_empty.all():
            means[metric] = math.nan
            continue
        _check_values(settings, queries, side, metric, values, is_empty)
        value_of_empty = settings.value_of_empty(metric)
        if value_of_empty is not None:
            values[is_empty] = value_of_empty
        counted = values[~np.isnan(values)]
        with np.errstate(all="ignore"):
            means[metric] = float(
                np.median(counted) if metric.definition.median else counted.mean()
            )

    checksums = tally.checksums["position"]
    curves = None
    if cutoffs is not None:
        sums = np.array(tally.curve_sums)
        if skipped is not None:  # a query that the run lacks added only to the count
            sums[0] -= np.count_nonzero(skipped & (checksums > 0))
        with np.errstate(all="ignore"):
            curves = mean_curves(sums, cutoffs)
    return Direction(
        means,
        per_query,
        empty_counts,
        _tied_share(tally),
        checksums,
        curves,
        tally.checksums.get("id"),
        tally.checksums.get("judged"),
    )


def _tied_share(tally: Tally) -> float:
    return tally.tied / max(tally.within_depth, 1)


def _check_values(
    settings: Settings,
    queries: Queries,
    side: Side,
    metric: Metric,
    values: np.ndarray,
    is_empty: np.ndarray,
) -> None:
    kind = side.removesuffix("s")

    def first(mask: np.ndarray) -> str:
        query, ids = int(np.argmax(mask)), queries.ids(side)
        return f"{kind} {query}" + ("" if ids is None else f" ({str(ids[query])!r})")

    if np.isnan(values).all():
        advice: list[Part] = ["Check the relevance, or ask for another metric."]
        removed = ""
        if settings.ignores or settings.exclude_self or settings.junk:
            removed = " once the ignored pairs are removed"
        if settings.exclude_self:
            advice += [" If a query should find itself, pass ", option("exclude_self", False), "."]
        raise InputError(
            f"No {kind} has a {metric.finds}{removed}, so {metric} has no value. ", *advice
        )
    if settings.empty == "error" and is_empty.any():
        raise InputError(
            f"{metric} finds no {metric.finds} for {first(is_empty)}, and ",
            option("empty", "error"),
            " refuses that. Pass ",
            option("empty", "skip"),
            " to leave such queries out, or ",
            option("empty", "zero"),
            " to count them as 0.",
        )
    if metric.definition.is_rank and np.isinf(values).any():
        raise InputError(
            f"{metric} is unknown: the run retrieves no {metric.finds} for "
            f"{first(np.isinf(values))}. Ask for MRR or hit@k, or score the whole matrix."
        )
