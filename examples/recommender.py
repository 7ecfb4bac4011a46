"""Trains a 26-table click model with mixed precision, clipping and a scheduler.

The same loop then trains the same model on PyTorch's own EmbeddingBags, and the losses must agree.
So must those of a run that goes on from a checkpoint.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

import cubby.torch

WIDTHS = {f"feature {number}": 8 * (1 + number % 2) for number in range(26)}
BAG_SIZE = 2


def clicks(step: int, settings: argparse.Namespace, device: torch.device) -> tuple[Tensor, Tensor]:
    """Skewed ids by feature and sample, and clicks that follow the parity of the first two bags."""
    random = torch.Generator().manual_seed(step)
    spread = torch.rand(len(WIDTHS), settings.batch, BAG_SIZE, generator=random)
    ids = (settings.ids**spread).long() - 1
    chance = torch.sigmoid(2.0 * (ids[:2] % 2).sum((0, 2)) - 4)
    return ids.to(device), torch.bernoulli(chance, generator=random).to(device)


class PyTorchTables(nn.ModuleList):
    def forward(self, ids: Tensor) -> Tensor:
        return torch.cat([table(each) for table, each in zip(self, ids, strict=True)], 1)


class Run:
    """A model, and all that trains it. Only `table_optimizer` depends on whose tables it has."""

    def __init__(
        self,
        tables: nn.Module,
        table_optimizer: Callable[[nn.Module], torch.optim.Optimizer],
        settings: argparse.Namespace,
    ) -> None:
        torch.manual_seed(0)
        self.settings, self.device = settings, next(tables.parameters()).device
        head = nn.Sequential(nn.Linear(sum(WIDTHS.values()), 64), nn.Tanh(), nn.Linear(64, 1))
        self.model = nn.Sequential(tables, head.to(self.device))
        self.optimizers = [table_optimizer(tables), torch.optim.SGD(head.parameters(), 0.1, 0.9)]
        self.schedulers = [
            torch.optim.lr_scheduler.CosineAnnealingLR(each, settings.steps)
            for each in self.optimizers
        ]
        self.scaler = torch.amp.GradScaler(self.device.type, init_scale=1024)

    def step(self, number: int) -> float:
        ids, clicked = clicks(number, self.settings, self.device)
        self.model.zero_grad()
        with torch.autocast(self.device.type, torch.float16):
            scores = self.model(ids)[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(scores.float(), clicked)
        torch.autograd.backward(self.scaler.scale(loss))
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(self.model.parameters(), max_norm=0.1)
        for optimizer, scheduler in zip(self.optimizers, self.schedulers, strict=True):
            self.scaler.step(optimizer)
            scheduler.step()
        self.scaler.update()
        return loss.item()

    def train(self, steps: Iterable[int], title: str) -> list[float]:
        return [self.step(number) for number in tqdm(steps, title, disable=None)]

    def save(self, path: Path) -> None:
        parts = [self.model, *self.optimizers, *self.schedulers, self.scaler]
        torch.save([part.state_dict() for part in parts], path)  # type: ignore[attr-defined]

    def load(self, path: Path) -> None:
        parts = [self.model, *self.optimizers, *self.schedulers, self.scaler]
        for part, state in zip(parts, torch.load(path), strict=True):
            part.load_state_dict(state)  # type: ignore[attr-defined]


def new_tables() -> cubby.torch.EmbeddingBagCollection:
    return cubby.torch.EmbeddingBagCollection(WIDTHS, device_bytes=1 << 26, init_std=0.05, seed=0)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, usual in ("steps", 200), ("batch", 1024), ("ids", 10_000):
        parser.add_argument(f"--{name}", type=int, default=usual, help="by default %(default)s")
    settings = parser.parse_args(arguments)
    if min(vars(settings).values()) < 2:
        parser.error("each number must be 2 or more")

    def new_run() -> Run:
        return Run(
            new_tables(), lambda tables: cubby.torch.Adagrad(tables, 0.1, eps=1e-4), settings
        )

    run, resumed = new_run(), new_run()
    early, late = range(settings.steps // 2), range(settings.steps // 2, settings.steps)
    losses = run.train(early, "First half")
    with tempfile.TemporaryDirectory() as folder:
        run.save(Path(folder, "run.pt"))
        resumed.load(Path(folder, "run.pt"))
    losses += run.train(late, "Second half")
    if resumed.train(late, "From the checkpoint") != losses[late.start :]:
        raise SystemExit("The resumed run has other losses.")

    with torch.no_grad():
        every_id = torch.arange(settings.ids, device=run.device).expand(len(WIDTHS), -1)
        first_rows = new_tables()(every_id).split(list(WIDTHS.values()), 1)
    peer = PyTorchTables(
        nn.EmbeddingBag.from_pretrained(rows.clone(), freeze=False, mode="sum")
        for rows in first_rows
    )
    theirs = Run(
        peer, lambda tables: torch.optim.Adagrad(tables.parameters(), 0.1, eps=1e-4), settings
    ).train(range(settings.steps), "PyTorch")
    gap = max(abs(a - b) for a, b in zip(losses, theirs, strict=True))
    if gap > 1e-3:
        raise SystemExit(f"PyTorch's losses differ by up to {gap}.")
    print(f"On {run.device}, the loss went from {losses[0]:.3f} to {losses[-1]:.3f}.")
    print(f"The resumed run had the same losses, and PyTorch's were within {gap:.0e}.")


if __name__ == "__main__":
    main()
