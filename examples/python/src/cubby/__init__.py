"""Label remapping, sparse sums, hash maps and embedding stores, on the GPU or the CPU.

Arrays may come from NumPy, CuPy, PyTorch or anything else with DLPack, and results are of the same
kind. A call runs on the arrays' device and their library's current stream, and returns when its
result is ready. No value is ever changed to make it fit a type.
"""

from importlib.metadata import version as _version

from . import _core
from ._embedding import EmbeddingStore, Lookup, Tier
from ._hash_map import HashMap
from ._labels import remap, renumber
from ._sparse import RawCSR, geam

__all__ = [
    "EmbeddingStore",
    "HashMap",
    "Lookup",
    "RawCSR",
    "Tier",
    "geam",
    "gpu_available",
    "release_memory",
    "remap",
    "renumber",
]
__version__ = _version("cubby")


def gpu_available() -> bool:
    """Whether this process can use a GPU."""
    return _core.gpu_available()


def release_memory() -> None:
    """Waits for the current GPU, and gives back the memory that cubby keeps for reuse on it."""
    _core.release_memory()
