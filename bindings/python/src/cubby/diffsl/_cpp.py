"""Writes a model as a C++ struct. Of the source's text, only labels get here, as literals."""

import itertools
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ._factors import Factors
from ._jumps import Jump, find_jumps
from ._model import Model
from ._scalars import Scalar, Uses, dependencies
from ._sparse import SparseSystem

# With the inputs, these stay within what the solver keeps in registers.
_MAX_DATA = 64

_CHEAP = "+", "-", "*", "negate", "constant", "variable"
# About how many additions a division or an exponential is worth.
_COSTLY = 16

_FUNCTIONS = {"F": "rhs", "M": "mass", "out": "calc_out", "stop": "calc_stop", "reset": "reset"}

# The solver interleaves the arrays of a large model, so their types are parameters.
_STATE = ["T t", "States u", "Data data"]
_ARRAYS = "States", "Rates", "Data", "Result", "Entry"
_THREADS = ["count thread", "count threads"]

# An operation's value where its jump function is at least zero, and where it is not.
_BRANCHES = {
    "select": "{1} : {2}",
    "copysign": "fabs({0}) : -fabs({0})",
    "fabs": "{0} : -{0}",
    "fmax": "{0} : {1}",
    "fmin": "{1} : {0}",
}

_OPENING = """\
// Written by `python -m cubby.diffsl`. Edit the DiffSL source, and not this file.
#pragma once

#include <cubby/model/dual.cuh>

template <class T>
struct {name} {{
  using value_type = T;
  using count = unsigned;
  using translated_type = {name};

  static constexpr count rhs_operations = {operations};

  static constexpr CUBBY_HD void get_dims(count* states, count* inputs, count* outputs, count* data,
                                          count* stops, count* has_mass) {{
    *states = {states};
    *inputs = {inputs};
    *outputs = {outputs};
    *data = {data};
    *stops = {stops};
    *has_mass = {has_mass};
  }}

  template <class Data>
  static CUBBY_HD void set_inputs(const T* inputs, Data data) {{
    for (count i = 0; i != {inputs}; ++i) data[i] = inputs[i];
  }}

  static CUBBY_HD void get_inputs(T* inputs, const T* data) {{
    for (count i = 0; i != {inputs}; ++i) inputs[i] = data[i];
  }}
"""

_INTERPOLATE = """\
  template <count Points>
  static CUBBY_HD count segment_of(const double (&x)[Points], T at) {
    count low = 0;
    for (count high = Points - 1; high - low > 1;) {
      const count middle = (low + high) / 2;
      (at < T(x[middle]) ? high : low) = middle;
    }
    return low;
  }

  // A segment's two ends, its first value and its slope.
  struct piece {
    T start, end, value, slope;

    template <class Number>
    CUBBY_HD Number operator()(Number at) const {
      return start == end ? Number(value) : value + (at - start) * slope;
    }

    template <class Data>
    CUBBY_HD void store(Data to) const {
      to[0] = start, to[1] = end, to[2] = value, to[3] = slope;
    }
  };

  template <count Points>
  static CUBBY_HD piece piece_of(const double (&x)[Points], const double (&y)[Points], T at) {
    const bool before = at < T(x[0]);
    const bool after = at >= T(x[Points - 1]);
    const count low = after ? Points - 1 : segment_of(x, at);
    const count high = before || after ? low : low + 1;
    const T slope = T(low == high ? 0 : (y[high] - y[low]) / (x[high] - x[low]));
    return {T(x[low]), T(x[high]), T(y[low]), slope};
  }
"""

_FACTORS = """\
  static constexpr count factor_entries = {entries};
  static constexpr count factor_products = {products};

  struct factor_tables {{
    count equations[{size}], states[{size}], first[{size} + 1], diagonal[{size}];
    count columns[{entries}];
  }};

  static constexpr CUBBY_HD factor_tables factor_pattern() {{
    return {{
{tables}
    }};
  }}
"""


# A line of C++, and the values for its fields.
Statement = tuple[str, Sequence[Scalar]]


@dataclass(frozen=True)
class Layout:
    """What the data hold. In order: the inputs, N if it varies, the branch that each jump is held
    on, whether they are held, and what is derived from the inputs."""

    uses_mode: bool
    branches: dict[Jump, int]
    held: int
    kept: dict[Scalar, str]
    length: int
    autonomous: bool

    @property
    def jumps(self) -> int:
        return sum(jump.functions for jump in self.branches)


