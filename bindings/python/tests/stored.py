"""What the files in format_1 hold. `python stored.py FOLDER` writes them with the installed cubby.

Those in format_1 were written by release 0.2.0, and must never be written again.
"""

import pickle
import sys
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
