"""Arrow arrays, which hold what NumPy cannot: strings, decimals, intervals, zones and nulls."""

import re
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays.times import NAT_TICKS, split_zone

STRING = "string"
BINARY = "binary"

_DECIMAL = re.compile(r"(decimal(?:32|64|128|256))\((\d+), *(-?\d+)\)")
_UNITS = ("s", "ms", "us", "ns")


def pyarrow() -> Any:
    return import_module("pyarrow")


def _is_extension(kind: Any) -> bool:
    return hasattr(kind, "extension_name")


def _is_interval(kind: Any) -> bool:
    return getattr(kind, "extension_name", None) == "pandas.interval"


def name_if_bytes(kind: Any) -> str | None:
    """The name of a type whose keys are compared by their bytes, or else None."""
    pa = pyarrow()
    if pa.types.is_decimal(kind):
        return str(kind)
    if _is_interval(kind):
        return str(kind.to_pandas_dtype())
    if kind in (pa.string(), pa.large_string()):
        return STRING
    return BINARY if kind in (pa.binary(), pa.large_binary()) else None


def type_named(dtype: str) -> Any:
    """The reverse of `name_if_bytes`, or the type of times with a zone."""
    pa = pyarrow()
    if dtype in (STRING, BINARY):
        return pa.large_string() if dtype == STRING else pa.large_binary()
    if decimal := _DECIMAL.fullmatch(dtype):
        return getattr(pa, decimal[1])(int(decimal[2]), int(decimal[3]))
    naive, zone = split_zone(dtype)
    if zone is not None:
        return pa.timestamp(np.datetime_data(naive)[0], zone)
    return pa.array(import_module("pandas").array([], dtype)).type


