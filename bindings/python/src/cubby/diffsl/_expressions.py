"""Evaluates DiffSL's expressions: names, operators, slices and the built-in functions."""

import functools
from typing import Any

from lark import Token

from ._scalars import Graph, Scalar, Uses
from ._syntax import Invalid, located
from ._tensors import Algebra, Tensor, Term

# DiffSL's names, with those in C++ and the number of arguments.
_PLAIN_FUNCTIONS = {
    **{
        name: (name, 1)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log", "log10", "sqrt")
    },
    "abs": ("fabs", 1),
    "arcsinh": ("asinh", 1),
    "arccosh": ("acosh", 1),
    "pow": ("pow", 2),
    "copysign": ("copysign", 2),
    "min": ("fmin", 2),
    "max": ("fmax", 2),
}


class Scope:
    """The names that are defined so far. `modes` is the number of values that N can take."""

    def __init__(self, modes: int) -> None:
        self.graph = Graph()
        self.algebra = Algebra(self.graph)
        self._modes = modes
        self._mode = self.graph.variable(Uses.MODE) if modes > 1 else self.graph.zero
        self._tensors = {
            "t": Tensor((), {(): self.graph.variable(Uses.TIME)}),
            "N": Tensor((), {(): self._mode}),
        }

    def define(self, name: str, tensor: Tensor) -> None:
        if name in self._tensors:
            raise Invalid(f"{name} is already defined")
        self._tensors[name] = tensor

    def evaluate(self, tree: Any) -> Term:
        with located(tree):
            term: Term = getattr(self, f"_{tree.data}")(*tree.children)
            return term

    def _number(self, digits: Token) -> Term:
        return self.algebra.scalar(self.graph.constant(float(digits)))

    def _name(self, token: Token) -> Term:
        return self.algebra.subscripted(*self._find(token))

    def _sign(self, sign: Token, tree: Any) -> Term:
        term = self.evaluate(tree)
        return term if sign == "+" else self.algebra.arithmetic("negate", term)

    def _sum(self, first: Any, *rest: Any) -> Term:
        term = self.evaluate(first)
        for operator, operand in zip(rest[::2], rest[1::2], strict=True):
            with located(operator):
                if operator == "%":
                    raise Invalid("% is only for the integers between [ and ]")
                term = self.algebra.arithmetic(str(operator), term, self.evaluate(operand))
        return term

    _product = _sum

    def _call(self, name: Token, *trees: Any) -> Term:
        terms = [self.evaluate(tree) for tree in trees]
        if name == "piecewise":
            if len(terms) < 3 or len(terms) % 2 == 0:
                raise Invalid("piecewise takes pairs of a check and a value, and then a fallback")
            return self.algebra.combine(self._piecewise, *terms)
        counts = {"interp1d": 3, "heaviside": 1, "sigmoid": 1}
        operation, count = _PLAIN_FUNCTIONS.get(name, (None, counts.get(name)))
        if count is None:
            raise Invalid(f"there is no function {name}")
        if len(terms) != count:
            raise Invalid(f"{name} takes {count} arguments, not {len(terms)}")
        if operation is not None:
            return self.algebra.combine(functools.partial(self.graph.apply, operation), *terms)
        if name == "interp1d":
            xs, ys = map(self._vector, terms[:2])
            return self.algebra.combine(functools.partial(self.graph.interpolate, xs, ys), terms[2])
        return self.algebra.combine(self._sigmoid if name == "sigmoid" else self._heaviside, *terms)

    def _slice(self, token: Token, first: Any, last: Any) -> Term:
        tensor, subscripts = self._find(token)
        if len(tensor.shape) != 1 or len(subscripts) != 1:
            raise Invalid("only a vector, with its subscript, can be indexed")
        values = self.algebra.flat(tensor)
        choices = []
        for mode in range(self._modes):
            start = self._integer(first, mode)
            stop = start + 1 if last is None else self._integer(last, mode)
            if not 0 <= start < stop <= len(values):
                when = f" when N is {mode}" if mode else ""
                raise Invalid(f"{start}:{stop} is empty or outside 0:{len(values)}{when}")
            choices.append(values[start:stop])
        if len({len(choice) for choice in choices}) != 1:
            raise Invalid("the length of a slice cannot depend on N")
        part = Tensor((len(choices[0]),), {})
        for i, each in enumerate(zip(*choices, strict=True)):
            part.entries[i,] = self._by_mode(each)
        return self.algebra.subscripted(part, subscripts)

    def _integer(self, tree: Any, mode: int) -> int:
        with located(tree):
            first, *rest = tree.children
            if tree.data == "number" and first.isdigit() and len(first) < 19:
                return int(first)
            if tree.data == "name" and first == "N":
                return mode
            if tree.data == "sign":
                return self._integer(rest[0], mode) * (1 if first == "+" else -1)
            if tree.data not in ("sum", "product"):
                raise Invalid("an index is made of whole numbers and N")
            result = self._integer(first, mode)
            for operator, operand in zip(rest[::2], rest[1::2], strict=True):
                result = _integer_operation(operator, result, self._integer(operand, mode))
            return result

    def _find(self, token: Token) -> tuple[Tensor, str]:
        name, _, subscripts = token.partition("_")
        if name not in self._tensors:
            raise Invalid(f"{name} is not defined above this")
        return self._tensors[name], subscripts

    def _vector(self, term: Term) -> list[Scalar]:
        if len(term.axes) != 1:
            raise Invalid("the first two arguments of interp1d must be vectors")
        return self.algebra.flat(Tensor(tuple(term.axes.values()), term.entries))

    def _by_mode(self, choices: tuple[Scalar, ...]) -> Scalar:
        result = choices[-1]
        for mode in reversed(range(len(choices) - 1)):
            if choices[mode] is not result:
                reached = self.graph.apply("-", self.graph.constant(mode), self._mode)
                result = self.graph.apply("select", reached, choices[mode], result)
        return result

    def _piecewise(self, *arguments: Scalar) -> Scalar:
        result = arguments[-1]
        for i in reversed(range(0, len(arguments) - 1, 2)):
            result = self.graph.apply("select", arguments[i], arguments[i + 1], result)
        return result

    def _heaviside(self, x: Scalar) -> Scalar:
        return self.graph.apply("select", x, self.graph.one, self.graph.zero)

    def _sigmoid(self, x: Scalar) -> Scalar:
        """In a form whose exponential, and so its derivative, cannot overflow."""
        apply, one = self.graph.apply, self.graph.one
        small = apply("exp", apply("negate", apply("fabs", x)))
        return apply("/", apply("select", x, one, small), apply("+", one, small))


def _integer_operation(operator: str, a: int, b: int) -> int:
    """Division rounds towards zero."""
    if operator in "+-*":
        result = {"+": a + b, "-": a - b, "*": a * b}[operator]
        if abs(result) >= 1 << 63:
            raise Invalid("this index is too large")
        return result
    if b == 0:
        raise Invalid("this divides by zero")
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return quotient if operator == "/" else a - quotient * b
