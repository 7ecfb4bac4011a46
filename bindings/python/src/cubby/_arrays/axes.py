"""Lets a call that does not depend on its elements' order read them as they lie in memory."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from .dtypes import is_scalar
from .libraries import CuPy, PyTorch, library_of

Result = TypeVar("Result")


def _strides(array: Any) -> Sequence[int] | None:
    """None for anything whose axes cannot be permuted."""
    library = library_of(array)
    if isinstance(library, PyTorch):
        return array.stride() if array.layout is library.module.strided else None
    return array.strides if type(array) is np.ndarray or isinstance(library, CuPy) else None


def _permuted(array: Any, axes: Sequence[int]) -> Any:
    return array.permute(axes) if hasattr(array, "permute") else array.transpose(axes)


def in_memory_order(call: Callable[..., Result], keys: Any, *values: Any) -> Result:
    """`call(keys, *values)`, with no transposing copy of keys that are, say, in Fortran order.

    Each of `values` is a scalar or has the keys' shape. A result is a count or has that shape too.
    """
    if getattr(keys, "ndim", 0) < 2 or (strides := _strides(keys)) is None:
        return call(keys, *values)
    axes = sorted(range(keys.ndim), key=lambda axis: -abs(strides[axis]))
    shaped = [each for each in values if not is_scalar(each)]
    if axes == sorted(axes) or any(
        _strides(each) is None or tuple(each.shape) != tuple(keys.shape) for each in shaped
    ):
        return call(keys, *values)
    result: Any = call(
        *(each if is_scalar(each) else _permuted(each, axes) for each in (keys, *values))
    )
    if not isinstance(result, int):
        result = _permuted(result, np.argsort(axes).tolist())
    return cast(Result, result)
