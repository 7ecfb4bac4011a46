"""What each rank runs for test_torch_distributed.py, which starts this file.

Every rank makes the batches of all, and so can check itself against one process.
"""

import contextlib
import datetime
import itertools
import sys
import traceback
from pathlib import Path

import pytest
import torch.distributed as dist
from torch_helpers import ROWS, Collection, collection_rows, near, ragged, torch

import cubby.torch

DDP = torch.nn.parallel.DistributedDataParallel
WIDTHS = {"user": 8, "item": 3, "tag": 5}
FEATURES = ["item", "user", "tag", "item"]
MIXED = {"item": "mean", "tag": "max"}
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def tables(sharded, **settings):
    group = dist.group.WORLD if sharded else None
    settings = {"features": FEATURES, "device": torch.get_default_device(), "threads": 1} | settings
    return cubby.torch.EmbeddingBagCollection(WIDTHS, 1 << 20, process_group=group, **settings)


class Model(torch.nn.Module):
    def __init__(self, tables):
        super().__init__()
        torch.manual_seed(0)
        self.tables, self.head = tables, torch.nn.Linear(19, 1)

    def forward(self, *given):
        pooled = self.tables(*given) if given else torch.ones(1, 19)
        return {"loss": self.head(pooled).square().sum() / 10}


def batches(number):
    """Each rank's. They are uneven, and at times empty."""
    random, sizes = torch.Generator().manual_seed(number), [7, 0, 12, 3]
    return [ragged(4 * sizes[(number + r) % 4], random) for r in range(dist.get_world_size())]


def train_beside_one_process(sharded, modes, is_own, passes=1, skips=False, **ddp):
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(rank)
    ours = tables(sharded, mode=modes, padding_idx=1, lr=0.1 if is_own else None)
    ours.set_rows("user", torch.tensor([2]), torch.full((1, 8), 0.0 if sharded else float(rank)))
    model = DDP(Model(ours), **ddp)
    _, user, tag, item = collection_rows(ours).split([3, 8, 5, 3], 1)
    assert not user[2].any()
    peer = Model(Collection({"user": user, "item": item, "tag": tag}, FEATURES, modes, 1))
    optimizers = [torch.optim.SGD(each.parameters(), 0.1) for each in (model, peer)]
    optimizers += [] if is_own else [cubby.torch.SGD(model, 0.1)]
    for step in range(5):
        for part in range(passes):
            given = batches(step * passes + part)
            given[step % ranks] = () if skips else given[step % ranks]
            with model.no_sync() if part + 1 < passes else contextlib.nullcontext():
                model(*given[rank])["loss"].backward()
            for each in given:
                if not each or len(each[1]) > 1:
                    (peer(*each)["loss"] / ranks).backward()
        if not is_own:
            near(*(torch.nn.utils.clip_grad_norm_(each.parameters(), 1) for each in (model, peer)))
        for each in optimizers:
            each.step()
            each.zero_grad(set_to_none=step % 2 == 0)
    rows = collection_rows(ours)
    near([rows, model.module.head.weight], [peer.tables.rows(), peer.head.weight])
    everyone = [None] * ranks
    dist.all_gather_object(everyone, (rows.cpu(), sum(ours.num_rows.values())))
    assert all(torch.equal(each, rows.cpu()) for each, _ in everyone)
    return [count for _, count in everyone]


@scenario
def replicas_match_one_process(folder):
    for is_own, passes in itertools.product([False, True], [1, 3]):
        train_beside_one_process(False, MIXED, is_own, passes)
    train_beside_one_process(False, {}, False, gradient_as_bucket_view=True)
    train_beside_one_process(False, {}, False, static_graph=True)


@scenario
def a_replica_that_is_not_used_still_follows(folder):
    for is_own in False, True:
        train_beside_one_process(False, {}, is_own, skips=True, find_unused_parameters=True)


@scenario
def replicas_stay_equal_in_unusual_loops(folder):
    def check_equal(model):
        everyone = [None] * dist.get_world_size()
        dist.all_gather_object(everyone, collection_rows(model.module.tables).cpu())
        assert all(torch.equal(each, everyone[0]) for each in everyone)
        return everyone[0]

    model = DDP(Model(tables(False, lr=0.1)), find_unused_parameters=True)
    ids = torch.full((4, 2), dist.get_rank())
    weights = torch.ones(4, 2, requires_grad=True)
    seen = [check_equal(model)]
    model.forward(ids)["loss"].backward()
    seen.append(check_equal(model))
    loss = model(ids, None, weights)["loss"]
    torch.autograd.grad(loss, weights, retain_graph=True)
    loss.backward()
    seen.append(check_equal(model))
    torch.compile(model, backend="aot_eager")(ids)["loss"].backward()
    seen.append(check_equal(model))
    assert not any(torch.equal(*each) for each in itertools.pairwise(seen))
    with pytest.raises(ValueError, match="not finite"):
        (model(ids)["loss"] * (torch.nan if dist.get_rank() == 1 else 1)).backward()
    assert torch.equal(check_equal(model), seen[-1])


