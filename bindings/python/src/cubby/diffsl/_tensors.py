"""Sparse tensors of scalars, and DiffSL's broadcasting and contraction by subscript."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ._errors import Invalid
from ._scalars import Graph, Scalar

MAX_ENTRIES = 500_000

# A dense matrix with more entries than this is not computed until it is known which are needed.
_MAX_EAGER = 256

# Setting up a tensor, or an operation on tensors, takes about as long as computing so many entries.
SETUP_COST = 8

Index = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Tensor:
    """An entry that is left out is zero, and unlike a stored zero it stays so in any product."""

    shape: Index
    entries: dict[Index, Scalar]


@dataclass(eq=False, slots=True)
class Term:
    """The value of an expression: a tensor whose axes are named. None has the length 1."""

    axes: dict[str, int]
    entries: dict[Index, Scalar]


@dataclass(eq=False, slots=True)
class Formula:
    """A term that computes its entries on demand, since a sparse factor may need few of them.

    `cost` is the number of entries that it computes for each one.
    """

    axes: dict[str, int]
    at: Callable[[Index], Scalar | None]
    cost: int


Operand = Term | Formula


def scalar(value: Scalar) -> Term:
    return Term({}, {(): value})


class Algebra:
    """Whatever visits entries is charged for them first, so that no model takes long to refuse."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._budget = MAX_ENTRIES

    def charge(self, entries: int) -> None:
        self._budget -= entries
        if self._budget < 0:
            raise Invalid(f"the model's tensors and terms have more than {MAX_ENTRIES} entries")

    def indices(self, shape: Iterable[int]) -> Iterator[Index]:
        lengths = list(shape)
        self.charge(math.prod(lengths))
        return itertools.product(*map(range, lengths))

    def flat(self, tensor: Tensor) -> list[Scalar]:
        return [tensor.entries.get(index, self.graph.zero) for index in self.indices(tensor.shape)]

    def stored(self, term: Operand) -> Term:
        if isinstance(term, Term):
            return term
        self.charge(math.prod(term.axes.values()) * (term.cost - 1))
        return _tabulated(term, self.indices(term.axes.values()))

    def subscripted(self, tensor: Tensor, subscripts: str) -> Term:
        """Axes past the subscripts must have the length 1. A repeated one takes the diagonal."""
        long = [axis for axis, length in enumerate(tensor.shape) if length > 1]
        if not max(long, default=-1) < len(subscripts) <= len(tensor.shape):
            raise Invalid(f"this has shape {list(tensor.shape)}, but {len(subscripts)} subscripts")
        axes = _merged({subscripts[axis]: tensor.shape[axis]} for axis in long)
        if len(axes) == len(tensor.shape):
            return Term(axes, tensor.entries)
        self.charge(len(tensor.entries))
        first = {subscripts[axis]: axis for axis in reversed(long)}
        kept = _picker([first[name] for name in axes])
        entries = {
            kept(index): value
            for index, value in tensor.entries.items()
            if all(index[axis] == index[first[subscripts[axis]]] for axis in long)
        }
        return Term(axes, entries)

    def combine(self, function: Callable[..., Scalar], *terms: Operand) -> Operand:
        """`function` of the terms, entry by entry. The zeros that it makes of gaps stay gaps."""
        if scalars := _scalars(terms):
            return scalar(function(*scalars))
        zero = self.graph.zero

        def entry(*values: Scalar | None) -> Scalar | None:
            if None not in values:
                return function(*values)
            result = function(*(each or zero for each in values))
            return None if result.value == 0 else result

        formula = self._formula(entry, terms)
        tensors = [term for term in terms if term.axes]
        if _is_sparse(tensors, formula.axes):
            in_a_gap = entry(*(None if term.axes else _reader(term)(()) for term in terms))
            if in_a_gap is None:
                return self._where_stored(formula, tensors)
        return self._everywhere(formula)

    def arithmetic(self, operation: str, a: Operand, b: Operand) -> Operand:
        if scalars := _scalars((a, b)):
            return scalar(self.graph.apply(operation, *scalars))
        if operation in ("+", "-"):
            return self.combine(functools.partial(self.graph.apply, operation), a, b)
        formula = self._formula(self._product if operation == "*" else self._quotient, (a, b))
        factors = (a, b) if operation == "*" else (a,)
        sparsest = min(factors, key=lambda term: _broadcast_size(term, formula.axes))
        if _is_sparse([sparsest], formula.axes):
            return self._where_stored(formula, [sparsest])
        return self._everywhere(formula)

    def contract(self, operand: Operand, kept: str) -> Term:
        """Sums over the axes that are not `kept`."""
        term = self.stored(operand)
        if not term.axes:
            return term
        axes = {name: length for name, length in term.axes.items() if name in kept}
        if len(axes) == len(term.axes):
            return term
        self.charge(len(term.entries))
        rest_of = _projection(term.axes, axes)
        sums: dict[Index, Scalar] = {}
        for index in sorted(term.entries):
            rest, value = rest_of(index), term.entries[index]
            sums[rest] = self.graph.apply("+", sums[rest], value) if rest in sums else value
        return Term(axes, sums)

    def broadcast(self, term: Term, axes: Mapping[str, int]) -> dict[Index, Scalar]:
        """The entries of `term`, repeated along those of `axes` that it lacks."""
        self.charge(_broadcast_size(term, axes))
        if not term.entries:
            return {}
        lacking = [name for name in axes if name not in term.axes]
        repeats = list(itertools.product(*(range(axes[name]) for name in lacking)))
        ordered = _projection([*term.axes, *lacking], axes)
        return {
            ordered(index + repeat): value
            for index, value in term.entries.items()
            for repeat in repeats
        }

    def _product(self, a: Scalar | None, b: Scalar | None) -> Scalar | None:
        return a and b and self.graph.apply("*", a, b)

    def _quotient(self, a: Scalar | None, b: Scalar | None) -> Scalar | None:
        if a and not b:
            raise Invalid("this divides by an entry that a sparse tensor lacks")
        return a and b and self.graph.apply("/", a, b)

    def _everywhere(self, formula: Formula) -> Operand:
        is_large = len(formula.axes) > 1 and math.prod(formula.axes.values()) > _MAX_EAGER
        return formula if is_large else self.stored(formula)

    def _where_stored(self, formula: Formula, terms: Iterable[Operand]) -> Term:
        places = {i for term in terms for i in self.broadcast(self.stored(term), formula.axes)}
        self.charge(len(places) * (formula.cost - 1))
        return _tabulated(formula, sorted(places))

    def _formula(self, entry: Callable[..., Scalar | None], terms: Sequence[Operand]) -> Formula:
        self.charge(SETUP_COST)
        axes = _merged(term.axes for term in terms)
        readers = [(_reader(term), _projection(axes, term.axes)) for term in terms]
        cost = (len(terms) + 1) // 2 + sum(term.cost for term in terms if isinstance(term, Formula))
        return Formula(axes, lambda i: entry(*[read(own(i)) for read, own in readers]), cost)