def layout_of(model: Model) -> Layout:
    evaluated = dependencies(each for tensor in _FUNCTIONS for each in model[tensor])
    uses_mode = any(Uses.MODE in each.uses for each in [*evaluated, *model["u"]])
    held = given = len(model["in"]) + uses_mode
    branches = {}
    for jump in dict.fromkeys(find_jumps(model).values()):
        branches[jump] = held
        held += 4 if jump.table else 1
    # The solver allows for the branches, but the flag takes the place of a derived value.
    room = max(_MAX_DATA - given - bool(branches), 0)
    first = held + bool(branches)
    precomputed = _derived_from_inputs(model, evaluated)[:room]
    kept = {each: f"data[{first + i}]" for i, each in enumerate(precomputed)}
    autonomous = not any(Uses.TIME in each.uses for each in evaluated)
    return Layout(uses_mode, branches, held, kept, first + len(kept), autonomous)


def header(model: Model, sparse: SparseSystem | None, name: str, extra: str = "") -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C++ identifier, not {name!r}")
    inputs, layout = len(model["in"]), layout_of(model)
    writer = _Writer(inputs, layout)
    parts = [
        _OPENING.format(
            name=name,
            operations=_operations(model["F"]),
            states=len(model["u"]),
            inputs=inputs,
            outputs=len(model["out"]),
            data=layout.length,
            stops=len(model["stop"]),
            has_mass=int(bool(model["M"])),
        )
    ]
    if extra:
        parts.append(extra)
    if layout.autonomous:
        parts.append("  static constexpr bool autonomous = true;\n")
    if any(Uses.TIME in row.uses for row in model["M"]):
        parts.append("  static constexpr bool varying_mass = true;\n")
    if layout.uses_mode:
        lines = [f"data[{inputs}] = T(index);"]
        parts.append(_definition("set_model_index", ["count index", "Data data"], lines))
    kept = [(f"{place} = {{}};", [each]) for each, place in layout.kept.items()]
    lines = writer.lines(kept + _results(model["u"]), {}, {})
    parts.append(_definition("set_u0", ["Result result", "Data data", *_THREADS], lines))
    jumps = find_jumps(model)
    for tensor, function in _FUNCTIONS.items():
        if model[tensor]:
            held = jumps if tensor in ("F", "M") else {}
            lines = writer.lines(_results(model[tensor]), layout.kept, held)
            given = "Rates v" if tensor == "M" else "States u"
            parameters = ["T t", given, "Data data", "Result result", *_THREADS]
            parts.append(_definition(function, parameters, lines))
    if jumps:
        parts += writer.jump_functions()
    if sparse:
        parts += [*writer.derivatives(sparse, jumps), _factor_tables(sparse.factors)]
    return "\n".join([*parts, *writer.tables()]) + "};\n"


def names_and_defaults(model: Model) -> str:
    """For C++ programs. `solve` leaves them out, so that a new default compiles nothing."""

    def names(tensor: str) -> list[str]:
        labels = {i: name for name, rows in model.labels.get(tensor, {}).items() for i in rows}
        return [json.dumps(labels.get(i, "")) for i in range(len(model[tensor]))]

    arrays = {
        "const char* input_names": names("in"),
        "double input_defaults": list(map(repr, model.default_inputs)),
        "const char* state_names": names("u"),
    }
    definitions = (
        f"  static constexpr {name}[] = {{{', '.join(items)}}};"
        for name, items in arrays.items()
        if items
    )
    indent = " " * 6
    return "".join(
        textwrap.fill(each, 100, subsequent_indent=indent, break_long_words=False) + "\n"
        for each in definitions
    )


def _results(vector: Sequence[Scalar]) -> list[Statement]:
    return [(f"result[{i}] = {{}};", [each]) for i, each in enumerate(vector)]


