"""What every module has: its tables, their proxy, and the ways to move and save them."""

import json
import operator
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from .. import _arrays as arrays
from .. import _stored
from .._arrays.dtypes import check_count, dtype_name
from . import _checkpoint, _format, _passes
from ._operators import handle_of, look_up
from ._settings import DEFAULTS, DTYPES, Rule, Settings, check_size
from ._shards import ShardedStore
from ._store import CHUNK_BYTES, Batch, Store
from ._trainer import Trainer

Module = TypeVar("Module", bound="Tables")

_by_proxy: "weakref.WeakValueDictionary[int, Tables]" = weakref.WeakValueDictionary()


def module_of(parameter: Tensor) -> "Tables | None":
    """The module whose proxy it is."""
    return _by_proxy.get(id(parameter))


def own_step(
    optimizer: str | None, lr: float | None, **settings: Any
) -> tuple[Rule | None, float | None]:
    """The rule and the rate of a module that is to take its own steps."""
    if optimizer is None and lr is None:
        if given := [name for name, each in settings.items() if each is not None]:
            raise ValueError(f"{given[0]} needs optimizer or lr; or give it to the optimiser")
        return None, None
    rule = Rule.of("sgd" if optimizer is None else optimizer, {**settings, "checks_finite": True})
    return rule, check_size(DEFAULTS[rule.name][0] if lr is None else lr, "lr")


def check_padding(padding_idx: int | None) -> int | None:
    if padding_idx is not None and not -(2**63) <= operator.index(padding_idx) < 2**63:
        raise ValueError(f"padding_idx must fit int64, but is {padding_idx}")
    return None if padding_idx is None else int(padding_idx)


