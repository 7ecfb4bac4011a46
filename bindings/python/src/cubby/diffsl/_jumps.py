"""Finds the operations at which a model jumps, so that the solver can end a step there."""

from dataclasses import dataclass

from ._model import Model
from ._scalars import Scalar, Uses, dependencies


@dataclass(frozen=True)
class Jump:
    """Happens where its one operand, or the first less the second, changes sign. With a `table`, it
    happens at each knot instead. With `signed_zero`, -0 is negative."""

    operands: tuple[Scalar, ...]
    table: tuple[tuple[float, ...], ...] = ()
    signed_zero: bool = False

    @property
    def functions(self) -> int:
        """A table has one for each end of the segment that it is in, however many knots it has."""
        return 2 if self.table else 1


def find_jumps(model: Model) -> dict[Scalar, Jump]:
    """By operation. Those of the outputs and the resets have no bearing on a step."""
    evaluated = dependencies(each for tensor in ("F", "M", "stop") for each in model[tensor])
    return {
        each: jump
        for each in evaluated
        if (jump := _jump_of(each))
        and any(operand.uses & (Uses.TIME | Uses.STATES) for operand in jump.operands)
    }


def _jump_of(scalar: Scalar) -> Jump | None:
    match scalar.operation:
        case "select" if Uses.STATES not in scalar.uses or not _is_in_sigmoid(scalar):
            return Jump(scalar.arguments[:1])
        case "copysign":
            return Jump(scalar.arguments[1:], signed_zero=True)
        case "interpolate":
            return Jump(scalar.arguments, scalar.detail)
        # Corners in time can make a pulse. Those in the states are continuous guards such as
        # max(x, 0), at which a state may rest and cross by rounding alone.
        case "fabs" | "fmin" | "fmax" if Uses.STATES not in scalar.uses:
            return Jump(scalar.arguments)
    return None


def _is_in_sigmoid(select: Scalar) -> bool:
    """Whether it is x >= 0 ? 1 : exp(-|x|), which is continuous."""
    x, above, below = select.arguments
    for operation in "exp", "negate", "fabs":
        if below.operation != operation:
            return False
        (below,) = below.arguments
    return below is x and above.value == 1
