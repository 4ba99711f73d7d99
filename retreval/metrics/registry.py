"""Every metric: its definition, a `Metric` with its options chosen, and the parser of its name."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from ..backends import Array
from ..backends.arrays import MAX_SIDE
from ..errors import Hint, InputError, some
from ..ranking.contract import WHOLE, Depth
from ..ranking.ranking import Cutoff, Ranking, is_empty
from .gain import discounted_gain, expected_reciprocal_rank, normalised_gain, rank_biased_precision
from .judged import binary_preference, inferred_average_precision, judged_share
from .precision import average_precision, f1, graded_average_precision, precision, recall
from .ranks import (
    FirstGroup,
    area_under_roc,
    first_rank,
    hit,
    inverse_negative_penalty,
    reciprocal_rank,
)

# A sum and its divisor round differently, which must not show on a perfect ranking.
_AS_GOOD_AS_PERFECT = 1e-13
_CALL = re.compile(r"(?P<name>[\w-]+)(?:\((?P<options>[^()]*)\))?")
_METRIC = re.compile(r"(?P<call>[^@]*)(?:(?P<at>@)(?P<cutoffs>[^@()]*))?")
_TREC_METRIC = re.compile(
    r"(?P<call>map_cut|ndcg_cut|P|recall|success)(?P<at>[._])(?P<cutoffs>[0-9,]+)", re.IGNORECASE
)


class Choice(NamedTuple):
    """One value of an option that takes a word."""

    word: str
    meaning: str  # for `retreval metrics`
    stands_alone: bool = False  # it takes neither a cutoff nor another option


class Parameter(NamedTuple):
    """An option that takes a number, between two bounds that it cannot equal."""

    default: float
    above: float
    below: float
    meaning: str = ""  # for `retreval metrics`


@dataclass(frozen=True, eq=False)
class Definition:
    """A metric before its options and cutoff are chosen."""

    name: str
    # (ranking, cutoff=…, option=…) -> float64, (queries,). See also `reads_first_group`.
    per_query: Callable[..., Array]
    cutoff: Literal["optional", "required", "refused"] = "optional"
    _: KW_ONLY
    formula: str = ""  # its value for one query, in the manual's notation
    options: Mapping[str, tuple[Choice, ...]] = field(default_factory=dict)  # the default first
    parameters: Mapping[str, Parameter] = field(default_factory=dict)

    graded: bool = False  # it reads the grades, so it refuses rel=
    is_of_relevance: bool = True  # if not, it refuses rel=, and no query is empty
    reads_first_group: bool = False  # `per_query` takes a `FirstGroup`, on the host
    reads_entries: bool = False  # it makes flat arrays of its own, beside the reducer's sums
    reads_judgments: bool = False  # it tells judged items from unjudged ones
    sees_judged_only: bool = False  # so without non-relevant ones it is perfect
    reads_every_item: bool = False  # so it refuses a run
    # How deep it looks where it has no cutoff: to the last or the first relevant item, or to the
    # last of grade 1.
    looks_to: Literal["last", "first", "grade 1"] = "last"

    finds: str = "relevant item"  # what an empty query lacks
    marks_empty: bool = False  # `per_query` is NaN for an empty query already
    is_fraction: bool = True  # at most 1, so that it may be printed as a percentage
    is_rank: bool = False  # lower is better, and an empty query cannot count as 0
    median: bool = False  # its value is the median over the queries, not the mean

    @property
    def takes_rel(self) -> bool:
        return self.is_of_relevance and not self.graded


_BY_R = Choice("R", "divide by R")
_BY_MIN = Choice("min", "divide by min(k, R)")
_GAIN = {"gain": (Choice("linear", "the gain is g"), Choice("exp", "the gain is 2^g − 1"))}

_MEAN_RANK = Definition(
    "mean_rank",
    first_rank,
    "refused",
    formula="r(1)",
    reads_first_group=True,
    looks_to="first",
    is_fraction=False,
    is_rank=True,
)

_ALL = (
    Definition(
        "graded_mAP",
        graded_average_precision,
        "refused",
        formula="the mean of (g(1) + … + g(i)) / i over the ranks with g(i) = 1",
        graded=True,
        looks_to="grade 1",
        finds="relevant item of grade 1",
        marks_empty=True,
    ),
    Definition(
        "mAP",
        average_precision,
        formula="the sum of j / r(j) over r(j) ≤ k, divided by R",
        options={
            "norm": (_BY_R, _BY_MIN, Choice("hits", "divide by h(k); 0 with no hit")),
            "rule": (
                Choice("step", "each term is j / r(j)"),
                Choice(
                    "trapezoid",
                    "each term is the mean of j / r(j) and (j − 1) / (r(j) − 1)",
                    stands_alone=True,
                ),
            ),
        },
    ),
    Definition(
        "DCG",
        discounted_gain,
        formula="the sum of g(i) / log2(i + 1) over i ≤ k",
        options=_GAIN,
        graded=True,
        is_fraction=False,
    ),
    Definition(
        "nDCG",
        normalised_gain,
        formula="DCG over the DCG of the best order, both cut at k",
        options=_GAIN,
        graded=True,
        marks_empty=True,
    ),
    Definition(
        "P",
        precision,
        "required",
        formula="h(k) / k, even with fewer than k items",
        options={"norm": (Choice("k", "divide by k"), Choice("last", "divide by min(k, r(R))"))},
    ),
    Definition(
        "recall",
        recall,
        "required",
        formula="h(k) / R",
        options={"norm": (_BY_R, _BY_MIN)},
        marks_empty=True,
    ),
    Definition("F1", f1, "required", formula="2 h(k) / (k + R)"),
    Definition("hit", hit, "required", formula="1 if r(1) ≤ k, else 0", reads_first_group=True),
    Definition(
        "MRR",
        reciprocal_rank,
        formula="1 / r(1) if r(1) ≤ k, else 0",
        reads_first_group=True,
        looks_to="first",
    ),
    _MEAN_RANK,
    replace(_MEAN_RANK, name="median_rank", formula="r(1); the median is reported", median=True),
    Definition(
        "mINP",
        inverse_negative_penalty,
        "refused",
        formula="R / r(R), or 0 if a relevant item was not retrieved",
    ),
    Definition(
        "AUC",
        area_under_roc,
        "refused",
        formula="the share of (relevant, other) pairs that are in the right order",
        reads_every_item=True,
        finds="pair of a relevant and another item",
    ),
    Definition(
        "RBP",
        rank_biased_precision,
        formula="(1 − p) times the sum of p^(r(j) − 1) over r(j) ≤ k",
        parameters={"p": Parameter(0.8, 0, 1, "the chance that a reader goes on")},
    ),
    Definition(
        "ERR",
        expected_reciprocal_rank,
        formula="the sum of s(i) / i over i ≤ k, each times the product of 1 − s over the ranks "
        "above i, where s(i) = (2^g(i) − 1) / 2^max",
        parameters={"max": Parameter(4, 0, 1000, "the highest grade of the scale")},
        graded=True,
        reads_entries=True,
    ),
    Definition(
        "bpref",
        binary_preference,
        "refused",
        formula="the sum of 1 − min(b, R) / min(N, R) over the retrieved relevant items, divided "
        "by R. Of the query's N judged non-relevant items, b stand above",
        reads_entries=True,
        reads_judgments=True,
        sees_judged_only=True,
    ),
    Definition(
        "infAP",
        inferred_average_precision,
        "refused",
        formula="mAP, with the pooled items above a hit taken to be relevant as often as the "
        "judged ones there are",
        reads_entries=True,
        reads_judgments=True,
    ),
    Definition(
        "judged",
        judged_share,
        formula="the judged share of the first k items, or of all if there are fewer",
        reads_judgments=True,
        is_of_relevance=False,
    ),
)

DEFINITIONS = {definition.name: definition for definition in _ALL}


def spell_number(number: float) -> str:
    """The number as a name has it: 2 for 2.0."""
    return repr(number).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric with its options and cutoff, as `parse_metrics` makes it from a name.

    It pickles and compares by its name, so a stored result outlives a change of its code.
    """

    definition: Definition
    options: tuple[tuple[str, str], ...] = ()  # sorted, and without the defaults
    rel: float | None = None
    cutoff: Cutoff = None
    is_bare: bool = False  # it was asked for with no option and no cutoff, not even a default one

    @cached_property
    def name(self) -> str:
        """The one spelling that every other spelling of this metric shares."""
        options = [f"{key}={value}" for key, value in self.options]
        if self.rel is not None:
            options.append(f"rel={spell_number(self.rel)}")
        name = self.definition.name + (f"({','.join(options)})" if options else "")
        return name if self.cutoff is None else f"{name}@{self.cutoff}"

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Metric) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __getstate__(self) -> dict[str, Any]:
        chosen = {"options": self.options, "rel": self.rel, "cutoff": self.cutoff}
        return {"definition": self.definition.name, **chosen}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, definition=DEFINITIONS[state["definition"]])

    @property
    def takes_middle(self) -> bool:
        """Whether `ties="middle"` is defined for it."""
        return self.definition.reads_first_group

    @property
    def reads_entries(self) -> bool:
        """Whether it may take memory for each entry, even where the reducer is a kernel."""
        return self.definition.reads_entries or ("norm", "hits") in self.options

    @property
    def finds(self) -> str:
        """What an empty query lacks."""
        wanted = self.definition.finds
        return wanted if self.rel is None else f"{wanted} of grade {self.rel:g} or more"

    def depth(self, threshold: float) -> Depth:
        """How deep it looks. `threshold` is its `rel` as the grades were stored, or 0."""
        if self.definition.reads_every_item:
            return WHOLE
        if self.cutoff == "R":
            return Depth(to_r=threshold)
        if self.cutoff is not None:
            return Depth(min(self.cutoff, MAX_SIDE))
        if self.definition.looks_to == "first":
            return Depth(to_first=frozenset([threshold]))
        if self.definition.looks_to == "grade 1":
            return Depth(to_last=1.0)
        return Depth(to_last=threshold) if threshold else WHOLE

    def measure(self, ranking: Ranking) -> Array:
        """The flat float64 array, on the ranking's device, from which `finish` makes the values."""
        definition = self.definition
        if definition.reads_first_group:
            return FirstGroup.pack(ranking)
        values = definition.per_query(ranking, **self._arguments)
        if definition.marks_empty or not (definition.is_of_relevance or self.cutoff == "R"):
            return values
        nan = ranking.backend.constant(math.nan)
        return ranking.backend.xp.where(ranking.known(is_empty, ranking.threshold), nan, values)

    def finish(self, measured: np.ndarray) -> np.ndarray:
        """Each query's value, from one block's `measure` on the host; NaN for an empty query."""
        if self.definition.reads_first_group:
            group = FirstGroup.unpack(measured)
            values = self.definition.per_query(group, **self._arguments)
            return np.where(group.relevant_count > 0, values, math.nan)
        if self.definition.is_fraction:
            return np.where(abs(measured - 1) < _AS_GOOD_AS_PERFECT, 1.0, measured)
        return measured

    @cached_property
    def _arguments(self) -> dict[str, object]:
        """The keywords of `Definition.per_query`."""
        chosen = dict(self.options)
        arguments: dict[str, object] = dict(chosen)
        for name, parameter in self.definition.parameters.items():
            arguments[name] = float(chosen.get(name, parameter.default))
        if self.definition.cutoff != "refused":
            arguments["cutoff"] = self.cutoff
        return arguments


