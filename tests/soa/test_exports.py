"""Exports of a structure of arrays, read by pyarrow, NumPy and CuPy."""

import ctypes
import os

import pytest

np = pytest.importorskip("numpy")
pa = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

library = ctypes.CDLL(os.environ["CUBBY_PROGRAM"])
library.has_gpu.restype = library.export_rows.restype = ctypes.c_bool
library.live_bytes.restype = ctypes.c_size_t
library.export_positions.restype = library.export_signs.restype = ctypes.c_void_p


def need_gpu():
    if not library.has_gpu():
        (pytest.fail if os.environ.get("CUBBY_REQUIRE_GPU") == "1" else pytest.skip)("no GPU")
    return pytest.importorskip("cupy")


def row(i):
    return {
        "id": i,
        "sign": 1 if i % 2 else -1,
        "good": i % 3 == 0,
        "label": b"ab%d" % (i % 10),
        "position": [i / 2, 1],
        "hits": [i] * (i % 4),
        "event": -7,
    }


class Array(ctypes.Structure):
    pass


Array._fields_ = [
    *((name, ctypes.c_int64) for name in ("length", "nulls", "offset", "n_buffers", "n_children")),
    ("buffers", ctypes.POINTER(ctypes.c_void_p)),
    ("children", ctypes.POINTER(ctypes.POINTER(Array))),
    ("dictionary", ctypes.c_void_p),
    ("release", ctypes.CFUNCTYPE(None, ctypes.POINTER(Array))),
    ("private_data", ctypes.c_void_p),
]


class DeviceArray(ctypes.Structure):
    _fields_ = [
        ("array", Array),
        ("device_id", ctypes.c_int64),
        ("device_type", ctypes.c_int32),
        ("sync_event", ctypes.POINTER(ctypes.c_void_p)),
        ("reserved", ctypes.c_int64 * 3),
    ]


def export(on_gpu, count, gaps):
    schema, array = (ctypes.c_int64 * 9)(), DeviceArray()
    shared = library.export_rows(on_gpu, count, gaps, schema, ctypes.byref(array))
    return pa.Schema._import_from_c(ctypes.addressof(schema)), array, shared


@pytest.mark.parametrize(("count", "gaps"), [(0, False), (1, False), (1001, False), (1001, True)])
def test_rows_pass_through_arrow_and_parquet(count, gaps, tmp_path):
    schema, array, shared = export(False, count, gaps)
    batch = pa.RecordBatch._import_from_c_device(ctypes.addressof(array), schema)
    batch.validate(full=True)
    assert shared != gaps
    assert schema.types[:4] == [pa.uint32(), pa.int8(), pa.bool_(), pa.binary(3)]
    expected = [row(i) for i in range(count // 2 if gaps else 0, count)]
    assert batch.to_pylist() == expected
    parquet.write_table(pa.table(batch), tmp_path / "rows.parquet")
    assert parquet.read_table(tmp_path / "rows.parquet").to_pylist() == expected

    assert library.live_bytes() > 0
    del batch
    assert library.live_bytes() == 0


def test_some_fields_pass_through_the_plain_interface():
    schema, array = (ctypes.c_int64 * 9)(), Array()
    library.export_two_fields(5, schema, ctypes.byref(array))
    batch = pa.RecordBatch._import_from_c(ctypes.addressof(array), ctypes.addressof(schema))
    assert batch.to_pydict() == {"hits": [[], [1], [2, 2], [3, 3, 3], []], "id": [0, 1, 2, 3, 4]}


def test_a_child_that_is_moved_out_outlives_its_parent():
    _, exported, _ = export(False, 3, False)
    source = exported.array.children[0].contents
    child = Array.from_buffer_copy(source)
    source.release = type(source.release)()
    exported.array.release(exported.array)
    assert library.live_bytes() > 0
    assert pa.Array._import_from_c(ctypes.addressof(child), pa.uint32()).to_pylist() == [0, 1, 2]
    assert library.live_bytes() == 0


@pytest.mark.parametrize("gaps", [False, True])
def test_device_buffers_are_ready_after_the_event(gaps):
    """pyarrow's wheels have no CUDA, so the buffers are fetched here and handed to it."""
    runtime = need_gpu().cuda.runtime
    schema, exported, shared = export(True, 1001, gaps)
    assert (exported.device_type, exported.device_id, shared) == (2, 0, not gaps)
    runtime.eventSynchronize(exported.sync_event[0])

    def fetch(array, kind):
        children = [
            fetch(array.children[i].contents, kind.field(i).type) for i in range(kind.num_fields)
        ]
        buffers = [None]
        if array.n_buffers == 2:
            bits = 64 * (array.length + 1) if children else kind.bit_width * array.length
            buffers.append(pa.allocate_buffer(-(-bits // 8)))
            runtime.memcpy(
                buffers[1].address, array.buffers[1], buffers[1].size, runtime.memcpyDeviceToHost
            )
        return pa.Array.from_buffers(kind, array.length, buffers, children=children or None)

    rows = fetch(exported.array, pa.struct(schema)).to_pylist()
    assert rows == [row(i) for i in range(500 if gaps else 0, 1001)]
    exported.array.release(exported.array)


class Tensor:
    def __init__(self, address, name, on_gpu):
        make = ctypes.pythonapi.PyCapsule_New
        make.restype, make.argtypes = (
            ctypes.py_object,
            [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p],
        )
        self.capsule, self.device = make(address, name, None), (2 if on_gpu else 1, 0)

    def __dlpack__(self, **_):
        return self.capsule

    def __dlpack_device__(self):
        return self.device


@pytest.mark.parametrize("on_gpu", [False, True])
def test_columns_pass_through_dlpack(on_gpu):
    xp = need_gpu() if on_gpu else np
    before = library.live_bytes()
    positions = xp.from_dlpack(
        Tensor(library.export_positions(on_gpu, 3), b"dltensor_versioned", on_gpu)
    )
    signs = xp.from_dlpack(Tensor(library.export_signs(on_gpu, 3), b"dltensor", on_gpu))
    assert (positions.dtype, positions.tolist()) == ("float32", [[0, 1], [0.5, 1], [1, 1]])
    assert (signs.dtype, signs.tolist()) == ("int8", [-1, 1, -1])
    assert library.live_bytes() > before
    del positions, signs
    assert library.live_bytes() == before


def test_a_const_container_gives_a_read_only_tensor():
    assert (library.flags_of_export(True), library.flags_of_export(False)) == (1, 0)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_container_that_overflowed_is_not_exported(on_gpu):
    if on_gpu:
        need_gpu()
    assert library.refusals_after_overflow(on_gpu) == 2
