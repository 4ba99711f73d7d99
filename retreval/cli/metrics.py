"""retreval metrics"""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ..metrics.registry import Definition

_WIDTH = 80
_NOTATION = """\
A name is name(option=value,…)@cutoff, in any letter case. A cutoff k is a
positive integer, or R. Without one, k is the end of the list.

For one query, with its items ranked from 1:
  g(i)  the grade of the item at rank i
  R     how many relevant items it has, retrieved or not
  r(j)  the rank of its j-th relevant item
  h(k)  how many relevant items have a rank of k or better"""
_PAIR_NOTATION = """\
For `retreval pairs`, a threshold accepts the pairs that score at least as well:
  TAR        the accepted share of the relevant pairs
  FAR        the accepted share of the other pairs
  precision  the relevant share of the accepted pairs"""
_CUTOFFS = {"optional": "{0}, {0}@k", "required": "{0}@k", "refused": "{0}"}


@click.command()
def command() -> None:
    """List every metric with its formula and options."""
    from ..metrics.pairs import PAIR_DEFINITIONS
    from ..metrics.registry import DEFINITIONS

    sections = ["\n".join(_describe(definition)) for definition in DEFINITIONS.values()]
    of_pairs = [
        f"{definition.spelling}\n  {definition.formula.__doc__}" for definition in PAIR_DEFINITIONS
    ]
    click.echo("\n\n".join([_NOTATION, *sections, _PAIR_NOTATION, *of_pairs]))


def _describe(definition: Definition) -> Iterator[str]:
    """The lines about one metric."""
    from ..metrics.registry import SYNONYMS

    heading = _CUTOFFS[definition.cutoff].format(definition.name)
    synonyms = SYNONYMS.get(definition.name)
    yield f"{heading}  (also {', '.join(synonyms)})" if synonyms else heading
    yield from textwrap.wrap(
        definition.formula, _WIDTH, initial_indent="  ", subsequent_indent="  "
    )
    for spelling, meaning in _options(definition):
        lead = f"    {spelling:<16}"
        yield from textwrap.wrap(
            meaning, _WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead)
        )


def _options(definition: Definition) -> Iterator[tuple[str, str]]:
    """Each option as it is spelt, with its meaning."""
    for key, choices in definition.options.items():
        for choice in choices:
            meaning = choice.meaning
            if choice is choices[0]:
                meaning += " (default)"
            if choice.stands_alone:
                meaning += "; it takes no cutoff and no norm"
            yield f"{key}={choice.word}", meaning
    for key, parameter in definition.parameters.items():
        bounds = f"above {parameter.above:g} and below {parameter.below:g}"
        yield f"{key}=x", f"{parameter.meaning}, {bounds} (default {parameter.default:g})"
    if definition.takes_rel:
        yield "rel=x", "only grades of x or more are relevant (default: any above 0)"
