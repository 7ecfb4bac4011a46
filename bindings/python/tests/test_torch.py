"""The modules of cubby.torch that take their own steps, against PyTorch's own."""

import runpy
from pathlib import Path

import pytest
from conftest import need
from torch_helpers import ROWS, WIDTH, assert_close, batch, make, rows_of, torch, train

import cubby

OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "adagrad": torch.optim.Adagrad,
    "adam": torch.optim.SparseAdam,
}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("mode", ["sum", "weighted", "mean", "max"])
@pytest.mark.parametrize("padding_idx", [None, 1])
def test_training_matches_pytorch(device, optimizer, mode, padding_idx):
    shared = {"mode": mode.replace("weighted", "sum"), "padding_idx": padding_idx}
    ours = make(device, optimizer=optimizer, **shared)
    theirs = torch.nn.EmbeddingBag.from_pretrained(rows_of(ours), freeze=False, **shared)
    stepper = OPTIMIZERS[optimizer](theirs.parameters())
    assert ours.lr == stepper.defaults["lr"]
    for step in range(8):
        ours.lr = stepper.param_groups[0]["lr"] = 0.01 * (1 + step)
        # Two uses of one table make one step.
        batches = [batch() for _ in range(1 + step % 2)]
        weights, target = torch.rand(100, requires_grad=True), torch.randn(20, WIDTH)
        results = []
        for module in ours, theirs:
            out = sum(module(*each, weights if mode == "weighted" else None) for each in batches)
            (out * target).sum().backward()
            results.append([out, weights.grad])
            weights.grad = None
        assert_close(*results, rtol=1e-4, atol=1e-4)
        # PyTorch has no sparse gradient for "max", so this marks the rows that were used.
        used = torch.cat([ids for ids, _ in batches]).unique()
        used = used[used != padding_idx] if padding_idx is not None else used
        theirs.weight.grad = torch.sparse_coo_tensor(
            used[None], theirs.weight.grad[used], (ROWS, WIDTH), check_invariants=True
        )
        with torch.sparse.check_sparse_tensor_invariants():
            stepper.step()
        stepper.zero_grad()
    assert_close(rows_of(ours), theirs.weight.detach(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("padding_idx", [None, 3])
def test_embedding_matches_pytorch(device, padding_idx):
    ours = make(device, cubby.torch.Embedding, lr=0.1, padding_idx=padding_idx)
    theirs = torch.nn.Embedding.from_pretrained(
        rows_of(ours), freeze=False, padding_idx=padding_idx
    )
    ids = torch.randint(9, (4, 5, 3), dtype=torch.int32).transpose(0, 2)
    for module in ours, theirs:
        module(ids).square().sum().backward()
    assert_close(rows_of(ours), theirs.weight.detach() - 0.1 * theirs.weight.grad)
    assert ours.num_rows == 9 - (padding_idx is not None)


def test_each_way_to_give_bags(device):
    plain, with_last = make(device, seed=4), make(device, seed=4, include_last_offset=True)
    ids = torch.tensor([[-(2**63), 2**63 - 1], [0, -1]])
    expected = make(device, cubby.torch.Embedding, seed=4)(ids).mean(1)
    assert_close(plain(ids), expected)
    assert_close(plain(ids.flatten(), torch.tensor([0, 2], dtype=torch.int32)), expected)
    assert_close(with_last(ids.flatten(), torch.tensor([0, 2, 4])), expected)
    assert_close(plain(ids[:, :0]), torch.zeros(2, WIDTH))
    assert plain(ids[:0]).shape == (0, WIDTH)
    plain(ids[:0]).sum().backward()
    assert not torch.equal(make(device)(ids), make(device)(ids))


def test_only_a_training_step_stores_rows(device):
    module, weights = make(device, mode="sum"), torch.ones(100, requires_grad=True)
    with torch.no_grad():
        module(*batch())
    module.eval()(*batch(), weights).sum().backward()
    torch.autograd.grad(module.train()(*batch(), weights).sum(), weights)
    module.requires_grad_(False)(*batch(), weights).sum().backward()
    make(device)(*batch()).sum().backward()  # Its module is gone by then.
    module.requires_grad_()
    assert module.num_rows == 0 and weights.grad.any()
    module(torch.tensor([[5]])).sum().backward()
    assert module.state_dict()["keys"].tolist() == [5]


def test_a_table_that_outgrows_the_device_has_the_same_bits(device):
    settings = {"optimizer": "adam", "seed": 3, "device": device}
    small, large = (cubby.torch.EmbeddingBag(64, size, **settings) for size in (1 << 15, 1 << 20))
    for module in small, large:
        torch.manual_seed(5)
        train(module, 10).flush()
    assert small.num_rows * 64 * 4 * 3 > 1 << 15
    assert torch.equal(rows_of(small), rows_of(large))


def test_given_rows_and_other_types(device):
    module = train(make(device, optimizer="rowwise_adagrad"))
    module.set_rows(torch.tensor([0]), torch.ones(1, WIDTH))
    before = rows_of(module)
    assert before[0].tolist() == [1] * WIDTH
    assert_close(rows_of(module.bfloat16()), before.bfloat16())
    assert rows_of(train(module).to("cpu")).dtype == torch.bfloat16


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_and_under_autocast(device, backend):
    eager, compiled = (make(device, mode="sum", optimizer="adagrad", seed=2) for _ in range(2))
    loss = torch.compile(lambda *given: compiled(*given).sum(), backend=backend, fullgraph=True)
    for step in range(3):
        eager.lr = compiled.lr = 0.1 * (1 + step)
        given = batch()
        with torch.autocast(device, torch.bfloat16):
            losses = loss(*given), eager(*given).sum()
        for each in losses:
            each.backward()
        assert_close(*losses)
    assert compiled.num_rows > 0
    assert_close(rows_of(compiled), rows_of(eager))


def test_inference_in_a_graph():
    need(gpu=True)
    with torch.device("cuda"):
        module = train(make("cuda")).eval()
        ids, offsets = batch()
        graph = torch.cuda.CUDAGraph()
        module(ids, offsets)
        with torch.cuda.graph(graph):
            out = module(ids, offsets)
        ids.copy_(batch()[0])
        train(module.train()).eval()
        graph.replay()
        assert_close(out, module(ids, offsets))


def test_errors_name_their_argument(device):
    module, ids = make(device, mode="sum"), torch.arange(4)
    for error, text, call in [
        (TypeError, "input must be", lambda: module(ids.float(), ids)),
        (TypeError, "offsets must be", lambda: module(ids, [0])),
        (ValueError, "offsets are needed", lambda: module(ids)),
        (ValueError, "offsets must be None", lambda: module(ids[None], ids)),
        (ValueError, "offsets .* from 0", lambda: (module(ids, ids[1:]), module.flush())),
        (ValueError, "offsets of .*bag", lambda: (module(ids, ids[[0, 3, 2]]), module.flush())),
        (ValueError, "input is on meta", lambda: module(ids.to("meta"), ids)),
        (ValueError, "per_sample_weights has shape", lambda: module(ids, ids, torch.ones(3))),
        (ValueError, "needs the mode", lambda: make(device)(ids, ids, torch.ones(4))),
        (ValueError, "lr must be", lambda: setattr(module, "lr", float("nan"))),
        (ValueError, "optimizer must be", lambda: make(device, optimizer="lion")),
        (TypeError, "dtype must be", module.double),
        (ValueError, "betas must be", lambda: make(device, optimizer="adam", betas=(0.9, 1))),
        (ValueError, "eps needs optimizer", lambda: make(device, optimizer=None, eps=1)),
        (ValueError, "max_rows must be", lambda: make(device, max_rows=0)),
        (TypeError, "embeddings must be", lambda: type(module).from_pretrained(ids)),
    ]:
        with pytest.raises(error, match=text):
            call()


def test_bad_offsets_in_inference_are_raised_by_the_next_call_with_no_flush(device):
    module, ids = make(device).eval(), torch.arange(4)
    with pytest.raises(ValueError, match="offsets"):
        module(ids, torch.tensor([0, 3, 2])).cpu()
        module(ids, ids)
    assert module(ids, ids).shape == (4, WIDTH)


@pytest.mark.parametrize("kind", ["Embedding", "EmbeddingBag"])
def test_pretrained_rows(device, kind):
    rows, ids = torch.randn(ROWS, WIDTH).half(), torch.randint(ROWS, (5, 1))
    frozen = getattr(cubby.torch, kind).from_pretrained(rows)
    assert_close(frozen(ids), getattr(torch.nn, kind).from_pretrained(rows)(ids))
    assert not frozen(ids).requires_grad and frozen.num_rows == ROWS
    tuned = getattr(cubby.torch, kind).from_pretrained(rows, False, ids=-torch.arange(ROWS), lr=1)
    tuned(torch.tensor([[-7]])).sum().backward()
    assert_close(tuned(torch.tensor([[-7], [-8]])).view(2, -1), torch.stack([rows[7] - 1, rows[8]]))


def test_a_limit_forgets_the_rows_that_go_unused(device):
    module = make(device, cubby.torch.Embedding, lr=1, init_std=0, max_rows=100)
    for step in range(100):
        module(torch.tensor([-1, *range(10 * step, 10 * step + 10)])).sum().backward()
        assert module.num_rows <= 100
    assert module(torch.tensor([-1, 0, 999]))[:, 0].tolist() == [-100, 0, -1]
    with pytest.raises(OverflowError, match="max_rows"):
        module(torch.arange(101)).sum().backward()


def test_a_prefetch_changes_no_row(device):
    module = cubby.torch.EmbeddingBag(64, 1 << 15, optimizer="adam", device=device)
    before = rows_of(train(module, 10))
    module.prefetch(torch.arange(ROWS).view(2, -1))
    assert torch.equal(rows_of(module), before)


def test_the_recommender(tmp_path, capsys):
    main = runpy.run_path(str(Path(__file__).parents[3] / "examples/recommender.py"))["main"]
    main(["--steps", "30", "--batch", "128", "--ids", "200"])
    assert "the same losses" in capsys.readouterr().out
