"""Writes a model as a C++ struct. No text of the source gets here, only numbers and operations."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ._jumps import Jump, find_jumps
from ._model import Model
from ._scalars import Scalar, Uses, dependencies

# With the inputs, these stay within what the solver keeps in registers.
_MAX_DATA = 64

_FUNCTIONS = {"F": "rhs", "M": "mass", "out": "calc_out", "stop": "calc_stop", "reset": "reset"}

_PARAMETERS = ["T t", "const T* u", "T* data", "T* result"]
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

  static constexpr CUBBY_HD void get_dims(count* states, count* inputs, count* outputs, count* data,
                                          count* stops, count* has_mass) {{
    *states = {states};
    *inputs = {inputs};
    *outputs = {outputs};
    *data = {data};
    *stops = {stops};
    *has_mass = {has_mass};
  }}

  static CUBBY_HD void set_inputs(const T* inputs, T* data) {{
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

  // If there is a `piece`, it gets the segment's two ends, its first value and its slope.
  template <count Points>
  static CUBBY_HD T interpolate(const double (&x)[Points], const double (&y)[Points], T at,
                                T* piece) {
    const bool before = at < T(x[0]);
    const bool after = at >= T(x[Points - 1]);
    const count low = after ? Points - 1 : segment_of(x, at);
    const count high = before || after ? low : low + 1;
    const T slope = T(low == high ? 0 : (y[high] - y[low]) / (x[high] - x[low]));
    if (piece != nullptr) {
      piece[0] = T(x[low]);
      piece[1] = T(x[high]);
      piece[2] = T(y[low]);
      piece[3] = slope;
    }
    return low == high ? T(y[low]) : T(y[low]) + (at - T(x[low])) * slope;
  }
"""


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


