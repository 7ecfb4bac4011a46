"""Builds tensors from their elements, and a model from the tensors that have special names."""

import re
from dataclasses import dataclass, field
from typing import Any

from ._expressions import Scope
from ._scalars import Scalar, Uses
from ._syntax import DiffSLError, Invalid, located, parse
from ._tensors import Index, Tensor, Term

_RANGE = re.compile(r"\s*([0-9]{1,18})\s*(?:(:|\.\.)\s*([0-9]{1,18})\s*)?")

# The tensors whose elements are variables. What is written there are their first values.
_VARIABLES = {"in": Uses.INPUTS, "u": Uses.STATES, "dudt": Uses.RATES}

_FUNCTION = ~Uses.RATES
_MAY_USE = {
    "in": Uses.NOTHING,
    "u": Uses.INPUTS | Uses.MODE,
    "dudt": _FUNCTION,
    "M": ~Uses.STATES,
    **dict.fromkeys(("F", "out", "stop", "reset"), _FUNCTION),
}
_WORDS = {
    Uses.INPUTS: "the inputs",
    Uses.TIME: "t",
    Uses.STATES: "u",
    Uses.RATES: "dudt",
    Uses.MODE: "N",
}


@dataclass
class Model:
    """The elements of each special tensor that the source has, by its name."""

    vectors: dict[str, list[Scalar]] = field(default_factory=dict)
    # For "in" and "u": the elements that each label names.
    labels: dict[str, dict[str, range]] = field(default_factory=dict)

    def __getitem__(self, name: str) -> list[Scalar]:
        return self.vectors.get(name, [])

    @property
    def default_inputs(self) -> list[float]:
        return [each.detail for each in self["in"]]


def read_model(source: str) -> Model:
    tensors = parse(source).children
    model = _read(tensors, modes=1)
    # A reset sets N to the stop that caused it, and only now is it known how many there are.
    return _read(tensors, len(model["stop"])) if model["reset"] and model["stop"][1:] else model


def _read(tensors: list[Any], modes: int) -> Model:
    scope, model, names = Scope(modes), Model(), {}
    for tree in tensors:
        token, *elements = tree.children
        name, _, subscripts = token.partition("_")
        with located(token):
            tensor, labels = _assemble(scope, name, subscripts, elements)
            if name in _MAY_USE:
                if len(tensor.shape) > 1:
                    raise Invalid(f"{name} must be a scalar or a vector")
                model.vectors[name], names[name] = scope.algebra.flat(tensor), token
            if name in _VARIABLES:
                tensor = _variables(scope, name, 0, tensor.shape[0])
            scope.define(name, tensor)
        for label, start, block in labels:
            with located(label):
                if "_" in label or label in _MAY_USE:
                    raise Invalid(f"{label} cannot be a label")
                if name in _VARIABLES:
                    block = _variables(scope, name, start, block.shape[0])
                    named = model.labels.setdefault(name, {})
                    named[str(label)] = range(start, start + block.shape[0])
                scope.define(str(label), block)

    for name in "u", "F":
        if name not in names:
            raise DiffSLError(f"the model has no tensor {name}", 1, 1)
    for name, token in names.items():
        with located(token):
            _check(model, name)
    return model


def _variables(scope: Scope, name: str, first: int, count: int) -> Tensor:
    kind = _VARIABLES[name]
    return Tensor((count,), {(i,): scope.graph.variable(kind, first + i) for i in range(count)})


def _check(model: Model, name: str) -> None:
    length, states = len(model[name]), len(model["u"])
    if name in ("dudt", "M", "F", "reset") and length != states:
        raise Invalid(f"{name} has {length} elements, but u has {states}")
    if name == "reset" and not model["stop"]:
        raise Invalid("a reset needs a stop")
    for kind, word in _WORDS.items():
        if kind not in _MAY_USE[name] and any(kind in each.uses for each in model[name]):
            raise Invalid(f"{name} cannot depend on {word}")
    if name == "M" and not all(row.is_linear for row in model["M"]):
        raise Invalid("M must be linear in dudt, with no constant term")


def _assemble(
    scope: Scope, name: str, subscripts: str, elements: list[Any]
) -> tuple[Tensor, list[tuple[Any, int, Tensor]]]:
    """The tensor, and each label with its first row and its block. A scalar is a vector of 1."""
    if len(set(subscripts)) != len(subscripts):
        raise Invalid(f"{name} repeats a subscript")
    axes = subscripts or " "
    start, shape = [0] * len(axes), [0] * len(axes)
    entries: dict[Index, Scalar] = {}
    labels = []
    covered: set[Index] = set()
    for element in elements:
        place, label, expression = element.children
        with located(element):
            term = scope.algebra.contract(scope.evaluate(expression), subscripts)
            extents, is_diagonal = [term.axes.get(axis, 1) for axis in axes], False
            if place is not None:
                start, extents, is_diagonal = _read_place(place, len(axes))
            block = (_diagonal if is_diagonal else _block)(scope, term, axes, extents)
            # A matrix may overlap itself with zeros, which serve to set its shape.
            places = scope.algebra.indices(extents) if len(axes) == 1 else iter(block.entries)
            for inner in places:
                index = tuple(map(sum, zip(start, inner, strict=True)))
                if index in covered:
                    raise Invalid(f"{name} already has an element at {list(index)}")
                covered.add(index)
                if inner in block.entries:
                    entries[index] = block.entries[inner]
        if label is not None:
            labels.append((label, start[0], block))
        shape = [max(n, i + extent) for n, i, extent in zip(shape, start, extents, strict=True)]
        start = [start[0] + extents[0], *start[1:]]
    return Tensor(tuple(shape), entries), labels


def _read_place(place: str, rank: int) -> tuple[list[int], list[int], bool]:
    """The start and the extents of such as "(0:2, 3):", and whether it is a diagonal."""
    matches = [_RANGE.fullmatch(text) for text in place[1 : place.rindex(")")].split(",")]
    ranges = [match.groups() for match in matches if match]
    if len(ranges) != len(matches) or len(ranges) != rank:
        raise Invalid(f"the place must have {rank} indices or ranges, such as 2, 0:3 or 0..3")
    starts = [int(first) for first, _, _ in ranges]
    extents = [int(last) - int(first) if last else 1 for first, _, last in ranges]
    if min(extents) < 1:
        raise Invalid("a range is empty")
    dots = [separator == ".." for _, separator, _ in ranges]
    if any(dots) and not (all(dots) and len(set(extents)) == 1):
        raise Invalid("a diagonal has ranges with .. only, all of one length")
    return starts, extents, all(dots) and rank > 1


def _check_fit(term: Term, room: dict[str, int]) -> None:
    for axis, length in term.axes.items():
        if length != room[axis]:
            raise Invalid(f"the subscript {axis} runs over {length}, in a range of {room[axis]}")


def _block(scope: Scope, term: Term, axes: str, extents: list[int]) -> Tensor:
    room = dict(zip(axes, extents, strict=True))
    _check_fit(term, room)
    return Tensor(tuple(extents), dict(scope.algebra.broadcast(term, room)))


def _diagonal(scope: Scope, term: Term, axes: str, extents: list[int]) -> Tensor:
    _check_fit(term, dict.fromkeys(axes, extents[0]))
    if any(len(set(index)) > 1 for index in term.entries):
        raise Invalid("this has entries off the diagonal that it is to fill")
    line = Term({" ": extents[0]} if term.axes else {}, {i[:1]: v for i, v in term.entries.items()})
    entries = scope.algebra.broadcast(line, {" ": extents[0]})
    return Tensor(tuple(extents), {index * len(axes): value for index, value in entries})
