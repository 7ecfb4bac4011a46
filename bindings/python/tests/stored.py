"""What the format_ folders hold. `python stored.py FOLDER` writes one with the installed cubby.

Release 0.2.0 wrote format_1, which has no collection, and 0.3.0 format_2. Never write them again.
"""

import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np

import cubby

DAYS = np.array(["2024-02-29", "1969-12-31"], "datetime64[D]")
MAPS = {
    "integers": (np.array([0, -1, 2**62]), np.array([1.5, -0.0, np.inf])),
    "narrow": (np.array([7, 2**32 - 1], "uint32"), np.array([-5, 2**31 - 1], "int32")),
    "dates": (DAYS, np.array([2**64 - 1, 3], "uint64")),
    "empty": (np.array([], "int64"), np.array([], "float32")),
}
INDEXES = {
    "int64": np.array([5, -(2**63), 0]),
    "int8": np.array([-128, 127], "int8"),
    "float32": np.array([0.5, -1e30], "float32"),
    "datetime64[D]": DAYS,
    "string": ["to", "", "a string that is longer than twenty bytes", "naïve"],
    "binary": [b"\xff\0", b"a"],
}
MODULES = {
    "sgd": ("Embedding", {"padding_idx": 3, "lr": 0.25}),
    "adagrad": ("EmbeddingBag", {"mode": "sum", "initial_accumulator_value": 0.1}),
    "rowwise_adagrad": ("EmbeddingBag", {"mode": "mean", "dtype": "bfloat16"}),
    "adam": ("Embedding", {"betas": (0.8, 0.9), "lr": 0.05}),
}
# Training in phase 0 and in phase 1 each meets ids that are new, and leaves one for neither.
IDS = [3, -5, 2**60, 17, 0, 42, -(2**63), 99]


def new_module(optimizer, seed, device="cpu"):
    import cubby.torch

    kind, settings = MODULES[optimizer]
    return getattr(cubby.torch, kind)(
        4, 1 << 16, optimizer=optimizer, seed=seed, device=device, **settings
    )


def train(module, phase):
    """The gradients are given exactly, so that only cubby's arithmetic shows."""
    import torch

    for step in range(3):
        ids = [IDS[(i + step) % 5 + 2 * phase] for i in (0, 1, 1, 3)]
        out = module(torch.tensor(ids, device=module.device).reshape(2, 2))
        gradient = torch.arange(out.numel(), device=out.device).reshape(out.shape) % 5 - 2 + step
        out.backward(gradient.to(out.dtype) / 4)


def rows_of(module):
    import torch

    with torch.no_grad():
        ids = torch.tensor(IDS, device=module.device).reshape(-1, 1)
        return module(ids).reshape(len(IDS), -1).float().cpu().numpy()


def new_collection(seed, **settings):
    import cubby.torch

    layout = {"features": ["user", "item", "item"], "mode": {"item": "mean"}}
    return cubby.torch.EmbeddingBagCollection(
        {"user": 4, "item": 3}, 1 << 18, seed=seed, **layout, **settings
    )


def new_optimizer(collection, lr):
    import cubby.torch

    return cubby.torch.Adam(collection, lr=lr, betas=(0.8, 0.9))


def train_collection(collection, optimizer, phase):
    import torch

    for step in range(3):
        ids = [IDS[(i * i + step) % 5 + 2 * phase] for i in range(12)]
        optimizer.zero_grad()
        out = collection(torch.tensor(ids, device=collection.device).reshape(3, 2, 2))
        out.backward(torch.arange(20, device=out.device).reshape(out.shape) % 5 / 4 - step)
        optimizer.step()


def rows_of_collection(collection):
    import torch

    with torch.no_grad():
        return collection(torch.tensor([IDS] * 3, device=collection.device)).cpu().numpy()


def trained_collection(**settings):
    collection = new_collection(seed=11, device="cpu", **settings)
    optimizer = new_optimizer(collection, lr=0.05)
    train_collection(collection, optimizer, phase=0)
    return collection, optimizer


def write_shard(rank, folder, meeting):
    """Both ranks have the same batches, so their average is one rank's gradient."""
    from torch import distributed

    distributed.init_process_group("gloo", f"file://{meeting}/ranks", rank=rank, world_size=2)
    collection, _ = trained_collection(process_group=distributed.group.WORLD)
    collection.save(folder / "sharded_checkpoint")
    distributed.destroy_process_group()


def write_collection(folder):
    import torch

    collection, optimizer = trained_collection()
    (folder / "collection.pickle").write_bytes(pickle.dumps((collection, optimizer)))
    torch.save((collection.state_dict(), optimizer.state_dict()), folder / "collection.pt")
    collection.save(folder / "collection_checkpoint", chunk_bytes=160)
    with tempfile.TemporaryDirectory() as meeting:
        torch.multiprocessing.spawn(write_shard, (folder, meeting), nprocs=2)
    saved = rows_of_collection(collection)
    train_collection(collection, optimizer, phase=1)
    np.savez(folder / "collection.npz", saved=saved, trained=rows_of_collection(collection))


def write(folder):
    import torch

    maps, indexes, modules, states, rows = {}, {}, {}, {}, {}
    for name, (keys, values) in MAPS.items():
        maps[name] = cubby.HashMap(keys.dtype, values.dtype)
        maps[name].insert(keys, values)
    for dtype, keys in INDEXES.items():
        indexes[dtype] = cubby.KeyIndex(dtype)
        indexes[dtype].insert(keys)
    for optimizer in MODULES:
        module = modules[optimizer] = new_module(optimizer, seed=11)
        train(module, phase=0)
        states[optimizer] = torch.nn.ModuleDict({"table": module}).state_dict()
        module.save(folder / f"{optimizer}_checkpoint", chunk_bytes=160)
    for name, objects in {"maps": maps, "indexes": indexes, "modules": modules}.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(objects))
    torch.save(states, folder / "state_dicts.pt")

    for optimizer, module in modules.items():
        rows[f"{optimizer}_saved"] = rows_of(module)
        train(module, phase=1)
        rows[f"{optimizer}_trained"] = rows_of(module)
    np.savez(folder / "rows.npz", **rows)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
    write_collection(Path(sys.argv[1]))
