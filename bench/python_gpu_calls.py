"""Times the Python package's small calls, verbs and training steps on a GPU, beside its peers.

It needs CuPy and PyTorch, and prints Markdown tables of wall-clock times.
"""

import functools
import importlib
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


def training_row(
    name: str, rows: int, device_bytes: int, their_device: str, warm: bool = True
) -> None:
    width, bags, bag_size, timed_steps = 32, 16_384, 16, 21
    spread = torch.rand(60 if warm else timed_steps + 1, bags, bag_size, dtype=torch.float64)
    ids = (rows**spread).long() * 1_000_003 % rows
    ours = cubby.torch.EmbeddingBag(
        width, device_bytes, mode="sum", optimizer="adagrad", expected_rows=rows
    )
    for some in torch.arange(rows if warm else 0, device="cuda").split(MEGA):
        ours.set_rows(some, torch.randn(len(some), width))
    theirs = torch.nn.EmbeddingBag(rows, width, mode="sum", sparse=True, device=their_device)
    optimizer = torch.optim.Adagrad(theirs.parameters())

    def step(module: Any, batches: Any) -> None:
        module(next(batches)).cuda().square().sum().backward()
        if module is theirs:
            optimizer.step()
            optimizer.zero_grad()

    def step_time(module: Any, device: str) -> float:
        batches = iter(ids.to(device))
        for _ in range(len(ids) - timed_steps - 1):
            step(module, batches)
        return timed(functools.partial(step, module, batches), timed_steps)

    print_row(name, step_time(ours, "cuda"), step_time(theirs, their_device))


if __name__ == "__main__":
    small_calls()
    verbs()
    header("An Adagrad step on 262,144 ids, ms", "cubby", "PyTorch")
    training_row("the table fits the GPU", 2 * MEGA, 1 << 30, "cuda")
    training_row("the same from no rows, so that steps add them", 2 * MEGA, 1 << 30, "cuda", False)
    training_row("ten times the budget; PyTorch's on the CPU", 10 * MEGA, 1 << 28, "cpu")
