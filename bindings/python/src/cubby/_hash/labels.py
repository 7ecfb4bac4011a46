"""`remap`, its prepared table, and `renumber`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .. import _core
from .._arrays.autograd import detached
from .._arrays.dtypes import (
    INTEGER_TYPES,
    KEY_TYPES,
    REAL_TYPES,
    as_numbers,
    bits_of,
    dtype_name,
    exactly,
    plain_number,
    try_cast,
    widens,
)
from .._core import Array, Place
from .._interrupts import interruptible
from .hash_map import _NUMBERS, HashMap
from .tables import Table, read_table

_VALUES = (*REAL_TYPES, "complex64")

# Pageable labels cross the link at about the rate at which this many cores remap them.
_GPU_BEATS_CORES = 16


def _begin(labels: Any, out: Any, device: object) -> tuple[Array, Place]:
    found = arrays.place_of(labels, out)
    given = arrays.view(labels, found, "labels")
    if given.dtype not in INTEGER_TYPES:
        raise TypeError(f"labels must be integers, not {given.dtype}")
    at = arrays.choose_place(device, given.size, _GPU_BEATS_CORES, found)
    return arrays.packed(given, at, any_order=True), at


@contextmanager
def _output(labels: Array, out: Any, dtype: str, at: Place, model: Any = None) -> Iterator[Array]:
    """An array that is laid out like the labels."""
    if out is None:
        beside = at if labels.device != arrays.HOST else arrays.ON_HOST
        yield arrays.result(model, labels.shape, dtype, beside, labels.strides)
    else:
        with arrays.writing(out, labels.shape, at, labels.strides) as target:
            yield target


def _out_dtype(out: Any, allowed: tuple[str, ...], at: Place) -> str:
    return dtype_name(arrays.output_view(out, at, "out").dtype, "the type of out", allowed)


def _distinct(labels: Array, at: Place) -> NDArray[Any]:
    """The labels that occur, in ascending order."""
    unsigned = "u" + labels.dtype.removeprefix("u")
    bits = labels.view(unsigned, labels.shape, labels.strides, 0)
    with _output(bits, None, unsigned, at) as numbers:
        try:
            found = arrays.to_numpy(_core.renumber(bits, numbers, False, at), at)
        except OverflowError:  # Numbers start at 1, so only every label at once is too many.
            found = np.arange(np.iinfo(unsigned).max + 1).astype(unsigned)
    return np.sort(found.view(labels.dtype))


@interruptible
def _prepare(table: Table, label_dtype: str, dtype: str, at: Place) -> _core.RemapTable:
    keys = arrays.typed(table.keys, label_dtype, at, "the table")
    return _core.RemapTable.make(keys, arrays.typed(table.values, dtype, at, "the table"), at)


def _raise_for_gap(labels: Array, gap: int | None, at: Place) -> None:
    if gap is not None:
        label = arrays.to_numpy(labels.view(labels.dtype, [1], [1], gap), at)[0]
        raise KeyError(f"label {label} is not in the table")


def _look_up(labels: Array, table: HashMap, fill: Any, keep: bool, at: Place) -> Array:
    keys = arrays.converted(arrays.moved(labels, at.device, at), table.key_dtype.name, at)
    values, found = table._find(keys, None, 0 if fill is None else fill, at)
    if keep:
        _core.fill_gaps(arrays.moved(labels, at.device, at), found, values, at)
    elif fill is None:
        _raise_for_gap(labels, _core.first_gap(found, at), at)
    return values


def _natural_dtype(label_dtype: str, table: Table, fill: Any) -> str:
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


def _with_kept_labels(table: Table, labels: Array, dtype: str, at: Place) -> Table:
    kept = np.setdiff1d(_distinct(labels, at), table.keys, assume_unique=True)
    exactly(kept, dtype, "the set of kept labels")
    exactly(table.values, dtype, "the table")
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
        table: Mapping[Any, Any] | tuple[Any, Any] | HashMap,
        label_dtype: object,
        dtype: object = None,
        *,
        device: object = None,
    ) -> None:
        self._labels = dtype_name(label_dtype, "label_dtype", INTEGER_TYPES)
        self._entries = read_table(
            table.arrays() if isinstance(table, HashMap) else table, self._labels
        )
        if dtype is None:
            dtype = _natural_dtype(self._labels, self._entries, None)
        self._dtype = self._entries.dtype = dtype_name(dtype, "dtype", _VALUES)
        self._device = arrays.device_number(device)
        self._table = _prepare(
            self._entries, self._labels, self._dtype, arrays.place_on(self._device)
        )

    @property
    def device(self) -> str:
        return arrays.device_name(self._device)

    def __len__(self) -> int:
        return len(self._entries.keys)


def _entries_of(table: Any, label_dtype: str) -> Table:
    if isinstance(table, RemapTable):
        found = read_table((table._entries.keys, table._entries.values), label_dtype)
        return Table(found.keys, found.values, table._dtype)
    return read_table(table.arrays() if isinstance(table, HashMap) else table, label_dtype)


def _as_map(table: Any, label_dtype: str, at: Place) -> HashMap | None:
    """A pair of arrays on the call's GPU as a map there, if a map can stand for it."""
    if not isinstance(table, tuple) or [*map(arrays.device_of, table)] != [at.device] * 2:
        return None
    keys, values = (arrays.view(each, at, "the table") for each in table)
    types = (each for each in KEY_TYPES if widens(keys.dtype, each) and widens(label_dtype, each))
    key_dtype = next(types, None)
    if key_dtype is None or keys.dtype == "bool" or values.dtype not in _NUMBERS:
        return None
    if len(keys.shape) != 1 or keys.shape != values.shape:
        return None
    made = HashMap(key_dtype, values.dtype, keys.size, device=arrays.device_name(at.device))
    # Repeated keys are left to the host, which can say whether their values clash.
    return made if made.insert(*table) == keys.size else None


