"""The optimisers of cubby's tables."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, overload

import torch
from torch import Tensor
from torch.nn import Module

from ._base import Tables, module_of
from ._passes import refuse_step_in_pass
from ._settings import Rule, check_size
from ._tensors import not_compiled

Targets = Module | Iterable[Module] | Iterable[Tensor] | Iterable[dict[str, Any]]


class TableOptimizer(torch.optim.Optimizer):
    """Trains every cubby table in `model`, which may also be a list of modules or of groups.

    A step changes only the rows that have a gradient, and only those decay. With
    `decoupled_weight_decay` they do so as in AdamW. `stochastic_rounding` keeps the small updates
    of 16-bit rows. The state of each row is part of its module, and is saved with that. A new
    optimiser of the same kind goes on from it, and one of another kind starts anew. For all but
    `Adam`, `OneCycleLR` needs `cycle_momentum=False`.

    A gradient takes a row of floats for each id of the batch, until it is zeroed. Call `zero_grad`
    on the model, or on each optimiser. That of a dense optimiser which was given `proxy` also keeps
    the tables' gradient from piling up, but never takes it away from their coming step.

    In clipping, a table counts with its Euclidean norm whatever the `norm_type`. To clip both by
    norm and by value, do it in that order. To initialise, decay or average rows, use `init_std`,
    `weight_decay` or `set_rows`, since a loop over `parameters()` does not reach them.

    To change the rate between a graph's replays, pass a tensor on the GPU as `lr`. If the step is
    outside the graph, the backward passes must be inside it.

    These uses raise an error:

    - A backward pass in training mode through a table that has no optimiser and is not frozen.
    - `torch.autograd.grad` with `proxy` among its inputs, or `make_graphed_callables`. Leave
      `proxy` out, or use `torch.cuda.graph`.
    - A change to the gradient of `proxy` other than zeroing, scaling or clamping, such as adding
      noise or `nan_to_num_`.
    - A hook that replaces that gradient, or takes the step. Do so after the backward pass.
    - FSDP, `DataParallel` or `functional_call`, if they replace `proxy`.
    - `AveragedModel`, unless the table is frozen.
    """

    _rule: ClassVar[str]

    def __init__(self, model: Targets, **defaults: Any) -> None:
        self._modules: dict[Tensor, Tables] = {}
        given: list[Any] = [model] if isinstance(model, Module) else list(model)
        are_groups = given and isinstance(given[0], dict)
        super().__init__(given if are_groups else [{"params": given}], defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Its `params` are modules that have tables in them, or the parameters of tables."""
        modules = _tables_in(param_group["params"])
        settings = self.defaults | param_group
        check_size(settings["lr"], "lr")
        rule = Rule.of(self._rule, settings)
        super().add_param_group(param_group | {"params": [each.proxy for each in modules]})
        for module in modules:
            module.trainer.train_by(rule, None)
            self._modules[module.proxy] = module

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], float]) -> float: ...

    @not_compiled
    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            rule = Rule.of(self._rule, group)
            for proxy in group["params"]:
                refuse_step_in_pass(self._modules[proxy].trainer)
                self._modules[proxy].trainer.step(rule, group["lr"])
        return loss

    @not_compiled
    def zero_grad(self, set_to_none: bool = True) -> None:
        for module in self._modules.values():
            module.trainer.zero_grad(set_to_none)

    def __getstate__(self) -> dict[str, Any]:
        """A module makes a new proxy when it is copied, so the groups hold the modules."""
        groups = [
            group | {"params": [self._modules[proxy] for proxy in group["params"]]}
            for group in self.param_groups
        ]
        return {"defaults": self.defaults, "groups": groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "groups" in state:
            TableOptimizer.__init__(self, state["groups"], **state["defaults"])
        else:  # From `load_state_dict`.
            super().__setstate__(state)


def _tables_in(given: object) -> list[Tables]:
    found: dict[Tables, None] = {}
    for each in given if isinstance(given, Iterable) and not isinstance(given, Tensor) else [given]:
        if isinstance(each, Module):
            found |= {module: None for module in each.modules() if isinstance(module, Tables)}
        elif isinstance(each, Tensor) and (module := module_of(each)) is not None:
            found[module] = None
        else:
            raise TypeError(
                "cubby's optimisers train only its tables, so give them the model, not its "
                "parameters, and give those to one of PyTorch's"
            )
    if not found:
        raise ValueError("the model has no cubby table to optimise")
    return list(found)


class SGD(TableOptimizer):
    __doc__ = f"`torch.optim.SGD`, without momentum.\n\n    {TableOptimizer.__doc__}"
    _rule = "sgd"

    def __init__(
        self,
        model: Targets,
        lr: float | Tensor = 1e-3,
        *,
        weight_decay: float = 0,
        stochastic_rounding: bool = False,
    ) -> None:
        super().__init__(
            model, lr=lr, weight_decay=weight_decay, stochastic_rounding=stochastic_rounding
        )


class Adagrad(TableOptimizer):
    __doc__ = f"`torch.optim.Adagrad`.\n\n    {TableOptimizer.__doc__}"
    _rule = "adagrad"

    def __init__(
        self,
        model: Targets,
        lr: float | Tensor = 1e-2,
        *,
        eps: float = 1e-10,
        initial_accumulator_value: float = 0,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        stochastic_rounding: bool = False,
    ) -> None:
        super().__init__(
            model,
            lr=lr,
            eps=eps,
            initial_accumulator_value=initial_accumulator_value,
            weight_decay=weight_decay,
            decoupled_weight_decay=decoupled_weight_decay,
            stochastic_rounding=stochastic_rounding,
        )


class RowwiseAdagrad(Adagrad):
    __doc__ = f"Adagrad with one sum for a row, of its mean square.\n\n    {TableOptimizer.__doc__}"
    _rule = "rowwise_adagrad"


class Adam(TableOptimizer):
    __doc__ = f"`torch.optim.SparseAdam`.\n\n    {TableOptimizer.__doc__}"
    _rule = "adam"

    def __init__(
        self,
        model: Targets,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        *,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        stochastic_rounding: bool = False,
    ) -> None:
        super().__init__(
            model,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            decoupled_weight_decay=decoupled_weight_decay,
            stochastic_rounding=stochastic_rounding,
        )
