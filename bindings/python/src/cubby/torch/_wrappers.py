"""Notices the PyTorch modules that wrap a model, and take its parameters for all its weights."""

import dataclasses
import functools
import weakref
from collections.abc import Iterator
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel

from . import _passes
from ._base import Tables
from ._collectives import Group
from ._shards import ShardedStore
from ._store import Chunk, Store
from ._tensors import not_compiled
from ._trainer import Trainer

_trainers: "weakref.WeakKeyDictionary[Module, list[Trainer]]" = weakref.WeakKeyDictionary()
_watched: "weakref.WeakSet[Module]" = weakref.WeakSet()


def install() -> None:
    torch.nn.modules.module.register_module_module_registration_hook(_on_new_child)


def _on_new_child(parent: Module, name: str, child: Module | None) -> None:
    if name != "module" or child is None:
        return
    if isinstance(parent, DistributedDataParallel):
        _replicate(parent, child)
    elif isinstance(parent, AveragedModel):
        tables = (each for each in child.modules() if isinstance(each, Tables))
        if any(each.proxy.requires_grad for each in tables):
            raise TypeError(
                "AveragedModel cannot average the rows of a cubby table; "
                "average the rest of the model, or freeze the table"
            )


def _trainers_in(ddp: DistributedDataParallel, model: Module) -> list[Trainer]:
    if ddp not in _trainers:
        _trainers[ddp] = [
            module.trainer
            for name, module in model.named_modules()
            if isinstance(module, Tables) and f"{name}.proxy" not in ddp.parameters_to_ignore
        ]
    return _trainers[ddp]


def _replicate(ddp: DistributedDataParallel, model: Module) -> None:
    trainers = _trainers_in(ddp, model)
    if not trainers:
        return
    for trainer in trainers:
        if not isinstance(trainer.store, ShardedStore):
            _copy_from_first_rank(trainer, Group(ddp.process_group, trainer.store.device))
    # A hook would miss a direct call of `forward`.
    vars(ddp)["forward"] = functools.partial(_forward, ddp)
    vars(ddp)["join_hook"] = _refuse_join


def _refuse_join(**_: Any) -> NoReturn:
    raise RuntimeError(
        "cubby's tables need every rank in every step, so join() cannot be used; "
        "give a rank that has run out of data an empty batch"
    )


def _copy_from_first_rank(trainer: Trainer, group: Group) -> None:
    """As DDP does with parameters."""
    settings = trainer.store.settings
    with group.together():
        if any(table.max_rows for table in settings.tables):
            raise ValueError(
                "with max_rows, each rank would forget other rows; "
                "shard the tables with EmbeddingBagCollection's process_group"
            )
        trainer.store.flush()
    first, steps = group.broadcast((settings, trainer.store.steps()))
    with group.together():
        layouts = [
            ([(table.name, table.width) for table in each.tables], each.dtype)
            for each in (settings, first)
        ]
        if layouts[0] != layouts[1]:
            raise ValueError(f"this rank has the tables {layouts[0]}, but rank 0 {layouts[1]}")

    def received() -> Iterator[tuple[int, Chunk]]:
        while (sent := group.broadcast(None)) is not None:
            yield sent

    def fill(store: Store) -> None:
        for table, chunk in chunks:
            store.insert(table, chunk, steps)

    chunks = received()
    with group.together():
        if group.rank == 0:
            try:
                trainer.store.export(lambda *sent: group.broadcast(sent))
            finally:
                group.broadcast(None)
        else:
            try:
                same = dataclasses.replace(settings, tables=first.tables, rule=first.rule)
                trainer.rebuild(same, trainer.store.device_index, fill)
            finally:
                for _ in chunks:  # The first rank sends them all.
                    pass


def _forward(ddp: DistributedDataParallel, *arguments: Any, **named: Any) -> Any:
    _announce_pass(ddp)
    return type(ddp).forward(ddp, *arguments, **named)  # type: ignore[no-untyped-call]


@not_compiled
def _announce_pass(ddp: DistributedDataParallel) -> None:
    if not torch.is_grad_enabled():
        return
    trainers = [each for each in _trainers_in(ddp, ddp.module) if each.proxy.requires_grad]
    syncs = ddp.require_backward_grad_sync
    for trainer in trainers:
        trainer.is_under_ddp, trainer.is_postponed = True, not syncs
        is_replica = syncs and not isinstance(trainer.store, ShardedStore)
        trainer.replicas = Group(ddp.process_group, trainer.store.device) if is_replica else None
    if ddp.find_unused_parameters and not ddp.static_graph and ddp not in _watched:
        _watched.add(ddp)
        _join_every_pass(ddp)


def _join_every_pass(ddp: DistributedDataParallel) -> None:
    """A rank that has not used a table must still take the others' gradients."""
    trainers = weakref.WeakSet(_trainers_in(ddp, ddp.module))

    def take_part(_: Tensor) -> None:
        for trainer in trainers:
            if trainer.replicas is not None:
                _passes.note_accumulated(trainer)

    for parameter in ddp.parameters():
        if parameter.requires_grad:
            parameter.register_post_accumulate_grad_hook(take_part)  # type: ignore[no-untyped-call]
