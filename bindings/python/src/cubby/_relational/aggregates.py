"""The aggregates of one column of values, over rows whose groups are numbered."""

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays as arrays
from .. import _core
from .._arrays.dtypes import is_time
from .._arrays.times import NAT_TICKS, split_zone
from .._core import Aggregates, Array, Context
from .casts import cast
from .columns import Column, host_result, is_bytes, upload

OF_VALUES = ("sum", "count", "min", "max", "mean", "var")
_OF_TIMES = ("count", "min", "max")
# A float64 holds every integer up to this one.
_EXACT_IN_FLOAT = 2**53


@dataclass
class Grouping:
    # Each row's group, or -1.
    ids: Array
    groups: int
    ctx: Context

    def run(
        self,
        wanted: Aggregates,
        values: Array,
        dtypes: tuple[str, str],
        initial: tuple[float, float],
    ) -> tuple[Array, Array]:
        """One pass, which has two results. A group that has no rows gets `initial`."""
        ctx = self.ctx
        first, second = (
            arrays.full([self.groups], upload(np.array(number, dtype), ctx), ctx)
            for number, dtype in zip(initial, dtypes, strict=True)
        )
        _core.aggregate(wanted, self.ids, values, first, second, ctx)
        return first, second

    @functools.cached_property
    def sizes_and_first_rows(self) -> tuple[Array, Array]:
        return self.run(Aggregates.size_and_first_row, self.ids, ("int64", "int32"), (0, 0))

    def sums_and_counts(self, values: Array) -> tuple[Array, Array]:
        return self.run(Aggregates.sum_and_count, values, (values.dtype, "int64"), (0, 0))

    def extremes(self, values: Array) -> tuple[Array, Array]:
        """For a group with no rows they are NaN, or for integers the min exceeds the max."""
        initial = (np.nan, np.nan) if values.dtype == "float64" else (1, 0)
        return self.run(Aggregates.min_and_max, values, (values.dtype, values.dtype), initial)

    def means_and_variances(self, values: Array) -> tuple[Array, Array]:
        reals = arrays.astype(values, "float64", self.ctx)
        return self.run(Aggregates.mean_and_variance, reals, ("float64",) * 2, (np.nan, np.nan))


def as_values(column: Column, aggregates: Iterable[str]) -> Column:
    """A column that is ready for the aggregates, with a value for each row."""
    if is_bytes(column.dtype) and column.is_all_nulls:
        column = cast(column, "float64")
    for how in aggregates:
        if is_bytes(column.dtype) or (is_time(column.dtype) and how not in _OF_TIMES):
            raise TypeError(f"{column.what} must be real numbers for {how!r}, not {column.dtype}")
        if column.has_own_order and how in ("min", "max"):
            raise TypeError(
                f"{column.what} has its own order of categories, which {how!r} would ignore"
            )
    if column.codes is None:
        return column
    valid = None if column.valid is None else column.valid[column.codes]
    return Column(column.what, column.data[column.codes], column.dtype, column.row_shape, valid)


