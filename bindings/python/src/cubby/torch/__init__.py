"""PyTorch embedding modules for any int64 id, for tables of any size, and their optimisers."""

from . import _other_optimizers, _wrappers
from ._collection import EmbeddingBagCollection
from ._modules import Embedding, EmbeddingBag
from ._optimizers import SGD, Adagrad, Adam, RowwiseAdagrad

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "Embedding",
    "EmbeddingBag",
    "EmbeddingBagCollection",
    "RowwiseAdagrad",
]

# Pickles name a class by its public path. Those of release 0.2 name `_modules`, so keep that name.
for _name in __all__:
    globals()[_name].__module__ = __name__

_other_optimizers.install()
_wrappers.install()
