"""The gradient of a module's tables, and the parameter through which PyTorch reaches it."""

import torch
from torch import Tensor

from .. import _core
from ._store import Store
from ._sums import Sums
from ._tensors import array_of, context_on, is_capturing


class Gradient:
    """Sums that follow what is done to `proxy.grad`, as cpp/proxy.cuh describes."""

    def __init__(self, proxy: Tensor) -> None:
        self.proxy = proxy
        self.sums: Sums | None = None
        self.is_in_graph = False
        self.is_fresh = False
        """Whether no step has used the last backward pass."""
        self.awaits_step = False
        """Whether that is so although one of PyTorch's optimisers has had its step."""
        self._memo = torch.empty(0, device="cpu")

    def clear(self) -> None:
        self.sums = None
        self.note_step()

    def note_step(self) -> None:
        self.is_fresh = self.awaits_step = False

    def show(self, store: Store) -> None:
        """Overwrites `proxy.grad`."""
        self.is_fresh, self.awaits_step = self.sums is not None, False
        if self.sums is None:
            self.proxy.grad = None
            return
        self.is_in_graph = is_capturing(store.device)
        self._memo = torch.empty(4, dtype=torch.float32, device=store.device)
        store.measure(self.sums, self._memo[:1])
        if self.proxy.grad is None:
            self.proxy.grad = torch.empty_like(self.proxy)
        ctx = context_on(store.device)
        _core.write_proxy(array_of(self.proxy.grad, ctx), array_of(self._memo, ctx), ctx)

    def follow(self) -> None:
        """Zeroes, scales or clips the sums as `proxy.grad` has been."""
        if self.sums is None:
            return
        if self.proxy.grad is None:
            return self.clear()
        ctx = context_on(self.proxy.device)
        shown, memo = array_of(self.proxy.grad, ctx), array_of(self._memo, ctx)
        _core.follow_proxy(self.sums.arrays(ctx), shown, memo, ctx)

    def prepare_to_add(self) -> None:
        self.follow()
        if self.sums is None:
            return
        if not is_capturing(self.proxy.device):
            # Or the ids of a zeroed gradient would be in every later step.
            if self._memo[1] == 0:
                self.clear()
        elif not self.is_in_graph:
            raise RuntimeError(
                "cubby: a graph cannot add to a table's earlier gradient; "
                "call the optimiser's zero_grad() before capturing"
            )

    def move_to(self, device: torch.device) -> None:
        shown = self.proxy.grad
        self.proxy.grad = None
        self.proxy.data = self.proxy.data.to(device)
        self.proxy.grad = None if shown is None else shown.to(device)
        self._memo = self._memo.to(device)
        self.sums = self.sums and Sums(*(each.to(device) for each in self.sums))