def header(model: Model, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C++ identifier, not {name!r}")
    inputs, layout = len(model["in"]), layout_of(model)
    writer = _Writer(inputs, layout)
    parts = [
        _OPENING.format(
            name=name,
            states=len(model["u"]),
            inputs=inputs,
            outputs=len(model["out"]),
            data=layout.length,
            stops=len(model["stop"]),
            has_mass=int(bool(model["M"])),
        )
    ]
    if layout.autonomous:
        parts.append("  static constexpr bool autonomous = true;\n")
    if any(Uses.TIME in row.uses for row in model["M"]):
        parts.append("  static constexpr bool varying_mass = true;\n")
    if layout.uses_mode:
        signature = "set_model_index(count index, T* data)"
        parts.append(f"  static CUBBY_HD void {signature} {{ data[{inputs}] = T(index); }}\n")
    results = [(place, each) for each, place in layout.kept.items()] + _results(model["u"])
    parts.append(writer.function("set_u0", ["T* result", "T* data"], results, {}, {}))
    jumps = find_jumps(model)
    for tensor, function in _FUNCTIONS.items():
        if model[tensor]:
            held = jumps if tensor in ("F", "M") else {}
            results = _results(model[tensor])
            parts.append(writer.function(function, _PARAMETERS, results, layout.kept, held))
    if jumps:
        parts += writer.jump_functions()
    return "\n".join([*parts, *writer.tables()]) + "};\n"


def _results(vector: Sequence[Scalar]) -> list[tuple[str, Scalar]]:
    return [(f"result[{i}]", each) for i, each in enumerate(vector)]


def _derived_from_inputs(model: Model, evaluated: Sequence[Scalar]) -> list[Scalar]:
    """The values that need only the inputs, and that cost more to compute again than to keep."""
    costly: set[Scalar] = set()
    for each in evaluated:
        is_cheap = each.operation in ("+", "-", "*", "negate", "constant", "variable")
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
    return f"  static CUBBY_HD void {name}({', '.join(declared)}) {{\n{body}  }}\n"


class _Writer:
    def __init__(self, inputs: int, layout: Layout) -> None:
        self._variables = {
            Uses.INPUTS: "data[{}]",
            Uses.MODE: f"data[{inputs}]",
            Uses.TIME: "t",
            Uses.STATES: "u[{}]",
            Uses.RATES: "u[{}]",
        }
        self._layout = layout
        self._tables: dict[tuple[tuple[float, ...], ...], str] = {}

    def function(
        self,
        name: str,
        parameters: Sequence[str],
        results: Sequence[tuple[str, Scalar]],
        kept: Mapping[Scalar, str],
        held: Mapping[Scalar, Jump],
    ) -> str:
        names, lines = self._compute([scalar for _, scalar in results], kept, held)
        lines += [f"{place} = {names[each]};" for place, each in results]
        return _definition(name, [*parameters, *_THREADS], lines)

    def jump_functions(self) -> list[str]:
        """What the solver needs to find the jumps, and to keep F and M smooth between them."""
        layout = self._layout
        operands = [each for jump in layout.branches for each in jump.operands]
        names, lines = self._compute(operands, layout.kept, {}, may_fuse=False)
        values, holds = list[str](), list[str]()
        for jump, slot in layout.branches.items():
            value = " - ".join(names[each] for each in jump.operands)
            if jump.table:
                values += [f"{value} - data[{slot}]", f"{value} - data[{slot + 1}]"]
                holds.append(f"{self._table(jump.table)}({value}, data + {slot});")
                continue
            if jump.signed_zero:
                value = f"{value} + copysign(T(1e-37), {value})"
            values.append(value)
            holds.append(f"data[{slot}] = T({value} >= T(0) ? 1 : 0);")
        results = [f"result[{i}] = {value};" for i, value in enumerate(values)]
        held = f"data[{layout.held}]"
        return [
            f"  static constexpr count jumps = {layout.jumps};\n",
            _definition("calc_jump", [*_PARAMETERS, *_THREADS], [*lines, *results]),
            _definition("hold_branches", _PARAMETERS[:3], [*lines, *holds, f"{held} = T(1);"]),
            _definition("release_branches", ["T* data"], [f"{held} = T(0);"]),
        ]

    def tables(self) -> Iterator[str]:
        if self._tables:
            yield _INTERPOLATE
        for table, name in self._tables.items():
            x, y = (", ".join(map(repr, column)) for column in table)
            yield (
                f"  static CUBBY_HD T {name}(T at, T* piece = nullptr) {{\n"
                f"    static constexpr double x[] = {{{x}}};\n"
                f"    static constexpr double y[] = {{{y}}};\n"
                "    return interpolate(x, y, at, piece);\n"
                "  }\n"
            )

    def _table(self, table: tuple[tuple[float, ...], ...]) -> str:
        return self._tables.setdefault(table, f"table{len(self._tables)}")

    def _compute(
        self,
        wanted: Sequence[Scalar],
        kept: Mapping[Scalar, str],
        held: Mapping[Scalar, Jump],
        may_fuse: bool = True,
    ) -> tuple[dict[Scalar, str], list[str]]:
        """The C++ for each value, and the lines that must come before it."""
        names, lines = dict(kept), list[str]()
        for each in dependencies(wanted, kept):
            arguments = [names[given] for given in each.arguments]
            value = self._expression(each, arguments)
            if each.operation == "*" and not may_fuse:
                value = f"cubby::unfused_product({', '.join(arguments)})"
            if each in held:
                branch = self._held_branch(each, arguments, self._layout.branches[held[each]])
                value = f"data[{self._layout.held}] != T(0) ? ({branch}) : ({value})"
            names[each] = f"v{len(lines)}" if each.arguments else value
            if each.arguments:
                lines.append(f"const T {names[each]} = {value};")
        return names, lines

    def _held_branch(self, scalar: Scalar, arguments: Sequence[str], slot: int) -> str:
        if scalar.operation == "interpolate":
            return f"data[{slot + 2}] + ({arguments[0]} - data[{slot}]) * data[{slot + 3}]"
        return f"data[{slot}] != T(0) ? " + _BRANCHES[scalar.operation].format(*arguments)

    def _expression(self, scalar: Scalar, arguments: Sequence[str]) -> str:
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
            case "select":
                return "{} >= T(0) ? {} : {}".format(*arguments)
            case "interpolate":
                return f"{self._table(scalar.detail)}({arguments[0]})"
        return f"{scalar.operation}({', '.join(arguments)})"
