"""The exchanges between ranks. Every rank of the group makes each call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


class Group:
    """A process group, for tensors on `device`."""

    def __init__(self, group: "dist.ProcessGroup", device: torch.device) -> None:
        self.group = group
        self.rank = dist.get_rank(group)
        self.ranks = dist.get_world_size(group)
        # NCCL takes only tensors on a GPU, and gloo has some collectives only on the CPU.
        backend = dist.get_backend(group)
        uses_gpu = backend == "nccl" or ("nccl" in backend and device.type == "cuda")
        gpu = device if device.type == "cuda" else torch.device("cuda")
        self._wire = gpu if uses_gpu else torch.device("cpu")

    def gather(self, numbers: Sequence[float] | Tensor) -> Tensor:
        """A row of `numbers` from each rank, on the CPU."""
        own = torch.as_tensor(numbers, device=self._wire)
        rows = [torch.empty_like(own) for _ in range(self.ranks)]
        dist.all_gather(rows, own, self.group)
        return torch.stack(rows).cpu()

    def gather_objects(self, own: T) -> list[T]:
        gathered: list[Any] = [None] * self.ranks
        dist.all_gather_object(gathered, own, self.group)
        return gathered

    def broadcast(self, own: T) -> T:
        """The first rank's object."""
        box = [own]
        dist.broadcast_object_list(box, dist.get_global_rank(self.group, 0), self.group)
        return box[0]

    def exchange(self, rows: Tensor, sent: Sequence[int], received: Sequence[int]) -> Tensor:
        """Sends `sent[r]` of the rows to rank r, and returns those that it gets, by rank."""
        out = torch.empty((sum(received), *rows.shape[1:]), dtype=rows.dtype, device=self._wire)
        row_bytes = rows.shape[1:].numel() * rows.element_size()
        # As bytes, since no backend takes every type.
        dist.all_to_all_single(
            out.view(-1).view(torch.uint8),
            rows.to(self._wire).contiguous().view(-1).view(torch.uint8),
            [count * row_bytes for count in received],
            [count * row_bytes for count in sent],
            self.group,
        )
        return out.to(rows.device)

    def agree(self, failure: BaseException | None) -> None:
        """Raises in the ranks that have not failed, if any has."""
        if not self.gather([int(failure is not None)]).any():
            return
        messages = self.gather_objects(failure and f"{type(failure).__name__}: {failure}")
        if failure is None:
            rank = next(rank for rank, message in enumerate(messages) if message)
            raise RuntimeError(f"cubby: rank {rank} failed with {messages[rank]}")

    @contextmanager
    def together(self) -> Iterator[None]:
        """For work that has no collective, and that must fail in every rank if it fails in one."""
        try:
            yield
        except BaseException as failure:
            self.agree(failure)
            raise
        self.agree(None)
