"""A lookup and its backward pass, for autograd and as operators that `torch.compile` can trace.

A lookup takes the module's proxy, and its backward pass gives that a gradient of zeros. The real
gradient goes to the running pass.
"""

import itertools
import weakref
from typing import Any

import torch
from torch import Tensor

from . import _passes
from ._store import Batch, Use
from ._tensors import not_compiled
from ._trainer import Trainer

_trainers: "weakref.WeakValueDictionary[int, Trainer]" = weakref.WeakValueDictionary()
_uses = itertools.count()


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
        found = _look_up(*batch, handle, proxy, learns, store.width, store.dtype)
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
    return gradients.new_zeros(2, dtype=torch.float32)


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


_BATCH = (
    "Tensor ids, Tensor? offsets, Tensor? weights, SymInt samples, int? table, str mode, "
    "int? padding, Tensor handle"
)


def _operator(name: str, others: str) -> Any:
    schema = f"({_BATCH}, {others}) -> Tensor"
    # A replay would skip what these do on the CPU.
    tags = [torch.Tag.cudagraph_unsafe]
    return torch.library.custom_op(f"cubby::{name}", mutates_args=(), schema=schema, tags=tags)


def _unpack(arguments: tuple[Any, ...]) -> tuple[Trainer, Batch]:
    return _trainers[int(arguments[7])], Batch(*arguments[:7])


@_operator("look_up", "Tensor? proxy, bool learns, int width, ScalarType dtype")  # type: ignore[untyped-decorator]
def _look_up(*arguments: Any) -> Tensor:
    return _forward(*_unpack(arguments), arguments[8])


@_operator("offer_gradients", "Tensor gradients, int use")  # type: ignore[untyped-decorator]
def _offer_gradients(*arguments: Any) -> Tensor:
    # A compiled graph may reuse the memory of the arguments.
    kept = tuple(each.clone() if isinstance(each, Tensor) else each for each in arguments)
    trainer, batch = _unpack(kept)
    _passes.offer(trainer, Use(batch, kept[8]))
    return _zeros_for_proxy(kept[8])


@_operator("weight_gradients", "Tensor gradients")  # type: ignore[untyped-decorator]
def _weight_gradients(*arguments: Any) -> Tensor:
    trainer, batch = _unpack(arguments)
    return trainer.store.weight_gradients(Use(batch, arguments[8]))


def _fake_look_up(ids: Tensor, *arguments: Any) -> Tensor:
    # In code that is traced, older versions of PyTorch say that any compiling is exporting.
    if torch.compiler.is_exporting():
        raise RuntimeError(
            "cubby: a table cannot be exported, since its rows are no tensor; export the rest of "
            "the model, and keep the table with save()"
        )
    _, _, samples, *_, width, dtype = arguments
    return ids.new_empty((samples, width), dtype=dtype)


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3], inputs[7])
    ctx.rest, ctx.learns = inputs[3:7], inputs[9]


def _backward(ctx: Any, gradients: Tensor) -> tuple[Tensor | None, ...]:
    *tensors, handle = ctx.saved_tensors
    arguments = (*tensors, *ctx.rest, handle, gradients)
    results: list[Tensor | None] = [None] * 12
    if ctx.needs_input_grad[2]:
        results[2] = _weight_gradients(*arguments)
    if ctx.learns:
        # The compiler would merge two equal calls, so each has a number of its own.
        results[8] = _offer_gradients(*arguments, next(_uses))
    elif ctx.needs_input_grad[8]:
        results[8] = _zeros_for_proxy(gradients)
    return tuple(results)


_look_up.register_autograd(_backward, setup_context=_setup_context)
_look_up.register_fake(_fake_look_up)
_offer_gradients.register_fake(lambda *arguments: _zeros_for_proxy(arguments[8]))
_weight_gradients.register_fake(lambda ids, *_: ids.new_empty(ids.shape, dtype=torch.float32))
