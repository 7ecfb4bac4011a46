"""The exchanges between ranks. Every rank of the group makes each call."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


def _as_bytes(tensor: Tensor) -> Tensor:
    """No backend takes every type."""
    return tensor.view(-1).view(torch.uint8)


class Group:
    """A process group, for tensors on `device`."""

    def __init__(self, group: "dist.ProcessGroup", device: torch.device) -> None:
        self.group = group
        self.rank = dist.get_rank(group)
        self.ranks = dist.get_world_size(group)
        # NCCL takes only tensors on a GPU, and gloo has some collectives only on the CPU.
        backends = dict(each.split(":") for each in dist.get_backend_config(group).split(","))
        self._wire = torch.device("cpu")
        if device.type == "cuda" and backends.get("cuda", "gloo") != "gloo":
            self._wire = device
        elif "cpu" not in backends:
            self._wire = torch.device("cuda", torch.cuda.current_device())

    def gather(self, numbers: Sequence[float] | Tensor) -> Tensor:
        """A row of `numbers` from each rank, on the CPU."""
        own = torch.as_tensor(numbers, device=self._wire)
        rows = [torch.empty_like(own) for _ in range(self.ranks)]
        dist.all_gather(rows, own, self.group)
        return torch.stack(rows).cpu()

    def gather_objects(self, own: T) -> list[T]:
        gathered: list[Any] = [None] * self.ranks
        with self._wire_as_current():
            dist.all_gather_object(gathered, own, self.group)
        return gathered

    def broadcast(self, own: T) -> T:
        """The first rank's object."""
        box = [own]
        with self._wire_as_current():
            dist.broadcast_object_list(box, dist.get_global_rank(self.group, 0), self.group)
        return box[0]

    def concatenate(self, rows: Tensor, counts: Sequence[int]) -> Tensor:
        """The rows of all ranks, of which rank r has `counts[r]`."""
        shape = (self.ranks, max(*counts, 1), *rows.shape[1:])
        padded = torch.empty(shape, dtype=rows.dtype, device=self._wire)
        padded[self.rank, : len(rows)] = rows
        parts = [_as_bytes(each) for each in padded]
        dist.all_gather(parts, parts[self.rank].clone(), self.group)
        used = [part[:count] for part, count in zip(padded, counts, strict=True)]
        return torch.cat(used).to(rows.device)

    def exchange(self, rows: Tensor, sent: Sequence[int], received: Sequence[int]) -> Tensor:
        """Sends `sent[r]` of the rows to rank r, and returns those that it gets, by rank."""
        out = torch.empty((sum(received), *rows.shape[1:]), dtype=rows.dtype, device=self._wire)
        row_bytes = rows.shape[1:].numel() * rows.element_size()
        dist.all_to_all_single(
            _as_bytes(out),
            _as_bytes(rows.to(self._wire).contiguous()),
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

    def _wire_as_current(self) -> AbstractContextManager[object]:
        """Objects travel through the current GPU."""
        return torch.cuda.device(self._wire) if self._wire.type == "cuda" else nullcontext()
