"""Keeps proxies out of PyTorch's optimisers, which are often given `model.parameters()`.

A `GradScaler` would otherwise unscale a table's gradient once for each optimiser that has it, and
some optimisers change gradients as they step. PyTorch has no hook for an optimiser being made, so
this wraps two of its methods. They behave as before unless they are given a proxy.
"""

import functools
import weakref
from typing import Any

from torch.optim import Optimizer

from ._base import Tables, module_of
from ._gradient import Stage
from ._optimizers import TableOptimizer

_left_out: "weakref.WeakKeyDictionary[Optimizer, weakref.WeakSet[Tables]]" = (
    weakref.WeakKeyDictionary()
)
# A gradient whose step is still to come must last until then.
_AFTER_ZERO_GRAD = {Stage.FRESH: Stage.DISCARDED, Stage.AWAITS_STEP: Stage.SPARED}


def install() -> None:
    add_param_group, zero_grad = Optimizer.add_param_group, Optimizer.zero_grad

    @functools.wraps(add_param_group)
    def add_without_proxies(self: Optimizer, param_group: dict[str, Any]) -> None:
        add_param_group(self, param_group)
        if not isinstance(self, TableOptimizer):
            _leave_out_proxies(self, param_group)

    @functools.wraps(zero_grad)
    def zero_tables_too(self: Optimizer, set_to_none: bool = True) -> None:
        zero_grad(self, set_to_none)
        for module in _left_out.get(self, ()):
            gradient = module.trainer.gradient
            if gradient.stage is not Stage.DONE:
                gradient.stage = _AFTER_ZERO_GRAD.get(gradient.stage, gradient.stage)
            elif module.trainer.has_optimizer:
                module.trainer.zero_grad(set_to_none)

    Optimizer.add_param_group = add_without_proxies  # type: ignore[method-assign]
    Optimizer.zero_grad = zero_tables_too  # type: ignore[method-assign]


def _leave_out_proxies(optimizer: Optimizer, group: dict[str, Any]) -> None:
    owners = [module_of(parameter) for parameter in group["params"]]
    modules = [module for module in owners if module is not None]
    if not modules:
        return
    for name in {"params", "param_names"} & group.keys():
        pairs = zip(group[name], owners, strict=True)
        group[name] = [each for each, owner in pairs if owner is None]
    if optimizer not in _left_out:
        optimizer.register_step_post_hook(_note_step)
    _left_out.setdefault(optimizer, weakref.WeakSet()).update(modules)


def _note_step(optimizer: Optimizer, *_: Any) -> None:
    for module in _left_out[optimizer]:
        gradient = module.trainer.gradient
        if gradient.stage is Stage.FRESH:
            gradient.stage = Stage.AWAITS_STEP
