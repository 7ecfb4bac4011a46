"""Times cubby from Python beside its peers, by the wall clock, and prints Markdown tables.

The tables of geam need a GPU, CuPy and PyTorch. That of remap needs scikit-image and fastremap.
"""

import importlib
import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import cubby

MEGA = 1 << 20


def milliseconds(run: Callable[[], object], wait: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        wait()
        start = time.perf_counter()
        result = run()
        wait()
        times.append(time.perf_counter() - start)
        del result
        if times[0] > 1:  # So slow a call gains nothing from a warm-up.
            return 1000 * times[0]
    return 1000 * statistics.median(times[1:])


def print_row(*cells: object) -> None:
    shown = (
        f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in cells
    )
    print(f"| {' | '.join(shown)} |", flush=True)


def remap_table() -> None:
    map_array = importlib.import_module("skimage.util").map_array
    fastremap = importlib.import_module("fastremap")
    random = np.random.default_rng()
    keys = random.choice(1 << 32, 100_000, replace=False).astype(np.uint32)
    values = random.permutation(keys)
    table = dict(zip(keys.tolist(), values.tolist(), strict=True))
    runs: dict[str, Callable[[], Any]] = {
        "cubby": lambda: cubby.remap(labels, table),
        "cubby on the CPU": lambda: cubby.remap(labels, table, device="cpu"),
        "map_array": lambda: map_array(labels, keys, values),
        "fastremap": lambda: fastremap.remap(labels, table),
    }
    if cubby.gpu_available():
        runs["cubby on the GPU"] = lambda: cubby.remap(labels, table, device="cuda")

    def count(device: str | None) -> object:
        counts = cubby.HashMap("uint32", "int64", device=device)
        counts.insert_or_apply(labels, 1, "sum")
        return counts.arrays()

    runs["counts in a HashMap"] = lambda: count(None)
    runs["counts on the CPU"] = lambda: count("cpu")
    runs["fastremap.unique"] = lambda: fastremap.unique(labels, return_counts=True)

    print_row("remap of 512^3 labels, ms", *runs)
    print_row("---", *["---:"] * len(runs))
    for name, run_length in ("runs of 23", 23), ("no runs", 1):
        heads = random.choice(keys, 512**3 // run_length + 1)
        labels = np.repeat(heads, run_length)[: 512**3].reshape(512, 512, 512)
        np.testing.assert_array_equal(runs["cubby"]()[::64], fastremap.remap(labels[::64], table))
        print_row(name, *(milliseconds(run, lambda: None, 3) for run in runs.values()))


def matrix_pairs(cupy: Any, sparse: Any) -> Iterator[tuple[str, Any, Any]]:
    def build(lengths: Any, column: Callable[[Any, Any], Any]) -> Any:
        offsets = cupy.concatenate([cupy.zeros(1, int), cupy.cumsum(lengths)])
        entries = cupy.arange(int(offsets[-1]))
        rows = cupy.searchsorted(offsets, entries, "right") - 1
        columns = column(rows, entries - offsets[rows]).astype("int32")
        arrays = cupy.random.random(len(entries)) + 0.5, columns, offsets.astype("int32")
        return sparse.csr_matrix(arrays, shape=(len(lengths), len(lengths)))

    def band(size: int, reach: int) -> Any:
        first = cupy.maximum(cupy.arange(size) - reach, 0)
        last = cupy.minimum(cupy.arange(size) + reach, size - 1)
        return build(last - first + 1, lambda rows, k: first[rows] + k)

    def strips(lengths: Any) -> Any:
        """A row takes one column from each of as many equal strips as it has entries."""
        width = len(lengths) // lengths
        return build(
            lengths, lambda rows, k: ((k + cupy.random.random(len(k))) * width[rows]).astype(int)
        )

    def power_law(size: int) -> Any:
        return strips(cupy.minimum(4 / cupy.random.random(size) ** (1 / 1.2), size / 4).astype(int))

    def ones_at(rows: Any, columns: Any, size: int) -> Any:
        positions = rows.astype("int32"), columns.astype("int32")
        return sparse.coo_matrix((cupy.ones(len(rows)), positions), shape=(size, size)).tocsr()

    def stencil(side: int, diagonals: bool) -> Any:
        points = cupy.arange(side**3).reshape(side, side, side)
        rows, columns = [], []
        for step in itertools.product((-1, 0, 1), repeat=3):
            if diagonals or sum(map(abs, step)) <= 1:
                inside = points[tuple(slice(max(-s, 0), side - max(s, 0)) for s in step)].ravel()
                rows.append(inside)
                columns.append(inside + (step[0] * side + step[1]) * side + step[2])
        return ones_at(cupy.concatenate(rows), cupy.concatenate(columns), side**3)

    def rmat(size: int) -> Any:
        """Graph500's generator, with 16 edges a vertex."""
        rows = columns = cupy.zeros(16 * size, int)
        for _ in range(size.bit_length() - 1):
            u = cupy.random.random(16 * size)
            rows = 2 * rows + (u > 0.76)
            columns = 2 * columns + (((u > 0.57) & (u <= 0.76)) | (u > 0.95))
        return ones_at(rows, columns, size)

    yield "band of 5 + diagonal", band(8 * MEGA, 2), band(8 * MEGA, 0)
    yield "band of 27, twice", band(2 * MEGA, 13), band(2 * MEGA, 13)
    for size, length in (8 * MEGA, 4), (MEGA, 32), (MEGA // 16, 512):
        lengths = cupy.full(size, length)
        yield f"random, {length} a row", strips(lengths), strips(lengths)
    yield "power law", power_law(2 * MEGA), power_law(2 * MEGA)
    threes = cupy.full(2 * MEGA, 3)
    one_full = cupy.where(cupy.arange(2 * MEGA) == MEGA, 2 * MEGA, threes)
    yield "one full row, others 3", strips(one_full), strips(threes)
    yield "7-point stencil, twice", stencil(200, False), stencil(200, False)
    yield "27-point stencil, twice", stencil(128, True), stencil(128, True)
    graph = rmat(2 * MEGA)
    yield "R-MAT + its transpose", graph, graph.T.tocsr()


def geam_row(name: str, a: Any, b: Any, cupy: Any, torch: Any) -> None:
    def in_torch(matrix: Any) -> Any:
        parts = (torch.from_dlpack(part) for part in (matrix.indptr, matrix.indices, matrix.data))
        return torch.sparse_csr_tensor(*parts, matrix.shape)

    ours, theirs = cubby.geam(1, a, 1, b), a + b
    for part in "indptr", "indices", "data":
        cupy.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part))
    x, y = in_torch(a), in_torch(b)
    runs = [
        lambda: cubby.geam(1, a, 1, b),
        lambda: a + b,
        lambda: cubby.geam(1, x, 1, y),
        lambda: x + y,
    ]
    print_row(name, *(milliseconds(run, torch.cuda.synchronize, 7) for run in runs))


def geam_table() -> None:
    cupy, sparse, torch = map(importlib.import_module, ("cupy", "cupyx.scipy.sparse", "torch"))
    print_row("A + B, ms", "cubby on CuPy's", "CuPy", "cubby on PyTorch's", "PyTorch")
    print_row("---", *["---:"] * 4)
    for name, a, b in matrix_pairs(cupy, sparse):
        geam_row(name, a, b, cupy, torch)


def scipy_table() -> None:
    sparse = importlib.import_module("scipy.sparse")
    random = np.random.default_rng()

    def strips() -> Any:
        columns = np.arange(32) * (MEGA // 32) + random.integers(MEGA // 32, size=(MEGA, 32))
        offsets = np.arange(MEGA + 1, dtype=np.int32) * 32
        arrays = random.random(32 * MEGA), columns.ravel().astype(np.int32), offsets
        return sparse.csr_array(arrays, shape=(MEGA, MEGA))

    a, b = strips(), strips()
    runs = {
        "cubby": lambda: cubby.geam(1, a, 1, b),
        "cubby on the CPU": lambda: cubby.geam(1, a, 1, b, device="cpu"),
        "cubby on the GPU": lambda: cubby.geam(1, a, 1, b, device="cuda"),
        "SciPy": lambda: a + b,
    }
    print_row("A + B in host memory, ms", *runs)
    print_row("---", *["---:"] * len(runs))
    print_row("random, 32 a row", *(milliseconds(run, lambda: None, 3) for run in runs.values()))


if __name__ == "__main__":
    print(f"{len(os.sched_getaffinity(0))} CPU cores\n")
    remap_table()
    if cubby.gpu_available():
        print()
        geam_table()
        print()
        scipy_table()
