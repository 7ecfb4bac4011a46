"""Names of element types, and casts that fail rather than change a value."""

import functools
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .autograd import detached
from .times import cast_times, from_objects
from .unpacking import is_list, unpack

KEY_TYPES = ("int32", "uint32", "int64", "uint64")
INTEGER_TYPES = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
REAL_TYPES = (*INTEGER_TYPES, "float16", "bfloat16", "float32", "float64", "bool")
# The types of a HashMap's values.
MAP_TYPES = (*KEY_TYPES, "float32", "float64")
_FLOATS = (float, np.floating)
_NUMBERS: tuple[type, ...] = (int, float, complex, np.number, np.bool_)


def check_count(number: int, what: str) -> int:
    if not isinstance(number, int | np.integer):
        raise TypeError(f"{what} must be an integer, not {number!r}")
    if not 0 <= number < 2**64:
        raise ValueError(f"{what} must be from 0 to 2**64 - 1, not {number}")
    return int(number)


def is_scalar(value: Any) -> bool:
    """Without converting it, since it may be on a device."""
    if hasattr(value, "ndim"):
        return bool(value.ndim == 0)
    return not is_list(type(value)) and np.ndim(value) == 0


def dtype_name(dtype: object, what: str, allowed: Iterable[str]) -> str:
    """NumPy's name for a type that NumPy or PyTorch gives, or that is named."""
    name = str(dtype).removeprefix("torch.")
    if name != "bfloat16" and not str(dtype).startswith("torch."):
        name = np.dtype(dtype).name  # type: ignore[call-overload]
    if name not in allowed:
        raise TypeError(f"{what} must be one of {', '.join(allowed)}, not {name}")
    return name


@functools.cache
def name_of(dtype: Any) -> str:
    """NumPy's name for an array's type. Cached, since `str(dtype)` takes microseconds."""
    return str(dtype).removeprefix("torch.")


@functools.cache
def storage_dtype(dtype: str) -> str:
    """The type of 4 or 8 bytes in which containers keep keys of `dtype`."""
    if is_time(dtype):
        return "int64"
    if dtype in ("float16", "bfloat16"):
        return "float32"
    return dtype if np.dtype(dtype).itemsize >= 4 else "int32"


@functools.cache
def can_widen(source: str, target: str) -> bool:
    """Whether one type holds every value of another. A complex type widens only to itself."""
    if "bfloat16" in (source, target):
        return source == "bfloat16" and target in ("bfloat16", "float32", "float64")
    old, new = np.dtype(source), np.dtype(target)
    if old.kind not in "biuf" or new.kind not in "biuf":
        return old == new
    rounds = old.kind in "iu" and new.kind == "f" and old.itemsize >= new.itemsize
    return bool(np.can_cast(old, new)) and not rounds


def _is_number(kind: type) -> bool:
    """To NumPy, a duration is an integer."""
    return issubclass(kind, _NUMBERS) and not issubclass(kind, np.timedelta64)


def as_numbers(values: Any, what: str) -> NDArray[Any]:
    """An array that holds `values` exactly. NumPy alone rounds 2**53 + 1 in a list with a float."""
    array = unpack(values, what)
    if array.dtype.kind in "biufc":
        return array
    if array.dtype != object:
        raise TypeError(f"{what} must be numbers, not {array.dtype}")
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    if not all(map(_is_number, kinds)):
        other = next(item for item in items if not _is_number(type(item)))
        raise TypeError(f"{what} must be numbers, but one is {reprlib.repr(other)}")
    inferred = np.array(items).reshape(array.shape)
    if inferred.dtype.kind in "biu" or all(issubclass(kind, _FLOATS) for kind in kinds):
        return inferred
    for item in items:
        if isinstance(item, int) and not -(2**63) <= item < 2**64:
            raise ValueError(f"{what} has {item}, which no type holds")
    # A long double holds every 64-bit integer and float.
    if any(issubclass(kind, complex | np.complexfloating) for kind in kinds):
        parts = [[getattr(item, part) for item in items] for part in ("real", "imag")]
        wide = np.empty(array.size, np.clongdouble)
        wide.real, wide.imag = np.array(parts, object).astype(np.longdouble)
        return wide.reshape(array.shape)
    exact = array.astype(np.longdouble)
    if not any(issubclass(kind, _FLOATS) for kind in kinds):
        for dtype in "int64", "uint64":
            cast, unchanged = try_cast(exact, dtype)
            if unchanged.all():
                return cast
    return exact


