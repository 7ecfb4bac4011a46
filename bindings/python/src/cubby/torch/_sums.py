"""Gradients that have been summed by id, in tensors, so that PyTorch owns their memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .. import _core
from .._core import Array
from ._tensors import array_of, context_on

_UNUSED = -1


@dataclass(frozen=True)
class Sums:
    """The arrays of an `embedding_gradients_view`. Some entries may not be in use."""

    keys: Tensor
    tables: Tensor
    rows: Tensor

    @classmethod
    def empty(cls, entries: int, width: int, device: torch.device) -> "Sums":
        return cls(
            torch.empty(entries, dtype=torch.int64, device=device),
            torch.empty(entries, dtype=torch.int16, device=device),
            torch.empty((entries, -(-width // 4) * 4), dtype=torch.float32, device=device),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Sums"]) -> "Sums":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.keys, self.tables, self.rows))

    @cached_property
    def arrays(self) -> tuple[Array, Array, Array]:
        ctx = context_on(self.rows.device)
        return array_of(self.keys, ctx), array_of(self.tables, ctx), array_of(self.rows, ctx)

    def merged(self) -> "Sums":
        """Adds up the entries of each id."""
        out, ctx = Sums(*map(torch.empty_like, self)), context_on(self.rows.device)
        _core.merge_gradients(self.arrays, out.arrays, ctx)
        return out

    def in_use(self) -> "Sums":
        """Waits for the stream."""
        used = (self.tables != _UNUSED).nonzero()[:, 0]
        return Sums(*(each[used] for each in self))

    def scale(self, factor: float) -> None:
        ctx = context_on(self.rows.device)
        _core.scale_gradients(self.arrays, factor, ctx)

    def measure(self, norm: Tensor) -> None:
        ctx = context_on(self.rows.device)
        _core.measure_gradients(self.arrays, array_of(norm, ctx), ctx)
