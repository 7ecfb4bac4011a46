"""`remap`, its prepared table, and `renumber`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import (
    INTEGER_TYPES,
    KEY_TYPES,
    MAP_TYPES,
    REAL_TYPES,
    as_numbers,
    bits_of,
    can_widen,
    cast_exactly,
    dtype_name,
    python_scalar,
    try_cast,
)
from .._arrays.protocols import ArrayLike, ArrayT, Device, DTypeLike, HostData, OutT
from .._core import Array, Context
from .._interrupts import interruptible
from .hash_map import HashMap
from .tables import Table, read_table

Entries: TypeAlias = Mapping[Any, Any] | tuple[ArrayLike, ArrayLike] | HashMap

_VALUES = (*REAL_TYPES, "complex64")

# Copying pageable labels to the GPU and back takes as long as remapping them on this many cores.
_BREAK_EVEN_CORES = 16


def _import_labels(labels: ArrayLike, out: object, device: Device) -> tuple[Array, Context]:
    found = arrays.context_of(labels, out)
    given = arrays.import_array(labels, found, "labels")
    if given.dtype not in INTEGER_TYPES:
        raise TypeError(f"labels must be integers, not {given.dtype}")
    ctx = arrays.choose_context(device, given.size, _BREAK_EVEN_CORES, found)
    return arrays.contiguous(given, ctx, any_order=True), ctx


def _renumbered(labels: Array, keep_zero: bool, ctx: Context) -> tuple[Array, Array]:
    """A new array of numbers, on the labels' device, and the distinct labels."""
    device_ctx = arrays.context_for(labels.device, ctx)
    numbers = arrays.empty(labels.shape, labels.dtype, device_ctx, labels.strides)
    return numbers, _core.renumber(labels, numbers, keep_zero, ctx)


def _out_dtype(out: object, allowed: tuple[str, ...], ctx: Context) -> str:
    return dtype_name(arrays.import_output(out, ctx, "out").dtype, "the type of out", allowed)


def _distinct(labels: Array, ctx: Context) -> NDArray[Any]:
    """The labels that occur, in ascending order."""
    unsigned = "u" + labels.dtype.removeprefix("u")
    try:
        _, distinct = _renumbered(arrays.reinterpret(labels, unsigned), False, ctx)
        found = arrays.to_numpy(distinct, ctx)
    except OverflowError:  # Numbers start at 1, so every possible label occurs.
        found = np.arange(np.iinfo(unsigned).max + 1).astype(unsigned)
    return np.sort(found.view(labels.dtype))


@interruptible
def _prepare(table: Table, label_dtype: str, dtype: str, ctx: Context) -> _core.RemapTable:
    keys = arrays.import_as(table.keys, label_dtype, ctx, "the table")
    values = arrays.import_as(table.values, dtype, ctx, "the table")
    return _core.RemapTable.build(keys, values, ctx)


def _default_dtype(label_dtype: str, table: Table, fill: complex | None) -> str:
    if table.dtype is not None:
        return dtype_name(table.dtype, "the type of the table's values", _VALUES)
    written = [table.values] if table.values.size else []
    written += [] if fill is None else [as_numbers(fill, "missing")]
    kinds = {each.dtype.kind for each in written}
    if "c" in kinds:
        return "complex64"
    if "f" not in kinds:
        for dtype in label_dtype, "int64", "uint64":
            if all(np.all(try_cast(each, dtype)[1]) for each in written):
                return dtype
    return "float64"


def _with_kept_labels(table: Table, labels: Array, dtype: str, ctx: Context) -> Table:
    kept = np.setdiff1d(_distinct(labels, ctx), table.keys, assume_unique=True)
    cast_exactly(kept, dtype, "the set of kept labels")
    cast_exactly(table.values, dtype, "the table")
    wide = np.clongdouble if table.values.dtype.kind == "c" else np.longdouble
    values = np.concatenate([table.values.astype(wide), kept.astype(wide)])
    return Table(np.concatenate([table.keys, kept]), values, None)


class RemapTable:
    """A table for `remap` that is checked and built once, for many calls.

    It serves labels of `label_dtype`, and gives values of `dtype`, which by default is what `remap`
    would choose. For other types, or to keep labels in another type, a call builds it again.
    """

    def __init__(
        self,
        table: Entries,
        label_dtype: DTypeLike,
        dtype: DTypeLike | None = None,
        *,
        device: Device = None,
    ) -> None:
        self._labels = dtype_name(label_dtype, "label_dtype", INTEGER_TYPES)
        self._entries = _entries_of(table, self._labels)
        if dtype is None:
            dtype = _default_dtype(self._labels, self._entries, None)
        self._dtype = self._entries.dtype = dtype_name(dtype, "dtype", _VALUES)
        self._device = arrays.device_index(device)
        self._table = _prepare(
            self._entries, self._labels, self._dtype, arrays.context_on(self._device)
        )

    @property
    def device(self) -> str:
        return arrays.device_name(self._device)

    def __len__(self) -> int:
        return len(self._entries.keys)


def _entries_of(table: Entries | RemapTable, label_dtype: str) -> Table:
    if isinstance(table, RemapTable):
        found = read_table((table._entries.keys, table._entries.values), label_dtype)
        return Table(found.keys, found.values, table._dtype)
    return read_table(table.arrays() if isinstance(table, HashMap) else table, label_dtype)


