"""The checks that refuse input which would give a plausible but wrong value.

Each says what was seen and how to state either meaning: with an option, or else by naming the
check in `accept`. Those that judge scores look at a sample, and only at input that is large enough.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from ..backends import HOST, Array
from ..backends.arrays import device_of, to_numpy
from ..choices import SIDES, CheckName
from ..errors import Hint, InputError, Part, argument, check_switch, option, refusal, some
from ..protocols import Protocol, Settings
from .align import Inputs, sampled_rows
from .ids import near_misses, places_of
from .ignore import items_of
from .label_values import Labels
from .run import Run
from .run_scores import RunScores
from .scores import Matrix, Row, Scores

if TYPE_CHECKING:
    from .block_scores import BlockScores

_NO_LABEL = (-1, "-1", b"-1", "", " ", b"")
_PADDING_GRADE = -100
_FEWEST_SELF_MATCHES = 8
_NEIGHBOURS_COMPARED = 5
# A function may be a costly model, so it is asked only for a corner of so many rows and columns.
_CORNER = 16
# Without scores that show symmetry, a good model of paired data looks like a set against itself.
_SHARE_WITHOUT_EVIDENCE = 0.9
_FEWEST_TIED_STEPS = 20
# A run's documents are compared until this many were found in the qrels, in some spelling.
_ENOUGH_DOCUMENTS = 8
_MOST_LISTED_DOCUMENTS = 20_000

# A matrix holds distances if its ranking is this far below chance, whose AUC is 0.5.
_MEAN_AUC_OF_DISTANCES, _SHARE_BELOW_CHANCE = 0.35, 0.8
_CLEAR_LEAD = 3  # of the queries above chance over those below, after which no more are read
_FEWEST_QUERIES_FOR_AUC, _FEWEST_ITEMS_FOR_AUC, _ITEMS_FOR_AUC = 20, 200, 512
_CHANCE_OF_A_FALSE_REFUSAL = 0.005
_ROUNDING = 1e-3  # of the largest score, in half precision
_HIGHEST_RATING = 10

_PASS_CAMERAS = Hint(
    "Relevance.from_labels(ids, item_ids, cameras=(query_cameras, item_cameras))",
    "labels with --query-cameras and --item-cameras",
)
_PASS_IGNORE = Hint("ignore=", "--ignore FILE")


def check_inputs(inputs: Inputs, settings: Settings, protocol: Protocol) -> None:
    """Run the checks that need no ranking.

    A sample of scores that live on a GPU is left in `inputs.sampled_scores`, for `check_ranked`.
    """
    _check_metrics(inputs, settings)
    for labels in inputs.judged.labels:
        _check_labels(labels, inputs)
    if protocol.uses_cameras and "no-cameras" not in inputs.accepted:
        _check_cameras(inputs, settings)
    if inputs.unranked is not None and "own-ids" not in inputs.accepted:
        _check_own_ids(inputs, settings)
    if inputs.ties_by_id or inputs.queries.missing_from_run:
        _check_query_ids(inputs)
        _check_item_ids(inputs)
    if inputs.ignored_ids is not None:
        check_ignored_ids(inputs)

    sample = _take_sample(inputs, settings)
    if all(device_of(array) == "cpu" for array in sample):
        _check_sample(inputs, settings, [to_numpy(array) for array in sample])
    else:
        inputs.sampled_scores = sample


def check_ranked(inputs: Inputs, settings: Settings, sample: Sequence[np.ndarray]) -> None:
    """Run the checks that waited for the grades to be read, or for a GPU's `sample` to arrive."""
    if inputs.sampled_scores:
        _check_sample(inputs, settings, sample)
    if inputs.relevance.lowest_grade <= _PADDING_GRADE and not settings.judged_only:
        _check_padding(inputs)


def _refuse(inputs: Inputs, check: CheckName, *parts: Part) -> None:
    if check not in inputs.accepted:
        raise refusal(check, *parts)


# The order of the scores


def resolve_order(lower_is_better: bool | None, inputs: Inputs) -> bool:
    """Return whether the scores are distances, and tell `inputs` how to rank them."""
    if lower_is_better is None:
        if isinstance(inputs.given, Run) and inputs.given.is_worst_first:
            raise rising_lists_error("the run")
        return False
    are_distances = check_switch("lower_is_better", lower_is_better)
    if are_distances and inputs.scores.rescoring is not None and inputs.scores.is_similarity:
        raise InputError(
            argument("lower_is_better"),
            " does not apply to re-scored scores, whose formulas take higher for better. Leave it "
            "out, and turn distances into similarities before they are re-scored.",
        )
    if are_distances and inputs.scores.is_similarity:
        raise InputError(
            argument("lower_is_better"),
            " does not apply to embeddings: the best or nearest item already ranks first. Leave it "
            "out.",
        )
    inputs.lower_is_better = are_distances and not inputs.is_ranked
    return are_distances


