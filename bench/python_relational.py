"""Times group_by, join and isin from Python beside cuDF and pyarrow, and prints Markdown tables.

It needs a GPU, CuPy, pyarrow and pylibcudf. The arguments choose sections, and the default is all:
group_by, join, order_statistics, strings, host and slow_inputs.

Times are in ms by the wall clock, after a warm-up whose results must agree. n is the number of
rows, and keys are int32 unless a row says otherwise. cuDF has a pool, and its columns are made off
the clock unless they start in host memory.
"""

import functools
import importlib
import math
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from python_calls import MEGA, milliseconds, print_row

import cubby

cupy, pa, pc = map(importlib.import_module, ("cupy", "pyarrow", "pyarrow.compute"))

DEVICE_ROWS = 100_000_000, 1_000_000, 10_000
HOST_ROWS = 10_000_000, 1_000_000, 100_000

Columns = Sequence[Any]
Aggregates = Sequence[tuple[Any, str]]
"""Pairs of a column and cubby's name for an aggregate."""


class Case(NamedTuple):
    calls: Sequence[Callable[[], Any]]
    """One for each column of the table."""
    summarize: Callable[[Any], Sequence[float]]
    """Gives a result's size and then its checksums, which must not depend on its order."""
    tolerance: float = 1e-9


Cases = Mapping[str, Callable[[], Case]]
"""Each makes its own inputs, which are freed before the next."""

failures: list[str] = []


def report(name: str, error: Exception) -> str:
    failures.append(name)
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def measure(name: str, make: Callable[[], Case], repeats: int) -> tuple[list[float], str]:
    """Returns the times, with NaN for a call that failed, and the errors."""
    try:
        case = make()
    except Exception as error:
        return [], report(name, error)
    times, errors, expected = [], [], None
    for call in case.calls:
        times.append(math.nan)
        try:
            summary = case.summarize(call())
            times[-1] = milliseconds(call, cupy.cuda.runtime.deviceSynchronize, repeats)
            expected = expected or summary
            if summary[0] != expected[0] or not np.allclose(summary, expected, case.tolerance, 0):
                raise ValueError(f"the results differ: {expected} and {summary}")
        except Exception as error:
            errors.append(f"call {len(times)}: {report(name, error)}")
    return times, "; ".join(errors)


def print_table(title: str, sides: Sequence[str], rows: int, cases: Cases) -> list[float]:
    """Returns each case's ratio of the last side's time to the first's."""
    print()
    print_row(title, *sides, f"{sides[-1]} / {sides[0]}")
    print_row("---", *["---:"] * (len(sides) + 1))
    repeats = 3 if rows >= 10_000_000 else 11 if rows >= 100_000 else 51
    ratios = []
    for name, make in cases.items():
        times, errors = measure(name, make, repeats)
        times = times or [math.nan] * len(sides)
        ratios.append(times[-1] / times[0])
        print_row(f"{name} **FAILED: {errors}**" if errors else name, *times, ratios[-1])
    return ratios


def beside_cudf(title: str, rows: int, cases: Cases) -> list[float]:
    return print_table(f"{title}, {rows:,} rows", ("cubby", "cuDF"), rows, cases)


# Inputs


def uniform(rows: int, distinct: int, dtype: str = "int32") -> Any:
    return (cupy.random.random(rows) * distinct).astype(dtype)


def reals(rows: int, dtype: str = "float64") -> Any:
    return (cupy.random.random(rows) * 100).astype(dtype)


def shuffled(rows: int) -> Any:
    return cupy.argsort(cupy.random.random(rows)).astype("int32")


def widened(keys: Any) -> Any:
    """Spreads keys over 64 bits."""
    return keys.astype("int64") * 0x1E3779B97F4A7C15


def log_uniform(rows: int, distinct: int) -> Any:
    return cupy.exp(cupy.random.random(rows) * math.log(distinct)).astype("int32")


def mostly_hot(rows: int, share: float) -> Any:
    """That share of the rows has 100 keys, and the rest are distinct."""
    others = cupy.arange(100, 100 + rows, dtype="int32")
    return cupy.where(cupy.random.random(rows) < share, uniform(rows, 100), others)


