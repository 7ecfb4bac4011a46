"""`solve`."""

from __future__ import annotations

import enum
import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import check_count, dtype_name
from .._arrays.protocols import ArrayLike, ArrayT, Device, DTypeLike, HostData
from .._arrays.unpacking import check_aligned
from .._interrupts import interruptible
from .arguments import (
    Columns,
    as_floats,
    chosen_inputs,
    columns_of,
    dose_columns,
    doubles,
    inputs_by_name,
)
from .gradients import TrackedInputs
from .translation import translated

Method = Literal["rodas5p", "dopri5", "tsit5", "dop853"]


class SolveStatus(enum.IntEnum):
    """Why a member ended. All but the first two are failures.

    - FINISHED: it reached the last time.
    - STOPPED: it met a stop, and the model has no reset.
    - TOO_MANY_STEPS: it used up `max_steps`, which counts the steps tried between doses.
    - STEP_TOO_SMALL: it blew up, or cannot meet the tolerances in its precision.
    - NOT_FINITE: the model gave a NaN or an infinity that shorter steps did not avoid.
    - INCONSISTENT: Newton's method could not satisfy its algebraic equations.
    - CHATTERING: it met stops or jumps ever faster, until they could not be told apart.
    - NOT_DIFFERENTIABLE: it has sensitivities and grazed an event, or an input moves a stop or a
      DAE's jump off another event.
    """

    FINISHED = 0
    STOPPED = 1
    TOO_MANY_STEPS = 2
    STEP_TOO_SMALL = 3
    NOT_FINITE = 4
    INCONSISTENT = 5
    CHATTERING = 7
    NOT_DIFFERENTIABLE = 8


@dataclass(frozen=True)
class Solution(Generic[ArrayT]):
    """Arrays like the inputs, whose first axis is the members.

    `outputs` has the shape (members, times, outputs), and is NaN at the times that a member did not
    reach. It ended at `end_times`, with `final_outputs`, for the `SolveStatus` in `status`.
    `last_stops` has the element of `stop` that crossed zero last, or -1.

    The last three are None unless `sensitivities` was given. They are the derivatives of `outputs`,
    `final_outputs` and `end_times`, with one more axis for those inputs.
    """

    outputs: ArrayT
    final_outputs: ArrayT
    end_times: ArrayT
    status: ArrayT
    steps: ArrayT
    rejected_steps: ArrayT
    last_stops: ArrayT
    sensitivities: ArrayT | None = None
    final_sensitivities: ArrayT | None = None
    end_time_sensitivities: ArrayT | None = None


def _real(given: object, what: str) -> float:
    if not isinstance(given, numbers.Real):
        raise TypeError(f"{what} must be a real number, not {type(given).__name__}")
    return float(given)


def _is_coarse_for_floats(start: float, times: NDArray[np.float64]) -> bool:
    """Whether t would lose digits to its distance from 0, as a Unix time does."""
    return abs(start) > 4 * float(np.fmax.reduce(times, axis=None, initial=start) - start)


@contextmanager
def _reporting(
    progress: bool | Callable[[int], object], members: int
) -> Iterator[Callable[[int], Any] | None]:
    if callable(progress):
        yield progress
    elif progress:
        with import_module("tqdm.auto").tqdm(total=members, unit=" members") as bar:
            yield lambda done: bar.update(done - bar.n)
    else:
        yield None


