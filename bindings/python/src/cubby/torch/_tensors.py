"""Small adapters between PyTorch and the library."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from .. import _arrays as arrays
from .._arrays.libraries import PyTorch
from .._core import Array, Context

Function = TypeVar("Function", bound=Callable[..., Any])

_LIBRARY = PyTorch(torch)


def context_on(device: torch.device) -> Context:
    """With PyTorch's current stream."""
    return arrays.HOST_CONTEXT if device.type == "cpu" else _LIBRARY.context(device.index)


def array_of(tensor: Tensor, ctx: Context) -> Array:
    """For a tensor that is ready on the stream of `ctx`."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    # The general import takes a quarter of a small step.
    if type(tensor) is Tensor and not tensor.is_neg():
        return Array.from_capsule(torch.to_dlpack(tensor.contiguous()))  # type: ignore[attr-defined]
    return arrays.import_array(tensor.detach().resolve_neg().contiguous(), ctx, "a tensor")


def not_compiled(function: Function) -> Function:
    """For one that may be called while `torch.compile` is at work, such as a hook."""
    return cast(Function, torch.compiler.disable(function))  # type: ignore[no-untyped-call]


def is_capturing(device: torch.device) -> bool:
    if device.type != "cuda":
        return False
    if device.index == torch.cuda.current_device():
        return torch.cuda.is_current_stream_capturing()
    with torch.cuda.device(device):
        return torch.cuda.is_current_stream_capturing()
