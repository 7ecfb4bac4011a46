"""Sparse tensors of scalars, and DiffSL's broadcasting and contraction by subscript."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ._scalars import Graph, Scalar
from ._syntax import Invalid

MAX_ENTRIES = 500_000

Index = tuple[int, ...]


@dataclass
class Tensor:
    """An entry that is left out is zero."""

    shape: Index
    entries: dict[Index, Scalar]


@dataclass
class Term:
    """The value of an expression: a tensor whose axes are named. None has the length 1."""

    axes: dict[str, int]
    entries: dict[Index, Scalar]


class Algebra:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._budget = MAX_ENTRIES

    def indices(self, shape: Sequence[int]) -> Iterator[Index]:
        self._charge(math.prod(shape))
        return itertools.product(*map(range, shape))

    def flat(self, tensor: Tensor) -> list[Scalar]:
        return [tensor.entries.get(index, self.graph.zero) for index in self.indices(tensor.shape)]

    def scalar(self, value: Scalar) -> Term:
        return self._term({}, {(): value})

    def subscripted(self, tensor: Tensor, subscripts: str) -> Term:
        """Axes past the subscripts must have the length 1. A repeated one takes the diagonal."""
        needed = max((i + 1 for i, length in enumerate(tensor.shape) if length > 1), default=0)
        if not needed <= len(subscripts) <= len(tensor.shape):
            raise Invalid(f"this has shape {list(tensor.shape)}, but {len(subscripts)} subscripts")
        named = list(zip(subscripts, tensor.shape, strict=False))
        axes = _merged([{name: length} for name, length in named if length > 1])
        self._charge(len(tensor.entries))
        entries = {}
        for index, value in tensor.entries.items():
            places = {
                (name, i) for (name, length), i in zip(named, index, strict=False) if length > 1
            }
            if len(places) == len(axes):
                entries[tuple(map(dict(places).__getitem__, axes))] = value
        return Term(axes, entries)

    def combine(self, function: Callable[..., Scalar], *terms: Term) -> Term:
        """`function` of the terms, element by element."""
        axes = _merged([term.axes for term in terms])
        places = self.indices(list(axes.values()))
        return self._evaluate_at(places, axes, function, terms)

    def arithmetic(self, operation: str, *terms: Term) -> Term:
        """The same for an operator, which visits only what may not be zero."""
        axes = _merged([term.axes for term in terms])
        if operation == "*":
            sources = [min(terms, key=lambda term: _broadcast_size(term, axes))]
        else:
            sources = list(terms[:1] if operation == "/" else terms)
        places = {index for term in sources for index, _ in self.broadcast(term, axes)}
        return self._evaluate_at(
            iter(sorted(places)), axes, lambda *both: self.graph.apply(operation, *both), terms
        )

    def contract(self, term: Term, kept: str) -> Term:
        """Sums over the axes that are not `kept`."""
        axes = {name: length for name, length in term.axes.items() if name in kept}
        sums: dict[Index, Scalar] = {}
        for index, value in sorted(term.entries.items()):
            rest = tuple(i for name, i in zip(term.axes, index, strict=True) if name in kept)
            sums[rest] = self.graph.apply("+", sums.get(rest, self.graph.zero), value)
        return self._term(axes, sums)

    def broadcast(self, term: Term, axes: Mapping[str, int]) -> Iterator[tuple[Index, Scalar]]:
        """The entries of `term`, repeated along those of `axes` that it lacks."""
        self._charge(_broadcast_size(term, axes))
        for index, value in term.entries.items():
            own = dict(zip(term.axes, index, strict=True))
            choices = ([own[name]] if name in own else range(n) for name, n in axes.items())
            for place in itertools.product(*choices):
                yield place, value

    def _evaluate_at(
        self,
        places: Iterator[Index],
        axes: dict[str, int],
        function: Callable[..., Scalar],
        terms: Sequence[Term],
    ) -> Term:
        picks = [[list(axes).index(name) for name in term.axes] for term in terms]
        entries = {}
        for place in places:
            values = (
                term.entries.get(tuple(place[axis] for axis in pick), self.graph.zero)
                for term, pick in zip(terms, picks, strict=True)
            )
            entries[place] = function(*values)
        return self._term(axes, entries)

    def _term(self, axes: dict[str, int], entries: dict[Index, Scalar]) -> Term:
        zero = self.graph.zero
        return Term(axes, {index: value for index, value in entries.items() if value is not zero})

    def _charge(self, entries: int) -> None:
        self._budget -= entries
        if self._budget < 0:
            raise Invalid(f"the model's tensors and terms have more than {MAX_ENTRIES} entries")


def _broadcast_size(term: Term, axes: Mapping[str, int]) -> int:
    return len(term.entries) * math.prod(n for name, n in axes.items() if name not in term.axes)


def _merged(all_axes: Sequence[Mapping[str, int]]) -> dict[str, int]:
    merged: dict[str, int] = {}
    for axes in all_axes:
        for name, length in axes.items():
            if merged.setdefault(name, length) != length:
                raise Invalid(f"the subscript {name} runs over both {merged[name]} and {length}")
    return merged