def parse_call(text: str) -> tuple[str, dict[str, str]] | None:
    """Split `name(option=value,…)` into its name and options, or return None for another form.

    White space is dropped. The name keeps its letter case; options and values become lower case.

    >>> parse_call("TAR(FAR = 1e-4)")
    ('TAR', {'far': '1e-4'})
    """
    match = _CALL.fullmatch("".join(text.split()))
    if match is None:
        return None
    options: dict[str, str] = {}
    for pair in filter(None, (match["options"] or "").lower().split(",")):
        key, _, value = pair.partition("=")
        if key in options:
            raise InputError(f"{text!r} gives an option twice. Keep one.")
        options[key] = value
    return match["name"], options


def parse_number(text: str, key: str, value: str, parameter: Parameter) -> float:
    """The value of the option `key` in the name `text`, refused unless it is within its bounds."""
    try:
        if parameter.above < float(value) < parameter.below:
            return float(value)
    except ValueError:
        pass
    below = f" and below {parameter.below:g}" if math.isfinite(parameter.below) else ""
    raise InputError(
        f"{text!r}: {key} is {value!r}, but must be a number above {parameter.above:g}{below}."
    )


class _Spelling(NamedTuple):
    definition: Definition
    needs_cutoff: bool = False
    is_at_r: bool = False  # the name says where it is cut


