"""`join` and `isin`."""

from collections.abc import Set
from typing import Literal, TypeAlias, overload

import numpy as np

from .. import _arrays as arrays
from .. import _core
from .._arrays.protocols import ArrayLike, ArrayT, Device, HostColumn, Scalar
from .._core import Array, Context, KeyColumn
from .._interrupts import interruptible
from .casts import to_common_type
from .columns import Column, context_for_columns
from .key_index import build_index, ids_as_keys, lookup_ids, pack_ids
from .readers import is_column_tuple, name_columns, read_column, read_columns

# One column, or a tuple of them. The first gives the type of the result.
Keys: TypeAlias = ArrayT | tuple[ArrayT, ...] | HostColumn | tuple[HostColumn | Scalar, ...] | range


def _read_sides(**sides: object) -> tuple[list[Column], list[Column]]:
    lefts, rights = (
        read_columns(name_columns(given, what), nan_is_null=False) for what, given in sides.items()
    )
    if len(lefts) != len(rights):
        left, right = sides
        raise ValueError(f"{left} has {len(lefts)} columns, but {right} has {len(rights)}")
    return lefts, rights


def _as_keys(left: Column, right: Column, ctx: Context) -> tuple[KeyColumn, KeyColumn]:
    left, right = to_common_type(left, right)
    return left.as_keys(ctx, nan_is_null=False), right.as_keys(ctx, nan_is_null=False)


def _common_ids(left: Column, right: Column, ctx: Context) -> tuple[Array, Array]:
    """An id for each row of either side. A null gets -1, as does a key that `right` lacks."""
    probe, build = _as_keys(left, right, ctx)
    index, ids = build_index(build, right.shape, ctx)
    return left.for_rows(lookup_ids(index, probe, left.shape, ctx), ctx), right.for_rows(ids, ctx)


def _row_keys(
    lefts: list[Column], rights: list[Column], ctx: Context
) -> tuple[KeyColumn, KeyColumn]:
    """One key for each row of either side."""
    if len(lefts) == 1 and lefts[0].codes is None and rights[0].codes is None:
        return _as_keys(lefts[0], rights[0], ctx)
    left_ids, right_ids = _common_ids(lefts[0], rights[0], ctx)
    if len(lefts) == 1:
        return ids_as_keys(left_ids, ctx), ids_as_keys(right_ids, ctx)
    for left, right in zip(lefts[1:], rights[1:], strict=True):
        more = _common_ids(left, right, ctx)
        probe, build = pack_ids(left_ids, more[0], ctx), pack_ids(right_ids, more[1], ctx)
        if left is not lefts[-1]:
            index, right_ids = build_index(build, right.row_shape, ctx)
            left_ids = lookup_ids(index, probe, left.row_shape, ctx)
    return probe, build


@overload
def join(
    left: Keys[ArrayT],
    right: ArrayLike,
    how: Literal["inner", "left"] = ...,
    *,
    device: Device = ...,
) -> tuple[ArrayT, ArrayT]: ...
@overload
def join(
    left: Keys[ArrayT], right: ArrayLike, how: Literal["semi", "anti"], *, device: Device = ...
) -> ArrayT: ...
@interruptible
def join(
    left: object,
    right: ArrayLike,
    how: Literal["inner", "left", "semi", "anti"] = "inner",
    *,
    device: Device = None,
) -> object:
    """Finds the rows whose keys are equal. Each side is a column, or a tuple of columns.

    An inner or a left join returns two int32 arrays, of left and of right rows, in ascending order.
    In a left join, a row with no match has the right row -1. A semi join returns only the left
    rows that have a match, and an anti join the others.

    NaN matches NaN and NaT matches NaT, as in pandas. A null, a None or a masked element matches
    nothing, as in SQL.
    """
    if how not in _core.Join.__members__:
        raise ValueError(f'how must be "inner", "left", "semi" or "anti", not {how!r}')
    lefts, rights = _read_sides(left=left, right=right)
    ctx = context_for_columns(device, [*lefts, *rights])
    probe, build = _row_keys(lefts, rights, ctx)
    rows = [
        arrays.export(lefts[0].data, side, ctx)
        for side in _core.join(_core.Join[how], probe, build, ctx)
    ]
    return rows[0] if len(rows) == 1 else tuple(rows)


@interruptible
def isin(keys: Keys[ArrayT], wanted: ArrayLike | Set[object], *, device: Device = None) -> ArrayT:
    """Whether each key is among `wanted`. They match as in `join`.

    Both are a column of any shape, or both a tuple of columns. `wanted` may also be a set.
    """
    if isinstance(wanted, Set):  # As objects, since a list's tuples would be taken for rows.
        wanted = np.fromiter(wanted, object) if wanted else []
    if is_column_tuple(keys) or is_column_tuple(wanted):
        lefts, rights = _read_sides(keys=keys, wanted=wanted)
        given, ctx = lefts[0], context_for_columns(device, [*lefts, *rights])
        probe, build = _row_keys(lefts, rights, ctx)
        ids = lookup_ids(
            build_index(build, rights[0].row_shape, ctx)[0], probe, given.row_shape, ctx
        )
    else:
        given = read_column(keys, "keys", nan_is_null=False)
        among = read_column(wanted, "wanted", nan_is_null=False)
        ctx = context_for_columns(device, [given, among])
        ids = _common_ids(given, among, ctx)[0]
    found: ArrayT = arrays.export(given.data, _core.known_ids(ids, ctx), ctx)
    return found