def _factor_tables(factors: Factors) -> str:
    first = [0, *itertools.accumulate(map(len, factors.rows))]
    diagonal = [first[k] + row.index(k) for k, row in enumerate(factors.rows)]
    columns = [j for row in factors.rows for j in row]
    tables = " ".join(
        f"{{{', '.join(map(str, each))}}},"
        for each in (factors.equations, factors.states, first, diagonal, columns)
    )
    return _FACTORS.format(
        size=len(diagonal),
        entries=factors.entries,
        products=factors.products,
        tables=textwrap.indent(textwrap.fill(tables, 92), " " * 8),
    )


def _operations(vector: Sequence[Scalar]) -> int:
    varying = (each for each in dependencies(vector) if each.uses & (Uses.STATES | Uses.TIME))
    return sum(1 if each.operation in _CHEAP else _COSTLY for each in varying)


def _derived_from_inputs(model: Model, evaluated: Sequence[Scalar]) -> list[Scalar]:
    """The values that need only the inputs, and that cost more to compute again than to keep."""
    costly: set[Scalar] = set()
    for each in evaluated:
        is_cheap = each.operation in _CHEAP
        if each.uses == Uses.INPUTS and (not is_cheap or not costly.isdisjoint(each.arguments)):
            costly.add(each)
    used = {given for each in evaluated if each.uses != Uses.INPUTS for given in each.arguments}
    used.update(each for tensor in _FUNCTIONS for each in model[tensor])
    return sorted(costly & used, key=lambda each: each.number)


def _definition(name: str, parameters: Sequence[str], lines: Sequence[str]) -> str:
    """A parameter that the lines do not use is left unnamed."""
    body = "".join(f"    {line}\n" for line in lines)
    words = set(re.findall(r"\w+", body))
    declared = (
        each if each.split()[-1] in words else each.rsplit(" ", 1)[0] for each in parameters
    )
    types = (each.split()[0] for each in parameters)
    template = ", ".join(f"class {each}" for each in types if each in _ARRAYS)
    return (
        f"  template <{template}>\n"
        f"  static CUBBY_HD void {name}({', '.join(declared)}) {{\n{body}  }}\n"
    )