def rising_lists_error(owner: str) -> InputError:
    """Return the refusal of a run whose scores rise along its lists."""
    return InputError(
        f"The lists of {owner} have their lowest score first, as an index gives distances. Pass ",
        option("lower_is_better", True),
        " if they are distances, or ",
        option("lower_is_better", False),
        " if the highest score is the best.",
    )


def check_positive_scores(best_scores: np.ndarray, items: int) -> None:
    """Refuse, for `dual_softmax`, scores where most of these queries' best is 0 or less."""
    count = int(np.count_nonzero(best_scores <= 0))
    if 2 * count > best_scores.size and count * items >= 16:
        raise refusal(
            "negative-scores",
            "Most queries' best score is 0 or less, as with negated distances. dual_softmax "
            "multiplies each score by a share, so it would raise the worst of them the most. Pass "
            "positive similarities, such as cosines, or use csls.",
        )


# Metrics


def _check_metrics(inputs: Inputs, settings: Settings) -> None:
    is_epic = inputs.judged.sentence_rows is not None and settings.protocol in (None, "epic")
    for metric in settings.metrics.values():
        if metric.definition.reads_every_item and isinstance(inputs.given, Run):
            raise InputError(
                f"{metric} needs the rank of every item, but a run lists only those that it "
                "retrieved. Score the whole matrix or embeddings, or flat arrays with ",
                option("indexes"),
                ".",
            )
        if settings.ties == "middle" and not metric.takes_middle:
            raise InputError(
                option("ties", "middle"),
                f" gives only the first relevant item a rank, so {metric} has no value under it. "
                "Ask for MRR, hit@k, mean_rank or median_rank, or pass ",
                option("ties", "average"),
                ".",
            )
        if is_epic and metric.is_bare and metric.definition.name in ("mAP", "nDCG"):
            raise InputError(
                f'"{metric}" is ambiguous on EPIC-KITCHENS-100. Its leaderboard\'s mAP and nDCG '
                'are "graded_mAP" and "nDCG@R", which you also get by naming no metric. For the '
                'textbook ones, ask for "mAP(norm=R)", "mAP(rel=1)" or "nDCG(gain=linear)".'
            )

    if settings.reads_judgments and isinstance(inputs.scores, RunScores):
        every_pair_is_judged = inputs.relevance.judged_zeros() is None
        stranger = inputs.scores.first_unknown_item() if every_pair_is_judged else None
        if stranger is not None:
            raise InputError(
                f"The run lists {stranger!r}, which is no item of relevance. In a matrix or from "
                "labels every pair is judged, so this one cannot count as unjudged. Give the "
                "judgments as qrels."
            )


def refuse_without_non_relevant(inputs: Inputs, settings: Settings) -> None:
    """Refuse metrics that see only judged items, once none of those proved to be non-relevant."""
    blind = [
        str(metric) for metric in settings.distinct_metrics if metric.definition.sees_judged_only
    ]
    _refuse(
        inputs,
        "no-non-relevant",
        "No query has a judged non-relevant item, so ",
        option("judged_only", True) if settings.judged_only else " and ".join(blind),
        " cannot tell a good order from a bad one. List such pairs with grade 0: a pair that "
        "qrels omit, or that has a negative grade, is unjudged.",
    )


# Labels and grades


def _check_labels(labels: Labels, inputs: Inputs) -> None:
    if labels.look_alikes is not None:
        first, second = labels.look_alikes
        _refuse(
            inputs,
            "similar-labels",
            f"The labels {first!r:.60} and {second!r:.60} differ only in letter case, leading "
            "zeros or spaces, and would count as two. If they are one, spell them alike.",
        )
    markers = labels.numbers_of(*_NO_LABEL)
    if len(labels.names) - len(markers) < 2:  # such as ±1
        return
    for marker in markers:
        queries = np.count_nonzero(labels.of_queries == marker)
        items = np.count_nonzero(labels.of_items == marker)
        if queries * items > 1:
            _refuse(
                inputs,
                "no-label",
                f"{queries:,} queries and {items:,} items have the label {labels.names[marker]!r}, "
                "which often means that there is none. They would all be relevant to each other. "
                "Leave those queries out, or give each entry a label of its own.",
            )


