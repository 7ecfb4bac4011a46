"""Exports results to the caller's library, or writes them into the caller's `out`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

import numpy as np

from .. import _core
from .._core import Array, Context
from . import autograd
from .devices import device_of
from .dtypes import is_time
from .inputs import import_array, import_to_device
from .layout import HOST, astype, c_strides, context_for, empty, has_strides, to_device, to_numpy
from .libraries import EXPORTS_A_COPY, PyTorch, dlpack_can_describe, library_of
from .protocols import ArrayT, HostData, OutT


def is_gpu_tensor(array: Any) -> bool:
    """If so, PyTorch must allocate the results, since `record_stream` ignores other memory."""
    return isinstance(library_of(array), PyTorch) and array.is_cuda


def empty_result(
    like: Any, shape: Sequence[int], dtype: str, ctx: Context, strides: Sequence[int] | None = None
) -> Array:
    """An array that `export` can give to the library of `like` without another copy."""
    if not is_gpu_tensor(like):
        return empty(shape, dtype, ctx, strides)
    tensor, array = empty_tensor(like, shape, dtype, strides)
    vars(array)["tensor"] = tensor
    return array


def empty_tensor(
    like: Any, shape: Sequence[int], dtype: str, strides: Sequence[int] | None = None
) -> tuple[Any, Array]:
    """A new tensor on the device of the tensor `like`, and its memory as an array."""
    torch = library_of(like).module
    strides = c_strides(shape) if strides is None else strides
    try:
        tensor = torch.empty_strided(
            shape, strides, dtype=getattr(torch, dtype), device=like.device
        )
    except torch.cuda.OutOfMemoryError as failure:
        raise MemoryError(str(failure)) from None
    return tensor, Array.from_capsule(torch.to_dlpack(tensor))


def _in_place(torch: Any, array: Array, ctx: Context) -> Any:
    """`array` as a tensor, if it fills most of a block from PyTorch's allocator, or else None."""
    block = _core.lender_of(array)
    if not (isinstance(block, torch.Tensor) and ctx.is_current_in(torch)):
        return None
    tensor = block.new_empty(0, dtype=getattr(torch, array.dtype))
    if 2 * array.size * tensor.element_size() <= block.numel():
        return None
    return tensor.set_(block.untyped_storage(), 0, array.shape, array.strides)


def export(like: ArrayT | HostData | None, array: Array, ctx: Context) -> ArrayT:
    """`array` in the library and on the device of `like`. None stands for NumPy."""
    exported: ArrayT | None = getattr(array, "tensor", None)
    if exported is not None:
        return exported
    library = library_of(like)
    device = library.device_of(like)
    if device != HOST and isinstance(library, PyTorch):
        if (tensor := _in_place(library.module, array, ctx)) is not None:
            library.module.cuda.current_stream(device).synchronize()
            return cast(ArrayT, tensor)
        tensor, copy = empty_tensor(like, array.shape, array.dtype, array.strides)
        _core.copy(array, copy, ctx)
        return cast(ArrayT, tensor)
    return cast(ArrayT, library.wrap(to_device(array, ctx, device), like, ctx))


def export_async(like: ArrayT | HostData | None, array: Array, ctx: Context) -> ArrayT:
    """`export`, but a copy into PyTorch's memory is only queued on the stream of `ctx`.

    The call must wait for that stream before it returns, as the `export` of its last result does.
    """
    library = library_of(like)
    is_on_stream = is_gpu_tensor(like) and ctx.is_current_in(library.module)
    if not (is_on_stream and array.size and array.device == ctx.device) or hasattr(array, "tensor"):
        return export(like, array, ctx)
    if (tensor := _in_place(library.module, array, ctx)) is not None:
        return cast(ArrayT, tensor)
    try:
        return cast(ArrayT, library.wrap(array, like, ctx).clone())
    except library.module.cuda.OutOfMemoryError as failure:
        raise MemoryError(str(failure)) from None


