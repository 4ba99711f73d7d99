"""`evaluate`: the one entry to every metric, backend and ranker."""

from __future__ import annotations

from ..errors import check_switch
from ..inputs.coercion import as_judgments, as_scores, refuse_swapped
from ..inputs.flat_arrays import line_up_flat
from ..inputs.lined_up import Inputs
from ..inputs.pairing_sources import line_up
from ..inputs.self_matches import own_pairs, pairs_of_equal_id
from ..ranking.engine import Engine, choose_engine
from ..result import Result
from ..scores.run import Retrieved
from ..scores.source import Scores
from .averaging import conclude
from .job import Job
from .options import Options, taking_the_fields_of
from .settling import find_protocol, settle
from .walk import walk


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
    return conclude(job, [walk(job)])


def prepare(options: Options, cells_before: int = 0) -> Job:
    """Check and settle all of `evaluate`'s arguments.

    `cells_before` were ranked by earlier calls of the same loop, which share a kernel's start-up.
    """
    if options.indexes is not None:
        name, protocol = find_protocol(options, "trec")
        inputs = line_up_flat(options.scores, options.relevance, options.indexes, options.ignore)
    else:
        refuse_swapped(options.scores, options.relevance)
        scores, judged = as_scores(options.scores), as_judgments(options.relevance)
        is_run = isinstance(scores, Retrieved) or judged.is_qrels
        name, protocol = find_protocol(options, judged.protocol or ("trec" if is_run else "epic"))
        may_exclude = protocol.excludes_self and isinstance(scores, Scores) and scores.one_set
        needs_own_ids = bool(may_exclude if options.exclude_self is None else options.exclude_self)
        needs_own_ids |= protocol.hides_own_id
        inputs = line_up(scores, judged, options.ignore, protocol.orders_by_id, needs_own_ids)
        inputs.unranked = pairs_of_equal_id(inputs) if protocol.hides_own_id else None
    settings = settle(options, name, protocol, inputs)
    if settings.exclude_self:
        inputs.removals += (own_pairs(inputs),)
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
    cells = 0 if isinstance(given, Retrieved) else given.shape[0] * given.shape[1]
    machine = (options.backend, options.device, options.kernel, options.memory, options.threads)
    return choose_engine(inputs.scores.sample(), cells_before + cells, *machine)