def pretrained_settings(tables: Sequence[Tensor], freeze: bool) -> dict[str, Any]:
    """The type and the device of some rows, and a budget that holds them with Adam's state."""
    for rows in tables:
        if not isinstance(rows, Tensor) or rows.dim() != 2:
            raise TypeError("embeddings must be a tensor with two axes")
    column_bytes = tables[0].element_size() + (0 if freeze else 8)
    needed = sum((len(rows) + 1024) * (rows.shape[1] * column_bytes + 96) for rows in tables)
    return {"device_bytes": needed * 9 // 8, "dtype": tables[0].dtype, "device": tables[0].device}


class Tables(torch.nn.Module):
    proxy: torch.nn.Parameter
    """Stands for the tables among the parameters. Its gradient has the norm of theirs."""
    padding_idx: int | None

    def _set_up(self, store: Store, rule: Rule | None, rate: float | None) -> None:
        with torch.inference_mode(False):
            self._trainer = Trainer(store)
            self._handle = handle_of(self._trainer)
        self.proxy = self._trainer.proxy
        _by_proxy[id(self.proxy)] = self
        _passes.watch(self._trainer)
        if rule is not None:
            self._trainer.train_by(rule, rate)

    @property
    def trainer(self) -> Trainer:
        """For the rest of the package, and not part of the API."""
        return self._trainer

    @property
    def device(self) -> torch.device:
        return self._trainer.store.device

    @property
    def lr(self) -> float | None:
        """The learning rate of a module that takes its own steps. It may be set between them."""
        return self._trainer.rate

    @lr.setter
    def lr(self, rate: float) -> None:
        trainer = self._trainer
        if trainer.has_optimizer:
            raise ValueError("lr belongs to the module's optimiser; set it in its param_groups")
        rule = trainer.rule or replace(
            trainer.store.settings.rule or Rule("sgd"), checks_finite=True
        )
        trainer.train_by(rule, check_size(rate, "lr"))

    def flush(self) -> None:
        """Waits for the stream, and raises what earlier calls could not.

        It also refills the reserve that a captured step's new rows go to once the GPU is full.
        """
        self._trainer.store.flush()
        self._trainer.gradient.check()

    def save(self, folder: str | os.PathLike[str], chunk_bytes: int = CHUNK_BYTES) -> None:
        """Writes the rows and their optimiser state, holding only a few chunks in memory.

        An earlier checkpoint in the folder stays whole until the new one is, even if saves overlap
        from several hosts. Checkpoints, state dicts and pickles all keep the optimiser's state and
        the seed, but only a pickle keeps `lr`.

        Version 2 of the format has these parts:

        - The header is a JSON object of `version`, `optimizer` and `betas`, which may be null,
          `steps`, and `tables`. That maps each table's name to its `seed` and `init_std`. The name
          of a lone table is empty.
        - For n ids, the tensors `keys`, `rows` and `states` hold n `int64`, n rows, and n rows of
          the optimiser's `float32` state.
        - A state dict has those three tensors for each table, after its name and a dot if it has
          one. It also has `header`, whose UTF-8 is a tensor of `uint8`, and whose `shard` is the
          rank and the number of ranks.
        - A folder has safetensors files of those three tensors, and `index.json`. That is the
          header, with `ranks`, `chunk_count`, and `chunks` listing each `file`, its `table`, its
          `rank`, and its `rows`, `bytes` and `crc32`. Of n ranks, the one for an id is n times the
          top 31 bits of its 64-bit product with `0x2545F4914F6CDD1D`, divided by 2^31.

        Version 1 is for a lone table. Its header has only `version`, `optimizer`, `steps`, `seed`
        and `init_std`, and its index only adds `chunks`, with no `table`, `rank` or `rows`.
        """
        with self._trainer.lock:
            with self._trainer.store.together():
                arguments = Path(folder), check_count(chunk_bytes, "chunk_bytes")
            _checkpoint.save(self._trainer.store, *arguments)

    def load(self, folder: str | os.PathLike[str]) -> None:
        """Replaces the rows by those that `save` wrote. If it fails, the old ones stay.

        It builds a new table before it drops the old one. If the GPU lacks room for both, the old
        rows wait in host memory. Rows are converted to the module's `dtype`. With `max_rows`, a
        load or a copy keeps the order in which rows were last used, to about a 32nd of the limit.

        A module with no optimiser takes any checkpoint, and keeps its state for the optimiser that
        you then make. One that has an optimiser refuses a checkpoint of another kind, or with other
        `betas`, unless it is frozen and in `eval()` mode. A damaged or mismatched checkpoint is a
        `ValueError`, or in `load_state_dict` its usual `RuntimeError`.
        """
        _checkpoint.load(self._trainer, Path(folder), self._serves())

    def _serves(self) -> bool:
        return not self.training and not self.proxy.requires_grad

    def _describe_step(self) -> str:
        rule = self._trainer.rule
        return f", optimizer={rule.name!r}, lr={self.lr}" if rule and self.lr is not None else ""

    def _set_rows(self, table: int, ids: Tensor, rows: Tensor) -> None:
        store = self._trainer.store
        width = store.settings.tables[table].width
        self._check_integers(ids, "ids", anywhere=True)
        if not isinstance(rows, Tensor):
            raise TypeError(f"rows must be a tensor, not {type(rows).__name__}")
        if rows.shape != (*ids.shape, width):
            raise ValueError(
                f"rows has shape {tuple(rows.shape)}, but must have {(*ids.shape, width)}"
            )
        chunk = {"keys": ids.reshape(-1).long().cpu(), "rows": rows.detach().reshape(-1, width)}
        store.flush()
        store.insert(table, chunk, store.steps())

    def _check_integers(self, given: Tensor, what: str, anywhere: bool = False) -> None:
        if not isinstance(given, Tensor) or given.dtype not in (torch.int32, torch.int64):
            found = given.dtype if isinstance(given, Tensor) else type(given).__name__
            raise TypeError(f"{what} must be a tensor of int32 or int64, not {found}")
        if not anywhere:
            self._check_device(given, what)

    def _check_device(self, given: Tensor, what: str) -> None:
        if given.device != self.device:
            raise ValueError(f"{what} is on {given.device}, but the module is on {self.device}")

    def _check_offsets(self, offsets: Tensor, has_last: bool) -> None:
        self._check_integers(offsets, "offsets")
        if offsets.dim() != 1:
            raise ValueError(f"offsets must have one axis, not shape {tuple(offsets.shape)}")
        if has_last and offsets.shape[0] == 0:
            raise ValueError("offsets is empty, but must include the last offset")

    def _weights(self, given: Tensor | None, ids: Tensor, what: str, mode: str) -> Tensor | None:
        if given is None:
            return None
        if mode != "sum":
            raise ValueError(f'per_sample_weights needs the mode "sum", not {mode!r}')
        if not isinstance(given, Tensor) or not given.is_floating_point():
            raise TypeError("per_sample_weights must be a tensor of floats")
        self._check_device(given, "per_sample_weights")
        if given.shape != ids.shape:
            raise ValueError(
                f"per_sample_weights has shape {tuple(given.shape)}, "
                f"but {what} has {tuple(ids.shape)}"
            )
        return given.reshape(-1).float()

    def _learns(self) -> bool:
        trainer = self._trainer
        if not (torch.is_grad_enabled() and self.proxy.requires_grad):
            return False
        if trainer.steps_itself and self.training:
            kind = self.device.type
            if torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) == torch.float16:
                raise RuntimeError(
                    "cubby: a table with optimizer= or lr= cannot see a GradScaler, so it refuses "
                    "float16 autocast; use cubby.torch.SGD, Adagrad, RowwiseAdagrad or Adam"
                )
        return self.training or trainer.has_optimizer

    def _look_up(self, batch: Batch, learns: bool) -> Tensor:
        # DDP waits for the gradient of each parameter that needs one.
        is_tracked = learns or (self._trainer.is_under_ddp and self.proxy.requires_grad)
        proxy = self.proxy if is_tracked else None
        return look_up(self._trainer, self._handle, batch, proxy, learns)

    # Overrides of torch.nn.Module.

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        if name == "weight":
            raise TypeError("a table has no weight to replace; call set_rows, or share the module")
        super().register_parameter(name, param)

    def _tensor_names(self) -> list[dict[str, str]]:
        """Of each table's tensors in a state dict."""
        return [
            {name: f"{table.name}.{name}" if table.name else name for name in _format.TENSORS}
            for table in self._trainer.store.settings.tables
        ]

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        with self._trainer.lock:
            store = self._trainer.store
            steps, chunks = _format.entries_of(store)
        header = _format.header_of(store, steps) | {"shard": [store.rank, store.ranks]}
        # As a tensor, so that safetensors can save it.
        text = list(json.dumps(header).encode())
        destination[prefix + "header"] = torch.tensor(text, dtype=torch.uint8, device="cpu")
        for names, chunk in zip(self._tensor_names(), chunks, strict=True):
            destination.update({prefix + names[name]: each for name, each in chunk.items()})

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
        tables = self._tensor_names()
        wanted = [
            prefix + "header",
            *(prefix + each for names in tables for each in names.values()),
        ]
        unexpected_keys += [
            key for key in state_dict if key.startswith(prefix) and key not in wanted
        ]
        missing = [key for key in wanted if key not in state_dict]
        missing_keys += missing
        if len(missing) == len(wanted):
            return
        try:
            with self._trainer.store.together():
                if missing:
                    raise ValueError(f"{missing[0]} is missing, so the tables cannot be loaded")
                header = self._read_header(state_dict[wanted[0]], wanted[0])
            chunks = [
                (
                    table.name,
                    prefix + names["keys"].removesuffix("keys"),
                    {name: state_dict[prefix + key] for name, key in names.items()},
                )
                for table, names in zip(self._trainer.store.settings.tables, tables, strict=True)
            ]
            sharers = self._trainer.store.ranks // header.get("shard", (0, 1))[1]
            sizes = {name: chunk["keys"].numel() // sharers for name, _, chunk in chunks}
            _format.restore(self._trainer, header, chunks, sizes, self._serves())
        except ValueError as failure:
            error_msgs.append(str(failure))

    def _read_header(self, given: Tensor, what: str) -> _format.Header:
        try:
            header = dict(json.loads(bytes(given.tolist())))
            rank, ranks = header.get("shard", (0, 1))
        except (AttributeError, TypeError, ValueError):
            raise ValueError(f"{what} is damaged") from None
        if ranks != 1 and (rank, ranks) != (self._trainer.store.rank, self._trainer.store.ranks):
            raise ValueError(
                f"{what} is for the rows of rank {rank} of {ranks} alone; "
                "use save() and load() for a checkpoint that opens on any ranks"
            )
        return _format.upgraded(header)

    def _apply(self: Module, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Module:
        """Follows `to`, `cuda`, `half` and the like. The proxy stays `float32`."""
        settings, dtype = self._trainer.store.settings, self._trainer.store.dtype
        probe = fn(torch.empty(0, dtype=dtype, device=self.device))
        if (probe.dtype, probe.device) != (dtype, self.device):
            settings = replace(settings, dtype=dtype_name(probe.dtype, "dtype", DTYPES))
            self._trainer.rebuild(settings, arrays.device_index(probe.device))
        return self

    def __getstate__(self) -> dict[str, Any]:
        trainer = self._trainer
        if isinstance(trainer.store, ShardedStore):
            raise TypeError("a sharded collection cannot be pickled or copied; use save()")
        with trainer.lock:
            steps, entries = _format.entries_of(trainer.store)
        attributes = super().__getstate__()  # type: ignore[no-untyped-call]
        del attributes["_trainer"], attributes["_handle"]
        attributes["_parameters"] = {
            name: each for name, each in self._parameters.items() if each is not self.proxy
        }
        return _stored.state(
            trainer.store.device_index,
            _format.VERSION,
            settings=asdict(trainer.store.settings),
            rule=asdict(trainer.rule) if trainer.rule and trainer.steps_itself else None,
            lr=self.lr,
            requires_grad=self.proxy.requires_grad,
            steps=steps,
            entries=entries,
            attributes=attributes,
        )

    def __setstate__(self, given: dict[str, Any]) -> None:
        device = arrays.device_index(_stored.device_for(given, _format.VERSION))
        state = _format.upgraded_pickle(given)
        super().__setstate__(state["attributes"])  # type: ignore[no-untyped-call]
        store = Store(Settings.from_dict(state["settings"]), device)
        for table, chunk in enumerate(state["entries"]):
            store.load(table, chunk, state["steps"])
        self._set_up(store, state["rule"] and Rule(**state["rule"]), state["lr"])
        self.proxy.requires_grad_(state["requires_grad"])
