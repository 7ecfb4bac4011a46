"""A model as a graph of operations on single numbers, in which each operation occurs once."""

import bisect
import enum
import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ._errors import Invalid

MAX_OPERATIONS = 20_000


class TooLarge(Invalid):
    pass


class Uses(enum.Flag):
    NOTHING = 0
    INPUTS = enum.auto()
    TIME = enum.auto()
    STATES = enum.auto()
    RATES = enum.auto()
    MODE = enum.auto()


@dataclass(eq=False, repr=False, slots=True)
class Scalar:
    """`number` puts it after its arguments. `detail` is a constant, an index, a table, or what a
    tangent is of.

    Constants are finite. An operation such as 1 / 0 stays an operation, which uses nothing.
    """

    number: int
    operation: str
    arguments: tuple["Scalar", ...]
    detail: Any
    uses: Uses
    # Whether it is a linear form in the rates, as a row of M du/dt must be.
    is_linear: bool
    # Whether it is finite wherever the variables are, short of a polynomial's overflow.
    is_finite: bool = True
    value: float | None = None


class Table:
    """The points of a piecewise linear function, which is level beyond them."""

    def __init__(self, xs: Sequence[Scalar], ys: Sequence[Scalar]) -> None:
        if any(each.value is None for each in (*xs, *ys)) or len(xs) != len(ys) or len(xs) < 2:
            raise Invalid("interp1d takes two finite constant vectors of one length, at least 2")
        self.xs: tuple[float, ...] = tuple(each.detail for each in xs)
        self.ys: tuple[float, ...] = tuple(each.detail for each in ys)
        if any(a >= b for a, b in itertools.pairwise(self.xs)):
            raise Invalid("the first argument of interp1d must be strictly increasing")

    def at(self, x: float) -> float:
        xs, ys, low = self.xs, self.ys, bisect.bisect_right(self.xs, x) - 1
        if not 0 <= low < len(xs) - 1:
            return ys[max(low, 0)]
        return ys[low] + (x - xs[low]) * ((ys[low + 1] - ys[low]) / (xs[low + 1] - xs[low]))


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

_FINITE = {
    *("+", "-", "*", "negate", "fmin", "fmax", "fabs", "copysign", "select", "interpolate"),
    *("sin", "cos", "tan", "tanh", "asinh"),
}
_FIXED_FOR_A_MEMBER = (Uses.NOTHING, Uses.INPUTS)


def _is_linear(operation: str, arguments: Sequence[Scalar]) -> bool:
    linear = [each.is_linear for each in arguments]
    fixed = [Uses.RATES not in each.uses for each in arguments]
    if operation in ("+", "-", "negate"):
        return all(linear)
    if operation == "select":
        return fixed[0] and all(linear[1:])
    if operation == "*" and fixed[0] and linear[1]:
        return True
    return operation in ("*", "/") and linear[0] and fixed[1]


