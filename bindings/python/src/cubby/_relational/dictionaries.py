"""Categoricals, which the library sees as their codes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .. import _core
from .._core import Aggregate, AnyColumn, Array, Context, Join, NullMarker
from .columns import Column, Mask, from_arrow_array, upload
from .results import as_rows, categories_at

# The bits of the int32 row -1.
NO_ROW = 2**32 - 1


def with_distinct_categories(column: Column, nan_is_null: bool) -> Column:
    """Arrow lets a dictionary have nulls, and a value twice. If so, this changes the codes."""
    assert column.codes is not None
    ctx = arrays.HOST_CONTEXT
    categories = column.elements(ctx, NullMarker.nan if nan_is_null else NullMarker.none)
    _, (firsts,) = _core.group_by([categories], [(Aggregate.first_row, None)], True, ctx)
    if firsts.data.size == column.shape[0]:
        return column
    _, (groups,) = _core.group_by([categories], [(Aggregate.group_of_row, None)], True, ctx)
    table = AnyColumn(column.what, groups.data, NullMarker.none)
    codes = _core.take(table, codes_as_rows(column, ctx), NO_ROW, ctx).data
    distinct = from_arrow_array(column.arrow.take(arrays.to_numpy(firsts.data, ctx)), column.what)
    distinct.codes = Column(column.what, arrays.to_numpy(codes, ctx), "int32", column.row_shape)
    distinct.has_own_order = column.has_own_order
    return distinct


def codes_as_rows(column: Column, ctx: Context) -> Array:
    """For `take`, on the device of `ctx`. They cross to it in their own narrow type."""
    codes = column.codes
    assert codes is not None
    if codes.mask is not None:
        return upload(as_rows(codes), ctx)
    wide = "int64" if codes.dtype in ("uint32", "int64", "uint64") else "int32"
    return arrays.astype(upload(codes.data, ctx), wide, ctx)


def decoded(column: Column, ctx: Context) -> AnyColumn:
    """Each row's category, on the device of `ctx`."""
    return _core.take(column.categories(ctx), codes_as_rows(column, ctx), None, ctx)


def used_categories(column: Column, ctx: Context) -> tuple[Column, NDArray[Any]]:
    """The categories that rows have, in the order of their first rows, and their codes."""
    (codes,), _ = _core.group_by([column.argument(ctx)], [], True, ctx)
    used = arrays.to_numpy(codes.data, ctx).astype(np.int64)
    return categories_at(column, used), used


def in_codes_of(target: Column, column: Column, ctx: Context) -> AnyColumn:
    """The code that the categorical `target` has for each row of `column`, or else a null."""
    assert target.codes is not None
    values, categories = (each.elements(ctx) for each in (column, target))
    positions = _core.join([values], [categories], Join.left, ctx)[1]
    # A category beyond what the codes' type holds is one that no row has.
    codes = np.arange(target.shape[0])
    narrow = codes.astype(target.codes.dtype)
    table = Column(
        column.what, narrow, target.codes.dtype, codes.shape, None, Mask.of(narrow == codes)
    )
    found = _core.take(table.elements(ctx, uploaded=True), positions, None, ctx)
    if column.codes is None:
        return found
    return _core.take(found, codes_as_rows(column, ctx), None, ctx)
