"""Pickles of numpy and pandas containers, read without running anything that they name.

Even numpy's and pandas' own constructors can be steered: to call a function that they are handed,
or to take bytes for pointers. So each allowed name stands for a class that only records its
arguments, and the builders here make arrays from those records.
"""

from __future__ import annotations

import io
import pickle
import pickletools
import re
from collections import OrderedDict
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from ..errors import InputError
from ..inputs.ids import Loaded
from .containers import Deferred, as_ids, resolved
from .files import array_over, cell_count, check_size, mapped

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
    """Return a class for each name. One without a builder only ever describes another's data.

    With `immediate`, a call gives its value at once, as single numbers and words must.
    """
    return {
        name: type("Record", (Record,), {"name": name, "build": build, "is_immediate": immediate})
        for name, build in builders.items()
    }


def remarks(*names: str) -> Allowed:
    """Return a class for each name of something that is never read."""
    fields = {"build": None, "is_immediate": False}
    return {name: type("Remark", (Remark,), {"name": name, **fields}) for name in names}


def unpickle(
    file: io.BytesIO,
    allowed: Allowed,
    persistent_load: Callable[[Any], Any] | None = None,
    may_skip: bool = False,
) -> Any:
    """Return the next pickle in `file`, as plain containers and records.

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
        if (stand_in := self.allowed.get(f"{current}.{name}")) is None:
            if self.may_skip:
                (skipped,) = remarks(f"{module[:100]}.{name[:100]}").values()
                return skipped
            raise InputError(
                f"its pickle asks for {module[:100]}.{name[:100]}, which is not on the allow-list "
                "of plain numpy and pandas containers. Nothing was run. Save the array alone, "
                "with numpy.save."
            )
        return stand_in


def _check_declared_sizes(file: io.BytesIO) -> None:
    """A dry run: the unpickler allocates whatever length or memo slot a pickle declares."""
    for opcode, argument, position in pickletools.genops(file):
        if opcode.name in _MEMO_WRITES and argument > position:  # type: ignore[operator]
            raise ValueError(f"its pickle declares {argument:,} objects")
        if opcode.name.startswith("EXT"):
            raise ValueError("its pickle names an object by an extension code")


# Arrays, as NumPy 1 and 2 pickle them.

_PLAIN_TYPE = re.compile(r"[biufSU]\d{1,7}")
_ARRAY_CLASSES = ("numpy.matrix", "numpy.memmap", "numpy._core.memmap.memmap")


def _dtype(record: Record) -> np.dtype:
    code = record.arguments[0]
    if code in ("O4", "O8"):
        return np.dtype(object)
    if not _PLAIN_TYPE.fullmatch(code):
        raise InputError(f"it holds an array of type {code[:20]!r}. Save real numbers or text.")
    return np.dtype(code).newbyteorder(record.state[1])


def _as_bytes(data: Any) -> bytes | bytearray:
    if isinstance(data, str):
        return data.encode("latin1")
    if not isinstance(data, bytes | bytearray):
        raise TypeError("an array's data is not bytes")
    return data


def _array(record: Record) -> Any:
    shape, dtype, fortran, data = record.state[-4:]
    dtype = resolved(dtype)
    if not dtype.hasobject:
        return array_over(_as_bytes(data), dtype, shape, fortran)
    if not isinstance(data, list) or len(data) != cell_count(shape):
        raise ValueError("an array's cells do not fill its shape")
    # numpy.save wraps a dict in an array without dimensions.
    return np.fromiter(data, object, len(data)).reshape(shape) if shape else data[0]


def _array_from_buffer(record: Record) -> np.ndarray:
    data, dtype, shape, order, *axes = record.arguments
    array = array_over(_as_bytes(data), resolved(dtype), shape, order == "F")
    return array.transpose(*axes) if order == "K" and axes else array


def _scalar(record: Record) -> Any:
    dtype, data = record.arguments
    return array_over(_as_bytes(data), resolved(dtype), ()).item() if data else ""


def _bytes(record: Record) -> bytes | bytearray:
    """Protocol 2 spells bytes as a call that encodes text as Latin-1."""
    text, *codec = record.arguments or ("",)
    if codec not in ([], ["latin1"], ["latin-1"]):
        raise ValueError("its bytes are not encoded as Latin-1")
    return _as_bytes(text)


_NUMPY = {
    **stand_ins(
        {
            "numpy.dtype": _dtype,
            "numpy._core._internal._convert_to_stringdtype_kwargs": lambda _: np.dtype(object),
            "numpy.ndarray": _array,
            "numpy._core.multiarray._reconstruct": _array,
            "numpy._core.numeric._frombuffer": _array_from_buffer,
            **dict.fromkeys(_ARRAY_CLASSES),
        }
    ),
    **stand_ins(
        {
            "numpy._core.multiarray.scalar": _scalar,
            **dict.fromkeys(("_codecs.encode", "builtins.bytes", "builtins.bytearray"), _bytes),
        },
        immediate=True,
    ),
}


# Tables, series and indexes, whichever pandas pickled them.

# What an id costs in memory as a `str`.
_ID_BYTES = 64
_ARROW_OFFSET_TYPES = {"string": "<i4", "large_string": "<i8"}


def _index(record: Record) -> np.ndarray:
    _, fields = record.arguments
    return resolved(fields["data"]) if "data" in fields else _range(**fields)


def _range(start: int, stop: int, step: int = 1, name: Any = None) -> np.ndarray:
    check_size(_ID_BYTES * len(range(start, stop, step)), "an index")
    return np.arange(start, stop, step)


def _axes_and_blocks(table: Record) -> tuple[list[np.ndarray], list[tuple[np.ndarray, Any]]]:
    """Return the labels of each axis, and each block's values with the columns that they fill."""
    manager = table.state.get("_mgr", table.state.get("_data"))
    if manager.state is None:
        blocks, axes = manager.arguments[:2]
        pairs = [block.arguments[:2] for block in blocks]
    else:
        saved = manager.state[3]["0.14.1"]
        axes, pairs = saved["axes"], [(b["values"], b["mgr_locs"]) for b in saved["blocks"]]
    return list(map(resolved, axes)), [(resolved(v), resolved(place)) for v, place in pairs]