class Graph:
    def __init__(self) -> None:
        self._known: dict[object, Scalar] = {}
        self._tables: dict[object, Table] = {}
        self._room = MAX_OPERATIONS
        self.zero = self.constant(0.0)
        self.one = self.constant(1.0)

    def constant(self, value: float) -> Scalar:
        key = value or repr(value)  # The two zeros are equal, but copysign tells them apart.
        if key not in self._known:
            if not math.isfinite(value):
                raise Invalid("this number is too large")
            self._known[key] = Scalar(
                len(self._known), "constant", (), value, Uses.NOTHING, value == 0, value=value
            )
        return self._known[key]

    def variable(self, kind: Uses, index: int = 0) -> Scalar:
        new = Scalar(len(self._known), "variable", (), (kind, index), kind, kind is Uses.RATES)
        return self._known.setdefault(new.detail, new)

    def table(self, xs: Sequence[Scalar], ys: Sequence[Scalar]) -> Table:
        return self._tables.setdefault((tuple(xs), tuple(ys)), Table(xs, ys))

    def apply(self, operation: str, *arguments: Scalar) -> Scalar:
        return (
            self._known.get((operation, arguments, None))
            or self._folded(operation, arguments)
            or (len(arguments) == 2 and self._simplified(operation, *arguments))
            or self._operation(operation, arguments)
        )

    def interpolate(self, table: Table, query: Scalar) -> Scalar:
        if query.value is not None:
            return self.constant(table.at(query.value))
        known = self._known.get(("interpolate", (query,), table))
        return known or self._operation("interpolate", (query,), table)

    def tangent(self, scalar: Scalar, tangents: Sequence[Scalar | None]) -> Scalar:
        """The derivative of an operation, given those of the arguments that have one. It is left to
        dual numbers in C++, so that both ways to a Jacobian have the same rules."""
        arguments = (*scalar.arguments, *(each for each in tangents if each))
        detail = scalar, tuple(each is not None for each in tangents)
        known = self._known.get(("tangent", arguments, detail))
        return known or self._operation("tangent", arguments, detail)

    def chained(self, slope: Scalar, tangent: Scalar) -> Scalar:
        """Their product, but 0 where a function is flat, even if the tangent has overflowed."""
        if tangent.is_finite:
            return self.apply("*", slope, tangent)
        known = self._known.get(("chain", (slope, tangent), None))
        return known or self._operation("chain", (slope, tangent))

    @contextmanager
    def allowing(self, operations: int) -> Iterator[None]:
        """Gives what is added inside a limit of its own."""
        room, self._room = self._room, operations
        try:
            yield
        finally:
            self._room = room

    def _folded(self, operation: str, arguments: Sequence[Scalar]) -> Scalar | None:
        values = [each.value for each in arguments]
        if operation == "select" and values[0] is not None:
            return arguments[1 if values[0] >= 0 else 2]
        if None in values:
            return None
        try:
            value = _FOLD[operation](*values)
        except (ArithmeticError, ValueError):
            return None
        return self.constant(value) if math.isfinite(value) else None

    def _simplified(self, operation: str, a: Scalar, b: Scalar) -> Scalar | None:
        """No rule here may hide a NaN or an infinity."""
        match operation:
            case "+" | "-" if b.value == 0:
                return a
            case "+" if a.value == 0:
                return b
            case "*" if b is self.one or (a.value == 0 and b.is_finite):
                return a
            case "*" if a is self.one or (b.value == 0 and a.is_finite):
                return b
            case "/" if b.value == 0 and a.value is None:  # nvcc warns of x / 0, but not of 1 / 0.
                return self.apply("*", a, self.apply("/", self.one, b))
            # A GPU divides and raises to powers slowly, and an input's inverse is taken only once.
            case "/" if b.uses in _FIXED_FOR_A_MEMBER and a.uses not in _FIXED_FOR_A_MEMBER:
                overflows = b.value is not None and abs(b.value) < sys.float_info.min
                return None if overflows else self.apply("*", a, self.apply("/", self.one, b))
            case "/" if b is self.one:
                return a
            case "pow" if b.value == 0.5:
                return self.apply("sqrt", a)
            case "pow" if b.value is not None and b.value.is_integer() and abs(b.value) <= 16:
                return None if a.value is not None else self._power(a, int(b.value))
        return None

    def _power(self, base: Scalar, exponent: int) -> Scalar:
        if exponent < 0:
            return self.apply("/", self.one, self._power(base, -exponent))
        if exponent == 0:
            return self.one
        root = self._power(base, exponent // 2)
        return self.apply("*", self.apply("*", root, root), base if exponent % 2 else self.one)

    def _operation(self, name: str, arguments: tuple[Scalar, ...], detail: Any = None) -> Scalar:
        self._room -= 1
        if self._room < 0:
            raise TooLarge(f"the model has more than {MAX_OPERATIONS} operations on single numbers")
        self._known[name, arguments, detail] = new = Scalar(
            number=len(self._known),
            operation=name,
            arguments=arguments,
            detail=(detail.xs, detail.ys) if isinstance(detail, Table) else detail,
            uses=functools.reduce(operator.or_, (each.uses for each in arguments)),
            is_linear=_is_linear(name, arguments),
            is_finite=name in _FINITE and all(each.is_finite for each in arguments),
        )
        return new


def dependencies(results: Iterable[Scalar], given: Container[Scalar] = ()) -> list[Scalar]:
    """What must be computed for `results`, short of what is `given`, with arguments first."""
    seen, waiting, found = set(), list(results), []
    while waiting:
        scalar = waiting.pop()
        if scalar not in seen and scalar not in given:
            seen.add(scalar)
            found.append(scalar)
            waiting += scalar.arguments
    return sorted(found, key=lambda scalar: scalar.number)
