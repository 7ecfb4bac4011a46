"""What state dicts, pickles and checkpoints say of their tables. `Tables.save` has the format."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .. import _stored
from ._settings import DTYPES, Rule, Settings, Table, state_width
from ._store import Chunk, Store
from ._trainer import Trainer

VERSION = 2
TENSORS = ("keys", "rows", "states")

Header = Mapping[str, Any]


def header_of(store: Store, steps: int) -> dict[str, Any]:
    """`seed` and `init_std` determine the rows of ids that have none yet."""
    rule = store.settings.rule
    return {
        "version": VERSION,
        "optimizer": rule and rule.name,
        "betas": list(rule.betas) if rule and rule.name == "adam" else None,
        "steps": steps,
        "tables": {
            table.name: {"seed": table.seed, "init_std": table.init_std}
            for table in store.settings.tables
        },
    }


def upgraded(header: Header) -> Header:
    _stored.check_version(header.get("version"), VERSION)
    if header["version"] == VERSION:
        return header
    table = {name: header.get(name) for name in ("seed", "init_std")}
    return {**header, "version": VERSION, "betas": None, "tables": {"": table}}


def upgraded_pickle(state: Mapping[str, Any]) -> Mapping[str, Any]:
    if state["version"] == VERSION:
        return state
    old, attributes = state["settings"], dict(state["attributes"])
    table = Table(
        "", old["embedding_dim"], "sum", old["expected_rows"], None, old["init_std"], old["seed"]
    )
    rule = Rule.of(old["optimizer"], {**old, "checks_finite": True})
    settings = {name: old[name] for name in ("device_bytes", "threads", "dtype")}
    settings |= {"tables": [vars(table)], "features": (0,), "reserve_bytes": None}
    return {
        **state,
        "settings": {**settings, "rule": vars(rule)},
        "rule": vars(rule),
        "requires_grad": not attributes.pop("_is_frozen"),
        "entries": [state["entries"]],
        "attributes": attributes,
    }


def entries_of(store: Store) -> tuple[int, list[Chunk]]:
    """The number of steps, and one chunk for each table."""
    chunks: list[Chunk] = []
    return store.export(lambda _, chunk: chunks.append(chunk), chunk_bytes=2**62), chunks


def restore(
    trainer: Trainer,
    header: Header,
    chunks: Iterable[tuple[str, str, Chunk]],
    sizes: Mapping[str, int],
    serves: bool,
) -> None:
    """Replaces the tables, or else changes nothing.

    `chunks` are those of the table with a name, and have a prefix for messages. `sizes` has about
    how many rows each table will get. A module that `serves` takes any optimiser's rows, and keeps
    only state that it can use.
    """
    with trainer.store.together():
        saved = _saved_rule(header)
        keeps_state = _keeps_state(saved, trainer.rule, header.get("betas") is not None, serves)
        rule = (trainer.rule or saved) if keeps_state else None
        tables = _with_initializers(trainer.store.settings, header)
        expecting = tuple(table.expecting(sizes.get(table.name, 0)) for table in tables)
        settings = replace(trainer.store.settings, tables=expecting, rule=rule)
        steps = _checked(header, "steps") if keeps_state else 0
    indices = {table.name: index for index, table in enumerate(settings.tables)}

    def fill(store: Store) -> None:
        counts = [0] * len(indices)
        for name, prefix, chunk in chunks:
            index = indices[name]
            table = settings.tables[index]
            check_chunk(chunk, table.width, state_width(saved, table.width), prefix)
            kept = {name: chunk[name] for name in TENSORS if keeps_state or name != "states"}
            counts[index] += store.load(index, kept, steps)
            if table.max_rows is not None and counts[index] > table.max_rows:
                raise ValueError(f"{prefix}keys has more ids than max_rows, {table.max_rows}")

    trainer.rebuild(settings, trainer.store.device_index, fill)


def check_chunk(chunk: Chunk, width: int, states: int, prefix: str) -> None:
    for name in TENSORS:
        if not isinstance(chunk.get(name), Tensor):
            raise ValueError(f"{prefix}{name} is missing")
    count = chunk["keys"].numel()
    for name, shape, dtypes in (
        ("keys", (count,), ["int64"]),
        ("rows", (count, width), DTYPES),
        ("states", (count, states), ["float32"]),
    ):
        found = chunk[name]
        if found.shape != shape or found.dtype not in [getattr(torch, each) for each in dtypes]:
            raise ValueError(
                f"{prefix}{name} is {found.dtype} of shape {tuple(found.shape)}, "
                f"but must be {' or '.join(dtypes)} of shape {shape}"
            )


def _saved_rule(header: Header) -> Rule | None:
    if header.get("optimizer") is None:
        return None
    try:
        return Rule.of(header["optimizer"], {"betas": header.get("betas")})
    except (TypeError, ValueError) as failure:
        raise ValueError(f"the saved optimizer is damaged: {failure}") from None


def _keeps_state(saved: Rule | None, own: Rule | None, knows_betas: bool, serves: bool) -> bool:
    if saved is None or own is None:
        return saved is not None and not serves
    if saved.name != own.name:
        difference = f"optimizer {saved.name!r}, but the module has {own.name!r}"
    elif knows_betas and saved.betas != own.betas:
        difference = f"betas {saved.betas}, but the module has {own.betas}"
    else:
        return True
    if serves:
        return False
    raise ValueError(
        f"this was saved with the {difference}; to change it, load before you make the optimiser"
    )


def _with_initializers(settings: Settings, header: Header) -> list[Table]:
    saved, names = header.get("tables"), [table.name for table in settings.tables]
    if not isinstance(saved, dict) or not all(isinstance(each, dict) for each in saved.values()):
        raise ValueError(f"the saved tables cannot be {saved!r}")
    if set(saved) != set(names):
        raise ValueError(f"this has {_described(saved)}, but the module has {_described(names)}")
    tables = []
    for table in settings.tables:
        deviation = saved[table.name].get("init_std")
        if not isinstance(deviation, float) or not 0 <= deviation < 1e38:
            raise ValueError(f"the saved init_std cannot be {deviation!r}")
        tables.append(replace(table, seed=_checked(saved[table.name], "seed"), init_std=deviation))
    return tables


def _described(names: Iterable[str]) -> str:
    return "a single table" if list(names) == [""] else f"the tables {list(names)}"


def _checked(saved: Header, name: str) -> int:
    number = saved.get(name)
    if not isinstance(number, int) or not 0 <= number < 2**64:
        raise ValueError(f"the saved {name} cannot be {number!r}")
    return number