def words(keys: Any) -> Any:
    """A host Arrow array of strings such as "id0000000042", as db-benchmark has."""
    digits = pc.cast(pa.array(np.arange(int(keys.max()) + 1)), pa.string())
    distinct = pc.binary_join_element_wise("id", pc.utf8_lpad(digits, 10, "0"), "")
    return distinct.take(pa.array(cupy.asnumpy(keys)))


def random_text(sizes: Any) -> Any:
    offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    letters = cupy.asnumpy(uniform(int(offsets[-1]), 26, "uint8")) + np.uint8(ord("a"))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(letters)]
    return pa.Array.from_buffers(pa.string(), len(sizes), buffers)


# Checksums


def as_reals(column: Any) -> Any:
    """A CuPy array for any side's column. A word stands for its number."""
    if hasattr(column, "null_mask"):  # One of pylibcudf's.
        column = cupy.asarray(column.data()).view(column.type().typestr)[: column.size()]
    elif isinstance(column, pa.Array | pa.ChunkedArray):
        if not pa.types.is_primitive(column.type):
            column = pc.cast(pc.utf8_slice_codeunits(pc.cast(column, pa.string()), 2), pa.int64())
        column = column.to_numpy(zero_copy_only=False)
    return cupy.asarray(column).astype("float64")


def weights(columns: Columns) -> Any:
    """A number for each row, from 1 to 2, that depends on all its columns."""
    state = 0
    for column in columns:
        state = (state * 31 + as_reals(column) % 1009) % 1009
    return state / 1009 + 1


def summarize_groups(result: tuple[Columns, Columns]) -> list[float]:
    keys, aggregates = result
    weight = weights(keys)
    return [len(weight), *(float((weight * as_reals(each)).sum()) for each in aggregates)]


def summarize_pairs(sides: Columns) -> list[float]:
    # cuDF's row for no match is the least int32.
    weight = weights([cupy.maximum(as_reals(side), -1) for side in sides])
    return [len(weight), float(weight.sum())]


def summarize_flags(flags: Any) -> list[float]:
    found = as_reals(flags)
    return [float(found.sum()), float((found * cupy.arange(len(found), dtype="float64")).sum())]


# The calls of each side


@functools.cache
def cudf() -> Any:
    plc, rmm = map(importlib.import_module, ("pylibcudf", "rmm"))
    pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_pool_size=20 << 30)
    rmm.mr.set_current_device_resource(pool)
    return plc


def cubby_group_by(
    keys: Columns, aggregates: Aggregates, device: str | None = None
) -> Callable[[], Any]:
    given: Any = tuple(keys) if len(keys) > 1 else keys[0]
    wanted: dict[str, Any] = {
        str(i): each if each[1] != "size" else "size" for i, each in enumerate(aggregates)
    }

    def call() -> tuple[Columns, Columns]:
        found, results = cubby.group_by(given, wanted, device=device)
        return found if len(keys) > 1 else [found], list(results.values())

    return call


def cudf_columns(columns: Columns) -> list[Any]:
    make = cudf().Column
    return [
        make.from_arrow(each)
        if isinstance(each, pa.Array)
        else make.from_cuda_array_interface(each)
        for each in columns
    ]


def cudf_group_by(keys: Columns, aggregates: Aggregates) -> Callable[[], Any]:
    """Uploads Arrow arrays at once."""
    plc = cudf()
    table = plc.Table(cudf_columns(keys))
    columns = cudf_columns([column for column, _ in aggregates])
    kinds = [{"size": "count", "var": "variance"}.get(kind, kind) for _, kind in aggregates]
    requests = [
        plc.groupby.GroupByRequest(column, [getattr(plc.aggregation, kind)()])
        for column, kind in zip(columns, kinds, strict=True)
    ]

    def call() -> tuple[Columns, Columns]:
        found, results = plc.groupby.GroupBy(table).aggregate(requests)
        return found.columns(), [each.columns()[0] for each in results]

    return call


def cubby_join(
    left: Columns, right: Columns, how: Any = "inner", device: str | None = None
) -> Callable[[], Any]:
    sides: list[Any] = [tuple(side) if len(side) > 1 else side[0] for side in (left, right)]
    return lambda: cubby.join(sides[0], sides[1], how, device=device)