def _check_cameras(inputs: Inputs, settings: Settings) -> None:
    if inputs.judged.ignored is not None:
        return
    is_one_row = inputs.ignores_one_row and inputs.queries.shape[0] > 1
    if settings.ignores and not is_one_row:
        return
    seen = " This ignore is one row for every query, so it is not that rule." if is_one_row else ""
    raise InputError(
        f"The {settings.protocol} protocol ignores pairs with the same identity and camera.{seen} ",
        "Pass ",
        _PASS_CAMERAS,
        ", or each query's pairs as ",
        _PASS_IGNORE,
        ". To score a set that has no cameras, pass ",
        option("accept", "no-cameras"),
        ".",
    )


def _check_own_ids(inputs: Inputs, settings: Settings) -> None:
    hidden = relevant = 0
    for query in inputs.sampled_queries(0):
        items = items_of([inputs.relevance], 0, query)
        relevant += items.size
        hidden += int(np.isin(items, items_of([inputs.unranked], 0, query)).sum())
    if 2 * hidden > relevant:
        raise refusal(
            "own-ids",
            f"The {settings.protocol} protocol gives no rank to a document that has its query's "
            "id, and here most relevant documents do, so even a perfect model would score about "
            "0. Give the queries other ids, or pass ",
            option("protocol", "trec"),
            " and name the metrics.",
        )


def _check_padding(inputs: Inputs) -> None:
    removed = [*inputs.ignored, *inputs.filtered]
    if removed and _ignores_negative_grades(inputs):
        return
    grade = f"{inputs.relevance.lowest_grade:g}"
    _refuse(
        inputs,
        "padding",
        f"relevance holds the grade {grade}, which often marks padding. Such a pair would take a "
        "rank, as an item that is not relevant. To remove those pairs, pass ",
        Hint(f"ignore=relevance == {grade}", "a mask of them as --ignore FILE"),
        ".",
    )


def _ignores_negative_grades(inputs: Inputs) -> bool:
    """Whether the first queries that have negative grades ignore some of those pairs."""
    negative, count = inputs.relevance.pooled(), inputs.queries.shape[0]
    assert negative is not None
    for start in range(0, count, 64):
        stop = min(start + 64, count)
        queries = start + np.flatnonzero(negative.read(HOST, 0, start, stop).counts)
        if queries.size:
            removed = [*inputs.ignored, *inputs.filtered]
            return any(
                np.isin(items_of([negative], 0, query), items_of(removed, 0, query)).any()
                for query in queries.tolist()
            )
    return True


# Ids


def _refuse_spelling(
    inputs: Inputs, what: str, owners: tuple[str, str], pairs: list[tuple[str, str]]
) -> None:
    ours, theirs = pairs[0]
    more = f", and likewise {len(pairs) - 1:,} more" if len(pairs) > 1 else ""
    _refuse(
        inputs,
        "similar-ids",
        f"The {what} {ours!r:.60} of {owners[0]} is {theirs!r:.60} in {owners[1]}{more}. Ids are "
        "compared as text, so these would not match. Spell them alike.",
    )


def _check_query_ids(inputs: Inputs) -> None:
    judged, scored = inputs.queries.row_ids, inputs.given_ids(0)
    if not inputs.queries.missing_from_run or judged is None or scored is None:
        return
    if pairs := near_misses(judged, scored):
        _refuse_spelling(inputs, "query", ("the relevance", "the scores"), pairs)


def _check_item_ids(inputs: Inputs) -> None:
    judged, gallery = inputs.judged.column_ids, inputs.given_ids(1)
    if judged is None or not inputs.ties_by_id:
        return
    if gallery is None:
        _check_listed_ids(inputs)
        return
    places = inputs.places[1]
    is_held = (places_of(judged, gallery) if places is None else places[: len(judged)]) >= 0
    if is_held.all():
        return
    if pairs := near_misses(judged, gallery):
        _refuse_spelling(inputs, "document", ("the relevance", "the scores"), pairs)
    elif not is_held.any():
        _refuse(
            inputs,
            "no-shared-items",
            "The scores and relevance share no document, so every value would be 0: the scores "
            f"have {some(gallery)} and relevance has {some(judged)}. Give both the same ids.",
        )


