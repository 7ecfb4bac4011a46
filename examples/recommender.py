"""Trains a small recommender on generated clicks, beside PyTorch's own EmbeddingBag.

It checks that the losses agree, and that training goes on from a checkpoint with the same result.
"""

import argparse
import tempfile
from collections.abc import Iterable

import torch
from torch import Tensor
from tqdm import tqdm

import cubby.torch

WIDTH = 16
HISTORY = 4
RATE = 0.1

Clicks = tuple[Tensor, Tensor, Tensor]


def clicks(step: int, settings: argparse.Namespace, device: torch.device) -> Clicks:
    """A user's id with some items that they liked, an item, and whether they clicked on it.

    Users like the items whose number has the parity of their own, and ids are users and then items.
    """
    random = torch.Generator().manual_seed(step)
    users = torch.randint(settings.users, (settings.batch, 1), generator=random)
    liked = torch.randint(settings.items // 2, (settings.batch, HISTORY), generator=random)
    items = torch.randint(settings.items, (settings.batch, 1), generator=random)
    chance = torch.where((users + items) % 2 == 0, 0.9, 0.1)[:, 0]
    return (
        torch.cat([users, settings.users + 2 * liked + users % 2], 1).to(device),
        (settings.users + items).to(device),
        torch.bernoulli(chance, generator=random).to(device),
    )


def backward(table: torch.nn.Module, batch: Clicks) -> float:
    """Returns the loss. For cubby's table, this is the whole of a training step."""
    users, items, clicked = batch
    scores = (table(users) * table(items)).sum(1)
    loss = torch.nn.functional.binary_cross_entropy_with_logits(scores, clicked)
    torch.autograd.backward(loss)
    return loss.item()


def new_table() -> cubby.torch.EmbeddingBag:
    return cubby.torch.EmbeddingBag(
        WIDTH, device_bytes=1 << 24, optimizer="adagrad", lr=RATE, init_std=0.1, eps=1e-6
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, usual in ("steps", 300), ("batch", 4096), ("users", 20_000), ("items", 5000):
        parser.add_argument(f"--{name}", type=int, default=usual, help="by default %(default)s")
    settings = parser.parse_args(arguments)
    if min(vars(settings).values()) < 2:
        parser.error("each number must be 2 or more")

    def train(table: cubby.torch.EmbeddingBag, steps: Iterable[int], title: str) -> list[float]:
        return [
            backward(table, clicks(step, settings, table.device))
            for step in tqdm(steps, title, disable=None)
        ]

    torch.manual_seed(0)
    table = new_table()
    with torch.no_grad():
        first_rows = table(
            torch.arange(settings.users + settings.items, device=table.device)[:, None]
        )
    early, late = range(settings.steps // 2), range(settings.steps // 2, settings.steps)
    with tempfile.TemporaryDirectory() as folder:
        losses = train(table, early, "First half")
        table.save(folder)
        losses += train(table, late, "Second half")
        resumed = new_table()
        resumed.load(folder)
    if train(resumed, late, "From the checkpoint") != losses[late.start :]:
        raise SystemExit("The resumed run has other losses.")

    peer = torch.nn.EmbeddingBag.from_pretrained(first_rows, freeze=False)
    optimizer = torch.optim.Adagrad(peer.parameters(), lr=RATE, eps=1e-6)
    for step in tqdm(range(settings.steps), "PyTorch", disable=None):
        optimizer.zero_grad()
        loss = backward(peer, clicks(step, settings, table.device))
        optimizer.step()
        if abs(loss - losses[step]) > 1e-3:
            raise SystemExit(f"At step {step} the loss is {losses[step]}, but PyTorch has {loss}.")
    print(f"On {table.device}, the loss went from {losses[0]:.3f} to {losses[-1]:.3f}.")
    print("PyTorch and the resumed run had the same losses.")


if __name__ == "__main__":
    main()
