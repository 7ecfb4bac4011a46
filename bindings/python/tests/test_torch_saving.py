"""State dicts, pickles and checkpoints of cubby.torch."""

import copy
import json
import pickle
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import stored
from conftest import need
from torch_helpers import WIDTH, collection_rows, make, ragged, rows_of, torch, train

import cubby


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


def without_chunk(text, position):
    index = json.loads(text)
    del index["chunks"][position]
    return json.dumps(index).encode()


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
        ("index.json", lambda old: without_chunk(old, 1), r"lists \d+ of the \d+ chunks"),
        ("index.json", lambda old: without_chunk(old, -1), r"lists \d+ of the \d+ chunks"),
        ("index.json", lambda old: old[:-9], "index.json is damaged"),
        ("index.json", lambda old: old.replace(b'"cubby-', b'"../cubby-'), "index.json is damaged"),
        ("index.json", lambda old: old.replace(b'"version": 2', b'"version": 3'), "format 3"),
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


@pytest.mark.parametrize("position", [0, 1, 2])
def test_an_index_of_format_1_that_lacks_a_chunk_is_refused(tmp_path, position):
    folder = shutil.copytree(Path(__file__).parent / "format_1/adam_checkpoint", tmp_path / "copy")
    index = folder / "index.json"
    index.write_bytes(without_chunk(index.read_bytes(), position))
    with pytest.raises(ValueError, match="lists 2 of the 3 chunks"):
        stored.new_module("adam", seed=0).load(folder)


def test_ctrl_c_during_a_load_leaves_the_old_table(device, tmp_path, monkeypatch):
    train(make(device)).save(tmp_path, chunk_bytes=200)
    module, files, calls = train(make(device)), need("safetensors.torch"), iter(range(2))
    before, load = rows_of(module), files.load

    def load_two_chunks(contents):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return load(contents)

    monkeypatch.setattr(files, "load", load_two_chunks)
    with pytest.raises(KeyboardInterrupt):
        module.load(tmp_path)
    assert torch.equal(rows_of(module), before)


def test_a_load_with_no_room_for_two_tables(device, tmp_path, monkeypatch):
    saved, module = train(make(device)), train(make(device))
    saved.save(tmp_path, chunk_bytes=200)
    before, store = rows_of(module), type(module.trainer.store)
    sibling, held = store.sibling, weakref.WeakSet([module.trainer.store])

    def one_at_a_time(self, settings, device):
        is_full_size = settings.device_bytes == 1 << 20
        if is_full_size and held:
            raise MemoryError
        made = sibling(self, settings, device)
        held.update([made] if is_full_size else [])
        return made

    monkeypatch.setattr(store, "sibling", one_at_a_time)
    monkeypatch.setattr("cubby.torch._trainer._PARKED_BYTES", 1 << 16)
    last = max(tmp_path.glob("*.safetensors"))
    whole = last.read_bytes()
    last.write_bytes(whole[:-1])
    with pytest.raises(ValueError, match="bytes"):
        module.load(tmp_path)
    assert torch.equal(rows_of(module), before) and module.trainer.store in held
    last.write_bytes(whole)
    module.load(tmp_path)
    assert torch.equal(rows_of(module), rows_of(saved)) and module.device == saved.device


def test_a_list_of_parameters_can_be_pickled():
    (opened,) = pickle.loads(pickle.dumps(list(make("cpu").parameters())))
    assert not opened.any()


def test_other_betas_are_refused(tmp_path):
    saved = train(make("cpu", optimizer="adam", betas=(0.5, 0.9)))
    saved.save(tmp_path)
    with pytest.raises(ValueError, match=r"betas \(0.5, 0.9\)"):
        make("cpu", optimizer="adam").load(tmp_path)
    with pytest.raises(RuntimeError, match="betas"):
        make("cpu", optimizer="adam").load_state_dict(saved.state_dict())


@pytest.mark.parametrize("again", [through_state_dict, through_folder])
def test_any_checkpoint_loads_for_serving(device, tmp_path, again):
    trained = train(make(device, optimizer="adam"))
    rows = rows_of(trained)
    assert torch.equal(rows_of(again(trained, make(device, optimizer=None), tmp_path)), rows)
    halved = again(trained, make(device, optimizer=None).half(), tmp_path)
    assert torch.equal(rows_of(halved)[:5], rows[:5].half())
    for optimizer in None, "adagrad":
        frozen = make(device, optimizer=optimizer).eval().requires_grad_(False)
        assert torch.equal(rows_of(again(trained, frozen, tmp_path)), rows)
        assert frozen.state_dict()["states"].numel() == 0


def test_a_checkpoint_that_is_over_the_limit_is_refused(tmp_path):
    train(make("cpu")).save(tmp_path, chunk_bytes=200)
    module = make("cpu", max_rows=20)
    with pytest.raises(ValueError, match="max_rows"):
        module.load(tmp_path)
    assert module.num_rows == 0


