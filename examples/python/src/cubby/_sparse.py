"""`geam` on the CSR matrices of SciPy, CuPy and PyTorch, and on raw addresses."""

import sys
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from . import _arrays as arrays
from . import _core
from ._core import Array, Place
from ._numbers import dtype_name, is_scalar

_VALUES = ("float32", "float64", "complex64", "complex128", "int32", "int64")
_INDICES = ("int32", "int64")

# Every entry would cross the link twice, which takes about as long as this many cores' merging.
_GPU_BEATS_CORES = 2

Matrix = TypeVar("Matrix")
_Arrays = tuple[Array, Array, Array]


@dataclass(frozen=True)
class RawCSR:
    """A zero-based CSR matrix given by addresses, ready in the order of the CUDA `stream`.

    One that `geam` returns owns its arrays, and frees them on that stream when it is collected.
    """

    shape: tuple[int, int]
    nnz: int
    indptr: int
    indices: int
    data: int
    dtype: object
    index_dtype: object = "int32"
    device: object = "cuda"
    stream: int = 0
    _owned: object = field(default=None, repr=False, compare=False)


def _kind(matrix: Any, name: str) -> str:
    if isinstance(matrix, RawCSR):
        return "raw"
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(matrix, torch.Tensor):
        if matrix.layout != torch.sparse_csr:
            raise TypeError(f"{name} has layout {matrix.layout}; convert it with to_sparse_csr()")
        return "PyTorch"
    if not hasattr(matrix, "tocsr"):
        raise TypeError(f"{name} must be a sparse CSR matrix, not {type(matrix).__name__}")
    if matrix.format != "csr":
        raise TypeError(f"{name} is in {matrix.format} format; convert it with tocsr()")
    return "SciPy" if isinstance(matrix.data, np.ndarray) else "CuPy"


def _parts(matrix: Any, kind: str) -> list[Any]:
    if kind == "PyTorch":
        return [matrix.crow_indices(), matrix.col_indices(), matrix.values()]
    if kind == "SciPy":  # Its arrays may have room to spare.
        return [matrix.indptr, matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz]]
    return [matrix.indptr, matrix.indices, matrix.data]


def _widened(part: Any) -> Any:
    return part.long() if hasattr(part, "long") else part.astype("int64")


def _raw_arrays(matrix: RawCSR, device: int) -> _Arrays:
    if min(*matrix.shape, matrix.nnz, matrix.indptr, matrix.indices, matrix.data) < 0:
        raise ValueError(f"sizes and addresses cannot be negative: {matrix}")
    index = dtype_name(matrix.index_dtype, "index_dtype", _INDICES)
    value = dtype_name(matrix.dtype, "dtype", _VALUES)
    return (
        Array.from_address(matrix.indptr, matrix.shape[0] + 1, index, device),
        Array.from_address(matrix.indices, matrix.nnz, index, device),
        Array.from_address(matrix.data, matrix.nnz, value, device),
    )


def _add(
    alpha: Any,
    a: _Arrays,
    beta: Any,
    b: _Arrays,
    shape: Any,
    at: Place,
    on_host: bool,
    room: _Arrays | None = None,
) -> _Arrays:
    dtype = dtype_name(a[2].dtype, "the type of a matrix's values", _VALUES)
    index = dtype_name(a[0].dtype, "the type of a matrix's indices", _INDICES)
    if b[2].dtype != dtype:
        raise TypeError(f"A is {dtype} but B is {b[2].dtype}; convert one of them")
    if {part.dtype for part in (*a[:2], *b[:2])} != {index}:
        raise TypeError("the matrices' indices must have one type")
    for name, (offsets, columns, values) in ("A", a), ("B", b):
        if offsets.shape != [shape[0] + 1] or values.shape != columns.shape:
            raise ValueError(f"the arrays of {name} do not match each other and its shape")
    return _core.geam(
        shape[1],
        _factor(alpha, dtype, "alpha"),
        a,
        _factor(beta, dtype, "beta"),
        b,
        on_host,
        room,
        at,
    )


