"""The error and the warning for bad input, and the checks that several arguments share."""

from __future__ import annotations

import importlib
import sys
import warnings
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral
from types import FrameType, ModuleType
from typing import Any, NamedTuple, TypeAlias, TypeVar

from .choices import CHECK_NAMES, Accept, CheckName

Choice = TypeVar("Choice", bound=str)


class Hint(NamedTuple):
    """A part of a message that Python and the command line spell differently."""

    python: str
    shell: str


Part: TypeAlias = str | Hint


class Message(Exception):
    """Made of text and hints. `str` gives it as a Python caller would read it."""

    def __init__(self, *parts: Part) -> None:
        super().__init__("".join(p.python if isinstance(p, Hint) else str(p) for p in parts))
        self.parts = parts

    def for_shell(self) -> str:
        """Return the message as the command line prints it, with flags in place of arguments."""
        return "".join(p.shell if isinstance(p, Hint) else str(p) for p in self.parts)


class InputError(Message, ValueError):
    """Bad input. It is a `ValueError`, whose message names the argument, what was seen and the fix.

    Example:
        >>> retreval.evaluate([[0.9, 0.5]], [[1, 0]], "MRR", empty="drop")
        Traceback (most recent call last):
        retreval.InputError: empty is 'drop', but must be one of 'skip', 'zero', 'one', 'error'.
    """

    __module__ = "retreval"


class MissingExtra(InputError, ImportError):
    """An optional dependency is not installed."""


class InputWarning(Message, UserWarning):
    """Input that can be scored, but is probably not what the caller meant."""


def argument(name: str) -> Hint:
    """An argument and its flag, as the subject of a sentence."""
    return Hint(name, "--" + name.replace("_", "-"))


def option(name: str, value: str | bool | None = None) -> Hint:
    """What to pass: `ties="last"` or `--ties last`, `header=False` or `--no-header`."""
    flag = argument(name).shell
    if value is None:
        return Hint(f"{name}=", flag)
    if isinstance(value, bool):
        return Hint(f"{name}={value}", flag if value else f"--no-{flag[2:]}")
    return Hint(f'{name}="{value}"', f"{flag} {value}")


def options(*names: str, last: str = "or") -> Hint:
    """Several things to pass, as a list in a sentence."""
    python, shell = zip(*map(option, names), strict=True)
    return Hint(*(f"{', '.join(each[:-1])} {last} {each[-1]}" for each in (python, shell)))


def warn(*parts: Part) -> None:
    """An `InputWarning`, attributed to the first caller outside the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("retreval."):
        frame, level = frame.f_back, level + 1
    warnings.warn(InputWarning(*parts), stacklevel=level)


def check_choice(name: str, value: object, choices: Collection[Choice]) -> Choice:
    """The choice that `value` names, in any letter case."""
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()  # type: ignore[return-value]
    raise InputError(argument(name), f" is {value!r}, but must be one of {some(choices, 20)}.")


def accepted_checks(accept: Accept) -> frozenset[CheckName]:
    """Return the names of the checks that the argument `accept` turns off."""
    if accept is None:
        return frozenset()
    is_several = isinstance(accept, Iterable) and not isinstance(accept, str)
    names = list(accept) if is_several else [accept]
    return frozenset(check_choice("accept", name, CHECK_NAMES) for name in names)


def refusal(check: CheckName, *parts: Part) -> InputError:
    """Return the error of a named check. It ends by saying how to overrule the check."""
    return InputError(
        *parts, " If the input is as you mean it, pass ", option("accept", check), "."
    )


def check_switch(name: str, value: Any) -> bool:
    if not isinstance(value, int) and getattr(value, "dtype", None) != "bool":
        raise InputError(f"{name} is {value!r}, but must be True or False.")
    return bool(value)


def check_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(argument(name), f" is {value!r}, but must be an integer from {least} up.")
    return int(value)


def first_true(faults: Any) -> int | None:
    """Where a flat numpy mask is first true, if anywhere."""
    return int(faults.argmax()) if faults.any() else None


def first_true_cell(faults: Any) -> tuple[int, int] | None:
    """The row and column at which a numpy matrix is first true, if anywhere."""
    return divmod(int(faults.argmax()), faults.shape[1]) if faults.any() else None


def some(values: Iterable[object], limit: int = 5) -> str:
    """The first few values, quoted, for a message."""
    first = [repr(str(value)) for value in islice(values, limit + 1)]
    return ", ".join(first[:limit]) + (", …" if len(first) > limit else "")


def require(module: str, extra: str, purpose: Part) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            purpose,
            f" needs {module.partition('.')[0]}, which did not import ({error}). "
            f'Install it from a clone of retreval with: pip install ".[{extra}]"',
        ) from error
