"""`join` and `isin`."""

from typing import Any, Literal

from . import _arrays as arrays
from . import _core
from ._columns import Column, comparable, place_for, read_column, read_keys
from ._core import Array, KeyColumn, Place
from ._interrupts import interruptible
from ._key_index import ids_in, numbered, pairs_of


def _comparable(left: Column, right: Column, at: Place) -> tuple[KeyColumn, KeyColumn]:
    left, right, dtype = comparable(left, right)
    return left.as_keys(dtype, at, nan_is_null=False), right.as_keys(dtype, at, nan_is_null=False)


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

    NaN matches NaN, as in pandas. A null or a None matches nothing, as in SQL.
    """
    if how not in _core.Join.__members__:
        raise ValueError(f'how must be "inner", "left", "semi" or "anti", not {how!r}')
    lefts, rights = read_keys(left, "left"), read_keys(right, "right")
    if len(lefts) != len(rights):
        raise ValueError(f"left has {len(lefts)} columns, but right has {len(rights)}")
    at = place_for(device, [*lefts, *rights])

    def shared_ids(probe: KeyColumn, build: KeyColumn) -> tuple[Array, Array]:
        index, ids = numbered(build, rights[0].shape, at)
        return ids_in(index, probe, lefts[0].shape, at), ids

    probe, build = _comparable(lefts[0], rights[0], at)
    for columns in zip(lefts[1:], rights[1:], strict=True):
        so_far, more = shared_ids(probe, build), shared_ids(*_comparable(*columns, at))
        probe, build = pairs_of(so_far[0], more[0], at), pairs_of(so_far[1], more[1], at)
    rows = [
        arrays.like(lefts[0].data, side, at)
        for side in _core.join(_core.Join[how], probe, build, at)
    ]
    return rows[0] if len(rows) == 1 else tuple(rows)


@interruptible
def isin(keys: Any, wanted: Any, *, device: object = None) -> Any:
    """Whether each key is among `wanted`. Both may have any shape, and they match as in `join`."""
    given = read_column(keys, "keys")
    among = read_column(list(wanted) if isinstance(wanted, set | frozenset) else wanted, "wanted")
    at = place_for(device, [given, among])
    probe, build = _comparable(given, among, at)
    ids = ids_in(numbered(build, among.shape, at)[0], probe, given.shape, at)
    return arrays.like(given.data, _core.known_ids(ids, at), at)
