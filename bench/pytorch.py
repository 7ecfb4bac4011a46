"""Times training and inference from PyTorch on a GPU, beside FBGEMM in the same process.

It needs PyTorch and fbgemm-gpu, and prints a Markdown table of wall-clock times. Both libraries
train by row-wise Adagrad, on log-uniform ids that are scattered, and fresh in each step.
"""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from python_calls import MEGA, milliseconds, print_row
from torch import Tensor

import cubby.torch

RATE = 0.01
STEPS_IN_A_ROUND = 10
ROUNDS = 7


class Shape(NamedTuple):
    name: str
    rows: list[int]
    """Each table's."""
    width: int
    samples: int
    bag_size: int
    share_on_gpu: float = 1


MANY = [int(10 ** (1 + table / 5)) for table in range(26)]
SHAPES = [
    Shape("2M x 32, 16,384 bags of 16", [2 * MEGA], 32, 16_384, 16),
    Shape("2M x 128, 65,536 bags of 16", [2 * MEGA], 128, 65_536, 16),
    Shape("26 tables x 128, 8,192 bags of 1", MANY, 128, 8192, 1),
    Shape("26 tables x 128, 8,192 bags of 8", MANY, 128, 8192, 8),
    Shape("10M x 32, a tenth on the GPU, 16,384 bags of 16", [10 * MEGA], 32, 16_384, 16, 0.1),
    Shape("10M x 128, a tenth on the GPU, 65,536 bags of 16", [10 * MEGA], 128, 65_536, 16, 0.1),
]


def batches(shape: Shape, count: int) -> Tensor:
    rows = torch.tensor(shape.rows)[:, None]
    spread = torch.rand(count, len(rows), shape.samples * shape.bag_size, dtype=torch.float64)
    return ((((rows + 1) ** spread).long() - 1) * 1_000_003 % rows).flatten(1)


def our_tables(shape: Shape) -> cubby.torch.EmbeddingBagCollection:
    """With as many rows on the GPU as FBGEMM's cache has, or else with room to spare."""
    rows = {str(number): count for number, count in enumerate(shape.rows)}
    on_gpu = sum(shape.rows) * (2 if shape.share_on_gpu == 1 else shape.share_on_gpu)
    tables = cubby.torch.EmbeddingBagCollection(
        dict.fromkeys(rows, shape.width),
        int(on_gpu * (4 * shape.width + 70)),
        optimizer="rowwise_adagrad",
        lr=RATE,
        expected_rows=rows,
    )
    for name, count in rows.items():
        for ids in torch.split(torch.arange(count), MEGA):
            tables.set_rows(name, ids, torch.randn(len(ids), shape.width))
    return tables


def fbgemm_tables(shape: Shape) -> Any:
    fbgemm = importlib.import_module("fbgemm_gpu.split_table_batched_embeddings_ops_training")
    places = fbgemm.EmbeddingLocation
    place = places.DEVICE if shape.share_on_gpu == 1 else places.MANAGED_CACHING
    return fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(rows, shape.width, place, fbgemm.ComputeDevice.CUDA) for rows in shape.rows],
        optimizer=fbgemm.OptimType.EXACT_ROWWISE_ADAGRAD,
        learning_rate=RATE,
        cache_load_factor=shape.share_on_gpu,
        uvm_host_mapped=True,  # Pinned memory, as cubby's is, and not managed memory.
    )


def time_for_each(run: Callable[[Tensor], object], shape: Shape) -> float:
    """Calls follow each other with no wait, as in a loop. Two more rounds warm the cache."""
    with torch.device("cuda"):
        fresh = batches(shape, (ROUNDS + 3) * STEPS_IN_A_ROUND)
    rounds = iter(torch.split(fresh, STEPS_IN_A_ROUND))

    def one_round() -> None:
        for ids in next(rounds):
            run(ids)

    one_round()
    one_round()
    return milliseconds(one_round, torch.cuda.synchronize, ROUNDS) / STEPS_IN_A_ROUND


def measure(shape: Shape) -> list[float]:
    """The times of a step, and then those of inference."""
    # A default device slows every call of PyTorch, so none is set while they are timed.
    with torch.device("cuda"):
        offsets = torch.arange(len(shape.rows) * shape.samples + 1) * shape.bag_size
        gradients = torch.randn(shape.samples, len(shape.rows) * shape.width)
        ours, theirs = our_tables(shape), fbgemm_tables(shape)

    def time_step(tables: Any, optimizer: torch.optim.Optimizer | None = None) -> float:
        def step(ids: Tensor) -> None:
            tables(ids, offsets).backward(gradients)
            if optimizer:
                optimizer.step()
                optimizer.zero_grad()

        return time_for_each(step, shape)

    def time_inference(tables: Any) -> float:
        with torch.no_grad():
            return time_for_each(lambda ids: tables(ids, offsets), shape)

    steps = [time_step(ours), time_step(ours, cubby.torch.RowwiseAdagrad(ours, RATE))]
    ours.flush()
    return [*steps, time_step(theirs), time_inference(ours), time_inference(theirs)]


def main() -> None:
    torch.manual_seed(0)
    steps = "Own step", "With an optimiser", "FBGEMM's step"
    print_row("Tables, ms", *steps, "Inference", "FBGEMM's inference")
    print_row("---", *["---:"] * 5)
    for shape in SHAPES:
        print_row(shape.name, *measure(shape))


if __name__ == "__main__":
    main()
