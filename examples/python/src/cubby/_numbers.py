"""Conversions between numbers that never change a value unnoticed."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

KEY_TYPES = ("int32", "uint32", "int64", "uint64")


def count(number: int, what: str) -> int:
    if not 0 <= number < 2**64:
        raise ValueError(f"{what} must be from 0 to 2**64 - 1, not {number}")
    return number


def dtype_name(dtype: object, what: str, allowed: Iterable[str]) -> str:
    """NumPy's name for a type that NumPy or PyTorch gives, or that is named."""
    name = str(dtype).removeprefix("torch.")
    if name != "bfloat16" and not str(dtype).startswith("torch."):
        name = np.dtype(dtype).name  # type: ignore[call-overload]
    if name not in allowed:
        raise TypeError(f"{what} must be one of {', '.join(allowed)}, not {name}")
    return name


def as_numbers(values: Any, what: str) -> NDArray[Any]:
    """An array that holds `values` exactly. NumPy alone rounds 2**53 + 1 beside a float."""
    if isinstance(values, np.ma.MaskedArray):
        raise TypeError(f"{what} is a masked array, and its mask would be lost")
    array = np.asarray(values)
    if isinstance(values, np.ndarray | np.generic) and array.dtype != object:
        if array.dtype.kind not in "biufc":
            raise TypeError(f"{what} must be numbers, not {array.dtype}")
        return array
    if array.dtype.kind in "biuc" or array.size == 0:
        return array
    items = np.array(values, dtype=object)
    if all(issubclass(kind, float | np.floating) for kind in set(map(type, items.flat))):
        return array if array.dtype != object else items.astype(np.float64)
    for item in items.flat:
        if not isinstance(item, numbers.Integral | float | np.floating | np.bool_):
            raise TypeError(f"{what} must be numbers, but one is {item!r}")
        if isinstance(item, int) and abs(item) >= 2**64:
            raise ValueError(f"{what} has {item}, which no type holds")
    return items.astype(np.longdouble)  # It holds every 64-bit integer and float.


def try_cast(values: NDArray[Any], dtype: str) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """`values` as `dtype`, and which of them that leaves unchanged."""
    if values.dtype.name == dtype:
        return values, np.broadcast_to(True, values.shape)
    wide = np.clongdouble if values.dtype.kind == "c" or "complex" in dtype else np.longdouble
    source = values if "complex" in dtype else values.real
    with np.errstate(all="ignore"):
        if dtype == "bfloat16":
            bits = source.astype(np.float32).view(np.uint32) >> 16
            cast, back = bits.astype(np.uint16), (bits << 16).view(np.float32)
        else:
            cast = back = source.astype(dtype)
        if values.dtype.kind in "iu" and back.dtype.kind in "iu":
            return cast, back == values
        return cast, (back.astype(wide) == values.astype(wide)) | (
            np.isnan(back) & np.isnan(values)
        )


def exactly(values: Any, dtype: str, what: str) -> NDArray[Any]:
    """`values` as `dtype`; for bfloat16, its bits."""
    given = as_numbers(values, what)
    cast, unchanged = try_cast(given, dtype)
    if not np.all(unchanged):
        bad = given[~unchanged].flat[0]
        whole = bad.dtype == np.longdouble and np.isfinite(bad) and bad == int(bad)
        shown = int(bad) if whole else float(bad) if bad.dtype == np.longdouble else bad
        raise ValueError(f"{what} has {shown}, which {dtype} cannot hold exactly")
    return np.asarray(cast)


def bits_of(value: Any, dtype: str, what: str) -> int:
    if np.ndim(value) != 0:
        raise TypeError(f"{what} must be one number")
    return int.from_bytes(exactly(value, dtype, what).tobytes(), "little")
