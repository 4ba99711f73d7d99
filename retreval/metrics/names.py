"""The names of metrics: the parser of `name(option=value,…)@cutoff`, and other spellings."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from ..errors import Hint, InputError, some
from ..ranking.ranking import Cutoff
from .registry import DEFINITIONS, Definition, Metric, Parameter, spell_number

_CALL = re.compile(r"(?P<name>[\w-]+)(?:\((?P<options>[^()]*)\))?")
_METRIC = re.compile(r"(?P<call>[^@]*)(?:(?P<at>@)(?P<cutoffs>[^@()]*))?")
_TREC_METRIC = re.compile(
    r"(?P<call>map_cut|ndcg_cut|P|recall|success)(?P<at>[._])(?P<cutoffs>[0-9,]+)", re.IGNORECASE
)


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
