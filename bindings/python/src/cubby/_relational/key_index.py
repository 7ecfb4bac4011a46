"""`KeyIndex` and `factorize`."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from .. import _arrays as arrays
from .. import _core, _stored
from .._arrays.dtypes import REAL_TYPES, check_count, key_dtype_name
from .._arrays.protocols import ArrayLike, ArrayT, Device, HostData
from .._arrays.times import split_zone
from .._arrays.unpacking import is_instance
from .._core import Array, Context, KeyColumn
from .._interrupts import interruptible
from . import arrow
from .arrow import BINARY, STRING
from .casts import cast
from .columns import Column, context_for_columns, export_key_column, is_bytes
from .readers import is_column_tuple, read_column


def build_index(
    keys: KeyColumn, shape: Sequence[int], ctx: Context, ordered: bool = False, like: object = None
) -> tuple[_core.KeyIndex, Array]:
    """A temporary index of the keys, and their ids."""
    index = _core.KeyIndex.make(keys, 0, ctx.device)
    ids = arrays.empty_result(like, shape, "int32", ctx)
    index.insert(keys, ids, ordered, ctx)
    return index, ids


def lookup_ids(index: _core.KeyIndex, keys: KeyColumn, shape: Sequence[int], ctx: Context) -> Array:
    ids = arrays.empty(shape, "int32", ctx)
    index.lookup(keys, ids, ctx)
    return ids


def ids_as_keys(ids: Array, ctx: Context) -> KeyColumn:
    """The id -1 is a null."""
    return KeyColumn(ids, None, _core.validity_of(ids, -1, arrays.empty([0], "uint8", ctx), ctx))


def pack_ids(first: Array, second: Array, ctx: Context) -> KeyColumn:
    """Two columns of ids as one key, which is null if either id is -1."""
    return ids_as_keys(_core.paired_ids(first, second, ctx), ctx)


def _read_keys(keys: object) -> Column:
    if is_column_tuple(keys):
        raise TypeError(
            "keys must be one column, not a tuple of them; group_by takes a key of several "
            "columns, and a list of columns is one array"
        )
    return read_column(keys, "keys", nan_is_null=True)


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
    column = _read_keys(keys)
    ctx = context_for_columns(device, [column])
    given = column.as_keys(ctx, nan_is_null=True)
    index, ids = build_index(given, column.shape, ctx, bool(ordered), column.data)
    distinct = export_key_column(index.keys(ctx), column.dtype, column.data, ctx)
    return arrays.export(column.data, column.for_rows(ids, ctx), ctx), distinct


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
        is_text = is_bytes(self._dtype)
        self._device = arrays.device_index(device)
        none = arrays.empty(
            [0], "uint8" if is_text else arrays.storage_dtype(self._dtype), arrays.HOST_CONTEXT
        )
        prototype = KeyColumn(none, none if is_text else None, none)
        self._index = _core.KeyIndex.make(
            prototype, check_count(expected_keys, "expected_keys"), self._device
        )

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
        return self._ids(
            keys, lambda given, ids, ctx: self._index.insert(given, ids, bool(ordered), ctx)
        )

    def lookup(self, keys: ArrayT | HostData) -> ArrayT:
        """Returns each key's id, or -1."""
        return self._ids(keys, self._index.lookup)

    def keys(self, like: ArrayLike | None = None) -> Any:
        """The keys by id, as a NumPy or Arrow array or as an array such as `like`."""
        ctx = arrays.context_on(self._device, like)
        return export_key_column(self._index.keys(ctx), self._dtype, like, ctx)

    @interruptible
    def _ids(
        self, keys: ArrayT | HostData, find: Callable[[KeyColumn, Array, Context], None]
    ) -> ArrayT:
        column = _read_keys(keys)
        ctx = arrays.context_on(self._device, column.data)
        given = cast(column, self._dtype).as_keys(ctx, nan_is_null=True)
        ids = arrays.empty_result(column.data, column.shape, "int32", ctx)
        find(given, ids, ctx)
        result: ArrayT = arrays.export(column.data, column.for_rows(ids, ctx), ctx)
        return result
