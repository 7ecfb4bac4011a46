"""Sums, transposes and parts of sparse matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from .. import _arrays as arrays
from .._arrays.dtypes import name_of
from .._arrays.protocols import ArrayLike, Device
from .._core import Array, Context
from .._interrupts import interruptible
from . import matrices
from .matrices import INEXACT, VALUES, MatrixT, Operands, SparseMatrix


@interruptible
def geam(
    alpha: complex, A: MatrixT, beta: complex, B: MatrixT, *, device: Device = None
) -> MatrixT:
    """Returns alpha A + beta B, as a new CSR matrix of the same library with sorted rows.

    The matrices are SciPy's or CuPy's in any format, PyTorch's in CSR, CSC or COO, or `RawCSR`.
    Their values are float32, float64, complex64, complex128, int32 or int64. Different types are
    promoted as NumPy promotes them, and a float factor takes the matrices' precision.

    Bad offsets, or an index outside the shape, are a ValueError. Rows that are unsorted or have
    duplicates give the right sum, more slowly, whatever a matrix's flags say, and are not changed.

    The pattern is the union of theirs, so entries that cancel stay as stored zeros. A sum of
    tensors on a GPU keeps room for the entries of both matrices.
    """
    given = Operands({"A": A, "B": B}, VALUES, device)
    given.check_one_shape()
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
    """The sum of each scalar times its term, as `geam` would give it but with no temporaries.

    The values must promote to a float or complex type.
    """
    given = Operands(named_terms(terms), INEXACT, device)
    given.check_one_shape()
    factors = matrices.scalars(named_scalars(scalars, len(terms)), given.dtype)
    total = given.calls.linear_combination(factors, given.matrices, given.ctx)
    return cast(MatrixT, given.factory(total, given.shape, given.ctx))


@interruptible
def transpose(A: MatrixT, *, device: Device = None) -> MatrixT:
    """The transpose, as a new CSR matrix with sorted rows and with duplicates summed.

    The operand is as for `geam`.
    """
    given = Operands({"A": A}, VALUES, device)
    flipped = given.calls.transpose(given.matrices[0], given.ctx)
    return cast(MatrixT, given.factory(flipped, (given.shape[1], given.shape[0]), given.ctx))


def _chosen(given: Any, what: str, count: int, ctx: Context) -> Array:
    """The int64 numbers of the rows or columns that an index stands for."""
    if isinstance(given, slice):
        given = np.arange(*given.indices(count))
    given = matrices.dense(given, what)
    dtype = name_of(given.dtype)
    if dtype == "bool":
        if len(given) != count:
            raise ValueError(f"{what} is a mask of {len(given)}, but A has {count} {what}")
        found = given.nonzero()
        given = found[0] if isinstance(found, tuple) else found[:, 0]
    elif "int" not in dtype and len(given):
        raise TypeError(f"{what} must be integers or a mask, not {dtype}")
    return arrays.import_to_device(given, ctx, what, "int64")


@interruptible
def submatrix(
    A: MatrixT, rows: ArrayLike | slice, columns: ArrayLike | slice, *, device: Device = None
) -> MatrixT:
    """Returns `A[rows][:, columns]`, as a new CSR matrix with sorted rows.

    Each index is a slice, a mask, or numbers from 0, in any order, which may repeat. A is as for
    `geam`.
    """
    given = Operands({"A": A}, VALUES, device)
    ctx = given.ctx
    arrays.context_on(
        ctx.device, *(each for each in (rows, columns) if hasattr(each, "__dlpack__"))
    )
    down = _chosen(rows, "rows", given.shape[0], ctx)
    across = _chosen(columns, "columns", given.shape[1], ctx)
    block = given.widening(lambda matrix, ctx: given.calls.submatrix(matrix, down, across, ctx))
    return cast(MatrixT, given.factory(block, (down.size, across.size), ctx))