@scenario
def shards_match_one_process(folder):
    for modes, is_own, passes in itertools.product([{}, MIXED], [False, True], [1, 2]):
        counts = train_beside_one_process(True, modes, is_own, passes)
    whole = train_beside_one_process(False, MIXED, True, 2)[0]
    assert sum(counts) == whole and max(counts) < 0.7 * whole


@scenario
def shards_give_the_gradients_of_weights_and_compile(folder):
    sharded, whole = (tables(each, seed=1, lr=0, padding_idx=1) for each in (True, False))
    compiled = torch.compile(sharded, backend="aot_eager", fullgraph=True)
    for number in range(3):
        ids, offsets = batches(number)[dist.get_rank()]
        weights, results = torch.rand(len(ids)), []
        for module in sharded, compiled, whole:
            own = weights.clone().requires_grad_()
            out = module(ids, offsets, own)
            out.square().sum().backward()
            results.append([out, own.grad])
        near(results[:2], [results[2]] * 2)
    sharded.prefetch(ids, offsets)


@scenario
def a_checkpoint_opens_on_any_ranks(folder):
    def step(module, number):
        module(*batches(number)[0]).square().sum().backward()

    sharded = tables(True, optimizer="adam", lr=0.1)
    for number in 0, 2:
        step(sharded, number)
    sharded.save(folder / "sharded", chunk_bytes=1000)
    whole, again, spread = (tables(each, optimizer="adam", lr=0.1) for each in (False, True, True))
    for module in whole, again:
        module.load(folder / "sharded")
    whole.save(folder / "whole")
    dist.barrier()
    spread.load(folder / "whole")
    modules = [whole, again, spread, tables(True, optimizer="adam", lr=0.1)]
    modules[-1].load_state_dict(sharded.state_dict())
    two = dist.new_group([0, 1])
    if dist.get_rank() < 2:
        settings = {"features": FEATURES, "optimizer": "adam", "lr": 0.1, "device": whole.device}
        modules.append(
            cubby.torch.EmbeddingBagCollection(WIDTHS, 1 << 20, process_group=two, **settings)
        )
        modules[-1].load(folder / "sharded")
    step(sharded, 3)
    expected = collection_rows(sharded)
    for module in modules:
        step(module, 3)
        near(collection_rows(module), expected)
    with pytest.raises(RuntimeError, match="rank . of . alone"):
        whole.load_state_dict(sharded.state_dict())


@scenario
def what_one_rank_refuses_fails_on_all(folder):
    is_odd, sharded = dist.get_rank() == 1, tables(True, lr=0.1)
    ids, offsets = batches(0)[0]
    sharded(ids, offsets).sum().backward()
    sharded.save(folder)
    before = collection_rows(sharded)

    def odd(wrong, right):
        return wrong if is_odd else right

    for text, call in [
        ("ids must be", lambda: sharded(odd(ids.float(), ids), offsets)),
        ("offsets must rise", lambda: sharded(ids, odd(offsets.flip(0), offsets))),
        ("offsets has", lambda: sharded.prefetch(ids, odd(offsets[1:], offsets))),
        ("not finite", lambda: (sharded(ids, offsets).sum() * odd(torch.nan, 1)).backward()),
        (
            "sharded lookups",
            lambda: sum([sharded(ids, offsets), sharded(ids, offsets)][is_odd:]).sum().backward(),
        ),
        ("No such file", lambda: sharded.load(folder / odd("absent", ""))),
        ("No such file", lambda: sharded.save(folder / odd("absent", ""))),
        (
            "in every rank",
            lambda: sharded(ids, offsets, torch.ones(len(ids), requires_grad=is_odd)),
        ),
        ("mode must be", lambda: tables(True, mode=odd("min", "sum"))),
        ("rank 1 has made", lambda: tables(True, mode=odd("max", "sum"))),
        ("max_rows", lambda: DDP(Model(tables(False, max_rows=odd(ROWS, None))))),
        ("join", lambda: DDP(Model(tables(False))).join().__enter__()),
    ]:
        with pytest.raises((TypeError, ValueError, RuntimeError, OSError), match=text):
            call()
        assert torch.equal(collection_rows(sharded), before)
    sharded.load(folder)
    assert torch.equal(collection_rows(sharded), before)


def main(rank, ranks, device, root):
    limit = datetime.timedelta(seconds=120)
    address = f"file://{root}/rendezvous"
    dist.init_process_group("gloo", address, limit, world_size=int(ranks), rank=int(rank))
    torch.set_num_threads(1)
    torch.set_default_device(device)
    for name, run in SCENARIOS.items():
        try:
            run(Path(root, name))
        except BaseException:
            Path(root, f"{name}.{rank}").write_text(traceback.format_exc())
            raise
        Path(root, f"{name}.{rank}").write_text("passed")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
