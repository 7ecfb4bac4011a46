"""`EmbeddingBagCollection`."""

import zlib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _arrays as arrays
from .._arrays.dtypes import check_count, dtype_name
from .._arrays.protocols import Device, DTypeLike
from ._base import Tables, check_padding, own_step, pretrained_settings
from ._collectives import Group
from ._settings import DTYPES, Mode, RuleName, Settings, Table, check_seed
from ._shards import ShardedStore
from ._store import Batch, Store

T = TypeVar("T")
_Module = TypeVar("_Module", bound="EmbeddingBagCollection")


class EmbeddingBagCollection(Tables):
    """Many tables under one budget, which one call looks up and one step trains.

    `tables` has each one's name and width. `features` names the table of each of the model's
    features, and by default each table has one. `mode`, `init_std`, `expected_rows` and `max_rows`
    are for all the tables, or map some of their names to values. `mode` is "sum", "mean" or "max",
    and `expected_rows` also sets a share of the budget aside. The other arguments are those of
    `Embedding`.

    With `process_group`, each rank holds the rows of some ids. Ids, pooled rows and gradients
    travel by all-to-all. Gradients are averaged over the ranks, and `proxy` has the norm of them
    all.

    - Every rank must make the collection and its optimiser, and call each lookup, backward pass,
      step, `prefetch`, `to`, `save` and `load`, in one order. What one refuses raises on all.
    - `device_bytes`, `expected_rows`, `max_rows` and `num_rows` are for each rank.
    - `save` needs a folder that all ranks share. A `state_dict` has only the rank's own rows, and
      opens only on the same rank of as many. Pickling is refused.
    - Each rank pools its part of a bag, so sums may differ from those of one process in their last
      bits.
    """

    def __init__(
        self,
        tables: Mapping[str, int],
        device_bytes: int,
        *,
        features: Sequence[str] | None = None,
        mode: Mode | Mapping[str, Mode] = "sum",
        padding_idx: int | None = None,
        optimizer: RuleName | None = None,
        lr: float | None = None,
        eps: float | None = None,
        betas: tuple[float, float] | None = None,
        initial_accumulator_value: float | None = None,
        init_std: float | Mapping[str, float] = 1,
        seed: int | None = None,
        expected_rows: int | Mapping[str, int] = 0,
        max_rows: int | Mapping[str, int] | None = None,
        reserve_bytes: int | None = None,
        threads: int = 0,
        dtype: DTypeLike = "float32",
        device: Device = None,
        process_group: "dist.ProcessGroup | None" = None,
    ) -> None:
        super().__init__()
        index = arrays.device_index(device)
        group = None
        if process_group is not None:
            group = Group(process_group, torch.device(arrays.device_name(index)))
        with group.together() if group else nullcontext():
            names = _checked_names(tables)
            self.features = tuple(names if features is None else features)
            if not self.features or not set(self.features) <= set(names):
                raise ValueError(f"features must name some of the tables {names}, not {features}")
            self.padding_idx = check_padding(padding_idx)
            rule, rate = own_step(
                optimizer,
                lr,
                eps=eps,
                betas=betas,
                initial_accumulator_value=initial_accumulator_value,
            )
            first_seed = check_seed(seed)
            settings = Settings(
                tuple(
                    Table.of(*each)
                    for each in zip(
                        names,
                        tables.values(),
                        _for_each(names, mode, "sum", "mode"),
                        _for_each(names, expected_rows, 0, "expected_rows"),
                        _for_each(names, max_rows, None, "max_rows"),
                        _for_each(names, init_std, 1.0, "init_std"),
                        [(first_seed ^ zlib.crc32(name.encode()) << 32) % 2**64 for name in names],
                        strict=True,
                    )
                ),
                tuple(map(names.index, self.features)),
                check_count(device_bytes, "device_bytes"),
                None if reserve_bytes is None else check_count(reserve_bytes, "reserve_bytes"),
                check_count(threads, "threads"),
                dtype_name(dtype, "dtype", DTYPES),
                rule,
            )
        modes = [settings.tables[table].mode for table in settings.features]
        self._mode_for_weights = next((each for each in modes if each != "sum"), "sum")
        store = _shard(settings, index, group) if group else Store(settings, index)
        self._set_up(store, rule, rate)

    @classmethod
    def from_pretrained(
        cls: type[_Module], embeddings: Mapping[str, Tensor], freeze: bool = True, **settings: Any
    ) -> _Module:
        """Makes a table of each tensor, whose rows are those of the ids from 0 on.

        `settings` are the constructor's. By default the module has the type and the device of the
        first tensor, and room for them all there.
        """
        _checked_names(embeddings)
        defaults = pretrained_settings(list(embeddings.values()), freeze)
        widths = {name: rows.shape[1] for name, rows in embeddings.items()}
        if settings.get("process_group") is None:
            defaults["expected_rows"] = {name: len(rows) for name, rows in embeddings.items()}
        module = cls(widths, **(defaults | settings))
        for name, rows in embeddings.items():
            module.set_rows(name, torch.arange(len(rows)), rows)
        return module.requires_grad_(not freeze)

    @property
    def embedding_dims(self) -> dict[str, int]:
        return {table.name: table.width for table in self._trainer.store.settings.tables}

    @property
    def output_dim(self) -> int:
        """The sum of the features' widths."""
        return self._trainer.store.width

    @property
    def num_rows(self) -> dict[str, int]:
        """For each table, the ids that have a stored row in this process."""
        return dict(zip(self.embedding_dims, self._trainer.store.sizes(), strict=True))

    def extra_repr(self) -> str:
        return f"{self.embedding_dims}{self._describe_step()}"

    def set_rows(self, table: str, ids: Tensor, rows: Tensor) -> None:
        """Stores given rows, and starts their optimiser state anew. A rank keeps those it owns."""
        names = list(self.embedding_dims)
        if table not in names:
            raise ValueError(f"table must be one of {names}, not {table!r}")
        self._set_rows(names.index(table), ids, rows)

    def forward(
        self, ids: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Gives a row for each sample, with the features' pooled bags side by side.

        The bags are those of the first feature for each sample, and then those of the next.
        `offsets` has the start of each, and then `len(ids)`. Without it, `ids` has the shape
        (features, samples) or (features, samples, ids in a bag). `per_sample_weights` needs the
        mode "sum" in every feature.
        """
        try:
            batch, learns = self._batch(ids, offsets, per_sample_weights), self._learns()
        except (TypeError, ValueError, RuntimeError) as failure:
            self._trainer.store.refuse(failure)
            raise
        return self._look_up(batch, learns)

    def prefetch(self, ids: Tensor, offsets: Tensor | None = None) -> None:
        """Queues the move of a batch's rows to the device, which can run beside a step."""
        with self._trainer.store.together():
            batch = self._batch(ids, offsets, None)
        self._trainer.store.prefetch(batch)

    def _batch(self, ids: Tensor, offsets: Tensor | None, given_weights: Tensor | None) -> Batch:
        self._check_integers(ids, "ids")
        features, shape = len(self.features), tuple(ids.shape)
        if offsets is None:
            if len(shape) not in (2, 3) or shape[0] != features:
                raise ValueError(
                    f"without offsets, ids must have the shape ({features}, samples) or "
                    f"({features}, samples, ids in a bag), not {shape}"
                )
            samples = shape[1]
        else:
            if len(shape) != 1:
                raise ValueError(f"with offsets, ids must have one axis, not shape {shape}")
            self._check_offsets(offsets, has_last=True)
            samples = (offsets.shape[0] - 1) // features
            if offsets.shape[0] != features * samples + 1:
                raise ValueError(
                    f"offsets has {offsets.shape[0]} elements, but must have one for each sample "
                    f"of each of the {features} features, and a last one"
                )
        weights = self._weights(given_weights, ids, "ids", self._mode_for_weights)
        return Batch(
            ids.reshape(-1).long(), offsets, weights, samples, None, "sum", self.padding_idx
        )


def _checked_names(tables: object) -> list[str]:
    names = list(tables) if isinstance(tables, Mapping) else []
    if not names or not all(isinstance(name, str) and name for name in names):
        raise ValueError("tables must map one or more names, which are strings, to their widths")
    return names


def _for_each(names: list[str], given: T | Mapping[str, T], default: T, what: str) -> list[Any]:
    if not isinstance(given, Mapping):
        return [given] * len(names)
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"{what} names {unknown[0]!r}, which is not among the tables {names}")
    return [given.get(name, default) for name in names]


def _shard(settings: Settings, device: int, group: Group) -> Store:
    """Every rank gets the first one's seeds."""

    def layout(of: Settings) -> object:
        tables = [(table.name, table.width, table.mode, table.init_std) for table in of.tables]
        return tables, of.features, of.dtype, of.rule

    first, *others = group.gather_objects(settings)
    for rank, other in enumerate(others, 1):
        if layout(other) != layout(first):
            raise ValueError(f"rank {rank} has made {layout(other)}, but rank 0 {layout(first)}")
    tables = zip(settings.tables, first.tables, strict=True)
    settings = replace(settings, tables=tuple(replace(a, seed=b.seed) for a, b in tables))
    with group.together():
        return ShardedStore(settings, device, group.group)
