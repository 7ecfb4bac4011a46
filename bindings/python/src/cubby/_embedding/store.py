"""`EmbeddingStore`."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import KEY_TYPES, check_count, dtype_name
from .._arrays.protocols import ArrayLike, ArrayT, Device, DLPackArray, DTypeLike, HostData, OutT
from .._arrays.unpacking import check_aligned
from .._core import Array, Context, Write
from .._interrupts import interruptible


class Tier(enum.IntEnum):
    """Where a key's row came from. `CACHE` is the device's memory."""

    MISSING = 0
    CACHE = 1
    HOST = 2


class Lookup(NamedTuple):
    """The result of `EmbeddingStore.lookup_with_tiers`.

    `tiers` has a `Tier` for each key, as uint8, and `shares` has each tier's share of all the keys.
    """

    rows: Any
    tiers: Any
    shares: dict[Tier, float]


class EmbeddingStore:
    """Rows on the device while they fit `device_bytes`. Beyond that, rarer ones live on the host.

    Keys have any shape, and rows have one more axis, of `width`. Threads may share a store.
    `key_dtype` is an integer type of 32 or 64 bits. `dtype` is float32, float16 or, with PyTorch,
    bfloat16. An unknown key has `default_row`, or zeros.

    `cache_rows` fixes the number of rows on the device, and leaves the rest of the budget to the
    index. `threads` is the number of CPU threads that gather rows from the host, and 0 means one
    for each core, up to 16.
    """

    def __init__(
        self,
        width: int,
        device_bytes: int,
        *,
        key_dtype: DTypeLike = "int64",
        dtype: DTypeLike = "float32",
        expected_rows: int = 0,
        cache_rows: int | None = None,
        threads: int = 0,
        default_row: ArrayLike | None = None,
        device: Device = None,
    ) -> None:
        if not 1 <= check_count(width, "width") <= 65536:
            raise ValueError(f"width must be from 1 to 65536, not {width}")
        self._width = width
        self._keys = dtype_name(key_dtype, "key_dtype", KEY_TYPES)
        self._dtype = dtype_name(dtype, "dtype", ("float32", "float16", "bfloat16"))
        self._device = arrays.device_index(device)
        ctx = arrays.context_of(default_row)
        given = np.zeros(width) if default_row is None else default_row
        row = arrays.to_device(self._rows(given, [], ctx, "default_row"), ctx, arrays.HOST)
        self._store = _core.EmbeddingStore.make(
            self._keys,
            row,
            check_count(device_bytes, "device_bytes"),
            check_count(expected_rows, "expected_rows"),
            None if cache_rows is None else check_count(cache_rows, "cache_rows"),
            check_count(threads, "threads"),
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
        """The rows that the device has room for, and the bytes of each tier, index and staging."""
        return self._store.memory()

    def set_promotion(self, on: bool) -> None:
        """Whether lookups bring frequent keys from the host to the device, as they do at first."""
        self._store.set_promotion(bool(on))

    def insert(self, keys: ArrayLike, rows: ArrayLike) -> int:
        """The last row of a key wins. Returns the number of keys added."""
        return self._write(Write.insert, keys, rows)

    def update(self, keys: ArrayLike, rows: ArrayLike) -> int:
        """Like `insert`, but skips unknown keys. Returns how many of `keys` were known."""
        return self._write(Write.update, keys, rows)

    def accumulate(self, keys: ArrayLike, rows: ArrayLike) -> int:
        """Adds each row to its key's, and skips unknown keys. Returns how many were known."""
        return self._write(Write.accumulate, keys, rows)

    @interruptible
    def erase(self, keys: ArrayLike) -> int:
        """Returns the number of keys removed."""
        return self._store.erase(*self._import_keys(keys))

    @interruptible
    def prefetch(self, keys: ArrayLike) -> None:
        """Brings those of the keys that are on the host to the device."""
        self._store.prefetch(*self._import_keys(keys))

    def clear(self) -> None:
        """Removes every row."""
        self._store.clear()

    @interruptible
    def lookup(self, keys: ArrayT | HostData, out: OutT | None = None) -> OutT:
        """Each key's row, or the default row, in `out` or in a new array on the keys' device."""
        given, ctx = self._import_keys(keys, out)
        no_tiers = arrays.empty([0], "uint8", arrays.HOST_CONTEXT)
        with arrays.output(keys, out, [*given.shape, self._width], self._dtype, ctx) as rows:
            self._store.lookup(given, rows, no_tiers, ctx)
        return arrays.export_or_out(keys, rows, out, ctx)

    @interruptible
    def lookup_with_tiers(self, keys: ArrayLike, out: DLPackArray | None = None) -> Lookup:
        """`lookup`, which also tells where the rows came from."""
        given, ctx = self._import_keys(keys, out)
        tiers = arrays.empty_result(keys, given.shape, "uint8", ctx)
        with arrays.output(keys, out, [*given.shape, self._width], self._dtype, ctx) as rows:
            hits = self._store.lookup(given, rows, tiers, ctx)
        return Lookup(
            arrays.export_or_out(keys, rows, out, ctx),
            arrays.export(keys, tiers, ctx),
            {tier: hits[tier.name.lower()] / max(given.size, 1) for tier in Tier},
        )

    @interruptible
    def lookup_pooled(
        self,
        keys: ArrayT | HostData,
        offsets: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        mean: bool = False,
        out: OutT | None = None,
    ) -> OutT:
        """The sum of each bag's rows, each times its float32 weight.

        `mean` divides by the bag's size, or by the sum of its weights.
        Bag i is `keys[offsets[i]:offsets[i + 1]]`. Without `offsets`, the last axis makes the bags.
        """
        check_aligned({"keys": keys, "weights": weights})
        given, ctx = self._import_keys(keys, offsets, weights, out)
        bounds = (
            None
            if offsets is None
            else arrays.contiguous(arrays.import_array(offsets, ctx, "offsets"), ctx)
        )
        if bounds is not None:
            dtype_name(bounds.dtype, "the type of offsets", KEY_TYPES)
            if len(given.shape) != 1 or len(bounds.shape) != 1:
                raise ValueError("with offsets, keys and offsets must each have one axis")
        elif not given.shape:
            raise ValueError("without offsets, keys must have an axis to make the bags")
        factors = None if weights is None else arrays.import_as(weights, "float32", ctx, "weights")
        if factors is not None and factors.shape != given.shape:
            raise ValueError(
                f"keys has shape {tuple(given.shape)}, but weights has {tuple(factors.shape)}"
            )
        bags = given.shape[:-1] if bounds is None else [max(bounds.size - 1, 0)]
        mode = _core.Pooling.mean if mean else _core.Pooling.sum
        grouping = _core.Bags(bounds, given.shape[-1], factors, mode, None)
        with arrays.output(keys, out, [*bags, self._width], self._dtype, ctx) as rows:
            self._store.lookup_pooled(given, grouping, rows, ctx)
        return arrays.export_or_out(keys, rows, out, ctx)

    def arrays(self, like: ArrayT | HostData | None = None) -> tuple[ArrayT, ArrayT]:
        """All keys and rows, in no order, as NumPy arrays or as arrays such as `like`."""
        ctx = arrays.context_of(like)
        keys, rows = self._store.arrays()
        return arrays.export(like, keys, ctx), arrays.export(like, rows, ctx)

    def _import_keys(self, keys: object, *others: object) -> tuple[Array, Context]:
        ctx = arrays.context_on(self._device, keys, *others)
        return arrays.import_as(keys, self._keys, ctx, "keys"), ctx

    def _rows(self, given: object, shape: Sequence[int], ctx: Context, what: str) -> Array:
        rows = arrays.import_as(given, self._dtype, ctx, what)
        if rows.shape != [*shape, self._width]:
            raise ValueError(
                f"{what} has shape {tuple(rows.shape)}, but must have {(*shape, self._width)}"
            )
        return rows

    @interruptible
    def _write(self, kind: Write, keys: ArrayLike, rows: ArrayLike) -> int:
        check_aligned({"keys": keys, "rows": rows})
        given, ctx = self._import_keys(keys, rows)
        new = self._rows(rows, given.shape, ctx, "rows")
        return self._store.write(kind, given, new, ctx)
