"""Sparse matrices of SciPy, CuPy and PyTorch, and raw addresses: the ways in and out."""

import functools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _arrays as arrays
from .. import _core
from .._arrays.autograd import detached
from .._arrays.dtypes import as_array, dtype_name, exactly, name_of, plain_number
from .._core import Array, Place

INEXACT = ("float32", "float64", "complex64", "complex128")
VALUES = (*INEXACT, "int32", "int64")
INDICES = ("int32", "int64")

# Every entry would cross the link twice, which takes about as long as this many cores' merging.
GPU_BEATS_CORES = 2

CSRArrays = tuple[Array, Array, Array]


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
    dtype: object
    index_dtype: object = "int32"
    device: object = "cuda"
    stream: int = 0
    _owned: object = field(default=None, repr=False, compare=False)


@dataclass
class _Given:
    """Offsets, indices and values in their library, by row or else by column."""

    library: str
    csr_type: Any
    parts: list[Any]
    by_column: bool = False
    was_csr: bool = False


def _checked_coo(torch: Any, matrix: Any, name: str) -> Any:
    """Without its flag. PyTorch's conversion would trust that, and the indices too."""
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


def _from_torch(torch: Any, matrix: Any, name: str) -> _Given:
    matrix = detached(matrix, name)
    was_csr = matrix.layout == torch.sparse_csr
    if matrix.layout == torch.sparse_coo:
        matrix = _checked_coo(torch, matrix, name).to_sparse_csr()
    if matrix.layout == torch.sparse_csr:
        pattern = [matrix.crow_indices(), matrix.col_indices()]
    elif matrix.layout == torch.sparse_csc:
        pattern = [matrix.ccol_indices(), matrix.row_indices()]
    else:
        raise TypeError(f"{name} has layout {matrix.layout}; convert it with to_sparse_csr()")
    values = matrix.values().resolve_conj().resolve_neg()
    return _Given("PyTorch", None, [*pattern, values], matrix.layout == torch.sparse_csc, was_csr)


def _read(matrix: Any, name: str) -> _Given:
    if isinstance(matrix, RawCSR):
        return _Given("raw", RawCSR, [])
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(matrix, torch.Tensor)
    if not is_tensor and not hasattr(matrix, "tocsr"):
        raise TypeError(f"{name} must be a sparse matrix, not {type(matrix).__name__}")
    if len(matrix.shape) != 2:
        raise ValueError(f"{name} must have two axes, not shape {tuple(matrix.shape)}")
    if is_tensor:
        return _from_torch(torch, matrix, name)
    by_column = matrix.format == "csc"
    csr = matrix.T if by_column else _checked(matrix).tocsr()
    if isinstance(csr.data, np.ndarray):  # Its arrays may have room to spare.
        parts = [csr.indptr, csr.indices[: csr.nnz], csr.data[: csr.nnz]]
        return _Given("SciPy", type(csr), parts, by_column, matrix.format == "csr")
    return _Given(
        "CuPy", type(csr), [csr.indptr, csr.indices, csr.data], by_column, matrix.format == "csr"
    )


def _raw_arrays(matrix: RawCSR, at: Place) -> CSRArrays:
    if (arrays.device_number(matrix.device), matrix.stream) != (at.device, at.stream):
        raise ValueError("the matrices must have the same device and stream")
    if min(*matrix.shape, matrix.nnz, matrix.indptr, matrix.indices, matrix.data) < 0:
        raise ValueError(f"sizes and addresses cannot be negative: {matrix}")
    index = dtype_name(matrix.index_dtype, "index_dtype", INDICES)
    value = dtype_name(matrix.dtype, "dtype", VALUES)
    return (
        Array.from_address(matrix.indptr, matrix.shape[0] + 1, index, at.device),
        Array.from_address(matrix.indices, matrix.nnz, index, at.device),
        Array.from_address(matrix.data, matrix.nnz, value, at.device),
    )


