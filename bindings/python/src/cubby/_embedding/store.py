"""`EmbeddingStore`."""

import enum
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import KEY_TYPES, count, dtype_name
from .._arrays.unpacking import check_aligned
from .._core import Array, Place, Write
from .._interrupts import interruptible


class Tier(enum.IntEnum):
    """Where a key's row came from."""

    MISSING = 0
    CACHE = 1
    HOST = 2


class Lookup(NamedTuple):
    rows: Any
    tiers: Any
    """A `Tier` for each key, as uint8."""
    shares: dict[Tier, float]
    """Each tier's share of all the keys."""


def _write_pieces(keys: Array, *rows: Array) -> Iterable[Sequence[Array]]:
    """A write is the CPU's work even in a store on the GPU, so Ctrl-C must be able to end it."""
    return arrays.pieces(arrays.ON_HOST, keys, *rows)


class EmbeddingStore:
    """Rows in a growing host table, with the most frequent in a cache of `device_bytes`.

    Keys have any shape, and rows have one more axis, of `width`. Threads may share a store.
    """

    def __init__(
        self,
        width: int,
        device_bytes: int,
        *,
        key_dtype: object = "int64",
        dtype: object = "float32",
        expected_rows: int = 0,
        cache_rows: int | None = None,
        threads: int = 0,
        default_row: Any = None,
        device: object = None,
    ) -> None:
        if not 1 <= count(width, "width") <= 65536:
            raise ValueError(f"width must be from 1 to 65536, not {width}")
        self._width = width
        self._keys = dtype_name(key_dtype, "key_dtype", KEY_TYPES)
        self._dtype = dtype_name(dtype, "dtype", ("float32", "float16", "bfloat16"))
        self._device = arrays.device_number(device)
        at = arrays.place_of(default_row)
        given = np.zeros(width) if default_row is None else default_row
        row = arrays.moved(self._rows(given, [], at, "default_row"), arrays.HOST, at)
        self._store = _core.EmbeddingStore.make(
            self._keys,
            row,
            count(device_bytes, "device_bytes"),
            count(expected_rows, "expected_rows"),
            None if cache_rows is None else count(cache_rows, "cache_rows"),
            count(threads, "threads"),
            None,
            self._device,
        )

    @property
    def width(self) -> int:
        return self._width

    @property
    def device(self) -> str:
        return arrays.device_name(self._device)

    def __len__(self) -> int:
        return self._store.size()

    def memory(self) -> dict[str, int]:
        """The cache's rows, and the bytes of the cache, the index, the host table and staging."""
        return self._store.memory()

    def set_promotion(self, on: bool) -> None:
        """Whether lookups bring frequent keys into the cache, as they do at first."""
        self._store.set_promotion(bool(on))

    def insert(self, keys: Any, rows: Any) -> int:
        """The last row of a key wins. Returns the number of keys added."""
        return self._write(Write.insert, keys, rows)

    def update(self, keys: Any, rows: Any) -> int:
        """Like `insert`, but skips unknown keys. Returns how many of `keys` were known."""
        return self._write(Write.update, keys, rows)

    def accumulate(self, keys: Any, rows: Any) -> int:
        """Adds each row to its key's, and skips unknown keys. Returns how many were known."""
        return self._write(Write.accumulate, keys, rows)

    def erase(self, keys: Any) -> int:
        """Returns the number of keys removed."""
        given, at = self._begin(keys)
        return sum(self._store.erase(some, at) for (some,) in _write_pieces(given))

    def prefetch(self, keys: Any) -> None:
        """Brings the known keys into the cache."""
        given, at = self._begin(keys)
        for (some,) in _write_pieces(given):
            self._store.prefetch(some, at)

    def clear(self) -> None:
        self._store.clear()

    def lookup(self, keys: Any, out: Any = None) -> Any:
        """Each key's row, or the default row, in `out` or in a new array beside the keys."""
        given, at = self._begin(keys, out)
        no_tiers = arrays.empty([0], "uint8", arrays.ON_HOST)
        with self._output(keys, out, given.shape, at) as rows:
            self._look_up((given, rows, no_tiers), out is None, at)
        return arrays.like(keys, rows, at) if out is None else out

    def lookup_with_tiers(self, keys: Any, out: Any = None) -> Lookup:
        """`lookup`, which also tells where the rows came from."""
        given, at = self._begin(keys, out)
        tiers = arrays.result(keys, given.shape, "uint8", at)
        with self._output(keys, out, given.shape, at) as rows:
            hits = self._look_up((given, rows, tiers), out is None, at)
        return Lookup(
            arrays.like(keys, rows, at) if out is None else out,
            arrays.like(keys, tiers, at),
            {
                tier: sum(some[tier.name.lower()] for some in hits) / max(given.size, 1)
                for tier in Tier
            },
        )

    @interruptible
    def lookup_pooled(
        self,
        keys: Any,
        offsets: Any = None,
        *,
        weights: Any = None,
        mean: bool = False,
        out: Any = None,
    ) -> Any:
        """The sum of each bag's rows, each times its float32 weight.

        `mean` divides by the bag's size, or by the sum of its weights.
        Bag i is `keys[offsets[i]:offsets[i + 1]]`. Without `offsets`, the last axis makes the bags.
        """
        check_aligned({"keys": keys, "weights": weights})
        given, at = self._begin(keys, offsets, weights, out)
        bounds = None if offsets is None else arrays.packed(arrays.view(offsets, at, "offsets"), at)
        if bounds is not None:
            dtype_name(bounds.dtype, "the type of offsets", KEY_TYPES)
            if len(given.shape) != 1 or len(bounds.shape) != 1:
                raise ValueError("with offsets, keys and offsets must each have one axis")
        elif not given.shape:
            raise ValueError("without offsets, keys must have an axis to make the bags")
        factors = None if weights is None else arrays.typed(weights, "float32", at, "weights")
        if factors is not None and factors.shape != given.shape:
            raise ValueError(
                f"keys has shape {tuple(given.shape)}, but weights has {tuple(factors.shape)}"
            )
        bags = given.shape[:-1] if bounds is None else [max(bounds.size - 1, 0)]
        grouping = _core.Bags(bounds, given.shape[-1], factors, "mean" if mean else "sum", None)
        with self._output(keys, out, bags, at) as rows:
            self._store.lookup_pooled(given, grouping, rows, at)
        return arrays.like(keys, rows, at) if out is None else out

    def arrays(self, like: Any = None) -> tuple[Any, Any]:
        """All keys and rows, in no order, as NumPy arrays or as arrays such as `like`."""
        at = arrays.place_of(like)
        keys, rows = self._store.arrays()
        return arrays.like(like, keys, at), arrays.like(like, rows, at)

    def _begin(self, keys: Any, *others: Any) -> tuple[Array, Place]:
        at = arrays.place_on(self._device, keys, *others)
        return arrays.typed(keys, self._keys, at, "keys"), at

    def _look_up(self, whole: Sequence[Array], in_pieces: bool, at: Place) -> list[dict[str, int]]:
        """Takes the keys, the rows and the tiers, and returns each piece's hits."""
        pieces = arrays.pieces(at, *whole) if in_pieces else [whole]
        return [self._store.lookup(keys, rows, tiers, at) for keys, rows, tiers in pieces]

    def _rows(self, given: Any, shape: Sequence[int], at: Place, what: str) -> Array:
        rows = arrays.typed(given, self._dtype, at, what)
        if rows.shape != [*shape, self._width]:
            raise ValueError(
                f"{what} has shape {tuple(rows.shape)}, but must have {(*shape, self._width)}"
            )
        return rows

    def _write(self, kind: Write, keys: Any, rows: Any) -> int:
        check_aligned({"keys": keys, "rows": rows})
        given, at = self._begin(keys, rows)
        new = self._rows(rows, given.shape, at, "rows")
        return sum(self._store.write(kind, k, r, at) for k, r in _write_pieces(given, new))

    @contextmanager
    def _output(self, keys: Any, out: Any, shape: Sequence[int], at: Place) -> Iterator[Array]:
        if out is None:
            beside = at if arrays.device_of(keys) != arrays.HOST else arrays.ON_HOST
            yield arrays.result(keys, [*shape, self._width], self._dtype, beside)
            return
        with arrays.writing(out, [*shape, self._width], at) as target:
            if target.dtype != self._dtype:
                raise TypeError(f"out is {target.dtype}, but must be {self._dtype}")
            yield target
