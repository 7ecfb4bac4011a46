"""PyTorch embedding modules for any int64 id, and for tables that are larger than the GPU."""

from ._modules import Embedding, EmbeddingBag

__all__ = ["Embedding", "EmbeddingBag"]
