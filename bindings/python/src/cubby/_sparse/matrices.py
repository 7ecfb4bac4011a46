"""Imports and exports the sparse matrices of SciPy, CuPy and PyTorch, and raw addresses."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from .. import _arrays as arrays
from .. import _core
from .._arrays.autograd import detached_tensor
from .._arrays.dtypes import as_array, cast_exactly, dtype_name, name_of, python_scalar
from .._arrays.protocols import Device, DTypeLike
from .._core import Array, Context

INEXACT = ("float32", "float64", "complex64", "complex128")
VALUES = (*INEXACT, "int32", "int64")
INDICES = ("int32", "int64")
_PLAIN = frozenset((int, float))

# Copying every entry to the GPU and back takes as long as merging them on this many cores.
BREAK_EVEN_CORES = 2

CSRArrays = tuple[Array, Array, Array]

_calls_for = functools.cache(_core.SparseCalls.of)


class SparseMatrix(Protocol):
    """A matrix of SciPy, CuPy or PyTorch, or a `RawCSR`."""

    @property
    def shape(self) -> tuple[int, ...]: ...


MatrixT = TypeVar("MatrixT", bound=SparseMatrix)
ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class RawCSR:
    """A zero-based CSR matrix given by addresses, ready in the order of the CUDA `stream`.

    One that cubby returns owns its arrays, and frees them on that stream when it is collected.
    """

    shape: tuple[int, int]
    nnz: int
    indptr: int
    indices: int
    data: int
    dtype: DTypeLike
    index_dtype: DTypeLike = "int32"
    device: Device = "cuda"
    stream: int = 0
    _owned: object = field(default=None, repr=False, compare=False)


@dataclass(slots=True)
class _Compressed:
    """Offsets, indices and values in their library, by row or else by column."""

    name: str
    library: str
    csr_type: Any
    shape: tuple[Any, ...]
    offsets: Any = None
    indices: Any = None
    values: Any = None
    by_column: bool = False
    was_csr: bool = False


def _checked_coo(torch: Any, matrix: Any, name: str) -> Any:
    """Checks the indices and drops `is_coalesced`, both of which `to_sparse_csr` would trust."""
    # PyTorch's manual gives these two as the way to read a tensor that is not coalesced.
    indices, values = matrix._indices(), matrix._values()
    extremes = torch.stack(indices.aminmax(dim=1), 1).tolist() if indices.numel() else []
    for axis, size, pair in zip(("row", "column"), matrix.shape, extremes, strict=False):
        for index in pair:
            if not 0 <= index < size:
                raise ValueError(f"{name} has an entry in {axis} {index}, but has {size} {axis}s")
    return torch.sparse_coo_tensor(indices, values, matrix.shape, check_invariants=False)


def _checked(matrix: Any) -> Any:
    """A matrix of SciPy or CuPy that is safe to convert, since `tocsr` trusts indices and flags."""
    if matrix.format == "coo":
        return type(matrix)((matrix.data, (matrix.row, matrix.col)), shape=matrix.shape)
    if matrix.format == "bsr":
        matrix = type(matrix)(matrix)  # The check may replace its arrays.
        matrix.check_format()
    return matrix


def _from_torch(torch: Any, matrix: Any, shape: tuple[int, int], name: str) -> _Compressed:
    matrix, layout = detached_tensor(torch, matrix, name), matrix.layout
    was_csr, by_column = layout is torch.sparse_csr, layout is torch.sparse_csc
    if layout is torch.sparse_coo:
        matrix = _checked_coo(torch, matrix, name).to_sparse_csr()
    elif not (was_csr or by_column):
        raise TypeError(f"{name} has layout {layout}; convert it with to_sparse_csr()")
    offsets = matrix.ccol_indices() if by_column else matrix.crow_indices()
    indices = matrix.row_indices() if by_column else matrix.col_indices()
    values = matrix.values()
    if values.is_conj() or values.is_neg():
        values = values.resolve_conj().resolve_neg()
    return _Compressed(name, "PyTorch", None, shape, offsets, indices, values, by_column, was_csr)


def _read(matrix: Any, name: str) -> _Compressed:
    if isinstance(matrix, RawCSR):
        return _Compressed(name, "raw", RawCSR, tuple(matrix.shape))
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(matrix, torch.Tensor)
    if not is_tensor and not hasattr(matrix, "tocsr"):
        raise TypeError(f"{name} must be a sparse matrix, not {type(matrix).__name__}")
    shape = tuple(matrix.shape)
    if len(shape) != 2:
        raise ValueError(f"{name} must have two axes, not shape {shape}")
    if is_tensor:
        return _from_torch(torch, matrix, shape, name)
    was_csr, by_column = matrix.format == "csr", matrix.format == "csc"
    csr = matrix if was_csr else matrix.T if by_column else _checked(matrix).tocsr()
    library, indices, values = "CuPy", csr.indices, csr.data
    if isinstance(values, np.ndarray):
        used = slice(csr.nnz)  # Its arrays may be longer.
        library, indices, values = "SciPy", indices[used], values[used]
    return _Compressed(
        name, library, type(csr), shape, csr.indptr, indices, values, by_column, was_csr
    )


def _check_library(first: _Compressed, other: _Compressed) -> None:
    if other.library != first.library:
        raise TypeError(
            f"{first.name} is a {first.library} matrix but {other.name} is a {other.library} matrix"
        )


def _raw_arrays(matrix: RawCSR, ctx: Context) -> CSRArrays:
    if (arrays.device_index(matrix.device), matrix.stream) != (ctx.device, ctx.stream):
        raise ValueError("the matrices must have the same device and stream")
    if min(*matrix.shape, matrix.nnz, matrix.indptr, matrix.indices, matrix.data) < 0:
        raise ValueError(f"sizes and addresses cannot be negative: {matrix}")
    index = dtype_name(matrix.index_dtype, "index_dtype", INDICES)
    value = dtype_name(matrix.dtype, "dtype", VALUES)
    return (
        Array.from_address(matrix.indptr, matrix.shape[0] + 1, index, ctx.device),
        Array.from_address(matrix.indices, matrix.nnz, index, ctx.device),
        Array.from_address(matrix.data, matrix.nnz, value, ctx.device),
    )


@functools.lru_cache(maxsize=256)
def promoted(allowed: tuple[str, ...], *dtypes: Any) -> str:
    """The type that NumPy gives a sum of these."""
    names = set(map(name_of, dtypes))
    if len(names) > 1:
        names = {np.result_type(*(name.replace("bfloat16", "float32") for name in names)).name}
    name = names.pop()
    return name if name in allowed else dtype_name(name, "the type of a matrix's values", allowed)


def dense(given: Any, what: str, axes: int = 1) -> Any:
    """An array of any library, with one axis or two."""
    found = given if hasattr(given, "__dlpack__") else as_array(given, what)
    if len(found.shape) != axes:
        wanted = "one axis" if axes == 1 else "two axes"
        raise ValueError(f"{what} must have {wanted}, not shape {tuple(found.shape)}")
    return found


def cast(part: Any, dtype: str, ctx: Context, what: str) -> Array:
    """An array of any library, in C order, as `dtype` and on the device of `ctx`."""
    if name_of(part.dtype) != dtype:
        is_tensor = not hasattr(part, "astype")
        part = part.to(getattr(sys.modules["torch"], dtype)) if is_tensor else part.astype(dtype)
    return arrays.import_to_device(part, ctx, what)


def scalars(named: Mapping[str, Any], dtype: str) -> Array:
    """A float takes the precision of the matrix, unless that makes it zero or infinite."""
    names, given = tuple(named), tuple(named.values())
    if not _PLAIN.issuperset(map(type, given)):
        given = tuple(map(python_scalar, given, names))
        if not _PLAIN.issuperset(map(type, given)):
            return _scalars(names, given, dtype)
    return _cached_scalars(names, given, dtype, repr(given))


def _scalars(names: tuple[str, ...], given: tuple[Any, ...], dtype: str) -> Array:
    numbers = []
    for name, number in zip(names, given, strict=True):
        if type(number) in (float, complex) and dtype in ("float32", "complex64"):
            with np.errstate(all="ignore"):
                rounded = np.complex64(number)
            if np.isfinite(rounded) == np.isfinite(number) and (rounded == 0) == (number == 0):
                number = rounded if type(number) is complex else rounded.real
        numbers.append(cast_exactly(number, dtype, name))
    return arrays.import_array(np.stack(numbers), arrays.HOST_CONTEXT, "the scalars")


@functools.lru_cache(maxsize=256)
def _cached_scalars(names: tuple[str, ...], given: tuple[Any, ...], dtype: str, text: str) -> Array:
    """`text` is in the cache key because -0.0 == 0.0, and 1.0 == 1."""
    return _scalars(names, given, dtype)


class Operands:
    """Matrices of one library, as CSR of one type on the device of a call.

    The types of the `others`, which are dense arrays, count towards that type. With `as_stored`,
    their values keep their order, and a CSC matrix is marked as a transpose.
    """

    def __init__(
        self,
        named: Mapping[str, Any],
        allowed: tuple[str, ...],
        device: Device,
        *others: Any,
        as_stored: bool = False,
    ) -> None:
        self._given = given = list(map(_read, named.values(), named))
        first = given[0]
        for other in given[1:]:
            _check_library(first, other)
        if as_stored and not all(each.was_csr or each.by_column for each in given):
            raise TypeError("a plan needs CSR or CSC matrices of SciPy, CuPy or PyTorch")
        self.shapes: list[tuple[int, int]] = [each.shape for each in given]
        self.shape = self.shapes[0]
        self.like = first.values
        if first.library == "raw":
            parts = self._import_raw(list(named.values()), allowed, device)
        else:
            parts = self._import(allowed, device, others)
        self.calls = _calls_for(self.dtype)
        self._parts, self._as_stored = parts, as_stored
        self.matrices = list(map(self._by_row, given, parts))
        self.factory = CSRFactory(first.library, first.csr_type, self.like)

    @property
    def is_stored_csr(self) -> bool:
        return all(each.was_csr for each in self._given)

    def check_one_shape(self) -> None:
        first = self._given[0]
        for other in self._given:
            if other.shape != first.shape:
                raise ValueError(
                    f"{first.name} and {other.name} must be matrices of one shape, "
                    f"not {first.shape} and {other.shape}"
                )

    def widening(self, call: Callable[..., ResultT]) -> ResultT:
        """Calls it with the matrices and the context, and with int64 indices if int32 overflow."""
        try:
            return call(*self.matrices, self.ctx)
        except OverflowError:
            if self.index_dtype == "int64" or not self.factory.has_int64():
                raise
        wide = [
            (
                arrays.astype(offsets, "int64", self.ctx),
                arrays.astype(indices, "int64", self.ctx),
                values,
            )
            for offsets, indices, values in self._parts
        ]
        return call(*map(self._by_row, self._given, wide), self.ctx)

    def _import_raw(
        self, matrices: list[RawCSR], allowed: tuple[str, ...], device: Device
    ) -> list[CSRArrays]:
        if device is not None:
            raise ValueError("raw matrices name their own device")
        self.ctx = Context(arrays.device_index(matrices[0].device), matrices[0].stream)
        parts = [_raw_arrays(matrix, self.ctx) for matrix in matrices]
        if len({(offsets.dtype, values.dtype) for offsets, _, values in parts}) > 1:
            raise TypeError("raw matrices must have the same dtype and index_dtype")
        self.entries = sum(values.size for _, _, values in parts)
        self.dtype = promoted(allowed, parts[0][2].dtype)
        self.index_dtype = parts[0][0].dtype
        return parts

    def _import(
        self, allowed: tuple[str, ...], device: Device, others: Sequence[Any]
    ) -> list[CSRArrays]:
        numbers, entries, narrow = [], 0, True
        for each in self._given:
            numbers.append(each.values)
            entries += each.values.shape[0]
            narrow &= name_of(each.offsets.dtype) == name_of(each.indices.dtype) == "int32"
        numbers += others
        fits = entries < 2**31 or self._given[0].library == "CuPy"
        self.entries = entries
        self.dtype = dtype = promoted(allowed, *[each.dtype for each in numbers])
        self.index_dtype = index_dtype = "int32" if narrow and fits else "int64"
        self.ctx = ctx = arrays.choose_context(
            device, entries, BREAK_EVEN_CORES, arrays.context_of(*numbers)
        )
        return [
            (
                cast(each.offsets, index_dtype, ctx, "a matrix"),
                cast(each.indices, index_dtype, ctx, "a matrix"),
                cast(each.values, dtype, ctx, "a matrix"),
            )
            for each in self._given
        ]

    def _by_row(self, given: _Compressed, csr: CSRArrays) -> _core.Matrix:
        lines, length = given.shape[::-1] if given.by_column else given.shape
        if csr[0].shape != [lines + 1] or csr[2].shape != csr[1].shape:
            raise ValueError(f"the arrays of {given.name} do not match each other and its shape")
        matrix = _core.Matrix(length, csr, given.by_column and self._as_stored)
        if given.by_column and not self._as_stored:
            return _core.Matrix(lines, self.calls.transpose(matrix, self.ctx), False)
        return matrix


@dataclass(slots=True)
class CSRFactory:
    """Makes canonical CSR matrices of one library, on the device of the array `like`."""

    library: str
    csr_type: Any
    like: Any

    def __call__(self, csr: CSRArrays, shape: tuple[int, int], ctx: Context) -> Any:
        offsets, columns, values = csr
        if self.library != "raw":
            # The offsets are never empty, so their export waits for all three.
            entries = [arrays.export_async(self.like, part, ctx) for part in (columns, values)]
            return self.from_parts([arrays.export(self.like, offsets, ctx), *entries], shape)
        addresses = offsets.address, columns.address, values.address
        device = arrays.device_name(ctx.device)
        return RawCSR(
            shape, values.size, *addresses, values.dtype, offsets.dtype, device, ctx.stream, csr
        )

    def has_int64(self) -> bool:
        """Whether a result may have wider indices than its operands."""
        return self.library != "raw" and (self.library != "CuPy" or _has_int64(self.csr_type))

    def from_parts(self, parts: Sequence[Any], shape: tuple[int, int]) -> Any:
        offsets, columns, values = parts
        if self.library == "PyTorch":
            torch = sys.modules["torch"]
            return torch.sparse_csr_tensor(offsets, columns, values, shape, check_invariants=False)
        if self.library == "CuPy" and (columns.dtype == np.int32 or _has_int64(self.csr_type)):
            # CuPy's constructor would synchronise to check the arrays, and `copy.copy` is slow.
            made = object.__new__(self.csr_type)
            vars(made).update(vars(_empty_shell(self.csr_type, shape)))
            made.data, made.indices, made.indptr = values, columns, offsets
        else:
            made = self.csr_type((values, columns, offsets), shape=shape)
        made.has_canonical_format = True
        return made


@functools.cache
def _has_int64(csr_type: Any) -> bool:
    """Whether this version of CuPy has matrices with 64-bit indices."""
    try:
        return bool(csr_type((1, 2**31)).indices.dtype == np.int64)
    except (ValueError, OverflowError):
        return False


@functools.lru_cache(maxsize=64)
def _empty_shell(csr_type: Any, shape: tuple[int, int]) -> Any:
    """A matrix that has only a shape, and so holds no GPU memory."""
    shell = csr_type(shape)
    shell.data = shell.indices = shell.indptr = None
    return shell
