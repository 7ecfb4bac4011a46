"""Keeps PyTorch's gradients right around calls that autograd cannot see into."""

import sys
from typing import Any


def _torch_of(given: Any) -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(given, torch.Tensor) else None


def detached(given: Any, what: str) -> Any:
    """Detaches a tensor, and passes anything else through. Raises if a gradient would be lost."""
    torch = _torch_of(given)
    return given if torch is None else detached_tensor(torch, given, what)


def detached_tensor(torch: Any, tensor: Any, what: str) -> Any:
    dtype = tensor.dtype
    if not (dtype.is_floating_point or dtype.is_complex):  # No other type has gradients.
        return tensor
    if (
        tensor.layout is torch.strided
        and torch.autograd.forward_ad.unpack_dual(tensor)[1] is not None
    ):
        raise TypeError(f"{what} has a forward-mode gradient; detach it")
    if not tensor.requires_grad:
        return tensor
    if torch.is_grad_enabled():
        raise TypeError(f"{what} requires a gradient; detach it, or call this under no_grad()")
    return tensor.detach()


def check_output(out: Any, what: str) -> None:
    if _torch_of(out) and out.requires_grad:
        raise TypeError(f"{what} requires a gradient, so it cannot be written to")


def mark_written(out: Any) -> None:
    """Bumps a tensor's version, so that a backward pass that saved its old contents raises."""
    if torch := _torch_of(out):
        torch.autograd.graph.increment_version(out)
