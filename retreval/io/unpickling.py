"""Unpickling that imports and calls nothing that a pickle names.

Even numpy's and pandas' own constructors can be steered: to call a function that they are handed,
or to take bytes for pointers. So each allowed name stands for a class that only records its
arguments, and our own builders make arrays from those records.
"""

from __future__ import annotations

import io
import pickle
import pickletools
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from ..errors import InputError
from .contents import Deferred

_MEMO_WRITES = frozenset({"PUT", "BINPUT", "LONG_BINPUT"})


class Record(Deferred):
    """A call that a pickle asks for: its arguments, and the state that it then sets."""

    name: ClassVar[str]
    build: ClassVar[Callable[[Record], Any] | None]
    is_immediate: ClassVar[bool]
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> Any:
        record = super().__new__(cls)
        record.arguments = arguments
        return record.read() if cls.is_immediate else record

    def __init__(self, *arguments: Any, **_: Any) -> None:
        pass

    # This also keeps a pickle from setting attributes, on a record or on its class.
    def __setstate__(self, state: Any) -> None:
        self.state = state

    def read(self) -> Any:
        if (build := type(self).build) is None:
            raise InputError(f"it holds a {self.name}, where an array must be. Save an array.")
        return build(self)


class Remark(Record):
    """Something beside the arrays that is never read, whatever a pickle then does to it."""

    may_be_array = False

    def __call__(self, *_: Any) -> Remark:
        return self

    def _take(self, *_: Any) -> None:
        pass

    append = extend = add = __setitem__ = _take


Allowed = Mapping[str, type[Record]]


def stand_ins(
    builders: Mapping[str, Callable[[Record], Any] | None], *, immediate: bool = False
) -> Allowed:
    """A class for each name. One without a builder only ever describes another's data.

    With `immediate`, a call gives its value at once, as single numbers and words must.
    """
    return {
        name: type("Record", (Record,), {"name": name, "build": build, "is_immediate": immediate})
        for name, build in builders.items()
    }


def remarks(*names: str) -> Allowed:
    fields = {"build": None, "is_immediate": False}
    return {name: type("Remark", (Remark,), {"name": name, **fields}) for name in names}


def unpickle(
    file: io.BytesIO,
    allowed: Allowed,
    persistent_load: Callable[[Any], Any] | None = None,
    may_skip: bool = False,
) -> Any:
    """The next pickle in `file`, as plain containers and records.

    With `may_skip`, a name that is not allowed is refused only if what it made is read.
    """
    start = file.tell()
    _check_declared_sizes(file)
    file.seek(start)
    # Python 2 wrote an array's bytes as a string.
    unpickler = _Unpickler(file, encoding="latin1")
    unpickler.allowed, unpickler.may_skip = allowed, may_skip
    if persistent_load is not None:
        unpickler.persistent_load = persistent_load  # type: ignore[method-assign]
    return unpickler.load()


class _Unpickler(pickle.Unpickler):
    allowed: Allowed
    may_skip: bool

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        current = module.replace("__builtin__", "builtins").replace("numpy.core", "numpy._core")
        if (found := self.allowed.get(f"{current}.{name}")) is None:
            if self.may_skip:
                (skipped,) = remarks(f"{module[:100]}.{name[:100]}").values()
                return skipped
            raise InputError(
                f"its pickle asks for {module[:100]}.{name[:100]}, which is not on the allow-list "
                "of plain numpy and pandas containers. Nothing was run. Save the array alone, "
                "with numpy.save."
            )
        return found


def _check_declared_sizes(file: io.BytesIO) -> None:
    """A dry run: the unpickler allocates whatever length or memo slot a pickle declares."""
    for opcode, argument, position in pickletools.genops(file):
        if opcode.name in _MEMO_WRITES and argument > position:  # type: ignore[operator]
            raise ValueError(f"its pickle declares {argument:,} objects")
        if opcode.name.startswith("EXT"):
            raise ValueError("its pickle names an object by an extension code")