def _factor(number: Any, dtype: str, name: str) -> Array:
    """As in NumPy, a Python float takes the precision of the matrix."""
    if not is_scalar(number):
        raise TypeError(f"{name} must be one number")
    if type(number) in (float, complex) and dtype in ("float32", "complex64"):
        with np.errstate(all="ignore"):
            rounded = np.complex64(number)
        if np.isfinite(rounded) == np.isfinite(number) and (rounded == 0) == (number == 0):
            number = rounded if type(number) is complex else rounded.real
    at = arrays.place_of(number)
    return arrays.moved(arrays.typed(number, dtype, at, name), arrays.HOST, at)


def _geam_raw(alpha: Any, a: RawCSR, beta: Any, b: RawCSR) -> RawCSR:
    at = Place(arrays.device_number(a.device), a.stream, None)
    if (arrays.device_number(b.device), b.stream) != (at.device, at.stream):
        raise ValueError("A and B must have the same device and stream")
    result = _add(
        alpha,
        _raw_arrays(a, at.device),
        beta,
        _raw_arrays(b, at.device),
        a.shape,
        at,
        at.device == arrays.HOST,
    )
    offsets, columns, values = result
    return RawCSR(
        a.shape,
        values.size,
        offsets.address,
        columns.address,
        values.address,
        values.dtype,
        offsets.dtype,
        arrays.device_name(at.device),
        at.stream,
        result,
    )


def geam(alpha: complex, A: Matrix, beta: complex, B: Matrix, *, device: object = None) -> Matrix:
    """Returns alpha A + beta B, as a new matrix of the same kind with sorted rows.

    Its pattern is the union of theirs, so entries that cancel stay as stored zeros. Rows that are
    unsorted or have duplicates give the right sum, more slowly, and are not changed. Offsets and
    column ranges are checked for matrices in host memory, and trusted on a device.
    """
    a: Any = A
    b: Any = B
    kind = _kind(a, "A")
    if _kind(b, "B") != kind:
        raise TypeError(f"A is a {kind} matrix but B is a {_kind(b, 'B')} matrix")
    if len(a.shape) != 2 or tuple(a.shape) != tuple(b.shape):
        raise ValueError(
            f"A and B must be matrices of one shape, not {tuple(a.shape)} and {tuple(b.shape)}"
        )
    result: Matrix
    if kind == "raw":
        if device is not None:
            raise ValueError("raw matrices name their own device")
        result = _geam_raw(alpha, a, beta, b)  # type: ignore[assignment]
        return result

    parts = _parts(a, kind) + _parts(b, kind)
    entries = len(parts[2]) + len(parts[5])
    mixed = len({str(parts[i].dtype) for i in (0, 1, 3, 4)}) > 1
    if mixed or (entries >= 2**31 and kind != "CuPy"):
        parts = [part if i % 3 == 2 else _widened(part) for i, part in enumerate(parts)]
    at = arrays.choose_place(device, entries, _GPU_BEATS_CORES, *parts)
    ready = [
        arrays.moved(arrays.packed(arrays.view(p, at, "a matrix"), at), at.device, at)
        for p in parts
    ]
    left, right = (ready[0], ready[1], ready[2]), (ready[3], ready[4], ready[5])
    if arrays.is_gpu_tensor(parts[2]):
        # Room for the largest sum, as SciPy leaves, saves copying it into PyTorch's memory.
        room = (
            arrays.result(parts[2], left[0].shape, left[0].dtype, at),
            arrays.result(parts[2], [entries], left[1].dtype, at),
            arrays.result(parts[2], [entries], left[2].dtype, at),
        )
        total = _add(alpha, left, beta, right, a.shape, at, False, room)
        offsets, columns, values = (room[i].tensor[: total[i].size] for i in range(3))
    else:
        on_host = arrays.device_of(parts[2]) == arrays.HOST
        total = _add(alpha, left, beta, right, a.shape, at, on_host)
        offsets, columns, values = (arrays.like(parts[2], part, at) for part in total)

    if kind == "PyTorch":
        torch = sys.modules["torch"]
        result = torch.sparse_csr_tensor(offsets, columns, values, a.shape, check_invariants=False)
        return result
    made = type(a)((values, columns, offsets), shape=a.shape)
    made.has_canonical_format = True
    result = made
    return result
