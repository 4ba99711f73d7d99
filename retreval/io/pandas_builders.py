"""Tables, series and indexes from the records of their pickles, whichever pandas wrote them."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import InputError
from ..inputs.ids import Loaded
from .buffers import array_over, check_size
from .contents import as_ids, resolved
from .unpickling import Record, stand_ins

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
    """The labels of each axis, and each block's values with the columns that they fill."""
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
    """Text or categories."""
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
PANDAS = {**stand_ins(_BUILDERS), _Partial.name: _Partial}
