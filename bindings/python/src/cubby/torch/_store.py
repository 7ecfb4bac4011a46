"""A module's rows, behind calls that take and give tensors."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _arrays as arrays
from .. import _core
from .._core import Array, Context
from ._settings import Rule, Settings, state_width
from ._sums import Sums
from ._tensors import array_of, context_on, is_capturing

Chunk = Mapping[str, Tensor]
"""The `keys`, `rows` and `states` of some of a table's entries, on the CPU."""

CHUNK_BYTES = 8 << 20
# A table tells the ages of its rows apart by about this many parts of its limit.
_AGES = 32


class Batch(NamedTuple):
    ids: Tensor
    offsets: Tensor | None
    """From 0 to `len(ids)`. Without them, the bags have one size."""
    weights: Tensor | None
    samples: int
    table: int | None
    """Without it, there is a bag for each sample of each feature, with its table's mode."""
    mode: str
    padding: int | None


class Use(NamedTuple):
    """A lookup, and the gradient of its result."""

    batch: Batch
    gradients: Tensor


_retired: list[tuple[torch.device, _core.Tables]] = []


def _retire(device: torch.device, tables: _core.Tables) -> None:
    """Lookups may still be queued, on any stream. A wait for them would break a capture."""
    _retired.append((device, tables))
    while _retired and not is_capturing(device):
        torch.cuda.synchronize(_retired[-1][0])
        _retired.pop()


