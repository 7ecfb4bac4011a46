"""Arrays of any library: where they are, and the ways in and out."""

import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._core import Array, Place
from . import autograd
from .dtypes import as_numbers, as_ticks, exactly, is_time, name_of, widens

HOST = -1
ON_HOST = Place(HOST, 0, None)
_DLPACK_CUDA = (2, 13)
_DLPACK_LEGACY_STREAM = 1
_DLPACK_NO_WAIT = -1
_DLPACK_IS_COPIED = 2
_ONLY_A_COPY = "its library exports a copy, so what is written would be lost"
_DEVICE = re.compile(r"cpu|cuda(?::([0-9]+))?")

# The elements that the CPU works on between two chances to raise KeyboardInterrupt.
PIECE = 1 << 23


def device_number(device: object) -> int:
    """Takes "cpu", "cuda", "cuda:1", a `torch.device`, or None for the GPU if there is one."""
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


def device_name(number: int) -> str:
    return "cpu" if number == HOST else f"cuda:{number}"


_libraries: dict[type, Any] = {}


def _known_library(array: Any) -> Any:
    """NumPy, PyTorch or CuPy, if it is theirs. These are asked directly, which is faster."""
    kind = type(array)
    if kind not in _libraries:
        named = ("numpy", "ndarray"), ("torch", "Tensor"), ("cupy", "ndarray")
        loaded = ((sys.modules[name], base) for name, base in named if sys.modules.get(name))
        owners = (module for module, base in loaded if issubclass(kind, getattr(module, base)))
        _libraries[kind] = next(owners, None)
    return _libraries[kind]


def device_of(array: Any) -> int:
    library = _known_library(array)
    if library is np or not hasattr(array, "__dlpack_device__"):
        return HOST
    if library is not None and library.__name__ == "torch":
        return array.get_device() if array.is_cuda else HOST
    if library is not None:
        return int(array.data.device_id)
    kind, number = array.__dlpack_device__()
    return int(number) if kind in _DLPACK_CUDA else HOST


def _library(array: Any) -> Any:
    library = _known_library(array)
    if library is not None:
        return library
    return array.__array_namespace__() if hasattr(array, "__array_namespace__") else np


def torch_stream(torch: Any, device: int) -> int:
    """As PyTorch's compiled code asks for it. `current_stream` takes as long as a launch."""
    stream: int = torch._C._cuda_getCurrentRawStream(device)
    return stream


def place_of(*arrays: Any) -> Place:
    """The device that any of the arrays is on, with its library's current stream."""
    device, first = HOST, None
    for array in arrays:
        other = HOST if array is None else device_of(array)
        if device == HOST:
            device, first = other, array
        elif other not in (HOST, device):
            raise ValueError(f"the arrays are on both cuda:{device} and cuda:{other}")
    if device == HOST:
        return ON_HOST
    library = _known_library(first)
    if library is None:
        return Place(device, 0, None)
    if library.__name__ == "torch":
        at = Place(device, torch_stream(library, device), None)
    else:
        stream = library.cuda.get_current_stream(device)
        at = Place(device, stream.ptr, stream)
    at.library = library
    _core.prefer_allocator_of(library)
    return at


def _confined(found: Place, device: int) -> Place:
    if found.device not in (HOST, device):
        raise ValueError(
            f"an array is on {device_name(found.device)}, but this runs on {device_name(device)}"
        )
    return found if found.device == device else Place(device, 0, None)


def place_on(device: int, *arrays: Any) -> Place:
    """The place of a call that must run on `device`."""
    return _confined(place_of(*arrays), device)


def choose_place(device: object, size: int, gpu_beats_cores: int, found: Place) -> Place:
    """For arrays at `found`. Large host arrays go through the GPU if there are few cores."""
    if device is not None:
        return _confined(found, device_number(device))
    if found.device == HOST and size >= 1 << 24 and len(os.sched_getaffinity(0)) <= gpu_beats_cores:
        return Place(device_number(None), 0, None)
    return found


def _is_plain(array: NDArray[Any]) -> bool:
    """Whether DLPack can describe it."""
    whole_items = all(stride % array.itemsize == 0 for stride in array.strides)
    return bool(array.dtype.isnative and array.flags.aligned and whole_items)


