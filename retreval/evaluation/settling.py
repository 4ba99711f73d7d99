"""From a protocol's defaults and the caller's arguments to the settings of one evaluation."""

from __future__ import annotations

from collections.abc import Collection

from ..choices import (
    DIRECTIONS,
    EMPTY_RULES,
    MISSING_RULES,
    PROTOCOL_NAMES,
    SIDES,
    TIE_RULES,
    ProtocolName,
)
from ..errors import Choice, Hint, InputError, argument, check_choice, check_switch, option
from ..metrics import parse_metrics
from ..protocols import PROTOCOLS, Protocol, Settings
from .inputs import Inputs
from .options import Options

_NO_PROTOCOL = Protocol("")
_PASS_CAMERAS = Hint(
    "Relevance.from_labels(ids, item_ids, cameras=(query_cameras, item_cameras))",
    "labels with --query-cameras and --item-cameras",
)
_PASS_IGNORE = Hint("ignore=", "--ignore FILE")


def find_protocol(options: Options, is_run: bool) -> tuple[ProtocolName | None, Protocol]:
    if options.protocol is None and options.metrics is not None:
        return None, _NO_PROTOCOL
    name = _choose("protocol", options.protocol, "trec" if is_run else "epic", PROTOCOL_NAMES)
    return name, PROTOCOLS[name]


def settle(
    options: Options, name: ProtocolName | None, protocol: Protocol, inputs: Inputs
) -> Settings:
    """The protocol's choices, each overridden by its argument."""
    if protocol.needs_ignored_pairs and not inputs.removals:
        raise InputError(
            f"The {name} protocol ignores pairs with the same identity and camera. Pass ",
            *(_PASS_CAMERAS, ", or the pairs as ", _PASS_IGNORE, "."),
        )
    direction = _choose("direction", options.direction, protocol.direction, DIRECTIONS)
    metrics = protocol.metrics.split() if options.metrics is None else options.metrics
    settings = Settings(
        protocol=name,
        metrics=parse_metrics(metrics),
        directions=SIDES if direction == "both" else (direction,),
        ties=_choose("ties", options.ties, protocol.ties, TIE_RULES),
        ties_chosen=options.ties is not None,
        empty=_choose("empty", options.empty, protocol.empty, EMPTY_RULES),
        missing=_choose("missing", options.missing, "zero", MISSING_RULES),
        exclude_self=_excludes_self(options.exclude_self, name, protocol, inputs),
        ignores=bool(inputs.removals),
        lower_is_better=check_switch("lower_is_better", options.lower_is_better),
    )
    for metric in settings.distinct_metrics:
        if settings.ties == "average" and not metric.averages_ties:
            raise InputError(
                option("ties", "average"),
                f" has no closed form for {metric}. Leave that metric out, or use ",
                *(option("ties", "best"), " and ", option("ties", "worst")),
                " to see how far ties move it.",
            )
    if settings.lower_is_better and inputs.scores.is_similarity:
        raise InputError(
            argument("lower_is_better"),
            " does not apply to embeddings: under ",
            option("similarity", "euclidean"),
            " and hamming, the nearest item already ranks first. Leave it out.",
        )
    return settings


def _choose(name: str, value: object, default: Choice, choices: Collection[Choice]) -> Choice:
    return default if value is None else check_choice(name, value, choices)


def _excludes_self(
    asked: bool | None, name: str | None, protocol: Protocol, inputs: Inputs
) -> bool:
    shape = inputs.queries.shape
    if inputs.absent is not None:
        if asked is not None and check_switch("exclude_self", asked):
            raise InputError(
                "exclude_self removes the diagonal of a matrix, and a run with ids has none. "
                "Pass ignore={query: {query: 1} for query in run}."
            )
        return False
    square = shape[0] == shape[1]
    if asked is None:
        if protocol.excludes_self and square and not inputs.one_set:
            raise InputError(
                f"The {name} protocol cannot tell whether the {shape[0]:,} queries are also the "
                "items. Pass ",
                *(option("exclude_self", True), " if they are, and "),
                *(option("exclude_self", False), " if not."),
            )
        return protocol.excludes_self and square
    if check_switch("exclude_self", asked) and not square:
        raise InputError(
            argument("exclude_self"),
            f" removes the diagonal of a square matrix, but the shape is {shape}. Pass the pairs ",
            *("to remove as ", _PASS_IGNORE, "."),
        )
    return bool(asked)
