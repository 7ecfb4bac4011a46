"""`remap` and `renumber`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _arrays as arrays
from . import _core
from ._core import Array, Place
from ._numbers import as_numbers, bits_of, dtype_name, exactly, plain_number, try_cast
from ._table import Table, read_table

_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_VALUES = (*_INTEGERS, "float16", "bfloat16", "float32", "float64", "complex64", "bool")

# Pageable labels cross the link at about the rate at which this many cores remap them.
_GPU_BEATS_CORES = 16


def _begin(labels: Any, out: Any, device: object) -> tuple[Array, Place]:
    given = arrays.view(labels, arrays.place_of(labels, out), "labels")
    if given.dtype not in _INTEGERS:
        raise TypeError(f"labels must be integers, not {given.dtype}")
    at = arrays.choose_place(device, given.size, _GPU_BEATS_CORES, labels, out)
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
    if not hasattr(out, "__dlpack__"):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    return dtype_name(arrays.view(out, at, "out").dtype, "the type of out", allowed)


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


def _apply(
    labels: Array, table: Table, out: Array, fill: int | None, keep: bool, at: Place
) -> None:
    keys = arrays.typed(table.keys, labels.dtype, at, "the table")
    values = arrays.typed(table.values, out.dtype, at, "the table")
    missing = _core.remap(labels, keys, values, out, fill, keep, at)
    if missing is not None:
        label = arrays.to_numpy(labels.view(labels.dtype, [1], [1], missing), at)[0]
        raise KeyError(f"label {label} is not in the table")


def _natural_dtype(labels: Array, table: Table, fill: Any) -> str:
    if table.dtype is not None:
        return dtype_name(table.dtype, "the type of the table's values", _VALUES)
    written = [table.values] if table.values.size else []
    written += [] if fill is None else [as_numbers(fill, "missing")]
    kinds = {each.dtype.kind for each in written}
    if "c" in kinds:
        return "complex64"
    if "f" not in kinds:
        for dtype in labels.dtype, "int64", "uint64":
            if all(np.all(try_cast(each, dtype)[1]) for each in written):
                return dtype
    return "float64"


def remap(
    labels: Any,
    table: Mapping[Any, Any] | tuple[Any, Any],
    missing: Literal["error", "keep"] | float = "error",
    out: Any = None,
    *,
    device: object = None,
) -> Any:
    """Replaces each label by its value in `table`, and returns `out` or a new array.

    `table` is a dict, with integers or decimal strings as keys, or a tuple of keys and values. A
    label that it lacks is a KeyError, is kept, or becomes the number `missing`. An error leaves
    `out` unchanged, and `out` may be `labels`.

    A new array has the type of an array of values. For a dict it has the first of the labels' type,
    int64, uint64 and float64 that holds the values and `missing`; any float gives float64.
    """
    if missing is None or (isinstance(missing, str) and missing not in ("error", "keep")):
        raise ValueError(f'missing must be "error", "keep" or a number, not {missing!r}')
    fill = None if isinstance(missing, str) else plain_number(missing, "missing")
    keep = isinstance(missing, str) and missing == "keep"
    given, at = _begin(labels, out, device)
    entries = read_table(table, given.dtype)
    dtype = _natural_dtype(given, entries, fill) if out is None else _out_dtype(out, _VALUES, at)

    if keep and dtype != given.dtype:
        kept = np.setdiff1d(_distinct(given, at), entries.keys, assume_unique=True)
        exactly(kept, dtype, "the set of kept labels")
        exactly(entries.values, dtype, "the table")
        wide = np.clongdouble if entries.values.dtype.kind == "c" else np.longdouble
        values = np.concatenate([entries.values.astype(wide), kept.astype(wide)])
        entries, keep = Table(np.concatenate([entries.keys, kept]), values, None), False
    bits = None if fill is None else bits_of(fill, dtype, "missing")
    with _output(given, out, dtype, at, labels) as target:
        _apply(given, entries, target, bits, keep, at)
    return arrays.like(labels, target, at) if out is None else out


def renumber(
    labels: Any, out: Any = None, *, keep_zero: bool = True, device: object = None
) -> tuple[Any, Any]:
    """Replaces the n distinct labels by 1 to n, in ascending order. `out` may be `labels`.

    Returns the new array and the old labels: `old[i]` became `i + 1`. With `keep_zero`, 0 stays 0
    and is not among them. If the type cannot hold n, raises OverflowError and changes nothing.
    """
    given, at = _begin(labels, out, device)
    dtype = given.dtype if out is None else _out_dtype(out, _INTEGERS, at)
    with _output(given, out, dtype, at, labels) as target:
        if dtype == given.dtype:
            old = _core.renumber(given, target, bool(keep_zero), at)
        else:
            found = _distinct(given, at)
            found = found[found != 0] if keep_zero else found
            if len(found) > np.iinfo(dtype).max:
                raise OverflowError(f"{len(found)} distinct labels do not fit {dtype}")
            _apply(given, Table(found, np.arange(1, len(found) + 1), None), target, 0, False, at)
            old = arrays.view(found, at, "labels")
    return arrays.like(labels, target, at) if out is None else out, arrays.like(labels, old, at)