@pytest.mark.parametrize("way", ["load first", "optimizer first", "pickle", "deepcopy"])
def test_an_optimizer_object_resumes_with_the_same_bits(device, way):
    first = make(device, optimizer=None)
    stepper = cubby.torch.Adam(first, lr=0.1, betas=(0.5, 0.9))
    train(first, optimizer=stepper)
    stepper.param_groups[0]["lr"] = 0.05
    second = make(device, optimizer=None)
    if way == "load first":
        second.load_state_dict(first.state_dict())
        resumed = cubby.torch.Adam(second)
        resumed.load_state_dict(stepper.state_dict())
    elif way == "optimizer first":
        resumed = cubby.torch.Adam(second, lr=0.05, betas=(0.5, 0.9))
        second.load_state_dict(first.state_dict())
    elif way == "pickle":
        resumed, second = pickle.loads(pickle.dumps((stepper, first)))
    else:
        second, resumed = copy.deepcopy((first, stepper))
    for module, optimizer in (first, stepper), (second, resumed):
        torch.manual_seed(5)
        train(module, optimizer=optimizer)
    assert torch.equal(rows_of(first), rows_of(second))


def test_adagrad_takes_its_first_sum_from_a_state_dict(device):
    first, second = make(device, optimizer=None), make(device, optimizer=None)
    stepper = cubby.torch.Adagrad(first, initial_accumulator_value=0.1)
    second.load_state_dict(train(first, 1, stepper).state_dict())
    resumed = cubby.torch.Adagrad(second)
    resumed.load_state_dict(stepper.state_dict())
    for module, optimizer in (first, stepper), (second, resumed):
        torch.manual_seed(5)
        train(module, optimizer=optimizer)
    assert torch.equal(rows_of(first), rows_of(second))


@pytest.mark.parametrize(
    "again",
    [through_state_dict, through_folder, lambda a, *_: copy.deepcopy(a), lambda a, *_: a.half()],
)
def test_a_limited_table_remembers_which_rows_are_hot(device, tmp_path, again):
    def limited():
        return make(device, cubby.torch.Embedding, lr=1, init_std=0, max_rows=1000)

    module, (hot, cold) = limited(), torch.arange(1000).view(-1, 2).T
    for ids in cold, hot, hot:
        module(ids).sum().backward()
    module = again(module, limited(), tmp_path)
    module(torch.arange(1000, 1200)).sum().backward()
    assert module.num_rows <= 1000 and (module(hot) == -2).all()


def test_another_optimizer_keeps_the_rows_and_starts_its_state_anew(device):
    module = train(make(device, optimizer="adam"))
    before = rows_of(module)
    cubby.torch.Adagrad(module, initial_accumulator_value=2)
    assert torch.equal(rows_of(module), before) and module.lr is None
    assert torch.equal(
        module.state_dict()["states"].cpu(), torch.full((module.num_rows, WIDTH), 2.0).cpu()
    )


@pytest.mark.parametrize(
    "again", [through_state_dict, through_folder, lambda a, *_: copy.deepcopy(a)]
)
def test_a_collection_goes_on_with_the_same_bits(device, tmp_path, again):
    def trained(widths):
        settings = {"features": ["a", "b.c", "a"], "optimizer": "adam", "device": device}
        return step(cubby.torch.EmbeddingBagCollection(widths, 1 << 20, **settings))

    def step(tables):
        tables(*ragged(30)).square().sum().backward()
        return tables

    first = trained({"a": 3, "b.c": 8, "unused": 1})
    second = again(first, trained({"unused": 1, "b.c": 8, "a": 3}), tmp_path)
    for tables in first, second:
        torch.manual_seed(5)
        step(tables)
    assert torch.equal(collection_rows(first), collection_rows(second))
    first.save(tmp_path)
    with pytest.raises(ValueError, match="but the module has a single table"):
        make(device, optimizer="adam").load(tmp_path)


def test_saves_that_overlap_without_a_lock_leave_one_whole_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", lambda *_: None)
    modules = [train(make("cpu")) for _ in range(3)]
    for _ in range(10):
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(lambda module: module.save(tmp_path, chunk_bytes=400), modules))
        loaded = make("cpu")
        loaded.load(tmp_path)
        assert any(torch.equal(rows_of(loaded), rows_of(each)) for each in modules)
        listed = json.loads((tmp_path / "index.json").read_text())["chunks"]
        assert len(list(tmp_path.iterdir())) == len(listed) + 1


def test_a_save_removes_what_a_killed_one_has_left(tmp_path):
    for name in "index.json", "0-00000.safetensors":
        (tmp_path / f"cubby-{'0' * 16}-{name}").touch()
    train(make("cpu")).save(tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_save_holds_only_a_few_small_chunks(tmp_path):
    script = """
import pathlib, re, sys, torch, cubby.torch
def megabytes(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.search(field + r":\\s*(\\d+)", status)[1]) >> 10
module, rows = cubby.torch.Embedding(128, 300 << 20, device="cpu"), torch.ones(1 << 13, 128)
for ids in torch.arange(1 << 19).split(len(rows)):
    module.set_rows(ids, rows)
before = megabytes("VmRSS")
module.save(sys.argv[1])
print(megabytes("VmHWM") - before)
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path], check=True, capture_output=True)
    assert int(run.stdout) < 128  # Half of the table.
