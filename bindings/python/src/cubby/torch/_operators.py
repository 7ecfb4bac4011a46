"""The lookup as a PyTorch operator, which `torch.compile` can trace, and its backward pass.

A table has no parameter, so a lookup takes an *anchor*: one number that needs a gradient. Each
lookup's backward pass queues its gradients with the trainer and gives the anchor a gradient of 1.
Once autograd has accumulated those, every use of the table is queued, and the trainer takes a step.
"""

import itertools
import weakref
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from ._table import Batch, Table

_trainers: "weakref.WeakValueDictionary[str, Trainer]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Trainer:
    """Queues a table's gradients. Operators take only tensors and scalars, so find it by name."""

    def __init__(self, table: Table, rate: float) -> None:
        self.table = table
        self.rate = rate
        self.name = f"table {next(_numbers)}"
        self.pending: list[tuple[Batch, Tensor]] = []
        self.streams: list[torch.cuda.Stream] = []
        with torch.inference_mode(False):
            self.anchor = torch.zeros((), dtype=torch.float32, device="cpu", requires_grad=True)
        name = self.name
        self.anchor.register_post_accumulate_grad_hook(lambda _: _trainers[name].step())  # type: ignore[no-untyped-call]
        _trainers[name] = self

    def step(self) -> None:
        assert self.anchor.grad is not None
        # Any earlier ones are from a pass that failed, or that asked only for other gradients.
        uses = self.pending[-int(self.anchor.grad) :]
        streams = self.streams
        self.pending, self.streams, self.anchor.grad = [], [], None
        # The anchor is on the CPU, so autograd has not ordered this after the gradients.
        for stream in streams[:-1]:
            streams[-1].wait_stream(stream)
        with torch.cuda.stream(streams[-1]) if streams else nullcontext():
            batch, gradients = uses[0]
            if len(uses) > 1:
                batch = _concatenate([each[0] for each in uses])
                gradients = torch.cat([each[1] for each in uses])
            self.table.step(batch, gradients, self.rate)


def _concatenate(batches: list[Batch]) -> Batch:
    first = batches[0]
    offsets = weights = None
    if first.offsets is not None:
        starts = itertools.accumulate((len(each.ids) for each in batches), initial=0)
        ends = [
            each.offsets[1:] + start
            for each, start in zip(batches, starts, strict=False)
            if each.offsets is not None
        ]
        offsets = torch.cat([first.offsets[:1], *ends])
    if any(each.weights is not None for each in batches):
        weights = torch.cat(
            [
                torch.ones_like(each.ids, dtype=torch.float32)
                if each.weights is None
                else each.weights
                for each in batches
            ]
        )
    return Batch(
        torch.cat([each.ids for each in batches]), offsets, weights, first.mode, first.padding
    )


def _contiguous(*tensors: Tensor | None) -> list[Any]:
    return [None if each is None else each.contiguous() for each in tensors]


@torch.library.custom_op("cubby::look_up", mutates_args=())
def look_up(
    ids: Tensor,
    offsets: Tensor | None,
    weights: Tensor | None,
    anchor: Tensor | None,
    name: str,
    mode: str,
    padding: int | None,
    width: int,
    dtype: torch.dtype,
) -> Tensor:
    ids, offsets, weights = _contiguous(ids, offsets, weights)
    batch = Batch(ids, offsets, weights, mode, padding)
    return _trainers[name].table.look_up(batch, waits=anchor is not None)


@look_up.register_fake
def _(ids: Tensor, offsets: Tensor | None, *rest: Any) -> Tensor:
    *_, width, dtype = rest
    count = ids.shape[0] if offsets is None else offsets.shape[0] - 1
    return ids.new_empty((count, width), dtype=dtype)


@torch.library.custom_op("cubby::queue_gradients", mutates_args=())
def _queue_gradients(
    gradients: Tensor,
    ids: Tensor,
    offsets: Tensor | None,
    weights: Tensor | None,
    name: str,
    mode: str,
    padding: int | None,
) -> Tensor:
    # A compiled graph may reuse the memory of the arguments.
    kept: list[Any] = [
        None if each is None else each.clone(memory_format=torch.contiguous_format)
        for each in (gradients, ids, offsets, weights)
    ]
    trainer = _trainers[name]
    trainer.pending.append((Batch(kept[1], kept[2], kept[3], mode, padding), kept[0]))
    if gradients.is_cuda:
        trainer.streams.append(torch.cuda.current_stream(gradients.device))
    return torch.ones((), dtype=torch.float32, device="cpu")


@_queue_gradients.register_fake
def _(*arguments: Any) -> Tensor:
    return torch.empty((), dtype=torch.float32, device="cpu")


@torch.library.custom_op("cubby::weight_gradients", mutates_args=())
def _weight_gradients(
    gradients: Tensor, ids: Tensor, offsets: Tensor, name: str, padding: int | None
) -> Tensor:
    rows = _trainers[name].table.look_up(
        Batch(ids.contiguous(), None, None, "sum", padding), waits=False
    )
    positions = torch.arange(len(ids), device=ids.device)
    bags = torch.searchsorted(offsets[1:-1].contiguous(), positions, right=True)
    return (rows.float() * gradients[bags].float()).sum(1)


@_weight_gradients.register_fake
def _(gradients: Tensor, ids: Tensor, *rest: Any) -> Tensor:
    return ids.new_empty(ids.shape, dtype=torch.float32)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ids, offsets, weights, _, name, mode, padding, _, _ = inputs
    ctx.save_for_backward(ids, offsets, weights)
    ctx.rest = name, mode, padding
    ctx.trainer = _trainers[name]  # The backward pass may outlive the module.


def _backward(ctx: Any, gradients: Tensor) -> tuple[Tensor | None, ...]:
    ids, offsets, weights = ctx.saved_tensors
    name, mode, padding = ctx.rest
    for_weights = for_anchor = None
    if ctx.needs_input_grad[2]:
        for_weights = _weight_gradients(gradients, ids, offsets, name, padding)
    if ctx.needs_input_grad[3]:
        for_anchor = _queue_gradients(gradients, ids, offsets, weights, name, mode, padding)
    return None, None, for_weights, for_anchor, *[None] * 5


look_up.register_autograd(_backward, setup_context=_setup_context)