class Aggregator:
    """Runs each pass over a column once, however many of its results are wanted."""

    def __init__(self, column: Column, grouping: Grouping) -> None:
        self._column, self._at = column, grouping.ctx
        self._of_floats, self._of_times = "float" in column.dtype, is_time(column.dtype)
        ctx, data, dtype, sentinel = grouping.ctx, column.data, column.dtype, None
        if self._of_times:
            data, dtype, sentinel = data.view("int64"), "int64", NAT_TICKS
        given = arrays.import_to_device(data, ctx, column.what, dtype)
        if self._of_floats or self._of_times or column.valid is not None:
            valid = _core.validity_of(given, sentinel, column.validity(ctx), ctx)
            grouping = replace(grouping, ids=_core.masked_ids(grouping.ids, valid, ctx))
        self._grouping = grouping
        wide = "float64" if self._of_floats else "uint64" if dtype[0] == "u" else "int64"
        self._values = arrays.astype(given, wide, ctx)

    def result(self, how: str, like: Any) -> Any:
        """An array such as `like`, or as `host_result` gives for times and nulls."""
        if how in ("min", "max"):
            return self._extreme(how == "max", like)
        find = {"sum": self._sum, "count": self._count, "mean": self._mean, "var": self._var}[how]
        return arrays.export(like, find(), self._at)

    def _extreme(self, greatest: bool, like: Any) -> Any:
        column, ctx = self._column, self._at
        if self._of_times or (column.valid is not None and not self._of_floats):
            extremes = [arrays.to_numpy(each, ctx) for each in self._extremes]
            valid = extremes[0] <= extremes[1]
            if self._of_times or not valid.all():
                values = extremes[greatest].astype(split_zone(column.dtype)[0])
                return host_result(values, valid, column.dtype)
        return arrays.export(like, arrays.astype(self._extremes[greatest], column.dtype, ctx), ctx)

    @functools.cached_property
    def _extremes(self) -> tuple[Array, Array]:
        return self._grouping.extremes(self._values)

    @functools.cached_property
    def _sums_and_counts(self) -> tuple[Array, Array]:
        return self._grouping.sums_and_counts(self._values)

    @functools.cached_property
    def _means_and_variances(self) -> tuple[Array, Array]:
        return self._grouping.means_and_variances(self._values)

    @functools.cached_property
    def _magnitude(self) -> int:
        """The largest absolute value of 64-bit integers, which a float64 may round, or else 0."""
        data, values, ctx = self._column.data, self._values, self._at
        if self._column.dtype not in ("int64", "uint64") or self._grouping.groups == 0:
            return 0
        data = arrays.to_numpy(values, ctx) if ctx.device == arrays.HOST else data
        if isinstance(data, np.ndarray):
            return max(-int(data.min()), int(data.max()))
        zeros = arrays.full(values.shape, upload(np.array(0, np.int32), ctx), ctx)
        extremes = Grouping(zeros, 1, ctx).extremes(values)
        return max(abs(int(arrays.to_numpy(each, ctx)[0])) for each in extremes)

    @functools.cached_property
    def _wide_sums(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each sum as `high * 2**32 + low`. The sums of the values' halves cannot overflow."""
        values, ctx = self._values, self._at

        def sum_of_half(dtype: str, half: int) -> NDArray[np.int64]:
            both = values.view(dtype, [2 * values.size], [1], 0)
            halves = arrays.contiguous(both.view(dtype, values.shape, [2], half), ctx)
            sums, _ = self._grouping.sums_and_counts(arrays.astype(halves, "int64", ctx))
            return arrays.to_numpy(sums, ctx)

        low, high = sum_of_half("uint32", 0), sum_of_half(values.dtype.replace("64", "32"), 1)
        return high + (low >> 32), low & 0xFFFFFFFF

    def _count(self) -> Array:
        if self._of_floats:
            return self._sums_and_counts[1]
        # A copy, so that "count" and "size" are arrays of their own.
        sizes = self._grouping.sizes_and_first_rows[0]
        counts = arrays.empty(sizes.shape, "int64", self._at)
        _core.copy(sizes, counts, self._at)
        return counts

    def _sum(self) -> Array:
        column, ctx = self._column, self._at
        # After an overflow, the slow path below names the group, and ignores rows in no group.
        with contextlib.suppress(OverflowError):
            sums = self._sums_and_counts[0]
            return arrays.astype(sums, "float32", ctx) if column.dtype == "float32" else sums
        high, low = self._wide_sums
        (overflows,) = np.nonzero(high != high.astype(column.dtype.replace("64", "32")))
        if overflows.size:
            group = overflows[0]
            raise OverflowError(
                f"in group {group}, {column.what} adds up to "
                f"{int(high[group]) * 2**32 + int(low[group])}, which {column.dtype} cannot hold"
            )
        return upload((high << 32 | low).view(column.dtype), ctx)

    def _mean(self) -> Array:
        if self._magnitude <= _EXACT_IN_FLOAT:
            return self._means_and_variances[0]
        high, low = self._wide_sums
        with np.errstate(invalid="ignore"):
            return upload(
                (high * 2.0**32 + low) / arrays.to_numpy(self._count(), self._at), self._at
            )

    def _var(self) -> Array:
        if self._magnitude <= _EXACT_IN_FLOAT:
            return self._means_and_variances[1]
        # A float would round the values, but not their distances from their group's minimum.
        values, least, ids = (
            arrays.to_numpy(each, self._at)
            for each in (self._values, self._extremes[0], self._grouping.ids)
        )
        distances = (values - least[ids]).view(np.uint64)
        return self._grouping.means_and_variances(upload(distances, self._at))[1]
