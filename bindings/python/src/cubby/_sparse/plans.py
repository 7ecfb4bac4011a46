"""Sparse sums and assemblies whose pattern stays fixed while their values change."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import count, widens
from .._arrays.unpacking import check_aligned
from .._core import Array
from .._interrupts import interruptible
from . import matrices
from .matrices import INEXACT, Maker, Operands
from .operations import named_scalars, named_terms


class _Plan:
    def __init__(
        self, plan: _core.SparsePlan, shape: tuple[int, int], maker: Maker, device: int
    ) -> None:
        self._plan, self._shape, self._device = plan, shape, device
        # Only the model's library and device matter, and a slice would keep its memory.
        at = arrays.place_of(maker.model)
        model = arrays.like(maker.model, arrays.empty([0], "int32", at), at)
        self._maker = Maker(maker.library, maker.csr_type, model)

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def nnz(self) -> int:
        return self._plan.nnz()

    @property
    def device(self) -> str:
        return arrays.device_name(self._device)

    @interruptible
    def _run(self, scalars: dict[str, Any] | None, named: dict[str, Any], out: Any) -> Any:
        given = {name: matrices.vector(values, name) for name, values in named.items()}
        at = arrays.place_on(self._device, *given.values(), out, self._maker.model)
        dtype = matrices.promoted([values.dtype for values in given.values()], INEXACT)
        ready = [matrices.cast(values, dtype, at, name) for name, values in given.items()]
        factors = None if scalars is None else matrices.scalars(scalars, dtype)
        if out is not None:
            with arrays.updating(out, "out", [self.nnz], dtype, at) as target:
                self._plan.run(factors, ready, target, at)
            return out
        values = arrays.result(self._maker.model, [self.nnz], dtype, at)
        self._plan.run(factors, ready, values, at)
        return self._maker((*self._plan.pattern(at), values), self._shape, at)


class LinearCombinationPlan(_Plan):
    """`linear_combination` for CSR terms whose patterns stay fixed. Their rows must be sorted."""

    @interruptible
    def __init__(self, terms: Sequence[Any], *, device: object = None) -> None:
        given = Operands(named_terms(terms), INEXACT, device)
        if not given.is_stored_csr:
            raise TypeError("the terms of a plan must be CSR matrices of SciPy, CuPy or PyTorch")
        plan = _core.SparsePlan.for_sum(given.matrices, given.at)
        super().__init__(plan, given.shape, given.maker, given.at.device)
        self._terms = len(terms)

    def run(self, scalars: Sequence[complex], values: Sequence[Any], out: Any = None) -> Any:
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
        self, shape: tuple[int, int], rows: Any, columns: Any, *, device: object = None
    ) -> None:
        if len(shape) != 2:
            raise ValueError(f"shape must have two sizes, not {shape}")
        shape = count(shape[0], "shape[0]"), count(shape[1], "shape[1]")
        check_aligned({"rows": rows, "columns": columns})
        named = {
            "rows": matrices.vector(rows, "rows"),
            "columns": matrices.vector(columns, "columns"),
        }
        model = named["rows"]
        at = arrays.choose_place(
            device, len(model), matrices.GPU_BEATS_CORES, arrays.place_of(*named.values())
        )
        dtypes = [arrays.view(each, at, name).dtype for name, each in named.items()]
        library = type(model).__module__.partition(".")[0]
        narrow = max(*shape, len(model)) < 2**31 and all(widens(each, "int32") for each in dtypes)
        indices: list[Array] = []
        for (name, each), dtype in zip(named.items(), dtypes, strict=True):
            if "int" not in dtype and len(each):
                raise TypeError(f"{name} must be integers, not {dtype}")
            typed = arrays.typed(each, "int32" if narrow else "int64", at, name)
            indices.append(arrays.moved(typed, at.device, at))
        plan = _core.SparsePlan.for_assembly(*shape, indices[0], indices[1], at)
        if library == "torch":
            maker = Maker("PyTorch", None, model)
        elif library == "cupy":
            maker = Maker("CuPy", import_module("cupyx.scipy.sparse").csr_matrix, model)
        else:
            maker = Maker("SciPy", import_module("scipy.sparse").csr_array, None)
        super().__init__(plan, shape, maker, at.device)

    def run(self, values: Any, out: Any = None) -> Any:
        """Takes a value for each triplet, and returns a new matrix.

        Given `out`, such as the values of an earlier result, it fills and returns that instead.
        """
        return self._run(None, {"values": values}, out)
