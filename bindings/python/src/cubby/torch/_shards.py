"""Tables whose rows are spread over ranks, by a hash of their ids.

A rank sends each id of its batch to the owner, which pools its part of every rank's bags. The parts
go back, and are combined. Gradients follow the ids.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _arrays as arrays
from ._collectives import Group
from ._settings import Rule, Settings
from ._store import Batch, Chunk, Store, Use
from ._sums import Sums

_MULTIPLIER = 0x2545F4914F6CDD1D


def owners_of(ids: Tensor, ranks: int) -> Tensor:
    """Checkpoints depend on this. It takes the high bits, so that strided ids spread too."""
    return ((ids * _MULTIPLIER >> 33) & 0x7FFFFFFF) * ranks >> 31


@dataclass
class _Route:
    """Where a batch's ids have gone, and those that have come."""

    own: Batch
    """This rank's part of the bags of all ranks."""
    samples: list[int]
    """Each rank's."""
    lengths: Tensor
    """Of the parts that were sent, by owner, feature and sample."""
    sent: list[int]
    received: list[int]
    sent_order: Tensor
    """The position in the batch of each id that was sent."""
    own_order: Tensor
    """The position among those received of each id of `own`."""


class ShardedStore(Store):
    def __init__(self, settings: Settings, device: int, group: "dist.ProcessGroup") -> None:
        super().__init__(settings, device)
        self.group = Group(group, torch.device(arrays.device_name(device)))
        self.rank, self.ranks = self.group.rank, self.group.ranks
        modes = [settings.tables[table].mode for table in settings.features]
        self._modes = set(modes)
        self._column_features = torch.repeat_interleave(
            torch.tensor(self.widths, device=self.device)
        )
        self._is_mean, self._is_max = (
            torch.tensor([each == mode for each in modes], device=self.device)[
                self._column_features
            ]
            for mode in ("mean", "max")
        )

    def sibling(self, settings: Settings, device: int) -> Store:
        return ShardedStore(settings, device, self.group.group)

    def together(self) -> AbstractContextManager[None]:
        return self.group.together()

    def refuse(self, failure: Exception) -> None:
        self.group.agree(failure)

    def prefetch(self, batch: Batch) -> None:
        super().prefetch(self._route(batch).own)

    def look_up(self, batch: Batch) -> Tensor:
        route = self._route(batch)
        parts = self._parts(route)
        out = parts.sum(0, dtype=torch.float32)
        if "mean" in self._modes:
            out /= self._divisors(route)
        if "max" in self._modes:
            out = out.where(~self._is_max, parts.gather(0, self._winners(route, parts))[0])
        return out.to(self.dtype)

    def weight_gradients(self, use: Use) -> Tensor:
        route = self._route(use.batch)
        own = self._send_gradients(route, use.gradients)
        with self.together():
            found = super().weight_gradients(own)[route.own_order.argsort()]
        out = torch.zeros_like(use.batch.ids, dtype=torch.float32)
        out[route.sent_order] = self.group.exchange(found, route.received, route.sent)
        return out

    def sum(self, uses: Sequence[Use]) -> list[Sums]:
        """Averages over the ranks, as DDP does."""
        counts = self.group.gather([len(uses)])[:, 0].tolist()
        if len(set(counts)) != 1:
            raise RuntimeError(f"cubby: the ranks' backward passes reach {counts} sharded lookups")
        own = [self._send_gradients(self._route(batch), gradients) for batch, gradients in uses]
        with self.together():
            parts = super().sum(own)
            for sums in parts:
                sums.scale(1 / self.ranks)
        return parts

    def measure(self, sums: Sums, norm: Tensor) -> None:
        sums.measure(norm)
        norm.copy_(self.group.gather(norm).double().square().sum().sqrt())

    def step(self, given: Use | Sums, rule: Rule, rate: float | Tensor) -> None:
        (sums,) = [given] if isinstance(given, Sums) else self.sum([given])
        if rule.checks_finite:
            self.refuse_unless_finite(sums)
        with self.together():
            super().step(sums, rule, rate)

    def insert(self, table: int, chunk: Chunk, steps: int) -> int:
        is_own = owners_of(chunk["keys"].cpu(), self.ranks) == self.rank
        return super().insert(table, {name: each[is_own] for name, each in chunk.items()}, steps)

    def _local_mode(self, mode: str) -> str:
        return mode.replace("mean", "sum")

    def _route(self, batch: Batch) -> _Route:
        ids, features, group = batch.ids, len(self.widths), self.group
        with self.together():
            offsets = self.offsets_of(batch)
            if offsets[0] != 0 or offsets[-1] != len(ids) or (offsets.diff() < 0).any():
                raise ValueError(f"offsets must rise from 0 to the number of ids, {len(ids)}")
            bags = features * batch.samples
            parts = owners_of(ids, self.ranks) * bags + torch.repeat_interleave(offsets.diff())
            sent_order = parts.argsort(stable=True)
            if batch.padding is not None:
                sent_order = sent_order[ids[sent_order] != batch.padding]
            lengths = parts[sent_order].bincount(minlength=self.ranks * bags)
            sent = lengths.view(self.ranks, bags).sum(1).tolist()
        has_weights = batch.weights is not None
        learns_weights = batch.weights is not None and batch.weights.requires_grad
        counts = group.gather([batch.samples, has_weights, learns_weights, *sent])
        samples, have_weights, learn_weights, *by_owner = counts.T.tolist()
        if any(learn_weights) != all(learn_weights):
            raise ValueError("per_sample_weights must need a gradient in every rank, or in none")
        received = by_owner[self.rank]
        own_lengths = group.exchange(lengths, [bags] * self.ranks, [features * n for n in samples])

        # They come rank by rank, and a batch goes feature by feature.
        numbers = torch.arange(features * sum(samples), device=self.device).view(features, -1)
        own_bags = torch.cat([each.flatten() for each in torch.split(numbers, samples, 1)])
        own_order = own_bags.repeat_interleave(own_lengths).argsort(stable=True)
        own_offsets = own_lengths.new_zeros(len(own_bags) + 1)
        own_offsets[own_bags + 1] = own_lengths

        def send(items: Tensor) -> Tensor:
            return group.exchange(items[sent_order], sent, received)[own_order]

        weights = None
        if any(have_weights):
            ones = torch.ones_like(ids, dtype=torch.float32)
            weights = send(ones if batch.weights is None else batch.weights.detach())
        own = Batch(send(ids), own_offsets.cumsum(0), weights, sum(samples), None, "sum", None)
        lengths = lengths.view(self.ranks, features, batch.samples)
        return _Route(own, samples, lengths, sent, received, sent_order, own_order)

    def _parts(self, route: _Route) -> Tensor:
        """What each owner has pooled for this rank's samples."""
        with self.together():
            pooled = super().look_up(route.own)
        samples = route.samples[self.rank]
        parts = self.group.exchange(pooled, route.samples, [samples] * self.ranks)
        return parts.view(self.ranks, samples, self.width)

    def _divisors(self, route: _Route) -> Tensor:
        lengths = route.lengths.sum(0).T[:, self._column_features]
        return lengths.clamp(min=1).where(self._is_mean, 1)

    def _winners(self, route: _Route, parts: Tensor) -> Tensor:
        """The owner of each greatest value. A part with no ids holds zeros, which do not count."""
        is_empty = (route.lengths == 0).transpose(1, 2)[:, :, self._column_features]
        return parts.masked_fill(is_empty, -torch.inf).argmax(0, keepdim=True)

    def _send_gradients(self, route: _Route, gradients: Tensor) -> Use:
        if "mean" in self._modes:
            gradients = (gradients.float() / self._divisors(route)).to(self.dtype)
        copies = gradients.expand(self.ranks, -1, -1)
        if "max" in self._modes:
            owners = torch.arange(self.ranks, device=self.device)[:, None, None]
            has_lost = self._is_max & (owners != self._winners(route, self._parts(route)))
            copies = copies.masked_fill(has_lost, 0)
        sent = [len(gradients)] * self.ranks
        return Use(route.own, self.group.exchange(copies.flatten(0, 1), sent, route.samples))
