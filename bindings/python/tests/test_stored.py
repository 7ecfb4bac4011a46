"""What each release stored opens whole, and trains on as it did there."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import stored
from conftest import need

import cubby

FOLDERS = [Path(__file__).parent / f"format_{version}" for version in (1, 2)]


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


def unpickled(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", stored.MAPS)
def test_a_released_map_opens_whole(folder, name):
    keys, values = stored.MAPS[name]
    opened = unpickled(folder, "maps")[name]
    found_keys, found_values = opened.arrays()
    assert (found_keys.dtype, found_values.dtype) == (keys.dtype, values.dtype)
    assert sorted(found_keys) == sorted(keys)
    assert opened.lookup(keys, missing=0).tobytes() == values.tobytes()


def test_a_released_pickle_imports_the_package_itself(folder):
    script = "import pickle, sys; assert pickle.load(sys.stdin.buffer)['integers'][0] == 1.5"
    with (folder / "maps.pickle").open("rb") as file:
        subprocess.run([sys.executable, "-c", script], stdin=file, check=True)


def test_new_pickles_name_public_paths():
    need("torch")
    for made in cubby.HashMap(), cubby.KeyIndex(), stored.new_module("sgd", seed=0):
        assert b"cubby._" not in pickle.dumps(made)
        assert b"cubby.torch._" not in pickle.dumps(made)


@pytest.mark.parametrize("dtype", stored.INDEXES)
def test_a_released_index_keeps_its_ids(folder, dtype):
    need("pyarrow")
    keys = stored.INDEXES[dtype]
    opened = unpickled(folder, "indexes")[dtype]
    assert len(opened) == len(keys)
    assert opened.insert(keys[::-1]).tolist() == list(range(len(keys)))[::-1]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("form", ["pickle", "state dict", "checkpoint"])
@pytest.mark.parametrize("optimizer", stored.MODULES)
def test_a_released_table_opens_whole_and_trains_on_alike(
    folder, optimizer, form, device, tmp_path
):
    torch = need("torch", gpu=device == "cuda")
    module = stored.new_module(optimizer, seed=0, device=device)
    if form == "pickle":
        module = unpickled(folder, "modules")[optimizer].to(device)
    elif form == "state dict":
        state = torch.load(folder / "state_dicts.pt")[optimizer]
        torch.nn.ModuleDict({"table": module}).load_state_dict(state, strict=True)
    else:
        module.load(shutil.copytree(folder / f"{optimizer}_checkpoint", tmp_path / "copy"))

    expected = np.load(folder / "rows.npz")
    np.testing.assert_array_equal(stored.rows_of(module), expected[f"{optimizer}_saved"])
    stored.train(module, phase=1)
    np.testing.assert_array_equal(stored.rows_of(module), expected[f"{optimizer}_trained"])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("form", ["pickle", "state dict", "collection", "sharded"])
@pytest.mark.parametrize("folder", FOLDERS[1:], ids=lambda folder: folder.name)
def test_a_released_collection_opens_whole_and_trains_on_alike(folder, form, device, tmp_path):
    torch = need("torch", gpu=device == "cuda")
    collection = stored.new_collection(seed=0, device=device)
    optimizer = stored.new_optimizer(collection, lr=1 if form == "state dict" else 0.05)
    if form == "pickle":
        collection, optimizer = unpickled(folder, "collection")
        collection.to(device)
    elif form == "state dict":
        of_collection, of_optimizer = torch.load(folder / "collection.pt")
        collection.load_state_dict(of_collection, strict=True)
        optimizer.load_state_dict(of_optimizer)
    else:
        collection.load(shutil.copytree(folder / f"{form}_checkpoint", tmp_path / "copy"))

    expected = np.load(folder / "collection.npz")
    np.testing.assert_array_equal(stored.rows_of_collection(collection), expected["saved"])
    stored.train_collection(collection, optimizer, phase=1)
    np.testing.assert_array_equal(stored.rows_of_collection(collection), expected["trained"])