def _series(record: Record) -> Loaded:
    (index,), ((values, _),) = _axes_and_blocks(record)
    if values.shape != index.shape:
        raise ValueError("a series does not fit its index")
    return Loaded(values, as_ids(index))


def _frame(record: Record) -> Loaded:
    (columns, index), blocks = _axes_and_blocks(record)
    check_size(8 * len(index) * len(columns), "a table")
    places = [np.arange(len(columns))[place] for _, place in blocks]
    if sorted(at for place in places for at in place.tolist()) != list(range(len(columns))):
        raise ValueError("a table's blocks do not fill its columns")
    dtype = np.result_type(bool, *{values.dtype for values, _ in blocks})
    matrix = np.empty((len(index), len(columns)), dtype)
    for (values, _), place in zip(blocks, places, strict=True):
        matrix[:, place] = values.reshape(len(place), len(index)).T
    return Loaded(matrix, as_ids(index), as_ids(columns))


def _backed_array(record: Record) -> np.ndarray:
    """Return text or categories."""
    state = record.state
    if isinstance(state, dict):
        state = state["_dtype"], state.get("_ndarray", state.get("_codes"))
    dtype, values = state[0], resolved(state[1])
    if not dtype.name.endswith("CategoricalDtype"):
        return values
    _refuse_missing((values < 0).any())
    return resolved(dtype.state["categories"])[values]


def _masked_array(record: Record) -> np.ndarray:
    _refuse_missing(resolved(record.state["_mask"]).any())
    return resolved(record.state["_data"])


def _arrow_backed_array(record: Record) -> np.ndarray:
    return resolved(record.state.get("_pa_array", record.state.get("_data")))


