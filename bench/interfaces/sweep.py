"""Times each operation through C++, C, NumPy, CuPy and PyTorch, at a small and a large size.

It needs a GPU, CuPy, PyTorch, SciPy and pandas, and prints Markdown tables of wall-clock times.
Beside each library's time is that of the obvious call in the library itself, if it has one. The
last table lists the gaps: large calls over 1.5 times their C++ time, and calls that lose.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import cubby

cupy, cupy_sparse, pandas, scipy_sparse, torch = map(
    importlib.import_module, ("cupy", "cupyx.scipy.sparse", "pandas", "scipy.sparse", "torch")
)

LIBRARIES = "NumPy", "CuPy", "PyTorch"
ROBERTSON = """
in_i { a = 0.04, b = 1e4, c = 3e7 } u_i { x = 1, y = 0, z = 0 }
F_i { -a * x + b * y * z, a * x - b * y * z - c * y * y, c * y * y }
"""

Call = Callable[[], object]
Row = tuple[str, Call, Call | None]
"""An operation's name, cubby's call and the library's own."""


def make_inputs(size: int) -> dict[str, Any]:
    """Skewed keys in short runs, and a matrix with uneven rows near its diagonal."""
    random = np.random.default_rng()
    distinct = random.integers(1 << 62, size=size // 7)
    heads = (len(distinct) * random.random(size) ** 3).astype(int)
    keys = np.repeat(distinct[heads], random.integers(1, 5, size))[:size]
    n = size // 20
    entry_rows = (n * random.random(5 * n) ** 1.1).astype(np.int32)
    places = entry_rows, (entry_rows + random.integers(-12, 13, 5 * n, np.int32)) % n
    matrix = scipy_sparse.csr_array((random.random(5 * n), places), (n, n))
    return {
        "keys": keys,
        "distinct": distinct,
        "absent": ~keys,
        "values": random.random(size),
        "rows": random.integers(size, size=size, dtype=np.int32),
        "indptr": matrix.indptr,
        "indices": matrix.indices,
        "entry_rows": matrix.tocoo().row,
        "data": matrix.data,
        "x": random.random(n),
        "block": random.random((n, 24)),
        "chosen": np.flatnonzero(random.random(n) < 0.6).astype(np.int32),
        "ids": keys[: size // 20],
        "embeddings": random.random((size // 20, 48), np.float32),
        "rates": np.exp2(random.uniform(-1, 1, (size // 100, 3))) * [0.04, 1e4, 3e7],
    }


def in_library(inputs: dict[str, Any], library: str) -> SimpleNamespace:
    xp = {"NumPy": np, "CuPy": cupy, "PyTorch": torch}[library]
    place = {"device": "cuda"} if xp is torch else {}
    a = SimpleNamespace(xp=xp, **{name: xp.asarray(each, **place) for name, each in inputs.items()})
    shape = (len(a.x),) * 2
    if xp is torch:
        a.matrix = torch.sparse_csr_tensor(a.indptr, a.indices, a.data, shape)
    else:
        kind = scipy_sparse.csr_array if xp is np else cupy_sparse.csr_matrix
        a.matrix = kind((a.data, a.indices, a.indptr), shape)
    a.fortran = a.keys.reshape(100, -1).T
    return a


def map_rows(a: SimpleNamespace) -> Iterator[Row]:
    xp, keys, values = a.xp, a.keys, a.values

    def empty() -> cubby.HashMap:
        return cubby.HashMap("int64", "float64")

    def sums() -> object:
        return xp.bincount(xp.unique(keys, return_inverse=True)[1], values)

    full, ordered = empty(), xp.unique(a.distinct)
    full.insert(keys, values)
    table = cubby.RemapTable((a.distinct, a.distinct), "int64")

    def search() -> object:
        return values[xp.searchsorted(ordered, keys)]

    yield "insert", lambda: empty().insert(keys, values), None
    yield "insert_or_assign", lambda: empty().insert_or_assign(keys, values), None
    yield "insert_or_apply", lambda: empty().insert_or_apply(keys, values, "sum"), sums
    for name, each in ("one value", keys), ("one value; Fortran order", a.fortran):
        yield (
            f"insert_or_apply, {name}",
            lambda: empty().insert_or_apply(each, 1, "sum"),  # noqa: B023 (it is timed at once)
            lambda: xp.unique(each, return_counts=True),  # noqa: B023
        )
    yield "lookup", lambda: full.lookup(keys, -1), search
    yield "contains", lambda: full.contains(keys), None
    yield "erase", lambda: full.erase(a.absent), None
    yield "arrays", lambda: full.arrays(like=keys), None
    yield "remap", lambda: cubby.remap(keys, table), search
    yield "renumber", lambda: cubby.renumber(keys), lambda: xp.unique(keys, return_inverse=True)


def relational_rows(a: SimpleNamespace) -> Iterator[Row]:
    xp, keys, values = a.xp, a.keys, a.values
    index = cubby.KeyIndex()
    index.insert(keys)

    def on_host(call: Call) -> Call | None:
        return call if xp is np else None

    def group_by(how: Any) -> Row:
        return (
            f"group_by, a {how}",
            lambda: cubby.group_by(keys, {"x": (values, how)}),
            on_host(lambda: pandas.Series(values).groupby(keys, sort=False).agg(how)),
        )

    def merge() -> object:
        return pandas.DataFrame({"k": keys}).merge(pandas.DataFrame({"k": a.distinct}))

    numbering = on_host(lambda: pandas.factorize(keys))
    yield (
        "factorize",
        lambda: cubby.factorize(keys),
        numbering or (lambda: xp.unique(keys, return_inverse=True)),
    )
    yield "KeyIndex.lookup", lambda: index.lookup(keys), None
    yield group_by("mean")
    yield group_by("median")
    yield "join", lambda: cubby.join(keys, a.distinct), on_host(merge)
    yield "isin", lambda: cubby.isin(keys, a.distinct), lambda: xp.isin(keys, a.distinct)
    yield "isin; Fortran order", lambda: cubby.isin(a.fortran, a.distinct), None
    yield "take", lambda: cubby.take(values, a.rows, 0), lambda: values[a.rows]


def sparse_rows(a: SimpleNamespace) -> Iterator[Row]:
    m, data, is_torch = a.matrix, a.data, a.xp is torch

    def transposed() -> Any:
        return m.t().to_sparse_csr() if is_torch else m.T.tocsr()

    t = cubby.transpose(m)  # Equal patterns would take a short cut.
    yield "geam", lambda: cubby.geam(1, m, 1, t), lambda: m + t
    yield (
        "linear_combination",
        lambda: cubby.linear_combination([1, 2, 3], [m, t, m]),
        lambda: m + 2 * t + 3 * m,
    )
    yield "transpose", lambda: cubby.transpose(m), transposed
    yield (
        "submatrix",
        lambda: cubby.submatrix(m, a.chosen, a.chosen),
        None if is_torch else lambda: m[a.chosen][:, a.chosen],
    )
    yield "spmv", lambda: cubby.spmv(m, a.x), lambda: m @ a.x
    yield "spmm", lambda: cubby.spmm(m, a.block), lambda: m @ a.block
    yield "spgemm", lambda: cubby.spgemm(m, m), lambda: m @ m
    yield "galerkin_product", lambda: cubby.galerkin_product(m, m), lambda: transposed() @ (m @ m)

    total = cubby.LinearCombinationPlan([m, m, m])
    mesh = cubby.AssemblyPlan(tuple(m.shape), a.entry_rows, a.indices)
    product, square, cube = cubby.SpmvPlan(m), cubby.SpgemmPlan(m, m), cubby.GalerkinPlan(m, m)
    yield "SpmvPlan.run", lambda: product.run(data, a.x), lambda: m @ a.x
    plans: list[tuple[Any, ...]] = [
        (total, [1, 2, 3], [data] * 3),
        (mesh, data),
        (square, data, data),
        (cube, data, data),
    ]
    for plan, *given in plans:
        # As in C++, a run writes only the values.
        out = data.new_zeros(plan.nnz) if is_torch else a.xp.zeros(plan.nnz)
        yield f"{type(plan).__name__}.run", partial(plan.run, *given, out=out), None
    yield "AssemblyPlan.run; a new matrix", lambda: mesh.run(data), None


def other_rows(a: SimpleNamespace) -> Iterator[Row]:
    store = cubby.EmbeddingStore(a.embeddings.shape[1], 1 << 30)
    yield "store.insert", lambda: store.insert(a.ids, a.embeddings), None
    yield "store.update", lambda: store.update(a.ids, a.embeddings), None
    yield "store.accumulate", lambda: store.accumulate(a.ids, a.embeddings), None
    yield "store.lookup", lambda: store.lookup(a.ids), None
    yield "store.lookup_pooled", lambda: store.lookup_pooled(a.ids.reshape(-1, 10)), None
    yield "store.erase", lambda: store.erase(a.absent[: len(a.ids)]), None
    yield "solve", lambda: cubby.solve(ROBERTSON, a.rates, [40.0]), None


def milliseconds(call: Call, warm_up: bool) -> float:
    """The median of as many calls as take a twentieth of a second."""
    if warm_up:
        call()
    cupy.cuda.runtime.deviceSynchronize()
    times: list[float] = []
    while sum(times) < 0.05:
        start = time.perf_counter()
        result = call()
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
        del result
    return 1000 * statistics.median(times)


def native_times(program: str, inputs: dict[str, Any]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        for name, array in inputs.items():
            array.tofile(Path(folder, name))
        command = [program, "--benchmark_filter=^interfaces/", "--benchmark_format=json"]
        output = subprocess.check_output(command, env={**os.environ, "CUBBY_BENCH_INPUTS": folder})
    return {name: ms for case in json.loads(output)["benchmarks"] for name, ms in case.items()}


def python_times(inputs: dict[str, Any]) -> dict[str, dict[str, float]]:
    times: dict[str, dict[str, float]] = {}
    for library in LIBRARIES:
        a = in_library(inputs, library)
        for rows in map_rows, relational_rows, sparse_rows, other_rows:
            for name, ours, theirs in rows(a):
                row = times.setdefault(name, {})
                row[library] = milliseconds(ours, warm_up=True)
                if theirs is not None:
                    row[f"{library}'s own"] = milliseconds(theirs, warm_up=library != "NumPy")
    return times


def gaps_in(row: dict[str, float], is_large: bool) -> Iterator[tuple[str, str, float]]:
    """Arrays on the host must cross the link, so NumPy's times are not held to those of C++."""
    for interface in "C", *LIBRARIES:
        ms = row.get(interface, 0)
        if is_large and interface != "NumPy" and ms > 1.5 * row["C++"]:
            yield interface, "C++", ms / row["C++"]
        if ms > (own := row.get(f"{interface}'s own", ms)):
            yield interface, "its own call", ms / own


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    for row in header, ["---", *["---:"] * (len(header) - 1)], *rows:
        cells = (f"{float(f'{x:.3g}'):g}" if isinstance(x, float) else x for x in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cubby_bench", help="the program of the C++ benchmarks")
    parser.add_argument("--sizes", type=int, nargs="*", default=[6000, 23_000_000])
    options = parser.parse_args()
    if any(size <= 0 or size % 200 for size in options.sizes):
        parser.error("each size must be a positive multiple of 200")

    columns = ["C++", "C", *(each + own for each in LIBRARIES for own in ("", "'s own"))]
    gaps: list[list[Any]] = []
    for size in options.sizes:
        inputs = make_inputs(size)
        native, rows = native_times(options.cubby_bench, inputs), []
        for name, row in python_times(inputs).items():
            operation = name.split(";")[0]
            row["C++"] = native[operation]
            if f"{name} in C" in native:
                row["C"] = native[f"{name} in C"]
            rows.append([name, *(row.get(column, "") for column in columns)])
            gaps += ([name, f"{size:,}", *gap] for gap in gaps_in(row, size >= 1_000_000))
        print_table([f"{size:,} keys, ms", *columns], rows)
    gaps.sort(key=lambda gap: -gap[-1])
    print_table(["Gap", "Keys", "Interface", "Against", "Ratio"], gaps)


if __name__ == "__main__":
    main()