# Other tools' names, and only those that mean one thing wherever they are used.
SYNONYMS = {
    "mAP": ("AP", "average_precision"),
    "P": ("precision",),
    "hit": ("Hits", "success", "HR", "hit_rate", "hitrate"),
    "MRR": ("RR", "recip_rank", "reciprocal_rank"),
    "mean_rank": ("MR",),
}
_SPELLINGS = {
    **{
        spelling.lower(): _Spelling(definition)
        for name, definition in DEFINITIONS.items()
        for spelling in (name, *SYNONYMS.get(name, ()))
    },
    "map_cut": _Spelling(DEFINITIONS["mAP"], needs_cutoff=True),
    "ndcg_cut": _Spelling(DEFINITIONS["nDCG"], needs_cutoff=True),
    "rprec": _Spelling(DEFINITIONS["P"], is_at_r=True),
    "r_precision": _Spelling(DEFINITIONS["P"], is_at_r=True),
}
# Papers count these from 0 or from 1, or in percent, so they are offered but not accepted.
_OFFERED = {
    "medr": "median_rank",
    "mdr": "median_rank",
    "mnr": "mean_rank",
    "meanr": "mean_rank",
    "cmc": "hit",
}
# These take one threshold for the pairs of all queries. So does recall(precision=…).
_OF_PAIRS = frozenset(["micro_ap", "micro_auc", "eer", "tar", "best_f1"])
_USE_PAIRS = Hint("Use retreval.evaluate_pairs.", "Use the command `retreval pairs`.")