def _as_map(table: object, label_dtype: str, ctx: Context) -> HashMap | None:
    """Builds a map from a pair of arrays on the call's GPU, if their types and keys allow."""
    if not isinstance(table, tuple) or [*map(arrays.device_of, table)] != [ctx.device] * 2:
        return None
    keys, values = (arrays.import_array(each, ctx, "the table") for each in table)
    types = (
        each for each in KEY_TYPES if can_widen(keys.dtype, each) and can_widen(label_dtype, each)
    )
    key_dtype = next(types, None)
    if key_dtype is None or keys.dtype == "bool" or values.dtype not in MAP_TYPES:
        return None
    if len(keys.shape) != 1 or keys.shape != values.shape:
        return None
    made = HashMap(key_dtype, values.dtype, keys.size, device=arrays.device_name(ctx.device))
    # Repeated keys are left to the host, which can say whether their values clash.
    return made if made.insert(*table) == keys.size else None


def _serves(table: HashMap, labels: str, dtype: str | None, keep: bool, device: int) -> bool:
    """Whether a map can serve a call as it is."""
    keys, values = table._keys, table._values
    # A map with signed or float values reads its keys as signed, so would keep 2**31 as negative.
    can_keep = can_widen(labels, values) and (labels != keys or keys[0] != "u" or values[0] == "u")
    has_types = keys in KEY_TYPES and can_widen(labels, keys) and dtype in (None, values)
    return table._device == device and has_types and (can_keep or not keep)


@interruptible
def remap(
    labels: ArrayT | HostData,
    table: Entries | RemapTable,
    missing: Literal["error", "keep"] | ArrayLike = "error",
    out: OutT | None = None,
    *,
    device: Device = None,
) -> OutT:
    """Replaces each label by its value in `table`, and returns `out` or a new array.

    Labels are of any integer type. Values are of any integer or float type, complex64 or bool.

    `table` is a dict, with integers or decimal strings as keys, or a tuple of keys and values, and
    is built anew in each call. A tuple on the GPU stays there if its values have 32 or 64 bits and
    no key repeats. For many calls, give a `RemapTable`, or a `HashMap` if it changes. Those serve
    as they are if their types suit the labels, and the call runs on their device.

    `missing` says what becomes of a label that the table lacks: "error" for a KeyError, "keep", or
    a number. An error leaves `out` unchanged, and `out` may be `labels`.

    A new array has the type of an array of values. For a dict it has the first of the labels' type,
    int64, uint64 and float64 that holds the values and `missing`; any float gives float64.
    """
    if missing is None or (isinstance(missing, str) and missing not in ("error", "keep")):
        raise ValueError(f'missing must be "error", "keep" or a number, not {missing!r}')
    fill = None if isinstance(missing, str) else python_scalar(missing, "missing")
    keep = isinstance(missing, str) and missing == "keep"
    if device is None and isinstance(table, HashMap | RemapTable):
        device = table.device
    given, ctx = _import_labels(labels, out, device)
    dtype = None if out is None else _out_dtype(out, _VALUES, ctx)

    if ctx.device != arrays.HOST and (on_device := _as_map(table, given.dtype, ctx)) is not None:
        table = on_device

    source = given
    prepared: _core.RemapTable
    if isinstance(table, HashMap) and _serves(table, given.dtype, dtype, keep, ctx.device):
        prepared, dtype = table._map, table._values
        if given.dtype != table._keys:
            source = arrays.astype(arrays.to_device(given, ctx), table._keys, ctx)
    elif (
        isinstance(table, RemapTable)
        and (table._device, table._labels) == (ctx.device, given.dtype)
        and dtype in (None, table._dtype)
        and (not keep or table._dtype == given.dtype)
    ):
        prepared, dtype = table._table, table._dtype
    else:
        entries = _entries_of(table, given.dtype)
        dtype = dtype or _default_dtype(given.dtype, entries, fill)
        if keep and dtype != given.dtype:
            entries, keep = _with_kept_labels(entries, given, dtype, ctx), False
        prepared = _prepare(entries, given.dtype, dtype, ctx)

    bits = None if fill is None else bits_of(fill, dtype, "missing")
    with arrays.output(labels, out, given.shape, dtype, ctx, given.strides) as target:
        if (position := prepared.remap(source, target, bits, keep, ctx)) is not None:
            label = arrays.to_numpy(arrays.flat_slice(given, position, 1), ctx)[0]
            raise KeyError(f"label {label} is not in the table")
    return arrays.export_or_out(labels, target, out, ctx)


@interruptible
def renumber(
    labels: ArrayT | HostData,
    out: OutT | None = None,
    *,
    keep_zero: bool = True,
    device: Device = None,
) -> tuple[OutT, ArrayT]:
    """Replaces the n distinct labels by 1 to n, in ascending order. `out` may be `labels`.

    Returns the new array and the old labels: `old[i]` became `i + 1`. With `keep_zero`, 0 stays 0
    and is not among them. If the type cannot hold n, raises OverflowError and changes nothing.
    """
    given, ctx = _import_labels(labels, out, device)
    dtype = given.dtype if out is None else _out_dtype(out, INTEGER_TYPES, ctx)
    with arrays.output(labels, out, given.shape, dtype, ctx, given.strides) as target:
        if dtype == given.dtype:
            old = _core.renumber(given, target, bool(keep_zero), ctx)
        else:
            # Numbers of a wider type may not fit that of the labels.
            is_wider = np.iinfo(dtype).max > np.iinfo(given.dtype).max
            wide = given.dtype if not is_wider else "uint64" if given.dtype[0] == "u" else "int64"
            numbers, old = _renumbered(arrays.astype(given, wide, ctx), bool(keep_zero), ctx)
            if old.size > np.iinfo(dtype).max:
                raise OverflowError(f"{old.size} distinct labels do not fit {dtype}")
            numbers = arrays.to_device(numbers, ctx, target.device)
            _core.convert(numbers, target, False, arrays.context_for(target.device, ctx))
            old = arrays.astype(old, given.dtype, ctx)
    return arrays.export_or_out(labels, target, out, ctx), arrays.export(labels, old, ctx)