def _check_listed_ids(inputs: Inputs) -> None:
    """Refuse a run if another spelling would at least double the relevant documents in it."""
    run, column_ids = inputs.given, inputs.queries.column_ids
    assert isinstance(run, Run) and column_ids is not None
    relevant: set[str] = set()
    retrieved: set[str] = set()
    queries = inputs.sampled_queries(0)
    for batch in np.split(queries, [2, 8]):
        for query, row in zip(batch, inputs.place_in_given(0, batch), strict=True):
            relevant.update(column_ids[items_of([inputs.relevance], 0, query)])
            retrieved.update(run.documents(slice(run.bounds[row], run.bounds[row + 1])))
        shared = len(relevant & retrieved)
        pairs = [] if 2 * shared > len(relevant) else near_misses(relevant, retrieved)
        if shared + len(pairs) >= _ENOUGH_DOCUMENTS:
            break
    if len(pairs) >= max(2, shared):
        _refuse_spelling(inputs, "document", ("the relevance", "the run"), pairs)


def check_ignored_ids(inputs: Inputs) -> None:
    """Refuse an `ignore` by id that would not remove the pairs which it lists."""
    ignored, given = inputs.ignored_ids, inputs.given
    assert ignored is not None
    if ignored.zero_grades:
        _refuse(
            inputs,
            "zero-grades",
            f"ignore lists {ignored.zero_grades:,} pairs with grade 0, which it would not remove. "
            "To remove those too, list the pairs without grades.",
        )

    known_queries = _ids_in(inputs.queries.row_ids, inputs.given_ids(0))
    if pairs := near_misses(ignored.queries, known_queries):
        _refuse_spelling(inputs, "query", ("ignore", "the scores or relevance"), pairs)

    gallery = inputs.given_ids(1)
    is_whole = gallery is not None or not isinstance(given, Run)
    scored = gallery if is_whole else given.documents(slice(_MOST_LISTED_DOCUMENTS))  # type: ignore[union-attr]
    items, known_items = set(ignored.items.tolist()), _ids_in(inputs.judged.column_ids, scored)
    pairs = near_misses(items, known_items)
    if pairs and (is_whole or len(pairs) >= len(items & known_items)):
        _refuse_spelling(inputs, "item", ("ignore", "the scores or relevance"), pairs)


def _ids_in(*lists: np.ndarray | None) -> set[str]:
    return set().union(*(ids.tolist() for ids in lists if ids is not None))


# Scores


def refuse_unknown_self(protocol: str, shape: tuple[int, int]) -> None:
    """Refuse square scores under a protocol that must know whether they are of one set."""
    if shape[0] == shape[1]:
        raise InputError(
            f"The {protocol} protocol cannot tell whether the {shape[0]:,} queries are also the "
            "items. Pass ",
            option("exclude_self", True),
            " if they are, and ",
            option("exclude_self", False),
            " if not.",
        )


def _cells_of(inputs: Inputs) -> Matrix | BlockScores | None:
    """Return the model's scores if they are given cell by cell, and not as vectors or a run."""
    if isinstance(inputs.given, Run):
        return None
    source = inputs.given.plain
    if source.is_function:
        return cast("BlockScores", source)
    return source if isinstance(source, Matrix) else None


def _sampled_queries(inputs: Inputs, axis: int) -> np.ndarray:
    """Return the queries whose scores are sampled. Of a function, they are its corner's."""
    cells = _cells_of(inputs)
    if cells is None or not cells.is_function:
        return inputs.sampled_queries(axis)
    queries = inputs.place_in_relevance(axis, np.arange(min(_CORNER, cells.shape[axis])))
    return queries[queries >= 0]


def _sampled_axis(inputs: Inputs, settings: Settings) -> int:
    given, axis = inputs.given, SIDES.index(settings.directions[0])
    if isinstance(given, Run):
        return 0
    if _cells_of(inputs) is not None:
        return axis
    # Vectors are looked up by row, unless the queries are columns and most rows cannot be one.
    return axis if given.shape[0] > given.shape[1] and given.plain.similarity != "hamming" else 0


def _take_sample(inputs: Inputs, settings: Settings) -> list[Array]:
    """Return what `_check_sample` reads: the scores' arrays, and for a matrix the grades' rows."""
    axis, cells = _sampled_axis(inputs, settings), _cells_of(inputs)
    is_matrix = isinstance(cells, Matrix)
    questioned = {"exclude_self"} if cells is None else {"exclude_self", "lower_is_better"}
    if not inputs.judges_scores or not (is_matrix or questioned & inputs.unstated):
        return []
    queries = _sampled_queries(inputs, axis)
    if not queries.size:
        return []
    sample = _sample_selves(inputs, axis, queries)
    if is_matrix and inputs.judged.grades is not None:
        sample.append(sampled_rows(inputs.judged.grades, axis, queries))
    return sample


