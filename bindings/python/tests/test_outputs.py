"""What is written to an `out` of another library reaches it, or the call is refused."""

import numpy as np
import pytest
from scipy import sparse

import cubby


class Foreign:
    """An array of a library that cubby does not know, which exports itself through `export`."""

    def __init__(self, array, export):
        self.array, self.export = array, export
        self.shape, self.dtype = array.shape, array.dtype

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.export(self.array, **options)


def shares(array, **options):
    return array.__dlpack__(**options)


def copies_if_allowed(array, copy=None, **options):
    return array.__dlpack__(copy=copy is not False, **options)


def shares_before_dlpack_1(array, stream=None):
    return array.__dlpack__()


def must_copy(array, copy=None, **options):
    if copy is False:
        raise BufferError("this needs a copy")
    return array.__dlpack__(copy=True, **options)


def marks_its_copy(array, copy=None, **options):
    return array.__dlpack__(copy=True, **options)


def hides_its_copy(array, **options):
    return array.copy().__dlpack__(**options)


def copies_before_dlpack_1(array, stream=None):
    return array.copy().__dlpack__()


def is_read_only(array, **options):
    return np.broadcast_to(array, array.shape).__dlpack__(**options)


def ignores_the_version_as_jax_does(array, **options):
    return array.__dlpack__()


def writers():
    """Calls that write 1 and 2, each with the shape and the type of its output."""
    keys, values, eye = np.array([4, 7]), np.array([1.0, 2.0]), sparse.eye_array(2).tocsr()
    store = cubby.EmbeddingStore(1, 1 << 20, device="cpu")
    store.insert(keys, values[:, None])
    return [
        (2, "int64", lambda out: cubby.remap(keys, {4: 1, 7: 2}, out=out)),
        (2, "int64", lambda out: cubby.renumber(keys, out)),
        (2, "float64", lambda out: cubby.spmv(eye, values, out)),
        (2, "float64", lambda out: cubby.LinearCombinationPlan([eye]).run([1], [values], out)),
        ((2, 1), "float32", lambda out: store.lookup(keys, out)),
        ((2, 1), "float32", lambda out: store.lookup_pooled(keys[:, None], out=out)),
    ]


@pytest.mark.parametrize("export", [shares, copies_if_allowed, shares_before_dlpack_1])
def test_a_write_reaches_an_array_that_can_share_its_memory(export):
    for shape, dtype, write in writers():
        array = np.zeros(shape, dtype)
        write(Foreign(array, export))
        assert array.ravel().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("export", "error", "cause"),
    [
        (must_copy, TypeError, "this needs a copy"),
        (marks_its_copy, TypeError, "exports a copy"),
        (hides_its_copy, TypeError, "exports a copy"),
        (copies_before_dlpack_1, TypeError, "exports a copy"),
        (is_read_only, ValueError, "is read-only"),
        (ignores_the_version_as_jax_does, TypeError, "as writable"),
    ],
)
def test_an_array_that_would_lose_a_write_is_refused_but_can_be_read(export, error, cause):
    for shape, dtype, write in writers():
        array = np.zeros(shape, dtype)
        with pytest.raises(error, match=cause):
            write(Foreign(array, export))
        assert not array.any()
    assert cubby.remap(Foreign(np.array([4]), export), {4: 1}).tolist() == [1]
