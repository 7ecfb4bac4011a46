"""A model as a graph of operations on single numbers, in which each operation occurs once."""

import enum
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._syntax import Invalid

MAX_OPERATIONS = 20_000


class Uses(enum.Flag):
    NOTHING = 0
    INPUTS = enum.auto()
    TIME = enum.auto()
    STATES = enum.auto()
    RATES = enum.auto()
    MODE = enum.auto()


@dataclass(frozen=True, eq=False, repr=False)
class Scalar:
    """`number` puts it after its arguments. `detail` is a constant, an index or a table."""

    number: int
    operation: str
    arguments: tuple["Scalar", ...]
    detail: Any
    uses: Uses
    # Whether it is a linear form in the rates, as a row of M du/dt must be.
    is_linear: bool

    @property
    def value(self) -> float | None:
        return float(self.detail) if self.operation == "constant" else None


# By their names in C++.
_FOLD: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "negate": operator.neg,
    "fmin": min,
    "fmax": max,
    **{
        name: getattr(math, name)
        for name in (
            *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asinh", "acosh"),
            *("exp", "log", "log10", "sqrt", "fabs", "pow", "copysign"),
        )
    },
}


def _is_linear(operation: str, arguments: Sequence[Scalar]) -> bool:
    linear = [each.is_linear for each in arguments]
    fixed = [Uses.RATES not in each.uses for each in arguments]
    if operation in ("+", "-", "negate"):
        return all(linear)
    if operation == "select":
        return fixed[0] and all(linear[1:])
    if operation == "*" and fixed[0]:
        return linear[1]
    return operation in ("*", "/") and linear[0] and fixed[1]


class Graph:
    def __init__(self) -> None:
        self._known: dict[tuple[Any, ...], Scalar] = {}
        self._operations = 0
        self.zero = self.constant(0)
        self.one = self.constant(1)

    def constant(self, value: float) -> Scalar:
        if not math.isfinite(value):
            raise Invalid("this constant is not finite")
        return self._add("constant", (), float(value) + 0.0, Uses.NOTHING, value == 0)

    def variable(self, kind: Uses, index: int = 0) -> Scalar:
        return self._add("variable", (), (kind, index), kind, kind == Uses.RATES)

    def apply(self, operation: str, *arguments: Scalar) -> Scalar:
        values = [each.value for each in arguments]
        if operation == "select" and values[0] is not None:
            return arguments[1 if values[0] >= 0 else 2]
        if None not in values:
            try:
                return self.constant(_FOLD[operation](*values))
            except (ArithmeticError, ValueError):
                raise Invalid("this constant is not finite") from None
        return self._simplified(operation, *arguments) or self._operation(operation, arguments)

    def interpolate(self, xs: Sequence[Scalar], ys: Sequence[Scalar], query: Scalar) -> Scalar:
        table = tuple(each.detail for each in xs), tuple(each.detail for each in ys)
        if any(each.uses for each in (*xs, *ys)) or len(xs) != len(ys) or len(xs) < 2:
            raise Invalid("interp1d takes two constant vectors of one length, which is at least 2")
        if any(a >= b for a, b in itertools.pairwise(table[0])):
            raise Invalid("the first argument of interp1d must be strictly increasing")
        if query.value is not None:
            return self.constant(float(np.interp(query.value, *table)))
        return self._operation("interpolate", (query,), table)

    def _simplified(self, operation: str, a: Scalar, *rest: Scalar) -> Scalar | None:
        """A zero stands for an entry that a sparse tensor lacks, so its products are not formed."""
        b = rest[0] if rest else None
        if b is None:
            return None
        if operation in ("+", "-") and b is self.zero:
            return a
        if operation in ("+", "-") and a is self.zero:
            return b if operation == "+" else self.apply("negate", b)
        if operation in ("*", "/") and (a is self.zero or b is self.one):
            return a
        if operation == "*" and (b is self.zero or a is self.one):
            return b
        if operation == "/" and b is self.zero:
            raise Invalid("this divides by zero")
        # A GPU divides and raises to powers slowly, and the inverse of an input is taken only once.
        if operation == "/" and not b.uses & ~Uses.INPUTS and a.uses & ~Uses.INPUTS:
            return self.apply("*", a, self.apply("/", self.one, b))
        if operation == "pow" and b.value in range(-16, 17):
            return self._power(a, int(b.detail))
        return self.apply("sqrt", a) if operation == "pow" and b.value == 0.5 else None

    def _power(self, base: Scalar, exponent: int) -> Scalar:
        if exponent < 0:
            return self.apply("/", self.one, self._power(base, -exponent))
        if exponent == 0:
            return self.one
        root = self._power(base, exponent // 2)
        return self.apply("*", self.apply("*", root, root), base if exponent % 2 else self.one)

    def _operation(self, name: str, arguments: tuple[Scalar, ...], detail: Any = None) -> Scalar:
        self._operations += (name, arguments, detail) not in self._known
        if self._operations > MAX_OPERATIONS:
            raise Invalid(f"the model has more than {MAX_OPERATIONS} operations on single numbers")
        uses = Uses.NOTHING
        for each in arguments:
            uses |= each.uses
        return self._add(name, arguments, detail, uses, _is_linear(name, arguments))

    def _add(
        self, name: str, arguments: tuple[Scalar, ...], detail: Any, uses: Uses, is_linear: bool
    ) -> Scalar:
        key = name, arguments, detail
        if key not in self._known:
            self._known[key] = Scalar(len(self._known), name, arguments, detail, uses, is_linear)
        return self._known[key]


def dependencies(results: Iterable[Scalar], given: Iterable[Scalar] = ()) -> list[Scalar]:
    """What must be computed for `results`, short of what is `given`, with arguments first."""
    seen, waiting, found = set(given), list(results), []
    while waiting:
        scalar = waiting.pop()
        if scalar not in seen:
            seen.add(scalar)
            found.append(scalar)
            waiting += scalar.arguments
    return sorted(found, key=lambda scalar: scalar.number)
