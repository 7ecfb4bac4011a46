"""Makes the results of `solve` differentiable for PyTorch, through their sensitivities."""

import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .arguments import places_of
from .translation import Translation


def _needs_gradient(given: object) -> bool:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(given, torch.Tensor):
        return False
    return bool(given.requires_grad and torch.is_grad_enabled())


class TrackedInputs:
    """The inputs that need a gradient. `detached` stands in for all that were given."""

    def __init__(self, given: Any, model: Translation) -> None:
        self._tensors: list[tuple[Any, range]] = []
        if isinstance(given, Mapping):
            self.detached: Any = {
                name: self._track(column, places_of(name, model)) for name, column in given.items()
            }
        else:
            self.detached = self._track(given, range(len(model.default_inputs)))
        self.places = [place for _, places in self._tensors for place in places]

    @property
    def first(self) -> Any:
        """The results are like this one, which is on a GPU if any is."""
        return max((tensor for tensor, _ in self._tensors), key=lambda each: each.is_cuda).detach()

    def _track(self, given: Any, places: range) -> Any:
        if isinstance(given, list | tuple) and given and _needs_gradient(given[0]):
            raise TypeError(
                "a list of tensors would lose their gradients; join them by torch.stack"
            )
        if not _needs_gradient(given):
            return given
        self._tensors.append((given, places))
        return given.detach()

    def attach(
        self, results: Sequence[Any], derivatives: Sequence[Any], chosen: list[int], failed: Any
    ) -> Any:
        """Returns `results` as functions of the inputs, given their `derivatives` by `chosen`."""
        if chosen != self.places:
            order = [chosen.index(place) for place in self.places]
            derivatives = [each[..., order] for each in derivatives]
        members, like = len(failed), results[0]
        columns = [
            tensor.to(like)
            .reshape(-1, len(places) if tensor.ndim else 1)
            .expand(members, len(places))
            for tensor, places in self._tensors
        ]
        inputs = columns[0] if len(columns) == 1 else sys.modules["torch"].cat(columns, dim=1)
        return _function().apply(inputs, results, derivatives, failed)


@functools.cache
def _function() -> Any:
    torch = sys.modules["torch"]

    class Solve(torch.autograd.Function):  # type: ignore[name-defined, misc]
        @staticmethod
        def forward(
            ctx: Any, inputs: Any, results: Sequence[Any], derivatives: Sequence[Any], failed: Any
        ) -> tuple[Any, ...]:
            ctx.set_materialize_grads(False)
            ctx.save_for_backward(failed, *derivatives, *(each.isnan() for each in results))
            return tuple(results)

        @staticmethod
        def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
            if torch.is_grad_enabled():
                raise RuntimeError("cubby.solve has no second derivatives, so no create_graph")
            failed, *saved = ctx.saved_tensors
            total = torch.where(failed, torch.nan, 0)[:, None]
            for gradient, derivative, is_padding in zip(
                gradients, saved[: len(gradients)], saved[len(gradients) :], strict=True
            ):
                if gradient is not None:
                    terms = (gradient[..., None] * derivative).masked_fill_(
                        is_padding[..., None], 0
                    )
                    total = total + terms.unsqueeze(1).sum(list(range(1, terms.ndim)))
            return total.expand(-1, saved[0].shape[-1]), None, None, None

    return Solve
