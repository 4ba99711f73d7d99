"""The parser of `name(option=value,…)@cutoff`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

from ..errors import Hint, InputError, some
from ..ranking.ranking import Cutoff
from .definition import Definition, Variant
from .metric import Metric
from .registry import DEFINITIONS

_NAME = re.compile(r"(?P<stem>(?P<name>\w+)(?:\((?P<options>[^()]*)\))?)(?:@(?P<cutoffs>[^@()]*))?")

# What other tools call our metrics. These are offered in messages, and never accepted.
_KNOWN_AS = {
    "ap": "mAP",
    "average_precision": "mAP",
    "map_cut": "mAP@k",
    "ndcg_cut": "nDCG@k",
    "precision": "P@k",
    "rprec": "P@R",
    "r_precision": "P@R",
    "success": "hit@k",
    "cmc": "hit@k",
    "rr": "MRR",
    "recip_rank": "MRR",
    "medr": "median_rank",
    "mnr": "mean_rank",
    "meanr": "mean_rank",
}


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
    match = _NAME.fullmatch("".join(text.split()))
    if match is None:
        raise InputError(
            f"The metric {text!r} is not one name of the form name(option=value)@cutoff, "
            'such as "mAP", "nDCG@10" or "mAP(norm=min)@100". ',
            Hint("Give several as a list.", "Repeat -m for several."),
        )
    definition = _find(match["name"], match["cutoffs"])
    options, rel = _parse_options(text, definition, match["options"] or "")
    alone = [pair for pair in options if definition.variants.get(pair, Variant()).stands_alone]
    if alone and len(options) > 1:
        other = next(key for key, value in options if (key, value) != alone[0])
        raise InputError(f"{text!r}: {'='.join(alone[0])} takes no {other}. Leave {other} out.")
    if match["cutoffs"] is None:
        if definition.cutoff == "required":
            raise InputError(f"{text!r} needs a cutoff, such as {match['stem']}@10.")
        return [(text, Metric(definition, options, rel))]
    if definition.cutoff == "refused" or alone:
        raise InputError(f"{text!r}: {match['stem']} takes no cutoff. Leave it out.")
    cutoffs = match["cutoffs"].split(",")
    return [
        (
            text if len(cutoffs) == 1 else f"{match['stem']}@{cutoff}",
            Metric(definition, options, rel, _parse_cutoff(text, cutoff)),
        )
        for cutoff in cutoffs
    ]


def _find(name: str, cutoffs: str | None) -> Definition:
    known = {spelling.lower(): definition for spelling, definition in DEFINITIONS.items()}
    if name.lower() in known:
        return known[name.lower()]
    if name.lower() == "r":
        k = cutoffs or "k"
        raise InputError(
            f"Papers use R@{k} for two metrics. Ask for hit@{k} (is any relevant item in the top "
            f"{k}, as in image-text papers) or recall@{k} (the share of the relevant items there)."
        )
    offers = {key: definition.name for key, definition in known.items()} | _KNOWN_AS
    nearest = dict.fromkeys(offers[key] for key in get_close_matches(name.lower(), offers))
    hint = f" The nearest: {', '.join(nearest)}." if nearest else ""
    everything = ", ".join(DEFINITIONS)
    raise InputError(f"The metric {name!r} is unknown.{hint} All metrics: {everything}.")


def _parse_options(
    text: str, definition: Definition, listed: str
) -> tuple[tuple[tuple[str, str], ...], float | None]:
    pairs = [pair.lower().partition("=") for pair in listed.split(",") if pair]
    if len({key for key, _, _ in pairs}) < len(pairs):
        raise InputError(f"{text!r} gives an option twice. Keep one.")
    options, rel = [], None
    for key, _, value in sorted(pairs):
        if key == "rel":
            rel = _parse_threshold(text, definition, value)
            continue
        if key not in definition.options:
            offered = [*definition.options, *([] if definition.graded else ["rel"])]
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
    try:
        if 0 < float(value) < math.inf:
            return float(value)
    except ValueError:
        pass
    raise InputError(f"{text!r}: rel is {value!r}, but must be a number above 0.")


def _parse_cutoff(text: str, cutoff: str) -> Cutoff:
    if cutoff.upper() == "R":
        return "R"
    if re.fullmatch(r"0*[1-9][0-9]{0,99}", cutoff[:200]):
        return int(cutoff)
    raise InputError(f"{text!r}: the cutoff is {cutoff!r}, but must be a positive integer or R.")
