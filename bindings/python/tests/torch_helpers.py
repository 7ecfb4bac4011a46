"""What the tests of cubby.torch share. Importing it skips them without PyTorch."""

import pytest

import cubby

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

ROWS, WIDTH = 200, 6


def make(device, kind=None, width=WIDTH, optimizer="sgd", **settings):
    kind = kind or cubby.torch.EmbeddingBag
    return kind(width, 1 << 20, device=device, threads=1, optimizer=optimizer, **settings)


def rows_of(module):
    ids = torch.arange(ROWS, device=module.device)
    with torch.no_grad():
        return module(ids[:, None]).reshape(ROWS, -1)


def batch():
    offsets = torch.randint(100, (20,)).sort().values
    offsets[0] = 0
    return torch.randint(ROWS, (100,)) // torch.randint(1, 20, (100,)), offsets


def train(module, steps=3, optimizer=None):
    for _ in range(steps):
        module(*batch()).square().sum().backward()
        if optimizer:
            optimizer.step()
            optimizer.zero_grad()
    return module


def near(ours, theirs):
    assert_close(ours, theirs, rtol=2e-4, atol=2e-4)


class Collection(torch.nn.Module):
    """`EmbeddingBagCollection` from PyTorch's own modules."""

    def __init__(self, rows, features, modes, padding_idx=None):
        super().__init__()
        self.features = features
        self.tables = torch.nn.ModuleDict(
            {
                name: torch.nn.EmbeddingBag.from_pretrained(
                    each.clone(), False, mode=modes.get(name, "sum"), padding_idx=padding_idx
                )
                for name, each in rows.items()
            }
        )

    def forward(self, ids, offsets, weights=None):
        samples, pooled = (len(offsets) - 1) // len(self.features), []
        for index, name in enumerate(self.features):
            starts = offsets[index * samples :][:samples]
            own = slice(offsets[index * samples], offsets[(index + 1) * samples])
            factors = None if weights is None else weights[own]
            pooled.append(self.tables[name](ids[own], starts - own.start, factors))
        return torch.cat(pooled, 1)

    def rows(self):
        return torch.cat([self.tables[name].weight.detach() for name in self.features], 1)


def collection_rows(tables):
    """Side by side, for each feature."""
    with torch.no_grad():
        return tables(torch.arange(ROWS, device=tables.device).expand(len(tables.features), -1))


def ragged(bags, generator=None):
    """Ids, and offsets with a last one."""
    lengths = torch.randint(5, (bags,), generator=generator, device="cpu")
    ids = torch.randint(ROWS, (2, int(lengths.sum())), generator=generator, device="cpu").amin(0)
    offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
    return ids.to(torch.get_default_device()), offsets.to(torch.get_default_device())
