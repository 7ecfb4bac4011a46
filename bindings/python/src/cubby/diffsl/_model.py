"""Reads a model: the tensors that have special names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ._elements import assemble
from ._errors import Invalid, located
from ._expressions import Evaluator
from ._names import Rank
from ._scalars import Graph, Scalar, Uses
from ._syntax import Declaration, parse
from ._tensors import Tensor
from ._tokens import Source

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
_RANKS = {
    Uses.INPUTS: Rank.FROM_INPUTS,
    Uses.MODE: Rank.FROM_TIME,
    Uses.TIME: Rank.FROM_TIME,
    Uses.STATES: Rank.FROM_STATES,
    Uses.RATES: Rank.FROM_RATES,
}


@dataclass
class Model:
    """The elements of each special tensor that the source has, by its name."""

    graph: Graph
    vectors: dict[str, list[Scalar]] = field(default_factory=dict)
    # For "in" and "u": the elements that each label names.
    labels: dict[str, dict[str, range]] = field(default_factory=dict)

    def __getitem__(self, name: str) -> list[Scalar]:
        return self.vectors.get(name, [])

    @property
    def default_inputs(self) -> list[float]:
        return [each.detail for each in self["in"]]


def read_model(source: str) -> Model:
    text = Source(source)
    try:
        tensors = parse(text.tokens)
        model = _read(tensors, modes=1)
        # A reset sets N to the stop that caused it, and only now is it known how many there are.
        if model["reset"] and model["stop"][1:] and "N" in text.tokens:
            return _read(tensors, modes=len(model["stop"]))
        return model
    except Invalid as fault:
        raise text.error(fault) from None


def _read(declarations: Sequence[Declaration], modes: int) -> Model:
    evaluator = Evaluator(modes)
    model = Model(evaluator.graph)
    for declaration in declarations:
        with located(declaration.at):
            _define(evaluator, model, declaration)
    for name in "u", "F":
        if not model[name]:
            raise Invalid(f"the model has no tensor {name}")
    for declaration in declarations:
        if declaration.name in _MAY_USE:
            with located(declaration.at):
                _check(model, declaration.name)
    return model


def _define(evaluator: Evaluator, model: Model, declaration: Declaration) -> None:
    name = declaration.name
    tensor, labels = assemble(evaluator, declaration)
    if name in _MAY_USE:
        if len(tensor.shape) > 1:
            raise Invalid(f"{name} must be a scalar or a vector")
        model.vectors[name] = evaluator.algebra.flat(tensor)
    if name in _VARIABLES:
        variables = [evaluator.graph.variable(_VARIABLES[name], i) for i in range(tensor.shape[0])]
        tensor = _vector(variables)
        for label in labels:
            rows = range(label.first_row, label.first_row + label.block.shape[0])
            model.labels.setdefault(name, {})[label.name.text] = rows
            label.block = _vector([variables[row] for row in rows])
    rank = _rank(name, tensor)
    evaluator.names.define(name, tensor, rank)
    for label in labels:
        with located(label.name.at):
            evaluator.names.label(label.name.text, label.block, rank)


def _vector(values: Sequence[Scalar]) -> Tensor:
    return Tensor((len(values),), {(i,): each for i, each in enumerate(values)})


def _rank(name: str, tensor: Tensor) -> Rank:
    if name in _MAY_USE:
        return {"in": Rank.INPUT, "u": Rank.STATE, "dudt": Rank.RATE}.get(name, Rank.RESULT)
    uses = {each.uses for each in tensor.entries.values()}
    return max(
        (_RANKS[kind] for each in uses for kind in _RANKS if kind in each), default=Rank.CONSTANT
    )


def _check(model: Model, name: str) -> None:
    length, states = len(model[name]), len(model["u"])
    if name in ("dudt", "M", "F", "reset") and length != states:
        raise Invalid(f"{name} has {length} elements, but u has {states}")
    if name == "reset" and not model["stop"]:
        raise Invalid("a reset needs a stop")
    uses = {each.uses for each in model[name]}
    for kind, word in _WORDS.items():
        if kind not in _MAY_USE[name] and any(kind in each for each in uses):
            raise Invalid(f"{name} cannot depend on {word}")
    if name == "in" and any(each.value is None for each in model["in"]):
        raise Invalid("the value of an input is not finite")
    if name == "M" and not all(row.is_linear for row in model["M"]):
        raise Invalid("M must be linear in dudt, with no constant term")
