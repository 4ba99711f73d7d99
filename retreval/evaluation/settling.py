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
from ..errors import Choice, Hint, InputError, argument, check_choice, check_switch, option, warn
from ..inputs.lined_up import Inputs
from ..inputs.self_matches import excludes_self
from ..metrics import parse_metrics
from ..protocols import PROTOCOLS, Protocol, Settings
from ..scores.run import Retrieved
from ..scores.run_scores import RunScores
from .options import Options

_NO_PROTOCOL = Protocol("")
_PASS_CAMERAS = Hint(
    "Relevance.from_labels(ids, item_ids, cameras=(query_cameras, item_cameras))",
    "labels with --query-cameras and --item-cameras",
)
_PASS_IGNORE = Hint("ignore=", "--ignore FILE")


def find_protocol(options: Options, default: ProtocolName) -> tuple[ProtocolName | None, Protocol]:
    if options.protocol is None and options.metrics is not None:
        return None, _NO_PROTOCOL
    name = _choose("protocol", options.protocol, default, PROTOCOL_NAMES)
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
    directions = SIDES if direction == "both" else (direction,)
    if inputs.scores.is_run and directions != ("rows",):
        raise InputError(
            "A run lists only each row's items, so its columns cannot be ranked. Pass ",
            option("direction", "rows"),
            ".",
        )
    lower_is_better = settle_order(options.lower_is_better, inputs)
    metrics = protocol.metrics.split() if options.metrics is None else options.metrics
    settings = Settings(
        protocol=name,
        metrics=parse_metrics(metrics),
        directions=directions,
        ties=_choose("ties", options.ties, protocol.ties, TIE_RULES),
        ties_chosen=options.ties is not None,
        empty=_choose("empty", options.empty, protocol.empty, EMPTY_RULES),
        missing=_choose("missing", options.missing, protocol.missing, MISSING_RULES),
        exclude_self=excludes_self(
            options.exclude_self,
            name if protocol.excludes_self else None,
            inputs,
            lower_is_better and not inputs.is_ranked,
        ),
        ignores=bool(inputs.removals),
        lower_is_better=lower_is_better,
        ties_by_id=any(inputs.orders_by_id(SIDES.index(side)) for side in directions),
        rescoring=inputs.scores.rescoring,
        judged_only=options.judged_only is not None
        and check_switch("judged_only", options.judged_only),
    )
    _check_metrics(settings, inputs)
    return settings


def _check_metrics(settings: Settings, inputs: Inputs) -> None:
    for metric in settings.distinct_metrics:
        if metric.definition.reads_every_item and isinstance(inputs.given, Retrieved):
            raise InputError(
                f"{metric} needs the rank of every item, but a run lists only those that it "
                "retrieved. Score the whole matrix or embeddings, or flat arrays with ",
                option("indexes"),
                ".",
            )
        if settings.ties == "average" and not metric.averages_ties:
            raise InputError(
                option("ties", "average"),
                f" has no closed form for {metric}. Leave that metric out, or use ",
                *(option("ties", "best"), " and ", option("ties", "worst")),
                " to see how far ties move it.",
            )
    if (
        settings.reads_judgments
        and isinstance(inputs.scores, RunScores)
        and inputs.relevance.judged_zeros() is None
        and (stranger := inputs.scores.first_unknown_item()) is not None
    ):
        raise InputError(
            f"The run lists {stranger!r}, which is no item of relevance. In a matrix or from "
            "labels every pair is judged, so this one cannot count as unjudged. Give the "
            "judgments as qrels."
        )


def settle_order(lower_is_better: bool | None, inputs: Inputs) -> bool:
    if lower_is_better is None:
        if isinstance(inputs.given, Retrieved) and inputs.given.is_worst_first:
            warn(
                "Every row of the run arrives with its lowest score first, as an index gives "
                "distances. Pass ",
                option("lower_is_better", True),
                " if they are, or ",
                option("lower_is_better", False),
                " if not.",
            )
        return False
    if check_switch("lower_is_better", lower_is_better) and inputs.scores.is_similarity:
        raise InputError(
            argument("lower_is_better"),
            " does not apply to embeddings: the best or nearest item already ranks first. Leave it "
            "out."
            if inputs.scores.rescoring is None
            else " does not apply to re-scored scores, whose formulas take higher for better. "
            "Leave it out, and negate distances before they are re-scored.",
        )
    return bool(lower_is_better)


def _choose(name: str, value: object, default: Choice, choices: Collection[Choice]) -> Choice:
    return default if value is None else check_choice(name, value, choices)
