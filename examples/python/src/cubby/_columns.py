"""Columns of keys and values: arrays of any library, pandas Series, lists, and Arrow arrays."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from . import _arrays as arrays
from . import _core
from ._core import Array, KeyColumn, Place
from ._numbers import REAL_TYPES, as_array, is_time, try_cast, widens

STRING = "string"
BINARY = "binary"
NOT_A_TIME = -(2**63)

# Keys cross the link at about the rate at which this many cores number them.
_GPU_BEATS_CORES = 16


@dataclass
class Column:
    what: str
    # An array of some library, or the bytes of strings.
    data: Any
    dtype: str
    shape: tuple[int, ...]
    offsets: Any = None
    # An Arrow validity mask, if there are nulls.
    valid: Any = None
    # The Arrow array that it came from.
    arrow: Any = None

    def validity(self, at: Place) -> Array:
        return _ready(np.empty(0, np.uint8) if self.valid is None else self.valid, at)

    @property
    def is_blank(self) -> bool:
        """Whether it is empty or all nulls, so that its type says nothing."""
        return 0 in self.shape or (self.valid is not None and not self.valid.any())

    def as_keys(self, dtype: str, at: Place, nan_is_null: bool) -> KeyColumn:
        """NaT counts as a NaN."""
        if dtype != self.dtype and self.is_blank:
            rows = math.prod(self.shape)
            if dtype in (STRING, BINARY):
                no_text, offsets = np.empty(0, np.uint8), np.zeros(rows + 1, np.int64)
                return KeyColumn(_ready(no_text, at), _ready(offsets, at), self.validity(at))
            return KeyColumn(
                _ready(np.zeros(rows, arrays.stored_as(dtype)), at), None, self.validity(at)
            )
        if {dtype, self.dtype} & {STRING, BINARY}:
            if dtype != self.dtype:
                raise TypeError(f"{self.what} is {self.dtype}, but must be {dtype}")
            return KeyColumn(_ready(self.data, at), _ready(self.offsets, at), self.validity(at))
        bits, valid = arrays.key_bits(self.data, dtype, at, self.what), self.validity(at)
        if nan_is_null and ("float" in dtype or is_time(dtype)):
            valid = _core.validity_of(bits, NOT_A_TIME, valid, at)
        return KeyColumn(bits, None, valid)

    def take(self, rows: Array, at: Place) -> Any:
        if self.arrow is not None:
            return self.arrow.take(arrays.to_numpy(rows, at))
        if isinstance(self.data, np.ndarray):
            return self.data[arrays.to_numpy(rows, at)]
        source = arrays.moved(arrays.typed(self.data, self.dtype, at, self.what), at.device, at)
        return arrays.like(self.data, _core.take(source, rows, at), at)


def _ready(array: Any, at: Place) -> Array:
    return arrays.moved(arrays.view(array, at, "a column"), at.device, at)


def _from_arrow(given: Any, what: str) -> Column:
    pa = import_module("pyarrow")
    try:
        if hasattr(given, "__arrow_c_stream__") and not hasattr(given, "iloc"):
            source = pa.chunked_array(given)
        else:
            source = given if isinstance(given, pa.Array) else pa.array(given, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as failure:
        raise TypeError(f"{what} is not a column of one type: {failure}") from None
    kind = source.type.value_type if pa.types.is_dictionary(source.type) else source.type
    if kind in (pa.string(), pa.string_view(), pa.null()):
        kind = pa.large_string()
    elif kind in (pa.binary(), pa.binary_view()):
        kind = pa.large_binary()
    array = source.cast(kind)
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    valid = None
    if array.null_count:
        valid = np.packbits(array.is_valid().to_numpy(zero_copy_only=False), bitorder="little")
    if kind in (pa.large_string(), pa.large_binary()):
        _, bounds, text = array.buffers()
        offsets = np.frombuffer(
            bounds or bytes(8), np.int64, len(array) + 1, 8 * array.offset * bool(bounds)
        )
        dtype = STRING if kind == pa.large_string() else BINARY
        return Column(
            what, np.frombuffer(text or b"", np.uint8), dtype, (len(array),), offsets, valid, array
        )
    if not pa.types.is_primitive(kind) or pa.types.is_time(kind):
        raise TypeError(f"{what} must be numbers, dates or strings, not {kind}")
    # NumPy would turn integers with nulls into floats.
    whole = (
        array.fill_null(False if kind == pa.bool_() else 0)
        if array.null_count and not pa.types.is_temporal(kind)
        else array
    )
    data = whole.to_numpy(zero_copy_only=False)
    return Column(what, data, data.dtype.name, data.shape, None, valid, array)


def read_column(given: Any, what: str) -> Column:
    if isinstance(given, str | bytes | Mapping) or hasattr(given, "columns"):
        raise TypeError(f"{what} must be a column, not a {type(given).__name__}")
    is_arrow = hasattr(given, "__arrow_c_array__") or hasattr(given, "__arrow_c_stream__")
    if is_arrow and not isinstance(getattr(given, "dtype", None), np.dtype):
        return _from_arrow(given, what)
    if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
        array = arrays.view(given, arrays.place_of(given), what)
        data, dtype, shape = given, array.dtype, tuple(array.shape)
    else:
        data = np.asarray(given)
        if data.dtype.kind in "OSTU":
            # NumPy would turn numbers among a list's strings into strings.
            items = np.asarray(given, object).ravel()
            return replace(_from_arrow(items, what), shape=data.shape)
        data = data if data.dtype.kind in "Mm" else as_array(given, what)
        dtype, shape = data.dtype.name, data.shape
    if "complex" in dtype:
        raise TypeError(f"{what} must be real numbers, dates or strings, not {dtype}")
    return Column(what, data, dtype, shape)


def read_keys(given: Any, what: str) -> list[Column]:
    """One column with one axis, or a tuple of them."""
    several = isinstance(given, tuple)
    if several and not given:
        raise ValueError(f"{what} is an empty tuple")
    columns = (
        [read_column(each, f"{what}[{i}]") for i, each in enumerate(given)]
        if several
        else [read_column(given, what)]
    )
    check_lengths(columns)
    return columns


def check_lengths(columns: Sequence[Column]) -> None:
    for each in columns:
        if len(each.shape) != 1:
            raise ValueError(f"{each.what} must have one axis, not shape {each.shape}")
        if each.shape != columns[0].shape:
            raise ValueError(
                f"{each.what} has {each.shape[0]} rows, "
                f"but {columns[0].what} has {columns[0].shape[0]}"
            )


def place_for(device: object, columns: Sequence[Column]) -> Place:
    rows = max(math.prod(each.shape) for each in columns)
    return arrays.choose_place(
        device, rows, _GPU_BEATS_CORES, arrays.place_of(*(each.data for each in columns))
    )


def _narrowed(column: Column, dtype: str) -> Column:
    """A value that the type cannot hold equals no key of that type, so it becomes a null."""
    given = arrays.to_numpy(arrays.view(column.data, arrays.ON_HOST, column.what), arrays.ON_HOST)
    cast, fits = try_cast(given, dtype)
    valid = np.packbits(fits, axis=None, bitorder="little")
    return replace(column, data=cast, valid=valid if column.valid is None else valid & column.valid)


def comparable(left: Column, right: Column) -> tuple[Column, Column, str]:
    """The columns, and a type in which they compare by value."""
    dtypes = left.dtype, right.dtype
    if left.dtype == right.dtype or right.is_blank:
        return left, right, left.dtype
    if left.is_blank:
        return left, right, right.dtype
    if all(map(is_time, dtypes)) and left.dtype[0] == right.dtype[0]:
        return left, right, np.result_type(*dtypes).name
    if all(dtype in REAL_TYPES for dtype in dtypes):
        for dtype in *dtypes, "int32", "int64", "float64":
            if all(widens(each, dtype) for each in dtypes):
                return left, right, dtype
        if arrays.device_of(right.data) == arrays.HOST:
            return left, _narrowed(right, left.dtype), left.dtype
        if arrays.device_of(left.data) == arrays.HOST:
            return _narrowed(left, right.dtype), right, right.dtype
    raise TypeError(f"{left.what} is {left.dtype}, but {right.what} is {right.dtype}")


def keys_from(found: KeyColumn, dtype: str, model: Any, at: Place) -> Any:
    """Keys as an array such as `model`, or strings as an Arrow array."""
    if found.offsets is None:
        return arrays.keys_like(model, found.data, dtype, at)
    pa = import_module("pyarrow")
    buffers = [pa.py_buffer(arrays.to_numpy(part, at)) for part in (found.offsets, found.data)]
    kind = pa.large_string() if dtype == STRING else pa.large_binary()
    return pa.Array.from_buffers(kind, found.offsets.size - 1, [None, *buffers])