def parse_metrics(names: str | Iterable[str | Metric]) -> dict[str, Metric]:
    """The metrics under their names as asked.

    >>> {asked: metric.name for asked, metric in parse_metrics(["AP", "Hits@1,5"]).items()}
    {'AP': 'mAP', 'Hits@1': 'hit@1', 'Hits@5': 'hit@5'}
    """
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not listed:
        raise InputError('metrics is empty. Name at least one, such as "mAP".')
    metrics: dict[str, Metric] = {}
    for given in listed:
        if isinstance(given, Metric):
            metrics[given.name] = given
        else:
            metrics.update(_parse(given if isinstance(given, str) else f"<{given!r}>"))
    return metrics


@lru_cache(maxsize=256)
def _parse(text: str) -> dict[str, Metric]:
    """One name's metrics, one for each of its cutoffs."""
    packed = "".join(text.split())
    match = _TREC_METRIC.fullmatch(packed) or _METRIC.fullmatch(packed)
    call = match and parse_call(match["call"])
    if match is None or call is None:
        raise InputError(
            f"The metric {text!r} is not one name of the form name(option=value)@cutoff, "
            'such as "mAP", "nDCG@10" or "mAP(norm=min)@100". ',
            Hint("Give several as a list.", "Repeat -m for several."),
        )
    name, given = call
    folded = name.lower().replace("-", "_")
    if folded in _OF_PAIRS or (folded == "recall" and "precision" in given):
        raise InputError(
            f"{text!r} is a metric of all pairs at once, not a mean over queries. ", _USE_PAIRS
        )
    if folded not in _SPELLINGS:
        raise _unknown(name, folded, match["cutoffs"] or "k")
    definition, needs_cutoff, is_at_r = _SPELLINGS[folded]
    options, rel, stands_alone = _parse_options(text, definition, given)

    if match["cutoffs"] is None:
        if is_at_r:
            return {text: Metric(definition, options, rel, "R")}
        if definition.cutoff == "required" or needs_cutoff:
            raise InputError(f"{text!r} needs a cutoff, such as {match['call']}@10.")
        return {text: Metric(definition, options, rel, is_bare=not given)}
    if definition.cutoff == "refused" or stands_alone or is_at_r:
        raise InputError(f"{text!r}: {match['call']} takes no cutoff. Leave it out.")
    cutoffs, metrics = match["cutoffs"].split(","), {}
    for cutoff in cutoffs:
        asked = text if len(cutoffs) == 1 else match["call"] + match["at"] + cutoff
        metrics[asked] = Metric(definition, options, rel, _parse_cutoff(text, cutoff))
    return metrics


