"""What differs between array libraries: devices, streams, and the ways in and out of each."""

import math
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .. import _core
from .._core import Array, Context
from . import autograd
from .dtypes import as_numbers
from .layout import HOST, to_numpy

_DLPACK_CUDA = (2, 13)
_DLPACK_LEGACY_STREAM = 1
_DLPACK_NO_SYNC = -1
_DLPACK_IS_COPIED = 2
EXPORTS_A_COPY = "its library exports a copy, so what is written would be lost"


class Library:
    """Any library, through DLPack alone. NumPy converts whatever has no DLPack, such as a list."""

    def __init__(self, module: Any = None) -> None:
        self.module = module

    def device_of(self, array: Any) -> int:
        if not hasattr(array, "__dlpack_device__"):
            return HOST
        kind, index = array.__dlpack_device__()
        return int(index) if kind in _DLPACK_CUDA else HOST

    def context(self, device: int) -> Context:
        """A GPU, with the library's current stream on it."""
        return Context(device)

    def to_capsule(self, array: Any, ctx: Context, what: str, writable: bool) -> object:
        """A DLPack capsule whose data is ready on the stream of `ctx`."""
        if not hasattr(array, "__dlpack__"):
            return NUMPY.to_capsule(array, ctx, what, writable)
        device = self.device_of(array)
        try:
            if device == HOST:
                return _dlpack(array, None, writable)
            with self._using(device):
                return _dlpack(array, ctx.stream or _DLPACK_LEGACY_STREAM, writable)
        except BufferError as failure:
            raise TypeError(f"{what} cannot be used: {failure}") from None

    def wrap(self, array: Array, like: Any, ctx: Context) -> Any:
        """`array` as an array of the same library as `like`, without a copy."""
        module = self.module or getattr(like, "__array_namespace__", lambda: np)()
        return to_numpy(array, ctx) if module is np else module.from_dlpack(array.export())

    def _using(self, device: int) -> AbstractContextManager[object]:
        """Makes `device` current, for a library that exports arrays only from that one."""
        return nullcontext()


class NumPy(Library):
    def device_of(self, array: Any) -> int:
        return HOST

    def to_capsule(self, array: Any, ctx: Context, what: str, writable: bool) -> object:
        array = as_numbers(array, what)
        if not dlpack_can_describe(array):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        return super().to_capsule(array, ctx, what, writable)


class PyTorch(Library):
    def device_of(self, array: Any) -> int:
        device: int = array.get_device() if array.is_cuda else HOST
        return device

    def context(self, device: int) -> Context:
        stream = self.module.cuda.current_stream(device).cuda_stream
        return Context(device, stream, None, self.module)

    def to_capsule(self, array: Any, ctx: Context, what: str, writable: bool) -> object:
        torch = self.module
        tensor = autograd.detached_tensor(torch, array, what)
        if tensor.is_neg():
            raise TypeError(
                f"{what} is negated lazily, which DLPack would lose; call resolve_neg()"
            )
        # `to_dlpack` is much faster than `__dlpack__`, but neither checks nor synchronises.
        is_ready = (ctx.is_current_in(torch) and tensor.get_device() == ctx.device) or tensor.is_cpu
        is_dense = type(tensor) is torch.Tensor and tensor.layout is torch.strided
        if is_ready and is_dense and not tensor.is_conj():
            return torch.to_dlpack(tensor)
        return super().to_capsule(tensor, ctx, what, writable)

    def wrap(self, array: Array, like: Any, ctx: Context) -> Any:
        """Orders no streams, so a tensor on a GPU is only for use on that of `ctx`."""
        exported: Any = array.export()
        return self.module.from_dlpack(exported.__dlpack__())

    def _using(self, device: int) -> AbstractContextManager[object]:
        guard: AbstractContextManager[object] = self.module.cuda.device(device)
        return guard


class CuPy(Library):
    def device_of(self, array: Any) -> int:
        device: int = array.data.device_id
        return device

    def context(self, device: int) -> Context:
        stream = self.module.cuda.get_current_stream(device)
        return Context(device, stream.ptr, stream, self.module)

    def to_capsule(self, array: Any, ctx: Context, what: str, writable: bool) -> object:
        if ctx.is_current_in(self.module) and array.data.device_id == ctx.device:
            try:  # noqa: SIM105 (`suppress` takes as long as the export)
                return array.__dlpack__(stream=_DLPACK_NO_SYNC)
            except BufferError:  # It is not on the current device, or DLPack refuses it.
                pass
        return super().to_capsule(array, ctx, what, writable)

    def wrap(self, array: Array, like: Any, ctx: Context) -> Any:
        size = array.size
        if not size or not array.is_c_contiguous:
            return super().wrap(array, like, ctx)
        # This takes a third of the time of from_dlpack.
        dtype, cuda = np.dtype(array.dtype), self.module.cuda
        memory = cuda.UnownedMemory(array.address, size * dtype.itemsize, array, array.device)
        return self.module.ndarray(tuple(array.shape), dtype, cuda.MemoryPointer(memory, 0))

    def _using(self, device: int) -> AbstractContextManager[object]:
        guard: AbstractContextManager[object] = self.module.cuda.Device(device)
        return guard


NUMPY = NumPy(np)


def _find_library(cls: type) -> Library:
    if issubclass(cls, np.ndarray | np.generic):
        return NUMPY
    for name, base, library in ("torch", "Tensor", PyTorch), ("cupy", "ndarray", CuPy):
        # If nobody has imported an optional library, no array can be its own.
        if (module := sys.modules.get(name)) and issubclass(cls, getattr(module, base)):
            return library(module)
    return Library()


_LIBRARIES: dict[type, Library] = {}


def library_of(array: object) -> Library:
    try:
        return _LIBRARIES[type(array)]
    except KeyError:
        return _LIBRARIES.setdefault(type(array), _find_library(type(array)))


def dlpack_can_describe(array: np.ndarray[Any, Any]) -> bool:
    whole_items = math.gcd(*array.strides) % array.itemsize == 0
    return whole_items and array.dtype.isnative and array.flags.aligned


def _dlpack(array: Any, stream: int | None, writable: bool) -> object:
    try:
        if not writable:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:  # The library is older than DLPack 1.
        return array.__dlpack__(stream=stream)
    flags = _core.dlpack_flags(capsule)
    if flags is None:  # As from JAX, whose arrays are immutable.
        raise BufferError("its library does not export it as writable")
    if flags & _DLPACK_IS_COPIED:
        raise BufferError(EXPORTS_A_COPY)
    return capsule
