"""scripts/check_layers.py fails for each kind of wrong include."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def check_after(folder, file, text):
    shutil.copytree(ROOT / "include", folder / "include")
    path = folder / file
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as appended:
        appended.write(text)
    command = [sys.executable, ROOT / "scripts/check_layers.py", folder]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("header", "included", "cause"),
    [
        ("hash/detail/tuning", "hash/map", "runs upward"),
        ("hash/detail/bulk/insert", "hash/detail/table_owner", "runs upward"),
        ("core/detail/runtime/call", "core/buffer", "runs upward"),
        ("hash/set", "hash_map", "runs upward"),
        ("sparse/matrix", "sparse/geam", "include each other"),
        ("core/copy", "hash/map", "core does not use hash"),
        ("relational/group_by", "hash/detail/bulk/insert", "not one of hash's interfaces"),
        ("hash/detail/table_ref", "core/buffer", "cannot use the host runtime"),
        ("soa/detail/unlisted", "core/buffer", "no place in LAYERS"),
    ],
)
def test_a_wrong_include_fails(header, included, cause, tmp_path):
    done = check_after(
        tmp_path, f"include/cubby/{header}.cuh", f"#include <cubby/{included}.cuh>\n"
    )
    assert done.returncode == 1 and cause in done.stderr


def test_an_example_may_not_use_private_names(tmp_path):
    done = check_after(tmp_path, "examples/main.cu", "using cubby::detail::u32;\n")
    assert done.stderr == "examples/main.cu uses a private name of cubby's\n"
