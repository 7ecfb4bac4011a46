"""Chooses the `Context` of a call: the device and the stream that it runs on."""

import os
import re

from .. import _core
from .._core import Context
from .layout import HOST, HOST_CONTEXT
from .libraries import library_of
from .protocols import Device

_DEVICE = re.compile(r"cpu|cuda(?::([0-9]+))?")


def device_index(device: Device) -> int:
    """None means the GPU if there is one."""
    if device is None:
        device = "cuda" if _core.gpu_available() else "cpu"
    named = _DEVICE.fullmatch(str(device))
    if not named:
        raise ValueError(f'device must be "cpu", "cuda" or such as "cuda:1", not {device!r}')
    if named[0] == "cpu":
        return HOST
    if not _core.gpu_available():
        raise RuntimeError(f"device is {named[0]}, but there is no usable GPU")
    return int(named[1]) if named[1] else _core.current_gpu()


def device_name(index: int) -> str:
    return "cpu" if index == HOST else f"cuda:{index}"


def device_of(array: object) -> int:
    return library_of(array).device_of(array)


def context_of(*arrays: object) -> Context:
    """The GPU of the first array that is on one, with its library's current stream, or the host."""
    device, library = HOST, None
    for array in arrays:
        own = library_of(array)
        other = HOST if array is None else own.device_of(array)
        if device == HOST:
            device, library = other, own
        elif other not in (HOST, device):
            raise ValueError(f"the arrays are on both cuda:{device} and cuda:{other}")
    if library is None or device == HOST:
        return HOST_CONTEXT
    if library.module is not None:
        _core.prefer_allocator_of(library.module)
    return library.context(device)


def context_on(device: int, *arrays: object) -> Context:
    """For a call that must run on `device`."""
    return require_device(context_of(*arrays), device)


def choose_context(
    device: Device, size: int, break_even_cores: int, of_arrays: Context, min_size: int = 1 << 24
) -> Context:
    """Host arrays of `min_size` go through the GPU if there are at most `break_even_cores`."""
    if device is not None:
        return require_device(of_arrays, device_index(device))
    is_large = of_arrays.device == HOST and size >= min_size
    if is_large and len(os.sched_getaffinity(0)) <= break_even_cores:
        return Context(device_index(None))
    return of_arrays


def require_device(ctx: Context, device: int) -> Context:
    """For a call that must run on `device`, and whose arrays have `ctx`."""
    if ctx.device not in (HOST, device):
        raise ValueError(
            f"an array is on {device_name(ctx.device)}, but this runs on {device_name(device)}"
        )
    return ctx if ctx.device == device else Context(device)
