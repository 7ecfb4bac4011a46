"""`join` and `isin`."""

from collections.abc import Set
from typing import Any, Literal

import numpy as np

from .. import _arrays as arrays
from .. import _core
from .._core import Array, KeyColumn, Place
from .._interrupts import interruptible
from .casts import comparable
from .columns import Column, place_for
from .key_index import ids_as_keys, ids_in, numbered, pairs_of
from .readers import is_several, name_columns, read_column, read_columns


def _read_sides(**sides: Any) -> tuple[list[Column], list[Column]]:
    lefts, rights = (
        read_columns(name_columns(given, what), nan_is_null=False) for what, given in sides.items()
    )
    if len(lefts) != len(rights):
        left, right = sides
        raise ValueError(f"{left} has {len(lefts)} columns, but {right} has {len(rights)}")
    return lefts, rights


def _as_keys(left: Column, right: Column, at: Place) -> tuple[KeyColumn, KeyColumn]:
    left, right = comparable(left, right)
    return left.as_keys(at, nan_is_null=False), right.as_keys(at, nan_is_null=False)


def _shared_ids(left: Column, right: Column, at: Place) -> tuple[Array, Array]:
    """An id for each row of either side. A null gets -1, as does a key that `right` lacks."""
    probe, build = _as_keys(left, right, at)
    index, ids = numbered(build, right.shape, at)
    return left.for_rows(ids_in(index, probe, left.shape, at), at), right.for_rows(ids, at)


def _row_keys(lefts: list[Column], rights: list[Column], at: Place) -> tuple[KeyColumn, KeyColumn]:
    """One key for each row of either side."""
    if len(lefts) == 1 and lefts[0].codes is None and rights[0].codes is None:
        return _as_keys(lefts[0], rights[0], at)
    left_ids, right_ids = _shared_ids(lefts[0], rights[0], at)
    if len(lefts) == 1:
        return ids_as_keys(left_ids, at), ids_as_keys(right_ids, at)
    for left, right in zip(lefts[1:], rights[1:], strict=True):
        more = _shared_ids(left, right, at)
        probe, build = pairs_of(left_ids, more[0], at), pairs_of(right_ids, more[1], at)
        if left is not lefts[-1]:
            index, right_ids = numbered(build, right.row_shape, at)
            left_ids = ids_in(index, probe, left.row_shape, at)
    return probe, build


@interruptible
def join(
    left: Any,
    right: Any,
    how: Literal["inner", "left", "semi", "anti"] = "inner",
    *,
    device: object = None,
) -> Any:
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
    at = place_for(device, [*lefts, *rights])
    probe, build = _row_keys(lefts, rights, at)
    rows = [
        arrays.like(lefts[0].data, side, at)
        for side in _core.join(_core.Join[how], probe, build, at)
    ]
    return rows[0] if len(rows) == 1 else tuple(rows)


@interruptible
def isin(keys: Any, wanted: Any, *, device: object = None) -> Any:
    """Whether each key is among `wanted`. They match as in `join`.

    Both are a column of any shape, or both a tuple of columns. `wanted` may also be a set.
    """
    if isinstance(wanted, Set):  # As objects, since a list's tuples would be taken for rows.
        wanted = np.fromiter(wanted, object) if wanted else []
    if is_several(keys) or is_several(wanted):
        lefts, rights = _read_sides(keys=keys, wanted=wanted)
        given, at = lefts[0], place_for(device, [*lefts, *rights])
        probe, build = _row_keys(lefts, rights, at)
        ids = ids_in(numbered(build, rights[0].row_shape, at)[0], probe, given.row_shape, at)
    else:
        given = read_column(keys, "keys", nan_is_null=False)
        among = read_column(wanted, "wanted", nan_is_null=False)
        at = place_for(device, [given, among])
        ids = _shared_ids(given, among, at)[0]
    return arrays.like(given.data, _core.known_ids(ids, at), at)