def cudf_join(left: Columns, right: Columns, how: str = "inner") -> Callable[[], Any]:
    """Uploads Arrow arrays at once."""
    plc = cudf()
    join = getattr(plc.join, "full_join" if how == "outer" else f"{how}_join")
    tables = [plc.Table(cudf_columns(side)) for side in (left, right)]
    return lambda: join(*tables, plc.types.NullEquality.UNEQUAL)


def on_first_use(prepare: Callable[[], Callable[[], Any]]) -> Callable[[], Any]:
    """Puts off a peer's preparation, so that a failure there loses only its own time."""
    prepared = functools.cache(prepare)
    return lambda: prepared()()


def downloaded(columns: Columns) -> Columns:
    return [each.to_arrow() for each in columns]


def grouping(keys: Columns, *aggregates: tuple[Any, str]) -> Case:
    calls = cubby_group_by(keys, aggregates), on_first_use(lambda: cudf_group_by(keys, aggregates))
    is_single = any(column.dtype == "float32" for column, _ in aggregates)
    return Case(calls, summarize_groups, 1e-4 if is_single else 1e-9)


def joining(left: Columns, right: Columns, how: str = "inner") -> Case:
    calls = cubby_join(left, right, how), on_first_use(lambda: cudf_join(left, right, how))
    return Case(calls, summarize_pairs)


def membership(keys: Any, wanted: Any) -> Case:
    def prepare() -> Callable[[], Any]:
        return functools.partial(cudf().search.contains, *cudf_columns([wanted, keys]))

    return Case([lambda: cubby.isin(keys, wanted), on_first_use(prepare)], summarize_flags)


# Sections


