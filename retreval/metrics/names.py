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
from .registry import DEFINITIONS, Definition, Metric, Parameter, Variant, spell_number

_NAME = re.compile(
    r"(?P<stem>(?P<name>[\w-]+)(?:\((?P<options>[^()]*)\))?)(?:(?P<at>@)(?P<cutoffs>[^@()]*))?"
)
_TREC_NAME = re.compile(
    r"(?P<stem>(?P<name>map_cut|ndcg_cut|P|recall|success)(?P<options>))"
    r"(?P<at>[._])(?P<cutoffs>[0-9,]+)",
    re.IGNORECASE,
)


_CALL = re.compile(r"(?P<name>[\w-]+)(?:\((?P<options>[^()]*)\))?")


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


class Spelling(NamedTuple):
    definition: Definition
    needs_cutoff: bool = False
    is_at_r: bool = False  # the name says where it is cut


# Only those that mean one thing wherever they are used.
_OTHERS = {
    "mAP": "ap average_precision",
    "P": "precision",
    "hit": "hits success hr hit_rate hitrate",
    "MRR": "rr recip_rank reciprocal_rank",
    "mean_rank": "mr",
}
_SPELLINGS = {
    **{name.lower(): Spelling(definition) for name, definition in DEFINITIONS.items()},
    **{name: Spelling(DEFINITIONS[ours]) for ours, of in _OTHERS.items() for name in of.split()},
    "map_cut": Spelling(DEFINITIONS["mAP"], needs_cutoff=True),
    "ndcg_cut": Spelling(DEFINITIONS["nDCG"], needs_cutoff=True),
    **dict.fromkeys(["rprec", "r_precision"], Spelling(DEFINITIONS["P"], is_at_r=True)),
}
# Papers count these from 0 or from 1, or in percent, so they are offered but not accepted.
_OFFERED = {
    "medr": "median_rank",
    "mdr": "median_rank",
    "mnr": "mean_rank",
    "meanr": "mean_rank",
    "cmc": "hit",
}


def find_spelling(name: str, cutoffs: str | None) -> Spelling:
    folded = name.lower().replace("-", "_")
    if folded in _SPELLINGS:
        return _SPELLINGS[folded]
    if folded == "r":
        k = cutoffs or "k"
        raise InputError(
            f"Papers use R@{k} for two metrics. Ask for hit@{k} (is any relevant item in the top "
            f"{k}, as in image-text papers) or recall@{k} (the share of the relevant items there)."
        )
    nearest = _OFFERED.get(folded) or _mistyped(folded)
    hint = f" The nearest: {nearest}." if nearest else ""
    raise InputError(
        f"The metric {name!r} is unknown.{hint} All metrics: {', '.join(DEFINITIONS)}."
    )


def _mistyped(name: str) -> str | None:
    """A letter more is often another metric, such as gMAP or infNDCG, so this takes no risk."""
    names = [known for known in _SPELLINGS if known[0] == name[0]]
    found = [known for known in names if len(name) > 3 and sorted(known) == sorted(name)]
    if len(name) > 5 and not any(map(str.isdigit, name)):
        found += get_close_matches(
            name, [of for of in names if abs(len(of) - len(name)) < 2], 1, 0.85
        )
    elif len(name) == 5:
        found += get_close_matches(name, [of for of in names if len(of) == 6], 1, 0.9)
    if not found:
        return None
    spelling = _SPELLINGS[found[0]]
    return spelling.definition.name + "@R" * spelling.is_at_r


def parse_metrics(names: str | Iterable[str | Metric]) -> dict[str, Metric]:
    """The metrics under their names as asked; `hit@1,5` becomes two."""
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not listed:
        raise InputError('metrics is empty. Name at least one, such as "mAP".')
    found: dict[str, Metric] = {}
    for given in listed:
        if isinstance(given, Metric):
            found[given.name] = given
        else:
            found.update(_parse(given if isinstance(given, str) else f"<{given!r}>"))
    return found


