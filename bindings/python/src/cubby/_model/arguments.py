"""Converts the inputs and the doses of `solve`, which may be tables of named columns."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import as_numbers
from .._arrays.unpacking import check_aligned, is_instance
from .._core import Array, Context
from .translation import Translation


class Columns(Protocol):
    """A mapping of columns by name, such as a dict or a DataFrame."""

    def __getitem__(self, name: str, /) -> Any: ...


def doubles(given: object, what: str) -> NDArray[np.float64]:
    ctx = arrays.context_of(given)
    return arrays.to_numpy(as_floats(given, "float64", ctx, what), ctx)


def as_floats(given: object, dtype: str | None, ctx: Context, what: str) -> Array:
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


def columns_of(table: Any) -> dict[Any, Any] | None:
    """None for what has no column names. pandas numbers the columns that were given none."""
    names = getattr(getattr(table, "dtype", None), "names", None)
    for attribute in "column_names", "columns":
        names = getattr(table, attribute, None) if names is None else names
    if names is None:
        return (
            {name: table[name] for name in list(table.keys())} if hasattr(table, "keys") else None
        )
    names = list(names)
    if names and not any(isinstance(name, str) for name in names):
        return None
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"there are two columns named {name!r}")
    return {name: table[name] for name in names}


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"


def _rows(columns: Mapping[Any, NDArray[Any] | Array], what: str, default: int = 1) -> int:
    """The length of the columns. A single value stands for every row."""
    lengths = {name: column.shape[0] for name, column in columns.items() if column.shape}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns of {what} differ in length: {lengths}")
    return next(iter(lengths.values()), default)


def places_of(name: object, model: Translation) -> range:
    if name not in model.input_names:
        raise ValueError(f"the model has no input {name!r}; it has {_listed(model.input_names)}")
    return model.input_names[str(name)]


def chosen_inputs(names: Any, model: Translation) -> list[int]:
    """The places of the inputs that `sensitivities` lists, by name or by place."""
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, Iterable):
        raise TypeError(f"sensitivities must list inputs by name or by place, not be {names!r}")
    places: list[int] = []
    for name in names.tolist() if hasattr(names, "tolist") else names:
        if not isinstance(name, numbers.Integral) or isinstance(name, bool):
            places += places_of(name, model)
        elif 0 <= int(name) < len(model.default_inputs):
            places.append(int(name))
        else:
            raise ValueError(f"the model has no input {name}; it has {len(model.default_inputs)}")
    return places


def inputs_by_name(
    columns: dict[Any, Any], model: Translation, dtype: str | None, members: int, ctx: Context
) -> Array:
    """A row for each member, on the device of `ctx`. An input that is not named keeps its value.

    `members` counts only if no column has a length.
    """
    shared, values = np.array(model.default_inputs, np.float64), {}
    for name, column in columns.items():
        places, what = places_of(name, model), f"inputs[{name!r}]"
        found = arrays.context_of(column)
        own = found if ctx.device == arrays.HOST else ctx
        arrays.require_device(found, own.device)
        array = as_floats(column, None, own, what)
        if not array.shape:
            shared[places.start : places.stop] = doubles(column, what)
        elif array.shape[1:] == [len(places)] or (len(array.shape) == len(places) == 1):
            values[name] = arrays.to_device(array, own, ctx.device)
        else:
            raise ValueError(
                f"{what} has shape {tuple(array.shape)}, but must have (members, {len(places)})"
            )
    types = {each.dtype for each in values.values()}
    dtype = dtype or ("float32" if types == {"float32"} else "float64")
    members, width = _rows(values, "inputs", members), len(shared)
    matrix = arrays.empty([members, width], dtype, ctx)

    def fill(places: range, source: Array, row_stride: int) -> None:
        shape = [members, len(places)]
        rows = arrays.astype(source, dtype, ctx).view(dtype, shape, [row_stride, 1], 0)
        _core.copy(rows, matrix.view(dtype, shape, [width, 1], places.start), ctx)

    if sum(len(model.input_names[name]) for name in values) < width:
        fill(range(width), arrays.import_to_device(shared, ctx, "inputs"), 0)
    for name, column in values.items():
        fill(model.input_names[name], column, len(model.input_names[name]))
    return matrix


def _refuse(faulty: NDArray[np.bool_], values: NDArray[Any], column: str, why: str) -> None:
    if faulty.any():
        row = int(faulty.argmax())
        value = values[row : row + 1].tolist()[0]
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        raise ValueError(f"row {row} of the doses has the {column} {value!r}, {why}")


def _indices(values: NDArray[np.float64], column: str, count: int) -> NDArray[np.int64]:
    valid = (values >= 0) & (values < count) & (values == np.floor(values))
    _refuse(~valid, values, column, f"but there are {count} {column}s")
    return values.astype(np.int64)


def _state_column(given: Any) -> NDArray[Any]:
    if arrays.context_of(given).device != arrays.HOST:
        return doubles(given, "doses['state']")
    # In a list, NumPy would turn the numbers among names into text.
    return np.asarray(given, object if isinstance(given, list | tuple) else None)


def _states(given: NDArray[Any], model: Translation) -> NDArray[np.int64]:
    """From labels, or from places in u."""
    count = len(model.differential)
    if given.dtype.kind in "iuf":
        states = _indices(given.astype(np.float64), "state", count)
    else:
        known: dict[Any, int] = {i: i for i in range(count)}
        known.update({name: each[0] for name, each in model.state_names.items() if len(each) == 1})
        states = np.array([known.get(each, -1) for each in given.tolist()], np.int64)
        names = _listed(name for name in known if isinstance(name, str))
        _refuse(states < 0, given, "state", f"but the labels of single states are {names}")
    algebraic = ~np.array(model.differential)[states]
    _refuse(algebraic, given, "state", "which is algebraic and cannot take one")
    return states


def _check_member_labels(tables: Mapping[str, Any]) -> None:
    """Refuses an index of pandas that the doses' members could be taken to refer to."""
    for what, table in tables.items():
        if is_instance(table, "pandas", "Series", "DataFrame"):
            labels = table.index
            if labels.dtype.kind in "iu" and not np.array_equal(labels, np.arange(len(labels))):
                raise ValueError(
                    f"doses['member'] counts rows from 0, but {what} has other numbers as its "
                    "index; convert the members by index.get_indexer, and then drop the index"
                )