def try_cast(values: NDArray[Any], dtype: str) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """`values` as `dtype`, and which of them that leaves unchanged."""
    if values.dtype.name == dtype:
        return values.astype(dtype, copy=False), np.broadcast_to(True, values.shape)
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


def cast_exactly(values: Any, dtype: str, what: str) -> NDArray[Any]:
    """`values` as `dtype`; for bfloat16, its bits."""
    given = as_numbers(values, what)
    cast, unchanged = try_cast(given, dtype)
    if not np.all(unchanged):
        bad = given[~unchanged].flat[0]
        whole = bad.dtype == np.longdouble and np.isfinite(bad) and bad == int(bad)
        shown = int(bad) if whole else float(bad) if bad.dtype == np.longdouble else bad
        raise ValueError(f"{what} has {shown}, which {dtype} cannot hold exactly")
    return np.asarray(cast)


def as_array(values: Any, what: str) -> NDArray[Any]:
    """`as_numbers`, but never in a long double, which kernels do not take."""
    array = as_numbers(values, what)
    usual = {np.longdouble: "float64", np.clongdouble: "complex128"}.get(array.dtype.type)
    return array if usual is None else cast_exactly(array, usual, what)


def python_scalar(value: Any, what: str) -> Any:
    """A built-in number, from a scalar of any library and on any device."""
    if type(value) in (int, float):
        return value
    value = detached(value, what)
    if not is_scalar(value):
        raise TypeError(f"{what} must be one number")
    return value.item() if hasattr(value, "item") else value


def bits_of(value: Any, dtype: str, what: str) -> int:
    number = python_scalar(value, what)
    is_plain = type(number) in (int, float)
    return (_cached_bits if is_plain else _bits)(number, dtype, what, repr(number))


def _bits(number: Any, dtype: str, what: str, text: str) -> int:
    """`text` is in the cache key because -0.0 == 0.0."""
    return int.from_bytes(cast_exactly(number, dtype, what).tobytes(), "little")


_cached_bits = functools.lru_cache(maxsize=256)(_bits)


def as_ticks(values: Any, dtype: str, what: str) -> NDArray[np.int64]:
    """Dates with no time zone, or durations, as counts of the unit of `dtype`."""
    times = unpack(values, what)
    if times.dtype == dtype:
        return times.view(np.int64)
    if times.size == 0:
        return np.empty(times.shape, np.int64)
    if times.dtype.kind in "OTU":
        parsed, zones = from_objects(times.ravel().tolist(), np.dtype(dtype), what)
        if zones:
            raise TypeError(f"{what} has the time zone {zones[0]}, which {dtype} would lose")
        times = parsed.reshape(times.shape)
    cast, unchanged = cast_times(times, dtype, what)
    if not unchanged.all():
        raise ValueError(f"{what} has {times[~unchanged].flat[0]}, which {dtype} cannot hold")
    return cast.view(np.int64)


def is_time(dtype: str) -> bool:
    return dtype.startswith(("datetime64[", "timedelta64["))


def key_dtype_name(dtype: object, what: str, numbers: Iterable[str]) -> str:
    """Like `dtype_name`, but also takes a date or a duration with a unit."""
    try:
        return dtype_name(dtype, what, numbers)
    except TypeError:
        name = np.dtype(dtype).name if isinstance(dtype, str | np.dtype) else ""
        if name in ("datetime64", "timedelta64"):
            raise TypeError(f"{what} needs a unit, as in {name}[ns]") from None
        if not is_time(name):
            raise
        return name
