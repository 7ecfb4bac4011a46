"""A column of keys or values, the way to the kernels, and the way back for results."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import REAL_TYPES, is_time
from .._arrays.times import NOT_A_TIME, split_zone, with_zone
from .._core import Array, KeyColumn, Place
from . import arrow

# Keys cross the link at about the rate at which this many cores number them.
_GPU_BEATS_CORES = 16


@functools.cache
def is_bytes(dtype: str) -> bool:
    """Whether keys of this type are compared by their bytes, as strings are."""
    return dtype not in REAL_TYPES and not is_time(dtype)


@dataclass
class Column:
    """A categorical has `codes`, and then the other fields describe its categories."""

    what: str
    # An array of some library, or the bytes that `offsets` divides.
    data: Any
    dtype: str
    shape: tuple[int, ...]
    # False for each null, if there are any.
    valid: NDArray[np.bool_] | None = None
    offsets: NDArray[np.int64] | None = None
    # The Arrow array that it came from.
    arrow: Any = None
    # Whether `take` gives an Arrow array even where NumPy could hold the result.
    gives_arrow: bool = False
    # Each row's category. All are used, and they are in the order of their first rows.
    codes: NDArray[np.int32] | None = None

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.shape if self.codes is None else self.codes.shape

    @property
    def is_all_nulls(self) -> bool:
        """An empty column is too."""
        return 0 in self.shape or (self.valid is not None and not self.valid.any())

    def validity(self, at: Place) -> Array:
        """An Arrow validity mask, which is empty if there are no nulls."""
        if self.valid is None:
            return arrays.empty([0], "uint8", at)
        return ready(np.packbits(self.valid, axis=None, bitorder="little"), at)

    def as_keys(self, at: Place, nan_is_null: bool) -> KeyColumn:
        """NaT counts as a NaN."""
        valid = self.validity(at)
        if self.offsets is not None:
            return KeyColumn(ready(self.data, at), ready(self.offsets, at), valid)
        of_times = is_time(self.dtype)
        dtype = split_zone(self.dtype)[0] if of_times else self.dtype
        bits = arrays.key_bits(self.data, dtype, at, self.what)
        if nan_is_null and ("float" in dtype or of_times):
            valid = _core.validity_of(bits, NOT_A_TIME, valid, at)
        return KeyColumn(bits, None, valid)

    def for_rows(self, ids: Array, at: Place) -> Array:
        """Each row's id, given one for each key of `as_keys`."""
        return ids if self.codes is None else _core.take(ids, ready(self.codes, at), at)

    def take(self, rows: Array, at: Place) -> Any:
        if not isinstance(self.data, np.ndarray):
            source = arrays.typed(self.data, self.dtype, at, self.what)
            found = _core.take(arrays.moved(source, at.device, at), rows, at)
            return arrays.like(self.data, found, at)
        places = arrays.to_numpy(rows, at)
        places = places if self.codes is None else self.codes[places]
        valid = None if self.valid is None else self.valid[places]
        if self.arrow is not None:
            return self.arrow.take(arrow.from_numpy(places, valid, "int32"))
        return host_result(self.data[places], valid, self.dtype, self.gives_arrow)


def real_type(dtype: str, what: str) -> str:
    if "complex" in dtype:
        raise TypeError(f"{what} must be real numbers, dates or strings, not {dtype}")
    return dtype


def from_arrow_array(array: Any, what: str) -> Column:
    """For one chunk that has no dictionary, and whose strings are large."""
    kind, shape, types = array.type, (len(array),), arrow.pyarrow().types
    if (dtype := arrow.name_if_bytes(kind)) is not None:
        text, offsets = arrow.to_bytes(array)
        return Column(what, text, dtype, shape, arrow.validity(array), offsets, array)
    if not types.is_primitive(kind) or types.is_time(kind) or types.is_interval(kind):
        raise TypeError(f"{what} must be numbers, dates or strings, not {kind}")
    data = arrow.to_numpy(array)
    dtype = with_zone(data.dtype.name, getattr(kind, "tz", None))
    return Column(what, data, dtype, shape, arrow.validity(array), None, array)


def ready(array: NDArray[Any], at: Place) -> Array:
    return arrays.moved(arrays.view(array, at, "a column"), at.device, at)


def place_for(device: object, columns: Sequence[Column]) -> Place:
    rows = max(math.prod(each.row_shape) for each in columns)
    return arrays.choose_place(
        device, rows, _GPU_BEATS_CORES, arrays.place_of(*(each.data for each in columns))
    )


def with_nans(values: NDArray[Any], valid: NDArray[np.bool_]) -> NDArray[Any]:
    """Floats or times, with NaN or NaT wherever they are not valid."""
    if values.dtype.kind == "f":
        return np.where(valid, values, np.nan)
    return np.where(valid, values.view(np.int64), NOT_A_TIME).view(values.dtype)


def host_result(
    values: NDArray[Any], valid: NDArray[np.bool_] | None, dtype: str, as_arrow: bool = False
) -> Any:
    """A NumPy array, or an Arrow array for a zone, or for a null in a type that has no NaN."""
    if values.dtype.kind in "Mm":
        as_arrow = (as_arrow and arrow.has_unit(values.dtype)) or split_zone(dtype)[1] is not None
    if not as_arrow and (valid is None or valid.all()):
        return values
    if not as_arrow and valid is not None and values.dtype.kind in "fMm":
        return with_nans(values, valid)
    return arrow.from_numpy(values, valid, dtype)


def keys_from(found: KeyColumn, dtype: str, model: Any, at: Place) -> Any:
    """Keys as an array such as `model`, or as NumPy or Arrow holds them."""
    if found.offsets is not None:
        data, offsets = (arrays.to_numpy(part, at) for part in (found.data, found.offsets))
        return arrow.from_bytes(data, offsets, dtype)
    if is_time(dtype):
        return host_result(
            arrays.keys_like(None, found.data, split_zone(dtype)[0], at), None, dtype
        )
    return arrays.keys_like(model, found.data, dtype, at)
