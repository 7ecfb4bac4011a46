"""`KeyIndex` and `factorize`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .. import _arrays as arrays
from .. import _core, _stored
from .._arrays.dtypes import REAL_TYPES, check_count, is_time, key_dtype_name
from .._arrays.protocols import ArrayLike, ArrayT, Device, HostData
from .._arrays.times import NAT_TICKS, split_zone
from .._arrays.unpacking import is_instance
from .._core import AnyColumn, Array, Context, KeyColumn, NullMarker
from .._interrupts import interruptible
from . import arrow
from .arrow import BINARY, STRING
from .casts import cast
from .columns import Column, choose_device, has_nan, is_bytes, upload
from .dictionaries import NO_ROW, codes_as_rows, used_categories
from .readers import context_of_columns, is_column_tuple, read_column
from .results import host_result

# Writes an id for each key.
_Find: TypeAlias = Callable[[KeyColumn, Array, Context], None]


def _as_keys(column: Column, ctx: Context) -> KeyColumn:
    """In the form that an index stores. NaN and NaT are nulls."""
    if column.mask is None:
        valid = arrays.empty([0], "uint8", ctx)
    else:
        valid = upload(column.mask.bits_from_0(), ctx)
    if column.offsets is not None:
        offsets = arrays.astype(upload(column.offsets, ctx), "int64", ctx)
        return KeyColumn(upload(column.data, ctx), offsets, valid)
    dtype = split_zone(column.dtype)[0]
    bits = arrays.import_keys(column.data, dtype, ctx, column.what)
    if has_nan(column.dtype):
        valid = _core.validity_of(bits, NAT_TICKS, valid, ctx)
    return KeyColumn(bits, None, valid)


def _ids(column: Column, dtype: str, find: _Find, ctx: Context) -> Any:
    """Each row's id, from `find`. That sees a category once, in the order of its first row."""
    keys, used = (column, None) if column.codes is None else used_categories(column, ctx)
    ids = arrays.empty_result(column.like, keys.shape, "int32", ctx)
    find(_as_keys(cast(keys, dtype), ctx), ids, ctx)
    if used is not None:
        by_category = np.full(column.shape, -1, np.int32)
        by_category[used] = arrays.to_numpy(ids, ctx)
        table = AnyColumn("ids", upload(by_category, ctx), NullMarker.none)
        ids = _core.take(table, codes_as_rows(column, ctx), NO_ROW, ctx).data
    return arrays.export(column.like, ids, ctx)


def _inserting(index: _core.KeyIndex, ordered: bool) -> _Find:
    return lambda keys, ids, ctx: index.insert(keys, ids, bool(ordered), ctx)


def _export_keys(index: _core.KeyIndex, dtype: str, like: Any, ctx: Context) -> Any:
    """As an array such as `like`, or as NumPy or Arrow holds them."""
    found = index.keys(ctx)
    if found.offsets is not None:
        data, offsets = (arrays.to_numpy(part, ctx) for part in (found.data, found.offsets))
        return arrow.from_bytes(data, offsets, dtype)
    if is_time(dtype):
        times = arrays.export_keys(None, found.data, split_zone(dtype)[0], ctx)
        return host_result(times, None, dtype)
    return arrays.export_keys(like, found.data, dtype, ctx)


def _new_index(dtype: str, expected_keys: int, device: int) -> _core.KeyIndex:
    is_text = is_bytes(dtype)
    stored = "uint8" if is_text else arrays.storage_dtype(dtype)
    none = arrays.empty([0], stored, arrays.HOST_CONTEXT)
    prototype = KeyColumn(none, none if is_text else None, none)
    return _core.KeyIndex.make(prototype, expected_keys, device)


def _read_keys(keys: object, ctx: Context) -> Column:
    if is_column_tuple(keys):
        raise TypeError(
            "keys must be one column, not a tuple of them; group_by takes a key of several "
            "columns, and a list of columns is one array"
        )
    return read_column(keys, "keys", nan_is_null=True, ctx=ctx)


def _key_type(dtype: Any) -> str:
    """The name of a type of NumPy, PyTorch, pandas, Arrow or Polars, or of one that is named."""
    dtype = STRING if dtype is str else BINARY if dtype is bytes else dtype
    if isinstance(dtype, str):
        if dtype in (STRING, BINARY):
            return dtype
        if dtype.startswith(("decimal", "interval[")) or split_zone(dtype)[1] is not None:
            dtype = arrow.type_named(dtype)
    if is_instance(dtype, "pandas", "CategoricalDtype"):
        no_keys = dtype.categories[:0]
    elif is_instance(dtype, "pandas.api.extensions", "ExtensionDtype"):
        no_keys = sys.modules["pandas"].array([], dtype)
    elif is_instance(dtype, "pyarrow", "DataType"):
        no_keys = arrow.pyarrow().nulls(0, dtype)
    elif is_instance(dtype, "polars", "DataType"):
        no_keys = sys.modules["polars"].Series(dtype=dtype)
    else:
        return key_dtype_name(dtype, "dtype", REAL_TYPES)
    return read_column(no_keys, "dtype", nan_is_null=True).dtype