def _capsule(given: Any, stream: int | None, to_write: bool) -> Any:
    no_copy = {"copy": False} if to_write else {}
    try:
        capsule = given.__dlpack__(stream=stream, max_version=(1, 0), **no_copy)
    except TypeError:
        return given.__dlpack__(stream=stream)
    if to_write:
        flags = _core.dlpack_flags(capsule)
        if flags is None:  # As from JAX, whose arrays are immutable.
            raise BufferError("its library does not export it as writable")
        if flags & _DLPACK_IS_COPIED:
            raise BufferError(_ONLY_A_COPY)
    return capsule


def _needs_no_care(tensor: Any, torch: Any, at: Place) -> bool:
    """Whether a tensor is what it seems, and ready on the stream of `at`."""
    is_ready = tensor.is_cpu or (
        getattr(at, "library", None) is torch and tensor.get_device() == at.device
    )
    is_plain = type(tensor) is torch.Tensor and tensor.layout is torch.strided
    return is_ready and is_plain and not tensor.is_conj()


def view(given: Any, at: Place, what: str, to_write: bool = False) -> Array:
    """`given` without a copy, if DLPack can describe it, and ready on the stream of `at`."""
    library = _known_library(given)
    if library is not None and library.__name__ == "cupy":
        if getattr(at, "library", None) is library and given.data.device_id == at.device:
            with suppress(BufferError):  # It is not on the current device, or DLPack refuses it.
                return Array.from_capsule(given.__dlpack__(stream=_DLPACK_NO_WAIT))
    elif library is not None and library.__name__ == "torch":
        given = autograd.detached(given, what)
        if given.is_neg():
            raise TypeError(
                f"{what} is negated lazily, which DLPack would lose; call resolve_neg()"
            )
        if _needs_no_care(given, library, at):
            return Array.from_capsule(library.to_dlpack(given))
    elif library is np or isinstance(given, np.generic) or not hasattr(given, "__dlpack__"):
        given = as_numbers(given, what)
        if not _is_plain(given):
            given = given.astype(given.dtype.newbyteorder("="), order="C")
    device = device_of(given)
    stream = None if device == HOST else at.stream or _DLPACK_LEGACY_STREAM
    try:
        if device == HOST or library is None or device == _core.current_gpu():
            return Array.from_capsule(_capsule(given, stream, to_write))
        # PyTorch and CuPy export an array only from their current device.
        with (library.cuda.device if library.__name__ == "torch" else library.cuda.Device)(device):
            return Array.from_capsule(_capsule(given, stream, to_write))
    except BufferError as failure:
        raise TypeError(f"{what} cannot be used: {failure}") from None


def capsules(plain: Sequence[Any], at: Place) -> list[Any]:
    """Of arrays that need no care and are ready on the GPU stream of `at`, or else none."""
    library = getattr(at, "library", None)
    if library is None:
        return []
    if library.__name__ == "torch":
        return list(map(library.to_dlpack, plain))
    try:
        return [each.__dlpack__(stream=_DLPACK_NO_WAIT) for each in plain]
    except BufferError:  # One is not on the current device, or DLPack refuses it.
        return []


def _c_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return strides


def _laid_out_as(array: Array, strides: Sequence[int]) -> bool:
    axes = zip(array.shape, array.strides, strides, strict=True)
    return array.size == 0 or all(extent == 1 or has == wanted for extent, has, wanted in axes)


def _has_no_gaps(array: Array) -> bool:
    covered = 1
    for stride, extent in sorted(zip(array.strides, array.shape, strict=True)):
        if extent != 1 and stride != covered:
            return False
        covered *= extent
    return True


def empty(
    shape: Sequence[int], dtype: str, at: Place, strides: Sequence[int] | None = None
) -> Array:
    return Array.empty(shape, _c_strides(shape) if strides is None else strides, dtype, at)


def reshaped(array: Array, shape: Sequence[int]) -> Array:
    return array.view(array.dtype, shape, _c_strides(shape), 0)


def is_gpu_tensor(array: Any) -> bool:
    """Whether PyTorch must allocate results like it: `record_stream` ignores other memory."""
    library = _known_library(array)
    return library is not None and library.__name__ == "torch" and array.is_cuda