def _unknown(name: str, folded: str, k: str) -> InputError:
    if folded == "r":
        return InputError(
            f"Papers use R@{k} for two metrics. Ask for hit@{k} (is any relevant item in the top "
            f"{k}, as in image-text papers) or recall@{k} (the share of the relevant items there)."
        )
    nearest = _OFFERED.get(folded) or _mistyped(folded)
    hint = f" The nearest: {nearest}." if nearest else ""
    return InputError(
        f"The metric {name!r} is unknown.{hint} All metrics: {', '.join(DEFINITIONS)}."
    )


def _mistyped(name: str) -> str | None:
    """The metric that a mistyped name surely means, if any.

    A letter more is often another metric, such as gMAP or infNDCG, so this takes no risk.
    """
    known = [spelling for spelling in _SPELLINGS if spelling[0] == name[0]]
    near = [spelling for spelling in known if len(name) > 3 and sorted(spelling) == sorted(name)]
    if len(name) > 5 and not any(map(str.isdigit, name)):
        as_long = [spelling for spelling in known if abs(len(spelling) - len(name)) < 2]
        near += get_close_matches(name, as_long, n=1, cutoff=0.85)
    elif len(name) == 5:
        longer = [spelling for spelling in known if len(spelling) == 6]
        near += get_close_matches(name, longer, n=1, cutoff=0.9)
    if not near:
        return None
    definition, _, is_at_r = _SPELLINGS[near[0]]
    return f"{definition.name}@R" if is_at_r else definition.name


def _parse_options(
    text: str, definition: Definition, given: dict[str, str]
) -> tuple[tuple[tuple[str, str], ...], float | None, bool]:
    """`Metric.options`, `Metric.rel`, and whether a choice among them stands alone."""
    options, rel, alone = {}, None, None
    for key, value in sorted(given.items()):
        if key == "rel" and definition.is_of_relevance:
            rel = _parse_threshold(text, definition, value)
        elif key in definition.parameters:
            number = parse_number(text, key, value, definition.parameters[key])
            if number != definition.parameters[key].default:
                options[key] = spell_number(number)
        elif key in definition.options:
            choices = definition.options[key]
            choice = next((choice for choice in choices if choice.word.lower() == value), None)
            if choice is None:
                words = some([choice.word for choice in choices])
                raise InputError(f"{text!r}: {key} is {value!r}, but must be one of {words}.")
            if choice != choices[0]:
                options[key] = value
            if choice.stands_alone:
                alone = key
        else:
            offered = [*definition.options, *definition.parameters]
            if definition.takes_rel:
                offered.append("rel")
            takes = some(offered) if offered else "none"
            raise InputError(
                f"{text!r}: {definition.name} has no option {key!r}. It takes {takes}."
            )
    if alone is not None and len(options) > 1:
        other = next(key for key in options if key != alone)
        raise InputError(f"{text!r}: {alone}={options[alone]} takes no {other}. Leave {other} out.")
    return tuple(options.items()), rel, alone is not None


def _parse_threshold(text: str, definition: Definition, value: str) -> float:
    if definition.graded:
        raise InputError(
            f"{text!r}: {definition.name} reads the grades themselves, so it refuses rel. "
            "Leave rel out."
        )
    return parse_number(text, "rel", value, Parameter(0, 0, math.inf))


def _parse_cutoff(text: str, cutoff: str) -> Cutoff:
    if cutoff.upper() == "R":
        return "R"
    if re.fullmatch(r"0*[1-9][0-9]{0,99}", cutoff[:200]):
        return int(cutoff)
    raise InputError(f"{text!r}: the cutoff is {cutoff!r}, but must be a positive integer or R.")
