"""What becomes of a module's gradients, from the end of a backward pass to the step."""

import itertools
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace

import torch
from torch import Tensor

from .. import _arrays as arrays
from ._collectives import Group
from ._gradient import PROXY_SIZE, Gradient
from ._settings import Rule, Settings, Table
from ._store import Store, Use
from ._sums import Sums
from ._tensors import is_capturing

_numbers = itertools.count()
# The budget of rows that wait on the CPU, which is enough for the widest.
_PARKED_BYTES = 256 << 20


class Trainer:
    def __init__(self, store: Store) -> None:
        self.number = next(_numbers)
        self.store = store
        self.proxy = torch.nn.Parameter(
            torch.zeros(PROXY_SIZE, dtype=torch.float32, device=store.device)
        )
        self.gradient = Gradient(self.proxy)
        self.lock = threading.RLock()
        self.rule: Rule | None = None
        """What trains the tables. While they are frozen, they may lack its state."""
        self.rate: float | None = None
        """It is set if each backward pass ends with a step."""
        # The same facts for `torch.compile`, which would compile again for each rate.
        self.steps_itself = False
        self.has_optimizer = False
        self.is_under_ddp = False
        # What DDP has asked of the next backward pass.
        self.replicas: Group | None = None
        self.is_postponed = False

    def train_by(self, rule: Rule, rate: float | None) -> None:
        """Without `rate`, an optimiser object takes the steps."""
        with self.lock:
            if self.proxy.requires_grad:
                self._make_state(rule)
            self.rule, self.rate = rule, rate
            self.steps_itself, self.has_optimizer = rate is not None, rate is None

    def begin_pass(self) -> None:
        with self.lock:
            if self.has_optimizer:
                self.gradient.prepare_to_add()

    def end_pass(self, uses: Sequence[Use]) -> None:
        with self.lock:
            replicas, is_postponed = self.replicas, self.is_postponed
            self.replicas, self.is_postponed = None, False
            gradient = self.gradient
            if not self.has_optimizer:
                self.proxy.grad = None
            if self.rule is None:
                if uses:
                    raise RuntimeError(
                        "cubby: this table is trainable, but has no optimiser; make one, such as "
                        "cubby.torch.Adagrad(model), or freeze it with requires_grad_(False)"
                    )
                return
            steps_now = self.rate is not None and not is_postponed
            given: Use | Sums | None
            if replicas is not None:
                given = gradient.sums = self._average(uses, replicas)
            elif steps_now and len(uses) == 1 and gradient.sums is None:
                given = uses[0]
            else:
                given = gradient.sums = self._add(uses)
            if self.rate is None:
                gradient.show(self.store)
            elif steps_now and given is not None:
                gradient.clear()
                with replicas.together() if replicas else nullcontext():
                    if replicas and isinstance(given, Sums):
                        self.store.refuse_unless_finite(given)
                    self._make_state(self.rule)
                    self.store.step(given, self.rule, self.rate)

    def step(self, rule: Rule, rate: float | Tensor) -> None:
        with self.lock:
            if not self.has_optimizer or self.rule is None or self.rule.name != rule.name:
                raise RuntimeError("cubby: a later optimiser has taken this one's table over")
            self.gradient.follow()
            if self.gradient.sums is not None:
                start = rule.initial_accumulator_value  # A state dict may have changed it.
                if start != self.rule.initial_accumulator_value:
                    self.rule = replace(self.rule, initial_accumulator_value=start)
                self._make_state(self.rule)
                self.store.step(self.gradient.sums, rule, rate)
            self.gradient.note_step()

    def zero_grad(self, set_to_none: bool) -> None:
        with self.lock:
            if set_to_none:
                self.proxy.grad = None
            elif self.proxy.grad is not None:
                self.proxy.grad.zero_()
            # A graph's next replay fills the sums again.
            if set_to_none or not self.gradient.is_in_graph:
                self.gradient.clear()

    def rebuild(
        self, settings: Settings, device: int, fill: Callable[[Store], None] | None = None
    ) -> None:
        """Replaces the store by one that `fill` fills, or by a copy. A failure changes nothing."""
        with self.lock:
            own, own_device = self.store.settings, self.store.device_index
            if fill is None:
                sized = map(Table.expecting, settings.tables, self.store.sizes())
                settings = replace(settings, tables=tuple(sized))
            try:
                self._replace_store(settings, device, fill)
            except BaseException as failure:
                if self.store.settings is not own:
                    traceback.clear_frames(failure.__traceback__)  # They hold the new store.
                    self._move(own, own_device)
                raise
            self.gradient.move_to(self.store.device)

    def _replace_store(
        self, settings: Settings, device: int, fill: Callable[[Store], None] | None
    ) -> None:
        """If there is no room for two stores, the old rows wait on the CPU."""
        with self.store.together():
            try:
                new = self.store.sibling(settings, device)
            except MemoryError:
                if device != self.store.device_index:
                    raise
                new = None
            if new is None:
                budget = min(self.store.settings.device_bytes, _PARKED_BYTES)
                self._move(replace(self.store.settings, device_bytes=budget), arrays.HOST)
                new = self.store.sibling(settings, device)
            (fill or self.store.copy_to)(new)
        self.store = new

    def _move(self, settings: Settings, device: int) -> None:
        new = self.store.sibling(settings, device)
        self.store.copy_to(new)
        self.store = new

    def _make_state(self, rule: Rule) -> None:
        """Rows keep any state of the same kind, as they have after a checkpoint was loaded."""
        held = self.store.settings.rule
        if held == rule:
            return
        settings, held = replace(self.store.settings, rule=rule), held or Rule("sgd")
        has_same_start = held.initial_accumulator_value == rule.initial_accumulator_value
        if held.name == rule.name and has_same_start:
            self.store.settings = settings
        else:
            self.rebuild(settings, self.store.device_index)

    def _add(self, uses: Sequence[Use]) -> Sums | None:
        earlier = self.gradient.sums
        parts = self.store.sum(uses)
        if earlier is not None:
            # Only a wait can drop the unused entries, which would pile up.
            parts.insert(0, earlier if is_capturing(self.store.device) else earlier.in_use())
        return Sums.concatenate(parts).merged() if len(parts) > 1 else next(iter(parts), None)

    def _average(self, uses: Sequence[Use], replicas: Group) -> Sums | None:
        """Every rank adds up the same entries in the same order, and so gets the same bits."""
        with replicas.together():
            sums = self._add(uses)
            own = self.store.no_sums() if sums is None else sums.in_use()
        counts = replicas.gather([len(own.keys), int(sums is not None)])
        if not counts[:, 1].any():
            return None
        sizes = counts[:, 0].tolist()
        total = Sums(*(replicas.concatenate(each, sizes) for each in own)).merged()
        total.scale(1 / replicas.ranks)
        return total
