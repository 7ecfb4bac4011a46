"""Products of a sparse matrix with another, or with a dense vector or matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from .. import _arrays as arrays
from .. import _core
from .._arrays.protocols import ArrayT, Device, HostData, OutT
from .._core import Array, Context
from .._interrupts import interruptible
from . import matrices
from .matrices import INEXACT, VALUES, MatrixT, Operands, SparseMatrix


@interruptible
def spgemm(A: MatrixT, B: MatrixT, *, device: Device = None) -> MatrixT:
    """Returns A B, as a new CSR matrix of the same library with sorted rows.

    The operands are as for `geam`. The result has the same bits in every run and on either device,
    and entries that cancel stay as stored zeros.

    Its indices are int64 if int32 would overflow. For a `RawCSR`, or with a version of CuPy that
    has no int64 indices, that is an OverflowError instead.
    """
    given = Operands({"A": A, "B": B}, VALUES, device)
    shape = given.shape[0], given.shapes[1][1]
    return cast(MatrixT, given.factory(given.widening(_core.spgemm), shape, given.ctx))


@interruptible
def galerkin_product(A: MatrixT, P: MatrixT, *, device: Device = None) -> MatrixT:
    """Returns `P.T @ (A @ P)`, as `spgemm` would."""
    given = Operands({"A": A, "P": P}, VALUES, device)
    size = given.shapes[1][1]
    product = given.widening(_core.galerkin_product)
    return cast(MatrixT, given.factory(product, (size, size), given.ctx))


class DenseOperands:
    """The x and the optional y of alpha A x + beta y. The `names` are theirs."""

    def __init__(self, x: Any, y: Any, names: str, axes: int) -> None:
        if y is not None and not hasattr(y, "__dlpack__"):
            raise TypeError(f"{names[1]} must be an array, not {type(y).__name__}")
        self._like, self._y, self._names = x, y, names
        self.arrays = [matrices.dense(x, names[0], axes), *([] if y is None else [y])]

    def multiply(
        self,
        factors: tuple[complex, complex],
        shape: tuple[int, int],
        dtype: str,
        ctx: Context,
        run: Callable[[Array, Array, Array], None],
    ) -> Any:
        """Calls `run(scalars, x, y)` for an A of that shape, and returns y."""
        scalars = matrices.scalars({"alpha": factors[0], "beta": factors[1]}, dtype)
        width = tuple(self.arrays[0].shape)[1:]
        for name, array, length in zip(self._names, self.arrays, shape[::-1], strict=False):
            if tuple(array.shape) != (length, *width):
                raise ValueError(
                    f"{name} has shape {tuple(array.shape)}, but A has {shape}, "
                    f"so it must have {(length, *width)}"
                )
        if self._y is None and factors[1] != 0:
            raise ValueError(f"beta is not 0, so {self._names[1]} is needed")
        x = matrices.cast(self.arrays[0], dtype, ctx, self._names[0])
        if self._y is None:
            y = arrays.empty_result(self._like, [shape[0], *width], dtype, ctx)
            run(scalars, x, y)
            return arrays.export(self._like, y, ctx)
        with arrays.updating(self._y, self._names[1], [shape[0], *width], dtype, ctx) as y:
            run(scalars, x, y)
        return self._y


def _multiply(
    A: SparseMatrix, dense: DenseOperands, factors: tuple[complex, complex], device: Device
) -> Any:
    given = Operands({"A": A}, INEXACT, device, *dense.arrays)

    def run(scalars: Array, x: Array, y: Array) -> None:
        _core.multiply_dense(scalars, given.matrices[0], x, y, given.ctx)

    return dense.multiply(factors, given.shape, given.dtype, given.ctx, run)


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

    A is as for `geam`, but A and the vectors must promote to a float or complex type.

    The result has the same bits in every run. With a zero beta, `y` is not read. A GPU finds a
    malformed matrix as it multiplies, so a `y` there is overwritten before the ValueError.
    """
    return cast(OutT, _multiply(A, DenseOperands(x, y, "xy", 1), (alpha, beta), device))


@interruptible
def spmm(
    A: SparseMatrix,
    X: ArrayT | HostData,
    Y: OutT | None = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    device: Device = None,
) -> OutT:
    """`spmv` for dense matrices. One that is not in C order is copied."""
    return cast(OutT, _multiply(A, DenseOperands(X, Y, "XY", 2), (alpha, beta), device))