class Store:
    """Tables in one process. On a GPU, a call raises what earlier ones could not wait to raise."""

    rank = 0
    ranks = 1

    def __init__(self, settings: Settings, device: int) -> None:
        self.settings = settings
        self.device_index = device
        self.device = torch.device(arrays.device_name(device))
        self.dtype: torch.dtype = getattr(torch, settings.dtype)
        self.widths = [settings.tables[table].width for table in settings.features]
        self.width = sum(self.widths)
        self._widest = max(table.width for table in settings.tables)
        self._rule = settings.rule or Rule("sgd")
        self._tables = _core.Tables.make(
            [
                _core.TableOptions(
                    table.width,
                    _core.Pooling[self._local_mode(table.mode)],
                    table.expected_rows,
                    table.max_rows or 0,
                    table.init_std,
                    table.seed,
                )
                for table in settings.tables
            ],
            settings.features,
            settings.dtype,
            settings.device_bytes,
            settings.reserve_bytes,
            settings.threads,
            self._rule.native(settings.tables[0].seed),
            device,
        )
        if self.device.type == "cuda":
            finalizer = weakref.finalize(self, _retire, self.device, self._tables)
            finalizer.atexit = False

    def sibling(self, settings: Settings, device: int) -> "Store":
        """An empty store that is spread over the same processes."""
        return Store(settings, device)

    def together(self) -> AbstractContextManager[None]:
        """For work that must fail in all of those processes if it fails in one."""
        return nullcontext()

    def refuse(self, failure: Exception) -> None:
        """Takes the place of a lookup whose arguments are wrong."""

    def sizes(self) -> list[int]:
        return [self._tables.size(table) for table in range(len(self.settings.tables))]

    def steps(self) -> int:
        return self._tables.steps()

    def flush(self) -> None:
        self._tables.flush(context_on(self.device))

    def prefetch(self, batch: Batch) -> None:
        ctx = context_on(self.device)
        self._tables.prefetch(self._native(batch, ctx), ctx)

    def look_up(self, batch: Batch) -> Tensor:
        width = self.width if batch.table is None else self.settings.tables[batch.table].width
        out = torch.empty((batch.samples, width), dtype=self.dtype, device=self.device)
        ctx = context_on(self.device)
        self._tables.look_up(self._native(batch, ctx), array_of(out, ctx), ctx)
        return out

    def weight_gradients(self, use: Use) -> Tensor:
        """The gradient of each id's weight. For several features, it waits for the stream."""
        batch, features = use.batch, self.settings.features
        offsets = self.offsets_of(batch)
        positions = torch.arange(len(batch.ids), device=self.device)
        if len(batch.ids) == 0:
            return positions.float()
        samples = torch.searchsorted(offsets[1:-1], positions, right=True) % batch.samples
        counts = [len(batch.ids)]
        if len(features) > 1:
            counts = offsets[:: batch.samples].diff().tolist()
        parts = []
        for table, ids, rows, gradients in zip(
            features,
            torch.split(batch.ids, counts),
            torch.split(samples, counts),
            torch.split(use.gradients, self.widths, 1),
            strict=True,
        ):
            found = Store.look_up(
                self, Batch(ids, None, None, len(ids), table, "sum", batch.padding)
            )
            parts.append((found.float() * gradients[rows].float()).sum(1))
        return torch.cat(parts)

    def offsets_of(self, batch: Batch) -> Tensor:
        if batch.offsets is not None:
            return batch.offsets.long().contiguous()
        return torch.arange(self._bags(batch) + 1, device=self.device) * self._bag_size(batch)

    def no_sums(self) -> Sums:
        return Sums.empty(0, self._widest, self.device)

    def sum(self, uses: Sequence[Use]) -> list[Sums]:
        ctx = context_on(self.device)
        parts = [Sums.empty(len(batch.ids), self._widest, self.device) for batch, _ in uses]
        for use, sums in zip(uses, parts, strict=True):
            self._tables.sum(*self._native_use(use, ctx), sums.arrays, ctx)
        return parts

    def measure(self, sums: Sums, norm: Tensor) -> None:
        sums.measure(norm)

    def refuse_unless_finite(self, sums: Sums) -> None:
        """Waits, so that all ranks raise in the same call."""
        norm = torch.empty(1, dtype=torch.float32, device=self.device)
        self.measure(sums, norm)
        if not norm.isfinite():
            raise ValueError("cubby: a step was not taken, since its gradients were not finite")

    def step(self, given: Use | Sums, rule: Rule, rate: float | Tensor) -> None:
        if rule != self._rule:
            self._tables.set_optimizer(rule.native(self.settings.tables[0].seed))
            self._rule = rule
        ctx = context_on(self.device)
        number: float | Array
        if isinstance(rate, Tensor) and rate.is_cuda and rate.device == self.device:
            number = array_of(rate.float(), ctx)  # A graph's replay reads it anew.
        else:
            number = float(rate)
        if isinstance(given, Sums):
            self._tables.step_by_sums(given.arrays, number, ctx)
        else:
            self._tables.step(*self._native_use(given, ctx), number, ctx)

    def export(self, sink: Callable[[int, Chunk], object], chunk_bytes: int = CHUNK_BYTES) -> int:
        """Gives `sink` at least one chunk of each table. Returns the number of steps so far."""
        steps = 0

        def copy_out(*parts: Array) -> None:
            nonlocal steps
            width = self.settings.tables[table].width
            shapes = {"keys": (), "rows": (width,), "states": (state_width(self._rule, width),)}
            chunk = {}
            for (name, shape), part in zip(shapes.items(), parts, strict=True):
                dtype = getattr(torch, part.dtype)
                chunk[name] = torch.empty((parts[0].size, *shape), dtype=dtype, device="cpu")
                target = array_of(chunk[name].view(-1), arrays.HOST_CONTEXT)
                _core.copy(part, target, arrays.HOST_CONTEXT)
            steps = self.steps()  # No step can run during an export.
            sink(table, chunk)

        for table in range(len(self.settings.tables)):
            self._tables.export_entries(table, copy_out, chunk_bytes, context_on(self.device))
        return steps

    def insert(self, table: int, chunk: Chunk, steps: int) -> int:
        """Returns the number of entries that belong here. Without `states`, theirs start anew."""
        states = chunk.get("states", torch.empty(0, dtype=torch.float32, device="cpu"))
        keys, rows, floats = (
            array_of(each.cpu(), arrays.HOST_CONTEXT)
            for each in (chunk["keys"], chunk["rows"].to(self.dtype), states)
        )
        self._tables.import_entries(table, keys, rows, floats, steps, context_on(self.device))
        return keys.size

    def load(self, table: int, chunk: Chunk, steps: int) -> int:
        """`insert` for what was exported, whose order tells which rows `max_rows` is to keep."""
        limit, size = self.settings.tables[table].max_rows, max(len(chunk["keys"]), 1)
        length = size if limit is None else -(-limit // _AGES)
        return sum(
            self.insert(table, {name: each[i : i + length] for name, each in chunk.items()}, steps)
            for i in range(0, size, length)
        )

    def copy_to(self, other: "Store") -> None:
        """Converts the rows, and keeps the optimiser's state if `other` has the same rule."""
        has_state = self._rule.name == other._rule.name
        names = ("keys", "rows", "states") if has_state else ("keys", "rows")
        self.flush()
        steps = self.steps() if has_state else 0

        def insert(table: int, chunk: Chunk) -> None:
            other.load(table, {name: chunk[name] for name in names}, steps)

        self.export(insert)

    def _local_mode(self, mode: str) -> str:
        return mode

    def _bags(self, batch: Batch) -> int:
        return batch.samples * (len(self.widths) if batch.table is None else 1)

    def _bag_size(self, batch: Batch) -> int:
        return batch.ids.shape[0] // self._bags(batch) if batch.samples else 1

    def _native_use(self, use: Use, ctx: Context) -> tuple[_core.Batch, Array]:
        if use.gradients.device != self.device:
            raise RuntimeError("cubby: the module has moved to another device since its lookup")
        return self._native(use.batch, ctx), array_of(use.gradients.to(self.dtype), ctx)

    def _native(self, batch: Batch, ctx: Context) -> _core.Batch:
        ids, offsets, weights, _, table, mode, padding = batch
        size, bags = self._bag_size(batch), None
        if size == 0:
            offsets = self.offsets_of(batch)
        is_pooled = size != 1 or table is None or padding is not None
        if is_pooled or offsets is not None or weights is not None:
            bags = _core.Bags(
                None if offsets is None else array_of(offsets, ctx),
                size,
                None if weights is None else array_of(weights, ctx),
                _core.Pooling[mode],
                padding,
            )
        return _core.Batch(table, array_of(ids, ctx), bags)
