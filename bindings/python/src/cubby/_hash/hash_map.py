"""`HashMap`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .. import _core, _stored
from .._arrays.dtypes import MAP_TYPES, bits_of, check_count, dtype_name, is_scalar, key_dtype_name
from .._arrays.protocols import ArrayLike, ArrayT, Device, DTypeLike, HostData, Scalar
from .._arrays.unpacking import check_aligned
from .._core import Array, Context, OnExisting
from .._interrupts import interruptible

_CPP = {
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
}


class HashMap:
    """A hash map with bulk calls, in which no key or value is reserved. It grows as needed.

    Keys have any shape, and results have theirs. Host arrays are copied to the map's device, and
    their results come back. One scalar may stand for all the values.

    Keys and values are integers or floats of 32 or 64 bits, and keys may also be `datetime64` or
    `timedelta64`. All NaNs are one key, and so are 0.0 and -0.0.

    As with a dict, `len`, `in`, `del`, iteration and indexing work. An index may also be an array
    of keys.
    """

    def __init__(
        self,
        key_dtype: DTypeLike = "int64",
        value_dtype: DTypeLike = "int64",
        expected_entries: int = 0,
        *,
        device: Device = None,
    ) -> None:
        self._keys = key_dtype_name(key_dtype, "key_dtype", MAP_TYPES)
        self._values = dtype_name(value_dtype, "value_dtype", MAP_TYPES)
        self._device = arrays.device_index(device)
        entries = check_count(expected_entries, "expected_entries")
        bits = arrays.storage_dtype(self._keys)
        self._map = _core.HashMap.make(bits, self._values, entries, self._device)

    @property
    def key_dtype(self) -> np.dtype[Any]:
        return np.dtype(self._keys)

    @property
    def value_dtype(self) -> np.dtype[Any]:
        return np.dtype(self._values)

    @property
    def device(self) -> str:
        return arrays.device_name(self._device)

    def __len__(self) -> int:
        return self._map.size()

    def __repr__(self) -> str:
        return f"<cubby.HashMap of {len(self)} {self._keys} to {self._values}, on {self.device}>"

    def __contains__(self, key: object) -> bool:
        """For one key. Something that the key type cannot hold is not in the map."""
        if not is_scalar(key):
            raise TypeError("`in` takes one key; use contains() for an array")
        scalar: Any = key
        if hasattr(key, "__dlpack__") and not isinstance(key, np.ndarray):
            scalar = scalar.item()  # Only on the host can a key be narrowed.
        try:
            return bool(self.contains(scalar))
        except (TypeError, ValueError):
            return False

    @overload
    def __getitem__(self, keys: Scalar) -> Any: ...
    @overload
    def __getitem__(self, keys: ArrayT | HostData) -> ArrayT: ...
    @interruptible
    def __getitem__(self, keys: ArrayLike) -> object:
        """One key's value as a Python number, or an array's values. A missing key is a KeyError."""
        given, ctx = self._import_keys(keys)
        values = arrays.empty_result(keys, given.shape, self._values, ctx)
        found = arrays.empty(given.shape, "bool", ctx)
        self._map.lookup(given, values, found, 0, ctx)
        if (position := _core.first_missing(found, ctx)) is not None:
            absent = arrays.flat_slice(given, position, 1)
            raise KeyError(*_to_list(arrays.export_keys(None, absent, self._keys, ctx)))
        result: Any = arrays.export(keys, values, ctx)
        return result if given.shape else result.item()

    def __setitem__(self, keys: ArrayLike, values: ArrayLike) -> None:
        self.insert_or_assign(keys, values)

    def __delitem__(self, key: ArrayLike) -> None:
        if not is_scalar(key):
            raise TypeError("`del` takes one key; use erase() for an array")
        if not self.erase(key):
            raise KeyError(key)

    def __iter__(self) -> Iterator[Any]:
        """The keys as they are now, in no order."""
        return iter(_to_list(self.arrays()[0]))

    # Python would otherwise take the map for a sequence, and look up the keys len - 1 to 0.
    __reversed__ = None

    def __copy__(self) -> HashMap:
        return self.copy()

    def __deepcopy__(self, memo: object) -> HashMap:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        keys, values = self.arrays()
        return _stored.state(self._device, keys=keys, values=values)

    def __setstate__(self, state: dict[str, Any]) -> None:
        device = _stored.device_for(state)
        keys, values = state["keys"], state["values"]
        HashMap.__init__(self, keys.dtype, values.dtype, len(keys), device=device)
        self.insert(keys, values)

    def copy(self) -> HashMap:
        """A map of its own with the same entries, on the same device."""
        ctx = arrays.context_on(self._device)
        keys, values = self._map.arrays(ctx)
        made = HashMap(self._keys, self._values, keys.size, device=self.device)
        made._map.insert(keys, values, OnExisting.keep, ctx)
        return made

    def insert(
        self, keys: ArrayLike, values: ArrayLike, keep: Literal["first", "last"] | None = None
    ) -> int:
        """An existing key keeps its value. Returns the number of keys added.

        If a new key is repeated, `keep` takes its "first" or "last" value. Without it, any may win.
        """
        if keep not in (None, "first", "last"):
            raise ValueError(f'keep must be "first", "last" or None, not {keep!r}')
        if keep is None:
            return arrays.in_memory_order(partial(self._insert, rule=OnExisting.keep), keys, values)
        return self._insert(keys, values, OnExisting.keep_first, backwards=keep == "last")

    def insert_or_assign(self, keys: ArrayLike, values: ArrayLike) -> int:
        """The last value of a key wins. Returns the number of keys added."""
        return self._insert(keys, values, OnExisting.replace)

    def insert_or_apply(
        self, keys: ArrayLike, values: ArrayLike, op: Literal["sum", "min", "max"]
    ) -> int:
        """Combines each key's values, in any order. Returns the number of keys added.

        `op` is "sum", "min" or "max". The last two give NaN if any value is NaN, and take -0.0 to
        be below 0.0.
        """
        if op not in ("sum", "min", "max"):
            raise ValueError(f'op must be "sum", "min" or "max", not {op!r}')
        return arrays.in_memory_order(partial(self._insert, rule=OnExisting[op]), keys, values)

    @interruptible
    def lookup(self, keys: ArrayT | HostData, missing: ArrayLike) -> ArrayT:
        """Each key's value, or `missing`."""
        values: ArrayT = arrays.in_memory_order(partial(self._lookup, missing=missing), keys)
        return values

    @interruptible
    def contains(self, keys: ArrayT | HostData) -> ArrayT:
        """Whether each key is in the map."""
        found: ArrayT = arrays.in_memory_order(self._contains, keys)
        return found

    @interruptible
    def erase(self, keys: ArrayLike) -> int:
        """Returns the number of keys removed."""
        return arrays.in_memory_order(lambda each: self._map.erase(*self._import_keys(each)), keys)

    def arrays(self, like: ArrayT | HostData | None = None) -> tuple[ArrayT, ArrayT]:
        """All keys and values, in no order, as NumPy arrays or as arrays such as `like`."""
        ctx = arrays.context_on(self._device, like)
        keys, values = self._map.arrays(ctx)
        return arrays.export_keys(like, keys, self._keys, ctx), arrays.export(like, values, ctx)

    def to_dict(self) -> dict[Any, Any]:
        """The entries as Python numbers. Dates and durations stay NumPy's."""
        return dict(zip(*map(_to_list, self.arrays()), strict=True))

    def view_type(self, *, writable: bool = False) -> str:
        """The C++ type of `view`, from <cubby/hash/view.cuh>. Dates and durations are ticks."""
        name = "hash_map_view" if writable else "const_hash_map_view"
        space = ", cubby::host_space" if self._device == arrays.HOST else ""
        return (
            f"cubby::{name}<{_CPP[arrays.storage_dtype(self._keys)]}, {_CPP[self._values]}{space}>"
        )

    def view(self, *, writable: bool = False) -> NDArray[np.void]:
        """An argument for a `cupy.RawKernel`, whose parameter has the type `view_type`.

        It keeps the map alive, and follows it when it grows. Calls that take no arrays run on the
        default stream.

        A `writable` view can also insert, but a kernel cannot grow the map, so `reserve` first. If
        keys found no room, the map's next call raises OverflowError with their number, once. To
        keep what fitted instead, call `take_rejected` first.
        """
        words = arrays.to_numpy(self._map.view(bool(writable)), arrays.HOST_CONTEXT)
        return words.view([("words", np.uint64, words.shape)])

    def take_rejected(self) -> int:
        """The number of keys that kernels found no room for, since this was last called."""
        return self._map.take_rejected(arrays.context_on(self._device))

    def reserve(self, entries: int) -> None:
        """Makes room for this many entries in all."""
        self._map.reserve(check_count(entries, "entries"))

    def clear(self) -> None:
        """Removes every entry."""
        self._map.clear()

    def _import_keys(
        self, keys: ArrayLike, values: ArrayLike | None = None
    ) -> tuple[Array, Context]:
        ctx = arrays.context_on(self._device, keys, values)
        return arrays.import_keys(keys, self._keys, ctx, "keys"), ctx

    def _lookup(self, keys: ArrayT | HostData, missing: ArrayLike) -> ArrayT:
        given, ctx = self._import_keys(keys)
        values = arrays.empty_result(keys, given.shape, self._values, ctx)
        self._map.lookup(given, values, None, bits_of(missing, self._values, "missing"), ctx)
        return arrays.export(keys, values, ctx)

    def _contains(self, keys: ArrayT | HostData) -> ArrayT:
        given, ctx = self._import_keys(keys)
        found = arrays.empty_result(keys, given.shape, "bool", ctx)
        self._map.lookup(given, None, found, 0, ctx)
        return arrays.export(keys, found, ctx)

    @interruptible
    def _insert(
        self, keys: ArrayLike, values: ArrayLike, rule: OnExisting, backwards: bool = False
    ) -> int:
        check_aligned({"keys": keys, "values": values})
        given, ctx = self._import_keys(keys, values)
        new = arrays.import_to_device(values, ctx, "values", self._values)
        if not new.shape:
            if ctx.device == arrays.HOST:
                return self._map.insert(given, new, rule, ctx)
            # On a GPU this is cheap, and spares the module a second set of kernels.
            new = arrays.full(given.shape, new, ctx)
        if new.shape != given.shape:
            raise ValueError(
                f"keys has shape {tuple(given.shape)}, but values has {tuple(new.shape)}"
            )
        if backwards and given.size:
            given, new = (
                arrays.contiguous(each.view(each.dtype, [each.size], [-1], each.size - 1), ctx)
                for each in (given, new)
            )
        return self._map.insert(given, new, rule, ctx)


def _to_list(array: Any) -> list[Any]:
    return list(array if array.dtype.kind in "Mm" else array.tolist())
