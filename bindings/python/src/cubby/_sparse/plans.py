"""Sums, assemblies and products whose pattern stays fixed while their values change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any, Generic, TypeVar, cast, overload

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import can_widen, check_count
from .._arrays.protocols import ArrayLike, ArrayT, Device, DLPackArray, HostData, OutT
from .._arrays.unpacking import check_aligned
from .._core import Array
from .._interrupts import interruptible
from . import matrices
from .matrices import INEXACT, VALUES, CSRFactory, MatrixT, Operands, SparseMatrix
from .operations import named_scalars, named_terms
from .products import DenseOperands

DLPackT = TypeVar("DLPackT", bound=DLPackArray)


def _check_held(dtype: str, given: Iterable[Any]) -> None:
    """For a plan that serves one type of value."""
    wanted = matrices.promoted(VALUES, dtype, *[each.dtype for each in given])
    if wanted != dtype:
        raise TypeError(f"the plan was made for {dtype}, but these values need {wanted}")


class _Plan:
    def __init__(
        self, plan: _core.SparsePlan, shape: tuple[int, int], factory: CSRFactory, device: int
    ) -> None:
        self._plan, self._shape, self._device = plan, shape, device
        # An empty array of the same library and device. A slice would keep the memory alive.
        ctx = arrays.context_of(factory.like)
        like = arrays.export(factory.like, arrays.empty([0], "int32", ctx), ctx)
        self._factory = CSRFactory(factory.library, factory.csr_type, like)

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def nnz(self) -> int:
        return self._plan.nnz()

    @property
    def device(self) -> str:
        return arrays.device_name(self._device)

    def _dtype_for(self, given: Iterable[Any]) -> str:
        return matrices.promoted(INEXACT, *[each.dtype for each in given])

    @interruptible
    def _run(
        self, scalars: Mapping[str, complex] | None, named: Mapping[str, ArrayLike], out: object
    ) -> Any:
        given = {name: matrices.dense(values, name) for name, values in named.items()}
        ctx = arrays.context_on(self._device, *given.values(), out, self._factory.like)
        dtype = self._dtype_for(given.values())
        ready = [matrices.cast(values, dtype, ctx, name) for name, values in given.items()]
        factors = None if scalars is None else matrices.scalars(scalars, dtype)
        if out is not None:
            with arrays.updating(out, "out", [self.nnz], dtype, ctx) as target:
                self._plan.run(factors, ready, target, ctx)
            return out
        like, nnz, index_dtype = self._factory.like, self.nnz, self._plan.index_dtype()
        offsets = arrays.empty_result(like, [self._shape[0] + 1], index_dtype, ctx)
        columns = arrays.empty_result(like, [nnz], index_dtype, ctx)
        # The run waits for these copies too.
        self._plan.copy_pattern_async(offsets, columns, ctx)
        values = arrays.empty_result(like, [nnz], dtype, ctx)
        self._plan.run(factors, ready, values, ctx)
        return self._factory((offsets, columns, values), self._shape, ctx)


class LinearCombinationPlan(_Plan, Generic[MatrixT]):
    """`linear_combination` for CSR terms whose patterns stay fixed.

    Their rows must be sorted and have no duplicates.
    """

    @interruptible
    def __init__(self, terms: Sequence[MatrixT], *, device: Device = None) -> None:
        given = Operands(named_terms(terms), INEXACT, device)
        given.check_one_shape()
        if not given.is_stored_csr:
            raise TypeError("the terms of a plan must be CSR matrices of SciPy, CuPy or PyTorch")
        plan = _core.SparsePlan.for_sum(given.matrices, given.ctx)
        super().__init__(plan, given.shape, given.factory, given.ctx.device)
        self._terms = len(terms)

    @overload
    def run(
        self, scalars: Sequence[complex], values: Sequence[ArrayLike], out: None = None
    ) -> MatrixT: ...
    @overload
    def run(
        self, scalars: Sequence[complex], values: Sequence[ArrayLike], out: DLPackT
    ) -> DLPackT: ...
    def run(
        self, scalars: Sequence[complex], values: Sequence[ArrayLike], out: object = None
    ) -> object:
        """Takes each term's array of values, and returns a new matrix.

        Given `out`, such as the values of an earlier result, it fills and returns that instead.
        """
        if len(values) != self._terms:
            raise ValueError(f"values has {len(values)} arrays for {self._terms} terms")
        named = {f"values[{i}]": each for i, each in enumerate(values)}
        return self._run(named_scalars(scalars, self._terms), named, out)


class AssemblyPlan(_Plan):
    """Sums triplets at fixed positions into a CSR matrix, and skips those with a negative index.

    The matrices are PyTorch's or CuPy's if the indices are, and otherwise SciPy's.
    """

    @interruptible
    def __init__(
        self, shape: tuple[int, int], rows: ArrayLike, columns: ArrayLike, *, device: Device = None
    ) -> None:
        if len(shape) != 2:
            raise ValueError(f"shape must have two sizes, not {shape}")
        shape = check_count(shape[0], "shape[0]"), check_count(shape[1], "shape[1]")
        check_aligned({"rows": rows, "columns": columns})
        named = {
            "rows": matrices.dense(rows, "rows"),
            "columns": matrices.dense(columns, "columns"),
        }
        like = named["rows"]
        ctx = arrays.choose_context(
            device, len(like), matrices.BREAK_EVEN_CORES, arrays.context_of(*named.values())
        )
        dtypes = [arrays.import_array(each, ctx, name).dtype for name, each in named.items()]
        library = type(like).__module__.partition(".")[0]
        narrow = max(*shape, len(like)) < 2**31 and all(can_widen(each, "int32") for each in dtypes)
        indices: list[Array] = []
        for (name, each), dtype in zip(named.items(), dtypes, strict=True):
            if "int" not in dtype and len(each):
                raise TypeError(f"{name} must be integers, not {dtype}")
            indices.append(arrays.import_to_device(each, ctx, name, "int32" if narrow else "int64"))
        plan = _core.SparsePlan.for_assembly(*shape, indices[0], indices[1], ctx)
        if library == "torch":
            factory = CSRFactory("PyTorch", None, like)
        elif library == "cupy":
            factory = CSRFactory("CuPy", import_module("cupyx.scipy.sparse").csr_matrix, like)
        else:
            factory = CSRFactory("SciPy", import_module("scipy.sparse").csr_array, None)
        super().__init__(plan, shape, factory, ctx.device)

    def run(self, values: ArrayLike, out: DLPackArray | None = None) -> Any:
        """Takes a value for each triplet, and returns a new matrix.

        Given `out`, such as the values of an earlier result, it fills and returns that instead.
        """
        return self._run(None, {"values": values}, out)


class SpgemmPlan(_Plan, Generic[MatrixT]):
    """`spgemm` for CSR or CSC matrices whose patterns stay fixed.

    B must be in canonical form: sorted, and with no duplicates. SciPy's own products are unsorted,
    so call `sum_duplicates()` on one first.
    """

    @interruptible
    def __init__(self, A: MatrixT, B: MatrixT, *, device: Device = None) -> None:
        given = Operands({"A": A, "B": B}, VALUES, device, as_stored=True)
        plan = given.widening(_core.SparsePlan.for_product)
        super().__init__(
            plan, (given.shape[0], given.shapes[1][1]), given.factory, given.ctx.device
        )

    def _dtype_for(self, given: Iterable[Any]) -> str:
        return matrices.promoted(VALUES, *[each.dtype for each in given])

    @overload
    def run(self, a: ArrayLike, b: ArrayLike, out: None = None) -> MatrixT: ...
    @overload
    def run(self, a: ArrayLike, b: ArrayLike, out: DLPackT) -> DLPackT: ...
    def run(self, a: ArrayLike, b: ArrayLike, out: object = None) -> object:
        """Takes the arrays of values of A and of B, as they are stored, and returns a new matrix.

        Given `out`, such as the values of an earlier result, it fills and returns that instead.
        """
        return self._run(None, {"a": a, "b": b}, out)


class GalerkinPlan(_Plan, Generic[MatrixT]):
    """`galerkin_product` for fixed patterns, and the type of value that A and P have now.

    A is CSR or CSC, and P is CSR in canonical form.
    """

    @interruptible
    def __init__(self, A: MatrixT, P: MatrixT, *, device: Device = None) -> None:
        given = Operands({"A": A, "P": P}, VALUES, device, as_stored=True)
        plan, size = given.widening(_core.SparsePlan.for_galerkin), given.shapes[1][1]
        super().__init__(plan, (size, size), given.factory, given.ctx.device)
        self._dtype = given.dtype

    def _dtype_for(self, given: Iterable[Any]) -> str:
        _check_held(self._dtype, given)
        return self._dtype

    @overload
    def run(self, a: ArrayLike, p: ArrayLike, out: None = None) -> MatrixT: ...
    @overload
    def run(self, a: ArrayLike, p: ArrayLike, out: DLPackT) -> DLPackT: ...
    def run(self, a: ArrayLike, p: ArrayLike, out: object = None) -> object:
        """As `SpgemmPlan.run`, with the values of A and of P."""
        return self._run(None, {"a": a, "p": p}, out)


class SpmvPlan:
    """`spmv` for the fixed pattern of a CSR or CSC matrix, and its present type of value."""

    @interruptible
    def __init__(self, A: SparseMatrix, *, device: Device = None) -> None:
        given = Operands({"A": A}, INEXACT, device, as_stored=True)
        self._plan = _core.VectorPlan.make(given.matrices[0], given.ctx)
        self._shape, self._dtype, self._device = given.shape, given.dtype, given.ctx.device

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def device(self) -> str:
        return arrays.device_name(self._device)

    @interruptible
    def run(
        self,
        values: ArrayLike,
        x: ArrayT | HostData,
        y: OutT | None = None,
        *,
        alpha: complex = 1,
        beta: complex = 0,
    ) -> OutT:
        """Takes the array of values of A, as it is stored. The rest is as for `spmv`."""
        entries, dense = matrices.dense(values, "values"), DenseOperands(x, y, "xy", 1)
        ctx = arrays.context_on(self._device, entries, *dense.arrays)
        _check_held(self._dtype, [entries, *dense.arrays])
        ready = matrices.cast(entries, self._dtype, ctx, "values")

        def run(scalars: Array, x: Array, y: Array) -> None:
            self._plan.run(scalars, ready, x, y, ctx)

        return cast(OutT, dense.multiply((alpha, beta), self._shape, self._dtype, ctx, run))
