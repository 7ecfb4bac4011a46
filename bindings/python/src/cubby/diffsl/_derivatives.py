"""Differentiates a model's graph in forward mode, along many directions at once."""

from collections.abc import Mapping, Sequence

from ._scalars import Graph, Scalar, TooLarge, dependencies

# A value's derivative along each direction in which it has one.
Gradient = dict[int, Scalar]

# A long sum copies its gradient at each term.
_MAX_ENTRIES = 3_000_000

# These take one argument or another, and a NaN in the derivative of the other must not show.
_CHOICES = {"select", "fmin", "fmax"}

# The argument that only chooses a branch.
_CONDITIONS = {"select": 0, "copysign": 1}


def gradients(
    graph: Graph, results: Sequence[Scalar], seeds: Mapping[Scalar, Gradient]
) -> list[Gradient]:
    """`seeds` has those of the variables. The operations that this adds count against the graph's
    limit."""
    known, entries = dict(seeds), 0
    for each in dependencies(results):
        given = [known.get(argument, {}) for argument in each.arguments]
        if each.operation in _CONDITIONS:
            given[_CONDITIONS[each.operation]] = {}
        if any(given):
            known[each] = _chain(graph, each, given)
            entries += len(known[each])
            if entries > _MAX_ENTRIES:
                raise TooLarge("the model's derivatives have too many entries")
    return [known.get(each, {}) for each in results]


def _chain(graph: Graph, scalar: Scalar, given: Sequence[Gradient]) -> Gradient:
    def times(factor: Scalar, gradient: Gradient) -> Gradient:
        return {key: graph.apply("*", factor, each) for key, each in gradient.items()}

    def through(slope: Scalar, gradient: Gradient) -> Gradient:
        return {key: graph.chained(slope, each) for key, each in gradient.items()}

    def negated(gradient: Gradient) -> Gradient:
        return {key: graph.apply("negate", each) for key, each in gradient.items()}

    def combined(operation: str, left: Gradient, right: Gradient) -> Gradient:
        both = {key: graph.apply(operation, left[key], right[key]) for key in right if key in left}
        if operation == "-":
            right = negated({key: each for key, each in right.items() if key not in both})
        return {**left, **right, **both}

    arguments = scalar.arguments
    match scalar.operation:
        case "+" | "-":
            return combined(scalar.operation, given[0], given[1])
        case "negate":
            return negated(given[0])
        case "*":
            return combined("+", times(arguments[1], given[0]), times(arguments[0], given[1]))
        case "/":
            inverse = graph.apply("/", graph.one, arguments[1])
            by_divisor = through(graph.apply("*", scalar, inverse), given[1])
            return combined("-", times(inverse, given[0]), by_divisor)
        case operation if operation in _CHOICES:
            return {
                key: graph.tangent(scalar, [each.get(key) for each in given])
                for key in sorted(set().union(*given))
            }
    total: Gradient = {}
    for i, gradient in enumerate(given):
        if gradient:
            unit = [graph.one if j == i else None for j in range(len(given))]
            total = combined("+", total, through(graph.tangent(scalar, unit), gradient))
    return total
