"""A lookup and its backward pass, for autograd and as operators that `torch.compile` can trace.

A lookup takes the module's proxy, and its backward pass gives that a gradient of zeros. The real
gradient goes to the running pass.
"""

import itertools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _passes
from ._gradient import PROXY_SIZE
from ._store import Batch, Use
from ._tensors import not_compiled
from ._trainer import Trainer

_trainers: "weakref.WeakValueDictionary[int, Trainer]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


def handle_of(trainer: Trainer) -> Tensor:
    """Names a trainer to operators. As a tensor, it lets one compiled graph serve any module."""
    _trainers[trainer.number] = trainer
    handle = torch.tensor(trainer.number, dtype=torch.int64, device="cpu")
    vars(handle)["trainer"] = trainer  # A backward pass may outlive the module.
    return handle


def look_up(
    trainer: Trainer, handle: Tensor, batch: Batch, proxy: Tensor | None, learns: bool
) -> Tensor:
    """`proxy` is given if autograd is to reach it, and `learns` if the tables get a gradient."""
    found: Tensor
    if torch.compiler.is_compiling():
        store = trainer.store
        found = _look_up(proxy, learns, store.width, store.dtype, handle, *batch)
    elif proxy is None and (batch.weights is None or not batch.weights.requires_grad):
        found = _forward(trainer, batch, None)
    else:
        found = _LookUp.apply(proxy, batch.weights, trainer, batch, learns)
    return found


def _forward(trainer: Trainer, batch: Batch, proxy: Tensor | None) -> Tensor:
    if proxy is not None and proxy.data_ptr() != trainer.proxy.data_ptr():
        raise RuntimeError(
            "cubby: the table's parameter `proxy` was replaced, so its gradient would be lost; "
            "have FSDP, DataParallel or functional_call leave the table alone"
        )
    _passes.note_lookup(trainer)
    return trainer.store.look_up(batch)


def _zeros_for_proxy(gradients: Tensor) -> Tensor:
    return gradients.new_zeros(PROXY_SIZE, dtype=torch.float32)


class _LookUp(torch.autograd.Function):
    """This skips the dispatcher, which takes longer than a small lookup."""

    @staticmethod
    def forward(
        ctx: Any,
        proxy: Tensor | None,
        weights: Tensor | None,
        trainer: Trainer,
        batch: Batch,
        learns: bool,
    ) -> Tensor:
        ctx.save_for_backward(batch.ids, batch.offsets, weights)
        ctx.trainer, ctx.rest, ctx.learns = trainer, batch[3:], learns
        return _forward(trainer, batch, proxy)

    @staticmethod
    @not_compiled
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor | None, ...]:
        use = Use(Batch(*ctx.saved_tensors, *ctx.rest), gradients)
        needs_proxy, needs_weights, *_ = ctx.needs_input_grad
        if ctx.learns:
            _passes.offer(ctx.trainer, use)
        for_proxy = _zeros_for_proxy(gradients) if needs_proxy else None
        for_weights = ctx.trainer.store.weight_gradients(use) if needs_weights else None
        return for_proxy, for_weights, None, None, None


_SHARED = (
    "Tensor handle, Tensor ids, Tensor? offsets, Tensor? weights, SymInt samples, int? table, "
    "str mode, int? padding"
)


def _operator(name: str, own: str) -> Callable[[Callable[..., Tensor]], Any]:
    """Its own arguments come first, and then a handle and the fields of a batch."""
    schema = f"({own}, {_SHARED}) -> Tensor"
    # A replay would skip what these do on the CPU.
    tags = [torch.Tag.cudagraph_unsafe]
    return torch.library.custom_op(f"cubby::{name}", mutates_args=(), schema=schema, tags=tags)


@_operator("look_up", "Tensor? proxy, bool learns, int width, ScalarType dtype")
def _look_up(
    proxy: Tensor | None, learns: bool, width: int, dtype: torch.dtype, handle: Tensor, *batch: Any
) -> Tensor:
    return _forward(_trainers[int(handle)], Batch(*batch), proxy)


@_operator("offer_gradients", "Tensor gradients, int number")
def _offer_gradients(gradients: Tensor, number: int, handle: Tensor, *batch: Any) -> Tensor:
    # A compiled graph may reuse the memory of the arguments.
    kept: list[Any] = [each.clone() if isinstance(each, Tensor) else each for each in batch]
    _passes.offer(_trainers[int(handle)], Use(Batch(*kept), gradients.clone()))
    return _zeros_for_proxy(gradients)


@_operator("weight_gradients", "Tensor gradients")
def _weight_gradients(gradients: Tensor, handle: Tensor, *batch: Any) -> Tensor:
    return _trainers[int(handle)].store.weight_gradients(Use(Batch(*batch), gradients))


def _fake_look_up(
    proxy: Tensor | None, learns: bool, width: int, dtype: torch.dtype, handle: Tensor, *given: Any
) -> Tensor:
    # In code that is traced, older versions of PyTorch say that any compiling is exporting.
    if torch.compiler.is_exporting():
        raise RuntimeError(
            "cubby: a table cannot be exported, since its rows are no tensor; export the rest of "
            "the model, and keep the table with save()"
        )
    batch = Batch(*given)
    return batch.ids.new_empty((batch.samples, width), dtype=dtype)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, ctx.learns, _, _, handle, ids, offsets, weights, *ctx.rest = inputs
    ctx.save_for_backward(handle, ids, offsets, weights)


def _backward(ctx: Any, gradients: Tensor) -> tuple[Tensor | None, ...]:
    shared = (*ctx.saved_tensors, *ctx.rest)
    needs_proxy, _, _, _, _, _, _, needs_weights, *rest = ctx.needs_input_grad
    for_weights = _weight_gradients(gradients, *shared) if needs_weights else None
    for_proxy = _zeros_for_proxy(gradients) if needs_proxy else None
    if ctx.learns:
        # The compiler would merge two equal calls, so each has a number of its own.
        for_proxy = _offer_gradients(gradients, next(_numbers), *shared)
    return for_proxy, *[None] * 6, for_weights, *[None] * len(rest)


_look_up.register_autograd(_backward, setup_context=_setup_context)
_look_up.register_fake(_fake_look_up)
_offer_gradients.register_fake(lambda gradients, *_: _zeros_for_proxy(gradients))
_weight_gradients.register_fake(
    lambda gradients, handle, ids, *_: ids.new_empty(ids.shape, dtype=torch.float32)
)
