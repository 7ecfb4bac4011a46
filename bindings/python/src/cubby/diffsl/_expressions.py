"""Evaluates DiffSL's expressions: names, operators, slices and the built-in functions."""

import functools
from collections.abc import Sequence

from ._errors import Invalid, located
from ._names import Names
from ._scalars import Graph, Scalar, Table, Uses
from ._syntax import Call, Chain, Expression, Name, Negation, Number, Slice
from ._tensors import Algebra, Operand, Tensor, Term, scalar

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


class Evaluator:
    """`modes` is the number of values that N can take."""

    def __init__(self, modes: int) -> None:
        self.graph = Graph()
        self.algebra = Algebra(self.graph)
        self._modes = modes
        self._mode = self.graph.variable(Uses.MODE) if modes > 1 else self.graph.zero
        time = self.graph.variable(Uses.TIME)
        self.names = Names({"t": Tensor((), {(): time}), "N": Tensor((), {(): self._mode})})
        # A name, a number or a table that is used many times is paid for once.
        self._subscripted = functools.cache(self.algebra.subscripted)
        self._number = functools.lru_cache(lambda text: scalar(self.graph.constant(float(text))))
        self._table = functools.cache(self._new_table)

    def evaluate(self, node: Expression) -> Operand:
        with located(node.at):
            match node:
                case Number():
                    return self._number(node.text)
                case Name():
                    name, _, subscripts = node.text.partition("_")
                    return self._subscripted(self.names.find(name), subscripts)
                case Chain():
                    return self._chain(node)
                case Negation():
                    negate = functools.partial(self.graph.apply, "negate")
                    return self.algebra.combine(negate, self.evaluate(node.operand))
                case Call():
                    return self._call(node.function, [*map(self.evaluate, node.arguments)])
                case Slice():
                    return self._slice(node)

    def _chain(self, chain: Chain) -> Operand:
        term = self.evaluate(chain.first)
        for operator, at, operand in chain.rest:
            with located(at):
                if operator == "%":
                    raise Invalid("% is only for the integers between [ and ]")
                term = self.algebra.arithmetic(operator, term, self.evaluate(operand))
        return term

    def _call(self, name: str, terms: Sequence[Operand]) -> Operand:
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
            table = self._table(terms[0], terms[1])
            return self.algebra.combine(functools.partial(self.graph.interpolate, table), terms[2])
        return self.algebra.combine(self._sigmoid if name == "sigmoid" else self._heaviside, *terms)

    def _new_table(self, *vectors: Operand) -> Table:
        if any(len(each.axes) != 1 for each in vectors):
            raise Invalid("the first two arguments of interp1d must be vectors")
        terms = map(self.algebra.stored, vectors)
        xs, ys = (self.algebra.flat(Tensor((*each.axes.values(),), each.entries)) for each in terms)
        return self.graph.table(xs, ys)

    def _slice(self, node: Slice) -> Term:
        name, _, subscript = node.vector.partition("_")
        vector = self.names.find(name)
        if len(vector.shape) != 1 or len(subscript) != 1:
            raise Invalid("only a vector, with its subscript, can be indexed")
        starts = self._integers(node.start)
        stops = self._integers(node.stop) if node.stop else [start + 1 for start in starts]
        bounds = self._paired(starts, stops)
        for mode, (start, stop) in enumerate(bounds):
            if not 0 <= start < stop <= vector.shape[0]:
                when = f" when N is {mode}" if mode else ""
                raise Invalid(f"{start}:{stop} is empty or outside 0:{vector.shape[0]}{when}")
        length, *others = {stop - start for start, stop in bounds}
        if others:
            raise Invalid("the length of a slice cannot depend on N")
        self.algebra.charge(length * len(bounds))
        entries, zero = vector.entries, self.graph.zero
        values = [
            self._by_mode([entries.get((start + i,), zero) for start, _ in bounds])
            for i in range(length)
        ]
        if length == 1:
            return scalar(values[0])
        return Term({subscript: length}, {(i,): each for i, each in enumerate(values)})

    def _integers(self, node: Expression) -> list[int]:
        """An index for each value of N, or one for all of them."""
        with located(node.at):
            match node:
                case Number(text=digits) if digits.isdigit() and len(digits) < 19:
                    return [int(digits)]
                case Name(text="N"):
                    self.algebra.charge(self._modes)
                    return list(range(self._modes))
                case Negation():
                    return [-each for _, each in self._paired([0], self._integers(node.operand))]
                case Chain():
                    result = self._integers(node.first)
                    for operator, _, operand in node.rest:
                        pairs = self._paired(result, self._integers(operand))
                        result = [_integer_operation(operator, a, b) for a, b in pairs]
                    return result
            raise Invalid("an index is made of whole numbers and N")

    def _paired(self, a: list[int], b: list[int]) -> list[tuple[int, int]]:
        count = max(len(a), len(b))
        self.algebra.charge(count - 1)
        return list(zip(a * (count // len(a)), b * (count // len(b)), strict=True))

    def _by_mode(self, choices: Sequence[Scalar]) -> Scalar:
        result = choices[-1]
        for mode in reversed(range(len(choices) - 1)):
            if choices[mode] is not result:
                reached = self.graph.apply("-", self.graph.constant(float(mode)), self._mode)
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
