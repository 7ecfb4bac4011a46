"""What `solve` needs to know of a model's source."""

import functools
from dataclasses import dataclass

from .. import _core
from ..diffsl import _cpp, _model, _scalars, _sparse


@dataclass(frozen=True)
class Translation:
    header: str
    size: _core.ModelSize
    default_inputs: list[float]
    outputs: int
    autonomous: bool
    # The elements that each label names.
    input_names: dict[str, range]
    state_names: dict[str, range]
    # For each state, whether M has its derivative.
    differential: list[bool]


@functools.lru_cache(maxsize=64)
def translated(source: str) -> Translation:
    model = _model.read_model(source)
    layout, sparse = _cpp.layout_of(model), _sparse.sparse_system(model)
    states, outputs = len(model["u"]), len(model["out"] or model["u"])
    has_mass = bool(model["M"])
    factors = (sparse.factors.entries, sparse.factors.products) if sparse else (0, 0)
    in_mass = {
        each.detail for each in _scalars.dependencies(model["M"]) if each.operation == "variable"
    }
    return Translation(
        _cpp.header(model, sparse, "model"),
        _core.ModelSize(
            states, len(model["stop"]), layout.jumps, layout.length, has_mass, *factors
        ),
        model.default_inputs,
        outputs,
        layout.autonomous,
        model.labels.get("in", {}),
        model.labels.get("u", {}),
        [not has_mass or (_scalars.Uses.RATES, i) in in_mass for i in range(states)],
    )