def _check_sample(inputs: Inputs, settings: Settings, sample: Sequence[np.ndarray]) -> None:
    if not inputs.judges_scores or inputs.item_counts is not None:
        return
    axis, cells = _sampled_axis(inputs, settings), _cells_of(inputs)
    queries = _sampled_queries(inputs, axis)
    with np.errstate(all="ignore"):
        if cells is not None and len(sample) == 2 and "item-numbers" not in inputs.accepted:
            _check_item_numbers(scores=sample[0], grades=sample[1])
        if "exclude_self" in inputs.unstated and queries.size >= _FEWEST_SELF_MATCHES:
            _check_self_matches(inputs, axis, queries, sample)
        if "lower_is_better" in inputs.unstated and cells is not None and sample:
            _check_distances(inputs, axis, cells, sample)


def _check_item_numbers(scores: np.ndarray, grades: np.ndarray) -> None:
    """Refuse found neighbours as scores and true ones as grades, which have the same shape."""
    if _are_item_numbers(grades) and _are_item_numbers(scores):
        if np.array_equal(scores, grades):
            return
        raise refusal(
            "item-numbers",
            f"Both the scores and the grades are distinct whole numbers, such as {grades.max():.0f}"
            ", so they look like item numbers. For recall against true neighbours, ",
            Hint(
                "pass Run.from_topk(found) and Relevance.from_lists(true, items).",
                "save both as lists of (query, item) pairs.",
            ),
        )


def _are_item_numbers(rows: np.ndarray) -> bool:
    """Whether these are whole numbers, mostly distinct in a row, but no ratings or counts."""
    length = rows.shape[1]
    if length < 2 or rows.dtype == bool:
        return False
    if 2 * np.count_nonzero(rows > max(length, _HIGHEST_RATING)) <= rows.size:
        return False
    # Item numbers spread evenly, where counts of plays or views have a long tail.
    if rows.max() > 10 * np.median(rows):
        return False
    ordered = np.sort(rows, axis=1)
    repeats = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != -1)  # −1 is no item
    return bool((rows % 1 == 0).all() and repeats.mean() < 0.01)


def _check_distances(
    inputs: Inputs, axis: int, cells: Matrix | BlockScores, sample: Sequence[np.ndarray]
) -> None:
    """Refuse scores that are never negative, and rank the relevant items far below chance."""
    queries, length = inputs.sampled_queries(axis), cells.shape[1 - axis]
    if queries.size < _FEWEST_QUERIES_FOR_AUC or length < _FEWEST_ITEMS_FOR_AUC:
        return
    # 1 − cosine and |x|² − 2xy + |y|² may round to just below 0.
    lowest = float(sample[0].min())
    if not (lowest >= 0 or lowest >= -_ROUNDING * float(np.median(sample[0][0]))):
        return

    areas: list[float] = []
    areas_by_list: dict[tuple[int, ...], list[float]] = {}
    for at, query in enumerate(queries):
        if sample[0].shape[1] == length:
            scores = sample[0][at]
        else:
            row = int(inputs.place_in_given(axis, query))
            scores = to_numpy(cells.rows(axis, row, row + 1))[0]
        if len(sample) == 2 and sample[1].shape[1] == length:
            relevant = np.flatnonzero(sample[1][at] > 0)
        else:
            relevant = items_of([inputs.relevance], axis, query)
        removed = items_of([*inputs.ignored, inputs.unranked], axis, query)
        area = _area_under_roc(
            scores,
            inputs.place_in_given(1 - axis, relevant),
            inputs.place_in_given(1 - axis, removed),
        )
        if area is None:
            continue
        areas.append(area)
        areas_by_list.setdefault(tuple(relevant[:_ITEMS_FOR_AUC].tolist()), []).append(area)
        above_chance = sum(area >= 0.5 for area in areas)
        is_clearly_above = 2 * above_chance - len(areas) >= _CLEAR_LEAD
        if is_clearly_above or above_chance > (1 - _SHARE_BELOW_CHANCE) * queries.size:
            return

    # Mined negatives beat their positive too, which then stands in one column throughout.
    if len(areas) < _FEWEST_QUERIES_FOR_AUC or len(areas_by_list) == 1:
        return
    if np.mean(np.array(areas) < 0.5) < _SHARE_BELOW_CHANCE:
        return
    # Queries that want the same item are one witness: an untrained model may just dislike it.
    mean_area = float(np.mean([np.mean(alike) for alike in areas_by_list.values()]))
    if mean_area < _highest_auc_of_distances(len(set().union(*areas_by_list))):
        raise _distances_error(mean_area, is_rescored=inputs.given.rescoring is not None)


