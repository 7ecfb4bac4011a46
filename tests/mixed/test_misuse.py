"""A wrong type must give one static_assert, before any other error, that names the cause."""

import os
import subprocess

import pytest

COMPILE = [*os.environ["CUBBY_COMPILE"].split("|"), "-std=c++17", "-w"]

HEADER = """
#include <list>
#include <cubby/cubby.cuh>

using host = cubby::host_space;
using std::string, std::vector;

struct padded { char tag; int number; };
struct compared : padded { bool operator==(const compared&) const; };
struct known : cubby::column<int> {};
struct unsortable : cubby::column<padded> {};
struct unknown : cubby::column<int> {};
struct unversioned_tensor {};

extern vector<int> ints;
extern vector<long> longs;
extern vector<float> floats;
extern vector<double> doubles;
extern cubby::buffer<int> on_device;
extern cubby::host_hash_map<int, int> map;
extern cubby::host_soa<cubby::layout<known, unsortable>> rows;
extern cubby::csr_matrix<double, int, host> a;
extern cubby::csr_matrix<float, int, host> single;
extern cubby::csr_matrix<double, long, host> wide;
extern cubby::csr_matrix<double> on_gpu;
extern cubby::aggregates<cubby::row_count> counted;
"""

MISUSES = {
    "keys, values and elements must be trivially copyable": [
        "host_hash_map<string, int>(1)",
        "host_hash_map<int, string>(1)",
        "host_buffer<string>(1)",
        "key_index<string, host>(1)",
        "group_by<host>(vector<string>(), counted)",
    ],
    "a key with padding": ["host_hash_set<compared>(1)"],
    "a space must be": ["hash_map<int, int, int>(1)", "buffer<int, float>(1)"],
    "an input range has the wrong element type": [
        "map.insert(longs, ints)",
        "map.insert(ints, floats)",
        "map.erase(floats)",
        "spmv(1.0, a, floats, 0.0, doubles)",
    ],
    "an output range has the wrong element type": [
        "map.lookup(ints, floats, 0)",
        "key_index<int, host>(1).insert(ints, floats)",
    ],
    "an output range is const": ["map.lookup(ints, std::as_const(ints), 0)"],
    "flags must be": ["map.contains(ints, ints)"],
    "expected a contiguous range": [
        "map.insert(std::list<int>(), ints)",
        "map.insert(1, 2)",
        "to_host(3)",
    ],
    "a host-space call cannot take device memory": [
        "map.insert(on_device, ints)",
        "group_by<host>(on_device, counted)",
    ],
    "this device-space call launches a kernel": [
        "gpu_hash_map<int, int>(1).insert(on_device, on_device)"
    ],
    "a temporary container would be freed": ["map.insert_async(vector<int>(1), ints)"],
    "the output type must hold every value": ["remap(map, ints, vector<char>(1), fill_missing(0))"],
    "the keys do not have this key type": ["join_table<int, host>(ints).inner_join(longs)"],
    "this aggregate takes": ["group_by<host>(ints, aggregates(sum_of(vector<padded>())))"],
    "this layout has no such field": ["rows[0].get<unknown>()", "sort_by<unknown>(rows)"],
    "a const container needs DLManagedTensorVersioned": [
        "export_dlpack<known, unversioned_tensor>(std::as_const(rows))"
    ],
    "only integers, enums and floats can be sorted": ["sort_by<unsortable>(rows)"],
    "matrix values must be": ["csr_matrix<padded, int, host>()"],
    "column indices and row offsets must be": [
        "csr_matrix<double, float, host>()",
        "sizeof(assembly_plan<host>)",
    ],
    "the operands have different value types": ["geam(1.0, a, 1.0, single)", "hadamard(a, single)"],
    "the operands have different index": ["geam(1.0, a, 1.0, wide)"],
    "the operands are in different spaces": ["geam(1.0, a, 1.0, on_gpu)"],
    "expected a csr_matrix": [
        "geam(1.0, a, 1.0, doubles)",
        "hadamard(doubles, a)",
        "spmv(1.0, doubles, doubles, 0.0, doubles)",
        "transpose(doubles)",
    ],
}


@pytest.fixture(scope="module")
def compile_errors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("misuse")
    (folder / "all.hpp").write_text(HEADER)
    subprocess.run(
        [*COMPILE, "-xc++-header", "all.hpp", "-o", "all.hpp.gch"], cwd=folder, check=True
    )

    def errors_of(expression):
        source = f"void misuse() {{ using namespace cubby; (void){expression}; }}"
        command = [*COMPILE, "-include", "all.hpp", "-fsyntax-only", "-xc++", "-"]
        english = {**os.environ, "LC_ALL": "C"}
        done = subprocess.run(
            command, input=source, cwd=folder, env=english, capture_output=True, text=True
        )
        return [line for line in done.stderr.splitlines() if "error: " in line]

    assert errors_of("map.insert(ints, ints)") == []
    return errors_of


@pytest.mark.parametrize(
    ("expression", "cause"), [(each, cause) for cause, all_ in MISUSES.items() for each in all_]
)
def test_the_first_error_names_the_cause(expression, cause, compile_errors):
    first, *others = compile_errors(expression)
    assert f"cubby: {cause}" in first
    assert [line for line in others if "static assert" in line] == []