def concatenate(chunks: list[Any], kind: Any) -> Any:
    """One array, in which strings have offsets. Those of 32 bits are kept if they are enough."""
    pa = pyarrow()
    # Arrow fails to cast an empty slice, and casts the rows before the offset of any other.
    chunks = [chunk for chunk in chunks if len(chunk)]
    wide = {
        pa.null(): pa.large_string(),
        pa.string_view(): pa.large_string(),
        pa.binary_view(): pa.large_binary(),
    }
    if len(chunks) > 1 and sum(chunk.nbytes for chunk in chunks) >= 2**31:
        wide |= {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
    if not _is_extension(kind) and kind in wide:
        kind = wide[kind]
        chunks = [(pa.concat_arrays([c]) if c.offset else c).cast(kind) for c in chunks]
    if len(chunks) == 1:
        return chunks[0]
    return pa.concat_arrays(chunks) if chunks else pa.nulls(0, kind)


def dictionary_and_codes(chunks: list[Any], kind: Any) -> tuple[Any, Any]:
    """One dictionary for all the chunks, in which values may repeat, and each row's index in it."""
    dictionaries: list[Any] = []
    codes, starts = [], []
    first = end = 0
    for chunk in filter(len, chunks):
        if not dictionaries or not chunk.dictionary.equals(dictionaries[-1]):
            dictionaries.append(chunk.dictionary)
            first, end = end, end + len(chunk.dictionary)
        codes.append(chunk.indices)
        starts.append(first)
    if len(dictionaries) > 1:
        add = import_module("pyarrow.compute").add
        codes = [add(each.cast("int64"), start) for each, start in zip(codes, starts, strict=True)]
    return concatenate(dictionaries, kind.value_type), concatenate(codes, kind.index_type)


def to_numpy(array: Any) -> NDArray[Any]:
    """Numbers or times. A null becomes 0, NaN or NaT, since Arrow would make integers floats."""
    types = pyarrow().types
    if array.null_count and (types.is_integer(array.type) or types.is_boolean(array.type)):
        array = array.fill_null(False if types.is_boolean(array.type) else 0)
    values: NDArray[Any] = array.to_numpy(zero_copy_only=False)
    return values


def elements(array: Any) -> NDArray[Any]:
    """As `to_numpy`, but with no copy where the layouts agree. A null may then be any value."""
    if array.null_count:
        dtype = to_numpy(array[:0]).dtype
        if 8 * dtype.itemsize == array.type.bit_width:
            return np.frombuffer(
                array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize
            )
    return to_numpy(array)


def from_numpy(values: NDArray[Any], valid: NDArray[np.bool_] | None, dtype: str) -> Any:
    """Numbers or times. NaT becomes a null."""
    pa = pyarrow()
    nulls = np.zeros(values.shape, bool) if valid is None else ~valid
    if values.dtype.kind not in "Mm":
        return pa.array(values.astype(values.dtype.name, copy=False), mask=nulls)
    nulls |= values.view(np.int64) == NAT_TICKS
    if split_zone(dtype)[1] is not None:
        return pa.array(values.view(np.int64), type_named(dtype), mask=nulls)
    return pa.array(values, mask=nulls)


def has_unit(dtype: np.dtype[Any]) -> bool:
    """Whether Arrow has the unit of a type of times."""
    return dtype == "datetime64[D]" or np.datetime_data(dtype) in [(unit, 1) for unit in _UNITS]


def to_bytes(array: Any) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """The bytes of the array's own rows, which are equal for equal values, and their offsets."""
    if len(array) == 0:
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    if _is_interval(array.type):
        ends = np.stack([to_numpy(end) for end in array.storage.flatten()], axis=1)
        data = (ends + 0 if ends.dtype.kind == "f" else ends).view(np.uint8).ravel()  # -0.0 is 0.0.
    elif pyarrow().types.is_decimal(array.type):
        width = array.type.byte_width
        data = np.frombuffer(array.buffers()[1], np.uint8, len(array) * width, array.offset * width)
    else:
        _, bounds, text = array.buffers()
        width = 4 if array.type in (pyarrow().string(), pyarrow().binary()) else 8
        offsets = np.frombuffer(bounds, f"i{width}", len(array) + 1, width * array.offset)
        data = np.frombuffer(text or b"", np.uint8)[offsets[0] : offsets[-1]]
        return data, offsets - offsets[0] if offsets[0] else offsets
    return data, np.arange(len(array) + 1) * (data.size // len(array))


def from_bytes(
    data: NDArray[np.uint8],
    offsets: NDArray[Any],
    dtype: str,
    valid: NDArray[np.bool_] | None = None,
) -> Any:
    """The reverse of `to_bytes`. A row that is not `valid` has no bytes."""
    pa, kind, rows = pyarrow(), type_named(dtype), offsets.size - 1
    if rows == 0:
        return pa.nulls(0, kind)
    if dtype in (STRING, BINARY):
        mask = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
        parts = offsets.astype(np.int64, copy=False), data
        return pa.Array.from_buffers(kind, rows, [mask, *map(pa.py_buffer, parts)])
    if valid is not None:
        values = from_bytes(data, np.append(offsets[:-1][valid], data.size), dtype)
        return values.take(pa.array(np.cumsum(valid) - 1, mask=~valid))
    if _is_interval(kind):
        pairs, end_type = data.reshape(rows, 2, -1), kind.storage_type[0].type
        ends = [
            pa.Array.from_buffers(end_type, rows, [None, pa.py_buffer(pairs[:, end].tobytes())])
            for end in (0, 1)
        ]
        return kind.wrap_array(pa.StructArray.from_arrays(ends, fields=list(kind.storage_type)))
    return pa.Array.from_buffers(kind, rows, [None, pa.py_buffer(data)])


def fill_nulls(array: Any, filler: Any) -> Any:
    """Replaces each null by the one element of `filler`."""
    if _is_interval(array.type):
        return array.type.wrap_array(array.storage.fill_null(filler.storage[0]))
    return array.fill_null(filler.cast(array.type)[0])


def cast(array: Any, dtype: str, what: str) -> Any:
    """Integers or decimals as other decimals, or intervals as other intervals."""
    kind = type_named(dtype)
    try:
        if _is_interval(kind):
            return kind.wrap_array(array.storage.cast(kind.storage_type))
        if pyarrow().types.is_integer(array.type):
            array = array.cast(pyarrow().decimal128(20, 0))
        return array.cast(kind)
    except pyarrow().ArrowInvalid as failure:
        raise ValueError(f"{what} has a value that {dtype} cannot hold: {failure}") from None