def export_or_out(like: ArrayT | HostData, array: Array, out: OutT | None, ctx: Context) -> OutT:
    """What a call with an optional `out` returns."""
    return cast(OutT, export(like, array, ctx)) if out is None else out


def export_keys(like: Any, bits: Array, dtype: str, ctx: Context) -> Any:
    """The reverse of `import_keys`. Only NumPy has dates and durations."""
    if is_time(dtype):
        return to_numpy(bits, ctx).view(dtype)
    return export(like, astype(bits, dtype, ctx), ctx)


def import_output(out: object, ctx: Context, what: str) -> Array:
    """Imports an array that the call will write to, and checks that the writes will reach it."""
    if not hasattr(out, "__dlpack__") or isinstance(out, np.generic):
        raise TypeError(f"{what} must be an array, not {type(out).__name__}")
    autograd.check_output(out, what)
    target = import_array(out, ctx, what, writable=True)
    if not (out.flags.writeable if isinstance(out, np.ndarray) else target.writable):
        raise ValueError(f"{what} is read-only")
    # Before DLPack 1, the only sign of a copy is that a second export has another address.
    may_copy = library_of(out).module is None and target.size != 0
    if may_copy and import_array(out, ctx, what, writable=True).address != target.address:
        raise TypeError(f"{what} cannot be used: {EXPORTS_A_COPY}")
    return target


def _target(out: object, what: str, shape: Sequence[int], dtype: str, ctx: Context) -> Array:
    """`import_output` for an array that is about to be filled."""
    target = import_output(out, ctx, what)
    if target.shape != list(shape):
        raise ValueError(f"{what} has shape {tuple(target.shape)}, but must have {tuple(shape)}")
    if target.size and any(s == 0 and n > 1 for s, n in zip(target.strides, shape, strict=True)):
        raise ValueError(f"{what} is broadcast, so its elements share memory")
    if target.dtype != dtype:
        raise TypeError(f"{what} is {target.dtype}, but must be {dtype}")
    autograd.mark_written(out)
    return target


@contextmanager
def _written_back(out: object, target: Array, filled: Array, ctx: Context) -> Iterator[Array]:
    yield filled
    if filled is not target:
        is_alike = has_strides(target, filled.strides)
        _core.copy(filled if is_alike else to_device(filled, ctx, target.device), target, ctx)
    if _is_imported_as_copy(out):
        cast(Any, out)[...] = to_numpy(target, ctx)


def _is_imported_as_copy(out: object) -> bool:
    return isinstance(out, np.ndarray) and not dlpack_can_describe(out)


def _filling(
    out: object, target: Array, filled: Array, ctx: Context
) -> AbstractContextManager[Array]:
    """Gives `filled`, whose contents then reach `out`, which was imported as `target`."""
    if filled is target and not _is_imported_as_copy(out):
        return nullcontext(target)  # A generator takes microseconds.
    return _written_back(out, target, filled, ctx)


def output(
    like: object,
    out: object,
    shape: Sequence[int],
    dtype: str,
    ctx: Context,
    strides: Sequence[int] | None = None,
) -> AbstractContextManager[Array]:
    """The array that a call fills: `out`, or else a new one on the device of `like`."""
    strides = c_strides(shape) if strides is None else strides
    if out is None:
        where = context_for(device_of(like), ctx)
        return nullcontext(empty_result(like, shape, dtype, where, strides))
    filled = target = _target(out, "out", shape, dtype, ctx)
    if not has_strides(target, strides):
        filled = empty(shape, dtype, context_for(target.device, ctx), strides)
    return _filling(out, target, filled, ctx)


def updating(
    out: object, what: str, shape: Sequence[int], dtype: str, ctx: Context
) -> AbstractContextManager[Array]:
    """Gives the contents of `out` in C order on the device of `ctx`, and writes them back."""
    target = _target(out, what, shape, dtype, ctx)
    return _filling(out, target, import_to_device(target, ctx, what), ctx)