class _Writer:
    def __init__(self, inputs: int, layout: Layout) -> None:
        self._variables = {
            Uses.INPUTS: "data[{}]",
            Uses.MODE: f"data[{inputs}]",
            Uses.TIME: "t",
            Uses.STATES: "u[{}]",
            Uses.RATES: "v[{}]",
        }
        self._layout = layout
        self._tables: dict[tuple[tuple[float, ...], ...], str] = {}

    def lines(
        self,
        statements: Iterable[Statement],
        kept: Mapping[Scalar, str],
        held: Mapping[Scalar, Jump],
    ) -> list[str]:
        """Each statement comes as soon as its values are there, so that few are live at once."""
        names, lines = dict(kept), list[str]()
        for text, values in statements:
            self._compute(values, names, lines, held)
            lines.append(text.format(*(names[each] for each in values)))
        return lines

    def derivatives(self, sparse: SparseSystem, held: Mapping[Scalar, Jump]) -> Iterator[str]:
        entries = [(f"entry({i}U, {{}}, {{}});", each) for i, each in sparse.entries.items()]
        for name, last, statements in (
            ("matrices", ["Entry entry"], entries),
            ("time_derivative", ["Result result"], _results(sparse.time_derivative)),
            ("jacobian_product", ["Rates v", "Result result"], _results(sparse.product)),
        ):
            lines = self.lines(statements, self._layout.kept, held)
            yield _definition(name, [*_STATE, *last], lines)

    def jump_functions(self) -> list[str]:
        """What the solver needs to find the jumps, and to keep F and M smooth between them."""
        layout = self._layout
        operands = [each for jump in layout.branches for each in jump.operands]
        names, lines = dict(layout.kept), list[str]()
        self._compute(operands, names, lines, {}, may_fuse=False)
        values, holds = list[str](), list[str]()
        for jump, slot in layout.branches.items():
            value = " - ".join(names[each] for each in jump.operands)
            if jump.table:
                values += [f"{value} - data[{slot}]", f"{value} - data[{slot + 1}]"]
                holds.append(f"{self._table(jump.table)}({value}).store(data + {slot});")
                continue
            if jump.signed_zero:
                value = f"{value} + copysign(T(1e-37), {value})"
            values.append(value)
            holds.append(f"data[{slot}] = T({value} >= T(0) ? 1 : 0);")
        results = [f"result[{i}] = {value};" for i, value in enumerate(values)]
        held = f"data[{layout.held}]"
        return [
            f"  static constexpr count jumps = {layout.jumps};\n",
            _definition("calc_jump", [*_STATE, "Result result", *_THREADS], [*lines, *results]),
            _definition("hold_branches", _STATE, [*lines, *holds, f"{held} = T(1);"]),
            _definition("release_branches", ["Data data"], [f"{held} = T(0);"]),
        ]

    def tables(self) -> Iterator[str]:
        if self._tables:
            yield _INTERPOLATE
        for table, name in self._tables.items():
            x, y = (", ".join(map(repr, column)) for column in table)
            yield (
                f"  static CUBBY_HD piece {name}(T at) {{\n"
                f"    static constexpr double x[] = {{{x}}};\n"
                f"    static constexpr double y[] = {{{y}}};\n"
                "    return piece_of(x, y, at);\n"
                "  }\n"
            )

    def _table(self, table: tuple[tuple[float, ...], ...]) -> str:
        return self._tables.setdefault(table, f"table{len(self._tables)}")

    def _compute(
        self,
        wanted: Sequence[Scalar],
        names: dict[Scalar, str],
        lines: list[str],
        held: Mapping[Scalar, Jump],
        may_fuse: bool = True,
    ) -> None:
        """Adds the C++ for each value to `names`, and to `lines` what must come before it."""
        for each in dependencies(wanted, names):
            arguments = [names[given] for given in each.arguments]
            if each.operation == "tangent":
                value = self._tangent(each, arguments, held)
            elif each.operation == "*" and not may_fuse:
                value = f"cubby::unfused_product({', '.join(arguments)})"
            else:
                value = self._value(each, arguments, arguments, held)
            # A state is read once, since a compiler cannot tell that no result has overwritten it.
            is_named = each.arguments or each.uses in (Uses.STATES, Uses.RATES)
            names[each] = f"x{len(lines)}" if is_named else value
            if is_named:
                lines.append(f"const T {names[each]} = {value};")

    def _tangent(
        self, scalar: Scalar, arguments: Sequence[str], held: Mapping[Scalar, Jump]
    ) -> str:
        operation, varies = scalar.detail
        values, tangents = arguments[: len(varies)], iter(arguments[len(varies) :])
        duals = [
            f"cubby::dual<T>({value}, {next(tangents)})" if has_one else f"cubby::dual<T>({value})"
            for value, has_one in zip(values, varies, strict=True)
        ]
        return f"({self._value(operation, duals, values, held)}).tangent"

    def _value(
        self,
        scalar: Scalar,
        arguments: Sequence[str],
        plain: Sequence[str],
        held: Mapping[Scalar, Jump],
    ) -> str:
        """`plain` has the arguments as scalars, if they are dual numbers."""
        value = self._expression(scalar, arguments, plain)
        if scalar not in held:
            return value
        branch = self._held_branch(scalar, arguments, self._layout.branches[held[scalar]])
        return f"data[{self._layout.held}] != T(0) ? ({branch}) : ({value})"

    def _held_branch(self, scalar: Scalar, arguments: Sequence[str], slot: int) -> str:
        if scalar.operation == "interpolate":
            return f"data[{slot + 2}] + ({arguments[0]} - data[{slot}]) * data[{slot + 3}]"
        return f"data[{slot}] != T(0) ? " + _BRANCHES[scalar.operation].format(*arguments)

    def _expression(self, scalar: Scalar, arguments: Sequence[str], plain: Sequence[str]) -> str:
        match scalar.operation:
            case "constant":
                return f"T({scalar.detail!r})"
            case "variable":
                kind, index = scalar.detail
                return self._variables[kind].format(index)
            case "+" | "-" | "*" | "/":
                return f" {scalar.operation} ".join(arguments)
            case "negate":
                return f"-{arguments[0]}"
            case "chain":
                return "{0} == T(0) ? T(0) : {0} * {1}".format(*arguments)
            case "select":
                return "{} >= T(0) ? {} : {}".format(*arguments)
            case "interpolate":
                return f"{self._table(scalar.detail)}({plain[0]})({arguments[0]})"
        return f"{scalar.operation}({', '.join(arguments)})"
