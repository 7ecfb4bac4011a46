"""PyTorch embedding modules for any int64 id, and for tables that are larger than the GPU."""

from ._modules import Embedding, EmbeddingBag

__all__ = ["Embedding", "EmbeddingBag"]

# Pickles name a class by its public path. Those of release 0.2 name `_modules`, so keep that name.
Embedding.__module__ = EmbeddingBag.__module__ = __name__
