"""A trainable store that takes and gives tensors."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _arrays as arrays
from .. import _core, _stored
from .._arrays.libraries import PyTorch
from .._core import Array, Context

# In the order of cubby::embedding_optimizer::rule, with PyTorch's learning rate and epsilon.
OPTIMIZERS = {
    "sgd": (1e-3, 0.0),
    "adagrad": (1e-2, 1e-10),
    "rowwise_adagrad": (1e-2, 1e-10),
    "adam": (1e-3, 1e-8),
}


@dataclass(frozen=True)
class Settings:
    embedding_dim: int
    device_bytes: int
    expected_rows: int
    threads: int
    dtype: str
    optimizer: str
    eps: float
    betas: tuple[float, float]
    initial_accumulator_value: float
    init_std: float
    seed: int


class Batch(NamedTuple):
    """Flat ids. The offsets run from 0 to `len(ids)`. Without them, each id is a bag."""

    ids: Tensor
    offsets: Tensor | None
    weights: Tensor | None
    mode: str
    padding: int | None

    def bags(self, ctx: Context) -> _core.Bags | None:
        if self.offsets is None and self.padding is None:
            return None
        offsets, weights = (
            None if each is None else arrays.import_array(each, ctx, "a batch")
            for each in (self.offsets, self.weights)
        )
        return _core.Bags(offsets, 1, weights, self.mode, self.padding)


def _synchronize_before_free(device: torch.device, store: _core.EmbeddingStore) -> None:
    """Lookups may still be queued, on any stream."""
    torch.cuda.synchronize(device)


class Table:
    def __init__(self, settings: Settings, device: int) -> None:
        self.settings = settings
        self.device_index = device
        self.device = torch.device(arrays.device_name(device))
        self.dtype: torch.dtype = getattr(torch, settings.dtype)
        training = _core.Training(
            list(OPTIMIZERS).index(settings.optimizer),
            settings.eps,
            settings.initial_accumulator_value,
            *settings.betas,
            settings.init_std,
            settings.seed,
        )
        row = torch.zeros(settings.embedding_dim, dtype=self.dtype, device="cpu")
        self.store = _core.EmbeddingStore.make(
            "int64",
            arrays.import_array(row, arrays.HOST_CONTEXT, "the default row"),
            settings.device_bytes,
            settings.expected_rows,
            None,
            settings.threads,
            training,
            device,
        )
        if self.device.type == "cuda":
            weakref.finalize(self, _synchronize_before_free, self.device, self.store).atexit = False

    def context(self) -> Context:
        if self.device_index == arrays.HOST:
            return arrays.HOST_CONTEXT
        return PyTorch(torch).context(self.device_index)

    def look_up(self, batch: Batch, waits: bool) -> Tensor:
        """Without `waits`, bad offsets are raised by the next call that does wait."""
        count = batch.ids.shape[0] if batch.offsets is None else batch.offsets.shape[0] - 1
        out = torch.empty(
            (count, self.settings.embedding_dim), dtype=self.dtype, device=self.device
        )
        ctx = self.context()
        ids, bags = arrays.import_array(batch.ids, ctx, "input"), batch.bags(ctx)
        rows = arrays.import_array(out, ctx, "out")
        if bags is not None and (waits or self.device_index == arrays.HOST):
            self.store.lookup_pooled(ids, bags, rows, ctx)
        else:
            self.store.lookup_async(ids, bags, rows, ctx)
        return out

    def step(self, batch: Batch, gradients: Tensor, rate: float) -> None:
        ctx = self.context()
        ids, rows = (arrays.import_array(each, ctx, "a batch") for each in (batch.ids, gradients))
        self.store.apply_gradients(ids, batch.bags(ctx), rows, rate, ctx)

    def export(self, sink: Callable[[dict[str, Tensor]], None], chunk_bytes: int = 64 << 20) -> int:
        """Gives `sink` at least one chunk of entries. Returns the number of steps so far."""
        widths = {
            "keys": None,
            "rows": self.settings.embedding_dim,
            "states": self.store.state_width(),
        }
        steps = []

        def copy_out(*parts: Array) -> None:
            chunk = {}
            for (name, width), part in zip(widths.items(), parts, strict=True):
                shape = (parts[0].size,) if width is None else (parts[0].size, width)
                chunk[name] = torch.empty(shape, dtype=getattr(torch, part.dtype), device="cpu")
                target = arrays.import_array(chunk[name].view(-1), arrays.HOST_CONTEXT, name)
                _core.copy(part, target, arrays.HOST_CONTEXT)
            steps.append(self.store.steps())  # No step can run during an export.
            sink(chunk)

        self.store.export_entries(copy_out, chunk_bytes, self.context())
        return steps[0]

    def header(self, steps: int) -> dict[str, Any]:
        """Saved with the entries. `seed` and `init_std` determine the rows of unseen ids."""
        return {
            "version": _stored.VERSION,
            "optimizer": self.settings.optimizer,
            "steps": steps,
            "seed": self.settings.seed,
            "init_std": self.settings.init_std,
        }

    def settings_for(self, header: Mapping[str, Any]) -> Settings:
        """Checks a saved header, and returns the settings to resume with."""
        _stored.check_version(header.get("version"))
        if header.get("optimizer") != self.settings.optimizer:
            raise ValueError(
                f"this was saved with the optimizer {header.get('optimizer')!r}, "
                f"but the module has {self.settings.optimizer!r}"
            )
        for name in "steps", "seed":
            if not isinstance(header.get(name), int) or not 0 <= header[name] < 2**64:
                raise ValueError(f"the saved {name} cannot be {header.get(name)!r}")
        if not isinstance(header.get("init_std"), float) or not 0 <= header["init_std"] < 1e38:
            raise ValueError(f"the saved init_std cannot be {header.get('init_std')!r}")
        return replace(self.settings, seed=header["seed"], init_std=header["init_std"])

    def check_chunk(self, chunk: Mapping[str, Tensor], prefix: str) -> None:
        for name in "keys", "rows", "states":
            if not isinstance(chunk.get(name), Tensor):
                raise ValueError(f"{prefix}{name} is missing")
        count = chunk["keys"].numel()
        for name, shape, dtype in (
            ("keys", (count,), torch.int64),
            ("rows", (count, self.settings.embedding_dim), self.dtype),
            ("states", (count, self.store.state_width()), torch.float32),
        ):
            found = tuple(chunk[name].shape), chunk[name].dtype
            if found != (shape, dtype):
                raise ValueError(
                    f"{prefix}{name} is {found[1]} of shape {found[0]}, "
                    f"but must be {dtype} of shape {shape}"
                )

    def import_chunk(self, chunk: Mapping[str, Tensor], steps: int) -> None:
        keys, rows, states = (
            arrays.import_array(chunk[name].detach().cpu().contiguous(), arrays.HOST_CONTEXT, name)
            for name in ("keys", "rows", "states")
        )
        self.store.import_entries(keys, rows, states, steps, self.context())