def dose_columns(
    doses: Columns, model: Translation, members: int, by_member: Mapping[str, Any]
) -> list[NDArray[Any]]:
    """The columns of `_core.SolveSchedule`, or none if there are no doses.

    `by_member` names the arguments that have a row for each member.
    """
    given = columns_of(doses)
    if given is None:
        raise TypeError(f"doses must be a mapping of columns, not {type(doses).__name__}")
    needed = "time", "state", "amount"
    for name in given:
        if name not in (*needed, "duration", "member"):
            raise ValueError(
                f"doses has a column {name!r}, but takes time, state, amount, duration and member"
            )
    for name in needed:
        if name not in given:
            raise ValueError(f"doses has no column {name!r}")
    check_aligned({f"doses[{name!r}]": column for name, column in given.items()})
    if "member" in given:
        _check_member_labels(by_member)
    columns = {
        name: _state_column(column) if name == "state" else doubles(column, f"doses[{name!r}]")
        for name, column in {"duration": 0, **given}.items()
    }
    for name, column in columns.items():
        if column.ndim > 1:
            raise ValueError(f"doses[{name!r}] must have one axis, not shape {column.shape}")
    rows = _rows(columns, "doses")
    if rows == 0:
        return []
    full = {name: np.broadcast_to(column, rows).copy() for name, column in columns.items()}
    who = _indices(full["member"], "member", members) if "member" in full else np.full(rows, -1)
    return [full["time"], _states(full["state"], model), full["amount"], full["duration"], who]
