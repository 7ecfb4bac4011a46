"""`HashMap`."""

from typing import Any, Literal

from . import _arrays as arrays
from . import _core
from ._core import Array, OnExisting, Place
from ._numbers import KEY_TYPES, bits_of, count, dtype_name


class HashMap:
    """A hash map with bulk calls, in which no key or value is reserved. It grows as needed.

    Keys have any shape, and results have theirs. Host arrays are copied to the map's device, and
    their results come back.
    """

    def __init__(
        self,
        key_dtype: object = "int64",
        value_dtype: object = "int64",
        expected_entries: int = 0,
        *,
        device: object = None,
    ) -> None:
        self._keys = dtype_name(key_dtype, "key_dtype", KEY_TYPES)
        self._values = dtype_name(value_dtype, "value_dtype", (*KEY_TYPES, "float32", "float64"))
        self._device = arrays.device_number(device)
        entries = count(expected_entries, "expected_entries")
        self._map = _core.HashMap.make(self._keys, self._values, entries, self._device)

    @property
    def device(self) -> str:
        return arrays.device_name(self._device)

    def __len__(self) -> int:
        return self._map.size()

    def insert(self, keys: Any, values: Any) -> int:
        """An existing key keeps its value. Returns the number of keys added."""
        return self._insert(keys, values, OnExisting.keep)

    def insert_or_assign(self, keys: Any, values: Any) -> int:
        """The last value of a key wins. Returns the number of keys added."""
        return self._insert(keys, values, OnExisting.replace)

    def insert_or_apply(self, keys: Any, values: Any, op: Literal["sum", "min", "max"]) -> int:
        """Combines each key's values, in any order. Returns the number of keys added.

        "min" and "max" give NaN if any value is NaN, and take -0.0 to be below 0.0.
        """
        if op not in ("sum", "min", "max"):
            raise ValueError(f'op must be "sum", "min" or "max", not {op!r}')
        return self._insert(keys, values, OnExisting[op])

    def lookup(self, keys: Any, missing: float) -> Any:
        """Each key's value, or `missing`."""
        given, at = self._begin(keys)
        values = arrays.result(keys, given.shape, self._values, at)
        found = arrays.empty(given.shape, "bool", at)
        self._map.lookup(given, values, found, bits_of(missing, self._values, "missing"), at)
        return arrays.like(keys, values, at)

    def contains(self, keys: Any) -> Any:
        given, at = self._begin(keys)
        found = arrays.result(keys, given.shape, "bool", at)
        self._map.lookup(given, arrays.empty([0], self._values, at), found, 0, at)
        return arrays.like(keys, found, at)

    def erase(self, keys: Any) -> int:
        """Returns the number of keys removed."""
        return self._map.erase(*self._begin(keys))

    def items(self, like: Any = None) -> tuple[Any, Any]:
        """All keys and values, in no order, as NumPy arrays or as arrays such as `like`."""
        at = arrays.place_on(self._device, like)
        keys, values = self._map.items(at)
        return arrays.like(like, keys, at), arrays.like(like, values, at)

    def reserve(self, entries: int) -> None:
        self._map.reserve(count(entries, "entries"))

    def clear(self) -> None:
        self._map.clear()

    def _begin(self, keys: Any, values: Any = None) -> tuple[Array, Place]:
        at = arrays.place_on(self._device, keys, values)
        return arrays.moved(arrays.typed(keys, self._keys, at, "keys"), self._device, at), at

    def _insert(self, keys: Any, values: Any, rule: OnExisting) -> int:
        given, at = self._begin(keys, values)
        new = arrays.typed(values, self._values, at, "values")
        if new.shape != given.shape:
            raise ValueError(
                f"keys has shape {tuple(given.shape)}, but values has {tuple(new.shape)}"
            )
        return self._map.insert(given, arrays.moved(new, self._device, at), rule, at)