def remap(
    labels: Any,
    table: Mapping[Any, Any] | tuple[Any, Any] | HashMap | RemapTable,
    missing: Literal["error", "keep"] | float = "error",
    out: Any = None,
    *,
    device: object = None,
) -> Any:
    """Replaces each label by its value in `table`, and returns `out` or a new array.

    `table` is a dict, with integers or decimal strings as keys, or a tuple of keys and values. For
    many calls, give a `RemapTable`, or a `HashMap` if it changes; the call runs on their device. A
    label that it lacks is a KeyError, is kept, or becomes the number `missing`. An error leaves
    `out` unchanged, and `out` may be `labels`.

    A new array has the type of an array of values. For a dict it has the first of the labels' type,
    int64, uint64 and float64 that holds the values and `missing`; any float gives float64.
    """
    if missing is None or (isinstance(missing, str) and missing not in ("error", "keep")):
        raise ValueError(f'missing must be "error", "keep" or a number, not {missing!r}')
    fill = (
        None if isinstance(missing, str) else plain_number(detached(missing, "missing"), "missing")
    )
    keep = isinstance(missing, str) and missing == "keep"
    if device is None and isinstance(table, HashMap | RemapTable):
        device = table.device
    given, at = _begin(labels, out, device)
    dtype = None if out is None else _out_dtype(out, _VALUES, at)

    if at.device != arrays.HOST and (on_device := _as_map(table, given.dtype, at)) is not None:
        table = on_device

    if (
        isinstance(table, HashMap)
        and table._device == at.device
        and table.key_dtype.kind in "iu"
        and widens(given.dtype, table.key_dtype.name)
        and dtype in (None, table.value_dtype.name)
        and (not keep or widens(given.dtype, table.value_dtype.name))
    ):
        values = _look_up(given, table, fill, keep, at)
        if out is None:
            return arrays.like(labels, values, at)
        with _output(given, out, values.dtype, at) as target:
            _core.copy(values, target, at)
        return out

    if (
        isinstance(table, RemapTable)
        and (table._device, table._labels) == (at.device, given.dtype)
        and dtype in (None, table._dtype)
        and (not keep or table._dtype == given.dtype)
    ):
        prepared, dtype = table._table, table._dtype
    else:
        entries = _entries_of(table, given.dtype)
        dtype = dtype or _natural_dtype(given.dtype, entries, fill)
        if keep and dtype != given.dtype:
            entries, keep = _with_kept_labels(entries, given, dtype, at), False
        prepared = _prepare(entries, given.dtype, dtype, at)
    bits = None if fill is None else bits_of(fill, dtype, "missing")
    if out is not None:
        # In one piece: labels that are half replaced could not be put right.
        with _output(given, out, dtype, at) as target:
            _raise_for_gap(given, prepared.apply(given, target, bits, keep, at), at)
        return out
    target = arrays.result(labels, given.shape, dtype, arrays.beside(given, at), given.strides)
    for some, part in arrays.pieces(at, given, target):
        _raise_for_gap(some, prepared.apply(some, part, bits, keep, at), at)
    return arrays.like(labels, target, at)


@interruptible
def renumber(
    labels: Any, out: Any = None, *, keep_zero: bool = True, device: object = None
) -> tuple[Any, Any]:
    """Replaces the n distinct labels by 1 to n, in ascending order. `out` may be `labels`.

    Returns the new array and the old labels: `old[i]` became `i + 1`. With `keep_zero`, 0 stays 0
    and is not among them. If the type cannot hold n, raises OverflowError and changes nothing.
    """
    given, at = _begin(labels, out, device)
    dtype = given.dtype if out is None else _out_dtype(out, INTEGER_TYPES, at)
    with _output(given, out, dtype, at, labels) as target:
        if dtype == given.dtype:
            old = _core.renumber(given, target, bool(keep_zero), at)
        else:
            # Numbers of a wider type may not fit that of the labels.
            is_wider = np.iinfo(dtype).max > np.iinfo(given.dtype).max
            wide = given.dtype if not is_wider else "uint64" if given.dtype[0] == "u" else "int64"
            source = arrays.converted(given, wide, at)
            with _output(source, None, wide, at) as numbers:
                old = _core.renumber(source, numbers, bool(keep_zero), at)
            if old.size > np.iinfo(dtype).max:
                raise OverflowError(f"{old.size} distinct labels do not fit {dtype}")
            numbers = arrays.moved(numbers, target.device, at)
            _core.convert(numbers, target, False, arrays.beside(target, at))
            old = arrays.converted(old, given.dtype, at)
    return arrays.like(labels, target, at) if out is None else out, arrays.like(labels, old, at)
