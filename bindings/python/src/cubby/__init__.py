"""Hash maps, joins, label remapping, sparse matrices, embeddings and ODEs, on the GPU or the CPU.

Arrays may come from NumPy, CuPy, PyTorch or anything else with DLPack, and results are of the same
kind. A call runs on the arrays' device and their library's current stream, and returns when its
result is ready. No value is ever changed to make it fit a type.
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

    That includes the caches of PyTorch and CuPy, where cubby's large blocks go when they are freed.
    """
    if not _core.gpu_available():
        return
    _core.release_memory()
    if torch := _modules.get("torch"):
        torch.cuda.empty_cache()
    if cupy := _modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()
