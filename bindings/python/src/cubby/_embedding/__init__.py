"""`EmbeddingStore`."""

from .store import EmbeddingStore, Lookup, Tier

__all__ = ["EmbeddingStore", "Lookup", "Tier"]
