"""Times the Python package's small calls, verbs and sparse products on a GPU, beside its peers.

It needs CuPy and PyTorch, and prints Markdown tables of wall-clock times.
"""

import functools
import importlib
import operator
from collections.abc import Callable
from typing import Any

from python_calls import MEGA, milliseconds, print_row

import cubby

cupy, sparse, torch = map(importlib.import_module, ("cupy", "cupyx.scipy.sparse", "torch"))


def timed(run: Callable[[], object], repeats: int = 7) -> float:
    return milliseconds(run, cupy.cuda.runtime.deviceSynchronize, repeats)


def header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def small_calls() -> None:
    keys = cupy.random.permutation(MEGA) * 1_000_003
    lookups = cubby.HashMap()
    lookups.insert(keys, keys)
    table = cubby.RemapTable((keys, keys), "int64")
    chunk = cupy.repeat(keys[: 64**3 // 16], 16).reshape(64, 64, 64)
    a = sparse.identity(1000, format="csr")
    parts = (torch.from_dlpack(part) for part in (a.indptr, a.indices, a.data))
    matrices = a, torch.sparse_csr_tensor(*parts, a.shape)

    def row(name: str, call: Callable[[Any], object], *arguments: Any) -> None:
        both = arguments if len(arguments) == 2 else (*arguments, torch.from_dlpack(arguments[0]))
        print_row(
            name,
            *(
                1000 * milliseconds(functools.partial(call, each), lambda: None, 2001)
                for each in both
            ),
        )

    # These calls wait for their results themselves.
    header("One call, µs", "On CuPy's", "On PyTorch's")
    row("lookup of 1,000 keys", lambda some: lookups.lookup(some, -1), keys[:1000])
    row("remap of 64^3 labels, a prepared table of 2^20", lambda x: cubby.remap(x, table), chunk)
    row("the same, keeping missing labels", lambda x: cubby.remap(x, table, "keep"), chunk)
    row("geam of 1,000 rows", lambda matrix: cubby.geam(1, matrix, 2, matrix), *matrices)


def verbs() -> None:
    header("Verbs, ms", "cubby", "CuPy", "PyTorch")
    heads = cupy.random.randint(1, 100_000, 512**3 // 16).astype("uint64") * 2_654_435_761
    labels = cupy.repeat(heads * (cupy.random.random(len(heads)) < 0.25), 16)

    def count_voxels() -> Any:
        counts = cubby.HashMap("uint64", "int32")
        counts.insert_or_apply(labels, 1, "sum")
        return counts.arrays(like=labels)

    assert int(count_voxels()[1].sum()) == labels.size
    theirs = timed(lambda: cupy.unique(labels, return_counts=True))
    print_row("voxels per label, 512^3", timed(count_voxels), theirs, "")

    for distinct in 10_000, 10_000_000:
        factorize_row(cupy.random.randint(0, distinct, 100_000_000) * 1_000_003, distinct)


def factorize_row(keys: Any, distinct: int) -> None:
    tensor = torch.from_dlpack(keys)
    peers = (
        timed(lambda: cupy.unique(keys, return_inverse=True), 3),
        timed(lambda: torch.unique(tensor, return_inverse=True), 3),
    )
    for ordered in True, False:
        name = f"factorize, 100 million keys of {distinct:,}{'' if ordered else ', in any order'}"
        print_row(name, timed(functools.partial(cubby.factorize, keys, ordered=ordered)), *peers)


def products() -> None:
    header("Products, ms", "cubby on CuPy's", "CuPy", "cubby on PyTorch's", "PyTorch")
    for side in 16, 128:
        line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side), format="csr")
        a = sparse.kronsum(sparse.kronsum(line, line), line, format="csr")
        product_rows(f"{side}^3 stencil", a)
    for rows in 4096, 1 << 20:
        columns = cupy.random.randint(0, rows, 8 * rows, "int32")
        places = cupy.arange(8 * rows, dtype="int32") // 8, columns
        a = sparse.coo_matrix((cupy.random.random(8 * rows), places), (rows, rows)).tocsr()
        product_rows(f"{rows:,} random rows", a)


def product_rows(name: str, a: Any) -> None:
    parts = (torch.from_dlpack(part) for part in (a.indptr, a.indices, a.data))
    tensor = torch.sparse_csr_tensor(*parts, a.shape)
    x, block = cupy.random.random(a.shape[1]), cupy.random.random((a.shape[1], 32))
    assert abs(cubby.spgemm(a, a) - a @ a).max() < 1e-12
    for call, operands in (
        (cubby.spgemm, (a, tensor)),
        (cubby.spmm, (block, torch.from_dlpack(block))),
        (cubby.spmv, (x, torch.from_dlpack(x))),
    ):
        times = (
            timed(functools.partial(product, matrix, operand), 21)
            for matrix, operand in zip((a, tensor), operands, strict=True)
            for product in (call, operator.matmul)
        )
        print_row(f"{call.__name__}, {name}", *times)


if __name__ == "__main__":
    small_calls()
    verbs()
    products()
