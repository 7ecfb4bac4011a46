"""A column of keys or values, and its conversions to and from what the kernels take."""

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
from .._arrays.protocols import Device
from .._arrays.times import NAT_TICKS, split_zone, with_zone
from .._core import Array, Context, KeyColumn
from . import arrow

# Copying keys to the GPU takes as long as numbering them on this many cores.
_BREAK_EVEN_CORES = 16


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
    # Whether its categories are declared to have another order than their values'.
    has_own_order: bool = False

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.shape if self.codes is None else self.codes.shape

    @property
    def is_all_nulls(self) -> bool:
        """True for an empty column too."""
        return 0 in self.shape or (self.valid is not None and not self.valid.any())

    def validity(self, ctx: Context) -> Array:
        """An Arrow validity mask, which is empty if there are no nulls."""
        if self.valid is None:
            return arrays.empty([0], "uint8", ctx)
        return upload(np.packbits(self.valid, axis=None, bitorder="little"), ctx)

    def as_keys(self, ctx: Context, nan_is_null: bool) -> KeyColumn:
        """NaT counts as a NaN."""
        valid = self.validity(ctx)
        if self.offsets is not None:
            return KeyColumn(upload(self.data, ctx), upload(self.offsets, ctx), valid)
        of_times = is_time(self.dtype)
        dtype = split_zone(self.dtype)[0] if of_times else self.dtype
        bits = arrays.import_keys(self.data, dtype, ctx, self.what)
        if nan_is_null and ("float" in dtype or of_times):
            valid = _core.validity_of(bits, NAT_TICKS, valid, ctx)
        return KeyColumn(bits, None, valid)

    def for_rows(self, ids: Array, ctx: Context) -> Array:
        """Each row's id, given one for each key of `as_keys`."""
        return ids if self.codes is None else _core.take(ids, upload(self.codes, ctx), ctx)

    def take(self, rows: Array, ctx: Context) -> Any:
        if not isinstance(self.data, np.ndarray):
            source = arrays.import_to_device(self.data, ctx, self.what, self.dtype)
            return arrays.export(self.data, _core.take(source, rows, ctx), ctx)
        indices = arrays.to_numpy(rows, ctx)
        indices = indices if self.codes is None else self.codes[indices]
        valid = None if self.valid is None else self.valid[indices]
        if self.arrow is not None:
            return self.arrow.take(arrow.from_numpy(indices, valid, "int32"))
        return host_result(self.data[indices], valid, self.dtype, self.gives_arrow)


def real_type(dtype: str, what: str) -> str:
    if "complex" in dtype:
        raise TypeError(f"{what} must be real numbers, dates or strings, not {dtype}")
    return dtype


def from_arrow_array(array: Any, what: str) -> Column:
    """For one chunk that has no dictionary, and whose strings have 64-bit offsets."""
    kind, shape, types = array.type, (len(array),), arrow.pyarrow().types
    if (dtype := arrow.name_if_bytes(kind)) is not None:
        text, offsets = arrow.to_bytes(array)
        return Column(what, text, dtype, shape, arrow.validity(array), offsets, array)
    if not types.is_primitive(kind) or types.is_time(kind) or types.is_interval(kind):
        raise TypeError(f"{what} must be numbers, dates or strings, not {kind}")
    data = arrow.to_numpy(array)
    dtype = with_zone(data.dtype.name, getattr(kind, "tz", None))
    return Column(what, data, dtype, shape, arrow.validity(array), None, array)


def upload(array: NDArray[Any], ctx: Context) -> Array:
    return arrays.import_to_device(array, ctx, "a column")


def context_for_columns(device: Device, columns: Sequence[Column]) -> Context:
    rows = max(math.prod(each.row_shape) for each in columns)
    return arrays.choose_context(
        device, rows, _BREAK_EVEN_CORES, arrays.context_of(*(each.data for each in columns))
    )


def with_nans(values: NDArray[Any], valid: NDArray[np.bool_]) -> NDArray[Any]:
    """Floats or times, with NaN or NaT wherever they are not valid."""
    if values.dtype.kind == "f":
        return np.where(valid, values, np.nan)
    return np.where(valid, values.view(np.int64), NAT_TICKS).view(values.dtype)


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


def export_key_column(found: KeyColumn, dtype: str, like: Any, ctx: Context) -> Any:
    """Keys as an array such as `like`, or as NumPy or Arrow holds them."""
    if found.offsets is not None:
        data, offsets = (arrays.to_numpy(part, ctx) for part in (found.data, found.offsets))
        return arrow.from_bytes(data, offsets, dtype)
    if is_time(dtype):
        return host_result(
            arrays.export_keys(None, found.data, split_zone(dtype)[0], ctx), None, dtype
        )
    return arrays.export_keys(like, found.data, dtype, ctx)
