"""`evaluate`: the one entry to every metric, backend and ranker."""

from __future__ import annotations

from ..errors import InputError, check_switch, option
from ..ranking.engine import choose_engine
from ..result import Result
from .averaging import conclude
from .inputs import is_run, match_inputs
from .job import Job
from .options import Options, taking_the_fields_of
from .settling import find_protocol, settle
from .walk import walk


@taking_the_fields_of(Options)
def evaluate(options: Options) -> Result:
    """Rank each query's items by `scores`, and measure where the relevant ones stand.

    Args:
        scores: A (queries, items) array of numpy, torch or cupy, or `Embeddings`, `BlockScores`,
            a `Run`, `{query: {document: score}}`, or what `load` returns.
        relevance: Grades of the same shape, a scipy sparse matrix, a `Relevance`,
            `{query: {document: grade}}`, or what `load` returns.
        metrics: Such as `"mAP"` or `["nDCG@10", "hit@1,5"]`.
        protocol: Defaults for the arguments that are None: "epic", "image-text",
            "metric-learning", "reid", "oxford" or "trec". With no metrics either, it is "epic",
            or "trec" for a run.
        direction: Which are the queries: "rows", "columns" or "both".
        ties: The order of equal scores: "first", "last", "best", "worst" or "average".
        empty: For a query with no relevant item: "skip", "zero" or "error".
        missing: For a judged query that a run lacks: "zero" or "skip".
        ignore: Pairs that take no rank: a boolean mask, which broadcasts, or a `Relevance`.
        exclude_self: Ignore the diagonal.
        lower_is_better: The scores are distances.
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


def prepare(options: Options) -> Job:
    """Check and settle all of `evaluate`'s arguments."""
    name, defaults = find_protocol(options, is_run(options.scores))
    inputs = match_inputs(options.scores, options.relevance, options.ignore, defaults.orders_by_id)
    shape = inputs.queries.shape
    settings = settle(options, name, defaults, inputs)
    sparse = inputs.scores.is_run
    if sparse and settings.directions != ("rows",):
        raise InputError(
            "A run lists only each row's best items, so its columns cannot be ranked. Pass ",
            option("direction", "rows"),
            ".",
        )
    if settings.exclude_self:
        inputs = inputs.without_self()
    # A run is short and mostly in order already, which is the sort's best case.
    cells = 0 if sparse else shape[0] * shape[1]
    engine = choose_engine(
        inputs.scores.sample(),
        cells,
        backend=options.backend,
        device=options.device,
        kernel=options.kernel,
        memory=options.memory,
        threads=options.threads,
    )
    progress = None if options.progress is None else check_switch("progress", options.progress)
    return Job(inputs, settings, engine, check_switch("curves", options.curves), progress)
