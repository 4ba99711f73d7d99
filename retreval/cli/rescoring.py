"""--rescore 'NAME(option=value,…)'"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import InputError, check_choice, some

PLAIN = "none"
_NAMES = ("dual_softmax", "csls", "k_reciprocal", PLAIN)
_FORM = re.compile(r"([\w-]+)(?:\(([^()]*)\))?")


def parse_rescoring(text: str | None) -> Callable[[Any], Any]:
    """A function from the scores to the re-scored ones."""
    match = _FORM.fullmatch("".join((PLAIN if text is None else text).lower().split()))
    if match is None:
        raise InputError(
            f"--rescore is {text!r}, but must have the form 'NAME(option=value,…)', such as "
            "'dual_softmax(temperature=0.01)' or csls."
        )
    name = check_choice("rescore", match[1].replace("-", "_"), _NAMES)
    function = _unchanged if name == PLAIN else _function(name)
    defaults = dict(list(inspect.signature(function).parameters.items())[1:])
    options: dict[str, float] = {}
    for key, _, value in (pair.partition("=") for pair in (match[2] or "").split(",") if pair):
        if key not in defaults or key in options:
            takes = f"{some(defaults)}, as option=value and once each" if defaults else "no option"
            raise InputError(f"--rescore {text!r} has {key!r}, but {name} takes {takes}.")
        try:
            options[key] = int(value) if value.isdecimal() else float(value)
        except ValueError:
            raise InputError(f"--rescore: {key} is {value!r}, but must be a number.") from None
    for key, parameter in defaults.items():
        if parameter.default is parameter.empty and key not in options:
            raise InputError(f"--rescore {name} needs its {key}, such as '{name}({key}=0.01)'.")
    return partial(function, **options)


def _function(name: str) -> Any:
    from .. import rescore

    return getattr(rescore, name)


def _unchanged(scores: Any) -> Any:
    return scores