def group_by_tables(n: int) -> None:
    id1, id2, id4, id5 = (uniform(n, 100) for _ in range(4))
    id3, id6 = uniform(n, n // 100), uniform(n, n // 100)
    v1, v2, v3 = uniform(n, 5), uniform(n, 15), reals(n)
    queries: Cases = {
        "q1: 100 groups, a sum": lambda: grouping([id1], (v1, "sum")),
        "q2: two keys, 10,000 groups": lambda: grouping([id1, id2], (v1, "sum")),
        "q3: n/100 groups, a sum and a mean": lambda: grouping([id3], (v1, "sum"), (v3, "mean")),
        "q4: 100 groups, three means": lambda: grouping(
            [id4], (v1, "mean"), (v2, "mean"), (v3, "mean")
        ),
        "q5: n/100 groups, three sums": lambda: grouping(
            [id6], (v1, "sum"), (v2, "sum"), (v3, "sum")
        ),
        "q10: six keys, nearly all distinct": lambda: grouping(
            [id1, id2, id3, id4, id5, id6], (v3, "sum"), (v1, "size")
        ),
    }
    ratios = beside_cudf("db-benchmark's group-bys", n, queries)
    print_row("Geometric mean", "", "", math.exp(statistics.fmean(map(math.log, ratios))))
    others: Cases = {
        "n/100 groups, the C++ benchmark's four aggregates": lambda: grouping(
            [id3], (v2, "sum"), (v3.astype("float32"), "mean"), (v2, "max"), (v2, "size")
        ),
        "int64 keys, n/100 groups, a sum": lambda: grouping([widened(id3)], (v3, "sum")),
        "int64 keys, all distinct, a sum": lambda: grouping([widened(shuffled(n))], (v3, "sum")),
        "two int64 keys, 10,000 groups, a sum": lambda: grouping(
            [widened(id1), widened(id2)], (v3, "sum")
        ),
        "float32 keys and values, n/100 groups": lambda: grouping(
            [id3.astype("float32")], (v3.astype("float32"), "sum")
        ),
        "log-uniform keys up to n/100, a sum": lambda: grouping(
            [log_uniform(n, n // 100)], (v3, "sum")
        ),
        "97% in 100 keys, the rest distinct": lambda: grouping([mostly_hot(n, 0.97)], (v3, "sum")),
        "sorted keys, n/100 groups, a sum": lambda: grouping(
            [cupy.arange(n, dtype="int32") // 100], (v3, "sum")
        ),
    }
    beside_cudf("Other group-bys", n, others)


def join_table(n: int) -> None:
    few = n // 100
    large, small = uniform(n, few), shuffled(few)
    cases: Cases = {
        "n unique build keys": lambda: joining([shuffled(n)], [shuffled(n)]),
        "n/100 build keys": lambda: joining([large], [small]),
        "the same, with the small side given first": lambda: joining([small], [large]),
        "on two columns, n/100 build keys": lambda: joining(
            [large // 10, large % 10], [small // 10, small % 10]
        ),
        "isin, int64 among n/100": lambda: membership(widened(uniform(n, 2 * few)), widened(small)),
        "int64 keys, n/100 build keys": lambda: joining([widened(large)], [widened(small)]),
        "on two int64 columns, n/100 build keys": lambda: joining(
            [widened(large // 10), widened(large % 10)], [widened(small // 10), widened(small % 10)]
        ),
        "float32 keys, n/100 build keys": lambda: joining(
            [large.astype("float32")], [small.astype("float32")]
        ),
        "log-uniform probe keys": lambda: joining([log_uniform(n, few)], [small]),
        "left, half match": lambda: joining([large], [small + few // 2], "left"),
        "outer, half match": lambda: joining([large], [small + few // 2], "outer"),
    }
    beside_cudf("Joins", n, cases)


def order_statistics_table(n: int) -> None:
    cases: Cases = {
        "median, 100 groups": lambda: grouping([uniform(n, 100)], (reals(n), "median")),
        "median, n/100 groups": lambda: grouping([uniform(n, n // 100)], (reals(n), "median")),
        "nunique of 1,000 values, 100 groups": lambda: grouping(
            [uniform(n, 100)], (uniform(n, 1000), "nunique")
        ),
        "nunique of 1,000 values, n/100 groups": lambda: grouping(
            [uniform(n, n // 100)], (uniform(n, 1000), "nunique")
        ),
    }
    beside_cudf("Medians and distinct counts", n, cases)


def strings_table(n: int) -> None:
    def sums(distinct: int) -> Case:
        keys, sum_of = [words(uniform(n, distinct))], [(pa.array(cupy.asnumpy(reals(n))), "sum")]
        calls = (
            cubby_group_by(keys, sum_of, "cuda"),
            lambda: [downloaded(each) for each in cudf_group_by(keys, sum_of)()],
        )
        return Case(calls, summarize_groups)

    def join() -> Case:
        left, right = [words(uniform(n, n // 100))], [words(shuffled(n // 100))]
        calls = cubby_join(left, right, device="cuda"), lambda: downloaded(cudf_join(left, right)())
        return Case(calls, summarize_pairs)

    cases: Cases = {
        "100 groups, a sum": lambda: sums(100),
        "n/100 groups, a sum": lambda: sums(n // 100),
        "join, n/100 build keys": join,
    }
    beside_cudf("String keys, from host Arrow arrays and back", n, cases)


def host_table(n: int) -> None:
    devices = None, "cpu", "cuda"

    def group_by(keys: Any, kind: str, *columns: Any) -> Case:
        values = {f"v{i}": cupy.asnumpy(column) for i, column in enumerate(columns)}
        table = pa.table({"key": keys, **values})

        def theirs() -> tuple[Columns, Columns]:
            found = table.group_by("key").aggregate([(name, kind) for name in values])
            return [found["key"]], [found[f"{name}_{kind}"] for name in values]

        aggregates = [(column, kind) for column in values.values()]
        ours = [cubby_group_by([keys], aggregates, device) for device in devices]
        return Case([*ours, theirs], summarize_groups)

    def means(distinct: int) -> Case:
        keys = cupy.asnumpy(uniform(n, distinct))
        return group_by(keys, "mean", uniform(n, 5), uniform(n, 15), reals(n))

    def join() -> Case:
        left, right = cupy.asnumpy(uniform(n, n // 100)), cupy.asnumpy(shuffled(n // 100))
        probe = pa.table({"key": left, "left": np.arange(len(left), dtype=np.int32)})
        build = pa.table({"key": right, "right": np.arange(len(right), dtype=np.int32)})

        def theirs() -> Columns:
            pairs = probe.join(build, "key", join_type="inner")
            return pairs["left"], pairs["right"]

        ours = [cubby_join([left], [right], device=device) for device in devices]
        return Case([*ours, theirs], summarize_pairs)

    cases: Cases = {
        "three means, 100 keys": lambda: means(100),
        "three means, keys drawn from 1M": lambda: means(1_000_000),
        "a sum by a string, 100 keys": lambda: group_by(words(uniform(n, 100)), "sum", reals(n)),
        "join, n/100 build keys": join,
    }
    print_table(f"In host memory, {n:,} rows", ("default", "cpu", "cuda", "pyarrow"), n, cases)


def slow_inputs_table(n: int) -> None:
    def unchecked(*calls: Callable[[], Any]) -> Case:
        """The two calls have different inputs."""
        return Case(calls, lambda _: [0])

    def beside_map() -> Case:
        keys, values = uniform(n, 100_000), reals(n)

        def by_map() -> tuple[Columns, Columns]:
            sums = cubby.HashMap("int32", "float64", 100_000)
            sums.insert_or_apply(keys, values, "sum")
            found, totals = sums.arrays(like=keys)
            return [found], [totals]

        return Case([by_map, cubby_group_by([keys], [(values, "sum")])], summarize_groups)

    def many_sums() -> Case:
        keys, sums = uniform(n, 100_000), [(reals(n), "sum") for _ in range(12)]
        return unchecked(cubby_group_by([keys], sums[:11]), cubby_group_by([keys], sums))

    def hot(share: float, kind: str) -> Case:
        aggregates = [(reals(n), kind)]
        inputs = uniform(n, 100), mostly_hot(n, share)
        return unchecked(*(cubby_group_by([keys], aggregates) for keys in inputs))

    def factorize(*sizes: Any) -> Case:
        def call(text: Any) -> None:
            if len(cubby.factorize(text, device="cuda")[1]) != len(text):
                raise ValueError("distinct strings were merged")

        return unchecked(*(functools.partial(call, random_text(each)) for each in sizes))

    shorts = np.full(1_000_000, 16)
    cases: Cases = {
        "a sum of float64 in 100,000 groups, against insert_or_apply": beside_map,
        "12 such sums, against 11": many_sums,
        "a variance with 99.9% of the rows in 100 keys, against all": lambda: hot(0.999, "var"),
        "a sum with 97% of the rows in 100 keys, against all": lambda: hot(0.97, "sum"),
        "factorize 1M short strings and one of 8 MB, against without it": lambda: factorize(
            shorts, np.append(shorts, 8 * MEGA)
        ),
        "factorize 128 strings of 1 MB, against as many bytes of short ones": lambda: factorize(
            np.full(8 * MEGA, 16), np.full(128, MEGA)
        ),
    }
    print_table(f"Slow inputs, {n:,} rows of numbers", ("ordinary", "this"), n, cases)


SECTIONS: dict[str, tuple[Callable[[int], None], Sequence[int]]] = {
    "group_by": (group_by_tables, DEVICE_ROWS),
    "join": (join_table, DEVICE_ROWS),
    "order_statistics": (order_statistics_table, DEVICE_ROWS),
    "strings": (strings_table, (10_000_000, 1_000_000, 10_000)),
    "host": (host_table, HOST_ROWS),
    "slow_inputs": (slow_inputs_table, (60_000_000,)),
}


def main(names: Sequence[str]) -> None:
    if unknown := set(names) - set(SECTIONS):
        sys.exit(f"there is no section {min(unknown)}; choose from {', '.join(SECTIONS)}")
    cupy.random.seed(1)
    for name in names or SECTIONS:
        print_section, sizes = SECTIONS[name]
        for rows in sizes:
            try:
                print_section(rows)
            except Exception as error:
                print(f"\n{name} of {rows:,} rows FAILED: {report(name, error)}", flush=True)
        cupy.get_default_memory_pool().free_all_blocks()
    if failures:
        sys.exit(f"failed: {'; '.join(dict.fromkeys(failures))}")


if __name__ == "__main__":
    main(sys.argv[1:])