@lru_cache(maxsize=256)
def _parse(text: str) -> list[tuple[str, Metric]]:
    packed = "".join(text.split())
    match = _TREC_NAME.fullmatch(packed) or _NAME.fullmatch(packed)
    if match is None:
        raise InputError(
            f"The metric {text!r} is not one name of the form name(option=value)@cutoff, "
            'such as "mAP", "nDCG@10" or "mAP(norm=min)@100". ',
            Hint("Give several as a list.", "Repeat -m for several."),
        )
    definition, needs_cutoff, is_at_r = find_spelling(match["name"], match["cutoffs"])
    options, rel = _parse_options(text, definition, match["options"] or "")
    alone = [pair for pair in options if definition.variants.get(pair, Variant()).stands_alone]
    if alone and len(options) > 1:
        other = next(key for key, value in options if (key, value) != alone[0])
        raise InputError(f"{text!r}: {'='.join(alone[0])} takes no {other}. Leave {other} out.")
    if match["cutoffs"] is None:
        if is_at_r:
            return [(text, Metric(definition, options, rel, "R"))]
        if definition.cutoff == "required" or needs_cutoff:
            raise InputError(f"{text!r} needs a cutoff, such as {match['stem']}@10.")
        is_bare = not (match["options"] or "").strip(",")
        return [(text, Metric(definition, options, rel, is_bare=is_bare))]
    if definition.cutoff == "refused" or alone or is_at_r:
        raise InputError(f"{text!r}: {match['stem']} takes no cutoff. Leave it out.")
    cutoffs = match["cutoffs"].split(",")
    return [
        (
            text if len(cutoffs) == 1 else match["stem"] + match["at"] + cutoff,
            Metric(definition, options, rel, _parse_cutoff(text, cutoff)),
        )
        for cutoff in cutoffs
    ]


def _parse_options(
    text: str, definition: Definition, listed: str
) -> tuple[tuple[tuple[str, str], ...], float | None]:
    pairs = [pair.lower().partition("=") for pair in listed.split(",") if pair]
    if len({key for key, _, _ in pairs}) < len(pairs):
        raise InputError(f"{text!r} gives an option twice. Keep one.")
    options, rel = [], None
    for key, _, value in sorted(pairs):
        if key == "rel" and definition.is_of_relevance:
            rel = _parse_threshold(text, definition, value)
            continue
        if key in definition.parameters:
            number = _parse_number(text, key, value, definition.parameters[key])
            options += [(key, spell_number(number))] * (
                number != definition.parameters[key].default
            )
            continue
        if key not in definition.options:
            takes_rel = definition.is_of_relevance and not definition.graded
            offered = [*definition.options, *definition.parameters, *["rel"] * takes_rel]
            takes = some(offered) if offered else "none"
            raise InputError(
                f"{text!r}: {definition.name} has no option {key!r}. It takes {takes}."
            )
        choices = definition.options[key]
        if value not in map(str.lower, choices):
            raise InputError(f"{text!r}: {key} is {value!r}, but must be one of {some(choices)}.")
        if value != choices[0].lower():
            options.append((key, value))
    return tuple(options), rel


def _parse_threshold(text: str, definition: Definition, value: str) -> float:
    if definition.graded:
        raise InputError(
            f"{text!r}: {definition.name} reads the grades themselves, so it refuses rel. "
            "Leave rel out."
        )
    return _parse_number(text, "rel", value, Parameter(0, 0, math.inf))


def _parse_number(text: str, key: str, value: str, parameter: Parameter) -> float:
    try:
        if parameter.above < float(value) < parameter.below:
            return float(value)
    except ValueError:
        pass
    below = f" and below {parameter.below:g}" * math.isfinite(parameter.below)
    raise InputError(
        f"{text!r}: {key} is {value!r}, but must be a number above {parameter.above:g}{below}."
    )


def _parse_cutoff(text: str, cutoff: str) -> Cutoff:
    if cutoff.upper() == "R":
        return "R"
    if re.fullmatch(r"0*[1-9][0-9]{0,99}", cutoff[:200]):
        return int(cutoff)
    raise InputError(f"{text!r}: the cutoff is {cutoff!r}, but must be a positive integer or R.")
