"""Collects the gradients of each backward pass, and gives them to their trainers when it ends.

They count only if the pass has accumulated the module's proxy, which `torch.autograd.grad` and a
pass that fails do not. A pass inside a reentrant checkpoint leaves its gradients to the outer one,
which may still need the rows as they are.

Only autograd's engine can tell which pass is running and when it ends. PyTorch has no public names
for that in every version that cubby supports, so this file uses those that DDP and FSDP do.
"""

import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.utils.hooks import unserializable_hook

from ._store import Use
from ._tensors import not_compiled
from ._trainer import Trainer

_current_pass = torch._C._current_graph_task_id
_at_end_of_pass = torch.autograd.Variable._execution_engine.queue_callback
_NO_PASS = -1


@dataclass
class _Share:
    """A trainer's part in one pass."""

    offered: list[Use] = field(default_factory=list)
    """From this pass's lookups. They count if the proxy's gradient `is_requested`."""
    inherited: list[Use] = field(default_factory=list)
    """From the passes inside this one."""
    streams: set[torch.cuda.Stream] = field(default_factory=set)
    is_requested: bool = False
    is_accumulated: bool = False
    thread: int = field(default_factory=threading.get_ident)
    recomputing_thread: int | None = None
    """Where a checkpoint has looked rows up again, and so where its pass would run."""


_passes: dict[int, dict[Trainer, _Share]] = {}
_lock = threading.RLock()


def watch(trainer: Trainer) -> None:
    """Hooks into the trainer's proxy, without keeping the trainer alive."""
    reference = weakref.ref(trainer)

    def hook(note: Callable[[Trainer], None]) -> Callable[[Tensor], None]:
        def call(_: Tensor) -> None:
            if (alive := reference()) is not None:
                note(alive)

        hidden: Callable[[Tensor], None] = unserializable_hook(call)  # type: ignore[no-untyped-call]
        return hidden

    trainer.proxy.register_hook(hook(_note_request))  # type: ignore[no-untyped-call]
    trainer.proxy.register_post_accumulate_grad_hook(hook(note_accumulated))  # type: ignore[no-untyped-call]
    vars(trainer.proxy)["register_hook"] = _WatchOnly(trainer.proxy)


class _WatchOnly:
    """A proxy's `register_hook`. A hook may look at the gradient, but a change would be lost."""

    def __init__(self, proxy: Tensor) -> None:
        self._proxy = proxy

    def __call__(self, hook: Callable[[Tensor], object]) -> object:
        def call(gradient: Tensor) -> None:
            if hook(gradient) is not None:
                raise RuntimeError(
                    "cubby: a hook cannot change a table's gradient; leave the parameter `proxy` "
                    "out, and clip or scale its gradient after the backward pass"
                )

        return Tensor.register_hook(self._proxy, call)  # type: ignore[no-untyped-call]

    def __reduce__(self) -> tuple[object, ...]:
        """A proxy that is pickled apart from its module has no table to train."""
        return type(None), ()


def refuse_step_in_pass(trainer: Trainer) -> None:
    if trainer in _passes.get(_current_pass(), ()):
        raise RuntimeError(
            "cubby: a table has no gradient until its backward pass has ended; "
            "to step then, give the module optimizer= and lr="
        )


def note_lookup(trainer: Trainer) -> None:
    """A lookup within a backward pass is a checkpoint's, which may start a pass of its own."""
    if _current_pass() != _NO_PASS and trainer.proxy.requires_grad:
        _share_of(trainer).recomputing_thread = threading.get_ident()


def offer(trainer: Trainer, use: Use) -> None:
    share = _share_of(trainer)
    share.offered.append(use)
    if use.gradients.is_cuda:
        share.streams.add(torch.cuda.current_stream(use.gradients.device))


@not_compiled
def note_accumulated(trainer: Trainer) -> None:
    _share_of(trainer).is_accumulated = True


@not_compiled
def _note_request(trainer: Trainer) -> None:
    _share_of(trainer).is_requested = True


def _share_of(trainer: Trainer) -> _Share:
    number = _current_pass()
    with _lock:
        if number not in _passes:
            _begin(number)
        if trainer in _passes[number]:
            return _passes[number][trainer]
        share = _passes[number][trainer] = _Share()
    trainer.begin_pass()
    return share


def _begin(number: int) -> None:
    def end_last() -> None:
        """DDP's own callback, which writes to the proxy's gradient, has been queued by now."""
        _at_end_of_pass(lambda: _end(number))

    _at_end_of_pass(end_last)
    _passes[number] = {}
    # The engine drops the callbacks of a pass that fails.
    weakref.finalize(end_last, _passes.pop, number, None)


@not_compiled
def _end(number: int) -> None:
    with _lock:
        shares = _passes.pop(number)
    # Every rank takes the trainers in one order, and goes on after one that raises.
    with torch.no_grad(), ExitStack() as endings:
        for trainer in sorted(shares, key=lambda each: each.number):
            endings.callback(_hand_over, trainer, shares[trainer])


def _hand_over(trainer: Trainer, share: _Share) -> None:
    if share.is_requested and not share.is_accumulated:
        raise RuntimeError(
            "cubby: torch.autograd.grad cannot return a table's gradient; leave the parameter "
            "`proxy` out of its inputs, or call backward()"
        )
    uses = share.inherited + share.offered if share.is_requested else share.inherited
    if not uses and not share.is_accumulated:
        return
    with _lock:
        others = (shares.get(trainer) for shares in list(_passes.values()))
        outers = (each for each in others if each and each.recomputing_thread == share.thread)
        if outer := next(outers, None):
            outer.inherited += uses
            outer.streams |= share.streams
            outer.is_accumulated = True
            return
    if share.streams:
        _take_to_current_stream(trainer, uses, share.streams)
    trainer.end_pass(uses)


def _take_to_current_stream(
    trainer: Trainer, uses: list[Use], streams: set[torch.cuda.Stream]
) -> None:
    current = torch.cuda.current_stream(trainer.store.device)
    for other in streams - {current}:
        current.wait_stream(other)
        for batch, gradients in uses:
            for tensor in (gradients, batch.ids, batch.offsets, batch.weights):
                if tensor is not None:
                    tensor.record_stream(current)
