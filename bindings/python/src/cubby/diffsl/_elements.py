"""Assembles a tensor from its elements."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass

from ._errors import Invalid, located
from ._expressions import Evaluator
from ._scalars import Scalar
from ._syntax import Declaration, Element, Name, Number, Place
from ._tensors import SETUP_COST, Index, Tensor, Term


@dataclass(slots=True)
class Label:
    name: Name
    first_row: int
    block: Tensor


def assemble(evaluator: Evaluator, declaration: Declaration) -> tuple[Tensor, list[Label]]:
    """The tensor, and the blocks that have labels. A scalar is a vector of 1."""
    if len(set(declaration.subscripts)) != len(declaration.subscripts):
        raise Invalid(f"{declaration.name} repeats a subscript")
    evaluator.algebra.charge(SETUP_COST)
    builder = _Builder(evaluator, declaration)
    labels = []
    for element in declaration.elements:
        with located(element.at):
            place, entries = builder.add(element)
        if element.label:
            evaluator.algebra.charge(SETUP_COST // 2)
            labels.append(Label(element.label, place.start[0], Tensor(place.extents, entries)))
    return builder.tensor(), labels


class _Builder:
    """A literal 0 in a matrix, or in a vector with gaps, is not stored. It only sets the shape.

    Elements may not overlap, except on a matrix's zeros. The DiffSL compiler lets a later zero
    replace an entry or not, by the layout that it chooses.
    """

    def __init__(self, evaluator: Evaluator, declaration: Declaration) -> None:
        self._evaluator, self._algebra = evaluator, evaluator.algebra
        self._name, self._axes = declaration.name, declaration.subscripts or " "
        self._is_vector = len(self._axes) == 1
        self._origin = self._next = (0,) * len(self._axes)
        self._single = (1,) * len(self._axes)
        self._entries: dict[Index, Scalar] = {}
        self._ends: list[Index] = []
        self._taken: set[Index] = set()
        self._literal_zeros: list[Index] = []

    def add(self, element: Element) -> tuple[Place, dict[Index, Scalar]]:
        """Returns the element's place, and its entries as seen from there."""
        term = self._algebra.contract(self._evaluator.evaluate(element.expression), self._axes)
        place = element.place or Place(self._next, self._extents(term), is_diagonal=False)
        if len(place.start) != len(self._axes):
            raise Invalid(f"the place must have {len(self._axes)} indices or ranges")
        is_zero = isinstance(element.expression, Number) and term.entries[()].value == 0
        if is_zero and not self._is_vector:
            block = {}
            for index in self._candidates(place):
                self._check_free(index)
        else:
            block = self._block(term, place)
            self._store(place, block, is_zero)
        end = tuple(map(operator.add, place.start, place.extents))
        self._ends.append(end)
        self._next = end[:1] + place.start[1:]
        return place, block

    def tensor(self) -> Tensor:
        shape = tuple(max(end[axis] for end in self._ends) for axis in range(len(self._axes)))
        if len(self._entries) < math.prod(shape):
            for index in self._literal_zeros:
                del self._entries[index]
        return Tensor(shape, self._entries)

    def _extents(self, term: Term) -> Index:
        return tuple(term.axes.get(axis, 1) for axis in self._axes) if term.axes else self._single

    def _block(self, term: Term, place: Place) -> dict[Index, Scalar]:
        if place.extents == self._single and () in term.entries:
            return {self._origin: term.entries[()]}
        room = dict(zip(self._axes, place.extents, strict=True))
        for axis, length in term.axes.items():
            if length != room[axis]:
                raise Invalid(
                    f"the subscript {axis} runs over {length}, in a range of {room[axis]}"
                )
        if not place.is_diagonal:
            return self._algebra.broadcast(term, room)
        self._algebra.charge(len(term.entries))
        if any(len(set(index)) > 1 and each.value != 0 for index, each in term.entries.items()):
            raise Invalid("this has entries off the diagonal that it is to fill")
        line = {" ": place.extents[0]}
        entries = {index[:1]: each for index, each in term.entries.items() if len(set(index)) < 2}
        spread = self._algebra.broadcast(Term(line if term.axes else {}, entries), line)
        return {index * len(room): each for index, each in spread.items()}

    def _store(self, place: Place, block: dict[Index, Scalar], is_zero: bool) -> None:
        start = place.start
        for inner, value in block.items():
            index = start if inner is self._origin else tuple(map(operator.add, start, inner))
            self._check_free(index)
            self._entries[index] = value
            if self._is_vector or value.value != 0:
                self._taken.add(index)
            if is_zero:
                self._literal_zeros.append(index)
        if self._is_vector and len(block) < place.extents[0]:
            for (row,) in set(self._algebra.indices(place.extents)).difference(block):
                self._check_free((start[0] + row,))
                self._taken.add((start[0] + row,))

    def _candidates(self, place: Place) -> Iterable[Index]:
        """The indices of the place, or just those that are taken if that is less work."""
        start, extents = place.start, place.extents
        if place.is_diagonal and extents[0] <= len(self._taken):
            return (tuple(i + k for i in start) for (k,) in self._algebra.indices(extents[:1]))
        if math.prod(extents) <= len(self._taken):
            return (tuple(map(operator.add, start, i)) for i in self._algebra.indices(extents))
        self._algebra.charge(len(self._taken))
        return (index for index in sorted(self._taken) if _contains(place, index))

    def _check_free(self, index: Index) -> None:
        if index in self._taken:
            raise Invalid(f"{self._name} already has an element at {list(index)}")


def _contains(place: Place, index: Index) -> bool:
    inner = list(map(operator.sub, index, place.start))
    is_inside = min(inner) >= 0 and all(map(operator.lt, inner, place.extents))
    return is_inside and (not place.is_diagonal or len(set(inner)) == 1)
