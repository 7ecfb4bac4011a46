"""`KeyIndex` and `factorize`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _arrays as arrays
from .. import _core, _stored
from .._arrays.dtypes import REAL_TYPES, count, key_dtype_name
from .._arrays.times import split_zone
from .._arrays.unpacking import is_instance
from .._core import Array, KeyColumn, Place
from .._interrupts import interruptible
from . import arrow
from .arrow import BINARY, STRING
from .casts import cast
from .columns import Column, is_bytes, keys_from, place_for
from .readers import is_several, read_column


def _pieces(keys: KeyColumn, ids: Array, at: Place) -> Iterator[tuple[KeyColumn, Array]]:
    """As `arrays.pieces`."""
    rows = arrays.interop.PIECE
    if at.device != arrays.HOST or ids.size <= rows:
        yield keys, ids
        return
    for first in range(0, ids.size, rows):
        valid = arrays.part(keys.valid, first // 8, rows // 8)
        if keys.offsets is None:
            some = KeyColumn(arrays.part(keys.data, first, rows), None, valid)
        else:
            some = KeyColumn(keys.data, arrays.part(keys.offsets, first, rows + 1), valid)
        yield some, arrays.part(ids, first, rows)


def numbered(
    keys: KeyColumn, shape: Sequence[int], at: Place, ordered: bool = False, model: Any = None
) -> tuple[_core.KeyIndex, Array]:
    """A new index of the keys, and their ids."""
    index = _core.KeyIndex.make(keys, 0, at.device)
    ids = arrays.result(model, shape, "int32", at)
    for some, out in _pieces(keys, ids, at):
        index.insert(some, out, ordered, at)
    return index, ids


def ids_in(
    index: _core.KeyIndex, keys: KeyColumn, shape: Sequence[int], at: Place, model: Any = None
) -> Array:
    ids = arrays.result(model, shape, "int32", at)
    for some, out in _pieces(keys, ids, at):
        index.lookup(some, out, at)
    return ids


def ids_as_keys(ids: Array, at: Place) -> KeyColumn:
    """The id -1 is a null."""
    return KeyColumn(ids, None, _core.validity_of(ids, -1, arrays.empty([0], "uint8", at), at))


def pairs_of(first: Array, second: Array, at: Place) -> KeyColumn:
    """Two columns of ids as one key, which is null if either id is -1."""
    return ids_as_keys(_core.paired_ids(first, second, at), at)


def _read_keys(keys: Any) -> Column:
    if is_several(keys):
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
def factorize(keys: Any, *, ordered: bool = True, device: object = None) -> tuple[Any, Any]:
    """Returns an int32 code for each key and the distinct keys, as `pandas.factorize` does.

    NaN, NaT and null get the code -1. The distinct keys are in the order of their first appearance,
    or without `ordered` in any order, which is faster. Strings, decimals, intervals and times with
    a zone come back as an Arrow array.
    """
    column = _read_keys(keys)
    at = place_for(device, [column])
    given = column.as_keys(at, nan_is_null=True)
    index, ids = numbered(given, column.shape, at, bool(ordered), column.data)
    distinct = keys_from(index.keys(at), column.dtype, column.data, at)
    return arrays.like(column.data, column.for_rows(ids, at), at), distinct


class KeyIndex:
    """Gives each distinct key an int32 id from 0 up, which it keeps from batch to batch.

    `dtype` is a type of real numbers, dates or durations, "string", "binary", a type of pandas,
    Arrow or Polars, or a name such as "datetime64[ns, Asia/Tokyo]" or "decimal128(12, 2)". An index
    with a zone takes times of any zone, and one without takes only naive times. NaN, NaT and null
    are never stored, and get the id -1.
    """

    def __init__(
        self, dtype: object = "int64", expected_keys: int = 0, *, device: object = None
    ) -> None:
        self._dtype = _key_type(dtype)
        is_text = is_bytes(self._dtype)
        self._device = arrays.device_number(device)
        none = arrays.empty(
            [0], "uint8" if is_text else arrays.stored_as(self._dtype), arrays.ON_HOST
        )
        model = KeyColumn(none, none if is_text else None, none)
        self._index = _core.KeyIndex.make(
            model, count(expected_keys, "expected_keys"), self._device
        )

    @property
    def device(self) -> str:
        return arrays.device_name(self._device)

    def __len__(self) -> int:
        return self._index.size()

    def __repr__(self) -> str:
        return f"<cubby.KeyIndex of {len(self)} {self._dtype}, on {self.device}>"

    def __getstate__(self) -> dict[str, Any]:
        at = arrays.place_on(self._device)
        found = self._index.keys(at)
        offsets = None if found.offsets is None else arrays.to_numpy(found.offsets, at)
        keys = arrays.to_numpy(found.data, at)
        return _stored.state(self._device, dtype=self._dtype, keys=keys, offsets=offsets)

    def __setstate__(self, state: dict[str, Any]) -> None:
        device = _stored.device_for(state)
        keys, offsets = state["keys"], state["offsets"]
        size = len(keys) if offsets is None else len(offsets) - 1
        KeyIndex.__init__(self, state["dtype"], size, device=device)
        at = arrays.place_on(self._device)

        def ready(part: Any, dtype: str) -> Array:
            return arrays.moved(arrays.typed(part, dtype, at, "the saved keys"), at.device, at)

        column = KeyColumn(
            ready(keys, arrays.stored_as(self._dtype) if offsets is None else "uint8"),
            None if offsets is None else ready(offsets, "int64"),
            arrays.empty([0], "uint8", at),
        )
        self._index.insert(column, arrays.empty([size], "int32", at), True, at)

    def insert(self, keys: Any, *, ordered: bool = True) -> Any:
        """Returns each key's id. New keys get theirs in order, or without `ordered` in any."""
        return self._ids(
            keys, lambda some, out, at: self._index.insert(some, out, bool(ordered), at)
        )

    def lookup(self, keys: Any) -> Any:
        """Returns each key's id, or -1."""
        return self._ids(keys, self._index.lookup)

    def keys(self, like: Any = None) -> Any:
        """The keys by id, as a NumPy or Arrow array or as an array such as `like`."""
        at = arrays.place_on(self._device, like)
        return keys_from(self._index.keys(at), self._dtype, like, at)

    def _ids(self, keys: Any, find: Callable[[KeyColumn, Array, Place], None]) -> Any:
        column = _read_keys(keys)
        at = arrays.place_on(self._device, column.data)
        given = cast(column, self._dtype).as_keys(at, nan_is_null=True)
        ids = arrays.result(column.data, column.shape, "int32", at)
        for some, out in _pieces(given, ids, at):
            find(some, out, at)
        return arrays.like(column.data, column.for_rows(ids, at), at)
