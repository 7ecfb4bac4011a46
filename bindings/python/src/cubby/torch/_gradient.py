"""The gradient of a module's tables, and the parameter through which PyTorch reaches it."""

import enum

import torch
from torch import Tensor

from .. import _core
from ._store import Store
from ._sums import Sums
from ._tensors import array_of, context_on, is_capturing

PROXY_SIZE = 3
# The fields of `proxy_memo`.
_NORM, _PROBE, _MEMO_SIZE = 0, 1, 4


class Stage(enum.Enum):
    """What a dense optimiser has done since the backward pass, until the tables have their step."""

    DONE = enum.auto()
    FRESH = enum.auto()
    DISCARDED = enum.auto()
    """Its `zero_grad` has come before any step. The next backward pass starts anew."""
    AWAITS_STEP = enum.auto()
    """It has had its step, and the tables have not."""
    SPARED = enum.auto()
    """Its `zero_grad` has come after that, so the next backward pass adds to the gradient."""


class Gradient:
    """Sums that follow what is done to `proxy.grad`, as cpp/proxy.cuh describes."""

    def __init__(self, proxy: Tensor) -> None:
        self.proxy = proxy
        self.sums: Sums | None = None
        self.stage = Stage.DONE
        self.is_in_graph = False
        """Whether a graph's replays fill the sums, for a step that is not in that graph."""
        self._memo = torch.empty(0, device="cpu")
        self._make_flag()

    def clear(self) -> None:
        self.sums, self.stage, self.is_in_graph = None, Stage.DONE, False

    def show(self, store: Store) -> None:
        """Overwrites `proxy.grad`."""
        if self.sums is None:
            self.proxy.grad = None
            return
        self.stage, self.is_in_graph = Stage.FRESH, is_capturing(store.device)
        self._memo = torch.empty(_MEMO_SIZE, dtype=torch.float32, device=store.device)
        store.measure(self.sums, self._memo[_NORM:_PROBE])
        if self.proxy.grad is None:
            self.proxy.grad = torch.empty_like(self.proxy)
        ctx = context_on(store.device)
        _core.write_proxy(array_of(self.proxy.grad, ctx), array_of(self._memo, ctx), ctx)

    def follow(self) -> None:
        """Zeroes, scales or clamps the sums as `proxy.grad` has been."""
        if self.sums is None:
            return
        if self.proxy.grad is None:
            return self.clear()
        ctx = context_on(self.proxy.device)
        shown, memo = array_of(self.proxy.grad, ctx), array_of(self._memo, ctx)
        _core.follow_proxy(self.sums.arrays, shown, memo, self._flag_array, ctx)
        self.check()

    def check(self) -> None:
        """Raises for a change that could not be followed, once the GPU has come to it."""
        if self._flag[0]:
            self._flag[0] = 0
            raise RuntimeError(
                "cubby: a table's gradient was dropped, since that of its parameter `proxy` can "
                "only be zeroed, scaled or clamped; leave `proxy` out of other changes to gradients"
            )

    def note_step(self) -> None:
        self.stage = Stage.DONE
        self.is_in_graph = self.is_in_graph and not is_capturing(self.proxy.device)

    def prepare_to_add(self) -> None:
        if self.stage is Stage.DISCARDED:
            self.clear()
            self.proxy.grad = None
        captures = is_capturing(self.proxy.device)
        if self.proxy.grad is not None and captures != self.is_in_graph:
            raise RuntimeError(
                "cubby: a table's gradient cannot be added to both inside and outside a graph; "
                "call zero_grad(set_to_none=True) first, and capture the optimiser's step too"
            )
        self.follow()
        if self.sums is None or captures:
            return
        memo = self._memo.cpu()
        self.check()
        # The ids of a zeroed gradient would be in every later step. One that is not finite has
        # been spared for a step that a GradScaler has skipped.
        if memo[_PROBE] == 0 or (self.stage is Stage.SPARED and not memo[_NORM].isfinite()):
            self.clear()

    def move_to(self, device: torch.device) -> None:
        if device == self.proxy.device:
            return
        shown = self.proxy.grad
        self.proxy.grad = None
        self.proxy.data = self.proxy.data.to(device)
        self.proxy.grad = None if shown is None else shown.to(device)
        self._memo = self._memo.to(device)
        self.sums = self.sums and Sums(*(each.to(device) for each in self.sums))
        self._make_flag()

    def _make_flag(self) -> None:
        """A kernel sets it, and the CPU reads it with no wait."""
        flag = torch.zeros(1, dtype=torch.int32, device="cpu", pin_memory=self.proxy.is_cuda)
        self._flag, self._flag_array = flag.numpy(), array_of(flag, context_on(flag.device))
