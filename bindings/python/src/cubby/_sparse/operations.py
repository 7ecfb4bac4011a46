"""Sums, transposes and products of sparse matrices."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

from .. import _arrays as arrays
from .._interrupts import interruptible
from . import matrices
from .matrices import INEXACT, VALUES, Operands

Matrix = TypeVar("Matrix")


@interruptible
def geam(alpha: complex, A: Matrix, beta: complex, B: Matrix, *, device: object = None) -> Matrix:
    """Returns alpha A + beta B, as a new CSR matrix of the same library with sorted rows.

    The matrices may be in any of their library's formats, and their types are promoted as NumPy
    promotes them. The pattern is the union of theirs, so entries that cancel stay as stored zeros.
    Rows that are unsorted or have duplicates give the right sum, more slowly, and are not changed.
    """
    given = Operands({"A": A, "B": B}, VALUES, device)
    at, (a, b) = given.at, given.matrices
    factors = matrices.scalars({"alpha": alpha, "beta": beta}, given.dtype)
    if not arrays.is_gpu_tensor(given.model):
        return cast(Matrix, given.maker(given.calls.geam(factors, a, b, None, at), given.shape, at))
    # Room for the largest sum, as SciPy leaves, saves copying it into PyTorch's memory.
    room = (
        arrays.result(given.model, [given.shape[0] + 1], given.index_dtype, at),
        arrays.result(given.model, [given.entries], given.index_dtype, at),
        arrays.result(given.model, [given.entries], given.dtype, at),
    )
    entries = given.calls.geam(factors, a, b, room, at)[2].size
    parts = [room[0].tensor, room[1].tensor[:entries], room[2].tensor[:entries]]
    return cast(Matrix, given.maker.from_parts(parts, given.shape))


def named_terms(terms: Sequence[Any]) -> dict[str, Any]:
    if not isinstance(terms, Sequence):
        raise TypeError(f"terms must be a list of matrices, not {type(terms).__name__}")
    if not terms:
        raise ValueError("terms is empty")
    return {f"terms[{i}]": term for i, term in enumerate(terms)}


def named_scalars(scalars: Sequence[complex], terms: int) -> dict[str, Any]:
    if len(scalars) != terms:
        raise ValueError(f"there are {len(scalars)} scalars for {terms} terms")
    return {f"scalars[{i}]": scalar for i, scalar in enumerate(scalars)}


@interruptible
def linear_combination(
    scalars: Sequence[complex], terms: Sequence[Matrix], *, device: object = None
) -> Matrix:
    """The sum of each scalar times its term, as `geam` would give it but with no temporaries."""
    given = Operands(named_terms(terms), INEXACT, device)
    factors = matrices.scalars(named_scalars(scalars, len(terms)), given.dtype)
    total = given.calls.linear_combination(factors, given.matrices, given.at)
    return cast(Matrix, given.maker(total, given.shape, given.at))


@interruptible
def transpose(A: Matrix, *, device: object = None) -> Matrix:
    """The transpose, as a new CSR matrix with sorted rows and with duplicates summed."""
    given = Operands({"A": A}, VALUES, device)
    flipped = given.calls.transpose(given.matrices[0], given.at)
    return cast(Matrix, given.maker(flipped, (given.shape[1], given.shape[0]), given.at))


@interruptible
def spmv(
    A: Any, x: Any, y: Any = None, *, alpha: complex = 1, beta: complex = 0, device: object = None
) -> Any:
    """Returns alpha A x + beta y, in `y` or in a new vector beside `x`.

    The result has the same bits in every run. With a zero beta, `y` is not read. A GPU finds a
    malformed matrix as it multiplies, so a `y` there is overwritten before the ValueError.
    """
    x = matrices.vector(x, "x")
    if y is not None and not hasattr(y, "__dlpack__"):
        raise TypeError(f"y must be an array, not {type(y).__name__}")
    given = Operands({"A": A}, INEXACT, device, *([x] if y is None else [x, y]))
    at, (rows, columns) = given.at, given.shape
    factors = matrices.scalars({"alpha": alpha, "beta": beta}, given.dtype)
    for name, vector, length in ("x", x, columns), ("y", y, rows):
        if vector is not None and tuple(vector.shape) != (length,):
            raise ValueError(f"{name} has shape {tuple(vector.shape)}, but A has {given.shape}")
    if y is None and beta != 0:
        raise ValueError("beta is not 0, so y is needed")
    vector = matrices.cast(x, given.dtype, at, "x")
    if y is None:
        product = arrays.result(x, [rows], given.dtype, at)
        given.calls.spmv(factors, given.matrices[0], vector, product, at)
        return arrays.like(x, product, at)
    with arrays.updating(y, "y", [rows], given.dtype, at) as product:
        given.calls.spmv(factors, given.matrices[0], vector, product, at)
    return y
