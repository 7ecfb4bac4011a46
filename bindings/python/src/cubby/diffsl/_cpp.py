"""Writes a model as a C++ struct. No text of the source gets here, only numbers and operations."""

import re
from collections.abc import Iterator, Mapping, Sequence

from ._model import Model
from ._scalars import Scalar, Uses, dependencies

# With the inputs, these stay within what the solver keeps in registers.
_MAX_DATA = 64

_FUNCTIONS = {"F": "rhs", "M": "mass", "out": "calc_out", "stop": "calc_stop", "reset": "reset"}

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
  static CUBBY_HD T interpolate(const double (&x)[Points], const double (&y)[Points], T at) {
    if (at < T(x[0])) return T(y[0]);
    if (at > T(x[Points - 1])) return T(y[Points - 1]);
    count low = 0;
    for (count high = Points - 1; high - low > 1;) {
      const count middle = (low + high) / 2;
      (at < T(x[middle]) ? high : low) = middle;
    }
    return T(y[low]) + (at - T(x[low])) * T((y[low + 1] - y[low]) / (x[low + 1] - x[low]));
  }
"""


def header(model: Model, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C++ identifier, not {name!r}")
    evaluated = dependencies(each for tensor in _FUNCTIONS for each in model[tensor])
    inputs = len(model["in"])
    # The data are the inputs, then N if it varies, and then what is derived from the inputs.
    uses_mode = any(Uses.MODE in each.uses for each in [*evaluated, *model["u"]])
    first_precomputed = inputs + uses_mode
    precomputed = _derived_from_inputs(model, evaluated)[: max(_MAX_DATA - first_precomputed, 0)]
    kept = {each: f"data[{first_precomputed + i}]" for i, each in enumerate(precomputed)}
    writer = _Writer(inputs)

    parts = [
        _OPENING.format(
            name=name,
            states=len(model["u"]),
            inputs=inputs,
            outputs=len(model["out"]),
            data=first_precomputed + len(kept),
            stops=len(model["stop"]),
            has_mass=int(bool(model["M"])),
        )
    ]
    if any(Uses.TIME in row.uses for row in model["M"]):
        parts.append("  static constexpr bool varying_mass = true;\n")
    if uses_mode:
        signature = "set_model_index(count index, T* data)"
        parts.append(f"  static CUBBY_HD void {signature} {{ data[{inputs}] = T(index); }}\n")
    results = [(place, each) for each, place in kept.items()] + _results(model["u"])
    parts.append(writer.function("set_u0", ["T* result", "T* data"], results, {}))
    for tensor, function in _FUNCTIONS.items():
        if model[tensor]:
            parameters = ["T t", "const T* u", "T* data", "T* result"]
            parts.append(writer.function(function, parameters, _results(model[tensor]), kept))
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


class _Writer:
    def __init__(self, inputs: int) -> None:
        self._variables = {
            Uses.INPUTS: "data[{}]",
            Uses.MODE: f"data[{inputs}]",
            Uses.TIME: "t",
            Uses.STATES: "u[{}]",
            Uses.RATES: "u[{}]",
        }
        self._tables: dict[tuple[tuple[float, ...], ...], str] = {}

    def function(
        self,
        name: str,
        parameters: Sequence[str],
        results: Sequence[tuple[str, Scalar]],
        kept: Mapping[Scalar, str],
    ) -> str:
        names, lines = dict(kept), list[str]()
        for each in dependencies((scalar for _, scalar in results), kept):
            names[each] = self._expression(each, [names[given] for given in each.arguments])
            if each.arguments:
                lines.append(f"const T v{len(lines)} = {names[each]};")
                names[each] = f"v{len(lines) - 1}"
        lines += [f"{place} = {names[each]};" for place, each in results]
        body = "".join(f"    {line}\n" for line in lines)
        words = set(re.findall(r"\w+", body))
        declared = (
            each if each.split()[-1] in words else each.rsplit(" ", 1)[0] for each in parameters
        )
        return (
            f"  static CUBBY_HD void {name}({', '.join(declared)}, count, count) {{\n{body}  }}\n"
        )

    def tables(self) -> Iterator[str]:
        if self._tables:
            yield _INTERPOLATE
        for table, name in self._tables.items():
            x, y = (", ".join(map(repr, column)) for column in table)
            yield (
                f"  static CUBBY_HD T {name}(T at) {{\n"
                f"    static constexpr double x[] = {{{x}}};\n"
                f"    static constexpr double y[] = {{{y}}};\n"
                "    return interpolate(x, y, at);\n"
                "  }\n"
            )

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
                name = self._tables.setdefault(scalar.detail, f"table{len(self._tables)}")
                return f"{name}({arguments[0]})"
        return f"{scalar.operation}({', '.join(arguments)})"
