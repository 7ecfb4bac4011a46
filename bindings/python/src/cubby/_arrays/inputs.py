"""Imports arguments as `Array`s. Every array comes in through `import_array`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import Array, Context
from .devices import context_of
from .dtypes import as_numbers, as_ticks, can_widen, cast_exactly, is_time, name_of, storage_dtype
from .layout import HOST, astype, contiguous, empty, reinterpret, to_device, to_numpy
from .libraries import library_of


def _has_dlpack(given: object) -> bool:
    """Whether it is an array of a library other than NumPy, or has been imported from one."""
    return type(given) is Array or (
        hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray)
    )


def import_array(given: object, ctx: Context, what: str, writable: bool = False) -> Array:
    """Ready on the stream of `ctx`, and zero-copy if DLPack can describe it.

    Here and throughout the package, `what` is the argument's name in error messages. An `Array`
    has been imported already.
    """
    if type(given) is Array:
        return given
    return Array.from_capsule(library_of(given).to_capsule(given, ctx, what, writable))


def import_to_device(given: object, ctx: Context, what: str, dtype: str | None = None) -> Array:
    """In C order on the device of `ctx`, and with `dtype` as `import_as` gives it."""
    array = import_array(given, ctx, what) if dtype is None else import_as(given, dtype, ctx, what)
    if array.is_c_contiguous and array.device == ctx.device:
        return array
    return to_device(contiguous(array, ctx), ctx)


def import_as(given: object, dtype: str, ctx: Context, what: str) -> Array:
    """In C order and as `dtype`, on its own device. No value may change, so a GPU only widens."""
    if type(given) is np.ndarray and name_of(given.dtype) == dtype:
        return contiguous(import_array(given, ctx, what), ctx)
    if _has_dlpack(given):
        array = contiguous(import_array(given, ctx, what), ctx)
        if can_widen(array.dtype, dtype):
            return astype(array, dtype, ctx)
        if array.device != HOST or array.dtype == "bfloat16":
            raise TypeError(f"{what} is {array.dtype}, but must be {dtype}")
        given = to_numpy(array, ctx)
    array = contiguous(import_array(cast_exactly(given, dtype, what), ctx, what), ctx)
    return reinterpret(array, dtype)  # NumPy holds bfloat16 as uint16.


def import_to_numpy(given: object, what: str) -> NDArray[Any]:
    """Numbers from any library and device. NumPy lacks bfloat16, so that becomes float32."""
    if not _has_dlpack(given):
        return as_numbers(given, what)
    ctx = context_of(given)
    array = contiguous(import_array(given, ctx, what), ctx)
    return to_numpy(astype(array, array.dtype.replace("bfloat16", "float32"), ctx), ctx)


def import_keys(given: object, dtype: str, ctx: Context, what: str) -> Array:
    """On the device of `ctx`, as the `storage_dtype`, in which equal keys have equal bits."""
    if is_time(dtype):
        given, dtype = as_ticks(given, dtype, what), "int64"
    keys = import_to_device(given, ctx, what, dtype)
    if "float" not in dtype and storage_dtype(dtype) == dtype:
        return keys
    bits = empty(keys.shape, storage_dtype(dtype), ctx)
    _core.convert(keys, bits, True, ctx)
    return bits