def _scalars(terms: Iterable[Operand]) -> list[Scalar] | None:
    """Their values, if the terms are all stored scalars."""
    values = []
    for term in terms:
        if isinstance(term, Formula) or () not in term.entries:
            return None
        values.append(term.entries[()])
    return values


def _reader(term: Operand) -> Callable[[Index], Scalar | None]:
    return term.entries.get if isinstance(term, Term) else term.at


def _tabulated(formula: Formula, places: Iterable[Index]) -> Term:
    return Term(formula.axes, {index: value for index in places if (value := formula.at(index))})


def _projection(given: Iterable[str], wanted: Iterable[str]) -> Callable[[Index], Index]:
    """What turns an index along the `given` axes into one along those that are `wanted`."""
    return _picker(list(map(list(given).index, wanted)))


def _picker(positions: Sequence[int]) -> Callable[[Index], Index]:
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _is_sparse(terms: Sequence[Operand], axes: Mapping[str, int]) -> bool:
    """Whether the terms together leave gaps, when they are broadcast."""
    size = sum(_broadcast_size(term, axes) for term in terms)
    return bool(axes) and size < math.prod(axes.values())


def _broadcast_size(term: Operand, axes: Mapping[str, int]) -> int:
    if isinstance(term, Formula):
        return math.prod(axes.values())
    return len(term.entries) * math.prod(n for name, n in axes.items() if name not in term.axes)


def _merged(all_axes: Iterable[Mapping[str, int]]) -> dict[str, int]:
    merged: dict[str, int] = {}
    for axes in all_axes:
        for name, length in axes.items():
            if merged.setdefault(name, length) != length:
                raise Invalid(f"the subscript {name} runs over both {merged[name]} and {length}")
    return merged
