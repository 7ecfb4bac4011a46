"""`Embedding` and `EmbeddingBag`."""

import fcntl
import json
import math
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor

from .. import _arrays as arrays
from .. import _stored
from .._arrays.dtypes import check_count, dtype_name
from .._arrays.protocols import Device, DTypeLike
from . import _checkpoint
from ._operators import Trainer, look_up
from ._table import OPTIMIZERS, Settings, Table

_DTYPES = ("float32", "float16", "bfloat16")
_SAVED = ("header", "keys", "rows", "states")

_Module = TypeVar("_Module", bound="_Embeddings")


def _checked_rate(rate: float) -> float:
    if not math.isfinite(rate) or rate < 0:
        raise ValueError(f"lr must be finite and not negative, not {rate}")
    return float(rate)


class _Embeddings(torch.nn.Module):
    """Rows for any int64 id, on the device while they fit `device_bytes`, and then on the host too.

    There are no parameters. Each backward pass in training mode ends with one step of `optimizer`,
    whose defaults are PyTorch's, and only a step stores rows. Until then an id's row is drawn from
    a normal distribution by the id and `seed`, which by default comes from PyTorch's generator.

    Giving `expected_rows` speeds up a table that does not fit. `device=None` means the GPU if there
    is one.
    """

    def __init__(
        self,
        embedding_dim: int,
        device_bytes: int,
        *,
        padding_idx: int | None = None,
        optimizer: Literal["sgd", "adagrad", "rowwise_adagrad", "adam"] = "sgd",
        lr: float | None = None,
        eps: float | None = None,
        betas: tuple[float, float] = (0.9, 0.999),
        initial_accumulator_value: float = 0,
        init_std: float = 1,
        seed: int | None = None,
        expected_rows: int = 0,
        threads: int = 0,
        dtype: DTypeLike = "float32",
        device: Device = None,
    ) -> None:
        super().__init__()
        if not 1 <= check_count(embedding_dim, "embedding_dim") <= 65536:
            raise ValueError(f"embedding_dim must be from 1 to 65536, not {embedding_dim}")
        if optimizer not in OPTIMIZERS:
            raise ValueError(f"optimizer must be one of {tuple(OPTIMIZERS)}, not {optimizer!r}")
        if padding_idx is not None and not -(2**63) <= operator.index(padding_idx) < 2**63:
            raise ValueError(f"padding_idx must fit int64, but is {padding_idx}")
        if not 0 <= init_std < 1e38:
            raise ValueError(f"init_std must be finite and not negative, not {init_std}")
        default_rate, default_eps = OPTIMIZERS[optimizer]
        rate = _checked_rate(default_rate if lr is None else lr)
        settings = Settings(
            int(embedding_dim),
            check_count(device_bytes, "device_bytes"),
            check_count(expected_rows, "expected_rows"),
            check_count(threads, "threads"),
            dtype_name(dtype, "dtype", _DTYPES),
            optimizer,
            float(default_eps if eps is None else eps),
            (float(betas[0]), float(betas[1])),
            float(initial_accumulator_value),
            float(init_std),
            int(torch.randint(2**62, (), device="cpu"))
            if seed is None
            else check_count(seed, "seed"),
        )
        self.padding_idx = None if padding_idx is None else int(padding_idx)
        self._is_frozen = False
        self._trainer = Trainer(Table(settings, arrays.device_index(device)), rate)

    @property
    def embedding_dim(self) -> int:
        return self._trainer.table.settings.embedding_dim

    @property
    def device(self) -> torch.device:
        return self._trainer.table.device

    @property
    def num_rows(self) -> int:
        """The ids that have a stored row."""
        return self._trainer.table.store.size()

    @property
    def lr(self) -> float:
        """The learning rate, which may be set between steps."""
        return self._trainer.rate

    @lr.setter
    def lr(self, rate: float) -> None:
        self._trainer.rate = _checked_rate(rate)

    def extra_repr(self) -> str:
        optimizer = self._trainer.table.settings.optimizer
        return (
            f"{self.embedding_dim}, num_rows={self.num_rows}, optimizer={optimizer!r}, lr={self.lr}"
        )

    def set_rows(self, ids: Tensor, rows: Tensor) -> None:
        """Stores given rows, such as pretrained ones, and starts their optimiser state anew."""
        table = self._trainer.table
        self._check_integers(ids, "ids", anywhere=True)
        if tuple(rows.shape) != (*ids.shape, self.embedding_dim):
            raise ValueError(
                f"rows has shape {tuple(rows.shape)}, "
                f"but must have {(*ids.shape, self.embedding_dim)}"
            )
        chunk = {
            "keys": ids.reshape(-1).long(),
            "rows": rows.detach().reshape(-1, self.embedding_dim).to(table.dtype),
            "states": torch.empty(0, dtype=torch.float32, device="cpu"),
        }
        table.import_chunk(chunk, table.store.steps())

    def flush(self) -> None:
        """Waits for the stream, and raises what earlier lookups could not. No row depends on it."""
        self._trainer.table.store.flush(self._trainer.table.context())

    def save(self, folder: str | os.PathLike[str], chunk_bytes: int = 256 << 20) -> None:
        """Writes the rows and their optimiser state, holding only a few chunks in memory.

        An earlier checkpoint in the folder stays whole until the new one is.
        """
        _checkpoint.save(self._trainer.table, Path(folder), check_count(chunk_bytes, "chunk_bytes"))

    def load(self, folder: str | os.PathLike[str]) -> None:
        """Replaces the rows by those that `save` wrote. It checks every file first."""
        path = Path(folder)
        with _checkpoint.locked(path, fcntl.LOCK_SH):
            index = _checkpoint.read_index(path)
            self._trainer.table.settings_for(index)
            for _ in _checkpoint.read_chunks(self._trainer.table, path, index):
                pass
            self._restore(index, lambda table: _checkpoint.read_chunks(table, path, index))

    def _check_integers(self, given: Tensor, what: str, anywhere: bool = False) -> None:
        if not isinstance(given, Tensor) or given.dtype not in (torch.int32, torch.int64):
            found = given.dtype if isinstance(given, Tensor) else type(given).__name__
            raise TypeError(f"{what} must be a tensor of int32 or int64, not {found}")
        if not anywhere:
            self._check_device(given, what)

    def _check_device(self, given: Tensor, what: str) -> None:
        if given.device != self.device:
            raise ValueError(f"{what} is on {given.device}, but the module is on {self.device}")

    def _look_up(
        self, ids: Tensor, offsets: Tensor | None, weights: Tensor | None, mode: str
    ) -> Tensor:
        trainer = self._trainer
        learns = self.training and not self._is_frozen and torch.is_grad_enabled()
        anchor = trainer.anchor if learns else None
        found: Tensor = look_up(
            ids.reshape(-1).long(),
            offsets,
            weights,
            anchor,
            trainer.name,
            mode,
            self.padding_idx,
            self.embedding_dim,
            trainer.table.dtype,
        )
        return found

    def _restore(
        self, header: Mapping[str, Any], chunks: Callable[[Table], Iterable[Mapping[str, Tensor]]]
    ) -> None:
        trainer = self._trainer
        settings = trainer.table.settings_for(header)
        if settings == trainer.table.settings:
            trainer.table.store.clear()
        else:
            # Two tables may not fit the GPU.
            device = trainer.table.device_index
            del trainer.table
            trainer.table = Table(settings, device)
        for chunk in chunks(trainer.table):
            trainer.table.import_chunk(chunk, header["steps"])

    def _entries(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        table = self._trainer.table
        chunks: list[dict[str, Tensor]] = []
        steps = table.export(chunks.append, chunk_bytes=2**62)
        return table.header(steps), chunks[0]

    # Overrides of torch.nn.Module.

    def requires_grad_(self: _Module, requires_grad: bool = True) -> _Module:
        """Freezes or thaws the rows. Calling it on a parent module does not reach them."""
        self._is_frozen = not requires_grad
        return self

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        header, entries = self._entries()
        # As a tensor, so that safetensors can save it.
        text = torch.tensor(list(json.dumps(header).encode()), dtype=torch.uint8, device="cpu")
        destination.update(
            {prefix + name: each for name, each in {"header": text, **entries}.items()}
        )

    def _load_from_state_dict(
        self,
        state_dict: Mapping[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        given = {
            key.removeprefix(prefix): each
            for key, each in state_dict.items()
            if key.startswith(prefix)
        }
        unexpected_keys += [prefix + name for name in given if name not in _SAVED]
        missing = [prefix + name for name in _SAVED if name not in given]
        missing_keys += missing
        if missing:
            return
        try:
            header = dict(json.loads(bytes(given["header"].tolist())))
        except (AttributeError, TypeError, ValueError):
            error_msgs.append(f"{prefix}header is damaged")
            return
        try:
            self._trainer.table.settings_for(header)
            self._trainer.table.check_chunk(given, prefix)
        except ValueError as failure:
            error_msgs.append(str(failure))
            return
        self._restore(header, lambda _: [given])

    def _apply(self: _Module, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> _Module:
        """Follows `to`, `cuda`, `half` and the like."""
        old = self._trainer.table
        probe = fn(torch.empty(0, dtype=old.dtype, device=old.device))
        if (probe.dtype, probe.device) != (old.dtype, old.device):
            settings = replace(old.settings, dtype=dtype_name(probe.dtype, "dtype", _DTYPES))
            new, steps = Table(settings, arrays.device_index(probe.device)), old.store.steps()
            old.export(
                lambda chunk: new.import_chunk(
                    {**chunk, "rows": chunk["rows"].to(new.dtype)}, steps
                )
            )
            self._trainer.table = new
        return self

    def __getstate__(self) -> dict[str, Any]:
        header, entries = self._entries()
        table = self._trainer.table
        attributes = super().__getstate__()  # type: ignore[no-untyped-call]
        del attributes["_trainer"]
        return _stored.state(
            table.device_index,
            settings=asdict(table.settings),
            lr=self.lr,
            steps=header["steps"],
            entries=entries,
            attributes=attributes,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        device = arrays.device_index(_stored.device_for(state))
        super().__setstate__(state["attributes"])  # type: ignore[no-untyped-call]
        self._trainer = Trainer(Table(Settings(**state["settings"]), device), state["lr"])
        self._trainer.table.check_chunk(state["entries"], "the saved ")
        self._trainer.table.import_chunk(state["entries"], state["steps"])


class Embedding(_Embeddings):
    __doc__ = f"`torch.nn.Embedding`, whose `padding_idx` gives zeros.\n\n    {_Embeddings.__doc__}"

    def forward(self, input: Tensor) -> Tensor:
        self._check_integers(input, "input")
        return self._look_up(input, None, None, "sum").view(*input.shape, self.embedding_dim)


class EmbeddingBag(_Embeddings):
    """`torch.nn.EmbeddingBag` for any int64 id. Its other `settings` are those of `Embedding`."""

    def __init__(
        self,
        embedding_dim: int,
        device_bytes: int,
        *,
        mode: Literal["sum", "mean", "max"] = "mean",
        include_last_offset: bool = False,
        **settings: Any,
    ) -> None:
        if mode not in ("sum", "mean", "max"):
            raise ValueError(f'mode must be "sum", "mean" or "max", not {mode!r}')
        super().__init__(embedding_dim, device_bytes, **settings)
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        self._check_integers(input, "input")
        weights = None if per_sample_weights is None else self._weights(per_sample_weights, input)
        return self._look_up(input, self._bounds(input, offsets), weights, self.mode)

    def _bounds(self, input: Tensor, offsets: Tensor | None) -> Tensor:
        if input.dim() == 2:
            if offsets is not None:
                raise ValueError("input has two axes, so offsets must be None")
            return torch.arange(input.shape[0] + 1, device=input.device) * input.shape[1]
        if input.dim() != 1:
            raise ValueError(f"input must have one or two axes, not shape {tuple(input.shape)}")
        if offsets is None:
            raise ValueError("input has one axis, so offsets are needed")
        self._check_integers(offsets, "offsets")
        if offsets.dim() != 1:
            raise ValueError(f"offsets must have one axis, not shape {tuple(offsets.shape)}")
        if not self.include_last_offset:
            return torch.cat(
                [offsets.long(), offsets.new_full((1,), input.shape[0], dtype=torch.int64)]
            )
        if offsets.shape[0] == 0:
            raise ValueError("offsets is empty, but must include the last offset")
        return offsets.long()

    def _weights(self, given: Tensor, input: Tensor) -> Tensor:
        if self.mode != "sum":
            raise ValueError(f'per_sample_weights needs the mode "sum", not {self.mode!r}')
        if not isinstance(given, Tensor) or not given.is_floating_point():
            raise TypeError("per_sample_weights must be a tensor of floats")
        self._check_device(given, "per_sample_weights")
        if given.shape != input.shape:
            raise ValueError(
                f"per_sample_weights has shape {tuple(given.shape)}, "
                f"but input has {tuple(input.shape)}"
            )
        return given.reshape(-1).float()
