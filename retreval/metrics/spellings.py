"""What other tools call our metrics, and what to say of a name that is none of them."""

from __future__ import annotations

from difflib import get_close_matches
from typing import NamedTuple

from ..errors import InputError
from .definition import Definition
from .registry import DEFINITIONS


class Spelling(NamedTuple):
    definition: Definition
    needs_cutoff: bool = False
    is_at_r: bool = False  # the name says where it is cut


# Only those that mean one thing wherever they are used.
_OTHERS = {
    "mAP": "ap average_precision",
    "P": "precision",
    "hit": "success hr hit_rate hitrate",
    "MRR": "rr recip_rank reciprocal_rank",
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