def result(
    model: Any, shape: Sequence[int], dtype: str, at: Place, strides: Sequence[int] | None = None
) -> Array:
    """An empty array that is to be returned through `like`."""
    if not is_gpu_tensor(model):
        return empty(shape, dtype, at, strides)
    torch = _library(model)
    strides = _c_strides(shape) if strides is None else strides
    try:
        tensor = torch.empty_strided(
            shape, strides, dtype=getattr(torch, dtype), device=model.device
        )
    except torch.cuda.OutOfMemoryError as failure:
        raise MemoryError(str(failure)) from None
    array = Array.from_capsule(torch.to_dlpack(tensor))
    array.tensor = tensor
    return array


def beside(array: Array, at: Place) -> Place:
    return at if array.device != HOST else ON_HOST


def packed(array: Array, at: Place, any_order: bool = False) -> Array:
    """`array` or a copy on the same device, in C order or else in its own order without gaps."""
    if array.is_in_c_order or (any_order and _has_no_gaps(array)):
        return array
    strides = _c_strides(array.shape)
    if any_order:
        axes = sorted(range(len(strides)), key=lambda axis: -abs(array.strides[axis]))
        for axis, stride in zip(axes, _c_strides([array.shape[i] for i in axes]), strict=True):
            strides[axis] = stride
    copy = empty(array.shape, array.dtype, beside(array, at), strides)
    _core.copy(array, copy, at)
    return copy


def converted(array: Array, dtype: str, at: Place) -> Array:
    """A packed array of real numbers, cast with no check."""
    if array.dtype == dtype:
        return array
    cast = empty(array.shape, dtype, beside(array, at), array.strides)
    _core.convert(array, cast, False, beside(array, at))
    return cast


def filled(shape: Sequence[int], number: Array, at: Place) -> Array:
    array = empty(shape, number.dtype, at)
    _core.convert(moved(number, at.device, at), array, False, at)
    return array


def moved(array: Array, device: int, at: Place) -> Array:
    """A packed array, or its copy in host memory or on the device of `at`."""
    if array.device == device:
        return array
    copy = empty(array.shape, array.dtype, at if device != HOST else ON_HOST, array.strides)
    _core.copy(array, copy, at)
    return copy


def typed(given: Any, dtype: str, at: Place, what: str) -> Array:
    """`given` in C order and as `dtype`. No value changes, so a device array may only widen."""
    if type(given) is np.ndarray and name_of(given.dtype) == dtype:
        return packed(view(given, at, what), at)
    if hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray):
        array = packed(view(given, at, what), at)
        if widens(array.dtype, dtype):
            return converted(array, dtype, at)
        if array.device != HOST or array.dtype == "bfloat16":
            raise TypeError(f"{what} is {array.dtype}, but must be {dtype}")
        given = to_numpy(array, at)
    array = packed(view(exactly(given, dtype, what), at, what), at)
    return array.view(dtype, array.shape, array.strides, 0)


def key_bits(given: Any, dtype: str, at: Place, what: str) -> Array:
    """`given` on the device of `at`, with equal bits wherever it has equal keys of `dtype`."""
    if is_time(dtype):
        given, dtype = as_ticks(given, dtype, what), "int64"
    keys = moved(typed(given, dtype, at, what), at.device, at)
    if "float" not in dtype and stored_as(dtype) == dtype:
        return keys
    bits = empty(keys.shape, stored_as(dtype), at)
    _core.convert(keys, bits, True, at)
    return bits


@functools.cache
def stored_as(dtype: str) -> str:
    """The type of 4 or 8 bytes in which containers keep keys of `dtype`."""
    if is_time(dtype):
        return "int64"
    if dtype in ("float16", "bfloat16"):
        return "float32"
    return dtype if np.dtype(dtype).itemsize >= 4 else "int32"


def keys_like(model: Any, bits: Array, dtype: str, at: Place) -> Any:
    """The reverse of `key_bits`. Only NumPy has dates and durations."""
    if is_time(dtype):
        return to_numpy(bits, at).view(dtype)
    return like(model, converted(bits, dtype, at), at)