@interruptible
def factorize(
    keys: ArrayT | HostData, *, ordered: bool = True, device: Device = None
) -> tuple[ArrayT, Any]:
    """Returns an int32 code for each key and the distinct keys, as `pandas.factorize` does.

    NaN, NaT and null get the code -1. The distinct keys are in the order of their first appearance,
    or without `ordered` in any order, which is faster. Strings, decimals, intervals and times with
    a zone come back as an Arrow array.
    """
    of_keys = context_of_columns([keys])
    column = _read_keys(keys, of_keys)
    ctx = choose_device(device, [column], of_keys)
    index = _new_index(column.dtype, 0, ctx.device)
    codes = _ids(column, column.dtype, _inserting(index, ordered), ctx)
    return codes, _export_keys(index, column.dtype, column.like, ctx)


class KeyIndex:
    """Gives each distinct key an int32 id from 0 up, which it keeps from batch to batch.

    `dtype` is a type of real numbers, dates or durations, "string", "binary", a type of pandas,
    Arrow or Polars, or a name such as "datetime64[ns, Asia/Tokyo]" or "decimal128(12, 2)". An index
    with a zone takes times of any zone, and one without takes only naive times. NaN, NaT and null
    are never stored, and get the id -1.
    """

    def __init__(
        self, dtype: object = "int64", expected_keys: int = 0, *, device: Device = None
    ) -> None:
        self._dtype = _key_type(dtype)
        self._device = arrays.device_index(device)
        expected_keys = check_count(expected_keys, "expected_keys")
        self._index = _new_index(self._dtype, expected_keys, self._device)

    @property
    def device(self) -> str:
        return arrays.device_name(self._device)

    def __len__(self) -> int:
        return self._index.size()

    def __repr__(self) -> str:
        return f"<cubby.KeyIndex of {len(self)} {self._dtype}, on {self.device}>"

    def __getstate__(self) -> dict[str, Any]:
        ctx = arrays.context_on(self._device)
        found = self._index.keys(ctx)
        offsets = None if found.offsets is None else arrays.to_numpy(found.offsets, ctx)
        keys = arrays.to_numpy(found.data, ctx)
        return _stored.state(self._device, dtype=self._dtype, keys=keys, offsets=offsets)

    def __setstate__(self, state: dict[str, Any]) -> None:
        device = _stored.device_for(state)
        keys, offsets = state["keys"], state["offsets"]
        size = len(keys) if offsets is None else len(offsets) - 1
        KeyIndex.__init__(self, state["dtype"], size, device=device)
        ctx = arrays.context_on(self._device)

        dtype = arrays.storage_dtype(self._dtype) if offsets is None else "uint8"
        column = KeyColumn(
            arrays.import_to_device(keys, ctx, "the saved keys", dtype),
            None if offsets is None else arrays.import_to_device(offsets, ctx, "offsets", "int64"),
            arrays.empty([0], "uint8", ctx),
        )
        self._index.insert(column, arrays.empty([size], "int32", ctx), True, ctx)

    def insert(self, keys: ArrayT | HostData, *, ordered: bool = True) -> ArrayT:
        """Returns each key's id. New keys get theirs in order, or without `ordered` in any."""
        return self._ids(keys, _inserting(self._index, ordered))

    def lookup(self, keys: ArrayT | HostData) -> ArrayT:
        """Returns each key's id, or -1."""
        ids: ArrayT = arrays.in_memory_order(lambda each: self._ids(each, self._index.lookup), keys)
        return ids

    def keys(self, like: ArrayLike | None = None) -> Any:
        """The keys by id, as a NumPy or Arrow array or as an array such as `like`."""
        ctx = arrays.context_on(self._device, like)
        return _export_keys(self._index, self._dtype, like, ctx)

    @interruptible
    def _ids(self, keys: ArrayT | HostData, find: _Find) -> ArrayT:
        of_keys = context_of_columns([keys])
        column = _read_keys(keys, of_keys)
        ctx = arrays.require_device(of_keys, self._device)
        result: ArrayT = _ids(column, self._dtype, find, ctx)
        return result
