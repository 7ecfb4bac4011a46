"""cubby.torch, against PyTorch's own modules and optimisers."""

import copy
import json
import pickle
import runpy
from pathlib import Path

import pytest
from conftest import need

import cubby

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

ROWS, WIDTH = 200, 6
OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "adagrad": torch.optim.Adagrad,
    "adam": torch.optim.SparseAdam,
}


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need(gpu=request.param == "cuda")
    torch.manual_seed(1)
    with torch.device(request.param):
        yield request.param


def make(device, kind=None, width=WIDTH, **settings):
    return (kind or cubby.torch.EmbeddingBag)(width, 1 << 20, device=device, threads=1, **settings)


def rows_of(module):
    ids = torch.arange(ROWS, device=module.device)
    with torch.no_grad():
        return module(ids[:, None]).reshape(ROWS, -1)


def batch():
    offsets = torch.randint(100, (20,)).sort().values
    offsets[0] = 0
    return torch.randint(ROWS, (100,)) // torch.randint(1, 20, (100,)), offsets


def train(module, steps=3):
    for _ in range(steps):
        module(*batch()).square().sum().backward()
    return module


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
        with torch.autocast(device):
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


def through_state_dict(module, fresh, folder):
    files = need("safetensors.torch")
    files.save_file(torch.nn.Sequential(module).state_dict(), folder / "all")
    torch.nn.Sequential(fresh).load_state_dict(files.load_file(folder / "all"))
    return fresh


def through_folder(module, fresh, folder):
    module.save(folder, chunk_bytes=500)
    fresh.load(folder)
    return fresh


@pytest.mark.parametrize(
    "again",
    [
        through_state_dict,
        through_folder,
        lambda module, *_: pickle.loads(pickle.dumps(module)),
        lambda module, *_: copy.deepcopy(module),
    ],
)
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("steps", [0, 3])
def test_training_goes_on_with_the_same_bits(device, tmp_path, again, optimizer, steps):
    first = train(make(device, optimizer=optimizer), steps)
    second = again(first, train(make(device, optimizer=optimizer)), tmp_path)
    for module in first, second:
        torch.manual_seed(5)
        train(module)
    assert torch.equal(rows_of(first), rows_of(second)) and first.num_rows == second.num_rows


def test_an_interrupted_save_leaves_the_last_one(device, tmp_path, monkeypatch):
    module = train(make(device))
    (tmp_path / "notes.txt").write_text("mine")
    module.save(tmp_path, chunk_bytes=200)
    saved, files = rows_of(module), set(tmp_path.iterdir())
    chunks = iter(range(2))

    def write_two_chunks(chunk):
        if next(chunks, None) is None:
            raise KeyboardInterrupt
        return b"half"

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("safetensors.torch.save", write_two_chunks)
        train(module).save(tmp_path, chunk_bytes=200)
    assert set(tmp_path.iterdir()) == files
    module.load(tmp_path)
    assert torch.equal(rows_of(module), saved)
    module.save(tmp_path)
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("name", "change", "text"),
    [
        ("*.safetensors", lambda old: old[:-1], "bytes, but was saved with"),
        ("*.safetensors", lambda old: old[:-1] + bytes([old[-1] ^ 1]), "checksum"),
        ("index.json", lambda old: old[:-9], "index.json is damaged"),
        ("index.json", lambda old: old.replace(b'"cubby-', b'"../cubby-'), "index.json is damaged"),
        ("index.json", lambda old: old.replace(b'"version": 1', b'"version": 2'), "format 2"),
        ("index.json", lambda old: old.replace(b'"sgd"', b'"adam"'), "optimizer 'adam'"),
    ],
)
def test_a_bad_checkpoint_changes_nothing(tmp_path, name, change, text):
    train(make("cpu")).save(tmp_path, chunk_bytes=200)
    path = max(tmp_path.glob(name))
    path.write_bytes(change(path.read_bytes()))
    module = train(make("cpu"))
    before = rows_of(module)
    with pytest.raises(ValueError, match=text):
        module.load(tmp_path)
    assert torch.equal(rows_of(module), before)


def test_a_state_of_another_width_changes_nothing(tmp_path):
    module, wider = train(make("cpu")), train(make("cpu", width=7))
    before = rows_of(module)
    wider.save(tmp_path)
    with pytest.raises(ValueError, match=r"rows is torch.float32 of shape \(\d+, 7\)"):
        module.load(tmp_path)
    with pytest.raises(RuntimeError, match=r"rows is torch.float32 of shape \(\d+, 7\)"):
        module.load_state_dict(wider.state_dict())
    assert torch.equal(rows_of(module), before)


def test_a_state_of_format_1_opens():
    header = {"version": 1, "optimizer": "adagrad", "steps": 9, "seed": 3, "init_std": 0.0}
    module = make("cpu", width=1, optimizer="adagrad", lr=1)
    module.load_state_dict(
        {
            "header": torch.tensor(list(json.dumps(header).encode()), dtype=torch.uint8),
            "keys": torch.tensor([2]),
            "rows": torch.tensor([[1.0]]),
            "states": torch.tensor([[3.0]]),
        }
    )
    module(torch.tensor([[2]])).sum().backward()
    assert rows_of(module)[:3, 0].tolist() == [0, 0, 0.5]


def test_errors_name_their_argument(device):
    module, ids = make(device, mode="sum"), torch.arange(4)
    for error, text, call in [
        (TypeError, "input must be", lambda: module(ids.float(), ids)),
        (TypeError, "offsets must be", lambda: module(ids, [0])),
        (ValueError, "offsets are needed", lambda: module(ids)),
        (ValueError, "offsets must be None", lambda: module(ids[None], ids)),
        (ValueError, "offsets must run from 0", lambda: module(ids, ids[1:])),
        (ValueError, "offsets of bag 1", lambda: module(ids, torch.tensor([0, 3, 2]))),
        (ValueError, "input is on meta", lambda: module(ids.to("meta"), ids)),
        (ValueError, "per_sample_weights has shape", lambda: module(ids, ids, torch.ones(3))),
        (ValueError, "needs the mode", lambda: make(device)(ids, ids, torch.ones(4))),
        (ValueError, "lr must be", lambda: setattr(module, "lr", float("nan"))),
        (ValueError, "optimizer must be", lambda: make(device, optimizer="lion")),
        (TypeError, "dtype must be", module.double),
    ]:
        with pytest.raises(error, match=text):
            call()


def test_the_recommender(tmp_path, capsys):
    main = runpy.run_path(str(Path(__file__).parents[3] / "examples/recommender.py"))["main"]
    main(["--steps", "30", "--batch", "256", "--users", "50", "--items", "50"])
    assert "the same losses" in capsys.readouterr().out