def to_numpy(array: Array, at: Place) -> NDArray[Any]:
    if array.dtype == "bfloat16":
        raise TypeError("NumPy has no bfloat16; use PyTorch tensors for this type")
    # Before NumPy 2.2.5, from_dlpack would make it read-only. The view turns longlong into int64.
    buffer = memoryview(moved(packed(array, at, any_order=True), HOST, at).export())
    return np.asarray(buffer).view(array.dtype)


def like(model: Any, array: Array, at: Place) -> Any:
    """`array` in the library and on the device of `model`."""
    if hasattr(array, "tensor"):
        return array.tensor
    if is_gpu_tensor(model):
        copy = result(model, array.shape, array.dtype, at, array.strides)
        _core.copy(array, copy, at)
        return copy.tensor
    array = moved(array, device_of(model), at)
    library = _library(model)
    if library.__name__ == "cupy" and array.size and array.is_in_c_order:
        # This takes a third of the time of from_dlpack.
        dtype, cuda = np.dtype(array.dtype), library.cuda
        memory = cuda.UnownedMemory(array.address, array.size * dtype.itemsize, array, array.device)
        return library.ndarray(tuple(array.shape), dtype, cuda.MemoryPointer(memory, 0))
    return to_numpy(array, at) if library is np else library.from_dlpack(array.export())


def part(array: Array, first: int, count: int) -> Array:
    """Of an array without gaps, up to `count` elements in the order of their addresses."""
    first = min(first, array.size)
    return array.view(array.dtype, [min(count, array.size - first)], [1], first)


def pieces(at: Place, keys: Array, *others: Array) -> Iterable[Sequence[Array]]:
    """The arrays cut at the same keys, so that Ctrl-C can end a long call between two pieces.

    Each of the `others` has the same number of elements for every key, and lies in their order.
    """
    if at.device != HOST or keys.size <= PIECE:
        return [(keys, *others)]
    widths = [(each, each.size // keys.size) for each in (keys, *others)]
    return (
        [part(each, first * width, PIECE * width) for each, width in widths]
        for first in range(0, keys.size, PIECE)
    )


def output_view(out: Any, at: Place, what: str) -> Array:
    """The `view` of an array that a call is to write to."""
    if not hasattr(out, "__dlpack__"):
        raise TypeError(f"{what} must be an array, not {type(out).__name__}")
    autograd.check_output(out, what)
    target = view(out, at, what, to_write=True)
    if not (out.flags.writeable if isinstance(out, np.ndarray) else target.writable):
        raise ValueError(f"{what} is read-only")
    # Before DLPack 1, a copy shows only in that a second export lies elsewhere.
    is_unknown = _known_library(out) is None and target.size != 0
    if is_unknown and view(out, at, what, to_write=True).address != target.address:
        raise TypeError(f"{what} cannot be used: {_ONLY_A_COPY}")
    return target


@contextmanager
def writing(
    out: Any,
    shape: Sequence[int],
    at: Place,
    strides: Sequence[int] | None = None,
    what: str = "out",
) -> Iterator[Array]:
    """An array with `strides`, or in C order, whose contents are in `out` after the block."""
    target = output_view(out, at, what)
    if target.shape != list(shape):
        raise ValueError(f"{what} has shape {tuple(target.shape)}, but must have {tuple(shape)}")
    if target.size and any(s == 0 and n > 1 for s, n in zip(target.strides, shape, strict=True)):
        raise ValueError(f"{what} is broadcast, so its elements share memory")
    strides = _c_strides(shape) if strides is None else strides
    autograd.mark_written(out)
    if _laid_out_as(target, strides):
        yield target
    else:
        scratch = empty(shape, target.dtype, beside(target, at), strides)
        yield scratch
        _core.copy(scratch, target, at)
    if isinstance(out, np.ndarray) and not _is_plain(out):
        out[...] = to_numpy(target, at)


@contextmanager
def updating(out: Any, what: str, shape: Sequence[int], dtype: str, at: Place) -> Iterator[Array]:
    """The contents of `out`, in C order on the device of `at`. They go back after the block."""
    with writing(out, shape, at, what=what) as target:
        if target.dtype != dtype:
            raise TypeError(f"{what} is {target.dtype}, but must be {dtype}")
        contents = moved(packed(view(out, at, what), at), at.device, at)
        yield contents
        if contents.address != target.address:
            _core.copy(contents, target, at)
