"""Sums, transposes and products of sparse matrices."""

from collections.abc import Sequence
from typing import Any, cast

from .. import _arrays as arrays
from .._arrays.protocols import ArrayT, Device, HostData, OutT
from .._interrupts import interruptible
from . import matrices
from .matrices import INEXACT, VALUES, MatrixT, Operands, SparseMatrix


@interruptible
def geam(
    alpha: complex, A: MatrixT, beta: complex, B: MatrixT, *, device: Device = None
) -> MatrixT:
    """Returns alpha A + beta B, as a new CSR matrix of the same library with sorted rows.

    The matrices may be in any of their library's formats, and their types are promoted as NumPy
    promotes them. The pattern is the union of theirs, so entries that cancel stay as stored zeros.
    Rows that are unsorted or have duplicates give the right sum, more slowly, and are not changed.
    """
    given = Operands({"A": A, "B": B}, VALUES, device)
    ctx, like, (a, b) = given.ctx, given.like, given.matrices
    factors = matrices.scalars({"alpha": alpha, "beta": beta}, given.dtype)
    if not arrays.is_gpu_tensor(like):
        total = given.calls.geam(factors, a, b, None, ctx)
        return cast(MatrixT, given.factory(total, given.shape, ctx))
    # Allocating for the largest possible sum, as SciPy does, saves a copy into PyTorch's memory.
    offsets, offsets_out = arrays.empty_tensor(like, (given.shape[0] + 1,), given.index_dtype)
    columns, columns_out = arrays.empty_tensor(like, (given.entries,), given.index_dtype)
    values, values_out = arrays.empty_tensor(like, (given.entries,), given.dtype)
    entries = given.calls.geam(factors, a, b, (offsets_out, columns_out, values_out), ctx)[2].size
    # Shrinking moves nothing, and takes less than half the time of a slice.
    parts = offsets, columns.resize_(entries), values.resize_(entries)
    return cast(MatrixT, given.factory.from_parts(parts, given.shape))


def named_terms(terms: Sequence[SparseMatrix]) -> dict[str, SparseMatrix]:
    if not isinstance(terms, Sequence):
        raise TypeError(f"terms must be a list of matrices, not {type(terms).__name__}")
    if not terms:
        raise ValueError("terms is empty")
    return {f"terms[{i}]": term for i, term in enumerate(terms)}


def named_scalars(scalars: Sequence[complex], terms: int) -> dict[str, complex]:
    if len(scalars) != terms:
        raise ValueError(f"there are {len(scalars)} scalars for {terms} terms")
    return {f"scalars[{i}]": scalar for i, scalar in enumerate(scalars)}


@interruptible
def linear_combination(
    scalars: Sequence[complex], terms: Sequence[MatrixT], *, device: Device = None
) -> MatrixT:
    """The sum of each scalar times its term, as `geam` would give it but with no temporaries."""
    given = Operands(named_terms(terms), INEXACT, device)
    factors = matrices.scalars(named_scalars(scalars, len(terms)), given.dtype)
    total = given.calls.linear_combination(factors, given.matrices, given.ctx)
    return cast(MatrixT, given.factory(total, given.shape, given.ctx))


@interruptible
def transpose(A: MatrixT, *, device: Device = None) -> MatrixT:
    """The transpose, as a new CSR matrix with sorted rows and with duplicates summed."""
    given = Operands({"A": A}, VALUES, device)
    flipped = given.calls.transpose(given.matrices[0], given.ctx)
    return cast(MatrixT, given.factory(flipped, (given.shape[1], given.shape[0]), given.ctx))


@interruptible
def spmv(
    A: SparseMatrix,
    x: ArrayT | HostData,
    y: OutT | None = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    device: Device = None,
) -> OutT:
    """Returns alpha A x + beta y, in `y` or in a new vector on the device of `x`.

    The result has the same bits in every run. With a zero beta, `y` is not read. A GPU finds a
    malformed matrix as it multiplies, so a `y` there is overwritten before the ValueError.
    """
    vectors: list[Any] = [matrices.vector(x, "x"), *([] if y is None else [y])]
    if y is not None and not hasattr(y, "__dlpack__"):
        raise TypeError(f"y must be an array, not {type(y).__name__}")
    given = Operands({"A": A}, INEXACT, device, *vectors)
    ctx, (rows, columns) = given.ctx, given.shape
    factors = matrices.scalars({"alpha": alpha, "beta": beta}, given.dtype)
    for name, vector, length in zip("xy", vectors, (columns, rows), strict=False):
        if tuple(vector.shape) != (length,):
            raise ValueError(f"{name} has shape {tuple(vector.shape)}, but A has {given.shape}")
    if y is None and beta != 0:
        raise ValueError("beta is not 0, so y is needed")
    vector = matrices.cast(vectors[0], given.dtype, ctx, "x")
    if y is None:
        product = arrays.empty_result(x, [rows], given.dtype, ctx)
        given.calls.spmv(factors, given.matrices[0], vector, product, ctx)
        return cast(OutT, arrays.export(x, product, ctx))
    with arrays.updating(y, "y", [rows], given.dtype, ctx) as product:
        given.calls.spmv(factors, given.matrices[0], vector, product, ctx)
    return y
