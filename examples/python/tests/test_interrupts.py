"""Long calls on the CPU work in pieces, so that Ctrl-C can end them."""

import threading

import numpy as np
import pytest
from conftest import need

import cubby


def test_ctrl_c_ends_a_long_insertion_and_leaves_a_sound_map(ctrl_c):
    keys = np.zeros(8 * cubby._arrays.PIECE, np.int32)
    counts = cubby.HashMap("int32", "int32", device="cpu")

    def interrupt_once_begun():
        while not len(counts):
            pass
        ctrl_c()

    threading.Thread(target=interrupt_once_begun, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        counts.insert_or_apply(keys, 1, "sum")
    assert 0 < counts[0] < len(keys)


@pytest.fixture
def in_pieces(monkeypatch):
    """Runs a function whole, and then in pieces of 16, and compares the results."""

    def check(function):
        whole = function()
        monkeypatch.setattr(cubby._arrays, "PIECE", 16)
        np.testing.assert_equal(function(), whole)
        monkeypatch.undo()

    return check


def test_pieces_change_no_result_of_a_map_or_a_store(in_pieces, rng):
    keys, values = rng.integers(40, size=(7, 15)), rng.integers(1000, size=(7, 15))

    def use_map(keep):
        made = cubby.HashMap(device="cpu")
        counts = (
            made.insert(keys, values, keep),
            made.erase(keys[:3]),
            made.insert_or_assign(values, keys),
        )
        return counts, made.lookup(keys, -1), made.contains(keys), made[values], made.to_dict()

    def use_store():
        made = cubby.EmbeddingStore(3, 1 << 16, device="cpu")
        rows = values[..., None] * [1, 2, 3]
        return made.insert(keys, rows), made.accumulate(keys + 5, rows), made.lookup(keys)

    in_pieces(lambda: use_map("first"))
    in_pieces(lambda: use_map("last"))
    in_pieces(use_store)


def test_pieces_change_no_ids_or_labels(in_pieces, rng):
    need("pyarrow")
    keys = rng.integers(40, size=101)
    floats = np.where(keys % 7 == 0, np.nan, keys)
    words = [None if key % 7 == 0 else "x" * key for key in keys]
    in_pieces(lambda: cubby.factorize(floats, device="cpu"))
    in_pieces(lambda: cubby.factorize(words, device="cpu")[0])
    in_pieces(lambda: cubby.isin(words, words[:9], device="cpu"))
    in_pieces(lambda: cubby.KeyIndex("string", device="cpu").insert(words))
    labels = np.asfortranarray(keys[:100].reshape(4, 25))
    in_pieces(lambda: cubby.remap(labels, {3: 0.5}, missing=2, device="cpu"))

    def missing_label():
        with pytest.raises(KeyError) as caught:
            cubby.remap(np.append(keys, 77), {key: 0 for key in range(40)}, device="cpu")
        return str(caught.value)

    in_pieces(missing_label)
