"""`solve`."""

import enum
import functools
import math
import numbers
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, Literal

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import as_numbers, check_count, dtype_name
from .._arrays.protocols import ArrayLike, ArrayT, Device, DTypeLike, HostData
from .._core import Array, Context
from .._interrupts import interruptible


class SolveStatus(enum.IntEnum):
    """Why a member ended. All but the first two are failures."""

    FINISHED = 0
    STOPPED = 1
    TOO_MANY_STEPS = 2
    STEP_TOO_SMALL = 3
    NOT_FINITE = 4
    INCONSISTENT = 5


@dataclass(frozen=True)
class Solution(Generic[ArrayT]):
    """Arrays like the inputs, whose first axis is the members.

    `outputs` has the shape (members, times, outputs), and is NaN at the times that a member did not
    reach. It ended at `end_times`, with `final_outputs`, for the `SolveStatus` in `status`.
    `last_stops` has the element of `stop` that crossed zero last, or -1.
    """

    outputs: ArrayT
    final_outputs: ArrayT
    end_times: ArrayT
    status: ArrayT
    steps: ArrayT
    rejected_steps: ArrayT
    last_stops: ArrayT


@functools.lru_cache(maxsize=64)
def _translated(source: str) -> tuple[str, list[float], int]:
    """The header, the default inputs and the number of outputs."""
    from ..diffsl import _cpp, _model  # Lark is optional.

    model = _model.read_model(source)
    return _cpp.header(model, "model"), model.default_inputs, len(model["out"] or model["u"])


def _real(given: object, what: str) -> float:
    if not isinstance(given, numbers.Real):
        raise TypeError(f"{what} must be a real number, not {type(given).__name__}")
    return float(given)


def _doubles(given: object, what: str) -> NDArray[np.float64]:
    ctx = arrays.context_of(given)
    return arrays.to_numpy(_as_floats(given, "float64", ctx, what), ctx)


def _as_floats(given: object, dtype: str | None, ctx: Context, what: str) -> Array:
    """Unlike other calls' arguments, these may be rounded, since the solver rounds anyway."""
    if isinstance(given, np.ndarray) or not hasattr(given, "__dlpack__"):
        given = as_numbers(given, what)
        if given.dtype.kind == "c":
            raise TypeError(f"{what} must be real, not complex")
        given = given.astype(np.float64) if given.dtype == np.longdouble else given
    array = arrays.contiguous(arrays.import_array(given, ctx, what), ctx)
    if "complex" in array.dtype:
        raise TypeError(f"{what} must be real, not {array.dtype}")
    return arrays.astype(
        array, dtype or ("float32" if array.dtype == "float32" else "float64"), ctx
    )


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
    inputs: ArrayT | HostData | None,
    times: ArrayLike,
    rtol: float = 1e-6,
    atol: ArrayLike = 1e-8,
    *,
    method: Literal["rodas5p", "dopri5"] = "rodas5p",
    start_time: float = 0.0,
    first_step: float | None = None,
    max_step: float = math.inf,
    max_steps: int = 100_000,
    dtype: DTypeLike | None = None,
    device: Device = None,
    progress: bool | Callable[[int], object] = False,
) -> Solution[ArrayT]:
    """Solves a DiffSL model for each row of `inputs`, and gives its outputs at `times`.

    `inputs` has the shape (members, inputs), or is None for one member with the source's values.
    `times` ascend from `start_time`. `atol` is a number, or has one for each state. "rodas5p" is
    for stiff systems and DAEs, and "dopri5" is explicit. The precision is `dtype`, or else float32
    for inputs of that type and float64 for others. `progress` is True for a bar, or a function that
    is given the number of members that have ended.

    It runs on the GPU if there is one, unless `device` says otherwise. A member that fails raises
    nothing, so look at `status`. The first call for a model compiles it, which takes seconds.
    """
    if method not in ("rodas5p", "dopri5"):
        raise ValueError(f'method must be "rodas5p" or "dopri5", not {method!r}')
    if not 0 < check_count(max_steps, "max_steps") < 1 << 31:
        raise ValueError(f"max_steps must be from 1 to 2^31 - 1, not {max_steps}")
    header, defaults, outputs = _translated(source)
    inputs = [defaults] if inputs is None else inputs
    ctx = arrays.context_of(inputs)
    if device is not None or ctx.device == arrays.HOST:
        ctx = arrays.context_on(arrays.device_index(device), inputs)
    precision = None if dtype is None else dtype_name(dtype, "dtype", ("float32", "float64"))
    given = _as_floats(inputs, precision, ctx, "inputs")
    if given.shape[1:] != [len(defaults)]:
        raise ValueError(
            f"inputs has shape {tuple(given.shape)}, but must have (members, {len(defaults)})"
        )
    times, atol = _doubles(times, "times"), _doubles(atol, "atol")
    if times.ndim != 1:
        raise ValueError(f"times must have one axis, not shape {times.shape}")
    if atol.ndim > 1 or not atol.size:
        raise ValueError(f"atol must be a number or a vector, not of shape {atol.shape}")

    options = _core.SolveOptions(
        _real(rtol, "rtol"),
        atol.ravel().tolist(),
        _real(start_time, "start_time"),
        _real(first_step or 0, "first_step"),
        _real(max_step, "max_step"),
        max_steps,
    )

    from .compilers import load_solver  # What this needs is optional.

    solver = load_solver(header, given.dtype, method, ctx.device)
    members = given.shape[0]
    with _reporting(progress, members) as report:
        given = arrays.to_device(given, ctx)
        results = solver.solve(given, times.tolist(), options, report, ctx)
    shapes = [[members, len(times), outputs], [members, outputs]] + [[members]] * 5
    return Solution(
        *(
            arrays.export(inputs, arrays.reshape(flat, shape), ctx)
            for flat, shape in zip(results, shapes, strict=True)
        )
    )