def _arrow_text(record: Record) -> np.ndarray:
    """pandas 3 keeps text in Arrow's layout where pyarrow is installed."""
    kind, length, missing, first, (_, offsets, text), *_ = record.arguments[0]
    _refuse_missing(missing != 0)
    offset_type = _ARROW_OFFSET_TYPES[kind.arguments[0]]
    bounds = array_over(offsets.arguments[0], offset_type, (first + length + 1,))[first:]
    if (np.diff(bounds) < 0).any():
        raise ValueError("a column's text overlaps")
    return as_ids(bytes(text.arguments[0][a:b]) for a, b in pairwise(bounds.tolist()))


def _refuse_missing(any_missing: bool) -> None:
    if any_missing:
        raise InputError("it has missing values. Fill them in.")


class _Partial(Record):
    """pandas 1.3 makes each block by calling a partial function; only the arguments matter."""

    name, build, is_immediate = "functools.partial", None, False

    def __call__(self, *arguments: Any) -> Record:
        return _Partial(*arguments)


# pandas 3 names its classes by their public places; earlier releases by their modules.
_CLASSES = {
    ("DataFrame", "pandas", "pandas.core.frame"): _frame,
    ("Series", "pandas", "pandas.core.series"): _series,
    ("Index", "pandas", "pandas.core.indexes.base"): None,
    ("RangeIndex", "pandas", "pandas.core.indexes.range"): None,
    ("CategoricalIndex", "pandas", "pandas.core.indexes.category"): None,
    ("Int64Index", "pandas.core.indexes.numeric"): None,
    ("UInt64Index", "pandas.core.indexes.numeric"): None,
    ("Float64Index", "pandas.core.indexes.numeric"): None,
    ("_new_Index", "pandas.core.indexes.base"): _index,
    ("BlockManager", "pandas.core.internals.managers"): None,
    ("SingleBlockManager", "pandas.core.internals.managers"): None,
    ("_unpickle_block", "pandas._libs.internals"): None,
    ("new_block", "pandas.core.internals.blocks"): None,
    ("__pyx_unpickle_NDArrayBacked", "pandas._libs.arrays"): _backed_array,
    ("Categorical", "pandas", "pandas.core.arrays.categorical"): _backed_array,
    ("CategoricalDtype", "pandas", "pandas.core.dtypes.dtypes"): None,
    ("StringArray", "pandas.arrays", "pandas.core.arrays.string_"): _backed_array,
    ("StringDtype", "pandas", "pandas.core.arrays.string_"): None,
    ("NA", "pandas", "pandas._libs.missing"): None,
    ("IntegerArray", "pandas.arrays", "pandas.core.arrays.integer"): _masked_array,
    ("Int64Dtype", "pandas", "pandas.core.arrays.integer"): None,
    ("FloatingArray", "pandas.arrays", "pandas.core.arrays.floating"): _masked_array,
    ("Float64Dtype", "pandas", "pandas.core.arrays.floating"): None,
    ("BooleanArray", "pandas.arrays", "pandas.core.arrays.boolean"): _masked_array,
    ("BooleanDtype", "pandas", "pandas.core.arrays.boolean"): None,
    ("ArrowStringArray", "pandas.arrays", "pandas.core.arrays.string_arrow"): _arrow_backed_array,
    ("_restore_array", "pyarrow.lib"): _arrow_text,
    ("type_for_alias", "pyarrow.lib"): None,
    ("py_buffer", "pyarrow.lib"): None,
    ("slice", "builtins"): lambda record: slice(*record.arguments),
}
_BUILDERS = {
    f"{home}.{name}": build for (name, *homes), build in _CLASSES.items() for home in homes
}
_PANDAS = {**stand_ins(_BUILDERS), _Partial.name: _Partial}


CONTAINERS = {**_NUMPY, **_PANDAS}


def read_pickle(path: str) -> Any:
    """Return a pickle file's content, as plain containers and records."""
    return pickle_of_bytes(mapped(path))


def pickle_of_bytes(data: np.ndarray) -> Any:
    """Return a pickle's content, as plain containers and records."""
    return unpickle(as_file(data), CONTAINERS)


def as_file(data: np.ndarray) -> io.BytesIO:
    """Return a file in memory, where no read can allocate more than is there."""
    check_size(len(data), "a pickle")
    return io.BytesIO(data.tobytes())