def promoted(dtypes: Sequence[Any], allowed: Sequence[str]) -> str:
    """The type that NumPy gives a sum of these."""
    names = set(map(name_of, dtypes))
    if len(names) > 1:
        names = {np.result_type(*(name.replace("bfloat16", "float32") for name in names)).name}
    name = names.pop()
    return name if name in allowed else dtype_name(name, "the type of a matrix's values", allowed)


def vector(given: Any, what: str) -> Any:
    """An array of any library, with one axis."""
    found = given if hasattr(given, "__dlpack__") else as_array(given, what)
    if len(found.shape) != 1:
        raise ValueError(f"{what} must have one axis, not shape {tuple(found.shape)}")
    return found


def cast(part: Any, dtype: str, at: Place, what: str) -> Array:
    """An array of any library, in C order, as `dtype` and on the device of `at`."""
    if name_of(part.dtype) != dtype:
        is_tensor = not hasattr(part, "astype")
        part = part.to(getattr(sys.modules["torch"], dtype)) if is_tensor else part.astype(dtype)
    return arrays.moved(arrays.packed(arrays.view(part, at, what), at), at.device, at)


def scalars(named: Mapping[str, Any], dtype: str) -> Array:
    """A float takes the precision of the matrix, unless that makes it zero or infinite."""
    numbers = tuple(
        (name, plain_number(detached(given, name), name)) for name, given in named.items()
    )
    is_plain = all(type(number) in (int, float) for _, number in numbers)
    return (_cached_scalars if is_plain else _scalars)(numbers, dtype, repr(numbers))


def _scalars(named: tuple[tuple[str, Any], ...], dtype: str, spelling: str) -> Array:
    """To the cache, only `spelling` tells -0.0 from 0.0, and 1.0 from 1."""
    numbers = []
    for name, number in named:
        if type(number) in (float, complex) and dtype in ("float32", "complex64"):
            with np.errstate(all="ignore"):
                rounded = np.complex64(number)
            if np.isfinite(rounded) == np.isfinite(number) and (rounded == 0) == (number == 0):
                number = rounded if type(number) is complex else rounded.real
        numbers.append(exactly(number, dtype, name))
    return arrays.view(np.stack(numbers), arrays.ON_HOST, "the scalars")


_cached_scalars = functools.lru_cache(maxsize=256)(_scalars)


