"""Hash maps, joins, label remapping, sparse matrices, embeddings and ODEs, on the GPU or the CPU.

Arrays may come from NumPy, CuPy, PyTorch or anything else with DLPack, and results are of the same
kind. A call runs on the arrays' device and their library's current stream, and returns when its
result is ready. It reads a device array in place, unless that has gaps or is out of order for it.

Devices
-------
`device` is "cpu", "cuda", a name such as "cuda:1", or a `torch.device`. Without it, a container is
on the GPU if there is one. Large host arrays go through the GPU, by limits that are extrapolated
from timings on 16 cores:

=======================================  ===============================  ==========================
Calls                                    Use the GPU from                 If the process has at most
=======================================  ===============================  ==========================
`group_by`, `join`, `isin`, `factorize`  2^16 rows in the longest column  16 cores
`remap`, `renumber`                      2^24 labels                      16 cores
Those on matrices                        2^24 entries                     2 cores
=======================================  ===============================  ==========================

Conversions
-----------
Host arrays and lists are converted if that changes no value, and device arrays only to a type that
holds every value of theirs. The exceptions concern matrices, and `geam` lists them. A call that
cannot keep nulls or a time zone refuses them. Series whose rows a call pairs must have equal
indexes.

Results
-------
Results are writable. PyTorch allocates the tensors that are on a GPU, so its streams, statistics
and `empty_cache` treat them as its own.

`out` and `y` are written in place, which raises a tensor's version as PyTorch's in-place calls do.
An array is refused there if it is read-only, as JAX's are, if its library exports only a copy, or
if it needs a gradient, even under `no_grad()`.

Columns
-------
A column is an array, a masked array, a list, or a column of pandas, Arrow or Polars. It holds real
numbers, dates, durations, strings, decimals or pandas' intervals, or categories of these. Objects
of different kinds in one column, such as "a" and b"a", True and 1, or a date and a datetime, are a
TypeError.

None, `pandas.NA` and masked elements are nulls. So is the NaN that marks a gap among strings,
bools, decimals, intervals or integer categories.

Numbers, times, strings and Arrow's validity masks are read where they lie, and a categorical is
grouped and joined by its codes. Lists, objects, Arrow's bools and 32-bit dates, and columns in
several chunks are copied first.

Strings, decimals, intervals and times with a zone come back as Arrow arrays. So does a result that
has a null and whose type has no NaN.

Interrupts
----------
Ctrl-C ends a long call on the CPU, within 2^23 keys or between two of its tasks. A container then
holds what it had taken so far, as it does if such a call runs out of memory.

A call that is given `out` or `y` runs to its end, so that the array is not left half written. So
do the calls that list, grow or clear a whole container, and a forward or backward pass of
`cubby.torch`, whose step is taken whole or not at all.

Pickles
-------
A pickle names the class by its public path, such as `cubby.HashMap`. The state is a dict whose
`version` is 1, or 2 for a PyTorch module, and a later version is a ValueError. If `on_cpu` is
false, the object opens on the current GPU, or on the CPU if there is none. The rest of the state
depends on the object:

- A `HashMap` has the NumPy arrays `keys` and `values`.
- A `KeyIndex` has the name `dtype`, which includes any zone, and `keys` by id, widened to 4 bytes
  or as ticks. For strings, decimals and intervals, `keys` has their bytes and `offsets` their
  bounds.
- A module has its tables' `settings`, the `rule` and `lr` of any step of its own, `requires_grad`,
  `steps`, its own `attributes`, and `entries` with the three tensors that each table saves. In
  version 1, `settings` are the constructor's and include the rule, `attributes` tell whether it is
  frozen, and `entries` is for its one table.
"""

from importlib import import_module as _import_module
from importlib.metadata import version as _version
from pathlib import Path as _Path
from sys import modules as _modules
from typing import Any as _Any

from . import _core
from ._embedding import EmbeddingStore, Lookup, Tier
from ._hash.hash_map import HashMap
from ._hash.labels import RemapTable, remap, renumber
from ._model.solve import Solution, SolveStatus, solve
from ._relational.group_by import Groups, group_by
from ._relational.join import isin, join
from ._relational.key_index import KeyIndex, factorize
from ._relational.take import take
from ._sparse.matrices import RawCSR
from ._sparse.operations import geam, linear_combination, submatrix, transpose
from ._sparse.plans import AssemblyPlan, GalerkinPlan, LinearCombinationPlan, SpgemmPlan, SpmvPlan
from ._sparse.products import galerkin_product, spgemm, spmm, spmv

__all__ = [
    "AssemblyPlan",
    "EmbeddingStore",
    "GalerkinPlan",
    "Groups",
    "HashMap",
    "KeyIndex",
    "LinearCombinationPlan",
    "Lookup",
    "RawCSR",
    "RemapTable",
    "Solution",
    "SolveStatus",
    "SpgemmPlan",
    "SpmvPlan",
    "Tier",
    "factorize",
    "galerkin_product",
    "geam",
    "get_include",
    "gpu_available",
    "group_by",
    "isin",
    "join",
    "linear_combination",
    "release_memory",
    "remap",
    "renumber",
    "solve",
    "spgemm",
    "spmm",
    "spmv",
    "submatrix",
    "take",
    "transpose",
]
__version__ = _version("cubby-cuda")

# Pickles name a class by its public path. Those of release 0.2 name the modules below.
for _name in __all__:
    if isinstance(globals().get(_name), type):
        globals()[_name].__module__ = __name__
for _name in "_hash_map", "_key_index", "_group_by", "_solve":
    _modules[f"{__name__}.{_name}"] = _modules[__name__]


def __getattr__(name: str) -> _Any:
    if name in ("diffsl", "torch"):  # What these need is optional, and slow to import.
        return _import_module(f"cubby.{name}")
    raise AttributeError(f"module 'cubby' has no attribute {name!r}")


def get_include() -> str:
    """The folder to give a compiler with -I, so that it finds <cubby/cubby.cuh>."""
    return str(_Path(_core.__file__).parent / "include")


def gpu_available() -> bool:
    """Whether this process can use a GPU."""
    return _core.gpu_available()


def release_memory() -> None:
    """Waits for the current GPU, and gives back the memory that is kept for reuse on it.

    That is cubby's pool and the caches of PyTorch and CuPy. Once a thread has passed a GPU array of
    one of those libraries, blocks of 16 MiB or more come from that library's allocator, and go back
    to its cache. The rest come from the pool or, when that cannot grow, from either library.
    A call that takes a block from PyTorch but has no GPU tensor first waits for the whole device.
    """
    if not _core.gpu_available():
        return
    _core.release_memory()
    if torch := _modules.get("torch"):
        torch.cuda.empty_cache()
    if cupy := _modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()