def _highest_auc_of_distances(relevant_items: int) -> float:
    """Return the mean AUC that chance hardly ever stays below, with so many distinct items."""
    if relevant_items >= _FEWEST_QUERIES_FOR_AUC:
        return _MEAN_AUC_OF_DISTANCES
    # n uniform numbers sum to less than s with a chance of at most sⁿ / n!.
    total = (_CHANCE_OF_A_FALSE_REFUSAL * math.factorial(relevant_items)) ** (1 / relevant_items)
    return total / relevant_items


def check_trials(area: float, relevant: int, others: int, lowest_score: float) -> None:
    """Refuse a list of trials that looks like distances, by the AUC of all its pairs."""
    if min(relevant, others) < _FEWEST_QUERIES_FOR_AUC or lowest_score < -_ROUNDING:
        return
    deviation_by_chance = math.sqrt((relevant + others + 1) / (12 * relevant * others))
    if area < min(_MEAN_AUC_OF_DISTANCES, 0.5 - 3 * deviation_by_chance):
        raise _distances_error(area)


def _distances_error(area: float, is_rescored: bool = False) -> InputError:
    if is_rescored:
        remedy: list[Part] = ["If they are, turn them into similarities before re-scoring. Pass "]
    else:
        remedy = ["Pass ", option("lower_is_better", True), " if they are, or "]
    return InputError(
        "No score is negative, and the relevant items rank far below chance (a mean AUC of "
        f"{area:.2f}), so the scores look like distances. ",
        *remedy,
        option("lower_is_better", False),
        " if the highest score is the best.",
    )