class Operands:
    """Matrices of one library and shape, as CSR of one type on the device of a call.

    The types of the `others`, which are dense arrays, count towards that type.
    """

    def __init__(
        self, named: Mapping[str, Any], allowed: Sequence[str], device: object, *others: Any
    ) -> None:
        given = {name: _read(matrix, name) for name, matrix in named.items()}
        first_name, first = next(iter(given.items()))
        self.shape: tuple[int, int] = tuple(named[first_name].shape)
        for name, each in given.items():
            if each.library != first.library:
                raise TypeError(
                    f"{first_name} is a {first.library} matrix "
                    f"but {name} is a {each.library} matrix"
                )
            if tuple(named[name].shape) != self.shape:
                raise ValueError(
                    f"{first_name} and {name} must be matrices of one shape, "
                    f"not {self.shape} and {tuple(named[name].shape)}"
                )
        read = list(given.values())
        if first.library == "raw":
            self._adopt(given, self._take_raw(list(named.values()), allowed, device))
        elif device is not None or others or not self._take_as_they_are(read, allowed):
            self._adopt(given, self._take(read, allowed, device, others))
        self._given = read
        self.maker = Maker(first.library, first.csr_type, self.model)

    @property
    def calls(self) -> _core.SparseCalls:
        return _core.SparseCalls.of(self.dtype)

    @property
    def is_stored_csr(self) -> bool:
        return all(each.was_csr for each in self._given)

    def _adopt(self, given: Mapping[str, _Given], parts: list[CSRArrays]) -> None:
        self.entries = sum(values.size for _, _, values in parts)
        self.matrices = [
            self._by_row(name, each.by_column, csr)
            for (name, each), csr in zip(given.items(), parts, strict=True)
        ]

    def _take_raw(
        self, matrices: list[RawCSR], allowed: Sequence[str], device: object
    ) -> list[CSRArrays]:
        if device is not None:
            raise ValueError("raw matrices name their own device")
        self.at = Place(arrays.device_number(matrices[0].device), matrices[0].stream, None)
        parts = [_raw_arrays(matrix, self.at) for matrix in matrices]
        if len({(offsets.dtype, values.dtype) for offsets, _, values in parts}) > 1:
            raise TypeError("raw matrices must have the same dtype and index_dtype")
        self.model: Any = None
        self.dtype = promoted([parts[0][2].dtype], allowed)
        self.index_dtype = parts[0][0].dtype
        return parts

    def _take_as_they_are(self, given: list[_Given], allowed: Sequence[str]) -> bool:
        """The usual case, which is worth a short cut: on one GPU, and with nothing to convert."""
        self.model = given[0].parts[2]
        self.at = arrays.place_of(self.model)
        parts = []
        for each in given:
            if each.by_column or each.csr_type is not given[0].csr_type:
                return False
            parts += each.parts
        found = _core.plain_matrices(arrays.capsules(parts, self.at), *self.shape, self.at)
        if found is None:
            return False
        self.matrices, self.entries, self.index_dtype, self.dtype = found
        return self.entries < 2**31 and self.dtype in allowed and self.index_dtype in INDICES

    def _take(
        self, given: list[_Given], allowed: Sequence[str], device: object, others: Sequence[Any]
    ) -> list[CSRArrays]:
        values = [each.parts[2] for each in given]
        entries = sum(each.shape[0] for each in values)
        self.dtype = promoted([each.dtype for each in (*values, *others)], allowed)
        narrow = all(name_of(part.dtype) == "int32" for each in given for part in each.parts[:2])
        fits = entries < 2**31 or given[0].library == "CuPy"
        self.index_dtype = "int32" if narrow and fits else "int64"
        self.at = arrays.choose_place(
            device, entries, GPU_BEATS_CORES, arrays.place_of(*values, *others)
        )
        self.model = values[0]
        return [
            (
                cast(each.parts[0], self.index_dtype, self.at, "a matrix"),
                cast(each.parts[1], self.index_dtype, self.at, "a matrix"),
                cast(each.parts[2], self.dtype, self.at, "a matrix"),
            )
            for each in given
        ]

    def _by_row(self, name: str, by_column: bool, csr: CSRArrays) -> _core.Matrix:
        lines, length = self.shape[::-1] if by_column else self.shape
        if csr[0].shape != [lines + 1] or csr[2].shape != csr[1].shape:
            raise ValueError(f"the arrays of {name} do not match each other and its shape")
        matrix = _core.Matrix(length, csr)
        return _core.Matrix(lines, self.calls.transpose(matrix, self.at)) if by_column else matrix


@dataclass
class Maker:
    """Makes canonical CSR matrices of one library, on the device of the array `model`."""

    library: str
    csr_type: Any
    model: Any

    def __call__(self, csr: CSRArrays, shape: tuple[int, int], at: Place) -> Any:
        if self.library != "raw":
            return self.from_parts([arrays.like(self.model, part, at) for part in csr], shape)
        offsets, columns, values = csr
        addresses = offsets.address, columns.address, values.address
        device = arrays.device_name(at.device)
        return RawCSR(
            shape, values.size, *addresses, values.dtype, offsets.dtype, device, at.stream, csr
        )

    def from_parts(self, parts: Sequence[Any], shape: tuple[int, int]) -> Any:
        offsets, columns, values = parts
        if self.library == "PyTorch":
            torch = sys.modules["torch"]
            return torch.sparse_csr_tensor(offsets, columns, values, shape, check_invariants=False)
        if self.library == "CuPy" and hasattr(self.csr_type, "_from_parts"):
            # In the versions that have this, the constructor reads the arrays, and waits for that.
            return self.csr_type._from_parts(
                values, columns, offsets, shape, has_canonical_format=True
            )
        made = self.csr_type((values, columns, offsets), shape=shape)
        made.has_canonical_format = True
        return made