@interruptible
def solve(
    source: str,
    inputs: ArrayT | HostData | Columns | None,
    times: ArrayLike,
    rtol: float = 1e-6,
    atol: ArrayLike = 1e-8,
    *,
    doses: Columns | None = None,
    sensitivities: str | Iterable[str | int] | None = None,
    method: Method = "rodas5p",
    start_time: float = 0.0,
    first_step: float | None = None,
    max_step: float = math.inf,
    max_steps: int = 100_000,
    dtype: DTypeLike | None = None,
    device: Device = None,
    progress: bool | Callable[[int], object] = False,
) -> Solution[ArrayT]:
    """Solves a DiffSL model for each row of `inputs`, and gives its outputs at `times`.

    `inputs` has the shape (members, inputs), or is a mapping of columns by the inputs' names, such
    as a DataFrame, or is None for the source's values. An input that a mapping leaves out keeps
    its value in the source, and a single number stands for every member. `times` ascend from
    `start_time`, and may have a row for each member, padded at its end with NaN.

    `doses` is a mapping of the columns "time", "state" and "amount", with "duration" for infusions
    and "member" unless they are for everyone. Its rows may be in any order. A member is a row's
    position, from 0. A state is a label or an index in u, and cannot be algebraic.

    `sensitivities` lists inputs, by name or by place, to differentiate the results by. If inputs
    are PyTorch tensors that need a gradient, the outputs and the end times are differentiable. A
    failed member's gradient is NaN, and outputs that are padding or come after a stop add nothing.

    `atol` is a number, or has one for each state. "rodas5p" is for stiff systems and DAEs, and in
    float64 it refines its linear solves for an `atol` below 1e-20. The other methods are explicit,
    and "dop853" suits tight tolerances. The precision is `dtype`, or else float32 for inputs of
    that type and float64 for others. If the model reads t and starts too late for float32, it is
    solved in float64 and the results are rounded.

    It runs on the GPU if there is one, unless `device` says otherwise. On the CPU, Ctrl-C ends it.
    `progress` is True for a bar, or a function that is given the number of members that have ended.
    A member that fails raises nothing, so look at `status`. A bad argument is a ValueError, and a
    model that is too large an OverflowError. The reference of the C++ `cubby::solve` has those
    limits, and the rules of events and sensitivities.

    The first call for a model compiles it, with NVRTC or else with `$CXX` or `c++`, which takes
    seconds. The result is kept in `$CUBBY_CACHE_DIR`, or else in `~/.cache/cubby`, which is safe to
    delete.
    """
    if method not in get_args(Method):
        raise ValueError(f"method must be one of {', '.join(get_args(Method))}, not {method!r}")
    if not 0 < check_count(max_steps, "max_steps") < 1 << 31:
        raise ValueError(f"max_steps must be from 1 to 2^31 - 1, not {max_steps}")
    precision = None if dtype is None else dtype_name(dtype, "dtype", ("float32", "float64"))
    model = translated(source)
    columns = {} if inputs is None else columns_of(inputs)
    named = {f"inputs[{name!r}]": each for name, each in (columns or {}).items()}
    by_member: dict[str, Any] = named or {"inputs": inputs}
    if getattr(times, "ndim", 1) == 2:
        by_member["times"] = times
    check_aligned(by_member)
    times, atol = doubles(times, "times"), doubles(atol, "atol")
    tracked = TrackedInputs(inputs if columns is None else columns, model)
    like = rows = tracked.detached
    if columns is not None:
        like = next((each for each in rows.values() if hasattr(each, "__dlpack__")), None)
    like = tracked.first if tracked.places else like
    asked = [] if sensitivities is None else chosen_inputs(sensitivities, model)
    chosen = asked + [place for place in tracked.places if place not in asked]
    ctx = arrays.context_of(like)
    if device is not None or ctx.device == arrays.HOST:
        ctx = arrays.context_on(arrays.device_index(device), like)
    _core.check_solvable(model.size, method == "rodas5p", len(chosen), ctx.device)
    if columns is None:
        given = as_floats(rows, precision, ctx, "inputs")
    else:
        given = inputs_by_name(rows, model, precision, len(times) if times.ndim == 2 else 1, ctx)
    width = len(model.default_inputs)
    if given.shape[1:] != [width]:
        raise ValueError(f"inputs has shape {tuple(given.shape)}, but must have (members, {width})")
    members = given.shape[0]
    if times.ndim != 1 and times.shape[:-1] != (members,):
        raise ValueError(
            f"times must have one axis, or a row for each of {members} members, "
            f"not shape {times.shape}"
        )
    dosing = [] if doses is None else dose_columns(doses, model, members, by_member)
    if atol.ndim > 1 or not atol.size:
        raise ValueError(f"atol must be a number or a vector, not of shape {atol.shape}")

    options = _core.SolveOptions(
        _real(rtol, "rtol"),
        atol.ravel().tolist(),
        _real(start_time, "start_time"),
        _real(first_step or 0, "first_step"),
        _real(max_step, "max_step"),
        max_steps,
        chosen,
    )

    from .compilers import REFINED_BELOW, Variant, load_solver  # What this needs is optional.

    wanted = given.dtype
    given = arrays.to_device(given, ctx)
    if not model.autonomous and _is_coarse_for_floats(float(start_time), times):
        given = arrays.astype(given, "float64", ctx)
    scheduled = bool(dosing) or times.ndim == 2
    refined = method == "rodas5p" and wanted == "float64" and bool(atol.min() < REFINED_BELOW)
    variant = Variant(given.dtype, method, scheduled, refined, bool(chosen))
    solver = load_solver(model.header, variant, ctx.device)
    at, *dosed = (
        arrays.import_array(each, arrays.HOST_CONTEXT, "times") for each in (times, *dosing)
    )
    with _reporting(progress, members) as report:
        results = solver.solve(given, _core.SolveSchedule(at, dosed), options, report, ctx)
    shapes = [[members, times.shape[-1], model.outputs], [members, model.outputs]] + [[members]] * 5
    shapes += [[*shape, len(chosen)] for shape in shapes[:3] if chosen]
    for i in 0, 1, *range(7, len(results)):
        results[i] = arrays.astype(results[i], wanted, ctx)
    *firsts, last = map(arrays.reshape, results, shapes)
    exported = [arrays.export_async(like, each, ctx) for each in firsts]
    exported.append(arrays.export(like, last, ctx))
    if tracked.places:
        exported[:3] = tracked.attach(
            exported[:3], exported[7:], chosen, exported[3] > SolveStatus.STOPPED
        )
        exported[7:] = [each[..., : len(asked)] for each in exported[7:] if asked]
    return Solution(*exported)
