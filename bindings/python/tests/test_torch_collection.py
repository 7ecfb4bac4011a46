"""`EmbeddingBagCollection`, against one of PyTorch's modules for each table."""

import pytest
from torch_helpers import ROWS, Collection, assert_close, collection_rows, near, ragged, torch

import cubby

WIDTHS = {"user": 8, "item": 3, "tag": 130}
FEATURES = ["item", "user", "tag", "item"]


def make(device, **settings):
    return cubby.torch.EmbeddingBagCollection(
        WIDTHS, 1 << 20, features=FEATURES, device=device, threads=1, **settings
    )


@pytest.mark.parametrize("modes", [{}, {"item": "mean", "tag": "max"}], ids=["weighted", "mixed"])
@pytest.mark.parametrize("padding_idx", [None, 1])
@pytest.mark.parametrize("form", ["own step", "optimizer", "compiled"])
def test_training_matches_pytorch(device, modes, padding_idx, form):
    rows = {name: torch.randn(ROWS, width) for name, width in WIDTHS.items()}
    theirs = Collection(rows, FEATURES, modes, padding_idx)
    ours = cubby.torch.EmbeddingBagCollection.from_pretrained(
        rows, False, features=FEATURES, mode=modes, padding_idx=padding_idx
    )
    optimizers = [torch.optim.SGD(theirs.parameters(), 0.1)]
    if form == "own step":
        ours.lr = 0.1
    else:
        optimizers.append(cubby.torch.SGD(ours, 0.1))
    call = torch.compile(ours, backend="aot_eager", fullgraph=True) if form == "compiled" else ours
    for samples in 9, 20, 1, 33:
        ids, offsets = ragged(len(FEATURES) * samples)
        target, results = torch.randn(samples, ours.output_dim), []
        weights = None if modes else torch.rand(len(ids))
        for module in call, theirs:
            own = None if modes else weights.clone().requires_grad_()
            out = module(ids, offsets, own)
            (out * target).sum().backward()
            results.append([out, None if modes else own.grad])
        near(*results)
        for each in optimizers:
            each.step()
            each.zero_grad()
    kept = torch.arange(ROWS) != (padding_idx or -1)
    near(collection_rows(ours)[kept], theirs.rows()[kept])
    torch.compiler.reset()


def test_each_way_to_give_bags(device):
    tables, ids = make(device, lr=1), torch.randint(-(2**62), 2**62, (4, 5, 2))
    offsets = torch.arange(21, dtype=torch.int32) * 2
    assert_close(tables(ids), tables(ids.flatten(), offsets))
    assert_close(tables(ids), tables(ids[..., 0]) + tables(ids[..., 1]))
    assert_close(tables(ids[..., :0]), torch.zeros(5, 144))
    for empty in (ids[:, :0],), (ids.flatten()[:0], offsets[:1]):
        assert tables(*empty).shape == (0, 144)
        tables(*empty).sum().backward()
    tables.prefetch(ids)
    assert tables.num_rows == {"user": 0, "item": 0, "tag": 0}


def test_tables_have_their_own_seeds_and_limits(device):
    tables = make(device, lr=1, seed=1, max_rows={"user": 50}, init_std={"tag": 0})
    item, user, tag, again = collection_rows(tables).split([3, 8, 130, 3], 1)
    assert torch.equal(item, again) and not torch.equal(item, user[:, :3]) and not tag.any()
    for ids in torch.arange(ROWS).split(10):
        tables(ids.expand(4, -1)).sum().backward()
    assert 40 < tables.num_rows.pop("user") <= 50 and tables.num_rows["item"] == ROWS


def test_errors_name_their_argument(device):
    tables, ids = make(device, mode={"tag": "mean"}), torch.arange(4)
    collection = cubby.torch.EmbeddingBagCollection
    for error, text, call in [
        (TypeError, "ids must be", lambda: tables(ids.float())),
        (ValueError, "ids is on meta", lambda: tables(ids.to("meta"))),
        (ValueError, r"ids must have the shape \(4,", lambda: tables(ids.view(2, 2))),
        (ValueError, "ids must have one axis", lambda: tables(ids[None], ids)),
        (ValueError, "offsets has 4 elements", lambda: tables(ids, ids)),
        (
            ValueError,
            "offsets",
            lambda: (tables(ids, torch.tensor([0, 3, 2, 4, 4])), tables.flush()),
        ),
        (ValueError, "not 'mean'", lambda: tables(ids[:, None], None, torch.ones(4, 1))),
        (ValueError, "table must be one of", lambda: tables.set_rows("shop", ids, ids)),
        (ValueError, "mode names 'shop'", lambda: make(device, mode={"shop": "sum"})),
        (ValueError, "mode must be", lambda: make(device, mode="min")),
        (ValueError, "width of 'a'", lambda: collection({"a": 0}, 1 << 20)),
        (ValueError, "tables must map", lambda: collection([8], 1 << 20)),
        (ValueError, "features must name", lambda: collection({"a": 1}, 1 << 20, features=["b"])),
    ]:
        with pytest.raises(error, match=text):
            call()
