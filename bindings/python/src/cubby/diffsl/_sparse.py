"""Decides whether a model's linear systems are solved as sparse ones, and derives what for."""

from dataclasses import dataclass

from ._derivatives import Gradient, gradients
from ._factors import Factors, match_pivots, plan_factors
from ._model import Model
from ._scalars import Scalar, TooLarge, Uses

# Fewer states have little to gain, and the solver takes no more.
_STATES = range(5, 2049)

# Up to here, the GPU can also factor a dense matrix, and does so if more than this share fills in.
_MAX_DENSE_STATES = 64
_MAX_SHARE = 0.6

_MAX_OPERATIONS = 40_000


@dataclass(frozen=True)
class SparseSystem:
    """`entries` has J and M by their places in the factors. `product` is J times the rates."""

    factors: Factors
    entries: dict[int, tuple[Scalar, Scalar]]
    time_derivative: list[Scalar]
    product: list[Scalar]


def sparse_system(model: Model) -> SparseSystem | None:
    if len(model["u"]) not in _STATES:
        return None
    try:
        with model.graph.allowing(_MAX_OPERATIONS):
            return _derive(model)
    except TooLarge:
        return None


def _derive(model: Model) -> SparseSystem | None:
    graph, size = model.graph, len(model["u"])
    states, rates = (
        [graph.variable(kind, i) for i in range(size)] for kind in (Uses.STATES, Uses.RATES)
    )
    jacobian, mass = (
        gradients(graph, results, {each: {i: graph.one} for i, each in enumerate(variables)})
        for results, variables in ((model["F"], states), (model["M"] or rates, rates))
    )
    # In a short step, M outweighs J in every row that it has.
    rows = zip(mass, jacobian, strict=True)
    pivots = match_pivots([_candidates(i, m or j) for i, (m, j) in enumerate(rows)])
    if pivots is None:
        return None
    factors = plan_factors([{*j, *m} for j, m in zip(jacobian, mass, strict=True)], pivots)
    if not factors or (size <= _MAX_DENSE_STATES and factors.entries > _MAX_SHARE * size**2):
        return None

    places = (
        (i, factors.states[k])
        for i, row in zip(factors.equations, factors.rows, strict=True)
        for k in row
    )
    entries = {
        entry: (jacobian[i].get(j, graph.zero), mass[i].get(j, graph.zero))
        for entry, (i, j) in enumerate(places)
        if j in jacobian[i] or j in mass[i]
    }

    def along(direction: dict[Scalar, Scalar]) -> list[Scalar]:
        seeds = {variable: {0: each} for variable, each in direction.items()}
        return [each.get(0, graph.zero) for each in gradients(graph, model["F"], seeds)]

    time_derivative = along({graph.variable(Uses.TIME): graph.one})
    product = along(dict(zip(states, rates, strict=True)))
    return SparseSystem(factors, entries, time_derivative, product)


def _candidates(row: int, entries: Gradient) -> list[int]:
    """A row's columns, from the likeliest to be a good pivot: its own, then large constants."""
    return sorted(entries, key=lambda j: (j != row, -abs(entries[j].value or 0), j))