def _area_under_roc(scores: np.ndarray, relevant: np.ndarray, removed: np.ndarray) -> float | None:
    """Return the chance that a relevant item beats another, or None if a row lacks either."""
    kinds = np.zeros(scores.size + 1, np.int8)  # the last takes the −1 of an item without a score
    kinds[relevant] = 1
    kinds[removed] = 2
    others = scores[kinds[:-1] == 0]
    positives = scores[kinds[:-1] == 1]
    if not others.size or not positives.size:
        return None
    others = np.sort(others[:: max(1, others.size // _ITEMS_FOR_AUC)])
    positives = positives[:: max(1, positives.size // _ITEMS_FOR_AUC)]
    beaten = others.searchsorted(positives, "left") + others.searchsorted(positives, "right")
    return float(beaten.mean() / 2 / others.size)


def check_constant_lists(queries: np.ndarray, read_row: Callable[[int], Row]) -> None:
    """Refuse lists that are each one tie, which the spelling of the ids alone would order."""
    constant = varied = steps = 0
    for query in queries:
        scores = read_row(int(query)).scores
        if scores.size > 1 and (scores == scores[0]).all():
            constant += 1
            steps += scores.size - 1
        elif scores.size > 1:
            varied += 1
        if varied - constant > 6:
            return
    if constant > varied and steps > _FEWEST_TIED_STEPS:
        raise InputError(
            "Most queries give all their items the same score, so only the ids would order them. "
            "Pass ",
            option("ties", "average"),
            " for the mean over all orders, or ",
            option("protocol", "trec"),
            " to order them by id, as trec_eval does.",
        )


# Queries that are also items


def finds_itself(inputs: Inputs) -> bool:
    """Whether the scores show that most rows are also items."""
    queries = _sampled_queries(inputs, 0)
    sample = [to_numpy(array) for array in _sample_selves(inputs, 0, queries)]
    return bool(2 * (_selves_found(inputs, 0, queries, sample) >= 0).sum() > queries.size)


def _check_self_matches(
    inputs: Inputs, axis: int, queries: np.ndarray, sample: Sequence[np.ndarray]
) -> None:
    selves = _selves_found(inputs, axis, queries, sample)
    is_found = selves >= 0
    if 2 * np.count_nonzero(is_found) <= queries.size:
        return
    if _scores_are_grades(inputs, axis, queries, sample):
        return

    removed = [*inputs.ignored, *inputs.filtered, inputs.unranked]
    own_items = _in_relevance(inputs, axis, queries[is_found], selves[is_found])
    ranked = others_relevant = 0
    for query, own_item in zip(queries[is_found], own_items, strict=True):
        ranked += own_item not in items_of(removed, axis, query)
        others_relevant += (items_of([inputs.relevance], axis, query) != own_item).any()
    if 2 * ranked > queries.size and others_relevant:
        raise InputError(
            "The queries are among the items, so each finds itself. Pass ",
            option("exclude_self", True),
            " to remove those pairs, or ",
            option("exclude_self", False),
            " if they should count.",
        )


def _in_relevance(inputs: Inputs, axis: int, queries: np.ndarray, selves: np.ndarray) -> np.ndarray:
    """Return the items that `_selves_found` gave, as the relevance numbers them."""
    row_ids, column_ids = inputs.queries.row_ids, inputs.queries.column_ids
    is_run_by_id = isinstance(inputs.given, Run) and inputs.ties_by_id
    if is_run_by_id and row_ids is not None and column_ids is not None:
        return places_of(row_ids[queries], column_ids)
    return inputs.place_in_relevance(1 - axis, selves)


def _scores_are_grades(
    inputs: Inputs, axis: int, queries: np.ndarray, sample: Sequence[np.ndarray]
) -> bool:
    if _cells_of(inputs) is not inputs.given:
        return False
    for query, scores in zip(queries, sample[0], strict=True):
        lists = inputs.relevance.read(HOST, axis, query, query + 1).of(np.zeros(1, np.int64))
        places = inputs.place_in_given(1 - axis, lists.items)
        is_sampled = (places >= 0) & (places < scores.size)
        grades = np.zeros(scores.size)
        grades[places[is_sampled]] = lists.grades_or_ones()[is_sampled]
        if not np.allclose(np.maximum(scores, 0), grades, rtol=1e-2):
            return False
    return True


def _sample_selves(inputs: Inputs, axis: int, queries: np.ndarray) -> list[Array]:
    """Return what `_selves_found` reads of the scores, where they live, without waiting.

    For a matrix or a function, that is the first scores of these queries.
    """
    if isinstance(inputs.given, Run):
        return []
    source, cells = inputs.given.plain, _cells_of(inputs)
    rows = inputs.place_in_given(axis, queries)
    if isinstance(cells, Matrix):
        return [sampled_rows(cells, axis, rows)]
    if cells is not None:
        return [sampled_rows(Matrix(cells.corner(axis, _CORNER)), 0, rows)]
    if axis == 1:
        return _find_columns_in_rows(source, rows)
    if source.similarity is None:
        return []
    places = np.maximum(_expected_places(inputs, 0, rows), 0)
    return list(source.find_in_items(rows, places) or ())


def _find_columns_in_rows(vectors: Scores, columns: np.ndarray) -> list[Array]:
    """Return a row for each of these columns, and whether it equals that column and no other."""
    equal_rows, equal_columns = vectors.equal_pairs()
    row_of = np.full(vectors.shape[1], -1)
    row_of[equal_columns] = equal_rows
    rows = row_of[columns]
    return [rows, (rows >= 0) & (np.count_nonzero(rows[:, None] == rows, axis=1) == 1)]


def _selves_found(
    inputs: Inputs, axis: int, queries: np.ndarray, sample: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the item that each of these queries seems to be, in the given scores, or −1.

    For a run, the item is the query's own row.
    """
    given = inputs.given
    places = inputs.place_in_given(axis, queries)
    if isinstance(given, Run):
        return np.where(_returns_itself(inputs, given, places), places, -1)
    if _cells_of(inputs) is not None:
        return _top_of_symmetric_rows(inputs, axis, places, sample[0])
    if not sample:
        return np.full(queries.size, -1)
    items, is_match = sample
    return np.where(is_match != 0, items, -1).astype(np.int64)


def _expected_places(inputs: Inputs, axis: int, queries: np.ndarray) -> np.ndarray:
    """Return the item with each query's id, or else at its position, in the given scores."""
    given = inputs.given
    assert isinstance(given, Scores)
    query_ids, item_ids = given.ids[axis].names, given.ids[1 - axis].names
    if query_ids is not None and item_ids is not None:
        places = places_of(query_ids[queries], item_ids)
        if places.max(initial=-1) >= 0:
            return places
    return np.where(queries < given.shape[1 - axis], queries, -1)


def _top_of_symmetric_rows(
    inputs: Inputs, axis: int, queries: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return each row's own place where that stands strictly highest in symmetric scores."""
    places = _expected_places(inputs, axis, queries)
    selves = np.full(queries.size, -1)
    first_rows = rows[:_FEWEST_SELF_MATCHES]
    best = first_rows.argmin(axis=1) if inputs.lower_is_better else first_rows.argmax(axis=1)
    if not (best == places[: best.size]).any():  # as with nearly all scores
        return selves
    usable = np.flatnonzero((places >= 0) & (places < rows.shape[1]))
    corner = rows[usable[:, None], places[usable]].astype(np.float64)
    # Labels of one set also serve paired images and texts, whose scores are not symmetric.
    if (np.abs(corner - corner.T) > _tolerance(corner)).any():
        return selves
    if np.unique(corner).size <= 2:  # such as np.eye, which no model gives
        return selves
    own_scores = rows[usable, places[usable]][:, None]
    as_good = rows[usable] <= own_scores if inputs.lower_is_better else rows[usable] >= own_scores
    highest = usable[np.count_nonzero(as_good, axis=1) == 1]
    selves[highest] = places[highest]
    return selves


def _tolerance(scores: np.ndarray) -> float:
    """Return how far two of these scores may differ by rounding alone."""
    finite = scores[np.isfinite(scores)]
    if not finite.size:
        return 0.0
    # Some models put every cosine near 1, and their real differences are then small too.
    return float(min(_ROUNDING * np.abs(finite).max(), 10 * _ROUNDING * np.ptp(finite)))


def _returns_itself(inputs: Inputs, run: Run, queries: np.ndarray) -> np.ndarray:
    """Return a mask of the queries whose best item is their own, in a set against itself."""
    by_id = run.query_ids is not None and run.documents(slice(0)) is not None
    nobody = np.zeros(queries.size, bool)
    if not by_id and run.entry_items is None:
        return nobody
    names = run.query_ids if by_id else np.arange(len(run.bounds) - 1)
    assert names is not None

    def listed(query: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a query's items, by id or by position, and their scores, higher for better."""
        entries = slice(run.bounds[query], run.bounds[query + 1])
        items = run.documents(entries) if by_id else run.entry_items[entries]  # type: ignore[index]
        return items, run.entry_scores[entries] * (-1.0 if inputs.lower_is_better else 1.0)

    is_first = nobody.copy()
    for at, query in enumerate(queries):
        items, scores = listed(query)
        best = np.flatnonzero(scores == scores.max(initial=-np.inf))
        is_first[at] = best.size == 1 and items[best[0]] == names[query]
        if at >= 8 and not is_first.any():
            return nobody
    if 2 * is_first.sum() <= queries.size:
        return nobody

    # A set against itself scores a pair alike in both of its lists.
    row_of = {name: row for row, name in enumerate(names.tolist())}
    are_alike = []
    for query in queries[is_first]:
        items, scores = listed(query)
        if run.rescoring is not None or not (scores % 1).any():  # they only stand for ranks
            continue
        for entry in np.argsort(-scores)[1 : 1 + _NEIGHBOURS_COMPARED]:
            if items[entry] in row_of:
                others, other_scores = listed(row_of[items[entry]])
                gaps = np.abs(other_scores[others == names[query]] - scores[entry])
                are_alike += list(gaps <= _tolerance(scores))
    is_symmetric = 2 * sum(are_alike) > len(are_alike)
    is_nearly_always_first = is_first.mean() >= _SHARE_WITHOUT_EVIDENCE
    if is_symmetric or (not are_alike and is_nearly_always_first):
        return is_first
    # An asymmetric model that returns a query's own id, which nobody judged, found the query.
    return is_first if by_id and not _own_ids_are_relevant(inputs, queries) else nobody


def _own_ids_are_relevant(inputs: Inputs, queries: np.ndarray) -> bool:
    """Whether most of these queries of a run have a relevant item with their own id.

    Many collections number both sides from 1, and pair them by number.
    """
    row_ids, column_ids = inputs.queries.row_ids, inputs.queries.column_ids
    if row_ids is None or column_ids is None:
        return True
    rows = inputs.place_in_relevance(0, queries)
    count = sum(row_ids[row] in column_ids[items_of([inputs.relevance], 0, row)] for row in rows)
    return 2 * count > len(rows)
