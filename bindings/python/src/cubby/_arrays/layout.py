"""Allocates, reshapes, casts and copies `Array`, the extension's strided view of memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import Array, Context

# The device index of host memory.
HOST = -1
HOST_CONTEXT = Context(HOST)


def context_for(device: int, ctx: Context) -> Context:
    """For memory that is either on the host or on the GPU of `ctx`."""
    return HOST_CONTEXT if device == HOST else ctx


def c_strides(shape: Sequence[int]) -> list[int]:
    if len(shape) == 1:
        return [1]
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return strides


def has_strides(array: Array, strides: Sequence[int]) -> bool:
    axes = zip(array.shape, array.strides, strides, strict=True)
    return array.size == 0 or all(extent == 1 or has == wanted for extent, has, wanted in axes)


def empty(
    shape: Sequence[int], dtype: str, ctx: Context, strides: Sequence[int] | None = None
) -> Array:
    return Array.empty(shape, c_strides(shape) if strides is None else strides, dtype, ctx)


def full(shape: Sequence[int], number: Array, ctx: Context) -> Array:
    array = empty(shape, number.dtype, ctx)
    _core.convert(to_device(number, ctx), array, False, ctx)
    return array


def reshape(array: Array, shape: Sequence[int]) -> Array:
    return array.view(array.dtype, shape, c_strides(shape), 0)


def reinterpret(array: Array, dtype: str) -> Array:
    """The same bits as another type of the same width."""
    return array.view(dtype, array.shape, array.strides, 0)


def flat_slice(array: Array, first: int, count: int) -> Array:
    """Up to `count` elements of a contiguous array, in memory order."""
    first = min(first, array.size)
    return array.view(array.dtype, [min(count, array.size - first)], [1], first)


def contiguous(array: Array, ctx: Context, any_order: bool = False) -> Array:
    """`array`, or a copy on the same device. It is in C order, or keeps the order of its axes."""
    if array.is_c_contiguous:
        return array
    strides = c_strides(array.shape)
    if any_order:
        axes = sorted(range(len(strides)), key=lambda axis: -abs(array.strides[axis]))
        for axis, stride in zip(axes, c_strides([array.shape[i] for i in axes]), strict=True):
            strides[axis] = stride
        if has_strides(array, strides):
            return array
    copy = empty(array.shape, array.dtype, context_for(array.device, ctx), strides)
    _core.copy(array, copy, ctx)
    return copy


def astype(array: Array, dtype: str, ctx: Context) -> Array:
    """Casts a contiguous array of real numbers, with no check."""
    if array.dtype == dtype:
        return array
    ctx = context_for(array.device, ctx)
    cast = empty(array.shape, dtype, ctx, array.strides)
    _core.convert(array, cast, False, ctx)
    return cast


def to_device(array: Array, ctx: Context, device: int | None = None) -> Array:
    """A contiguous array on the device of `ctx`, or on the host if that is `device`."""
    device = ctx.device if device is None else device
    if array.device == device:
        return array
    copy = empty(array.shape, array.dtype, context_for(device, ctx), array.strides)
    _core.copy(array, copy, ctx)
    return copy


def to_numpy(array: Array, ctx: Context) -> NDArray[Any]:
    if array.dtype == "bfloat16":
        raise TypeError("NumPy has no bfloat16; use PyTorch tensors for this type")
    # Before NumPy 2.2.5, from_dlpack would make it read-only. The view turns longlong into int64.
    exported: Any = to_device(contiguous(array, ctx, any_order=True), ctx, HOST).export()
    return np.asarray(memoryview(exported)).view(array.dtype)
