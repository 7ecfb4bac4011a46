"""A column of keys or values, and its conversion to what the library takes."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .._arrays.dtypes import REAL_TYPES, as_ticks, is_time, name_of
from .._arrays.protocols import Device
from .._arrays.times import split_zone, with_zone
from .._core import AnyColumn, Array, Context, NullMarker
from . import arrow

# Copying keys to the GPU takes as long as numbering them on this many cores.
_BREAK_EVEN_CORES = 16
# From this many rows on, a query's copies and launches cost less than its work on those cores.
_MIN_GPU_ROWS = 1 << 16
# The library's limit on the columns of a key.
MAX_KEY_COLUMNS = 32
# Looking up a member of an enum is slow.
_NONE, _NAN = NullMarker.none, NullMarker.nan


@functools.cache
def is_bytes(dtype: str) -> bool:
    """Whether keys of this type are compared by their bytes, as strings are."""
    return dtype not in REAL_TYPES and not is_time(dtype)


@functools.cache
def has_nan(dtype: str) -> bool:
    """NaT counts as a NaN."""
    return dtype.startswith(("float", "bfloat")) or is_time(dtype)


@dataclass(frozen=True, slots=True)
class Mask:
    """An Arrow validity mask. A column that has no nulls needs none."""

    bits: NDArray[np.uint8]
    first_bit: int
    rows: int
    nulls: int

    @staticmethod
    def of(valid: NDArray[np.bool_]) -> "Mask | None":
        nulls = valid.size - int(np.count_nonzero(valid))
        if not nulls:
            return None
        return Mask(np.packbits(valid, axis=None, bitorder="little"), 0, valid.size, nulls)

    @staticmethod
    def of_arrow(array: Any) -> "Mask | None":
        if not array.null_count:
            return None
        first, rows = array.offset, len(array)
        bits = np.frombuffer(array.buffers()[0], np.uint8)[first // 8 : (first + rows + 7) // 8]
        return Mask(bits, first % 8, rows, array.null_count)

    def flags(self) -> NDArray[np.bool_]:
        """False for each null."""
        flags = np.unpackbits(self.bits, count=self.first_bit + self.rows, bitorder="little")
        return flags[self.first_bit :].view(bool)

    def bits_from_0(self) -> NDArray[np.uint8]:
        return np.packbits(self.flags(), bitorder="little") if self.first_bit else self.bits


@dataclass(slots=True)
class Column:
    """A categorical has `codes`, and then the other fields describe its categories."""

    what: str
    # A NumPy array, a contiguous `Array`, or the bytes that `offsets` divides.
    data: Any
    dtype: str
    shape: tuple[int, ...]
    # The array that an `Array` was imported from. Results are of its kind, or for None NumPy's.
    like: Any = None
    mask: Mask | None = None
    offsets: NDArray[Any] | None = None
    # The Arrow array that it came from.
    arrow: Any = None
    # Whether its distinct keys are an Arrow array even where NumPy could hold them.
    gives_arrow: bool = False
    # Each row's category, which is null or negative for a null. The categories that rows have are
    # distinct, and not null.
    codes: "Column | None" = None
    # Whether its categories are declared to have another order than their values'.
    has_own_order: bool = False

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.shape if self.codes is None else self.codes.shape

    @property
    def valid(self) -> NDArray[np.bool_] | None:
        """False for each null, if there are any."""
        return None if self.mask is None else self.mask.flags().reshape(self.shape)

    @property
    def is_all_nulls(self) -> bool:
        """True for an empty column too."""
        if 0 in self.shape or (self.mask is not None and self.mask.nulls == self.mask.rows):
            return True
        codes = self.codes
        if codes is None:
            return False
        return codes.is_all_nulls or (codes.mask is None and bool(codes.data.max() < 0))

    def host_values(self) -> NDArray[Any]:
        data = self.data
        return arrays.import_to_numpy(self.like, self.what) if type(data) is Array else data

    def argument(
        self, ctx: Context, nan_is_null: bool = False, uploaded: bool = False
    ) -> AnyColumn:
        """The rows as the library takes them, wherever they are. A categorical gives its codes."""
        codes = self.codes
        if codes is None:
            return self.elements(ctx, _NAN if nan_is_null else _NONE, uploaded)
        is_marked = codes.mask is None and codes.dtype[0] == "i"
        return codes.elements(ctx, NullMarker.negative if is_marked else _NONE, uploaded)

    def elements(
        self, ctx: Context, nulls: NullMarker = _NONE, uploaded: bool = False
    ) -> AnyColumn:
        """The values, or the categories. With `uploaded` they are on the device of `ctx`."""
        what, data, dtype, mask = self.what, self.data, self.dtype, self.mask
        if type(data) is Array and mask is None and not uploaded and data.dtype == dtype:
            return AnyColumn(what, data, nulls)

        def imported(part: Any, dtype: str) -> Array:
            array = arrays.import_as(part, dtype, ctx, what)
            return arrays.to_device(array, ctx) if uploaded else array

        of_times, offsets = is_time(dtype), None
        if self.offsets is not None:
            dtype, offsets = "uint8", imported(self.offsets, name_of(self.offsets.dtype))
        elif of_times:
            data, dtype = as_ticks(data, split_zone(dtype)[0], what), "int64"
        bits, first_bit = (imported(mask.bits, "uint8"), mask.first_bit) if mask else (None, 0)
        return AnyColumn(what, imported(data, dtype), nulls, of_times, offsets, bits, first_bit)

    def categories(self, ctx: Context) -> AnyColumn:
        """For `take`. They always have a mask, so that its result tells a null from a NaN."""
        size = self.shape[0]
        mask = self.mask or Mask(np.full((size + 7) // 8, 0xFF, np.uint8), 0, size, 0)
        return replace(self.with_large_offsets(), mask=mask).elements(ctx, uploaded=True)

    def with_large_offsets(self) -> "Column":
        """For `take`, whose result may have more bytes than its column."""
        if self.offsets is None:
            return self
        return replace(self, offsets=self.offsets.astype(np.int64, copy=False))


def real_type(dtype: str, what: str) -> str:
    if "complex" in dtype:
        raise TypeError(f"{what} must be real numbers, dates or strings, not {dtype}")
    return dtype


def from_arrow_array(array: Any, what: str) -> Column:
    """For one chunk that has no dictionary, and whose strings have offsets."""
    kind, types, offsets = array.type, arrow.pyarrow().types, None
    data: NDArray[Any]
    if (dtype := arrow.name_if_bytes(kind)) is not None:
        data, offsets = arrow.to_bytes(array)
    elif not types.is_primitive(kind) or types.is_time(kind) or types.is_interval(kind):
        raise TypeError(f"{what} must be numbers, dates or strings, not {kind}")
    else:
        data = arrow.elements(array)
        dtype = with_zone(name_of(data.dtype), getattr(kind, "tz", None))
    mask = Mask.of_arrow(array)
    return Column(what, data, dtype, (len(array),), None, mask, offsets, array, gives_arrow=True)


def upload(array: NDArray[Any], ctx: Context) -> Array:
    return arrays.import_to_device(array, ctx, "a column")


def choose_device(device: Device, columns: Sequence[Column], of_columns: Context) -> Context:
    """Where a call runs. This is the rule for the default device of columns in host memory."""
    if device is None and of_columns.device != arrays.HOST:
        return of_columns
    rows = max(math.prod(each.row_shape) for each in columns)
    return arrays.choose_context(device, rows, _BREAK_EVEN_CORES, of_columns, _MIN_GPU_ROWS)
