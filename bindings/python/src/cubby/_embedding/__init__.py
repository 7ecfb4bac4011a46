"""`EmbeddingStore`. Pickles of release 0.2 name `Lookup` and `Tier` by this module."""

from .store import EmbeddingStore, Lookup, Tier

__all__ = ["EmbeddingStore", "Lookup", "Tier"]
